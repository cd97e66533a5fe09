//! An agent with its schedule, and its workers in a batch queue.

use std::collections::{BTreeMap, HashMap, VecDeque};

use ninf_scheduler::*;

use super::client::{More, task, worker};
use super::{Down, Event, NEAR, Thread, Up, World, result_of};

pub(super) enum News {
    Client(Down),
    /// The worker's oldest call has ended.
    Answered(WorkerId),
    Died(WorkerId),
}

pub(super) struct Agent {
    id: WorkerId,
    pub site: usize,
    schedule: Schedule,
    workers: BTreeMap<WorkerId, Worker>,
    /// For each of its tasks, the client's call and the input.
    calls: HashMap<TaskId, (Purpose, u64)>,
    own_ids: HashMap<TaskId, TaskId>,
    serial: u64,
    reported: usize,
    thread: Thread<News>,
}

struct Worker {
    calls: VecDeque<Purpose>,
    /// The start and the end of the oldest call. The first is the job's wait in the queue.
    run: (f64, f64),
}

impl Agent {
    pub fn new(id: WorkerId, site: usize, ready: f64, world: &World) -> Self {
        let sites = [SiteSpec {
            most: usize::MAX,
            ..SiteSpec::default()
        }];
        Self {
            id,
            site,
            schedule: Schedule::new(
                Config {
                    least: 0,
                    most: 1,
                    is_agent: true,
                    ..world.config()
                },
                sites,
            ),
            workers: BTreeMap::new(),
            calls: HashMap::new(),
            own_ids: HashMap::new(),
            serial: 0,
            reported: 0,
            thread: Thread {
                free_at: ready,
                ..Thread::new()
            },
        }
    }

    pub fn hear(&mut self, news: News, world: &mut World) {
        self.thread.news.push(news);
        self.thread.wake(Some(self.id), world.now, world);
    }

    /// Kills up to so many of its workers.
    pub fn kill(&mut self, count: usize, world: &mut World) {
        for id in world
            .random
            .choose_multiple(self.workers.keys().copied(), count)
        {
            self.hear(News::Died(id), world);
        }
    }

    pub fn end(self, world: &mut World) {
        self.workers.into_values().for_each(|it| it.end(world));
    }

    pub fn step(&mut self, world: &mut World) {
        let (now, plan) = (world.now, world.plan);
        let Some(news) = self.thread.begin(now) else {
            return;
        };
        // Each worker's answer is an exchange of its own, and the client's messages share one.
        let peers = 1 + news
            .iter()
            .filter(|it| !matches!(it, News::Client(_)))
            .count();
        self.thread.free_at =
            now + plan.agent.exchange * peers as f64 + plan.agent.task * news.len() as f64;
        news.into_iter().for_each(|it| self.take_in(it, world));
        loop {
            match self.schedule.poll(now, &mut More(false)) {
                Some(action) => self.perform(action, world),
                None if self.schedule.advance(now, &More(false)) => {}
                None => break,
            }
        }
        self.report(world);
        self.thread.wake(
            Some(self.id),
            self.schedule.next_wake().max(now + plan.upkeep / 10.0),
            world,
        );
    }

    fn tell(&self, news: Up, world: &mut World) {
        world.at(
            self.thread.free_at + world.plan.round_trip / 2.0,
            Event::ToClient(self.id, news),
        );
    }

    fn report(&mut self, world: &mut World) {
        let count = self.schedule.serving();
        if std::mem::replace(&mut self.reported, count) != count {
            self.tell(Up::Workers(count), world);
        }
    }

    fn take_in(&mut self, news: News, world: &mut World) {
        match news {
            News::Client(Down::Share(share)) => self.schedule.resize(share),
            News::Client(Down::Probe) => _ = self.add(Purpose::Probe, 0),
            News::Client(Down::Task(theirs, input)) => {
                let own = self.add(Purpose::Task(theirs), input);
                self.own_ids.insert(theirs, own);
            }
            News::Client(Down::Recall(theirs)) => {
                let own = self
                    .own_ids
                    .get(&theirs)
                    .copied()
                    .filter(|it| self.schedule.is_untried(*it));
                own.inspect(|it| self.schedule.cancel(*it, false));
            }
            News::Answered(id) => self.answered(id, world),
            News::Died(id) => {
                self.workers
                    .remove(&id)
                    .into_iter()
                    .for_each(|it| it.end(world));
                for (_, task, fate) in self.schedule.lose(id, Loss::Died, |_| true, world.now) {
                    if matches!(fate, Fate::Ends | Fate::GivenUp) {
                        self.finish(task, |call, _| Up::Reply(call, Reply::Crashed, 0), world);
                    }
                }
            }
        }
    }

    fn add(&mut self, call: Purpose, input: u64) -> TaskId {
        self.serial += 1;
        let is_built_in = call == Purpose::Probe;
        let spec = TaskSpec {
            is_built_in,
            routine: is_built_in.into(),
            ..task(self.serial)
        };
        let id = self.schedule.add_task(spec);
        self.calls.insert(id, (call, input));
        id
    }

    fn finish(&mut self, task: TaskId, news: impl FnOnce(Purpose, u64) -> Up, world: &mut World) {
        let (call, input) = self.calls.remove(&task).expect("a task ends once");
        if let Purpose::Task(theirs) = call {
            self.own_ids.remove(&theirs);
        }
        self.schedule.end(task);
        self.schedule.forget(task);
        self.tell(news(call, input), world);
    }

    fn answered(&mut self, id: WorkerId, world: &mut World) {
        let Some(it) = self.workers.get_mut(&id) else {
            return;
        };
        let (purpose, (start, end)) = (it.calls.pop_front().expect("it had a call"), it.run);
        let timing = |compute, transfer| {
            Reply::Returned(Timing {
                compute,
                transfer,
                ..Timing::default()
            })
        };
        if let Purpose::Task(task) = purpose {
            if self.calls[&task].0 != Purpose::Probe {
                world.count_run(start, end);
            }
            self.schedule
                .replied(id, 0, timing(end - start, 2.0 * NEAR), world.now);
            let reply = timing(end - start, world.plan.round_trip);
            self.finish(
                task,
                |call, input| Up::Reply(call, reply, result_of(input)),
                world,
            );
        } else {
            let last = world.plan.walltime.map(|it| end + it);
            last.inspect(|&time| world.at(time, Event::ToAgent(self.id, News::Died(id))));
            self.schedule
                .connected(id, worker(1, end - start, last), world.now);
            self.schedule
                .replied(id, 0, timing(0.0, 2.0 * NEAR), world.now);
        }
        self.begin(id, end, world);
    }

    /// Has the worker begin its oldest call.
    fn begin(&mut self, id: WorkerId, start: f64, world: &mut World) {
        let (worker, plan) = (self.workers.get_mut(&id).expect("it is alive"), world.plan);
        let chance = world.random.f64();
        let time = match worker.calls.front() {
            Some(Purpose::Task(task)) if self.calls[task].0 == Purpose::Probe => 0.0,
            Some(Purpose::Task(_)) => plan.task * (1.0 + plan.spread * (2.0 * chance - 1.0)),
            Some(_) => {
                (world.sites[self.site].stalled_until - start).max(0.0) + plan.queue * chance
            }
            None => return,
        };
        worker.run = (start, start + time);
        world.at(
            (start + time + NEAR).max(world.now),
            Event::ToAgent(self.id, News::Answered(id)),
        );
    }

    fn perform(&mut self, action: Action, world: &mut World) {
        match action {
            Action::Send(id, purpose) => {
                let calls = &mut self.workers.get_mut(&id).expect("it is alive").calls;
                calls.push_back(purpose);
                if calls.len() == 1 {
                    self.begin(id, self.thread.free_at + NEAR, world);
                }
            }
            Action::Recall(id, task) => {
                let calls = &mut self.workers.get_mut(&id).expect("it is alive").calls;
                if let Some(at @ 1..) = calls.iter().position(|it| *it == Purpose::Task(task)) {
                    calls.remove(at);
                    self.schedule.replied(id, at, Reply::NotRun, world.now);
                }
            }
            Action::Launch(launch) => {
                let is_refused = world.now < world.sites[self.site].refuses_until;
                let result = if is_refused {
                    Err(Loss::Failed)
                } else {
                    Ok(())
                };
                for id in self.schedule.launched(&launch, result, world.now) {
                    self.workers.insert(
                        id,
                        Worker {
                            calls: VecDeque::new(),
                            run: (0.0, 0.0),
                        },
                    );
                }
            }
            Action::Retire(id) => {
                self.workers.remove(&id);
                self.schedule.remove_worker(id);
            }
            Action::Fail(task, Failure::Cancelled) => {
                self.finish(task, |call, _| Up::Reply(call, Reply::NotRun, 0), world);
            }
            Action::Fail(task, _) => self.finish(task, |call, _| Up::Spent(call), world),
            other => panic!("nothing here calls for {other:?}"),
        }
    }
}

impl Worker {
    /// A run that is lost counts, but its time was of no use.
    fn end(self, world: &mut World) {
        world.figures.runs += u64::from(matches!(self.calls.front(), Some(Purpose::Task(_))));
    }
}
