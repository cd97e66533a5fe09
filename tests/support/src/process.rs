//! Processes that need not be our children. An id is a number, or the text that a script printed.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags, Rlimit};
pub use rustix::process::{Resource, Signal};

use crate::{PATIENCE, eventually};

/// A process that is held, so that its id cannot be mistaken for a later one's.
pub struct Process {
    /// Its id.
    pub pid: u32,
    file: OwnedFd,
}

impl Process {
    /// Holds a process that must exist.
    #[track_caller]
    pub fn new(pid: impl ToString) -> Self {
        Self::open(pid).expect("the process has gone")
    }

    /// Holds a process, unless it has gone.
    pub fn open(pid: impl ToString) -> Option<Self> {
        let pid = number(pid);
        let file = process::pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()?;
        Some(Self { pid, file })
    }

    /// Sends a signal, and says whether the process was still there.
    pub fn try_signal(&self, signal: Signal) -> bool {
        process::pidfd_send_signal(&self.file, signal).is_ok()
    }

    /// Sends a signal to a process that must still be there.
    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        assert!(self.try_signal(signal), "process {} has gone", self.pid);
    }

    /// Stops it, and returns once all its threads have stopped.
    pub fn stop(&self) {
        self.signal(Signal::STOP);
        eventually(|| {
            let threads = fs::read_dir(format!("/proc/{}/task", self.pid));
            threads.into_iter().flatten().flatten().all(|thread| {
                let stat = fs::read_to_string(thread.path().join("stat"));
                stat.ok().is_none_or(|stat| stat.contains(") T "))
            })
        });
    }

    /// Whether it has ended by now.
    pub fn has_ended(&self) -> bool {
        self.ends_within(Duration::ZERO)
    }

    /// Waits for its end, and says whether that came.
    pub fn ends(&self) -> bool {
        self.ends_within(PATIENCE)
    }

    /// As [`ends`](Self::ends), with a limit of its own.
    pub fn ends_within(&self, limit: Duration) -> bool {
        is_readable(&self.file, limit)
    }
}

fn number(pid: impl ToString) -> u32 {
    pid.to_string().trim().parse().expect("a process id")
}

/// Waits until the file can be read, and says whether that happened in time.
pub fn is_readable(file: impl AsFd, limit: Duration) -> bool {
    let limit = Timespec::try_from(limit).unwrap();
    let wait = || poll(&mut [PollFd::new(&file, PollFlags::IN)], Some(&limit));
    rustix::io::retry_on_intr(wait).unwrap() == 1
}

/// Asserts that a process has ended or will.
#[track_caller]
pub fn assert_ends(pid: impl ToString) {
    if let Some(process) = Process::open(pid) {
        assert!(process.ends(), "process {} is left", process.pid);
    }
}

/// Kills one of this test's processes.
#[track_caller]
pub fn kill(pid: impl ToString) {
    Process::new(pid).signal(Signal::KILL);
}

/// Sends a signal to the group that a process leads.
pub fn signal_group(leader: impl ToString, signal: Signal) {
    process::kill_process_group(Pid::from_raw(number(leader) as i32).unwrap(), signal).unwrap();
}

/// Whether a process exists. One that has ended does so until it is reaped.
pub fn exists(pid: impl ToString) -> bool {
    fs::exists(format!("/proc/{}", number(pid))).unwrap_or(false)
}

/// The id of every process.
pub fn all_processes() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").unwrap();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// A field of a process's status, such as `PPid`.
pub fn status_field(pid: impl ToString, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{}/status", number(pid))).ok()?;
    let value = (status.lines()).find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}

/// A variable that a process was started with.
pub fn variable_of(pid: impl ToString, name: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{}/environ", number(pid))).ok()?;
    let value = |it: &str| Some(it.strip_prefix(name)?.strip_prefix('=')?.to_owned());
    String::from_utf8_lossy(&bytes).split('\0').find_map(value)
}

/// Sets one of this process's soft limits.
pub fn set_limit(resource: Resource, limit: u64) {
    let (current, maximum) = (Some(limit), process::getrlimit(resource).maximum);
    process::setrlimit(resource, Rlimit { current, maximum }).unwrap();
}
