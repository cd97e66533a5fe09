//! Submitted calls, and waiting for one or several.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use super::started_call::StartedCall;
use super::{Decode, LastWaiter, already_started};
use crate::client::callback::is_in_callback;
use crate::client::cycle;
use crate::client::interrupt::{self, thread_waker};
use crate::{Handle, Result};

/// A call that has been submitted and not yet collected. It borrows INOUT arguments for `'o`.
///
/// It can also be awaited. Dropping it cancels the call.
#[must_use = "dropping a session cancels its call"]
pub struct Session<'o, R, E = Infallible> {
    started: Option<StartedCall<'o>>,
    handle: Handle,
    decode: Decode<R, E>,
    last_waiter: OnceLock<Arc<LastWaiter>>,
}

impl<'o, R, E> Session<'o, R, E> {
    pub(super) fn new(started: StartedCall<'o>, decode: Decode<R, E>) -> Self {
        Self {
            handle: started.handle().clone(),
            started: Some(started),
            decode,
            last_waiter: OnceLock::new(),
        }
    }

    /// The handle that it runs on.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Whether the call has ended, so that [`wait`](Self::wait) would not block.
    pub fn probe(&self) -> bool {
        self.has_ended(None)
    }

    /// Waits for the result, and writes INOUT arguments back.
    pub fn wait(self) -> Result<R, E> {
        let started = self.started.ok_or_else(|| already_started().widen())?;
        self.decode.wait(started, &mut |_, _| Ok(()))
    }

    /// Asks for the call to end, without waiting. Unless it has already ended, its result is then
    /// `ErrorKind::Cancelled`: at once if it was queued, else when the routine returns. A routine
    /// learns of it from [`is_cancelled`](crate::is_cancelled) or, in C, `grpc_is_canceled_np`.
    pub fn cancel(&self) {
        self.started.iter().for_each(|it| it.cancel(false));
    }

    /// As [`cancel`](Self::cancel), but the call ends at once. If its routine outlasts the
    /// [grace](crate::Timeouts::grace), the worker is ended.
    pub fn force_cancel(&self) {
        self.started.iter().for_each(|it| it.cancel(true));
    }

    /// As [`cancel`](Self::cancel), but only if its routine has not started. So if the result is
    /// `ErrorKind::Cancelled`, the call can be made elsewhere without running twice.
    pub fn recall(&self) {
        self.started.iter().for_each(StartedCall::recall);
    }

    pub(crate) fn started_call(&self) -> Option<&StartedCall<'o>> {
        self.started.as_ref()
    }

    pub(crate) fn started_call_mut(&mut self) -> Option<&mut StartedCall<'o>> {
        self.started.as_mut()
    }

    fn has_ended(&self, waker: Option<&Waker>) -> bool {
        (self.started.as_ref()).is_none_or(|started| started.has_ended(waker))
    }
}

impl<R, E> Future for Session<'_, R, E> {
    type Output = Result<R, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        // This poll replaces the waker that `wait_any` set, so its record must go.
        this.last_waiter.take();
        let started = this
            .started
            .as_mut()
            .ok_or_else(|| already_started().widen())?;
        let polled = this.decode.poll(started, context, &mut |_, _| Ok(()));
        this.started.take_if(|_| polled.is_ready());
        polled
    }
}

impl<R, E> std::fmt::Debug for Session<'_, R, E> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Session")
            .field(&self.started.as_ref().map(StartedCall::routine))
            .finish()
    }
}

/// Waits until one of the sessions has ended, and gives the position of the first such.
/// `None` if there are none.
///
/// ```no_run
/// # fn f(mut sessions: Vec<ninf_runtime::Session<'_, f64>>) -> ninf_runtime::Result<()> {
/// while let Some(at) = ninf_runtime::wait_any(&sessions) {
///     println!("{}", sessions.swap_remove(at).wait()?);
/// }
/// # Ok(())
/// # }
/// ```
pub fn wait_any<R, E>(sessions: &[Session<'_, R, E>]) -> Option<usize> {
    let (waiter, waker) = thread_waker();
    let has_ended = |session: &Session<'_, R, E>| {
        let last_waiter = session.last_waiter.get_or_init(Arc::default);
        last_waiter.has_ended(waiter, &waker, |waker| session.has_ended(Some(waker)))
    };
    loop {
        let found = sessions.iter().position(has_ended);
        if found.is_some() || sessions.is_empty() {
            return found;
        }
        // Sleeping would deadlock, so this returns a session whose `wait` reports that.
        let calls = || sessions.iter().filter_map(Session::started_call);
        if is_in_callback()
            && (calls().all(StartedCall::is_nested)
                || cycle::check_any(calls().map(StartedCall::blockers)).is_err())
        {
            return Some(0);
        }
        interrupt::shorten(None).map_or_else(std::thread::park, std::thread::park_timeout);
    }
}

/// Waits for every session, even after one has failed, and gives their results in order.
pub fn wait_all<'o, R, E>(
    sessions: impl IntoIterator<Item = Session<'o, R, E>>,
) -> Vec<Result<R, E>> {
    // A lazy iterator that submits must get to its end before the first wait.
    let sessions: Vec<_> = sessions.into_iter().collect();
    sessions.into_iter().map(Session::wait).collect()
}
