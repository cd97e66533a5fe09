//! Giving tasks to members: how many each may hold, and taking them back from one that is slow.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::engine::State;
use super::member::{Member, Purpose};
use super::task::{Job, TaskId};
use super::{Candidate, Waiting};
use crate::{Error, ErrorKind};

/// The predicted work that a member may hold beyond two round trips, in seconds.
const AHEAD: f64 = 0.004;
const MOST_CALLS: usize = 256;
const MOST_BYTES: u64 = 4 << 20;
/// How many waiting calls are offered, when those before them have to wait.
const LOOKAHEAD: usize = 64;
/// After a call has run so long, those behind it go elsewhere.
const OVERDUE: Duration = Duration::from_millis(20);
/// What a call must leave of its worker's allocation.
const MARGIN: f64 = 2.0;

impl State {
    /// Whether it could take some task.
    pub(super) fn has_room(&self, member: &Member, now: Instant) -> bool {
        let Some(host) = member
            .host
            .filter(|_| self.is_prepared(member) && member.staging.is_none())
        else {
            return false;
        };
        member.flight.is_empty()
            || (member.blockers == 0
                && member.backlog < AHEAD + 2.0 * self.hosts[host].1.round_trip()
                && member.flight.len() < MOST_CALLS
                && member.bytes < MOST_BYTES
                && !self.is_overdue(member, now))
    }

    fn is_prepared(&self, member: &Member) -> bool {
        member.has_served && !member.is_away
    }

    pub(super) fn is_overdue(&self, member: &Member, now: Instant) -> bool {
        let round_trip = member.host.map_or(0.0, |it| self.hosts[it].1.round_trip());
        member.elapsed(now).as_secs_f64() > OVERDUE.as_secs_f64() + 3.0 * round_trip
    }

    pub(super) fn predict(&self, member: &Member, job: &Job) -> Option<f64> {
        let host = &self.hosts[member.host?].1;
        host.predict(job.routine.fingerprint(), job.cost, job.size)
    }

    /// Whether a member has the job's setups, meets its needs, and has the time for it.
    pub(super) fn suits(&self, member: &Member, job: &Job, now: Instant) -> bool {
        let tags = &self.places[member.site].tags;
        (member.prepared == job.setups || job.is_escape)
            && !member.is_outdated
            && (job.wishes.needs.as_ref()).is_none_or(|needs| needs.are_met(tags, &member.machine))
            && self.has_time(member, job, now)
            && job
                .site
                .as_ref()
                .is_none_or(|it| *it == self.places[member.site].summary.name)
            && !(job.is_escape && (member.is_leaving() || self.is_ending(member, now)))
    }

    pub(super) fn has_time(&self, member: &Member, job: &Job, now: Instant) -> bool {
        member.allocation.is_none_or(|(start, end)| {
            let needed =
                1.25 * (member.backlog + self.predict(member, job).unwrap_or(0.0)) + MARGIN;
            // A call that no allocation is long enough for is still tried, on a new worker.
            let most = 0.75 * (end - start).as_secs_f64();
            end.saturating_duration_since(now).as_secs_f64() >= needed.min(most)
        })
    }

    /// Whether it must have a worker to itself, so that a loss shows whether it ran.
    pub(super) fn goes_alone(&self, member: &Member, id: TaskId) -> bool {
        let task = &self.tasks[id];
        !task.history.is_empty()
            || !(task.job.wishes.is_repeatable || self.places[member.site].is_local)
    }

    /// Whether a task that is being repeated would starve, if later ones kept a member filled.
    pub(super) fn awaits_a_gap(&self, id: TaskId, now: Instant) -> bool {
        let task = &self.tasks[id];
        let is_filling = |it: &Member| {
            !it.flight.is_empty() && self.has_room(it, now) && self.suits(it, &task.job, now)
        };
        !task.history.is_empty() && self.members.iter().any(is_filling)
    }

    pub(super) fn dispatch(&mut self, now: Instant) {
        if self.is_lane {
            return self.dispatch_in_order(now);
        }
        self.read_notes();
        if self.is_graph_first() {
            self.dispatch_graph(now);
            self.dispatch_queue(now);
        } else {
            self.dispatch_queue(now);
            self.dispatch_graph(now);
        }
    }

    fn dispatch_queue(&mut self, now: Instant) {
        let mut at = 0;
        while let Some(&id) = self.queue.get(at).filter(|_| at < LOOKAHEAD) {
            if self.tasks[id].owner.is_none() {
                self.unqueue(at);
                self.forget_if_unused(id);
                continue;
            }
            if !self.members.iter().any(|it| self.has_room(it, now)) {
                return;
            }
            match self.choose(id, now) {
                Ok(Some(member)) => {
                    self.unqueue(at);
                    self.attempt(id, member, now);
                }
                Ok(None) if self.awaits_a_gap(id, now) => return,
                Ok(None) => at += 1,
                Err(error) => self.end(id, error),
            }
        }
    }

    pub(super) fn choose(&mut self, id: TaskId, now: Instant) -> crate::Result<Option<usize>> {
        let Some(mut scheduler) = self.scheduler.take() else {
            return Ok(None);
        };
        let job = &*self.tasks[id].job;
        let suitable = self
            .members
            .iter()
            .filter(|it| self.is_prepared(it) && self.suits(it, job, now));
        let workers: Vec<_> = suitable.map(|it| self.candidate(it, id, now)).collect();
        let has_more = self.sweeps.iter().any(|(_, sweep)| sweep.has_more);
        let call = Waiting {
            routine: &job.routine,
            cost: job.cost,
            bytes: job.size,
            others: (!has_more).then(|| match self.tasks[id].is_queued {
                true => (self.queued_cost - job.cost).max(0.0),
                false => self.queued_cost + job.cost * self.graph.ready.len() as f64,
            }),
        };
        let chosen = match workers.iter().any(|it| it.has_room) {
            true => catch_unwind(AssertUnwindSafe(|| scheduler.choose(&call, &workers))),
            false => Ok(None),
        };
        let position = |worker: &Candidate<'_>| {
            self.members
                .binary_search_by_key(&worker.id, |it| it.id)
                .ok()
        };
        let is_idle = |worker| position(worker).is_some_and(|at| self.members[at].is_idle());
        let chosen = chosen.map(|at| {
            let wanted = at.and_then(|at| workers.get(at)).filter(|it| it.has_room);
            (wanted.or_else(|| workers.first().filter(|_| workers.iter().all(is_idle))))
                .and_then(position)
        });
        self.scheduler = Some(scheduler);
        chosen.map_err(|panic| {
            let why = format!(
                "the pool's scheduler panicked: {}",
                crate::panic_message(&*panic)
            );
            Error::new(ErrorKind::Panicked, why)
        })
    }

    fn candidate(&self, member: &Member, id: TaskId, now: Instant) -> Candidate<'_> {
        let (place, job) = (&self.places[member.site], &self.tasks[id].job);
        let round_trip = member.host.map_or(0.0, |it| self.hosts[it].1.round_trip());
        let is_free = member.flight.is_empty() || !self.goes_alone(member, id);
        let time = |seconds: f64| Duration::from_nanos((seconds * 1e9) as u64);
        Candidate {
            id: member.id,
            site: &place.summary.name,
            tags: &place.tags,
            machine: member.machine,
            has_room: is_free && self.has_room(member, now),
            backlog: time(self.remaining(member, now)),
            predicted: self.predict(member, job).map(|it| time(it + round_trip)),
            staging: time(self.staging_time(id, member)),
        }
    }

    /// The seconds until a member is idle. A call that is late may take as long again.
    pub(super) fn remaining(&self, member: &Member, now: Instant) -> f64 {
        let Some(running) = member.flight.front() else {
            // Its inputs are on their way, which has no forecast.
            return member
                .staging
                .as_ref()
                .map_or(0.0, |_| member.elapsed(now).as_secs_f64());
        };
        let predicted = match running.purpose {
            Purpose::Task(id) if member.blockers > 0 => self.predict(member, &self.tasks[id].job),
            _ => Some(running.predicted),
        };
        let left = predicted.unwrap_or(0.0) - member.elapsed(now).as_secs_f64();
        (member.backlog - running.predicted).max(0.0) + left.abs()
    }

    /// A task's predicted seconds on a member, unless nothing may queue behind it.
    pub(super) fn expected(&self, id: TaskId, at: usize) -> Option<f64> {
        let member = &self.members[at];
        (self.predict(member, &self.tasks[id].job)).filter(|_| !self.goes_alone(member, id))
    }

    pub(super) fn attempt(&mut self, id: TaskId, at: usize, now: Instant) {
        let (predicted, job) = (self.expected(id, at), &self.tasks[id].job);
        match self.members[at].send(Purpose::Task(id), job, predicted, now) {
            Ok(()) => self.tasks[id].attempts += 1,
            Err(error) => {
                self.requeue(id);
                self.lose(at, error, now);
            }
        }
    }

    /// Frees the calls behind one that has turned out long.
    pub(super) fn relieve(&mut self, now: Instant) {
        for at in 0..self.members.len() {
            if self.members[at].flight.len() > 1 && self.is_overdue(&self.members[at], now) {
                let keep = self.members[at].first_call() + 1;
                self.members[at].recall(keep);
            }
        }
    }

    /// Has idle members run second copies of calls that they would probably end sooner.
    pub(super) fn speculate(&mut self, now: Instant) {
        let is_idle = |state: &Self, it: &Member| it.flight.is_empty() && state.has_room(it, now);
        if !self.queue.is_empty() || !self.members.iter().any(|it| is_idle(self, it)) {
            return;
        }
        let running = |member: &Member| match member.flight.front()?.purpose {
            Purpose::Task(id) if self.is_overdue(member, now) => {
                Some((id, self.remaining(member, now)))
            }
            _ => None,
        };
        for (id, left) in self.members.iter().filter_map(running).collect::<Vec<_>>() {
            let Some(task) = self.tasks.get(id) else {
                continue;
            };
            let job = &task.job;
            // Callbacks would be made twice at once.
            if task.attempts != 1
                || task.owner.is_none()
                || task.is_cancelled
                || !job.wishes.is_repeatable
                || job.answerer.is_some()
                || task.flow.is_some()
            {
                continue;
            }
            let is_sooner = |it: &Member| self.predict(it, job).is_none_or(|time| time < left);
            let helper = self
                .members
                .iter()
                .position(|it| is_idle(self, it) && self.suits(it, job, now) && is_sooner(it));
            helper.into_iter().for_each(|at| self.attempt(id, at, now));
        }
    }
}
