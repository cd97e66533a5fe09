//! What the [trace](crate::trace) is told of calls. Without one, each hook is a single test.

use super::{CallId, Reply, StateMachine};
use crate::wire::Status;
use crate::{Error, ErrorKind, Result};

impl StateMachine {
    #[inline]
    pub(super) fn trace_turn(&self) {
        if let Some(track) = &self.trace
            && let Some(&id) = self.flight.front()
        {
            track.call_began(id, &self.calls[id].submission.routine);
        }
    }

    pub(super) fn trace_ask(&self, id: CallId, position: usize) {
        if let Some(track) = &self.trace {
            let param = self.calls[id]
                .submission
                .routine
                .method()
                .params
                .get(position);
            let name = param.map(|param| param.name.as_str()).unwrap_or_default();
            track.callback_began(format!("callback {name}").trim_end());
        }
    }

    pub(super) fn trace_answer(&self) {
        if let Some(track) = &self.trace {
            track.callback_ended();
        }
    }

    #[inline]
    pub(super) fn trace_end(&self, id: CallId, outcome: &Result<Reply>, has_reply: bool) {
        if self.trace.is_some() {
            self.record_end(id, outcome, has_reply);
        }
    }

    #[cold]
    fn record_end(&self, id: CallId, outcome: &Result<Reply>, has_reply: bool) {
        let call = &self.calls[id];
        let error = call.verdict.clone().or_else(|| match outcome {
            Err(error) => Some(error.clone()),
            Ok(Reply::Bytes(Status::Raised, _)) => Some(Error::new(
                ErrorKind::Routine,
                "the routine returned its own error",
            )),
            Ok(Reply::Bytes(Status::Unknown, _)) => Some(Error::new(
                ErrorKind::UnknownEntry,
                "the worker has no routine of this name and signature",
            )),
            Ok(_) => None,
        });
        if let Some(track) = &self.trace {
            let stats = has_reply.then_some(&call.stats);
            track.call_ended(id, &call.submission.routine, stats, error.as_ref());
        }
    }
}
