//! A loop that defers call after call does the pool's work itself, in batches.
//!
//! Otherwise each call would wake a worker, and each reply two threads of the client.

use std::time::{Duration, Instant};

/// Calls that are made closer together than this belong to a batch.
const GAP: Duration = Duration::from_micros(100);
const BATCH_CALLS: u32 = 64;
const BATCH_TIME: Duration = Duration::from_micros(500);
/// The pool's own thread takes over this long after a batch's last call.
const LAPSE: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Batch {
    last: Option<Instant>,
    /// The start of the current batch and its number of calls, or `None` outside a batch.
    batch: Option<(Instant, u32)>,
}

pub(super) enum Pace {
    Alone,
    Gathering,
    BatchIsFull,
}

impl Batch {
    pub fn note_call(&mut self, now: Instant) -> Pace {
        if self.last.replace(now).is_none_or(|last| now - last > GAP) {
            self.batch = None;
            return Pace::Alone;
        }
        let (start, calls) = self.batch.get_or_insert((now, 0));
        *calls += 1;
        if *calls < BATCH_CALLS && now - *start < BATCH_TIME {
            return Pace::Gathering;
        }
        self.batch = Some((now, 0));
        Pace::BatchIsFull
    }

    /// Restarts the gap, since time spent on the pool's work is no pause between calls.
    pub fn resume(&mut self) {
        self.last = Some(Instant::now());
    }

    /// Returns the time until which the pool's thread can leave the work to the caller.
    pub fn end(&self) -> Option<Instant> {
        self.batch.and(self.last).map(|last| last + LAPSE)
    }
}
