//! What a routine or a callback returns: a value, or a `Result` of one.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::slice::IterMut;

use ninf_model::{Shape, Type};
use serde::{Deserialize, Serialize};

use super::{Data, Serde};
use crate::{Result, Value};

/// The type of a routine's or a callback's result.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the result of a remote routine or of its callback",
    label = "unsupported result",
    note = "the value must be owned, not a view: numbers, `String`, `Vec`, ndarray arrays, tuples, `ControlFlow`, or a `Result` of one",
    note = "for your own type, add `#[derive(Serialize, Deserialize, ninf_runtime::Data)]`; wrap another crate's in `ninf_runtime::Serde`"
)]
pub trait Returned {
    /// What the caller gets.
    type Ok: Outputs;
    /// The routine's own error.
    type Err;

    /// Takes it apart.
    fn into_result(self) -> std::result::Result<Self::Ok, Self::Err>;
    /// Puts it together again.
    fn from_result(result: std::result::Result<Self::Ok, Self::Err>) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Outputs> Returned for T {
    type Ok = T;
    type Err = Infallible;

    fn into_result(self) -> std::result::Result<T, Infallible> {
        Ok(self)
    }

    fn from_result(Ok(value): std::result::Result<T, Infallible>) -> T {
        value
    }
}

#[diagnostic::do_not_recommend]
impl<T: Outputs, E> Returned for std::result::Result<T, E> {
    type Ok = T;
    type Err = E;

    fn into_result(self) -> Self {
        self
    }

    fn from_result(result: Self) -> Self {
        result
    }
}

/// A result as OUT values.
pub trait Outputs: Sized + 'static {
    /// How many there are.
    const COUNT: usize;

    /// Appends their types.
    fn describe(types: &mut Vec<(Type, Shape)>);
    /// Stores the result in them.
    fn put(self, values: &mut IterMut<'_, Value>) -> Result<()>;
    /// Rebuilds the result from them.
    fn take(values: &mut IterMut<'_, Value>) -> Result<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Data> Outputs for T {
    const COUNT: usize = T::RESULTS;

    fn describe(types: &mut Vec<(Type, Shape)>) {
        T::describe_results(types);
    }

    fn put(self, values: &mut IterMut<'_, Value>) -> Result<()> {
        self.put_results(values)
    }

    fn take(values: &mut IterMut<'_, Value>) -> Result<Self> {
        T::take_results(values)
    }
}

/// Serde has no form for `ControlFlow` itself.
#[derive(Serialize, Deserialize)]
enum Flow<B, C> {
    Continue(C),
    Break(B),
}

#[diagnostic::do_not_recommend]
impl<B: Data, C: Data> Outputs for ControlFlow<B, C> {
    const COUNT: usize = 1;

    fn describe(types: &mut Vec<(Type, Shape)>) {
        Serde::<Flow<B, C>>::describe_results(types);
    }

    fn put(self, values: &mut IterMut<'_, Value>) -> Result<()> {
        Serde(match self {
            Self::Continue(value) => Flow::Continue(value),
            Self::Break(value) => Flow::Break(value),
        })
        .put_results(values)
    }

    fn take(values: &mut IterMut<'_, Value>) -> Result<Self> {
        Ok(match Serde::take_results(values)?.0 {
            Flow::Continue(value) => Self::Continue(value),
            Flow::Break(value) => Self::Break(value),
        })
    }
}

/// The result of a constructor of `T`.
#[diagnostic::on_unimplemented(
    message = "a function without `self` must be a constructor, but this one returns `{Self}`",
    label = "expected `Self`, or a `Result` of it",
    note = "take `&self` to make it a method, or move it to an `impl` block without `#[ninf_remote]`"
)]
pub trait Constructs<T> {
    /// What is left for the caller once the object stays on the worker.
    type Rest: Returned<Ok = ()>;

    /// Hands the object to `keep`.
    fn keep(self, keep: impl FnOnce(T)) -> Self::Rest;
}

#[diagnostic::do_not_recommend]
impl<T> Constructs<T> for T {
    type Rest = ();

    fn keep(self, keep: impl FnOnce(T)) {
        keep(self);
    }
}

#[diagnostic::do_not_recommend]
impl<T, E> Constructs<T> for std::result::Result<T, E> {
    type Rest = std::result::Result<(), E>;

    fn keep(self, keep: impl FnOnce(T)) -> Self::Rest {
        self.map(keep)
    }
}
