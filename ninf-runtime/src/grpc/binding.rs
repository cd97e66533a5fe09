//! What a binding of GridRPC for another language needs, as `libninf` is one for C and Fortran.
//!
//! It has handles of either kind as plain numbers, calls whose arguments are read once the
//! signature is known, and Ninf-G's session information.

use std::path::{Path, PathBuf};

pub use super::attributes::SessionAttributes;
use super::calls::{Manner, begin};
pub use super::directory::ClientOptions;
pub use super::info::{
    Facts, Status, Summary, forget_session, last_session, session_summary, set_history,
};
pub use super::worker::{HandleId, HandleKind};
use super::{Result, SessionId, state};
use crate::client::worker_call::Draft;
use crate::embed::{self, Language};
use crate::{Arg, ErrorKind, Routine, Site, Value};

/// As [`grpc_initialize`](super::grpc_initialize), in a program that cannot be run again.
/// `command` is as for [`embed::init`].
pub fn initialize(file: Option<&Path>, command: fn() -> Option<PathBuf>) -> Result<ClientOptions> {
    state::initialize(file, || embed::init(Language::C, command))?;
    state::with(|state| Ok(state.directory.options.clone()))
}

/// As [`grpc_finalize`](super::grpc_finalize), and ends the library's threads too.
pub fn finalize() -> Result<()> {
    super::grpc_finalize()?;
    crate::client::supervisor::stop();
    Ok(())
}

/// Whether errors are to be printed, by the configuration's `loglevel` or else by `$NG_LOG_LEVEL`.
pub fn logs_errors() -> bool {
    let configured = state::with(|state| Ok(state.directory.options.logs_errors));
    configured.unwrap_or_else(|_| crate::config::ninfg::logs_errors(None))
}

/// The site behind a server's name, for reaching its files.
pub fn site(server: &str) -> crate::Result<Site> {
    let found = state::with(|state| state.directory.for_files(server));
    found.map_err(|error| crate::Error::new(ErrorKind::Config, error.message()))
}

/// A call, before its arguments are known.
///
/// Its `pack` is given the signature, and gives the arguments with a closure for the callbacks,
/// as for [`Routine::remote_with`]. Arrays are [flat memory](Routine::for_flat_memory).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// Where it runs.
    pub handle: HandleId,
    /// The object's method, or `None` for the handle's function.
    pub method: Option<&'a str>,
    /// These are laid over the handle's.
    pub attributes: SessionAttributes,
    /// Whether it runs again on a new worker when its own is lost.
    pub is_repeatable: bool,
}

type Args = Vec<Arg<'static, 'static>>;

impl Request<'_> {
    /// A call of the handle's function, with the handle's attributes.
    pub fn new(handle: HandleId) -> Self {
        Self {
            handle,
            method: None,
            attributes: SessionAttributes::default(),
            is_repeatable: false,
        }
    }

    /// Makes the call and waits for it.
    pub fn call<C>(self, pack: impl FnOnce(&Routine) -> Result<(Args, C)>) -> Result<()>
    where
        C: FnMut(usize, &mut [Value]) -> crate::Result<()>,
    {
        let mut kept = None;
        let guard = begin(self, Manner::Blocking, |draft| {
            kept = Some(fill(draft, pack)?);
            Ok(None)
        })?;
        let mut callbacks = kept.expect("a call that has begun has been packed");
        guard.finish(&mut callbacks).map(drop)
    }

    /// Starts the call, and returns when its [`Transfer`](super::Transfer) mode says.
    pub fn start<C>(self, pack: impl FnOnce(&Routine) -> Result<(Args, C)>) -> Result<SessionId>
    where
        C: FnMut(usize, &mut [Value]) -> crate::Result<()> + Send + 'static,
    {
        let guard = begin(self, Manner::Configured, |draft| {
            let callbacks = fill(draft, pack)?;
            Ok(crate::client::callback::answerer(&draft.routine, callbacks))
        })?;
        Ok(guard.park()?.0)
    }
}

fn fill<C>(
    draft: &mut Draft<'_, '_>,
    pack: impl FnOnce(&Routine) -> Result<(Args, C)>,
) -> Result<C> {
    let (args, callbacks) = pack(&draft.routine)?;
    (draft.routine, draft.args) = (draft.routine.clone().for_flat_memory(), args);
    Ok(callbacks)
}
