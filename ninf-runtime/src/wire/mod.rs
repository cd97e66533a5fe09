//! The wire protocol's framing, with no sockets and no clock.
//!
//! A *frame* is a 16-byte header and a body. A *message* is a frame that carries values: those
//! that are small stand in its body, and the rest follow it in `Data` frames, between which
//! any other small frame may pass. Each direction has at most one such transfer under way.

pub(crate) mod batch;
mod digest;
mod frame;
mod greeting;
mod heartbeats;
mod inbox;
mod label;
mod outbox;
mod payload;
pub(crate) mod record;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod tree;

pub(crate) use digest::{Digest, Hasher};
pub(crate) use frame::{Envelope, Kind, Status, WorkerTimes};
pub(crate) use greeting::{Challenge, Greeting, Hello, Part, Proof, Terms, Welcome};
pub(crate) use heartbeats::{Heartbeat, interval_for};
pub(crate) use inbox::{Event, Inbox};
pub use label::Label;
pub(crate) use label::Role;
pub(crate) use outbox::Outbox;
pub(crate) use payload::{Outgoing, Sink, Source};

use crate::Result;

/// The longest body of a frame. Bigger values go in `Data` frames.
pub(crate) const MAX_FRAME: usize = 4 << 20;
/// The most that one message may carry, unless a site sets less.
pub(crate) const MAX_MESSAGE: u64 = 1 << 40;
/// The most in one `Data` frame, which is the most that a control frame waits behind.
pub(crate) const CHUNK: usize = 256 << 10;

/// Flow control: the bytes of calls that may be sent beyond the oldest unfinished one. A worker
/// always has room for them, so it stops reading only while its disk is behind.
pub(crate) const WINDOW_BYTES: u64 = 8 << 20;
/// The most calls that may be sent and unfinished.
pub(crate) const WINDOW_CALLS: usize = 1024;

/// Calls of a routine that takes longer gain little from sharing a write, and should start at once.
pub(crate) const BRIEF: std::time::Duration = std::time::Duration::from_micros(20);

/// The fingerprint of the built-in call that returns the worker's interface.
pub(crate) const DESCRIBE: u64 = 0;
/// The tag of a call that starts with an order about stored data.
pub(crate) const STORE: u64 = 1;
/// The tag of a call that starts with a pool's [`Label`].
pub(crate) const LABELLED: u64 = 2;
/// The tag of a call to an agent, which starts with its [`Forwarding`](tree::Forwarding).
pub(crate) const FORWARDED: u64 = 3;
/// The tag of a call that is a [`batch`] of tasks.
pub(crate) const BATCH: u64 = 4;

/// One end of the protocol, as a transport drives it.
pub(crate) trait Endpoint {
    /// What to send next, in two pieces. Both are empty when there is nothing.
    fn output(&mut self) -> [&[u8]; 2];
    /// So many bytes of the output have gone.
    fn sent(&mut self, count: usize);
    /// Where to put what arrives next, in two pieces. Both are empty when nothing is wanted.
    fn input(&mut self) -> [&mut [u8]; 2];
    /// So many bytes of the input have been filled. An error ends the connection.
    fn received(&mut self, count: usize) -> Result<()>;
}
