//! Sends a large call from its caller's own memory, when a worker on this host is idle.
//!
//! Such a call can be sent only once. That suffices, since it is not repeatable, is first in its
//! worker's line, and is never recalled.

use std::sync::{Arc, Mutex};

use super::marshalled::MarshalledCall;
use super::state::State;
use crate::client::connection::Connection;
use crate::data::{ExtendedToken, LoanNumber};
use crate::wire::Outgoing;
use crate::{Error, ErrorKind, Result, lock};

/// A smaller message is copied, which costs less than waiting for the worker to read it.
pub(super) const SMALLEST: u64 = 4 << 20;

/// The caller's inputs, which stay borrowed until their [`Lender`] is dropped.
pub(super) struct Loan {
    number: LoanNumber,
    stage: Mutex<Stage>,
}

enum Stage {
    Offered(ExtendedToken),
    /// The token is gone, or this connection has it.
    Taken(Option<Arc<Connection>>),
    Copied(Outgoing),
}

/// The caller's side of a call with a loan. Dropping it ends the loan, sent or not.
pub(super) struct Lender(Arc<MarshalledCall>);

impl Loan {
    pub fn new(token: ExtendedToken) -> Option<Self> {
        Some(Self {
            number: token.number()?,
            stage: Stage::Offered(token).into(),
        })
    }

    /// What to send of the borrowed `message`, and the token for that. It fails the second time.
    pub fn take(
        &self,
        message: &Outgoing,
        (to, is_local): (&Arc<Connection>, bool),
    ) -> Result<(Outgoing, ExtendedToken)> {
        let mut stage = lock(&self.stage);
        if !(is_local && to.lock().machine.is_free()) {
            stage.copy(message)?;
        }
        match &mut *stage {
            Stage::Copied(copy) => Ok((copy.share(), ExtendedToken::default())),
            Stage::Offered(token) => {
                let token = std::mem::take(token);
                *stage = Stage::Taken(Some(to.clone()));
                Ok((message.share(), token))
            }
            Stage::Taken(_) => Err(Error::new(ErrorKind::Protocol, "a call was sent twice")),
        }
    }
}

impl Stage {
    /// If there is no memory for the copy, the token is gone all the same.
    fn copy(&mut self, message: &Outgoing) -> Result<()> {
        if let Self::Offered(token) = self {
            let (token, mut copy) = (std::mem::take(token), message.share());
            *self = Self::Taken(None);
            copy.make_owned(&token)?;
            *self = Self::Copied(copy);
        }
        Ok(())
    }
}

impl Lender {
    pub fn of(call: &Arc<MarshalledCall>) -> Option<Self> {
        call.loan.as_ref().map(|_| Self(call.clone()))
    }

    fn loan(&self) -> &Loan {
        self.0.loan.as_ref().expect("a lender's call has a loan")
    }

    /// Copies the inputs unless a connection has them. The pool must still be locked.
    pub fn settle(&self) -> Result<()> {
        lock(&self.loan().stage).copy(&self.0.message)
    }

    fn connection(&self) -> Option<Arc<Connection>> {
        match &*lock(&self.loan().stage) {
            Stage::Taken(connection) => connection.clone(),
            _ => None,
        }
    }

    /// Blocks until a connection that has the inputs has sent them.
    pub fn wait(self) -> Result<()> {
        let Some(connection) = self.connection() else {
            return Ok(());
        };
        connection.lock().block_until(|state| {
            let holder = state.machine.holder_of(self.loan().number);
            (holder.is_none_or(|id| state.machine.release_inputs(id, false))).then_some(())
        })
    }
}

impl Drop for Lender {
    fn drop(&mut self) {
        let mut stage = lock(&self.loan().stage);
        if matches!(*stage, Stage::Copied(_)) {
            return;
        }
        let last = std::mem::replace(&mut *stage, Stage::Taken(None));
        drop(stage);
        if let Stage::Taken(Some(connection)) = last {
            let mut state = connection.lock();
            if let Some(id) = state.machine.holder_of(self.loan().number) {
                state.machine.revoke(id);
                state.send();
            }
        }
    }
}

impl State {
    pub(super) fn has_idle_local_member(&self) -> bool {
        let mut idle = (self.members.values()).filter(|it| it.flight.is_empty());
        idle.any(|it| it.host.is_some() && self.places[it.site].spec.is_local)
    }
}
