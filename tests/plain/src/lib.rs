//! A library with remote items, for tests of their use from another crate.
#![forbid(unsafe_code)]

pub mod strict;

use ninf_runtime::ninf_remote;

/// The process that runs it.
#[ninf_remote]
pub fn pid() -> u32 {
    std::process::id()
}

/// Counts.
#[derive(Debug)]
pub struct Counter(u64);

#[ninf_remote]
impl Counter {
    /// From `start`.
    pub fn new(start: u64) -> Self {
        Self(start)
    }

    /// Adds one.
    pub fn step(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/sites.md")]
struct Sites;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/pools.md")]
struct Pools;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/calls.md")]
struct Calls;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/objects.md")]
struct Objects;
