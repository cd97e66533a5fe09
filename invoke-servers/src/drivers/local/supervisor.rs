//! Starts, signals and reaps workers. A worker is signalled only while it is unreaped, so a
//! signal never reaches another process that has been given its number.

use std::collections::{HashMap, HashSet, VecDeque};
use std::process::Child;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitIdOptions};

use super::guardian;
use super::orphans::Orphans;
use super::relay::{News, Relay};
use super::spawn::Spawner;
use crate::private_dir::remove_tree;
use crate::server::jobs::{JobKey, Reporter};
use crate::{Ending, JobState, os};

/// The time between TERM and KILL.
const GRACE: Duration = Duration::from_secs(1);
/// How long a shutdown waits for a worker that even KILL does not end, as on a dead file server.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(5);
/// How long a job waits for GPUs, which a worker that is ending may still have.
const GPU_PATIENCE: Duration = Duration::from_secs(15);

pub enum Instruction {
    Start(Box<Spawner>, Reporter),
    Destroy(JobKey),
    Kill(JobKey, u32),
    Reap,
    ShutDown,
}

pub struct Supervisor {
    relay: Relay,
    jobs: HashMap<JobKey, Job>,
    workers: HashMap<Pid, (JobKey, u32)>,
    /// Jobs with workers yet to start. They take turns, so a big one does not hold up the rest.
    starting: VecDeque<JobKey>,
    /// When to KILL what is left of each destroyed job, earliest first.
    kill_times: VecDeque<(Instant, JobKey)>,
    orphans: Orphans,
    /// The worker that has each GPU.
    gpus: HashMap<String, Pid>,
    /// Jobs whose next worker has found no GPU free, and when each gives up.
    short_of_gpus: Vec<(Instant, JobKey)>,
}

struct Job {
    spawner: Box<Spawner>,
    reporter: Reporter,
    next_index: u32,
    running: HashMap<u32, Child>,
    killed_unstarted: HashSet<u32>,
    destroyed: bool,
    /// When it stops waiting for GPUs.
    gpu_deadline: Instant,
    /// The reason for the first failure to start a worker.
    failure: Option<String>,
}

impl Supervisor {
    pub fn new(relay: Relay, orphans: Orphans) -> Self {
        Self {
            relay,
            jobs: HashMap::new(),
            workers: HashMap::new(),
            starting: VecDeque::new(),
            kill_times: VecDeque::new(),
            orphans,
            gpus: HashMap::new(),
            short_of_gpus: Vec::new(),
        }
    }

    pub fn run(mut self, orders: &Receiver<Instruction>) {
        let mut leave_by: Option<Instant> = None;
        while !leave_by.is_some_and(|time| self.jobs.is_empty() || Instant::now() >= time) {
            let due = self
                .kill_times
                .front()
                .into_iter()
                .chain(&self.short_of_gpus);
            let wake = due.map(|(time, _)| *time).min().or(leave_by);
            let patience = match wake {
                _ if !self.starting.is_empty() => Duration::ZERO,
                Some(time) => time.saturating_duration_since(Instant::now()),
                None => Duration::MAX,
            };
            let order = orders.recv_timeout(patience);
            // An order may free a GPU or end a job, and a wait for either may be over.
            if order.is_ok() || self.starting.is_empty() {
                (self.starting).extend(self.short_of_gpus.drain(..).map(|(_, key)| key));
            }
            match order {
                Ok(Instruction::Start(spawner, reporter)) => self.add(spawner, reporter),
                Ok(Instruction::Destroy(key)) => self.destroy(key),
                Ok(Instruction::Kill(key, index)) => self.kill(key, index),
                Ok(Instruction::Reap) => self.reap(),
                Ok(Instruction::ShutDown) => {
                    leave_by = Some(Instant::now() + SHUTDOWN_LIMIT);
                    for key in self.jobs.keys().copied().collect::<Vec<_>>() {
                        self.destroy(key);
                    }
                }
                Err(_) => self.start_one(),
            }
            self.kill_overdue();
        }
    }

    fn add(&mut self, spawner: Box<Spawner>, reporter: Reporter) {
        let key = reporter.key();
        let job = Job {
            spawner,
            reporter,
            next_index: 0,
            running: HashMap::new(),
            killed_unstarted: HashSet::new(),
            destroyed: false,
            gpu_deadline: Instant::now() + GPU_PATIENCE,
            failure: None,
        };
        self.jobs.insert(key, job);
        self.starting.push_back(key);
    }

    fn start_one(&mut self) {
        let Some(key) = self.starting.pop_front() else {
            return;
        };
        let Some(job) = self.jobs.get_mut(&key) else {
            return;
        };
        let index = job.next_index;
        let is_cancelled = job.destroyed || job.killed_unstarted.remove(&index);
        let gpus = match &job.spawner.gpus {
            Some(all) => all.choose(|name| self.gpus.contains_key(name)),
            None => Some(Vec::new()),
        };
        if gpus.is_none() && !is_cancelled && Instant::now() < job.gpu_deadline {
            return self.short_of_gpus.push((job.gpu_deadline, key));
        }
        job.next_index += 1;
        let news = if is_cancelled {
            News::Ended(
                index,
                Ending::NotStarted("it was cancelled first".to_owned()),
            )
        } else {
            let gpus = gpus.ok_or_else(|| {
                "the site's other workers have all the GPUs; close some, or ask for fewer `gpus`"
                    .to_owned()
            });
            match gpus.and_then(|gpus| Ok((job.spawner.spawn(index, &gpus)?, gpus))) {
                Ok((mut child, gpus)) => {
                    let pipes = [
                        child.stdout.take().map(Into::into),
                        child.stderr.take().map(Into::into),
                    ];
                    let pid = Pid::from_child(&child);
                    guardian::guard_group(pid);
                    self.workers.insert(pid, (key, index));
                    self.orphans.worker_started(&job.spawner.scratch(index));
                    self.gpus.extend(gpus.into_iter().map(|name| (name, pid)));
                    job.running.insert(index, child);
                    News::Started(index, pipes)
                }
                Err(why) => {
                    let ending = Ending::NotStarted(why);
                    job.failure
                        .get_or_insert_with(|| format!("worker {index} {ending}"));
                    News::Ended(index, ending)
                }
            }
        };
        self.relay.tell(&job.reporter, news);
        if job.next_index < job.spawner.count {
            self.starting.push_back(key);
        } else if !job.running.is_empty() {
            self.relay
                .tell(&job.reporter, News::Status(JobState::Active, String::new()));
        }
        self.finish_if_over(key);
    }

    fn destroy(&mut self, key: JobKey) {
        if let Some(job) = self.jobs.get_mut(&key).filter(|job| !job.destroyed) {
            job.destroyed = true;
            job.running
                .values()
                .map(Pid::from_child)
                .for_each(os::terminate_group);
            self.kill_times.push_back((Instant::now() + GRACE, key));
        }
    }

    fn kill(&mut self, key: JobKey, index: u32) {
        let Some(job) = self.jobs.get_mut(&key) else {
            return;
        };
        if job.spawner.is_mpi {
            // Only the launcher can end its ranks' children, and remove its files.
            self.destroy(key);
        } else if let Some(child) = job.running.get(&index) {
            os::signal_group(Pid::from_child(child), Signal::KILL);
        } else if index >= job.next_index {
            job.killed_unstarted.insert(index);
        }
    }

    fn kill_overdue(&mut self) {
        while let Some(&(time, key)) = self.kill_times.front()
            && time <= Instant::now()
        {
            self.kill_times.pop_front();
            for child in self
                .jobs
                .get(&key)
                .into_iter()
                .flat_map(|job| job.running.values())
            {
                os::signal_group(Pid::from_child(child), Signal::KILL);
            }
        }
    }

    fn reap(&mut self) {
        while let Some(pid) = os::any_ended_child() {
            if self.reap_worker(pid) {
                continue;
            }
            self.orphans.sweep();
            if os::any_ended_child() == Some(pid) {
                // A child that is no worker can hide ours from that query, so each worker is asked
                // about.
                for pid in self.workers.keys().copied().collect::<Vec<_>>() {
                    self.reap_worker(pid);
                }
                return;
            }
        }
    }

    /// Says whether `pid` was a worker that had ended.
    fn reap_worker(&mut self, pid: Pid) -> bool {
        let Ok(Some(ending)) = os::peek_ending(pid, WaitIdOptions::NOHANG) else {
            return false;
        };
        let Some((key, index)) = self.workers.remove(&pid) else {
            return false;
        };
        // Whatever the worker started ends with it.
        os::signal_group(pid, Signal::KILL);
        guardian::release_group(pid);
        self.gpus.retain(|_, owner| *owner != pid);
        if let Some(job) = self.jobs.get_mut(&key) {
            if let Some(mut child) = job.running.remove(&index) {
                let _ = child.wait();
            }
            let scratch = job.spawner.scratch(index);
            self.orphans.worker_ended(&scratch);
            self.orphans.sweep();
            remove_tree(&scratch);
            self.relay.tell(&job.reporter, News::Ended(index, ending));
        }
        self.finish_if_over(key);
        true
    }

    fn finish_if_over(&mut self, key: JobKey) {
        let over = |job: &Job| job.running.is_empty() && job.next_index == job.spawner.count;
        if self.jobs.get(&key).is_some_and(over)
            && let Some(job) = self.jobs.remove(&key)
        {
            // The job's files are gone before the client hears that it is over.
            drop(job.spawner);
            let state = if job.failure.is_some() {
                JobState::Failed
            } else {
                JobState::Done
            };
            self.relay.tell(
                &job.reporter,
                News::Status(state, job.failure.unwrap_or_default()),
            );
        }
    }
}
