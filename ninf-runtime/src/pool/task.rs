//! A call on a pool, from its submission to its end.

use std::sync::Arc;
use std::time::Instant;

use super::claim::Mailbox;
use super::engine::State;
use super::graph::Flow;
pub(super) use super::job::{Delivery, Job};
use crate::call::ticket::{Outcome, StatsHook};
use crate::journal::{Appender, Key};
use crate::stub::plain::split_raised;
use crate::{Error, ErrorKind, Result, Stats};

pub(super) type TaskId = usize;

pub(super) struct Task {
    pub job: Arc<Job>,
    /// `None` once it has ended.
    pub owner: Option<Owner>,
    pub is_queued: bool,
    pub is_cancelled: bool,
    /// The members that have it now.
    pub attempts: u32,
    /// How each worker that was running it was lost.
    pub history: Vec<Error>,
    /// Orders it among all tasks.
    pub serial: u64,
    /// Until it has ended, if it has data handles.
    pub flow: Option<Box<Flow>>,
}

pub(super) enum Owner {
    Claim(Arc<Mailbox>),
    Deferred(Option<StatsHook>),
    /// It makes lost data again, or moves some.
    Pool,
    Sweep {
        sweep: usize,
        /// The map's own key for it.
        slot: usize,
        /// What the journal is to have it under.
        record: Option<Key>,
    },
}

/// A `map`, as the pool sees it.
#[derive(Default)]
pub(super) struct Sweep {
    pub ended: Vec<(usize, Result<Outcome>, Stats)>,
    pub journal: Option<Appender>,
    pub has_more: bool,
    /// Why it cannot go on.
    pub fault: Option<Error>,
}

impl State {
    pub(super) fn submit(&mut self, mut job: Job, owner: Owner) -> TaskId {
        let (flow, job) = (job.flow.take(), Arc::new(job));
        let id = self.tasks.insert(Task {
            job: job.clone(),
            owner: Some(owner),
            is_queued: false,
            is_cancelled: false,
            attempts: 0,
            history: Vec::new(),
            serial: crate::flow::serial(),
            flow,
        });
        self.next_deadline = self.next_deadline.into_iter().chain(job.deadline).min();
        if self.is_closed {
            self.abort(id, self.closed());
        } else if job.wishes.is_setup {
            self.add_setup(job, id);
        } else if self.enter(id) {
            let is_ahead = |it: &TaskId| self.tasks[*it].job.setups <= job.setups;
            match self.queue.back().is_none_or(is_ahead) {
                true => self.queue.push_back(id),
                false => self.queue.insert(self.queue.partition_point(is_ahead), id),
            }
        }
        id
    }

    /// It goes before the calls that have its setups and have not been tried.
    pub(super) fn requeue(&mut self, id: TaskId) {
        let task = &self.tasks[id];
        match &task.owner {
            _ if task.attempts > 0 => {}
            None => self.forget_if_unused(id),
            Some(_) if task.is_cancelled => self.end(id, cancelled()),
            Some(_) => {
                self.next_deadline = self
                    .next_deadline
                    .into_iter()
                    .chain(task.job.deadline)
                    .min();
                if self.enter(id) {
                    // In a lane, a task may wait for any that is older.
                    let is_older = |it: &&TaskId| {
                        let (other, task) = (&self.tasks[**it], &self.tasks[id]);
                        other.job.setups < task.job.setups
                            || (self.is_lane && other.serial < task.serial)
                    };
                    let at = self.queue.iter().take_while(is_older).count();
                    self.queue.insert(at, id);
                }
            }
        }
    }

    /// Counts a task as waiting. Returns whether it must be put in the queue.
    fn enter(&mut self, id: TaskId) -> bool {
        if self.tasks[id].flow.is_some() && !self.is_lane {
            self.hold(id);
            return false;
        }
        let task = &mut self.tasks[id];
        task.is_queued = true;
        self.queued_bytes += task.job.size;
        self.queued_cost += task.job.cost;
        true
    }

    pub(super) fn unqueue(&mut self, at: usize) -> Option<TaskId> {
        let id = self.queue.remove(at)?;
        let task = &mut self.tasks[id];
        task.is_queued = false;
        self.queued_bytes -= task.job.size;
        self.queued_cost = match self.queue.is_empty() {
            true => 0.0,
            false => (self.queued_cost - task.job.cost).max(0.0),
        };
        Some(id)
    }

    /// Gives the owner its outcome, unless it has one. Other attempts at it are cancelled.
    pub(super) fn finish(&mut self, id: TaskId, outcome: Result<Outcome>, stats: Stats) {
        let task = &self.tasks[id];
        let mut failure = None;
        if task.flow.is_some() || matches!(task.owner, Some(Owner::Deferred(_))) {
            failure = match &outcome {
                Ok(Outcome::Returned(_)) => None,
                Ok(Outcome::Bytes(raised)) => {
                    let why = format!("the routine failed: {}", split_raised(raised.bytes()).0);
                    Some(Error::new(ErrorKind::Routine, why).within(&task.job.routine))
                }
                Err(error) => Some(error.clone()),
            };
            failure = failure.map(match task.owner {
                Some(Owner::Claim(_) | Owner::Sweep { .. }) => Error::collected,
                _ => Error::tracked,
            });
            self.release(id, failure.as_ref());
        } else if let (Err(error), Some(Owner::Claim(_) | Owner::Sweep { .. })) =
            (&outcome, &task.owner)
        {
            // It may be a deferred call's failure, which this task has inherited.
            error.clone().collected();
        }
        match self.tasks[id].owner.take() {
            Some(Owner::Deferred(hook)) => self.end_deferred(failure, hook, stats),
            Some(Owner::Claim(mailbox)) => self.wakers.extend(mailbox.finish(outcome, stats)),
            Some(Owner::Sweep {
                sweep,
                slot,
                record,
            }) => {
                let (sweep, mut outcome) = (&mut self.sweeps[sweep], outcome);
                if let (Some(journal), Some(key), Ok(outcome)) =
                    (&sweep.journal, record, &mut outcome)
                {
                    journal.append(key, slot, outcome);
                }
                sweep.ended.push((slot, outcome, stats));
                self.has_news = true;
            }
            Some(Owner::Pool) | None => {}
        }
        if self.tasks[id].attempts > 0 {
            self.cancel_attempts(id, false);
        }
        self.forget_if_unused(id);
    }

    pub(super) fn closed(&self) -> Error {
        let what = if self.is_lane { "handle" } else { "pool" };
        Error::new(ErrorKind::Closed, format!("the {what} has been closed"))
    }

    /// Fails a task with an error of the pool's own.
    pub(super) fn end(&mut self, id: TaskId, error: Error) {
        let error = error.within(&self.tasks[id].job.routine);
        self.finish(id, Err(error), Stats::default());
    }

    /// As `end`, for a cause that would fail all the rest of a sweep too.
    pub(super) fn abort(&mut self, id: TaskId, error: Error) {
        if let Some(Owner::Sweep { sweep, .. }) = self.tasks[id].owner {
            self.sweeps[sweep]
                .fault
                .get_or_insert_with(|| error.clone());
            (self.tasks[id].owner, self.has_news) = (None, true);
        }
        self.end(id, error);
    }

    /// One that is running ends when its routine does, unless it is `forced`.
    pub(super) fn cancel(&mut self, id: TaskId, forced: bool) {
        let task = &mut self.tasks[id];
        task.is_cancelled = true;
        match task.attempts {
            0 => self.end(id, cancelled()),
            _ => self.cancel_attempts(id, forced),
        }
    }

    pub(super) fn forget_if_unused(&mut self, id: TaskId) {
        let task = &self.tasks[id];
        if task.owner.is_none() && !task.is_queued && task.attempts == 0 {
            self.release(id, None);
            let job = self.tasks.remove(id).job;
            if job.answerer.is_some() {
                self.graveyard.push(Box::new(job));
            }
        }
    }

    /// The tasks that have not ended and that `wanted` accepts.
    pub(super) fn live(&self, wanted: impl Fn(&Task) -> bool) -> Vec<TaskId> {
        let is_wanted = |(_, task): &(_, &Task)| task.owner.is_some() && wanted(task);
        self.tasks
            .iter()
            .filter(is_wanted)
            .map(|(id, _)| id)
            .collect()
    }

    /// Fails the calls whose timeout has passed before any worker had them.
    pub(super) fn expire(&mut self, now: Instant) {
        if self.next_deadline.take_if(|next| *next <= now).is_none() {
            return;
        }
        for id in self.live(|task| task.attempts == 0 && task.job.deadline.is_some()) {
            match self.tasks[id].job.deadline {
                Some(deadline) if deadline <= now => {
                    let needs = self.tasks[id].job.wishes.needs.as_ref();
                    let with = needs.map_or_else(String::new, |it| format!(" with {it}"));
                    let inputs = self.tasks[id]
                        .flow
                        .as_ref()
                        .map_or("", |_| "its inputs were not ready, or ");
                    let why = format!(
                        "{inputs}no worker{with} was free for it within its timeout{}",
                        crate::advice::execution_limit()
                    );
                    self.end(id, Error::new(ErrorKind::Timeout, why));
                }
                later => self.next_deadline = self.next_deadline.into_iter().chain(later).min(),
            }
        }
    }
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the call was cancelled")
}
