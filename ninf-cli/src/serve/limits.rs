//! The server's limits. Beyond each, a request is refused before it has cost anything.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hyper::StatusCode;

use super::reply::Failure;

/// The bytes of a request's JSON, and how many times that its values take in memory.
pub const JSON_BYTES: u64 = 64 << 20;
pub const JSON_GROWTH: u64 = 16;
/// The bytes of a request's `.npy` files, and of the arrays that its routine makes.
pub const ARRAY_BYTES: u64 = 4 << 30;
/// The elements of a request's results, if they are written as JSON.
pub const JSON_ELEMENTS: u64 = 1 << 24;
pub const SWEEP_ROWS: usize = 1_000_000;

pub static CONNECTIONS: Quota = Quota::new(256, "256 connections are open; close some");
/// The connections beyond those, while their clients read the refusal.
pub static REFUSED: Quota = Quota::new(64, "");
pub static CALLS: Quota = Quota::new(
    10_000,
    "10,000 submitted calls have not been deleted; collect and delete some, or make a sweep",
);
pub static OBJECTS: Quota = Quota::new(256, "256 objects are open; close some");
pub static BYTES: Quota = Quota::new(
    16 << 30,
    "the calls that are under way or not yet deleted have 16 GiB of values; wait for some",
);

/// An amount that all requests share.
pub struct Quota {
    most: u64,
    taken: AtomicU64,
    refusal: &'static str,
}

/// A part of a quota, which goes back as this is dropped.
pub struct Share(&'static Quota, u64);

impl Quota {
    const fn new(most: u64, refusal: &'static str) -> Self {
        Self {
            most,
            taken: AtomicU64::new(0),
            refusal,
        }
    }

    pub fn take(&'static self, amount: u64) -> Result<Share, Failure> {
        let mut share = Share(self, 0);
        share.add(amount).map(|()| share)
    }

    /// For what exists already, and so cannot be refused.
    pub fn take_regardless(&'static self, amount: u64) -> Share {
        self.taken.fetch_add(amount, Relaxed);
        Share(self, amount)
    }
}

impl Share {
    pub fn add(&mut self, amount: u64) -> Result<(), Failure> {
        let Quota {
            most,
            taken,
            refusal,
        } = self.0;
        let more = |taken: u64| taken.checked_add(amount).filter(|it| it <= most);
        let busy = |_| Failure::new(StatusCode::TOO_MANY_REQUESTS, "Busy", refusal);
        taken.fetch_update(Relaxed, Relaxed, more).map_err(busy)?;
        self.1 += amount;
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(self.1, Relaxed);
    }
}
