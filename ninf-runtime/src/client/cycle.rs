//! Finds callbacks that wait for each other.
//!
//! Only a thread that is in a callback can be part of a cycle, so no other does any work here. Such
//! a thread wakes now and then while it waits, and reports the callbacks that hold it up. It is
//! stuck if each of those is on a thread that is stuck too. A report may be stale, so a cycle counts
//! only once every thread in it has reported again.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use super::callback::{self, CallbackId, Running};
use crate::{Error, ErrorKind, Result, lock};

static REPORTS: LazyLock<Mutex<Reports>> = LazyLock::new(Mutex::default);

thread_local!(static HAS_REPORTED: Cell<bool> = const { Cell::new(false) });

#[derive(Default)]
struct Reports {
    /// Counts the reports.
    clock: u64,
    /// Each thread's last report, filed under every callback that the thread is in.
    by_callback: HashMap<CallbackId, Arc<Report>>,
}

struct Report {
    time: u64,
    running: Vec<Running>,
    /// The wait cannot end before one of these has.
    blockers: Vec<CallbackId>,
    /// When the thread first saw the cycle that it is in, and the callbacks in that.
    suspicion: Option<(u64, Vec<CallbackId>)>,
}

/// Fails if this thread's wait can never end. The wait needs one of `blockers` to end first, and
/// with none it may end by itself. Call this on each round of a wait, since only one thread of a
/// cycle gets the error, and the others must confirm it.
pub(crate) fn check(blockers: impl IntoIterator<Item = CallbackId>) -> Result<()> {
    let (blockers, running) = (Vec::from_iter(blockers), callback::running());
    if blockers.is_empty() || running.is_empty() {
        stop_waiting();
        return Ok(());
    }
    HAS_REPORTED.set(true);
    lock(&REPORTS).judge(running, blockers)
}

/// As [`check`], for a wait that ends when any of several calls does.
pub(crate) fn check_any(calls: impl Iterator<Item = Vec<CallbackId>>) -> Result<()> {
    if !callback::is_in_callback() {
        return Ok(());
    }
    let blocked = calls.map(|blockers| Some(blockers).filter(|it| !it.is_empty()));
    check(
        blocked
            .collect::<Option<Vec<_>>>()
            .into_iter()
            .flatten()
            .flatten(),
    )
}

/// Withdraws this thread's report.
pub(super) fn stop_waiting() {
    if HAS_REPORTED.take() {
        lock(&REPORTS).withdraw(&callback::running());
    }
}

impl Reports {
    fn judge(&mut self, running: Vec<Running>, blockers: Vec<CallbackId>) -> Result<()> {
        self.clock += 1;
        let earlier = self.by_callback.get(&running[0].id).cloned();
        self.withdraw(&running);
        let mut suspicion = None;
        if let Some(others) = self.cycle(&running, &blockers) {
            let earlier = earlier.and_then(|report| report.suspicion.clone());
            let since = earlier.filter(|(_, seen)| *seen == others);
            let since = since.map_or(self.clock, |(since, _)| since);
            if others.iter().all(|id| self.by_callback[id].time > since) {
                return Err(self.describe(&running, &others));
            }
            suspicion = Some((since, others));
        }
        let report = Arc::new(Report {
            time: self.clock,
            running,
            blockers,
            suspicion,
        });
        let entries = report.running.iter().map(|it| (it.id, report.clone()));
        self.by_callback.extend(entries);
        Ok(())
    }

    fn withdraw(&mut self, running: &[Running]) {
        for callback in running {
            self.by_callback.remove(&callback.id);
        }
    }

    /// The other threads' callbacks that hold up this one, if all are waiting and one needs it.
    fn cycle(&self, running: &[Running], blockers: &[CallbackId]) -> Option<Vec<CallbackId>> {
        let (mut to_visit, mut others) = (blockers.to_vec(), Vec::new());
        let (mut seen, mut leads_back) = (std::collections::HashSet::new(), false);
        while let Some(id) = to_visit.pop() {
            if running.iter().any(|it| it.id == id) {
                leads_back = true;
            } else if seen.insert(id) {
                to_visit.extend(&self.by_callback.get(&id)?.blockers);
                others.push(id);
            }
        }
        leads_back.then_some(others)
    }

    fn describe(&self, running: &[Running], others: &[CallbackId]) -> Error {
        let this = running.last().map(Running::name).unwrap_or_default();
        let other = others.first().and_then(|id| {
            let mut theirs = self.by_callback[id].running.iter();
            theirs.find(|it| it.id == *id).map(Running::name)
        });
        let why = match other {
            Some(other) => format!(
                "callbacks wait for each other: {this} waits here for a worker that is in {other}, \
                 which cannot return until this one has; make the call after the callback has \
                 returned, or on another handle"
            ),
            None => format!(
                "{this} waits for calls that cannot end until it has returned, since a callback \
                 holds up its own handle; wait for them outside the callback"
            ),
        };
        Error::new(ErrorKind::Callback, why)
    }
}
