//! The thread that holds all jobs. It waits for neither the scheduler nor the client.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::arrays::Arrays;
use super::job::Job;
use super::notifier::JobNotifier;
use super::plan::Plan;
use super::rate_limit::RateLimit;
use super::scheduler::Scheduler;
use super::scheduler_threads::{Answer, SchedulerThreads};
use crate::server::jobs::JobKey;

/// The longest sleep while there are jobs.
const TICK: Duration = Duration::from_millis(100);
/// At a shutdown, the client has this long to take the last output before the files go.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

pub enum Instruction {
    Start(Box<Plan>, Arc<JobNotifier>),
    Destroy(JobKey),
    Kill(JobKey, u32),
    ShutDown,
    Submitted(JobKey, Result<Arrays, String>),
    Answered(Vec<JobKey>, Answer),
    Cancelled(Vec<JobKey>, Result<(), String>),
}

pub struct Engine {
    scheduler: Arc<dyn Scheduler>,
    threads: SchedulerThreads,
    jobs: BTreeMap<JobKey, Job>,
    /// For each job that waits to be submitted, the flag that withdraws it.
    unsubmitted: HashMap<JobKey, Arc<AtomicBool>>,
    /// Jobs that are over, as long as the notifier has news of them.
    leaving: Vec<Weak<JobNotifier>>,
    rate_limit: RateLimit,
    asking: bool,
    ending: bool,
}

impl Engine {
    pub fn new(scheduler: Arc<dyn Scheduler>, threads: SchedulerThreads) -> Self {
        Self {
            scheduler,
            threads,
            jobs: BTreeMap::new(),
            unsubmitted: HashMap::new(),
            leaving: Vec::new(),
            rate_limit: RateLimit::new(Instant::now()),
            asking: false,
            ending: false,
        }
    }

    pub fn run(mut self, orders: &Receiver<Instruction>) {
        while !(self.ending && self.jobs.is_empty()) {
            let patience = match self.jobs.values().filter_map(Job::next_scan).min() {
                Some(time) => time.saturating_duration_since(Instant::now()).min(TICK),
                None => Duration::MAX,
            };
            for order in orders
                .recv_timeout(patience)
                .into_iter()
                .chain(orders.try_iter())
            {
                self.obey(order, Instant::now());
            }
            self.advance(Instant::now());
            self.ask(Instant::now());
        }
        let deadline = Instant::now() + LAST_OUTPUT;
        for notifier in &self.leaving {
            while notifier.strong_count() > 0 && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
            notifier
                .upgrade()
                .inspect(|notifier| notifier.folder.close());
        }
    }

    fn obey(&mut self, order: Instruction, now: Instant) {
        match order {
            Instruction::Start(plan, notifier) => {
                let key = notifier.reporter.key();
                self.jobs
                    .insert(key, Job::new(&plan, notifier.clone(), now));
                let withdrawn = self.unsubmitted.entry(key).or_default().clone();
                let _ = self.threads.submit.send((plan, notifier, withdrawn));
            }
            Instruction::Destroy(key) => {
                if let Some(withdrawn) = self.unsubmitted.get(&key) {
                    withdrawn.store(true, Ordering::Release);
                }
                self.jobs.entry(key).and_modify(|job| job.destroy(now));
            }
            Instruction::Kill(key, index) => {
                self.jobs.entry(key).and_modify(|job| job.kill(index, now));
            }
            Instruction::ShutDown => {
                self.ending = true;
                for key in self.jobs.keys().copied().collect::<Vec<_>>() {
                    self.obey(Instruction::Destroy(key), now);
                }
            }
            Instruction::Submitted(key, Ok(submitted)) => {
                if !self.jobs.values().any(Job::is_watched) {
                    self.rate_limit.rest(now);
                }
                self.unsubmitted.remove(&key);
                self.jobs
                    .entry(key)
                    .and_modify(|job| job.accept(submitted, now));
            }
            Instruction::Submitted(key, Err(why)) => {
                self.unsubmitted.remove(&key);
                if let Some(job) = self.jobs.remove(&key) {
                    self.leaving.push(Arc::downgrade(&job.notifier));
                    job.reject(why);
                }
            }
            Instruction::Answered(keys, answer) => {
                self.asking = false;
                self.rate_limit.rest(now);
                let mut answer = answer.map(Vec::into_iter);
                for key in keys {
                    let states = answer.as_mut().map(|jobs| jobs.next().unwrap_or_default());
                    let states = states.map_err(|why| why.clone());
                    self.jobs.entry(key).and_modify(|job| job.hear(states, now));
                }
            }
            Instruction::Cancelled(keys, result) => {
                for key in keys {
                    (self.jobs.entry(key)).and_modify(|job| job.cancelled(result.clone(), now));
                }
            }
        }
    }

    fn advance(&mut self, now: Instant) {
        // Cancels come first, since the storage of a job's directory may hang.
        let cancels = self.jobs.iter_mut().filter_map(|(key, job)| {
            let what = job.choose_cancel(&*self.scheduler, now)?;
            Some((*key, job.submitted.clone()?.0, what))
        });
        let cancels: Vec<_> = cancels.collect();
        if !cancels.is_empty() {
            let _ = self.threads.cancel.send(cancels);
        }
        self.leaving.retain(|notifier| notifier.strong_count() > 0);
        self.jobs.retain(|_, job| {
            job.advance(&*self.scheduler, now);
            let is_over = job.finish();
            self.leaving
                .extend(is_over.then(|| Arc::downgrade(&job.notifier)));
            !is_over
        });
    }

    fn ask(&mut self, now: Instant) {
        let watched = || self.jobs.iter().filter(|(_, job)| job.is_watched());
        let Some(interval) = watched().map(|(_, job)| job.interval).min() else {
            return;
        };
        if !self.asking
            && (self.rate_limit).allows(now, interval, watched().any(|(_, job)| job.eager))
        {
            let query = watched()
                .filter_map(|(key, job)| Some((*key, job.submitted.clone()?.0, job.open_tasks())));
            self.asking = self.threads.ask.send(query.collect()).is_ok();
        }
    }
}
