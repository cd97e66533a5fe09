//! Starting a call on one worker: checking its arguments, lending them and queueing it.

use std::sync::Arc;
use std::time::Duration;

use ninf_scheduler::Needs;

use super::{POLL_BUDGET, WorkerCall, blame};
use crate::client::callback::{Answerer, bind};
use crate::client::connection::Connection;
use crate::client::machine::Submission;
use crate::data::ExtendedToken;
use crate::marshal::Signature;
use crate::marshal::caller::{self, Plan, Stores};
use crate::wire::Outgoing;
use crate::{Arg, Error, Result, Routine, Stats, Timeouts};

/// A future's inputs up to this size are copied, so that the call needs no further poll to leave.
const SMALL: u64 = 64 << 10;

/// For how long the caller's memory is on loan.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LoanPeriod {
    /// The loan lasts until the call is finished or dropped. The caller must block until then.
    Throughout,
    /// The loan lasts as long as `Throughout`, but the caller does other things meanwhile.
    Unattended,
    /// Inputs are lent until [`WorkerCall::wait_accepted`] returns, and copied rather than wait.
    Submit,
    /// Only the results are lent, as for `Unattended`. The inputs are copied at the start.
    Results,
    /// The memory is lent only during each poll.
    Polls,
}

/// A call that has not been started.
pub(crate) struct Draft<'i, 'o> {
    pub routine: Routine,
    pub args: Vec<Arg<'i, 'o>>,
    pub options: Options,
}

pub(crate) type StatsHook = Box<dyn FnOnce(Stats) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Options {
    pub timeout: Option<Duration>,
    pub timeouts: Option<Box<Timeouts>>,
    pub stats: Option<StatsHook>,
    /// The call's timings are wanted even without a hook.
    pub is_timed: bool,
    pub hints: SchedulingHints,
    /// How often its object had gone back to a checkpoint when the call was made.
    pub setbacks: u32,
    /// This runs the callbacks of a future that does not run them in its polls.
    pub answerer: Option<Answerer>,
}

/// What a call says that matters only to a pool.
#[derive(Clone, Default)]
pub(crate) struct SchedulingHints {
    pub is_repeatable: bool,
    pub is_setup: bool,
    /// Its workers never refuse a call as spent, so its inputs may be sent without a copy.
    pub may_lend: bool,
    pub cost: Option<f64>,
    pub needs: Option<Box<Needs>>,
}

impl<'o> Draft<'_, 'o> {
    /// Checks the arguments and queues the call. Without an `answerer`, callbacks run in
    /// [`WorkerCall::wait`] or [`WorkerCall::poll`].
    pub fn start(
        self,
        connection: &Arc<Connection>,
        loan: LoanPeriod,
        answerer: Option<Answerer>,
    ) -> Result<WorkerCall<'o>> {
        let Self {
            routine,
            args,
            options:
                Options {
                    timeout,
                    timeouts,
                    stats,
                    is_timed,
                    hints,
                    ..
                },
        } = self;
        if hints.needs.is_some() {
            return Err(blame(&routine, needs_a_pool()));
        }
        let mut request = caller::request(
            Signature::of(routine.method()),
            routine.fingerprint(),
            args,
            connection.max_size,
        )
        .map_err(|error| blame(&routine, error))?;
        if request.message.is_borrowed() && should_copy(connection, loan, &request.message) {
            (request.make_owned()).map_err(|error| blame(&routine, error))?;
        }
        #[allow(unsafe_code)]
        // SAFETY: the connection holds the token only for as long as `loan` says. `WorkerCall::poll`
        // takes it back before it returns, `StateMachine::release_inputs` ends the loan of the inputs,
        // and `StateMachine::release` drops the token before `stores` is used or the call is gone.
        let token = unsafe { request.loan.extend() };
        let (message, plan, stores) = request.into_parts();
        let lends_per_poll = loan == LoanPeriod::Polls && message.is_borrowed();
        let (token, polled_loan) = match loan {
            LoanPeriod::Polls => (ExtendedToken::default(), lends_per_poll.then_some(token)),
            LoanPeriod::Results => (token.into_outputs(), None),
            LoanPeriod::Throughout | LoanPeriod::Unattended | LoanPeriod::Submit => (token, None),
        };
        let results_on_loan = !matches!(loan, LoanPeriod::Submit | LoanPeriod::Polls);
        let submission = Submission {
            routine: routine.clone(),
            message,
            plan,
            loan: token,
            while_polled: lends_per_poll,
            results_on_loan,
            is_timed: is_timed || stats.is_some() || tracing::enabled!(tracing::Level::TRACE),
            is_attended: loan == LoanPeriod::Throughout,
            timeout,
            timeouts,
            runner: answerer.map(|answerer| bind(answerer, connection)),
        };
        let mut worker_call = WorkerCall::enqueue(connection.clone(), routine, submission, loan)?;
        (
            worker_call.stores,
            worker_call.stats,
            worker_call.polled_loan,
        ) = (stores, stats, polled_loan);
        Ok(worker_call)
    }
}

impl WorkerCall<'_> {
    /// Starts a call whose inputs have been marshalled before, and copied unless `loan` covers them.
    pub fn again(
        connection: &Arc<Connection>,
        routine: &Routine,
        (message, plan, loan): (Outgoing, Plan, ExtendedToken),
        timeout: Option<Duration>,
        timeouts: Option<Box<Timeouts>>,
        answerer: Option<&Answerer>,
    ) -> Result<Self> {
        let submission = Submission {
            routine: routine.clone(),
            message,
            plan,
            loan,
            while_polled: false,
            results_on_loan: false,
            is_timed: true,
            is_attended: false,
            timeout,
            timeouts,
            runner: answerer.map(|answerer| bind(answerer.clone(), connection)),
        };
        Self::enqueue(
            connection.clone(),
            routine.clone(),
            submission,
            LoanPeriod::Submit,
        )
    }

    #[inline]
    fn enqueue(
        connection: Arc<Connection>,
        routine: Routine,
        submission: Submission,
        loan: LoanPeriod,
    ) -> Result<Self> {
        let mut state = connection.lock();
        if let Some(error) = state.status.refusal() {
            // The runner is the user's code, which must not be dropped under the lock.
            drop(state);
            return Err(blame(&routine, error));
        }
        let id = state.machine.start(submission);
        if matches!(loan, LoanPeriod::Throughout | LoanPeriod::Polls) || !state.machine.may_linger()
        {
            state.send();
        }
        let is_accepted = loan == LoanPeriod::Submit && state.machine.release_inputs(id, true);
        drop(state);
        Ok(WorkerCall {
            connection,
            routine,
            id: Some(id),
            is_accepted,
            polled_loan: None,
            stores: Stores::default(),
            storing: None,
            stats: None,
        })
    }
}

fn should_copy(connection: &Arc<Connection>, loan: LoanPeriod, message: &Outgoing) -> bool {
    let size = message.size();
    let must_wait = || connection.lock().machine.should_copy(size);
    match loan {
        LoanPeriod::Throughout | LoanPeriod::Unattended => false,
        LoanPeriod::Results => true,
        LoanPeriod::Submit => must_wait(),
        LoanPeriod::Polls => size <= SMALL || (size <= POLL_BUDGET as u64 && must_wait()),
    }
}

pub(crate) fn needs_a_pool() -> Error {
    Error::argument("only a pool can meet a call's needs; make it on `site.pool(1)`, not a handle")
}
