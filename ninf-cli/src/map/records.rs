//! Splits delimited text into cells. The `csv` crate accepts text after a closing quote, and so
//! would join all the rows between two stray quotes into one cell.

use std::io::{BufRead, Read};

use super::table::{MOST_COLUMNS, ROW_LIMIT};

/// As a separator: any run of spaces and tabs.
pub const BLANKS: u8 = b' ';

const QUOTE_ADVICE: &str = "if a cell's text has a quote, put quotes around the cell and double the one in it, as in \"5\"\" pipe\"";

#[derive(Clone, Copy)]
pub struct Splitter {
    pub separator: u8,
    /// Whether spaces around a cell are no part of it.
    pub is_padded: bool,
}

/// Adds a line to a row. Returns whether there was one. An error completes "row N ...".
pub fn read_line(from: &mut impl BufRead, row: &mut Vec<u8>) -> Result<bool, String> {
    let room = ROW_LIMIT - row.len() as u64;
    match from.take(room).read_until(b'\n', row) {
        Ok(count) if count as u64 == room => Err(format!(
            "is over {} MiB; close its quote, or give arrays as @FILE.npy",
            ROW_LIMIT >> 20
        )),
        Ok(count) => Ok(count > 0),
        Err(error) => Err(format!("cannot be read: {error}")),
    }
}

impl Splitter {
    /// The cells of the row that starts with the line in `row`. A quoted cell may add `more` lines.
    pub fn split(self, row: &mut Vec<u8>, more: &mut impl BufRead) -> Result<Vec<Vec<u8>>, String> {
        let has_blanks = self.separator == BLANKS;
        let is_space = |byte: &u8| b" \t".contains(byte) && (has_blanks || *byte != self.separator);
        let is_end =
            |byte: &u8| [self.separator, b'\n'].contains(byte) || (has_blanks && *byte == b'\t');
        let after_spaces =
            |row: &[u8], at: usize| at + row[at..].iter().take_while(|it| is_space(it)).count();
        let (mut cells, mut at) = (Vec::new(), 0);
        while cells.len() <= MOST_COLUMNS {
            if has_blanks || self.is_padded {
                at = after_spaces(row, at);
            }
            match row.get(at) {
                None | Some(b'\n') if has_blanks => return Ok(cells),
                Some(b'"') => {
                    let (cell, end) = quoted(row, at + 1, more)?;
                    at = if has_blanks {
                        end
                    } else {
                        after_spaces(row, end)
                    };
                    if !row.get(at).is_none_or(is_end) {
                        return Err(match cell.contains(&b'\n') {
                            true => format!(
                                "opens a quote that a later row closes in the middle of a cell; {QUOTE_ADVICE}"
                            ),
                            false => format!("has text after a closing quote; {QUOTE_ADVICE}"),
                        });
                    }
                    cells.push(cell);
                }
                _ => {
                    let cell = row[at..].split(is_end).next().unwrap_or_default();
                    at += cell.len();
                    cells.push(
                        if self.is_padded {
                            cell.trim_ascii()
                        } else {
                            cell
                        }
                        .to_vec(),
                    );
                }
            }
            if row.get(at).is_none_or(|&byte| byte == b'\n') {
                return Ok(cells);
            }
            at += 1;
        }
        Err(format!("has more than {MOST_COLUMNS} columns"))
    }
}

/// A cell's text from `at` up to its closing quote, and the position after that.
fn quoted(
    row: &mut Vec<u8>,
    mut at: usize,
    more: &mut impl BufRead,
) -> Result<(Vec<u8>, usize), String> {
    let mut cell = Vec::new();
    loop {
        let quote = memchr::memchr(b'"', &row[at..]).map(|count| at + count);
        cell.extend_from_slice(&row[at..quote.unwrap_or(row.len())]);
        at = quote.map_or(row.len(), |quote| quote + 1);
        match quote {
            Some(_) if row.get(at) == Some(&b'"') => {
                cell.push(b'"');
                at += 1;
            }
            Some(_) => return Ok((cell, at)),
            None if read_line(more, row)? => {}
            None => {
                return Err(format!(
                    "opens a quote that is never closed; {QUOTE_ADVICE}"
                ));
            }
        }
    }
}
