//! What goes to the worker, and when: flow control, and transfers from memory that is on loan.

use slab::Slab;

use super::{CallId, Link, Pending, STALL, Stage, Stall, StateMachine};
use crate::data::ExtendedToken;
use crate::wire::{Kind, WINDOW_BYTES, WINDOW_CALLS};

/// Beyond this many framed bytes, calls stay in the queue, where they can be cancelled.
const BACKLOG: usize = 256 << 10;
/// The most calls, and bytes, that wait to share one write.
const BATCH_CALLS: usize = 32;
const BATCH_BYTES: u64 = 16 << 10;

impl StateMachine {
    /// Whether there is certainly nothing to send.
    #[inline]
    pub fn is_quiet(&self) -> bool {
        self.queue.is_empty()
            && self.callback.is_none()
            && !self.outbox.is_busy()
            && self.outbox.backlog() == 0
    }

    /// Whether an array or a file is on its way out.
    pub fn is_sending(&self) -> bool {
        self.outbox.is_moving()
    }

    /// Whether the queued calls can wait for more, to share a write. They are behind another call,
    /// and its reply, any wait or the supervisor's next look sends them.
    pub fn may_linger(&self) -> bool {
        (self.was_brief || self.is_agent())
            && self.is_running()
            && self.queue.len() < BATCH_CALLS
            && self.queued_bytes < BATCH_BYTES
    }

    /// Lends the inputs while the call's owner is present. It may overtake a stalled future.
    pub fn lend(&mut self, id: CallId) {
        match self.calls[id].stage {
            Stage::Parked => {
                self.calls[id].stage = Stage::Queued;
                self.queue.push_front(id);
                self.queued_bytes += self.calls[id].size;
            }
            Stage::Sending => {
                self.stall = Stall::No;
                self.outbox.resume();
            }
            Stage::Queued => self.park_stalled(),
            _ => {}
        }
        self.calls[id].submission.while_polled = false;
    }

    pub fn hurry(&mut self, id: CallId) {
        if let Some(at) = self.queue.iter().rposition(|&queued| queued == id) {
            self.queue.remove(at);
            self.queue.push_front(id);
        }
    }

    pub(super) fn park_stalled(&mut self) {
        if self.stall == Stall::Overdue
            && let Some(stalled) = self.withdraw()
        {
            self.calls[stalled].stage = Stage::Parked;
            self.wake(stalled);
        }
    }

    /// Ends the loan as a future leaves `poll`, so its inputs are not read until the next.
    pub fn reclaim(&mut self, id: CallId) {
        self.calls[id].submission.while_polled = true;
        if self.sending == Some(id) {
            self.pause();
        }
    }

    /// Moves an answer, or the calls that flow control allows, to the outbox.
    pub(super) fn feed(&mut self) {
        loop {
            self.outbox.fill(loan_of(&self.calls, self.sending));
            self.collect_transfer();
            if self.outbox.is_busy() || self.outbox.backlog() >= BACKLOG {
                // A paused transfer can go on only in its future's poll.
                let paused = (self.sending)
                    .filter(|_| !self.outbox.has_output() && !self.outbox.waits_for_file());
                paused
                    .filter(|&id| self.calls[id].waker.is_some())
                    .into_iter()
                    .for_each(|id| self.wake(id));
                return;
            }
            if self.send_answer() {
                continue;
            }
            let Some(id) = self
                .queue
                .front()
                .copied()
                .filter(|&id| self.link == Link::Up && self.may_send(id))
            else {
                return;
            };
            self.send(id);
        }
    }

    fn may_send(&self, id: CallId) -> bool {
        let Some(&oldest) = self.flight.front() else {
            return true;
        };
        let call = &self.calls[id];
        // A transfer that can stall must not get in the way of a running call's answers.
        let can_stall = call.submission.while_polled
            || call.submission.message.is_borrowed() && !call.submission.results_on_loan;
        let is_within_window = self.flight.len() < WINDOW_CALLS
            && self.flight_bytes - self.calls[oldest].size + call.size <= WINDOW_BYTES;
        // An agent takes calls for all its workers, and its pool sends no more than those need.
        !can_stall && (is_within_window || self.is_agent())
    }

    fn send(&mut self, id: CallId) {
        let acked = self.acked();
        self.last_seq += 1;
        let call = &mut self.calls[id];
        self.queue.pop_front();
        self.queued_bytes -= call.size;
        self.flight.push_back(id);
        self.flight_bytes += call.size;
        (call.seq, call.stage, self.effects.changed) = (self.last_seq, Stage::Sent, true);
        let message = std::mem::take(&mut call.submission.message);
        match self.outbox.send(Kind::Call, call.seq, acked, message) {
            Some(message) => call.submission.message = message,
            None => (call.stage, self.sending) = (Stage::Sending, Some(id)),
        }
        if self.sending.is_some() && call.submission.while_polled {
            self.pause();
        }
        self.note_turn();
    }

    fn pause(&mut self) {
        self.outbox.pause(loan_of(&self.calls, self.sending));
        // Another thread must now send the rest of the chunk.
        self.effects.changed = true;
        self.stall = Stall::Until((self.now)() + STALL);
        self.collect_transfer();
    }

    pub(super) fn collect_transfer(&mut self) {
        let Some((message, fault)) = self.outbox.take_ended() else {
            return;
        };
        let Some(id) = self.sending.take() else {
            return self.keep_answer(message);
        };
        (self.calls[id].stage, self.stall, self.effects.changed) = (Stage::Sent, Stall::No, true);
        if let Some(error) = fault {
            self.land(id);
            return self.finish(id, Err(error));
        }
        if self.policy.resumable {
            self.calls[id].submission.message = message;
        }
        self.note_turn();
    }

    /// Takes back the call that is being sent, unless its last bytes have been framed.
    pub(super) fn withdraw(&mut self) -> Option<CallId> {
        let Some(message) = self.outbox.abandon(loan_of(&self.calls, self.sending)) else {
            self.collect_transfer();
            return None;
        };
        let id = self.sending.take()?;
        (self.calls[id].submission.message, self.stall) = (message, Stall::No);
        self.land(id);
        Some(id)
    }

    pub(super) fn land(&mut self, id: CallId) {
        if let Some(at) = self.flight.iter().position(|&flying| flying == id) {
            match at {
                0 => self.flight.pop_front(),
                _ => self.flight.remove(at),
            };
            self.flight_bytes -= self.calls[id].size;
            self.note_turn();
        }
    }

    /// Every reply up to this number has arrived.
    pub(super) fn acked(&self) -> u64 {
        self.flight
            .front()
            .map_or(self.last_seq, |&oldest| self.calls[oldest].seq - 1)
    }
}

/// The token of the call that is being sent. A callback's answer borrows nothing.
#[inline]
pub(super) fn loan_of(calls: &Slab<Pending>, sending: Option<CallId>) -> &ExtendedToken {
    sending.map_or(ExtendedToken::NONE, |id| &calls[id].submission.loan)
}
