//! A worker's `log` or `tracing` event, as it travels.

use serde::{Deserialize, Serialize};
use tracing::Level;

/// A level travels as its position here, counted from 1, which is also `log`'s number for it.
pub(crate) const LEVELS: [Level; 5] = [
    Level::ERROR,
    Level::WARN,
    Level::INFO,
    Level::DEBUG,
    Level::TRACE,
];

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    pub callsite: Callsite,
    /// There is one value for each of the callsite's fields.
    pub values: Vec<FieldValue>,
}

/// What all the events of one statement have in common.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Callsite {
    pub level: u8,
    pub target: String,
    pub module: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub fields: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FieldValue {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Bool(bool),
    Text(String),
    /// The value was formatted on the worker, and is shown without quotes.
    Formatted(String),
}

pub(crate) fn level_number(level: &Level) -> u8 {
    LEVELS.iter().take_while(|it| *it <= level).count() as u8
}
