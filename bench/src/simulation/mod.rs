//! A pool with agents, in simulated time. Every decision is made by Ninf's own schedule.
//!
//! The client and each agent are one thread, which pays for every message that it handles.

mod agent;
mod client;
mod faults;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;
use ninf_scheduler::{Config, Purpose, Reply, Share, TaskId, WorkerId};
use slab::Slab;

use self::agent::Agent;
use self::client::Client;
use self::faults::Site;

/// One simulated day, in seconds.
pub const DAY: f64 = 86_400.0;
/// The one-way delay between an agent and its workers.
const NEAR: f64 = 100e-6;

/// What is simulated. Times are in seconds.
#[derive(Clone, Copy)]
pub struct Plan {
    /// The size of the pool.
    pub workers: usize,
    /// The number of its sites.
    pub sites: usize,
    /// As the site key of that name.
    pub workers_per_agent: usize,
    /// The mean time of a task.
    pub task: f64,
    /// A task's time differs from the mean by up to this part.
    pub spread: f64,
    /// The round trip between the client and a site.
    pub round_trip: f64,
    /// What messages cost the client.
    pub client: Costs,
    /// What they cost an agent.
    pub agent: Costs,
    /// A job waits up to this long in its queue.
    pub queue: f64,
    /// How long a job may run.
    pub walltime: Option<f64>,
    /// The mean time between faults.
    pub faults: Option<f64>,
    /// The time between two looks at the workers.
    pub upkeep: f64,
    /// Busy time counts from the first of these times, and new tasks come until the second.
    pub span: (f64, f64),
}

/// The processor time of messages.
#[derive(Clone, Copy, Default)]
pub struct Costs {
    /// This is for waking, reading from one peer and writing to it.
    pub exchange: f64,
    /// This is for each message in the exchange.
    pub task: f64,
}

/// What a run gave.
#[derive(Debug, Default)]
pub struct Figures {
    /// The tasks that were made.
    pub tasks: u64,
    /// The tasks that ended once, with the right result.
    pub right: u64,
    /// The runs of tasks, with those that were lost.
    pub runs: u64,
    /// The faults of sites, of queues and of workers.
    pub faults: [u32; 3],
    /// The part of the pool's size that was running tasks.
    pub busy: f64,
    /// The part of the time in which the client's thread worked.
    pub client_load: f64,
}

/// What the client sends an agent.
enum Down {
    Probe,
    /// A task with its input.
    Task(TaskId, u64),
    Recall(TaskId),
    Share(Share),
}

/// What an agent sends the client.
enum Up {
    /// The end of a call, with its result.
    Reply(Purpose, Reply, u64),
    /// The agent gives this call back, since it can start no worker.
    Spent(Purpose),
    Workers(usize),
    Lost,
}

enum Event {
    /// An agent is known by the client's id for it.
    ToAgent(WorkerId, agent::News),
    ToClient(WorkerId, Up),
    /// The thread of an agent, or of the client, is free to work.
    Step(Option<WorkerId>),
    Fault,
}

/// A thread that takes in its news in rounds.
struct Thread<T> {
    news: Vec<T>,
    free_at: f64,
    /// The time of its next step. Steps at other times have been replaced.
    due: f64,
}

/// All but the client and the agents.
struct World {
    plan: Plan,
    random: Rng,
    now: f64,
    events: Slab<Event>,
    /// The bits of each event's time, its number and its key.
    order: BinaryHeap<Reverse<(u64, u64, usize)>>,
    count: u64,
    sites: Vec<Site>,
    figures: Figures,
}

/// What a worker computes.
fn result_of(input: u64) -> u64 {
    input.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ 1
}

impl<T> Thread<T> {
    fn new() -> Self {
        Self {
            news: Vec::new(),
            free_at: 0.0,
            due: f64::MAX,
        }
    }

    fn wake(&mut self, who: Option<WorkerId>, time: f64, world: &mut World) {
        if time.max(self.free_at) < self.due {
            self.due = time.max(self.free_at);
            world.at(self.due, Event::Step(who));
        }
    }

    /// The news, if this step is the one that is due.
    fn begin(&mut self, now: f64) -> Option<Vec<T>> {
        (self.due == now).then(|| {
            self.due = f64::MAX;
            std::mem::take(&mut self.news)
        })
    }
}

impl World {
    fn at(&mut self, time: f64, event: Event) {
        self.count += 1;
        self.order.push(Reverse((
            time.to_bits(),
            self.count,
            self.events.insert(event),
        )));
    }

    fn config(&self) -> Config {
        let (least, most, upkeep) = (self.plan.workers, self.plan.workers, self.plan.upkeep);
        Config {
            least,
            most,
            upkeep,
            retries: 3,
            idle_timeout: 60.0,
            queue_patience: 600.0,
            ..Config::default()
        }
    }

    /// Counts a run of a task between these times.
    fn count_run(&mut self, start: f64, end: f64) {
        let (first, last) = self.plan.span;
        let time = (end.min(last) - start.max(first)).max(0.0);
        self.figures.busy += time / (last - first) / self.plan.workers as f64;
        self.figures.runs += 1;
    }
}

/// Runs the plan until every task has ended. `each_day` is told the number of each day that ends.
pub fn run(plan: Plan, seed: u64, mut each_day: impl FnMut(u32)) -> Figures {
    let mut world = World {
        plan,
        random: Rng::with_seed(seed),
        now: 0.0,
        events: Slab::new(),
        order: BinaryHeap::new(),
        count: 0,
        sites: (0..plan.sites).map(|_| Site::default()).collect(),
        figures: Figures::default(),
    };
    let (mut client, mut days) = (Client::new(&mut world), 0);
    plan.faults.inspect(|&time| world.at(time, Event::Fault));
    while !client.is_done(&world) {
        let Reverse((time, _, key)) = world
            .order
            .pop()
            .expect("the client always has a next step");
        world.now = f64::from_bits(time);
        assert!(world.now < 2.0 * plan.span.1 + 10.0 * DAY, "the pool hangs");
        if world.now >= f64::from(days + 1) * DAY {
            days += 1;
            each_day(days);
        }
        match world.events.remove(key) {
            Event::ToAgent(id, news) => {
                (client.agents.get_mut(&id).into_iter())
                    .zip([news])
                    .for_each(|(it, news)| it.hear(news, &mut world));
            }
            Event::ToClient(id, news) => client.hear(id, news, &mut world),
            Event::Step(Some(id)) => client
                .agents
                .get_mut(&id)
                .into_iter()
                .for_each(|it: &mut Agent| it.step(&mut world)),
            Event::Step(None) => client.step(&mut world),
            Event::Fault => faults::strike(&mut client.agents, &mut world),
        }
    }
    world.figures
}
