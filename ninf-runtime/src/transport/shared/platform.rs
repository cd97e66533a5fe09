//! What the ring needs of the system. `tests/ring` has a model of each of these.

use std::os::fd::AsFd;
pub(super) use std::sync::atomic::{AtomicU32, fence};
use std::time::Duration;
pub(super) use std::time::Instant;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

pub(super) use crate::lock;
use crate::os;
pub(super) use crate::os::{Bell, Mapping, sleep_on, spin, wake_all};

/// The bytes of each ring. A ring and the buffers at its ends fit a core's cache.
pub(super) const CAPACITY: usize = 1 << 20;
/// The bytes that are published at a time, so that both sides copy at once.
pub(super) const STEP: usize = 64 << 10;

pub(super) type Socket = os::QuietSocket;

/// Sends a byte, to wake the peer. If the peer has gone, the next sleep shows it.
pub(super) fn send_byte(socket: &Socket) {
    let _ = send(&socket.socket, &[0], SendFlags::NOSIGNAL);
}

/// Empties the socket, and says whether it held anything. `None` means that it has ended.
pub(super) fn drain(socket: &Socket) -> Option<bool> {
    match recv(&socket.socket, &mut [0; 64], RecvFlags::empty()) {
        Ok((1.., _)) => Some(true),
        Err(Errno::AGAIN | Errno::INTR) => Some(false),
        _ => None,
    }
}

/// Sleeps until the socket has input or the bell rings. Returns `false` when the time is up.
pub(super) fn sleep_on_socket(socket: &Socket, bell: Option<&Bell>, limit: Duration) -> bool {
    os::sleep(Some((socket.socket.as_fd(), false)), bell, Some(limit))
}

/// As [`sleep_on_socket`], for a task.
pub(super) async fn socket_ready(socket: &Socket) {
    socket.arrival().await;
}
