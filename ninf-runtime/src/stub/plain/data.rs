//! The owned types that can travel, and the encoding of each.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::slice::IterMut;

use ndarray::{Array, Dimension};
use ninf_model::{Shape, Type};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::encoding::{Encoded, Encoding, Number, Numbers, Text};
use crate::call::Gather;
use crate::{DataHandle, Element, FromValue, Result, Value};

/// What serde needs of a type that travels.
#[diagnostic::on_unimplemented(
    message = "`{Self}` must travel through serde, and cannot",
    label = "it needs `Serialize`, `Deserialize` and `Send`",
    note = "write `#[derive(serde::Serialize, serde::Deserialize, ninf_runtime::Data)]`, after `cargo add serde -F derive`"
)]
pub trait Portable: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> Portable for T {}

/// An owned type that can travel. `#[derive(Data)]` implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel to or from a worker",
    label = "unsupported type",
    note = "use numbers, `String`, `Vec`, ndarray arrays or tuples",
    note = "for your own type, add `#[derive(Serialize, Deserialize, ninf_runtime::Data)]`; wrap another crate's in `ninf_runtime::Serde`"
)]
pub trait Data: Portable {
    /// The encoding of one value.
    type One: Encoding<Self>;
    /// The encoding of a `Vec` of them.
    type Many: Encoding<Vec<Self>>;
    /// The data handles that a deferred call gives for a result of this type.
    type Kept: Gather;

    /// How many OUT values it makes as a result. A tuple's members are apart, so that arrays
    /// among them are not serialised.
    const RESULTS: usize = 1;

    /// Appends the types of those values.
    fn describe_results(types: &mut Vec<(Type, Shape)>) {
        types.push(Self::One::describe());
    }

    /// The elements of an array, if that is what a `Vec` of them travels as.
    fn as_slice(_: &Value) -> Option<&[Self]> {
        None
    }

    /// Stores the value as OUT values.
    fn put_results(self, values: &mut IterMut<'_, Value>) -> Result<()> {
        let value = Self::One::encode(self)?;
        values
            .take(1)
            .zip([value])
            .for_each(|(slot, value)| *slot = value);
        Ok(())
    }

    /// Rebuilds the value from its OUT values.
    fn take_results(values: &mut IterMut<'_, Value>) -> Result<Self> {
        Self::One::decode(values.next().map(std::mem::take).unwrap_or_default())
    }
}

/// Lets a type from another crate be a parameter or a result of a `#[ninf_remote]` routine.
///
/// For a type of your own, `#[derive(Data)]` does the same without a wrapper.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Serde<T>(pub T);

impl<T: Portable> FromValue for Serde<T> {
    fn from_value(value: Value) -> Result<Self> {
        Encoded::decode(value)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element> Data for T {
    type One = Number;
    type Many = Numbers<T>;
    type Kept = DataHandle<T>;

    fn as_slice(value: &Value) -> Option<&[T]> {
        value.as_slice().ok()
    }
}

#[diagnostic::do_not_recommend]
impl Data for String {
    type One = Text;
    type Many = Text;
    type Kept = DataHandle<String>;
}

#[diagnostic::do_not_recommend]
impl<T: Data> Data for Vec<T> {
    type One = T::Many;
    type Many = Encoded;
    type Kept = DataHandle<<T::Many as Encoding<Self>>::Element>;
}

#[diagnostic::do_not_recommend]
impl<T: Element, D: Dimension + Serialize + DeserializeOwned + 'static> Data for Array<T, D> {
    type One = Numbers<T>;
    type Many = Encoded;
    type Kept = DataHandle<T>;
}

#[diagnostic::do_not_recommend]
impl<T: Data> super::Param for Vec<T> {
    crate::__ninf_by_value!();
}

#[diagnostic::do_not_recommend]
impl<T: Element, D: Dimension + Serialize + DeserializeOwned + 'static> super::Param
    for Array<T, D>
{
    crate::__ninf_by_value!();
}

#[diagnostic::do_not_recommend]
impl super::Param for String {
    crate::__ninf_by_value!();
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
                #[diagnostic::do_not_recommend]
                impl super::Param for $number {
            crate::__ninf_by_value!();
        }
    )*};
}

numbers!(bool i8 u8 i16 u16 i32 u32 i64 u64 i128 u128 isize usize f32 f64 crate::Complex32 crate::Complex64);

macro_rules! encoded {
    ($([$($generics:tt)*] $ty:ty $(where [$($bound:tt)*])?;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Data for $ty $(where $($bound)*)? {
            type One = Encoded;
            type Many = Encoded;
            type Kept = DataHandle<Self>;
        }

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> super::Param for $ty $(where $($bound)*)? {
            crate::__ninf_by_value!();
        }
    )*};
}

encoded! {
    [T: Portable] Serde<T>;
    [] char;
    [] std::path::PathBuf;
    [] std::time::Duration;
    [T: Data] Option<T>;
    [T: Data] std::ops::Range<T>;
    [T: Data] std::ops::RangeInclusive<T>;
    [T: Data] VecDeque<T>;
    [T: Data, const N: usize] [T; N] where [Self: Serialize + DeserializeOwned];
    [T: Data + Ord] BTreeSet<T>;
    [T: Data + Eq + Hash] HashSet<T>;
    [K: Data + Ord, V: Data] BTreeMap<K, V>;
    [K: Data + Eq + Hash, V: Data] HashMap<K, V>;
}

macro_rules! fetched {
    ($([$($generics:tt)*] $ty:ty;)*) => {$(
        impl<$($generics)*> FromValue for $ty where Self: Portable {
            fn from_value(value: Value) -> Result<Self> {
                Encoded::decode(value)
            }
        }
    )*};
}

fetched! {
    [] char;
    [] std::path::PathBuf;
    [] std::time::Duration;
    [T] VecDeque<T>;
    [T] BTreeSet<T>;
    [T] HashSet<T>;
    [K, V] BTreeMap<K, V>;
    [K, V] HashMap<K, V>;
}

macro_rules! tuples {
    () => {
        tuples!(@one);
    };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($member:ident)*) => {
        #[allow(non_snake_case, unused_variables)]
        #[diagnostic::do_not_recommend]
        impl<$($member: Data),*> Data for ($($member,)*) {
            type One = Encoded;
            type Many = Encoded;
            type Kept = ($($member::Kept,)*);

            const RESULTS: usize = 0 $(+ $member::RESULTS)*;

            fn describe_results(types: &mut Vec<(Type, Shape)>) {
                $($member::describe_results(types);)*
            }

            fn put_results(self, values: &mut IterMut<'_, Value>) -> Result<()> {
                let ($($member,)*) = self;
                $($member.put_results(values)?;)*
                Ok(())
            }

            fn take_results(values: &mut IterMut<'_, Value>) -> Result<Self> {
                Ok(($($member::take_results(values)?,)*))
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$($member: Data),*> super::Param for ($($member,)*) {
            crate::__ninf_by_value!();
        }
    };
}

tuples!(A B C D E F G H I J K L);
