//! One submitted job: gathers news from its directory and the scheduler, and reports it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::arrays::Arrays;
use super::folder::Mark;
use super::notifier::{JobNotifier, News};
use super::plan::Plan;
use super::scheduler::{Scheduler, State, TaskIndex};
use super::task::{Exit, NextStep, Task, Worker};
use crate::{Ending, JobState, Stream};

/// A job that still waits is looked at this long after its submission, in case it can never run.
const EARLY_LOOKS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];
/// Tasks have this long to end by themselves after their last worker.
const LINGER: Duration = Duration::from_secs(1);

/// What the scheduler is to cancel.
pub enum Cancel {
    Job,
    Tasks(Vec<u32>),
}

#[derive(PartialEq)]
enum Cancelling {
    No,
    Asked,
    Done,
}

pub struct Job {
    pub notifier: Arc<JobNotifier>,
    pub interval: Duration,
    /// `None` until the scheduler has accepted it.
    pub submitted: Option<(Arrays, Instant)>,
    /// Whether an answer from the scheduler is awaited.
    pub eager: bool,
    per_task: usize,
    tasks: Vec<Task>,
    workers: Vec<Worker>,
    asked: Option<Instant>,
    /// Why the last query failed, if it did.
    unknown: Option<String>,
    destroyed: bool,
    /// When it was destroyed, until the next scan.
    unscanned: Option<Instant>,
    /// Workers whose `kill` files have yet to be written.
    kills: Vec<u32>,
    /// Whether the `cancel` file has been written.
    barred: bool,
    cancelling: Cancelling,
    told: Option<(JobState, String)>,
    failure: Option<String>,
    changed: Instant,
    next_scan: Instant,
}

impl Job {
    pub fn new(plan: &Plan, notifier: Arc<JobNotifier>, now: Instant) -> Self {
        // A busy scheduler may take longer to answer than a worker has to connect.
        notifier.tell(News::Status(
            JobState::Pending,
            "submitting the job".to_owned(),
        ));
        Self {
            notifier,
            interval: plan.interval,
            submitted: None,
            eager: false,
            per_task: plan.resources.workers_per_job as usize,
            tasks: (0..plan.spec().tasks)
                .map(|_| Task::new(plan.hold_timeout))
                .collect(),
            workers: (0..plan.request.workers())
                .map(|_| Worker::default())
                .collect(),
            asked: None,
            unknown: None,
            destroyed: false,
            unscanned: None,
            kills: Vec::new(),
            barred: false,
            cancelling: Cancelling::No,
            told: None,
            failure: None,
            changed: now,
            next_scan: now,
        }
    }

    /// Whether a status query should cover it.
    pub fn is_watched(&self) -> bool {
        self.submitted.is_some() && !self.destroyed && self.workers.iter().any(|w| !w.reported)
    }

    pub fn hear(&mut self, answer: Result<Vec<Option<State>>, String>, now: Instant) {
        self.asked = Some(now);
        self.next_scan = now;
        self.unknown = answer.as_ref().err().cloned();
        for (task, state) in self.tasks.iter_mut().zip(answer.unwrap_or_default()) {
            task.hear(state, now);
        }
    }

    /// The tasks whose end would be news.
    pub fn open_tasks(&self) -> Vec<bool> {
        let workers = self.workers.chunks(self.per_task);
        workers.map(|own| own.iter().any(|w| !w.reported)).collect()
    }

    pub fn destroy(&mut self, now: Instant) {
        self.unscanned = Some(now);
        self.destroyed = true;
        (self.changed, self.next_scan) = (now, now);
        for worker in &mut self.workers {
            worker.killed.get_or_insert(now);
        }
    }

    pub fn kill(&mut self, index: u32, now: Instant) {
        if let Some(worker) = self.workers.get_mut(index as usize).filter(|w| !w.reported) {
            worker.killed.get_or_insert(now);
            (self.changed, self.next_scan) = (now, now);
            self.kills.push(index);
        }
    }

    pub fn accept(&mut self, submitted: Arrays, now: Instant) {
        self.submitted = Some((submitted, now));
        self.changed = now;
    }

    /// Ends a job that never reached the queue.
    pub fn reject(self, why: String) {
        for index in 0..self.workers.len() as u32 {
            self.notifier
                .tell(News::Ended(index, Ending::NotStarted(why.clone())));
        }
        let (state, text) = if self.destroyed {
            (JobState::Done, String::new())
        } else {
            (JobState::Failed, why)
        };
        self.notifier.tell(News::Status(state, text));
    }

    pub fn cancelled(&mut self, result: Result<(), String>, now: Instant) {
        self.cancelling = Cancelling::Done;
        self.next_scan = now;
        if let (Err(why), Some((job, _))) = (result, &self.submitted) {
            self.failure = Some(format!(
                "job {} could not be cancelled: {why}; it will start no worker, but cancel it \
                 yourself; {}",
                Vec::from_iter(job.all().iter().map(|it| &*it.id)).join(", "),
                self.notifier.folder.keep()
            ));
        }
    }

    /// Reads the job's news and acts on it. Of the engine's calls, only this touches the job's
    /// directory.
    pub fn advance(&mut self, scheduler: &dyn Scheduler, now: Instant) {
        let folder = &self.notifier.folder;
        // We may exit before a slow submission gives us an id to cancel.
        let is_unwanted = self.destroyed || self.cancelling != Cancelling::No;
        if is_unwanted && !std::mem::replace(&mut self.barred, true) {
            folder.order("cancel");
            folder.remove_secrets();
        }
        let Some((job, since)) = self.submitted.clone().filter(|_| now >= self.next_scan) else {
            return;
        };
        for index in self.kills.drain(..) {
            folder.order(&format!("kill.{index}"));
        }
        self.scan(now);
        let is_due = |look: &Duration| {
            since + *look <= now && self.asked.is_none_or(|asked| asked < since + *look)
        };
        self.eager = EARLY_LOOKS.iter().any(is_due)
            && self
                .tasks
                .iter()
                .any(|task| !task.started && !task.cancelled);
        let mut running = Vec::new();
        for task in 0..self.tasks.len() {
            self.settle(task, &job, scheduler, &mut running, now);
        }
        // Shared storage has other users too: look less often at a quiet or a large job.
        let pause =
            ((now - self.changed) / 20).max(Duration::from_millis(2) * running.len() as u32);
        self.next_scan = now + pause.clamp(Duration::from_millis(20), Duration::from_secs(1));
        if !running.is_empty() {
            self.notifier.tell(News::Follow(running));
        }
        self.tell_state(&job);
    }

    fn scan(&mut self, now: Instant) {
        // An end that is found right after the job was destroyed is not our doing, unless it looks
        // like that of a cancel.
        let before = (self.unscanned.take()).map(|time| time - Duration::from_nanos(1));
        for mark in self.notifier.folder.marks() {
            let is_new = match mark {
                Mark::Started { task } => (self.tasks.get_mut(task))
                    .is_some_and(|task| !std::mem::replace(&mut task.started, true)),
                Mark::Done { task, status } => {
                    (self.tasks.get_mut(task).filter(|task| task.done.is_none()))
                        .map(|task| (task.started, task.done) = (true, Some((status, now))))
                        .is_some()
                }
                Mark::Exit {
                    worker,
                    status,
                    cut,
                } => (self.workers.get_mut(worker).filter(|w| w.exit.is_none()))
                    .map(|worker| {
                        worker.exit = Some(Exit {
                            status,
                            cut,
                            seen: (before.filter(|_| !cut && !matches!(status, 137 | 143)))
                                .unwrap_or(now),
                        })
                    })
                    .is_some(),
            };
            if is_new {
                self.changed = now;
            }
        }
    }

    /// Reports those workers of a task whose ending is known, and adds the others to `running`.
    fn settle(
        &mut self,
        number: usize,
        arrays: &Arrays,
        scheduler: &dyn Scheduler,
        running: &mut Vec<u32>,
        now: Instant,
    ) {
        let first = number * self.per_task;
        let last = (first + self.per_task).min(self.workers.len());
        let (task, workers) = (&mut self.tasks[number], &mut self.workers[first..last]);
        if workers.iter().all(|worker| worker.reported) {
            return;
        }
        let folder = &self.notifier.folder;
        if task.started {
            let beat = folder.open(format!("beat.{number}"));
            task.note_beat(beat.map_or(0, |(_, length)| length), now);
        }
        let base = match scheduler.task_index() {
            TaskIndex::Variable { base, .. } => base as usize,
            TaskIndex::Claimed => 0,
        };
        let (job, place) = arrays.locate(number);
        let logs = ["log".to_owned(), format!("log.{}", place + base)];
        let log = || String::from_iter(logs.iter().map(|it| folder.tail(job.directory.join(it))));
        let alone = workers.iter().all(|worker| worker.exit.is_some());
        for (worker, index) in workers
            .iter_mut()
            .zip(first as u32..)
            .filter(|(w, _)| !w.reported)
        {
            let mut next_step = task.next_step(worker, alone, self.asked, now);
            if matches!(
                next_step,
                NextStep::Listen | NextStep::Ask | NextStep::Failed
            ) && task.verdict.is_none()
            {
                task.verdict = scheduler.verdict_in_log(&log());
                next_step = task.next_step(worker, alone, self.asked, now);
            }
            let ending = match next_step {
                NextStep::Wait | NextStep::Listen | NextStep::Ask => {
                    self.eager |= next_step == NextStep::Ask;
                    running.extend(task.started.then_some(index));
                    continue;
                }
                NextStep::Ended(ending) => ending,
                NextStep::Failed => {
                    let mut name = format!("job {}", job.id);
                    if job.tasks > 1 {
                        name += &format!(", task {}", place + base);
                    }
                    if let Some(host) = folder.tail(format!("host.{number}")).lines().next() {
                        name += &format!(" on {host}");
                    }
                    let ran =
                        worker.exit.is_some() || folder.open(format!("err.{index}")).is_some();
                    // After a worker's own failure, the job's logs would only bury its last words.
                    if worker.exit.is_none() || task.verdict.is_some() {
                        let logs = folder.tail(format!("task.{number}")) + &log();
                        self.notifier.tell(News::Say(index, Stream::Stderr, logs));
                    }
                    let ending = task.describe(worker, ran, &name, &folder.keep());
                    if !ran {
                        self.failure
                            .get_or_insert_with(|| format!("worker {index} {ending}"));
                    }
                    ending
                }
            };
            worker.reported = true;
            self.changed = now;
            self.notifier.tell(News::Ended(index, ending));
        }
    }

    fn tell_state(&mut self, arrays: &Arrays) {
        if !self.is_watched() || matches!(self.told, Some((JobState::Active, _))) {
            return;
        }
        let pending = self.tasks.iter().position(Task::is_pending);
        let id = &arrays.locate(pending.unwrap_or(0)).0.id;
        let news = match pending.map(|at| &self.tasks[at]) {
            None => (JobState::Active, format!("job {id}")),
            Some(task) => {
                let reason = match (&self.unknown, &task.state) {
                    (Some(why), _) => format!("its state is unknown, since {why}"),
                    (None, Some(State::Pending(reason))) if !reason.is_empty() => reason.clone(),
                    (None, Some(State::Running)) => {
                        "it has a node, which has yet to see its files in `job_directory`".into()
                    }
                    _ => crate::JUST_SUBMITTED.to_owned(),
                };
                (JobState::Pending, format!("job {id} is pending: {reason}"))
            }
        };
        if self.told.as_ref() != Some(&news) {
            self.told = Some(news.clone());
            self.notifier.tell(News::Status(news.0, news.1));
        }
    }

    /// Says what to cancel, from what is known already.
    pub fn choose_cancel(&mut self, scheduler: &dyn Scheduler, now: Instant) -> Option<Cancel> {
        let is_due = self.submitted.is_some() && now >= self.next_scan;
        if !is_due || self.cancelling != Cancelling::No || self.tasks.iter().all(Task::is_over) {
            return None;
        }
        let mut unwanted = Vec::new();
        let mut is_needed = false;
        let tasks = self
            .tasks
            .iter_mut()
            .zip(self.workers.chunks(self.per_task));
        for ((task, workers), number) in tasks.zip(0..).filter(|((task, _), _)| !task.is_over()) {
            let has_ended = |worker: &Worker| worker.exit.is_some();
            let is_ending = !task.useless && task.done.is_none() && workers.iter().all(has_ended);
            if !workers.iter().all(|w| w.reported || w.killed.is_some())
                || (is_ending && now - self.changed < LINGER)
            {
                is_needed = true;
            } else if !std::mem::replace(&mut task.cancelled, true) {
                unwanted.push(number);
            }
        }
        if !is_needed || (self.destroyed && !unwanted.is_empty()) {
            self.cancelling = Cancelling::Asked;
            return Some(Cancel::Job);
        }
        // The scheduler's numbers are not those that the tasks claimed.
        let can_tell = scheduler.task_index() != TaskIndex::Claimed;
        (can_tell && !unwanted.is_empty()).then_some(Cancel::Tasks(unwanted))
    }

    /// Reports the end if the job is over, and says whether it is.
    pub fn finish(&mut self) -> bool {
        let is_over = self.workers.iter().all(|worker| worker.reported)
            && match self.cancelling {
                Cancelling::No => self.tasks.iter().all(Task::is_over),
                Cancelling::Asked => false,
                Cancelling::Done => true,
            };
        if is_over {
            self.notifier.tell(match self.failure.take() {
                Some(why) => News::Status(JobState::Failed, why),
                None => News::Status(JobState::Done, String::new()),
            });
        }
        is_over
    }

    pub fn next_scan(&self) -> Option<Instant> {
        self.submitted.as_ref().map(|_| self.next_scan)
    }
}
