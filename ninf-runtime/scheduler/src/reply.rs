//! What becomes of a task when its worker replies, or is lost.

use alloc::vec::Vec;

use crate::task::State;
use crate::worker::Worker;
use crate::{Action, Purpose, Schedule, TaskId, Timing, WorkerId};

/// How a call ended on a worker that is still there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    /// The routine returned, if only with an error of its own.
    Returned(Timing),
    /// The call failed.
    Failed,
    /// The call was cancelled or timed out, so its routine may still be running.
    BrokenOff,
    /// A signal ended the task's own process.
    Crashed,
    /// The worker gave the call back without running it.
    NotRun,
}

/// How a worker was lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// Its process ended, so all its replies have left it.
    Died,
    /// It went silent, broke the protocol or could not start.
    Failed,
    /// Its job was [abandoned](Action::Abandon) in a queue.
    Queued,
    /// Its site cannot start what the pool runs, and waiting will not change that.
    ForGood,
}

/// What a reply or a loss means for a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// The call's outcome is the task's. The driver must [end](Schedule::end) it.
    Ends,
    /// The task is queued again, through no fault of its own.
    Waits,
    /// The task may have caused the loss, and is queued again.
    Repeats,
    /// The task has been repeated often enough. The driver must end it.
    GivenUp,
}

impl Schedule {
    /// Whether the attempt at this position was recalled, so that a cancel means that it did not run.
    pub fn was_recalled(&self, id: WorkerId, at: usize) -> bool {
        let attempt = &self.workers.all[id].attempts[at];
        let is_cancelled = |task| self.tasks.all[task].is_cancelled;
        attempt.is_recalled && !matches!(attempt.purpose, Purpose::Task(task) if is_cancelled(task))
    }

    /// Takes in the end of the worker's attempt at this position, counted from the oldest.
    /// The fate is that of its task, if it has one.
    pub fn replied(&mut self, id: WorkerId, at: usize, reply: Reply, now: f64) -> Fate {
        let worker = &mut self.workers.all[id];
        let attempt = worker.remove(at, now).expect("a reply has its attempt");
        let is_task = matches!(attempt.purpose, Purpose::Task(_));
        worker.is_suspect &= attempt.purpose != Purpose::Probe;
        if let (Reply::Returned(timing), Some(host)) = (reply, worker.host) {
            let host = &mut self.workers.hosts[host];
            if let Purpose::Task(task) = attempt.purpose {
                let spec = &self.tasks.all[task].spec;
                host.observe_compute(spec.routine, spec.cost, &timing);
                self.sites[worker.site].answered(!worker.has_done_a_task, spec.is_built_in);
                worker.has_done_a_task = true;
            }
            let is_first_probe = attempt.purpose == Purpose::Probe && !worker.has_served;
            // A task may have waited in an agent for a worker, which says nothing of the link.
            let is_direct = is_task && !self.config.has_agents();
            if (is_direct || is_first_probe) && attempt.was_alone && worker.attempts.is_empty() {
                host.observe_transfer(&timing);
            }
        }
        // The routine may go on, until it returns or its worker is ended.
        let is_held_up = !(worker.is_suspect || self.config.is_ordered || self.config.has_agents());
        if is_task && reply == Reply::BrokenOff && is_held_up {
            worker.is_suspect = true;
            self.recall(id, 0);
            self.actions.push_back(Action::Send(id, Purpose::Probe));
        }
        self.reindex(id);
        self.note_progress(id);
        let Purpose::Task(task) = attempt.purpose else {
            return Fate::Ends;
        };
        self.detach(task, id);
        let (spec, worker) = (&self.tasks.all[task].spec, &self.workers.all[id]);
        // A call with data may have used up its inputs, unless an agent has kept them.
        let may_repeat = spec.is_repeatable && (!spec.has_data || self.config.has_agents());
        if reply == Reply::Crashed && self.config.has_agents() && self.is_site_to_blame(worker) {
            let site = &mut self.sites[worker.site];
            if site.is_open(now) {
                site.crashed(now);
            }
        }
        match reply {
            Reply::NotRun => {
                self.requeue(task);
                Fate::Waits
            }
            Reply::Crashed if may_repeat => self.blame(task),
            _ => Fate::Ends,
        }
    }

    /// With no other site to compare, a first task's inputs are as likely the cause of a crash.
    fn is_site_to_blame(&self, worker: &Worker) -> bool {
        let works = |it: &Worker| it.site != worker.site && it.has_done_a_task;
        !worker.has_done_a_task && self.workers.all.values().any(works)
    }

    fn detach(&mut self, task: TaskId, worker: WorkerId) {
        let workers = &mut self.tasks.all[task].workers;
        (workers.iter_mut()).for_each(|it| _ = it.take_if(|it| *it == worker));
    }

    /// Counts a loss against the task.
    fn blame(&mut self, id: TaskId) -> Fate {
        let task = &mut self.tasks.all[id];
        task.losses += 1;
        let is_setup = matches!(task.state, State::Setup(_));
        let is_left_to_pool = self.config.is_agent && !is_setup && !task.spec.is_built_in;
        if task.losses > self.config.retries || is_left_to_pool {
            return Fate::GivenUp;
        }
        if !is_setup {
            self.requeue(id);
        }
        Fate::Repeats
    }

    /// Removes a worker that is lost. `has_left` says whether any of the attempt at a position went
    /// to it. This gives the fate of each task that it had, with the attempt's position.
    pub fn lose(
        &mut self,
        id: WorkerId,
        loss: Loss,
        has_left: impl Fn(usize) -> bool,
        now: f64,
    ) -> Vec<(usize, TaskId, Fate)> {
        let (Some(worker), mut fates) = (self.take_worker(id), Vec::new()) else {
            return Vec::new();
        };
        let is_site_to_blame = self.is_site_to_blame(&worker);
        let site = &mut self.sites[worker.site];
        match loss {
            Loss::Queued => site.avoid(worker.launch, now + self.config.queue_patience),
            _ if !worker.has_served => site.failed(worker.launch, loss == Loss::ForGood, now),
            _ if is_site_to_blame => site.crashed(now),
            _ => {}
        }
        // Replies leave before the next call starts, and on this host none is lost on its way.
        let is_certain = site.spec.is_local && !worker.is_suspect && loss == Loss::Died;
        let first = worker.first_call();
        for (at, attempt) in worker.attempts.iter().enumerate() {
            let task = match attempt.purpose {
                Purpose::Probe | Purpose::Transfer => continue,
                Purpose::Task(task) => task,
                Purpose::Setup(setup) => {
                    if let Some(task) = self.setups.caller(setup).filter(|_| at == 0) {
                        let fate = self.blame(task);
                        self.setups.all[setup].is_dropped |= fate == Fate::GivenUp;
                        fates.push((at, task, fate));
                    }
                    continue;
                }
            };
            self.detach(task, id);
            let may_have_run = has_left(at) && (at < worker.slots || !is_certain);
            // An input may be too much for a worker, as well as the routine.
            let is_blamed = at < first + worker.slots && (may_have_run || first > 0);
            let is_final = may_have_run && !self.tasks.all[task].spec.is_repeatable;
            let fate = if is_final || self.config.is_ordered {
                Fate::Ends
            } else if is_blamed {
                self.blame(task)
            } else {
                self.requeue(task);
                Fate::Waits
            };
            fates.push((at, task, fate));
        }
        fates
    }
}
