//! Conversions between [`Value`] and ordinary Rust types.

use std::path::PathBuf;

use ndarray::{Array, Dimension, IxDyn, Shape, ShapeBuilder};
use ninf_model::Order;

use super::value::invalid;
use super::{Buffer, Element, Repr, Scalar, Value};
use crate::{Error, Result};

/// A type that a [`Value`] converts to, without copying an array.
///
/// These are the [`Element`] types, `String`, `Option<String>` and `Option<PathBuf>`, a `Vec` of
/// any of them, and ndarray's arrays. A type with `#[derive(Data)]` is one too, and so is a `Vec` of
/// it, or any type in a [`Serde`](crate::Serde). Bytes that are not UTF-8 become U+FFFD in a `String`.
/// A column-major matrix converts only to an array of its own rank, which is column-major too.
pub trait FromValue: Sized {
    #[doc(hidden)]
    fn from_value(value: Value) -> Result<Self>;
}

impl FromValue for Value {
    fn from_value(value: Value) -> Result<Self> {
        Ok(value)
    }
}

impl<T: Element> FromValue for T {
    fn from_value(mut value: Value) -> Result<Self> {
        value.single().copied()
    }
}

/// A type whose `Vec` is [`FromValue`].
pub trait ListItem: Sized {
    /// Converts the value to a list of them.
    fn list(value: Value) -> Result<Vec<Self>>;
}

impl<T: ListItem> FromValue for Vec<T> {
    fn from_value(value: Value) -> Result<Self> {
        T::list(value)
    }
}

impl<T: Element> ListItem for T {
    fn list(value: Value) -> Result<Vec<T>> {
        value.refuse_columns()?;
        match value.0 {
            Repr::Array { number, buffer, .. } if number == T::NUMBER => {
                buffer.into_vec().ok_or_else(|| invalid(number))
            }
            _ => value.as_slice().map(<[T]>::to_vec),
        }
    }
}

impl<T: Element, D: Dimension> FromValue for Array<T, D> {
    fn from_value(value: Value) -> Result<Self> {
        if D::NDIM == Some(1) {
            value.refuse_columns()?;
        }
        let shape = shape_in_order(dimension::<D>(value.shape())?, value.order());
        Self::from_shape_vec(shape, value.into_flat().get()?).map_err(Error::argument)
    }
}

pub(crate) fn shape_in_order<D: Dimension>(dimension: D, order: Order) -> Shape<D> {
    dimension.set_f(order == Order::ColumnMajor)
}

/// `shape` as ndarray has it. Rank 1 takes any array, flattened.
pub(crate) fn dimension<D: Dimension>(shape: &[usize]) -> Result<D> {
    let dynamic = if D::NDIM == Some(1) {
        IxDyn(&[shape.iter().product()])
    } else {
        IxDyn(shape)
    };
    D::from_dimension(&dynamic).ok_or_else(|| {
        let rank = D::NDIM.unwrap_or_default();
        Error::argument(format!(
            "expected {rank} dimensions, but got the shape {shape:?}"
        ))
    })
}

impl ListItem for Option<String> {
    fn list(value: Value) -> Result<Vec<Self>> {
        let Repr::Strings(texts) = value.0 else {
            return Err(value.mismatch("string"));
        };
        let text = |bytes| {
            String::from_utf8(bytes)
                .unwrap_or_else(|e| String::from_utf8_lossy(e.as_bytes()).into())
        };
        Ok(texts.into_iter().map(|bytes| bytes.map(text)).collect())
    }
}

impl ListItem for String {
    fn list(value: Value) -> Result<Vec<Self>> {
        let texts: Option<_> = value.get::<Vec<Option<String>>>()?.into_iter().collect();
        texts.ok_or_else(|| Error::argument("expected text, but got NULL"))
    }
}

impl ListItem for Option<PathBuf> {
    fn list(value: Value) -> Result<Vec<Self>> {
        match value.0 {
            Repr::Files(paths) => Ok(paths),
            _ => Err(value.mismatch("filename")),
        }
    }
}

macro_rules! singles {
    ($($item:ty),*) => {$(
        impl FromValue for $item {
            fn from_value(value: Value) -> Result<Self> {
                match <[Self; 1]>::try_from(value.get::<Vec<Self>>()?) {
                    Ok([one]) => Ok(one),
                    Err(many) => {
                        Err(Error::argument(format!("expected one element, but got {}", many.len())))
                    }
                }
            }
        }

        impl From<$item> for Value {
            fn from(one: $item) -> Self {
                vec![one].into()
            }
        }
    )*};
}

singles!(String, Option<String>, Option<PathBuf>);

impl<T: Element> From<T> for Value {
    fn from(value: T) -> Self {
        Self(Repr::Scalar(Scalar::of(value)))
    }
}

impl<T: Element> From<Vec<T>> for Value {
    fn from(vec: Vec<T>) -> Self {
        Self::array(
            T::NUMBER,
            vec![vec.len()],
            Order::RowMajor,
            Buffer::from_vec(vec),
        )
    }
}

/// The value is row-major, whatever the array's strides.
impl<T: Element, D: Dimension> From<Array<T, D>> for Value {
    fn from(array: Array<T, D>) -> Self {
        Self::of_array(array, Order::RowMajor)
    }
}

impl Value {
    /// The array in this `order`. It is copied only if it does not lie so.
    pub(crate) fn of_array<T: Element, D: Dimension>(array: Array<T, D>, order: Order) -> Self {
        let (shape, len) = (array.shape().to_vec(), array.len());
        let array = match order {
            Order::ColumnMajor => array.reversed_axes(),
            _ => array,
        };
        let vec = if array.is_standard_layout() {
            // An array that was sliced in place still owns the elements around it.
            let (mut vec, offset) = array.into_raw_vec_and_offset();
            vec.drain(..offset.unwrap_or(0));
            vec.truncate(len);
            vec
        } else {
            array.iter().copied().collect()
        };
        Self::array(T::NUMBER, shape, order, Buffer::from_vec(vec))
    }
}

impl From<Vec<Option<String>>> for Value {
    fn from(texts: Vec<Option<String>>) -> Self {
        Self(Repr::Strings(
            texts
                .into_iter()
                .map(|text| text.map(String::into_bytes))
                .collect(),
        ))
    }
}

impl From<Vec<String>> for Value {
    fn from(texts: Vec<String>) -> Self {
        Self(Repr::Strings(
            texts
                .into_iter()
                .map(|text| Some(text.into_bytes()))
                .collect(),
        ))
    }
}

impl From<Vec<Option<PathBuf>>> for Value {
    fn from(paths: Vec<Option<PathBuf>>) -> Self {
        Self(Repr::Files(paths))
    }
}
