//! A loop that defers call after call does the pool's work itself, in rounds.
//!
//! Otherwise each call would wake a worker, and each reply two threads of the client.

use std::time::{Duration, Instant};

/// Calls that are made closer together than this belong to a round.
const GAP: Duration = Duration::from_micros(100);
const ROUND_CALLS: u32 = 64;
const ROUND_TIME: Duration = Duration::from_micros(500);
/// The pool's own thread takes over this long after a round's last call.
const LAPSE: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Pacing {
    last: Option<Instant>,
    /// The start of the current round and its number of calls, or `None` outside a round.
    round: Option<(Instant, u32)>,
}

pub(super) enum Pace {
    Alone,
    Gathering,
    RoundIsFull,
}

impl Pacing {
    pub fn note_call(&mut self, now: Instant) -> Pace {
        if self.last.replace(now).is_none_or(|last| now - last > GAP) {
            self.round = None;
            return Pace::Alone;
        }
        let (start, calls) = self.round.get_or_insert((now, 0));
        *calls += 1;
        if *calls < ROUND_CALLS && now - *start < ROUND_TIME {
            return Pace::Gathering;
        }
        self.round = Some((now, 0));
        Pace::RoundIsFull
    }

    /// Restarts the gap, since time spent on the pool's work is no pause between calls.
    pub fn resume(&mut self) {
        self.last = Some(Instant::now());
    }

    /// Returns the time until which the pool's thread can leave the work to the caller.
    pub fn end(&self) -> Option<Instant> {
        self.round.and(self.last).map(|last| last + LAPSE)
    }
}
