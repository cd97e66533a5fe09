//! Drives the schedule through seeded worlds, with losses, walltimes and failing sites.
//!
//! A world has simulated workers that really keep state and data, so a task that runs in the wrong
//! place or at the wrong time gives another number than the program would alone.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;
use ninf_scheduler::*;

const WORLDS: u64 = 10_000;
/// No program here needs this many simulated seconds.
const PATIENCE: f64 = 20_000.0;

#[derive(Default)]
struct Step {
    is_setup: bool,
    has_data: bool,
    is_repeatable: bool,
    /// Only the first site has the tag and the cores that it asks for.
    has_needs: bool,
    /// The earlier steps whose results it reads.
    reads: Vec<usize>,
    time: f64,
    setups: usize,
    expected: u64,
    task: TaskId,
    runs: u32,
    /// The workers that were lost while they had it.
    losses: u32,
    /// How many of those losses were counted against it.
    repeats: u32,
    is_cancelled: bool,
    outcome: Option<Result<u64, String>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Job {
    Step(usize),
    /// It makes the step's lost result again.
    Redo(usize),
    Move(usize),
}

struct Call {
    purpose: Purpose,
    /// When it ends, and its result, once it has started.
    run: Option<(f64, Option<u64>)>,
}

struct Worker {
    site: usize,
    slots: usize,
    starts: f64,
    ends: Option<f64>,
    has_connected: bool,
    state: u64,
    data: BTreeMap<usize, u64>,
    calls: VecDeque<Call>,
}

#[derive(Debug)]
struct Place {
    spec: SiteSpec,
    delay: f64,
    walltime: Option<f64>,
    /// Its launches fail until then.
    recovers: f64,
    /// The launches that have failed.
    launches: u32,
}

/// What the schedule may ask about.
#[derive(Default)]
struct Facts {
    steps: Vec<Step>,
    jobs: BTreeMap<TaskId, Job>,
    workers: BTreeMap<WorkerId, Worker>,
}

struct World {
    random: Rng,
    config: Config,
    schedule: Schedule,
    facts: Facts,
    sites: Vec<Place>,
    setups: Vec<usize>,
    /// The results that are lost for good.
    lost: BTreeSet<usize>,
    now: f64,
    submitted: usize,
    last_started: Option<usize>,
    kills: u32,
    has_faults: bool,
    is_verbose: bool,
}

fn mix(a: u64, b: u64) -> u64 {
    (a.rotate_left(23) ^ b).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ 1
}

impl Facts {
    fn reads(&self, task: TaskId) -> Vec<usize> {
        match self.jobs[&task] {
            Job::Step(at) | Job::Redo(at) => self.steps[at].reads.clone(),
            Job::Move(at) => vec![at],
        }
    }

    fn homes(&self, value: usize) -> impl Iterator<Item = WorkerId> {
        let has_it = move |it: &(&WorkerId, &Worker)| it.1.data.contains_key(&value);
        self.workers.iter().filter(has_it).map(|it| *it.0)
    }

    fn only_copies(&self, id: WorkerId) -> Vec<usize> {
        let values = self.workers[&id].data.keys().copied();
        values.filter(|&it| self.homes(it).count() == 1).collect()
    }

    /// The worker that has been sent a call which makes the value.
    fn maker(&self, value: usize) -> Option<WorkerId> {
        let makes = |call: &Call| matches!(call.purpose, Purpose::Task(task) if [Job::Step(value), Job::Redo(value)].contains(&self.jobs[&task]));
        let found = self.workers.iter().find(|it| it.1.calls.iter().any(makes));
        found.map(|it| *it.0)
    }
}

impl Context for Facts {
    fn holders(&self, task: TaskId) -> impl Iterator<Item = WorkerId> {
        self.reads(task).into_iter().flat_map(|it| self.homes(it))
    }

    fn makers(&self, task: TaskId) -> impl Iterator<Item = u64> {
        self.reads(task).into_iter().map(|it| it as u64)
    }

    fn has_only_copies(&self, id: WorkerId, is_sticky: bool) -> bool {
        !is_sticky && !self.only_copies(id).is_empty()
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (is_ordered, has_faults) = (random.u8(..10) == 0, random.u8(..3) > 0);
        let most = [1, 2, 3, 5, 8, 24][random.usize(..6)];
        let config = Config {
            least: random.usize(..=most),
            most,
            retries: random.u32(..4),
            speculates: !is_ordered && random.bool(),
            idle_timeout: [0.0, 0.3, 60.0][random.usize(..3)],
            queue_patience: 30.0,
            upkeep: 0.0,
            is_ordered,
            ..Config::default()
        };
        let site = |at: usize| Place {
            spec: SiteSpec {
                name: at.to_string(),
                tags: Vec::from_iter((at == 0).then(|| "gpu".to_owned())),
                is_local: random.bool(),
                most: if at == 0 {
                    usize::MAX
                } else {
                    random.usize(1..5)
                },
            },
            delay: [0.0, 0.1, 1.0, if at > 0 { 100.0 } else { 0.0 }][random.usize(..4)],
            walltime: (!is_ordered && random.u8(..3) == 0).then(|| 14.0 + 10.0 * random.f64()),
            recovers: [
                0.0,
                0.0,
                1.0,
                if has_faults || at > 0 { f64::MAX } else { 0.0 },
            ][random.usize(..4)],
            launches: 0,
        };
        let sites = Vec::from_iter((0..=seed as usize % 3).map(site));
        let mut world = Self {
            schedule: Schedule::new(config, sites.iter().map(|it| it.spec.clone())),
            kills: if has_faults { random.u32(..5) } else { 0 },
            random,
            config,
            facts: Facts::default(),
            sites,
            setups: Vec::new(),
            lost: BTreeSet::new(),
            now: 0.0,
            submitted: 0,
            last_started: None,
            has_faults,
            is_verbose: false,
        };
        world.write_program();
        if is_ordered {
            let id = world.schedule.add_worker(0, 0.0);
            world.start(id, 0);
        }
        world
    }

    /// Works out the results of program order too.
    fn write_program(&mut self) {
        let (random, steps) = (&mut self.random, &mut self.facts.steps);
        let (mut state, mut setups, scale) = (0, 0, [1e-4, 0.3][random.usize(..2)]);
        for at in 0..random.usize(1..40) {
            let is_setup = !self.config.is_ordered && random.u8(..10) == 0;
            let has_data = !is_setup && random.bool();
            let is_read = |&it: &usize| has_data && steps[it].has_data && random.u8(..4) == 0;
            let reads = Vec::from_iter((at.saturating_sub(12)..at).filter(is_read));
            let inputs = reads.iter().map(|&it| steps[it].expected);
            let expected = inputs.fold(mix(state, at as u64), mix);
            steps.push(Step {
                is_setup,
                has_data,
                is_repeatable: random.u8(..4) > 0,
                has_needs: !is_setup && !has_data && random.u8(..8) == 0,
                reads,
                time: if random.u8(..8) == 0 {
                    0.3
                } else {
                    scale * random.f64()
                },
                setups,
                expected,
                ..Step::default()
            });
            (state, setups) = if is_setup {
                (expected, setups + 1)
            } else {
                (state, setups)
            };
        }
    }

    fn start(&mut self, id: WorkerId, site: usize) {
        let starts = self.now + self.sites[site].delay;
        let is_simple = self.config.is_ordered || self.random.bool();
        let worker = Worker {
            site,
            slots: if is_simple {
                1
            } else {
                self.random.usize(1..4)
            },
            starts,
            ends: self.sites[site].walltime.map(|it| starts + it),
            has_connected: false,
            state: 0,
            data: BTreeMap::new(),
            calls: VecDeque::new(),
        };
        self.facts.workers.insert(id, worker);
    }

    fn submit(&mut self, job: Job, moves_from: Option<WorkerId>) {
        let (Job::Step(at) | Job::Redo(at) | Job::Move(at)) = job;
        let (step, is_step) = (&self.facts.steps[at], job == Job::Step(at));
        let spec = TaskSpec {
            serial: at as u64,
            routine: at as u64 % 3,
            cost: 1.0,
            setups: step.setups,
            needs: step.has_needs.then(|| match at % 2 {
                0 => Needs::new().tag("gpu").into(),
                _ => Needs::new().cores(8).into(),
            }),
            is_repeatable: step.is_repeatable || !is_step,
            has_data: step.has_data,
            rank: (!is_step).then_some(u64::MAX),
            moves_from,
            ..TaskSpec::default()
        };
        self.setups.extend(step.is_setup.then_some(at));
        let task = match step.is_setup {
            true => self.schedule.add_setup(spec),
            false => self.schedule.add_task(spec),
        };
        if self.is_verbose {
            println!(
                "{:.4} {task:?} is {job:?} after {} setups, and reads {:?}",
                self.now, step.setups, step.reads
            );
        }
        self.facts.jobs.insert(task, job);
        if is_step {
            self.facts.steps[at].task = task;
        }
    }

    fn finish(&mut self, task: TaskId, outcome: Result<u64, String>) {
        if self.schedule.has_ended(task) {
            return;
        }
        self.schedule.end(task);
        match self.facts.jobs[&task] {
            Job::Step(at) => {
                let step = &mut self.facts.steps[at];
                assert!(
                    outcome.as_ref().ok().is_none_or(|it| *it == step.expected),
                    "a wrong result"
                );
                self.lost.extend(outcome.is_err().then_some(at));
                assert_eq!(step.outcome.replace(outcome), None, "a task ended twice");
            }
            Job::Redo(at) => self.lost.extend(outcome.is_err().then_some(at)),
            Job::Move(_) => {}
        }
    }

    /// Says where each waiting task with data can run, and has lost data made again.
    fn place_all(&mut self) -> bool {
        let waiting =
            (self.facts.jobs.keys().copied()).filter(|&it| self.schedule.awaits_placement(it));
        let mut has_changed = false;
        for task in Vec::from_iter(waiting) {
            let mut placement = Placement::Anywhere;
            for value in self.facts.reads(task) {
                let (facts, step) = (&self.facts, &self.facts.steps[value]);
                let makes = |(&task, &job): (&TaskId, &Job)| {
                    [Job::Step(value), Job::Redo(value)].contains(&job)
                        && !self.schedule.has_ended(task)
                };
                if facts.homes(value).next().is_some() && !self.lost.contains(&value) {
                    continue;
                } else if facts.jobs.iter().any(makes) {
                    placement = match (facts.maker(value), placement) {
                        (Some(it), Placement::Anywhere) if facts.workers[&it].slots == 1 => {
                            Placement::Behind(it)
                        }
                        _ => Placement::Blocked,
                    };
                    continue;
                }
                let can_redo =
                    step.is_repeatable && !self.config.is_ordered && !self.lost.contains(&value);
                match can_redo && facts.jobs[&task] != Job::Move(value) {
                    true => self.submit(Job::Redo(value), None),
                    false => self.finish(task, Err("input".into())),
                }
                (placement, has_changed) = (Placement::Blocked, true);
            }
            self.schedule.place(task, placement);
        }
        has_changed
    }

    fn settle(&mut self) {
        for _ in 0..100_000 {
            while self.place_all() {}
            match self.schedule.poll(self.now, &mut self.facts) {
                Some(action) => self.perform(action),
                None if self.schedule.advance(self.now, &self.facts) => {}
                None => return,
            }
        }
        panic!("the schedule never rests");
    }

    fn perform(&mut self, action: Action) {
        if self.is_verbose {
            println!("{:.4} {action:?}", self.now);
        }
        match action {
            Action::Send(id, purpose) => self.send(id, purpose),
            Action::Stage(id, purpose) => self.stage(id, purpose),
            Action::Recall(id, task) | Action::Cancel(id, task, _) => {
                let calls = &self.facts.workers[&id].calls;
                let is_queued = |it: &Call| it.purpose == Purpose::Task(task) && it.run.is_none();
                if let Some(at) = calls.iter().position(is_queued) {
                    self.reply(id, at, Reply::NotRun);
                }
            }
            Action::Fail(task, failure) => {
                let is_excused = match (&failure, self.facts.jobs[&task]) {
                    (Failure::Cancelled, Job::Step(at)) => self.facts.steps[at].is_cancelled,
                    (Failure::Cancelled, job) => matches!(job, Job::Move(_)),
                    (Failure::Sites(sites), _) => {
                        sites.iter().all(|&it| self.sites[it].launches > 0)
                    }
                    (Failure::NoWorker, _) => self.facts.workers.is_empty(),
                    _ => false,
                };
                assert!(is_excused, "a task failed for no reason: {failure:?}");
                self.finish(task, Err(format!("{failure:?}")));
            }
            Action::Launch(launch) => {
                let site = &mut self.sites[launch.site];
                let has_failed = self.now < site.recovers;
                site.launches += u32::from(has_failed);
                assert!(
                    f64::from(site.launches) < 16.0 + self.now / 500.0,
                    "no backing off"
                );
                let result = if has_failed {
                    Err(Loss::Failed)
                } else {
                    Ok(())
                };
                for id in self.schedule.launched(&launch, result, self.now) {
                    self.start(id, launch.site);
                }
            }
            Action::Retire(id) => {
                let (values, calls) = (self.facts.only_copies(id), &self.facts.workers[&id].calls);
                assert!(
                    calls.iter().all(|it| it.purpose == Purpose::Probe),
                    "a busy worker was retired"
                );
                if values.is_empty() {
                    self.facts.workers.remove(&id);
                    self.schedule.remove_worker(id);
                }
                (values.into_iter()).for_each(|it| self.submit(Job::Move(it), Some(id)));
            }
            Action::Abandon(id) => self.lose(id, Loss::Queued),
            Action::Place(_) | Action::Unstage(_) | Action::Keep(_) | Action::Rescue(_) => {}
            Action::Resize(..) => panic!("no worker here is an agent"),
        }
    }

    fn send(&mut self, id: WorkerId, purpose: Purpose) {
        let worker = self.facts.workers.get_mut(&id).unwrap();
        worker.calls.push_back(Call { purpose, run: None });
    }

    fn stage(&mut self, id: WorkerId, purpose: Purpose) {
        let Purpose::Task(task) = purpose else {
            panic!("no setup here has data")
        };
        for value in self.facts.reads(task) {
            let source = self.facts.homes(value).next();
            if let Some(copy) = source.map(|it| self.facts.workers[&it].data[&value])
                && (self
                    .facts
                    .workers
                    .get_mut(&id)
                    .unwrap()
                    .data
                    .insert(value, copy))
                .is_none()
            {
                self.schedule.transfer_sent(id, 1000, self.now);
                self.send(id, Purpose::Transfer);
            }
        }
        if let Job::Move(_) = self.facts.jobs[&task] {
            return self.finish(task, Ok(0));
        }
        self.schedule.staged(id, self.now);
        self.send(id, purpose);
    }

    /// Starts the calls that have a slot.
    fn begin_calls(&mut self, id: WorkerId) {
        let Facts {
            steps,
            jobs,
            workers,
        } = &mut self.facts;
        let worker = workers.get_mut(&id).unwrap();
        let slots = if worker.starts <= self.now {
            worker.slots
        } else {
            0
        };
        for call in worker
            .calls
            .iter_mut()
            .take(slots)
            .filter(|it| it.run.is_none())
        {
            let at = match call.purpose {
                Purpose::Setup(at) => self.setups[at],
                Purpose::Task(task) => match jobs[&task] {
                    Job::Step(at) | Job::Redo(at) | Job::Move(at) => at,
                },
                Purpose::Probe | Purpose::Transfer => {
                    call.run = Some((self.now + 1e-4, Some(0)));
                    continue;
                }
            };
            let mut inputs = steps[at]
                .reads
                .iter()
                .map(|it| worker.data.get(it).copied());
            let result =
                inputs.try_fold(mix(worker.state, at as u64), |all, it| Some(mix(all, it?)));
            let step = &mut steps[at];
            call.run = Some((self.now + step.time, result));
            step.runs += u32::from(result.is_some());
            assert!(
                step.runs <= 1 || step.is_repeatable || step.is_setup,
                "a task ran twice"
            );
            assert!(
                !step.has_needs || worker.site == 0 || self.config.is_ordered,
                "unmet needs"
            );
            assert!(
                !self.config.is_ordered || self.last_started.replace(at) < Some(at),
                "out of order"
            );
            if step.is_setup {
                worker.state = result.unwrap();
            }
        }
    }

    fn end_call(&mut self, id: WorkerId, at: usize) {
        let worker = self.facts.workers.get_mut(&id).unwrap();
        let (purpose, Some((_, result))) = (worker.calls[at].purpose, worker.calls[at].run) else {
            return;
        };
        if !std::mem::replace(&mut worker.has_connected, true) {
            let spec = WorkerSpec {
                host: self.random.u8(..2).to_string(),
                hardware: Hardware {
                    cores: if worker.site == 0 { 8 } else { 2 },
                    ..Hardware::default()
                },
                slots: worker.slots,
                launch_time: self.sites[worker.site].delay,
                end: worker.ends,
            };
            self.schedule.connected(id, spec, self.now);
        }
        let Some(result) = result else {
            return self.reply(id, at, Reply::NotRun);
        };
        let mut timing = Timing {
            transfer: 1e-4,
            ..Timing::default()
        };
        let task = match purpose {
            Purpose::Setup(at) => self.schedule.setup_ended(at, Effect::Returned).0,
            Purpose::Task(task) => {
                let (Job::Step(at) | Job::Redo(at) | Job::Move(at)) = self.facts.jobs[&task];
                let step = &self.facts.steps[at];
                assert_eq!(result, step.expected, "a wrong result");
                worker.data.extend(step.has_data.then_some((at, result)));
                timing.compute = step.time;
                Some(task)
            }
            Purpose::Probe | Purpose::Transfer => None,
        };
        self.reply(id, at, Reply::Returned(timing));
        task.into_iter().for_each(|it| self.finish(it, Ok(result)));
    }

    fn reply(&mut self, id: WorkerId, at: usize, reply: Reply) {
        self.facts.workers.get_mut(&id).unwrap().calls.remove(at);
        self.schedule.replied(id, at, reply, self.now);
    }

    fn lose(&mut self, id: WorkerId, loss: Loss) {
        self.facts.workers.remove(&id);
        for (_, task, fate) in self.schedule.lose(id, loss, |_| true, self.now) {
            let (Job::Step(at) | Job::Redo(at) | Job::Move(at)) = self.facts.jobs[&task];
            let step = &mut self.facts.steps[at];
            step.losses += 1;
            match fate {
                Fate::Ends => assert!(
                    !step.is_repeatable || self.config.is_ordered,
                    "not repeated"
                ),
                Fate::GivenUp => assert!(step.losses > self.config.retries, "given up early"),
                Fate::Repeats => {
                    step.repeats += u32::from(task == step.task);
                    assert!(step.repeats <= self.config.retries, "repeated too often");
                    continue;
                }
                Fate::Waits => continue,
            }
            self.finish(task, Err("lost".into()));
        }
    }

    /// Kills a worker or cancels a task, now and then.
    fn disturb(&mut self) {
        let (count, roll) = (self.facts.workers.len(), self.random.u8(..24));
        if roll == 0 && self.kills > 0 && count > 0 {
            let id = *self
                .facts
                .workers
                .keys()
                .nth(self.random.usize(..count))
                .unwrap();
            self.kills -= 1;
            let loss = if self.random.bool() {
                Loss::Died
            } else {
                Loss::Failed
            };
            // A worker whose replies are lost may have gone on to all the calls that it had.
            let is_remote = !self.sites[self.facts.workers[&id].site].spec.is_local;
            for call in &self.facts.workers[&id].calls {
                if let (Purpose::Task(task), None) = (call.purpose, call.run)
                    && let Job::Step(at) = self.facts.jobs[&task]
                {
                    self.facts.steps[at].runs += u32::from(is_remote || loss == Loss::Failed);
                }
            }
            self.lose(id, loss);
        } else if roll == 1 && self.has_faults && self.submitted > 0 {
            let step = &mut self.facts.steps[self.random.usize(..self.submitted)];
            if !step.is_setup && self.random.u8(..4) == 0 {
                step.is_cancelled = true;
                self.schedule.cancel(step.task, false);
            }
        }
    }

    fn run(&mut self) {
        let mut next_step = 0.0;
        while self.facts.steps.iter().any(|it| it.outcome.is_none()) {
            assert!(self.now < PATIENCE, "the program hangs");
            // A program waits for a setup, and gives up if that fails.
            let setup = self.setups.last().map(|&it| &self.facts.steps[it].outcome);
            let may_go_on =
                setup.is_none_or(Option::is_some) && self.submitted < self.facts.steps.len();
            if setup.is_some_and(|it| matches!(it, Some(Err(_)))) {
                self.facts.steps.truncate(self.submitted);
            } else if may_go_on && self.now >= next_step {
                self.submit(Job::Step(self.submitted), None);
                self.submitted += 1;
                next_step = self.now
                    + if self.random.u8(..12) == 0 {
                        6.0 * self.random.f64()
                    } else {
                        0.0
                    };
            }
            for id in Vec::from_iter(self.facts.workers.keys().copied()) {
                let has_ended = |it: &Call| it.run.is_some_and(|it| it.0 <= self.now);
                if let Some(at) = self.facts.workers[&id].calls.iter().position(has_ended) {
                    self.end_call(id, at);
                } else if self.facts.workers[&id]
                    .ends
                    .is_some_and(|it| it <= self.now)
                {
                    let calls = &self.facts.workers[&id].calls;
                    let is_task = |it: &Call| matches!(it.purpose, Purpose::Task(_));
                    assert!(!calls.iter().any(is_task), "a task outlasted its walltime");
                    self.lose(id, Loss::Died);
                }
            }
            self.disturb();
            self.settle();
            Vec::from_iter(self.facts.workers.keys().copied())
                .into_iter()
                .for_each(|id| self.begin_calls(id));
            // A real driver may be late too.
            let wake = self
                .schedule
                .next_wake()
                .max(self.now + 0.05 + self.now / 400.0);
            let calls = self.facts.workers.values().flat_map(|it| &it.calls);
            let events = calls
                .filter_map(|it| Some(it.run?.0))
                .chain(may_go_on.then_some(next_step));
            self.now = events.fold(wake, f64::min).max(self.now);
        }
        // A result may be lost with an allocation's end, where no other worker could start in time.
        let is_orderly = !self.has_faults
            && self
                .sites
                .iter()
                .all(|it| it.walltime.is_none() || it.delay <= 1.0);
        for step in self.facts.steps.iter().filter(|_| is_orderly) {
            assert_eq!(
                step.outcome,
                Some(Ok(step.expected)),
                "a task failed without a fault"
            );
        }
        assert_eq!(
            self.schedule.unsent(),
            (self.facts.jobs.keys())
                .filter(|&&it| self.schedule.awaits_placement(it))
                .count()
        );
    }
}

#[test]
fn each_task_ends_once_with_the_result_of_program_order() {
    let (mut returned, mut repeated, mut failed) = (0, 0, 0);
    for seed in 0..WORLDS {
        let mut world = World::new(seed);
        let run = std::panic::AssertUnwindSafe(|| world.run());
        if std::panic::catch_unwind(run).is_err() {
            let mut world = World::new(seed);
            println!("seed {seed}: {:?} {:?}", world.config, world.sites);
            world.is_verbose = true;
            world.run();
            panic!("the world with the seed {seed} fails only at times");
        }
        for step in world.facts.steps.iter().filter(|it| !it.is_setup) {
            returned += u32::from(step.outcome == Some(Ok(step.expected)));
            repeated += u32::from(step.runs > 1);
            failed += u32::from(matches!(step.outcome, Some(Err(_))));
        }
    }
    println!("{returned} tasks returned, {repeated} ran again and {failed} failed");
    assert!(returned > 100_000 && repeated > 1000 && failed > 1000);
}
