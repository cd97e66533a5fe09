//! Memory that is shared with another process, which may write anything to it at any time.
//!
//! So it is reached only through atomics and copies, and never through a reference to bytes.

use std::io;
use std::os::fd::OwnedFd;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::thread::futex;

use super::FAST_COPY;

pub(crate) struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: any thread may do what another process may.
unsafe impl Send for Mapping {}
// SAFETY: the reason is the same as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// `len` zeros, and the descriptor by which the peer can [`adopt`](Self::adopt) them. They have
    /// no name, so nothing is left behind, and take memory only once they are touched.
    pub fn create(len: usize) -> io::Result<(Self, OwnedFd)> {
        super::check_file_size(len as u64)?;
        let file = fs::memfd_create("ninf", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, len as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        Ok((Self::adopt(&file, len)?, file))
    }

    /// `len` zeros that are shared with the children that this process forks.
    pub fn anonymous(len: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses an address that is not in use.
        let start = unsafe { mm::mmap_anonymous(null_mut(), len, access, MapFlags::SHARED)? };
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { start, len })
    }

    /// Refuses a file that the peer could shorten, which would make an access a crash.
    pub fn adopt(file: &OwnedFd, len: usize) -> io::Result<Self> {
        if !fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK)
            || fs::fstat(file)?.st_size != len as i64
        {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses an address that is not in use.
        let start = unsafe { mm::mmap(null_mut(), len, access, MapFlags::SHARED, file, 0)? };
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { start, len })
    }

    #[inline]
    fn at(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(len <= self.len && offset <= self.len - len);
        self.start.as_ptr().wrapping_add(offset)
    }

    #[inline]
    pub fn word(&self, offset: usize) -> &AtomicU32 {
        assert!(offset.is_multiple_of(4));
        // SAFETY: it is aligned, lies in the mapping, and is valid with any bits.
        unsafe { AtomicU32::from_ptr(self.at(offset, 4).cast()) }
    }

    #[inline]
    pub fn long(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8));
        // SAFETY: as in `word`.
        unsafe { AtomicU64::from_ptr(self.at(offset, 8).cast()) }
    }

    #[inline]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        let to = self.at(offset, bytes.len());
        // SAFETY: the range lies in the mapping, to which no slice refers.
        unsafe { copy(bytes.as_ptr(), to, bytes.len()) }
    }

    /// If the peer writes there meanwhile, the copy has a mixture, which is checked as any input is.
    #[inline]
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        // SAFETY: as in `write`.
        unsafe { copy(self.at(offset, out.len()), out.as_mut_ptr(), out.len()) }
    }

    #[inline]
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn prefetch(&self, offset: usize) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch is only a hint.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(self.at(offset, 1).cast());
        }
    }

    /// Gives whole pages back to the system, on both sides. They then read as zeros.
    pub fn discard(&self, offset: usize, len: usize) {
        // SAFETY: the range lies in the mapping, and stays mapped.
        let _ = unsafe { mm::madvise(self.at(offset, len).cast(), len, Advice::LinuxRemove) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing borrows from it any more.
        let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.len) };
    }
}

/// As `copy_nonoverlapping`, in pieces that stay fast.
#[inline]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    for done in (0..len).step_by(FAST_COPY) {
        let piece = FAST_COPY.min(len - done);
        // SAFETY: the piece lies within the two ranges that the caller has vouched for.
        unsafe { to.add(done).copy_from_nonoverlapping(from.add(done), piece) };
    }
}

/// Sleeps while `word` is `seen`, until [`wake_all`] or the limit. Returns whether time was up.
pub(crate) fn sleep_on(word: &AtomicU32, seen: u32, limit: Duration) -> bool {
    let limit = limit.try_into().ok();
    futex::wait(word, futex::Flags::empty(), seen, limit.as_ref())
        == Err(rustix::io::Errno::TIMEDOUT)
}

pub(crate) fn wake_all(word: &AtomicU32) {
    let _ = futex::wake(word, futex::Flags::empty(), i32::MAX as u32);
}
