//! Parameters such as `Option<&[f64]>`, which travel as their inner type does if they are `Some`.

use std::marker::PhantomData;

use ninf_model::{Mode, Shape, Type};

use super::Param;
use super::argument::{Accepts, kind};
use super::param::HasRank;
use crate::{Arg, Result, Value};

/// Stands for `Option<P>` where `P` borrows. An `Option` of an owned type travels through serde.
pub struct Optional<P>(PhantomData<P>);

/// The kind of argument for an optional parameter.
pub struct Maybe<K>(PhantomData<K>);

/// The kinds that can be left out. A file cannot, since its name travels even if it is OUT.
pub trait Omissible {}

impl Omissible for kind::Path {}
impl<T> Omissible for kind::Number<T> {}
impl<T> Omissible for kind::Read<T> {}
impl<T> Omissible for kind::Write<T> {}
impl<T> Omissible for kind::Replace<T> {}
impl<T> Omissible for kind::Encoded<T> {}
impl<T> Omissible for kind::EncodedSlice<T> {}
impl<T> Omissible for kind::WriteEncoded<T> {}

impl<'i, 'o, A, K: Accepts<'i, 'o, A>> Accepts<'i, 'o, Option<A>> for Maybe<K> {
    fn accept(value: Option<A>) -> Arg<'i, 'o> {
        value.map_or_else(Arg::none, K::accept)
    }
}

/// The owned value behind an optional parameter.
pub struct Held<H>(Option<H>);

impl<H: HasRank<RANK>, const RANK: usize> HasRank<RANK> for Held<H> {}

#[diagnostic::do_not_recommend]
impl<P: Param<Kind: Omissible>> Param for Optional<P> {
    const MODE: Mode = P::MODE;
    const IS_OPTIONAL: bool = true;
    type Kind = Maybe<P::Kind>;
    type Held = Held<P::Held>;
    type Staged<'h> = Option<P::Staged<'h>>;
    type Lent<'s, 'h: 's> = Option<P::Lent<'s, 'h>>;

    fn describe() -> (Type, Shape) {
        P::describe()
    }

    fn receive(value: Value) -> Result<Self::Held> {
        let given = Some(value).filter(|it| !it.is_none());
        given.map(P::receive).transpose().map(Held)
    }

    fn stage(held: &mut Self::Held) -> Self::Staged<'_> {
        held.0.as_mut().map(P::stage)
    }

    fn lend<'s, 'h: 's>(staged: &'s mut Self::Staged<'h>) -> Self::Lent<'s, 'h> {
        staged.as_mut().map(P::lend)
    }

    fn give_back(held: Self::Held) -> Result<Value> {
        held.0.map_or_else(|| Ok(Value::default()), P::give_back)
    }
}
