//! The first pass over a table, which counts its rows and finds the bad ones.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::LISTED;
use super::table::{Row, Table, as_text};

/// What the table is checked for.
pub struct Checks<'a> {
    /// The output is JSON Lines, which cannot carry other bytes along.
    pub needs_text: bool,
    /// The columns whose cells are arguments.
    pub taken: &'a [usize],
}

impl Checks<'_> {
    /// Counts the rows and gives the notes about them, or lists the first that `check` refuses.
    pub fn run(
        &self,
        table: &Table,
        mut check: impl FnMut(&Row) -> Result<(), String>,
    ) -> Result<(usize, Vec<String>), String> {
        if let Some(dialect) = table.dialect.as_ref().filter(|_| self.needs_text) {
            check_all_text(table, dialect.header_row, &table.columns)?;
        }
        let (mut count, mut last, mut problems) = (0, None, Vec::new());
        let first_comment = AtomicU64::new(u64::MAX);
        for row in table.rows_with(|number| _ = first_comment.fetch_min(number, Relaxed)) {
            count += 1;
            let checked = row.as_ref().map_err(String::clone).and_then(|row| {
                if self.needs_text {
                    check_all_text(table, row.number, &row.cells)?;
                }
                check(row)
            });
            problems.extend(checked.err());
            last = row.ok();
            if last.is_none() || problems.len() == LISTED {
                break;
            }
        }
        let mut totals = None;
        if let Some((number, at)) = last.and_then(|row| Some((row.number, label_of_totals(&row)?)))
        {
            let doubt = format!("{} {number} looks like a row of totals", table.words().0);
            match self.taken.contains(&at) || count == 1 {
                true => totals = Some(doubt + ", and is run like the others"),
                false => {
                    problems.push(doubt + "; delete it, or give it another label to have it run")
                }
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

fn check_all_text(table: &Table, number: u64, cells: &[Vec<u8>]) -> Result<(), String> {
    (cells.iter().zip(&table.columns)).try_for_each(|(cell, name)| {
        let place = || format!("row {number}, column `{}`", String::from_utf8_lossy(name));
        as_text(cell)
            .map(drop)
            .map_err(|why| format!("{}: {why}", place()))
    })
}
