//! An agent's process from its start to its end: its own job, its signs of life and its status.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use ninf_invoke::{ENV_FAMILY, JobRequest, SPARED, Unattended};
use serde::{Deserialize, Serialize};

use super::folder::{self, Folder, OUTPUT, STATUS};
use super::plan::{self, OWN, Plan, WORKERS};
use super::{State, Status};
use crate::config::agents::{PROGRAM, ROLE_VARIABLE};
use crate::os::files::file_error;
use crate::pool::Engine;
use crate::pool::status::cut_to;
use crate::{Client, Error, ErrorKind, Result, lock, os};

/// The exit status by which [`Part::IsQueued`] says no.
pub(super) const GONE: i32 = 3;
const BEAT: Duration = Duration::from_secs(1);
/// Whoever has started the agent waits for news, so its first beats come quickly.
const FIRST_BEATS: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(2));
/// An agent in a job hands over this long before its walltime ends, or at nine tenths of it.
const MARGIN: Duration = Duration::from_secs(120);
const LONGEST_REASON: usize = 2000;

/// What a process is started to do for a generation.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Part {
    /// Be the agent, or submit its job.
    Start,
    /// Submit the job of the agent that follows one whose own job is ending.
    Succeed,
    /// The agent's job has begun. Shed the job's variables, which would confuse new submissions.
    InJob,
    /// Be the agent in a job that ends at this time.
    Until(Option<SystemTime>),
    IsQueued,
}

impl Part {
    fn variable(self, folder: &Folder, generation: u32) -> Result<String> {
        serde_json::to_string(&(self, &folder.0, generation)).map_err(Error::argument)
    }

    /// The command that plays this part, in the surroundings in which the folder was made.
    pub fn command(self, folder: &Folder, generation: u32) -> Result<Command> {
        let (found, path) = (
            folder.last_program()?.found,
            folder.generation(generation).join(OUTPUT),
        );
        let output = || File::options().append(true).create(true).open(&path);
        let output = || output().map_err(|error| file_error("write", &path, &error));
        // An agent that only cancels jobs needs no work directory.
        let directory = if folder.is_cancelled() {
            folder.0.clone()
        } else {
            found.directory
        };
        if !directory.is_dir() {
            let why = format!(
                "its work directory, {}, is gone; make it again",
                directory.display()
            );
            return Err(Error::new(ErrorKind::File, why));
        }
        let mut command = Command::new(folder.0.join(PROGRAM));
        (command
            .env_clear()
            .envs(found.environment)
            .current_dir(directory))
        .env(ROLE_VARIABLE, self.variable(folder, generation)?)
        .env(ENV_FAMILY, SPARED)
        .stdin(Stdio::null())
        .stdout(output()?)
        .stderr(output()?);
        Ok(command)
    }
}

pub(super) struct Life {
    pub folder: Folder,
    pub generation: u32,
    /// The agent's own part of its status. Its pools add the rest.
    status: Mutex<Status>,
    pools: Mutex<Vec<Arc<Engine>>>,
    /// The status file, and what it has now.
    shown: Mutex<(File, Status)>,
    /// A file that is synced at each beat.
    pub log: Mutex<Option<File>>,
    handover: Option<SystemTime>,
    must_end: AtomicBool,
    main: std::thread::Thread,
}

pub(super) fn play(role: &str) -> Result<()> {
    let (part, folder, generation): (Part, PathBuf, u32) = plan::parse(role.as_bytes())
        .map_err(|_| Error::argument(format!("only Ninf may set ${ROLE_VARIABLE}; unset it")))?;
    let folder = Folder(folder);
    let (plan, program) = (folder.plan()?, folder.first_program()?);
    let own = program
        .jobs(&folder.0)
        .join(OWN)
        .join(generation.to_string());
    let own_job = Unattended::new(&program.site.settings.kind, &own);
    let handover = match part {
        Part::IsQueued => std::process::exit(if own_job.is_some_and(|it| it.has_any()) {
            0
        } else {
            GONE
        }),
        Part::InJob => {
            let seconds = std::env::var("NINF_DEADLINE")
                .ok()
                .and_then(|it| it.parse().ok());
            let end = seconds.map(|it| UNIX_EPOCH + Duration::from_secs(it));
            let error = Part::Until(end).command(&folder, generation)?.exec();
            return Err(Error::system("start the agent in its job", error));
        }
        Part::Until(end) => end.map(|end| {
            end - MARGIN.min(end.duration_since(SystemTime::now()).unwrap_or_default() / 10)
        }),
        Part::Succeed => None,
        Part::Start => {
            // In a session of its own, it outlasts the login.
            let _ = rustix::process::setsid();
            None
        }
    };
    let submits =
        plan.job.is_some() && !folder.is_cancelled() && matches!(part, Part::Start | Part::Succeed);
    let life = Arc::new(Life::new(folder, generation, handover, submits)?);
    let beating = life.clone();
    let beats = std::thread::Builder::new()
        .name("ninf-beat".to_owned())
        .spawn(move || beating.beat());
    beats.map_err(|error| Error::system("start a thread", error))?;
    if matches!(part, Part::Start) {
        life.cancel_old_jobs();
    }
    let ended = match own_job.filter(|_| submits) {
        _ if life.folder.is_cancelled() => Ok(State::Cancelled),
        Some(job) => life.submit(&job, &plan, generation),
        None => life.work(&plan),
    };
    life.end(ended)
}

impl Life {
    fn new(
        folder: Folder,
        generation: u32,
        handover: Option<SystemTime>,
        submits: bool,
    ) -> Result<Self> {
        let path = folder.generation(generation).join(STATUS);
        let file = File::options().read(true).write(true).open(&path);
        let file = file.map_err(|error| file_error("write", &path, &error))?;
        // This host sees from the lock that the agent lives. Without locks it goes by the beats.
        let _ = file.lock();
        let status = Status {
            state: if submits {
                State::Queued
            } else {
                State::Running
            },
            reason: if submits {
                "its agent's job waits in the queue"
            } else {
                ""
            }
            .to_owned(),
            host: os::host_name(),
            pid: std::process::id(),
            ..folder.status(generation).unwrap_or_default()
        };
        let life = Self {
            folder,
            generation,
            status: status.into(),
            pools: Mutex::default(),
            shown: (file, Status::default()).into(),
            log: Mutex::default(),
            handover,
            must_end: AtomicBool::new(false),
            main: std::thread::current(),
        };
        life.yield_if_replaced();
        life.show();
        Ok(life)
    }

    fn work(self: &Arc<Self>, plan: &Plan) -> Result<State> {
        let client = Client::of_this_program()?;
        match self.folder.is_run() {
            true => super::sweep::run(self, &client, plan),
            false => super::shared::serve(self, client),
        }
    }

    /// Cancels what earlier generations have left in the queue.
    fn cancel_old_jobs(&self) {
        let programs = self
            .folder
            .programs()
            .into_iter()
            .flat_map(|it| self.folder.program(it));
        for program in programs.filter(|_| self.generation > 1) {
            let jobs = program.jobs(&self.folder.0);
            let own = folder::numbers_in(&jobs.join(OWN))
                .into_iter()
                .map(|it| jobs.join(OWN).join(it.to_string()));
            for root in own.chain([jobs.join(WORKERS)]) {
                Unattended::new(&program.site.settings.kind, &root).inspect(|it| it.cancel());
            }
        }
    }

    /// Puts the agent of a generation in the queue.
    fn submit(&self, job: &Unattended<'_>, plan: &Plan, generation: u32) -> Result<State> {
        let mut request = JobRequest::new(self.folder.0.join(PROGRAM), 1);
        request.staging = false;
        request.environment = vec![(
            ROLE_VARIABLE.into(),
            Part::InJob.variable(&self.folder, generation)?.into(),
        )];
        request.options = plan.job.clone().unwrap_or_default();
        let lines = self
            .folder
            .first_program()?
            .site
            .settings
            .options
            .into_iter();
        request
            .options
            .extend(lines.filter(|it| it.0 == ninf_invoke::options::SETUP.name));
        request
            .options
            .push(ninf_invoke::options::JOB_NAME.line("agent"));
        // The job may begin before the submission returns, and then has the status file to itself.
        let shown = lock(&self.shown);
        job.submit(request)
            .map_err(|why| Error::new(ErrorKind::Launch, why))?;
        let _ = shown.0.unlock();
        os::exit_at_once(0)
    }

    fn end(&self, ended: Result<State>) -> Result<()> {
        let (state, reason) = match ended {
            Ok(State::Finished) => (State::Finished, String::new()),
            _ if self.folder.is_cancelled() => (State::Cancelled, String::new()),
            _ if self.must_end() => return self.hand_over(),
            Ok(state) => (state, String::new()),
            Err(error) => (State::Failed, error.to_string()),
        };
        lock(&self.pools).clear();
        (lock(&self.log).iter())
            .try_for_each(File::sync_data)
            .map_err(|it| Error::system("write the log", it))?;
        self.change(|it| (it.state, it.reason, it.seconds_left) = (state, reason, None));
        self.show();
        Ok(())
    }

    /// Starts the next generation, which puts its own job in the queue.
    fn hand_over(&self) -> Result<()> {
        lock(&self.log).iter().for_each(|it| _ = it.sync_data());
        // The beats stop, since they would end this process when they saw its successor.
        let _shown = lock(&self.shown);
        let (next, status) = (self.generation + 1, lock(&self.status).clone());
        if self.folder.claim(next, status)? {
            let waited = Part::Succeed.command(&self.folder, next)?.status();
            waited.map_err(|error| Error::system("start the next agent", error))?;
        }
        Ok(())
    }

    /// Whether the agent has been cancelled, or its job is about to end.
    pub fn must_end(&self) -> bool {
        self.must_end.load(SeqCst)
    }

    /// Waits for so long, and returns whether the agent may go on.
    pub fn sleep(&self, time: Duration) -> bool {
        let start = Instant::now();
        while let Some(left) = time
            .checked_sub(start.elapsed())
            .filter(|_| !self.must_end())
        {
            std::thread::park_timeout(left);
        }
        !self.must_end()
    }

    /// Ends the process if another agent has taken over. Its invoke server then cancels its jobs.
    pub fn yield_if_replaced(&self) {
        // Opening the folder makes NFS forget which names it did not have.
        let _ = File::open(&self.folder.0);
        let is_removed = matches!(self.folder.0.join(plan::FILE).try_exists(), Ok(false));
        if is_removed || self.folder.generation(self.generation + 1).exists() {
            os::exit_at_once(0);
        }
    }

    pub fn change(&self, change: impl FnOnce(&mut Status)) {
        change(&mut lock(&self.status));
    }

    /// Says why the work waits, or with `None` that it goes on.
    pub fn pause(&self, why: Option<String>) {
        let state = if why.is_some() {
            State::Paused
        } else {
            State::Running
        };
        self.change(|it| (it.state, it.reason) = (state, why.unwrap_or_default()));
    }

    /// These pools show in the status, and are closed when the agent must end.
    pub fn watch(&self, pools: Vec<Arc<Engine>>) {
        *lock(&self.pools) = pools;
    }

    /// Stops watching the pools, which have closed. Their losses and output stay in the status.
    pub fn unwatch(&self) {
        // No beat may come in between, or it would show no losses.
        let _shown = lock(&self.shown);
        let pools = std::mem::take(&mut *lock(&self.pools));
        (pools.iter().map(|it| it.status()))
            .for_each(|pool| self.change(|it| it.add_workers(pool)));
    }

    fn beat(&self) {
        let start = Instant::now();
        loop {
            std::thread::sleep(if start.elapsed() < FIRST_BEATS.1 {
                FIRST_BEATS.0
            } else {
                BEAT
            });
            let shown = lock(&self.shown);
            self.yield_if_replaced();
            drop(shown);
            if self.folder.is_cancelled() || self.handover.is_some_and(|it| SystemTime::now() >= it)
            {
                self.must_end.store(true, SeqCst);
                lock(&self.pools).iter().for_each(|it| it.start_closing());
                self.main.unpark();
            }
            // The log grows only with the count of tasks, or with a record that is synced at once.
            if self.show() {
                lock(&self.log).iter().for_each(|it| _ = it.sync_data());
            }
        }
    }

    /// Writes the status, or only touches its file. Returns whether it has changed.
    fn show(&self) -> bool {
        let (file, shown) = &mut *lock(&self.shown);
        let mut status = lock(&self.status).clone();
        for pool in lock(&self.pools).iter() {
            status.add_workers(pool.status());
            let mut unstarted = pool.summaries().into_iter().filter(|it| it.started == 0);
            if let (Some(error), true) = (
                unstarted.find_map(|it| it.last_error),
                status.reason.is_empty(),
            ) {
                status.reason = error.to_string();
            }
        }
        status.reason = cut_to(&status.reason, LONGEST_REASON);
        let is_new = status != *shown;
        if is_new && folder::write_status(file, &status).is_ok() {
            *shown = status;
        }
        let _ = folder::touch(file);
        is_new
    }
}
