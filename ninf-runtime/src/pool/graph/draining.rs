//! Freeing a worker's data, and moving it away before the worker goes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

use ninf_scheduler::WorkerId;

use super::Flow;
use crate::Machine;
use crate::flow::{DataDependencies, Datum, RemoteStore};
use crate::pool::member::Member;
use crate::pool::state::State;
use crate::pool::task::Owner;

impl Member {
    /// Returns the member's store, which exists once it has been given a call with data.
    pub(super) fn store(&self) -> &Arc<RemoteStore> {
        self.store.as_ref().expect("staging makes the store")
    }

    pub(super) fn make_room(&mut self, bytes: u64) {
        self.store().make_room(bytes);
        self.free(false);
    }

    /// Tells the worker which copies to free. This bypasses `flight`, so no call waits for it.
    pub fn free(&mut self, is_forced: bool) {
        let Some(store) = &self.store else { return };
        while (self.frees.pop_front_if(|it| it.probe(None).is_some())).is_some() {}
        while let Some(operation) = store.take_freed(is_forced) {
            // An error is ignored, since a lost worker is detected elsewhere.
            (self.frees).extend(store.start(operation, None).inspect(|it| it.flush()));
        }
    }

    /// Cancels the worker's retirement, so that its copies count again.
    pub fn keep(&self) {
        (self.store.as_ref()).inspect(|it| it.is_leaving.store(false, Relaxed));
    }

    /// Fetches the data that only this worker has, if the client has the memory for it.
    pub fn rescue(&mut self) {
        let store = self.store();
        if self.rescuer.as_ref().is_none_or(JoinHandle::is_finished)
            && store.bytes() < Machine::of_this_process().memory / 4
        {
            let datums = Vec::from_iter(store.only_copies());
            let thread = std::thread::Builder::new().name("ninf-rescue".to_owned());
            self.rescuer = (thread.spawn(|| datums.into_iter().for_each(Datum::rescue))).ok();
        }
    }
}

impl State {
    /// Removes an idle worker. If it has the only copy of some data, that is moved first.
    pub(in crate::pool) fn retire(&mut self, id: WorkerId) {
        let store = self.members[id].store.as_ref();
        store.inspect(|it| it.is_leaving.store(true, Relaxed));
        let datums = Vec::from_iter(store.into_iter().flat_map(|it| it.only_copies()));
        if datums.is_empty() {
            self.schedule.remove_worker(id);
            self.members.remove(id);
        }
        for datum in datums {
            let (mut marshalled, mut flow) = (
                self.probe.again(),
                Flow::new(DataDependencies::reading([(0, datum)])),
            );
            (marshalled.hints.is_repeatable, flow.moves_from) = (true, Some(id));
            marshalled.flow = Some(flow.into());
            self.submit(marshalled.into(), Owner::Pool);
        }
    }
}
