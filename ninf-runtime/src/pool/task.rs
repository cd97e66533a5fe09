//! A call on a pool, from its submission until its owner has the outcome.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ninf_scheduler::{Failure, Fate, TaskId, TaskSpec};

use super::graph::Flow;
use super::marshalled::MarshalledCall;
use super::pool_call::Mailbox;
use super::state::State;
use super::status::failure_of_task;
use crate::client::worker_call::{Outcome, StatsHook, blame};
use crate::journal::Key;
use crate::marshal::split_raised;
use crate::wire::Role;
use crate::{Error, ErrorKind, Result, Stats};

pub(super) struct Task {
    pub marshalled: Arc<MarshalledCall>,
    /// The owner is `None` once the task has ended.
    pub owner: Option<Owner>,
    /// The errors of the workers or processes that were lost while they ran the task.
    losses: Vec<Error>,
    /// The task's data handles are held until it ends.
    pub flow: Option<Box<Flow>>,
}

/// Who gets a task's outcome.
pub(super) enum Owner {
    PoolCall(Arc<Mailbox>),
    Deferred(Option<StatsHook>),
    /// The task makes lost data again, or moves some.
    Pool,
    Sweep {
        sweep: usize,
        /// The map's own key for the task.
        slot: usize,
        /// The key under which the journal records the outcome.
        record: Option<Key>,
    },
}

impl Task {
    /// Whether it is a call of the user's that has not ended.
    pub fn is_counted(&self) -> bool {
        let is_own = self.marshalled.routine.is_built_in() || self.marshalled.hints.is_setup;
        !is_own && !matches!(self.owner, None | Some(Owner::Pool))
    }
}

impl State {
    pub(super) fn submit(&mut self, mut marshalled: Arc<MarshalledCall>, owner: Owner) -> TaskId {
        if self.tasks.is_empty() {
            self.last_empty = (self.now, self.tally.done);
        }
        let flow = MarshalledCall::edit(&mut marshalled).flow.take();
        let spec = TaskSpec {
            serial: (flow.as_ref()).map_or_else(crate::flow::serial, |it| it.dependencies.serial),
            routine: marshalled.routine.fingerprint(),
            cost: marshalled.cost,
            bytes: marshalled.size,
            setups: marshalled.setups,
            deadline: marshalled.deadline.map(|it| self.seconds(it)),
            needs: marshalled.hints.needs.clone(),
            site: marshalled.site.clone(),
            is_built_in: marshalled.routine.is_built_in(),
            is_repeatable: marshalled.hints.is_repeatable,
            is_suspect: self.options.config.is_agent
                && marshalled.label.is_some_and(|it| it.role == Role::Suspect),
            has_callbacks: marshalled.answerer.is_some(),
            has_data: flow.is_some(),
            // The pool's own tasks go first, since older tasks are waiting for them.
            rank: matches!(owner, Owner::Pool).then_some(u64::MAX),
            moves_from: flow.as_ref().and_then(|it| it.moves_from),
        };
        let has_data = flow.is_some();
        let refusal = marshalled
            .hints
            .is_setup
            .then(|| self.refuse_setup())
            .flatten();
        let id = match marshalled.hints.is_setup && refusal.is_none() {
            true => self.add_setup(spec, &marshalled, flow.as_deref()),
            false => self.schedule.add_task(spec),
        };
        let (owner, losses) = (Some(owner), Vec::new());
        self.tasks.insert(
            id,
            Task {
                marshalled,
                owner,
                losses,
                flow,
            },
        );
        match refusal {
            _ if self.is_closed => self.abort(id, self.closed()),
            Some(error) => self.end(id, error),
            None if has_data => self.place(id),
            None => {}
        }
        id
    }

    /// Does what the schedule has decided after an attempt at the task ended with this outcome.
    pub(super) fn meet_fate(
        &mut self,
        id: TaskId,
        fate: Fate,
        outcome: Result<Outcome>,
        stats: Stats,
    ) {
        let Some(task) = self.tasks.get_mut(id) else {
            return;
        };
        let (error, what) = match outcome {
            Ok(outcome) => return self.finish(id, Ok(outcome), stats),
            Err(error) if error.kind() == ErrorKind::Crashed => {
                if fate == Fate::Repeats {
                    self.tally.note_loss(&error.to_string());
                }
                (error.with_kind(ErrorKind::WorkerLost), "processes")
            }
            Err(error) => (error, "workers"),
        };
        // The next attempt gets a process of its own, in case it crashes again.
        task.marshalled
            .is_suspect
            .fetch_or(fate == Fate::Repeats, Relaxed);
        match (fate, task.losses.len() + 1) {
            (Fate::Waits, _) => {}
            (Fate::Repeats, _) if task.marshalled.routine.is_batch() => {
                self.finish(id, Err(error), stats)
            }
            (Fate::Repeats, _) => task.losses.push(error),
            (Fate::Ends, _) | (Fate::GivenUp, 1) => self.finish(id, Err(error), stats),
            (Fate::GivenUp, count) => {
                let each = task.losses.iter().chain([&error]).zip(1..);
                let lines = String::from_iter(each.map(|(it, at)| format!("\n  {at}. {it}")));
                let why = format!(
                    "{count} {what} were lost while they ran it; look at its inputs, or raise `retries`{lines}"
                );
                self.end(id, Error::new(error.kind(), why));
            }
        }
        self.forget_if_unused(id);
    }

    /// Puts one of the schedule's reasons into words.
    pub(super) fn fail(&mut self, id: TaskId, failure: Failure) {
        let task = &self.tasks[id];
        let needs = task.marshalled.hints.needs.as_deref();
        let last_error = |place: usize| self.places[place].summary.last_error.clone();
        let (kind, why) = match failure {
            Failure::Cancelled => (ErrorKind::Cancelled, "the call was cancelled".to_owned()),
            Failure::Deadline => {
                let with = needs.map_or_else(String::new, |it| format!(" with {it}"));
                let inputs = (task.flow.as_ref()).map_or("", |_| "its inputs were not ready, or ");
                let advice = crate::advice::execution_limit();
                let why =
                    format!("{inputs}no worker{with} was free for it within its timeout{advice}");
                (ErrorKind::Timeout, why)
            }
            Failure::Needs => {
                let needs = needs.cloned().unwrap_or_default();
                let why = format!("it needs {needs}, which no worker of the pool's sites has");
                (ErrorKind::Config, why)
            }
            Failure::Sites(sites) => {
                let errors = sites.into_iter().filter_map(last_error);
                let lines = String::from_iter(errors.map(|error| format!("\n  {error}")));
                let why = format!("the pool has no worker for it, and cannot start one{lines}");
                return self.abort(id, Error::new(ErrorKind::Launch, why));
            }
            Failure::NoWorker => {
                let error = blame(
                    &task.marshalled.routine,
                    last_error(0).unwrap_or_else(|| self.closed()),
                );
                return self.finish(id, Err(error), Stats::default());
            }
            Failure::Choice => {
                let error = self.panic.take().expect("a failed choice leaves its error");
                return self.end(id, error);
            }
        };
        self.end(id, Error::new(kind, why));
    }

    /// Gives the owner its outcome, unless it has one. Other attempts at the task are cancelled.
    pub(super) fn finish(&mut self, id: TaskId, mut outcome: Result<Outcome>, stats: Stats) {
        let Some(task) = self.tasks.get(id) else {
            return;
        };
        let is_awaited = matches!(task.owner, Some(Owner::PoolCall(_) | Owner::Sweep { .. }));
        let mut failure = None;
        if task.flow.is_some() || matches!(task.owner, Some(Owner::Deferred(_))) {
            failure = match &outcome {
                Ok(Outcome::Returned(_)) => None,
                Ok(Outcome::Bytes(raised, origin)) => {
                    let (text, encoded) = split_raised(raised.bytes());
                    let error = Error::of_routine(encoded, &text).at(origin.clone());
                    Some(blame(&task.marshalled.routine, error))
                }
                Err(error) => Some(error.clone()),
            };
            failure = failure.map(if is_awaited {
                Error::collected
            } else {
                Error::tracked
            });
            self.release(id, failure.as_ref());
        } else if let (Err(error), true) = (&outcome, is_awaited) {
            // The error may be a deferred call's, which this task has inherited.
            error.clone().collected();
        }
        let task = &self.tasks[id];
        if task.is_counted() {
            if self.tally.done == 0 {
                self.tally.work = task.marshalled.routine.to_string();
            }
            match outcome.as_ref().map_err(Error::kind) {
                Err(ErrorKind::Cancelled | ErrorKind::Closed) => self.tally.cancelled += 1,
                _ => (self.tally).count(failure_of_task(&task.marshalled.routine, &outcome)),
            }
        }
        match self.tasks[id].owner.take() {
            Some(Owner::Deferred(hook)) => self.end_deferred(failure, hook, stats),
            Some(Owner::PoolCall(mailbox)) => self.wakers.extend(mailbox.finish(outcome, stats)),
            Some(Owner::Sweep {
                sweep,
                slot,
                record,
            }) => {
                let sweep = &mut self.sweeps[sweep];
                if let (Some(journal), Some(key), Ok(outcome)) =
                    (&sweep.journal, record, &mut outcome)
                {
                    journal.append(key, slot, outcome);
                }
                sweep.ended.push((slot, outcome, stats));
                self.has_results = true;
            }
            Some(Owner::Pool) | None => {}
        }
        self.schedule.end(id);
        self.forget_if_unused(id);
    }

    pub(super) fn closed(&self) -> Error {
        let what = if self.options.config.is_ordered {
            "handle"
        } else {
            "pool"
        };
        Error::new(ErrorKind::Closed, format!("the {what} has been closed"))
    }

    /// Fails a task with an error of the pool's own.
    pub(super) fn end(&mut self, id: TaskId, error: Error) {
        if let Some(task) = self.tasks.get(id) {
            self.finish(
                id,
                Err(error.within(&task.marshalled.routine)),
                Stats::default(),
            );
        }
    }

    /// Fails a task as `end` does. If the task belongs to a map, the whole map fails.
    pub(super) fn abort(&mut self, id: TaskId, error: Error) {
        let is_counted = self.tasks.get(id).is_some_and(Task::is_counted);
        let owner = self.tasks.get_mut(id).map(|it| &mut it.owner);
        if let Some(owner @ &mut Some(Owner::Sweep { sweep, .. })) = owner {
            (self.sweeps[sweep].fault).get_or_insert_with(|| error.clone());
            (*owner, self.has_results) = (None, true);
            self.tally.cancelled += u64::from(is_counted);
        }
        self.end(id, error);
    }

    pub(super) fn forget_if_unused(&mut self, id: TaskId) {
        if self.schedule.forget(id)
            && let Some(task) = self
                .tasks
                .remove(id)
                .filter(|it| it.marshalled.answerer.is_some())
        {
            self.to_drop.push(Box::new(task.marshalled));
        }
    }

    /// The tasks that have not ended, and whose owner `wanted` accepts.
    pub(super) fn live(&self, wanted: impl Fn(&Owner) -> bool) -> Vec<TaskId> {
        let tasks = (self.tasks.iter()).filter(|it| it.1.owner.as_ref().is_some_and(&wanted));
        tasks.map(|it| it.0).collect()
    }
}
