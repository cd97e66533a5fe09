//! Sends a large call from its caller's own memory, when a worker on this host is idle.
//!
//! Such a call can be sent only once. That suffices, since it is not repeatable, is first in its
//! worker's line, and is never recalled.

use std::sync::{Arc, Mutex};

use ninf_scheduler::TaskId;

use super::state::State;
use crate::client::connection::Connection;
use crate::data::{ExtendedToken, LoanNumber};
use crate::wire::Outgoing;
use crate::{Error, ErrorKind, Result, lock};

/// A smaller message is copied, which costs less than waiting for the worker to read it.
pub(super) const SMALLEST: u64 = 4 << 20;

/// The caller's inputs. The caller must not go on until they are copied or [`Sending`] is dropped.
pub(super) struct Loan {
    number: LoanNumber,
    stage: Mutex<Stage>,
}

enum Stage {
    Offered(ExtendedToken),
    Taken(Option<Arc<Connection>>),
    Copied(Outgoing),
}

/// A connection's use of a caller's memory. Dropping it ends that, sent or not.
pub(super) struct Sending(Arc<Connection>, LoanNumber);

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
        to: &Arc<Connection>,
    ) -> Result<(Outgoing, ExtendedToken)> {
        let mut stage = lock(&self.stage);
        if !to.lock().machine.is_free() {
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

    /// Copies the inputs unless a connection has them. The pool must still be locked.
    pub fn settle(&self, message: &Outgoing) -> Result<Option<Sending>> {
        let mut stage = lock(&self.stage);
        match &mut *stage {
            Stage::Taken(connection) => Ok(connection.take().map(|it| Sending(it, self.number))),
            _ => stage.copy(message).map(|()| None),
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

impl Sending {
    pub fn wait(self) -> Result<()> {
        self.0.lock().block_until(|state| {
            let holder = state.machine.holder_of(self.1);
            (holder.is_none_or(|id| state.machine.release_inputs(id, false))).then_some(())
        })
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        if let Some(id) = state.machine.holder_of(self.1) {
            state.machine.revoke(id);
            state.send();
        }
    }
}

impl State {
    pub(super) fn is_lent(&self, task: TaskId) -> bool {
        let loan = self
            .tasks
            .get(task)
            .and_then(|it| it.marshalled.loan.as_ref());
        loan.is_some_and(|it| matches!(*lock(&it.stage), Stage::Taken(_)))
    }

    pub(super) fn has_idle_local_member(&self) -> bool {
        let mut idle = (self.members.values()).filter(|it| it.flight.is_empty());
        idle.any(|it| it.host.is_some() && self.places[it.site].spec.is_local)
    }
}
