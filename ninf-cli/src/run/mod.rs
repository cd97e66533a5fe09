//! `ninf run`: any program, once for each row of a table.
//!
//! The client checks the rows ([`planning`]), runs them ([`mod@sweep`]) and keeps what comes back
//! ([`folders`], [`results`], [`journal`]). Its workers are this same command, as a [`service`].

pub mod detached;
mod folders;
mod inputs;
mod journal;
mod outputs;
mod plan;
mod planning;
mod results;
pub mod service;
mod sweep;
mod values;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::Seek;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ninf_runtime::service::{SiteFacts, bring, bring_program, starting_ranks};
use ninf_runtime::{Client, Site};

use self::folders::Folders;
use self::inputs::{Input, MOST_FILES, name_of};
use self::plan::Program;
use self::planning::{Planner, Templates};
use self::results::Results;
use self::sweep::Sweep;
use crate::agents::{self, Note, TableNote};
use crate::call::results::unwritable;
use crate::map::checks::Checks;
use crate::map::collisions::{Files, User};
use crate::map::destination::Destination;
use crate::map::options::Options;
use crate::map::output::separator;
use crate::map::table::Table;
use crate::map::text::Text;

#[derive(clap::Args)]
#[command(after_help = "\
`{column}` in an argument, a template or a path is that row's value, and `{task}` is its number, from 0. Write `{{name}}` for
the text `{name}`. Each run has a directory of its own, with only its templates and inputs in it. The table of results has
the columns `status`, `stdout`, `folder` and `error`, and those of a JSON object on the last line of output.
The exit status is 1 if any row failed.

Examples:
  printf '%s\\n' a,b 1,2 3,4 > pairs.csv
  ninf run --params pairs.csv --out sums.csv -- expr {a} + {b}
  ninf run --count 4 --out hosts.csv --on slurm -n 2 -- hostname")]
pub struct Args {
    /// The table of values, with a row for each run [default: one run]
    #[arg(long, value_name = "IN.csv")]
    params: Option<PathBuf>,
    /// Run this many times, with no table
    #[arg(long, value_name = "N", conflicts_with = "params")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    count: Option<u32>,
    /// The table of results. It is replaced only when all rows have ended [default: standard output]
    #[arg(long, value_name = "OUT.csv")]
    out: Option<PathBuf>,
    /// Where each row's folder goes [default: OUT-files, or else ninf-results]
    #[arg(long, value_name = "DIR", conflicts_with = "detach")]
    folder: Option<PathBuf>,
    /// A file that each run gets with its `{name}`s filled in
    #[arg(long, value_name = "FILE")]
    template: Vec<PathBuf>,
    /// A file or a folder that each run gets as it is
    #[arg(long, value_name = "PATH")]
    input: Vec<PathBuf>,
    /// The file that is the program's standard input; it may be a template
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    /// The files or folders to bring back, such as '*.dat' [default: all that the run writes]
    #[arg(long, value_name = "GLOB")]
    output: Vec<OsString>,
    #[command(flatten)]
    options: Options,
    /// A path on this machine or a name on the site, and its arguments, which no shell reads
    #[arg(required = true, last = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Args {
    /// The parts of the command line that may have a `{name}`.
    fn words(&self) -> impl Iterator<Item = &OsStr> {
        let paths = self
            .input
            .iter()
            .chain(&self.stdin)
            .map(|it| it.as_os_str());
        paths.chain(self.command.iter().chain(&self.output).map(|it| &**it))
    }

    /// Whether a `--template` or an `--input` gives runs this file.
    fn is_placed(&self, path: &Path) -> bool {
        let mut all = self.template.iter().chain(&self.input);
        all.any(|it| {
            it == path || (inputs::stays_inside(path) && name_of(path).starts_with(name_of(it)))
        })
    }

    fn folder(&self) -> PathBuf {
        folder_for(self.folder.as_deref(), self.out.as_deref())
    }
}

/// Where the rows' folders go: the one that was `given`, or one that is named after the table `out`.
pub fn folder_for(given: Option<&Path>, out: Option<&Path>) -> PathBuf {
    let beside = out.map(|out| {
        let mut name = out.with_extension("").into_os_string();
        name.push("-files");
        name.into()
    });
    given
        .map(Path::to_owned)
        .or(beside)
        .unwrap_or("ninf-results".into())
}

pub fn run(client: &Client, args: Args) -> ExitCode {
    sweep(client, &args).map_or_else(crate::fail, |()| ExitCode::SUCCESS)
}

fn sweep(client: &Client, args: &Args) -> Result<(), String> {
    let sites = args.options.sites(client).map_err(|it| it.to_string())?;
    let out = args.out.as_deref().unwrap_or("standard output".as_ref());
    let unwritten = |error| unwritable(out, error);
    let destination = args.out.as_deref().map(Destination::new).transpose();
    let destination = destination.map_err(unwritten)?;
    let scratch = destination
        .as_ref()
        .map_or(Path::new("."), Destination::folder);
    let folders = Folders::new(args.folder(), args.out.as_deref())
        .map_err(|it| unwritable(&args.folder(), it))?;
    let templates = Templates::read(&args.template)?;

    let source = args.params.as_deref().unwrap_or("--count".as_ref());
    let in_table = |why: String| format!("{}: {why}", source.display());
    let text = match &args.params {
        Some(path) => Text::load(path, args.options.encoding, scratch),
        None => Text::counting(values::TASK, args.count.unwrap_or(1), scratch),
    };
    let text = text.map_err(|error| in_table(error.to_string()))?;
    let table = Table::new(text, source, &templates.names(args)).map_err(in_table)?;
    let mut planner = Planner::new(args, &templates, &table)?;
    let checks = Checks {
        needs_text: separator(out, &table).is_none(),
        taken: &planner.values.columns(),
    };
    let mut numbers = 0..;
    let check = |row: &_| planner.task(numbers.next().unwrap_or(0), row).map(drop);
    let (count, mut notes) = checks.run(&table, check).map_err(in_table)?;
    let mark = planner.values.verdict().map_err(in_table)?;
    if planner.values.is_empty() && args.params.is_some() {
        notes.push("no `{column}` is used, so every row runs the same".to_owned());
    }
    (notes.into_iter()).for_each(|note| eprintln!("note: {}", in_table(note)));
    let inputs = planner
        .plan
        .inputs
        .iter()
        .chain(planner.listed.values().flatten());
    let inputs = Vec::from_iter(inputs);
    refuse_overlaps(args, &planner.plan.program, &inputs)?;
    let prepare = |site: &Site| prepare(site, args, &planner.plan.program, &inputs);
    let sites = sites.iter().map(prepare).collect::<Result<Vec<_>, _>>()?;

    if args.options.detach {
        let note = Note::Run(TableNote::new(&table, source, &templates.names(args), mark));
        let handover = detached::hand_over(&args.options, (&sites, count), &table, planner);
        return agents::finish(handover.map_err(|it| it.to_string())?, &note, Some(&table));
    }

    let mut sweep = Sweep {
        options: &args.options,
        table: &table,
        planner,
        folders,
        results: Results::new(scratch).map_err(unwritten)?,
    };
    let kept = |why| match &args.out {
        Some(out) => format!("{why}\n{} was not written", out.display()),
        None => why,
    };
    sweep.run(&sites, count).map_err(kept)?;
    let write = |file: &_| sweep.results.write(file, out, &table, mark);
    let tally = match destination {
        Some(it) => write(&it.draft).and_then(|tally| it.commit().map(|()| tally)),
        None => tempfile::tempfile_in(".").and_then(|mut draft| {
            let tally = write(&draft)?;
            draft.rewind()?;
            std::io::copy(&mut draft, &mut std::io::stdout()).map(|_| tally)
        }),
    };
    let tally = tally.map_err(unwritten)?;
    if !args.options.partial {
        tidy(&sweep.folders);
    }
    if let Some(path) = sweep.planner.forgotten_input().filter(|_| tally.failed > 0) {
        let path = path.display();
        eprintln!("note: runs do not see {path}; if the program reads it, add `--input {path}`");
    }
    tally.report(count, &out.display().to_string(), "`error`")
}

/// Removes the folders of an earlier sweep.
fn tidy(folders: &Folders) {
    match folders.tidy() {
        Ok((_, 0)) => {}
        Ok((place, left)) => eprintln!(
            "note: {} keeps {left} of the earlier rows' folders, which are in a journal or have \
                 been changed; remove it if they are not needed",
            place.display()
        ),
        Err(error) => {
            eprintln!("warning: cannot remove the folders of an earlier run: {error}")
        }
    }
}

/// Refuses a sweep whose results would replace its own inputs, or would be among them.
fn refuse_overlaps(args: &Args, program: &Program, inputs: &[&Input]) -> Result<(), String> {
    let mut files = Files::new();
    (args.params.iter()).try_for_each(|it| files.note(it, User::Table, false))?;
    if let Program::Brought(file) = program {
        files.note(file.source.as_ref(), User::Executable, false)?;
    }
    let sources = inputs.iter().map(|it| Path::new(&it.source));
    let read = Vec::from_iter(sources.chain(args.template.iter().map(|it| &**it)));
    read.iter()
        .try_for_each(|it| files.note(it, User::Input, false))?;
    (args.options.journal.iter()).try_for_each(|it| files.note(it, User::Journal, true))?;
    (args.out.iter()).try_for_each(|it| files.note(it, User::Output, true))?;
    let folder = args.folder();
    let real = |path: &Path| {
        let path = std::path::absolute(path).unwrap_or_default();
        path.ancestors()
            .find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)))
    };
    let root = real(&folder).unwrap_or_default();
    let overlaps =
        |it: &&Path| real(it).is_some_and(|it| it.starts_with(&root) || root.starts_with(it));
    match read.into_iter().find(overlaps) {
        Some(path) => Err(format!(
            "the input {} and the results in {} overlap; name the inputs one by one, or choose \
             another `--out` or `--folder`",
            path.display(),
            folder.display()
        )),
        None => Ok(()),
    }
}

/// The site, with workers that run programs and that have the sweep's files.
fn prepare(site: &Site, args: &Args, program: &Program, inputs: &[&Input]) -> Result<Site, String> {
    let files = inputs.iter().filter(|it| it.stamp.is_some());
    let files = BTreeSet::from_iter(files.map(|it| PathBuf::from(&it.source)));
    let mut site = service::on(site);
    // Workers that see the files themselves check for each run that they have not changed. An agent
    // gets copies, since the user goes on working meanwhile.
    if !SiteFacts::of(&site).shares_files || args.options.detach {
        if files.len() > MOST_FILES {
            return Err(format!(
                "the inputs have {} files, and a site is sent at most {MOST_FILES}; give an \
                 archive of them, or put them there and name them in an argument",
                files.len()
            ));
        }
        site = bring(&site, files);
        if let Program::Brought(file) = program {
            site = bring_program(&site, file.source.clone().into());
        }
    }
    Ok((args.options.ranks).map_or(site.clone(), |ranks| starting_ranks(&site, ranks)))
}
