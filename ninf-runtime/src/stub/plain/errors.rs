//! How the error of a routine or a callback travels.
//!
//! Every error travels as the texts of its chain of causes. One with `Serialize` and `Deserialize`
//! also travels as itself. What an error type can do is asked where that type is known, in the
//! macro's output: an inherent item of [`Probe`] wins over the trait's, if its bounds hold.
//!
//! The bytes are the length of a text, that text, the error in CBOR, and the chain in CBOR. The text
//! joins the whole chain, for callers in other languages. A journal may hold bytes with no chain.
#![allow(missing_docs)]

use std::convert::Infallible;
use std::error::Error as StdError;
use std::marker::PhantomData;
use std::ops::Deref;
use std::{fmt, io};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::encoding::{from_bytes, to_bytes};
use crate::error::AsSource;
use crate::marshal::split_raised;
use crate::worker::Fault;
use crate::{Error, ErrorKind, Result};

/// A chain is cut here, in case it is a circle.
const MOST_CAUSES: usize = 64;

pub struct Probe<E>(PhantomData<E>);

impl<E: Serialize + DeserializeOwned> Probe<E> {
    pub const NINF_IS_TYPED: bool = true;
}

impl<E: StdError + 'static> Probe<E> {
    pub const NINF_AS_SOURCE: Option<AsSource<E>> = Some(|error| error);
}

impl<E: From<Error>> Probe<E> {
    pub const NINF_FROM_ERROR: Option<fn(Error) -> E> = Some(E::from);
}

impl<E: From<io::Error>> Probe<E> {
    pub const NINF_FROM_IO: Option<fn(io::Error) -> E> = Some(E::from);
}

/// The ways to make an `E` of a callback's error.
pub type Makers<E> = (Option<fn(Error) -> E>, Option<fn(io::Error) -> E>);

/// What [`Probe`] answers for a type that lacks the bounds. The names keep clear of users' traits.
pub trait Lacks<E> {
    const NINF_IS_TYPED: bool = false;
    const NINF_AS_SOURCE: Option<AsSource<E>> = None;
    const NINF_FROM_ERROR: Option<fn(Error) -> E> = None;
    const NINF_FROM_IO: Option<fn(io::Error) -> E> = None;
}

impl<E> Lacks<E> for Probe<E> {}

/// Stands for the error type `E`, and says whether that travels as itself.
pub struct Carrier<const IS_TYPED: bool, E>(PhantomData<E>);

pub trait Carries<E> {
    /// The caller's [`Error::routine`].
    type Typed;

    fn encode(error: &E) -> Result<Vec<u8>>;
    fn decode(bytes: &[u8]) -> Result<Option<Self::Typed>>;
    fn into_own(typed: Self::Typed) -> E;
}

impl<E: Serialize + DeserializeOwned> Carries<E> for Carrier<true, E> {
    type Typed = E;

    fn encode(error: &E) -> Result<Vec<u8>> {
        to_bytes(error)
    }

    fn decode(bytes: &[u8]) -> Result<Option<E>> {
        from_bytes(bytes).map(Some)
    }

    fn into_own(typed: E) -> E {
        typed
    }
}

impl<E> Carries<E> for Carrier<false, E> {
    type Typed = Infallible;

    fn encode(_: &E) -> Result<Vec<u8>> {
        to_bytes(&())
    }

    fn decode(_: &[u8]) -> Result<Option<Infallible>> {
        Ok(None)
    }

    fn into_own(typed: Infallible) -> E {
        match typed {}
    }
}

/// One error of a chain.
#[derive(Serialize, Deserialize)]
pub struct Link {
    text: String,
    /// An `io::Error` has its kind's name, and perhaps the system's number for it.
    io: Option<(String, Option<i32>)>,
}

/// Encodes an error whose `chain` starts with its own text.
pub(super) fn encode<C: Carries<E>, E>(error: &E, chain: Vec<Link>) -> Fault {
    let text = Vec::from_iter(chain.iter().map(|it| &*it.text)).join(": ");
    match C::encode(error).and_then(|typed| Ok((typed, to_bytes(&chain)?))) {
        Ok((typed, chain)) => {
            Fault::Raised([&text.len().to_le_bytes(), text.as_bytes(), &typed, &chain].concat())
        }
        Err(unsent) => unsent.within(text).into(),
    }
}

/// Splits what [`encode`] made into a chain that is not empty, and the error's own bytes.
fn split(bytes: &[u8]) -> (Vec<Link>, &[u8]) {
    let (text, typed) = split_raised(bytes);
    let mut rest = typed;
    let skipped = ciborium::from_reader::<IgnoredAny, _>(&mut rest).ok();
    let chain = skipped.and_then(|_| from_bytes::<Vec<Link>>(rest).ok());
    let chain = chain.filter(|it| (1..=MOST_CAUSES).contains(&it.len()));
    (chain.unwrap_or_else(|| Link::only(text)), typed)
}

/// A routine's error, as its caller gets it.
pub fn raise<C: Carries<E>, E>(
    bytes: &[u8],
    as_source: Option<AsSource<C::Typed>>,
) -> Error<C::Typed> {
    let (chain, typed) = split(bytes);
    let (text, io_kind) = (&chain[0].text, chain[0].io_kind());
    let (message, typed) = match C::decode(typed) {
        Ok(typed) => (format!("the routine failed: {text}"), typed),
        Err(why) => (format!("the routine failed: {text} ({why})"), None),
    };
    let error = Error::new(ErrorKind::Routine, message).with_io_kind(io_kind);
    let error = error.with_source(rebuild(&chain).map(Into::into));
    error.widen().with_routine(typed, as_source)
}

/// A callback's error, as the routine gets it. It fails if no `E` can be made of it.
pub(super) fn recover<C: Carries<E>, E>(
    bytes: &[u8],
    (from_error, from_io): Makers<E>,
) -> Result<E> {
    let (chain, typed) = split(bytes);
    if let Some(typed) = C::decode(typed)? {
        return Ok(C::into_own(typed));
    }
    if let (Some(convert), Some(Ok(error))) = (from_io, rebuild(&chain).map(|it| it.downcast())) {
        return Ok(convert(*error));
    }
    let error = Error::new(ErrorKind::Callback, &chain[0].text).with_io_kind(chain[0].io_kind());
    let error = error.with_source(rebuild(&chain[1..]).map(Into::into));
    match from_error {
        Some(convert) => Ok(convert(error)),
        None => Err(Error::new(
            ErrorKind::Callback,
            format!("a callback failed: {error:#}"),
        )),
    }
}

type Boxed = Box<dyn StdError + Send + Sync>;

/// Stands for an error of another process.
#[derive(Debug)]
struct Remote(String, Option<Boxed>);

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl StdError for Remote {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.1.as_deref()?)
    }
}

/// An `io::Error` of the chain is one again, so that it can be downcast.
fn rebuild(chain: &[Link]) -> Option<Boxed> {
    chain.iter().rev().fold(None, |source, link| {
        let remote = Remote(link.text.clone(), source);
        Some(match (&link.io, link.io_kind()) {
            (Some((_, Some(code))), _) => io::Error::from_raw_os_error(*code).into(),
            (_, Some(kind)) => io::Error::new(kind, remote).into(),
            _ => remote.into(),
        })
    })
}

impl Link {
    fn only(text: impl Into<String>) -> Vec<Self> {
        let text = text.into();
        vec![Self { text, io: None }]
    }

    fn chain(error: &(dyn StdError + 'static)) -> Vec<Self> {
        let link = |error: &(dyn StdError + 'static)| Self {
            text: error.to_string(),
            io: (error.downcast_ref::<io::Error>())
                .map(|it| (format!("{:?}", it.kind()), it.raw_os_error())),
        };
        let errors = std::iter::successors(Some(error), |&it| it.source());
        errors.take(MOST_CAUSES).map(link).collect()
    }

    /// The kinds have no list, but most belong to one of the system's numbers.
    fn io_kind(&self) -> Option<io::ErrorKind> {
        use io::ErrorKind::{InvalidData, Other, UnexpectedEof, WriteZero};
        let (name, _) = self.io.as_ref()?;
        let of_system = (1..200).map(|code| io::Error::from_raw_os_error(code).kind());
        let mut kinds = of_system.chain([InvalidData, UnexpectedEof, WriteZero]);
        Some(
            kinds
                .find(|kind| format!("{kind:?}") == *name)
                .unwrap_or(Other),
        )
    }
}

/// What `Box<dyn Error>` and anyhow's error dereference to.
pub trait DynError {
    fn as_dyn(&self) -> &(dyn StdError + 'static);
}

macro_rules! dyn_errors {
    ($($ty:ty),*) => {$(
        impl DynError for $ty {
            fn as_dyn(&self) -> &(dyn StdError + 'static) {
                self
            }
        }
    )*};
}

dyn_errors!(
    dyn StdError,
    dyn StdError + Send,
    dyn StdError + Send + Sync
);

/// `(&&&&&Show(error)).__ninf_chain()` uses the first of these traits that the error's type allows.
pub struct Show<'a, E>(pub &'a E);

macro_rules! ways {
    ($($name:ident for $receiver:ty where [$($bound:tt)*] |$error:pat_param| $chain:expr;)*) => {$(
        pub trait $name {
            fn __ninf_chain(&self) -> Vec<Link>;
        }

        impl<E> $name for $receiver where $($bound)* {
            fn __ninf_chain(&self) -> Vec<Link> {
                let $error = self.0;
                $chain
            }
        }
    )*};
}

ways! {
    ByError for &&&&Show<'_, E> where [E: StdError + 'static] |error| Link::chain(error);
    ByBox for &&&Show<'_, E> where [E: Deref<Target: DynError>] |error| Link::chain(error.as_dyn());
    ByDisplay for &&Show<'_, E> where [E: fmt::Display] |error| Link::only(error.to_string());
    ByDebug for &Show<'_, E> where [E: fmt::Debug] |error| Link::only(format!("{error:?}"));
    ByName for Show<'_, E> where [] |_| Link::only(format!("a `{}`", std::any::type_name::<E>()));
}

/// A function that gives the chain of an error, whose type must be known where this stands.
#[doc(hidden)]
#[macro_export]
macro_rules! __ninf_chain {
    () => {
        |error| {
            use $crate::__private::plain::errors::{
                ByBox as _, ByDebug as _, ByDisplay as _, ByError as _, ByName as _,
            };
            (&&&&&$crate::__private::plain::errors::Show(error)).__ninf_chain()
        }
    };
}
