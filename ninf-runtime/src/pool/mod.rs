//! Drives a [schedule](ninf_scheduler) with real workers.
//!
//! A call on a pool is [`marshalled`] once, and kept until its [`task`] has ended. Each attempt at
//! it is an ordinary call on a [`member`]'s connection. [`state`] does what the schedule decides,
//! [`fleet`] adds and removes members, and [`engine`] has the lock and the thread. Tasks with data
//! handles also have a part in the [`graph`].

mod agents;
mod batch;
mod context;
mod engine;
mod fleet;
mod graph;
mod handover;
mod labels;
mod lending;
mod marshalled;
mod member;
mod options;
mod pacing;
mod packed;
mod pool_call;
mod resume;
mod scheduler;
mod setup;
mod sleep;
mod stall;
mod state;
pub(crate) mod status;
mod sweep;
mod task;

pub(crate) use batch::Batch;
pub(crate) use engine::Engine;
pub use fleet::SiteSummary;
pub(crate) use fleet::is_loss;
pub(crate) use graph::{Inbox, Note};
pub(crate) use handover::Sizing;
pub(crate) use marshalled::{Delivery, MarshalledCall};
pub use options::PoolOptions;
pub(crate) use packed::{OutFile, Packed};
pub(crate) use pool_call::{PoolCall, Watch};
pub(crate) use resume::{Resume, Resumed, Unrecorded, digest_of_setups};
pub use scheduler::{Candidate, RoundRobin, Scheduler, Soonest, Waiting};
pub(crate) use sweep::{Ended, SweepTask};
