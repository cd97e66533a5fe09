//! The types that a routine's parameter can have: owned, shared (IN) or mutable (INOUT).

use std::path::{Path, PathBuf};

use ndarray::{Array, ArrayRef, ArrayViewMut, Dim, Dimension, IxDyn};
use ninf_model::{Mode, Shape, Type};

use super::argument::kind;
use super::{Data, Encoding};
use crate::data::Repr;
use crate::{Element, Result, Value};

/// A parameter's type, with all its lifetimes `'static`.
///
/// The callee holds an owned value and lends it in two steps, because a reference to a view needs
/// somewhere for the view to be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a parameter of a remote routine",
    label = "unsupported type",
    note = "use numbers, `&str`, `&Path`, slices, `Vec`s, ndarray arrays and views, tuples, or `InFile`, `OutFile` and `InOutFile` for files",
    note = "for a callback, write `impl FnMut(A) -> T`",
    note = "for your own type, add `#[derive(Serialize, Deserialize, ninf_runtime::Data)]`; wrap another crate's in `ninf_runtime::Serde`"
)]
pub trait Param {
    /// Which way it travels.
    const MODE: Mode;
    /// Whether the caller may give `None`.
    const IS_OPTIONAL: bool = false;
    /// The dimensions of an array of numbers, if its type says.
    const RANK: Option<usize> = None;
    /// What callers may pass for it.
    type Kind;
    /// The owned value.
    type Held: 'static;
    /// The value between the two steps of lending, such as a view.
    type Staged<'h>;
    /// The parameter's own type, with its real lifetimes.
    type Lent<'s, 'h: 's>;

    /// Its type in the model.
    fn describe() -> (Type, Shape);
    /// Converts a value that has been received.
    fn receive(value: Value) -> Result<Self::Held>;
    /// Takes the first step of lending.
    fn stage(held: &mut Self::Held) -> Self::Staged<'_>;
    /// Takes the second step of lending, which is done only once.
    fn lend<'s, 'h: 's>(staged: &'s mut Self::Staged<'h>) -> Self::Lent<'s, 'h>;
    /// An INOUT value for the reply, or a buffer to reuse.
    fn give_back(held: Self::Held) -> Result<Value>;
}

/// The body of `impl Param` for a [`Data`] type. There can be no blanket `impl`, since it would
/// overlap those for references.
#[doc(hidden)]
#[macro_export]
macro_rules! __ninf_by_value {
    () => {
        const MODE: $crate::model::Mode = $crate::model::Mode::In;
        const RANK: ::core::option::Option<::core::primitive::usize> =
            <<Self as $crate::__private::plain::Data>::One as $crate::__private::plain::Encoding<
                Self,
            >>::RANK;
        type Kind =
            <<Self as $crate::__private::plain::Data>::One as $crate::__private::plain::Encoding<
                Self,
            >>::Kind;
        type Held = ::core::option::Option<Self>;
        type Staged<'h> = ::core::option::Option<Self>;
        type Lent<'s, 'h: 's> = Self;

        fn describe() -> ($crate::model::Type, $crate::model::Shape) {
            <<Self as $crate::__private::plain::Data>::One as $crate::__private::plain::Encoding<
                Self,
            >>::describe()
        }

        fn receive(value: $crate::Value) -> $crate::Result<::core::option::Option<Self>> {
            <<Self as $crate::__private::plain::Data>::One as $crate::__private::plain::Encoding<
                Self,
            >>::decode(value)
            .map(::core::option::Option::Some)
        }

        fn stage(held: &mut ::core::option::Option<Self>) -> ::core::option::Option<Self> {
            held.take()
        }

        fn lend<'s, 'h: 's>(staged: &'s mut ::core::option::Option<Self>) -> Self {
            staged.take().expect("a parameter is lent once")
        }

        fn give_back(_: ::core::option::Option<Self>) -> $crate::Result<$crate::Value> {
            ::core::result::Result::Ok(::core::default::Default::default())
        }
    };
}

type One<T> = <T as Data>::One;

macro_rules! borrowed {
    ($(
        $mode:ident [$($generics:tt)*] $ty:ty, from $held:ty, as $kind:ty:
        |$h:ident| $stage:expr => $staged:ty, |$s:ident| $lend:expr => $lent:ty;
    )*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Param for $ty where $held: Data {
            const MODE: Mode = Mode::$mode;
            const RANK: Option<usize> = <One<$held> as Encoding<$held>>::RANK;
            type Kind = $kind;
            type Held = $held;
            type Staged<'h> = $staged;
            type Lent<'s, 'h: 's> = $lent;

            fn describe() -> (Type, Shape) {
                <One<$held> as Encoding<$held>>::describe()
            }

            fn receive(value: Value) -> Result<$held> {
                One::<$held>::decode(value)
            }

            fn stage($h: &mut $held) -> Self::Staged<'_> {
                $stage
            }

            fn lend<'s, 'h: 's>($s: &'s mut Self::Staged<'h>) -> Self::Lent<'s, 'h> {
                $lend
            }

            fn give_back(held: $held) -> Result<Value> {
                let mut value = match Self::MODE {
                    Mode::In => One::<$held>::recycle(held),
                    _ => One::<$held>::encode(held)?,
                };
                if let Repr::Array { buffer, .. } = &mut value.0 {
                    buffer.mark_reusable();
                }
                Ok(value)
            }
        }
    )*};
}

borrowed! {
    In [T] &'static T, from T, as <One<T> as Encoding<T>>::Kind:
        |held| held => &'h T, |staged| staged => &'s T;
    InOut [T] &'static mut T, from T, as kind::Replace<T>:
        |held| held => &'h mut T, |staged| staged => &'s mut T;
    In [] &'static str, from String, as kind::Read<String>:
        |held| held => &'h str, |staged| staged => &'s str;
    In [] &'static Path, from PathBuf, as kind::Path:
        |held| held => &'h Path, |staged| staged => &'s Path;
    InOut [T: Data] &'static mut [T], from Vec<T>, as <One<Vec<T>> as Encoding<Vec<T>>>::SliceMutKind:
        |held| held => &'h mut [T], |staged| staged => &'s mut [T];

    InOut [T: Element, D: Dimension] ArrayViewMut<'static, T, D>, from Array<T, D>, as kind::Write<T>:
        |held| held => &'h mut Array<T, D>, |staged| staged.view_mut() => ArrayViewMut<'s, T, D>;
    InOut [T: Element, D: Dimension] &'static mut ArrayViewMut<'static, T, D>, from Array<T, D>, as kind::Write<T>:
        |held| held.view_mut() => ArrayViewMut<'h, T, D>, |staged| staged => &'s mut ArrayViewMut<'h, T, D>;
    InOut [T: Element, D: Dimension] &'static mut ArrayRef<T, D>, from Array<T, D>, as kind::Write<T>:
        |held| held => &'h mut ArrayRef<T, D>, |staged| staged => &'s mut ArrayRef<T, D>;
}

/// A parameter that `#[shape(...)]` can give `RANK` sizes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot have a shape of {RANK} size(s)",
    label = "not a numeric array of that rank",
    note = "put `#[shape(...)]` on a slice or `Vec` of numbers, or give an ndarray array one size per axis"
)]
pub trait Shaped<const RANK: usize>: Param {}

#[diagnostic::do_not_recommend]
impl<P: Param<Held: HasRank<RANK>>, const RANK: usize> Shaped<RANK> for P {}

pub trait HasRank<const RANK: usize> {}

impl<T: Element, const RANK: usize> HasRank<RANK> for Vec<T> {}
impl<T: Element, const RANK: usize> HasRank<RANK> for Array<T, IxDyn> {}
impl<T: Element, const RANK: usize> HasRank<RANK> for Array<T, Dim<[usize; RANK]>> {}
impl<T: HasRank<RANK>, const RANK: usize> HasRank<RANK> for Option<T> {}

/// A parameter that a size may name.
#[diagnostic::on_unimplemented(
    message = "a size cannot use a parameter of type `{Self}`",
    label = "not an integer",
    note = "name a parameter whose type is an integer, passed by value"
)]
pub trait Size {}

/// A type that `#[calc_order]` can name.
#[diagnostic::on_unimplemented(
    message = "a cost cannot use a parameter of type `{Self}`",
    label = "not an integer",
    note = "name an integer that is passed by value, or give each call its `.cost(...)`"
)]
pub trait Cost {}

#[diagnostic::do_not_recommend]
impl<T: Size> Cost for T {}

macro_rules! sizes {
    ($($integer:ty)*) => {$(
                #[diagnostic::do_not_recommend]
                impl Size for $integer {}
    )*};
}

sizes!(i8 u8 i16 u16 i32 u32 i64 u64 i128 u128 isize usize);
