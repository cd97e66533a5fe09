//! Writes the results beside their rows, as CSV or JSON Lines.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use ninf_runtime::Value;
use ninf_runtime::model::{Method, Param, Type};
use serde_json::Value as Json;

use super::lines;
use super::numbers::{Mark, with_exponent};
use super::records::BLANKS;
use super::table::{Row, Table, as_text, has_extension};
use crate::call::results::write_value;

pub struct Output<'a> {
    table: &'a Table,
    /// The input's columns, the results' and the error's.
    names: Vec<Vec<u8>>,
    /// How many of the results come before the error.
    before_error: usize,
    sink: Sink<'a>,
}

enum Sink<'a> {
    Delimited(Box<csv::Writer<&'a File>>, Mark),
    Lines(BufWriter<&'a File>),
}

fn is_shown(param: &Param) -> bool {
    param.mode.is_returned() && param.ty != Type::File
}

pub fn result_names(method: &Method) -> Vec<&str> {
    let shown = method.params.iter().filter(|param| is_shown(param));
    shown.map(|param| &*param.name).collect()
}

/// A call's results as JSON, one for each column of results.
pub fn results(
    method: &Method,
    values: Vec<Value>,
    scalars: &[Option<i64>],
) -> io::Result<Vec<String>> {
    let shown = method
        .params
        .iter()
        .zip(values)
        .filter(|(param, _)| is_shown(param));
    shown
        .map(|(param, value)| {
            let mut json = Vec::new();
            write_value(&mut json, param, value, scalars)?;
            String::from_utf8(json).map_err(io::Error::other)
        })
        .collect()
}

/// That of the output, or `None` for JSON Lines.
pub fn separator(path: &Path, table: &Table) -> Option<u8> {
    match table.dialect.as_ref().map(|it| it.splitter.separator) {
        _ if has_extension(path, &lines::EXTENSIONS) => None,
        _ if has_extension(path, &["tsv"]) => Some(b'\t'),
        // Blanks cannot show an empty cell.
        Some(BLANKS) => Some(if has_extension(path, &["csv"]) {
            b','
        } else {
            b'\t'
        }),
        Some(separator) => Some(separator),
        None => has_extension(path, &["csv"]).then_some(b','),
    }
}

impl<'a> Output<'a> {
    /// Writes to `file` in the format that `path` suggests, or else in the input's. The results
    /// have the names that come `before` the error and `after` it.
    pub fn new(
        mut file: &'a File,
        path: &Path,
        table: &'a Table,
        [before, after]: [&[&str]; 2],
        mark: Mark,
    ) -> io::Result<Self> {
        let mut names = table.columns.clone();
        let inputs: HashSet<_> = names.iter().map(|it| it.to_ascii_lowercase()).collect();
        let mut results = HashSet::new();
        for name in before.iter().chain(&["error"]).chain(after) {
            let mut name = name.as_bytes().to_vec();
            while inputs.contains(&name.to_ascii_lowercase()) || !results.insert(name.clone()) {
                name.extend(b"_out");
            }
            names.push(name);
        }
        let sink = match separator(path, table) {
            None => Sink::Lines(BufWriter::new(file)),
            Some(separator) => {
                if table.text.encoding.is_some() {
                    write!(file, "\u{feff}")?;
                }
                if table.dialect.as_ref().is_some_and(|one| one.is_declared) {
                    writeln!(file, "sep={}", char::from(separator))?;
                }
                let mut writer = csv::WriterBuilder::new()
                    .delimiter(separator)
                    .from_writer(file);
                writer.write_record(names.iter().map(|name| defuse(name).into_owned()))?;
                Sink::Delimited(writer.into(), mark)
            }
        };
        Ok(Self {
            table,
            names,
            before_error: before.len(),
            sink,
        })
    }

    /// Each of the `results` is JSON. Those that are missing at the end are empty.
    pub fn write(&mut self, row: &Row, results: &[String], error: Option<&str>) -> io::Result<()> {
        let is_json = self.table.dialect.is_none();
        let error = match (&self.sink, error) {
            (_, None) => Cow::from("null"),
            (Sink::Lines(_), Some(error)) => Json::from(error).to_string().into(),
            (Sink::Delimited(..), Some(error)) => {
                let line = Vec::from_iter(error.lines().map(str::trim)).join(" ");
                Json::from(line).to_string().into()
            }
        };
        let before = self.before_error;
        let result = |at: usize| results.get(at).map_or("null", String::as_str);
        let after = before..self.names.len() - row.cells.len() - 1;
        let results = ((0..before).map(result).chain([&*error])).chain(after.map(result));
        match &mut self.sink {
            Sink::Delimited(writer, mark) => {
                for cell in &row.cells {
                    match as_text(cell) {
                        Ok(json) if is_json => {
                            writer.write_field(defuse(as_cell(json).as_bytes()))?
                        }
                        _ => writer.write_field(defuse(cell))?,
                    }
                }
                let mut put = |text: &str| writer.write_field(defuse(text.as_bytes()));
                for result in results {
                    match *mark == Mark::Comma && result.parse::<f64>().is_ok() {
                        true => put(&result.replace('.', ","))?,
                        false => put(&as_cell(result))?,
                    }
                }
                Ok(writer.write_record(None::<&str>)?)
            }
            Sink::Lines(out) => {
                let quoted = |text: Option<&str>| Cow::from(Json::from(text).to_string());
                // The first pass has checked that all of it is text.
                let cells = row.cells.iter().map(|cell| String::from_utf8_lossy(cell));
                let cells = cells.map(|cell| if is_json { cell } else { quoted(Some(&cell)) });
                let values = cells.chain(results.map(Cow::from));
                let fields = self
                    .names
                    .iter()
                    .zip(values)
                    .filter(|field| !field.1.is_empty());
                for (at, (name, value)) in fields.enumerate() {
                    let before = if at == 0 { "{" } else { ", " };
                    let name = quoted(Some(&String::from_utf8_lossy(name)));
                    write!(out, "{before}{name}: {value}")?;
                }
                out.write_all(b"}\n")
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self.sink {
            Sink::Delimited(mut writer, _) => writer.flush(),
            Sink::Lines(mut out) => out.flush(),
        }
    }
}

/// JSON as a cell: a string loses its quotes, and `null` is empty.
fn as_cell(json: &str) -> Cow<'_, str> {
    match json {
        "null" => "".into(),
        _ if json.starts_with('"') => serde_json::from_str(json).map_or(json.into(), Cow::Owned),
        _ => json.into(),
    }
}

/// Puts an apostrophe before what a spreadsheet would take for a formula.
fn defuse(cell: &[u8]) -> Cow<'_, [u8]> {
    if cell.first().is_none_or(u8::is_ascii_alphanumeric) {
        return cell.into();
    }
    let text = String::from_utf8_lossy(cell);
    let is_risky =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    let number = || with_exponent(&text.trim().replace(',', ".")).parse::<f64>();
    match is_risky && number().is_err() {
        true => [b"'", cell].concat().into(),
        false => cell.into(),
    }
}
