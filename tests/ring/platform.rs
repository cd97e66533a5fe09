//! The system as the ring sees it, made of loom's parts. No sleep here has a time limit unless it
//! ends at once, so a lost wake is a deadlock, which loom reports.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use loom::sync::atomic::Ordering::{Relaxed, SeqCst};
use loom::sync::atomic::{AtomicBool, AtomicU64};
pub use loom::sync::atomic::{AtomicU32, fence};
use loom::sync::{Condvar, Mutex};

use crate::ring::{CONTROL, Half};

pub const CAPACITY: usize = 2;
pub const STEP: usize = 1;

thread_local!(static KERNEL: RefCell<Option<Rc<Kernel>>> = const { RefCell::new(None) });

#[derive(Clone, Copy, PartialEq)]
pub enum Nap {
    UntilWoken,
    /// The sleeper goes on to the socket.
    TimesOut,
}

/// Each wait queue has a lock of its own, so that the model orders no more than Linux does.
pub struct Kernel {
    nap: Nap,
    futexes: [WaitQueue; 2],
    sockets: [WaitQueue; 2],
    memory: Mapping,
}

#[derive(Default)]
struct WaitQueue {
    lock: Mutex<()>,
    woken: Condvar,
    /// For a futex, this counts its wakes. For a socket, it counts the bytes that wait.
    count: Cell<usize>,
    is_closed: Cell<bool>,
}

impl Kernel {
    pub fn boot(nap: Nap) -> (Mapping, [Socket; 2]) {
        let halves = [Half::CLIENT, Half::WORKER];
        let longs = halves.map(|half| [half.written(), half.written() + 8, half.consumed()]);
        let words = halves.map(|half| [0, 4, 8, 12].map(|at| half.sleepers() + at));
        let memory = Mapping(Rc::new(Memory {
            longs: (longs.concat().into_iter().map(|at| (at, AtomicU64::new(0)))).collect(),
            words: (words.concat().into_iter().map(|at| (at, AtomicU32::new(0)))).collect(),
            bytes: std::array::from_fn(|_| loom::cell::Cell::new(0)),
        }));
        KERNEL.set(Some(Rc::new(Self {
            nap,
            futexes: Default::default(),
            sockets: Default::default(),
            memory: memory.clone(),
        })));
        (memory, [Socket(0), Socket(1)])
    }

    pub fn nap() -> Nap {
        Self::get().nap
    }

    fn get() -> Rc<Self> {
        KERNEL.with_borrow(Option::clone).unwrap()
    }

    fn futex(&self, word: &AtomicU32) -> &WaitQueue {
        let is_workers = std::ptr::eq(word, self.memory.word(Half::WORKER.sleepers()));
        &self.futexes[usize::from(is_workers)]
    }
}

impl WaitQueue {
    fn wake(&self, change: impl FnOnce(&Self)) {
        let _held = self.lock.lock().unwrap();
        change(self);
        self.woken.notify_all();
    }

    fn sleep_until(&self, mut is_over: impl FnMut() -> bool) {
        let mut held = self.lock.lock().unwrap();
        while !is_over() {
            held = self.woken.wait(held).unwrap();
        }
    }
}

#[derive(Clone)]
pub struct Mapping(Rc<Memory>);

struct Memory {
    longs: BTreeMap<usize, AtomicU64>,
    words: BTreeMap<usize, AtomicU32>,
    /// Loom fails a read or a write of these that is not ordered after the last write.
    bytes: [loom::cell::Cell<u8>; 2 * CAPACITY],
}

impl Mapping {
    pub fn long(&self, offset: usize) -> &AtomicU64 {
        &self.0.longs[&offset]
    }

    pub fn word(&self, offset: usize) -> &AtomicU32 {
        &self.0.words[&offset]
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        let cells = &self.0.bytes[offset - CONTROL..][..bytes.len()];
        (cells.iter().zip(bytes)).for_each(|(cell, &byte)| cell.set(byte));
    }

    pub fn read(&self, offset: usize, out: &mut [u8]) {
        let cells = &self.0.bytes[offset - CONTROL..][..out.len()];
        (cells.iter().zip(out)).for_each(|(cell, byte)| *byte = cell.get());
    }

    pub fn discard(&self, offset: usize, len: usize) {
        self.write(offset, &vec![0; len]);
    }

    pub fn prefetch(&self, _: usize) {}
}

/// Returns whether the time was up.
pub fn sleep_on(word: &AtomicU32, seen: u32, _: Duration) -> bool {
    let kernel = Kernel::get();
    if kernel.nap == Nap::UntilWoken {
        let (futex, mut wakes) = (kernel.futex(word), None);
        futex.sleep_until(|| match wakes.replace(futex.count.get()) {
            None => word.load(Relaxed) != seen,
            Some(before) => futex.count.get() != before,
        });
    }
    kernel.nap == Nap::TimesOut
}

pub fn wake_all(word: &AtomicU32) {
    (Kernel::get().futex(word)).wake(|futex| futex.count.update(|wakes| wakes + 1));
}

/// One end of the pair.
pub struct Socket(usize);

impl Socket {
    pub fn close(&self) {
        Kernel::get().sockets[1 - self.0].wake(|peer| peer.is_closed.set(true));
    }
}

pub fn send_byte(socket: &Socket) {
    Kernel::get().sockets[1 - socket.0].wake(|peer| peer.count.update(|bytes| bytes + 1));
}

pub fn drain(socket: &Socket) -> Option<bool> {
    let own = &Kernel::get().sockets[socket.0];
    let _held = own.lock.lock().unwrap();
    Some(own.count.take() > 0).filter(|&had_bytes| had_bytes || !own.is_closed.get())
}

pub fn sleep_on_socket(socket: &Socket, bell: Option<&Bell>, _: Duration) -> bool {
    let own = &Kernel::get().sockets[socket.0];
    let has_event = || bell.is_some_and(|bell| bell.event.get());
    own.sleep_until(|| own.count.get() > 0 || own.is_closed.get() || has_event());
    true
}

pub async fn socket_ready(socket: &Socket) {
    sleep_on_socket(socket, None, Duration::MAX);
}

/// The bell of a thread of the client's.
#[derive(Default)]
pub struct Bell {
    event: Cell<bool>,
    is_rung: AtomicBool,
}

impl Bell {
    pub fn ring(&self) {
        Kernel::get().sockets[0].wake(|_| self.event.set(true));
        self.is_rung.store(true, SeqCst);
    }

    pub fn is_rung(&self) -> bool {
        self.is_rung.load(Relaxed)
    }

    pub fn silence(&self) {}
}

/// A spin only looks again, so the model goes straight to sleep.
pub fn spin(_: u32, _: impl FnMut() -> bool) -> bool {
    false
}

/// Loom needs every run of a schedule to be the same, so no time passes.
#[derive(Clone, Copy)]
pub struct Instant;

impl Instant {
    pub fn now() -> Self {
        Self
    }

    pub fn elapsed(&self) -> Duration {
        Duration::ZERO
    }
}

/// Only one thread of each side takes this lock, so loom need not know of it.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap()
}
