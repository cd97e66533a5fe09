//! What differs between batch systems, and the types in which the engine talks to them.

use std::ffi::OsString;
use std::path::Path;

use super::resources::Resources;
use super::runner::{Invocation, Runner};
use crate::Ending;

/// A batch system. The engine submits on one thread, asks on another and cancels on a third, and
/// decides how often. Tasks count from 0 in all these types, whatever the system's own base.
pub trait Scheduler: Send + Sync {
    /// How the body of a task learns which one it is.
    fn task_index(&self) -> TaskIndex;

    /// Writes the submission, with no I/O. A resource that the system lacks is an error: see
    /// [`Resources::refuse`].
    fn submission(&self, spec: &Spec<'_>) -> Result<Submission, String>;

    /// Gives the job's id, or the system's own words. The submission's file has been written.
    fn submit(
        &self,
        spec: &Spec<'_>,
        submission: &Submission,
        runner: &Runner,
    ) -> Result<String, String>;

    /// One query for all of `jobs`. A task that no report covers is absent, and of several reports
    /// the last counts. An error means that nothing is known, so "no such job" is not one.
    fn status(&self, jobs: &[Submitted], runner: &Runner) -> Result<Vec<Report>, String>;

    /// Asks the accounts about jobs with tasks that [`status`](Self::status) no longer lists.
    fn post_mortem(&self, _jobs: &[Submitted], _runner: &Runner) -> Vec<Report> {
        Vec::new()
    }

    /// Cancels whole jobs, in as few commands as possible. One that has ended is not an error.
    fn cancel(&self, jobs: &[Submitted], runner: &Runner) -> Result<(), String>;

    /// Cancels some tasks of a job. A system that cannot does nothing: the body of a task also
    /// looks for the engine's order in the job's directory.
    fn cancel_tasks(&self, _job: &Submitted, _tasks: &[u32], _: &Runner) -> Result<(), String> {
        Ok(())
    }

    /// Whether it may make an array's tasks one by one, in order, as earlier ones leave the queue.
    fn makes_tasks_late(&self) -> bool {
        false
    }

    /// How a task starts its workers across its nodes. With `None` it forks them all itself.
    fn spread(&self, _resources: &Resources) -> Option<Spread> {
        None
    }

    /// The verdict, if the system wrote one at the end of a task's log. That saves a query.
    fn verdict_in_log(&self, _log: &str) -> Option<Verdict> {
        None
    }

    /// Shell arithmetic for the CPUs of each worker, where the resources do not say and the usual
    /// rule is wrong: that divides the task's CPUs on a node among its workers there.
    fn share(&self, _spec: &Spec<'_>) -> Option<String> {
        None
    }

    /// A shell expression for the allocation's end in seconds since the epoch, or for nothing.
    /// Without one, the walltime counts from the start of the task.
    fn deadline(&self) -> Option<&'static str> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskIndex {
    /// The index is in this variable, counted from `base`. Without a number there, it is the first.
    Variable { name: &'static str, base: u32 },
    /// The system does not tell, so each task takes the first number that is free.
    Claimed,
}

/// A command that runs the words after it once for each worker of a task.
pub struct Spread {
    /// Shell text, in which `$ninf_workers` is the number of those workers.
    pub command: String,
    /// The variable in which each finds its place among them, from 0.
    pub rank: &'static str,
}

/// What to submit: `tasks` runs of `/bin/sh BODY`.
pub struct Spec<'a> {
    /// A job name of letters, digits, `_` and `-`, which starts with a letter.
    pub name: &'a str,
    /// There is at least one task. Each has `resources.workers_per_job` workers, or the last fewer.
    pub tasks: u32,
    pub resources: &'a Resources,
    /// The job's own directory: absolute, and only of letters, digits and `/._-+@`, so it needs no
    /// quoting. The system should send both streams of a task to `log.N` there, where N counts
    /// from the base of [`TaskIndex`]; or those of all tasks to `log`.
    pub directory: &'a Path,
    /// An executable `#!/bin/sh` script in that directory. It needs no arguments, variables (but
    /// the index) or working directory, and exits with 0 or 1 only.
    pub body: &'a Path,
}

impl Spec<'_> {
    /// Where the engine writes [`Submission::text`].
    pub fn file(&self) -> std::path::PathBuf {
        self.directory.join("submission")
    }

    /// The last lines of a job script: they wait for the body to show on this node, and run it.
    pub fn run_body(&self) -> String {
        await_and_run(self.body, "")
    }
}

/// Each of a job's scripts ends with this line, since a node may at first see only its beginning.
pub const LAST_LINE: &str = "ninf_is_whole=true";

/// Shell lines that wait for all of one of a job's scripts to show on this node, and become it.
pub fn await_and_run(script: &Path, arguments: &str) -> String {
    let script = script.display();
    format!(
        "tries=0\n\
         until tail -n 1 {script} 2>/dev/null | grep -qx {LAST_LINE}; do\n    \
             if [ $((tries += 1)) -gt 60 ]; then\n        \
                 echo \"ninf: $(uname -n) cannot see {script}; set job_directory to shared storage\" >&2\n        \
                 exit 1\n    \
             fi\n    \
             sleep 1\n\
         done\n\
         exec /bin/sh {script}{arguments}\n"
    )
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Submission {
    /// The job script or description, for [`Spec::file`] and for a dry run.
    pub text: String,
    /// What submits it, unless a library does.
    pub command: Option<Invocation>,
}

impl Submission {
    /// Runs the command, and gives its standard output or the system's words.
    pub fn run(&self, runner: &Runner) -> Result<String, String> {
        let command = self.command.as_ref().ok_or("there is nothing to run")?;
        runner.run(command)?.success()
    }
}

/// A job that the system has accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Submitted {
    /// The id that [`Scheduler::submit`] gave. Users see it.
    pub id: String,
    pub tasks: u32,
    pub directory: std::path::PathBuf,
}

/// What the system says of a task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// A [`Submitted::id`]. Reports of other jobs are ignored.
    pub id: String,
    /// The task's number, or `None` for all the job's tasks.
    pub task: Option<u32>,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// It is waiting, for this reason.
    Pending(String),
    /// It is not listed, but may be yet to be made: see [`Scheduler::makes_tasks_late`].
    Unmade,
    /// It is running, suspended or being cleared away.
    Running,
    /// It seems that it will not run unless somebody steps in: held, in an error state, or
    /// impossible. The engine cancels it if that lasts.
    Stuck(String),
    Ended(End),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct End {
    /// The system's own word for the state, such as `TIMEOUT`, with any reason.
    pub state: String,
    /// How the task's body ended.
    pub exit: Option<Ending>,
    pub verdict: Option<Verdict>,
}

/// Why the system ended a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    TimeLimit,
    Memory,
    Cancelled,
    Preempted,
    NodeFailure,
}

/// Makes any bytes one word of a POSIX shell.
pub fn quote(text: impl Into<OsString>) -> Vec<u8> {
    let mut quoted = vec![b'\''];
    for byte in text.into().into_encoded_bytes() {
        match byte {
            b'\'' => quoted.extend(br"'\''"),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'\'');
    quoted
}
