//! Runs the checked rows on a pool.

use std::io::{IsTerminal, Write};
use std::sync::mpsc::channel;

use ninf_runtime::model::{Backend, Entry};
use ninf_runtime::{
    Client, Error, ErrorKind, JournalOptions, OldResults, Pool, PoolOptions, Routine, Site, Value,
};

use super::binding::Binder;
use super::output::{self, Output};
use super::table::{Rows, Table};
use super::{Args, LISTED, Old};
use crate::call::results::{show_callback, unwritable};

pub struct Sweep<'a> {
    args: &'a Args,
    routine: &'a Routine,
    sites: Vec<Site>,
}

/// The rows that have no results.
#[derive(Default)]
pub struct Tally {
    pub failed: usize,
    pub unfinished: usize,
}

impl<'a> Sweep<'a> {
    /// Looks up the sites, and starts nothing.
    pub fn new(
        client: &Client,
        args: &'a Args,
        entry: &Entry,
        routine: &'a Routine,
    ) -> Result<Self, String> {
        let mut sites = Vec::from_iter(args.on.iter().map(|name| client.site(name)));
        if sites.is_empty() {
            sites.push(client.default_site());
        }
        let prepare = |site: Result<Site, Error>| {
            let mut site = (site.map_err(|error| error.to_string())?)
                .with_default_program(&args.program)
                .with_output(|output| drop(std::io::stderr().write_all(output.bytes)));
            if std::io::stderr().is_terminal() {
                site = site.with_status(|status| eprintln!("{status}"));
            }
            if entry.backend != Backend::Normal {
                site = site.with_entry(&entry.path());
            }
            Ok(args
                .ranks
                .map_or(site.clone(), |ranks| site.with_ranks(ranks)))
        };
        Ok(Self {
            args,
            routine,
            sites: sites
                .into_iter()
                .map(prepare)
                .collect::<Result<_, String>>()?,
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
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let workers = self.args.workers.map_or_else(cores, |most| most as usize);
        // With no least size, rows from the journal start no worker and idle ones are given back.
        let options = PoolOptions::new(workers.min(count))
            .least(0)
            .retries(self.args.retries);
        let options = self.sites[1..]
            .iter()
            .fold(options, |options, site| options.also(site));
        let pool = self.sites[0].pool_with(options);
        let pool = pool.map_err(|error| error.to_string())?;
        let tally = self.farm(&pool, table, count, binder, output);
        summarise(&pool);
        if let Err(error) = pool.close() {
            eprintln!("warning: {error}");
        }
        tally.map_err(|why| format!("{why}\n{} was not written", self.args.out.display()))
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
            Ok(if self.args.retries > 0 {
                call.repeatable()
            } else {
                call
            })
        };
        let mut results = pool.try_map(0..count, call).progress();
        if let Some(options) = journal_options(self.args) {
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
            let is_unfinished = self.args.partial
                && result
                    .as_ref()
                    .is_err_and(|it| it.kind() == ErrorKind::Cancelled);
            let outcome = result
                .map_err(|error| error.to_string())
                .and_then(|values| {
                    output::results(method, values, &scalars).map_err(|error| error.to_string())
                });
            let row = next(&mut behind)?;
            let put = output.write(&row, &outcome);
            put.map_err(|error| unwritable(&self.args.out, error))?;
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

fn journal_options(args: &Args) -> Option<JournalOptions> {
    let mut options = JournalOptions::new(args.journal.as_ref()?);
    options = match args.old_results {
        Some(Old::Keep) => options.old_results(OldResults::Keep),
        Some(Old::Rerun) => options.old_results(OldResults::Rerun),
        None => options,
    };
    if args.skip_callbacks {
        options = options.skip_callbacks();
    }
    Some(if args.partial {
        options.partial()
    } else {
        options
    })
}

fn summarise(pool: &Pool) {
    let sites = pool.sites();
    if sites
        .iter()
        .all(|site| site.started == 0 && site.last_error.is_none())
    {
        return;
    }
    let width = sites.iter().map(|site| site.name.len()).fold(4, usize::max);
    eprintln!("{:width$}  workers  lost      calls       busy", "site");
    for site in &sites {
        let (name, busy) = (&site.name, site.busy.as_secs_f64());
        let (started, lost, calls) = (site.started, site.lost, site.calls);
        eprintln!("{name:width$}  {started:7}  {lost:4}  {calls:9}  {busy:7.1} s");
    }
    for site in &sites {
        if let Some(error) = &site.last_error {
            eprintln!("last error on {}: {error}", site.name);
        }
    }
}
