//! A byte stream through shared memory, for a worker on its client's host.
//!
//! Each direction is a ring. The socket stays as the sign of life, and as the [`doorbell`] of
//! those who sleep long. Each side keeps its own positions to itself and only publishes copies,
//! and bytes are copied out before they are read, so a peer that scribbles here can do no more
//! than one that sends nonsense.

mod doorbell;
mod platform;
mod ring;
#[cfg(test)]
mod tests;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

pub(super) use self::ring::Rings;
use self::ring::{Half, SIZE, Shared};
use super::{Link, Port};
use crate::os::{Mapping, QuietSocket};

/// Memory that a worker has made and a client has mapped, before either uses it.
pub(crate) struct Memory(Mapping);

impl Memory {
    /// Makes the memory and the descriptor to send, unless shared memory is short or forbidden.
    pub fn offer() -> Option<(Self, OwnedFd)> {
        let (mapping, file) = Mapping::create(SIZE).ok()?;
        ring::initialize(&mapping);
        Some((Self(mapping), file))
    }

    pub fn accept(file: &OwnedFd) -> Option<Self> {
        Mapping::adopt(file, SIZE).ok().map(Self)
    }

    pub fn for_client(self, socket: Arc<OwnedFd>) -> Shared {
        Shared::new(self.0, QuietSocket::new(socket), Half::CLIENT, Half::WORKER)
    }

    pub fn for_worker(self, socket: Arc<OwnedFd>) -> Shared {
        Shared::new(self.0, QuietSocket::new(socket), Half::WORKER, Half::CLIENT)
    }
}

impl Link for Shared {
    fn read(&mut self, into: [&mut [u8]; 2]) -> io::Result<usize> {
        self.read_ring(into)
    }

    fn write(&mut self, from: [&[u8]; 2]) -> io::Result<usize> {
        self.write_ring(from)
    }

    fn rest(&mut self) {
        self.rest_ring();
    }

    fn socket(&self) -> &Arc<OwnedFd> {
        &self.rings.socket.socket
    }

    fn port(&self) -> Port {
        Port::Shared(self.rings.clone())
    }
}
