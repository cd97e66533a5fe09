//! A job as one array of tasks or, beyond the largest that the site takes, as several.

use super::folder::Folder;
use super::runner::Runner;
use super::scheduler::{LAST_LINE, Scheduler, Spec, Submitted, await_and_run};

/// What the schedulers say, in lower case, when they refuse an array for its size: Slurm and both
/// kinds of PBS, Grid Engine, and HTCondor.
const TOO_LARGE: [&str; 3] = ["array", "a job with more than", "max_jobs_per_submission"];

/// A job's submissions, in the order of their tasks. All but the last have the same size.
#[derive(Clone)]
pub struct Arrays(Vec<Submitted>);

impl Arrays {
    /// Submits the tasks of `whole`, in arrays of at most `largest`. That is lowered until the
    /// scheduler takes one. After a failure nothing stays in the queue.
    pub fn submit(
        scheduler: &dyn Scheduler,
        whole: &Spec<'_>,
        largest: &mut u32,
        runner: &Runner,
        is_wanted: &dyn Fn() -> Result<(), String>,
    ) -> Result<Self, String> {
        let (mut accepted, mut first) = (Vec::new(), 0);
        while first < whole.tasks {
            let tasks = (*largest).min(whole.tasks - first);
            match submit_one(scheduler, whole, first..first + tasks, runner, is_wanted) {
                Ok(array) => {
                    accepted.push(array);
                    first += tasks;
                }
                Err(why) if first == 0 && tasks > 1 && is_too_large(&why, whole) => {
                    *largest = tasks.div_ceil(2);
                }
                Err(why) => {
                    // Should this fail, the tasks find their secret gone and start no worker.
                    if !accepted.is_empty() {
                        let _ = scheduler.cancel(&accepted, runner);
                    }
                    return Err(why);
                }
            }
        }
        Ok(Self(accepted))
    }

    pub fn all(&self) -> &[Submitted] {
        &self.0
    }

    /// The array that has one of the job's tasks, and the task's number in it.
    pub fn locate(&self, task: usize) -> (&Submitted, usize) {
        let size = self.0[0].tasks as usize;
        (&self.0[task / size], task % size)
    }
}

fn is_too_large(why: &str, spec: &Spec<'_>) -> bool {
    let why = why.replace(&*spec.directory.to_string_lossy(), "");
    let why = why.replace(spec.name, "").to_lowercase();
    TOO_LARGE.iter().any(|words| why.contains(words))
}

/// A later array has a directory of its own for its logs, with a body that tells the job's own body
/// where its tasks begin.
fn submit_one(
    scheduler: &dyn Scheduler,
    whole: &Spec<'_>,
    tasks: std::ops::Range<u32>,
    runner: &Runner,
    is_wanted: &dyn Fn() -> Result<(), String>,
) -> Result<Submitted, String> {
    let directory = match tasks.start {
        0 => whole.directory.to_owned(),
        first => whole.directory.join(format!("from-{first}")),
    };
    let (folder, body) = (Folder::new(directory.clone()), directory.join("body"));
    if tasks.start > 0 {
        let (first, run) = (tasks.start, await_and_run(whole.body, ""));
        let text = format!("#!/bin/sh\nexport NINF_FIRST_TASK={first}\n{run}{LAST_LINE}\n");
        folder.create()?;
        folder.write("body", text.as_bytes(), 0o700)?;
    }
    let spec = Spec {
        tasks: tasks.end - tasks.start,
        directory: &directory,
        body: &body,
        ..*whole
    };
    let submission = scheduler.submission(&spec)?;
    folder.write("submission", submission.text.as_bytes(), 0o700)?;
    // A withdrawal after this finds the files, and bars the job through them.
    is_wanted()?;
    Ok(Submitted {
        id: scheduler.submit(&spec, &submission, runner)?,
        tasks: spec.tasks,
        directory,
    })
}
