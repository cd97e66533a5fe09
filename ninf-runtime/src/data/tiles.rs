//! Copies a matrix to or from its transpose, in tiles, so that each cache line is loaded once.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64 as x86;

use super::region::Axis;

/// The sizes of elements that tiles are copied for.
pub(super) const SIZES: [usize; 5] = [1, 2, 4, 8, 16];
pub(crate) const CACHE_LINE: usize = 64;
/// The rows of a tile. Rows that are a power of two apart compete for one set of the cache, so
/// more are slower.
const HEIGHT: usize = 4;
/// The bytes of each row that are copied before the next rows.
const STRIP: usize = 256;
/// How many rows ahead the memory is asked for. The processor cannot guess strides this long.
const AHEAD: usize = 32;

/// A strided matrix whose columns travel one after another, though its rows lie together.
#[derive(Clone, Copy)]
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
        // SAFETY: this needs only what the function's caller has promised.
        unsafe {
            match size {
                1 => self.copy_tiles::<GATHERS, u8, 4>(),
                2 => self.copy_tiles::<GATHERS, u16, 4>(),
                4 => self.copy_tiles::<GATHERS, u32, 4>(),
                8 => self.copy_tiles::<GATHERS, u64, 2>(),
                16 => self.copy_tiles::<GATHERS, u128, 1>(),
                _ => unreachable!("no element has {size} bytes"),
            }
        }
    }

    /// A tile has `WIDTH` columns, so that its rows fill vector registers.
    ///
    /// # Safety
    /// As for `copy`.
    unsafe fn copy_tiles<const GATHERS: bool, T: Copy, const WIDTH: usize>(&self) {
        let (
            size,
            Self {
                first,
                rows,
                columns,
                packed,
                line,
            },
        ) = (size_of::<T>(), *self);
        let element = |row: usize, column: usize| {
            let down = first.wrapping_offset((row as isize).wrapping_mul(rows.stride));
            down.wrapping_offset(column as isize * columns.stride)
        };
        let place = |row: usize, column: usize| packed.wrapping_add(column * line + row * size);
        let line = line as isize;
        let has_tiles = columns.stride == size as isize;
        for left in (0..columns.count).step_by(STRIP / size) {
            let right = columns.count.min(left + STRIP / size);
            let (tiles, tiled_rows) = match has_tiles {
                true => ((right - left) / WIDTH, rows.count / HEIGHT * HEIGHT),
                false => (0, 0),
            };
            for top in (0..tiled_rows).step_by(HEIGHT) {
                prefetch(
                    element(top + AHEAD, left),
                    rows.stride,
                    (right - left) * size,
                );
                let (mut array, mut packed) = (element(top, left), place(top, left));
                for _ in 0..tiles {
                    // SAFETY: the tile is within the plane, and each of its rows is one piece.
                    unsafe {
                        match GATHERS {
                            true => transpose::<T, HEIGHT, WIDTH>(array, rows.stride, packed, line),
                            false => {
                                transpose::<T, WIDTH, HEIGHT>(packed, line, array, rows.stride)
                            }
                        }
                    }
                    array = array.wrapping_add(WIDTH * size);
                    packed = packed.wrapping_offset(WIDTH as isize * line);
                }
            }
            // What the tiles leave is copied one element at a time.
            let edges = [
                (0..tiled_rows, left + tiles * WIDTH),
                (tiled_rows..rows.count, left),
            ];
            for (rows, left) in edges.into_iter().filter(|edge| edge.1 < right) {
                for row in rows {
                    for column in left..right {
                        // SAFETY: the row and the column are the plane's.
                        unsafe { copy::<GATHERS>(element(row, column), place(row, column), size) };
                    }
                }
            }
        }
    }
}

/// Copies `M` pieces of `N` elements into `N` pieces of `M`. The strides are between pieces.
///
/// # Safety
/// All the pieces must be valid. They need not be aligned.
#[inline(always)]
unsafe fn transpose<T: Copy, const M: usize, const N: usize>(
    from: *const u8,
    from_stride: isize,
    to: *mut u8,
    to_stride: isize,
) {
    // The compiler does not find these instructions, which every x86-64 has.
    #[cfg(target_arch = "x86_64")]
    if size_of::<T>() == 8 && M.is_multiple_of(2) && N.is_multiple_of(2) {
        for i in (0..M as isize).step_by(2) {
            for j in (0..N as isize).step_by(2) {
                // SAFETY: these are two elements each of the pieces `i`, `j` and their successors.
                unsafe {
                    let (from, to) = (
                        from.offset(i * from_stride + j * 8),
                        to.offset(j * to_stride + i * 8),
                    );
                    let upper = x86::_mm_loadu_si128(from.cast());
                    let lower = x86::_mm_loadu_si128(from.offset(from_stride).cast());
                    x86::_mm_storeu_si128(to.cast(), x86::_mm_unpacklo_epi64(upper, lower));
                    let next = to.offset(to_stride);
                    x86::_mm_storeu_si128(next.cast(), x86::_mm_unpackhi_epi64(upper, lower));
                }
            }
        }
        return;
    }
    // SAFETY: this needs only what the function's caller has promised.
    unsafe {
        let read = |i: usize| {
            from.offset(i as isize * from_stride)
                .cast::<[T; N]>()
                .read_unaligned()
        };
        let pieces: [[T; N]; M] = std::array::from_fn(read);
        let turned: [[T; M]; N] = std::array::from_fn(|j| pieces.map(|piece| piece[j]));
        for (j, piece) in (0..).zip(turned) {
            (to.offset(j * to_stride).cast::<[T; M]>()).write_unaligned(piece);
        }
    }
}

/// Copies `len` bytes from the array to `packed` if it `GATHERS`, and else back.
///
/// # Safety
/// As for `copy_nonoverlapping`.
#[inline(always)]
pub(super) unsafe fn copy<const GATHERS: bool>(array: *mut u8, packed: *mut u8, len: usize) {
    // SAFETY: this needs only what the function's caller has promised.
    unsafe {
        match GATHERS {
            true => packed.copy_from_nonoverlapping(array, len),
            false => array.copy_from_nonoverlapping(packed, len),
        }
    }
}

/// Asks for `len` bytes of each of a tile's rows. They need not exist.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn prefetch(first: *const u8, stride: isize, len: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..=len.div_ceil(CACHE_LINE) {
        // The last byte may be in one more line than the length accounts for.
        let top = first.wrapping_add((line * CACHE_LINE).min(len - 1));
        for row in 0..HEIGHT as isize {
            let address = top.wrapping_offset(row.wrapping_mul(stride));
            // SAFETY: a prefetch is only a hint.
            unsafe { x86::_mm_prefetch::<{ x86::_MM_HINT_T1 }>(address.cast()) };
        }
    }
}
