//! The runs that the page shows, each with its history.

use std::collections::HashMap;

use ninf_runtime::agent::{State, Status};

use super::history::History;

/// So many pools are still shown after their programs have stopped answering.
const MOST_GONE: usize = 20;

#[derive(Default)]
pub struct Board {
    /// The one that appeared last comes first, so a run keeps its place when it ends.
    pub runs: Vec<Run>,
    /// Why some machines could not be reached.
    pub errors: Vec<String>,
    /// The time of the last look, in seconds since the command started.
    pub seen: Option<f64>,
}

pub struct Run {
    pub status: Status,
    pub history: History,
    /// It was missing from the last look.
    pub is_gone: bool,
}

impl Board {
    pub fn update(&mut self, found: Vec<ninf_runtime::Result<Status>>, now: f64) {
        let errors = found.iter().filter_map(|it| it.as_ref().err());
        (self.errors, self.seen) = (errors.map(ToString::to_string).collect(), Some(now));
        self.runs.iter_mut().for_each(|it| it.is_gone = true);
        let ids = self.runs.iter().map(|it| it.status.id.clone());
        let (places, mut new) = (HashMap::<_, _>::from_iter(ids.zip(0..)), Vec::new());
        for status in found.into_iter().flatten() {
            match places.get(&status.id) {
                // A program that does not answer keeps its last figures.
                Some(_) if is_attached(&status) && status.state == State::Paused => {}
                Some(&at) => Run::update(&mut self.runs[at], status, now),
                None => new.push(Run::new(status, now)),
            }
        }
        self.runs.splice(0..0, new);
        let (is_complete, mut gone) = (self.errors.is_empty(), 0);
        self.runs.retain(|run| match run.is_gone {
            true if is_attached(&run.status) => {
                gone += 1;
                gone <= MOST_GONE
            }
            // A detached run has been removed, unless its machine cannot be reached.
            true => !is_complete,
            false => true,
        });
    }
}

/// Whether it is a program's own pool.
fn is_attached(status: &Status) -> bool {
    status.id.starts_with("pid ")
}

impl Run {
    /// Whether it may still change.
    pub fn is_live(&self) -> bool {
        !(self.is_gone || self.status.state.is_over())
    }

    /// Whether it runs, and has no task.
    pub fn is_idle(&self) -> bool {
        let Status {
            state,
            tasks,
            done,
            cancelled,
            sites,
            ..
        } = &self.status;
        let has_none = match tasks {
            Some(all) => *all == done + cancelled,
            None => self.status.id.starts_with("agent://") && sites.iter().all(|it| it.busy == 0),
        };
        *state == State::Running && has_none
    }

    fn new(status: Status, now: f64) -> Self {
        Self {
            history: History::new(&status, now),
            status,
            is_gone: false,
        }
    }

    fn update(&mut self, status: Status, now: f64) {
        // The charts of a run that has ended stand still.
        if !(self.status.state.is_over() && status == self.status) {
            self.history.add(&self.status, &status, now);
        }
        (self.status, self.is_gone) = (status, false);
    }
}
