//! Decides which of a pool's workers runs which task, and which workers the pool has.
//!
//! A *driver* owns the workers and the data. It tells a [`Schedule`] what has happened, and then
//! carries out each [`Action`] that [`Schedule::poll`] gives, until there is none. Ninf's pools, the
//! predictions of `ninf report` and this crate's simulation are such drivers.
//!
//! The crate has no standard library, so it cannot read a clock, take a lock or do I/O. Times are
//! seconds since a moment of the driver's choice.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod agents;
mod choice;
mod dispatch;
mod fleet;
mod forecast;
mod needs;
mod queue;
mod rank;
mod reply;
mod setup;
mod site;
mod task;
mod worker;

use alloc::collections::VecDeque;
use alloc::vec::Vec;

pub use agents::Share;
pub use choice::{Choice, Offer, soonest};
pub use fleet::Launch;
pub use forecast::Timing;
pub use needs::{Hardware, Needs};
pub use reply::{Fate, Loss, Reply};
pub use setup::Effect;
pub use site::SiteSpec;
pub use task::{Placement, TaskSpec};
pub use worker::{Purpose, WorkerSpec};

slotmap::new_key_type! {
    /// Names a task. It is never valid again once the task is forgotten.
    pub struct TaskId;
    /// Names a worker. It is never valid again once the worker is removed.
    pub struct WorkerId;
}

/// How often late calls are looked for, while there may be any.
const TICK: f64 = 0.01;
/// How often the workers are counted.
const UPKEEP: f64 = 0.1;

/// A pool's size and policies.
#[derive(Clone, Copy, Debug, Default)]
pub struct Config {
    /// The fewest workers to keep.
    pub least: usize,
    /// The most workers, not counting those that are being replaced.
    pub most: usize,
    /// How often a repeatable task runs again after it has lost its worker.
    pub retries: u32,
    /// Whether idle workers run second copies of late tasks.
    pub speculates: bool,
    /// How long a worker beyond the least may be idle.
    pub idle_timeout: f64,
    /// How long a job may wait in a queue before it moves to another site.
    pub queue_patience: f64,
    /// The seconds between looks at the workers, if that is to be longer than usual.
    pub upkeep: f64,
    /// Tasks go strictly in order to the one worker that the driver adds. Nothing is repeated.
    pub is_ordered: bool,
    /// [`Context::choose`] must see every suitable worker, even in a big pool.
    pub offers_all: bool,
    /// Unless this is 0, the members are agents, each with a slot for each of up to so many workers.
    /// The sizes here and in [`SiteSpec`] still count workers.
    pub workers_per_agent: usize,
    /// This is an agent's own schedule. It repeats no task, since the pool above has other sites.
    pub is_agent: bool,
}

impl Config {
    /// Whether the members are agents.
    pub fn has_agents(&self) -> bool {
        self.workers_per_agent > 0
    }
}

/// What the driver must do.
#[derive(Debug, PartialEq)]
pub enum Action {
    /// Send this call to the worker now.
    Send(WorkerId, Purpose),
    /// Bring the call's data to the worker, and then [send](Schedule::staged) it or
    /// [give it back](Schedule::unstage).
    Stage(WorkerId, Purpose),
    /// Stop bringing data for a task that has ended.
    Unstage(WorkerId),
    /// Take the task back from the worker, unless it has started.
    Recall(WorkerId, TaskId),
    /// Cancel the task on the worker, by force if the flag is set.
    Cancel(WorkerId, TaskId, bool),
    /// [Say](Schedule::place) where the task's data now lets it run.
    Place(TaskId),
    /// Give the task this error, and [end](Schedule::end) it.
    Fail(TaskId, Failure),
    /// Start workers, and report with [`Schedule::launched`].
    Launch(Launch),
    /// [Remove](Schedule::remove_worker) the idle worker. If data would be lost with it, add tasks
    /// that [move](TaskSpec::moves_from) that instead.
    Retire(WorkerId),
    /// The worker is not retired after all.
    Keep(WorkerId),
    /// Fetch the worker's data, since its allocation ends before another worker could take it.
    Rescue(WorkerId),
    /// Give up the worker's job, which has waited too long, as [`Loss::Queued`].
    Abandon(WorkerId),
    /// Tell the agent its new part of the pool.
    Resize(WorkerId, Share),
}

/// Why a task ends without a reply.
#[derive(Debug, PartialEq)]
pub enum Failure {
    /// It was cancelled, or was to move data from a worker that now stays.
    Cancelled,
    /// Its deadline passed before a worker had it.
    Deadline,
    /// No site has a worker that meets its needs.
    Needs,
    /// The sites that could run it, which are these, keep failing to start workers.
    Sites(Vec<usize>),
    /// The one worker of an ordered pool has gone.
    NoWorker,
    /// [`Context::choose`] failed.
    Choice,
}

/// What a schedule asks its driver while it decides. The defaults suit tasks without data.
pub trait Context {
    /// Chooses among workers, at least one of which has room. `others` is the cost of the other
    /// ready tasks, unless more are [expected](Self::expects_more).
    fn choose(&mut self, _: TaskId, cost: f64, others: Option<f64>, offers: &[Offer]) -> Choice {
        soonest(cost, others, offers.iter().copied()).map_or(Choice::Wait, Choice::Offer)
    }

    /// Whether a map has items that it has not yet made into tasks.
    fn expects_more(&self) -> bool {
        false
    }

    /// The predicted time to bring the task's data to the worker.
    fn staging_time(&self, _: TaskId, _: WorkerId) -> f64 {
        0.0
    }

    /// Some of the workers that have some of the task's data.
    fn holders(&self, _: TaskId) -> impl Iterator<Item = WorkerId> {
        core::iter::empty()
    }

    /// The serials of the tasks that make the task's data.
    fn makers(&self, _: TaskId) -> impl Iterator<Item = u64> {
        core::iter::empty()
    }

    /// Whether data would be lost with the worker. With `is_sticky`, only data counts that must stay there.
    fn has_only_copies(&self, _: WorkerId, _is_sticky: bool) -> bool {
        false
    }

    /// The size of the data that the worker holds.
    fn stored_bytes(&self, _: WorkerId) -> u64 {
        0
    }
}

/// The state of one pool's decisions.
pub struct Schedule {
    config: Config,
    sites: Vec<site::Site>,
    workers: worker::Workers,
    tasks: task::Tasks,
    queue: queue::ReadyQueue,
    setups: setup::Setups,
    /// These queued actions go before any new decision.
    actions: VecDeque<Action>,
    next_tick: f64,
    /// This is minus infinity when the workers must be counted at once.
    next_upkeep: f64,
    /// In an agent, its part of the tasks that wait in the pool above.
    demand_above: usize,
}

impl Schedule {
    /// A schedule with no workers yet. Sites are known by their positions here.
    pub fn new(config: Config, sites: impl IntoIterator<Item = SiteSpec>) -> Self {
        Self {
            config,
            sites: sites.into_iter().map(site::Site::new).collect(),
            workers: worker::Workers::default(),
            tasks: task::Tasks::default(),
            queue: queue::ReadyQueue::default(),
            setups: setup::Setups::default(),
            actions: VecDeque::new(),
            next_tick: 0.0,
            next_upkeep: f64::NEG_INFINITY,
            demand_above: 0,
        }
    }

    /// The next thing to do. Carry it out before you ask again.
    pub fn poll(&mut self, now: f64, context: &mut impl Context) -> Option<Action> {
        self.expire(now);
        loop {
            if let Some(action) = self.actions.pop_front() {
                if !self.is_current(&action) {
                    continue;
                }
                if let Action::Send(worker, purpose) = action {
                    self.mark_sent(worker, purpose, now);
                }
                return Some(action);
            }
            let action = self.prepare(now).or_else(|| self.dispatch(now, context));
            if action.is_some() || self.actions.is_empty() {
                return action;
            }
        }
    }

    /// Whether what a queued action names is still as it was.
    fn is_current(&self, action: &Action) -> bool {
        use Action::*;
        match *action {
            Place(task) => self.awaits_placement(task),
            Fail(task, _) => !self.has_ended(task),
            Launch(_) => true,
            Send(_, Purpose::Task(task)) if !self.is_sent(task) || self.has_ended(task) => false,
            Send(it, _)
            | Stage(it, _)
            | Recall(it, _)
            | Cancel(it, ..)
            | Unstage(it)
            | Keep(it)
            | Retire(it)
            | Rescue(it)
            | Resize(it, _)
            | Abandon(it) => self.workers.all.contains_key(it),
        }
    }

    /// Does what depends on time alone. Call it when [`poll`](Self::poll) has given `None`, and poll
    /// again if it returns true.
    pub fn advance(&mut self, now: f64, context: &impl Context) -> bool {
        // Ticks and upkeep look at every worker, so a very big pool does them less often.
        let scale = (1 + self.workers.order.len() / 1024) as f64;
        let is_tick = self.is_tick_due(now);
        if is_tick {
            self.next_tick = now + TICK * scale;
            self.relieve(now);
            self.speculate(now);
        }
        // A worker that is about to get a copy of a task still looks idle, and could be retired.
        let is_due = self.is_upkeep_due(now) || (is_tick && self.is_short());
        if is_due && !(self.actions.iter()).any(|it| matches!(it, Action::Send(..))) {
            self.next_upkeep = now + (UPKEEP * scale).max(self.config.upkeep);
            self.upkeep(now, context);
        }
        !self.actions.is_empty()
    }

    /// Whether `advance` will look for late calls, and so should first be told of all replies.
    pub fn is_tick_due(&self, now: f64) -> bool {
        now >= self.next_tick
    }

    /// Whether `advance` will count the workers, and so should first be told how they are.
    pub fn is_upkeep_due(&self, now: f64) -> bool {
        now >= self.next_upkeep
    }

    /// When to poll and advance again, if nothing happens before.
    pub fn next_wake(&self) -> f64 {
        let counts = &self.workers.counts;
        let could_start = !self.config.is_ordered && (counts.empty > 0 || self.is_short());
        let is_watchful = counts.crowded > 0
            || (self.config.speculates && !self.tasks.all.is_empty())
            || (self.tasks.ready > 0 && could_start);
        let tick = is_watchful.then_some(self.next_tick);
        (tick.into_iter().chain(self.tasks.next_deadline)).fold(self.next_upkeep, f64::min)
    }

    /// The longest time that a host is predicted to compute for a task of this routine and cost.
    pub fn forecast(&self, routine: u64, cost: f64) -> Option<f64> {
        (self
            .workers
            .hosts
            .iter()
            .filter_map(|it| it.predict(routine, cost, 0)))
        .reduce(f64::max)
    }

    fn recount_workers(&mut self) {
        self.next_upkeep = f64::NEG_INFINITY;
    }
}
