//! What the end of a call or an errand means for data.

use std::sync::Arc;

use ninf_scheduler::{TaskId, WorkerId};
use serde_json::json;

use crate::client::ticket::Outcome;
use crate::data::Repr;
use crate::flow::{Datum, Depot, Incoming, Move, Recipe, Replica, Use};
use crate::pool::state::State;
use crate::store::order::{self, Pulled};
use crate::{Error, ErrorKind, Result, Stats};

/// The replicas that something in flight refers to.
#[derive(Default)]
pub(in crate::pool) enum Cargo {
    #[default]
    None,
    Voyage(Box<Voyage>),
    Trip(Box<Trip>),
}

/// A call's.
#[derive(Default)]
pub(in crate::pool) struct Voyage {
    pub uses: Vec<Use>,
    /// By parameter.
    pub outputs: Vec<(usize, Incoming)>,
}

/// An errand's.
pub(in crate::pool) enum Trip {
    Hello,
    Put(Incoming),
    Open(Incoming),
    /// With its source.
    Pull(Incoming, Arc<Replica>),
}

impl Cargo {
    /// What an errand brings.
    pub(in crate::pool) fn incoming(&self) -> Option<&Incoming> {
        let Self::Trip(trip) = self else { return None };
        match &**trip {
            Trip::Hello => None,
            Trip::Put(it) | Trip::Open(it) | Trip::Pull(it, _) => Some(it),
        }
    }
}

impl State {
    /// An error means that the member is of no more use.
    pub(in crate::pool) fn returned(
        &mut self,
        worker: WorkerId,
        cargo: Cargo,
        outcome: Result<Outcome>,
        stats: &Stats,
    ) -> Result<()> {
        let Cargo::Trip(trip) = cargo else {
            return Ok(());
        };
        let (depot, time) = (
            self.members[worker].depot().clone(),
            Some(stats.transfer + stats.compute),
        );
        let land = |incoming: Incoming, how| {
            depot.record(&incoming.datum, how, incoming.datum.bytes(), time);
            incoming.land();
        };
        match (*trip, Depot::answer(outcome)) {
            (Trip::Hello, Ok(answer)) => _ = depot.address.set(order::decode(answer.bytes())?.0),
            // Others will find it unreachable, and go through the client.
            (Trip::Hello, Err(error)) => tracing::warn!(%error, "a worker cannot serve its data"),
            (Trip::Put(it) | Trip::Open(it) | Trip::Pull(it, _), Err(error)) => it.fail(error),
            // A file is read while it is sent, and so may have changed since it was last checked.
            (Trip::Put(incoming), Ok(_)) => match incoming.datum.check_origin() {
                Ok(()) => land(incoming, Move::Sent),
                Err(error) => incoming.fail(error),
            },
            (Trip::Open(incoming), Ok(answer)) => incoming.open(answer.bytes())?,
            (Trip::Pull(incoming, source), Ok(answer)) => match order::decode(answer.bytes())?.0 {
                Pulled::Shared => land(incoming, Move::Shared),
                Pulled::Copied => land(incoming, Move::Copied),
                Pulled::Missing => incoming.datum.forget(&source),
                Pulled::Unreachable(why) => {
                    tracing::warn!(
                        from = source.depot.host,
                        to = depot.host,
                        why,
                        "no direct transfer"
                    );
                    self.members[worker].unreachable.insert(source.depot.id);
                }
            },
        }
        Ok(())
    }

    /// Takes in the end of a task's call. `None` if it has not run, and must be tried again.
    pub(in crate::pool) fn land(
        &mut self,
        worker: WorkerId,
        id: TaskId,
        cargo: Cargo,
        outcome: Option<Result<Outcome>>,
        stats: &Stats,
    ) -> Option<Result<Outcome>> {
        let Cargo::Voyage(voyage) = cargo else {
            return outcome;
        };
        let Voyage { uses, outputs } = *voyage;
        let is_refused = |error: &Error| {
            error.kind() == ErrorKind::DataLost && uses.iter().any(|it| !it.replica.is_present())
        };
        match outcome {
            // The worker had finished the call that makes an input, when the client gave that up.
            Some(Ok(_)) if uses.iter().any(|it| it.replica.is_gone()) => {
                let cause = uses.iter().find_map(Use::failure);
                let cause = cause
                    .unwrap_or_else(|| Error::new(ErrorKind::Cancelled, "its call was cancelled"))
                    .tracked();
                self.release(id, Some(&cause));
                Some(Err(cause
                    .within("an input has failed")
                    .within(&self.tasks[id].job.routine)))
            }
            Some(Ok(Outcome::Returned(mut values))) => {
                uses.into_iter().for_each(Use::consume);
                let kept = self.keep(worker, id, outputs, &mut values, stats);
                Some(kept.map(|()| Outcome::Returned(values)))
            }
            Some(Err(error)) if !is_refused(&error) => Some(Err(error)),
            Some(Ok(raised)) => Some(Ok(raised)),
            None | Some(Err(_)) => {
                let fault = uses.iter().find_map(|it| it.replica.fault()).cloned();
                uses.into_iter().for_each(Use::spare);
                fault.map(|error| Err(error.within(&self.tasks[id].job.routine)))
            }
        }
    }

    fn keep(
        &mut self,
        worker: WorkerId,
        id: TaskId,
        outputs: Vec<(usize, Incoming)>,
        values: &mut [crate::Value],
        stats: &Stats,
    ) -> Result<()> {
        let (task, mut recipe) = (&mut self.tasks[id], None);
        let Some(flow) = &mut task.flow else {
            return Ok(());
        };
        let stake = &mut flow.stake;
        let mut write_recipe = || {
            let reads = stake
                .reads
                .iter()
                .map(|it| (it.position, Arc::clone(&it.datum)));
            let writes = stake
                .writes
                .iter()
                .map(|it| (it.position, Arc::downgrade(&it.datum)));
            Arc::new(Recipe {
                job: task.job.clone(),
                inbox: self.graph.inbox.clone(),
                reads: reads.collect(),
                writes: writes.collect(),
                charge: std::mem::take(&mut stake.charge),
            })
        };
        for (position, incoming) in outputs {
            let Repr::Encoded(receipt) = std::mem::take(&mut values[position]).0 else {
                return Err(Error::protocol("a result has no receipt"));
            };
            let shared = || Arc::clone(recipe.get_or_insert_with(&mut write_recipe));
            incoming.make(receipt.bytes(), || task.job.has_recipe.then(shared))?;
        }
        let member = &self.members[worker];
        if let Some(track) = &member.depot().track {
            let round_trip = self.schedule.round_trip(worker);
            let each = |datum: &Arc<Datum>| [datum.id, datum.bytes()];
            let args = json!({
                "id": stake.serial,
                "made": track.time_of(stake.made),
                "compute_us": (stats.compute + stats.callbacks).as_nanos() as f64 / 1e3,
                "sent": stats.bytes_sent,
                "received": stats.bytes_received,
                "repeatable": task.job.wishes.is_repeatable,
                "local": self.places[member.site].spec.is_local,
                "round_trip_us": (round_trip * 1e9).round() / 1e3,
                "routine": task.job.routine.to_string(),
                "reads": Vec::from_iter(stake.reads.iter().map(|it| each(&it.datum))),
                "writes": Vec::from_iter(stake.writes.iter().map(|it| each(&it.datum))),
            });
            track.note("task", "task", args);
        }
        stake.writes.clear();
        Ok(())
    }
}
