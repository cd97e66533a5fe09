//! Calls that no caller holds, and waiting for all of them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use crate::call::ticket::{Draft, StatsHook};
use crate::call::{self, Answerer, thread_waker};
use crate::pool::Engine;
use crate::pool::burst::Burst;
use crate::pool::claim::deadlock;
use crate::pool::engine::State;
use crate::pool::task::{Job, Owner};
use crate::{Error, Result, Stats, interrupt};

#[derive(Default)]
pub(in crate::pool) struct Deferred {
    unfinished: usize,
    /// The first since the last wait.
    failure: Option<Error>,
    waiting: Vec<Waker>,
}

/// Runs the user's hook where it is dropped, which is outside the pool's lock.
struct Report(Option<StatsHook>, Stats);

impl Drop for Report {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|report| report(self.1));
    }
}

impl Engine {
    pub fn defer(self: Arc<Self>, draft: Draft<'_, '_>, answerer: Option<Answerer>) -> Result<()> {
        // Before any handle changes, since an interrupt may end the wait.
        if self.was_full.load(Relaxed) && !call::is_in_callback() {
            self.attend();
            drop(self.lock_with_room(None)?);
        }
        let (job, delivery) = Job::new(draft, answerer, &self)?;
        let mut state = self.lock();
        state.graph.deferred.unfinished += 1;
        state.submit(job, Owner::Deferred(delivery.report));
        state.drive_in_bursts();
        self.was_full.store(state.is_full(), Relaxed);
        Ok(())
    }

    /// The caller is about to wait, so the pool's own thread must see to the rest.
    pub fn attend(&self) {
        let mut state = self.lock();
        state.burst = Burst::default();
        state.drive();
    }

    pub fn wait_deferred(&self) -> Result<()> {
        self.attend();
        loop {
            let mut state = self.lock();
            let (deferred, waker) = (&mut state.graph.deferred, thread_waker().1);
            if deferred.unfinished == 0 {
                return deferred.failure.take().map_or(Ok(()), Err);
            }
            if !deferred.waiting.iter().any(|it| it.will_wake(&waker)) {
                deferred.waiting.push(waker);
            }
            state.check_cycle()?;
            drop(state);
            self.refuse_nesting()?;
            interrupt::park()?;
        }
    }

    /// Fails if this thread is in a callback from one of the workers, and so must not wait for them.
    pub fn refuse_nesting(&self) -> Result<()> {
        match call::is_in_callback() && self.has_member(call::is_answering) {
            true => Err(deadlock()),
            false => Ok(()),
        }
    }
}

impl State {
    pub(in crate::pool) fn end_deferred(
        &mut self,
        failure: Option<Error>,
        hook: Option<StatsHook>,
        stats: Stats,
    ) {
        let deferred = &mut self.graph.deferred;
        deferred.unfinished -= 1;
        deferred.failure = deferred.failure.take().or(failure);
        if deferred.unfinished == 0 {
            self.wakers.append(&mut deferred.waiting);
        }
        if hook.is_some() {
            self.graveyard.push(Box::new(Report(hook, stats)));
        }
    }
}
