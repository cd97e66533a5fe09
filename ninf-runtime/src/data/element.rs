//! The Rust types of array elements, and single numbers of any of them.

use bytemuck::{CheckedBitPattern, NoUninit};
use ninf_model::Number;
use num_complex::{Complex32, Complex64};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A numeric type that travels as its bytes: the integers, floats, `bool` and complex numbers.
pub trait Element:
    sealed::Sealed + NoUninit + CheckedBitPattern + Serialize + DeserializeOwned + Send + Sync
{
    /// The type in the interface model.
    const NUMBER: Number;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($rust:ty => $number:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const NUMBER: Number = Number::$number;
        }
    )*};
}

elements! {
    bool => Bool, i8 => I8, u8 => U8, i16 => I16, u16 => U16, i32 => I32, u32 => U32,
    i64 => I64, u64 => U64, isize => I64, usize => U64, i128 => I128, u128 => U128,
    f32 => F32, f64 => F64, Complex32 => C32, Complex64 => C64
}

/// One number, aligned for any type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scalar {
    pub number: Number,
    bits: u128,
}

impl Scalar {
    pub fn zero(number: Number) -> Self {
        Self { number, bits: 0 }
    }

    pub fn of<T: Element>(value: T) -> Self {
        Self::from_bytes(T::NUMBER, bytemuck::bytes_of(&value))
    }

    /// `bytes` must be one element long.
    pub fn from_bytes(number: Number, bytes: &[u8]) -> Self {
        let mut scalar = Self::zero(number);
        scalar.bytes_mut().copy_from_slice(bytes);
        scalar
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::bytes_of(&self.bits)[..self.number.size()]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::bytes_of_mut(&mut self.bits)[..self.number.size()]
    }

    /// The value of an integer.
    pub fn integer(&self) -> Option<i128> {
        let unused = 128 - 8 * self.number.size();
        match self.number {
            Number::I8 | Number::I16 | Number::I32 | Number::I64 | Number::I128 => {
                Some((self.bits as i128) << unused >> unused)
            }
            number if number.is_integer() => self.bits.try_into().ok(),
            _ => None,
        }
    }

    /// The same number as another type, if nothing is lost.
    pub fn convert(self, number: Number) -> Option<Self> {
        match number == self.number {
            true => Some(self),
            false => super::AnyNumber::from_bytes(self.number, self.bytes()).to_scalar(number),
        }
    }
}
