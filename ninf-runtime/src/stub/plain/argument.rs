//! What a caller may pass to a stub for each type of parameter.

use serde::Serialize;

use super::encoding::encode;
use super::{Data, Encoded, Encoding, Param, Portable};
use crate::data::Seal;
use crate::{Arg, Element, Error, InOut, Input};

/// What the stub of a `#[ninf_remote]` routine accepts for a parameter declared as `P`.
///
/// That is always `P` itself, and also:
///
/// | `P` | Also |
/// |---|---|
/// | a numeric slice, `Vec`, array or view that is only read | any [`Input`] of that rank |
/// | a mutable slice or view | any [`InOut`] of that rank |
/// | `&str`, `String` | either, or `&String` |
/// | a type that travels through serde, or a reference to one | the value or a reference |
/// | `&Path`, or a file | any path |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for a parameter of type `{P}`",
    label = "pass what a local call would take",
    note = "elements must have exactly the declared type, and what the routine changes must be passed as `&mut`"
)]
pub trait Argument<'i, 'o, P> {
    #[doc(hidden)]
    const RANK: Option<usize>;

    #[doc(hidden)]
    fn into_arg(self, seal: Seal) -> Arg<'i, 'o>;
}

#[diagnostic::do_not_recommend]
impl<'i, 'o, P: Param<Kind: Accepts<'i, 'o, A>>, A> Argument<'i, 'o, P> for A {
    const RANK: Option<usize> = <P::Kind as Accepts<'i, 'o, A>>::RANK;

    fn into_arg(self, _: Seal) -> Arg<'i, 'o> {
        P::Kind::accept(self)
    }
}

pub trait Accepts<'i, 'o, A> {
    const RANK: Option<usize> = None;

    fn accept(value: A) -> Arg<'i, 'o>;
}

/// The families of arguments.
pub mod kind {
    use std::marker::PhantomData;

    pub struct Number<T>(PhantomData<T>);
    pub struct Read<T>(PhantomData<T>);
    pub struct Write<T>(PhantomData<T>);
    pub struct Replace<T>(PhantomData<T>);
    pub struct Encoded<T>(PhantomData<T>);
    pub struct EncodedSlice<V>(PhantomData<V>);
    pub struct WriteEncoded<V>(PhantomData<V>);
    pub struct Path;
}

impl<'i, 'o, T: Element> Accepts<'i, 'o, T> for kind::Number<T> {
    fn accept(value: T) -> Arg<'i, 'o> {
        Arg::input::<T>(value)
    }
}

impl<'i, 'o, T: Element> Accepts<'i, 'o, &T> for kind::Number<T> {
    fn accept(value: &T) -> Arg<'i, 'o> {
        Arg::input::<T>(*value)
    }
}

impl<'i, 'o, T, A: Input<'i, T>> Accepts<'i, 'o, A> for kind::Read<T> {
    const RANK: Option<usize> = A::RANK;

    fn accept(value: A) -> Arg<'i, 'o> {
        Arg::input(value)
    }
}

impl<'i, 'o, T, A: InOut<'o, T>> Accepts<'i, 'o, A> for kind::Write<T> {
    const RANK: Option<usize> = A::RANK;

    fn accept(place: A) -> Arg<'i, 'o> {
        Arg::inout(place)
    }
}

impl<'i, 'o, T: Data> Accepts<'i, 'o, &'o mut T> for kind::Replace<T> {
    fn accept(place: &'o mut T) -> Arg<'i, 'o> {
        T::One::place(place)
    }
}

impl<'i, 'o, T: Serialize> Accepts<'i, 'o, T> for kind::Encoded<T> {
    fn accept(value: T) -> Arg<'i, 'o> {
        Arg::encoded(encode(&value))
    }
}

impl<'i, 'o, T: Serialize> Accepts<'i, 'o, &T> for kind::Encoded<T> {
    fn accept(value: &T) -> Arg<'i, 'o> {
        Arg::encoded(encode(value))
    }
}

impl<'i, 'o, T: Serialize, A: AsRef<[T]>> Accepts<'i, 'o, A> for kind::EncodedSlice<Vec<T>> {
    fn accept(values: A) -> Arg<'i, 'o> {
        Arg::encoded(encode(values.as_ref()))
    }
}

impl<'i, 'o, T: Portable, S> Accepts<'i, 'o, &'o mut S> for kind::WriteEncoded<Vec<T>>
where
    S: AsMut<[T]> + ?Sized,
{
    fn accept(place: &'o mut S) -> Arg<'i, 'o> {
        let place = place.as_mut();
        Arg::encoded(encode(place)).with_store(|new| {
            let mut new: Vec<T> = Encoded::decode(new)?;
            let (room, count) = (place.len(), new.len());
            if room != count {
                let why = format!("there is room for {room} elements, but {count} came");
                return Err(Error::argument(why));
            }
            place.swap_with_slice(&mut new);
            Ok(())
        })
    }
}

impl<'i, 'o, A: AsRef<std::path::Path>> Accepts<'i, 'o, A> for kind::Path {
    fn accept(path: A) -> Arg<'i, 'o> {
        Arg::encoded(encode(path.as_ref()))
    }
}
