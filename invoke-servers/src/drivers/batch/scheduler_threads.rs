//! The three threads that wait for the scheduler, so that a slow command of one kind holds up
//! neither the others nor the engine.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use super::arrays::Arrays;
use super::engine::Instruction;
use super::job::Cancel;
use super::notifier::JobNotifier;
use super::plan::Plan;
use super::runner::Runner;
use super::scheduler::{Report, Scheduler, State, Submitted};
use crate::server::jobs::JobKey;
use crate::spawn_thread;

/// The limit is long, since a submission that is cut off may leave a job whose id nobody knows.
pub const SUBMIT: Runner = Runner {
    limit: Duration::from_secs(300),
};
pub const ASK: Runner = Runner {
    limit: Duration::from_secs(60),
};
pub const CANCEL: Runner = Runner {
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
pub type Query = Vec<(JobKey, Arrays, Vec<bool>)>;
/// For each job of the query, the state of each task.
pub type Answer = Result<Vec<Vec<Option<State>>>, String>;
pub type Cancels = Vec<(JobKey, Arrays, Cancel)>;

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
    let mut largest = u32::MAX;
    for (plan, notifier, withdrawn) in inbox {
        let folder = &notifier.folder;
        let result = plan.submit(scheduler, folder, &withdrawn, &mut largest, &SUBMIT);
        let _ = engine.send(Instruction::Submitted(notifier.reporter.key(), result));
    }
}

fn ask(scheduler: &dyn Scheduler, inbox: &Receiver<Query>, engine: &Sender<Instruction>) {
    for query in inbox {
        let (mut jobs, mut open) = (Vec::new(), Vec::new());
        for (_, arrays, tasks) in &query {
            jobs.extend_from_slice(arrays.all());
            open.extend(tasks.chunks(arrays.all()[0].tasks as usize));
        }
        let answer = scheduler.status(&jobs, &ASK).map(|reports| {
            let mut states = sort(&jobs, reports);
            let lacks = |at: &usize| {
                let mut tasks = open[*at].iter().zip(&states[*at]);
                tasks.any(|(open, state)| *open && state.is_none())
            };
            let lacking = Vec::from_iter((0..jobs.len()).filter(lacks).map(|at| jobs[at].clone()));
            if !lacking.is_empty() {
                let found = sort(&jobs, scheduler.post_mortem(&lacking, &ASK));
                for (state, found) in states.iter_mut().flatten().zip(found.into_iter().flatten()) {
                    *state = state.take().or(found);
                }
            }
            if scheduler.makes_tasks_late() {
                states.iter_mut().for_each(|tasks| mark_unmade(tasks));
            }
            let mut states = states.into_iter();
            let of_job = |(_, arrays, _): &(_, Arrays, _)| {
                Vec::from_iter(states.by_ref().take(arrays.all().len()).flatten())
            };
            query.iter().map(of_job).collect()
        });
        let keys = query.into_iter().map(|(key, ..)| key).collect();
        let _ = engine.send(Instruction::Answered(keys, answer));
    }
}

/// While some of an array is in the queue, the tasks after the last known one are still to come.
fn mark_unmade(tasks: &mut [Option<State>]) {
    let is_queued = |state: &State| !matches!(state, State::Ended(_));
    if tasks.iter().flatten().any(is_queued) {
        let unknown = tasks.iter_mut().rev().take_while(|state| state.is_none());
        unknown.for_each(|state| *state = Some(State::Unmade));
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
        let mut parts: HashMap<String, (Submitted, Vec<u32>)> = HashMap::new();
        for (key, arrays, what) in first.into_iter().chain(inbox.try_iter().flatten()) {
            match what {
                Cancel::Job => {
                    keys.push(key);
                    jobs.extend_from_slice(arrays.all());
                }
                Cancel::Tasks(tasks) => {
                    for (array, task) in tasks.iter().map(|&task| arrays.locate(task as usize)) {
                        let part = parts.entry(array.id.clone());
                        let (_, tasks) = part.or_insert_with(|| (array.clone(), Vec::new()));
                        tasks.push(task as u32);
                    }
                }
            }
        }
        let mut outcome = Ok(());
        for jobs in jobs.chunks(MAX_CANCELS) {
            let mut result = Ok(());
            for pause in PAUSES {
                std::thread::sleep(pause);
                result = scheduler.cancel(jobs, &CANCEL);
                if result.is_ok() {
                    break;
                }
            }
            outcome = outcome.and(result);
            jobs.iter().for_each(|job| drop(parts.remove(&job.id)));
        }
        let _ = engine.send(Instruction::Cancelled(keys, outcome));
        for (job, tasks) in parts.values() {
            for tasks in tasks.chunks(MAX_CANCELS) {
                // The tasks find the order in their directory too, and the job's end cancels them.
                let _ = scheduler.cancel_tasks(job, tasks, &CANCEL);
            }
        }
    }
}
