//! Calls that wait behind a callback: which those are, and what is done if it never ends.

use std::task::Waker;
use std::time::Duration;

use super::callbacks::Turn;
use super::clock::Alarm;
use super::{CallId, Link, Stage, StateMachine};
use crate::{Error, ErrorKind, Routine};

/// A call that has waited this long behind one callback prints a warning.
const LONG_WAIT: Duration = Duration::from_secs(30);
/// The time between reminders to a task that has a callback to run.
const REMINDER: Duration = Duration::from_millis(300);
/// There are two reminders, since the second's poll shows that the first's has returned.
const REMINDERS: u8 = 2;

impl StateMachine {
    /// Returns the running callback that holds up this call, as its call's number and its own.
    pub fn blocker(&self, id: CallId) -> Option<(u64, u64)> {
        let callback = self
            .callback
            .as_ref()
            .filter(|it| it.id == id || !self.is_agent())?;
        (matches!(callback.turn, Turn::Running) && self.waits_for_callback(id))
            .then(|| (self.calls[callback.id].seq, callback.number))
    }

    /// Whether the call cannot even be sent until earlier ones have ended.
    pub fn is_held_back(&self, id: CallId) -> bool {
        let is_idle = self.link == Link::Up && !self.outbox.is_busy() && !self.has_output();
        is_idle && self.calls[id].stage == Stage::Queued
    }

    /// A worker that is in a callback still answers cancellations, and requests for stored data.
    fn waits_for_callback(&self, id: CallId) -> bool {
        let call = &self.calls[id];
        !matches!(call.stage, Stage::Storing | Stage::Over)
            && call.verdict.is_none()
            && !call.is_recalled
            && !call.submission.routine.is_operation()
            && (!self.is_agent() || call.submission.routine.has_callbacks())
    }

    /// A future's callbacks run only when its task polls it. If that task polls this call instead,
    /// as in an arm of `select!`, it is reminded and then given an error.
    pub fn note_poll(&mut self, id: CallId, task: &Waker) {
        let call = &mut self.calls[id];
        if call.submission.runner.is_none() && call.submission.routine.has_callbacks() {
            call.task = Some(task.clone());
        }
        let is_due = call.alarms[Alarm::Reminder as usize].is_some();
        if !is_due && self.neglected_callback(id, task).is_some() {
            self.arm(id, Alarm::Reminder, Some(REMINDER));
        }
    }

    /// The number of a callback that holds up this call, and that only `task` can run.
    fn neglected_callback(&self, id: CallId, task: &Waker) -> Option<u64> {
        let callback = self.callback.as_ref().filter(|it| it.id != id)?;
        let is_same_task = self.calls[callback.id].task.as_ref()?.will_wake(task);
        (is_same_task && matches!(callback.turn, Turn::Waiting(_)) && self.waits_for_callback(id))
            .then_some(callback.number)
    }

    pub(super) fn remind(&mut self, id: CallId) {
        let task = self.calls[id].waker.as_ref();
        let Some(number) = task.and_then(|task| self.neglected_callback(id, task)) else {
            return;
        };
        let reminders = &mut self.calls[id].reminders;
        let count = if reminders.0 == number {
            reminders.1
        } else {
            0
        };
        *reminders = (number, count + 1);
        if count < REMINDERS {
            return self.wake(id);
        }
        let why = format!(
            "it waits behind {}, whose future this task has stopped polling, as in an arm of \
             `select!`; await or drop that future first, or `submit` it so that its callbacks run \
             on their own",
            self.callback_name()
        );
        self.detach(id, Error::new(ErrorKind::Callback, why));
    }

    /// Counts a heartbeat's time against the callback, and warns once a call has long been behind it.
    pub(super) fn time_callback(&mut self, elapsed: Duration) {
        let Some(callback) = &mut self.callback else {
            return;
        };
        if !matches!(callback.turn, Turn::Answered(_)) {
            callback.age += elapsed;
        }
        let (own, mut calls) = (callback.id, self.flight.iter().chain(&self.queue));
        let behind = calls.find(|&&id| id != own && self.waits_for_callback(id));
        let waiting = behind.map(|&id| self.calls[id].submission.routine.clone());
        let Some(callback) = &mut self.callback else {
            return;
        };
        match waiting {
            Some(_) if callback.age < callback.first_wait + LONG_WAIT => {}
            Some(waiting) => self.warn_of_wait(&waiting),
            None => callback.first_wait = callback.age,
        }
    }

    /// Whether its worker has long been waiting for one callback.
    pub fn is_long_in_callback(&self) -> bool {
        let callback = self.callback.as_ref();
        callback.is_some_and(|it| it.age >= LONG_WAIT && !matches!(it.turn, Turn::Answered(_)))
    }

    /// Says that `waiting` is behind a long callback, once for each worker.
    pub fn warn_of_wait(&mut self, waiting: &Routine) {
        if !self.is_long_in_callback() || std::mem::replace(&mut self.has_warned, true) {
            return;
        }
        let advice = match self.callback.as_ref().map(|it| &it.turn) {
            Some(Turn::Waiting(_)) => "That runs only when its future is polled: await or drop it",
            _ => "If that callback waits for this call, neither will end: use another handle",
        };
        self.effects.warning = Some(format!(
            "ninf: a call of {waiting} is waiting behind {}, which has not returned in \
             {LONG_WAIT:?}. {advice}\n",
            self.callback_name()
        ));
    }

    fn callback_name(&self) -> String {
        let callback = self.callback.as_ref();
        let name = callback.map(|it| {
            self.calls[it.id]
                .submission
                .routine
                .name_callback(it.position)
        });
        name.unwrap_or_default()
    }
}
