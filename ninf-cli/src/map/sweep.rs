//! Runs the checked rows on a pool.

use std::sync::mpsc::channel;

use ninf_runtime::agent::Handover;
use ninf_runtime::model::{Backend, Entry};
use ninf_runtime::{Client, Error, ErrorKind, Pool, Routine, Site, Value};

use super::binding::Binder;
use super::output::{self, Output};
use super::table::{Rows, Table};
use super::{Args, LISTED, Tally};
use crate::call::results::{show_callback, unwritable};

pub struct Sweep<'a> {
    args: &'a Args,
    routine: &'a Routine,
    sites: Vec<Site>,
}

impl<'a> Sweep<'a> {
    /// Looks up the sites, and starts nothing.
    pub fn new(
        client: &Client,
        args: &'a Args,
        entry: &Entry,
        routine: &'a Routine,
    ) -> Result<Self, String> {
        let prepare = |site: Site| {
            let mut site = site.with_default_program(&args.program);
            if entry.backend != Backend::Normal {
                site = site.with_entry(&entry.path());
            }
            (args.options.ranks).map_or(site.clone(), |ranks| site.with_ranks(ranks))
        };
        let sites = args.options.sites(client).map_err(|it| it.to_string())?;
        Ok(Self {
            args,
            routine,
            sites: sites.into_iter().map(prepare).collect(),
        })
    }

    /// Writes all `count` rows to `output`.
    pub fn run(
        &self,
        table: &Table,
        count: usize,
        binder: Binder,
        output: &mut Output,
    ) -> Result<Tally, String> {
        if count == 0 {
            return Ok(Tally::default());
        }
        let farm = |pool: &Pool| self.farm(pool, table, count, binder, output);
        let tally = self.args.options.on_pool((&self.sites, count), farm);
        tally.map_err(|why| format!("{why}\n{} was not written", self.args.out().display()))
    }

    /// Makes the calls of all `count` rows into a run.
    pub fn hand_over(
        &self,
        table: &Table,
        count: usize,
        mut binder: Binder,
    ) -> ninf_runtime::Result<Handover> {
        let pool = self.args.options.pool(&self.sites, count)?;
        let mut handover = Handover::new(&pool)?;
        for row in table.rows() {
            let bound = row.and_then(|row| binder.bind(&row));
            let bound = bound.map_err(|why| Error::new(ErrorKind::Argument, why));
            handover.add(
                bound.map(|it| self.args.options.apply(self.routine.remote(&pool, it.args))),
            )?;
        }
        Ok(handover)
    }

    fn farm(
        &self,
        pool: &Pool,
        table: &Table,
        count: usize,
        mut binder: Binder,
        output: &mut Output,
    ) -> Result<Tally, String> {
        // The rows are read again for the output, so that those behind a slow one take no memory.
        let (started, waiting) = channel();
        let (mut ahead, mut behind) = (table.rows(), table.rows());
        let next = |rows: &mut Rows| rows.next().unwrap_or(Err("the table shrank".to_owned()));
        let call = |_| {
            // A file that a cell names may have changed since the check. That row then fails alone.
            let bound = next(&mut ahead).and_then(|row| binder.bind(&row));
            let _ = started.send(bound.as_ref().map_or(Vec::new(), |it| it.scalars.clone()));
            let bound = bound.map_err(|why| Error::new(ErrorKind::Argument, why))?;
            let routine = self.routine.clone();
            let show = move |at: usize, values: &mut [Value]| {
                show_callback(&routine.method().params[at], values);
                Ok(())
            };
            let call = self.routine.remote_with(pool, bound.args, show);
            Ok(self.args.options.apply(call))
        };
        let mut results = pool.try_map(0..count, call).progress();
        if let Some(mut options) = self.args.options.journal_options() {
            if self.args.skip_callbacks {
                options = options.skip_callbacks();
            }
            results = results
                .journal_with(options)
                .map_err(|error| error.to_string())?;
        }
        let (method, mut written, mut failures, mut tally) =
            (self.routine.method(), 0, Vec::new(), Tally::default());
        while let Some(result) = results.next() {
            if results.is_cut_short() {
                return Err(result.err().map(|it| it.to_string()).unwrap_or_default());
            }
            let scalars = waiting.try_recv().unwrap_or_default();
            let is_unfinished = self.args.options.partial
                && result
                    .as_ref()
                    .is_err_and(|it| it.kind() == ErrorKind::Cancelled);
            let outcome = result
                .map_err(|error| error.to_string())
                .and_then(|values| {
                    output::results(method, values, &scalars).map_err(|error| error.to_string())
                });
            let row = next(&mut behind)?;
            let error = outcome.as_ref().err().map(String::as_str);
            let put = output.write(&row, outcome.as_deref().unwrap_or_default(), error);
            put.map_err(|error| unwritable(self.args.out(), error))?;
            written += 1;
            if is_unfinished {
                tally.unfinished += 1;
            } else if let Err(why) = outcome {
                tally.failed += 1;
                if tally.failed <= LISTED {
                    failures.push(format!("{} {}: {why}", table.words().0, row.number));
                }
            }
        }
        drop(results);
        failures.iter().for_each(|failure| eprintln!("{failure}"));
        match written == count {
            true => Ok(tally),
            false => Err(format!("the sweep stopped after {written} of {count} rows")),
        }
    }
}
