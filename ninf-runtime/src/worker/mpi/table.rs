//! `struct ninf_mpi`: MPI through the user's own build, since the runtime links none.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::time::{Duration, Instant};

/// MPI counts in `int`.
const PIECE: usize = 1 << 30;
/// How long a wait polls without sleeping, which keeps a series of short calls fast.
const EAGER: Duration = Duration::from_micros(300);
const LONGEST_NAP: Duration = Duration::from_millis(5);

#[repr(C)]
pub(crate) struct Table {
    init: extern "C" fn(&mut c_int, &mut c_int),
    broadcast: unsafe extern "C" fn(*mut c_void, c_int),
    start_broadcast: unsafe extern "C" fn(*mut c_void, c_int),
    start_barrier: extern "C" fn(),
    is_done: extern "C" fn() -> c_int,
    pub(super) abort: extern "C" fn(),
    pub(super) finalize: extern "C" fn(),
    pub(super) start_blacs: Option<extern "C" fn()>,
    pub(super) exit_blacs: Option<extern "C" fn()>,
}

impl Table {
    /// Returns this process's rank, and the number of ranks.
    pub(super) fn init(&self) -> (u32, u32) {
        let (mut rank, mut size) = (0, 0);
        (self.init)(&mut rank, &mut size);
        (rank as u32, size as u32)
    }

    pub(super) fn broadcast(&self, bytes: &mut [u8]) {
        for piece in bytes.chunks_mut(PIECE) {
            // SAFETY: MPI touches only the piece, and only until it returns.
            unsafe { (self.broadcast)(piece.as_mut_ptr().cast(), piece.len() as c_int) };
        }
    }

    /// Broadcasts two words without spinning, since the other ranks may wait hours for them.
    pub(super) fn announce(&self, mut words: [u64; 2]) -> [u64; 2] {
        let size = size_of_val(&words) as c_int;
        // SAFETY: the words are left alone until MPI is done with them.
        unsafe { (self.start_broadcast)(words.as_mut_ptr().cast(), size) };
        self.wait();
        words
    }

    pub(super) fn barrier(&self) {
        (self.start_barrier)();
        self.wait();
    }

    /// MPI's own waits spin. This one sleeps for a growing share of the time that it has waited.
    fn wait(&self) {
        let start = Instant::now();
        while (self.is_done)() == 0 {
            match start.elapsed() {
                waited if waited < EAGER => std::thread::yield_now(),
                waited => std::thread::sleep((waited / 16).min(LONGEST_NAP)),
            }
        }
    }
}
