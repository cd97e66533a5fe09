//! The file in which a sweep keeps its finished tasks. `docs/formats.md` has the format.

pub(crate) mod code;
mod digest;
#[cfg(fuzzing)]
pub(crate) mod fuzzing;
mod keyed;
mod lock;
mod options;
pub(crate) mod outcome;
pub(crate) mod record;
mod refusals;
mod scan;
#[cfg(test)]
mod tests;
mod writer;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use ninf_model::{Mode, Type};

pub(crate) use self::code::Code;
pub(crate) use self::digest::Digest;
pub use self::keyed::{KeyedJournal, TaskKey};
use self::lock::Lock;
pub use self::options::{JournalOptions, OldResults};
use self::record::{Head, Window};
use self::refusals::{damaged, failed, refused};
pub(crate) use self::writer::Appender;
use self::writer::Writer;
use crate::client::worker_call::Outcome;
use crate::{Result, Routine};

const MAGIC: [u8; 12] = *b"\x89NINFJOURNAL";
const VERSION: u32 = 2;
/// The key of a record that starts an [`Epoch`].
const EPOCH: u64 = u64::MAX;

/// The key under which a task is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub inputs: Digest,
    /// How many tasks before it in its map have the same inputs. Version 1 has its index here.
    pub repeat: u64,
}

/// A task as the journal has it.
pub(crate) struct Stored {
    pub outcome: Outcome,
    /// The digests of the files that the task wrote, as it left them.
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
    /// `None` if the journal is only read. The writer ends before the lock is let go.
    writing: Option<(Writer, Lock)>,
    identity: Option<Identity>,
    epochs: Vec<Epoch>,
    /// The key and offset of each task that was there at the start, sorted.
    tasks: Vec<(Key, u64)>,
    /// The tasks in format version 1, listed as `tasks` are.
    indexed: Vec<(Key, u64)>,
    window: Window,
    /// The end of the records that the file had when it was opened.
    end: u64,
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
            writing: None,
            identity: None,
            epochs: Vec::new(),
            tasks: Vec::new(),
            indexed: Vec::new(),
            window: Window::default(),
            end: 0,
        };
        journal.scan(len)?;
        if writes && journal.end < len {
            let cut = journal.file.set_len(journal.end);
            cut.map_err(|error| failed("write", path, &error))?;
        }
        if let Some(lock) = lock {
            journal.writing = Some((Writer::start(&journal.file, path, journal.end)?, lock));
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
        let Some((writer, _)) = &self.writing else {
            return Ok(());
        };
        let mut records = Vec::new();
        if self.identity.is_none() {
            let (fingerprint, signature) = (routine.fingerprint(), format!("{routine:?}"));
            records = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
            record::write(&mut records, fingerprint, Digest::default(), |body| {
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
            writer.sync()?;
        }
        if is_rerun || self.epochs.last().is_none_or(|last| last.code != code) {
            record::write(&mut records, EPOCH, Digest::default(), |body| {
                body.push(is_rerun.into());
                body.extend(code.0.iter().flat_map(|digest| digest.0));
            });
            writer.write(|out| out.append(&mut records))?;
            writer.sync()?;
            // Syncing the folder makes the name last too. Some file systems cannot, which is no reason to stop.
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

    /// Finds a task that the journal had when it was opened. `fits` checks its outcome.
    pub fn find(&mut self, key: Key, fits: impl Fn(&Outcome) -> bool) -> Result<Option<Stored>> {
        let at = self.tasks.binary_search_by_key(&key, |task| task.0).ok();
        at.map(|at| self.read(self.tasks[at], fits)).transpose()
    }

    /// Finds a task in format version 1. Given an `index`, it must have had that place in its map.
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

    /// What a pool queues records with, once the journal has [begun](Self::begin). `None` if the
    /// journal is only read.
    pub fn appender(&self) -> Option<Appender> {
        self.writer().map(Writer::appender)
    }

    /// Writes one task's record, and then [flushes](Self::flush).
    pub fn append(&self, key: Key, files: &[Digest], outcome: &Outcome) -> Result<()> {
        let encode = |out: &mut _| writer::encode(out, key, files, outcome);
        self.writer().map_or(Ok(()), |it| it.write(encode))
    }

    /// After this, killing the process loses no record that was queued.
    pub fn flush(&self) -> Result<()> {
        self.writer().map_or(Ok(()), |it| it.write(|_| {}))
    }

    /// After a flush, the outcome that [`Appender::append`] moved out for `task`, if it did.
    pub fn take_back(&self, task: usize) -> Option<Outcome> {
        self.writer()?.take_back(task)
    }

    fn writer(&self) -> Option<&Writer> {
        self.writing.as_ref().map(|(writer, _)| writer)
    }
}
