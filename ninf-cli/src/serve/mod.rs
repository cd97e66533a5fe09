//! `ninf serve`: pools behind HTTP, for clients in any language.

mod admission;
mod arguments;
mod arrays;
mod body;
mod calls;
mod catalog;
mod limits;
mod listener;
mod objects;
mod openapi;
mod reply;
mod results;
mod routes;
mod submitted;
mod umbridge;

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use ninf_runtime::Client;

use self::admission::Token;
use self::catalog::Catalog;
use self::objects::Objects;
use self::submitted::Submitted;
use crate::map::options::duration;

#[derive(clap::Args)]
#[command(after_help = "\
It prints its URL, which holds a secret, and serves until it is interrupted. It listens on this machine alone, so reach
it from another with `ssh -L`. URL/openapi.json describes it, and URL/Ninf.m, URL/ninf.R and URL/Ninf.java are clients.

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
    token: Token,
    catalog: Catalog,
    submitted: Submitted,
    objects: Objects,
}

pub fn run(client: &Client, args: Args) -> ExitCode {
    serve(client, &args).map_or_else(crate::fail, |()| ExitCode::SUCCESS)
}

fn serve(client: &Client, args: &Args) -> Result<(), String> {
    let catalog = Catalog::new(client, args)?;
    let unheard = |error| {
        let port = args.port;
        format!("cannot listen on port {port}: {error}; choose another `--port`, or leave it out")
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).map_err(unheard)?;
    let server = Box::leak(Box::new(Server {
        token: Token::new().map_err(|error| format!("cannot make a token: {error}"))?,
        catalog,
        submitted: Submitted::new().map_err(|error| format!("cannot start a thread: {error}"))?,
        objects: Objects::default(),
    }));
    let address = listener.local_addr().map_err(unheard)?;
    match crate::print(format!("http://{address}/{}\n", server.token).as_bytes()) {
        ExitCode::SUCCESS => listener::serve(server, &listener),
        _ => Err("nobody could learn the URL".to_owned()),
    }
}
