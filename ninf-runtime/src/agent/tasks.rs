//! The file of a run's tasks. A large value has a record of its own, which all its tasks share.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::log::{self, Failure, Reader};
use super::malformed;
use crate::Result;
use crate::data::Buffer;
use crate::journal::{Digest, record};
use crate::os::files::file_error;
use crate::pool::Packed;

pub(super) const FILE: &str = "tasks";
/// The keys of the records that are no tasks. A task's key is its number.
pub(super) const SETUP: u64 = u64::MAX - 1;
const VALUE: u64 = u64::MAX;

#[derive(Serialize, Deserialize)]
enum Stored {
    /// The routine's position in the plan, the call, and where the records of its large values start.
    Call(usize, Box<Packed>, Vec<u64>),
    /// The task's arguments were refused.
    Refused(Failure),
}

/// A routine's position in the plan, with a call of it and that call's large values.
pub(super) type Task = (usize, Packed, Vec<Arc<Buffer>>);

#[derive(Default)]
pub(super) struct Writer {
    /// The bytes that come after the first `sent` of the file.
    pub unsent: Vec<u8>,
    pub sent: u64,
    values: HashMap<Digest, u64>,
}

impl Writer {
    pub fn add(&mut self, key: u64, task: Result<Task>) {
        let stored = match task {
            Ok((routine, call, values)) => Stored::Call(
                routine,
                call.into(),
                values.iter().map(|it| self.place(it.bytes())).collect(),
            ),
            Err(error) => Stored::Refused((&error).into()),
        };
        record::write(&mut self.unsent, key, Digest::default(), |it| {
            log::append(it, &stored)
        });
    }

    fn place(&mut self, bytes: &[u8]) -> u64 {
        let digest = Digest::of(bytes);
        *self.values.entry(digest).or_insert_with(|| {
            let start = self.sent + self.unsent.len() as u64;
            record::write(&mut self.unsent, VALUE, digest, |it| {
                it.extend_from_slice(bytes)
            });
            start
        })
    }
}

pub(super) struct Tasks {
    path: PathBuf,
    file: File,
    length: u64,
    reader: Reader,
    /// The large values of the last task, which the next one often shares.
    values: HashMap<u64, Arc<Buffer>>,
}

impl Tasks {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let opened = File::open(&path).and_then(|it| Ok((it.metadata()?.len(), it)));
        let (length, file) = opened.map_err(|error| file_error("read", &path, &error))?;
        let (reader, values) = Default::default();
        Ok(Self {
            path,
            file,
            length,
            reader,
            values,
        })
    }

    /// The next task or setup whose key is `wanted`. The inner error is that task's own.
    pub fn next(&mut self, wanted: impl Fn(u64) -> bool) -> Result<Option<(u64, Result<Task>)>> {
        let unreadable = |error| file_error("read", &self.path, &error);
        let damaged = || malformed(&self.path.to_string_lossy(), "a record is not whole");
        while self.reader.offset < self.length {
            let record = self
                .reader
                .next(&self.file, self.length)
                .map_err(unreadable)?;
            let (key, body) = record.ok_or_else(damaged)?;
            if key == VALUE || !wanted(key) {
                continue;
            }
            let (routine, call, starts) = match postcard::from_bytes(body).map_err(|_| damaged())? {
                Stored::Call(routine, call, starts) => (routine, *call, starts),
                Stored::Refused(failure) => return Ok(Some((key, Err(failure.into_error())))),
            };
            self.values.retain(|start, _| starts.contains(start));
            for &start in &starts {
                if !self.values.contains_key(&start) {
                    let mut reader = Reader::at(start);
                    let record = reader.next(&self.file, self.length).map_err(unreadable)?;
                    let bytes = record.ok_or_else(damaged)?.1.to_vec();
                    self.values.insert(start, Buffer::from_vec(bytes).into());
                }
            }
            let values = starts.iter().map(|it| self.values[it].clone()).collect();
            return Ok(Some((key, Ok((routine, call, values)))));
        }
        Ok(None)
    }
}
