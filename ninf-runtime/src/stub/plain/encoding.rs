//! The ways in which an owned Rust value travels.

use std::marker::PhantomData;

use ndarray::{Array, Dimension};
use ninf_model::{Shape, Type};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::argument::kind;
use super::nested::{self, Tree};
use super::sorted::Sorted;
use crate::data::{Buffer, Repr};
use crate::{Arg, Element, Error, FromValue, Result, Value};

/// Deeper nesting could overflow the stack of whoever decodes it.
const MAX_DEPTH: usize = 256;

/// How values of type `T` travel.
pub trait Encoding<T: 'static>: 'static {
    /// The kind of argument that callers may pass for an IN parameter of type `T`.
    type Kind;
    /// The kind of argument for a slice of elements, when `T` is their `Vec`.
    type SliceKind;
    /// The same for a mutable slice.
    type SliceMutKind;
    /// The element type of a data handle to such a value.
    type Element;

    /// The dimensions of an array of numbers, if its type says.
    const RANK: Option<usize> = None;

    /// Its type in the model.
    fn describe() -> (Type, Shape);
    /// Converts a value that has been received.
    fn decode(value: Value) -> Result<T>;
    /// Converts a value for sending.
    fn encode(value: T) -> Result<Value>;
    /// Lends the value as an INOUT argument.
    fn place(value: &mut T) -> Arg<'static, '_>;
    /// Returns the reusable buffer, if any, of an IN value that the routine only borrowed.
    fn recycle(_value: T) -> Value {
        Value::default()
    }
}

/// One number.
pub struct Number;
/// A `Vec` or ndarray array of numbers, which is never serialised.
pub struct Numbers<E>(PhantomData<E>);
/// A `String`, or a `Vec` of them.
pub struct Text;
/// The value travels through serde, as CBOR, which has the names of fields and variants.
pub struct Encoded;

impl<T: Element> Encoding<T> for Number {
    type Kind = kind::Number<T>;
    type SliceKind = ();
    type SliceMutKind = ();
    type Element = T;

    fn describe() -> (Type, Shape) {
        (Type::Number(T::NUMBER), Shape::Scalar)
    }

    fn decode(value: Value) -> Result<T> {
        value.get()
    }

    fn encode(value: T) -> Result<Value> {
        Ok(value.into())
    }

    fn place(value: &mut T) -> Arg<'static, '_> {
        Arg::inout::<T>(value)
    }
}

macro_rules! numbers {
    ([$($generics:tt)*] $array:ty, $rank:expr) => {
        impl<T: Element, $($generics)*> Encoding<$array> for Numbers<T> {
            type Kind = kind::Read<T>;
            type SliceKind = kind::Read<T>;
            type SliceMutKind = kind::Write<T>;
            type Element = T;

            const RANK: Option<usize> = $rank;

            fn describe() -> (Type, Shape) {
                (Type::Number(T::NUMBER), Shape::Dynamic($rank))
            }

            fn decode(value: Value) -> Result<$array> {
                value.get()
            }

            fn encode(value: $array) -> Result<Value> {
                Ok(value.into())
            }

            fn place(value: &mut $array) -> Arg<'static, '_> {
                // The elements are received in place, unless the routine has changed the shape.
                let view = Arg::inout::<T>(&mut *value).data;
                Arg::new(view).with_store(move |new| {
                    if !new.is_none() {
                        *value = new.get()?;
                    }
                    Ok(())
                })
            }

            fn recycle(value: $array) -> Value {
                value.into()
            }
        }
    };
}

numbers!([] Vec<T>, Some(1));
numbers!([D: Dimension + 'static] Array<T, D>, D::NDIM);

macro_rules! text {
    ($text:ty, $shape:expr) => {
        impl Encoding<$text> for Text {
            type Kind = kind::Read<String>;
            type SliceKind = kind::Read<String>;
            type SliceMutKind = kind::Write<String>;
            type Element = String;

            fn describe() -> (Type, Shape) {
                (Type::String, $shape)
            }

            fn decode(value: Value) -> Result<$text> {
                value.get()
            }

            fn encode(value: $text) -> Result<Value> {
                Ok(value.into())
            }

            fn place(value: &mut $text) -> Arg<'static, '_> {
                Arg::stored(value.clone().into(), |new| {
                    FromValue::from_value(new).map(|new| *value = new)
                })
            }
        }
    };
}

text!(String, Shape::Scalar);
text!(Vec<String>, Shape::Dynamic(Some(1)));

impl<T: super::Portable> Encoding<T> for Encoded {
    type Kind = kind::Encoded<T>;
    type SliceKind = kind::EncodedSlice<T>;
    type SliceMutKind = kind::WriteEncoded<T>;
    type Element = T;

    fn describe() -> (Type, Shape) {
        (Type::Serde, Shape::Scalar)
    }

    fn decode(value: Value) -> Result<T> {
        match &value.0 {
            Repr::Encoded(buffer) => from_bytes(buffer.bytes()),
            _ => Err(value.mismatch(Type::Serde)),
        }
    }

    fn encode(value: T) -> Result<Value> {
        encode(&value)
    }

    fn place(value: &mut T) -> Arg<'static, '_> {
        Arg::encoded(encode(value)).with_store(|new| Self::decode(new).map(|new| *value = new))
    }
}

pub(super) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Value> {
    to_bytes(value).map(|bytes| Value(Repr::Encoded(Buffer::from_vec(bytes))))
}

pub(super) fn to_bytes<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let why = match ciborium::into_writer(&Sorted(value), &mut bytes) {
        Ok(()) => return Ok(bytes),
        Err(ciborium::ser::Error::Value(why)) => why,
        Err(ciborium::ser::Error::Io(error)) => error.to_string(),
    };
    Err(Error::argument(format!(
        "cannot encode a `{}`: {why}",
        std::any::type_name::<T>()
    )))
}

pub(super) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let through_tree = || {
        let tree = ciborium::de::from_reader_with_recursion_limit(bytes, MAX_DEPTH)?;
        let read = T::deserialize(Tree(&tree));
        read.map_err(|why| ciborium::de::Error::Semantic(None, why.to_string()))
    };
    // In a flattened or tagged type, ciborium's own reader takes a `()` for a `None`, and fails.
    let read = match nested::may_have_tag(bytes) {
        false => ciborium::de::from_reader_with_recursion_limit(bytes, MAX_DEPTH)
            .or_else(|error| through_tree().map_err(|_| error)),
        true => through_tree(),
    };
    read.map_err(|error| {
        let why = match error {
            ciborium::de::Error::RecursionLimitExceeded => format!("it is nested over {MAX_DEPTH} levels deep"),
            ciborium::de::Error::Semantic(_, why) => format!(
                "{why}; both sides need the same definition, whose `#[serde]` attributes read all that they write, \
                 and in JSON or Python a float needs its point, as in `1.0`"
            ),
            _ => "its bytes are malformed".to_owned(),
        };
        Error::argument(format!("cannot decode a `{}`: {why}", std::any::type_name::<T>()))
    })
}

pub(super) fn check_depth(bytes: &[u8]) -> Result<()> {
    let read = ciborium::de::from_reader_with_recursion_limit(bytes, MAX_DEPTH);
    let why = || format!("the state is nested over {MAX_DEPTH} levels deep");
    (read.map(|serde::de::IgnoredAny| ())).map_err(|_| Error::argument(why()))
}
