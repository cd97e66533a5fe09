//! A map's [batches](Batch): when it makes one, and taking in their results.

use slab::Slab;

use super::{Map, Running};
use crate::call::Decode;
use crate::client::worker_call::{Draft, Outcome};
use crate::pool::status::failure_of;
use crate::pool::{Batch, Delivery, Engine, MarshalledCall, SweepTask, is_loss};
use crate::{ErrorKind, Result};

/// A batch's key has this bit, and a single task's has not.
const MARK: usize = 1 << (usize::BITS - 1);
/// Fewer tasks gain too little from a batch.
const FEWEST: usize = 8;
/// A map that was refused a batch asks again after this many items.
const PAUSE: usize = 32;

pub(super) struct Batches<R, E> {
    /// The batch that is being filled.
    open: Option<Sent<R, E>>,
    sent: Slab<Sent<R, E>>,
    /// The tasks in those that have been sent.
    pub tasks: usize,
    /// The first item that may begin a batch.
    next_try: usize,
}

struct Sent<R, E> {
    /// The position of its first item.
    index: usize,
    batch: Batch,
    decode: Decode<R, E>,
}

pub(super) fn is_batch(key: usize) -> bool {
    key & MARK != 0
}

impl<R, E> Default for Batches<R, E> {
    fn default() -> Self {
        Self {
            open: None,
            sent: Slab::new(),
            tasks: 0,
            next_try: 0,
        }
    }
}

impl<R, E> Batches<R, E> {
    pub fn len(&self) -> usize {
        self.sent.len()
    }

    /// `None` if no batch is being filled.
    #[inline]
    pub fn is_full(&self) -> Option<bool> {
        self.open.as_ref().map(|it| it.batch.is_full())
    }

    #[inline]
    pub fn with_room_for(
        &mut self,
        draft: &Draft<'_, '_>,
        decode: &Decode<R, E>,
    ) -> Option<&mut Batch> {
        let open = self.open.as_mut()?;
        (open.decode.is(decode) && open.batch.is_like(draft)).then_some(&mut open.batch)
    }

    pub fn open(&mut self, index: usize, batch: Batch, decode: Decode<R, E>) {
        self.open = Some(Sent {
            index,
            batch,
            decode,
        });
    }

    /// Ends the batch that is being filled, and gives its task.
    pub fn seal(&mut self, engine: &Engine) -> Option<SweepTask> {
        let sent = self.open.take()?;
        self.tasks += sent.batch.open.len();
        Some((sent.batch.seal(engine), self.sent.insert(sent) | MARK, None))
    }
}

impl<I: Iterator, F, R, E> Map<'_, I, F, R, E> {
    /// The size of the batch that this task should begin, if any. Every worker gets some of what is left.
    pub(super) fn batch_size(&mut self, index: usize, task: &MarshalledCall) -> Option<usize> {
        if index < self.batches.next_try {
            return None;
        }
        let left = self.items.size_hint().1.unwrap_or(usize::MAX);
        let share =
            left.saturating_add(index.min(left.saturating_mul(8))) / (2 * self.workers.max(1));
        let size = self
            .batches
            .open
            .is_none()
            .then(|| self.engine.batch_size(task))
            .flatten();
        let size = size.map(|it| it.min(share)).filter(|it| *it >= FEWEST);
        self.batches.next_try = if size.is_some() { index } else { index + PAUSE };
        size
    }

    /// Takes in a batch's reply, or the part of it that comes while a long task is running.
    pub(super) fn take_rows(&mut self, key: usize, reply: Result<Outcome>, is_part: bool) {
        let Sent {
            index,
            mut batch,
            decode,
        } = self.batches.sent.remove(key & !MARK);
        let (mut next, mut failures, before) = (batch.open.start, Vec::new(), batch.open.len());
        let mut outcomes = reply.iter().flat_map(|it| batch.outcomes(it));
        // An error of the whole batch is its task's if only one is left, as it is for a time limit.
        let is_its_own =
            |it: &&crate::Error| batch.is_cut && !(is_loss(it) || it.kind() == ErrorKind::Crashed);
        let own = reply
            .as_ref()
            .err()
            .filter(is_its_own)
            .map(|it| (next, Err(it.clone())));
        for (at, outcome) in outcomes.by_ref().chain(own) {
            failures.extend(failure_of(&outcome).map(|text| text()));
            let bytes = outcome.as_ref().map_or(0, Outcome::size);
            self.largest = self.largest.max(Some(bytes));
            self.keep(
                index + at,
                decode.apply(batch.routine(), outcome),
                bytes,
                false,
            );
            next = at + 1;
        }
        drop(outcomes);
        self.engine
            .count((next - batch.open.start - failures.len()) as u64, failures);
        if reply.is_err() {
            // What has failed once may fail again, and would then run everything twice.
            self.batches.next_try = self.taken + (1 << 12);
        }
        let is_lost = reply.as_ref().is_err_and(is_loss);
        let kept = next..batch.open.end.min(next + usize::from(is_part));
        let single = |(at, mut call): (usize, _)| {
            let MarshalledCall {
                plan, is_suspect, ..
            } = MarshalledCall::edit(&mut call);
            *is_suspect.get_mut() = is_lost;
            let delivery = Delivery::new(batch.routine().clone(), plan, Default::default());
            let running = Running {
                index: index + at,
                delivery,
                decode,
                unrecorded: None,
            };
            (call, self.running.insert(running), None)
        };
        let singles = Vec::from_iter(batch.singles(kept.end).map(single));
        self.batches.tasks -= before - kept.len();
        if is_part {
            (batch.open, batch.is_cut) = (kept, true);
            // A slab gives out the key that was freed last.
            self.batches.sent.insert(Sent {
                index,
                batch,
                decode,
            });
        }
        if !singles.is_empty() {
            self.submit(singles);
        }
    }
}
