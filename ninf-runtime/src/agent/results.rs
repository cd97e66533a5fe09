//! Collects a run's results: copies its logs, and reads them in the order of the tasks.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::folder::{LOG, Revive};
use super::log::{Content, Ended, Reader, STARTED};
use super::run::Pauses;
use super::{Run, State, malformed};
use crate::client::worker_call::Outcome;
use crate::journal::Digest;
use crate::marshal::split_raised;
use crate::os::files::{Replacement, file_error};
use crate::pool::OutFile;
use crate::{Error, ErrorKind, FromValue, Result, Routine, Value};

/// The results of a [`Run`], in the order of its tasks. Each has a value for each parameter, as a
/// [dynamic call](Routine::remote)'s has.
///
/// A task's OUT files are written as its result is given. A relative name starts from this program's
/// working directory.
#[must_use = "nothing is collected until this is iterated"]
pub struct Results {
    run: Run,
    routine: Option<Routine>,
    waits: bool,
    /// The run's state when its logs were last copied.
    state: Option<State>,
    /// A copy of each log, and the end of its whole records.
    logs: Vec<(File, u64)>,
    /// For each task that has ended, its log's number from 1 and the start of its record.
    places: Vec<(u32, u64)>,
    reader: (u32, Reader),
    next: usize,
    scalars: Vec<Option<i64>>,
    folder: PathBuf,
    is_finished: bool,
    is_cut_short: bool,
}

impl Results {
    pub(super) fn new(run: Run, waits: bool) -> Result<Self> {
        let plan = run.plan()?;
        Ok(Self {
            run,
            routine: plan.routines.get(plan.main).map(|it| it.routine()),
            waits,
            state: None,
            logs: Vec::new(),
            places: vec![(0, 0); plan.tasks as usize],
            reader: Default::default(),
            next: 0,
            scalars: Vec::new(),
            folder: PathBuf::new(),
            is_finished: false,
            is_cut_short: false,
        })
    }

    /// Writes OUT files below this folder, in place of the working directory.
    pub fn files_in(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = folder.into();
        self
    }

    /// Gives each task's one result, for a routine that has one.
    pub fn values<T: FromValue>(self) -> impl Iterator<Item = Result<T>> {
        self.map(|values| {
            match <[_; 1]>::try_from(Vec::from_iter(
                values?.into_iter().filter(|it| !it.is_none()),
            )) {
                Ok([value]) => value.get(),
                Err(all) => Err(Error::argument(format!(
                    "the routine has {} results, not one; take each from the list of values",
                    all.len()
                ))),
            }
        })
    }

    /// The integer arguments of the last task that was given, by the positions of their parameters.
    pub fn scalars(&self) -> &[Option<i64>] {
        &self.scalars
    }

    /// Whether the last task that was given has ended. If not, its error only says so.
    pub fn was_finished(&self) -> bool {
        self.is_finished
    }

    /// Whether the last error was the whole run's, and no one task's. Nothing follows it.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    /// Copies what the logs have gained.
    fn catch_up(&mut self) -> Result<()> {
        let is_first = self.state.is_none() && self.waits;
        let report = self.run.look(if is_first {
            Revive::Resting
        } else {
            Revive::Dead
        })?;
        let scratch = std::env::temp_dir();
        let unwritable = |error| file_error("write to", &scratch, &error);
        for (at, &length) in report.logs.iter().enumerate() {
            if at == self.logs.len() {
                self.logs
                    .push((tempfile::tempfile().map_err(unwritable)?, 0));
            }
            let (file, end) = &mut self.logs[at];
            if length <= *end {
                continue;
            }
            // What follows the last whole record may have been read while it was written.
            file.seek(SeekFrom::Start(*end)).map_err(unwritable)?;
            let name = Path::new(&(at + 1).to_string()).join(LOG);
            let length = self.run.gate.fetch(&self.run.id, &name, *end, file)?;
            let mut reader = Reader::at(*end);
            while let Some((task, body)) = reader.next(file, length).map_err(unwritable)? {
                let place = self.places.get_mut(task as usize).filter(|it| it.0 == 0);
                if let Some(place) = place.filter(|_| body.first() != Some(&STARTED)) {
                    *place = (at as u32 + 1, *end);
                }
                *end = reader.offset;
            }
        }
        (self.state, self.reader) = (Some(report.status.state), Default::default());
        match report.status.state {
            State::Failed if self.waits && self.places[self.next].0 == 0 => {
                Err(self.run.given_up(&report.status))
            }
            _ => Ok(()),
        }
    }

    /// The outer error is the whole run's.
    fn take(&mut self) -> Result<Result<Vec<Value>>> {
        let mut pauses = Pauses::new();
        let (log, start) = loop {
            let why = match (self.places[self.next], self.state) {
                (place @ (1.., _), _) => break place,
                (_, Some(State::Finished)) => {
                    let why = format!("task {} has no result", self.next);
                    return Err(self.run.blame(malformed("its log", why)));
                }
                (_, Some(State::Cancelled)) => "not finished, since the run was cancelled",
                (_, Some(_)) if !self.waits => "not finished",
                (_, state) => {
                    state.map_or(Ok(()), |_| pauses.wait())?;
                    self.catch_up()?;
                    continue;
                }
            };
            (self.is_finished, self.scalars) = (false, Vec::new());
            return Ok(Err(Error::new(ErrorKind::Cancelled, why)));
        };
        if self.reader.0 != log {
            self.reader = (log, Reader::default());
        }
        let ((file, end), reader) = (&self.logs[log as usize - 1], &mut self.reader.1);
        reader.offset = start;
        let record = reader
            .next(file, *end)
            .map_err(|it| Error::system("read the copy of a log", it))?;
        let Ended {
            outcome,
            scalars,
            files,
        } = Ended::decode(record.unwrap_or_default().1)?;
        (self.is_finished, self.scalars) = (true, scalars);
        match files
            .into_iter()
            .try_for_each(|(file, content)| self.write(&file, &content))
        {
            Err(error) if error.kind() == ErrorKind::File => return Ok(Err(error)),
            written => written?,
        }
        Ok(outcome.and_then(|outcome| match outcome {
            Outcome::Returned(values) => Ok(values),
            Outcome::Bytes(raised, _) => {
                let (text, encoded) = split_raised(raised.bytes());
                let error = Error::of_routine(encoded, &text);
                Err(self
                    .routine
                    .iter()
                    .fold(error, |error, it| it.mark(error.within(it))))
            }
        }))
    }

    fn write(&self, OutFile { name, original }: &OutFile, content: &Content) -> Result<()> {
        let path = &self.folder.join(name);
        let unwritable = |error| file_error("write", path, &error);
        fs::create_dir_all(path.parent().unwrap_or(path)).map_err(unwritable)?;
        let draft = Replacement::begin(&std::path::absolute(path).map_err(unwritable)?)?;
        let mut file = File::create(draft.path()).map_err(unwritable)?;
        match content {
            Content::Bytes(bytes) => file.write_all(bytes).map_err(unwritable)?,
            Content::Kept(name) => drop(self.run.gate.fetch(&self.run.id, name, 0, &mut file)?),
        }
        if let Some(original) = original.filter(|_| path.exists())
            && ![Digest(original), Digest::of_file(&draft.path())?]
                .contains(&Digest::of_file(path)?)
        {
            let why = format!(
                "{} is not the file that the task started from, so it was not replaced; move it \
                 away, or collect in another folder",
                path.display()
            );
            return Err(Error::new(ErrorKind::File, why));
        }
        draft.commit()
    }
}

impl Iterator for Results {
    type Item = Result<Vec<Value>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.next == self.places.len() || self.is_cut_short {
            return None;
        }
        let taken = self.take();
        (self.next, self.is_cut_short) = (self.next + 1, taken.is_err());
        Some(taken.flatten())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.places.len() - self.next))
    }
}

impl std::fmt::Debug for Results {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Results").field(&self.run).finish()
    }
}
