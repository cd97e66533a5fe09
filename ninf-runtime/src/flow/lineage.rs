//! What the client keeps so that it can make lost data again, and the limits on that.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak};

use super::Datum;
use crate::pool::{Inbox, MarshalledCall};

/// A chain of recipes has at most this many calls, since one loss may repeat them all.
const DEEPEST: u32 = 8 << 10;
/// The bytes that a recipe and its datum take, beside the call's arguments.
const OVERHEAD: u64 = 1 << 10;

/// The bytes that all recipes hold.
static HELD: AtomicU64 = AtomicU64::new(0);
static BUDGET: LazyLock<u64> = LazyLock::new(|| crate::Machine::of_this_process().memory / 4);

/// How to make a call's outputs again.
pub(crate) struct Recipe {
    pub marshalled: Arc<MarshalledCall>,
    pub inbox: Arc<Inbox>,
    /// Each datum comes with its parameter's position.
    pub reads: Vec<(usize, Arc<Datum>)>,
    pub writes: Vec<(usize, Weak<Datum>)>,
    pub charge: Charge,
}

/// One recipe's share of `HELD`, which is given back on drop.
#[derive(Default)]
pub(crate) struct Charge(u64);

/// The longest and the heaviest chain of recipes behind a datum.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Chain {
    depth: u32,
    bytes: u64,
}

impl Charge {
    pub(super) fn new(bytes: u64) -> Self {
        HELD.fetch_add(bytes + OVERHEAD, Relaxed);
        Self(bytes + OVERHEAD)
    }

    /// Charges the same bytes for a recipe that replaces this one.
    pub(super) fn again(&self) -> Self {
        Self::new(self.0.saturating_sub(OVERHEAD))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.0 > 0 {
            HELD.fetch_sub(self.0, Relaxed);
        }
    }
}

impl Chain {
    /// Returns the chain behind a call's results, which take about `bytes`. `None` means that they
    /// should be fetched instead, so that the recipes can be dropped.
    pub(super) fn after(
        inputs: impl Iterator<Item = Self>,
        charge: &Charge,
        bytes: u64,
    ) -> Option<Self> {
        Self::within(HELD.load(Relaxed) <= *BUDGET, inputs, charge.0, bytes)
    }

    fn within(
        has_room: bool,
        inputs: impl Iterator<Item = Self>,
        own: u64,
        bytes: u64,
    ) -> Option<Self> {
        let longest = inputs.fold(Self::default(), |a, b| Self {
            depth: a.depth.max(b.depth),
            bytes: a.bytes.max(b.bytes),
        });
        let is_worth_it = !has_room && longest.bytes / 2 > bytes;
        (longest.depth < DEEPEST && !is_worth_it).then_some(Self {
            depth: longest.depth + 1,
            bytes: longest.bytes.saturating_add(own),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The calls in a chain up to the first whose result is fetched.
    fn length(has_room: bool, own: u64, bytes: u64) -> usize {
        let next = |chain: &Chain| Chain::within(has_room, [*chain].into_iter(), own, bytes);
        std::iter::successors(Some(Chain::default()), next).count()
    }

    #[test]
    fn without_room_a_chain_is_cut_once_that_frees_more_than_it_costs() {
        assert_eq!(length(true, 1 << 30, 8), 8193);
        assert_eq!(length(false, 1000, 5000), 12);
        assert_eq!(length(false, 1000, 1 << 40), 8193);
    }
}
