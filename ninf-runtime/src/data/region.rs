//! The bytes of an array that someone else owns, in the order in which they travel.
//!
//! A region has no lifetime, so each read and write needs [proof](super::loan) that it is allowed.
#![allow(unsafe_code)]

use std::ops::Range;

use super::loan::Owner;
use super::tiles::{self, CACHE_LINE, Plane};
use super::{Access, Buffer};

/// The size that a band should have. It then stays in a core's own cache, and fits the link's
/// buffer, so that the peer reads one band while the next is made.
const BAND: usize = 512 << 10;
/// A band of long columns grows to hold a cache line of each row, but no further than this, so
/// that it never amounts to a second copy of a big array.
const MOST_BAND: usize = 4 << 20;

/// The bytes of an array or a section: runs of `run` bytes, laid out along `axes`.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    first: *mut u8,
    run: usize,
    /// The last one varies fastest as the bytes travel.
    axes: Vec<Axis>,
    len: usize,
    pub(super) owner: Owner,
    /// The bytes are a caller's `bool`s, so only 0 and 1 may be written.
    pub(super) holds_bools: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub count: usize,
    /// The stride counts bytes.
    pub stride: isize,
}

// SAFETY: a region alone gives no access to its bytes, which are plain numbers.
unsafe impl Send for Region {}
// SAFETY: the reason is the same as for `Send`.
unsafe impl Sync for Region {}

impl Region {
    pub(super) fn block(owner: Owner, first: *mut u8, len: usize) -> Self {
        Self {
            first,
            run: len,
            axes: Vec::new(),
            len,
            owner,
            holds_bools: false,
        }
    }

    /// A region whose elements have `size` bytes.
    pub(super) fn strided(owner: Owner, first: *mut u8, size: usize, mut axes: Vec<Axis>) -> Self {
        let len = size * axes.iter().map(|axis| axis.count).product::<usize>();
        axes.retain(|axis| axis.count != 1);
        let mut run = size;
        while let Some(axis) = axes.pop_if(|axis| axis.stride == run as isize) {
            run *= axis.count;
        }
        Self {
            run,
            axes,
            ..Self::block(owner, first, len)
        }
    }

    pub fn of_buffer(buffer: &Buffer) -> Self {
        Self::block(Owner::of(buffer), buffer.start(), buffer.len())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The bytes themselves, when they lie in one piece.
    pub fn contiguous<'a>(&self, access: &'a dyn Access) -> Option<&'a [u8]> {
        self.check(access, false);
        // SAFETY: the bytes are one piece, which `access` keeps valid and unchanged for `'a`.
        (self.is_block()).then(|| unsafe { std::slice::from_raw_parts(self.first, self.len) })
    }

    /// As `contiguous`, for writing.
    pub fn contiguous_mut<'a>(&self, access: &'a mut dyn Access) -> Option<&'a mut [u8]> {
        self.check(access, true);
        // SAFETY: the bytes are one piece, which `access` keeps valid and unshared for `'a`, and
        // any value is valid for them.
        (self.is_block() && !self.holds_bools)
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.first, self.len) })
    }

    #[inline]
    fn check(&self, access: &dyn Access, writes: bool) {
        let is_allowed = access.covers(self.owner) && (!writes || self.owner.is_writable());
        assert!(is_allowed, "memory is used that is not on loan");
    }

    fn is_block(&self) -> bool {
        self.axes.is_empty() && self.len > 0
    }

    /// The bytes from `offset` on to gather or scatter at once, if the array lies in another order
    /// than it travels in. Such a band holds whole columns, or rows, that are neighbours in memory.
    pub fn band(&self, offset: usize) -> Option<Range<usize>> {
        let (_, line) = self.crossing()?;
        let least = CACHE_LINE / self.run;
        let lines = (BAND / line / least).max(1) * least;
        // The first band ends where a cache line does, so that the later ones load no half lines.
        let skew = self.first.addr() % CACHE_LINE / self.run;
        let lines = match MOST_BAND / line {
            ..2 => return None,
            most if most < lines => most,
            _ if offset == 0 => lines - skew,
            _ => lines,
        };
        Some(offset..self.len.min(offset + lines * line))
    }

    /// The axis along which elements are closest in memory, unless they travel along that one;
    /// and a line's length, which is the bytes that travel for each of its indices.
    fn crossing(&self) -> Option<(usize, usize)> {
        if self.axes.len() < 2 || self.len == 0 || !tiles::SIZES.contains(&self.run) {
            return None;
        }
        let axes = self.axes.iter().enumerate().rev();
        let (at, _) = axes.min_by_key(|(_, axis)| axis.stride.unsigned_abs())?;
        let runs: usize = self.axes[at + 1..].iter().map(|axis| axis.count).product();
        (at + 1 < self.axes.len()).then_some((at, runs * self.run))
    }

    /// Fills `out` with the bytes from `offset` on.
    pub fn gather(&self, access: &dyn Access, offset: usize, out: &mut [u8]) {
        self.check(access, false);
        // SAFETY: `access` keeps the array valid, and shows that `out` is no part of it.
        unsafe { self.copy::<true>(offset, out.as_mut_ptr(), out.len()) }
    }

    /// Stores `bytes` from `offset` on.
    pub fn scatter(&self, access: &mut dyn Access, offset: usize, bytes: &[u8]) {
        self.check(access, true);
        assert!(!self.holds_bools || bytes.iter().all(|&byte| byte <= 1));
        // SAFETY: `access` keeps the array valid and unshared, and `bytes` is only read.
        unsafe { self.copy::<false>(offset, bytes.as_ptr().cast_mut(), bytes.len()) }
    }

    /// Copies `len` bytes from `offset` on to `packed` if it `GATHERS`, and else from there.
    ///
    /// # Safety
    /// The array must be on loan, and `packed` must have `len` bytes apart from it.
    unsafe fn copy<const GATHERS: bool>(&self, offset: usize, packed: *mut u8, len: usize) {
        assert!(offset <= self.len && len <= self.len - offset);
        let Some((across, line)) = self.crossing() else {
            // SAFETY: the caller has promised the same, and the range was just checked.
            return unsafe { self.copy_runs::<GATHERS>(offset, packed, len) };
        };
        let (columns, rows) = (self.axes[across], self.axes[self.axes.len() - 1]);
        let mut done = 0;
        while done < len {
            let (at, left) = (offset + done, len - done);
            if at % line != 0 || left < line {
                let piece = left.min(line - at % line);
                // SAFETY: the piece is within both.
                unsafe { self.copy_runs::<GATHERS>(at, packed.add(done), piece) };
                done += piece;
                continue;
            }
            let count = (left / line).min(columns.count - at / line % columns.count);
            // Above two dimensions, the lines make up one plane for each index of the axes between.
            for start in (0..line).step_by(rows.count * self.run) {
                let plane = Plane {
                    first: self.address((at + start) / self.run),
                    rows,
                    columns: Axis { count, ..columns },
                    packed: packed.wrapping_add(done + start),
                    line,
                };
                // SAFETY: the plane's elements are the region's, and its lines end within `len`.
                unsafe { plane.copy::<GATHERS>(self.run) };
            }
            done += count * line;
        }
    }

    /// As `copy`, one run after another.
    ///
    /// # Safety
    /// As for `copy`, and the bytes must be within the region.
    unsafe fn copy_runs<const GATHERS: bool>(&self, offset: usize, packed: *mut u8, len: usize) {
        let inner = self.axes.last().copied().unwrap_or(Axis {
            count: 1,
            stride: 0,
        });
        let mut done = 0;
        while done < len {
            let (index, mut skip) = ((offset + done) / self.run, (offset + done) % self.run);
            let (mut run, mut left) = (self.address(index), inner.count - index % inner.count);
            while left > 0 && done < len {
                let piece = (self.run - skip).min(len - done);
                // SAFETY: the piece is within the run, and within `packed`.
                unsafe {
                    let (array, packed) = (run.add(skip), packed.add(done));
                    // A constant length spares a call to `memcpy` for each element.
                    match piece {
                        4 => tiles::copy::<GATHERS>(array, packed, 4),
                        8 => tiles::copy::<GATHERS>(array, packed, 8),
                        _ => tiles::copy::<GATHERS>(array, packed, piece),
                    }
                }
                (done, skip, left) = (done + piece, 0, left - 1);
                run = run.wrapping_offset(inner.stride);
            }
        }
    }

    /// Where the run is that travels after `index` others.
    fn address(&self, mut index: usize) -> *mut u8 {
        self.axes.iter().rev().fold(self.first, |address, axis| {
            let within = index % axis.count;
            index /= axis.count;
            address.wrapping_offset(within as isize * axis.stride)
        })
    }
}
