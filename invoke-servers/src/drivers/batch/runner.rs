//! Runs a batch system's commands, within limits.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::process::{Pid, Signal, WaitIdOptions};

use crate::error::explain;
use crate::{ENV_SECRET, Ending, os};

/// The most bytes read from each stream. That is a status line of 250 bytes for each of a million
/// tasks.
const MAX_OUTPUT: usize = 256 << 20;
/// The most of a command's error output that a message quotes.
const MAX_WORDS: usize = 2000;

/// Variables that hold words to run in place of a scheduler's commands, each with those commands.
pub const COMMAND_VARIABLES: [(&str, [&str; 3]); 3] = [
    ("NINF_SUBMIT_COMMAND", ["qsub", "sbatch", "condor_submit"]),
    ("NINF_STATUS_COMMAND", ["qstat", "squeue", "condor_q"]),
    ("NINF_DELETE_COMMAND", ["qdel", "scancel", "condor_rm"]),
];

/// A command line, which no shell reads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Invocation {
    pub program: String,
    pub arguments: Vec<OsString>,
    /// Variables to set or, with `None`, to remove.
    pub environment: Vec<(OsString, Option<OsString>)>,
}

impl Invocation {
    pub fn new<A: Into<OsString>>(program: &str, arguments: impl IntoIterator<Item = A>) -> Self {
        Self {
            program: program.to_owned(),
            arguments: arguments.into_iter().map(Into::into).collect(),
            environment: Vec::new(),
        }
    }

    /// The command, which runs in a process group of its own and has no input.
    pub fn command(&self) -> Command {
        let mut variables = COMMAND_VARIABLES.iter();
        let replaced = variables.find(|(_, commands)| commands.contains(&&*self.program));
        let words = replaced.and_then(|(name, _)| shlex::split(&std::env::var(name).ok()?));
        let words = words.unwrap_or_default();
        let mut command = Command::new(words.first().unwrap_or(&self.program));
        command.args(words.iter().skip(1));
        command.args(&self.arguments).env_remove(ENV_SECRET);
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.stdin(Stdio::null()).process_group(0);
        command
    }

    pub fn cannot_run(&self, error: &io::Error) -> String {
        let hint = match error.kind() {
            ErrorKind::NotFound => {
                "; put the batch system's commands on PATH, or name a host that has them, as in \
                 KIND+ssh://login"
            }
            _ => "",
        };
        format!("cannot run `{}`: {}{hint}", self.program, explain(error))
    }
}

/// A command that ran to its end.
#[derive(Clone, Debug)]
pub struct Finished {
    pub program: String,
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Exited(0)
    }

    /// The standard output, or the complaint if it failed.
    pub fn success(self) -> Result<String, String> {
        if self.succeeded() {
            Ok(self.stdout)
        } else {
            Err(self.complaint())
        }
    }

    /// How it ended and what it said, on one line.
    pub fn complaint(&self) -> String {
        let lines = self.stderr.lines().chain(self.stdout.lines());
        let lines: Vec<_> = lines.map(str::trim).filter(|l| !l.is_empty()).collect();
        let words: String = lines.join("; ").chars().take(MAX_WORDS).collect();
        let colon = if words.is_empty() { "" } else { ": " };
        format!("`{}` {}{colon}{words}", self.program, self.ending)
    }
}

pub struct Runner {
    /// After this long, a command is killed.
    pub limit: Duration,
}

impl Runner {
    /// An error means that the command could not be run, or passed a limit.
    pub fn run(&self, invocation: &Invocation) -> Result<Finished, String> {
        let mut command = invocation.command();
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = spawned.spawn().map_err(|e| invocation.cannot_run(&e))?;
        let collected = self.collect(&mut child);
        if collected.is_err() {
            os::signal_group(Pid::from_child(&child), Signal::KILL);
        }
        let status = child.wait();
        let failed = |error| format!("`{}` failed: {}", invocation.program, explain(&error));
        let [stdout, stderr] = collected.map_err(failed)?;
        let status = status.map_err(failed)?;
        Ok(Finished {
            program: invocation.program.clone(),
            ending: match status.signal() {
                Some(signal) => Ending::Signalled(signal),
                None => Ending::Exited(status.code().unwrap_or(-1)),
            },
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
        })
    }

    /// Reads until the command ends, not until its streams do: a daemon may have inherited them.
    fn collect(&self, child: &mut Child) -> io::Result<[Vec<u8>; 2]> {
        let deadline = Instant::now() + self.limit;
        let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) else {
            return Err(ErrorKind::BrokenPipe.into());
        };
        let pipes: [OwnedFd; 2] = [stdout.into(), stderr.into()];
        let mut texts = [Vec::new(), Vec::new()];
        let mut buffer = vec![0; 64 << 10];
        loop {
            let ended = os::peek_ending(Pid::from_child(child), WaitIdOptions::NOHANG)?.is_some();
            let before = texts[0].len() + texts[1].len();
            for (pipe, text) in pipes.iter().zip(&mut texts) {
                os::drain(pipe.as_fd(), &mut buffer, |bytes| text.extend(bytes));
            }
            if ended {
                return Ok(texts);
            }
            if texts.iter().any(|text| text.len() > MAX_OUTPUT) {
                let why = format!("it printed more than {MAX_OUTPUT} bytes");
                return Err(io::Error::other(why));
            }
            if Instant::now() >= deadline {
                let why = format!("it gave no answer in {:?}", self.limit);
                return Err(io::Error::other(why));
            }
            let interests = pipes.each_ref().map(|pipe| (pipe.as_fd(), PollFlags::IN));
            let soon = Instant::now() + Duration::from_millis(50);
            let ready = os::wait_ready(interests, Some(soon))?;
            // A closed stream is always ready.
            if ready.contains(&true) && before == texts[0].len() + texts[1].len() {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_streams_are_kept_and_a_hung_command_is_ended() {
        let run = |script, limit| Runner { limit }.run(&Invocation::new("sh", ["-c", script]));
        let finished = run("seq 100000; echo no >&2; exit 3", Duration::from_secs(60)).unwrap();
        assert_eq!(finished.stdout.lines().count(), 100_000);
        assert!(
            finished
                .complaint()
                .starts_with("`sh` exited with status 3: no; 1; 2")
        );
        let hung = run("exec sleep 600", Duration::from_millis(20)).unwrap_err();
        assert!(hung.contains("gave no answer"), "{hung}");
    }
}
