//! The server's limits. Beyond each, a request is refused before it has cost anything.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hyper::StatusCode;

use super::reply::Failure;

/// The bytes of a request's JSON, whose values take 16 times that in memory.
pub const JSON_BYTES: u64 = 64 << 20;
/// The bytes of a request's `.npy` files, and of the arrays that its routine makes.
pub const ARRAY_BYTES: u64 = 4 << 30;
/// The elements of a request's results, if they are written as JSON.
pub const JSON_ELEMENTS: u64 = 1 << 24;
pub const SWEEP_ROWS: usize = 1_000_000;

pub static CONNECTIONS: Quota = Quota::new(256, "256 connections are open; close some");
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
    left: AtomicU64,
    refusal: &'static str,
}

/// A part of a quota, which goes back as this is dropped.
pub struct Share(&'static Quota, u64);

impl Quota {
    const fn new(amount: u64, refusal: &'static str) -> Self {
        let left = AtomicU64::new(amount);
        Self { left, refusal }
    }

    pub fn take(&'static self, amount: u64) -> Result<Share, Failure> {
        match (self.left).fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)) {
            Ok(_) => Ok(Share(self, amount)),
            Err(_) => Err(Failure::new(
                StatusCode::TOO_MANY_REQUESTS,
                "Busy",
                self.refusal,
            )),
        }
    }
}

impl Share {
    /// Gives back what is beyond this amount.
    pub fn cut_to(mut self, amount: u64) -> Self {
        let excess = self.1.saturating_sub(amount);
        self.1 -= excess;
        drop(Self(self.0, excess));
        self
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.left.fetch_add(self.1, Relaxed);
    }
}
