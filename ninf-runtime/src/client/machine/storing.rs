//! Calls whose replies have arrived, and whose OUT files are not yet in place.
//!
//! The worker has no more to do with such a call, so a slow disk cannot get the worker ended.
//! Later results wait behind it, so that a call's success shows that earlier files are in place.

use super::clock::Alarm;
use super::{CallId, Reply, Stage, StateMachine};
use crate::{Error, Result};

impl StateMachine {
    /// Ends a call that has left the flight, now or once the files are in place.
    #[inline]
    pub(super) fn finish_after_files(&mut self, id: CallId, outcome: Result<Reply>) {
        let has_files = matches!(&outcome, Ok(Reply::Returned(results)) if results.has_files());
        match outcome {
            Ok(reply) if has_files || !self.storing.is_empty() => {
                self.disarm(id, Alarm::Execution);
                self.calls[id].stage = Stage::Storing;
                self.storing.push_back((id, reply));
                self.poll_files();
            }
            outcome => self.finish(id, outcome),
        }
    }

    /// Ends the calls whose files are in place. Call this after each step of the file queue.
    pub fn poll_files(&mut self) {
        self.effects.changed = true;
        while let Some((id, mut reply)) = self.storing.pop_front() {
            let stored = match &mut reply {
                Reply::Returned(results) => results.poll_files(),
                Reply::Bytes(..) => Some(Ok(())),
            };
            match stored {
                Some(stored) => self.finish(id, stored.map(|()| reply)),
                None => return self.storing.push_front((id, reply)),
            }
        }
    }

    pub fn is_storing(&self) -> bool {
        !self.storing.is_empty()
    }

    /// Ends the call now. Its files replace nothing, unless they have begun to.
    pub(super) fn abandon_files(&mut self, id: CallId, why: Error) {
        self.storing.retain(|(storing, _)| *storing != id);
        self.finish(id, Err(why));
        self.poll_files();
    }
}
