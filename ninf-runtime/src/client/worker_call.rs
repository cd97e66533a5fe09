//! An untyped call on one worker, from its start to its results. Every call goes this way.

mod draft;

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::task::{Context, Poll};

use ninf_model::{EntryKind, Interface};

pub(crate) use self::draft::{
    Draft, LoanPeriod, Options, SchedulingHints, StatsHook, needs_a_pool,
};
use super::callback::{CallbackId, answer, is_answering, is_in_callback};
use super::connection::{Connection, State};
use super::cycle;
use super::machine::{Ask, CallId, Reply, Standing, StateMachine};
use crate::data::{Buffer, ExtendedToken};
use crate::error::Origin;
use crate::marshal::caller::{Results, Stores};
use crate::wire::Status;
use crate::{Error, ErrorKind, Result, Routine, Stats, Value};

/// The most that a future copies or stores in one poll, so as not to hold up its executor.
const POLL_BUDGET: usize = 1 << 20;

/// Runs the callback at a position among the method's parameters.
pub(crate) type Callbacks<'a> = &'a mut dyn FnMut(usize, &mut [Value]) -> Result<()>;

/// A call that has been started. Dropping it cancels the call and ends the loan.
pub(crate) struct WorkerCall<'o> {
    connection: Arc<Connection>,
    routine: Routine,
    /// The id is `None` once it has been given back to the state machine.
    id: Option<CallId>,
    /// The call was accepted at its start, which spares `submit` a second check.
    is_accepted: bool,
    /// A future keeps the token for its inputs here between polls.
    polled_loan: Option<ExtendedToken>,
    stores: Stores<'o>,
    /// Results that a future is still storing.
    storing: Option<Results>,
    stats: Option<StatsHook>,
}

/// Lets other threads probe and cancel a call. It must not be used once the call's [`WorkerCall`] has
/// been finished or dropped, since the id may then be another call's.
pub(crate) struct Watch(WorkerCall<'static>);

impl Watch {
    pub fn probe(&self, waker: Option<&std::task::Waker>) -> (Option<Result<()>>, Stats) {
        self.0.examine(waker)
    }

    pub fn standing(&self) -> Standing {
        self.0.standing()
    }

    pub fn blocker(&self) -> Option<CallbackId> {
        self.0.blocker()
    }

    pub fn cancel(&self) {
        self.0.cancel();
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // The real `WorkerCall` releases the id, so this copy must not.
        self.0.id = None;
    }
}

/// How a call ended, if Ninf itself had no error.
pub(crate) enum Outcome {
    Returned(Vec<Value>),
    /// The routine's own error or, for a built-in call, its answer. A journal keeps no origin.
    Bytes(Buffer, Option<Arc<Origin>>),
}

impl Outcome {
    /// The bytes of its arrays.
    pub fn size(&self) -> u64 {
        match self {
            Self::Returned(values) => values.iter().map(Value::size).sum(),
            Self::Bytes(bytes, _) => bytes.bytes().len() as u64,
        }
    }
}

pub(crate) struct Collected {
    pub outcome: Result<Outcome>,
    pub stats: Stats,
}

/// What a thread blocks for. A call can be sent while its worker is in a callback.
#[derive(Clone, Copy, PartialEq)]
enum Awaited {
    Sending,
    Worker,
}

enum Step {
    Ask(Box<Ask>),
    End(Result<Reply>),
}

impl WorkerCall<'_> {
    pub fn routine(&self) -> &Routine {
        &self.routine
    }

    /// Its id on its connection, until it has been collected.
    pub fn id(&self) -> Option<CallId> {
        self.id
    }

    /// Blocks until the inputs are no longer needed: sent or, if `may_queue`, queued as copies.
    pub fn wait_accepted(&mut self, may_queue: bool) -> Result<()> {
        if self.is_accepted {
            return Ok(());
        }
        self.block(Awaited::Sending, |state, id| {
            state.machine.release_inputs(id, may_queue).then_some(())
        })
    }

    /// As `wait_accepted`, and until the calls before it have ended.
    pub fn wait_turn(&mut self) -> Result<()> {
        self.block(Awaited::Worker, |state, id| {
            let machine = &mut state.machine;
            (machine.release_inputs(id, false) && machine.standing(id) != Standing::Behind)
                .then_some(())
        })
    }

    /// Blocks until the call ends, running its callbacks on this thread if it has no runner.
    pub fn wait(&mut self, callbacks: Callbacks<'_>) -> Result<Outcome> {
        if let Some(results) = self.storing.take() {
            return self.conclude(Ok(Reply::Returned(results)));
        }
        if let (Some(id), Some(mut loan)) = (self.id, self.polled_loan.take()) {
            self.connection.lock().machine.swap_loan(id, &mut loan);
        }
        loop {
            let mut released = None;
            let next = self.block(Awaited::Worker, |state, id| {
                let next = step(state, id)?;
                if let Step::End(_) = next {
                    released = Some((state.machine.stats(id), state.machine.release(id)));
                }
                Some(next)
            });
            match (next?, released) {
                (Step::Ask(ask), _) => self.answer(*ask, callbacks),
                (Step::End(reply), released) => {
                    self.id = None;
                    released
                        .into_iter()
                        .for_each(|(stats, _)| self.report(stats));
                    return self.conclude(reply);
                }
            }
        }
    }

    /// As [`wait`](Self::wait), but leaves the outcome to be collected, so a [`Watch`] stays valid.
    /// Gives the call's figures if its routine returned results.
    pub fn wait_end(&self, callbacks: Callbacks<'_>) -> Result<Option<Stats>> {
        let next = |state: &mut State, id| match state.machine.outcome(id) {
            Some(Ok(Reply::Returned(_))) => Some(Break(Some(state.machine.stats(id)))),
            Some(_) => Some(Break(None)),
            None => state.machine.take_ask(id, None).map(Continue),
        };
        loop {
            match self.block(Awaited::Worker, next)? {
                Continue(ask) => self.answer(*ask, callbacks),
                Break(stats) => return Ok(stats),
            }
        }
    }

    /// Takes the outcome, if the call has ended. An error that `leaves` accepts is returned as
    /// `Err`, and stays in the call.
    pub fn collect(&mut self, leaves: fn(&Error) -> bool) -> Result<Option<Collected>> {
        let Some(id) = self.id else { return Ok(None) };
        let mut state = self.connection.lock();
        if state.machine.outcome(id).is_none() && state.machine.standing(id) == Standing::Running {
            state.receive();
        }
        if let Some(Err(error)) = state.machine.outcome(id)
            && leaves(error)
        {
            return Err(error.clone());
        }
        let Some(reply) = state.machine.take_outcome(id) else {
            return Ok(None);
        };
        let (stats, runner) = (state.machine.stats(id), state.machine.release(id));
        drop(state);
        drop(runner);
        self.id = None;
        self.report(stats);
        let outcome = self.conclude(reply);
        Ok(Some(Collected { outcome, stats }))
    }

    /// The results so far of a batch that has met a long task.
    pub fn take_part(&self) -> Option<Outcome> {
        let rows = self.connection.lock().machine.take_part(self.id?)?;
        Some(Outcome::Bytes(Buffer::from_vec(rows), self.origin()))
    }

    pub fn has_part(&self) -> bool {
        (self.id).is_some_and(|id| self.connection.lock().machine.has_part(id))
    }

    /// Sends what lingers, and tells the supervisor that this thread will do the reading.
    pub fn flush(&self) {
        let _ = self.connection.lock().block_until(|_| Some(()));
    }

    /// Cancels the call if its routine has not started.
    pub fn recall(&self) {
        self.change(StateMachine::recall);
    }

    /// Changes the call unless it has been collected, and sends what follows from that.
    fn change(&self, change: impl FnOnce(&mut StateMachine, CallId)) {
        if let Some(id) = self.id {
            let mut state = self.connection.lock();
            change(&mut state.machine, id);
            state.send();
        }
    }

    pub fn watch(&self) -> Watch {
        Watch(WorkerCall {
            connection: self.connection.clone(),
            routine: self.routine.clone(),
            id: self.id,
            is_accepted: false,
            polled_loan: None,
            stores: Stores::default(),
            storing: None,
            stats: None,
        })
    }

    pub fn poll(
        &mut self,
        context: &mut Context<'_>,
        callbacks: Callbacks<'_>,
    ) -> Poll<Result<Outcome>> {
        if let (Some(id), None) = (self.id, &self.storing) {
            let mut state = self.connection.lock();
            if let Some(loan) = &mut self.polled_loan {
                state.machine.swap_loan(id, loan);
            }
            state.machine.lend(id);
            state.send();
            state.machine.note_poll(id, context.waker());
            let next = step(&mut state, id);
            if let Some(loan) = &mut self.polled_loan {
                state.machine.reclaim(id);
                state.machine.swap_loan(id, loan);
            }
            state
                .machine
                .set_waker(id, next.is_none().then(|| context.waker()));
            // With nothing left to wait for, this has the future polled again.
            state.send();
            drop(state);
            match next {
                None if self.is_nested() => return Poll::Ready(self.conclude(Err(deadlock()))),
                None => return Poll::Pending,
                Some(Step::Ask(ask)) => self.answer(*ask, callbacks),
                Some(Step::End(Ok(Reply::Returned(results)))) => self.storing = Some(results),
                Some(Step::End(reply)) => return Poll::Ready(self.conclude(reply)),
            }
        }
        if let Some(results) = self
            .storing
            .take_if(|results| results.copy_back(&mut self.stores, POLL_BUDGET))
        {
            return Poll::Ready(self.conclude(Ok(Reply::Returned(results))));
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }

    /// Returns the call's status if it has ended. Otherwise `waker` is woken when it does.
    pub fn probe(&self, waker: Option<&std::task::Waker>) -> Option<Result<()>> {
        self.examine(waker).0
    }

    fn examine(&self, waker: Option<&std::task::Waker>) -> (Option<Result<()>>, Stats) {
        let Some(id) = self.id.filter(|_| self.storing.is_none()) else {
            return (Some(Ok(())), Stats::default());
        };
        let mut state = self.connection.lock();
        if state.machine.outcome(id).is_none() {
            state.machine.lend(id);
            state.receive();
            state.send();
        }
        let ended = state.machine.outcome(id).map(|outcome| match outcome {
            Ok(Reply::Bytes(Status::Unknown, description)) => {
                Err(self.explain_unknown(description))
            }
            Ok(_) => Ok(()),
            Err(error) => Err(error.clone()),
        });
        if waker.is_some() && ended.is_none() {
            state.machine.set_waker(id, waker);
        }
        let ended = ended.map(|ended| ended.map_err(|error| blame(&self.routine, error)));
        (ended, state.machine.stats(id))
    }

    fn standing(&self) -> Standing {
        let standing = |id| self.connection.lock().machine.standing(id);
        self.id.map_or(Standing::Over, standing)
    }

    /// Whether the worker is busy with a routine, which holds up this store operation.
    pub fn is_behind_a_routine(&self) -> bool {
        let state = self.connection.lock();
        !state.machine.is_agent() && state.machine.running().is_some_and(|it| !it.is_built_in())
    }

    /// Sends the call ahead of the queued ones, which must not depend on it.
    pub fn hurry(&self) {
        self.change(StateMachine::hurry);
    }

    /// Whether any of the call has gone to the worker.
    pub fn has_left(&self) -> bool {
        self.id
            .is_none_or(|id| self.connection.lock().machine.has_left(id))
    }

    pub fn cancel(&self) {
        self.change(|machine, id| machine.stop(id, cancelled()));
    }

    /// Ends the call now, and its worker too if the routine outlasts the grace.
    pub fn force_cancel(&self) {
        self.change(|machine, id| machine.give_up(id, cancelled()));
    }

    /// Whether this thread is in a callback of the same handle, so that waiting would never end.
    pub fn is_nested(&self) -> bool {
        is_answering(&self.connection)
    }

    /// What stands for its connection in [`attending`](super::callback::attending).
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.connection).addr()
    }

    /// The running callback that must end before this call can.
    pub fn blocker(&self) -> Option<CallbackId> {
        let connection = &self.connection;
        let request = connection.lock().machine.blocker(self.id?)?;
        Some(CallbackId::new(connection, request))
    }

    fn block<T>(
        &self,
        awaited: Awaited,
        mut ready: impl FnMut(&mut State, CallId) -> Option<T>,
    ) -> Result<T> {
        let connection = &self.connection;
        let id = self.id.expect("a call is not used after its end");
        let is_in_callback = is_in_callback();
        let check = |State { machine, .. }: &State| {
            if self.is_nested() {
                return Err(deadlock());
            }
            let needs_worker = awaited == Awaited::Worker || machine.is_held_back(id);
            let request = machine.blocker(id).filter(|_| needs_worker);
            cycle::check(request.map(|request| CallbackId::new(connection, request)))
        };
        let waited = connection.lock().block_until(|state| {
            state.machine.lend(id);
            match ready(state, id) {
                None if is_in_callback => check(state).err().map(Err),
                value => value.map(Ok),
            }
        });
        waited
            .inspect_err(|_| self.force_cancel())
            .flatten()
            .map_err(|error| blame(&self.routine, error))
    }

    fn answer(&self, ask: Ask, callbacks: Callbacks<'_>) {
        self.id
            .inspect(|&id| answer(&self.connection, &self.routine, id, ask, callbacks));
    }

    fn conclude(&mut self, reply: Result<Reply>) -> Result<Outcome> {
        self.release();
        let reply = reply.map_err(|error| match error.kind() {
            ErrorKind::Timeout => error.within(self.connection.lock().status.name()),
            _ => error,
        });
        match reply {
            Ok(Reply::Returned(results)) => results
                .deliver(std::mem::take(&mut self.stores))
                .map(Outcome::Returned),
            Ok(Reply::Bytes(Status::Unknown, description)) => {
                Err(self.explain_unknown(&description))
            }
            Ok(Reply::Bytes(_, bytes)) => Ok(Outcome::Bytes(bytes, self.origin())),
            Err(error) => Err(error),
        }
        .map_err(|error| blame(&self.routine, error.at(self.origin())))
    }

    fn origin(&self) -> Option<Arc<Origin>> {
        Some(self.connection.lock().status.origin.clone())
    }

    fn explain_unknown(&self, description: &Buffer) -> Error {
        read_interface(description).map_or_else(
            |error| error,
            |theirs| self.routine.explain_unknown(&theirs),
        )
    }

    fn release(&mut self) {
        if let Some(id) = self.id.take() {
            let mut state = self.connection.lock();
            let stats = state.machine.stats(id);
            let runner = state.machine.release(id);
            state.send();
            drop(state);
            drop(runner);
            self.report(stats);
        }
    }

    fn report(&mut self, stats: Stats) {
        tracing::trace!(routine = %self.routine, ?stats, "call ended");
        if let Some(report) = self.stats.take() {
            report(stats);
        }
    }
}

impl Drop for WorkerCall<'_> {
    fn drop(&mut self) {
        self.release();
    }
}

/// Says which routine an error is about. The loss of an object has a kind of its own.
pub(crate) fn blame(routine: &Routine, error: Error) -> Error {
    let error = routine.mark(error);
    match (error.kind(), routine.kind()) {
        (ErrorKind::WorkerLost, EntryKind::Class) => error
            .with_kind(ErrorKind::ObjectLost)
            .within(format_args!("{routine}: the object is lost")),
        // The user knows of no routine behind an operation on stored data.
        _ if routine.is_operation() => error,
        _ => error.within(routine),
    }
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the call was cancelled")
}

fn deadlock() -> Error {
    let why = "a callback cannot wait for its own handle, whose worker is waiting for it, nor for \
               another of its group; use another handle";
    Error::new(ErrorKind::Callback, why)
}

fn step(state: &mut State, id: CallId) -> Option<Step> {
    state
        .machine
        .take_outcome(id)
        .map(Step::End)
        .or_else(|| state.machine.take_ask(id, None).map(Step::Ask))
}

pub(crate) fn read_interface(description: &Buffer) -> Result<Interface> {
    Interface::from_description(&String::from_utf8_lossy(description.bytes()))
        .map_err(|error| Error::new(ErrorKind::SignatureMismatch, error.to_string()))
}
