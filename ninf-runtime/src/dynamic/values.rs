//! Makes, converts and reads values whose types are known only at run time.

use ninf_model::{Number, Order, Type};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::AnyNumber;
use crate::data::{Repr, Scalar};
use crate::stub::plain::{Encoded, Encoding};
use crate::{Error, Result, Value};

impl Value {
    /// One number, from its bytes in this machine's order.
    #[inline]
    pub fn from_bytes(number: Number, bytes: &[u8]) -> Result<Self> {
        match bytes.len() == number.size() {
            true => Ok(Self(Repr::Scalar(Scalar::from_bytes(number, bytes)))),
            false => Err(Error::argument(format!("the bytes are not one {number}"))),
        }
    }

    /// An array of this type and shape, from one item for each element, row by row. The error
    /// names the first element that is an error, or that the type cannot hold.
    pub fn from_numbers(
        number: Number,
        shape: Vec<usize>,
        elements: impl IntoIterator<Item = Result<AnyNumber>>,
    ) -> Result<Self> {
        let mut elements = elements.into_iter();
        let too_few = || Err(Error::argument("there are too few elements"));
        let array = Self::zeroed(number, shape, Order::RowMajor)?;
        let array = array.fill(number, || elements.next().unwrap_or_else(too_few))?;
        match elements.next() {
            Some(_) => Err(Error::argument("there are too many elements")),
            None => Ok(array),
        }
    }

    /// The same numbers as another type, in the same shape and order.
    ///
    /// The values decide, so 64-bit integers can become `int`s, and doubles can become floats if
    /// each is exact. Otherwise the error names the first element that would change.
    pub fn convert(self, number: Number) -> Result<Self> {
        let (own, bytes) = self.numbers().ok_or_else(|| self.mismatch(number))?;
        if own == number {
            return Ok(self);
        }
        if let Repr::Scalar(_) = self.0 {
            let scalar = exactly(AnyNumber::from_bytes(own, bytes), number)?;
            return Ok(Self(Repr::Scalar(scalar)));
        }
        let mut rest = bytes;
        Self::zeroed(number, self.shape().to_vec(), self.order())?.fill(number, || {
            let first;
            (first, rest) = rest.split_at(own.size());
            Ok(AnyNumber::from_bytes(own, first))
        })
    }

    /// Gives each element of an array of `number`s its value, in the order of their memory.
    fn fill(mut self, number: Number, mut next: impl FnMut() -> Result<AnyNumber>) -> Result<Self> {
        for (at, place) in self.bytes_mut().chunks_exact_mut(number.size()).enumerate() {
            match next().and_then(|given| exactly(given, number)) {
                Ok(scalar) => place.copy_from_slice(scalar.bytes()),
                Err(error) if self.shape().is_empty() => return Err(error),
                Err(error) => return Err(error.within(format!("element {:?}", self.index(at)))),
            }
        }
        Ok(self)
    }

    /// The indices of the element at this place in memory.
    fn index(&self, mut place: usize) -> Vec<usize> {
        let mut index = self.shape().to_vec();
        let step = |size: &mut usize| (*size, place) = (place % *size, place / *size);
        match self.order() {
            Order::ColumnMajor => index.iter_mut().for_each(step),
            _ => index.iter_mut().rev().for_each(step),
        }
        index
    }

    /// The type of its elements, if they are numbers.
    pub fn number(&self) -> Option<Number> {
        self.numbers().map(|(number, _)| number)
    }

    /// The type of its elements, unless it is empty.
    pub fn ty(&self) -> Option<Type> {
        match &self.0 {
            Repr::Strings(_) => Some(Type::String),
            Repr::Files(_) => Some(Type::File),
            Repr::Encoded(_) => Some(Type::Serde),
            _ => self.number().map(Type::Number),
        }
    }

    /// The bytes of its numbers, as they lie in memory. They are empty for anything else.
    pub fn as_bytes(&self) -> &[u8] {
        self.numbers().map_or(&[], |(_, bytes)| bytes)
    }

    /// Its value, if it is one integer that an `i64` holds.
    #[inline]
    pub fn as_integer(&self) -> Option<i64> {
        self.integer()?.try_into().ok()
    }

    /// For a parameter of [`Type::Serde`]. Any type will do that serde lays out as the routine's.
    pub fn from_serde<T: Serialize + DeserializeOwned + Send + 'static>(value: T) -> Result<Self> {
        Encoded::encode(value)
    }

    /// The opposite of [`from_serde`](Self::from_serde).
    pub fn into_serde<T: Serialize + DeserializeOwned + Send + 'static>(self) -> Result<T> {
        Encoded::decode(self)
    }
}

#[inline]
fn exactly(given: AnyNumber, number: Number) -> Result<Scalar> {
    let lossy = || Error::argument(format!("{given} does not fit {number} without loss"));
    given.to_scalar(number).ok_or_else(lossy)
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, array};

    use super::*;

    #[test]
    fn a_conversion_keeps_the_indices_and_names_an_element_by_them() {
        let matrix = array![[1_i64, 2, 300], [4, 5, 6]];
        for order in [Order::RowMajor, Order::ColumnMajor] {
            let convert = |number| Value::of_array(matrix.clone(), order).convert(number);
            let doubles: Array2<f64> = convert(Number::F64).unwrap().get().unwrap();
            assert_eq!(doubles, matrix.mapv(|it| it as f64));
            assert_eq!(
                convert(Number::I8).unwrap_err().to_string(),
                "element [0, 2]: 300 does not fit char without loss"
            );
        }
    }
}
