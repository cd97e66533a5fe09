//! The options that `ninf map` and `ninf run` share, and the pool that they describe.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use encoding_rs::Encoding;
use ninf_runtime::{
    Call, Client, JournalOptions, OldResults, Pool, PoolOptions, Result, Site, Timeouts,
};

use super::numbers::Mark;

#[derive(clap::Args)]
pub struct Options {
    /// Where to run; repeat it for several sites [default: $NINF_SITE, or else local]
    #[arg(long, value_name = "SITE")]
    pub on: Vec<String>,
    /// Hand the work to an agent on the site, print the run's id for `ninf collect`, and exit
    #[arg(long, conflicts_with_all = ["journal", "out"])]
    pub detach: bool,
    /// The most workers, over all sites [default: this machine's cores]
    #[arg(long, short = 'n', value_parser = clap::value_parser!(u32).range(1..))]
    workers: Option<u32>,
    /// Keep finished rows here, so that only new ones run after an interruption or an edit
    #[arg(long, value_name = "FILE")]
    pub journal: Option<PathBuf>,
    /// What to do with the journal's results from before the code changed
    #[arg(long, value_name = "WHAT", requires = "journal")]
    old_results: Option<Old>,
    /// Run nothing, and write the table with the results that the journal has so far
    #[arg(long, requires = "journal")]
    pub partial: bool,
    /// How often a row runs again after its worker is lost; 0 for never
    #[arg(long, value_name = "N", default_value_t = 3)]
    retries: u32,
    /// Fail a row that runs for longer than this, such as 90s or 2h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// How many MPI processes each worker has, for an MPI routine or program
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub ranks: Option<u32>,
    /// The decimal mark, where the table leaves it in doubt
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<Mark>,
    /// The table's encoding, if it has no byte-order mark [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Old {
    /// Use them
    Keep,
    /// Run their rows again
    Rerun,
}

fn encoding(name: &str) -> std::result::Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("try a name such as utf-16le, windows-1251 or shift_jis")
}

pub fn duration(text: &str) -> std::result::Result<Duration, &'static str> {
    let time = ninf_runtime::embed::parse_duration(text).filter(|it| !it.is_zero());
    time.ok_or("give a number and a unit, such as 90s, 10m or 2h")
}

/// Looks up the sites that `--on` names, and starts nothing. There is at least one.
pub fn sites(client: &Client, on: &[String]) -> Result<Vec<Site>> {
    let mut sites = Vec::from_iter(on.iter().map(|name| client.site(name)));
    if sites.is_empty() {
        sites.push(client.default_site());
    }
    let show = |site: Site| {
        let site = site.with_output(|output| drop(std::io::stderr().write_all(output.bytes)));
        match std::io::stderr().is_terminal() {
            true => site.with_status(|status| eprintln!("{status}")),
            false => site,
        }
    };
    sites.into_iter().map(|site| site.map(show)).collect()
}

/// The number that `-n` gives, or else that of this machine's cores.
pub fn default_workers(given: Option<u32>) -> usize {
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    given.map_or_else(cores, |most| most as usize)
}

impl Options {
    pub fn sites(&self, client: &Client) -> Result<Vec<Site>> {
        sites(client, &self.on)
    }

    /// A pool for so many `rows`, which starts no worker until it has a task.
    pub fn pool(&self, sites: &[Site], rows: usize) -> Result<Pool> {
        let workers = default_workers(self.workers);
        // With no least size, rows from the journal start no worker and idle ones are given back.
        let options = PoolOptions::new(workers.min(rows.max(1))).least(0);
        let options = (sites[1..].iter()).fold(options.retries(self.retries), PoolOptions::also);
        sites[0].pool_with(options)
    }

    /// Runs `work` on a pool for so many `rows`, and then says what each site has done.
    pub fn on_pool<T>(
        &self,
        (sites, rows): (&[Site], usize),
        work: impl FnOnce(&Pool) -> std::result::Result<T, String>,
    ) -> std::result::Result<T, String> {
        let pool = self.pool(sites, rows).map_err(|it| it.to_string())?;
        let done = work(&pool);
        summarise(&pool);
        if let Err(error) = pool.close() {
            eprintln!("warning: {error}");
        }
        done
    }

    /// A row's call, with its retries and its time limit.
    pub fn apply<'i, 'o, R, E, C>(&self, call: Call<'i, 'o, R, E, C>) -> Call<'i, 'o, R, E, C> {
        self.with_retries(match self.timeout {
            Some(limit) => call.with_timeouts(Timeouts::new().execution(limit)),
            None => call,
        })
    }

    pub fn with_retries<'i, 'o, R, E, C>(
        &self,
        call: Call<'i, 'o, R, E, C>,
    ) -> Call<'i, 'o, R, E, C> {
        match self.retries {
            0 => call,
            _ => call.repeatable(),
        }
    }

    pub fn journal_options(&self) -> Option<JournalOptions> {
        let options = JournalOptions::new(self.journal.as_ref()?);
        let options = match self.old_results {
            Some(Old::Keep) => options.old_results(OldResults::Keep),
            Some(Old::Rerun) => options.old_results(OldResults::Rerun),
            None => options,
        };
        Some(match self.partial {
            true => options.partial(),
            false => options,
        })
    }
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
