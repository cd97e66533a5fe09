//! A task from its submission to its end, and the counts of those that wait.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Reverse;

use slotmap::SlotMap;

use crate::queue::Entry;
use crate::{Action, Failure, Needs, Schedule, TaskId, WorkerId};

/// A submission should wait while this many tasks, or bytes of their inputs, are unsent.
const MOST_TASKS: usize = 1 << 16;
const MOST_BYTES: u64 = 64 << 20;
/// With this many unsent tasks with data, it waits until half of them have been sent.
const MOST_WITH_DATA: usize = 32 << 10;

/// What a schedule knows of a task.
#[derive(Clone, Debug, Default)]
pub struct TaskSpec {
    /// Serials rise in the order in which the program made its tasks.
    pub serial: u64,
    /// Tasks with the same number share their forecasts.
    pub routine: u64,
    /// The task's time is taken to grow in step with this, which is above zero.
    pub cost: f64,
    /// The size of its inputs.
    pub bytes: u64,
    /// How many setups were made before it.
    pub setups: usize,
    /// The task fails if no worker has it by then.
    pub deadline: Option<f64>,
    /// What its worker must have.
    pub needs: Option<Box<Needs>>,
    /// The name of the only site that may run it.
    pub site: Option<String>,
    /// It runs no routine, so its reply does not show that its site can.
    pub is_built_in: bool,
    /// Whether it may run more than once.
    pub is_repeatable: bool,
    /// The pool above this agent thinks that it may have ended a worker.
    pub is_suspect: bool,
    /// Whether it makes callbacks, which two copies must not do at once.
    pub has_callbacks: bool,
    /// A task with data waits to be [placed](Schedule::place), and is [staged](Action::Stage).
    pub has_data: bool,
    /// A fixed rank, in place of the predicted nanoseconds of the task's critical path.
    pub rank: Option<u64>,
    /// The task only brings its data from this worker to one that stays.
    pub moves_from: Option<WorkerId>,
}

/// Where a task's data lets it run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    /// Some of its data does not exist yet.
    Blocked,
    /// Any worker may run it.
    Anywhere,
    /// This worker should run it, since the data must stay there.
    Pinned(WorkerId),
    /// Only this worker can run it yet, behind the calls that are making its data there.
    Behind(WorkerId),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Waiting(Placement),
    Staging(WorkerId),
    Sent,
    /// Its caller waits for the first run of the setup at this position.
    Setup(usize),
    Ended,
}

pub(crate) struct Task {
    pub spec: TaskSpec,
    pub state: State,
    /// This is the stamp of its entry in the queue, or 0.
    stamp: u64,
    pub rank: u64,
    /// The workers that have it now. The second runs a speculative copy.
    pub workers: [Option<WorkerId>; 2],
    /// How many workers or processes were lost while they ran it.
    pub losses: u32,
    pub is_cancelled: bool,
    /// A worker has had it, and has given it back or been lost.
    pub has_come_back: bool,
    /// It was last sent to the only worker that its data allows.
    pub was_tied: bool,
}

#[derive(Default)]
pub(crate) struct Tasks {
    pub all: SlotMap<TaskId, Task>,
    last_stamp: u64,
    /// The tasks that have not been sent, and the bytes of their inputs.
    pub unsent: usize,
    unsent_bytes: u64,
    unsent_with_data: usize,
    is_window_full: bool,
    /// Unsent tasks, counted by how many setups precede them. All before `fewest_setups` are 0.
    unsent_after: Vec<usize>,
    fewest_setups: usize,
    /// The tasks that any worker could take, less those that move data, and their cost.
    pub ready: usize,
    pub ready_cost: f64,
    /// The tasks with data that are in the queue.
    pub queued_with_data: usize,
    pub next_deadline: Option<f64>,
    /// When the ranks may next be worked out. It is `None` while they are up to date.
    pub next_ranking: Option<f64>,
    pub last_ranking_ends: f64,
}

impl Task {
    /// Whether it may have ended a worker.
    pub fn is_suspect(&self) -> bool {
        self.losses > 0 || self.spec.is_suspect
    }

    pub fn is_sent(&self) -> bool {
        self.workers != [None; 2]
    }
}

impl Tasks {
    pub fn is_current(&self, entry: &Entry) -> bool {
        (self.all.get(entry.task)).is_some_and(|it| it.stamp == entry.stamp)
    }

    /// The fewest setups that an unsent task comes after.
    pub fn fewest_setups(&mut self) -> Option<usize> {
        while self.unsent_after.get(self.fewest_setups)? == &0 {
            self.fewest_setups += 1;
        }
        Some(self.fewest_setups)
    }

    /// Adds the task to the counts that its state belongs to, or with a `step` of -1 takes it out.
    fn count(&mut self, id: TaskId, step: isize) {
        let Task { spec, state, .. } = &self.all[id];
        let add = |count: &mut usize| *count = count.wrapping_add_signed(step);
        let placement = match *state {
            State::Waiting(placement) => placement,
            State::Staging(_) => Placement::Blocked,
            _ => return,
        };
        add(&mut self.unsent);
        self.unsent_bytes =
            (self.unsent_bytes).wrapping_add_signed(step as i64 * spec.bytes as i64);
        if spec.has_data {
            add(&mut self.unsent_with_data);
            if placement != Placement::Blocked {
                add(&mut self.queued_with_data);
            }
        }
        // Any worker can take data from one that leaves, whatever setups it has had.
        if spec.moves_from.is_some() {
            return;
        }
        if self.unsent_after.len() <= spec.setups {
            self.unsent_after.resize(spec.setups + 1, 0);
        }
        add(&mut self.unsent_after[spec.setups]);
        self.fewest_setups = self.fewest_setups.min(spec.setups);
        if placement == Placement::Anywhere {
            add(&mut self.ready);
            self.ready_cost = match self.ready {
                0 => 0.0,
                _ => (self.ready_cost + step as f64 * spec.cost).max(0.0),
            };
        }
    }

    fn new_entry(&mut self, id: TaskId) -> Entry {
        self.last_stamp += 1;
        let task = &mut self.all[id];
        task.stamp = self.last_stamp;
        Entry {
            setups: Reverse(task.spec.setups),
            rank: task.rank,
            serial: Reverse(task.spec.serial),
            stamp: task.stamp,
            task: id,
        }
    }
}

impl Schedule {
    /// Takes in a task. One with data then waits to be [placed](Self::place).
    pub fn add_task(&mut self, spec: TaskSpec) -> TaskId {
        if let Some(worker) = spec.moves_from {
            self.workers.all[worker].moves += 1;
        }
        let id = self.insert(spec);
        self.enter(id);
        id
    }

    pub(crate) fn insert(&mut self, spec: TaskSpec) -> TaskId {
        self.watch_deadline(spec.deadline);
        self.tasks.all.insert(Task {
            rank: spec.rank.unwrap_or(0),
            spec,
            state: State::Sent,
            stamp: 0,
            workers: [None; 2],
            losses: 0,
            is_cancelled: false,
            has_come_back: false,
            was_tied: false,
        })
    }

    fn watch_deadline(&mut self, deadline: Option<f64>) {
        let earliest = &mut self.tasks.next_deadline;
        *earliest = earliest.iter().copied().chain(deadline).reduce(f64::min);
    }

    /// Puts a task that is new, or has come back without an outcome, into the waiting state.
    fn enter(&mut self, id: TaskId) {
        let spec = &self.tasks.all[id].spec;
        let has_data = spec.has_data;
        if has_data && spec.rank.is_none() {
            self.tasks.next_ranking = Some(self.tasks.last_ranking_ends);
        }
        let placement = match has_data {
            true => Placement::Blocked,
            false => Placement::Anywhere,
        };
        self.set_state(id, State::Waiting(placement));
        if !has_data || self.config.is_ordered {
            let entry = self.tasks.new_entry(id);
            self.queue.push_in_order(entry);
        }
    }

    /// Queues a task again that has come back without an outcome, unless another worker has it.
    pub(crate) fn requeue(&mut self, id: TaskId) {
        let task = &self.tasks.all[id];
        if task.is_sent() || task.state == State::Ended {
            return;
        }
        if task.is_cancelled {
            self.set_state(id, State::Sent);
            return self.actions.push_back(Action::Fail(id, Failure::Cancelled));
        }
        (self.actions).extend(task.spec.has_data.then_some(Action::Place(id)));
        self.watch_deadline(task.spec.deadline);
        self.tasks.all[id].has_come_back = true;
        self.enter(id);
    }

    /// Whether the task has data and waits, so that [`place`](Self::place) would have an effect.
    pub fn awaits_placement(&self, id: TaskId) -> bool {
        let task = self.tasks.all.get(id);
        task.is_some_and(|it| it.spec.has_data && matches!(it.state, State::Waiting(_)))
    }

    /// Says where a task's data lets it run. Call it again whenever that changes.
    pub fn place(&mut self, id: TaskId, placement: Placement) {
        let is_gone = |worker| !self.workers.all.contains_key(worker);
        let placement = match placement {
            // An agent would start the task beside the one that makes its input.
            Placement::Behind(worker) if is_gone(worker) || self.config.has_agents() => {
                Placement::Blocked
            }
            Placement::Pinned(worker) if is_gone(worker) => Placement::Anywhere,
            Placement::Pinned(_) | Placement::Behind(_) if self.config.is_ordered => {
                Placement::Anywhere
            }
            placement => placement,
        };
        let state = State::Waiting(placement);
        if !self.awaits_placement(id) || self.tasks.all[id].state == state {
            return;
        }
        self.set_state(id, state);
        match placement {
            // An ordered task keeps its entry, and so holds up those behind it.
            _ if self.config.is_ordered => {}
            Placement::Blocked => {}
            Placement::Anywhere => self.queue.by_rank.push(self.tasks.new_entry(id)),
            Placement::Pinned(worker) | Placement::Behind(worker) => {
                self.workers.all[worker].tied.push(self.tasks.new_entry(id));
                self.reindex(worker);
            }
        }
    }

    /// Every change of a task's state comes by here, which keeps the counts and the indexes right.
    pub(crate) fn set_state(&mut self, id: TaskId, state: State) {
        let tasks = &mut self.tasks;
        tasks.count(id, -1);
        let old = core::mem::replace(&mut tasks.all[id].state, state);
        if !(self.config.is_ordered && matches!(state, State::Waiting(_))) {
            tasks.all[id].stamp = 0;
        }
        tasks.count(id, 1);
        tasks.is_window_full =
            tasks.unsent_with_data > MOST_WITH_DATA >> u8::from(tasks.is_window_full);
        if let State::Waiting(Placement::Pinned(worker) | Placement::Behind(worker)) = old {
            self.reindex(worker);
        }
    }

    /// Says that the task has its outcome. Any worker that still has it is told to cancel it.
    pub fn end(&mut self, id: TaskId) {
        let Some(task) = self.tasks.all.get(id).filter(|it| it.state != State::Ended) else {
            return;
        };
        let cancel = |&worker: &WorkerId| Action::Cancel(worker, id, false);
        self.actions
            .extend(task.workers.iter().flatten().map(cancel));
        if let Some(worker) = (task.spec.moves_from).and_then(|it| self.workers.all.get_mut(it)) {
            worker.moves -= 1;
        }
        let old = task.state;
        self.set_state(id, State::Ended);
        match old {
            State::Staging(worker) => {
                self.set_staging(worker, None);
                self.actions.push_back(Action::Unstage(worker));
            }
            State::Setup(at) => self.abandon_setup(at),
            _ => {}
        }
    }

    /// Forgets a task that has ended, unless a worker still has it. Returns whether it did.
    pub fn forget(&mut self, id: TaskId) -> bool {
        let is_unused = |it: &Task| it.state == State::Ended && !it.is_sent();
        self.tasks.all.get(id).is_some_and(is_unused) && self.tasks.all.remove(id).is_some()
    }

    /// Cancels a task. If a worker has it, it ends with the reply; otherwise it fails at once.
    pub fn cancel(&mut self, id: TaskId, is_forced: bool) {
        let Some(task) = self.tasks.all.get_mut(id) else {
            return;
        };
        task.is_cancelled = true;
        let cancel = |&worker: &WorkerId| Action::Cancel(worker, id, is_forced);
        self.actions
            .extend(task.workers.iter().flatten().map(cancel));
        (self.actions).extend((!task.is_sent()).then_some(Action::Fail(id, Failure::Cancelled)));
    }

    /// Fails the tasks whose deadline has passed before any worker had them.
    pub(crate) fn expire(&mut self, now: f64) {
        if self.tasks.next_deadline.take_if(|it| *it <= now).is_none() {
            return;
        }
        for id in self.unsent_tasks() {
            match self.tasks.all[id].spec.deadline {
                Some(end) if end <= now => {
                    self.actions.push_back(Action::Fail(id, Failure::Deadline))
                }
                later => self.watch_deadline(later),
            }
        }
    }

    /// The tasks and setups that have not ended and that no worker has.
    pub(crate) fn unsent_tasks(&self) -> Vec<TaskId> {
        let is_unsent = |it: &Task| it.state != State::Ended && !it.is_sent();
        let tasks = self.tasks.all.iter().filter(|it| is_unsent(it.1));
        tasks.map(|it| it.0).collect()
    }

    /// Whether the task has been ended, or forgotten.
    pub fn has_ended(&self, id: TaskId) -> bool {
        (self.tasks.all.get(id)).is_none_or(|it| it.state == State::Ended)
    }

    /// Whether a worker has the task now.
    pub fn is_sent(&self, id: TaskId) -> bool {
        self.tasks.all.get(id).is_some_and(Task::is_sent)
    }

    /// Whether it is certain that no worker has begun the task.
    pub fn is_untried(&self, id: TaskId) -> bool {
        let is_untried = |it: &Task| !it.is_sent() && it.losses == 0;
        (self.tasks.all.get(id))
            .is_some_and(|it| is_untried(it) && !matches!(it.state, State::Setup(_)))
    }

    /// The number of tasks that have not been sent.
    pub fn unsent(&self) -> usize {
        self.tasks.unsent
    }

    /// Whether the inputs of the unsent tasks take over half the room for them.
    pub fn is_half_full(&self) -> bool {
        self.tasks.unsent_bytes > MOST_BYTES / 2
    }

    /// Whether a submission should wait until tasks have been sent.
    pub fn is_full(&self) -> bool {
        let tasks = &self.tasks;
        tasks.unsent > MOST_TASKS || tasks.unsent_bytes > MOST_BYTES || tasks.is_window_full
    }

    /// A task that waits for any worker, if there is one.
    pub fn next_ready(&self) -> Option<TaskId> {
        self.queue.iter(&self.tasks).next()
    }
}
