//! Bringing a call's inputs to its worker, and sending it.
//!
//! A call is sent right behind the errands that bring its inputs. If one of those fails, the worker
//! refuses the call without running it, and it is tried again.

use std::sync::Arc;
use std::time::Instant;

use super::Phase;
use super::landing::{Cargo, Trip, Voyage};
use crate::call::ticket::Ticket;
use crate::flow::{Depot, Incoming, Move, Payload, Replica, Route, Stake, Tenancy, Use, Way};
use crate::pool::engine::State;
use crate::pool::is_loss;
use crate::pool::member::{Member, Purpose};
use crate::pool::task::Job;
use crate::store::Form;
use crate::store::order::{self, Binding, Errand, Keep, Order, Read};
use crate::wire::STORE;
use crate::{Error, ErrorKind, Result, Stats};

/// After so many live workers of a site could not be reached, its data goes through the client.
const WALL: u32 = 3;

/// A call that has its worker, which takes no other until it has been sent.
pub(in crate::pool) struct Staging {
    pub purpose: Purpose,
    pub is_escape: bool,
    serial: u64,
    /// One for each input.
    sources: Vec<Source>,
}

enum Source {
    Unknown,
    Small(Read),
    /// With whether it must have arrived before the call is sent.
    Held(Arc<Replica>, bool),
    Relayed(Box<Relay>),
}

/// An input on its way from another worker to the client.
struct Relay {
    ticket: Ticket<'static>,
    incoming: Incoming,
    form: Form,
    source: Arc<Replica>,
}

enum Hitch {
    Unready,
    Call(Error),
    Worker(Error),
}

impl State {
    fn stake(&self, purpose: Purpose) -> Option<(&Stake, &Arc<Job>)> {
        match purpose {
            Purpose::Task(id) => {
                let task = self.tasks.get(id)?;
                Some((&task.flow.as_ref()?.stake, &task.job))
            }
            Purpose::Setup(at) => self.setups[at]
                .stake
                .as_ref()
                .zip(self.setups[at].job.as_ref()),
            Purpose::Probe | Purpose::Errand => None,
        }
    }

    /// Gives a member a task. That may show the member to be lost.
    pub(in crate::pool) fn assign(&mut self, purpose: Purpose, at: usize, now: Instant) {
        (self.begin_staging(purpose, at, now)).unwrap_or_else(|error| self.lose(at, error, now));
    }

    /// This and the next give an error if the member is lost.
    pub(in crate::pool) fn begin_staging(
        &mut self,
        purpose: Purpose,
        at: usize,
        now: Instant,
    ) -> Result<()> {
        if let Purpose::Task(id) = purpose {
            self.set_phase(id, Phase::Staging);
        }
        self.members[at].staging = self.stake(purpose).map(|(stake, job)| Staging {
            is_escape: job.is_escape,
            purpose,
            serial: stake.serial,
            sources: stake.reads.iter().map(|_| Source::Unknown).collect(),
        });
        let member = &mut self.members[at];
        if member.depot.is_none() {
            let (site, pool) = (&self.places[member.site].site, self.graph.counters.clone());
            let depot = Tenancy::new(site, &member.handle, pool, member.id, member.waker());
            let hello = member.depot.insert(depot).hello();
            member.run_errand(hello, None, Trip::Hello, 0.0, now)?;
        }
        self.stage(at, now)
    }

    pub(in crate::pool) fn stage(&mut self, at: usize, now: Instant) -> Result<()> {
        let Some(mut staging) = self.take_staging(at) else {
            return Ok(());
        };
        let purpose = staging.purpose;
        let hitch = match self.gather(at, &mut staging, now) {
            Ok(true) => match self.depart(at, staging, now) {
                Ok(()) => return Ok(()),
                Err(error) => Hitch::Worker(error),
            },
            Ok(false) => {
                self.members[at].staging = Some(staging);
                return Ok(());
            }
            Err(hitch) => hitch,
        };
        match (purpose, hitch) {
            (Purpose::Task(id), Hitch::Unready) => self.requeue(id),
            (Purpose::Task(id), Hitch::Call(error)) => self.end(id, error),
            (Purpose::Task(id), Hitch::Worker(error)) => {
                self.requeue(id);
                return Err(error);
            }
            (Purpose::Setup(setup), Hitch::Call(error)) => {
                return self.set_up(setup, Err(error), Stats::default());
            }
            (_, Hitch::Worker(error)) => return Err(error),
            _ => return Err(Error::new(ErrorKind::DataLost, "a setup's input is gone")),
        }
        Ok(())
    }

    /// Lets other workers know of the copies that are held up by a long routine.
    pub(in crate::pool) fn note_delays(&self, now: Instant) {
        let overdue = self
            .members
            .iter()
            .filter(|it| it.depot.is_some() && self.is_overdue(it, now));
        for attempt in overdue.flat_map(|it| &it.flight) {
            (attempt
                .cargo
                .incoming()
                .filter(|_| attempt.ticket.is_behind_a_routine()))
            .inspect(|it| it.delay());
        }
    }

    /// `None` also if its call has ended meanwhile.
    pub(super) fn take_staging(&mut self, at: usize) -> Option<Staging> {
        let staging = self.members[at].staging.take()?;
        (self.stake(staging.purpose)?.0.serial == staging.serial).then_some(staging)
    }

    /// Returns whether the call can be sent.
    fn gather(&mut self, at: usize, staging: &mut Staging, now: Instant) -> Staged<bool> {
        // Nothing may overtake these, and a move has no call that would show a failure.
        let must_be_sure =
            self.is_lane || staging.is_escape || matches!(staging.purpose, Purpose::Setup(_));
        let mut is_complete = true;
        for (index, source) in staging.sources.iter_mut().enumerate() {
            let has_come = loop {
                *source = match std::mem::replace(source, Source::Unknown) {
                    Source::Held(replica, _) if replica.is_gone() => match replica.fault() {
                        Some(error) => return Err(Hitch::Call(error.clone())),
                        None => Source::Unknown,
                    },
                    Source::Unknown => match self.fetch(at, staging.purpose, index, now)? {
                        Source::Unknown => break false,
                        source => source,
                    },
                    Source::Relayed(relay) => match self.relay(at, relay, now)? {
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
        if let Some((stake, job)) = self.stake(staging.purpose).filter(|_| is_complete) {
            (stake.check_orders(job.routine.method())).map_err(Hitch::Call)?;
        }
        Ok(is_complete)
    }

    /// Starts an input on its way. `Unknown` means later.
    fn fetch(&mut self, at: usize, purpose: Purpose, index: usize, now: Instant) -> Staged<Source> {
        let (member, (stake, _)) = (
            &self.members[at],
            self.stake(purpose).ok_or(Hitch::Unready)?,
        );
        let (depot, datum) = (member.depot().clone(), &stake.reads[index].datum);
        depot
            .fault()
            .map_or(Ok(()), |error| Err(Hitch::Worker(error)))?;
        let is_open = |source: &Depot| {
            let walls = || {
                self.graph
                    .walls
                    .get(&(depot.site.clone(), source.site.clone()))
            };
            !member.shunned.contains(&source.id)
                && (source.host == depot.host || walls() < Some(&WALL))
        };
        let (incoming, way) = match datum.route(&depot, is_open).map_err(Hitch::Call)? {
            Route::Small(read) => return Ok(Source::Small(read)),
            Route::Here(replica) => {
                // One that a call is making shares that call's fate.
                let is_copy = (member.flight.iter().filter_map(|it| it.cargo.incoming()))
                    .any(|it| Arc::ptr_eq(&it.replica, &replica));
                return Ok(Source::Held(replica, is_copy));
            }
            Route::Wait => return Ok(Source::Unknown),
            Route::Unready => return Err(Hitch::Unready),
            Route::Bring(incoming, way) => (incoming, way),
        };
        let (key, member) = (incoming.replica.key, &mut self.members[at]);
        let held = Source::Held(incoming.replica.clone(), true);
        let started = match way {
            Way::Put(form, payload) => return member.put(incoming, form, &payload, now),
            Way::Open(file) => member.run_errand(
                Errand::Open { key, file },
                None,
                Trip::Open(incoming),
                0.0,
                now,
            ),
            Way::Pull(form, source) => {
                let (bytes, from) = (
                    form.bytes,
                    source.depot.address.get().cloned().unwrap_or_default(),
                );
                member.make_room(bytes);
                let errand = Errand::Pull {
                    key,
                    form,
                    from,
                    source: source.key,
                };
                member.run_errand(
                    errand,
                    None,
                    Trip::Pull(incoming, source),
                    bytes as f64 / 1e9,
                    now,
                )
            }
            Way::Relay(form, source) => {
                source.depot.check_size(form.bytes).map_err(Hitch::Call)?;
                let get = Errand::Get {
                    key: source.key,
                    offset: 0,
                    len: form.bytes,
                };
                return Ok(match source.depot.start(get, None) {
                    Ok(ticket) => Source::Relayed(Box::new(Relay {
                        ticket,
                        incoming,
                        form,
                        source,
                    })),
                    Err(error) => {
                        source.depot.bury(&error);
                        held
                    }
                });
            }
        };
        started.map(|()| held).map_err(Hitch::Worker)
    }

    fn relay(&mut self, at: usize, relay: Box<Relay>, now: Instant) -> Staged<Source> {
        let member = &mut self.members[at];
        if relay.ticket.probe(Some(&member.depot().waker)).is_none() {
            return Ok(Source::Relayed(relay));
        }
        let Relay {
            mut ticket,
            incoming,
            form,
            source,
        } = *relay;
        match Depot::answer(ticket.wait(&mut |_, _| Ok(()))) {
            Ok(bytes) if bytes.bytes().len() as u64 == form.bytes => {
                source
                    .depot
                    .record(&incoming.datum, Move::Fetched, form.bytes, None);
                if member.shunned.contains(&source.depot.id) {
                    let sites = (member.depot().site.clone(), source.depot.site.clone());
                    *self.graph.walls.entry(sites).or_default() += 1;
                }
                return member.put(incoming, form, &Payload::of(bytes), now);
            }
            Ok(bytes) if bytes.bytes().is_empty() => {}
            Ok(_) => return Err(Hitch::Call(Error::argument("a worker sent other data"))),
            Err(error) if is_loss(&error) => source.depot.bury(&error),
            Err(error) if error.kind() == ErrorKind::DataLost => incoming.datum.forget(&source),
            Err(error) => return Err(Hitch::Call(error)),
        }
        Ok(Source::Unknown)
    }

    fn depart(&mut self, at: usize, staging: Staging, now: Instant) -> Result<()> {
        let purpose = staging.purpose;
        if let Purpose::Task(id) = purpose
            && staging.is_escape
        {
            self.succeed(id);
            return Ok(());
        }
        let (Some((stake, job)), depot) = (self.stake(purpose), self.members[at].depot()) else {
            return Ok(());
        };
        let (mut voyage, mut bindings) = (Voyage::default(), Vec::<Binding>::new());
        bindings.reserve_exact(stake.reads.len() + stake.writes.len());
        voyage.outputs.reserve_exact(stake.writes.len());
        let is_task = matches!(purpose, Purpose::Task(_));
        for (input, source) in stake.reads.iter().zip(staging.sources) {
            let read = match source {
                Source::Held(replica, _) => {
                    let used = Use::new(&input.datum, replica, input.is_volatile && is_task);
                    let (key, is_last) = (used.replica.key, used.is_last);
                    voyage.uses.push(used);
                    match input.may_be_transposed(job.routine.method()) {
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
        for output in &stake.writes {
            let (incoming, position) = (Incoming::new(&output.datum, depot), output.position);
            let keep = Some(Keep {
                key: incoming.replica.key,
                // They must all fit the reply.
                shows: u64::from(output.is_shown)
                    * (depot.max_size / 2 / stake.writes.len() as u64),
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
            voyage.outputs.push((position, incoming));
        }
        let (job, fingerprint) = (job.clone(), job.routine.fingerprint());
        let mut head = order::encode(&Order::Call {
            fingerprint,
            bindings,
        });
        head.extend_from_slice(&job.message.head);
        let message = job.labelled(&job.message.share_as(STORE, head));
        let predicted = match purpose {
            Purpose::Task(id) => self.expected(id, at),
            _ => None,
        };
        self.members[at].make_room(0);
        self.members[at].send_as(
            purpose,
            &job,
            message,
            Cargo::Voyage(voyage.into()),
            predicted,
            now,
        )?;
        if let Purpose::Task(id) = purpose {
            self.tasks[id].attempts += 1;
            self.set_phase(id, Phase::Sent);
        }
        Ok(())
    }
}

type Staged<T> = std::result::Result<T, Hitch>;

impl Member {
    fn put(
        &mut self,
        incoming: Incoming,
        form: Form,
        payload: &Payload,
        now: Instant,
    ) -> Staged<Source> {
        let (replica, bytes) = (incoming.replica.clone(), form.bytes);
        (payload
            .check()
            .and_then(|()| replica.depot.check_size(bytes)))
        .map_err(Hitch::Call)?;
        self.make_room(bytes);
        let (key, to_disk) = (replica.key, replica.depot.is_too_big(bytes));
        let errand = Errand::Put { key, form, to_disk };
        (self.run_errand(
            errand,
            Some(payload),
            Trip::Put(incoming),
            bytes as f64 / 1e9,
            now,
        ))
        .map_err(Hitch::Worker)?;
        Ok(Source::Held(replica, true))
    }

    fn run_errand(
        &mut self,
        errand: Errand,
        payload: Option<&Payload>,
        trip: Trip,
        predicted: f64,
        now: Instant,
    ) -> Result<()> {
        let ticket = self.depot().start(errand, payload)?;
        self.board(
            Purpose::Errand,
            ticket,
            Cargo::Trip(trip.into()),
            0,
            Some(predicted),
            now,
        );
        Ok(())
    }
}
