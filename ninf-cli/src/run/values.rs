//! The values that `{name}` stands for: a row's cells as a program should read them, and its number.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use ninf_runtime::model::Number;

use crate::map::numbers::{Mark, Numbers, with_exponent};
use crate::map::table::{Row, Table};

pub const TASK: &str = "task";
/// The most columns that an error lists.
const LISTED: usize = 20;
const SHEET_ERRORS: [&str; 7] = [
    "#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!",
];

pub struct Values<'a> {
    table: &'a Table,
    /// Each value's column, or `None` for the task's number.
    used: Vec<Option<usize>>,
    /// What is known of each value's cells.
    seen: Vec<Seen>,
    /// A name that several columns have.
    twin: Option<String>,
    decimal: Option<Mark>,
    numbers: Numbers,
}

#[derive(Default)]
struct Seen {
    has_number: bool,
    has_text: bool,
    first_empty: Option<String>,
    /// The first text that starts as a number with a decimal comma does, such as `2,2k`.
    first_unconverted: Option<String>,
    /// The first list such as `1,2,3`, beside which `1,2` may be no number.
    first_list: Option<String>,
    has_converted: bool,
}

impl<'a> Values<'a> {
    pub fn new(table: &'a Table, decimal: Option<Mark>) -> Self {
        let separator = (table.dialect.as_ref()).map_or(b',', |it| it.splitter.separator);
        Self {
            table,
            used: Vec::new(),
            seen: Vec::new(),
            twin: None,
            decimal,
            numbers: Numbers::new(decimal, separator),
        }
    }

    /// The number of the value with this name. Case counts only where columns differ in nothing else.
    pub fn find(&mut self, name: &str) -> Option<usize> {
        let columns = &self.table.columns;
        let those = |is_it: &dyn Fn(&[u8]) -> bool| {
            Vec::from_iter((0..columns.len()).filter(|&at| is_it(&columns[at])))
        };
        let mut found = those(&|it| it == name.as_bytes());
        if found.is_empty() && name != TASK {
            found = those(&|it| it.eq_ignore_ascii_case(name.as_bytes()));
        }
        let column = found.first().copied();
        self.twin = self
            .twin
            .take()
            .or((found.len() > 1).then(|| name.to_owned()));
        (column.is_some() || name == TASK).then_some(())?;
        self.used.iter().position(|it| *it == column).or_else(|| {
            self.used.push(column);
            self.seen.push(Seen::default());
            Some(self.used.len() - 1)
        })
    }

    pub fn refuse_twins(&self) -> Result<(), String> {
        let word = self.table.words().1;
        let refusal = |name| Err(format!("more than one {word} is called `{name}`"));
        self.twin.as_ref().map_or(Ok(()), refusal)
    }

    /// The names that there are, for a message.
    pub fn describe(&self) -> String {
        let columns = self
            .table
            .columns
            .iter()
            .filter(|it| *it != TASK.as_bytes());
        let brief = |it: &Vec<u8>| String::from_iter(String::from_utf8_lossy(it).chars().take(60));
        let mut names = Vec::from_iter(columns.take(LISTED).map(brief));
        names.push(TASK.to_owned());
        format!("the names are: {}", names.join(", "))
    }

    pub fn name(&self, value: usize) -> String {
        let name = |at: usize| String::from_utf8_lossy(&self.table.columns[at]).into_owned();
        self.used[value].map_or(TASK.to_owned(), name)
    }

    pub fn columns(&self) -> Vec<usize> {
        self.used.iter().flatten().copied().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.used.is_empty()
    }

    pub fn place(&self, row: &Row) -> String {
        format!("{} {}", self.table.words().0, row.number)
    }

    pub fn of(&mut self, number: usize, row: &Row) -> Result<Vec<OsString>, String> {
        let count = self.used.len();
        let value = |value: usize| match self.used[value] {
            Some(at) => self
                .cell(value, row, &row.cells[at])
                .map(OsString::from_vec),
            None => Ok(number.to_string().into()),
        };
        (0..count).map(value).collect()
    }

    fn cell(&mut self, value: usize, row: &Row, cell: &[u8]) -> Result<Vec<u8>, String> {
        let (word, column) = self.table.words();
        let name = self.name(value);
        let place = || format!("{word} {}, {column} `{name}`", row.number);
        if self.table.dialect.is_none() {
            return match serde_json::from_slice::<String>(cell) {
                Ok(text) if text.contains('\0') => Err(format!("{}: it holds a NUL", place())),
                Ok(text) => Ok(text.into()),
                Err(_) if matches!(cell, b"" | b"null") => {
                    Err(format!("{}: it has no value", place()))
                }
                Err(_) => Ok(cell.into()),
            };
        }
        let (text, seen) = (
            str::from_utf8(cell).unwrap_or("?").trim(),
            &mut self.seen[value],
        );
        let pointed = text.replace(',', ".").replace('\u{2212}', "-");
        let is_number = |text: &str| with_exponent(text).parse().is_ok_and(f64::is_finite);
        let is_grouped = text.contains(',') && text.contains('.') && {
            let mut groups = text.split([',', '.']).skip(1).collect::<Vec<_>>();
            groups.pop();
            groups.iter().all(|it| it.len() == 3) && is_number(&pointed.replace('.', ""))
        };
        let is_text =
            !is_number(&pointed) || (self.decimal == Some(Mark::Point) && text.contains(','));
        if text.is_empty() {
            seen.first_empty.get_or_insert_with(place);
        } else if is_grouped && self.decimal != Some(Mark::Point) {
            return Err(format!(
                "{}: {text} has thousands separators; remove them, or give `--decimal point` if \
                 it is text",
                place()
            ));
        } else if SHEET_ERRORS.contains(&text) {
            return Err(format!(
                "{}: {text} is a spreadsheet's error; correct the cell",
                place()
            ));
        } else if is_text {
            let is_digit = |it: char| it.is_ascii_digit();
            let (whole, rest) = text
                .trim_start_matches(['+', '-'])
                .split_once(',')
                .unwrap_or_default();
            let has_comma = whole.starts_with(is_digit)
                && rest.starts_with(is_digit)
                && whole.chars().all(|it| is_digit(it) || it.is_whitespace());
            if has_comma && self.decimal != Some(Mark::Point) {
                let first = match rest.contains(',') {
                    true => &mut seen.first_list,
                    false => &mut seen.first_unconverted,
                };
                first.get_or_insert_with(|| format!("{}: {text}", place()));
            }
            seen.has_text = true;
        } else {
            seen.has_number = true;
            // This notes a mark that may group thousands. The program gets the digits as they are.
            self.numbers.spell(text, Number::F64, place)?;
            if pointed != text {
                seen.has_converted |= text.contains(',');
                return Ok(pointed.into());
            }
        }
        Ok(cell.into())
    }

    /// The table's decimal mark, once all of its rows have been read. It refuses a gap among numbers,
    /// which a program might take for 0, and a comma at which it might stop reading a number.
    pub fn verdict(&self) -> Result<Mark, String> {
        let dialect = self.table.dialect.as_ref();
        let has_semicolons = dialect.is_some_and(|it| it.splitter.separator == b';');
        let mut doubts = self.seen.iter().flat_map(|it| {
            let unconverted = it
                .first_unconverted
                .iter()
                .filter(|_| it.has_number || has_semicolons);
            unconverted.chain(it.first_list.iter().filter(|_| it.has_converted))
        });
        if let Some(cell) = doubts.next() {
            return Err(format!(
                "{cell} seems to have a decimal comma, but is no plain number; write it with a \
                 point, or give `--decimal point` to pass all commas on"
            ));
        }
        let numeric = self.seen.iter().filter(|it| !it.has_text);
        match numeric.filter_map(|it| it.first_empty.as_ref()).next() {
            Some(place) => Err(format!("{place}: it has no value")),
            None => self.numbers.verdict(),
        }
    }
}
