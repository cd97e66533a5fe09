//! Array memory that someone else owns, with its type, shape and strides.
//!
//! A view has no lifetime, so each read and write needs [proof](super::loan) that it is allowed.
#![allow(unsafe_code)]

use ndarray::{Array, ArrayView, ArrayViewMut, Dimension};
use ninf_model::{Layout, Number, Order, Span};

use super::loan::Owner;
use super::region::Axis;
use super::{Access, Arg, Buffer, Element, Region, Value};
use crate::{Error, Result};

/// A typed array with its shape.
#[derive(Debug)]
pub(crate) struct View {
    first: *mut u8,
    number: Number,
    shape: Vec<usize>,
    /// The strides count elements. They are `None` for one row-major block.
    strides: Option<Vec<isize>>,
    pub(super) owner: Owner,
}

// SAFETY: a view alone gives no access to its elements, which are plain numbers.
unsafe impl Send for View {}
// SAFETY: the reason is the same as for `Send`.
unsafe impl Sync for View {}

impl View {
    fn block(first: *mut u8, number: Number, shape: Vec<usize>, is_writable: bool) -> Self {
        Self {
            first,
            number,
            shape,
            strides: None,
            owner: Owner::Caller {
                loan: None,
                is_writable,
            },
        }
    }

    pub(super) fn of_slice<T: Element>(slice: &[T]) -> Self {
        Self::block(
            slice.as_ptr().cast_mut().cast(),
            T::NUMBER,
            vec![slice.len()],
            false,
        )
    }

    pub(super) fn of_slice_mut<T: Element>(slice: &mut [T]) -> Self {
        Self::block(
            slice.as_mut_ptr().cast(),
            T::NUMBER,
            vec![slice.len()],
            true,
        )
    }

    /// `shape` must describe all of the buffer, whose elements lie in this `order`.
    pub fn of_buffer(buffer: &Buffer, number: Number, shape: Vec<usize>, order: Order) -> Self {
        assert_eq!(
            shape.iter().product::<usize>() * number.size(),
            buffer.len()
        );
        let is_by_columns = order == Order::ColumnMajor && shape.len() > 1;
        Self {
            strides: is_by_columns.then(|| strides(&shape, order, 1)),
            owner: Owner::of(buffer),
            ..Self::block(buffer.start(), number, shape, true)
        }
    }

    pub(super) fn of_array<T: Element, D: Dimension>(array: &ArrayView<'_, T, D>) -> Self {
        Self {
            strides: (!array.is_standard_layout()).then(|| array.strides().to_vec()),
            ..Self::block(
                array.as_ptr().cast_mut().cast(),
                T::NUMBER,
                array.shape().to_vec(),
                false,
            )
        }
    }

    pub(super) fn of_array_mut<T: Element, D: Dimension>(
        mut array: ArrayViewMut<'_, T, D>,
    ) -> Self {
        let view = Self::of_array(&array.view());
        Self {
            first: array.as_mut_ptr().cast(),
            owner: Owner::Caller {
                loan: None,
                is_writable: true,
            },
            ..view
        }
    }

    /// A view of an array of any layout, with the buffer that now owns its elements.
    pub(super) fn of_owned<T: Element, D: Dimension>(array: Array<T, D>) -> (Self, Buffer) {
        let view = Self::of_array(&array.view());
        let buffer = Buffer::from_vec(array.into_raw_vec_and_offset().0);
        let owner = Owner::of(&buffer);
        (Self { owner, ..view }, buffer)
    }

    pub fn number(&self) -> Number {
        self.number
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn is_writable(&self) -> bool {
        self.owner.is_writable()
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The order in which the elements lie side by side, if they do.
    fn order(&self) -> Option<Order> {
        [Order::RowMajor, Order::ColumnMajor]
            .into_iter()
            .find(|&order| self.lies_in(order))
    }

    fn lies_in(&self, order: Order) -> bool {
        let own = || strides(&self.shape, Order::RowMajor, 1);
        let actual = self.strides.clone().unwrap_or_else(own);
        let mut axes = strides(&self.shape, order, 1)
            .into_iter()
            .zip(actual)
            .zip(&self.shape);
        axes.all(|((wanted, actual), &count)| count == 1 || wanted == actual)
    }

    /// A copy in this `order`.
    pub fn to_buffer(&self, access: &dyn Access, order: Order) -> Result<Buffer> {
        let whole = Layout::whole(self.shape.clone()).map_err(Error::argument)?;
        let mut buffer = Buffer::zeroed(self.number, whole.elements())?;
        (self.region(&whole.in_order(order)))
            .inspect(|it| it.gather(access, 0, buffer.bytes_mut()));
        Ok(buffer)
    }

    /// The array in the order that it has, or else row-major. It is copied unless it is all of
    /// its `owner`. Without an owner, the `loan` must cover it.
    pub(crate) fn into_value(self, owner: Option<Buffer>, loan: &dyn Access) -> Result<Value> {
        let (order, bytes) = (self.order(), self.elements() * self.number.size());
        let is_all = |it: &Buffer| it.start() == self.first && it.len() == bytes;
        let buffer = match owner {
            Some(buffer) if order.is_some() && is_all(&buffer) => buffer,
            Some(buffer) => self.to_buffer(&buffer, order.unwrap_or_default())?,
            None => self.to_buffer(loan, order.unwrap_or_default())?,
        };
        Ok(Value::array(
            self.number,
            self.shape,
            order.unwrap_or_default(),
            buffer,
        ))
    }

    /// The elements that travel under `layout`, in its order. It has as many elements as the view.
    /// `None` for a section that the view's strides cannot express.
    pub fn region(&self, layout: &Layout) -> Option<Region> {
        let mut region = self.select(layout)?;
        region.holds_bools =
            self.number == Number::Bool && matches!(self.owner, Owner::Caller { .. });
        Some(region)
    }

    fn select(&self, layout: &Layout) -> Option<Region> {
        assert_eq!(self.elements(), layout.elements());
        let (size, is_flat) = (self.number.size(), self.shape.len() < 2);
        let is_by_columns = layout.order == Order::ColumnMajor;
        if self.strides.is_none() && layout.section.is_none() && (is_flat || !is_by_columns) {
            return Some(Region::block(
                self.owner,
                self.first,
                self.elements() * size,
            ));
        }
        let (shape, strides) = if is_flat {
            // Flat memory is the routine's own, so the layout says where each element is.
            let step = self.strides.iter().flatten().next().map_or(1, |&it| it);
            (&layout.shape, strides(&layout.shape, layout.order, step))
        } else if layout.section.is_none() || self.shape == layout.shape {
            let own = || strides(&self.shape, Order::RowMajor, 1);
            (&self.shape, self.strides.clone().unwrap_or_else(own))
        } else if self.lies_in(layout.order) {
            (&layout.shape, strides(&layout.shape, layout.order, 1))
        } else {
            return None;
        };
        let mut first = self.first;
        let mut axes = Vec::with_capacity(shape.len());
        for (at, (&count, stride)) in shape.iter().zip(strides).enumerate() {
            // The product may wrap, because an axis with no second element may have any stride.
            let stride = stride.wrapping_mul(size as isize);
            axes.push(match layout.section.as_ref().map(|spans| spans[at]) {
                None => Axis { count, stride },
                Some(span) => {
                    assert!(is_within(span, count), "a section is outside its array");
                    first = first.wrapping_offset(stride.wrapping_mul(span.start as isize));
                    Axis {
                        count: span.count,
                        stride: stride.wrapping_mul(span.step as isize),
                    }
                }
            });
        }
        if is_by_columns {
            axes.reverse();
        }
        Some(Region::strided(self.owner, first, size, axes))
    }
}

fn is_within(Span { start, count, step }: Span, size: usize) -> bool {
    count == 0 || start.saturating_add((count - 1).saturating_mul(step)) < size
}

/// The strides of a block in this `order`, whose neighbouring elements are `step` apart.
fn strides(shape: &[usize], order: Order, step: isize) -> Vec<isize> {
    let (mut strides, mut stride) = (vec![0; shape.len()], step);
    for at in 0..shape.len() {
        let axis = match order {
            Order::ColumnMajor => at,
            _ => shape.len() - 1 - at,
        };
        strides[axis] = stride;
        stride = stride.wrapping_mul(shape[axis] as isize);
    }
    strides
}

impl Arg<'_, '_> {
    /// `len` elements of foreign memory, for a numeric parameter in any mode.
    ///
    /// # Safety
    ///
    /// Unless `len` is 0, `first` must point to `len` elements that nothing else writes for as
    /// long as the argument's lifetimes last. If `writable`, nothing else may read them either.
    pub unsafe fn from_raw(number: Number, first: *mut u8, len: usize, writable: bool) -> Self {
        Self::borrowed(View::block(first, number, vec![len], writable))
    }

    /// As `from_raw`, for an array with a shape. `strides` count elements; `None` is row-major.
    ///
    /// # Safety
    ///
    /// As for `from_raw`, for each element that the shape and the strides reach.
    pub unsafe fn from_strided(
        number: Number,
        first: *mut u8,
        shape: Vec<usize>,
        strides: Option<Vec<isize>>,
        writable: bool,
    ) -> Self {
        assert!(strides.as_ref().is_none_or(|it| it.len() == shape.len()));
        Self::borrowed(View {
            strides,
            ..View::block(first, number, shape, writable)
        })
    }
}
