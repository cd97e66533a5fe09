//! The `ssh` driver: the near end of the [carrier](crate::carrier).
//!
//! Jobs are accepted at once. One thread for each destination logs in, stages their files and hands
//! them to the far end, whose news is passed on.

mod advice;
mod bootstrap;
mod files;
mod jobs;
mod libraries;
mod master;
mod ninfg;
mod options;
mod process;
mod program;
mod prompts;
mod reattach;
mod session;
mod shell;
mod site;
mod site_build;
mod staging;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{self, PipeReader, PipeWriter};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::process::Signal;

pub use self::files::files_below;
use self::jobs::Table;
use self::options::{Destination, Plan};
use self::site::Site;
use super::Driver;
use crate::error::explain;
use crate::protocol::job_create::Job;
use crate::server::jobs::{JobKey, PendingJob};
use crate::{
    FEATURE_AUTH_NUMBER, FEATURE_KILL_WORKER, FEATURE_LIVE_OUTPUT, FEATURE_SECRET,
    FEATURE_WORKER_EXIT, JobState, lock, os, spawn_thread,
};

/// How long a shutdown waits for the workers to end, and then for ssh. Both end without us too.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(3);

pub struct Ssh {
    /// The driver that the far end runs, unless a job's `jobmanager` chooses one.
    far_kind: String,
    jobs: Arc<Table>,
    /// This pipe becomes readable at the shutdown, which interrupts logins and copies.
    alarm: Arc<PipeReader>,
    /// The sites' threads, or `None` after `shut_down`.
    running: Mutex<Option<Running>>,
}

type Queue = Sender<(JobKey, Plan)>;

struct Running {
    sites: HashMap<Destination, (Queue, JoinHandle<()>)>,
    alarm: PipeWriter,
}

impl Ssh {
    pub fn start(far_kind: &str) -> io::Result<Self> {
        // Each relayed worker costs a descriptor.
        os::raise_descriptor_limit();
        // A C program does not ignore SIGPIPE, and ssh may end at any time.
        os::on_signals(&[Signal::PIPE], || ())?;
        let (heard, alarm) = io::pipe()?;
        Ok(Self {
            far_kind: far_kind.to_owned(),
            jobs: Arc::default(),
            alarm: Arc::new(heard),
            running: Mutex::new(Some(Running {
                sites: HashMap::new(),
                alarm,
            })),
        })
    }

    fn queue_of(&self, running: &mut Running, destination: Destination) -> io::Result<Queue> {
        let (queue, _) = match running.sites.entry(destination) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let site = Site {
                    destination: entry.key().clone(),
                    far_kind: entry.key().far_kind.clone(),
                    jobs: self.jobs.clone(),
                    alarm: self.alarm.clone(),
                    refusal: None.into(),
                };
                let (queue, inbox) = mpsc::channel();
                entry.insert((queue, spawn_thread("ninf-site", move || site.run(&inbox))?))
            }
        };
        Ok(queue.clone())
    }
}

impl Driver for Ssh {
    fn features(&self) -> &'static [&'static str] {
        &[
            FEATURE_AUTH_NUMBER,
            FEATURE_WORKER_EXIT,
            FEATURE_LIVE_OUTPUT,
            FEATURE_KILL_WORKER,
            FEATURE_SECRET,
        ]
    }

    fn create(&self, job: Job, pending: PendingJob) {
        // The lock is held throughout, so that no job is queued after the shutdown.
        let mut running = lock(&self.running);
        let Some(running) = running.as_mut() else {
            return pending.refuse("the invoke server is ending".to_owned());
        };
        let prepared = options::read(job, &self.far_kind).and_then(|(destination, plan)| {
            let files = jobs::open_files(&plan.output)?;
            let queue = self.queue_of(running, destination);
            Ok((queue.map_err(|error| explain(&error))?, files, plan))
        });
        match prepared {
            Ok((queue, files, plan)) => {
                let key = self
                    .jobs
                    .add(pending.accept(), plan.request.workers(), files);
                // The client's start timeout must not run while the job is behind another.
                let text = format!("waiting for {}", plan.request.hostname);
                self.jobs.status(key, JobState::Pending, text);
                let _ = queue.send((key, plan));
            }
            Err(why) => pending.refuse(why),
        }
    }

    fn destroy(&self, job: JobKey) {
        self.jobs.destroy(job);
    }

    fn kill_worker(&self, job: JobKey, index: u32) {
        self.jobs.kill_worker(job, index);
    }

    fn shut_down(&self) {
        let Some(running) = lock(&self.running).take() else {
            return;
        };
        self.jobs.end_all(Instant::now() + SHUTDOWN_LIMIT);
        drop(running.alarm);
        // All queues close first, so that the sites log out side by side.
        let threads: Vec<_> = running.sites.into_values().map(|site| site.1).collect();
        let deadline = Instant::now() + SHUTDOWN_LIMIT;
        // The threads are not joined, since one may be hashing a huge file.
        while !threads.iter().all(JoinHandle::is_finished) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
