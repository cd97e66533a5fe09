//! Setups, which are the calls that every worker runs, and their order among the tasks.
//!
//! A task runs only on a worker that has been sent exactly the setups that were made before it. A
//! worker cannot go back, so it gets a setup only once no earlier task waits. An earlier task that
//! must run again after that needs a new worker, which stops at that task's setups.

use alloc::vec::Vec;

use crate::task::State;
use crate::worker::Worker;
use crate::{Action, Purpose, Schedule, TaskId, TaskSpec, WorkerId};

/// What a setup did to a worker. It must do the same to all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// The routine returned.
    Returned,
    /// The routine failed, and may have changed the worker's state before that.
    Failed,
    /// The routine did not start.
    None,
    /// The routine was broken off at no certain point.
    Unknown,
}

pub(crate) struct Setup {
    /// The task of the caller, while that waits for the first run.
    caller: Option<TaskId>,
    has_data: bool,
    /// How its first run ended.
    effect: Option<Effect>,
    /// No worker is to run it after all.
    pub is_dropped: bool,
}

#[derive(Default)]
pub(crate) struct Setups {
    pub all: Vec<Setup>,
    /// How many were due when all the workers were last looked at.
    offered: usize,
    /// The workers that may have become ready for a setup, or for their first task.
    to_check: Vec<WorkerId>,
}

impl Setups {
    pub fn caller(&self, at: usize) -> Option<TaskId> {
        self.all[at].caller
    }

    /// Counts the setups that no worker has run yet.
    pub fn open(&self) -> usize {
        self.all.iter().filter(|it| it.caller.is_some()).count()
    }
}

impl Schedule {
    /// Takes in a call that every present and future worker runs. The task stands for its first run.
    pub fn add_setup(&mut self, spec: TaskSpec) -> TaskId {
        let (has_data, at) = (spec.has_data, self.setups.all.len());
        let task = self.insert(spec);
        self.set_state(task, State::Setup(at));
        self.setups.all.push(Setup {
            caller: Some(task),
            has_data,
            effect: None,
            is_dropped: false,
        });
        task
    }

    /// Whether new workers run the setup at this position.
    pub fn runs_setup(&self, at: usize) -> bool {
        !self.setups.all[at].is_dropped
    }

    /// A setup whose caller has given up is dropped, unless a worker has it already: then all must run it.
    pub(crate) fn abandon_setup(&mut self, at: usize) {
        let setup = &mut self.setups.all[at];
        if setup.caller.take().is_some() {
            setup.is_dropped |= self.workers.iter().all(|it| it.1.setups <= at);
        }
    }

    /// Says how a run of a setup has ended. This gives the task whose outcome it is, if it was the
    /// first, and whether it ended as the first did. A worker on which it did not must be [lost](Self::lose).
    pub fn setup_ended(&mut self, at: usize, effect: Effect) -> (Option<TaskId>, bool) {
        let setup = &mut self.setups.all[at];
        let expected = match effect {
            _ if setup.is_dropped => Effect::None,
            Effect::Unknown => *setup.effect.get_or_insert(Effect::None),
            _ => *setup.effect.get_or_insert(effect),
        };
        setup.is_dropped |= expected == Effect::None;
        (setup.caller.take(), effect == expected)
    }

    /// Has [`prepare`](Self::prepare) look at a worker that has changed.
    pub(crate) fn note_progress(&mut self, id: WorkerId) {
        let worker = &self.workers.all[id];
        if !worker.has_served || worker.setups < self.setups.all.len() {
            self.setups.to_check.push(id);
        }
    }

    /// Sends one setup that is due, or lets new workers begin once they have none left.
    pub(crate) fn prepare(&mut self, now: f64) -> Option<Action> {
        let count = self.setups.all.len();
        if count == 0 && self.setups.to_check.is_empty() {
            return None;
        }
        let due = self.tasks.fewest_setups().map_or(count, |it| it.min(count));
        if core::mem::replace(&mut self.setups.offered, due) < due {
            self.setups.to_check.extend(self.workers.order.iter().rev());
        }
        while let Some(id) = self.setups.to_check.pop() {
            let Some(worker) = self.workers.all.get_mut(id) else {
                continue;
            };
            while lacks_setups(worker, due, self.config.has_agents()) {
                let (setup, purpose) = (
                    &self.setups.all[worker.setups],
                    Purpose::Setup(worker.setups),
                );
                worker.setups += 1;
                if setup.is_dropped {
                    continue;
                }
                if setup.has_data {
                    self.set_staging(id, Some(purpose));
                    return Some(Action::Stage(id, purpose));
                }
                self.mark_sent(id, purpose, now);
                self.note_progress(id);
                return Some(Action::Send(id, purpose));
            }
            if !worker.has_served
                && worker.host.is_some()
                && worker.blockers == 0
                && worker.staging.is_none()
            {
                worker.has_served = true;
                self.sites[worker.site].succeeded();
            }
            self.reindex(id);
        }
        None
    }
}

/// A task that the worker has been sent may come back unrun, and must then find the worker as it was.
/// An agent sees to that itself, or one long task would hold up all its workers.
fn lacks_setups(worker: &Worker, due: usize, is_agent: bool) -> bool {
    (worker.setups < due
        && worker.host.is_some()
        && worker.staging.is_none()
        && !worker.is_outdated)
        && (is_agent || !(worker.attempts.iter()).any(|it| matches!(it.purpose, Purpose::Task(_))))
}
