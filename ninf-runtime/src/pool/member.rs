//! One of a pool's workers: what it has been given, and what becomes of that.

use std::collections::{BinaryHeap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use super::engine::{Signal, State};
use super::graph::{Cargo, Entry, Staging};
use super::loss::is_loss;
use super::task::{Job, TaskId};
use crate::call::ticket::{Collected, Outcome, Ticket};
use crate::flow::Tenancy;
use crate::wire::Outgoing;
use crate::{Error, ErrorKind, Handle, Machine, Result, Stats};

pub(super) struct Member {
    pub id: u64,
    pub handle: Handle,
    pub site: usize,
    /// The site's count of failures when it was launched, so that one launch fails it once.
    pub launch: u64,
    /// Its program's file had changed before its launch, which therefore did not use that file.
    pub is_after_change: bool,
    /// Set once it has answered.
    pub host: Option<usize>,
    pub machine: Machine,
    /// Oldest first.
    pub flight: VecDeque<Attempt>,
    /// The predicted seconds and the bytes of the flight.
    pub backlog: f64,
    pub bytes: u64,
    /// When the oldest attempt got its turn, or it fell idle, or it was asked for.
    pub since: Instant,
    /// When it first answered, and when its scheduler will end it.
    pub allocation: Option<(Instant, Instant)>,
    /// How many of the pool's setups it has been sent.
    pub prepared: usize,
    /// It has had too many setups, or cannot give a task fresh state, and so takes no more tasks.
    pub is_outdated: bool,
    /// Attempts that must end before it gets another task.
    pub blockers: usize,
    /// It has got through the setups.
    pub has_served: bool,
    /// It has done a task.
    pub has_answered: bool,
    /// Its connection is down, for now.
    pub is_away: bool,
    /// No waker is set, so every step looks at it.
    pub is_polled: bool,
    /// A routine may still be running that the flight does not show.
    pub is_suspect: bool,
    /// An attempt in the flight may end before those ahead of it.
    out_of_turn: bool,
    flag: Arc<Flag>,
    /// For news of data.
    summons: Arc<Flag>,
    /// Made with its first call that has data handles.
    pub depot: Option<Tenancy>,
    pub staging: Option<Staging>,
    /// The tasks with data that only it may take.
    pub tied: BinaryHeap<Entry>,
    /// The depots that it could not reach.
    pub shunned: HashSet<u64>,
    pub frees: VecDeque<Ticket<'static>>,
    /// Shared with the tasks that are moving its data away.
    pub moving: Arc<()>,
    /// Fetches its data, when there is no time left to move it.
    pub rescue: Option<std::thread::JoinHandle<()>>,
}

pub(super) struct Attempt {
    pub purpose: Purpose,
    pub ticket: Ticket<'static>,
    pub predicted: f64,
    size: u64,
    /// Nothing else was in flight when it was sent.
    was_alone: bool,
    is_blocker: bool,
    pub is_recalled: bool,
    /// Dropped after the ticket, so that what frees a replica is sent after the cancel.
    pub cargo: Cargo,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Shows that the worker is there and free.
    Probe,
    Setup(usize),
    Task(TaskId),
    /// Brings data for the call behind it.
    Errand,
}

struct Flag {
    has_news: AtomicBool,
    signal: Arc<Signal>,
}

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.has_news.store(true, Ordering::Release);
        self.signal.raise();
    }
}

impl Member {
    pub fn new(id: u64, handle: Handle, site: usize, launch: u64, signal: &Arc<Signal>) -> Self {
        let flag = |has_news: bool| {
            let (has_news, signal) = (has_news.into(), signal.clone());
            Arc::new(Flag { has_news, signal })
        };
        Self {
            id,
            handle,
            site,
            launch,
            is_after_change: false,
            host: None,
            machine: Machine::default(),
            flight: VecDeque::new(),
            backlog: 0.0,
            bytes: 0,
            since: Instant::now(),
            allocation: None,
            prepared: 0,
            is_outdated: false,
            blockers: 0,
            has_served: false,
            has_answered: false,
            is_away: false,
            is_polled: false,
            is_suspect: false,
            out_of_turn: false,
            flag: flag(true),
            summons: flag(false),
            depot: None,
            staging: None,
            tied: BinaryHeap::new(),
            shunned: HashSet::new(),
            frees: VecDeque::new(),
            moving: Arc::default(),
            rescue: None,
        }
    }

    /// `predicted` is `None` for an attempt that nothing may queue behind.
    pub fn send(
        &mut self,
        purpose: Purpose,
        job: &Job,
        predicted: Option<f64>,
        now: Instant,
    ) -> Result<()> {
        self.send_as(
            purpose,
            job,
            job.labelled(&job.message),
            Cargo::None,
            predicted,
            now,
        )
    }

    pub fn send_as(
        &mut self,
        purpose: Purpose,
        job: &Job,
        message: Outgoing,
        cargo: Cargo,
        predicted: Option<f64>,
        now: Instant,
    ) -> Result<()> {
        let deadline = job.deadline.filter(|_| matches!(purpose, Purpose::Task(_)));
        let ticket = Ticket::again(
            &self.handle,
            &job.routine,
            (message, job.plan.share()),
            deadline.map(|end| whole_millis(end.saturating_duration_since(now))),
            job.timeouts.clone(),
            job.answerer.as_ref(),
        )?;
        self.board(purpose, ticket, cargo, job.size, predicted, now);
        self.out_of_turn |= deadline.is_some();
        Ok(())
    }

    pub fn board(
        &mut self,
        purpose: Purpose,
        ticket: Ticket<'static>,
        cargo: Cargo,
        size: u64,
        predicted: Option<f64>,
        now: Instant,
    ) {
        let (is_blocker, predicted) = (predicted.is_none(), predicted.unwrap_or(0.0));
        let was_alone = self.flight.is_empty();
        if was_alone {
            self.since = now;
        }
        self.out_of_turn &= !was_alone;
        self.blockers += usize::from(is_blocker);
        (self.backlog, self.bytes) = (self.backlog + predicted, self.bytes + size);
        self.flight.push_back(Attempt {
            purpose,
            ticket,
            predicted,
            size,
            was_alone,
            is_blocker,
            is_recalled: false,
            cargo,
        });
        self.touch();
    }

    pub fn waker(&self) -> Waker {
        self.summons.clone().into()
    }

    pub fn has_summons(&self) -> bool {
        self.summons.has_news.load(Ordering::Acquire)
    }

    pub fn take_summons(&self) -> bool {
        self.has_summons() && self.summons.has_news.swap(false, Ordering::Acquire)
    }

    pub fn is_idle(&self) -> bool {
        self.flight.is_empty() && self.staging.is_none()
    }

    /// The position of the first attempt that is no errand.
    pub fn first_call(&self) -> usize {
        self.flight
            .iter()
            .take_while(|it| it.purpose == Purpose::Errand)
            .count()
    }

    /// Has it looked at in the pool's next step.
    pub fn touch(&self) {
        self.flag.has_news.store(true, Ordering::Relaxed);
    }

    /// Sends what lingers, and asks to be woken when half the flight has ended. That leaves time to
    /// refill it, and lets short calls share a wake. Returns whether that has happened already.
    pub fn watch(&mut self) -> bool {
        self.is_polled = false;
        let Some(last) = self.flight.len().checked_sub(1) else {
            return false;
        };
        let at = if self.blockers > 0 { 0 } else { last / 2 };
        let waker = Waker::from(self.flag.clone());
        let has_ended = self.flight[at].ticket.probe(Some(&waker)).is_some();
        self.flag.has_news.fetch_or(has_ended, Ordering::Relaxed);
        has_ended
    }

    /// Sends what lingers, and sets no waker, which would bring in a thread to do the reading.
    pub fn poll_instead(&mut self) {
        self.is_polled = true;
        self.flight.back().inspect(|it| it.ticket.visit());
    }

    pub fn has_news(&self) -> bool {
        self.flag.has_news.load(Ordering::Acquire)
    }

    pub fn take_news(&self) -> bool {
        self.has_news() && self.flag.has_news.swap(false, Ordering::Acquire)
    }

    /// Takes back the tasks behind the first `keep` attempts, unless they have started.
    pub fn recall(&mut self, keep: usize) {
        for attempt in self.flight.iter_mut().skip(keep).rev() {
            if matches!(attempt.purpose, Purpose::Task(_)) && !attempt.is_recalled {
                (attempt.is_recalled, self.out_of_turn) = (true, true);
                attempt.ticket.recall();
                self.flag.has_news.store(true, Ordering::Relaxed);
            }
        }
    }

    fn remove(&mut self, at: usize, now: Instant) -> Option<Attempt> {
        let attempt = self.flight.remove(at)?;
        self.bytes -= attempt.size;
        self.blockers -= usize::from(attempt.is_blocker);
        self.backlog = match self.flight.is_empty() {
            true => 0.0,
            false => (self.backlog - attempt.predicted).max(0.0),
        };
        if at == 0 {
            self.since = now;
        }
        Some(attempt)
    }

    /// How long the oldest attempt has had its turn, or the member has been idle.
    pub fn elapsed(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.since)
    }
}

impl State {
    /// Takes in the attempts that have ended on the member at `at`. An error means that it is lost.
    pub(super) fn collect(&mut self, at: usize, now: Instant) -> Result<()> {
        self.take_in(at, now)?;
        self.members[at].free(false);
        self.stage(at, now)?;
        self.prepare(at, now)
    }

    pub(super) fn take_in(&mut self, at: usize, now: Instant) -> Result<()> {
        self.members[at].take_news();
        let mut position = 0;
        while let Some(attempt) = self.members[at].flight.get_mut(position) {
            // The result of a call with data means nothing until those before it are known.
            if position > 0
                && matches!(attempt.cargo, Cargo::Voyage(_))
                && !matches!(attempt.ticket.probe(None), Some(Err(_)))
            {
                position += 1;
                continue;
            }
            let Some(Collected { outcome, stats }) = attempt.ticket.collect(is_loss)? else {
                // Only attempts that were recalled, cancelled or timed end out of turn.
                match self.members[at].out_of_turn {
                    true => position += 1,
                    false => break,
                }
                continue;
            };
            let Some(mut attempt) = self.members[at].remove(position, now) else {
                break;
            };
            let is_spent = matches!(&outcome, Err(error) if error.kind() == ErrorKind::Spent);
            if is_spent {
                (self.members[at].is_outdated, self.is_fleet_stale) = (true, true);
            }
            match attempt.purpose {
                Purpose::Probe => outcome.and_then(|it| self.probed(at, &it, &stats, now))?,
                Purpose::Setup(_) if is_spent => {}
                Purpose::Setup(setup) => self.set_up(setup, outcome, stats)?,
                Purpose::Task(id) => self.attempted(at, id, &mut attempt, outcome, stats, now),
                Purpose::Errand => self.returned(at, attempt.cargo, outcome, &stats)?,
            }
        }
        Ok(())
    }

    fn probed(&mut self, at: usize, outcome: &Outcome, stats: &Stats, now: Instant) -> Result<()> {
        self.members[at].is_suspect = false;
        if self.members[at].host.is_none() {
            self.check_build(at)?;
            let host = self.welcome(at, now);
            self.hosts[host].1.observe_transfer(stats);
        }
        if let Outcome::Bytes(description) = outcome {
            crate::lock(&self.labels).learn(self.members[at].site, description.bytes());
        }
        Ok(())
    }

    fn attempted(
        &mut self,
        at: usize,
        id: TaskId,
        attempt: &mut Attempt,
        outcome: Result<Outcome>,
        stats: Stats,
        now: Instant,
    ) {
        let task = &mut self.tasks[id];
        task.attempts -= 1;
        let kind = outcome.as_ref().err().map(Error::kind);
        let is_back = kind == Some(ErrorKind::Spent)
            || (kind == Some(ErrorKind::Cancelled) && attempt.is_recalled && !task.is_cancelled);
        let (cargo, outcome) = (
            std::mem::take(&mut attempt.cargo),
            (!is_back).then_some(outcome),
        );
        let Some(outcome) = self.land(at, id, cargo, outcome, &stats) else {
            return self.requeue(id);
        };
        if let (Some(ErrorKind::Crashed), Err(error)) = (kind, &outcome) {
            return self.crashed(id, error.clone());
        }
        let (member, task) = (&mut self.members[at], &self.tasks[id]);
        if let (None, Some(host)) = (kind, member.host) {
            if !std::mem::replace(&mut member.has_answered, true) {
                self.places[member.site].answered();
            }
            let (host, summary) = (
                &mut self.hosts[host].1,
                &mut self.places[member.site].summary,
            );
            host.observe_compute(task.job.routine.fingerprint(), task.job.cost, &stats);
            if attempt.was_alone && member.flight.is_empty() {
                host.observe_transfer(&stats);
            }
            // The probe of an interface is no call of the user's.
            summary.calls += u64::from(task.job.routine.fingerprint() != crate::wire::DESCRIBE);
            summary.busy += stats.compute + stats.callbacks;
        }
        self.finish(id, outcome, stats);
        let member = &mut self.members[at];
        // The routine may go on, until it returns or its worker is ended.
        if matches!(kind, Some(ErrorKind::Timeout | ErrorKind::Cancelled))
            && !member.is_suspect
            && !self.is_lane
        {
            member.is_suspect = true;
            member.recall(0);
            // If this fails, the rest of the flight or the next inspection shows the loss.
            let _ = member.send(Purpose::Probe, &self.probe, None, now);
        }
    }

    pub(super) fn cancel_attempts(&mut self, id: TaskId, forced: bool) {
        for member in &mut self.members {
            for attempt in (member.flight.iter()).filter(|it| it.purpose == Purpose::Task(id)) {
                match forced {
                    true => attempt.ticket.force_cancel(),
                    false => attempt.ticket.cancel(),
                }
                member.out_of_turn = true;
                member.flag.has_news.store(true, Ordering::Relaxed);
            }
        }
    }
}

/// Rounds up, so that a timeout's message reads well.
fn whole_millis(time: Duration) -> Duration {
    Duration::from_millis(
        time.as_micros()
            .div_ceil(1000)
            .try_into()
            .unwrap_or(u64::MAX),
    )
}
