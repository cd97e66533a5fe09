//! The two rings, and each side's positions in them.
//!
//! `tests/ring` runs this file and `doorbell.rs` under loom, so they reach the system only through
//! `platform`.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::platform::{CAPACITY, Instant, Mapping, STEP, Socket, fence};

/// The bytes before the rings. No system has larger pages.
pub(super) const CONTROL: usize = 64 << 10;
pub(super) const SIZE: usize = CONTROL + 2 * CAPACITY;
/// Words that different sides write are this far apart, since cache lines are fetched in pairs.
const LINE: usize = 128;
/// A ring is given back at most this often, since a busy link must fault it in again.
const REST: Duration = Duration::from_secs(2);
/// This word stays beside each side's position. Without it, the next message could hide a stray write.
const CANARY: u64 = u64::from_le_bytes(*b"Ninf\x01shm");

/// Where one side's words and its outgoing ring are.
#[derive(Clone, Copy)]
pub(super) struct Half(usize);

impl Half {
    pub(super) const CLIENT: Self = Self(0);
    pub(super) const WORKER: Self = Self(1);

    pub(super) fn written(self) -> usize {
        self.0 * 4 * LINE
    }

    fn canary(self) -> usize {
        self.written() + 8
    }

    pub(super) fn consumed(self) -> usize {
        self.written() + LINE
    }

    pub(super) fn sleepers(self) -> usize {
        self.written() + 2 * LINE
    }

    pub(super) fn ring(self) -> usize {
        CONTROL + self.0 * CAPACITY
    }
}

/// Prepares new memory for its first use.
pub(super) fn initialize(memory: &Mapping) {
    for half in [Half::CLIENT, Half::WORKER] {
        memory.long(half.canary()).store(CANARY, Relaxed);
    }
}

/// What a thread needs to wait without the connection's lock.
pub(crate) struct Rings {
    pub(super) memory: Mapping,
    pub(super) socket: Socket,
    pub(super) own: Half,
    pub(super) peer: Half,
    written: AtomicU64,
    consumed: AtomicU64,
    /// The socket has a ring of the doorbell, or has ended.
    pub(super) is_stirred: AtomicBool,
    /// The last wait outlasted a nap, so the next goes straight to the socket.
    pub(super) is_slow: AtomicBool,
    /// This side's sleepers, by the word that they sign.
    pub(super) sleepers: Mutex<[u32; 4]>,
}

pub(crate) struct Shared {
    pub(super) rings: Arc<Rings>,
    /// How far the peer had read when last looked at.
    freed: u64,
    /// When the ring was last given back, and how much had been written by then.
    rested: Option<Instant>,
    discarded: u64,
}

impl Shared {
    pub(super) fn new(memory: Mapping, socket: Socket, own: Half, peer: Half) -> Self {
        let rings = Rings {
            memory,
            socket,
            own,
            peer,
            written: AtomicU64::new(0),
            consumed: AtomicU64::new(0),
            is_stirred: AtomicBool::new(false),
            is_slow: AtomicBool::new(false),
            sleepers: Mutex::default(),
        };
        Self {
            rings: Arc::new(rings),
            freed: 0,
            rested: None,
            discarded: 0,
        }
    }

    /// Looks at the peer's position only when the last one leaves too little, to spare a cache miss.
    fn room(&mut self, written: u64, wanted: usize) -> io::Result<usize> {
        if (written - self.freed) as usize + wanted > CAPACITY {
            let freed = self.rings.freed();
            if !(self.freed..=written).contains(&freed) {
                return Err(corrupt());
            }
            self.freed = freed;
        }
        Ok(wanted.min(CAPACITY - (written - self.freed) as usize))
    }
}

impl Rings {
    fn freed(&self) -> u64 {
        self.memory.long(self.peer.consumed()).load(Acquire)
    }

    /// The bytes that the peer says are waiting.
    fn waiting(&self, consumed: u64) -> u64 {
        let written = self.memory.long(self.peer.written()).load(Acquire);
        written.wrapping_sub(consumed)
    }

    #[inline]
    pub(super) fn is_ready(&self, write: bool) -> bool {
        self.waiting(self.consumed.load(Relaxed)) != 0
            || self.is_stirred.load(Relaxed)
            || (write && self.written.load(Relaxed).wrapping_sub(self.freed()) != CAPACITY as u64)
    }

    /// Has the next bytes' cache line come over at the same time as the news of them.
    #[inline]
    pub(super) fn fetch_next(&self) {
        let at = self.consumed.load(Relaxed) as usize % CAPACITY;
        self.memory.prefetch(self.peer.ring() + at);
    }

    fn publish_written(&self, written: u64) {
        self.written.store(written, Relaxed);
        self.memory.long(self.own.written()).store(written, Release);
        fence(SeqCst);
        self.wake_peer();
    }

    fn publish_consumed(&self, consumed: u64) {
        self.consumed.store(consumed, Relaxed);
        (self.memory.long(self.own.consumed())).store(consumed, Release);
        fence(SeqCst);
        if self.peer_wants_room() {
            self.wake_peer();
        }
    }
}

impl Shared {
    #[inline]
    pub(super) fn read_ring(&mut self, into: [&mut [u8]; 2]) -> io::Result<usize> {
        let rings = &*self.rings;
        let has_ended = rings.answer_listener();
        if rings.memory.long(rings.peer.canary()).load(Relaxed) != CANARY {
            return Err(corrupt());
        }
        let start = rings.consumed.load(Relaxed);
        let mut consumed = start;
        'pieces: for mut piece in into {
            while !piece.is_empty() {
                let waiting = rings.waiting(consumed);
                if waiting > CAPACITY as u64 {
                    return Err(corrupt());
                }
                let at = consumed as usize % CAPACITY;
                let most = piece.len().min(STEP).min(CAPACITY - at);
                let part;
                (part, piece) = piece.split_at_mut(most.min(waiting as usize));
                if !part.is_empty() {
                    rings.memory.read(rings.peer.ring() + at, part);
                    consumed += part.len() as u64;
                    rings.publish_consumed(consumed);
                }
                if part.len() < most {
                    break 'pieces;
                }
            }
        }
        match consumed - start {
            0 if !has_ended => Err(io::ErrorKind::WouldBlock.into()),
            count => Ok(count as usize),
        }
    }

    #[inline]
    pub(super) fn write_ring(&mut self, from: [&[u8]; 2]) -> io::Result<usize> {
        let start = self.rings.written.load(Relaxed);
        let (mut written, mut published) = (start, start);
        'pieces: for mut piece in from {
            while !piece.is_empty() {
                let at = written as usize % CAPACITY;
                let count = self.room(written, piece.len().min(STEP).min(CAPACITY - at))?;
                if count == 0 {
                    break 'pieces;
                }
                let rings = &*self.rings;
                rings.memory.write(rings.own.ring() + at, &piece[..count]);
                (piece, written) = (&piece[count..], written + count as u64);
                if written - published >= STEP as u64 {
                    rings.publish_written(written);
                    published = written;
                }
            }
        }
        if written > published {
            self.rings.publish_written(written);
        }
        match written - start {
            0 => Err(io::ErrorKind::WouldBlock.into()),
            count => Ok(count as usize),
        }
    }

    pub(super) fn rest_ring(&mut self) {
        let rings = &*self.rings;
        rings.rearm();
        let written = rings.written.load(Relaxed);
        let is_due = self.rested.is_none_or(|last| last.elapsed() >= REST);
        if is_due && written - self.discarded > STEP as u64 && rings.freed() == written {
            rings.memory.discard(rings.own.ring(), CAPACITY);
            (self.discarded, self.rested) = (written, Some(Instant::now()));
        }
    }
}

fn corrupt() -> io::Error {
    let why = "the connection's shared memory was overwritten, perhaps through a stray pointer in \
               a routine; try it under valgrind";
    io::Error::new(io::ErrorKind::InvalidData, why)
}
