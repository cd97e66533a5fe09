//! Where a call's time went.

use std::time::Duration;

/// The timings and byte counts of one call, from [`Call::with_stats`](crate::Call::with_stats).
///
/// The four times add up to the time from when the call was made until its reply had arrived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Waiting for the worker to start, and for earlier calls.
    pub queue: Duration,
    /// Arguments and results on their way, with the link's delay.
    pub transfer: Duration,
    /// In the routine, less its callbacks.
    pub compute: Duration,
    /// In callbacks, as the routine saw them.
    pub callbacks: Duration,
    /// How many callbacks there were.
    pub callback_count: u64,
    /// Arguments and callbacks' answers, before any compression.
    pub bytes_sent: u64,
    /// Results and callbacks' arguments.
    pub bytes_received: u64,
}
