//! What a pool is doing. A status has a bounded size, however many workers and tasks there are.

mod graph;
mod socket;
mod survey;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(super) use self::graph::EndedTasks;
pub use self::graph::{Stage, TaskStatus};
pub(crate) use self::socket::AttachedPools;
pub(super) use self::socket::StatusSocket;
use crate::client::worker_call::Outcome;
use crate::marshal::split_raised;
use crate::{Result, Routine};

/// A status lists this many workers at most, and as many jobs and reasons for waiting.
const MOST_LISTED: usize = 64;
const MOST_FAILURES: usize = 10;
const MOST_LOSSES: usize = 5;
/// Texts are cut to so many bytes.
const LONGEST_LINE: usize = 300;
const LONGEST_ERROR: usize = 2000;

/// A service can fail a task and still return its results. It then puts the error's text in an OUT
/// array of bytes with this name, and a status counts the task as failed.
pub const FAILURE: &str = "ninf failure";

/// How a run or an agent is getting on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Status {
    /// A run's id, an agent's URL, or `pid N` for a program's own pool.
    pub id: String,
    /// Its state.
    pub state: State,
    /// Why it is paused, queued or has failed.
    pub reason: String,
    /// The routine that it runs, or an agent's programs.
    pub work: String,
    /// The sites of its workers.
    pub site: String,
    /// The number of its tasks, if that is known.
    pub tasks: Option<u64>,
    /// The tasks that have ended, with or without an error.
    pub done: u64,
    /// The tasks that have ended with an error.
    pub failed: u64,
    /// The tasks that its program has cancelled or given up. They are not among those done.
    pub cancelled: u64,
    /// The time that the other tasks will take at the rate so far.
    pub seconds_left: Option<u64>,
    /// The size of its folder on the site.
    pub bytes: u64,
    /// The number of its workers that have started.
    pub started: usize,
    /// The first of those workers, each with what it is doing.
    pub workers: Vec<String>,
    /// What the other workers wait for, with the number that wait for each.
    pub waiting: BTreeMap<String, usize>,
    /// Its workers on each site.
    pub sites: Vec<SiteStatus>,
    /// The first of the batch jobs whose workers have started.
    pub jobs: Vec<JobStatus>,
    /// The errors of the first and the last tasks that have failed.
    pub failures: Vec<String>,
    /// Why the last workers or processes were lost, or could not start.
    pub losses: Vec<String>,
    /// The calls with data handles that run, those that come next and those that ended last.
    pub graph: Vec<TaskStatus>,
    /// The last lines that workers have printed.
    pub output: Vec<String>,
    /// The host of the process that drives it.
    pub host: String,
    /// That process's id.
    pub pid: u32,
}

/// The numbers of a pool's workers on one site.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SiteStatus {
    /// The site's name.
    pub name: String,
    /// The workers that have a task.
    pub busy: usize,
    /// The workers that have started, and have no task.
    pub idle: usize,
    /// The workers that are starting, or wait in a queue.
    pub waiting: usize,
    /// The workers that have been lost so far.
    pub lost: u64,
}

/// A batch job whose workers have started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct JobStatus {
    /// The name of its site.
    pub site: String,
    /// The scheduler's id for it.
    pub id: String,
    /// The number of its workers that have started.
    pub workers: usize,
    /// What is left of its walltime, if it has one.
    pub minutes_left: Option<u64>,
}

/// The stage of a run or an agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// Its agent's own job waits in the queue.
    Queued,
    /// It works, or waits for workers.
    #[default]
    Running,
    /// It waits for a fault to pass, such as a full disk.
    Paused,
    /// All of its tasks have ended.
    Finished,
    /// The user has ended it.
    Cancelled,
    /// Its agent has given up. Waiting for the run tries again.
    Failed,
    /// A named agent has had no client for a while. The next one starts it again.
    Idle,
}

impl State {
    /// Whether it has no agent, and needs none.
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Paused)
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Status {
    /// The object that `ninf status --json` prints for it.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Counts a task that has ended, with its error if it has one.
    pub(crate) fn count(&mut self, failure: Option<String>) {
        self.done += 1;
        if let Some(failure) = failure {
            self.failed += 1;
            // The first failures often explain the rest, and the last ones are the news.
            if self.failures.len() == MOST_FAILURES {
                self.failures.remove(MOST_FAILURES / 2);
            }
            self.failures.push(cut_error(&failure));
        }
    }

    pub(crate) fn note_loss(&mut self, text: &str) {
        let text = cut_error(text);
        self.losses.retain(|it| *it != text);
        if self.losses.len() == MOST_LOSSES {
            self.losses.remove(0);
        }
        self.losses.push(text);
    }

    /// Adds the workers of one of an agent's pools.
    pub(crate) fn add_workers(&mut self, pool: Self) {
        (self.started, self.output) = (self.started + pool.started, pool.output);
        self.workers.extend(pool.workers);
        self.workers.truncate(MOST_LISTED);
        self.jobs.extend(pool.jobs);
        self.jobs.truncate(MOST_LISTED);
        pool.losses.iter().for_each(|it| self.note_loss(it));
        for (why, count) in pool.waiting {
            *self.waiting.entry(why).or_default() += count;
        }
        for site in pool.sites {
            match self.sites.iter_mut().find(|it| it.name == site.name) {
                None => self.sites.push(site),
                Some(sum) => {
                    (sum.busy, sum.idle) = (sum.busy + site.busy, sum.idle + site.idle);
                    (sum.waiting, sum.lost) = (sum.waiting + site.waiting, sum.lost + site.lost);
                }
            }
        }
    }

    /// Sets the time left, given that `count` tasks have taken `time`.
    pub(crate) fn forecast(&mut self, count: u64, time: Duration) {
        let left = (self.tasks.filter(|_| count > 0))
            .map(|it| it.saturating_sub(self.done + self.cancelled));
        self.seconds_left = left.map(|it| (time.as_secs_f64() * it as f64 / count as f64) as u64);
    }
}

fn cut(text: &str) -> String {
    cut_to(text, LONGEST_LINE)
}

/// An error starts with its cause and ends with the routine's last words, so it loses its middle.
fn cut_error(text: &str) -> String {
    const GAP: &str = " … ";
    if text.len() <= LONGEST_ERROR {
        return cut_to(text, LONGEST_ERROR);
    }
    let half = (LONGEST_ERROR - GAP.len()) / 2;
    let end = &text[text.ceil_char_boundary(text.len() - half)..];
    cut_to(text, half) + GAP + &cut_to(end, half)
}

/// The start of a text, with no character that would act on a terminal.
pub(crate) fn cut_to(text: &str, bytes: usize) -> String {
    let start = &text[..text.floor_char_boundary(bytes)];
    start.replace(|it: char| it.is_control() && it != '\n', " ")
}

/// The text of a call's error, if it has one.
pub(crate) fn failure_of(outcome: &Result<Outcome>) -> Option<impl FnOnce() -> String> {
    (!matches!(outcome, Ok(Outcome::Returned(_)))).then_some(move || match outcome {
        Ok(Outcome::Bytes(raised, _)) => split_raised(raised.bytes()).0.into_owned(),
        outcome => outcome
            .as_ref()
            .err()
            .map(ToString::to_string)
            .unwrap_or_default(),
    })
}

/// The position of a routine's [`FAILURE`], if it has one.
pub(crate) fn failure_position(routine: &Routine) -> Option<usize> {
    (routine.method().params.iter()).position(|it| it.name == FAILURE)
}

/// As `failure_of`, and also for a task that has failed with results.
pub(crate) fn failure_of_task(routine: &Routine, outcome: &Result<Outcome>) -> Option<String> {
    let Ok(Outcome::Returned(values)) = outcome else {
        return failure_of(outcome).map(|text| text());
    };
    let text = values.get(failure_position(routine)?)?.as_bytes();
    (!text.is_empty()).then(|| format!("{routine}: {}", String::from_utf8_lossy(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_and_the_last_failures_keep_their_starts_and_ends() {
        let mut status = Status::default();
        for task in 0..100 {
            status.count(Some(format!("{task}: {} last words", "é".repeat(5000))));
        }
        let task = |it: &String| it.split_once(':').unwrap().0.parse::<u32>().unwrap();
        let tasks = Vec::from_iter(status.failures.iter().map(task));
        assert_eq!(tasks, [0, 1, 2, 3, 4, 95, 96, 97, 98, 99]);
        let is_cut = |it: &String| it.len() <= LONGEST_ERROR && it.ends_with("é last words");
        assert!(status.failures.iter().all(is_cut));
    }
}
