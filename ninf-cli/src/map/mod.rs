//! `ninf map`: a call for each row of a table. One pass checks the rows, and a second runs them.

mod binding;
mod delimited;
mod destination;
mod lines;
mod numbers;
mod output;
mod sweep;
mod table;
mod text;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use encoding_rs::Encoding;
use ninf_runtime::Client;
use ninf_runtime::model::EntryKind;

use self::binding::Binder;
use self::destination::Destination;
use self::numbers::Mark;
use self::output::Output;
use self::sweep::Sweep;
use self::table::{Row, Table};
use self::text::Text;
use crate::call::results::unwritable;
use crate::call::{check_ranks, names};
use crate::server_executable::interface_of;
use crate::values::check_orders;

/// The most bad or failed rows that are listed.
const LISTED: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "\
The table is CSV or JSON Lines, with a column for each IN parameter. An array is JSON or @FILE.npy, and sizes that follow
from the arrays may be left out. The output has the same rows, with the OUT values and an `error` column. The exit status
is 1 if any row failed.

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
    /// Keep finished rows here, so that the same command resumes after an interruption
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// How often a row runs again after its worker is lost; 0 for never
    #[arg(long, value_name = "N", default_value_t = 3)]
    retries: u32,
    /// How many MPI processes each worker has, for an entry with a Backend
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    ranks: Option<u32>,
    /// The decimal mark, where the table leaves it in doubt
    #[arg(long, value_name = "MARK")]
    decimal: Option<Mark>,
    /// The table's encoding, if it has no byte-order mark [default: UTF-8, or else Windows-1252]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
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
    let (entry, method) = names::find(&interface, &args.entry)?;
    if entry.kind == EntryKind::Class {
        return Err(format!(
            "`{}` is a method, whose results would depend on the rows that its object saw \
             before; map a function",
            args.entry
        ));
    }
    check_ranks(entry, args.ranks)?;
    check_orders(method, &[])?;
    let sweep = Sweep::new(client, args, entry, method)?;
    let extension = args.out.extension().unwrap_or_default();
    if (["xlsx", "xls", "ods"].iter()).any(|it| extension.eq_ignore_ascii_case(it)) {
        let out = args.out.display();
        return Err(format!(
            "{out}: workbooks are not written; name a .csv file, which a spreadsheet opens"
        ));
    }
    let unwritable = |error| unwritable(&args.out, error);
    let destination = Destination::new(&args.out).map_err(unwritable)?;
    let others = [&args.params, &args.program]
        .into_iter()
        .chain(&args.journal);
    spare(&destination, others.map(PathBuf::as_path))?;

    let in_table = |why: String| format!("{}: {why}", args.params.display());
    let text = Text::load(&args.params, args.encoding, destination.folder());
    let text = text.map_err(|error| in_table(error.to_string()))?;
    let table = Table::new(text, &args.params, method).map_err(in_table)?;
    let mut binder = Binder::new(entry, method, &table, args.decimal).map_err(in_table)?;
    let (count, last) = check(&table, &mut binder, &destination).map_err(in_table)?;
    if let Some(last) = last.filter(is_totals) {
        let note = format!(
            "row {} looks like a row of totals, and is run like the others",
            last.number
        );
        eprintln!("note: {}", in_table(note));
    }
    let mark = binder.numbers.verdict().map_err(in_table)?;

    let output = Output::new(&destination.draft, &args.out, &table, method, mark);
    let mut output = output.map_err(unwritable)?;
    let failed = sweep.run(&table, count, binder, &mut output)?;
    output.finish().map_err(unwritable)?;
    destination.commit().map_err(unwritable)?;
    let (out, rows) = (args.out.display(), if count == 1 { "row" } else { "rows" });
    if failed > 0 {
        return Err(format!(
            "{failed} of {count} {rows} failed; the last column of {out} says why"
        ));
    }
    eprintln!("{count} {rows} written to {out}");
    Ok(())
}

fn is_totals(row: &Row) -> bool {
    let first = row.cells.iter().find(|cell| !cell.is_empty());
    let label = first.map_or("", |cell| cell.trim_matches([' ', ':']));
    ["total", "totals", "grand total", "sum"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(label))
}

/// Refuses an output that would take the place of one of `others`.
fn spare<'p>(out: &Destination, mut others: impl Iterator<Item = &'p Path>) -> Result<(), String> {
    others.find(|other| out.is(other)).map_or(Ok(()), |other| {
        let other = other.display();
        Err(format!(
            "the output would replace {other}; choose another `--out`"
        ))
    })
}

/// Counts the rows and gives the last, or lists the first bad ones.
fn check(
    table: &Table,
    binder: &mut Binder,
    destination: &Destination,
) -> Result<(usize, Option<Row>), String> {
    let (mut count, mut last, mut problems) = (0, None, Vec::new());
    for row in table.rows() {
        count += 1;
        match row
            .as_ref()
            .map_err(String::clone)
            .and_then(|row| binder.bind(row))
        {
            Ok(bound) => {
                // The IDL is at fault, so this is no problem of one row.
                check_orders(bound.method, &bound.values)?;
                let arrays = bound.inputs.iter().map(PathBuf::as_path);
                spare(
                    destination,
                    arrays.chain(binding::files(&bound).map(|file| file.1)),
                )?;
            }
            Err(problem) => problems.push(problem),
        }
        last = row.ok();
        if last.is_none() || problems.len() == LISTED {
            break;
        }
    }
    match problems.len() {
        0 => Ok((count, last)),
        1 => Err(problems.remove(0)),
        _ => Err(format!(
            "the first bad rows are:\n    {}",
            problems.join("\n    ")
        )),
    }
}
