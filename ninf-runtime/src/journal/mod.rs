//! The file in which a sweep keeps its finished tasks. `docs/journal.md` has the format.

pub(crate) mod code;
mod digest;
mod lock;
mod options;
mod outcome;
mod record;
mod refusals;
mod scan;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ninf_model::{Mode, Type};

pub(crate) use self::code::Code;
pub(crate) use self::digest::Digest;
use self::lock::Lock;
pub use self::options::{JournalOptions, OldResults};
use self::record::{Head, Window};
use self::refusals::{damaged, failed, refused};
use crate::call::ticket::Outcome;
use crate::{Result, Routine};

const MAGIC: [u8; 12] = *b"\x89NINFJOURNAL";
const VERSION: u32 = 2;
/// The key of a record that starts an [`Epoch`].
const EPOCH: u64 = u64::MAX;
const SYNC_EVERY: Duration = Duration::from_secs(1);
/// The most buffer that is kept between flushes.
const KEPT: usize = 1 << 20;

/// What a task is found by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub inputs: Digest,
    /// How many tasks before it in its map have the same inputs. Version 1 has its index here.
    pub repeat: u64,
}

/// A task as the journal has it.
pub(crate) struct Stored {
    pub outcome: Outcome,
    /// Of the files that it wrote, as it left them.
    pub files: Vec<Digest>,
}

/// The routine that a journal belongs to.
struct Identity {
    fingerprint: u64,
    signature: String,
}

/// The tasks from an offset up to the next epoch, which one code made. Those before the first epoch
/// are of version 1.
struct Epoch {
    start: u64,
    code: Code,
    /// The user chose to run again what other code had made before.
    is_rerun: bool,
}

pub(crate) struct Journal {
    path: PathBuf,
    file: File,
    /// `None` if it is only read.
    lock: Option<Lock>,
    identity: Option<Identity>,
    epochs: Vec<Epoch>,
    /// The key and offset of each task that was there at the start, sorted.
    tasks: Vec<(Key, u64)>,
    /// The same for the tasks of version 1.
    indexed: Vec<(Key, u64)>,
    window: Window,
    /// Where `pending` goes. A failed write is repeated there, so it leaves no gap.
    end: u64,
    pending: Vec<u8>,
    synced_at: Instant,
    is_synced: bool,
}

impl Journal {
    /// Creates or reads the journal, and locks it unless it is only read.
    pub fn open(options: &JournalOptions) -> Result<Self> {
        let (path, writes) = (&*options.path, !options.is_partial);
        if path.metadata().is_ok_and(|it| !it.is_file()) {
            return Err(refused(path, "is not a regular file; name another"));
        }
        let mut opener = File::options();
        let file = opener.read(true).write(writes).create(writes).open(path);
        let file = file.map_err(|error| failed("open", path, &error))?;
        let lock = writes.then(|| Lock::take(&file, path)).transpose()?;
        let len = file.metadata().map_err(|e| failed("read", path, &e))?.len();
        let mut journal = Self {
            path: path.to_owned(),
            file,
            lock,
            identity: None,
            epochs: Vec::new(),
            tasks: Vec::new(),
            indexed: Vec::new(),
            window: Window::default(),
            end: 0,
            pending: Vec::new(),
            synced_at: Instant::now(),
            is_synced: true,
        };
        journal.scan(len)?;
        if writes && journal.end < len {
            let cut = journal.file.set_len(journal.end);
            cut.map_err(|error| failed("write", path, &error))?;
        }
        Ok(journal)
    }

    /// Checks that the journal is new, or that of `routine`.
    pub fn check(&self, routine: &Routine, options: &JournalOptions) -> Result<()> {
        match &self.identity {
            Some(it) if it.fingerprint != routine.fingerprint() => {
                let why = format!(
                    "belongs to another function or signature; name another file, or delete it \
                     to start again\n    journal: {}\n    sweep:   {routine:?}",
                    it.signature
                );
                Err(refused(&self.path, why))
            }
            _ if routine.has_callbacks() && !options.skips_callbacks => {
                Err(refusals::callbacks(&self.path, routine))
            }
            _ => Ok(()),
        }
    }

    /// Settles which results may be used, and records that `code` makes those that follow.
    pub fn begin(&mut self, routine: &Routine, code: Code, options: &JournalOptions) -> Result<()> {
        self.check(routine, options)?;
        let is_rerun = self.sift(&code, options.old_results)?;
        let mut params = routine.method().params.iter();
        if !self.indexed.is_empty()
            && params.any(|it| (it.mode, &it.ty) == (Mode::InOut, &Type::File))
        {
            let why = "has format version 1, which does not say whose INOUT files have been \
                       changed already; restore those files, and run all tasks again";
            return Err(refused(&self.path, why));
        }
        if self.lock.is_none() {
            return Ok(());
        }
        if self.identity.is_none() {
            let (fingerprint, signature) = (routine.fingerprint(), format!("{routine:?}"));
            self.pending = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
            record::write(&mut self.pending, fingerprint, Digest::default(), |body| {
                body.extend_from_slice(signature.as_bytes());
            });
            self.identity = Some(Identity {
                fingerprint,
                signature,
            });
        } else if self.epochs.is_empty() {
            // A release that knows only version 1 must not take what follows for its own tasks.
            let written = (self.file).write_all_at(&VERSION.to_le_bytes(), MAGIC.len() as u64);
            written.map_err(|error| failed("write", &self.path, &error))?;
            self.sync()?;
        }
        if is_rerun || self.epochs.last().is_none_or(|last| last.code != code) {
            record::write(&mut self.pending, EPOCH, Digest::default(), |body| {
                body.push(is_rerun.into());
                body.extend(code.0.iter().flat_map(|digest| digest.0));
            });
            self.write()?;
            self.sync()?;
            // Makes the name last too. Some file systems cannot, which is no reason to stop.
            let folder = self.path.parent().map(|parent| parent.join("."));
            let _ = folder.map(|folder| File::open(folder)?.sync_all());
        }
        Ok(())
    }

    /// Forgets the results that must not be used. Returns whether `choice` newly rules some out.
    fn sift(&mut self, code: &Code, choice: Option<OldResults>) -> Result<bool> {
        let epochs = &self.epochs;
        let code_at = |offset| {
            let before = &epochs[..epochs.partition_point(|it| it.start < offset)];
            before.last().map(|epoch| &epoch.code)
        };
        let is_present = |offset| code_at(offset).is_some_and(|it| it.is_part_of(code));
        let rerun = epochs.iter().rfind(|epoch| epoch.is_rerun);
        let is_ruled_out = |offset| {
            rerun.is_some_and(|rerun| {
                let was_current = code_at(offset).is_some_and(|it| it.is_part_of(&rerun.code));
                offset < rerun.start && !was_current
            })
        };
        for tasks in [&mut self.tasks, &mut self.indexed] {
            tasks.retain(|&(_, offset)| is_present(offset) || !is_ruled_out(offset));
            // Of two results for one task, the present code's counts, and then the later.
            tasks.sort_unstable_by_key(|&(key, offset)| (key, !is_present(offset), !offset));
            tasks.dedup_by_key(|task| task.0);
        }
        let all = self.tasks.iter().chain(&self.indexed);
        let old = all.map(|task| task.1).filter(|&offset| !is_present(offset));
        let (count, mut old) = (old.clone().count(), old);
        match choice {
            _ if count == 0 => Ok(false),
            Some(OldResults::Keep) => Ok(false),
            Some(OldResults::Rerun) => {
                self.tasks.retain(|task| is_present(task.1));
                self.indexed.clear();
                Ok(true)
            }
            None => {
                let is_known =
                    code.is_known() && old.any(|it| code_at(it).is_some_and(Code::is_known));
                Err(refusals::old_code(&self.path, count, is_known))
            }
        }
    }

    /// Whether [`find_indexed`](Self::find_indexed) may find anything.
    pub fn has_indexed(&self) -> bool {
        !self.indexed.is_empty()
    }

    /// A task that the journal had when it was opened. `fits` checks its outcome.
    pub fn find(&mut self, key: Key, fits: impl Fn(&Outcome) -> bool) -> Result<Option<Stored>> {
        let at = self.tasks.binary_search_by_key(&key, |task| task.0).ok();
        at.map(|at| self.read(self.tasks[at], fits)).transpose()
    }

    /// The same for a task of version 1. Given an `index`, it must have had that place in its map.
    pub fn find_indexed(
        &mut self,
        key: Key,
        index: Option<u64>,
        fits: impl Fn(&Outcome) -> bool,
    ) -> Result<Option<Stored>> {
        let first = Key {
            repeat: index.unwrap_or(0),
            ..key
        };
        let later = &self.indexed[self.indexed.partition_point(|task| task.0 < first)..];
        let task = match index {
            Some(_) => later.first().filter(|task| task.0 == first),
            None => (later.get(key.repeat as usize)).filter(|task| task.0.inputs == key.inputs),
        };
        task.copied().map(|task| self.read(task, fits)).transpose()
    }

    fn read(
        &mut self,
        (key, offset): (Key, u64),
        fits: impl Fn(&Outcome) -> bool,
    ) -> Result<Stored> {
        let path = &self.path;
        let unreadable = |error| failed("read", path, &error);
        let head = self.window.head(&self.file, offset).map_err(unreadable)?;
        let head = head.filter(|head| head.task() == key && head.end(offset) <= self.end);
        let head = head.ok_or_else(|| damaged(path, offset))?;
        let body = self
            .window
            .read(&self.file, offset + Head::LEN, head.len as usize)
            .map_err(unreadable)?;
        if crc32fast::hash(body) != head.checksum {
            return Err(damaged(path, offset));
        }
        match outcome::read(body) {
            Ok(stored) if fits(&stored.outcome) => Ok(stored),
            Ok(_) | Err(outcome::Fault::Malformed) => Err(damaged(path, offset)),
            Err(outcome::Fault::Memory(error)) => Err(error),
        }
    }

    /// Only buffers. The journal must have [begun](Self::begin).
    pub fn append(&mut self, key: Key, files: &[Digest], outcome: &Outcome) {
        debug_assert!(self.identity.is_some() && self.lock.is_some());
        record::write(&mut self.pending, key.repeat, key.inputs, |body| {
            outcome::write(body, files, outcome);
        });
    }

    /// After this, killing the process loses nothing that was appended.
    pub fn flush(&mut self) -> Result<()> {
        self.write()?;
        if !self.is_synced && self.synced_at.elapsed() >= SYNC_EVERY {
            self.sync()?;
        }
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let written = self.file.write_all_at(&self.pending, self.end);
        written.map_err(|error| failed("write", &self.path, &error))?;
        self.end += self.pending.len() as u64;
        self.is_synced = false;
        self.pending.clear();
        self.pending.shrink_to(KEPT);
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        let synced = self.file.sync_data();
        synced.map_err(|error| failed("write", &self.path, &error))?;
        (self.synced_at, self.is_synced) = (Instant::now(), true);
        Ok(())
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        let written = self.write();
        let synced = if self.is_synced { Ok(()) } else { self.sync() };
        if let Err(error) = written.and(synced) {
            tracing::warn!("{error}");
        }
    }
}
