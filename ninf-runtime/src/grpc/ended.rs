//! Finds the sessions that have ended without looking at those that have not.
//!
//! A session that a wait has found running gets a [`Watcher`], which its call wakes when it ends.
//! The watcher then lists the session as a candidate. So a wait for any of them looks at each
//! session about twice in all, however many are live.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Wake, Waker};
use std::time::Duration;

use super::SessionId;
use super::worker::HandleId;
use crate::client::interrupt;
use crate::lock;

/// The order in which `grpc_wait_any` prefers sessions: by handle, and then by call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub handle: HandleId,
    pub serial: u64,
    pub id: SessionId,
}

struct Candidates {
    /// The sessions that have ended, or that may have.
    ranks: BTreeSet<Rank>,
    /// Counts the wake-ups, so that a thread can tell whether it has missed one.
    wakes: u64,
    sleepers: usize,
}

/// No other lock is taken under this one, since a call is woken with any of them held.
static CANDIDATES: Mutex<Candidates> = Mutex::new(Candidates {
    ranks: BTreeSet::new(),
    wakes: 0,
    sleepers: 0,
});
static WOKEN: Condvar = Condvar::new();

/// A session's waker. All threads share it, because a call keeps only one.
pub(super) struct Watcher {
    rank: Rank,
    /// Whether the call has this waker and has not used it.
    is_armed: AtomicBool,
}

impl Watcher {
    pub fn new(rank: Rank) -> Arc<Self> {
        let is_armed = AtomicBool::new(false);
        Arc::new(Self { rank, is_armed })
    }

    /// Makes the session a candidate, so that the next wait for any looks at it.
    pub fn list(&self) {
        lock(&CANDIDATES).ranks.insert(self.rank);
    }

    /// Whether the call has ended. `probe` asks the call, and leaves it the waker if not.
    pub fn has_ended(self: &Arc<Self>, probe: impl FnOnce(&Waker) -> bool) -> bool {
        if self.is_armed.swap(true, Ordering::AcqRel) {
            return false;
        }
        let has_ended = probe(&self.clone().into());
        if has_ended {
            // Another thread may have found it armed during the probe, and gone to sleep.
            self.wake_by_ref();
        }
        has_ended
    }
}

impl Wake for Watcher {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_armed.store(false, Ordering::Release);
        let mut candidates = lock(&CANDIDATES);
        candidates.ranks.insert(self.rank);
        candidates.wakes += 1;
        if candidates.sleepers > 0 {
            WOKEN.notify_all();
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        lock(&CANDIDATES).ranks.remove(&self.rank);
    }
}

/// The first candidate, or the first after `passed`.
pub(super) fn next_candidate(passed: Option<Rank>) -> Option<Rank> {
    let start = passed.map_or(Bound::Unbounded, Bound::Excluded);
    let candidates = lock(&CANDIDATES);
    let mut later = candidates.ranks.range((start, Bound::Unbounded));
    later.next().copied()
}

/// Call this before asking the session's watcher, which lists it again once it has ended.
pub(super) fn unlist(rank: Rank) {
    lock(&CANDIDATES).ranks.remove(&rank);
}

/// The number of wake-ups so far, for [`sleep`].
pub(super) fn wakes() -> u64 {
    lock(&CANDIDATES).wakes
}

/// Sleeps until there have been more than `seen` wake-ups, or a callback must look for a cycle again.
pub(super) fn sleep(seen: u64) {
    let limit = interrupt::shorten(None).unwrap_or(Duration::MAX);
    let mut candidates = lock(&CANDIDATES);
    candidates.sleepers += 1;
    let woken = WOKEN.wait_timeout_while(candidates, limit, |it| it.wakes == seen);
    woken.unwrap_or_else(PoisonError::into_inner).0.sleepers -= 1;
}
