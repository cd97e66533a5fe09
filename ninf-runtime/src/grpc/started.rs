//! A session's call, on the handle's own worker or on its pool.

use std::task::Waker;

use crate::call::ticket::{self, Callbacks, Draft, Loan, Outcome, Ticket};
use crate::call::{Answerer, CallbackId, bind};
use crate::client::machine::Standing;
use crate::{ErrorKind, Result, Routine, Stats, pool};

pub(super) enum Started<'o> {
    Direct(Ticket<'o>),
    /// Its inputs have been copied.
    Pooled(pool::Claim<'o>),
}

/// Lets other threads probe and cancel the call, until it is collected.
pub(super) enum Watch {
    Direct(ticket::Watch),
    Pooled(pool::Watch),
}

impl<'o> Started<'o> {
    #[inline]
    pub fn new(draft: Draft<'_, 'o>, loan: Loan, answerer: Option<Answerer>) -> Result<Self> {
        if let Some(engine) = draft.handle.engine_for(&draft.args)? {
            return pool::Claim::start(engine, draft, answerer, true).map(Self::Pooled);
        }
        let runner = answerer.map(|answerer| bind(answerer, &draft.handle));
        draft.start(loan, runner).map(Self::Direct)
    }

    pub fn routine(&self) -> &Routine {
        match self {
            Self::Direct(ticket) => ticket.routine(),
            Self::Pooled(claim) => claim.routine(),
        }
    }

    pub fn watch(&self) -> Watch {
        match self {
            Self::Direct(ticket) => Watch::Direct(ticket.watch()),
            Self::Pooled(claim) => Watch::Pooled(claim.watch()),
        }
    }

    /// Waits, and leaves the outcome to be collected. Figures mean that the routine returned.
    pub fn wait_end(&self, callbacks: Callbacks<'_>) -> Result<Option<Stats>> {
        match self {
            Self::Direct(ticket) => ticket.wait_end(callbacks),
            Self::Pooled(claim) => claim.wait_end(callbacks).map(|()| None),
        }
    }

    /// Writes the results of a call that has ended to the caller's memory.
    pub fn collect(&mut self) -> Result<Outcome> {
        match self {
            Self::Direct(ticket) => ticket.wait(&mut |_, _| Ok(())),
            Self::Pooled(claim) => claim.wait(&mut |_, _| Ok(())),
        }
    }

    /// An error if the call ended because no worker ever took it.
    pub fn check_taken(&self) -> Result<()> {
        let error = match self {
            Self::Direct(ticket) => (ticket.probe(None).and_then(Result::err))
                .filter(|error| error.kind() != ErrorKind::Cancelled && !ticket.has_left()),
            Self::Pooled(claim) => (claim.watch().probe(None).0.and_then(Result::err))
                .filter(|error| error.kind() == ErrorKind::Launch),
        };
        error.map_or(Ok(()), Err)
    }
}

impl Watch {
    pub fn probe(&self, waker: Option<&Waker>) -> (Option<Result<()>>, Stats) {
        match self {
            Self::Direct(watch) => watch.probe(waker),
            Self::Pooled(watch) => watch.probe(waker),
        }
    }

    pub fn standing(&self) -> Standing {
        match self {
            Self::Direct(watch) => watch.standing(),
            Self::Pooled(watch) if watch.is_sent() => Standing::Running,
            Self::Pooled(_) => Standing::Unconnected,
        }
    }

    pub fn blockers(&self) -> Vec<CallbackId> {
        match self {
            Self::Direct(watch) => Vec::from_iter(watch.blocker()),
            Self::Pooled(watch) => watch.blockers(),
        }
    }

    pub fn cancel(&self) {
        match self {
            Self::Direct(watch) => watch.cancel(),
            Self::Pooled(watch) => watch.cancel(false),
        }
    }
}
