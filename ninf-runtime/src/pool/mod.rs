//! Drives a [schedule](ninf_scheduler) with real workers.
//!
//! A call on a pool is marshalled into a [`job`], which is kept until its [`task`] has ended. Each
//! attempt at it is an ordinary call on a [`member`]'s connection. [`state`] does what the schedule
//! decides, [`fleet`] starts and loses members, and [`engine`] has the lock and the thread. Tasks
//! with data handles also have a part in the [`graph`].

mod burst;
mod claim;
mod context;
mod engine;
mod fleet;
mod graph;
mod job;
mod labels;
mod member;
mod options;
mod resume;
mod scheduler;
mod setup;
mod stall;
mod state;
mod sweep;
mod task;

pub(crate) use claim::{Claim, Watch};
pub(crate) use engine::Engine;
pub use fleet::SiteSummary;
pub(crate) use fleet::is_loss;
pub(crate) use graph::{Inbox, Note};
pub(crate) use job::{Delivery, Job};
pub use options::PoolOptions;
pub(crate) use resume::{Resume, Resumed, Unrecorded};
pub use scheduler::{Candidate, RoundRobin, Scheduler, Soonest, Waiting};
pub(crate) use sweep::Ended;
