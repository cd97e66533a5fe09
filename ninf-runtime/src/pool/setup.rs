//! Constructors and `on_every_worker` calls, and their order among the tasks.
//!
//! A task runs only on a member that has been sent exactly the setups that were made before it. A
//! member cannot go back, so it gets a setup only once no earlier task waits. An earlier task that
//! must run again after that needs a new member, which stops at that task's setups.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::Instant;

use super::engine::State;
use super::member::{Member, Purpose};
use super::needs::INSPECTED;
use super::task::{Job, TaskId};
use crate::call::ticket::Outcome;
use crate::flow::Stake;
use crate::{Error, ErrorKind, Result, Stats};

/// A call that every worker runs.
pub(super) struct Setup {
    /// `None` if no worker is to run it after all.
    pub job: Option<Arc<Job>>,
    /// While its caller waits for its first run.
    pub task: Option<TaskId>,
    /// How its first run ended.
    effect: Option<Effect>,
    /// Its data handles.
    pub stake: Option<Stake>,
}

/// What a setup did to a worker. It must do the same to all.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Returned,
    /// The routine may have changed the worker's state before it failed.
    Failed,
    /// The routine did not start.
    None,
    /// The routine was broken off at no certain point.
    Unknown,
}

impl Effect {
    fn of(outcome: &Result<Outcome>) -> Self {
        match outcome.as_ref().map_err(Error::kind) {
            Ok(Outcome::Returned(_)) => Self::Returned,
            Ok(_) | Err(ErrorKind::Routine | ErrorKind::Panicked) => Self::Failed,
            Err(ErrorKind::Timeout | ErrorKind::Cancelled) => Self::Unknown,
            Err(_) => Self::None,
        }
    }
}

impl Member {
    /// Whether it has the job's setups, or can still get just those.
    pub fn can_reach(&self, job: &Job) -> bool {
        !self.is_outdated && (self.prepared <= job.setups || job.is_escape)
    }
}

impl State {
    /// How many setups a member may have: those before the oldest task that waits.
    fn due_setups(&self) -> usize {
        let plain = self.queue.front().map(|&id| self.tasks[id].job.setups);
        let oldest = plain.into_iter().chain(self.graph.fewest_setups()).min();
        oldest.unwrap_or(self.setups.len())
    }

    /// A task in the flight may come back unrun, and must then find this member as it was.
    fn lacks_setups(&self, member: &Member, due: usize) -> bool {
        member.prepared < due
            && member.host.is_some()
            && member.staging.is_none()
            && !member.is_outdated
            && !(member.flight.iter()).any(|it| matches!(it.purpose, Purpose::Task(_)))
    }

    /// Sends the setups that are due on a member.
    pub(super) fn prepare(&mut self, at: usize, now: Instant) -> Result<()> {
        while self.members[at].prepared < self.setups.len()
            && self.lacks_setups(&self.members[at], self.due_setups())
        {
            self.open_setups();
            let member = &mut self.members[at];
            let (setup, purpose) = (
                &self.setups[member.prepared],
                Purpose::Setup(member.prepared),
            );
            member.prepared += 1;
            match (&setup.job, &setup.stake) {
                (Some(job), None) => member.send(purpose, job, None, now)?,
                (Some(_), Some(_)) => self.begin_staging(purpose, at, now)?,
                (None, _) => {}
            }
        }
        let member = &mut self.members[at];
        if !member.has_served
            && member.host.is_some()
            && member.blockers == 0
            && member.staging.is_none()
        {
            member.has_served = true;
            self.places[member.site].succeeded();
        }
        Ok(())
    }

    /// Does so on all members. Returns whether any had some due.
    pub(super) fn prepare_all(&mut self, now: Instant) -> bool {
        let (due, mut has_sent) = (self.due_setups(), false);
        for at in (0..self.members.len()).rev() {
            if self.lacks_setups(&self.members[at], due) {
                has_sent = true;
                (self.prepare(at, now)).unwrap_or_else(|error| self.lose(at, error, now));
            }
        }
        has_sent
    }

    /// Has one member replaced, if a task waits for which all have had too many setups.
    pub(super) fn renew(&mut self, now: Instant) {
        if self.setups.is_empty() || self.members.iter().any(|it| it.is_outdated) {
            return;
        }
        let spare = |id: TaskId| {
            let task = &self.tasks[id];
            let (job, patience) = (&*task.job, self.options.queue_patience);
            let members = || {
                let all = self.members.iter().enumerate();
                all.filter(|(_, it)| self.may_run(it.site, job))
            };
            // A job may be queued for good behind the allocations that the pool itself holds.
            let will_do = |it: &Member| {
                it.can_reach(job) && (it.host.is_some() || it.elapsed(now) < patience)
            };
            let is_launching = self.places.iter().enumerate().any(|(at, place)| {
                self.may_run(at, job) && (place.requested > 0 || !place.is_open(now))
            });
            let is_stranded = task.owner.is_some()
                && task.attempts == 0
                && !is_launching
                && !members().any(|(_, it)| will_do(it));
            let started = members().filter(|(_, it)| is_stranded && it.host.is_some());
            let cheapest = started.min_by_key(|(_, it)| (!it.is_idle(), it.has_only_copies()));
            cheapest.map(|(at, _)| at)
        };
        let found = self.ready().take(INSPECTED).find_map(spare);
        if let Some(at) = found {
            (self.members[at].is_outdated, self.is_fleet_stale) = (true, true);
        }
    }

    pub(super) fn add_setup(&mut self, job: Arc<Job>, task: TaskId) {
        // A map takes its items ahead by a count that depends on timing.
        if (self.sweeps.iter()).any(|(_, it)| it.has_more || it.journal.is_some()) {
            let why = "a map on this pool has not ended, so chance would decide which of its tasks \
                       see a call on every worker; make the call before the map or after it, or \
                       `submit` the tasks";
            return self.end(task, Error::argument(why));
        }
        let stake = self.tasks[task].flow.as_ref().map(|it| it.stake.for_good());
        self.setups.push(Setup {
            job: Some(job),
            task: Some(task),
            effect: None,
            stake,
        });
        self.setups_made.store(self.setups.len(), Release);
    }

    pub(super) fn setup_jobs(&self) -> Vec<Arc<Job>> {
        self.setups.iter().filter_map(|it| it.job.clone()).collect()
    }

    /// The setups that no worker has run yet. One whose caller has given up is dropped, unless a
    /// worker has it already: then all must run it.
    pub(super) fn open_setups(&mut self) -> usize {
        for (at, setup) in self.setups.iter_mut().enumerate() {
            let is_waited_for = |id: &TaskId| {
                let task = self.tasks.get(*id).filter(|task| task.owner.is_some());
                task.zip(setup.job.as_ref())
                    .is_some_and(|(task, job)| Arc::ptr_eq(&task.job, job))
            };
            if setup.task.is_some_and(|id| !is_waited_for(&id)) {
                setup.task = None;
                (setup.job).take_if(|_| self.members.iter().all(|it| it.prepared <= at));
            }
        }
        self.setups.iter().filter(|it| it.task.is_some()).count()
    }

    /// Its first outcome is its caller's. A worker on which it ends otherwise is of no use.
    pub(super) fn set_up(
        &mut self,
        at: usize,
        outcome: Result<Outcome>,
        stats: Stats,
    ) -> Result<()> {
        self.open_setups();
        let (setup, effect) = (&mut self.setups[at], Effect::of(&outcome));
        let expected = match (&setup.job, effect) {
            (None, _) => Effect::None,
            (_, Effect::Unknown) => *setup.effect.get_or_insert(Effect::None),
            _ => *setup.effect.get_or_insert(effect),
        };
        setup.job.take_if(|_| expected == Effect::None);
        let verdict = match &outcome {
            _ if effect == expected => Ok(()),
            Err(error) => Err(error.clone()),
            Ok(_) => {
                let how = match effect {
                    Effect::Returned => "succeeded on this worker, and failed on another",
                    _ => "returned an error on this worker",
                };
                let error = Error::new(ErrorKind::Launch, format!("it {how}"));
                Err(match &setup.job {
                    Some(job) => error.within(&job.routine),
                    None => error.within("a call on every worker"),
                })
            }
        };
        if let Some(id) = setup.task.take() {
            self.finish(id, outcome, stats);
        }
        verdict
    }
}
