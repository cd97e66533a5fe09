//! The caller's side of one call on a pool.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use ninf_scheduler::TaskId;

use super::Engine;
use super::lending::Lender;
use super::marshalled::{Delivery, MarshalledCall};
use super::task::Owner;
use crate::client::callback::{self, Answerer, CallbackId};
use crate::client::connection::Connection;
use crate::client::cycle;
use crate::client::interrupt::{self, thread_waker};
use crate::client::machine::CallId;
use crate::client::worker_call::{Callbacks, Draft, Outcome};
use crate::flow::Keeper;
use crate::{Error, ErrorKind, Result, Routine, Stats, lock};

/// A caller reads its own reply for this long, and then leaves that to the pool's threads.
const BRIEFLY: Duration = Duration::from_micros(300);

/// Dropping a `PoolCall` cancels the call.
pub(crate) struct PoolCall<'o> {
    watch: Watch,
    delivery: Delivery<'o>,
}

/// Lets other threads probe and cancel a call, until its outcome is taken.
#[derive(Clone)]
pub(crate) struct Watch {
    engine: Arc<Engine>,
    id: TaskId,
    mailbox: Arc<Mailbox>,
}

#[derive(Default)]
pub(super) struct Mailbox(Mutex<Mail>);

#[derive(Default)]
struct Mail {
    has_ended: bool,
    outcome: Option<(Result<Outcome>, Stats)>,
    /// Callbacks that must run on the caller's thread.
    asks: Vec<(Arc<Connection>, CallId, u64)>,
    waker: Option<Waker>,
    /// A [`Watch`] has its own waker, so that it does not displace the caller's.
    watcher: Option<Waker>,
}

impl Mailbox {
    /// Stores the outcome, and returns the wakers to wake.
    pub fn finish(
        &self,
        outcome: Result<Outcome>,
        stats: Stats,
    ) -> impl Iterator<Item = Waker> + use<> {
        let mut mail = lock(&self.0);
        (mail.has_ended, mail.outcome) = (true, Some((outcome, stats)));
        mail.waker.take().into_iter().chain(mail.watcher.take())
    }

    fn answerer(self: &Arc<Self>) -> Answerer {
        let mailbox = self.clone();
        Arc::new(move |connection, id, seq| {
            let mut mail = lock(&mailbox.0);
            mail.asks.push((connection.clone(), id, seq));
            let waker = mail.waker.take();
            drop(mail);
            waker.into_iter().for_each(Waker::wake);
        })
    }
}

impl<'o> PoolCall<'o> {
    /// Without an `answerer`, callbacks run in `wait` or `poll`. Unless `may_wait` is set, the call
    /// joins the queue even if that is full.
    pub fn start(
        engine: Arc<Engine>,
        keeper: &dyn Fn() -> Keeper,
        draft: Draft<'_, 'o>,
        answerer: Option<Answerer>,
        may_wait: bool,
    ) -> Result<Self> {
        let mailbox = Arc::<Mailbox>::default();
        let answerer =
            answerer.or_else(|| draft.routine.has_callbacks().then(|| mailbox.answerer()));
        let may_lend = draft.options.hints.may_lend;
        #[allow(unsafe_code)]
        // SAFETY: a call with a loan gets its `Lender` below, which is dropped before this returns.
        let (marshalled, delivery) =
            unsafe { MarshalledCall::lending(draft, answerer, &engine, keeper, may_lend) }?;
        let mut state = match may_wait && !callback::is_in_callback() {
            true => engine.lock_with_room(marshalled.deadline)?,
            false => engine.lock(),
        };
        let is_alone = state.tasks.is_empty();
        let id = state.submit(marshalled, Owner::PoolCall(mailbox.clone()));
        let lender = (state.tasks.get(id)).and_then(|it| Lender::of(&it.marshalled));
        // A caller that polled for its last result will do so again. If not, a tick collects it.
        match std::mem::take(&mut state.is_polled) && is_alone {
            true => state.drive_unwatched(),
            false => state.drive(),
        }
        let settled = lender.as_ref().map_or(Ok(()), Lender::settle);
        if settled.is_err() {
            state.schedule.cancel(id, false);
        }
        drop(state);
        let this = Self {
            watch: Watch {
                engine,
                id,
                mailbox,
            },
            delivery,
        };
        settled?;
        lender.map_or(Ok(()), Lender::wait).map(|()| this)
    }

    /// Starts a call that another process has marshalled. Its callbacks run where it is waited for.
    pub fn forward(engine: &Arc<Engine>, call: MarshalledCall) -> Self {
        Self::forward_all(engine, [call]).remove(0)
    }

    /// As `forward`, for calls that the pool may send together.
    pub fn forward_all(
        engine: &Arc<Engine>,
        calls: impl IntoIterator<Item = MarshalledCall>,
    ) -> Vec<Self> {
        let mut state = engine.lock();
        let submit = |mut call: MarshalledCall| {
            let (engine, mailbox) = (engine.clone(), Arc::<Mailbox>::default());
            if call.answerer.is_none() && call.routine.has_callbacks() {
                call.answerer = Some(mailbox.answerer());
            }
            let delivery = Delivery::new(call.routine.clone(), &mut call.plan, Default::default());
            let id = state.submit(call.into(), Owner::PoolCall(mailbox.clone()));
            let watch = Watch {
                engine,
                id,
                mailbox,
            };
            Self { watch, delivery }
        };
        let started = calls.into_iter().map(submit).collect();
        state.drive();
        started
    }

    pub fn routine(&self) -> &Routine {
        &self.delivery.routine
    }

    pub fn watch(&self) -> Watch {
        self.watch.clone()
    }

    pub fn wait(&mut self, callbacks: Callbacks<'_>) -> Result<Outcome> {
        self.wait_end(callbacks)?;
        self.deliver()
    }

    /// As `wait`, but leaves the outcome to be collected.
    pub fn wait_end(&self, callbacks: Callbacks<'_>) -> Result<()> {
        if self.poll_briefly() {
            return Ok(());
        }
        let waker = thread_waker().1;
        loop {
            match self.poll_end(&mut Context::from_waker(&waker), callbacks) {
                Poll::Ready(waited) => return waited,
                Poll::Pending if callback::is_in_callback() => {
                    cycle::check(self.watch.blockers()).map_err(|it| it.within(self.routine()))?;
                }
                Poll::Pending => {}
            }
            interrupt::park().inspect_err(|_| self.cancel(true))?;
        }
    }

    /// Reads the reply on this thread if it comes very soon, which saves waking three threads.
    /// Returns whether the call has ended.
    pub fn poll_briefly(&self) -> bool {
        if self.watch.has_ended() {
            return true;
        }
        let mut state = self.watch.engine.lock();
        if state.tasks.len() != 1 {
            return false;
        }
        state.is_polled = true;
        // The member that was sent the call stays in this list while the pool polls it.
        let mut polled = (state.touched.iter()).filter_map(|id| state.members.get(*id));
        if let Some(member) = polled.find(|it| !it.flight.is_empty()) {
            let connection = member.worker.connection.clone();
            drop(state);
            connection.lock().await_reply(BRIEFLY);
            state = self.watch.engine.lock();
            state.drive_unwatched();
        }
        let has_ended = self.watch.has_ended();
        if !has_ended {
            state.drive();
        }
        has_ended
    }

    pub fn poll(
        &mut self,
        context: &mut Context<'_>,
        callbacks: Callbacks<'_>,
    ) -> Poll<Result<Outcome>> {
        std::task::ready!(self.poll_end(context, callbacks))?;
        Poll::Ready(self.deliver())
    }

    fn deliver(&mut self) -> Result<Outcome> {
        self.take_outcome().0
    }

    /// The outcome of a call that [has ended](Self::has_ended), with its figures.
    pub fn take_outcome(&mut self) -> (Result<Outcome>, Stats) {
        let ended = lock(&self.watch.mailbox.0).outcome.take();
        let (outcome, stats) = ended.expect("a call is not used after its end");
        (self.delivery.deliver(outcome, stats), stats)
    }

    fn poll_end(&self, context: &mut Context<'_>, callbacks: Callbacks<'_>) -> Poll<Result<()>> {
        loop {
            let mut mail = lock(&self.watch.mailbox.0);
            if mail.has_ended {
                return Poll::Ready(Ok(()));
            }
            let Some((connection, id, seq)) = mail.asks.pop() else {
                mail.waker = Some(context.waker().clone());
                drop(mail);
                return match self.is_nested() {
                    true => Poll::Ready(Err(deadlock().within(self.routine()))),
                    false => Poll::Pending,
                };
            };
            drop(mail);
            let ask = connection.lock().machine.take_ask(id, Some(seq));
            if let Some(ask) = ask {
                callback::answer(&connection, self.routine(), id, *ask, callbacks);
            }
        }
    }

    /// Whether the call has ended. If not, `waker` is woken when it does.
    pub fn has_ended(&self, waker: Option<&Waker>) -> bool {
        let mut mail = lock(&self.watch.mailbox.0);
        if let Some(waker) = waker.filter(|_| !mail.has_ended) {
            mail.waker = Some(waker.clone());
        }
        mail.has_ended
    }

    /// Whether this thread is in a callback from one of the pool's workers.
    pub fn is_nested(&self) -> bool {
        callback::is_in_callback() && self.watch.engine.has_member(callback::is_answering)
    }

    pub fn cancel(&self, forced: bool) {
        self.watch.cancel(forced);
    }

    /// Cancels the call if no worker can have begun it, and returns whether that is so.
    pub fn recall(&self) -> bool {
        let mut state = self.watch.engine.lock();
        let is_untried = !self.watch.has_ended() && state.schedule.is_untried(self.watch.id);
        if is_untried {
            state.schedule.cancel(self.watch.id, false);
            state.drive();
        }
        is_untried
    }
}

impl Watch {
    fn has_ended(&self) -> bool {
        lock(&self.mailbox.0).has_ended
    }

    /// Returns the call's status if it has ended. Otherwise `waker` is woken when it does.
    pub fn probe(&self, waker: Option<&Waker>) -> (Option<Result<()>>, Stats) {
        let mut mail = lock(&self.mailbox.0);
        if let Some((outcome, stats)) = &mail.outcome {
            return (
                Some(outcome.as_ref().map(drop).map_err(Error::clone)),
                *stats,
            );
        }
        if let Some(waker) = waker {
            mail.watcher = Some(waker.clone());
        }
        (None, Stats::default())
    }

    /// Returns running callbacks, one of which must end before the call can; none if unsure.
    pub fn blockers(&self) -> Vec<CallbackId> {
        let state = self.engine.lock();
        match self.has_ended() {
            true => Vec::new(),
            false => state.blockers(),
        }
    }

    /// Whether a worker has the call now.
    pub fn is_sent(&self) -> bool {
        !self.has_ended() && self.engine.lock().schedule.is_sent(self.id)
    }

    pub fn cancel(&self, forced: bool) {
        if !self.has_ended() {
            let mut state = self.engine.lock();
            state.schedule.cancel(self.id, forced);
            state.drive();
        }
    }
}

impl Drop for PoolCall<'_> {
    fn drop(&mut self) {
        self.cancel(false);
    }
}

pub(super) fn deadlock() -> Error {
    let why = "a callback cannot wait for its own pool, whose workers might all be waiting for \
               callbacks; use a handle or another pool";
    Error::new(ErrorKind::Callback, why)
}
