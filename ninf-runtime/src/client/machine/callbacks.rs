//! The callback that the running call is in. It runs once, however often the worker has to ask.

use std::time::Duration;

use super::{Ask, CallId, StateMachine};
use crate::wire::{Kind, Outgoing};
use crate::{Error, ErrorKind, Result, marshal};

pub(super) struct Callback {
    pub id: CallId,
    /// The worker numbers its requests.
    pub number: u64,
    /// The worker has asked on this connection, and has not been answered on it.
    pub is_expected: bool,
    pub turn: Turn,
    /// The callback's position among the method's parameters.
    pub position: usize,
    /// How long it has gone unanswered, counted in heartbeats.
    pub age: Duration,
    /// The callback's age when a call came to wait behind it.
    pub first_wait: Duration,
}

pub(super) enum Turn {
    Waiting(Box<Ask>),
    Running,
    /// The answer is kept in case it must be sent again. It is `None` while the outbox has it.
    Answered(Option<Outgoing>),
}

impl StateMachine {
    /// The callback to run. A runner gives the sequence number, since by its turn the id may
    /// belong to another call; a call's owner gives none, and gets nothing if there is a runner.
    pub fn take_ask(&mut self, id: CallId, seq: Option<u64>) -> Option<Box<Ask>> {
        let callback = self
            .callback
            .as_mut()
            .filter(|callback| callback.id == id)?;
        let call = &self.calls[id];
        if !seq.map_or(call.submission.runner.is_none(), |seq| seq == call.seq) {
            return None;
        }
        match std::mem::replace(&mut callback.turn, Turn::Running) {
            Turn::Waiting(ask) => Some(ask),
            other => {
                callback.turn = other;
                None
            }
        }
    }

    /// Answers a callback. An error also stops the call, and becomes its outcome.
    pub fn answer(&mut self, id: CallId, seq: u64, answer: Result<Outgoing>) {
        let is_running =
            |callback: &Callback| callback.id == id && matches!(callback.turn, Turn::Running);
        if !self.callback.as_ref().is_some_and(is_running) || self.calls[id].seq != seq {
            return;
        }
        match answer {
            Ok(message) => self.set_answer(message),
            Err(error) => self.stop(id, error),
        }
    }

    /// Tells the worker that a stopped call's callback will not be run, or waited for.
    pub(super) fn refuse_callback(&mut self, id: CallId) {
        if self.callback.as_ref().is_some_and(|callback| {
            callback.id == id && !matches!(callback.turn, Turn::Answered(_))
        }) {
            self.set_answer(marshal::failure(&Error::new(
                ErrorKind::Cancelled,
                "the call was cancelled",
            )));
        }
    }

    fn set_answer(&mut self, message: Outgoing) {
        self.trace_answer();
        let Some(callback) = &mut self.callback else {
            return;
        };
        self.calls[callback.id].stats.bytes_sent += message.wire_size();
        (callback.turn, self.effects.changed) = (Turn::Answered(Some(message)), true);
    }

    /// Moves the answer to the outbox, which must not be busy, if the worker is waiting for it.
    pub(super) fn send_answer(&mut self) -> bool {
        let Some(Callback {
            id,
            number,
            is_expected: is_expected @ true,
            turn: Turn::Answered(slot),
            ..
        }) = &mut self.callback
        else {
            return false;
        };
        let Some(message) = slot.take() else {
            return false;
        };
        *is_expected = false;
        *slot = self
            .outbox
            .send(Kind::Answer, self.calls[*id].seq, *number, message);
        true
    }

    /// Takes an answer back from the outbox.
    pub(super) fn keep_answer(&mut self, message: Outgoing) {
        if let Some(Callback {
            turn: Turn::Answered(slot @ None),
            ..
        }) = &mut self.callback
        {
            *slot = self.policy.resumable.then_some(message);
        }
    }
}
