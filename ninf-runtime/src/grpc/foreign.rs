//! What `libninf` needs beyond the public functions. It may change in any release.

use std::path::{Path, PathBuf};

use ninf_model::{Number, Order};

pub use super::attributes::SessionAttributes;
pub use super::directory::ClientOptions;
pub use super::farm::farm;
pub use super::info::{
    Status, Summary, forget_session, last_session, session_summary, set_history,
};
pub use super::worker::{
    Key, Kind, check_ready, destruct, handle_of, launch, launch_pool, of_session,
};

use super::calls::{Manner, begin};
use super::{Error, ErrorCode, HandleAttributes, Result, SessionId, state, worker};
use crate::client::ticket::Draft;
use crate::data::{Repr, Scalar};
use crate::{Arg, ErrorKind, Routine, Site, Value};

/// An error with this code.
pub fn error(code: ErrorCode, message: impl Into<String>) -> Error {
    Error::new(code, message)
}

/// As the cause of a session that has failed with this.
pub fn cause(error: crate::Error) -> Error {
    Error::cause(error)
}

/// Whether it says that a worker could not be started.
pub fn is_launch(error: &Error) -> bool {
    error.is_launch
}

/// As `grpc_initialize`, in a program that cannot be run again: `command` finds the `ninf` command.
pub fn initialize(file: Option<&Path>, command: fn() -> Option<PathBuf>) -> Result<ClientOptions> {
    crate::advice::set_language(crate::advice::Language::C);
    state::initialize(file, || crate::client::init_hosted(command))?;
    state::with(|state| Ok(state.directory.options.clone()))
}

/// Whether errors are to be printed, by the configuration's `loglevel` or else by `$NG_LOG_LEVEL`.
pub fn logs_errors() -> bool {
    let configured = state::with(|state| Ok(state.directory.options.logs_errors));
    configured.unwrap_or_else(|_| crate::config::ninfg::logs_errors(None))
}

/// As `grpc_finalize`, and ends the library's threads too.
pub fn finalize() -> Result<()> {
    super::grpc_finalize()?;
    crate::client::supervisor::stop();
    Ok(())
}

/// The attributes in effect for a handle.
pub fn attributes(handle: Key) -> Result<HandleAttributes> {
    Ok(worker::find(handle)?.entry.attributes.clone())
}

/// The site behind a server's name, for reaching its files.
pub fn site(server: &str) -> crate::Result<Site> {
    let found = state::with(|state| state.directory.for_files(server));
    found.map_err(|error| crate::Error::new(ErrorKind::Config, error.message()))
}

/// A call, before its arguments are known.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Where it runs.
    pub handle: Key,
    /// `None` for the handle's function.
    pub method: Option<&'a str>,
    /// Laid over the handle's.
    pub attributes: SessionAttributes,
    /// Whether it runs again on a new worker when its own is lost.
    pub is_repeatable: bool,
}

/// A call's callbacks.
pub trait Callbacks: Send + 'static {
    /// Runs the one at `position` among the parameters.
    fn run(&mut self, position: usize, values: &mut [Value]) -> Result<(), String>;
}

/// A call's arguments and callbacks, or why they are unusable.
pub type Packed<C> = Result<(Vec<Arg<'static, 'static>>, C), Refusal>;

/// Why arguments are unusable. Text alone has the code [`ErrorCode::Other`].
pub struct Refusal(pub ErrorCode, pub String);

impl From<String> for Refusal {
    fn from(why: String) -> Self {
        Self(ErrorCode::Other, why)
    }
}

impl Request<'_> {
    /// Makes the call, with the arguments that `pack` reads by its signature.
    pub fn call<C: Callbacks>(self, pack: impl FnOnce(&Routine) -> Packed<C>) -> Result<()> {
        let mut kept = None;
        let claim = begin(self, Manner::Blocking, |draft| {
            kept = Some(fill(draft, pack)?);
            Ok(None)
        })?;
        let mut callbacks = |position, values: &mut [Value]| match &mut kept {
            Some(callbacks) => run(callbacks, position, values),
            None => Ok(()),
        };
        claim.finish(&mut callbacks).map(drop)
    }

    /// Starts it, and returns when the transfer mode says.
    pub fn start<C: Callbacks>(
        self,
        pack: impl FnOnce(&Routine) -> Packed<C>,
    ) -> Result<SessionId> {
        let claim = begin(self, Manner::Configured, |draft| {
            let mut callbacks = fill(draft, pack)?;
            Ok(crate::client::callback::answerer(
                &draft.routine,
                move |position, values| run(&mut callbacks, position, values),
            ))
        })?;
        Ok(claim.park()?.0)
    }
}

fn fill<C>(draft: &mut Draft<'_, '_>, pack: impl FnOnce(&Routine) -> Packed<C>) -> Result<C> {
    let routine = &draft.routine;
    let (args, callbacks) = pack(routine).map_err(|why| refusal(routine, why))?;
    (draft.routine, draft.args) = (routine.clone().for_flat_memory(), args);
    Ok(callbacks)
}

pub(super) fn refusal(routine: &Routine, why: impl Into<Refusal>) -> Error {
    let Refusal(code, why) = why.into();
    Error::new(code, format!("{routine}: {why}"))
}

pub(super) fn run(
    callbacks: &mut impl Callbacks,
    position: usize,
    values: &mut [Value],
) -> crate::Result<()> {
    let ran = callbacks.run(position, values);
    ran.map_err(|why| crate::Error::new(ErrorKind::Callback, why))
}

/// An OUT or INOUT argument whose new value goes to `store` as the call is collected.
pub fn stored(value: Value, store: impl FnOnce(Value) + Send + 'static) -> Arg<'static, 'static> {
    Arg::stored(value, |value| {
        store(value);
        Ok(())
    })
}

/// One number, from its bytes.
pub fn scalar(number: Number, bytes: &[u8]) -> Value {
    Value(Repr::Scalar(Scalar::from_bytes(number, bytes)))
}

/// An array of zeros.
pub fn zeros(number: Number, count: usize) -> crate::Result<Value> {
    Value::zeroed(number, vec![count], Order::RowMajor)
}

/// The bytes of a value's numbers.
pub fn bytes_of(value: &mut Value) -> &mut [u8] {
    value.bytes_mut()
}
