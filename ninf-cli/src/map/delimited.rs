//! Reads tables as spreadsheets, NumPy and Fortran write them.

use std::cmp::Reverse;
use std::io::BufReader;

use super::records::{BLANKS, Splitter, read_line};
use super::table::{Row, Rows, check_text};
use super::text::Text;

const SEPARATORS: [u8; 5] = [b',', b';', b'\t', b'|', BLANKS];
/// What starts a comment for NumPy, Fortran and MATLAB.
const COMMENT_MARKS: &[u8] = b"#!%";
/// How many lines may precede the header.
const SEARCHED: usize = 100;

pub struct Dialect {
    pub splitter: Splitter,
    /// Whether a `sep=` line named the separator.
    pub is_declared: bool,
    /// The header's row, as a spreadsheet numbers it.
    pub header_row: u64,
    /// Whether there is a title or a comment above the header.
    pub has_title: bool,
    /// What starts a row that is a comment, in a table that can have those.
    comment_mark: Option<u8>,
    /// Whether a short row is refused, since nothing would show which of its cells is missing.
    needs_every_cell: bool,
    names: Vec<Vec<u8>>,
    /// Where the rows after the header start.
    offset: u64,
}

/// One way to read a line as the header.
struct Candidate {
    names: Vec<Vec<u8>>,
    splitter: Splitter,
    comment_mark: Option<u8>,
    start: usize,
    end: usize,
    /// How many lines above it are neither blank nor comments.
    lines_above: usize,
}

impl Candidate {
    fn read(text: &[u8], start: usize, separator: u8, comment_mark: Option<u8>) -> Option<Self> {
        let (mut rest, mut row) = (&text[start..], Vec::new());
        read_line(&mut rest, &mut row).ok()?;
        if let Some(mark) = comment_mark {
            let is_lead = |byte: &&u8| [mark, b' '].contains(byte);
            row.drain(..row.iter().take_while(is_lead).count());
        }
        let mut splitter = Splitter {
            separator,
            is_padded: false,
        };
        let plain = splitter.split(&mut row.clone(), &mut { rest }).ok()?;
        let is_spaced = |name: &Vec<u8>| name.starts_with(b" ");
        splitter.is_padded = plain.len() > 1 && plain[1..].iter().all(is_spaced);
        Some(Self {
            names: splitter.split(&mut row, &mut rest).ok()?,
            splitter,
            comment_mark,
            start,
            end: text.len() - rest.len(),
            lines_above: 0,
        })
    }

    fn trimmed_names(&self) -> Vec<Vec<u8>> {
        let names = self.names.iter().map(|name| name.trim_ascii().to_vec());
        names.collect()
    }

    /// The best has the most parameters' names. After that a line beats a comment, and a separator
    /// beats blanks, since a title's words are between blanks too.
    fn score(&self, wanted: &[&str]) -> impl Ord + use<> {
        let names = || self.names.iter().map(|name| name.trim_ascii());
        let is_known = |it: &&&str| names().any(|name| name.eq_ignore_ascii_case(it.as_bytes()));
        let known = wanted.iter().filter(is_known);
        let is_comment = self.comment_mark.is_some();
        (
            known.count(),
            !is_comment,
            self.splitter.separator != BLANKS,
            // Of several comments before the first row, the last is over the columns.
            Reverse(self.lines_above),
            is_comment.then_some(self.start),
            Reverse(self.start),
            names().filter(|name| !name.is_empty()).count(),
        )
    }
}

/// Finds the line and the separator that give the most of the parameters' names.
pub fn header(
    text: &Text,
    start: &[u8],
    wanted: &[&str],
) -> Result<(Vec<Vec<u8>>, Dialect), String> {
    let lines = start.split_inclusive(|&byte| byte == b'\n');
    let first = lines.clone().next().unwrap_or_default();
    let declared = match first.strip_prefix(b"\"").unwrap_or(first) {
        [s, e, p, b'=', separator, ..] if [*s, *e, *p].eq_ignore_ascii_case(b"sep") => {
            Some([*separator]).filter(|_| separator.is_ascii() && *separator != b'\n')
        }
        _ => None,
    };
    // A spreadsheet does not show that line.
    let top = declared.map_or(0, |_| first.len());
    let (mut offset, mut lines_above, mut candidates) = (0, 0, Vec::new());
    for line in lines.take(SEARCHED) {
        let is_blank = |byte: &u8| SEPARATORS.contains(byte) || b"\"\n".contains(byte);
        if !line.iter().all(is_blank) && offset >= top {
            let mark = line.trim_ascii_start().first().copied();
            let mark = mark.filter(|mark| COMMENT_MARKS.contains(mark));
            for &separator in declared.as_ref().map_or(&SEPARATORS[..], |one| one) {
                // With a separator in the line, its blanks are inside names.
                if separator == BLANKS && line.iter().any(|byte| SEPARATORS[..4].contains(byte)) {
                    continue;
                }
                let read = |mark| {
                    let found = Candidate::read(start, offset, separator, mark)?;
                    Some(Candidate {
                        lines_above,
                        ..found
                    })
                };
                // Between separators, `#` may also start the first column's name.
                candidates.extend(
                    (mark.is_none() || separator != BLANKS)
                        .then(|| read(None))
                        .flatten(),
                );
                candidates.extend(mark.and_then(|_| read(mark)));
            }
            lines_above += usize::from(mark.is_none());
        }
        offset += line.len();
    }
    let has_text_at = candidates.first().map(|first| first.start);
    let best = (candidates.into_iter()).min_by_key(|one| Reverse(one.score(wanted)));
    let best = best.ok_or("it has no header row")?;
    let header_row = 1 + count_rows(&start[top..best.start], best.splitter);
    check_text(text, &start[..best.end]).map_err(|why| format!("its top {why}"))?;
    let has_blanks = best.splitter.separator == BLANKS;
    // That is a column of row numbers, or else a comment's mark that would shift all names.
    let is_lone_mark = best
        .names
        .first()
        .is_some_and(|name| matches!(name.trim_ascii(), [it] if COMMENT_MARKS.contains(it)));
    let dialect = Dialect {
        splitter: best.splitter,
        is_declared: declared.is_some(),
        header_row,
        has_title: has_text_at != Some(best.start),
        comment_mark: best.comment_mark.or(has_blanks.then_some(b'#')),
        needs_every_cell: has_blanks || is_lone_mark,
        names: best.trimmed_names(),
        offset: best.end as u64,
    };
    Ok((best.trimmed_names(), dialect))
}

/// A line break inside a cell starts no new row.
fn count_rows(mut text: &[u8], splitter: Splitter) -> u64 {
    let (mut count, mut row) = (0, Vec::new());
    while read_line(&mut text, &mut row) == Ok(true) {
        let mut rest = text;
        if splitter.split(&mut row, &mut rest).is_ok() {
            text = rest;
        }
        row.clear();
        count += 1;
    }
    count
}

/// `on_comment` is told the row of each comment.
pub fn rows<'t>(
    text: &'t Text,
    dialect: &'t Dialect,
    width: usize,
    on_comment: impl Fn(u64) + Send + 't,
) -> Rows<'t> {
    let (mut source, mut row) = (BufReader::new(text.from(dialect.offset)), Vec::new());
    let (mut number, separator) = (dialect.header_row, dialect.splitter.separator);
    let mut next = move || loop {
        row.clear();
        number += 1;
        let in_row = |why| format!("row {number} {why}");
        if !read_line(&mut source, &mut row).map_err(in_row)? {
            return Ok(None);
        }
        check_text(text, &row).map_err(in_row)?;
        if (dialect.comment_mark).is_some_and(|mark| row.trim_ascii_start().starts_with(&[mark])) {
            let comment = Candidate::read(&row, 0, separator, dialect.comment_mark);
            let names = comment.map(|it| it.trimmed_names()).unwrap_or_default();
            if names != dialect.names
                && dialect.names.iter().all(|it| names.contains(it))
                && names.len() == width
            {
                let why =
                    "is a second header with the columns in another order; split the file there";
                return Err(in_row(why.to_owned()));
            }
            on_comment(number);
            continue;
        }
        let cells = dialect.splitter.split(&mut row, &mut source);
        let mut cells = check_text(text, &row).and(cells).map_err(in_row)?;
        let is_filled = |cell: &Vec<u8>| !cell.trim_ascii().is_empty();
        if !cells.iter().any(is_filled) {
            continue;
        }
        let advice = match separator {
            BLANKS if cells.len() != width => {
                "between blanks, every cell needs a value, and quotes if it holds a blank"
                    .to_owned()
            }
            _ if dialect.needs_every_cell && cells.len() < width => {
                "give each name in the header a cell".to_owned()
            }
            _ if cells.iter().skip(width).any(is_filled) => {
                format!(
                    "put quotes around a cell that holds {:?}",
                    char::from(separator)
                )
            }
            _ => {
                cells.resize(width, Vec::new());
                return Ok(Some(Row { number, cells }));
            }
        };
        let count = cells.len();
        let noun = if count == 1 { "cell" } else { "cells" };
        return Err(in_row(format!(
            "has {count} {noun}, but the header has {width}; {advice}"
        )));
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}
