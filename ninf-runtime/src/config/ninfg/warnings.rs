//! What `loglevel` lets through, such as one warning for each attribute that has no effect.

use std::collections::HashSet;

use super::section::{Item, Place, Section};
use super::values::{self, Value};

/// Ninf-G's level `Error`, which is also its default.
const ERRORS: i64 = 2;

/// The `loglevel` of `section`, or else that of the environment.
fn log_level(section: Option<&Section>) -> i64 {
    let inherited = || values::level(&std::env::var("NG_LOG_LEVEL").ok()?).ok();
    let own = section.and_then(|section| section.number("loglevel"));
    own.or_else(inherited).unwrap_or(ERRORS)
}

/// Whether errors are printed as well as returned. `section` is `<CLIENT>`, once that is known.
pub(crate) fn logs_errors(section: Option<&Section>) -> bool {
    log_level(section) >= ERRORS
}

#[derive(Default)]
pub(crate) struct Warnings {
    is_silent: bool,
    topics: HashSet<String>,
    /// Each with its topic.
    pub(super) waiting: Vec<(String, String)>,
}

impl Warnings {
    /// `section` may set `loglevel`.
    pub fn new(section: &Section) -> Self {
        Self {
            is_silent: log_level(Some(section)) == 0,
            ..Self::default()
        }
    }

    /// Only the first for each `topic` is kept.
    pub fn add(&mut self, topic: &str, text: String) {
        if !self.is_silent && self.topics.insert(topic.to_owned()) {
            self.waiting.push((topic.to_owned(), text));
        }
    }

    pub fn no_effect(&mut self, place: &Place, name: &str, why: &str) {
        self.add(name, format!("{place}: `{name}` has no effect: {why}"));
    }

    /// For those of `names` that `section` sets.
    pub fn unused(&mut self, section: &Section, names: &[&str], why: &str) {
        for name in names {
            if let Some(item) = section.item(name).filter(|it| asks_for_something(it)) {
                self.no_effect(&item.place, name, why);
            }
        }
    }

    /// For the attributes that mean nothing on any server.
    pub fn review(&mut self, section: &Section) {
        for item in section.items.iter().filter(|it| asks_for_something(it)) {
            if let Some(why) = item.attribute.ignored {
                self.no_effect(&item.place, item.attribute.name, why);
            }
        }
    }

    /// Takes over those of a file that was read later.
    pub(super) fn absorb(&mut self, later: Self) {
        for (topic, text) in later.waiting {
            self.add(&topic, text);
        }
    }

    pub fn print(&mut self) {
        for (_, text) in self.waiting.drain(..) {
            let line = format!("ninf: warning: {text}\n");
            crate::os::streams::write(true, line.as_bytes());
        }
    }
}

/// Turning off what Ninf lacks, or turning on what it always does, needs no warning.
fn asks_for_something(item: &Item) -> bool {
    let is_always_on = matches!(item.attribute.name, "keep_connection" | "tcp_nodelay");
    match item.value {
        Value::Flag(is_on) => is_on != is_always_on,
        Value::Number(0) => item.attribute.name != "refresh_credential",
        _ => true,
    }
}
