//! `ninf map`: a call for each row of a table. One pass checks the rows, and a second runs them.

mod binding;
mod collisions;
mod delimited;
mod destination;
mod lines;
mod numbers;
mod output;
mod records;
mod sweep;
mod table;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs::Encoding;
use ninf_runtime::model::EntryKind;
use ninf_runtime::{Client, Routine, dynamic};

use self::binding::Binder;
use self::collisions::{Files, User};
use self::destination::Destination;
use self::numbers::Mark;
use self::output::Output;
use self::sweep::{Sweep, Tally};
use self::table::{Row, Table, as_text};
use self::text::Text;
use crate::call::arguments::check_orders;
use crate::call::check_ranks;
use crate::call::results::unwritable;
use crate::server_executable::interface_of;

/// The most bad or failed rows that are listed.
const LISTED: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "\
The table is CSV, JSON Lines or columns between blanks, with a column for each IN parameter. An array is JSON or @FILE.npy,
and sizes that follow from the arrays may be left out. The output has the same rows, with the OUT values and an `error`
column. The exit status is 1 if any row failed.

Examples:
  printf '%s\\n' a,b 0,0.5 0.5,1 > runs.csv
  ninf map ./routines integrate --params runs.csv --out results.csv
  ninf map ./routines integrate --params runs.csv --out results.csv --on slurm -n 2 --journal runs.journal")]
pub struct Args {
    /// The server executable, on this machine
    #[arg(value_name = "EXE")]
    program: PathBuf,
    /// A function, with MODULE/ before it if several modules have it
    entry: String,
    /// The table of arguments
    #[arg(long, value_name = "IN.csv")]
    params: PathBuf,
    /// The table of results. It is replaced only when all rows have ended
    #[arg(long, value_name = "OUT.csv")]
    out: PathBuf,
    /// Where to run; repeat it for several sites [default: $NINF_SITE, or else local]
    #[arg(long, value_name = "SITE")]
    on: Vec<String>,
    /// The most workers, over all sites [default: this machine's cores]
    #[arg(long, short = 'n', value_parser = clap::value_parser!(u32).range(1..))]
    workers: Option<u32>,
    /// Keep finished rows here, so that only new ones run after an interruption or an edit
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// What to do with the journal's results from before the routine changed
    #[arg(long, value_name = "WHAT", requires = "journal")]
    old_results: Option<Old>,
    /// Accept that a row from the journal does not print its callbacks again
    #[arg(long, requires = "journal")]
    skip_callbacks: bool,
    /// Run nothing, and write the table with the results that the journal has so far
    #[arg(long, requires = "journal")]
    partial: bool,
    /// How often a row runs again after its worker is lost; 0 for never
    #[arg(long, value_name = "N", default_value_t = 3)]
    retries: u32,
    /// How many MPI processes each worker has, for an entry with a Backend
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    ranks: Option<u32>,
    /// The decimal mark, where the table leaves it in doubt
    #[arg(long, value_name = "MARK")]
    decimal: Option<Mark>,
    /// The table's encoding, if it has no byte-order mark [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Old {
    /// Use them
    Keep,
    /// Run their rows again
    Rerun,
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("try a name such as utf-16le, windows-1251 or shift_jis")
}

pub fn run(client: &Client, args: Args) -> ExitCode {
    map(client, &args).map_or_else(crate::fail, |()| ExitCode::SUCCESS)
}

fn map(client: &Client, args: &Args) -> Result<(), String> {
    let interface = interface_of(&args.program)?;
    let (entry, method) = dynamic::find(&interface, &args.entry).map_err(|it| it.to_string())?;
    if entry.kind == EntryKind::Class {
        return Err(format!(
            "`{}` is a method, whose results would depend on the rows that its object saw \
             before; map a function",
            args.entry
        ));
    }
    check_ranks(entry, args.ranks)?;
    check_orders(method, &[])?;
    let routine = Routine::new(entry, method);
    let sweep = Sweep::new(client, args, entry, &routine)?;
    let extension = args.out.extension().unwrap_or_default();
    if (["xlsx", "xls", "ods"].iter()).any(|it| extension.eq_ignore_ascii_case(it)) {
        let out = args.out.display();
        return Err(format!(
            "{out}: workbooks are not written; name a .csv file, which a spreadsheet opens"
        ));
    }
    let unwritable = |error| unwritable(&args.out, error);
    let destination = Destination::new(&args.out).map_err(unwritable)?;
    let mut files = Files::new();
    files.note(&args.params, User::Table, false)?;
    files.note(&args.program, User::Executable, false)?;
    if let Some(journal) = &args.journal {
        files.note(journal, User::Journal, true)?;
    }
    files.note(&args.out, User::Output, true)?;

    let in_table = |why: String| format!("{}: {why}", args.params.display());
    let text = Text::load(&args.params, args.encoding, destination.folder());
    let text = text.map_err(|error| in_table(error.to_string()))?;
    let table = Table::new(text, &args.params, method).map_err(in_table)?;
    let mut binder = Binder::new(&routine, &table, args.decimal).map_err(in_table)?;
    let needs_text = output::separator(&args.out, &table).is_none();
    let (count, notes) = check(&table, &mut binder, files, needs_text).map_err(in_table)?;
    (notes.into_iter()).for_each(|note| eprintln!("note: {}", in_table(note)));
    let mark = binder.numbers.verdict().map_err(in_table)?;

    let output = Output::new(&destination.draft, &args.out, &table, method, mark);
    let mut output = output.map_err(unwritable)?;
    let Tally { failed, unfinished } = sweep.run(&table, count, binder, &mut output)?;
    output.finish().map_err(unwritable)?;
    destination.commit().map_err(unwritable)?;
    let (out, rows) = (args.out.display(), if count == 1 { "row" } else { "rows" });
    if unfinished > 0 {
        eprintln!("{unfinished} of {count} {rows} not finished");
    }
    if failed > 0 {
        return Err(format!(
            "{failed} of {count} {rows} failed; the last column of {out} says why"
        ));
    }
    eprintln!("{count} {rows} written to {out}");
    Ok(())
}

/// The column that labels a row as one of totals.
fn label_of_totals(row: &Row) -> Option<usize> {
    let at = row.cells.iter().position(|cell| !cell.is_empty())?;
    let label = as_text(&row.cells[at]).ok()?.trim_matches([' ', ':']);
    let words = ["total", "totals", "grand total", "sum"];
    words
        .iter()
        .any(|word| word.eq_ignore_ascii_case(label))
        .then_some(at)
}

/// JSON Lines cannot carry other bytes along.
fn check_all_text(table: &Table, number: u64, cells: &[Vec<u8>]) -> Result<(), String> {
    (cells.iter().zip(&table.columns)).try_for_each(|(cell, name)| {
        let place = || format!("row {number}, column `{}`", String::from_utf8_lossy(name));
        as_text(cell)
            .map(drop)
            .map_err(|why| format!("{}: {why}", place()))
    })
}

/// Counts the rows and gives the notes about them, or lists the first bad ones.
fn check(
    table: &Table,
    binder: &mut Binder,
    mut files: Files,
    needs_text: bool,
) -> Result<(usize, Vec<String>), String> {
    files.row_word = table.words().0;
    if let Some(dialect) = table.dialect.as_ref().filter(|_| needs_text) {
        check_all_text(table, dialect.header_row, &table.columns)?;
    }
    let (mut count, mut last, mut problems) = (0, None, Vec::new());
    let first_comment = AtomicU64::new(u64::MAX);
    for row in table.rows_with(|number| _ = first_comment.fetch_min(number, Relaxed)) {
        count += 1;
        let bound = row.as_ref().map_err(String::clone).and_then(|row| {
            if needs_text {
                check_all_text(table, row.number, &row.cells)?;
            }
            let (bound, user) = (binder.bind(row)?, User::Row(row.number));
            let arrays = bound.inputs.iter().map(|path| (&**path, false));
            let named =
                binding::files(&bound).map(|(param, path)| (path, param.mode.is_returned()));
            let mut uses = Vec::from_iter(arrays.chain(named));
            uses.sort_by_key(|&(_, writes)| writes);
            (uses.into_iter()).try_for_each(|(path, writes)| files.note(path, user, writes))?;
            Ok(bound)
        });
        match bound {
            // The IDL is at fault, so this is no problem of one row.
            Ok(bound) => check_orders(bound.routine.method(), &bound.ranks)?,
            Err(problem) => problems.push(problem),
        }
        last = row.ok();
        if last.is_none() || problems.len() == LISTED {
            break;
        }
    }
    let mut totals = None;
    if let Some((row, at)) = last
        .as_ref()
        .and_then(|row| Some((row, label_of_totals(row)?)))
    {
        let doubt = format!(
            "{} {} looks like a row of totals",
            table.words().0,
            row.number
        );
        match binder.takes(at) || count == 1 {
            true => totals = Some(doubt + ", and is run like the others"),
            false => problems.push(doubt + "; delete it, or give it another label to have it run"),
        }
    }
    let comment = Some(first_comment.into_inner()).filter(|&number| number < u64::MAX);
    let comment = comment.map(|number| format!("comments are left out, first at row {number}"));
    match problems.len() {
        0 => Ok((count, comment.into_iter().chain(totals).collect())),
        1 => Err(problems.remove(0)),
        _ => Err(format!(
            "the first bad rows are:\n    {}",
            problems.join("\n    ")
        )),
    }
}
