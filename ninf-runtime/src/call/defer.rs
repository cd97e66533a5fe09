//! Starting a call whose results stay on its worker.

use std::convert::Infallible;
use std::vec::IntoIter;

use ninf_model::{Mode, Type};

use super::graph_journal::{Found, GraphJournal};
use crate::client::worker_call::{Draft, blame};
use crate::data::Data;
use crate::marshal::Signature;
use crate::stub::plain;
use crate::{Arg, Call, DataHandle, Error, Handle, Result, Traffic, Value};

/// A call's result, which [`Call::defer`] gives as [`DataHandle`]s. It is not for other crates
/// to implement.
///
/// | The result | Its handles |
/// |---|---|
/// | a number `T`, or a `Vec` or ndarray array of them | `DataHandle<T>` |
/// | `String` or `Vec<String>` | `DataHandle<String>` |
/// | any other type `T` | `DataHandle<T>`; [`cast`](DataHandle::cast) an IDL routine's strings to `String` |
/// | a tuple | a tuple of those |
/// | the `Vec<Value>` of a dynamic call | an `Option<DataHandle<Value>>` for each parameter |
pub trait Deferrable {
    /// See the table.
    type Handles: Gather;
}

/// Builds a result from a call's new handles, which come in one slot for each parameter.
pub trait Gather {
    fn gather(handles: &mut IntoIter<Option<DataHandle<Value>>>) -> Self;
}

impl<T: plain::Data> Deferrable for T {
    type Handles = T::Kept;
}

impl Deferrable for Vec<Value> {
    type Handles = Vec<Option<DataHandle<Value>>>;
}

impl<T> Gather for DataHandle<T> {
    fn gather(handles: &mut IntoIter<Option<DataHandle<Value>>>) -> Self {
        Self::typed(handles.flatten().next())
    }
}

impl Gather for Vec<Option<DataHandle<Value>>> {
    fn gather(handles: &mut IntoIter<Option<DataHandle<Value>>>) -> Self {
        handles.collect()
    }
}

macro_rules! tuples {
    () => {
        impl Gather for () {
            fn gather(_: &mut IntoIter<Option<DataHandle<Value>>>) {}
        }
    };
    ($first:ident $($rest:ident)*) => {
        impl<$first: Gather, $($rest: Gather),*> Gather for ($first, $($rest,)*) {
            fn gather(handles: &mut IntoIter<Option<DataHandle<Value>>>) -> Self {
                ($first::gather(handles), $($rest::gather(handles),)*)
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);

impl<R: Deferrable, E, C: Send + 'static> Call<'_, '_, R, E, C> {
    /// Starts the call, and gives [`DataHandle`]s to its results at once. They stay on the worker,
    /// and can be passed to other calls before they exist. INOUT arguments must be handles too.
    ///
    /// An error here means that nothing has started or changed. A later failure reaches whatever
    /// uses the results, and [`Handle::wait_deferred`] or else [`Handle::close`].
    /// Callbacks run on a thread of the library.
    pub fn defer(self) -> Result<R::Handles, Infallible> {
        let (handle, mut draft, answerer, _) = self.into_parts()?;
        let handles = keep_results(&mut draft).map_err(|error| blame(&draft.routine, error))?;
        let handle = handle.serving(draft.options.setbacks)?.0;
        let journal = handle.0.journal.get();
        let found = journal
            .map(|it| it.look_up(&handle, &mut draft))
            .transpose();
        let found = found.map_err(|error| blame(&draft.routine, error))?;
        if !matches!(found, Some(Found::Saved)) {
            (handle.engine()?).defer(&|| handle.keeper(), draft, answerer)?;
        }
        if let (Some(journal), Some(Found::Missing(call))) = (journal, found) {
            journal.save(call);
        }
        Ok(Gather::gather(&mut handles.into_iter()))
    }
}

fn keep_results(draft: &mut Draft<'_, '_>) -> Result<Vec<Option<DataHandle<Value>>>> {
    let signature = Signature::of(draft.routine.method());
    let keep = |(param, arg): (&ninf_model::Param, &mut Arg<'_, '_>)| {
        let handle = match (param.mode, &arg.data, &arg.store) {
            (Mode::In | Mode::Work, ..) | (_, Data::Handle(_), _) => return Ok(None),
            _ if param.ty == Type::File => return Ok(None),
            (_, Data::Value(value), _) if param.is_optional && value.is_none() => return Ok(None),
            (Mode::Out, Data::Value(_), None) => Ok(DataHandle::empty()),
            (_, Data::Value(_), None) => DataHandle::from_arg(std::mem::replace(arg, Arg::none())),
            _ => Err(Error::argument(
                "a deferred call cannot write to the caller's memory; pass a data handle, or `submit` it",
            )),
        };
        let handle = handle.map_err(|error| signature.blame(param, error))?;
        *arg = handle.pass(true);
        Ok(Some(handle))
    };
    signature
        .params
        .iter()
        .zip(&mut draft.args)
        .map(keep)
        .collect()
}

impl Handle {
    /// Waits until every [deferred](Call::defer) call has ended. Gives the first error that one has
    /// had since the last such wait.
    pub fn wait_deferred(&self) -> Result<()> {
        (self.started_engine()).map_or(Ok(()), |it| it.wait_deferred())?;
        self.0.journal.get().map_or(Ok(()), GraphJournal::flush)
    }

    /// As `wait_deferred` before a close, and gives only an error that the program has not had.
    pub(crate) fn finish_deferred(&self) -> Result<()> {
        let Some(engine) = self.started_engine() else {
            return Ok(());
        };
        let finished = engine.finish_deferred();
        let journal = self.0.journal.get().filter(|_| !engine.has_deferred());
        finished.and(journal.map_or(Ok(()), GraphJournal::flush))
    }

    /// Cancels the [deferred](Call::defer) calls that have not ended, so that a close need not wait.
    pub fn cancel_deferred(&self) {
        self.started_engine().inspect(|it| it.cancel_deferred());
    }

    /// The bytes of [`DataHandle`]s that have gone to, from and between its workers.
    pub fn traffic(&self) -> Traffic {
        self.started_engine()
            .map(|it| it.counters.read())
            .unwrap_or_default()
    }
}
