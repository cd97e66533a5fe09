//! Making calls.

use std::time::{Duration, Instant};

use super::binding::Request;
use super::session::{Return, SessionGuard};
use super::worker::HandleId;
use super::{FunctionHandle, ObjectHandle, Result, Results, SessionId, Transfer, state};
use crate::call::StartedCall;
use crate::client::callback::{Answerer, answerer};
use crate::client::worker_call::{Draft, LoanPeriod, Options, SchedulingHints};
use crate::{Arg, ErrorKind, Timeouts, Value};

/// Calls the handle's function with one argument per declared parameter, and waits for it.
///
/// Arrays go straight from and to the caller's memory. The result has one value per parameter,
/// empty but for the OUT and INOUT values that were not given a place to be written to.
///
/// A call that cannot start gives its own code. One that fails later gives
/// [`SessionFailed`](super::ErrorCode::SessionFailed).
pub fn grpc_call(handle: FunctionHandle, args: Vec<Arg<'_, '_>>) -> Result<Vec<Value>> {
    grpc_call_with(handle, args, no_callback)
}

/// As [`grpc_call`], for a function that makes callbacks. `callback` runs on this thread, and is
/// as for [`Routine::remote_with`](crate::Routine::remote_with).
pub fn grpc_call_with(
    handle: FunctionHandle,
    args: Vec<Arg<'_, '_>>,
    mut callback: impl FnMut(usize, &mut [Value]) -> crate::Result<()>,
) -> Result<Vec<Value>> {
    start(handle.0, None, Manner::Blocking, args, |_| None)?.finish(&mut callback)
}

/// Starts a call, and returns once the worker has connected and the inputs have been sent.
///
/// The session must be waited for. Pass [`Arg::none`] for an OUT parameter and a [`Value`] for an
/// INOUT one, and take their values from the [`Results`] afterwards. Calls on one handle run in order.
pub fn grpc_call_async(
    handle: FunctionHandle,
    args: Vec<Arg<'_, 'static>>,
) -> Result<(SessionId, Results)> {
    grpc_call_async_with(handle, args, no_callback)
}

/// As [`grpc_call_async`], for a function that makes callbacks. `callback` runs on a thread of the
/// library, whether or not the program is waiting.
pub fn grpc_call_async_with(
    handle: FunctionHandle,
    args: Vec<Arg<'_, 'static>>,
    callback: impl FnMut(usize, &mut [Value]) -> crate::Result<()> + Send + 'static,
) -> Result<(SessionId, Results)> {
    start(handle.0, None, Manner::Borrowing, args, |draft| {
        answerer(&draft.routine, callback)
    })?
    .park()
}

/// As [`grpc_call`], for a method of an object.
pub fn grpc_invoke(
    handle: ObjectHandle,
    method: &str,
    args: Vec<Arg<'_, '_>>,
) -> Result<Vec<Value>> {
    grpc_invoke_with(handle, method, args, no_callback)
}

/// As [`grpc_call_with`], for a method of an object.
pub fn grpc_invoke_with(
    handle: ObjectHandle,
    method: &str,
    args: Vec<Arg<'_, '_>>,
    mut callback: impl FnMut(usize, &mut [Value]) -> crate::Result<()>,
) -> Result<Vec<Value>> {
    start(handle.0, Some(method), Manner::Blocking, args, |_| None)?.finish(&mut callback)
}

/// As [`grpc_call_async`], for a method of an object.
pub fn grpc_invoke_async(
    handle: ObjectHandle,
    method: &str,
    args: Vec<Arg<'_, 'static>>,
) -> Result<(SessionId, Results)> {
    grpc_invoke_async_with(handle, method, args, no_callback)
}

/// As [`grpc_call_async_with`], for a method of an object.
pub fn grpc_invoke_async_with(
    handle: ObjectHandle,
    method: &str,
    args: Vec<Arg<'_, 'static>>,
    callback: impl FnMut(usize, &mut [Value]) -> crate::Result<()> + Send + 'static,
) -> Result<(SessionId, Results)> {
    start(handle.0, Some(method), Manner::Borrowing, args, |draft| {
        answerer(&draft.routine, callback)
    })?
    .park()
}

#[derive(Clone, Copy)]
pub(super) enum Manner {
    Blocking,
    /// The call is asynchronous, and its inputs must be free on return.
    Borrowing,
    /// The call is asynchronous, and follows Ninf-G's transfer mode.
    Configured,
}

fn start<'i, 'o>(
    handle: HandleId,
    method: Option<&str>,
    manner: Manner,
    args: Vec<Arg<'i, 'o>>,
    answerer: impl FnOnce(&Draft<'i, 'o>) -> Option<Answerer>,
) -> Result<SessionGuard<'o>> {
    let request = Request {
        method,
        ..Request::new(handle)
    };
    begin(request, manner, |draft| {
        draft.args = args;
        Ok(answerer(draft))
    })
}

/// `fill` gives the draft its arguments.
pub(super) fn begin<'i, 'o>(
    request: Request<'_>,
    manner: Manner,
    fill: impl FnOnce(&mut Draft<'i, 'o>) -> Result<Option<Answerer>>,
) -> Result<SessionGuard<'o>> {
    let session = state::with(|state| Ok(state.sessions.open(state.worker(request.handle)?)))?;
    let attributes = request.attributes.over(session.worker.entry.session);
    // The loan holds for an asynchronous call too: the places for its results are `'static`, and
    // its inputs are too, or have been sent or copied before `park` returns.
    let (loan, returns) = match (manner, attributes.transfer.unwrap_or_default()) {
        (Manner::Blocking, _) => (LoanPeriod::Throughout, Return::WhenSent),
        (Manner::Borrowing, Transfer::Wait) => (LoanPeriod::Unattended, Return::WhenSent),
        (Manner::Configured, Transfer::Wait) => (LoanPeriod::Unattended, Return::InTurn),
        (Manner::Configured, Transfer::NoWait) => (LoanPeriod::Unattended, Return::AtOnce),
        _ => (LoanPeriod::Results, Return::AtOnce),
    };
    SessionGuard::start(session, returns, |worker| {
        let stall = attributes.transfer_timeouts.into_iter().flatten().min();
        // Asking the worker for the signature counts against the call's time.
        let began = attributes.timeout.map(|limit| (limit, Instant::now()));
        let handle = match request.is_repeatable {
            true => worker.pool()?,
            false => worker.current(),
        };
        let routine = worker.routine_on(handle, request.method, attributes.timeout)?;
        let timeout = began.map(|(limit, began)| match limit {
            Duration::MAX => limit,
            _ => limit.saturating_sub(Duration::from_millis(began.elapsed().as_millis() as u64)),
        });
        let mut draft = Draft {
            routine,
            args: Vec::new(),
            options: Options {
                setbacks: 0,
                answerer: None,
                timeout,
                timeouts: stall.map(|limit| Timeouts::new().transfer(limit).into()),
                stats: None,
                is_timed: true,
                hints: SchedulingHints {
                    is_repeatable: request.is_repeatable,
                    ..SchedulingHints::default()
                },
            },
        };
        let answerer = fill(&mut draft)?;
        Ok(StartedCall::queue(
            handle.clone(),
            draft,
            loan,
            answerer,
            true,
        )?)
    })
}

fn no_callback(_: usize, _: &mut [Value]) -> crate::Result<()> {
    let message = "no closure was given; use `grpc_call_with` or another `_with` function";
    Err(crate::Error::new(ErrorKind::Callback, message))
}
