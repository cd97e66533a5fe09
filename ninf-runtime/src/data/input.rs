//! The Rust types that stubs accept as arguments.
//!
//! The traits are sealed: their methods return an [`Arg`] that other crates cannot make for
//! new kinds of data, and may change in any release.

use std::ffi::CStr;
use std::path::{Path, PathBuf};

use ndarray::{Array, ArrayBase, ArrayRef, ArrayView, ArrayViewMut, DataMut, Dimension};

use super::{Arg, Data, Element, FromValue, Repr, Value, View};
use crate::Error;
use sealed::{Item, Seal, Sealed};

/// What can be passed for an IN parameter with elements of type `T`.
///
/// | `T` | One element | Several |
/// |---|---|---|
/// | a number | `T`, `&T` | slices, `Vec`s, arrays, and ndarray arrays and views of any layout |
/// | `String` | `&str`, `String`, `&CStr`, or an `Option` of one for NULL | slices, `Vec`s and arrays of those |
/// | `PathBuf` | `&str`, `String`, `&Path`, `PathBuf`, or an `Option` of one | the same |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed where the routine reads `{T}`",
    note = "pass a reference to a slice, `Vec` or ndarray array whose elements are exactly `{T}`"
)]
pub trait Input<'i, T>: Sealed<T> {
    /// How many dimensions an array of this type has, if the type says.
    #[doc(hidden)]
    const RANK: Option<usize> = None;

    #[doc(hidden)]
    fn into_arg(self) -> Arg<'i, 'static>;
}

/// What can be passed for an INOUT parameter with elements of type `T`, or receive an OUT one.
///
/// These are mutable references to one element or to a slice, `Vec`, array or ndarray array of
/// them, and mutable ndarray views. For strings an element is a `String` or an `Option<String>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed where the routine writes `{T}`",
    note = "pass `&mut` of a slice, `Vec` or ndarray array whose elements are exactly `{T}`"
)]
pub trait InOut<'o, T>: Sealed<T> {
    #[doc(hidden)]
    const RANK: Option<usize> = None;

    #[doc(hidden)]
    fn into_arg(self) -> Arg<'static, 'o>;
}

/// Where [`Call::call_into`](crate::Call::call_into) puts a result of type `R`: an [`InOut`]
/// place, or a tuple of them for a tuple.
pub trait Destinations<'o, R> {
    #[doc(hidden)]
    fn collect(self, places: &mut Vec<Arg<'static, 'o>>, seal: Seal);
}

pub(crate) mod sealed {
    pub trait Sealed<T> {}

    pub struct Seal;

    /// One string or path, or NULL.
    pub trait Item<T> {
        type Owned;
        fn to_item(&self) -> Option<Self::Owned>;
    }
}

macro_rules! inputs {
    ($($element:ty: [$($generics:tt)*] $from:ty $(, $rank:expr)? => |$this:ident| $arg:expr;)*) => {$(
        impl<'i, $($generics)*> Sealed<$element> for $from {}
        impl<'i, $($generics)*> Input<'i, $element> for $from {
            $(const RANK: Option<usize> = $rank;)?

            fn into_arg(self) -> Arg<'i, 'static> {
                let $this = self;
                $arg
            }
        }
    )*};
}

macro_rules! places {
    ($($element:ty: [$($generics:tt)*] $from:ty $(, $rank:expr)? => |$this:ident| $arg:expr;)*) => {$(
        impl<'o, $($generics)*> Sealed<$element> for $from {}
        impl<'o, $($generics)*> InOut<'o, $element> for $from {
            $(const RANK: Option<usize> = $rank;)?

            fn into_arg(self) -> Arg<'static, 'o> {
                let $this = self;
                $arg
            }
        }
    )*};
}

inputs! {
    T: [T: Element] T => |one| Value::from(one).into();
    T: [T: Element] &T => |one| Value::from(*one).into();
    T: [T: Element] &'i [T], Some(1) => |slice| Arg::borrowed(View::of_slice(slice));
    T: [T: Element] &'i Vec<T>, Some(1) => |vec| Arg::borrowed(View::of_slice(vec));
    T: [T: Element, const N: usize] &'i [T; N], Some(1) => |array| Arg::borrowed(View::of_slice(array));
    T: [T: Element] Vec<T>, Some(1) => |vec| Value::from(vec).into();
    T: [T: Element, const N: usize] [T; N], Some(1) => |array| Value::from(array.to_vec()).into();
    T: [T: Element, D: Dimension] ArrayView<'i, T, D>, D::NDIM => |view| Arg::borrowed(View::of_array(&view));
    T: [T: Element, D: Dimension] &'i ArrayRef<T, D>, D::NDIM
        => |array| Arg::borrowed(View::of_array(&array.view()));
    T: [T: Element, S: ndarray::Data<Elem = T>, D: Dimension] &'i ArrayBase<S, D>, D::NDIM
        => |array| Arg::borrowed(View::of_array(&array.view()));
    T: [T: Element, D: Dimension] Array<T, D>, D::NDIM => |array| {
        let (view, buffer) = View::of_owned(array);
        Arg::new(Data::View(view, Some(buffer)))
    };
}

places! {
    T: [T: Element] &'o mut T => |one| Arg::borrowed(View::of_slice_mut(std::slice::from_mut(one)));
    T: [T: Element] &'o mut [T], Some(1) => |slice| Arg::borrowed(View::of_slice_mut(slice));
    T: [T: Element] &'o mut Vec<T>, Some(1) => |vec| Arg::borrowed(View::of_slice_mut(vec));
    T: [T: Element, const N: usize] &'o mut [T; N], Some(1) => |array| Arg::borrowed(View::of_slice_mut(array));
    T: [T: Element, D: Dimension] ArrayViewMut<'o, T, D>, D::NDIM => |view| Arg::borrowed(View::of_array_mut(view));
    T: [T: Element, D: Dimension] &'o mut ArrayRef<T, D>, D::NDIM
        => |array| Arg::borrowed(View::of_array_mut(array.view_mut()));
    T: [T: Element, S: DataMut<Elem = T>, D: Dimension] &'o mut ArrayBase<S, D>, D::NDIM
        => |array| Arg::borrowed(View::of_array_mut(array.view_mut()));
    String: [] &'o mut String => |one| texts_in_place(std::slice::from_mut(one));
    String: [] &'o mut Option<String> => |one| texts_in_place(std::slice::from_mut(one));
    String: [] &'o mut [String] => |slice| texts_in_place(slice);
    String: [] &'o mut [Option<String>] => |slice| texts_in_place(slice);
    String: [] &'o mut Vec<String> => |vec| texts_in_place(vec);
    String: [] &'o mut Vec<Option<String>> => |vec| texts_in_place(vec);
    String: [const N: usize] &'o mut [String; N] => |array| texts_in_place(array);
    String: [const N: usize] &'o mut [Option<String>; N] => |array| texts_in_place(array);
}

fn texts_in_place<S>(slots: &mut [S]) -> Arg<'static, '_>
where
    S: Clone + Send,
    Vec<S>: Into<Value> + FromValue,
{
    Arg::stored(slots.to_vec().into(), move |value| {
        let mut texts: Vec<S> = value.get()?;
        if texts.len() != slots.len() {
            let (room, count) = (slots.len(), texts.len());
            return Err(Error::argument(format!(
                "there is room for {room} strings, but {count} came"
            )));
        }
        slots.swap_with_slice(&mut texts);
        Ok(())
    })
}

macro_rules! items {
    ($kind:ty, $owned:ty, $repr:path: $($item:ty => |$this:ident| $convert:expr),*) => {
        $(
            impl Item<$kind> for $item {
                type Owned = $owned;
                fn to_item(&self) -> Option<$owned> {
                    let $this = self;
                    Some($convert)
                }
            }
            inputs! { $kind: [] $item => |one| items!(@arg $kind, $repr, [one]); }
        )*
        inputs! {
            $kind: [I: Item<$kind, Owned = $owned>] Option<I> => |one| items!(@arg $kind, $repr, [one]);
            $kind: [I: Item<$kind, Owned = $owned>] &[I] => |all| items!(@arg $kind, $repr, all);
            $kind: [I: Item<$kind, Owned = $owned>] Vec<I> => |all| items!(@arg $kind, $repr, all);
            $kind: [I: Item<$kind, Owned = $owned>] &Vec<I> => |all| items!(@arg $kind, $repr, all);
            $kind: [I: Item<$kind, Owned = $owned>, const N: usize] [I; N] => |all| items!(@arg $kind, $repr, all);
            $kind: [I: Item<$kind, Owned = $owned>, const N: usize] &[I; N] => |all| items!(@arg $kind, $repr, all);
        }
    };
    (@arg $kind:ty, $repr:path, $all:expr) => {
        Value($repr($all.iter().map(Item::<$kind>::to_item).collect())).into()
    };
}

impl<T, I: Item<T>> Item<T> for Option<I> {
    type Owned = I::Owned;
    fn to_item(&self) -> Option<I::Owned> {
        self.as_ref()?.to_item()
    }
}

items! { String, Vec<u8>, Repr::Strings:
    &str => |text| text.as_bytes().to_vec(),
    String => |text| text.as_bytes().to_vec(),
    &String => |text| text.as_bytes().to_vec(),
    &CStr => |text| text.to_bytes().to_vec()
}

items! { PathBuf, PathBuf, Repr::Files:
    &str => |path| path.into(),
    String => |path| path.into(),
    &String => |path| path.into(),
    &Path => |path| path.into(),
    PathBuf => |path| path.into(),
    &PathBuf => |path| path.into()
}

macro_rules! destinations {
    ($($element:ty: [$($generics:tt)*] $result:ty;)*) => {$(
        impl<'o, P: InOut<'o, $element>, $($generics)*> Destinations<'o, $result> for P {
            fn collect(self, places: &mut Vec<Arg<'static, 'o>>, _: Seal) {
                places.push(self.into_arg());
            }
        }
    )*};
}

destinations! {
    T: [T: Element] T;
    T: [T: Element] Vec<T>;
    T: [T: Element, D] Array<T, D>;
    String: [] String;
    String: [] Option<String>;
    String: [] Vec<String>;
    String: [] Vec<Option<String>>;
}

macro_rules! tuple_destinations {
    ($last:ident $last_result:ident) => {};
    ($first:ident $first_result:ident $($place:ident $result:ident)+) => {
        tuple_destinations!($($place $result)+);
        impl<'o, $first: Destinations<'o, $first_result>, $first_result, $($place: Destinations<'o, $result>, $result),+>
            Destinations<'o, ($first_result, $($result),+)> for ($first, $($place),+)
        {
            #[allow(non_snake_case)]
            fn collect(self, places: &mut Vec<Arg<'static, 'o>>, _: Seal) {
                let ($first, $($place),+) = self;
                $first.collect(places, Seal);
                $($place.collect(places, Seal);)+
            }
        }
    };
}

tuple_destinations!(A RA B RB C RC D RD E RE F RF G RG H RH I RI J RJ K RK L RL);
