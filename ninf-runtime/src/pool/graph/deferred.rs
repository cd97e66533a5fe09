//! Calls that no caller holds, waiting for all of them, and reporting what becomes of them.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::task::Waker;

use ninf_scheduler::TaskId;

use crate::client::callback::{self, Answerer};
use crate::client::interrupt::{self, thread_waker};
use crate::client::supervisor;
use crate::client::worker_call::{Draft, StatsHook};
use crate::flow::Keeper;
use crate::os::parting;
use crate::pool::Engine;
use crate::pool::batch::Batch;
use crate::pool::marshalled::MarshalledCall;
use crate::pool::pool_call::deadlock;
use crate::pool::state::State;
use crate::pool::task::Owner;
use crate::{Error, ErrorKind, Result, Stats, lock};

/// The pools that have had deferred calls.
static POOLS: Mutex<Vec<Weak<Engine>>> = Mutex::new(Vec::new());

#[derive(Default)]
pub(in crate::pool) struct Deferred {
    unfinished: usize,
    /// The first since the last wait.
    failure: Option<Error>,
    /// All since the last wait, less some that the program has had from a data handle.
    uncollected: Vec<Error>,
    waiting: Vec<Waker>,
    is_listed: bool,
}

impl Deferred {
    fn take_uncollected(&mut self) -> Option<Error> {
        let mut all = std::mem::take(&mut self.uncollected).into_iter();
        all.find(|it| !it.is_collected()).map(Error::collected)
    }
}

/// Reports on the pools that are still open as the program exits.
fn report_all() {
    let pools = std::mem::take(&mut *lock(&POOLS));
    for pool in pools.iter().filter_map(Weak::upgrade) {
        let losses = pool.lock().deferred_losses("the program ended");
        losses.iter().for_each(parting::say);
    }
}

/// Runs the user's hook where it is dropped, which is outside the pool's lock.
struct Report(Option<StatsHook>, Stats);

impl Drop for Report {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|report| report(self.1));
    }
}

impl Engine {
    pub fn defer(
        self: &Arc<Self>,
        keeper: &dyn Fn() -> Keeper,
        draft: Draft<'_, '_>,
        answerer: Option<Answerer>,
    ) -> Result<()> {
        // Before any handle changes, since an interrupt may end the wait.
        if self.was_full.load(Relaxed) && !callback::is_in_callback() {
            self.attend();
            drop(self.lock_with_room(None)?);
        }
        let (marshalled, delivery) = MarshalledCall::new(draft, answerer, self, keeper)?;
        let mut state = self.lock();
        if !std::mem::replace(&mut state.graph.deferred.is_listed, true) {
            let mut pools = lock(&POOLS);
            if pools.len() == pools.capacity() {
                pools.retain(|it| it.strong_count() > 0);
            }
            pools.push(Arc::downgrade(self));
            static HOOK: std::sync::Once = std::sync::Once::new();
            HOOK.call_once(|| parting::at_exit(report_all));
        }
        state.graph.deferred.unfinished += 1;
        state.submit(marshalled, Owner::Deferred(delivery.report));
        state.drive_in_bursts();
        self.was_full.store(state.is_full(), Relaxed);
        Ok(())
    }

    /// The caller is about to wait, so the pool's own thread must see to the rest.
    pub fn attend(&self) {
        let mut state = self.lock();
        state.batch = Batch::default();
        state.drive();
    }

    pub fn wait_deferred(&self) -> Result<()> {
        self.wait_then(|deferred| {
            (deferred.uncollected.drain(..)).for_each(|it| drop(it.collected()));
            deferred.failure.take()
        })
    }

    /// As `wait_deferred`, before a close. It gives only an error that the program has not had.
    pub fn finish_deferred(&self) -> Result<()> {
        let state = self.lock();
        let is_pending = state.graph.deferred.unfinished > 0;
        drop(state);
        // The calls may be waiting for this very thread, so the close drops them and says so.
        if is_pending && (self.refuse_nesting().is_err() || supervisor::is_library_thread()) {
            return Ok(());
        }
        self.wait_then(Deferred::take_uncollected)
    }

    pub fn cancel_deferred(&self) {
        let mut state = self.lock();
        state.drop_deferred(&Error::new(ErrorKind::Cancelled, "the call was cancelled"));
        state.drive();
    }

    fn wait_then(&self, failure: impl FnOnce(&mut Deferred) -> Option<Error>) -> Result<()> {
        self.attend();
        loop {
            let mut state = self.lock();
            let (deferred, waker) = (&mut state.graph.deferred, thread_waker().1);
            if deferred.unfinished == 0 {
                return failure(deferred).map_or(Ok(()), Err);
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
        match callback::is_in_callback() && self.has_member(callback::is_answering) {
            true => Err(deadlock()),
            false => Ok(()),
        }
    }
}

impl State {
    fn unfinished_deferred(&self) -> Vec<TaskId> {
        self.live(|owner| matches!(owner, Owner::Deferred(_)))
    }

    /// Ends the deferred calls with an error that no close will report.
    pub(in crate::pool) fn drop_deferred(&mut self, error: &Error) {
        for id in self.unfinished_deferred() {
            self.end(id, error.clone().collected());
        }
    }

    /// Sentences on what nobody will hear of otherwise, now that `event` has happened.
    pub(in crate::pool) fn deferred_losses(&mut self, event: &str) -> Vec<String> {
        let failure = self.graph.deferred.take_uncollected();
        let failure =
            failure.map(|it| format!("a deferred call failed, and nothing waited for it: {it}"));
        let unfinished = self.unfinished_deferred();
        let routines = unfinished
            .iter()
            .map(|&id| self.tasks[id].marshalled.routine.to_string());
        let routines = Vec::from_iter(routines.collect::<BTreeSet<_>>()).join(", ");
        let dropped = (!unfinished.is_empty()).then(|| {
            let calls = parting::count(unfinished.len(), "deferred call");
            format!("{event}, which dropped {calls} of {routines}; `close` or `wait_deferred` waits for them")
        });
        failure.into_iter().chain(dropped).collect()
    }

    pub(in crate::pool) fn end_deferred(
        &mut self,
        failure: Option<Error>,
        hook: Option<StatsHook>,
        stats: Stats,
    ) {
        let deferred = &mut self.graph.deferred;
        deferred.unfinished -= 1;
        if let Some(failure) = failure {
            deferred.failure.get_or_insert_with(|| failure.clone());
            let all = &mut deferred.uncollected;
            if all.len() == all.capacity() {
                all.retain(|it| !it.is_collected());
                all.reserve(all.len());
            }
            all.push(failure);
        }
        if deferred.unfinished == 0 {
            self.wakers.append(&mut deferred.waiting);
        }
        if hook.is_some() {
            self.to_drop.push(Box::new(Report(hook, stats)));
        }
    }
}
