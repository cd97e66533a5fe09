//! What carries the invoke-server protocol, staging and workers' connections over one login.
//!
//! The near end is the `ssh` driver. The far end is the usual server loop with any driver, on
//! streams of the multiplexer in place of pipes. The near end opens the streams named below; the
//! far end opens one for each connection of a worker, named after the client's socket.

pub mod far_end;
pub mod mux;
pub mod reattach_point;
mod relay_listener;
pub mod resumable_stream;

/// The version changes when two builds can no longer be each other's ends.
pub const VERSION: &str = "2";
/// The variable that tells a far end for how many milliseconds to outlast its login.
pub const RECONNECT: &str = "NINF_RECONNECT";

/// This stream carries requests one way and replies the other.
pub const REQUESTS: &[u8] = b"requests";
pub const NOTIFICATIONS: &[u8] = b"notifications";
/// This stream leads to a new `sh`, for staging.
pub const SHELL: &[u8] = b"shell";

/// The far end is started with its first job's variables, which other jobs must not inherit. This
/// one lists their names, between blanks.
pub const BORROWED: &str = "NINF_BORROWED";
/// With this prefix, such a name is the variable that holds the login's own value, if it had one.
pub const SAVED: &str = "NINF_SAVED_";
