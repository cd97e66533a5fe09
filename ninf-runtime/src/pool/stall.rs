//! Detects a pool whose calls are all held up by callbacks.

use ninf_scheduler::Purpose;

use super::state::State;
use crate::Result;
use crate::client::callback::{CallbackId, is_in_callback};
use crate::client::cycle;

impl State {
    /// Returns running callbacks, one of which must end before any of the pool's calls can. The
    /// list is empty if any call can still make progress.
    pub(super) fn blockers(&self) -> Vec<CallbackId> {
        let (mut blockers, mut tasks) = (Vec::new(), 0);
        let mut has_room = self.members.len() < self.options.config.most;
        for member in self.members.values() {
            if member.staging.is_some() {
                return Vec::new();
            }
            has_room |= member.flight.is_empty();
            for attempt in &member.flight {
                tasks += usize::from(matches!(attempt.purpose, Purpose::Task(_)));
                match attempt.worker_call.blocker() {
                    Some(blocker) if blockers.last() == Some(&blocker) => {}
                    Some(blocker) => blockers.push(blocker),
                    None => return Vec::new(),
                }
            }
        }
        let has_more = tasks < self.tasks.len() || self.options.config.speculates;
        match has_room && has_more {
            true => Vec::new(),
            false => blockers,
        }
    }

    /// Fails if this thread is in a callback that the pool's own callbacks wait for.
    pub(super) fn check_cycle(&self) -> Result<()> {
        match is_in_callback() {
            true => cycle::check(self.blockers()),
            false => Ok(()),
        }
    }

    /// Warns of a queued call that callbacks hold up, since no connection knows of that call.
    pub(super) fn warn_of_stall(&self) {
        let Some(next) = self.schedule.next_ready() else {
            return;
        };
        let mut workers = self.members.values().map(|it| &it.worker.connection);
        if workers.all(|it| it.lock().machine.is_long_in_callback())
            && let Some(first) = self.members.values().next()
        {
            let mut state = first.worker.connection.lock();
            state
                .machine
                .warn_of_wait(&self.tasks[next].marshalled.routine);
        }
    }
}
