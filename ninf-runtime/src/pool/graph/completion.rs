//! Updates the record of data when a call or a store operation ends.

use std::sync::Arc;

use ninf_scheduler::{TaskId, WorkerId};
use serde_json::json;

use crate::client::worker_call::Outcome;
use crate::data::Repr;
use crate::flow::{Datum, Incoming, Move, Recipe, RemoteStore, Replica, Use};
use crate::pool::state::State;
use crate::store::request::{self, Pulled};
use crate::{Error, ErrorKind, Result, Stats};

/// The replicas that a call or a store operation in flight refers to.
#[derive(Default)]
pub(in crate::pool) enum InFlightData {
    #[default]
    None,
    CallData(Box<CallData>),
    Transfer(Box<Transfer>),
}

/// The replicas that a call reads and writes.
#[derive(Default)]
pub(in crate::pool) struct CallData {
    pub uses: Vec<Use>,
    /// Each output comes with its parameter's position.
    pub outputs: Vec<(usize, Incoming)>,
}

/// A store operation in flight, with the replica that it brings.
pub(in crate::pool) enum Transfer {
    Hello,
    Put(Incoming),
    Open(Incoming),
    /// The second field keeps the source replica until the pull ends.
    Pull(Incoming, Arc<Replica>),
}

impl InFlightData {
    /// Returns the replica that a store operation brings, if there is one.
    pub(in crate::pool) fn incoming(&self) -> Option<&Incoming> {
        let Self::Transfer(transfer) = self else {
            return None;
        };
        match &**transfer {
            Transfer::Hello => None,
            Transfer::Put(it) | Transfer::Open(it) | Transfer::Pull(it, _) => Some(it),
        }
    }
}

impl State {
    /// Handles the reply to a store operation. An error means that the worker is unusable.
    pub(in crate::pool) fn returned(
        &mut self,
        worker: WorkerId,
        data_in_flight: InFlightData,
        outcome: Result<Outcome>,
        stats: &Stats,
    ) -> Result<()> {
        let InFlightData::Transfer(transfer) = data_in_flight else {
            return Ok(());
        };
        let (store, time) = (
            self.members[worker].store().clone(),
            Some(stats.transfer + stats.compute),
        );
        let complete = |incoming: Incoming, how| {
            store.record(&incoming.datum, how, incoming.datum.bytes(), time);
            incoming.complete();
        };
        match (*transfer, RemoteStore::answer(outcome)) {
            (Transfer::Hello, Ok(answer)) => {
                _ = store.address.set(request::decode(answer.bytes())?.0)
            }
            // Other workers will find this one unreachable, and get its data via the client.
            (Transfer::Hello, Err(error)) => {
                tracing::warn!(%error, "a worker cannot serve its data")
            }
            (Transfer::Put(it) | Transfer::Open(it) | Transfer::Pull(it, _), Err(error)) => {
                it.fail(error)
            }
            // A file is read while it is sent, and so may have changed since it was last checked.
            (Transfer::Put(incoming), Ok(_)) => match incoming.datum.check_origin() {
                Ok(()) => complete(incoming, Move::Sent),
                Err(error) => incoming.fail(error),
            },
            (Transfer::Open(incoming), Ok(answer)) => incoming.open(answer.bytes())?,
            (Transfer::Pull(incoming, source), Ok(answer)) => {
                match request::decode(answer.bytes())?.0 {
                    Pulled::Shared => complete(incoming, Move::Shared),
                    Pulled::Copied => complete(incoming, Move::Copied),
                    Pulled::Missing => incoming.datum.forget(&source),
                    Pulled::Unreachable(why) => {
                        tracing::warn!(
                            from = source.store.host,
                            to = store.host,
                            why,
                            "no direct transfer"
                        );
                        self.members[worker].unreachable.insert(source.store.id);
                    }
                }
            }
        }
        Ok(())
    }

    /// Records the outcome of a task's call. `None` means that it did not run and is retried.
    pub(in crate::pool) fn complete(
        &mut self,
        worker: WorkerId,
        id: TaskId,
        data_in_flight: InFlightData,
        outcome: Option<Result<Outcome>>,
        stats: &Stats,
    ) -> Option<Result<Outcome>> {
        let InFlightData::CallData(call_data) = data_in_flight else {
            return outcome;
        };
        let CallData { uses, outputs } = *call_data;
        let is_refused = |error: &Error| {
            error.kind() == ErrorKind::DataLost && uses.iter().any(|it| !it.replica.is_present())
        };
        match outcome {
            // The client gave up the call that makes an input after the worker had run it.
            Some(Ok(_)) if uses.iter().any(|it| it.replica.is_gone()) => {
                let cause = uses.iter().find_map(Use::failure);
                let cause = cause
                    .unwrap_or_else(|| Error::new(ErrorKind::Cancelled, "its call was cancelled"))
                    .tracked();
                self.release(id, Some(&cause));
                Some(Err(cause
                    .within("an input has failed")
                    .within(&self.tasks[id].marshalled.routine)))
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
                fault.map(|error| Err(error.within(&self.tasks[id].marshalled.routine)))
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
        let dependencies = &mut flow.dependencies;
        let mut write_recipe = || {
            let reads = dependencies
                .reads
                .iter()
                .map(|it| (it.position, Arc::clone(&it.datum)));
            let writes = dependencies
                .writes
                .iter()
                .map(|it| (it.position, Arc::downgrade(&it.datum)));
            Arc::new(Recipe {
                marshalled: task.marshalled.clone(),
                inbox: self.graph.inbox.clone(),
                reads: reads.collect(),
                writes: writes.collect(),
                charge: std::mem::take(&mut dependencies.charge),
            })
        };
        for (position, incoming) in outputs {
            let Repr::Encoded(receipt) = std::mem::take(&mut values[position]).0 else {
                return Err(Error::protocol("a result has no receipt"));
            };
            let shared = || Arc::clone(recipe.get_or_insert_with(&mut write_recipe));
            incoming.make(receipt.bytes(), || task.marshalled.has_recipe.then(shared))?;
        }
        let member = &self.members[worker];
        if let Some(track) = &member.store().track {
            let round_trip = self.schedule.round_trip(worker);
            let each = |datum: &Arc<Datum>| [datum.id, datum.bytes()];
            let args = json!({
                "id": dependencies.serial,
                "made": track.time_of(dependencies.made),
                "compute_us": (stats.compute + stats.callbacks).as_nanos() as f64 / 1e3,
                "sent": stats.bytes_sent,
                "received": stats.bytes_received,
                "repeatable": task.marshalled.hints.is_repeatable,
                "local": self.places[member.site].spec.is_local,
                "round_trip_us": (round_trip * 1e9).round() / 1e3,
                "routine": task.marshalled.routine.to_string(),
                "reads": Vec::from_iter(dependencies.reads.iter().map(|it| each(&it.datum))),
                "writes": Vec::from_iter(dependencies.writes.iter().map(|it| each(&it.datum))),
            });
            track.note("task", "task", args);
        }
        dependencies.writes.clear();
        Ok(())
    }
}
