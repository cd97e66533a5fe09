//! Bringing a call's inputs to its worker, and sending it.
//!
//! A call is sent right behind the store operations that bring its inputs. If one of those fails, the worker
//! refuses the call without running it, and it is tried again.

use std::sync::Arc;

use ninf_scheduler::{Purpose, WorkerId};

use super::completion::{CallData, InFlightData, Transfer};
use crate::client::worker_call::{Outcome, WorkerCall};
use crate::flow::{
    DataDependencies, DataRoute, Incoming, Move, Payload, RemoteStore, Replica, StoreGuard, Use,
    Way,
};
use crate::pool::is_loss;
use crate::pool::marshalled::MarshalledCall;
use crate::pool::member::Attempt;
use crate::pool::state::State;
use crate::store::Form;
use crate::store::request::{self, Binding, Keep, Read, StoreOperation, StoreRequest};
use crate::wire::STORE;
use crate::{Error, ErrorKind, Result, Stats};

/// After this many failures to reach a site's live workers, its data goes through the client.
const WALL: u32 = 3;

/// A call whose inputs are on their way. Its worker takes no other until it has been sent.
pub(in crate::pool) struct Staging {
    purpose: Purpose,
    /// The task runs no routine, and only copies its inputs off a worker that is leaving.
    is_move: bool,
    /// There is one source for each input.
    sources: Vec<Source>,
}

enum Source {
    Unknown,
    Small(Read),
    /// The flag says that a store operation brings the replica, so the call may have to wait.
    Held(Arc<Replica>, bool),
    Relayed(Box<Relay>),
}

/// An input on its way from another worker to the client.
struct Relay {
    worker_call: WorkerCall<'static>,
    incoming: Incoming,
    form: Form,
    source: Arc<Replica>,
}

enum StagingError {
    Unready,
    Call(Error),
    Worker(Error),
}

impl State {
    fn dependencies(&self, purpose: Purpose) -> Option<(&DataDependencies, &Arc<MarshalledCall>)> {
        match purpose {
            Purpose::Task(id) => {
                let task = self.tasks.get(id)?;
                Some((&task.flow.as_ref()?.dependencies, &task.marshalled))
            }
            Purpose::Setup(at) => Some((
                self.setups[at].dependencies.as_ref()?,
                &self.setups[at].marshalled,
            )),
            Purpose::Probe | Purpose::Transfer => None,
        }
    }

    /// Starts bringing a call's inputs. Here and in `stage`, an error means a lost worker.
    pub(in crate::pool) fn begin_staging(&mut self, id: WorkerId, purpose: Purpose) -> Result<()> {
        let flow = |task| self.tasks[task].flow.as_ref();
        let is_move = matches!(purpose, Purpose::Task(it) if flow(it).is_some_and(|it| it.moves_from.is_some()));
        let inputs = self.dependencies(purpose).map_or(0, |it| it.0.reads.len());
        let sources = (0..inputs).map(|_| Source::Unknown).collect();
        let member = &mut self.members[id];
        member.staging = Some(Staging {
            purpose,
            is_move,
            sources,
        });
        member.touch(&mut self.touched);
        if member.store.is_none() {
            let (site, pool) = (&self.places[member.site].site, self.graph.counters.clone());
            let store = StoreGuard::new(site, &member.worker, pool, id, member.waker());
            let hello = member.store.insert(store).hello();
            self.transfer(id, hello, None, Transfer::Hello, 0)?;
        }
        self.stage(id)
    }

    pub(in crate::pool) fn stage(&mut self, id: WorkerId) -> Result<()> {
        // The call may have ended meanwhile.
        let is_wanted = |it: &Staging| self.schedule.staging(id) == Some(it.purpose);
        let Some(mut staging) = self.members[id].staging.take().filter(is_wanted) else {
            return Ok(());
        };
        match (self.gather(id, &mut staging), staging.purpose) {
            (Ok(true), _) => return self.depart(id, staging),
            (Ok(false), _) => self.members[id].staging = Some(staging),
            (Err(StagingError::Worker(error)), _) => return Err(error),
            (Err(StagingError::Unready), Purpose::Task(_)) => self.schedule.unstage(id),
            (Err(StagingError::Call(error)), Purpose::Task(task)) => self.end(task, error),
            (Err(StagingError::Call(error)), Purpose::Setup(setup)) => {
                self.schedule.unstage(id);
                return self.set_up(setup, Err(error), Stats::default());
            }
            _ => return Err(Error::new(ErrorKind::DataLost, "a setup's input is gone")),
        }
        Ok(())
    }

    /// Lets other workers know of the copies that are held up by a long routine.
    pub(in crate::pool) fn note_delays(&self) {
        let late = (self.members.iter())
            .filter(|it| it.1.store.is_some() && self.schedule.is_late(it.0, self.now));
        for attempt in late.flat_map(|it| &it.1.flight) {
            let held_up = (attempt.data_in_flight.incoming())
                .filter(|_| attempt.worker_call.is_behind_a_routine());
            held_up.inspect(|it| it.delay());
        }
    }

    /// Returns whether the call can be sent.
    fn gather(&mut self, id: WorkerId, staging: &mut Staging) -> Staged<bool> {
        // Ordered calls and setups must not be overtaken, and a move has no call to refuse.
        let must_be_sure = self.options.config.is_ordered
            || staging.is_move
            || matches!(staging.purpose, Purpose::Setup(_));
        let mut is_complete = true;
        for (index, source) in staging.sources.iter_mut().enumerate() {
            let has_come = loop {
                *source = match std::mem::replace(source, Source::Unknown) {
                    Source::Held(replica, _) if replica.is_gone() => match replica.fault() {
                        Some(error) => return Err(StagingError::Call(error.clone())),
                        None => Source::Unknown,
                    },
                    Source::Unknown => match self.fetch(id, staging.purpose, index)? {
                        Source::Unknown => break false,
                        source => source,
                    },
                    Source::Relayed(relay) => match self.relay(id, relay)? {
                        waiting @ Source::Relayed(_) => {
                            *source = waiting;
                            break false;
                        }
                        source => source,
                    },
                    settled => {
                        let is_coming =
                            matches!(&settled, Source::Held(it, true) if !it.is_present());
                        *source = settled;
                        break !(is_coming && must_be_sure);
                    }
                };
            };
            is_complete &= has_come;
        }
        if let Some((dependencies, marshalled)) =
            self.dependencies(staging.purpose).filter(|_| is_complete)
        {
            (dependencies.check_orders(marshalled.routine.method())).map_err(StagingError::Call)?;
        }
        Ok(is_complete)
    }

    /// Starts an input's transfer. `Source::Unknown` means that it must be tried again later.
    fn fetch(&mut self, id: WorkerId, purpose: Purpose, index: usize) -> Staged<Source> {
        let (member, (dependencies, _)) = (
            &self.members[id],
            self.dependencies(purpose).ok_or(StagingError::Unready)?,
        );
        let (store, datum) = (member.store().clone(), &dependencies.reads[index].datum);
        store
            .fault()
            .map_or(Ok(()), |error| Err(StagingError::Worker(error)))?;
        let is_open = |source: &RemoteStore| {
            let walls = || {
                self.graph
                    .walls
                    .get(&(store.site.clone(), source.site.clone()))
            };
            !member.unreachable.contains(&source.id)
                && (source.host == store.host || walls() < Some(&WALL))
        };
        let (incoming, way) = match datum.route(&store, is_open).map_err(StagingError::Call)? {
            DataRoute::Small(read) => return Ok(Source::Small(read)),
            DataRoute::Here(replica) => {
                // A replica that an earlier call is making is no copy, and is not waited for.
                let is_copy = (member
                    .flight
                    .iter()
                    .filter_map(|it| it.data_in_flight.incoming()))
                .any(|it| Arc::ptr_eq(&it.replica, &replica));
                return Ok(Source::Held(replica, is_copy));
            }
            DataRoute::Wait => return Ok(Source::Unknown),
            DataRoute::Unready => return Err(StagingError::Unready),
            DataRoute::Bring(incoming, way) => (incoming, way),
        };
        let key = incoming.replica.key;
        let held = Source::Held(incoming.replica.clone(), true);
        let started = match way {
            Way::Put(form, payload) => return self.put(id, incoming, form, &payload),
            Way::Open(file) => self.transfer(
                id,
                StoreOperation::Open { key, file },
                None,
                Transfer::Open(incoming),
                0,
            ),
            Way::Pull(form, source) => {
                let (bytes, from) = (
                    form.bytes,
                    source.store.address.get().cloned().unwrap_or_default(),
                );
                self.members[id].make_room(bytes);
                let operation = StoreOperation::Pull {
                    key,
                    form,
                    from,
                    source: source.key,
                };
                self.transfer(id, operation, None, Transfer::Pull(incoming, source), bytes)
            }
            Way::Relay(form, source) => {
                source
                    .store
                    .check_size(form.bytes)
                    .map_err(StagingError::Call)?;
                let get = StoreOperation::Get {
                    key: source.key,
                    offset: 0,
                    len: form.bytes,
                };
                return Ok(match source.store.start(get, None) {
                    Ok(worker_call) => Source::Relayed(Box::new(Relay {
                        worker_call,
                        incoming,
                        form,
                        source,
                    })),
                    Err(error) => {
                        source.store.mark_lost(&error);
                        held
                    }
                });
            }
        };
        started.map(|()| held).map_err(StagingError::Worker)
    }

    fn relay(&mut self, id: WorkerId, relay: Box<Relay>) -> Staged<Source> {
        let member = &mut self.members[id];
        if relay
            .worker_call
            .probe(Some(&member.store().waker))
            .is_none()
        {
            return Ok(Source::Relayed(relay));
        }
        let Relay {
            mut worker_call,
            incoming,
            form,
            source,
        } = *relay;
        match RemoteStore::answer(worker_call.wait(&mut |_, _| Ok(()))) {
            Ok(bytes) if bytes.bytes().len() as u64 == form.bytes => {
                source
                    .store
                    .record(&incoming.datum, Move::Fetched, form.bytes, None);
                if member.unreachable.contains(&source.store.id) {
                    let sites = (member.store().site.clone(), source.store.site.clone());
                    *self.graph.walls.entry(sites).or_default() += 1;
                }
                return self.put(id, incoming, form, &Payload::of(bytes));
            }
            Ok(bytes) if bytes.bytes().is_empty() => {}
            Ok(_) => {
                return Err(StagingError::Call(Error::argument(
                    "a worker sent other data",
                )));
            }
            Err(error) if is_loss(&error) => source.store.mark_lost(&error),
            Err(error) if error.kind() == ErrorKind::DataLost => incoming.datum.forget(&source),
            Err(error) => return Err(StagingError::Call(error)),
        }
        Ok(Source::Unknown)
    }

    fn depart(&mut self, id: WorkerId, staging: Staging) -> Result<()> {
        let purpose = staging.purpose;
        if let (Purpose::Task(task), true) = (purpose, staging.is_move) {
            self.finish(task, Ok(Outcome::Returned(Vec::new())), Stats::default());
            return Ok(());
        }
        let (Some((dependencies, marshalled)), store) =
            (self.dependencies(purpose), self.members[id].store())
        else {
            return Ok(());
        };
        let (mut call_data, mut bindings) = (CallData::default(), Vec::<Binding>::new());
        bindings.reserve_exact(dependencies.reads.len() + dependencies.writes.len());
        call_data.outputs.reserve_exact(dependencies.writes.len());
        let is_task = matches!(purpose, Purpose::Task(_));
        let is_on_agent = self.members[id].agent.is_some();
        for (input, source) in dependencies.reads.iter().zip(staging.sources) {
            let read = match source {
                Source::Held(replica, _) => {
                    let used = Use::new(
                        &input.datum,
                        replica,
                        input.is_volatile && is_task,
                        is_on_agent,
                    );
                    let (key, is_last) = (used.replica.key, used.is_last);
                    call_data.uses.push(used);
                    match input.may_be_transposed(marshalled.routine.method()) {
                        true => Read::Flat { key, is_last },
                        false => Read::Stored { key, is_last },
                    }
                }
                Source::Small(read) => read,
                Source::Unknown | Source::Relayed(_) => unreachable!("all have been gathered"),
            };
            bindings.push(Binding {
                position: input.position,
                read: Some(read),
                keep: None,
            });
        }
        for output in &dependencies.writes {
            let (incoming, position) = (Incoming::new(&output.datum, store), output.position);
            let keep = Some(Keep {
                key: incoming.replica.key,
                // The outputs that come back with the reply must fit in it together.
                shows: u64::from(output.is_shown)
                    * (store.max_size / 2 / dependencies.writes.len() as u64),
            });
            match bindings.binary_search_by_key(&position, |it| it.position) {
                Ok(at) => bindings[at].keep = keep,
                Err(at) => bindings.insert(
                    at,
                    Binding {
                        position,
                        read: None,
                        keep,
                    },
                ),
            }
            call_data.outputs.push((position, incoming));
        }
        let (marshalled, fingerprint) = (marshalled.clone(), marshalled.routine.fingerprint());
        let mut head = request::encode(&StoreRequest::Call {
            fingerprint,
            bindings,
        });
        head.extend_from_slice(&marshalled.message.head);
        let message = marshalled.labelled(&marshalled.message.share_as(STORE, head));
        let member = &mut self.members[id];
        member.make_room(0);
        member.send(
            purpose,
            &marshalled,
            (message, Default::default()),
            InFlightData::CallData(call_data.into()),
        )?;
        self.schedule.staged(id, self.now);
        Ok(())
    }

    fn put(
        &mut self,
        id: WorkerId,
        incoming: Incoming,
        form: Form,
        payload: &Payload,
    ) -> Staged<Source> {
        let (replica, bytes) = (incoming.replica.clone(), form.bytes);
        let checked = payload
            .check()
            .and_then(|()| replica.store.check_size(bytes));
        checked.map_err(StagingError::Call)?;
        self.members[id].make_room(bytes);
        let (key, to_disk) = (replica.key, replica.store.is_too_big(bytes));
        let operation = StoreOperation::Put { key, form, to_disk };
        (self.transfer(id, operation, Some(payload), Transfer::Put(incoming), bytes))
            .map_err(StagingError::Worker)?;
        Ok(Source::Held(replica, true))
    }

    /// Sends a store operation that brings `bytes` bytes to the worker.
    fn transfer(
        &mut self,
        id: WorkerId,
        operation: StoreOperation,
        payload: Option<&Payload>,
        transfer: Transfer,
        bytes: u64,
    ) -> Result<()> {
        let member = &mut self.members[id];
        member.flight.push_back(Attempt {
            purpose: Purpose::Transfer,
            worker_call: member.store().start(operation, payload)?,
            data_in_flight: InFlightData::Transfer(transfer.into()),
        });
        self.schedule.transfer_sent(id, bytes, self.now);
        Ok(())
    }
}

type Staged<T> = std::result::Result<T, StagingError>;
