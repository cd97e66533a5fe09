//! `ninf cancel` and `ninf remove`: ending a detached run, and deleting it.

use std::process::ExitCode;

use ninf_runtime::agent::Run;
use ninf_runtime::{Client, Result};

#[derive(clap::Args)]
#[command(after_help = "\
The results so far can still be collected.

Example:
  run=$(ninf run --detach -- sleep 600) && ninf cancel \"$run\" && ninf remove \"$run\"")]
pub struct Cancel {
    /// The ids that `--detach` has printed
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
}

#[derive(clap::Args)]
#[command(after_help = "\
A run must have finished, or have been cancelled.

Example:
  run=$(ninf call ./routines norm x='[3, 4]' --detach) && ninf collect \"$run\" --wait && ninf remove \"$run\"")]
pub struct Remove {
    /// The ids that `--detach` has printed
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
}

pub fn cancel(client: &Client, args: Cancel) -> ExitCode {
    let cancel = |run: Run| {
        run.cancel()
            .map(|it| eprintln!("{}: {}", it.id, super::status::progress(&it)))
    };
    each(client, &args.runs, cancel)
}

pub fn remove(client: &Client, args: Remove) -> ExitCode {
    each(client, &args.runs, |run| run.remove())
}

/// An error does not spare the runs after it.
fn each(client: &Client, ids: &[String], act: impl Fn(Run) -> Result<()>) -> ExitCode {
    let errors = ids
        .iter()
        .filter_map(|id| client.attach(id).and_then(&act).err());
    errors.fold(ExitCode::SUCCESS, |_, error| crate::fail(error))
}
