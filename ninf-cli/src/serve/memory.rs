//! Has the allocator give large blocks back as they are freed.
#![allow(unsafe_code)]

/// glibc would raise this threshold to 32 MiB by itself, and each connection's thread would then
/// keep the memory of its largest request for good.
pub fn free_large_blocks_at_once() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` only sets a number of the allocator's, under its lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}
