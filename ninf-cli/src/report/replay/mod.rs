//! Replays a task graph as discrete events: a [`program`] makes tasks, the [`pool`] gives
//! them to workers, and its orders cross a [`link`]. Times are in microseconds.

mod link;
mod pool;
mod program;
mod setting;
mod window;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use self::link::Link;
use self::pool::{Operation, SimulatedPool};
pub use self::program::Program;
use self::program::Wait;
pub use self::setting::{Question, Setting};
use self::window::Window;
use super::graph::Graph;

#[derive(Default)]
pub struct Outcome {
    pub time: f64,
    /// The bytes of values that went from the client to workers, and from one worker to another.
    pub sent: f64,
    pub passed: f64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Make,
    /// This worker's connection lets the order onto the link.
    Open(usize, Operation),
    /// This worker has carried out the order, and replies.
    Done(usize, Operation),
    /// This worker's oldest reply reaches the client.
    Reply(usize),
}

struct Replay<'a> {
    graph: &'a Graph,
    program: &'a Program,
    setting: Setting,
    pool: SimulatedPool<'a>,
    now: f64,
    /// By time, and then in the order of their planning.
    events: BinaryHeap<Reverse<(u64, u64, Event)>>,
    planned: u64,
    windows: Vec<Window>,
    out: Link<Operation>,
    back: Link<()>,
    /// When each worker has done all that has reached it.
    free: Vec<f64>,
    made: usize,
    is_making: bool,
    outcome: Outcome,
}

pub fn run(graph: &Graph, program: &Program, setting: Setting) -> Outcome {
    let workers = setting.workers.min(graph.tasks.len());
    let mut replay = Replay {
        graph,
        program,
        setting,
        pool: SimulatedPool::new(graph, Setting { workers, ..setting }),
        now: 0.0,
        events: BinaryHeap::new(),
        planned: 0,
        windows: vec![Window::default(); workers],
        out: Link::new(workers, setting.bandwidth),
        back: Link::new(workers, setting.bandwidth),
        free: vec![0.0; workers],
        made: 0,
        is_making: false,
        outcome: Outcome::default(),
    };
    replay.resume_program();
    while replay.step().is_some() {}
    debug_assert_eq!(replay.pool.ended, graph.tasks.len());
    replay.outcome.time = replay.now;
    replay.outcome
}

impl Replay<'_> {
    /// `None` when nothing is left to happen.
    fn step(&mut self) -> Option<()> {
        let event = self.events.peek().map(|it| f64::from_bits(it.0.0));
        let (out, back) = (self.out.next_time(), self.back.next_time());
        self.now = [event, out, back].into_iter().flatten().reduce(f64::min)?;
        let arrival = self.now + self.setting.round_trip / 2.0;
        if out == Some(self.now) {
            let (worker, order) = self.out.take()?;
            self.free[worker] = self.free[worker].max(arrival) + self.work(order);
            self.plan(self.free[worker], Event::Done(worker, order));
        } else if back == Some(self.now) {
            let (worker, ()) = self.back.take()?;
            self.plan(arrival, Event::Reply(worker));
        } else {
            let Reverse((_, _, event)) = self.events.pop()?;
            self.handle(event);
        }
        Some(())
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Open(worker, order) => {
                return self.out.send(self.now, worker, self.bytes(order), order);
            }
            Event::Done(worker, order) => {
                let bytes = match order {
                    Operation::Call(task) => self.graph.tasks[task].received,
                    Operation::Put(_) | Operation::Pull(_) => 0.0,
                };
                return self.back.send(self.now, worker, bytes, ());
            }
            Event::Make => {
                self.pool.add(self.made);
                (self.made, self.is_making) = (self.made + 1, false);
            }
            Event::Reply(worker) => self.pool.replied(worker, self.now),
        }
        for (worker, order) in self.pool.dispatch(self.now) {
            let bytes = self.bytes(order);
            match order {
                Operation::Call(_) => {}
                Operation::Put(_) => self.outcome.sent += bytes,
                Operation::Pull(value) => self.outcome.passed += self.graph.values[value].bytes,
            }
            let time = self.windows[worker].admit(self.now, bytes, &self.setting);
            self.plan(time, Event::Open(worker, order));
        }
        self.resume_program();
    }

    /// An order's size on the link.
    fn bytes(&self, order: Operation) -> f64 {
        match order {
            Operation::Call(task) => self.graph.tasks[task].sent,
            Operation::Put(value) => self.graph.values[value].bytes,
            Operation::Pull(_) => 0.0,
        }
    }

    /// How long an order keeps its worker.
    fn work(&self, order: Operation) -> f64 {
        match order {
            Operation::Call(task) => self.graph.tasks[task].compute,
            Operation::Put(_) => 0.0,
            Operation::Pull(value) => self.graph.values[value].bytes / self.setting.peer_rate,
        }
    }

    fn resume_program(&mut self) {
        let Some(step) = self.program.0.get(self.made).filter(|_| !self.is_making) else {
            return;
        };
        self.is_making = match step.wait {
            Wait::No => true,
            // Threads may number their tasks out of order, and no wait may then last for ever.
            _ if self.pool.is_idle() => true,
            Wait::One(task) => self.pool.has_ended(task),
            Wait::All => false,
        };
        if self.is_making {
            let fetching = step.fetches * self.setting.round_trip
                + step.fetched_bytes / self.setting.bandwidth;
            self.plan(self.now + fetching + step.own_time, Event::Make);
        }
    }

    fn plan(&mut self, time: f64, event: Event) {
        self.planned += 1;
        (self.events).push(Reverse((sortable(time), self.planned, event)));
    }
}

/// Keeps the order of numbers that are not negative, and `f64::from_bits` undoes it.
fn sortable(number: f64) -> u64 {
    number.abs().to_bits()
}
