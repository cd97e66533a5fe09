//! The `local` driver: workers are children of the invoke server.
//!
//! Two threads serve any number of workers. The *supervisor* starts, signals and reaps them and
//! never waits for the client. The *relay* forwards output and news in order, and may wait.

pub mod guardian;
pub mod orphans;
mod relay;
mod share;
mod spawn;
mod supervisor;

use std::io;
use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use rustix::process::{Rlimit, Signal};

use self::orphans::Orphans;
use self::relay::Relay;
use self::spawn::Spawner;
use self::supervisor::{Instruction, Supervisor};
use super::Driver;
use crate::protocol::job_create::Job;
use crate::server::jobs::{JobKey, PendingJob};
use crate::{
    FEATURE_AUTH_NUMBER, FEATURE_KILL_WORKER, FEATURE_LIVE_OUTPUT, FEATURE_SECRET,
    FEATURE_WORKER_EXIT, lock, os, spawn_thread,
};

pub struct Local {
    orders: Sender<Instruction>,
    /// The supervisor's thread, or `None` after `shut_down`.
    supervisor: Mutex<Option<JoinHandle<()>>>,
    /// The limit that the server was started with, and that workers get.
    descriptor_limit: Rlimit,
}

impl Local {
    pub fn start() -> io::Result<Self> {
        // Two pipes for each worker soon pass the usual soft limit of 1,024.
        let descriptor_limit = os::raise_descriptor_limit();

        let (orders, inbox) = mpsc::channel();
        let on_child = orders.clone();
        os::on_signals(&[Signal::CHILD], move || {
            drop(on_child.send(Instruction::Reap))
        })?;
        let relay = Relay::start()?;
        let supervisor = Supervisor::new(relay, Orphans::adopt_from_now_on());
        let supervisor = spawn_thread("ninf-supervise", move || supervisor.run(&inbox))?;
        Ok(Self {
            orders,
            supervisor: Mutex::new(Some(supervisor)),
            descriptor_limit,
        })
    }

    fn order(&self, order: Instruction) {
        // The supervisor leaves only when no worker is left.
        let _ = self.orders.send(order);
    }
}

impl Driver for Local {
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
        let supervisor = lock(&self.supervisor);
        if supervisor.is_none() {
            return pending.refuse("the invoke server is ending".to_owned());
        }
        match Spawner::new(job, self.descriptor_limit) {
            Ok(spawner) => self.order(Instruction::Start(Box::new(spawner), pending.accept())),
            Err(why) => pending.refuse(why),
        }
    }

    fn destroy(&self, job: JobKey) {
        self.order(Instruction::Destroy(job));
    }

    fn kill_worker(&self, job: JobKey, index: u32) {
        self.order(Instruction::Kill(job, index));
    }

    fn shut_down(&self) {
        let supervisor = lock(&self.supervisor).take();
        self.order(Instruction::ShutDown);
        if let Some(supervisor) = supervisor {
            let _ = supervisor.join();
        }
    }
}
