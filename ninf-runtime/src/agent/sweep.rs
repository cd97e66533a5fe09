//! The agent of a run: it gives a pool the tasks that no log has, and logs their results.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::State;
use super::folder::LOG;
use super::life::Life;
use super::log::{Content, Ended, FAILED, Log, Reader, STARTED};
use super::plan::Plan;
use super::tasks::{SETUP, Task, Tasks};
use crate::client::interrupt::thread_waker;
use crate::client::worker_call::Outcome;
use crate::os::files::file_error;
use crate::pool::status::{failure_of, failure_of_task, failure_position};
use crate::pool::{Engine, MarshalledCall, OutFile, PoolCall};
use crate::{Client, Error, ErrorKind, Result, Routine, lock};

/// A file up to this size goes into the log, so that collecting it takes no request of its own.
const LARGEST_LOGGED: u64 = 256 << 10;
/// One feed ends once its inputs reach this size.
const FED_BYTES: u64 = 32 << 20;
/// After a fault the agent waits for the first of these times, and then twice as long, up to the second.
const PAUSES: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(1800));
/// The agent gives up on a site that has started no worker for this long.
const PATIENCE: Duration = Duration::from_secs(24 * 3600);

struct Sweep<'a> {
    life: &'a Life,
    plan: &'a Plan,
    routines: Vec<Routine>,
    /// One bit for each task says whether it has ended.
    ended: Vec<u64>,
    log: Arc<Mutex<Log>>,
    /// The tasks that this agent has ended, and when its first worker came.
    count: u64,
    since: Option<Instant>,
}

/// A task that the pool has.
struct Running {
    scalars: Vec<Option<i64>>,
    /// The caller's name and the present path of each file that it may write.
    files: Vec<(OutFile, PathBuf)>,
    is_repeatable: bool,
}

pub(super) fn run(life: &Life, client: &Client, plan: &Plan) -> Result<State> {
    let mut sweep = Sweep::resume(life, plan)?;
    let (mut pause, mut progress) = (PAUSES.0, (0, Instant::now()));
    loop {
        sweep.fail_started()?;
        let Err(error) = sweep.attempt(client) else {
            return Ok(State::Finished);
        };
        if sweep.count > progress.0 {
            (pause, progress) = (PAUSES.0, (sweep.count, Instant::now()));
        }
        let may_pass = error.kind() == ErrorKind::Launch && progress.1.elapsed() < PATIENCE;
        if life.must_end() || !(may_pass || sweep.is_about_disk(&error)) {
            return Err(error);
        }
        life.pause(Some(format!(
            "it tries again every few minutes, after this: {error}"
        )));
        if !life.sleep(pause) {
            return Err(error);
        }
        life.pause(None);
        pause = (2 * pause).min(PAUSES.1);
    }
}

impl<'a> Sweep<'a> {
    /// Reads the logs of the earlier agents, and opens this one's.
    fn resume(life: &'a Life, plan: &'a Plan) -> Result<Self> {
        let routines = Vec::from_iter(plan.routines.iter().map(|it| it.routine()));
        let main = routines.get(plan.main);
        let mut ended = vec![0; plan.tasks.div_ceil(64) as usize];
        let (mut started, mut tally) = (HashSet::new(), super::Status::default());
        for path in (1..life.generation).map(|it| life.folder.generation(it).join(LOG)) {
            let mut read = || {
                let (file, mut reader) = (File::open(&path)?, Reader::default());
                let length = file.metadata()?.len();
                while let Some((task, body)) =
                    reader.next(&file, length)?.filter(|it| it.0 < plan.tasks)
                {
                    if body.first() == Some(&STARTED) {
                        started.insert(task);
                    } else if mark(&mut ended, task) {
                        started.remove(&task);
                        let may_have_failed = body.first() == Some(&FAILED)
                            || main.is_some_and(|it| failure_position(it).is_some());
                        let outcome = may_have_failed.then(|| Ended::decode(body)?.outcome);
                        tally.count(outcome.and_then(|it| failure(main, task, &it)));
                    }
                }
                io::Result::Ok(())
            };
            match read() {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(file_error("read", &path, &error));
                }
                _ => {}
            }
        }
        let site = life.folder.first_program()?.site.settings.name;
        life.change(|status| {
            (status.done, status.failed, status.failures) =
                (tally.done, tally.failed, tally.failures);
            (status.tasks, status.site) = (Some(plan.tasks), site);
            status.work = main.map(ToString::to_string).unwrap_or_default();
        });
        let path = life.folder.generation(life.generation).join(LOG);
        let opened = File::create(&path).and_then(|it| Ok((it.try_clone()?, it)));
        let (copy, file) = opened.map_err(|error| file_error("write", &path, &error))?;
        *lock(&life.log) = Some(copy);
        let log = Arc::new(Log::new(file, started).into());
        Ok(Self {
            life,
            plan,
            routines,
            ended,
            log,
            count: 0,
            since: None,
        })
    }

    /// Fails the tasks that were running when their pool ended, and that must not run twice.
    fn fail_started(&mut self) -> Result<()> {
        let started = std::mem::take(&mut lock(&self.log).started);
        let why = "its agent ended while it ran, and it is not repeatable; make it `repeatable`, or \
                   allow retries, if it is safe to run twice";
        for task in started {
            self.end(task, &Ended::failed(Error::new(ErrorKind::WorkerLost, why)));
        }
        self.flush()
    }

    fn is_about_disk(&self, error: &Error) -> bool {
        let own = self.life.folder.generation(self.life.generation);
        error.kind() == ErrorKind::File && error.to_string().contains(&*own.to_string_lossy())
    }

    /// Runs what is left on a new pool.
    fn attempt(&mut self, client: &Client) -> Result<()> {
        let done: u64 = self.ended.iter().map(|it| u64::from(it.count_ones())).sum();
        let Some(left) = self.plan.tasks.checked_sub(done).filter(|it| *it > 0) else {
            return Ok(());
        };
        let program = self.life.folder.first_program()?;
        let mut sizing = program.sizing;
        sizing.most = sizing.most.min(left as usize);
        let site = program.site(client, &self.life.folder.0)?;
        let pool = site.pool_with(sizing.options().least(0).sending_singly())?;
        let (engine, log) = (pool.engine().clone(), self.log.clone());
        let path = self.life.folder.generation(self.life.generation).join(LOG);
        let start = move |task| {
            lock(&log)
                .start(task as u64)
                .map_err(|it| file_error("write", &path, &it))
        };
        engine.on_send(Box::new(start));
        self.life.watch(vec![engine.clone()]);
        let farmed = self.farm(&engine);
        // A worker that is slow to end is no fault of the run's.
        let _ = pool.close();
        self.life.unwatch();
        farmed
    }

    fn farm(&mut self, engine: &Arc<Engine>) -> Result<()> {
        let (mut tasks, mut running) = (Tasks::open(&self.life.folder.0)?, HashMap::new());
        let (sweep, mut has_more, mut full) = (engine.open_sweep(), true, None);
        let (waker, mut is_quiet, mut checked) = (thread_waker().1, false, SystemTime::now());
        while (has_more && full.is_none()) || !running.is_empty() {
            let affordable = (has_more && full.is_none()).then_some(usize::MAX / 2);
            // While tasks end often this thread drives the pool, and otherwise it sleeps.
            let turn = engine.turn(sweep, running.len(), affordable, is_quiet.then_some(&waker))?;
            let was_quiet =
                std::mem::replace(&mut is_quiet, turn.ended.is_empty() && turn.wanted == 0);
            if was_quiet && is_quiet && turn.fault.is_none() {
                std::thread::park_timeout(Duration::from_secs(1));
            }
            // After a stall, another agent may have taken the run over.
            if checked
                .elapsed()
                .is_ok_and(|it| it > Duration::from_secs(2))
            {
                self.life.yield_if_replaced();
            }
            checked = SystemTime::now();
            self.since = self.since.or_else(|| engine.first_worker());
            for (task, outcome, _) in turn.ended {
                let Some(was): Option<Running> = running.remove(&task) else {
                    continue;
                };
                let Running { is_repeatable, .. } = was;
                let ended = self.gather(outcome, was);
                match &ended.outcome {
                    Err(error) if self.is_about_disk(error) && is_repeatable => {
                        full = Some(error.clone())
                    }
                    _ => self.end(task as u64, &ended),
                }
            }
            self.flush()?;
            turn.fault.map_or(Ok(()), Err)?;
            let (mut fed, mut bytes) = (Vec::new(), 0);
            while fed.len() < turn.wanted && has_more && bytes < FED_BYTES {
                match tasks.next(|key| {
                    key == SETUP || (key < self.plan.tasks && !is_marked(&self.ended, key))
                })? {
                    None => has_more = false,
                    Some((SETUP, task)) => set_up(engine, self.unpack(SETUP, task?, engine)?.0)?,
                    Some((number, Err(refusal))) => self.end(number, &Ended::failed(refusal)),
                    Some((number, Ok(task))) => {
                        let (call, was) = self.unpack(number, task, engine)?;
                        running.insert(number as usize, was);
                        bytes += call.size;
                        fed.push((Arc::new(call), number as usize, None));
                    }
                }
            }
            if turn.wanted > 0 {
                engine.feed(sweep, fed, (has_more, None));
            }
        }
        self.flush().and(full.map_or(Ok(()), Err))
    }

    fn unpack(
        &self,
        number: u64,
        (routine, mut call, values): Task,
        engine: &Engine,
    ) -> Result<(MarshalledCall, Running)> {
        let routine = self
            .routines
            .get(routine)
            .ok_or_else(|| super::malformed("a task", "it has no routine"))?;
        let folder = || self.life.folder.generation(self.life.generation);
        let running = Running {
            files: call.redirect(|at| folder().join(format!("file-{number}-{at}"))),
            scalars: call.scalars.clone(),
            is_repeatable: call.is_repeatable,
        };
        Ok((call.unpack(routine, values, engine)?, running))
    }

    /// Takes in the files that a task has written. Each is on the disk before the log names it.
    fn gather(&self, outcome: Result<Outcome>, Running { scalars, files, .. }: Running) -> Ended {
        let take = |(name, path): (OutFile, PathBuf)| {
            let content = || match path.metadata()?.len() {
                ..=LARGEST_LOGGED => fs::read(&path)
                    .and_then(|it| fs::remove_file(&path).map(|()| Content::Bytes(it))),
                _ => File::open(&path)?.sync_data().map(|()| {
                    Content::Kept(
                        path.strip_prefix(&self.life.folder.0)
                            .unwrap_or(&path)
                            .into(),
                    )
                }),
            };
            Ok((
                name,
                content().map_err(|error| file_error("write", &path, &error))?,
            ))
        };
        match files
            .into_iter()
            .filter(|it| it.1.exists())
            .map(take)
            .collect()
        {
            Ok(files) => Ended {
                outcome,
                scalars,
                files,
            },
            Err(error) => Ended::failed(error),
        }
    }

    fn end(&mut self, task: u64, ended: &Ended) {
        mark(&mut self.ended, task);
        lock(&self.log).end(task, ended);
        self.count += 1;
        let failure = failure(self.routines.get(self.plan.main), task, &ended.outcome);
        self.life.change(|status| status.count(failure));
    }

    /// Writes the log. While the disk is full the run is paused, and its results wait in memory.
    fn flush(&mut self) -> Result<()> {
        let mut was_paused = false;
        loop {
            let flushed = lock(&self.log).flush();
            let Err(error) = flushed else { break };
            let error = file_error(
                "write",
                &self.life.folder.generation(self.life.generation).join(LOG),
                &error,
            );
            self.life.pause(Some(format!(
                "it goes on by itself once there is room: {error}"
            )));
            was_paused = true;
            if !self.life.sleep(Duration::from_secs(1)) {
                return Err(error);
            }
        }
        if was_paused {
            self.life.pause(None);
        }
        let time = self.since.map(|it| it.elapsed()).unwrap_or_default();
        self.life.change(|status| status.forecast(self.count, time));
        Ok(())
    }
}

/// Runs a call on every worker, and waits for the first, since no task may run without it.
fn set_up(engine: &Arc<Engine>, call: MarshalledCall) -> Result<()> {
    let routine = call.routine.clone();
    let outcome = PoolCall::forward(engine, call).wait(&mut |_, _| Ok(()))?;
    let raised = failure_of(&Ok(outcome)).map(|text| text());
    raised.map_or(Ok(()), |text| {
        Err(Error::new(ErrorKind::Routine, text).within(&routine))
    })
}

/// A task's error, as the status lists it.
fn failure(main: Option<&Routine>, task: u64, outcome: &Result<Outcome>) -> Option<String> {
    let text = match main {
        Some(routine) => failure_of_task(routine, outcome),
        None => failure_of(outcome).map(|text| text()),
    };
    text.map(|text| format!("task {task}: {text}"))
}

fn is_marked(bits: &[u64], task: u64) -> bool {
    bits[(task / 64) as usize] >> (task % 64) & 1 == 1
}

/// Returns whether the task was not marked before.
fn mark(bits: &mut [u64], task: u64) -> bool {
    let is_new = !is_marked(bits, task);
    bits[(task / 64) as usize] |= 1 << (task % 64);
    is_new
}
