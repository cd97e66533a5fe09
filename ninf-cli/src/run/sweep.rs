//! Runs the checked rows on a pool, and puts each one's files in its folder as it ends.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use ninf_runtime::service::TaskKey;
use ninf_runtime::{Arg, Error, ErrorKind, Pool, Site, Value};

use super::folders::Folders;
use super::journal::Journal;
use super::plan::Ended;
use super::planning::Planner;
use super::results::Results;
use super::service::{PREPARE, ROUTINES, RUN};
use crate::map::options::Options;
use crate::map::table::Table;

pub struct Sweep<'a> {
    pub options: &'a Options,
    pub table: &'a Table,
    pub planner: Planner<'a>,
    pub folders: Folders,
    pub results: Results,
}

/// A journal, with the number and the key of each row that it lacks.
type Resumed = (Journal, Vec<(usize, TaskKey)>);
/// The pieces of the archives that are on their way, by the position of their task in the map.
type Arriving = Arc<Mutex<HashMap<usize, File>>>;

impl Sweep<'_> {
    /// Gives all `count` rows their results, unless the journal is only read.
    pub fn run(&mut self, sites: &[Site], count: usize) -> Result<(), String> {
        if !self.options.partial {
            self.folders.lock().map_err(|it| self.unwritable(it))?;
        }
        let resumed = self.resume(sites)?;
        let left = resumed.as_ref().map_or(count, |it| it.1.len());
        match left {
            _ if self.options.partial => Ok(()),
            0 => self.folders.arrange().map_err(|it| self.unwritable(it)),
            _ => (self.options).on_pool((sites, left), |pool| self.farm(pool, left, resumed)),
        }
    }

    fn unwritable(&self, error: io::Error) -> String {
        format!("cannot write to {}: {error}", self.folders.root().display())
    }

    fn resume(&mut self, sites: &[Site]) -> Result<Option<Resumed>, String> {
        let Some(options) = self.options.journal_options() else {
            return Ok(None);
        };
        let journal = Journal::open(&options, &self.planner.plan, self.options.ranks, sites);
        let (mut journal, mut left) = (journal.map_err(|it| it.to_string())?, Vec::new());
        self.folders.read_marks();
        let (mut kept, mut spoilt) = (0, 0);
        for (number, row) in self.table.rows().enumerate() {
            let task = self.planner.task(number, &row?)?;
            let (key, record) = journal.look_up(&task).map_err(|it| it.to_string())?;
            let was_run = record.is_some();
            match record.and_then(|it| Some((self.folders.claim(number, &it.1)?, it.0))) {
                Some((found, ended)) => {
                    let is_moved = !self.options.partial;
                    let folder = if is_moved {
                        self.folders.of_row(number)
                    } else {
                        found
                    };
                    let put = self.results.put(number, ended, Some(&folder));
                    kept += put.map(|()| 1).map_err(|it| self.unwritable(it))?;
                }
                None => {
                    spoilt += usize::from(was_run);
                    left.push((number, key));
                }
            }
        }
        if kept > 0 {
            eprintln!("{kept} from the journal");
        }
        if spoilt > 0 {
            let root = self.folders.root().display();
            eprintln!(
                "note: {spoilt} of the journal's rows do not count, since their files in {root} are gone or changed"
            );
        }
        Ok(Some((journal, left)))
    }

    fn farm(&mut self, pool: &Pool, count: usize, resumed: Option<Resumed>) -> Result<(), String> {
        let plan = Value::from_serde(self.planner.plan.clone()).map_err(|it| it.to_string())?;
        let prepare = ROUTINES[PREPARE].shown_as("preparing a worker".to_owned());
        let prepared = prepare
            .remote(pool, vec![plan.into()])
            .on_every_worker()
            .call();
        prepared.map_err(|it| it.to_string())?;
        // Until now nothing has changed, so a site that does not work costs no earlier result.
        self.folders.arrange().map_err(|it| self.unwritable(it))?;

        let Self {
            options,
            table,
            planner,
            folders,
            results,
        } = self;
        let unwritable = |error| format!("cannot write to {}: {error}", folders.root().display());
        let number_of = |at: usize| resumed.as_ref().map_or(at, |it| it.1[at].0);
        let (mut rows, arriving) = (table.rows().enumerate(), Arriving::default());
        let run = ROUTINES[RUN].shown_as(planner.plan.program.shown());
        let call = |at: usize| {
            let refused = |why| Error::new(ErrorKind::Argument, why);
            let row = rows.find(|it| it.0 == number_of(at)).map(|it| it.1);
            let row = row.unwrap_or(Err("the table shrank".to_owned()));
            let task = row.and_then(|row| planner.task(number_of(at), &row));
            let mut args = vec![Value::from_serde(task.map_err(refused)?)?.into()];
            args.resize_with(run.method().params.len(), Arg::none);
            let (arriving, root) = (arriving.clone(), folders.root().to_owned());
            let take_piece = move |_: usize, values: &mut [Value]| {
                let mut arriving = crate::lock(&arriving);
                let file = arriving
                    .remove(&at)
                    .map_or_else(|| tempfile::tempfile_in(&root), Ok);
                let offset = values[0].as_slice::<u64>()?[0];
                let write = |it: File| it.write_all_at(values[1].as_bytes(), offset).map(|()| it);
                let file = file.and_then(write).map_err(|error| {
                    Error::new(
                        ErrorKind::File,
                        format!("cannot write to {}: {error}", root.display()),
                    )
                });
                arriving.insert(at, file?);
                Ok(())
            };
            Ok(options.with_retries(run.remote_with(pool, args, take_piece)))
        };
        let mut outcomes = pool.try_map(0..count, call).progress().as_completed();
        while let Some((at, outcome)) = outcomes.next() {
            let start = crate::lock(&arriving).remove(&at);
            let reply = outcome.and_then(|values| {
                let [_, ended, offset, rest, _, _] = values.try_into().map_err(|_| malformed())?;
                Ok((ended.into_serde::<Ended>()?, offset.get::<u64>()?, rest))
            });
            let (ended, offset, rest) = match reply {
                Ok(reply) => reply,
                Err(error) if outcomes.is_cut_short() => return Err(error.to_string()),
                Err(error) => {
                    let error = Some(error.to_string());
                    let put = results.put(
                        number_of(at),
                        Ended {
                            error,
                            ..Ended::default()
                        },
                        None,
                    );
                    put.map_err(unwritable)?;
                    continue;
                }
            };
            let start: Box<dyn Read> = match start {
                Some(file) => Box::new(BufReader::new(file.take(offset))),
                None => Box::new(io::empty()),
            };
            let number = number_of(at);
            let listing = folders.unpack(number, start.chain(rest.as_bytes()));
            let mut listing = listing.map_err(unwritable)?;
            if let Some((journal, left)) = resumed.as_ref().filter(|_| ended.error.is_none()) {
                listing.mark = folders.mark(number).map_err(unwritable)?;
                (journal.record(left[at].1, &ended, listing)).map_err(|it| it.to_string())?;
            }
            (results.put(number, ended, Some(&folders.of_row(number)))).map_err(unwritable)?;
        }
        Ok(())
    }
}

fn malformed() -> Error {
    Error::new(ErrorKind::Protocol, "the worker's reply is malformed")
}
