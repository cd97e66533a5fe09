//! The process-wide state, from `grpc_initialize` to `grpc_finalize`.
//!
//! Its lock is held only to look things up: never during a wait, and never while the user's code
//! runs or is dropped. It comes before a session's lock, and that before a connection's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::directory::Directory;
use super::session::Session;
use super::table::Table;
use super::worker::{HandleId, Worker};
use super::{Error, ErrorCode, Result};
use crate::os::parting;
use crate::{Client, Timeouts, lock};

/// How long `grpc_finalize` lets a cancelled routine go on. Programs expect it to be prompt.
const FINAL_GRACE: Duration = Duration::from_millis(250);

static STATE: Mutex<Option<State>> = Mutex::new(None);

pub(super) struct State {
    pub sessions: Table,
    pub workers: BTreeMap<HandleId, Arc<Worker>>,
    pub directory: Directory,
}

impl State {
    pub fn worker(&self, key: HandleId) -> Result<Arc<Worker>> {
        let invalid = || key.invalid("has been destructed, singly or by `grpc_finalize`");
        self.workers.get(&key).cloned().ok_or_else(invalid)
    }
}

pub(super) fn with<T>(act: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
    act(lock(&STATE).as_mut().ok_or_else(not_initialized)?)
}

/// Starts GridRPC. Call it first in `main` or in a test: as with [`init`](crate::init), workers
/// take over here, so whatever comes before it runs in them too.
///
/// `config_file` is a client configuration of Ninf-G's. With `None` it is `$NG_CONFIG_FILE` or
/// `~/.ngconf`, if there is one.
pub fn grpc_initialize(config_file: Option<&Path>) -> Result<()> {
    initialize(config_file, crate::init)
}

pub(super) fn initialize(
    config_file: Option<&Path>,
    init: impl FnOnce() -> crate::Result<Client>,
) -> Result<()> {
    let vacant = |state: &Option<State>| match state {
        None => Ok(()),
        Some(_) => Err(Error::new(
            ErrorCode::AlreadyInitialized,
            "GridRPC is already initialized; call `grpc_finalize` before starting again",
        )),
    };
    vacant(&lock(&STATE))?;
    // The lock is not held, since a worker never leaves `init` and may be a client itself.
    let directory = Directory::open(init()?, config_file)?;
    let mut state = lock(&STATE);
    vacant(&state)?;
    static HOOK: std::sync::Once = std::sync::Once::new();
    HOOK.call_once(|| parting::at_exit(report_at_exit));
    let mut sessions = Table::default();
    sessions.set_limit(directory.options.history);
    *state = Some(State {
        sessions,
        workers: BTreeMap::new(),
        directory,
    });
    Ok(())
}

/// Cancels all sessions, destructs all handles, and waits until their workers have gone.
/// A routine that ignores its cancellation is killed after a quarter of a second.
pub fn grpc_finalize() -> Result<()> {
    let state = lock(&STATE).take().ok_or_else(not_initialized)?;
    report_unwaited("`grpc_finalize`", state.sessions.all_live());
    // Calls on other threads hold their handles, so dropping ours would not end them.
    for worker in state.workers.values() {
        worker.set_timeouts(Timeouts::new().grace(FINAL_GRACE));
        worker.start_closing(true);
    }
    for worker in state.workers.values() {
        // A finaliser's fault is for a destruct to report: GridRPC must end whatever happens.
        let _ = worker.close();
        worker.release_output();
    }
    Ok(())
}

fn report_at_exit() {
    let state = STATE.try_lock().ok();
    let sessions = state.as_ref().and_then(|it| Some(&it.as_ref()?.sessions));
    sessions.inspect(|it| report_unwaited("the program's end", it.all_live()));
}

/// Says what `event` does to asynchronous calls that the program has neither waited for nor
/// cancelled. The standard has no error for that.
pub(super) fn report_unwaited<'a>(event: &str, sessions: impl Iterator<Item = &'a Arc<Session>>) {
    let (mut unfinished, mut failure) = (0, None);
    for progress in sessions.filter(|it| it.is_parked()).map(|it| it.progress()) {
        match progress.cause {
            Some(cause) if cause.code() == ErrorCode::Canceled => {}
            Some(cause) => failure = failure.or(Some(cause)),
            None => unfinished += usize::from(!progress.has_ended),
        }
    }
    if let Some(cause) = failure {
        parting::say(format_args!(
            "a call failed, and nothing waited for it: {cause}"
        ));
    }
    if unfinished > 0 {
        let calls = parting::count(unfinished, "unfinished call");
        parting::say(format_args!(
            "{event} dropped {calls}; first call `grpc_wait_all` or `grpc_cancel_all`"
        ));
    }
}

/// Reads a further client configuration, for the handles that are made from now on.
pub fn grpc_config_file_read(config_file: Option<&Path>) -> Result<()> {
    with(|state| state.directory.read_more(config_file))
}

/// From now on, handles for the entries of `module` run the server executable at `path`, instead
/// of this program, on sites without an `executable` or a build of their own. It lasts until [`grpc_finalize`].
pub fn grpc_set_program(module: &str, path: impl Into<PathBuf>) -> Result<()> {
    let path = path.into();
    with(|state| {
        if module.contains('/') {
            let message = format!("`{module}` is not a module; give only the part before the `/`");
            return Err(Error::new(ErrorCode::Other, message));
        }
        state.directory.programs.insert(module.to_owned(), path);
        Ok(())
    })
}

fn not_initialized() -> Error {
    Error::new(
        ErrorCode::NotInitialized,
        "GridRPC is not initialized; call `grpc_initialize` first",
    )
}
