//! Where a call's time went.

use std::time::Duration;

/// The timings and byte counts of one call, from [`Call::with_stats`](crate::Call::with_stats).
///
/// The four times add up to the time from when the call was made until its reply had arrived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The time waiting for the worker to start, and for earlier calls.
    pub queue: Duration,
    /// The time that arguments and results were on their way, with the link's delay.
    pub transfer: Duration,
    /// The time in the routine, less its callbacks.
    pub compute: Duration,
    /// The time in callbacks, as the routine saw it.
    pub callbacks: Duration,
    /// How many callbacks there were.
    pub callback_count: u64,
    /// The bytes of arguments and of callbacks' answers, before any compression.
    pub bytes_sent: u64,
    /// The bytes of results and of callbacks' arguments.
    pub bytes_received: u64,
}
