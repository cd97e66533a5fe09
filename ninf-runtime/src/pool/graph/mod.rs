//! Tasks with data handles: where the data lets each run.
//!
//! A task waits on the datums that it reads, so the graph has no edges of its own, and spans pools.
//! It may follow the call that makes its input to the same worker, without waiting for the reply.
//! [`staging`] brings its inputs to the worker, and [`completion`] takes in what comes back.

mod completion;
mod deferred;
mod draining;
mod inbox;
mod staging;

use std::collections::HashMap;
use std::sync::Arc;

pub(super) use completion::InFlightData;
pub(super) use deferred::Deferred;
pub(crate) use inbox::{Inbox, Note};
use ninf_scheduler::{Placement, TaskId, WorkerId};
pub(super) use staging::Staging;

use super::engine::Signal;
use super::state::State;
use super::task::Owner;
use crate::Error;
use crate::flow::{Counters, DataDependencies, Readiness, RemoteStore, Waiter};

pub(super) struct Graph {
    pub inbox: Arc<Inbox>,
    pub counters: Arc<Counters>,
    pub deferred: Deferred,
    /// Counts how often the first site could not reach a live worker of the second.
    walls: HashMap<(String, String), u32>,
}

/// A task's part in the graph.
pub(super) struct Flow {
    pub dependencies: DataDependencies,
    /// One of the task's inputs will post a note when it changes.
    is_watching: bool,
    /// The task only copies its inputs away from this worker.
    pub moves_from: Option<WorkerId>,
}

impl Graph {
    pub fn new(signal: &Arc<Signal>) -> Self {
        Self {
            inbox: Arc::new(Inbox::new(signal.clone())),
            counters: Arc::default(),
            deferred: Deferred::default(),
            walls: HashMap::new(),
        }
    }

    /// Returns the worker that has `store`, or `None` if that belongs to another pool.
    pub fn worker_of(&self, store: &RemoteStore) -> Option<WorkerId> {
        Arc::ptr_eq(&store.pool, &self.counters).then_some(store.member)
    }
}

impl Flow {
    pub fn new(dependencies: DataDependencies) -> Self {
        Self {
            dependencies,
            is_watching: false,
            moves_from: None,
        }
    }
}

impl State {
    /// Releases the data of a task that has ended. Its unmade outputs fail with `cause`.
    pub(super) fn release(&mut self, id: TaskId, cause: Option<&Error>) {
        let task = &mut self.tasks[id];
        if let Some(mut flow) = task.flow.take() {
            if task.is_counted() {
                let routine = &task.marshalled.routine;
                (self.ended_tasks).add(routine, &flow.dependencies, cause.is_some());
            }
            cause.inspect(|cause| flow.dependencies.fail(cause));
            if !flow.dependencies.keepers.is_empty() {
                (self.to_drop).push(Box::new(std::mem::take(&mut flow.dependencies.keepers)));
            }
        }
    }

    /// Tells the schedule where a waiting task's inputs now let it run. Unless they all exist, the
    /// task gets a note of their next change that matters.
    pub(super) fn place(&mut self, id: TaskId) {
        let flow = self.tasks.get_mut(id).and_then(|it| it.flow.as_mut());
        let Some(flow) = flow.filter(|_| self.schedule.awaits_placement(id)) else {
            return;
        };
        let worker_of = |store: Option<Arc<RemoteStore>>| self.graph.worker_of(&*store?);
        let (mut pinned, mut followed, mut is_blocked, mut watched) = (None, None, false, None);
        for read in &flow.dependencies.reads {
            match read.datum.readiness() {
                (Readiness::Failed(cause), _) => {
                    // The outputs get the cause as it is, so that it does not grow along a chain.
                    let cause = cause.tracked();
                    self.release(id, Some(&cause));
                    return self.end(id, cause.within("an input has failed"));
                }
                (Readiness::Ready(home), _) if read.is_pinned && pinned.is_none() => {
                    pinned = worker_of(home);
                }
                (Readiness::Ready(_), _) => {}
                (Readiness::Pending(maker), seen) => {
                    let maker = worker_of(maker);
                    let blocks = maker.is_none() || followed.is_some_and(|it| Some(it) != maker);
                    if watched.is_none() || (blocks && !is_blocked) {
                        watched = Some((&read.datum, seen));
                    }
                    (followed, is_blocked) = (followed.or(maker), is_blocked || blocks);
                }
            }
        }
        if let Some((datum, seen)) = watched.filter(|_| !flow.is_watching) {
            datum.watch(seen, Waiter::Task(self.graph.inbox.clone(), id));
            flow.is_watching = true;
        }
        let placement = match (followed, pinned) {
            _ if is_blocked => Placement::Blocked,
            (Some(maker), Some(home)) if maker != home => Placement::Blocked,
            (Some(maker), _) => Placement::Behind(maker),
            (None, Some(home)) => Placement::Pinned(home),
            (None, None) => Placement::Anywhere,
        };
        self.schedule.place(id, placement);
    }

    pub(super) fn read_notes(&mut self) {
        while let Some(note) = self.graph.inbox.take() {
            match note {
                Note::Changed(id) => {
                    if let Some(flow) = self.tasks.get_mut(id).and_then(|it| it.flow.as_mut()) {
                        flow.is_watching = false;
                        self.place(id);
                    }
                }
                Note::Redo(recipe) => {
                    if let Some(dependencies) = DataDependencies::repeating(&recipe) {
                        let mut marshalled = recipe.marshalled.again();
                        marshalled.flow = Some(Flow::new(dependencies).into());
                        self.submit(marshalled.into(), Owner::Pool);
                    }
                }
            }
        }
    }
}
