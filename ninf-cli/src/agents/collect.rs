//! `ninf collect`: the results of a detached run, as its command would have written them.

use std::io::{self, IsTerminal, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ninf_runtime::agent::{Results, Run, State, Status};
use ninf_runtime::model::Type;
use ninf_runtime::{Client, Routine};

use super::{Note, TableNote, status, text};
use crate::call::results::{deliver, unwritable};
use crate::map::destination::Destination;
use crate::map::numbers::Mark;
use crate::map::output::{self, Output};
use crate::map::table::Table;
use crate::map::text::Text;
use crate::map::{LISTED, Tally};

/// The exit status of a run whose results are not all there.
const UNFINISHED: u8 = 3;

#[derive(clap::Args)]
#[command(after_help = "\
The results stay on the site until `ninf remove`, so they can be collected any number of times, from any folder or machine.
The exit status is 1 if a task has failed, and else 3 if one has not finished.

Examples:
  printf '%s\\n' a,b 0,0.5 0.5,1 > runs.csv
  run=$(ninf map ./routines integrate --params runs.csv --detach) && ninf collect \"$run\" --wait --out collected.csv && ninf remove \"$run\"")]
pub struct Args {
    /// The id that `--detach` has printed
    run: String,
    /// Wait until all tasks have ended [default: write the results so far]
    #[arg(long)]
    wait: bool,
    /// The file of results [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Where each row's folder goes, for `ninf run` [default: OUT-files, or else ninf-results]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub fn run(client: &Client, args: Args) -> ExitCode {
    collect(client, &args).unwrap_or_else(crate::fail)
}

fn collect(client: &Client, args: &Args) -> Result<ExitCode, String> {
    let out = args.out.as_deref().unwrap_or("standard output".as_ref());
    let unwritten = |error| unwritable(out, error);
    let destination = args
        .out
        .as_deref()
        .map(Destination::new)
        .transpose()
        .map_err(unwritten)?;
    let mut start = [0; 4];
    let read = args
        .out
        .as_ref()
        .map(|it| std::fs::File::open(it)?.read_exact(&mut start));
    if read.is_some_and(|it| it.is_ok()) && start == *b"\x7fELF" {
        return Err(format!(
            "{} is a program; choose another `--out`",
            out.display()
        ));
    }
    let run = client.attach(&args.run).map_err(text)?;
    let (note, routine) = (run.note().map_err(text)?, run.routine().map_err(text)?);
    let note = (!note.is_empty())
        .then(|| serde_json::from_str(&note))
        .transpose();
    let note = note.map_err(
        |_| "another program, or a later `ninf`, has made this run; collect it with that",
    )?;
    if routine
        .iter()
        .any(|it| it.method().params.iter().any(|it| it.ty == Type::Any))
    {
        return Err(format!(
            "its results are Python objects; use `ninf.attach({:?}).results()`",
            run.id()
        ));
    }
    if args.wait {
        wait(&run)?;
    }
    let mut spare = None;
    let draft = match &destination {
        Some(it) => &it.draft,
        None => spare.insert(tempfile::tempfile().map_err(unwritten)?),
    };
    let results = run.results_so_far().map_err(text)?;
    let count = results.size_hint().1.unwrap_or(0);
    let tally = match (note, routine) {
        (Some(Note::Call { places }), Some(routine)) => {
            let mut results = results;
            let outcome = results.next().ok_or("the run has no task")?;
            run.output(&mut io::stderr()).map_err(text)?;
            if !results.was_finished() && !results.is_cut_short() {
                eprintln!("{}", outcome.err().map(text).unwrap_or_default());
                return Ok(UNFINISHED.into());
            }
            deliver(
                (&routine.method().params, &places),
                results.scalars(),
                outcome.map_err(text)?,
                &mut &*draft,
            )?;
            None
        }
        (Some(Note::Run(note)), _) => {
            let table = note.table(&run, args.out.as_deref())?;
            let folder = crate::run::folder_for(args.folder.as_deref(), args.out.as_deref());
            Some(crate::run::detached::collect(
                results,
                (&table, note.mark),
                (draft, args.out.as_deref()),
                folder,
            )?)
        }
        (note, routine) => {
            let (table, mark) = match note {
                Some(Note::Map(note)) => (note.table(&run, args.out.as_deref())?, note.mark),
                _ => (numbered(count)?, Mark::Point),
            };
            let names = routine
                .as_ref()
                .map_or_else(Vec::new, |it| output::result_names(it.method()));
            let mut output =
                Output::new(draft, out, &table, [&names, &[]], mark).map_err(unwritten)?;
            let tally = write_rows(results, routine.as_ref(), &table, &mut output)?;
            output.finish().map_err(unwritten)?;
            run.output(&mut io::stderr()).map_err(text)?;
            Some(tally)
        }
    };
    match (destination, spare) {
        (Some(destination), _) => destination.commit().map_err(unwritten)?,
        (_, Some(mut draft)) => draft
            .rewind()
            .and_then(|()| io::copy(&mut draft, &mut io::stdout()))
            .map(drop)
            .map_err(unwritten)?,
        _ => {}
    }
    (tally.iter()).try_for_each(|it| it.report(count, &out.display().to_string(), "`error`"))?;
    Ok(if tally.is_some_and(|it| it.unfinished > 0) {
        UNFINISHED
    } else {
        0
    }
    .into())
}

/// Waits for the run, and says what it waits for whenever that changes.
fn wait(run: &Run) -> Result<(), String> {
    let (is_terminal, mut told) = (io::stderr().is_terminal(), String::new());
    let show = |status: &Status| {
        if status.state != State::Running && !status.reason.is_empty() && status.reason != told {
            told.clone_from(&status.reason);
            eprintln!(
                "{}{}: {told}",
                if is_terminal { "\r\x1b[K" } else { "" },
                status.state
            );
        }
        if is_terminal {
            eprint!("\r\x1b[K{}", status::progress(status));
        }
    };
    let waited = run.wait(show);
    if is_terminal {
        eprintln!();
    }
    waited.map(drop).map_err(text)
}

impl TableNote {
    /// The run's table. It is an error if the file `out` is that table, or one that it names.
    fn table(&self, run: &Run, out: Option<&Path>) -> Result<Table, String> {
        let scratch = std::env::temp_dir();
        let mut copy = tempfile::NamedTempFile::new().map_err(|it| unwritable(&scratch, it))?;
        run.enclosure(&mut copy).map_err(text)?;
        let mut text =
            Text::load(copy.path(), None, &scratch).map_err(|it| unwritable(&scratch, it))?;
        text.encoding = self.has_byte_order_mark.then_some(encoding_rs::UTF_8);
        let table = Table::new(
            text,
            &self.name,
            &Vec::from_iter(self.wanted.iter().map(String::as_str)),
        )?;
        let Some(out) = out else { return Ok(table) };
        let real = |path: &Path| {
            path.canonicalize()
                .or_else(|_| std::path::absolute(path))
                .ok()
        };
        let is_out = |path: &Path| path.file_name() == out.file_name() && real(path) == real(out);
        let names_it = |cell: &Vec<u8>| {
            is_out(
                String::from_utf8_lossy(cell)
                    .trim_matches(['@', '"'])
                    .as_ref(),
            )
        };
        let is_used = is_out(&self.name)
            || table
                .rows()
                .flatten()
                .any(|row| row.cells.iter().any(names_it));
        match is_used {
            true => Err(format!(
                "{} is the run's table, or a file of one of its rows; choose another `--out`",
                out.display()
            )),
            false => Ok(table),
        }
    }
}

/// The table of a run that a program has made, which has only the tasks' numbers.
fn numbered(count: usize) -> Result<Table, String> {
    let text = Text::counting("task", count as u32, &std::env::temp_dir());
    Table::new(
        text.map_err(|it| it.to_string())?,
        Path::new("tasks.csv"),
        &[],
    )
}

fn write_rows(
    mut results: Results,
    routine: Option<&Routine>,
    table: &Table,
    output: &mut Output,
) -> Result<Tally, String> {
    let (mut rows, mut tally) = (table.rows(), Tally::default());
    while let Some(result) = results.next() {
        let cells = |values| {
            let cells = routine.map(|it| output::results(it.method(), values, results.scalars()));
            cells.unwrap_or(Ok(Vec::new())).map_err(|it| it.to_string())
        };
        let outcome = result.map_err(text).and_then(cells);
        if results.is_cut_short() {
            return Err(outcome.err().unwrap_or_default());
        }
        let row = rows
            .next()
            .unwrap_or(Err("the run's table lacks a row".to_owned()))?;
        let error = outcome.as_ref().err().map(String::as_str);
        let written = output.write(&row, outcome.as_deref().unwrap_or_default(), error);
        written.map_err(|error| format!("cannot write the results: {error}"))?;
        if !results.was_finished() {
            tally.unfinished += 1;
        } else if let Some(why) = error {
            tally.failed += 1;
            if tally.failed <= LISTED {
                eprintln!("{} {}: {why}", table.words().0, row.number);
            }
        }
    }
    Ok(tally)
}
