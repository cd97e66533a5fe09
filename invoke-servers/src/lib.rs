//! Invoke servers: separate processes that start and stop Ninf's workers.
//!
//! This crate has both ends of Ninf-G's text protocol. [`InvokeServer`] drives any program that
//! speaks it; [`serve`] and [`serve_if_asked`] turn this process into such a program. The protocol,
//! its extensions and its limits are described in `docs/invoke-servers.md`.

mod carrier;
mod client;
mod drivers;
mod error;
mod event;
#[cfg(fuzzing)]
pub mod fuzzing;
mod job;
mod launched;
pub mod ninfg;
pub mod options;
mod os;
mod private_dir;
mod protocol;
mod role;
mod server;

pub use client::{InvokeServer, Launch};
pub use drivers::local::orphans::{ENV_FAMILY, SPARED};
pub use drivers::{Unattended, files_below};
pub use error::Error;
pub use event::{Ending, Event, JobState, Stream};
pub use job::{
    Backend, ENV_BROUGHT, ENV_MPI_COMMAND, ENV_RELAY, ENV_SCRATCH, ENV_SECRET, ENV_STAGED,
    ENV_WORKER_INDEX, JobId, JobRequest,
};
pub use launched::{Launched, own_program};
pub use os::{clear_variable, set_variable};
pub use protocol::{
    FEATURE_AUTH_NUMBER, FEATURE_ESCAPING, FEATURE_KILL_WORKER, FEATURE_LIVE_OUTPUT,
    FEATURE_SECRET, FEATURE_WORKER_EXIT,
};
pub use server::{serve, serve_if_asked};

/// Ends the reason for a failure when a job's program ran on the site, but not as Ninf's do.
/// The remedy depends on the client's language, so the client adds it.
pub const NOT_A_SERVER: &str = "The program did not act as a Ninf server";

/// The reason of a pending batch job, until its scheduler has given one.
pub const JUST_SUBMITTED: &str = "submitted";

/// Locks even after a panic elsewhere: ending workers matters more than a half-made update.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// A number for a name that must not collide or be guessed. The system's randomness seeds it.
fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
}

fn spawn_thread(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> std::io::Result<std::thread::JoinHandle<()>> {
    // With one type for all bodies, a user's build compiles the spawning code once.
    let body: Box<dyn FnOnce() + Send> = Box::new(body);
    std::thread::Builder::new()
        .name(name.to_owned())
        .spawn(body)
}
