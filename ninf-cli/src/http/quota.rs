//! Limits on what all requests take together.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hyper::StatusCode;

use super::reply::Failure;

/// An amount that all requests share.
pub struct Quota {
    most: u64,
    taken: AtomicU64,
    refusal: &'static str,
}

/// A part of a quota, which goes back as this is dropped.
pub struct Share(&'static Quota, u64);

impl Quota {
    pub const fn new(most: u64, refusal: &'static str) -> Self {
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
