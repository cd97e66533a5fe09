//! The `ninf` command. Each subcommand has a file of its own, with its arguments and a `run`.

mod agents;
mod bind;
mod build;
mod call;
mod check;
mod completions;
mod describe;
mod doctor;
mod drawing;
mod exec;
#[cfg(test)]
mod help_tests;
mod http;
mod idl_options;
mod installation;
mod invoke_server;
mod live;
mod map;
mod new;
mod ninfg;
mod origin;
mod prefix;
mod python;
mod remote;
mod report;
mod run;
mod script;
mod serve;
mod server_executable;
mod values;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

use clap::{Parser, Subcommand};
use ninf_runtime::embed::{Language, set_language};

/// Call numerical routines on other machines as if they were local.
#[derive(Parser)]
#[command(name = "ninf", version)]
#[command(after_help = "\
`ninf COMMAND --help` has each command's options and an example, which works in the project made below.

Examples:
  ninf new demo --lang c && cd demo    # a small project that works
  ninf build routines.idl
  ninf call ./routines norm x='[3, 4]'
  ninf call ./routines norm x='[3, 4]' --on ssh://host")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a small working project in Rust, C, Fortran or Python
    New(new::Args),
    /// Print the IDL for Fortran sources
    Bind(bind::Args),
    /// Report the errors and warnings in IDL files
    Check(check::Args),
    /// Make a server executable from an IDL file
    Build(build::Args),
    /// Print the interface of a server executable
    Describe(describe::Args),
    /// Call a routine of a server executable, and print its results
    Call(call::Args),
    /// Call a routine for each row of a table, on many workers
    Map(map::Args),
    /// Run any program for each row of a table, on many workers
    Run(run::Args),
    /// Serve routines over HTTP, to Octave, MATLAB, R, Java and UM-Bridge
    Serve(serve::Args),
    /// Get the results of a detached run
    Collect(agents::collect::Args),
    /// List your runs and agents, with their progress
    Status(agents::status::Args),
    /// Show your runs and agents live, with their workers and output
    Top(agents::status::Top),
    /// End a detached run and its jobs
    Cancel(agents::end::Cancel),
    /// Delete a detached run's results from its site
    Remove(agents::end::Remove),
    /// Start, list or stop agents that keep warm workers for your programs
    Agent(agents::named::Args),
    /// Try a site step by step, and say what to change where it fails
    Doctor(doctor::Args),
    /// Run one command on several sites at once
    Exec(exec::Args),
    /// Print the job script for a batch site, without submitting it
    Script(script::Args),
    /// Turn a trace from NINF_TRACE into an HTML page, and predict other runs from it
    Report(report::Args),
    /// Print the folder that has Ninf's headers and libraries
    Prefix(prefix::Args),
    /// Print the script that makes a shell complete these commands
    Completions(completions::Args),
    /// Start and stop workers for a client, which drives it over the standard streams
    InvokeServer(invoke_server::Args),
}

fn main() -> ExitCode {
    // First, since this program is also its own worker, whose arguments are not for us.
    ninf_invoke::serve_if_asked();
    ninf_runtime::agent::serve_if_asked();
    run::service::serve_if_asked();
    python::start_if_asked();
    let client = ninf_runtime::init();
    set_language(Language::Shell);
    if let Some(status) = ninfg::run_if_named() {
        return status;
    }
    match (Cli::parse().command, client) {
        (Command::New(args), _) => new::run(args),
        (Command::Prefix(args), _) => prefix::run(args),
        (Command::Completions(args), _) => completions::run(args),
        (Command::Bind(args), _) => bind::run(args),
        (Command::Check(args), _) => check::run(args),
        (Command::Build(args), _) => build::run(args),
        (Command::Describe(args), Ok(client)) => describe::run(&client, args),
        (Command::Report(args), _) => report::run(args),
        (Command::Call(args), Ok(client)) => call::run(&client, args),
        (Command::Map(args), Ok(client)) => map::run(&client, args),
        (Command::Run(args), Ok(client)) => run::run(&client, args),
        (Command::Serve(args), Ok(client)) => serve::run(&client, args),
        (Command::Collect(args), Ok(client)) => agents::collect::run(&client, args),
        (Command::Status(args), Ok(client)) => agents::status::run(&client, args),
        (Command::Top(args), Ok(client)) => agents::status::top(&client, args),
        (Command::Cancel(args), Ok(client)) => agents::end::cancel(&client, args),
        (Command::Remove(args), Ok(client)) => agents::end::remove(&client, args),
        (Command::Agent(args), Ok(client)) => agents::named::run(&client, args),
        (Command::InvokeServer(args), _) => invoke_server::run(args),
        (Command::Doctor(args), Ok(client)) => doctor::run(&client, args),
        (Command::Exec(args), Ok(client)) => exec::run(&client, args),
        (Command::Script(args), Ok(client)) => script::run(&client, args),
        (_, Err(error)) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn fail(error: impl std::fmt::Display) -> ExitCode {
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

/// Prints a command's whole output. A reader that has seen enough is no failure.
fn print(text: &[u8]) -> ExitCode {
    match std::io::stdout().write_all(text) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            fail(format_args!("cannot write to standard output: {error}"))
        }
        _ => ExitCode::SUCCESS,
    }
}
