//! From a row's cells to a call's arguments.

use std::borrow::Cow;
use std::path::Path;

use ninf_runtime::Routine;
use ninf_runtime::dynamic::{Arguments, is_implied_size, takes_value};
use ninf_runtime::model::{Method, Param, Shape, Type};
use serde_json::Value as Json;

use super::numbers::{Mark, Numbers};
use super::table::{Row, Table, as_text};
use crate::call::arguments::{Bound, Pair, Place, Refusal};

/// The most columns that an error lists.
const LISTED: usize = 20;

pub struct Binder<'a> {
    routine: &'a Routine,
    table: &'a Table,
    /// The position of each parameter that has a column, and the column's.
    columns: Vec<(usize, usize)>,
    /// Every parameter is one number.
    has_only_numbers: bool,
    pub numbers: Numbers,
}

impl<'a> Binder<'a> {
    pub fn new(routine: &'a Routine, table: &'a Table, mark: Option<Mark>) -> Result<Self, String> {
        let names = Vec::from_iter(table.columns.iter().map(|it| String::from_utf8_lossy(it)));
        let (method, word) = (routine.method(), table.words().1);
        let (mut columns, mut missing) = (Vec::new(), Vec::new());
        for (position, param) in (method.params.iter().enumerate()).filter(|it| takes_value(it.1)) {
            let mut found = Vec::from_iter((0..names.len()).filter(|&at| names[at] == param.name));
            if found.is_empty() {
                found.extend((0..names.len()).filter(|&at| stands_for(&names[at], param, method)));
            }
            match found[..] {
                [at] => columns.push((position, at)),
                [] if is_implied_size(method, position) => {}
                [] => missing.push(format!("`{}`", param.name)),
                _ => return Err(format!("more than one {word} is called `{}`", param.name)),
            }
        }
        if !missing.is_empty() {
            let brief = |name: &Cow<str>| format!("{:?}", String::from_iter(name.chars().take(60)));
            return Err(format!(
                "it has no {word} for {} of {:?}; its {word}s are {}{}",
                missing.join(", "),
                routine,
                Vec::from_iter(names.iter().take(LISTED).map(brief)).join(", "),
                if names.len() > LISTED {
                    " and more"
                } else {
                    ""
                },
            ));
        }
        let separator = table
            .dialect
            .as_ref()
            .map_or(b',', |one| one.splitter.separator);
        Ok(Self {
            routine,
            table,
            columns,
            has_only_numbers: (method.params.iter())
                .all(|it| it.is_single() && matches!(it.ty, Type::Number(_))),
            numbers: Numbers::new(mark, separator),
        })
    }

    /// The columns that parameters have.
    pub fn columns(&self) -> Vec<usize> {
        self.columns.iter().map(|it| it.1).collect()
    }

    /// The short cut for a row of [plain](Numbers::plain) numbers, which most long tables have.
    fn bind_plain(&self, row: &Row) -> Option<Bound<'a>> {
        let mut arguments = self
            .has_only_numbers
            .then(|| Arguments::new(self.routine))?;
        for &(position, at) in &self.columns {
            let param = &self.routine.method().params[position];
            let (Type::Number(ty), false) = (&param.ty, param.is_character) else {
                return None;
            };
            let cell = as_text(&row.cells[at]).ok()?;
            arguments.put(position, self.numbers.plain(cell, *ty)?);
        }
        Some(Bound::of_numbers(self.routine, arguments.finish().ok()?))
    }

    pub fn bind(&mut self, row: &Row) -> Result<Bound<'a>, String> {
        if let Some(bound) = self.bind_plain(row) {
            return Ok(bound);
        }
        let ((row_word, word), number) = (self.table.words(), row.number);
        let is_json = self.table.dialect.is_none();
        let mut texts: Vec<(&str, Cow<str>)> = Vec::new();
        for &(position, at) in &self.columns {
            let param = &self.routine.method().params[position];
            let name = || String::from_utf8_lossy(&self.table.columns[at]);
            let place = || format!("{row_word} {number}, {word} `{}`", name());
            let cell = as_text(&row.cells[at]).map_err(|why| format!("{}: {why}", place()))?;
            let trimmed = cell.trim();
            let is_list = param.shape != Shape::Scalar && cell.starts_with('[');
            let is_null = is_json && cell == "null" && matches!(param.ty, Type::Number(_));
            let is_char = param.takes_letter() || param.is_character;
            let text = match param.ty {
                _ if param.is_optional && trimmed.is_empty() => continue,
                _ if param.is_optional && is_null => continue,
                Type::String if !is_json && !is_list => Json::from(cell).to_string().into(),
                _ if trimmed.is_empty() || is_null => {
                    if is_implied_size(self.routine.method(), position) {
                        continue;
                    }
                    return Err(format!("{}: it has no value", place()));
                }
                Type::File if !is_json && !is_list => Json::from(cell).to_string().into(),
                // A comma or a bracket is a letter like any other.
                Type::Number(_) if is_char && is_letter(trimmed, is_json) => match is_json {
                    true => trimmed.into(),
                    false => Json::from(trimmed).to_string().into(),
                },
                Type::Number(ty) => match serde_json::from_str::<String>(cell) {
                    Ok(text) if is_json => {
                        let spelt = self.numbers.spell(text.trim(), ty, place)?;
                        spelt.into_owned().into()
                    }
                    _ => self.numbers.spell(trimmed, ty, place)?,
                },
                _ => trimmed.into(),
            };
            texts.push((&param.name, text));
        }
        let pairs = Vec::from_iter(texts.iter().map(|(name, text)| Pair {
            name,
            text: (**text).as_ref(),
        }));
        let bound = Bound::new(self.routine, &pairs);
        let bound = bound.and_then(|bound| check_files(&bound).map(|()| bound));
        bound.map_err(|refusal| match refusal {
            Refusal::Argument(why) => format!("{row_word} {number}, {word} {why}"),
            Refusal::Call(why) => format!("{row_word} {number}: {why}"),
        })
    }
}

/// Whether a cell is one character. A digit counts only in JSON, where quotes tell it from a number.
fn is_letter(cell: &str, is_json: bool) -> bool {
    match is_json {
        true => serde_json::from_str::<char>(cell).is_ok(),
        false => cell.parse::<char>().is_ok_and(|it| !it.is_ascii_digit()),
    }
}

/// Whether `name` is the parameter's but for case and spaces, and cannot mean another.
fn stands_for(name: &str, param: &Param, method: &Method) -> bool {
    let alike = |one: &&Param| takes_value(one) && one.name.eq_ignore_ascii_case(name.trim());
    alike(&param) && method.params.iter().filter(alike).count() == 1
}

/// Each named file of a `filename` parameter.
pub fn files<'b>(bound: &'b Bound) -> impl Iterator<Item = (&'b Param, &'b Path)> {
    let places = bound.params().iter().zip(&bound.places);
    places.flat_map(|(param, place)| {
        let paths = match place {
            Place::Files(paths) => &paths[..],
            _ => &[],
        };
        let named = paths
            .iter()
            .flatten()
            .filter(|path| !path.as_os_str().is_empty());
        named.map(move |path| (param, path.as_path()))
    })
}

fn check_files(bound: &Bound) -> Result<(), Refusal> {
    files(bound).try_for_each(|(param, path)| {
        let needed = match path.parent() {
            Some(folder) if !param.mode.is_sent() => &folder.join("."),
            _ => path,
        };
        let found = needed.metadata().map(drop);
        let (name, path) = (&param.name, path.display());
        found.map_err(|error| Refusal::Argument(format!("`{name}`: {path}: {error}")))
    })
}
