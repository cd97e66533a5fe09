//! The folder of a run or a named agent, and the rule by which one agent at a time serves it.
//!
//! Each agent is a *generation*, with a numbered folder that it alone writes. Whoever makes the next
//! number's folder starts the next agent, and an agent that sees a later number ends at once. None
//! of this needs locks that work across hosts.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::life::Part;
use super::log::Reader;
use super::plan::{self, Plan, Program};
use super::{State, Status};
use crate::config::agents::{self, AgentId};
use crate::journal::{Digest, record};
use crate::os::files::file_error;
use crate::{Error, ErrorKind, Result, os};

/// An agent on another host that has given no sign for this long is taken to be dead.
const LEASE: Duration = Duration::from_secs(10);
/// How often the scheduler is asked about an agent's own job that still waits.
const QUEUED_LEASE: Duration = Duration::from_secs(60);
const START_LIMIT: Duration = Duration::from_secs(60);
/// The status file has its size from the start, so that it can tell of a full disk.
const STATUS_BYTES: usize = 96 << 10;

/// The names in the folder.
pub(super) const CANCELLED: &str = "cancelled";
pub(super) const PROGRAMS: &str = "programs";
pub(super) const CLOCK: &str = "clock";
/// The names in a generation's folder.
pub(super) const STATUS: &str = "status";
pub(super) const LOG: &str = "log";
pub(super) const OUTPUT: &str = "output";

#[derive(Clone)]
pub(super) struct Folder(pub PathBuf);

/// When an agent that has ended is started again.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(super) enum Revive {
    /// Only if it died before its work was done.
    Dead,
    /// Also if it has given up, or has ended for want of clients.
    Resting,
}

impl Folder {
    pub fn of(id: &AgentId) -> Result<Self> {
        agents::check_name("a run or an agent", &id.name)?;
        Ok(Self(agents::home()?.join(id.relative())))
    }

    /// As `of`, for one that exists.
    pub fn open(id: &AgentId) -> Result<Self> {
        let folder = Self::of(id)?;
        match fs::metadata(folder.0.join(plan::FILE)) {
            Ok(_) => Ok(folder),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let what = if id.is_run { "run" } else { "agent" };
                let why = format!(
                    "there is no {what} `{}` in {} on {}; it has been removed, or is another user's \
                     or on another site. `ninf status` lists yours",
                    id.name,
                    folder.0.parent().unwrap_or(&folder.0).display(),
                    os::host_name()
                );
                Err(Error::new(ErrorKind::Config, why))
            }
            Err(error) => Err(file_error("read", &folder.0, &error)),
        }
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Result<Vec<u8>> {
        let path = self.0.join(name);
        fs::read(&path).map_err(|error| file_error("read", &path, &error))
    }

    /// Writes a file, which has its name only once it is whole and on the disk.
    pub fn write(&self, name: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
        let path = self.0.join(name);
        let write = || {
            let draft = tempfile::NamedTempFile::new_in(&self.0)?;
            draft.as_file().write_all_at(bytes, 0)?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(&path).map(drop)?)
        };
        write().map_err(|error| file_error("write", &path, &error))
    }

    pub fn plan(&self) -> Result<Plan> {
        Plan::parse(&self.read(plan::FILE)?)
    }

    pub fn is_run(&self) -> bool {
        !self.0.parent().is_some_and(|it| it.ends_with("agents"))
    }

    /// The numbers of the programs that are whole, in order.
    pub fn programs(&self) -> Vec<u32> {
        self.programs_after(0)
    }

    pub fn programs_after(&self, known: u32) -> Vec<u32> {
        let mut numbers = numbers_in(&self.0.join(PROGRAMS));
        numbers.retain(|it| *it > known && self.0.join(program_file(*it)).exists());
        numbers
    }

    /// The program whose folder and variables the agent starts with.
    pub fn last_program(&self) -> Result<Program> {
        self.program(self.programs().pop().unwrap_or(1))
    }

    pub fn program(&self, number: u32) -> Result<Program> {
        plan::parse(&self.read(program_file(number))?)
    }

    /// The program that is also the agent.
    pub fn first_program(&self) -> Result<Program> {
        self.program(self.programs().first().copied().unwrap_or(1))
    }

    pub fn generation(&self, number: u32) -> PathBuf {
        self.0.join(number.to_string())
    }

    /// The number of the last generation, or 0.
    pub fn last(&self) -> u32 {
        numbers_in(&self.0).pop().unwrap_or(0)
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.join(CANCELLED).exists()
    }

    pub fn status(&self, generation: u32) -> Option<Status> {
        let read = || {
            let file = File::open(self.generation(generation).join(STATUS)).ok()?;
            let mut reader = Reader::default();
            let (_, text) = reader.next(&file, file.metadata().ok()?.len()).ok()??;
            serde_json::from_slice(text).ok()
        };
        // The agent rewrites the file in place, so a reader may catch it halfway.
        let pause = || std::thread::sleep(Duration::from_millis(10));
        (0..if generation == 0 { 0 } else { 5 }).find_map(|_| read().or_else(|| (pause(), None).1))
    }

    /// Gives the status, once it has started an agent if the folder needs one and has none.
    pub fn look(&self, revive: Revive) -> Result<Status> {
        loop {
            let last = self.last();
            let found = self.status(last);
            let is_needed = match found.as_ref().map(|it| (it.state, self.is_cancelled())) {
                Some((State::Finished, _) | (State::Cancelled, true)) => false,
                Some((State::Failed | State::Idle | State::Cancelled, is_cancelled)) => {
                    is_cancelled || revive == Revive::Resting
                }
                Some((State::Queued, true)) => true,
                _ => last == 0 || !self.is_alive(last, found.as_ref()),
            };
            let status = found.unwrap_or_default();
            if !is_needed {
                return Ok(status);
            } else if self.claim(last + 1, status)? {
                return self.start(last + 1);
            }
        }
    }

    fn is_alive(&self, generation: u32, status: Option<&Status>) -> bool {
        let Ok(file) = File::open(self.generation(generation).join(STATUS)) else {
            return false;
        };
        let has_started = |it: &&Status| it.pid != 0 && it.state != State::Queued;
        if status
            .filter(has_started)
            .is_some_and(|it| it.host == os::host_name())
        {
            match file.try_lock_shared() {
                Ok(()) => return false,
                Err(TryLockError::WouldBlock) => return true,
                Err(TryLockError::Error(_)) => {}
            }
        }
        // Both times are the file server's, since the hosts' clocks may differ.
        let age = || {
            let clock = File::open(self.0.join(CLOCK)).ok()?;
            touch(&clock).ok()?;
            let [now, then] = [&clock, &file].map(|it| it.metadata().ok()?.modified().ok());
            now?.duration_since(then?).ok()
        };
        let age = age().unwrap_or_default();
        match status.map(|it| it.state) {
            Some(State::Queued) if age >= QUEUED_LEASE => {
                let asked = Part::IsQueued
                    .command(self, generation)
                    .map(|mut it| it.status());
                let is_gone =
                    matches!(asked, Ok(Ok(status)) if status.code() == Some(super::life::GONE));
                !is_gone && (touch(&file), true).1
            }
            Some(State::Queued) => true,
            _ => age < LEASE,
        }
    }

    /// Makes a generation's folder. Returns `false` if another process has done so first.
    pub fn claim(&self, generation: u32, earlier: Status) -> Result<bool> {
        let status = Status {
            work: earlier.work,
            site: earlier.site,
            tasks: earlier.tasks,
            done: earlier.done,
            failed: earlier.failed,
            ..Status::default()
        };
        let target = self.generation(generation);
        let claim = || {
            let draft = tempfile::Builder::new()
                .prefix("draft-")
                .tempdir_in(&self.0)?;
            let file = File::create(draft.path().join(STATUS))?;
            file.write_all_at(&vec![b' '; STATUS_BYTES], 0)?;
            write_status(&file, &status)?;
            // A folder cannot replace one that has files in it.
            fs::rename(draft.path(), &target)
        };
        match claim() {
            Ok(()) => Ok(true),
            Err(_) if target.exists() => Ok(false),
            Err(error) => Err(file_error("write", &target, &error).within("no agent can start")),
        }
    }

    /// Starts the agent of a generation that has been claimed, and waits for its first sign.
    pub fn start(&self, generation: u32) -> Result<Status> {
        let spawn = || {
            Part::Start
                .command(self, generation)?
                .spawn()
                .map_err(|it| Error::system("run the program", it))
        };
        let (mut child, start) = (spawn(), Instant::now());
        let why = loop {
            let ended = child.as_mut().map(|it| it.try_wait());
            match (self.status(generation), ended) {
                // A process that submits the agent's job ends once the scheduler has answered.
                (Some(status), _)
                    if (status.pid != 0 && status.state != State::Queued)
                        || start.elapsed() > START_LIMIT =>
                {
                    std::thread::spawn(move || child.map(|mut it| it.wait()));
                    return Ok(status);
                }
                (_, Ok(Ok(None))) => std::thread::sleep(Duration::from_millis(2)),
                (_, Err(error)) => break error.to_string(),
                _ => {
                    let said = self.read(self.generation(generation).join(OUTPUT));
                    break String::from_utf8_lossy(&said.unwrap_or_default())
                        .trim()
                        .to_owned();
                }
            }
        };
        let mut status = self.status(generation).unwrap_or_default();
        if status.pid == 0 {
            status.state = if self.is_cancelled() {
                State::Cancelled
            } else {
                State::Failed
            };
            status.reason =
                crate::pool::status::cut_to(&format!("its agent did not start: {why}"), 2000);
            let file = File::options()
                .write(true)
                .open(self.generation(generation).join(STATUS));
            let _ = file.and_then(|it| write_status(&it, &status));
        }
        Ok(status)
    }
}

pub(super) fn program_file(number: u32) -> PathBuf {
    Path::new(PROGRAMS)
        .join(number.to_string())
        .join(plan::PROGRAM_FILE)
}

/// The names in a folder that are numbers, in order.
pub(super) fn numbers_in(folder: &Path) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut numbers =
        Vec::from_iter(entries.filter_map(|it| it.file_name().to_str()?.parse().ok()));
    numbers.sort_unstable();
    numbers
}

/// The bytes that are below a path. Links are not followed.
pub(super) fn size_of(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => (fs::read_dir(path).into_iter().flatten().flatten())
            .map(|it| size_of(&it.path()))
            .sum(),
        found => found.map_or(0, |it| it.size()),
    }
}

pub(super) fn write_status(file: &File, status: &Status) -> io::Result<()> {
    let (text, mut bytes) = (serde_json::to_vec(status)?, Vec::new());
    record::write(&mut bytes, 0, Digest::default(), |it| it.extend(text));
    file.write_all_at(&bytes, 0)?;
    file.sync_data()
}

/// Gives a file the present time of the machine that stores it.
pub(super) fn touch(file: &File) -> io::Result<()> {
    let now = rustix::fs::Timespec {
        tv_sec: 0,
        tv_nsec: rustix::fs::UTIME_NOW,
    };
    let times = rustix::fs::Timestamps {
        last_access: now,
        last_modification: now,
    };
    Ok(rustix::fs::futimens(file, &times)?)
}
