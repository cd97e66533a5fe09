//! The client's side of a replay. The pool's own schedule says which task goes to which worker, and
//! this keeps track of the data.

use std::collections::{HashMap, HashSet, VecDeque};

use ninf_scheduler::{
    Action, Config, Context, Hardware, Placement, Purpose, Reply, Schedule, SiteSpec, TaskId,
    TaskSpec, Timing, WorkerId, WorkerSpec,
};
use slotmap::SecondaryMap;

use super::Setting;
use crate::report::graph::Graph;

/// The replay counts microseconds, and the schedule seconds.
const MICRO: f64 = 1e-6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Call(usize),
    /// Take this value from the client.
    Put(usize),
    /// Fetch this value from another worker.
    Pull(usize),
}

pub struct SimulatedPool<'a> {
    schedule: Schedule,
    data: Data<'a>,
    tasks: Vec<Task>,
    /// The values on their way from the client, with the other workers that wait for them.
    coming: HashMap<usize, Vec<usize>>,
    outbox: Vec<(usize, Operation)>,
    pub ended: usize,
}

/// Where the values are. Tasks, values and workers are known by their positions.
struct Data<'a> {
    graph: &'a Graph,
    setting: Setting,
    workers: Vec<Worker>,
    task_at: SecondaryMap<TaskId, usize>,
    worker_at: SecondaryMap<WorkerId, usize>,
    /// The first worker to have each value, and the others.
    homes: Vec<Option<usize>>,
    copies: HashSet<(usize, usize)>,
}

#[derive(Default)]
struct Task {
    id: Option<TaskId>,
    /// The number of its inputs that have not been made.
    unmade: u128,
    /// Of those, the ones whose makers have been sent: their number, and the sums of their workers'
    /// positions and of the squares. That shows at once whether all went to one worker.
    following: [u128; 3],
}

#[derive(Default)]
struct Worker {
    id: WorkerId,
    flight: VecDeque<Operation>,
    /// The replies that the client has not looked at.
    unread: usize,
    /// A task that waits for so many inputs.
    staging: Option<(usize, usize)>,
}

impl Data<'_> {
    /// A source that the client never sent is a file on the site, which every worker has.
    fn lacks(&self, at: usize, id: usize) -> bool {
        let value = &self.graph.values[id];
        !value.is_small()
            && (value.maker.is_some() || value.was_sent)
            && self.homes[id] != Some(at)
            && !self.copies.contains(&(id, at))
    }
}

impl Context for Data<'_> {
    fn staging_time(&self, task: TaskId, worker: WorkerId) -> f64 {
        let reads = self.graph.reads(self.task_at[task]).iter();
        let missing = reads.filter(|&&it| self.lacks(self.worker_at[worker], it));
        let bytes: f64 = missing.map(|&it| self.graph.values[it].bytes).sum();
        bytes / self.setting.peer_rate * MICRO
    }

    fn holders(&self, task: TaskId) -> impl Iterator<Item = WorkerId> {
        let reads = self.graph.reads(self.task_at[task]).iter();
        reads.filter_map(|&it| Some(self.workers[self.homes[it]?].id))
    }
}

impl<'a> SimulatedPool<'a> {
    pub fn new(graph: &'a Graph, setting: Setting) -> Self {
        let mut schedule = Schedule::new(Config::default(), [SiteSpec::default()]);
        let worker = |_| Worker {
            id: schedule.add_worker(0, 0.0),
            ..Worker::default()
        };
        let workers = Vec::from_iter((0..setting.workers).map(worker));
        let task = |at| Task {
            unmade: graph.makers(at).count() as u128,
            ..Task::default()
        };
        let data = Data {
            graph,
            setting,
            task_at: SecondaryMap::new(),
            worker_at: workers.iter().map(|it| it.id).zip(0..).collect(),
            workers,
            homes: vec![None; graph.values.len()],
            copies: HashSet::new(),
        };
        Self {
            schedule,
            data,
            tasks: (0..graph.tasks.len()).map(task).collect(),
            coming: HashMap::new(),
            outbox: Vec::new(),
            ended: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.schedule.in_flight() == 0
    }

    pub fn has_ended(&self, task: usize) -> bool {
        (self.tasks[task].id).is_some_and(|it| self.schedule.has_ended(it))
    }

    pub fn add(&mut self, at: usize) {
        let task = &self.data.graph.tasks[at];
        let id = self.schedule.add_task(TaskSpec {
            serial: at as u64,
            routine: task.routine as u64,
            cost: 1.0,
            // On the client's host every call is sent ahead, as a repeatable one is anywhere.
            is_repeatable: task.is_repeatable || (task.is_local && !self.data.setting.is_remote),
            has_data: true,
            rank: Some((task.rank * 1e3) as u64),
            ..TaskSpec::default()
        });
        self.data.task_at.insert(id, at);
        self.tasks[at].id = Some(id);
        self.place(at);
    }

    /// The client looks at a worker's replies only when the schedule would have it woken.
    pub fn replied(&mut self, at: usize, now: f64) {
        let worker = &mut self.data.workers[at];
        worker.unread += 1;
        let id = worker.id;
        if Some(worker.unread) <= self.schedule.wake_position(id) {
            return;
        }
        for _ in 0..std::mem::take(&mut worker.unread) {
            let order = self.data.workers[at].flight.pop_front();
            let compute = match order {
                Some(Operation::Call(task)) => self.data.graph.tasks[task].compute,
                _ => 0.0,
            };
            self.answer(id, compute, now);
            match order {
                Some(Operation::Call(task)) => self.end(task, at),
                Some(Operation::Put(value)) => self.pass_on(value, now),
                _ => {}
            }
        }
    }

    fn answer(&mut self, worker: WorkerId, compute: f64, now: f64) {
        let timing = Timing {
            compute: compute * MICRO,
            transfer: self.data.setting.round_trip * MICRO,
            ..Timing::default()
        };
        (self.schedule).replied(worker, 0, Reply::Returned(timing), now * MICRO);
    }

    /// Gives all that is to be sent now, with the workers.
    pub fn dispatch(&mut self, now: f64) -> Vec<(usize, Operation)> {
        while let Some(action) = self.schedule.poll(now * MICRO, &mut self.data) {
            match action {
                Action::Stage(worker, Purpose::Task(task)) => {
                    self.assign(self.data.task_at[task], self.data.worker_at[worker], now);
                }
                // The workers are there from the start, so their probes take no time.
                Action::Send(worker, _) => {
                    let spec = WorkerSpec {
                        host: String::new(),
                        hardware: Hardware::default(),
                        slots: 1,
                        launch_time: 0.0,
                        end: None,
                    };
                    self.schedule.connected(worker, spec, now * MICRO);
                    self.answer(worker, 0.0, now);
                }
                _ => {}
            }
        }
        std::mem::take(&mut self.outbox)
    }

    fn place(&mut self, at: usize) {
        let (Task { id, unmade, .. }, [sent, sum, squares]) =
            (&self.tasks[at], self.tasks[at].following);
        let placement = match *unmade {
            0 => Placement::Anywhere,
            unmade if sent == unmade && sent * squares == sum * sum => {
                Placement::Behind(self.data.workers[(sum / sent) as usize].id)
            }
            _ => Placement::Blocked,
        };
        id.inspect(|&id| self.schedule.place(id, placement));
    }

    fn assign(&mut self, task: usize, at: usize, now: f64) {
        let mut awaited = 0;
        for &value in self.data.graph.reads(task) {
            if !self.data.lacks(at, value) {
                continue;
            }
            if self.data.homes[value].is_none() {
                self.data.homes[value] = Some(at);
                self.coming.insert(value, Vec::new());
                self.send(at, Operation::Put(value), now);
                continue;
            }
            self.data.copies.insert((value, at));
            if let Some(waiting) = self.coming.get_mut(&value) {
                waiting.push(at);
                awaited += 1;
            } else {
                self.send(at, Operation::Pull(value), now);
            }
        }
        self.stage(at, task, awaited, now);
    }

    /// A value has reached the site, so the other workers can fetch it there.
    fn pass_on(&mut self, value: usize, now: f64) {
        for at in self.coming.remove(&value).unwrap_or_default() {
            self.send(at, Operation::Pull(value), now);
            let (task, awaited) = self.data.workers[at].staging.expect("it waits for this");
            self.stage(at, task, awaited - 1, now);
        }
    }

    fn stage(&mut self, at: usize, task: usize, awaited: usize, now: f64) {
        self.data.workers[at].staging = (awaited > 0).then_some((task, awaited));
        if awaited == 0 {
            self.send(at, Operation::Call(task), now);
            for &value in self.data.graph.writes(task) {
                self.data.homes[value] = Some(at);
            }
            for next in self.data.graph.dependants(task) {
                let (sums, at) = (&mut self.tasks[next].following, at as u128);
                *sums = [sums[0] + 1, sums[1] + at, sums[2] + at * at];
                self.place(next);
            }
        }
    }

    fn send(&mut self, at: usize, order: Operation, now: f64) {
        let worker = &mut self.data.workers[at];
        match order {
            Operation::Call(_) => self.schedule.staged(worker.id, now * MICRO),
            Operation::Put(value) | Operation::Pull(value) => {
                let bytes = self.data.graph.values[value].bytes as u64;
                self.schedule.transfer_sent(worker.id, bytes, now * MICRO);
            }
        }
        worker.flight.push_back(order);
        self.outbox.push((at, order));
    }

    fn end(&mut self, task: usize, at: usize) {
        self.ended += 1;
        if let Some(id) = self.tasks[task].id {
            self.schedule.end(id);
            self.schedule.forget(id);
        }
        for next in self.data.graph.dependants(task) {
            let (sums, at) = (&mut self.tasks[next].following, at as u128);
            *sums = [sums[0] - 1, sums[1] - at, sums[2] - at * at];
            self.tasks[next].unmade -= 1;
            self.place(next);
        }
    }
}
