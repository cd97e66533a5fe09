//! A map's brief tasks as one task of its pool, which saves all but their marshalling.
//!
//! The pool never repeats a batch. Its tasks that have no result go back to the map, which submits
//! them one by one, so a crash is still laid to the task that causes it.

use std::sync::Arc;

use ninf_model::{Backend, EntryKind, Mode, Type};

use super::{Delivery, Engine, MarshalledCall};
use crate::client::worker_call::{Draft, Outcome, blame};
use crate::data::BufferHolder;
use crate::error::Origin;
use crate::flow::has_handles;
use crate::marshal::caller::{self, Plan};
use crate::marshal::{self, Numbers, Signature};
use crate::os::files::FileQueue;
use crate::wire::{BATCH, BRIEF, CHUNK, Envelope, Label, Outgoing, Sink, Status, batch};
use crate::{Arg, Error, ErrorKind, Result, Routine, lock};

/// A batch is made to take about this many seconds, in which a task's overhead counts as `OVERHEAD`.
const TIME: f64 = 200e-6;
const OVERHEAD: f64 = 200e-9;
/// The most bytes of one task, and of a batch.
const LARGEST_TASK: usize = 1 << 10;
const LARGEST: usize = 64 << 10;

pub(crate) struct Batch {
    /// Its first task, which the others differ from only in their values.
    first: Arc<MarshalledCall>,
    bytes: Vec<u8>,
    /// The short cut, if the routine has one, and room for a task's head.
    numbers: Option<Numbers>,
    head: Vec<u8>,
    most: usize,
    /// The positions of the tasks that it still answers for.
    pub open: std::ops::Range<usize>,
    /// It has met a long task, which is the only one that it still answers for.
    pub is_cut: bool,
}

impl Engine {
    /// How many tasks like this one should make a batch, if they may.
    pub fn batch_size(&self, task: &MarshalledCall) -> Option<usize> {
        let (routine, hints, method) = (&task.routine, &task.hints, task.routine.method());
        let is_plain = (task.deadline.is_none() && task.timeouts.is_none() && task.flow.is_none())
            && (hints.cost.is_none()
                && hints.needs.is_none()
                && !hints.is_setup
                && task.label.is_some())
            && (routine.kind() == EntryKind::Function && method.calc_order.is_none())
            // A rank that stops loses the whole batch, and that task must not run again.
            && routine.backend() == Backend::Normal
            && !(method.params.iter()).any(|it| matches!(it.ty, Type::File | Type::Callback(_)))
            && is_small(&task.message)
            && task.plan.is_like(&task.plan);
        if !is_plain || !lock(&self.labels).may_batch(routine.fingerprint(), hints.is_repeatable) {
            return None;
        }
        let state = self.lock();
        let (config, is_direct) = (&state.options.config, |it: &super::fleet::PoolSite| {
            it.front.is_none() && it.site.settings().agent.is_none()
        });
        // These must see each task, or do not let one run again.
        let sees_each =
            config.offers_all || config.speculates || config.retries == 0 || state.is_traced;
        let time = state.schedule.forecast(routine.fingerprint(), task.cost)?;
        // A worker gives back the tasks whose results have no room in its reply.
        let row = Envelope::LEN + task.plan.declared_bytes(method);
        let fitting = (self.limits().0.min(CHUNK as u64) as usize) / row;
        (!sees_each && time < BRIEF.as_secs_f64() && state.places.iter().all(is_direct))
            .then_some(fitting.min((TIME / (time + OVERHEAD)) as usize))
    }
}

fn is_small(message: &Outgoing) -> bool {
    message.sources.is_empty() && message.unselected == 0 && message.head.len() <= LARGEST_TASK
}

impl Batch {
    /// A batch for up to `most` tasks, which has this one.
    pub fn new(first: Arc<MarshalledCall>, most: usize) -> Self {
        let mut bytes = Vec::with_capacity(LARGEST.min(most * (2 + first.message.head.len()) + 8));
        bytes.extend(first.message.tag.to_le_bytes());
        batch::put_task(&mut bytes, &first.message.head);
        Self {
            numbers: Numbers::of(first.routine.method()),
            head: Vec::new(),
            first,
            bytes,
            most,
            open: 0..1,
            is_cut: false,
        }
    }

    pub fn routine(&self) -> &Routine {
        &self.first.routine
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.open.end >= self.most || self.bytes.len() >= LARGEST
    }

    /// Whether the call is like the first, as far as that shows before it is marshalled.
    #[inline]
    pub fn is_like(
        &self,
        Draft {
            routine,
            args,
            options,
        }: &Draft<'_, '_>,
    ) -> bool {
        let hints = &options.hints;
        routine.is(&self.first.routine)
            && (options.timeout.is_none() && options.timeouts.is_none() && options.stats.is_none())
            && (hints.cost.is_none() && hints.needs.is_none() && !hints.is_setup)
            && hints.is_repeatable == self.first.hints.is_repeatable
            && !has_handles(args)
    }

    /// Adds a call that [is like](Self::is_like) the first. One that is too big, or has other results, comes back marshalled.
    #[inline]
    pub fn add<'o>(
        &mut self,
        args: Vec<Arg<'_, 'o>>,
        engine: &Engine,
    ) -> Result<Option<(Arc<MarshalledCall>, Delivery<'o>)>> {
        if self
            .numbers
            .as_ref()
            .is_some_and(|it| it.write_request(&args, &mut self.head))
        {
            batch::put_task(&mut self.bytes, &self.head);
            self.open.end += 1;
            return Ok(None);
        }
        let routine = &self.first.routine;
        let mut request = caller::request(
            Signature::of(routine.method()),
            routine.fingerprint(),
            args,
            engine.limits().0,
        )
        .map_err(|error| blame(routine, error))?;
        let is_alike = request.plan.is_like(&self.first.plan) && !request.writes_back();
        if !(is_alike && is_small(&request.message)) {
            request
                .make_owned()
                .map_err(|error| blame(routine, error))?;
            lock(&engine.labels).skip(1);
            let (mut call, (message, mut plan, stores)) =
                (self.first.again(), request.into_parts());
            let delivery = Delivery::new(routine.clone(), &mut plan, stores);
            (call.size, call.cost) = (message.size(), message.size() as f64);
            (call.message, call.plan) = (message, plan);
            return Ok(Some((call.into(), delivery)));
        }
        batch::put_task(&mut self.bytes, &request.message.head);
        self.open.end += 1;
        Ok(None)
    }

    /// The task that carries it.
    pub fn seal(&self, engine: &Engine) -> Arc<MarshalledCall> {
        lock(&engine.labels).skip(self.open.end - 1);
        let mut call = self.first.again();
        call.message = Outgoing {
            tag: BATCH,
            head: self.bytes.clone(),
            ..Outgoing::default()
        };
        (call.routine, call.plan) = (call.routine.batch(), Plan::default());
        (call.size, call.cost, call.hints.is_repeatable) =
            (call.message.size(), self.open.end as f64, true);
        call.into()
    }

    /// Its tasks from this position on, each to run alone.
    pub fn singles(&self, from: usize) -> impl Iterator<Item = (usize, Arc<MarshalledCall>)> {
        let heads = batch::tasks(&self.bytes[8..])
            .enumerate()
            .take(self.open.end)
            .skip(from);
        heads.map(|(at, head)| {
            let mut call = self.first.again();
            call.message.head = head.to_vec();
            call.label = (call.label).map(|it| Label {
                number: it.number + at as u64,
                ..it
            });
            (at, call.into())
        })
    }

    /// The outcomes in a reply, each with its position, but for those that it has given before.
    /// They end at a task that the worker could not give fresh state, or whose process crashed.
    pub fn outcomes<'a>(
        &'a self,
        reply: &'a Outcome,
    ) -> impl Iterator<Item = (usize, Result<Outcome>)> {
        let (bytes, origin) = match reply {
            Outcome::Bytes(bytes, origin) => (bytes.bytes(), origin),
            Outcome::Returned(_) => (&[][..], &None),
        };
        let rows = batch::rows(bytes)
            .enumerate()
            .take(self.open.end)
            .skip(self.open.start);
        let read = move |row| {
            self.read(row, origin)
                .map_err(|it| blame(self.routine(), it.at(origin.clone())))
        };
        rows.map(move |(at, row)| (at, read(row))).take_while(|(_, it)| {
            !matches!(it, Err(error) if matches!(error.kind(), ErrorKind::Spent | ErrorKind::Crashed))
        })
    }

    #[inline]
    fn read(
        &self,
        (envelope, head, bulk): (Envelope, &[u8], &[u8]),
        origin: &Option<Arc<Origin>>,
    ) -> Result<Outcome> {
        let (plan, signature) = (&self.first.plan, Signature::of(self.first.routine.method()));
        let status = Status::from_tag(envelope.tag)?;
        if let (Status::Returned, Some(numbers)) = (status, &self.numbers) {
            let mut values = Vec::new();
            return numbers
                .read(Mode::Out, head, &mut values)
                .map(|()| Outcome::Returned(values));
        } else if status == Status::Returned {
            let (mut results, sinks) =
                plan.receive(signature, envelope, head, None, &FileQueue::default())?;
            fill(sinks, bulk, &mut results);
            plan.complete(signature, &mut results)?;
            return results.deliver(Default::default()).map(Outcome::Returned);
        }
        let (mut bytes, sinks) = marshal::read_failure(envelope, head)?;
        fill(sinks, bulk, &mut bytes);
        match status {
            Status::Failed(kind) => Err(Error::new(kind, String::from_utf8_lossy(bytes.bytes()))),
            _ => Ok(Outcome::Bytes(bytes, origin.clone())),
        }
    }
}

/// The reader has checked that the sinks take exactly the bulk.
#[inline]
fn fill(sinks: Vec<Sink>, mut bulk: &[u8], holder: &mut impl BufferHolder) {
    for sink in sinks {
        let piece;
        (piece, bulk) = bulk.split_at(sink.len());
        sink.write(0, piece, |it| {
            holder
                .find_buffer(it)
                .expect("a batch's results own their memory")
        });
    }
}
