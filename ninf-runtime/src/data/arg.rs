//! What a caller gives for one parameter.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use super::{Buffer, InOut, Input, LoanToken, Value, View};
use crate::{Error, Result};

/// One argument of a dynamic call. It borrows inputs for `'i` and buffers to write for `'o`.
pub struct Arg<'i, 'o> {
    pub(crate) data: Data,
    pub(crate) store: Option<Store<'o>>,
    borrows: PhantomData<(&'i [u8], &'o mut [u8])>,
}

pub(crate) enum Data {
    Value(Value),
    /// The caller's array, or one in a buffer that the argument owns.
    View(View, Option<Buffer>),
    Handle(HandleArg),
    /// The argument could not be encoded. A stub cannot fail, so the call does.
    Failed(Error),
}

/// A data handle as an argument.
pub(crate) struct HandleArg {
    /// Only the layer that has data handles knows this value's type.
    pub state: Arc<dyn Any + Send + Sync>,
    pub is_mutable: bool,
}

impl Data {
    /// How many dimensions it has, if it is numbers in this process.
    pub fn rank(&self) -> Option<usize> {
        match self {
            Self::Value(value) => value.numbers().map(|_| value.shape().len()),
            Self::View(view, _) => Some(view.shape().len()),
            Self::Handle(_) | Self::Failed(_) => None,
        }
    }
}

/// Writes back an INOUT value, or gets an empty one if it was received in place.
pub(crate) type Store<'o> = Box<dyn FnOnce(Value) -> Result<()> + Send + 'o>;

impl<'i, 'o> Arg<'i, 'o> {
    /// For an IN parameter, or a `filename` in any mode. A scalar may be of any type that holds
    /// its value exactly. `&str` can be text or a path, so say which: `Arg::input::<String>("a")`.
    pub fn input<T>(value: impl Input<'i, T>) -> Self {
        value.into_arg()
    }

    /// For an INOUT parameter, or an OUT parameter that should be written into `place`.
    pub fn inout<T>(place: impl InOut<'o, T>) -> Self {
        place.into_arg()
    }

    /// For an OUT parameter that should be returned, a WORK parameter or a callback.
    pub fn none() -> Self {
        Value::default().into()
    }

    /// Its value, with a copy of any array that it borrows.
    pub fn into_value(mut self) -> Result<Value> {
        let loan = LoanToken::issue(std::slice::from_mut(&mut self));
        match self.data {
            Data::View(view, owner) => view.into_value(owner, &loan),
            Data::Value(value) => Ok(value),
            Data::Failed(error) => Err(error),
            Data::Handle(_) => Err(Error::argument("a data handle must be fetched first")),
        }
    }

    pub(crate) fn new(data: Data) -> Self {
        Self {
            data,
            store: None,
            borrows: PhantomData,
        }
    }

    /// The view's memory must be borrowed for `'o` if it is writable, and otherwise for `'i`.
    pub(super) fn borrowed(view: View) -> Self {
        Self::new(Data::View(view, None))
    }

    /// For an OUT or INOUT parameter, whose new value goes to `store` as the call is collected.
    pub fn stored(value: Value, store: impl FnOnce(Value) -> Result<()> + Send + 'o) -> Self {
        Self::from(value).with_store(store)
    }

    pub(crate) fn with_store(self, store: impl FnOnce(Value) -> Result<()> + Send + 'o) -> Self {
        Self {
            store: Some(Box::new(store)),
            ..self
        }
    }

    pub(crate) fn encoded(value: Result<Value>) -> Self {
        Self::new(value.map_or_else(Data::Failed, Data::Value))
    }
}

/// For an IN parameter, or an INOUT one whose new value should be returned.
impl From<Value> for Arg<'_, '_> {
    fn from(value: Value) -> Self {
        Self::new(Data::Value(value))
    }
}

impl std::fmt::Debug for Arg<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Arg").finish_non_exhaustive()
    }
}
