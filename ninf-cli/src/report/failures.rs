//! What went wrong: counted by kind, marked on the chart, and the first of it kept in full.

use std::collections::{BTreeMap, BTreeSet};

use super::read::Event;
use crate::drawing::text::clip;

const LISTED: usize = 50;
/// Each kind has this many in the list, however many of other kinds came first.
const LISTED_PER_KIND: usize = 5;
const KINDS: usize = 32;
/// Failures this many pixels apart, or fewer, share a mark.
const MARK: usize = 4;

#[derive(Default)]
pub struct Failures {
    pub listed: Vec<Failure>,
    pub unlisted: u64,
    pub kinds: BTreeMap<String, u64>,
    /// Rows and columns.
    pub marks: BTreeSet<(usize, usize)>,
}

/// One worker's failures with one message, such as its loss and the calls that it took along.
pub struct Failure {
    pub at: f64,
    pub worker: usize,
    pub kind: String,
    pub message: String,
    pub calls: u64,
    /// Of the first of those calls.
    pub routine: String,
}

impl Failures {
    pub fn add(&mut self, worker: usize, (row, column): (usize, usize), event: Event) {
        let near = (row, column.saturating_sub(MARK))..=(row, column + MARK);
        if self.marks.range(near).next().is_none() {
            self.marks.insert((row, column));
        }
        let mut kind = clip(&event.name, 40).into_owned();
        if self.kinds.len() >= KINDS && !self.kinds.contains_key(&kind) {
            kind = "other".into();
        }
        *self.kinds.entry(kind.clone()).or_default() += 1;

        let message = clip(&event.args.message, 4096);
        let is_same =
            |it: &Failure| it.worker == worker && it.kind == kind && it.message == message;
        let at = self.listed.iter().position(is_same).or_else(|| {
            let alike = self.listed.iter().filter(|it| it.kind == kind).count();
            (self.listed.len() < LISTED || alike < LISTED_PER_KIND).then(|| {
                self.listed.push(Failure {
                    at: event.ts,
                    worker,
                    kind: kind.clone(),
                    message: message.to_string(),
                    calls: 0,
                    routine: String::new(),
                });
                self.listed.len() - 1
            })
        });
        match (at.map(|at| &mut self.listed[at]), &event.args.routine) {
            (None, _) => self.unlisted += 1,
            (Some(failure), Some(routine)) => {
                failure.calls += 1;
                if failure.calls == 1 {
                    failure.routine = clip(routine, 200).into_owned();
                }
            }
            (Some(_), None) => {}
        }
    }
}
