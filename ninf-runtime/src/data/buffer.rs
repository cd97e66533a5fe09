//! Owned array memory that turns into a `Vec` and back without a copy, and its reuse.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::fs::File;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Mutex;

use ninf_model::Number;
use rustix::mm::{self, MapFlags, ProtFlags};

use super::Element;
use crate::{Error, ErrorKind, Result, lock, os};

/// `len` initialised bytes at the start of one allocation.
#[derive(Debug)]
pub(crate) struct Buffer {
    start: NonNull<u8>,
    len: usize,
    layout: Layout,
    /// The buffer came from a pool, so every byte of the allocation is initialised.
    is_cached: bool,
    /// Dropping it gives its memory to [`SPARES`].
    is_spare: bool,
    /// If this is set, the bytes end a private mapping that starts so many bytes earlier.
    mapped: Option<u32>,
}

// SAFETY: a buffer owns its bytes, as a `Vec<u8>` does.
unsafe impl Send for Buffer {}
// SAFETY: shared references only read.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Room for `count` elements. Fails, rather than aborts, when memory is short.
    pub fn zeroed(number: Number, count: usize) -> Result<Self> {
        let len = count.saturating_mul(number.size());
        let short = || {
            let message = format!(
                "cannot allocate {len} bytes; check the sizes and the memory limit (`ulimit -v`)"
            );
            Error::new(ErrorKind::Resource, message)
        };
        let layout = Layout::from_size_align(len, alignment(number)).map_err(|_| short())?;
        let start = match len {
            0 => std::ptr::without_provenance_mut(layout.align()),
            // SAFETY: the size is not zero.
            _ => unsafe { alloc::alloc_zeroed(layout) },
        };
        let start = NonNull::new(start).ok_or_else(short)?;
        let mut buffer = Self {
            start,
            len,
            layout,
            is_cached: false,
            is_spare: false,
            mapped: None,
        };
        os::prefer_huge_pages(buffer.bytes_mut());
        Ok(buffer)
    }

    /// As `zeroed`, but it may have the bytes of one that has been dropped since [`free_spares`].
    pub fn spare(number: Number, count: usize) -> Result<Self> {
        let mut buffer = SPARES.take(number, count, false)?;
        buffer.is_spare = buffer.is_cached;
        Ok(buffer)
    }

    /// Part of a file, which writing to the buffer leaves as it is. `len` must not be 0.
    ///
    /// # Safety
    /// The file must not change or shrink while a slice of the buffer is in use.
    pub unsafe fn mapped(file: &File, offset: u64, len: usize) -> std::io::Result<Self> {
        // The largest page size of Linux's 64-bit targets.
        let slack = (offset % (64 << 10)) as usize;
        let (access, flags) = (
            ProtFlags::READ | ProtFlags::WRITE,
            MapFlags::PRIVATE | MapFlags::NORESERVE,
        );
        // SAFETY: the kernel chooses an address that is not in use.
        let base = unsafe {
            mm::mmap(
                std::ptr::null_mut(),
                slack + len,
                access,
                flags,
                file,
                offset - slack as u64,
            )?
        };
        let start = NonNull::new(base.cast::<u8>().wrapping_add(slack));
        Ok(Self {
            start: start.ok_or(std::io::ErrorKind::OutOfMemory)?,
            len,
            layout: Layout::new::<()>(),
            is_cached: false,
            is_spare: false,
            mapped: Some(slack as u32),
        })
    }

    pub fn is_mapped(&self) -> bool {
        self.mapped.is_some()
    }

    pub fn from_vec<T: Element>(vec: Vec<T>) -> Self {
        let mut vec = ManuallyDrop::new(vec);
        Self {
            start: NonNull::new(vec.as_mut_ptr().cast()).expect("a Vec's pointer is not null"),
            len: size_of_val(vec.as_slice()),
            layout: Layout::array::<T>(vec.capacity()).expect("the Vec was allocated so"),
            is_cached: false,
            is_spare: false,
            mapped: None,
        }
    }

    /// `None` if the bytes are not valid elements.
    pub fn into_vec<T: Element>(self) -> Option<Vec<T>> {
        let elements: &[T] = bytemuck::checked::try_cast_slice(self.bytes()).ok()?;
        let size = size_of::<T>();
        if self.is_mapped()
            || self.layout.align() != align_of::<T>()
            || !self.layout.size().is_multiple_of(size)
        {
            return Some(elements.to_vec());
        }
        let this = ManuallyDrop::new(self);
        let capacity = this.layout.size() / size;
        // SAFETY: the allocation has exactly the layout of `capacity` elements, the first
        // `len` bytes were just checked to be valid ones, and `self` will not free it.
        Some(unsafe { Vec::from_raw_parts(this.start.as_ptr().cast(), this.len / size, capacity) })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `len` bytes are allocated and initialised.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }

    /// Lets a pool have it again, after it has been lent to a routine as a `Vec`.
    pub fn mark_reusable(&mut self) {
        self.is_cached = self.len == self.layout.size() && self.len >= BufferCache::SMALLEST;
    }

    /// The first byte's address, which stays valid when the buffer is moved.
    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.is_spare {
            // The copy takes over the allocation, which this buffer then does not free.
            self.is_spare = false;
            SPARES.give(Self { ..*self });
        } else if let Some(slack) = self.mapped.map(|slack| slack as usize) {
            // SAFETY: this is the range that `mapped` made, and nothing borrows from it any more.
            let _ = unsafe { mm::munmap(self.start().sub(slack).cast(), slack + self.len) };
        } else if self.layout.size() != 0 {
            // SAFETY: the global allocator made it with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
        }
    }
}

fn alignment(number: Number) -> usize {
    match number {
        Number::C32 | Number::C64 => number.size() / 2,
        Number::I128 | Number::U128 => align_of::<u128>(),
        _ => number.size(),
    }
}

/// The memory of arrays that have passed through a pool, which drops them long after their sender.
static SPARES: BufferCache = BufferCache(Mutex::new(Vec::new()));

pub(crate) fn free_spares() {
    SPARES.clear();
}

/// The big buffers of recent calls. Fresh memory costs page faults, which halve a transfer's rate.
#[derive(Default)]
pub(crate) struct BufferCache(Mutex<Vec<Buffer>>);

impl BufferCache {
    /// The allocator already reuses smaller blocks.
    const SMALLEST: usize = 64 << 10;
    const MOST_BUFFERS: usize = 32;

    /// A buffer that may still hold an earlier call's bytes, unless `zeroed`.
    pub fn take(&self, number: Number, count: usize, zeroed: bool) -> Result<Buffer> {
        let len = count.saturating_mul(number.size());
        if len < Self::SMALLEST {
            return Buffer::zeroed(number, count);
        }
        let fits = |spare: &Buffer| {
            spare.layout.align() == alignment(number)
                && spare
                    .layout
                    .size()
                    .checked_sub(len)
                    .is_some_and(|extra| extra <= len / 16)
        };
        let mut spares = lock(&self.0);
        let spare = spares.iter().rposition(fits).map(|at| spares.remove(at));
        drop(spares);
        if let Some(mut buffer) = spare {
            buffer.len = len;
            if zeroed {
                buffer.bytes_mut().fill(0);
            }
            return Ok(buffer);
        }
        // The sizes have changed, and keeping the old ones too would double the memory in use.
        self.clear();
        let mut buffer = Buffer::zeroed(number, count)?;
        buffer.is_cached = true;
        Ok(buffer)
    }

    pub fn give(&self, buffer: Buffer) {
        if buffer.is_cached
            && let mut spares = lock(&self.0)
            && spares.len() < Self::MOST_BUFFERS
        {
            spares.push(buffer);
        }
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    pub fn clear(&self) {
        let spares = std::mem::take(&mut *lock(&self.0));
        drop(spares);
    }
}
