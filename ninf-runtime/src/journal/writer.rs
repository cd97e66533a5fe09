//! Writes a journal's records, so that the pool never waits for the disk.
//!
//! The pool only queues a record. The sweep's own thread writes the queue before it gives out a
//! result. A background thread does so while the sweep's caller is busy, and syncs the file.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Digest, Key, failed, outcome, record};
use crate::client::worker_call::Outcome;
use crate::{Error, Result, lock};

/// The longest that a queued record waits for the background thread.
const WRITE_EVERY: Duration = Duration::from_millis(10);
const SYNC_EVERY: Duration = Duration::from_secs(1);
/// The largest outcome that [`Appender::append`] copies. Its caller holds the pool's lock.
const MOST_COPIED: u64 = 64 << 10;
/// The write buffer shrinks to this size between writes.
const KEPT: usize = 1 << 20;

/// Queues records for a journal, and never blocks on its file.
#[derive(Clone)]
pub(crate) struct Appender(Arc<Shared>);

/// Owns the background thread. Dropping it writes and syncs all that is queued.
pub(super) struct Writer {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    path: PathBuf,
    file: File,
    /// This lock is never held during I/O.
    queue: Mutex<Queue>,
    changed: Condvar,
    /// This lock is held during a write, and is taken before `queue`.
    tail: Mutex<Tail>,
}

#[derive(Default)]
struct Queue {
    records: Vec<u8>,
    /// Outcomes that were too big to copy, each with its task's number.
    moved: Vec<(Key, usize, Outcome)>,
    /// The background thread sleeps until it is notified.
    is_idle: bool,
    is_closed: bool,
}

#[derive(Default)]
struct Tail {
    /// Where `unwritten` goes. A failed write is repeated there, so it leaves no gap.
    end: u64,
    unwritten: Vec<u8>,
    needs_sync: bool,
    /// The moved outcomes that have been encoded, by their tasks' numbers.
    encoded: HashMap<usize, Outcome>,
    /// The background thread's failure to sync, for the next flush to report.
    fault: Option<Error>,
}

impl Appender {
    /// Queues the record of a task that wrote no files. A big outcome is moved out and not copied,
    /// and [`Journal::take_back`](super::Journal::take_back) returns it for the same `task`.
    pub fn append(&self, key: Key, task: usize, outcome: &mut Outcome) {
        self.0.enqueue(|queue| match outcome.size() {
            ..=MOST_COPIED => encode(&mut queue.records, key, &[], outcome),
            _ => {
                let moved = std::mem::replace(outcome, Outcome::Returned(Vec::new()));
                queue.moved.push((key, task, moved));
            }
        });
    }
}

impl Writer {
    /// Starts appending to `file` at the offset `end`.
    pub fn start(file: &File, path: &Path, end: u64) -> Result<Self> {
        let shared = Arc::new(Shared {
            path: path.to_owned(),
            file: file.try_clone().map_err(|e| failed("open", path, &e))?,
            queue: Mutex::default(),
            changed: Condvar::new(),
            tail: Mutex::new(Tail {
                end,
                ..Tail::default()
            }),
        });
        let theirs = shared.clone();
        let thread = thread::Builder::new().name("ninf-journal".to_owned());
        let thread = thread.spawn(move || theirs.write_in_background());
        let thread = thread.map_err(|error| Error::system("start a journal's thread", error))?;
        Ok(Self {
            shared,
            thread: Some(thread),
        })
    }

    pub fn appender(&self) -> Appender {
        Appender(self.shared.clone())
    }

    /// Writes the records that `more` adds, and all that are queued.
    pub fn write(&self, more: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let mut tail = lock(&self.shared.tail);
        more(&mut tail.unwritten);
        let written = self.shared.write(&mut tail);
        let result = tail.fault.take().map_or(written, Err);
        drop(tail);
        // This wakes the background thread, which must sync the new records.
        self.shared.enqueue(|_| {});
        result
    }

    pub fn sync(&self) -> Result<()> {
        self.shared.sync()
    }

    pub fn take_back(&self, task: usize) -> Option<Outcome> {
        lock(&self.shared.tail).encoded.remove(&task)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.shared.enqueue(|queue| queue.is_closed = true);
        self.shared.changed.notify_one();
        let _ = self.thread.take().map(JoinHandle::join);
        let written = self.write(|_| {});
        let needs_sync = lock(&self.shared.tail).needs_sync;
        let synced = if needs_sync { self.sync() } else { Ok(()) };
        if let Err(error) = written.and(synced) {
            tracing::warn!("{error}");
        }
    }
}

impl Shared {
    fn enqueue(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = lock(&self.queue);
        change(&mut queue);
        if std::mem::take(&mut queue.is_idle) {
            self.changed.notify_one();
        }
    }

    fn write(&self, tail: &mut Tail) -> Result<()> {
        let mut queue = lock(&self.queue);
        match tail.unwritten.is_empty() {
            true => std::mem::swap(&mut tail.unwritten, &mut queue.records),
            false => tail.unwritten.append(&mut queue.records),
        }
        let moved = std::mem::take(&mut queue.moved);
        drop(queue);
        for (key, task, outcome) in moved {
            encode(&mut tail.unwritten, key, &[], &outcome);
            tail.encoded.insert(task, outcome);
        }
        if !tail.unwritten.is_empty() {
            let written = self.file.write_all_at(&tail.unwritten, tail.end);
            written.map_err(|error| failed("write", &self.path, &error))?;
            (tail.end, tail.needs_sync) = (tail.end + tail.unwritten.len() as u64, true);
            tail.unwritten.clear();
            tail.unwritten.shrink_to(KEPT);
        }
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        lock(&self.tail).needs_sync = false;
        (self.file.sync_data()).map_err(|error| failed("write", &self.path, &error))
    }

    fn write_in_background(&self) {
        let mut synced_at = Instant::now();
        loop {
            let mut tail = lock(&self.tail);
            // The sweep's next flush repeats a write that fails, and reports it.
            let _ = self.write(&mut tail);
            if tail.needs_sync && synced_at.elapsed() >= SYNC_EVERY {
                drop(tail);
                if let Err(error) = self.sync() {
                    lock(&self.tail).fault = Some(error);
                }
                synced_at = Instant::now();
                continue;
            }
            let mut queue = lock(&self.queue);
            queue.is_idle = !tail.needs_sync && queue.records.is_empty() && queue.moved.is_empty();
            drop(tail);
            if queue.is_closed {
                return;
            }
            let limit = if queue.is_idle {
                Duration::MAX
            } else {
                WRITE_EVERY
            };
            drop((self.changed.wait_timeout(queue, limit)).unwrap_or_else(PoisonError::into_inner));
        }
    }
}

/// Appends a task's record to `out`.
pub(super) fn encode(out: &mut Vec<u8>, key: Key, files: &[Digest], outcome: &Outcome) {
    record::write(out, key.repeat, key.inputs, |body| {
        outcome::write(body, files, outcome);
    });
}
