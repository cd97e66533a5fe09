//! One live session. Any thread may probe or cancel it; one at a time may take it, to wait.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::ended::{Rank, Watcher};
use super::info::{Facts, Status};
use super::table::Progress;
use super::worker::Worker;
use super::{Error, ErrorCode, Result, state};
use crate::call::{StartedCall, Watch};
use crate::client::callback::CallbackId;
use crate::client::machine::Standing;
use crate::client::worker_call::{Callbacks, Outcome};
use crate::{Stats, Value, lock};

/// A call's number. They count up from 1 after each [`grpc_initialize`](super::grpc_initialize),
/// and synchronous calls use them too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub i32);

impl SessionId {
    pub(super) fn invalid(self, why: &str) -> Error {
        Error::new(ErrorCode::InvalidSessionId, format!("session {self} {why}"))
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Holds an asynchronous call's values once a wait function has returned its session. Dropping this
/// discards the values, and does not cancel the call.
#[derive(Debug)]
pub struct Results {
    id: SessionId,
    slot: Arc<Slot>,
}

type Slot = Mutex<Option<Result<Vec<Value>>>>;

impl Results {
    /// Takes the values, as [`grpc_call`](super::grpc_call) would have returned them, or the
    /// session's failure. Before the wait, and a second time, it is [`ErrorCode::NotCompleted`].
    pub fn take(&self) -> Result<Vec<Value>> {
        lock(&self.slot).take().unwrap_or_else(|| {
            let message = format!(
                "session {} has no results to take; wait for it first, and take them once",
                self.id
            );
            Err(Error::new(ErrorCode::NotCompleted, message))
        })
    }
}

pub(super) struct Session {
    pub id: SessionId,
    pub worker: Arc<Worker>,
    /// Counts sessions, and unlike the id never starts again.
    pub serial: u64,
    parameters: AtomicUsize,
    is_parked: AtomicBool,
    watcher: OnceLock<Arc<Watcher>>,
    inner: Mutex<Inner>,
}

struct Inner {
    phase: Phase,
    is_cancelled: bool,
    /// An asynchronous call that no thread is waiting for.
    parked: Option<Parked>,
}

type Parked = (StartedCall<'static>, Arc<Slot>);

enum Phase {
    Starting,
    Running(Watch),
    /// The waiting thread is storing the results, and will retire the session.
    Ending(Progress),
}

impl Session {
    pub fn new(id: SessionId, serial: u64, worker: Arc<Worker>) -> Self {
        let inner = Mutex::new(Inner {
            phase: Phase::Starting,
            is_cancelled: false,
            parked: None,
        });
        Self {
            id,
            worker,
            serial,
            parameters: AtomicUsize::new(0),
            is_parked: AtomicBool::new(false),
            watcher: OnceLock::new(),
            inner,
        }
    }

    pub fn rank(&self) -> Rank {
        Rank {
            handle: self.worker.key,
            serial: self.serial,
            id: self.id,
        }
    }

    pub fn watcher(&self) -> &Arc<Watcher> {
        self.watcher.get_or_init(|| Watcher::new(self.rank()))
    }

    /// Whether the call has ended. If not, its end wakes the threads in a wait for any.
    pub fn has_ended(&self) -> bool {
        let probe = |waker: &_| match &lock(&self.inner).phase {
            Phase::Starting => false,
            Phase::Running(watch) => watch.probe(Some(waker)).0.is_some(),
            Phase::Ending(_) => true,
        };
        self.watcher().has_ended(probe)
    }

    /// Returns running callbacks, one of which must end before the call can; none if unsure.
    pub fn blockers(&self) -> Vec<CallbackId> {
        match &lock(&self.inner).phase {
            Phase::Running(watch) => watch.blockers(),
            _ => Vec::new(),
        }
    }

    pub fn progress(&self) -> Progress {
        lock(&self.inner).progress(self.id)
    }

    pub fn facts(&self) -> Facts {
        Facts {
            parameters: self.parameters.load(Ordering::Relaxed),
            launch: self.worker.launch_time(),
        }
    }

    pub fn status(&self) -> Status {
        let inner = lock(&self.inner);
        match (inner.progress(self.id), &inner.phase) {
            (progress, _) if progress.has_ended || progress.cause.is_some() => progress.status(),
            (_, Phase::Running(watch)) => match watch.standing() {
                Standing::Unconnected => Status::NotStarted,
                Standing::Running => Status::Computing,
                _ => Status::Other,
            },
            _ => Status::NotStarted,
        }
    }

    pub fn cancel(&self) -> Result<()> {
        let mut inner = lock(&self.inner);
        match &inner.phase {
            Phase::Ending(_) => return Err(self.id.invalid("has already been waited for")),
            _ if inner.is_cancelled => {
                let message = format!("session {} is already cancelled; wait for it", self.id);
                return Err(Error::new(ErrorCode::Canceled, message));
            }
            Phase::Running(watch) => watch.cancel(),
            Phase::Starting => {}
        }
        inner.is_cancelled = true;
        Ok(())
    }

    /// A worker that was ended for another session's timeout is a timeout for this one too.
    fn explain_loss(&self, cause: Error) -> Error {
        let has_timed_out = |other: &Arc<Session>| {
            other.worker.key == self.worker.key
                && (other.progress().cause).is_some_and(|it| it.code() == ErrorCode::Timeout)
        };
        let any = || state::with(|state| Ok(state.sessions.all_live().any(has_timed_out)));
        match cause.code() == ErrorCode::CommunicationFailed && any().unwrap_or(false) {
            true => Error::new(ErrorCode::Timeout, cause.message()),
            false => cause,
        }
    }

    pub fn is_parked(&self) -> bool {
        self.is_parked.load(Ordering::Acquire)
    }

    fn set_parked(&self, parked: Option<Parked>) -> Option<Parked> {
        let mut inner = lock(&self.inner);
        self.is_parked.store(parked.is_some(), Ordering::Release);
        std::mem::replace(&mut inner.parked, parked)
    }

    pub fn taken(&self) -> Error {
        self.id.invalid("is being waited for by another caller")
    }

    /// Drives an asynchronous call's connection until the call ends, and retires it.
    pub fn wait(self: Arc<Self>) -> Result<()> {
        let (started_call, slot) = self.set_parked(None).ok_or_else(|| self.taken())?;
        // The call's callbacks run on a thread of the library, not here.
        let returned = match started_call.wait_end(&mut |_, _| Ok(())) {
            Ok(returned) => returned,
            Err(error) => {
                self.set_parked(Some((started_call, slot)));
                return Err(error.into());
            }
        };
        let guard = SessionGuard {
            session: self,
            started_call: Some(started_call),
            returns: Return::AtOnce,
            is_open: true,
        };
        let values = guard.collect(returned).map_err(Error::into_failure);
        let waited = values.as_ref().map(drop).map_err(Error::clone);
        *lock(&slot) = Some(values);
        waited
    }
}

impl Inner {
    fn progress(&self, id: SessionId) -> Progress {
        let (ended, stats) = match &self.phase {
            Phase::Starting => Default::default(),
            Phase::Running(watch) => watch.probe(None),
            Phase::Ending(progress) => return progress.clone(),
        };
        let has_ended = ended.is_some();
        let cause = match ended {
            // A cancel counts even if the results had arrived.
            _ if self.is_cancelled => {
                Some(Error::new(ErrorCode::Canceled, "the call was cancelled"))
            }
            Some(Err(error)) => Some(Error::cause(error)),
            _ => None,
        };
        Progress {
            has_ended,
            stats,
            cause: cause.map(|cause| cause.of(id)),
        }
    }
}

/// When the start of an asynchronous call returns.
#[derive(Clone, Copy)]
pub(super) enum Return {
    AtOnce,
    WhenSent,
    /// It returns once the call has been sent, and the calls before it have ended.
    InTurn,
}

/// This guard retires a session or parks it. It drops the session's [`Watch`] before the call, even
/// when a callback panics.
pub(super) struct SessionGuard<'o> {
    session: Arc<Session>,
    started_call: Option<StartedCall<'o>>,
    returns: Return,
    is_open: bool,
}

impl<'o> SessionGuard<'o> {
    /// The session is listed before `start` runs, so that its own callback can cancel it.
    pub fn start(
        session: Arc<Session>,
        returns: Return,
        start: impl FnOnce(&Worker) -> Result<StartedCall<'o>>,
    ) -> Result<Self> {
        let mut guard = Self {
            session,
            started_call: None,
            returns,
            is_open: true,
        };
        let started_call = start(&guard.session.worker).map_err(|error| guard.fail(error))?;
        let parameters = started_call.routine().method().params.len();
        (guard.session.parameters).store(parameters, Ordering::Relaxed);
        let mut inner = lock(&guard.session.inner);
        if inner.is_cancelled {
            started_call.watch().cancel();
        }
        inner.phase = Phase::Running(started_call.watch());
        drop(inner);
        guard.started_call = Some(started_call);
        Ok(guard)
    }

    /// Waits for a synchronous call, and retires its session.
    pub fn finish(mut self, callbacks: Callbacks<'_>) -> Result<Vec<Value>> {
        let waited = self.started_call().wait_end(callbacks);
        let returned = waited.map_err(|error| self.fail(error.into()))?;
        if returned.is_none() {
            self.started_call()
                .check_taken()
                .map_err(|error| self.fail(error.into()))?;
        }
        self.collect(returned).map_err(Error::into_failure)
    }

    fn started_call(&mut self) -> &mut StartedCall<'o> {
        self.started_call
            .as_mut()
            .expect("an open guard has its call")
    }

    /// Delivers the results of a call that has ended, or gives the cause of its failure.
    /// `returned` is as [`StartedCall::wait_end`] gave it.
    fn collect(mut self, returned: Option<Stats>) -> Result<Vec<Value>> {
        let progress = self.seal(returned);
        if let Some(cause) = progress.cause {
            return Err(self.fail(cause));
        }
        match self.started_call().collect() {
            Ok(Outcome::Returned(values)) => {
                self.retire(progress);
                Ok(values)
            }
            Ok(Outcome::Bytes(..)) => {
                let message = format!(
                    "{}: it returned an error of its own; its typed stub can read that",
                    self.started_call().routine()
                );
                Err(self.fail(Error::new(ErrorCode::Other, message)))
            }
            Err(error) => Err(self.fail(Error::cause(error))),
        }
    }

    /// Stops other threads from probing or cancelling the call, and returns its state.
    fn seal(&self, returned: Option<Stats>) -> Progress {
        let mut inner = lock(&self.session.inner);
        let progress = match returned.filter(|_| !inner.is_cancelled) {
            Some(stats) => Progress {
                has_ended: true,
                cause: None,
                stats,
            },
            None => inner.progress(self.session.id),
        };
        inner.phase = Phase::Ending(progress.clone());
        progress
    }

    fn fail(&mut self, cause: Error) -> Error {
        let cause = self.session.explain_loss(cause).of(self.session.id);
        let stats = self.seal(None).stats;
        let was_pooled = self
            .started_call
            .take()
            .is_some_and(|mut it| it.direct().is_none());
        // In Ninf-G any timeout is the end of the handle, and programs start a new one.
        if cause.code() == ErrorCode::Timeout && !was_pooled {
            (self.session.worker.handle.worker()).inspect(|it| it.give_up(&cause.to_string()));
        }
        self.retire(Progress {
            has_ended: true,
            cause: Some(cause.clone()),
            stats,
        });
        cause
    }

    fn retire(&mut self, progress: Progress) {
        self.is_open = false;
        // After a `grpc_finalize` there is nothing to record.
        let _ = state::with(|state| {
            state.sessions.retire(&self.session, progress);
            Ok(())
        });
    }
}

impl SessionGuard<'static> {
    /// Waits as the transfer mode says, and leaves the call for a later wait function.
    pub fn park(mut self) -> Result<(SessionId, Results)> {
        let returns = self.returns;
        let started = self.started_call();
        let accepted = match (started.direct(), returns) {
            (None, _) | (_, Return::AtOnce) => None,
            (Some(started_call), Return::WhenSent) => Some(started_call.wait_accepted(false)),
            (Some(started_call), Return::InTurn) => Some(started_call.wait_turn()),
        };
        let accepted = accepted.map_or(Ok(()), |it| it.and_then(|()| started.check_taken()));
        accepted.map_err(|error| self.fail(error.into()))?;
        let (id, slot) = (self.session.id, Arc::<Slot>::default());
        (self.session).set_parked(
            self.started_call
                .take()
                .map(|started_call| (started_call, slot.clone())),
        );
        self.is_open = false;
        Ok((id, Results { id, slot }))
    }
}

impl Drop for SessionGuard<'_> {
    fn drop(&mut self) {
        if self.is_open {
            self.fail(Error::new(
                ErrorCode::Other,
                "the caller panicked during the call",
            ));
        }
    }
}
