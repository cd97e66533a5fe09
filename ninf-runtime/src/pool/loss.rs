//! What a lost worker means for its site and for its calls.

use std::sync::atomic::Ordering;
use std::time::Instant;

use super::engine::State;
use super::member::{Member, Purpose};
use super::task::TaskId;
use crate::worker::RANK_STOPPED;
use crate::{Error, ErrorKind, Result, Stats};

impl State {
    pub(super) fn lose(&mut self, at: usize, error: Error, now: Instant) {
        // Calls that it answered before it went are neither blamed nor run again.
        let error = self.take_in(at, now).err().unwrap_or(error);
        let member = self.dismiss(at, Some(&error));
        // With no other site to compare, the inputs are as likely the cause as this site is.
        let mut others = self.members.iter().filter(|it| it.site != member.site);
        let place = &mut self.places[member.site];
        if member.has_served && !member.has_answered && others.any(|it| it.has_answered) {
            place.back_off(place.crashes, &error, now);
            place.crashes += 1;
        }
        place.summary.lost += u64::from(member.host.is_some());
        match member.has_served {
            true => place.summary.last_error = Some(error.clone()),
            false => place.failed(member.launch, error.clone(), now),
        }
        self.is_fleet_stale = true;
        self.bury(member, &error);
    }

    /// Decides what becomes of the tasks of a member that has been removed.
    fn bury(&mut self, member: Member, cause: &Error) {
        // Replies leave before the next call starts, and on this host none is lost on its way.
        let is_certain = self.places[member.site].is_local
            && !member.is_suspect
            && matches!(cause.kind(), ErrorKind::WorkerLost | ErrorKind::ObjectLost);
        let first = member.first_call();
        for (position, attempt) in member.flight.into_iter().enumerate().rev() {
            let id = match attempt.purpose {
                Purpose::Probe | Purpose::Errand => continue,
                Purpose::Task(id) => id,
                Purpose::Setup(setup) => {
                    self.open_setups();
                    let first = self.setups[setup].task.filter(|_| position == 0);
                    let has_failed = first.is_some_and(|id| self.strike(id, cause));
                    (self.setups[setup].job).take_if(|_| has_failed);
                    continue;
                }
            };
            let may_have_run = attempt.ticket.has_left() && (position == 0 || !is_certain);
            let error = attempt.ticket.probe(None).and_then(Result::err);
            let (task, error) = (&mut self.tasks[id], error.unwrap_or_else(|| cause.clone()));
            task.attempts -= 1;
            // An input may be too much for a worker, as well as the routine.
            let is_blamed = position == first && (may_have_run || first > 0);
            drop(attempt);
            if is_blamed && !self.is_lane && error.to_string().contains(RANK_STOPPED) {
                let error = error.with_kind(ErrorKind::Stopped);
                self.finish(id, Err(error), Stats::default());
            } else if self.is_lane || (may_have_run && !task.job.wishes.is_repeatable) {
                self.finish(id, Err(error), Stats::default());
            } else if !(is_blamed && self.strike(id, &error)) {
                self.requeue(id);
            }
        }
    }

    /// A signal has ended a task's own process, and its worker goes on.
    pub(super) fn crashed(&mut self, id: TaskId, error: Error) {
        let task = &self.tasks[id];
        crate::lock(&self.labels).note_crash(task.job.routine.fingerprint());
        // A call with data handles may have used up its inputs.
        if !task.job.wishes.is_repeatable || task.flow.is_some() {
            let error = error.with_kind(ErrorKind::WorkerLost);
            self.finish(id, Err(error), Stats::default());
        } else if !self.strike(id, &error) {
            self.requeue(id);
        }
    }

    /// Notes that a worker was lost in a task. Returns whether that was once too often, and ended it.
    fn strike(&mut self, id: TaskId, error: &Error) -> bool {
        let task = &mut self.tasks[id];
        task.history.push(error.clone());
        task.job.is_suspect.store(true, Ordering::Relaxed);
        let count = task.history.len();
        if count <= self.options.retries as usize {
            return false;
        }
        let (kind, what) = match error.kind() {
            ErrorKind::Crashed => (ErrorKind::WorkerLost, "processes"),
            kind => (kind, "workers"),
        };
        let error = match count {
            1 => error.clone().with_kind(kind),
            _ => {
                let each = task.history.iter().enumerate();
                let lines: String = each
                    .map(|(at, it)| format!("\n  {}. {it}", at + 1))
                    .collect();
                let why = format!(
                    "{count} {what} were lost while they ran it; look at its inputs, or raise `retries`{lines}"
                );
                Error::new(kind, why).within(&task.job.routine)
            }
        };
        self.finish(id, Err(error), Stats::default());
        true
    }
}

/// Whether a call's error is the end of its worker.
pub(crate) fn is_loss(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(
        error.kind(),
        WorkerLost
            | ObjectLost
            | HeartbeatTimeout
            | TransferTimeout
            | Protocol
            | Launch
            | StartTimeout
            | Closed
    )
}
