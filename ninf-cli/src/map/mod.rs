//! `ninf map`: a call for each row of a table. One pass checks the rows, and a second runs them.

mod binding;
pub mod checks;
pub mod collisions;
mod delimited;
pub mod destination;
mod lines;
pub mod numbers;
pub mod options;
pub mod output;
mod records;
mod sweep;
pub mod table;
pub mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use ninf_runtime::model::EntryKind;
use ninf_runtime::{Client, Routine, dynamic};

use self::binding::Binder;
use self::checks::Checks;
use self::collisions::{Files, User};
use self::destination::Destination;
use self::options::Options;
use self::output::Output;
use self::sweep::Sweep;
use self::table::{Row, Table};
use self::text::Text;
use crate::agents::{self, Note, TableNote};
use crate::call::arguments::check_orders;
use crate::call::check_ranks;
use crate::call::results::unwritable;

/// The most bad or failed rows that are listed.
pub const LISTED: usize = 10;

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
    /// The server executable, on this machine, or agent://NAME
    #[arg(value_name = "EXE")]
    program: PathBuf,
    /// A function, with MODULE/ before it if several modules have it
    entry: String,
    /// The table of arguments
    #[arg(long, value_name = "IN.csv")]
    params: PathBuf,
    /// The table of results. It is replaced only when all rows have ended
    #[arg(long, value_name = "OUT.csv", required_unless_present = "detach")]
    out: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
    /// Accept that a row from the journal does not print its callbacks again
    #[arg(long, requires = "journal")]
    skip_callbacks: bool,
}

impl Args {
    /// A detached sweep has no output yet, and its table is checked as for any CSV file.
    fn out(&self) -> &std::path::Path {
        self.out.as_deref().unwrap_or("results.csv".as_ref())
    }
}

pub fn run(client: &Client, mut args: Args) -> ExitCode {
    args.options
        .on
        .extend(agents::url_of(&args.program).map(Into::into));
    map(client, &args).map_or_else(crate::fail, |()| ExitCode::SUCCESS)
}

fn map(client: &Client, args: &Args) -> Result<(), String> {
    let interface = agents::interface_of(client, &args.program)?;
    let (entry, method) = dynamic::find(&interface, &args.entry).map_err(|it| it.to_string())?;
    if entry.kind == EntryKind::Class {
        return Err(format!(
            "`{}` is a method, whose results would depend on the rows that its object saw \
             before; map a function",
            args.entry
        ));
    }
    check_ranks(entry, args.options.ranks)?;
    check_orders(method, &[])?;
    let routine = Routine::new(entry, method);
    let sweep = Sweep::new(client, args, entry, &routine)?;
    let unwritable = |error| unwritable(args.out(), error);
    let destination = args
        .out
        .as_deref()
        .map(Destination::new)
        .transpose()
        .map_err(unwritable)?;
    let scratch = destination
        .as_ref()
        .map_or_else(std::env::temp_dir, |it| it.folder().into());
    let mut files = Files::new();
    files.note(&args.params, User::Table, false)?;
    files.note(&args.program, User::Executable, false)?;
    if let Some(journal) = &args.options.journal {
        files.note(journal, User::Journal, true)?;
    }
    (args.out.iter()).try_for_each(|it| files.note(it, User::Output, true))?;

    let in_table = |why: String| format!("{}: {why}", args.params.display());
    let text = Text::load(&args.params, args.options.encoding, &scratch);
    let text = text.map_err(|error| in_table(error.to_string()))?;
    let wanted = method
        .params
        .iter()
        .filter(|param| dynamic::takes_value(param));
    let wanted = Vec::from_iter(wanted.map(|param| &*param.name));
    let table = Table::new(text, &args.params, &wanted).map_err(in_table)?;
    let mut binder = Binder::new(&routine, &table, args.options.decimal).map_err(in_table)?;
    let checks = Checks {
        needs_text: output::separator(args.out(), &table).is_none(),
        taken: &binder.columns(),
    };
    files.row_word = table.words().0;
    let mut orders = Ok(());
    let checked = checks.run(&table, |row| {
        let ranks = check(row, &mut binder, &mut files)?;
        orders = std::mem::replace(&mut orders, Ok(())).and_then(|()| check_orders(method, &ranks));
        Ok(())
    });
    // The IDL is at fault then, so that is no problem of one row.
    let (count, notes) = orders.and(checked).map_err(in_table)?;
    (notes.into_iter()).for_each(|note| eprintln!("note: {}", in_table(note)));
    let mark = binder.numbers.verdict().map_err(in_table)?;

    let Some(destination) = destination else {
        let handover = sweep
            .hand_over(&table, count, binder)
            .map_err(|it| it.to_string())?;
        let note = Note::Map(TableNote::new(&table, &args.params, &wanted, mark));
        return agents::finish(handover, &note, Some(&table));
    };
    let names = output::result_names(method);
    let output = Output::new(&destination.draft, args.out(), &table, [&names, &[]], mark);
    let mut output = output.map_err(unwritable)?;
    let tally = sweep.run(&table, count, binder, &mut output)?;
    output.finish().map_err(unwritable)?;
    destination.commit().map_err(unwritable)?;
    tally.report(count, &args.out().display().to_string(), "last")
}

/// Checks a row's arguments and notes its files. Gives the ranks of its arrays.
fn check(row: &Row, binder: &mut Binder, files: &mut Files) -> Result<Vec<usize>, String> {
    let (bound, user) = (binder.bind(row)?, User::Row(row.number));
    let arrays = bound.inputs.iter().map(|path| (&**path, false));
    let named = binding::files(&bound).map(|(param, path)| (path, param.mode.is_returned()));
    let mut uses = Vec::from_iter(arrays.chain(named));
    uses.sort_by_key(|&(_, writes)| writes);
    (uses.into_iter()).try_for_each(|(path, writes)| files.note(path, user, writes))?;
    Ok(bound.ranks)
}

/// The rows that have no results.
#[derive(Default)]
pub struct Tally {
    pub failed: usize,
    pub unfinished: usize,
}

impl Tally {
    /// Says how a sweep of `count` rows has ended. The `column` of the table `out` has its errors.
    pub fn report(&self, count: usize, out: &str, column: &str) -> Result<(), String> {
        let (failed, rows) = (self.failed, if count == 1 { "row" } else { "rows" });
        if self.unfinished > 0 {
            eprintln!("{} of {count} {rows} not finished", self.unfinished);
        }
        if failed > 0 {
            return Err(format!(
                "{failed} of {count} {rows} failed; the {column} column of {out} says why"
            ));
        }
        let rest = if self.unfinished > 0 {
            ", with no results in those"
        } else {
            ""
        };
        eprintln!("{count} {rows} written to {out}{rest}");
        Ok(())
    }
}
