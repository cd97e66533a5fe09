//! An owned value of any parameter type.

use std::path::PathBuf;

use ndarray::{ArrayViewD, ArrayViewMutD, IxDyn};
use ninf_model::{Layout, Number, Order};

use super::{Buffer, BufferHolder, Element, FromValue, Region, Scalar, View, shape_in_order};
use crate::{Error, Result};

/// A result of a dynamic call, or a parameter of a dynamic callback.
///
/// Read it with [`get`](Self::get), [`as_slice`](Self::as_slice) or [`as_array`](Self::as_array),
/// and make one with `into()`.
///
/// A matrix that is declared as `a(m, n)` comes [column-major](Self::order). It converts to an
/// ndarray array, but it is a slice or a `Vec` only after [`into_flat`](Self::into_flat), so that
/// nothing takes its columns for rows.
#[derive(Default)]
pub struct Value(pub(crate) Repr);

/// Strings as C has them: any bytes, or NULL.
pub(crate) type Texts = Vec<Option<Vec<u8>>>;

#[derive(Debug, Default)]
pub(crate) enum Repr {
    #[default]
    Empty,
    Scalar(Scalar),
    Array {
        number: Number,
        shape: Vec<usize>,
        /// How the buffer holds the elements. It is never `Unstated`.
        order: Order,
        buffer: Buffer,
    },
    Strings(Texts),
    Files(Vec<Option<PathBuf>>),
    /// Bytes in an encoding of their own: serde's, or strings that are still arriving.
    Encoded(Buffer),
}

impl Value {
    /// An array whose elements fill `buffer` in this `order`.
    pub(crate) fn array(number: Number, shape: Vec<usize>, order: Order, buffer: Buffer) -> Self {
        let order = match order {
            Order::ColumnMajor if shape.len() > 1 => order,
            _ => Order::RowMajor,
        };
        Self(Repr::Array {
            number,
            shape,
            order,
            buffer,
        })
    }

    /// An array of zeros, whose [`bytes_mut`](Self::bytes_mut) lie in this `order`.
    pub fn zeroed(number: Number, shape: Vec<usize>, order: Order) -> Result<Self> {
        let layout = Layout::whole(shape).map_err(Error::argument)?;
        let buffer = Buffer::zeroed(number, layout.elements())?;
        Ok(Self::array(number, layout.shape, order, buffer))
    }

    /// Converts it: to a number, a `Vec` or ndarray array of numbers, strings or paths.
    pub fn get<T: FromValue>(self) -> Result<T> {
        T::from_value(self)
    }

    /// The CBOR of a serde value, or else nothing.
    pub(crate) fn serde_bytes(&self) -> &[u8] {
        match &self.0 {
            Repr::Encoded(buffer) => buffer.bytes(),
            _ => &[],
        }
    }

    /// Whether there is nothing here, as for an IN parameter among a call's results.
    pub fn is_none(&self) -> bool {
        matches!(self.0, Repr::Empty)
    }

    /// The dimensions of a numeric array; empty for anything else.
    pub fn shape(&self) -> &[usize] {
        match &self.0 {
            Repr::Array { shape, .. } => shape,
            _ => &[],
        }
    }

    /// How an array of two or more dimensions lies in memory. Anything else is row-major.
    pub fn order(&self) -> Order {
        match &self.0 {
            Repr::Array { order, .. } => *order,
            _ => Order::RowMajor,
        }
    }

    /// An array's numbers as they lie in memory, in one dimension. Anything else stays as it is.
    #[must_use]
    pub fn into_flat(mut self) -> Self {
        if let Repr::Array { shape, order, .. } = &mut self.0 {
            (*shape, *order) = (vec![shape.iter().product()], Order::RowMajor);
        }
        self
    }

    /// The numbers, in row-major order. It is an error for a column-major matrix.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.refuse_columns().and_then(|()| self.memory())
    }

    /// The same, to be changed in place.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.refuse_columns()?;
        self.memory_mut()
    }

    /// The numbers with their indices, in either order.
    pub fn as_array<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        let shape = shape_in_order(IxDyn(self.shape()), self.order());
        ArrayViewD::from_shape(shape, self.memory()?).map_err(Error::argument)
    }

    /// The same, to be changed in place.
    pub fn as_array_mut<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        let shape = shape_in_order(IxDyn(self.shape()), self.order());
        ArrayViewMutD::from_shape(shape, self.memory_mut()?).map_err(Error::argument)
    }

    pub(super) fn refuse_columns(&self) -> Result<()> {
        if self.order() != Order::ColumnMajor {
            return Ok(());
        }
        Err(Error::argument(format!(
            "the matrix of the shape {:?} is column-major, so as a list it would seem transposed; \
             take it as an ndarray array, or its columns with `Value::into_flat`",
            self.shape()
        )))
    }

    /// The same array with the same indices, which is copied unless it lies in this `order`.
    pub(crate) fn into_order(self, order: Order) -> Result<Self> {
        let is_by_columns = order == Order::ColumnMajor;
        match &self.0 {
            Repr::Array {
                number,
                shape,
                order: own,
                buffer,
            } if shape.len() > 1 && is_by_columns != (*own == Order::ColumnMajor) => {
                let copy = View::of_buffer(buffer, *number, shape.clone(), *own)
                    .to_buffer(buffer, order)?;
                Ok(Self::array(*number, shape.clone(), order, copy))
            }
            _ => Ok(self),
        }
    }

    /// The numbers as they lie.
    pub(crate) fn memory<T: Element>(&self) -> Result<&[T]> {
        match self.numbers() {
            Some((number, [])) if number == T::NUMBER => Ok(&[]),
            Some((number, bytes)) if number == T::NUMBER => {
                bytemuck::checked::try_cast_slice(bytes).map_err(|_| invalid(number))
            }
            _ => Err(self.mismatch(T::NUMBER)),
        }
    }

    pub(crate) fn memory_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        if self.numbers().map(|(number, _)| number) != Some(T::NUMBER) {
            return Err(self.mismatch(T::NUMBER));
        }
        match self.bytes_mut() {
            [] => Ok(&mut []),
            bytes => bytemuck::checked::try_cast_slice_mut(bytes).map_err(|_| invalid(T::NUMBER)),
        }
    }

    /// The value of one integer.
    pub(crate) fn integer(&self) -> Option<i128> {
        let (number, bytes) = self.numbers().filter(|it| it.1.len() == it.0.size())?;
        Scalar::from_bytes(number, bytes).integer()
    }

    /// Strings exactly as they were sent, for text that may not be UTF-8. `None` is NULL.
    pub fn as_byte_strings(&self) -> Result<&[Option<Vec<u8>>]> {
        match &self.0 {
            Repr::Strings(texts) => Ok(texts),
            _ => Err(self.mismatch("string")),
        }
    }

    /// Strings of any bytes. `None` is NULL.
    pub fn from_byte_strings(texts: Vec<Option<Vec<u8>>>) -> Self {
        Self(Repr::Strings(texts))
    }

    pub(crate) fn single<T: Element>(&mut self) -> Result<&mut T> {
        match self.memory_mut()? {
            [one] => Ok(one),
            many => Err(Error::argument(format!(
                "expected one element, but got {}",
                many.len()
            ))),
        }
    }

    /// Roughly how many bytes the value holds.
    pub(crate) fn size(&self) -> u64 {
        (match &self.0 {
            Repr::Array { buffer, .. } | Repr::Encoded(buffer) => buffer.bytes().len(),
            Repr::Strings(texts) => texts.iter().flatten().map(Vec::len).sum(),
            _ => 0,
        }) as u64
    }

    pub(crate) fn numbers(&self) -> Option<(Number, &[u8])> {
        match &self.0 {
            Repr::Scalar(scalar) => Some((scalar.number, scalar.bytes())),
            Repr::Array { number, buffer, .. } => Some((*number, buffer.bytes())),
            _ => None,
        }
    }

    /// The bytes of its numbers, to be changed in place. They are empty for anything else.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Repr::Scalar(scalar) => scalar.bytes_mut(),
            Repr::Array { buffer, .. } => buffer.bytes_mut(),
            _ => &mut [],
        }
    }

    pub(crate) fn mismatch(&self, expected: impl std::fmt::Display) -> Error {
        let actual = match &self.0 {
            Repr::Empty => "nothing".to_owned(),
            Repr::Scalar(scalar) => match scalar.integer() {
                Some(value) => format!("the {} {value}", scalar.number),
                None => format!("one {}", scalar.number),
            },
            Repr::Array { number, .. } => format!("an array of {number}"),
            Repr::Strings(_) => "text".to_owned(),
            Repr::Files(_) => "a path".to_owned(),
            Repr::Encoded(_) => "a serde value".to_owned(),
        };
        Error::argument(format!("expected {expected}, but got {actual}"))
    }
}

impl BufferHolder for Value {
    fn find_buffer(&mut self, region: &Region) -> Option<&mut Buffer> {
        match &mut self.0 {
            Repr::Array { buffer, .. } | Repr::Encoded(buffer) => buffer.find_buffer(region),
            _ => None,
        }
    }
}

pub(super) fn invalid(number: Number) -> Error {
    Error::argument(format!("the bytes are not a valid {number}"))
}
