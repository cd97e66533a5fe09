//! The input as columns and rows, whichever format it has.

use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;

use super::text::{MALFORMED, Text};
use super::{delimited, lines};

/// The longest row. It also bounds what an unclosed quote swallows.
pub const ROW_LIMIT: u64 = 64 << 20;
/// As many as a spreadsheet has.
pub const MOST_COLUMNS: usize = 16_384;
/// How much of the file is searched for the header.
const START: u64 = 1 << 20;

pub struct Table {
    pub text: Text,
    pub columns: Vec<Vec<u8>>,
    /// `None` for JSON Lines.
    pub dialect: Option<delimited::Dialect>,
}

pub struct Row {
    /// As a spreadsheet or an editor numbers it.
    pub number: u64,
    /// One for each column. From JSON Lines they are JSON, or empty for an absent key.
    pub cells: Vec<Vec<u8>>,
}

pub type Rows<'t> = Box<dyn Iterator<Item = Result<Row, String>> + Send + 't>;

impl Table {
    /// The header is the line that has the most of the `wanted` names.
    pub fn new(text: Text, path: &Path, wanted: &[&str]) -> Result<Self, String> {
        let mut start = Vec::new();
        let read = text.from(0).take(START).read_to_end(&mut start);
        read.map_err(|error| error.to_string())?;
        let (columns, dialect) = match start.trim_ascii_start().first() {
            None => return Err("it is empty".to_owned()),
            Some(b'{') => (lines::keys(&text)?, None),
            _ if has_extension(path, &lines::EXTENSIONS) => (lines::keys(&text)?, None),
            _ => {
                let (columns, dialect) = delimited::header(&text, &start, wanted)?;
                if dialect.has_title {
                    let (path, row) = (path.display(), dialect.header_row);
                    eprintln!(
                        "note: {path}: row {row} is the header, and the text above is left out"
                    );
                }
                (columns, Some(dialect))
            }
        };
        Ok(Self {
            text,
            columns,
            dialect,
        })
    }

    pub fn rows(&self) -> Rows<'_> {
        self.rows_with(drop)
    }

    /// `on_comment` is told the number of each row that is left out as a comment.
    pub fn rows_with<'t>(&'t self, on_comment: impl Fn(u64) + Send + 't) -> Rows<'t> {
        match &self.dialect {
            Some(dialect) => delimited::rows(&self.text, dialect, self.columns.len(), on_comment),
            None => lines::rows(&self.text, &self.columns),
        }
    }

    /// What messages call a row and a column.
    pub fn words(&self) -> (&'static str, &'static str) {
        match self.dialect {
            Some(_) => ("row", "column"),
            None => ("line", "key"),
        }
    }
}

/// Refuses rows that are no text at all. An error completes "row N ...".
pub fn check_text(text: &Text, bytes: &[u8]) -> Result<(), String> {
    match text.encoding.filter(|&it| it != UTF_8) {
        _ if bytes.contains(&0) => Err(
            "has a NUL, so this is not text; save a workbook as CSV, and for UTF-16 without a \
             byte-order mark add `--encoding utf-16le`"
                .to_owned(),
        ),
        Some(encoding) if bytes.contains(&MALFORMED) => Err(format!(
            "is not {}; name the table's own with `--encoding`, or save it as UTF-8",
            encoding.name()
        )),
        _ => Ok(()),
    }
}

/// A cell or a name that is needed as text. Others are carried along as bytes.
pub fn as_text(bytes: &[u8]) -> Result<&str, &'static str> {
    str::from_utf8(bytes).map_err(|_| {
        "it is not UTF-8; name the table's encoding, as in `--encoding windows-1252`, or save it \
         as UTF-8"
    })
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let actual = path.extension().unwrap_or_default();
    extensions
        .iter()
        .any(|one| actual.eq_ignore_ascii_case(one))
}
