//! Two single-producer byte rings in a memfd, with futex wake-ups.
#![allow(unsafe_code)]

use std::io::{Read, Result, Write};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

const CAPACITY: usize = 1 << 20;
const CHUNK: usize = 1 << 17;

#[repr(C, align(128))]
struct Counter {
    value: AtomicU32,
    sleeper: AtomicU32,
}

impl Counter {
    /// Waits until the value differs from `old`, and returns it.
    fn changed(&self, old: u32, spin: Duration) -> u32 {
        let start = Instant::now();
        loop {
            let v = self.value.load(SeqCst);
            if v != old {
                return v;
            }
            if start.elapsed() < spin {
                std::hint::spin_loop();
                continue;
            }
            self.sleeper.store(1, SeqCst);
            // SAFETY: the word is mapped for good, and a null timeout means none.
            unsafe { libc::syscall(libc::SYS_futex, &self.value, libc::FUTEX_WAIT, old, 0usize) };
            self.sleeper.store(0, SeqCst);
        }
    }

    fn advance(&self, n: usize) {
        self.value.fetch_add(n as u32, SeqCst);
        if self.sleeper.load(SeqCst) != 0 && self.sleeper.swap(0, SeqCst) != 0 {
            // SAFETY: the word is mapped for good.
            unsafe { libc::syscall(libc::SYS_futex, &self.value, libc::FUTEX_WAKE, 1) };
        }
    }
}

#[repr(C)]
struct Ring {
    written: Counter,
    consumed: Counter,
    data: std::cell::UnsafeCell<[u8; CAPACITY]>,
}

pub struct Shm {
    rx: &'static Ring,
    tx: &'static Ring,
    spin: Duration,
}

// SAFETY: each ring has one reader and one writer, and this is the only one of either here.
unsafe impl Send for Shm {}

impl Shm {
    fn map(fd: i32, side: usize, spin: Duration) -> Shm {
        let prot = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let p = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                size_of::<[Ring; 2]>(),
                prot,
                libc::MAP_SHARED,
                fd,
                0,
            )
        };
        assert_ne!(p, libc::MAP_FAILED);
        // SAFETY: it has that size, is never unmapped, and starts as zeros, which are valid.
        let rings = unsafe { &*p.cast::<[Ring; 2]>() };
        Shm {
            rx: &rings[side],
            tx: &rings[1 - side],
            spin,
        }
    }

    pub fn serve(spin: Duration) -> Shm {
        // SAFETY: the name is a C string.
        let fd = unsafe { libc::memfd_create(c"ring".as_ptr(), 0) };
        // SAFETY: this takes no pointer.
        let sized = unsafe { libc::ftruncate(fd, size_of::<[Ring; 2]>() as _) };
        assert_eq!(sized, 0);
        println!("/proc/{}/fd/{fd}", std::process::id());
        Shm::map(fd, 0, spin)
    }

    pub fn connect(path: &str, spin: Duration) -> Shm {
        let f = std::fs::File::options()
            .read(true)
            .write(true)
            .open(path)
            .unwrap();
        Shm::map(f.as_raw_fd(), 1, spin)
    }
}

impl Read for Shm {
    fn read(&mut self, buf: &mut [u8]) -> Result<usize> {
        let pos = self.rx.consumed.value.load(SeqCst);
        let ready = self.rx.written.changed(pos, self.spin).wrapping_sub(pos) as usize;
        let at = pos as usize % CAPACITY;
        let n = buf.len().min(ready).min(CAPACITY - at).min(CHUNK);
        let data = self.rx.data.get().cast::<u8>();
        // SAFETY: these bytes are in the ring, and the writer leaves them until they are consumed.
        unsafe { data.add(at).copy_to_nonoverlapping(buf.as_mut_ptr(), n) };
        self.rx.consumed.advance(n);
        Ok(n)
    }
}

impl Write for Shm {
    fn write(&mut self, buf: &[u8]) -> Result<usize> {
        let pos = self.tx.written.value.load(SeqCst);
        let full = pos.wrapping_sub(CAPACITY as u32);
        let room = self.tx.consumed.changed(full, self.spin).wrapping_sub(full) as usize;
        let at = pos as usize % CAPACITY;
        let n = buf.len().min(room).min(CAPACITY - at).min(CHUNK);
        let data = self.tx.data.get().cast::<u8>();
        // SAFETY: these bytes are in the ring, and the reader has consumed them.
        unsafe { data.add(at).copy_from_nonoverlapping(buf.as_ptr(), n) };
        self.tx.written.advance(n);
        Ok(n)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
