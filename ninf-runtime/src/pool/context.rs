//! Answers the schedule's questions about data, and asks the user's scheduler where there is one.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use ninf_scheduler::{Choice, Context, Offer, Schedule, TaskId, WorkerId, soonest};
use slab::Slab;
use slotmap::SecondaryMap;

use super::fleet::PoolSite;
use super::graph::Graph;
use super::member::Member;
use super::state::State;
use super::sweep::Sweep;
use super::task::Task;
use super::{Candidate, Scheduler, Waiting};
use crate::flow::Datum;
use crate::{Error, ErrorKind};

pub(super) struct Facts<'a> {
    places: &'a [PoolSite],
    members: &'a SecondaryMap<WorkerId, Member>,
    tasks: &'a SecondaryMap<TaskId, Task>,
    sweeps: &'a Slab<Sweep>,
    graph: &'a Graph,
    scheduler: &'a mut Option<Box<dyn Scheduler>>,
    panic: &'a mut Option<Error>,
}

impl<'a> Facts<'a> {
    pub fn of(state: &'a mut State) -> (&'a mut Schedule, Self) {
        let facts = Self {
            places: &state.places,
            members: &state.members,
            tasks: &state.tasks,
            sweeps: &state.sweeps,
            graph: &state.graph,
            scheduler: &mut state.options.scheduler,
            panic: &mut state.panic,
        };
        (&mut state.schedule, facts)
    }

    fn inputs(&self, task: TaskId) -> impl Iterator<Item = &Datum> {
        let reads = self.tasks[task]
            .flow
            .iter()
            .flat_map(|it| &it.dependencies.reads);
        reads.map(|it| &**it.datum)
    }
}

impl Context for Facts<'_> {
    fn choose(&mut self, task: TaskId, cost: f64, others: Option<f64>, offers: &[Offer]) -> Choice {
        let Some(scheduler) = self.scheduler else {
            return soonest(cost, others, offers.iter().copied())
                .map_or(Choice::Wait, Choice::Offer);
        };
        let time = |seconds: f64| Duration::from_nanos((seconds * 1e9) as u64);
        let candidate = |offer: &Offer| {
            let member = &self.members[offer.worker];
            Candidate {
                id: member.number,
                site: &self.places[member.site].spec.name,
                tags: &self.places[member.site].spec.tags,
                machine: member.machine,
                has_room: offer.has_room,
                backlog: time(offer.backlog),
                predicted: offer.predicted.map(time),
                staging: time(offer.staging),
            }
        };
        let (workers, marshalled) = (
            Vec::from_iter(offers.iter().map(candidate)),
            &self.tasks[task].marshalled,
        );
        let call = Waiting {
            routine: &marshalled.routine,
            cost,
            bytes: marshalled.size,
            others,
        };
        match catch_unwind(AssertUnwindSafe(|| scheduler.choose(&call, &workers))) {
            Ok(chosen) => chosen.map_or(Choice::Wait, Choice::Offer),
            Err(panic) => {
                let why = format!(
                    "the pool's scheduler panicked: {}",
                    crate::panic_message(&*panic)
                );
                *self.panic = Some(Error::new(ErrorKind::Panicked, why));
                Choice::Fail
            }
        }
    }

    fn expects_more(&self) -> bool {
        self.sweeps.iter().any(|(_, sweep)| sweep.has_more)
    }

    fn staging_time(&self, task: TaskId, worker: WorkerId) -> f64 {
        let member = &self.members[worker];
        let (site, host) = (&self.places[member.site].spec.name, member.host.as_deref());
        let delay = |it: &Datum| it.delay(member.store.as_deref(), site, host.unwrap_or_default());
        self.inputs(task).map(delay).sum()
    }

    fn holders(&self, task: TaskId) -> impl Iterator<Item = WorkerId> {
        (self.inputs(task)).filter_map(|it| self.graph.worker_of(&*it.home()?))
    }

    fn makers(&self, task: TaskId) -> impl Iterator<Item = u64> {
        self.inputs(task)
            .filter_map(|it| Some(it.maker.as_ref()?.0))
    }

    fn has_only_copies(&self, worker: WorkerId, is_sticky: bool) -> bool {
        let store = self.members[worker].store.as_ref();
        store.is_some_and(|it| it.only_copies().any(|it| !is_sticky || it.is_sticky()))
    }

    fn stored_bytes(&self, worker: WorkerId) -> u64 {
        (self.members[worker].store.as_ref()).map_or(0, |it| it.bytes())
    }
}
