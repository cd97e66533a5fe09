//! Workers in batch queues, against the schedulers of `tests/testbed/run`. Workers are this binary
//! again, running the same test up to `init`, so every test starts with `Bed::new`.

mod common;
mod failures;
mod objects;
mod order;
mod polling;
mod pools;
mod resources;
mod routines;
mod scenarios;
mod schedulers;
mod systems;
mod together;
