//! The three threads that wait for the scheduler, so that a slow command of one kind holds up
//! neither the others nor the engine.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use super::engine::Instruction;
use super::job::Cancel;
use super::notifier::JobNotifier;
use super::plan::Plan;
use super::runner::Runner;
use super::scheduler::{Report, Scheduler, State, Submitted};
use crate::server::jobs::JobKey;
use crate::spawn_thread;

/// The limit is long, since a submission that is cut off may leave a job whose id nobody knows.
const SUBMIT: Runner = Runner {
    limit: Duration::from_secs(300),
};
const ASK: Runner = Runner {
    limit: Duration::from_secs(60),
};
const CANCEL: Runner = Runner {
    limit: Duration::from_secs(30),
};
/// The pause before each attempt to cancel.
const PAUSES: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(500),
    Duration::from_secs(2),
];
/// The most jobs or tasks in one command line.
const MAX_CANCELS: usize = 1000;

/// A job to submit, with a flag that withdraws it.
pub type Submit = (Box<Plan>, Arc<JobNotifier>, Arc<AtomicBool>);
/// For each job, which of its tasks matter.
pub type Query = Vec<(JobKey, Submitted, Vec<bool>)>;
/// For each job of the query, the state of each task.
pub type Answer = Result<Vec<Vec<Option<State>>>, String>;
pub type Cancels = Vec<(JobKey, Submitted, Cancel)>;

pub struct SchedulerThreads {
    pub submit: Sender<Submit>,
    pub ask: Sender<Query>,
    pub cancel: Sender<Cancels>,
}

impl SchedulerThreads {
    pub fn start(scheduler: &Arc<dyn Scheduler>, engine: &Sender<Instruction>) -> io::Result<Self> {
        fn start<T: Send + 'static>(
            name: &str,
            (scheduler, engine): (Arc<dyn Scheduler>, Sender<Instruction>),
            work: fn(&dyn Scheduler, &Receiver<T>, &Sender<Instruction>),
        ) -> io::Result<Sender<T>> {
            let (sender, inbox) = mpsc::channel();
            spawn_thread(name, move || work(&*scheduler, &inbox, &engine))?;
            Ok(sender)
        }
        let shared = || (scheduler.clone(), engine.clone());
        Ok(Self {
            submit: start("ninf-submit", shared(), submit)?,
            ask: start("ninf-status", shared(), ask)?,
            cancel: start("ninf-cancel", shared(), cancel)?,
        })
    }
}

fn submit(scheduler: &dyn Scheduler, inbox: &Receiver<Submit>, engine: &Sender<Instruction>) {
    for (plan, notifier, withdrawn) in inbox {
        let result = plan.submit(scheduler, &notifier.folder, &withdrawn, &SUBMIT);
        let _ = engine.send(Instruction::Submitted(notifier.reporter.key(), result));
    }
}

fn ask(scheduler: &dyn Scheduler, inbox: &Receiver<Query>, engine: &Sender<Instruction>) {
    for query in inbox {
        let jobs: Vec<_> = query.iter().map(|(_, job, _)| job.clone()).collect();
        let answer = scheduler.status(&jobs, &ASK).map(|reports| {
            let mut states = sort(&jobs, reports);
            let lacking = query.iter().zip(&states).filter(|((_, _, open), states)| {
                open.iter()
                    .zip(*states)
                    .any(|(open, state)| *open && state.is_none())
            });
            let lacking: Vec<_> = lacking.map(|((_, job, _), _)| job.clone()).collect();
            if !lacking.is_empty() {
                let found = sort(&jobs, scheduler.post_mortem(&lacking, &ASK));
                for (state, found) in states.iter_mut().flatten().zip(found.into_iter().flatten()) {
                    *state = state.take().or(found);
                }
            }
            states
        });
        let keys = query.into_iter().map(|(key, ..)| key).collect();
        let _ = engine.send(Instruction::Answered(keys, answer));
    }
}

fn sort(jobs: &[Submitted], reports: Vec<Report>) -> Vec<Vec<Option<State>>> {
    let places: HashMap<_, _> = jobs.iter().map(|job| job.id.as_str()).zip(0..).collect();
    let mut states: Vec<_> = jobs
        .iter()
        .map(|job| vec![None; job.tasks as usize])
        .collect();
    for Report { id, task, state } in reports {
        let Some(tasks) = places
            .get(id.as_str())
            .map(|place: &usize| &mut states[*place])
        else {
            continue;
        };
        match task.map(|task| tasks.get_mut(task as usize)) {
            None => tasks.fill(Some(state)),
            Some(Some(slot)) => *slot = Some(state),
            Some(None) => {}
        }
    }
    states
}

fn cancel(scheduler: &dyn Scheduler, inbox: &Receiver<Cancels>, engine: &Sender<Instruction>) {
    while let Ok(first) = inbox.recv() {
        let (mut keys, mut jobs) = (Vec::new(), Vec::new());
        let mut parts: HashMap<JobKey, (Submitted, Vec<u32>)> = HashMap::new();
        for (key, job, what) in first.into_iter().chain(inbox.try_iter().flatten()) {
            match what {
                Cancel::Job => {
                    parts.remove(&key);
                    keys.push(key);
                    jobs.push(job);
                }
                Cancel::Tasks(tasks) => parts
                    .entry(key)
                    .or_insert((job, Vec::new()))
                    .1
                    .extend(tasks),
            }
        }
        for (keys, jobs) in keys.chunks(MAX_CANCELS).zip(jobs.chunks(MAX_CANCELS)) {
            let mut result = Ok(());
            for pause in PAUSES {
                std::thread::sleep(pause);
                result = scheduler.cancel(jobs, &CANCEL);
                if result.is_ok() {
                    break;
                }
            }
            let _ = engine.send(Instruction::Cancelled(keys.to_vec(), result));
        }
        for (job, tasks) in parts.values() {
            for tasks in tasks.chunks(MAX_CANCELS) {
                // The tasks find the order in their directory too, and the job's end cancels them.
                let _ = scheduler.cancel_tasks(job, tasks, &CANCEL);
            }
        }
    }
}
