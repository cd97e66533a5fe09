//! `ninf run --detach`, and the collecting of its rows. Each row's files travel as one OUT file.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use ninf_runtime::agent::{self, Handover};
use ninf_runtime::{Arg, Error, ErrorKind, Site, Value};

use super::folders::Folders;
use super::plan::Ended;
use super::planning::Planner;
use super::results::Results;
use super::service::{PREPARE, ROUTINES, RUN_DETACHED};
use crate::call::results::unwritable;
use crate::map::Tally;
use crate::map::numbers::Mark;
use crate::map::options::Options;
use crate::map::table::Table;

/// The name of every row's OUT file. They are collected one at a time.
const ARCHIVE: &str = "ninf-archive";

pub fn hand_over(
    options: &Options,
    (sites, count): (&[Site], usize),
    table: &Table,
    mut planner: Planner,
) -> ninf_runtime::Result<Handover> {
    let pool = options.pool(sites, count)?;
    let mut handover = Handover::new(&pool)?;
    let prepare = ROUTINES[PREPARE].shown_as("preparing a worker".to_owned());
    let plan = Value::from_serde(planner.plan.clone())?;
    handover.add(Ok(prepare
        .remote(&pool, vec![plan.into()])
        .on_every_worker()))?;
    let run = ROUTINES[RUN_DETACHED].shown_as(planner.plan.program.shown());
    for (number, row) in table.rows().enumerate() {
        let task = row.and_then(|row| planner.task(number, &row));
        let task = task
            .map_err(|why| Error::new(ErrorKind::Argument, why))
            .and_then(Value::from_serde);
        let args = |task: Value| {
            vec![
                task.into(),
                Arg::none(),
                Arg::input::<PathBuf>(ARCHIVE),
                Arg::none(),
            ]
        };
        handover.add(task.map(|task| options.with_retries(run.remote(&pool, args(task)))))?;
    }
    Ok(handover)
}

/// Unpacks each row's files below `root`, and writes the table to `draft` in the format of `out`.
pub fn collect(
    outcomes: agent::Results,
    (table, mark): (&Table, Mark),
    (draft, out): (&File, Option<&Path>),
    root: PathBuf,
) -> Result<Tally, String> {
    let unwritten = |error| unwritable(&root, error);
    let mut folders = Folders::new(root.clone(), out).map_err(unwritten)?;
    folders
        .lock()
        .and_then(|()| folders.arrange())
        .map_err(unwritten)?;
    let scratch = tempfile::tempdir().map_err(unwritten)?;
    let mut results = Results::new(scratch.path()).map_err(unwritten)?;
    let (mut outcomes, archive) = (
        outcomes.files_in(scratch.path()),
        scratch.path().join(ARCHIVE),
    );
    for number in 0.. {
        let Some(outcome) = outcomes.next() else {
            break;
        };
        let put = match outcome.and_then(|mut values| values.swap_remove(1).into_serde::<Ended>()) {
            Err(error) if outcomes.is_cut_short() => return Err(error.to_string()),
            Err(_) if !outcomes.was_finished() => continue,
            Err(error) => results.put(
                number,
                Ended {
                    error: Some(error.to_string()),
                    ..Ended::default()
                },
                None,
            ),
            Ok(ended) => {
                let unpacked =
                    File::open(&archive).and_then(|it| folders.unpack(number, BufReader::new(it)));
                let removed = unpacked.and_then(|_| std::fs::remove_file(&archive));
                removed.and_then(|()| results.put(number, ended, Some(&folders.of_row(number))))
            }
        };
        put.map_err(unwritten)?;
    }
    let out = out.unwrap_or("standard output".as_ref());
    let tally = results
        .write(draft, out, table, mark)
        .map_err(|error| unwritable(out, error))?;
    super::tidy(&folders);
    Ok(tally)
}
