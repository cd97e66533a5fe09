//! Runs a client inside a program that is not written in Rust, such as an interpreter.
//!
//! Such a program cannot be run again as a worker, has signals and shutdown rules of its own, and
//! may wait for calls in its own event loop. Make its calls with [`dynamic`](crate::dynamic).

use std::path::PathBuf;
use std::task::Waker;

pub use crate::advice::{Language, set_language};
pub use crate::client::interrupt::with_interrupts;
pub use crate::config::parse_size;
use crate::pool::PoolCall;
pub use crate::worker::{NativeModule, register_native};
use crate::{Call, Client, Handle, Result, Session};

/// As [`init`](crate::init), for a program that cannot be run again. Its invoke servers are the
/// `ninf` command, which `command` finds, and its sites need a [program](crate::Site::with_program).
pub fn init(language: Language, command: fn() -> Option<PathBuf>) -> Result<Client> {
    set_language(language);
    crate::client::init_hosted(command)
}

/// Does the first step of [`Handle::close`]: waits for the deferred calls, and gives an error of
/// theirs that the program has not had.
pub fn finish_deferred(handle: &Handle) -> Result<()> {
    handle.finish_deferred()
}

/// Does the second step of [`Handle::close`] without a wait, so that many workers end side by side.
pub fn start_closing(handle: &Handle) {
    handle.start_closing();
}

/// A weak reference: the closure gives the handle for as long as something else keeps it open.
pub fn downgrade(handle: &Handle) -> impl Fn() -> Option<Handle> + Send + Sync + use<> {
    handle.downgrade()
}

/// Whether the call has ended. If not, `waker` is woken when it may have.
pub fn has_ended<R>(session: &Session<'_, R>, waker: &Waker) -> bool {
    (session.started_call()).is_none_or(|started_call| started_call.has_ended(Some(waker)))
}

/// Lets a pool send the call's large inputs without a copy, and `submit` then blocks until they
/// have left. No routine of its workers may be isolated, since such a worker can hand a call back.
pub fn lending<'i, 'o, R, E, C>(call: Call<'i, 'o, R, E, C>) -> Call<'i, 'o, R, E, C> {
    call.lending()
}

/// As [`Call::submit`], but it never waits for room, so the caller must limit what it queues.
pub fn submit_at_once<'o, R, E, C: Send + 'static>(
    call: Call<'static, 'o, R, E, C>,
) -> Result<Session<'o, R, E>, E> {
    call.submit_at_once()
}

/// Reads a pool's reply on this thread if it comes within microseconds, and returns whether the call
/// has ended. A waiting thread asks this first, since other threads are slow to wake.
pub fn poll_briefly<R>(session: &Session<'_, R>) -> bool {
    pool_call(session).is_some_and(PoolCall::poll_briefly)
}

/// Cancels a pool's call if no worker can have begun it, and returns whether that is so.
pub fn withdraw<R>(session: &Session<'_, R>) -> bool {
    pool_call(session).is_some_and(PoolCall::recall)
}

/// Whether a worker of a pool has the call now.
pub fn is_sent<R>(session: &Session<'_, R>) -> bool {
    pool_call(session).is_some_and(|it| it.watch().is_sent())
}

fn pool_call<'s, 'o, R>(session: &'s Session<'o, R>) -> Option<&'s PoolCall<'o>> {
    session.started_call()?.pooled()
}

/// For a session that a binding collects before its user asks for the result. If it fails as
/// [`Restored`](crate::ErrorKind::Restored), the object's calls fail too until the closure is called.
pub fn put_off_telling<R>(session: &mut Session<'_, R>) -> impl Fn() + Send + Sync + use<R> {
    let tell = session.started_call_mut().map(|it| it.put_off_telling());
    move || tell.iter().for_each(|tell| tell())
}

/// Whether this thread is running a callback. Only then can a wait of its be one that never ends.
pub fn is_in_callback() -> bool {
    crate::client::callback::is_in_callback()
}

/// Whether this thread is in a callback that the call must wait for.
pub fn is_nested<R>(session: &Session<'_, R>) -> bool {
    session.started_call().is_some_and(|it| it.is_nested())
}

/// Fails if this thread is in a callback that the call waits for, through other callbacks. A
/// thread that waits for the call while it [is in a callback](is_in_callback) asks every 50 ms.
pub fn check_cycle<R>(session: &Session<'_, R>) -> Result<()> {
    let Some(started_call) = session.started_call() else {
        return Ok(());
    };
    crate::client::cycle::check(started_call.blockers())
        .map_err(|error| error.within(started_call.routine()))
}

/// Reads a duration as `ninf.toml` writes it, such as `"1h 30m"`.
pub fn parse_duration(text: &str) -> Option<std::time::Duration> {
    humantime::parse_duration(text).ok()
}
