//! A worker that is an agent: its calls run side by side, and end in any order.
//!
//! The agent watches its own workers, so no call has a turn here, and none gets the agent ended.

use std::task::Waker;

use ninf_scheduler::Share;

use super::{CallId, StateMachine};
use crate::wire::Kind;
use crate::wire::tree::{Report, pack_share};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Agent {
    /// The calls that may have ended, in that order, so that their pool need not look at the others.
    pub changed: Vec<CallId>,
    pub waker: Option<Waker>,
    /// The share is sent again on each new connection.
    share: Option<u64>,
    report: Option<Report>,
}

impl StateMachine {
    /// Call this before the first call.
    pub fn expect_agent(&mut self) {
        self.agent.get_or_insert_default();
    }

    pub fn is_agent(&self) -> bool {
        self.agent.is_some()
    }

    pub fn set_share(&mut self, share: Share) {
        self.agent.get_or_insert_default().share = Some(pack_share(share));
        self.send_share();
    }

    pub(super) fn send_share(&mut self) {
        if let Some(share) = self.agent.as_ref().and_then(|it| it.share) {
            self.signal(Kind::Share, share);
        }
    }

    /// The agent's newest report, if one has come since the last was taken.
    pub fn take_report(&mut self) -> Option<Report> {
        self.agent.as_mut()?.report.take()
    }

    pub(super) fn on_report(&mut self, report: postcard::Result<Report>) -> Result<()> {
        let report = report.map_err(|_| Error::protocol("an agent's report is malformed"))?;
        self.agent
            .iter_mut()
            .for_each(|it| it.report = Some(report.clone()));
        Ok(())
    }

    /// The calls that may have ended since this was last asked.
    pub fn take_changed(&mut self) -> Vec<CallId> {
        (self.agent.as_mut()).map_or_else(Vec::new, |it| std::mem::take(&mut it.changed))
    }

    /// Returns whether a call may have ended. If not, `waker` is woken when one does.
    pub fn watch_calls(&mut self, waker: Option<Waker>) -> bool {
        let agent = self.agent.get_or_insert_default();
        agent.waker = waker.filter(|_| agent.changed.is_empty());
        !agent.changed.is_empty()
    }

    /// Lets an agent forget one reply. A single number would keep all those behind a long call.
    pub(super) fn take_reply(&mut self, seq: u64) {
        if self.is_agent() {
            self.outbox.signal(Kind::Taken, seq);
        }
    }
}
