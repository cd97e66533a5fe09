//! `ninf call`: one call from the shell. All is checked before a worker is asked for.

pub mod arguments;
mod callbacks;
mod constructor;
mod foreground;
mod gdb;
pub mod results;

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use ninf_runtime::agent::Handover;
use ninf_runtime::model::{Backend, Entry, EntryKind, Type};
use ninf_runtime::{Client, Error, ErrorKind, Handle, PoolOptions, Routine, Site, Value, dynamic};

use self::arguments::{Bound, Pair};
use self::constructor::constructor;
use self::gdb::Gdb;
use crate::agents::{self, Note};

#[derive(clap::Args)]
#[command(after_help = "\
A value is JSON, @FILE.npy or @FILE.json; strings and file names need no quotes. Sizes that follow from the arrays may
be left out. OUT and INOUT values are printed as one JSON object. What the routine prints goes to standard error.
A callback takes a shell command, which reads its inputs and prints its results, each as one JSON object.

Examples:
  ninf call ./routines norm x='[3, 4]'
  ninf call ./routines integrate a=0 b=1 --save results --on slurm")]
pub struct Args {
    /// The server executable, on this machine, or agent://NAME
    #[arg(value_name = "EXE")]
    program: PathBuf,
    /// A function or CLASS.METHOD, with MODULE/ before it if several modules have it
    entry: String,
    /// The arguments. For an OUT parameter, NAME=@FILE.npy saves the result there
    #[arg(value_name = "NAME=VALUE")]
    values: Vec<OsString>,
    /// Where to run: a name from ninf.toml, or a URL [default: $NINF_SITE, or else local]
    #[arg(long, value_name = "SITE")]
    on: Option<String>,
    /// Save each numeric result as DIR/NAME.npy, and print its path instead
    #[arg(long, short = 'o', value_name = "DIR")]
    save: Option<PathBuf>,
    /// How many MPI processes run an entry with a Backend
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    ranks: Option<u32>,
    /// Run the worker under gdb on this terminal. The site must be this machine
    #[arg(long)]
    debug: bool,
    /// Hand the call to an agent on the site, print the run's id for `ninf collect`, and exit
    #[arg(long, conflicts_with = "debug")]
    detach: bool,
    /// How often a detached call runs again after its worker or its agent is lost; 0 for never
    #[arg(long, value_name = "N", default_value_t = 3, requires = "detach")]
    retries: u32,
}

pub fn run(client: &Client, mut args: Args) -> ExitCode {
    args.on = agents::url_of(&args.program).map(Into::into).or(args.on);
    call(client, &args).map_or_else(crate::fail, |()| ExitCode::SUCCESS)
}

fn call(client: &Client, args: &Args) -> Result<(), String> {
    let interface = agents::interface_of(client, &args.program)?;
    let (entry, method) = dynamic::find(&interface, &args.entry).map_err(|it| it.to_string())?;
    let pairs: Result<Vec<_>, _> = args.values.iter().map(|word| Pair::split(word)).collect();
    let mut pairs = pairs?;
    let routine = Routine::new(entry, method);
    let constructor = constructor(entry, method, &mut pairs)?;
    let constructor = constructor.map(|(method, pairs)| (Routine::new(entry, method), pairs));
    let constructor = (constructor.as_ref()).map(|(routine, pairs)| Bound::new(routine, pairs));
    let (constructor, mut bound) = (constructor.transpose()?, Bound::new(&routine, &pairs)?);
    if args.debug && entry.backend != Backend::Normal {
        return Err(format!(
            "`{}` runs under MPI, and `--debug` has one terminal; leave it out, and attach gdb \
             to a rank's process with `gdb -p`",
            entry.path()
        ));
    }
    check_ranks(entry, args.ranks)?;
    results::prepare(&mut bound, args.save.as_deref())?;

    let site = site(client, args, entry)?;
    if args.detach {
        let note = Note::Call {
            places: std::mem::take(&mut bound.places),
        };
        let handover = hand_over(&site, args.retries, constructor.into_iter().chain([bound]));
        return agents::finish(handover.map_err(|it| it.to_string())?, &note, None);
    }
    let run = |handle: &Handle| {
        if let Some(mut constructor) = constructor {
            invoke(handle, &mut constructor)?;
        }
        let values = invoke(handle, &mut bound)?;
        let delivered = results::deliver(
            (bound.params(), &bound.places),
            &bound.scalars,
            values,
            &mut std::io::stdout().lock(),
        );
        delivered.and(handle.close().map_err(|error| error.to_string()))
    };
    let start = |site: Site| site.handle().map_err(|error| error.to_string());
    if args.debug {
        let (gdb, site) = Gdb::prepare(&site)?;
        let handle = start(site)?;
        return gdb.run(&handle, || run(&handle));
    }
    run(&start(site)?)
}

fn hand_over<'a>(
    site: &Site,
    retries: u32,
    calls: impl Iterator<Item = Bound<'a>>,
) -> ninf_runtime::Result<Handover> {
    let pool = site.pool_with(PoolOptions::new(1).least(0).retries(retries))?;
    let mut handover = Handover::new(&pool)?.as_on_a_handle();
    for bound in calls {
        let call = bound.routine.remote(&pool, bound.args);
        handover.add(Ok(if retries > 0 { call.repeatable() } else { call }))?;
    }
    Ok(handover)
}

pub fn check_ranks(entry: &Entry, ranks: Option<u32>) -> Result<(), String> {
    let path = entry.path();
    match (entry.backend == Backend::Normal, ranks) {
        (true, Some(_)) => Err(format!(
            "`{path}` has no `Backend \"MPI\"`, so leave out `--ranks`"
        )),
        (false, None) => Err(format!(
            "`{path}` runs under MPI, so give its number of ranks, as in `--ranks 4`"
        )),
        _ => Ok(()),
    }
}

fn site(client: &Client, args: &Args, entry: &Entry) -> Result<Site, String> {
    let site = (args.on.as_ref()).map_or_else(|| client.default_site(), |name| client.site(name));
    let mut site = (site.map_err(|error| error.to_string())?)
        .with_default_program(&args.program)
        .with_output(|output| drop(std::io::stderr().write_all(output.bytes)));
    if std::io::stderr().is_terminal() {
        site = site.with_status(|status| eprintln!("{status}"));
    }
    if entry.kind == EntryKind::Class || entry.backend != Backend::Normal {
        site = site.with_entry(&entry.path());
    }
    if let Some(ranks) = args.ranks {
        site = site.with_ranks(ranks);
    }
    Ok(site)
}

fn invoke(handle: &Handle, bound: &mut Bound) -> Result<Vec<Value>, String> {
    let (method, args) = (bound.routine.method(), std::mem::take(&mut bound.args));
    let answer = |at: usize, values: &mut [Value]| {
        let callback = &method.params[at];
        let (Some(command), Type::Callback(params)) = (&bound.commands[at], &callback.ty) else {
            results::show_callback(callback, values);
            return Ok(());
        };
        callbacks::answer(command, params, values, &bound.scalars).map_err(|why| {
            let message = format!("the callback `{}`: {why}", callback.name);
            Error::new(ErrorKind::Callback, message)
        })
    };
    let call = bound.routine.remote_with(handle, args, answer);
    call.call().map_err(|error| error.to_string())
}
