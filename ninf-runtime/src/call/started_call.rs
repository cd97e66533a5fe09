//! A started call, on a worker or on a pool.

use std::task::{Context, Poll, Waker};

use crate::client::callback::{Answerer, CallbackId};
use crate::client::machine::Standing;
use crate::client::worker_call::{self, Callbacks, Draft, LoanPeriod, Outcome, WorkerCall};
use crate::pool::{self, PoolCall};
use crate::{Error, ErrorKind, Handle, Result, Routine, Stats};

/// Dropping a `StartedCall` cancels the call.
pub(crate) struct StartedCall<'o> {
    call: Either<WorkerCall<'o>, PoolCall<'o>>,
    /// This keeps the workers open, so it is dropped after the call.
    handle: Handle,
    /// The number of workers that the handle had replaced when the call started.
    generation: u64,
    /// Whether collecting it tells its caller of a lost object.
    tells: bool,
}

/// Lets other threads probe and cancel a call, until it is collected.
pub(crate) struct Watch(Either<worker_call::Watch, pool::Watch>);

enum Either<D, P> {
    Direct(D),
    Pooled(P),
}

use Either::{Direct, Pooled};

/// Calls the method that both kinds have.
macro_rules! either {
    ($either:expr, $it:ident => $call:expr) => {
        match $either {
            Direct($it) => $call,
            Pooled($it) => $call,
        }
    };
}

impl<'o> StartedCall<'o> {
    /// With [`LoanPeriod::Submit`], the inputs are free when this returns.
    #[inline]
    pub fn start(
        handle: Handle,
        draft: Draft<'_, 'o>,
        loan: LoanPeriod,
        answerer: Option<Answerer>,
    ) -> Result<Self> {
        let mut this = Self::queue(handle, draft, loan, answerer, loan == LoanPeriod::Submit)?;
        if let (LoanPeriod::Submit, Some(worker_call)) = (loan, this.direct()) {
            let accepted = worker_call.wait_accepted(true);
            accepted.map_err(|error| this.told(error))?;
        }
        Ok(this)
    }

    /// Starts the call without waiting for a worker. `may_wait` lets it wait for room in a pool.
    #[inline]
    pub fn queue(
        handle: Handle,
        draft: Draft<'_, 'o>,
        loan: LoanPeriod,
        answerer: Option<Answerer>,
        may_wait: bool,
    ) -> Result<Self> {
        let (serving, generation) = handle.serving(draft.options.setbacks)?;
        let call = Self::start_on(&serving, draft, loan, answerer, may_wait);
        drop(serving);
        Ok(Self {
            call: call.map_err(|error| handle.tell_of_loss(generation, error))?,
            handle,
            generation,
            tells: true,
        })
    }

    /// Starts a call on the worker that the handle was made with, whatever has replaced that.
    pub(super) fn on_own_worker(
        handle: Handle,
        draft: Draft<'_, 'o>,
        loan: LoanPeriod,
    ) -> Result<Self> {
        Ok(Self {
            call: Self::start_on(&handle, draft, loan, None, false)?,
            handle,
            generation: 0,
            tells: true,
        })
    }

    /// As `collect`, for such a call. A loss is left to the caller to deal with.
    pub(super) fn collect_untold(&mut self) -> Result<Outcome> {
        either!(&mut self.call, it => it.wait(&mut |_, _| Ok(())))
    }

    #[inline]
    fn start_on(
        handle: &Handle,
        draft: Draft<'_, 'o>,
        loan: LoanPeriod,
        answerer: Option<Answerer>,
        may_wait: bool,
    ) -> Result<Either<WorkerCall<'o>, PoolCall<'o>>> {
        match handle.direct_for(&draft.args) {
            Some(worker) => draft.start(&worker.connection, loan, answerer).map(Direct),
            None => {
                let (engine, keeper) = (handle.engine()?.clone(), || handle.keeper());
                PoolCall::start(engine, &keeper, draft, answerer, may_wait).map(Pooled)
            }
        }
    }

    /// Gives the error as the caller gets it, which is another if the object can be restored.
    fn told(&self, error: Error) -> Error {
        self.handle
            .describe_loss(self.generation, error, self.tells)
    }

    /// See [`embed::put_off_telling`](crate::embed::put_off_telling).
    pub fn put_off_telling(&mut self) -> impl Fn() + Send + Sync + use<> {
        self.tells = false;
        let (handle, generation) = (self.handle.downgrade(), self.generation);
        let loss = || Error::new(crate::ErrorKind::ObjectLost, "");
        move || drop(handle().map(|it| it.tell_of_loss(generation, loss())))
    }

    /// Returns `None` for a pool's call, whose inputs have been copied.
    #[inline]
    pub fn direct(&mut self) -> Option<&mut WorkerCall<'o>> {
        match &mut self.call {
            Direct(worker_call) => Some(worker_call),
            Pooled(_) => None,
        }
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    pub fn routine(&self) -> &Routine {
        either!(&self.call, it => it.routine())
    }

    pub fn watch(&self) -> Watch {
        Watch(match &self.call {
            Direct(worker_call) => Direct(worker_call.watch()),
            Pooled(pool_call) => Pooled(pool_call.watch()),
        })
    }

    #[inline]
    pub fn wait(&mut self, callbacks: Callbacks<'_>) -> Result<Outcome> {
        either!(&mut self.call, it => it.wait(callbacks)).map_err(|error| self.told(error))
    }

    /// Waits, and leaves the outcome to be collected. `Some` means that the routine returned.
    pub fn wait_end(&self, callbacks: Callbacks<'_>) -> Result<Option<Stats>> {
        match &self.call {
            Direct(worker_call) => worker_call.wait_end(callbacks),
            Pooled(pool_call) => pool_call.wait_end(callbacks).map(|()| None),
        }
    }

    /// Writes the results of a call that has ended to the caller's memory.
    pub fn collect(&mut self) -> Result<Outcome> {
        self.wait(&mut |_, _| Ok(()))
    }

    pub fn poll(
        &mut self,
        context: &mut Context<'_>,
        callbacks: Callbacks<'_>,
    ) -> Poll<Result<Outcome>> {
        either!(&mut self.call, it => it.poll(context, callbacks)).map_err(|error| self.told(error))
    }

    /// Fails if the call ended because no worker ever took it.
    pub fn check_taken(&self) -> Result<()> {
        let error = match &self.call {
            Direct(worker_call) => (worker_call.probe(None).and_then(Result::err))
                .filter(|error| error.kind() != ErrorKind::Cancelled && !worker_call.has_left()),
            Pooled(pool_call) => (pool_call.watch().probe(None).0.and_then(Result::err))
                .filter(|error| error.kind() == ErrorKind::Launch),
        };
        error.map_or(Ok(()), Err)
    }

    pub fn is_nested(&self) -> bool {
        either!(&self.call, it => it.is_nested())
    }

    pub fn blockers(&self) -> Vec<CallbackId> {
        self.watch().blockers()
    }

    pub fn has_ended(&self, waker: Option<&Waker>) -> bool {
        match &self.call {
            Direct(worker_call) => worker_call.probe(waker).is_some(),
            Pooled(pool_call) => pool_call.has_ended(waker),
        }
    }

    pub fn cancel(&self, forced: bool) {
        match &self.call {
            Direct(worker_call) if forced => worker_call.force_cancel(),
            Direct(worker_call) => worker_call.cancel(),
            Pooled(pool_call) => pool_call.cancel(forced),
        }
    }

    pub fn recall(&self) {
        either!(&self.call, it => {
            it.recall();
        })
    }

    pub fn pooled(&self) -> Option<&PoolCall<'o>> {
        match &self.call {
            Direct(_) => None,
            Pooled(pool_call) => Some(pool_call),
        }
    }
}

impl Watch {
    pub fn probe(&self, waker: Option<&Waker>) -> (Option<Result<()>>, Stats) {
        either!(&self.0, it => it.probe(waker))
    }

    pub fn standing(&self) -> Standing {
        match &self.0 {
            Direct(watch) => watch.standing(),
            Pooled(watch) if watch.is_sent() => Standing::Running,
            Pooled(_) => Standing::Unconnected,
        }
    }

    /// Returns running callbacks, one of which must end before the call can; none if unsure.
    pub fn blockers(&self) -> Vec<CallbackId> {
        match &self.0 {
            Direct(watch) => Vec::from_iter(watch.blocker()),
            Pooled(watch) => watch.blockers(),
        }
    }

    pub fn cancel(&self) {
        match &self.0 {
            Direct(watch) => watch.cancel(),
            Pooled(watch) => watch.cancel(false),
        }
    }
}
