//! Gates, and values that several tests use.

use std::io::Read;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use support::*;

/// A limit that is meant to run out.
pub const SHORT: Duration = Duration::from_millis(200);

/// 32 MiB of distinct numbers: far more than any socket buffers.
pub fn big() -> Vec<u64> {
    (0..4 << 20).collect()
}

/// A socket at which a worker stops, so that a test knows where it is and decides for how long.
pub struct Gate {
    pub path: String,
    listener: UnixListener,
}

impl Gate {
    pub fn new(path: String) -> Self {
        let listener = UnixListener::bind(&path).unwrap();
        Self { path, listener }
    }

    /// Waits for a worker, which goes on when the stream is dropped.
    #[track_caller]
    pub fn reached(&self) -> (Process, UnixStream) {
        assert!(is_readable(&self.listener, PATIENCE), "nobody came");
        let (latch, _) = self.listener.accept().unwrap();
        let peer = rustix::net::sockopt::socket_peercred(&latch).unwrap();
        (Process::new(peer.pid.as_raw_nonzero()), latch)
    }
}

/// The worker's side of a [`Gate`].
pub fn stop_at(gate: &str) {
    let mut latch = UnixStream::connect(gate).unwrap();
    latch.read_to_end(&mut Vec::new()).unwrap();
}
