//! Going on over a new connection, with no call lost and none run twice.
//!
//! Calls arrive in order, so one number says which of them the worker has. Only the others are
//! sent again. In return the worker repeats every reply that has not been acknowledged, and the
//! callback that it is waiting in.

use super::clock::{Alarm, Notice};
use super::{Link, Stage, Stall, StateMachine};
use crate::wire::{Heartbeat, Inbox, Kind};
use crate::{Error, ErrorKind, Result};

/// A transfer restarts after each interruption, so without a limit it might never end.
const MOST_INTERRUPTIONS: u32 = 20;

impl StateMachine {
    /// There is a connection, for the first time or in place of one that was lost.
    pub fn connect(&mut self) {
        let is_first = self.link == Link::Unborn;
        self.disconnect();
        self.link = if is_first { Link::Up } else { Link::Resuming };
        self.heartbeats = Heartbeat::new((self.now)(), self.longest_interval());
        self.adjust_heartbeats();
        self.send_share();
    }

    /// Forgets all that was half sent or half received.
    pub fn disconnect(&mut self) {
        self.collect_transfer();
        self.interruptions += u32::from(self.outbox.is_moving() || self.inbox.is_moving());
        // The worker may be done, and unable to say so.
        self.flight
            .front()
            .copied()
            .into_iter()
            .for_each(|id| self.disarm(id, Alarm::Grace));
        if let Some(message) = self.outbox.reset() {
            match self.sending.take() {
                Some(id) => {
                    (self.calls[id].submission.message, self.calls[id].stage) =
                        (message, Stage::Sent)
                }
                None => self.keep_answer(message),
            }
        }
        self.inbox = Inbox::new(self.policy.max_size);
        self.callback
            .iter_mut()
            .for_each(|callback| callback.is_expected = false);
        (self.link, self.stall, self.effects.changed) = (Link::Down, Stall::No, true);
    }

    /// The worker has every call up to `received`, and none after it.
    pub(super) fn resume(&mut self, received: u64) -> Result<()> {
        if self.link != Link::Resuming {
            return Err(Error::protocol(
                "the worker resumed a connection that was not lost",
            ));
        }
        if self.interruptions >= MOST_INTERRUPTIONS {
            let why = format!(
                "the connection broke {MOST_INTERRUPTIONS} times in one transfer; something on the way may be cutting \
                 long connections, so try another `path`"
            );
            return Err(Error::new(ErrorKind::TransferTimeout, why));
        }
        self.link = Link::Up;
        while let Some(id) = self.flight.pop_back_if(|id| self.calls[*id].seq > received) {
            self.disarm(id, Alarm::Execution);
            let call = &mut self.calls[id];
            self.flight_bytes -= call.size;
            if let Some(why) = call.verdict.clone() {
                self.finish(id, Err(why));
            } else if call.is_confirmed
                || self
                    .callback
                    .as_ref()
                    .is_some_and(|callback| callback.id == id)
            {
                return Err(Error::protocol(
                    "the worker has forgotten a call that it had received",
                ));
            } else {
                (call.stage, call.is_recalled) = (Stage::Queued, false);
                self.queued_bytes += call.size;
                self.queue.push_front(id);
            }
        }
        for at in 0..self.flight.len() {
            let id = self.flight[at];
            self.confirm(id);
            if self.calls[id].verdict.is_some() {
                self.outbox.signal(Kind::Cancel, self.calls[id].seq);
            } else if self.calls[id].is_recalled {
                self.outbox.signal(Kind::Recall, self.calls[id].seq);
            }
            if self.calls[id].notice != Notice::None {
                self.give_notice(id);
            }
        }
        self.send_share();
        if self.is_closing {
            self.outbox.signal(Kind::Close, 0);
        }
        // `Resume` goes last, because the worker starts no call until it has that.
        self.outbox.signal(Kind::Resume, self.acked());
        self.effects.changed = true;
        Ok(())
    }

    /// The worker has all of the call, so its inputs will not be needed again.
    pub(super) fn confirm(&mut self, id: super::CallId) {
        let call = &mut self.calls[id];
        (
            call.is_confirmed,
            call.submission.message,
            self.effects.changed,
        ) = (true, Default::default(), true);
    }

    /// Sends a signal now, or leaves it to [`resume`](Self::resume).
    pub(super) fn signal(&mut self, kind: Kind, seq: u64) {
        if self.link == Link::Up {
            self.outbox.signal(kind, seq);
        }
    }
}
