//! What the Python package and the `ninf` command need beyond the public functions. It may change in any release.

use std::path::{Path, PathBuf};
use std::task::Waker;

pub use crate::advice::{Language, set_language};
use crate::data::Data;
pub use crate::debugger::{debugged, waiting_process};
pub use crate::flow::refuse_size;
pub use crate::interrupt::with_interrupts;
pub use crate::os::run_in_foreground;
use crate::{Arg, Client, DataHandle, Error, ErrorKind, Handle, Result, Session, Site, Value};

/// As [`init`](crate::init), where `command` finds the `ninf` command.
pub fn client(command: fn() -> Option<PathBuf>) -> Result<Client> {
    set_language(Language::Python);
    crate::client::init_hosted(command)
}

/// An error of this kind.
pub fn error(kind: ErrorKind, message: impl Into<String>) -> Error {
    Error::new(kind, message)
}

/// The first half of [`Handle::close`]: the wait for deferred calls, and their uncollected error.
pub fn finish_deferred(handle: &Handle) -> Result<()> {
    (handle.started_engine()).map_or(Ok(()), |it| it.finish_deferred())
}

/// As [`Handle::close`], without any wait.
pub fn start_closing(handle: &Handle) {
    handle.start_closing();
}

/// Gives the handle for as long as something else keeps it.
pub fn downgrade(handle: &Handle) -> impl Fn() -> Option<Handle> + Send + Sync + use<> {
    handle.downgrade()
}

/// The same data handle. Unlike a clone, it follows `data` to its later values.
pub fn alias(data: &DataHandle<Value>) -> DataHandle<Value> {
    data.alias()
}

/// Waits until the data's type and shape are known. For a file on a site, that starts a worker.
pub fn examine(data: &DataHandle<Value>) -> Result<()> {
    data.examine()
}

/// As [`DataHandle::load`], where `site` is given the name in the reference.
pub fn load(path: &Path, site: impl FnOnce(&str) -> Result<Site>) -> Result<DataHandle<Value>> {
    DataHandle::load_with(path, site)
}

/// Whether the call has ended. If not, `waker` is woken when it does.
pub fn has_ended<R>(session: &Session<'_, R>, waker: &Waker) -> bool {
    (session.tracker()).is_none_or(|tracker| tracker.has_ended(Some(waker)))
}

/// Whether this thread is in a callback that the call must wait for.
pub fn is_nested<R>(session: &Session<'_, R>) -> bool {
    session.tracker().is_some_and(|it| it.is_nested())
}

/// Fails if this thread is in a callback that the call waits for, through other callbacks. A
/// thread that waits for the call while it [is in a callback](is_in_callback) asks every 50 ms.
pub fn check_cycle<R>(session: &Session<'_, R>) -> Result<()> {
    let Some(tracker) = session.tracker() else {
        return Ok(());
    };
    crate::client::cycle::check(tracker.blockers()).map_err(|error| error.within(tracker.routine()))
}

/// Whether this thread is running a callback.
pub fn is_in_callback() -> bool {
    crate::client::callback::is_in_callback()
}

/// An argument's value, which no longer borrows.
pub fn to_value(arg: Arg<'_, '_>) -> Result<Value> {
    match arg.data {
        Data::View(view, owner) => view.into_value(owner),
        Data::Value(value) => Ok(value),
        Data::Failed(error) => Err(error),
        Data::Handle(_) => Err(Error::argument("a data handle must be fetched first")),
    }
}
