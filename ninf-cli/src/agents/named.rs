//! `ninf agent`: starts, lists and stops named agents.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use ninf_runtime::Client;
use ninf_runtime::agent::Named;

use super::{status, text};

#[derive(clap::Args)]
#[command(after_help = "\
An agent keeps workers warm. `agent://NAME` is then a site for any of your programs, and stands for an EXE in `ninf call`,
`map` and `describe`.

Example:
  ninf agent start warm ./routines -n 2 && ninf call agent://warm norm x='[3, 4]' && ninf agent list && ninf agent stop warm")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start an agent, or give further or rebuilt executables to one that exists
    Start {
        /// Its name: letters, digits, `_` and `-`
        name: String,
        /// The server executables, on this machine
        #[arg(required = true, value_name = "EXE")]
        programs: Vec<PathBuf>,
        /// Where its workers run [default: $NINF_SITE, or else local]
        #[arg(long, value_name = "SITE")]
        on: Option<String>,
        /// The workers for each executable [default: this machine's cores]
        #[arg(long, short = 'n', value_parser = clap::value_parser!(u32).range(1..))]
        workers: Option<u32>,
        /// Give the workers back after so long without a client; the next client starts them again
        #[arg(long, value_name = "TIME", default_value = "1h", value_parser = crate::map::options::duration)]
        idle: Duration,
    },
    /// List your agents, as `ninf status` does
    List(status::Where),
    /// End an agent and its jobs
    Stop {
        /// Its name, or NAME@HOST if this machine has not started it
        name: String,
        /// Also delete the objects and the data that clients have kept in it
        #[arg(long)]
        remove: bool,
    },
}

pub fn run(client: &Client, args: Args) -> ExitCode {
    let done = match args.action {
        Action::List(place) => {
            return status::list(client, &place, |it| it.id.starts_with("agent://"));
        }
        Action::Start {
            name,
            programs,
            on,
            workers,
            idle,
        } => start(client, &name, &programs, on, (workers, idle)),
        Action::Stop { name, remove } => stop(client, &name, remove).map_err(text),
    };
    done.map_or_else(crate::fail, |()| ExitCode::SUCCESS)
}

fn start(
    client: &Client,
    name: &str,
    programs: &[PathBuf],
    on: Option<String>,
    (workers, idle): (Option<u32>, Duration),
) -> Result<(), String> {
    (programs.iter()).try_for_each(|it| crate::server_executable::interface_of(it).map(drop))?;
    let site = on
        .map_or_else(|| client.default_site(), |it| client.site(&it))
        .map_err(text)?;
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let (workers, mut url) = (workers.map_or_else(cores, |it| it as usize), String::new());
    for program in programs {
        url = Named::start(&site.with_default_program(program), name, workers, idle)
            .map_err(text)?
            .url();
    }
    println!("{url}");
    Ok(())
}

fn stop(client: &Client, name: &str, removes: bool) -> ninf_runtime::Result<()> {
    let agent = Named::find(client, name)?;
    if removes {
        agent.remove()?;
    } else if !agent.stop()? {
        eprintln!(
            "stopped; what its clients have kept stays until `ninf agent stop {name} --remove`"
        );
    }
    Ok(())
}
