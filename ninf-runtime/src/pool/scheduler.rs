//! Choosing the worker for a call.

use std::time::Duration;

use ninf_scheduler::{Offer, soonest};

use crate::{Machine, Routine};

/// Chooses a pool's worker for each call. It runs under the pool's lock, so it must be quick and
/// must not use the pool. [`RoundRobin`] is a small example.
pub trait Scheduler: Send {
    /// The position in `workers` of the one to get `call`.
    ///
    /// They all meet the call's needs, and at least one has room. `None`, or one without room,
    /// leaves the call waiting, to be offered again; but if all are idle, the first gets it.
    fn choose(&mut self, call: &Waiting<'_>, workers: &[Candidate<'_>]) -> Option<usize>;
}

/// A call that needs a worker.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Waiting<'a> {
    /// What it runs.
    pub routine: &'a Routine,
    /// Its [`cost`](crate::Call::cost), else its `CalcOrder`, else `bytes`. It is above zero.
    pub cost: f64,
    /// The size of its inputs.
    pub bytes: u64,
    /// The costs of the other calls that are waiting. `None` while a `map` has more to come.
    pub others: Option<f64>,
}

/// A worker that could run the waiting call.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Candidate<'a> {
    /// The worker's number. A pool numbers its workers in the order that it asked for them.
    pub id: u64,
    /// Its site's name.
    pub site: &'a str,
    /// Its site's tags.
    pub tags: &'a [String],
    /// Its cores, memory and load, as it last reported them.
    pub machine: Machine,
    /// Whether it can be given the call now.
    pub has_room: bool,
    /// The predicted time until it has done the calls that it has.
    pub backlog: Duration,
    /// The call's predicted time there, with transfers. `None` until its host has run such a call.
    pub predicted: Option<Duration>,
    /// A rough guess of the further time to bring the call's data handles there.
    pub staging: Duration,
}

/// The default: the worker where the call is predicted to end first.
///
/// A slow worker gets a call only if the others could not end all that is waiting before it would.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Soonest;

impl Scheduler for Soonest {
    fn choose(&mut self, call: &Waiting<'_>, workers: &[Candidate<'_>]) -> Option<usize> {
        let offer = |it: &Candidate<'_>| Offer {
            has_room: it.has_room,
            backlog: it.backlog.as_secs_f64(),
            predicted: it.predicted.map(|it| it.as_secs_f64()),
            staging: it.staging.as_secs_f64(),
            ..Offer::default()
        };
        soonest(call.cost, call.others, workers.iter().map(offer))
    }
}

/// Gives each worker a call in turn, and waits for one that is busy.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundRobin {
    last: u64,
}

impl Scheduler for RoundRobin {
    fn choose(&mut self, _: &Waiting<'_>, workers: &[Candidate<'_>]) -> Option<usize> {
        let at = workers.iter().position(|it| it.id > self.last).unwrap_or(0);
        if workers[at].has_room {
            self.last = workers[at].id;
        }
        Some(at)
    }
}
