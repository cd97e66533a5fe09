//! A started call, on a worker or on a pool.

use std::task::{Context, Poll, Waker};

use super::ticket::{Callbacks, Draft, Loan, Outcome, Ticket};
use super::{Answerer, CallbackId, Routine, bind};
use crate::pool::Claim;
use crate::{Handle, Result};

pub(crate) enum Tracker<'o> {
    Direct(Ticket<'o>),
    Pooled(Claim<'o>),
}

/// The same method of either.
macro_rules! either {
    ($tracker:expr, $it:ident => $call:expr) => {
        match $tracker {
            Tracker::Direct($it) => $call,
            Tracker::Pooled($it) => $call,
        }
    };
}

impl<'o> Tracker<'o> {
    /// With [`Loan::Submit`], the inputs are free when this returns.
    #[inline]
    pub fn start(draft: Draft<'_, 'o>, loan: Loan, answerer: Option<Answerer>) -> Result<Self> {
        if let Some(engine) = draft.handle.engine_for(&draft.args)? {
            return Claim::start(engine, draft, answerer, loan == Loan::Submit).map(Self::Pooled);
        }
        let runner = answerer.map(|answerer| bind(answerer, &draft.handle));
        let mut ticket = draft.start(loan, runner)?;
        if loan == Loan::Submit {
            ticket.wait_accepted(true)?;
        }
        Ok(Self::Direct(ticket))
    }

    pub fn handle(&self) -> &Handle {
        either!(self, it => it.handle())
    }

    pub fn routine(&self) -> &Routine {
        either!(self, it => it.routine())
    }

    #[inline]
    pub fn wait(&mut self, callbacks: Callbacks<'_>) -> Result<Outcome> {
        either!(self, it => it.wait(callbacks))
    }

    pub fn poll(
        &mut self,
        context: &mut Context<'_>,
        callbacks: Callbacks<'_>,
    ) -> Poll<Result<Outcome>> {
        either!(self, it => it.poll(context, callbacks))
    }

    pub fn is_nested(&self) -> bool {
        either!(self, it => it.is_nested())
    }

    /// The running callbacks of which one must end before this call can, if that is certain.
    pub fn blockers(&self) -> Vec<CallbackId> {
        match self {
            Self::Direct(ticket) => Vec::from_iter(ticket.blocker()),
            Self::Pooled(claim) => claim.watch().blockers(),
        }
    }

    pub fn has_ended(&self, waker: Option<&Waker>) -> bool {
        match self {
            Self::Direct(ticket) => ticket.probe(waker).is_some(),
            Self::Pooled(claim) => claim.has_ended(waker),
        }
    }

    pub fn cancel(&self, forced: bool) {
        match self {
            Self::Direct(ticket) if forced => ticket.force_cancel(),
            Self::Direct(ticket) => ticket.cancel(),
            Self::Pooled(claim) => claim.cancel(forced),
        }
    }

    pub fn recall(&self) {
        match self {
            Self::Direct(ticket) => ticket.recall(),
            Self::Pooled(claim) => claim.recall(),
        }
    }
}
