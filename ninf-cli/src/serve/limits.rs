//! The server's limits. Beyond each, a request is refused before it has cost anything.

use crate::http::quota::Quota;
pub use crate::http::quota::Share;

/// The bytes of a request's JSON, and how many times that its values take in memory.
pub const JSON_BYTES: u64 = 64 << 20;
pub const JSON_GROWTH: u64 = 16;
/// The bytes of a request's `.npy` files, and of the arrays that its routine makes.
pub const ARRAY_BYTES: u64 = 4 << 30;
/// The elements of a request's results, if they are written as JSON.
pub const JSON_ELEMENTS: u64 = 1 << 24;
pub const SWEEP_ROWS: usize = 1_000_000;

pub static CALLS: Quota = Quota::new(
    10_000,
    "10,000 submitted calls have not been deleted; collect and delete some, or make a sweep",
);
pub static OBJECTS: Quota = Quota::new(256, "256 objects are open; close some");
pub static BYTES: Quota = Quota::new(
    16 << 30,
    "the calls that are under way or not yet deleted have 16 GiB of values; wait for some",
);
