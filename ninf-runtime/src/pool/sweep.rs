//! A `map` as the pool sees it: its tasks are fed in batches, and their outcomes are collected.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::Engine;
use super::marshalled::MarshalledCall;
use super::task::Owner;
use crate::client::worker_call::Outcome;
use crate::journal::{Appender, Key};
use crate::{Error, Result, Stats};

/// A map sleeps no longer than this, so that it can show its progress.
const PATIENCE: Duration = Duration::from_millis(100);

/// A task's call, with its key in the map and its key in the journal.
pub(crate) type SweepTask = (Arc<MarshalledCall>, usize, Option<Key>);
/// The map's own key for a task, with the task's outcome and figures.
pub(crate) type Ended = (usize, Result<Outcome>, Stats);

#[derive(Default)]
pub(super) struct Sweep {
    pub ended: Vec<Ended>,
    /// The results so far of batches that have met a long task, each with the map's key.
    pub parts: Vec<(usize, Outcome)>,
    /// The last tasks that it was fed were batches.
    has_batches: bool,
    pub journal: Option<Appender>,
    pub has_more: bool,
    /// How many tasks are still to be fed, if that is known.
    pub untaken: Option<usize>,
    /// The error that ends the whole map.
    pub fault: Option<Error>,
    /// The task of a stream that waits for an outcome.
    pub waker: Option<Waker>,
}

/// What has happened to a sweep since its last turn.
pub(crate) struct Turn {
    pub ended: Vec<Ended>,
    pub parts: Vec<(usize, Outcome)>,
    pub fault: Option<Error>,
    /// How many more tasks the pool would like.
    pub wanted: usize,
    pub workers: usize,
}

impl Engine {
    /// Returns the key of a new sweep.
    pub fn open_sweep(&self) -> usize {
        self.lock().sweeps.insert(Sweep::default())
    }

    /// Does the pool's work, and sleeps a little if that brings no outcome and no need for tasks.
    /// `running` of the map's tasks have not been collected, and it has room for `affordable`.
    /// With a `waker` it does not sleep, and that is woken by the next outcome.
    pub fn turn(
        &self,
        key: usize,
        running: usize,
        affordable: Option<usize>,
        waker: Option<&Waker>,
    ) -> Result<Turn> {
        let (mut state, mut has_slept) = (self.lock(), false);
        let wanted = loop {
            match waker {
                Some(_) => state.drive(),
                None => state.drive_briskly(),
            }
            let (schedule, most) = (&state.schedule, state.options.config.most);
            // This is enough to refill every worker, and for the scheduler to see the end coming.
            let ahead = match state.sweeps[key].has_batches {
                true => most,
                false => (8 * most).max(64).max(schedule.in_flight()),
            };
            let is_hungry =
                running == 0 || (schedule.unsent() <= ahead && !schedule.is_half_full());
            let room = affordable.map_or(0, |it| it.max(2 * most).saturating_sub(running));
            if is_hungry && room > 0 {
                break (2 * ahead).saturating_sub(schedule.unsent()).clamp(1, room);
            }
            let sweep = &state.sweeps[key];
            if !(sweep.ended.is_empty() && sweep.parts.is_empty())
                || sweep.fault.is_some()
                || has_slept
            {
                break 0;
            }
            if waker.is_some() {
                state.sweeps[key].waker = waker.cloned();
                break 0;
            }
            state.check_cycle()?;
            state.sleep(PATIENCE);
            has_slept = true;
        };
        let (workers, sweep) = (state.schedule.serving(), &mut state.sweeps[key]);
        Ok(Turn {
            ended: std::mem::take(&mut sweep.ended),
            parts: std::mem::take(&mut sweep.parts),
            fault: sweep.fault.take(),
            wanted,
            workers,
        })
    }

    pub fn feed(
        &self,
        sweep: usize,
        marshalled_calls: Vec<SweepTask>,
        (has_more, untaken): (bool, Option<usize>),
    ) {
        let mut state = self.lock();
        (state.sweeps[sweep].has_more, state.sweeps[sweep].untaken) = (has_more, untaken);
        for (marshalled, slot, record) in marshalled_calls {
            state.sweeps[sweep].has_batches = marshalled.routine.is_batch();
            state.submit(
                marshalled,
                Owner::Sweep {
                    sweep,
                    slot,
                    record,
                },
            );
        }
        state.drive_briskly();
    }

    /// Counts tasks that have ended in a batch, for the pool's status.
    pub fn count(&self, returned: u64, failures: Vec<String>) {
        let tally = &mut self.lock().tally;
        tally.done += returned;
        failures.into_iter().for_each(|it| tally.count(Some(it)));
    }

    /// Cancels what is left of a sweep, and gives the outcomes that it has not collected.
    pub fn end_sweep(&self, key: usize, is_forced: bool) -> Vec<Ended> {
        let mut state = self.lock();
        state.drive();
        for id in state.live(|owner| matches!(owner, Owner::Sweep { sweep, .. } if *sweep == key)) {
            state.tally.cancelled += u64::from(state.tasks[id].is_counted());
            state.tasks[id].owner = None;
            state.schedule.cancel(id, is_forced);
        }
        let sweep = std::mem::take(&mut state.sweeps[key]);
        // An endless range has a length too, which says nothing.
        let untaken = sweep
            .untaken
            .filter(|it| sweep.has_more && *it <= u32::MAX as usize);
        state.tally.cancelled += untaken.unwrap_or(0) as u64;
        state.drive();
        drop(state);
        sweep.ended
    }

    pub fn remove_sweep(&self, key: usize) {
        self.lock().sweeps.remove(key);
    }
}
