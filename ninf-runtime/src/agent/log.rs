//! An agent's log: a record for each task that has ended, and for each that must not start twice.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::malformed;
use crate::client::worker_call::Outcome;
use crate::journal::record::{self, Head, Window};
use crate::journal::{Digest, outcome};
use crate::pool::OutFile;
use crate::{Error, ErrorKind, Result};

/// The first byte of a record's body.
pub(super) const STARTED: u8 = 0;
pub(super) const RETURNED: u8 = 1;
pub(super) const FAILED: u8 = 2;

/// Ninf's error, as it is stored. The kind goes by its name, since releases add kinds.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Failure(String, String);

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self(format!("{:?}", error.kind()), error.to_string())
    }
}

impl Failure {
    pub fn into_error(self) -> Error {
        Error::new(
            serde_json::from_value(self.0.into()).unwrap_or(ErrorKind::Argument),
            self.1,
        )
    }
}

/// A file that a task has written.
#[derive(Serialize, Deserialize)]
pub(super) enum Content {
    Bytes(Vec<u8>),
    /// A large file stays in the agent's folder, at this path.
    Kept(PathBuf),
}

/// How a task has ended.
pub(super) struct Ended {
    pub outcome: Result<Outcome>,
    /// Its integer arguments, which give its results their shapes.
    pub scalars: Vec<Option<i64>>,
    pub files: Vec<(OutFile, Content)>,
}

impl Ended {
    pub fn failed(error: Error) -> Self {
        let (outcome, scalars, files) = (Err(error), Vec::new(), Vec::new());
        Self {
            outcome,
            scalars,
            files,
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let has_returned = matches!(self.outcome, Ok(Outcome::Returned(_)));
        out.push(if has_returned { RETURNED } else { FAILED });
        let failure = self.outcome.as_ref().err().map(Failure::from);
        append(out, &(&self.scalars, &self.files, failure));
        self.outcome
            .iter()
            .for_each(|it| outcome::write(out, &[], it));
    }

    pub fn decode(body: &[u8]) -> Result<Self> {
        let head = postcard::take_from_bytes(body.get(1..).unwrap_or_default());
        let ((scalars, files, failure), rest): ((_, _, Option<Failure>), _) =
            head.map_err(|why| malformed("a result", why))?;
        let outcome = match failure {
            Some(failure) => Err(failure.into_error()),
            None => Ok(read_outcome(rest)?),
        };
        Ok(Self {
            outcome,
            scalars,
            files,
        })
    }
}

pub(super) fn read_outcome(bytes: &[u8]) -> Result<Outcome> {
    match outcome::read(bytes) {
        Ok(stored) => Ok(stored.outcome),
        Err(outcome::Fault::Memory(error)) => Err(error),
        Err(outcome::Fault::Malformed) => Err(malformed("a result", "its values are malformed")),
    }
}

pub(super) fn append(out: &mut Vec<u8>, value: &impl Serialize) {
    let extended = postcard::to_extend(value, std::mem::take(out));
    *out = extended.expect("these types have no value that postcard refuses");
}

/// Reads a file's records in turn.
#[derive(Default)]
pub(super) struct Reader {
    window: Window,
    /// Where the next record starts.
    pub offset: u64,
}

impl Reader {
    pub fn at(offset: u64) -> Self {
        let window = Window::default();
        Self { window, offset }
    }

    /// The next record's key and body, or `None` unless it is whole and ends by `end`.
    pub fn next(&mut self, file: &File, end: u64) -> io::Result<Option<(u64, &[u8])>> {
        let start = self.offset;
        let head = (start + Head::LEN <= end).then(|| self.window.head(file, start));
        let Some(head) = head
            .transpose()?
            .flatten()
            .filter(|it| it.end(start) <= end)
        else {
            return Ok(None);
        };
        let body = self
            .window
            .read(file, start + Head::LEN, head.len as usize)?;
        if crc32fast::hash(body) != head.checksum {
            return Ok(None);
        }
        self.offset = head.end(start);
        Ok(Some((head.key, body)))
    }
}

/// The log that one agent writes. No other appends to it, which keeps it whole on NFS.
pub(super) struct Log {
    file: File,
    /// Where `unwritten` goes. A failed write is repeated there, so it leaves no gap.
    end: u64,
    unwritten: Vec<u8>,
    /// The tasks that must not start again, and that have no result yet.
    pub started: HashSet<u64>,
}

impl Log {
    pub fn new(file: File, started: HashSet<u64>) -> Self {
        let (end, unwritten) = (0, Vec::new());
        Self {
            file,
            end,
            unwritten,
            started,
        }
    }

    /// Records that a task is about to start. It must not, unless this succeeds.
    pub fn start(&mut self, task: u64) -> io::Result<()> {
        self.flush()?;
        record::write(&mut self.unwritten, task, Digest::default(), |it| {
            it.push(STARTED)
        });
        self.flush().inspect_err(|_| self.unwritten.clear())?;
        self.started.insert(task);
        self.file.sync_data()
    }

    pub fn end(&mut self, task: u64, ended: &Ended) {
        self.started.remove(&task);
        record::write(&mut self.unwritten, task, Digest::default(), |it| {
            ended.encode(it)
        });
    }

    /// After this, killing the agent loses no record.
    pub fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.unwritten, self.end)?;
        self.end += self.unwritten.len() as u64;
        self.unwritten.clear();
        self.unwritten.shrink_to(1 << 20);
        Ok(())
    }
}
