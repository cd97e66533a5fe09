//! The driver for batch queues: one engine, and a [`Scheduler`] for each system.
//!
//! A job is one submission, or a few, of some *tasks*, each of which runs some workers. Tasks report through
//! files in the job's directory, which costs the scheduler nothing; it is asked, rarely and about
//! all jobs at once, only for what they cannot tell.

mod arrays;
mod engine;
mod folder;
mod job;
mod notifier;
mod plan;
mod rate_limit;
mod resources;
mod runner;
mod scheduler;
mod scheduler_threads;
mod schedulers;
mod scripts;
mod task;
mod unattended;

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::Signal;

use self::engine::{Engine, Instruction};
use self::folder::Folder;
use self::notifier::{JobNotifier, News, Notice, Sink};
use self::plan::Plan;
pub use self::runner::COMMAND_VARIABLES;
use self::scheduler::Scheduler;
use self::scheduler_threads::SchedulerThreads;
pub use self::schedulers::SCHEDULERS;
pub use self::unattended::Unattended;
use super::Driver;
use crate::protocol::job_create::Job;
use crate::server::jobs::{JobKey, PendingJob};
use crate::{
    Ending, FEATURE_AUTH_NUMBER, FEATURE_KILL_WORKER, FEATURE_LIVE_OUTPUT, FEATURE_SECRET,
    FEATURE_WORKER_EXIT, JobState, Stream, lock, os, spawn_thread,
};

/// How long a shutdown waits for a slow scheduler. A live client loses patience sooner.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(120);

pub struct Batch {
    scheduler: Arc<dyn Scheduler>,
    orders: Sender<Instruction>,
    notices: Sender<Notice>,
    /// This channel closes when the engine has ended. It is `None` after `shut_down`.
    running: Mutex<Option<Receiver<()>>>,
}

impl Batch {
    pub fn start(scheduler: Arc<dyn Scheduler>) -> io::Result<Self> {
        // We must outlive a killed client to cancel its jobs, and a C program does not ignore
        // SIGPIPE. If it ignored SIGCHLD, the scheduler's commands would have no exit status.
        os::on_signals(&[Signal::PIPE, Signal::CHILD], || ())?;
        let (notices, posts) = mpsc::channel();
        spawn_thread("ninf-notifier", move || notifier::run(&posts))?;
        let (orders, inbox) = mpsc::channel();
        let engine = Engine::new(
            scheduler.clone(),
            SchedulerThreads::start(&scheduler, &orders)?,
        );
        let (alive, running) = mpsc::channel();
        spawn_thread("ninf-batch", move || {
            engine.run(&inbox);
            drop(alive);
        })?;
        Ok(Self {
            scheduler,
            orders,
            notices,
            running: Mutex::new(Some(running)),
        })
    }

    fn order(&self, order: Instruction) {
        // The engine leaves only when no job is left.
        let _ = self.orders.send(order);
    }
}

impl Driver for Batch {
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
        // The lock is held throughout, so that no job is created after the shutdown.
        let running = lock(&self.running);
        if running.is_none() {
            return pending.refuse("the invoke server is ending".to_owned());
        }
        let prepared = Plan::new(job.request).and_then(|plan| {
            Ok((
                plan.describe(&*self.scheduler)?,
                Sink::new(&job.output)?,
                plan,
            ))
        });
        let (description, sink, plan) = match prepared {
            Ok(prepared) => prepared,
            Err(why) => return pending.refuse(why),
        };
        let folder = Folder::new(plan.directory.clone());
        let notifier = JobNotifier::new(pending.accept(), folder, sink, self.notices.clone());
        if plan.dry_run {
            notifier.tell(News::Say(0, Stream::Stdout, description));
            notifier.tell(News::Ended(0, Ending::Exited(0)));
            notifier.tell(News::Status(JobState::Done, String::new()));
        } else {
            self.order(Instruction::Start(Box::new(plan), notifier));
        }
    }

    fn destroy(&self, job: JobKey) {
        self.order(Instruction::Destroy(job));
    }

    fn kill_worker(&self, job: JobKey, index: u32) {
        self.order(Instruction::Kill(job, index));
    }

    fn shut_down(&self) {
        let running = lock(&self.running).take();
        self.order(Instruction::ShutDown);
        if let Some(running) = running {
            let _ = running.recv_timeout(SHUTDOWN_LIMIT);
        }
    }
}
