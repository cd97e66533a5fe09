//! Lending received numbers to a Rust routine or closure, in the form that it asks for.
//!
//! A slice is the memory that the declaration describes, so for `a(m, n)` it is column-major.

use ndarray::{ArrayView, ArrayViewMut, Dimension};

use crate::data::{Element, Value, dimension, shape_in_order};
use crate::{Error, Result};

/// A form in which Rust code can read elements of type `T`.
#[diagnostic::on_unimplemented(
    message = "an IN parameter of `{T}` cannot be passed as `{Self}`",
    note = "take `{T}`, `&[{T}]` or an `ArrayView` of `{T}`"
)]
pub trait BindIn<'v, T>: Sized {
    /// Lends the value.
    fn bind(value: &'v mut Value) -> Result<Self>;
}

/// A form in which Rust code can write elements of type `T`.
#[diagnostic::on_unimplemented(
    message = "an OUT, INOUT or WORK parameter of `{T}` cannot be passed as `{Self}`",
    note = "take `&mut {T}`, `&mut [{T}]` or an `ArrayViewMut` of `{T}`"
)]
pub trait BindMut<'v, T>: Sized {
    /// Lends the value.
    fn bind(value: &'v mut Value) -> Result<Self>;
}

impl<'v, T: Element> BindIn<'v, T> for T {
    fn bind(value: &'v mut Value) -> Result<Self> {
        value.single().copied()
    }
}

impl<'v, T: Element> BindIn<'v, T> for &'v T {
    fn bind(value: &'v mut Value) -> Result<Self> {
        value.single().map(|one| &*one)
    }
}

impl<'v, T: Element> BindIn<'v, T> for &'v [T] {
    fn bind(value: &'v mut Value) -> Result<Self> {
        value.memory()
    }
}

impl<'v, T: Element, D: Dimension> BindIn<'v, T> for ArrayView<'v, T, D> {
    fn bind(value: &'v mut Value) -> Result<Self> {
        let shape = shape_in_order(dimension::<D>(value.shape())?, value.order());
        ArrayView::from_shape(shape, value.memory()?).map_err(Error::argument)
    }
}

impl<'v, T: Element> BindMut<'v, T> for &'v mut T {
    fn bind(value: &'v mut Value) -> Result<Self> {
        value.single()
    }
}

impl<'v, T: Element> BindMut<'v, T> for &'v mut [T] {
    fn bind(value: &'v mut Value) -> Result<Self> {
        value.memory_mut()
    }
}

impl<'v, T: Element, D: Dimension> BindMut<'v, T> for ArrayViewMut<'v, T, D> {
    fn bind(value: &'v mut Value) -> Result<Self> {
        let shape = shape_in_order(dimension::<D>(value.shape())?, value.order());
        ArrayViewMut::from_shape(shape, value.memory_mut()?).map_err(Error::argument)
    }
}
