//! The call value that stubs build, and the ways to run it.

mod async_callbacks;
mod checkpoint;
mod defer;
mod graph_journal;
mod group;
mod handle;
mod last_waiter;
mod map;
mod passing;
mod pool;
mod progress;
mod recovery;
mod session;
mod started_call;
mod stream;

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ninf_model::{Mode, Type};

pub use async_callbacks::AsyncCallbacks;
pub use checkpoint::Checkpoint;
pub use defer::{Deferrable, Gather};
pub use group::Group;
pub use handle::Handle;
use last_waiter::LastWaiter;
pub(crate) use map::MaybeCall;
pub use map::{AsCompleted, Map};
pub use pool::Pool;
pub use recovery::Object;
pub use session::{Session, wait_all, wait_any};
pub use stream::MapStream;

pub(crate) use self::started_call::{StartedCall, Watch};
use crate::client::callback::{Answerer, answerer};
use crate::client::offload::{Offloaded, offload};
use crate::client::worker_call::{self, Draft, LoanPeriod, Options, Outcome};
use crate::data::Seal;
use crate::flow::has_handles;
use crate::marshal::split_raised;
use crate::{Arg, Destinations, Error, ErrorKind, Needs, Result, Routine, Stats, Timeouts, Value};

/// Where a call can be made: a [`Handle`], or anything that dereferences to one, as a
/// [`Pool`](crate::Pool) does.
#[diagnostic::on_unimplemented(
    message = "a call cannot be made on `{Self}`",
    label = "pass a handle",
    note = "get one from a site with `site.handle()?`"
)]
pub trait Target: sealed::Target {}

mod sealed {
    pub trait Target {
        fn handle(&self) -> crate::Handle;
    }
}

impl Target for Handle {}
impl sealed::Target for Handle {
    fn handle(&self) -> Handle {
        self.clone()
    }
}

#[diagnostic::do_not_recommend]
impl<T: std::ops::Deref<Target: Target>> Target for T {}
impl<T: std::ops::Deref<Target: Target>> sealed::Target for T {
    fn handle(&self) -> Handle {
        T::Target::handle(self)
    }
}

/// A remote call that has not been made yet.
///
/// End it with [`call`](Self::call), [`call_into`](Self::call_into), [`submit`](Self::submit) or
/// `.await`. It borrows its inputs for `'i` and its INOUT arguments for `'o`. `R` is its result,
/// `E` the routine's own error, and `C` holds its callbacks.
///
/// As a future it starts when first polled, runs its callbacks in `poll`, and is cancelled when
/// dropped. It needs no particular executor.
#[must_use = "a call does nothing until `.call()`, `.submit()` or `.await`"]
pub struct Call<'i, 'o, R, E = Infallible, C = ()> {
    stage: Stage<'i, 'o>,
    decode: Decode<R, E>,
    callbacks: C,
    dispatch: Dispatch<C>,
}

type Parts<'i, 'o, R, E> = (Handle, Draft<'i, 'o>, Option<Answerer>, Decode<R, E>);
type Dispatch<C> = fn(&mut C, usize, &mut [Value]) -> Result<()>;

enum Stage<'i, 'o> {
    Draft(Handle, Draft<'i, 'o>),
    /// A future waits for what must be done before its call can start.
    Preparing(Box<(Offloaded<()>, Handle, Draft<'i, 'o>)>),
    Started(StartedCall<'o>),
    Ended,
}

/// Converts an untyped outcome to the stub's types.
pub(crate) struct Decode<R, E> {
    extract: fn(&mut [Value]) -> Result<R>,
    raise: fn(&[u8]) -> Error<E>,
}

impl<'i, 'o, R> Call<'i, 'o, R> {
    pub(crate) fn new(
        target: &impl Target,
        routine: &Routine,
        args: Vec<Arg<'i, 'o>>,
        extract: fn(&mut [Value]) -> Result<R>,
    ) -> Self {
        let raise = |bytes: &[u8]| {
            let (text, encoded) = split_raised(bytes);
            Error::of_routine(encoded, &text)
        };
        let handle = target.handle();
        let options = Options {
            setbacks: handle.setbacks(),
            ..Options::default()
        };
        Self {
            stage: Stage::Draft(
                handle,
                Draft {
                    routine: routine.clone(),
                    args,
                    options,
                },
            ),
            decode: Decode { extract, raise },
            callbacks: (),
            dispatch: |(), _, _| {
                Err(Error::new(
                    ErrorKind::Callback,
                    "no closure was given; use `Routine::remote_with`",
                ))
            },
        }
    }
}

impl<'i, 'o, R, E> Call<'i, 'o, R, E> {
    pub(crate) fn raising<F>(self, raise: fn(&[u8]) -> Error<F>) -> Call<'i, 'o, R, F> {
        let decode = Decode {
            extract: self.decode.extract,
            raise,
        };
        Call {
            stage: self.stage,
            decode,
            callbacks: (),
            dispatch: self.dispatch,
        }
    }

    pub(crate) fn with_callbacks<C>(
        self,
        callbacks: C,
        dispatch: Dispatch<C>,
    ) -> Call<'i, 'o, R, E, C> {
        Call {
            stage: self.stage,
            decode: self.decode,
            callbacks,
            dispatch,
        }
    }
}

impl<'i, 'o, R, E, C> Call<'i, 'o, R, E, C> {
    /// Fails the call with [`ErrorKind::Timeout`] if it has not ended this long after it was made.
    ///
    /// The routine is then cancelled. If it outlasts the [grace](Timeouts::grace), its worker is ended.
    pub fn timeout(self, limit: Duration) -> Self {
        self.with(|options| options.timeout = Some(limit))
    }

    /// Lays these time limits over the handle's, for this call. Unlike [`timeout`](Self::timeout),
    /// an execution timeout leaves out the wait for the worker and for earlier calls.
    pub fn with_timeouts(self, timeouts: Timeouts) -> Self {
        self.with(|options| options.timeouts = Some(timeouts.into()))
    }

    /// `report` gets the call's timings and byte counts as it is collected or dropped. The timings
    /// are zero if no reply came.
    pub fn with_stats(self, report: impl FnOnce(Stats) + Send + Sync + 'static) -> Self {
        self.with(|options| options.stats = Some(Box::new(report)))
    }

    /// Says that the call is safe to run more than once. A pool then moves it to another worker if
    /// its own is lost. This means nothing to a plain handle.
    pub fn repeatable(self) -> Self {
        self.with(|options| options.hints.is_repeatable = true)
    }

    /// See [`embed::lending`](crate::embed::lending).
    pub(crate) fn lending(self) -> Self {
        self.with(|options| options.hints.may_lend = true)
    }

    /// A pool gives the call only to a worker that meets these needs. A plain handle refuses it.
    pub fn requiring(self, needs: Needs) -> Self {
        self.with(|options| options.hints.needs = Some(needs.into()))
    }

    /// A number that the routine's time grows in step with, in place of its `CalcOrder`.
    pub fn cost(self, cost: f64) -> Self {
        self.with(|options| options.hints.cost = Some(cost))
    }

    /// Each present and future worker of a pool runs the call, before any that it is given later.
    /// The result is the first worker's. If that is an error, no new worker runs it.
    pub fn on_every_worker(self) -> Self {
        self.with(|options| options.hints.is_setup = true)
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        if let Stage::Draft(_, draft) = &mut self.stage {
            change(&mut draft.options);
        }
        self
    }

    /// Makes the call and waits for its result. Callbacks run on this thread.
    pub fn call(self) -> Result<R, E> {
        let Self {
            stage,
            decode,
            mut callbacks,
            dispatch,
        } = self;
        let started = stage.start(LoanPeriod::Throughout).map_err(Error::widen)?;
        decode.wait(started, &mut |position, values| {
            dispatch(&mut callbacks, position, values)
        })
    }

    /// As [`call`](Self::call), but writes the result into the caller's buffers: `&mut c` for one
    /// OUT parameter, or a tuple with one place for each. Elements outside a section are kept.
    pub fn call_into<'d>(self, destinations: impl Destinations<'d, R>) -> Result<(), E> {
        let Stage::Draft(handle, mut draft) = self.stage else {
            return Err(already_started().widen());
        };
        let mut places = Vec::new();
        destinations.collect(&mut places, Seal);
        let mut args: Vec<Arg<'_, '_>> = std::mem::take(&mut draft.args);
        let params = draft.routine.method().params.iter();
        let outs = params
            .zip(&mut args)
            .filter(|(param, _)| param.mode == Mode::Out && param.ty != Type::File);
        outs.zip(places).for_each(|((_, arg), place)| *arg = place);
        let (stage, decode) = (
            Stage::Draft(handle, Draft { args, ..draft }),
            Decode {
                extract: |_| Ok(()),
                raise: self.decode.raise,
            },
        );
        Call {
            stage,
            decode,
            callbacks: self.callbacks,
            dispatch: self.dispatch,
        }
        .call()
    }

    /// Starts the call and returns without waiting for its result.
    ///
    /// The inputs have been sent or copied by then. They are copied only when the worker is busy
    /// or still starting; beyond 64 MiB or 16,384 queued calls on a handle, this waits instead.
    /// Callbacks run on a thread of the library, and INOUT arguments change in [`Session::wait`].
    pub fn submit(self) -> Result<Session<'o, R, E>, E>
    where
        C: Send + 'static,
    {
        let (handle, draft, answerer, decode) = self.into_parts().map_err(Error::widen)?;
        let started_call = StartedCall::start(handle, draft, LoanPeriod::Submit, answerer)
            .map_err(Error::widen)?;
        Ok(Session::new(started_call, decode))
    }

    /// As `submit`, with no wait. The inputs last for ever, so they need not have been sent.
    pub(crate) fn submit_at_once(self) -> Result<Session<'o, R, E>, E>
    where
        'i: 'static,
        C: Send + 'static,
    {
        let (handle, draft, answerer, decode) = self.into_parts().map_err(Error::widen)?;
        let started_call = StartedCall::queue(handle, draft, LoanPeriod::Submit, answerer, false);
        Ok(Session::new(started_call.map_err(Error::widen)?, decode))
    }

    /// Takes the call apart, and wraps its callbacks to run on a thread of the library.
    #[inline]
    pub(crate) fn into_parts(self) -> Result<Parts<'i, 'o, R, E>>
    where
        C: Send + 'static,
    {
        let (Stage::Draft(handle, draft), mut callbacks, dispatch) =
            (self.stage, self.callbacks, self.dispatch)
        else {
            return Err(already_started());
        };
        let answerer = answerer(&draft.routine, move |position, values| {
            dispatch(&mut callbacks, position, values)
        });
        Ok((handle, draft, answerer, self.decode))
    }
}

// Nothing in a call is ever pinned.
impl<R, E, C> Unpin for Call<'_, '_, R, E, C> {}

impl<R, E, C> Future for Call<'_, '_, R, E, C> {
    type Output = Result<R, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self {
            stage,
            decode,
            callbacks,
            dispatch,
        } = self.get_mut();
        ready!(stage.poll_prepared(context)).map_err(Error::widen)?;
        // The call is moved out, so that a callback's panic drops it and frees the worker.
        let mut started = std::mem::replace(stage, Stage::Ended)
            .start(LoanPeriod::Polls)
            .map_err(Error::widen)?;
        let polled = decode.poll(&mut started, context, &mut |position, values| {
            dispatch(callbacks, position, values)
        });
        if polled.is_pending() {
            *stage = Stage::Started(started);
        }
        polled
    }
}

impl<'o> Stage<'_, 'o> {
    /// Does on another thread what starting the call would wait for: replacing a lost object's
    /// worker, or fetching inputs.
    fn poll_prepared(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        if let Self::Draft(handle, draft) = self
            && let Some(work) = preparation(handle, draft)
            && let Self::Draft(handle, draft) = std::mem::replace(self, Self::Ended)
        {
            *self = Self::Preparing(Box::new((work, handle, draft)));
        }
        match self {
            Self::Preparing(waiting) => (Pin::new(&mut waiting.0).poll(context))
                .map_err(|error| worker_call::blame(&waiting.2.routine, error)),
            _ => Poll::Ready(Ok(())),
        }
    }

    fn start(self, loan: LoanPeriod) -> Result<StartedCall<'o>> {
        let start = |handle, mut draft: Draft<'_, 'o>| {
            let answerer = draft.options.answerer.take();
            StartedCall::start(handle, draft, loan, answerer)
        };
        match self {
            Self::Draft(handle, draft) => start(handle, draft),
            Self::Preparing(waiting) => start(waiting.1, waiting.2),
            Self::Started(started) => Ok(started),
            Self::Ended => Err(already_started()),
        }
    }
}

fn preparation(handle: &Handle, draft: &Draft<'_, '_>) -> Option<Offloaded<()>> {
    if handle.awaits_worker() {
        let (handle, setbacks) = (handle.clone(), draft.options.setbacks);
        return Some(offload(move || handle.serving(setbacks).map(drop)));
    }
    has_handles(&draft.args).then_some(())?;
    Some(offload(handle.current().engine().ok()?.fetches(draft)?))
}

impl<R, E> Clone for Decode<R, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, E> Copy for Decode<R, E> {}

impl<R, E> Decode<R, E> {
    /// Whether the two are certainly the same.
    #[inline]
    fn is(&self, other: &Self) -> bool {
        std::ptr::fn_addr_eq(self.extract, other.extract)
            && std::ptr::fn_addr_eq(self.raise, other.raise)
    }

    fn wait(
        &self,
        mut started: StartedCall<'_>,
        callbacks: worker_call::Callbacks<'_>,
    ) -> Result<R, E> {
        let outcome = started.wait(callbacks);
        self.apply(started.routine(), outcome)
    }

    fn poll(
        &self,
        started: &mut StartedCall<'_>,
        context: &mut Context<'_>,
        callbacks: worker_call::Callbacks<'_>,
    ) -> Poll<Result<R, E>> {
        let outcome = ready!(started.poll(context, callbacks));
        Poll::Ready(self.apply(started.routine(), outcome))
    }

    pub fn apply(&self, routine: &Routine, outcome: Result<Outcome>) -> Result<R, E> {
        crate::client::events::deliver();
        match outcome {
            Ok(Outcome::Returned(mut values)) => {
                (self.extract)(&mut values).map_err(|error| error.within(routine).widen())
            }
            Ok(Outcome::Bytes(raised, origin)) => {
                Err((self.raise)(raised.bytes()).at(origin).within(routine))
            }
            Err(error) => Err(error.widen()),
        }
        .map_err(|error| routine.mark(error))
    }
}

fn already_started() -> Error {
    Error::argument("this call has already been polled as a future")
}

impl<R, E, C> std::fmt::Debug for Call<'_, '_, R, E, C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}
