//! Copies a matrix to or from its transpose, in tiles, so that each cache line is loaded once.
#![allow(unsafe_code)]

use super::region::Axis;

/// The sizes of elements that tiles are copied for.
pub(super) const SIZES: [usize; 5] = [1, 2, 4, 8, 16];
/// The rows of a tile. Rows that are a power of two apart share a cache set, which has eight ways.
pub(super) const SIDE: usize = 8;
/// The bytes of each row that are copied before the next rows.
const STRIP: usize = 512;
const CACHE_LINE: usize = 64;
/// How many rows ahead the memory is asked for. The processor cannot guess strides this long.
const AHEAD: usize = 2 * SIDE;

/// A strided matrix whose columns travel one after another, though its rows lie together.
pub(super) struct Plane {
    pub first: *mut u8,
    pub rows: Axis,
    pub columns: Axis,
    /// Where the first column's elements lie side by side.
    pub packed: *mut u8,
    /// The bytes from one packed column to the next.
    pub line: usize,
}

impl Plane {
    /// Copies it to `packed` if it `GATHERS`, and else from there. `size` is one of [`SIZES`].
    ///
    /// # Safety
    /// Every element must be valid in both places, which must not overlap.
    pub unsafe fn copy<const GATHERS: bool>(&self, size: usize) {
        // SAFETY: the caller's.
        unsafe {
            match size {
                1 => self.copy_tiles::<GATHERS, 1>(),
                2 => self.copy_tiles::<GATHERS, 2>(),
                4 => self.copy_tiles::<GATHERS, 4>(),
                8 => self.copy_tiles::<GATHERS, 8>(),
                16 => self.copy_tiles::<GATHERS, 16>(),
                _ => unreachable!("no element has {size} bytes"),
            }
        }
    }

    /// # Safety
    /// As for `copy`.
    unsafe fn copy_tiles<const GATHERS: bool, const SIZE: usize>(&self) {
        let (rows, columns) = (self.rows, self.columns);
        let element = |row: usize, column: usize| {
            let down = self.first.wrapping_offset(row as isize * rows.stride);
            down.wrapping_offset(column as isize * columns.stride)
        };
        let per_line = (CACHE_LINE / columns.stride.unsigned_abs().max(1)).max(1);
        for left in (0..columns.count).step_by(STRIP / SIZE) {
            let right = columns.count.min(left + STRIP / SIZE);
            for top in (0..rows.count).step_by(SIDE) {
                for row in top + AHEAD..rows.count.min(top + AHEAD + SIDE) {
                    let lines = (left..right).step_by(per_line).chain([right - 1]);
                    lines.for_each(|column| prefetch(element(row, column)));
                }
                let height = SIDE.min(rows.count - top);
                for column in left..right {
                    let packed = self.packed.wrapping_add(column * self.line + top * SIZE);
                    // SAFETY: the row and the column are the plane's.
                    let one = |row: usize| unsafe {
                        copy::<GATHERS>(element(top + row, column), packed.add(row * SIZE), SIZE);
                    };
                    // The compiler unrolls the loop of constant length.
                    match height {
                        SIDE => (0..SIDE).for_each(one),
                        _ => (0..height).for_each(one),
                    }
                }
            }
        }
    }
}

/// Copies `len` bytes from the array to `packed` if it `GATHERS`, and else back.
///
/// # Safety
/// As for `copy_nonoverlapping`.
#[inline(always)]
pub(super) unsafe fn copy<const GATHERS: bool>(array: *mut u8, packed: *mut u8, len: usize) {
    // SAFETY: the caller's.
    unsafe {
        match GATHERS {
            true => packed.copy_from_nonoverlapping(array, len),
            false => array.copy_from_nonoverlapping(packed, len),
        }
    }
}

#[inline(always)]
fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}
