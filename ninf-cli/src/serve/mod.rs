//! `ninf serve`: pools behind HTTP, for clients in any language.

mod arguments;
mod arrays;
mod body;
mod calls;
mod catalog;
mod form;
mod limits;
mod memory;
mod objects;
mod openapi;
mod results;
mod routes;
mod submitted;
mod umbridge;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use ninf_runtime::Client;
use ninf_runtime::dynamic::npy;

use self::catalog::Catalog;
use self::objects::Objects;
use self::submitted::Submitted;
use crate::http::Listener;
use crate::live::Page;
use crate::map::options::duration;

#[derive(clap::Args)]
#[command(after_help = "\
It prints its URL, which holds a secret, and serves until it is interrupted. It listens on this machine alone, so reach
it from another with `ssh -L`. A browser shows a live page at the URL, with a form to try routines. URL/openapi.json
describes them, and URL/Ninf.m, URL/ninf.R and URL/Ninf.java are clients.

Example:
  ninf serve ./routines --on slurm -n 2 --port 4242")]
pub struct Args {
    /// The server executables, on this machine, or agent://NAME
    #[arg(value_name = "EXE", required = true)]
    programs: Vec<PathBuf>,
    /// Where to run; repeat it for several sites [default: $NINF_SITE, or else local]
    #[arg(long, value_name = "SITE")]
    on: Vec<String>,
    /// The most workers of each executable, over all sites [default: this machine's cores]
    #[arg(long, short = 'n', value_parser = clap::value_parser!(u32).range(1..))]
    workers: Option<u32>,
    /// The port to listen on [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// When an idle worker is given back
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = duration)]
    idle: Duration,
    /// How often a function's call runs again after its worker is lost; 0 for never
    #[arg(long, value_name = "N", default_value_t = 3)]
    retries: u32,
    /// Fail a call that runs for longer than this, such as 90s or 2h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
    /// How many MPI processes run an entry with a Backend
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    ranks: Option<u32>,
}

/// What all connections share. It lasts as long as the process.
struct Server {
    /// The path that all requests start with.
    base: String,
    page: Page,
    catalog: Catalog,
    submitted: Submitted,
    objects: Objects,
}

pub fn run(client: &Client, args: Args) -> ExitCode {
    memory::free_large_blocks_at_once();
    serve(client, &args).unwrap_or_else(crate::fail)
}

fn serve(client: &Client, args: &Args) -> Result<ExitCode, String> {
    let (catalog, listener) = (Catalog::new(client, args)?, Listener::bind(args.port)?);
    let no_thread = |error| format!("cannot start a thread: {error}");
    let (base, pools) = (listener.base(), catalog.pools.clone());
    let look = move || {
        // This runs once a second, so an idle server holds no array's memory.
        npy::Incoming::free_spares();
        let statuses = pools.iter().map(|(name, pool)| {
            let mut status = pool.status();
            status.id.clone_from(name);
            Ok(status)
        });
        statuses.collect()
    };
    let page = Page::start(&base, "ninf serve", &form::chooser(&catalog, &base), look);
    Ok(listener.serve(Box::leak(Box::new(Server {
        page: page.map_err(no_thread)?,
        submitted: Submitted::new().map_err(no_thread)?,
        objects: Objects::default(),
        catalog,
        base,
    }))))
}
