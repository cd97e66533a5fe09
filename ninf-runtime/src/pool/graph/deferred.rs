//! Deferred calls, which no caller holds: waiting for them, and reporting their failures.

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
use crate::pool::marshalled::MarshalledCall;
use crate::pool::pacing::Pacing;
use crate::pool::pool_call::deadlock;
use crate::pool::state::State;
use crate::pool::task::Owner;
use crate::{Error, ErrorKind, Result, Stats, lock};

/// The pools that have had deferred calls.
static POOLS: Mutex<Vec<Weak<Engine>>> = Mutex::new(Vec::new());

#[derive(Default)]
pub(in crate::pool) struct Deferred {
    unfinished: usize,
    /// The first failure since the last wait.
    failure: Option<Error>,
    /// The failures since the last wait. Those seen through a data handle are pruned lazily.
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

/// Runs the user's hook when dropped, which happens outside the pool's lock.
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
        // The wait comes before any data handle changes, since an interrupt may end it.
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
        state.drive_in_rounds();
        self.was_full.store(state.is_full(), Relaxed);
        Ok(())
    }

    /// Ends the round, so that the pool's thread takes over while the caller waits.
    pub fn attend(&self) {
        let mut state = self.lock();
        state.pacing = Pacing::default();
        state.drive();
    }

    pub fn wait_deferred(&self) -> Result<()> {
        self.wait_then(|deferred| {
            (deferred.uncollected.drain(..)).for_each(|it| drop(it.collected()));
            deferred.failure.take()
        })
    }

    /// Waits for deferred calls before a close. Returns only an error not yet reported.
    pub fn finish_deferred(&self) -> Result<()> {
        let state = self.lock();
        let is_pending = state.graph.deferred.unfinished > 0;
        drop(state);
        // Waiting here could deadlock, so the close drops the calls and reports that.
        if is_pending && (self.refuse_nesting().is_err() || supervisor::is_library_thread()) {
            return Ok(());
        }
        self.wait_then(Deferred::take_uncollected)
    }

    pub fn has_deferred(&self) -> bool {
        self.lock().graph.deferred.unfinished > 0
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

    /// Returns warnings of the deferred calls that failed unseen, or that `event` drops.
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
