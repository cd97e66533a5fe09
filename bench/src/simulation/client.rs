//! The client: an endless map, on a schedule whose members are agents.

use std::collections::{BTreeMap, HashMap, VecDeque};

use ninf_scheduler::*;

use super::agent::{Agent, News};
use super::{Down, Event, Thread, Up, World, result_of};

/// How long an agent takes to log in and start.
const LOGIN: f64 = 1.0;

pub(super) struct Client {
    schedule: Schedule,
    pub agents: BTreeMap<WorkerId, Agent>,
    /// Each member's calls, and the workers that it has reported until it has answered one.
    members: HashMap<WorkerId, (VecDeque<Purpose>, Option<usize>)>,
    inputs: HashMap<TaskId, u64>,
    thread: Thread<(WorkerId, Up)>,
}

/// Whether the map has more items.
pub(super) struct More(pub bool);

impl Context for More {
    fn expects_more(&self) -> bool {
        self.0
    }
}

pub(super) fn task(serial: u64) -> TaskSpec {
    TaskSpec {
        serial,
        cost: 1.0,
        is_repeatable: true,
        ..TaskSpec::default()
    }
}

pub(super) fn worker(slots: usize, launch_time: f64, end: Option<f64>) -> WorkerSpec {
    WorkerSpec {
        host: String::new(),
        hardware: Hardware::default(),
        slots,
        launch_time,
        end,
    }
}

impl Client {
    pub fn new(world: &mut World) -> Self {
        let (plan, mut thread) = (world.plan, Thread::new());
        let sites = (0..plan.sites).map(|_| SiteSpec {
            most: usize::MAX,
            ..SiteSpec::default()
        });
        thread.wake(None, 0.0, world);
        Self {
            schedule: Schedule::new(
                Config {
                    workers_per_agent: plan.workers_per_agent,
                    ..world.config()
                },
                sites,
            ),
            agents: BTreeMap::new(),
            members: HashMap::new(),
            inputs: HashMap::new(),
            thread,
        }
    }

    pub fn is_done(&self, world: &World) -> bool {
        world.now >= world.plan.span.1 && self.inputs.is_empty()
    }

    pub fn hear(&mut self, id: WorkerId, news: Up, world: &mut World) {
        self.thread.news.push((id, news));
        self.thread.wake(None, world.now, world);
    }

    pub fn step(&mut self, world: &mut World) {
        let (now, plan) = (world.now, world.plan);
        let Some(mut news) = self.thread.begin(now) else {
            return;
        };
        news.sort_by_key(|it| it.0);
        let peers = news.chunk_by(|a, b| a.0 == b.0).count();
        let cost = plan.client.exchange * peers as f64 + plan.client.task * news.len() as f64;
        self.thread.free_at = now + cost;
        if (plan.span.0..plan.span.1).contains(&now) {
            world.figures.client_load += cost / (plan.span.1 - plan.span.0);
        }
        news.into_iter()
            .for_each(|(id, it)| self.take_in(id, it, world));
        let mut more = More(now < plan.span.1);
        while more.0 && self.schedule.unsent() < plan.workers {
            let input = world.figures.tasks;
            self.inputs
                .insert(self.schedule.add_task(task(input)), input);
            world.figures.tasks += 1;
        }
        loop {
            match self.schedule.poll(now, &mut more) {
                Some(action) => self.perform(action, world),
                None if self.schedule.advance(now, &more) => {}
                None => break,
            }
        }
        self.thread.wake(
            None,
            self.schedule.next_wake().max(now + plan.upkeep / 10.0),
            world,
        );
    }

    fn take_in(&mut self, id: WorkerId, news: Up, world: &mut World) {
        let Some((flight, unwelcomed)) = self.members.get_mut(&id) else {
            return;
        };
        let (purpose, reply, result) = match news {
            Up::Lost | Up::Spent(Purpose::Probe) => return self.lose(id, world),
            Up::Workers(count) if unwelcomed.is_some() => return *unwelcomed = Some(count),
            Up::Workers(count) => return self.schedule.set_slots(id, count),
            Up::Spent(purpose) => {
                self.schedule.outdate(id);
                (purpose, Reply::NotRun, 0)
            }
            Up::Reply(purpose, reply, result) => (purpose, reply, result),
        };
        if let Some(slots) = unwelcomed.take() {
            self.schedule
                .connected(id, worker(slots.max(1), LOGIN, None), world.now);
            self.schedule.set_slots(id, slots);
        }
        let at = flight
            .iter()
            .position(|it| *it == purpose)
            .expect("a call is answered once");
        flight.remove(at);
        let fate = self.schedule.replied(id, at, reply, world.now);
        if let (Purpose::Task(task), Fate::Ends | Fate::GivenUp) = (purpose, fate) {
            world.figures.right += u64::from(result == result_of(self.inputs[&task]));
            self.end(task);
        }
    }

    fn end(&mut self, task: TaskId) {
        self.inputs.remove(&task).expect("a task ends once");
        self.schedule.end(task);
        assert!(self.schedule.forget(task));
    }

    fn remove(&mut self, id: WorkerId, world: &mut World) {
        self.members.remove(&id);
        self.agents
            .remove(&id)
            .into_iter()
            .for_each(|it| it.end(world));
    }

    fn lose(&mut self, id: WorkerId, world: &mut World) {
        self.remove(id, world);
        for (_, task, fate) in self.schedule.lose(id, Loss::Failed, |_| true, world.now) {
            if matches!(fate, Fate::Ends | Fate::GivenUp) {
                self.end(task);
            }
        }
    }

    fn perform(&mut self, action: Action, world: &mut World) {
        let (id, message) = match action {
            Action::Send(id, purpose) => {
                self.members
                    .get_mut(&id)
                    .expect("it is a member")
                    .0
                    .push_back(purpose);
                match purpose {
                    Purpose::Task(task) => (id, Down::Task(task, self.inputs[&task])),
                    _ => (id, Down::Probe),
                }
            }
            Action::Recall(id, task) => (id, Down::Recall(task)),
            Action::Resize(id, share) => (id, Down::Share(share)),
            Action::Launch(launch) => {
                let site = launch.site;
                let result = if world.now < world.sites[site].down_until {
                    Err(Loss::Failed)
                } else {
                    Ok(())
                };
                for id in self.schedule.launched(&launch, result, world.now) {
                    self.agents
                        .insert(id, Agent::new(id, site, world.now + LOGIN, world));
                    self.members.insert(id, (VecDeque::new(), Some(0)));
                }
                return;
            }
            Action::Retire(id) => {
                self.schedule.remove_worker(id);
                return self.remove(id, world);
            }
            Action::Fail(task, _) => return self.end(task),
            other => panic!("nothing here calls for {other:?}"),
        };
        let arrival = self.thread.free_at + world.plan.round_trip / 2.0;
        world.at(arrival, Event::ToAgent(id, News::Client(message)));
    }
}
