//! Farming an iterator out to a pool, lazily and in bounded memory.

mod batches;

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use slab::Slab;

use self::batches::Batches;
use super::Decode;
use super::progress::Progress;
use crate::client::interrupt;
use crate::client::worker_call::Outcome;
use crate::pool::status::failure_of_task;
use crate::pool::{self, Delivery, Engine, MarshalledCall, Resume, Resumed, SweepTask, Unrecorded};
use crate::{Call, Error, ErrorKind, Handle, JournalOptions, Result, Stats};

/// These limit the results that are held while an earlier one is missing. A very big pool holds
/// four for each worker.
const HELD_RESULTS: usize = 1 << 16;
const HELD_BYTES: u64 = 256 << 20;
/// Calls are handed to the pool in batches, which are gathered for at most this long.
const GATHER: Duration = Duration::from_millis(1);
/// A batch also ends once its inputs reach this size.
const GATHER_BYTES: u64 = 32 << 20;

/// The results of [`Pool::map`](super::Pool::map), in the order of its items.
///
/// An error that is no one call's, as when no site works or the journal is refused, comes once
/// and ends it.
#[must_use = "a map does nothing until it is iterated"]
pub struct Map<'o, I, F, R, E> {
    items: I,
    call: F,
    /// Keeps the pool open.
    handle: Handle,
    engine: Arc<Engine>,
    sweep: usize,
    journal: Option<Resume>,
    changed_files: HashSet<PathBuf>,
    has_more: bool,
    is_ordered: bool,
    /// How many items have been taken, and how many results given.
    taken: usize,
    given: usize,
    running: Slab<Running<'o, R, E>>,
    batches: Batches<R, E>,
    /// An ordered map has a slot for each item from `given` on. Any other has only ended items.
    results: VecDeque<Option<Ended<R, E>>>,
    held_bytes: u64,
    workers: usize,
    /// The bytes of the largest result so far.
    largest: Option<u64>,
    fault: Option<Error>,
    is_over: bool,
    is_cut_short: bool,
    progress: Option<Progress>,
}

/// The results of a [`Map`] as they come, each with the position of its item. An error that ends
/// the whole map has the position after the last item that was taken.
#[must_use = "a map does nothing until it is iterated"]
pub struct AsCompleted<'o, I, F, R, E>(pub(super) Map<'o, I, F, R, E>);

/// What a map's closure gives: a call or, in [`try_map`](super::Pool::try_map), a `Result` of one.
pub trait MaybeCall {
    type Call;
    fn into_call(self) -> Result<Self::Call>;
}

impl<R, E, C> MaybeCall for Call<'_, '_, R, E, C> {
    type Call = Self;
    fn into_call(self) -> Result<Self> {
        Ok(self)
    }
}

impl<T> MaybeCall for Result<T> {
    type Call = T;
    fn into_call(self) -> Self {
        self
    }
}

struct Running<'o, R, E> {
    index: usize,
    delivery: Delivery<'o>,
    decode: Decode<R, E>,
    unrecorded: Option<Box<Unrecorded>>,
}

struct Ended<R, E> {
    index: usize,
    result: Result<R, E>,
    bytes: u64,
}

impl<'o, I: Iterator, F, R, E> Map<'o, I, F, R, E> {
    pub(super) fn new(handle: Handle, engine: &Arc<Engine>, items: I, call: F) -> Self {
        let sweep = engine.open_sweep();
        Self {
            items,
            call,
            handle,
            engine: engine.clone(),
            sweep,
            journal: None,
            changed_files: HashSet::new(),
            has_more: true,
            is_ordered: true,
            taken: 0,
            given: 0,
            running: Slab::new(),
            batches: Batches::default(),
            results: VecDeque::new(),
            held_bytes: 0,
            workers: 0,
            largest: None,
            fault: None,
            is_over: false,
            is_cut_short: false,
            progress: None,
        }
    }

    /// Shows progress on standard error.
    pub fn progress(mut self) -> Self {
        let (least, most) = self.items.size_hint();
        self.progress = Some(Progress::new((most == Some(least)).then_some(least as u64)));
        self
    }

    /// Records each result in this file, and takes those that it already has from there. So a sweep
    /// that was killed or edited runs only the tasks whose inputs are new.
    pub fn journal(self, path: impl AsRef<Path>) -> Result<Self> {
        self.journal_with(JournalOptions::new(path))
    }

    /// As [`journal`](Self::journal), with a say in how it resumes.
    pub fn journal_with(mut self, options: JournalOptions) -> Result<Self> {
        if self.taken > 0 {
            return Err(Error::argument(
                "a map needs its journal before it is iterated",
            ));
        }
        self.journal = Some(Resume::open(&self.engine, self.sweep, options)?);
        Ok(self)
    }

    /// Whether it has ended early. Its last error was then the whole map's, and no one call's.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    /// Whether the next result is here, so that `next` gives it at once and takes no item.
    pub fn has_result(&self) -> bool {
        self.results.front().is_some_and(Option::is_some)
    }

    /// Gives results as they come, so that a long call holds nothing up.
    pub fn as_completed(mut self) -> AsCompleted<'o, I, F, R, E> {
        self.results.retain(Option::is_some);
        self.is_ordered = false;
        AsCompleted(self)
    }

    fn keep(&mut self, index: usize, result: Result<R, E>, bytes: u64, is_resumed: bool) {
        match (&mut self.progress, result.as_ref().map_err(Error::kind)) {
            // A task that was cancelled, or that a partial map leaves out, is not done.
            (None, _) | (_, Err(ErrorKind::Cancelled)) => {}
            (Some(progress), kind) => progress.count(kind.is_err(), is_resumed),
        }
        self.held_bytes += bytes;
        let ended = Some(Ended {
            index,
            result,
            bytes,
        });
        match self.is_ordered {
            true => self.results[index - self.given] = ended,
            false => self.results.push_back(ended),
        }
    }

    fn conclude(&mut self, slot: usize, outcome: Result<Outcome>, stats: Option<Stats>) {
        let Running {
            index,
            mut delivery,
            decode,
            ..
        } = self.running.remove(slot);
        let bytes = outcome.as_ref().map_or(0, Outcome::size);
        self.largest = self.largest.max(Some(bytes));
        if let (Some(progress), Ok(Outcome::Returned(_))) = (&mut self.progress, &outcome) {
            progress.failed += u64::from(failure_of_task(&delivery.routine, &outcome).is_some());
        }
        let outcome = delivery.deliver(outcome, stats.unwrap_or_default());
        self.keep(
            index,
            decode.apply(&delivery.routine, outcome),
            bytes,
            stats.is_none(),
        );
    }

    fn submit(&self, calls: Vec<SweepTask>) {
        let (least, most) = self.items.size_hint();
        let rest = most
            .filter(|it| *it == least)
            .map(|it| it.saturating_add(self.batches.tasks));
        self.engine.feed(self.sweep, calls, (self.has_more, rest));
    }

    fn is_holding_enough(&self) -> bool {
        self.results.len().max(self.batches.tasks) >= HELD_RESULTS.max(4 * self.workers)
            || self.held_bytes >= HELD_BYTES
    }
}

impl<'i, 'o, I, F, M, R, E, C> Map<'o, I, F, R, E>
where
    I: Iterator,
    F: FnMut(I::Item) -> M,
    M: MaybeCall<Call = Call<'i, 'o, R, E, C>>,
    C: Send + 'static,
{
    /// Its pool's handle and all its calls, which it has not begun to make.
    pub(crate) fn calls(&mut self) -> Result<(Handle, impl Iterator<Item = Result<M::Call>>)> {
        if self.taken > 0 || self.journal.is_some() {
            let why = "a map must be detached before it is iterated, and with no journal, since \
                       its agent keeps one";
            return Err(Error::argument(why));
        }
        let Self { items, call, .. } = self;
        Ok((self.handle.clone(), items.map(|it| call(it).into_call())))
    }

    fn advance(&mut self) -> Option<(usize, Result<R, E>)> {
        match self.poll_advance(None) {
            Poll::Ready(next) => next,
            Poll::Pending => unreachable!("only a map with a waker gives way"),
        }
    }

    /// Without a `waker`, this waits for the next result.
    pub(super) fn poll_advance(
        &mut self,
        waker: Option<&Waker>,
    ) -> Poll<Option<(usize, Result<R, E>)>> {
        loop {
            if let Some(Some(ended)) = self.results.pop_front_if(|it| it.is_some()) {
                (self.given, self.held_bytes) = (self.given + 1, self.held_bytes - ended.bytes);
                return Poll::Ready(Some((ended.index, ended.result)));
            }
            if self.is_over {
                return Poll::Ready(None);
            }
            if self.fault.is_some()
                || (!self.has_more && self.running.is_empty() && self.batches.tasks == 0)
            {
                (self.is_over, self.progress) = (true, None);
                self.is_cut_short = self.fault.is_some();
                self.results.clear();
                self.leave(false);
                let fault = self.fault.take();
                return Poll::Ready(fault.map(|error| (self.taken, Err(error.widen()))));
            }
            match self.turn(waker) {
                Ok(false) if waker.is_some() => return Poll::Pending,
                turned => self.fault = turned.err(),
            }
        }
    }

    /// Collects ended tasks and tops up the pool's queue, or sleeps if there is neither to do.
    /// Returns whether there was.
    fn turn(&mut self, waker: Option<&Waker>) -> Result<bool> {
        self.engine.refuse_nesting()?;
        interrupt::check().inspect_err(|_| self.leave(true))?;
        // Results pile up while the caller is busy, so there must be room for them all.
        let affordable = self.largest.map_or(0, |it| HELD_BYTES / it.max(1)) as usize;
        let affordable = (self.has_more && !self.is_holding_enough()).then_some(affordable);
        let turn = self.engine.turn(
            self.sweep,
            self.running.len() + self.batches.len(),
            affordable,
            waker,
        )?;
        let has_moved = turn.wanted > 0 || !turn.ended.is_empty() || !turn.parts.is_empty();
        let (mut ended, fault, workers) = (turn.ended, turn.fault, turn.workers);
        self.workers = workers;
        let recorded = self.record_files(&mut ended);
        let fed = (fault.map_or(recorded, Err)).and_then(|()| self.feed(turn.wanted));
        for (slot, rows) in turn.parts {
            self.take_rows(slot, Ok(rows), true);
        }
        for (slot, outcome, stats) in ended {
            match batches::is_batch(slot) {
                true => self.take_rows(slot, outcome, false),
                false => self.conclude(slot, outcome, Some(stats)),
            }
        }
        self.progress.iter_mut().for_each(|it| it.show(workers));
        fed.map(|()| has_moved)
    }

    /// Takes up to `calls` items, and gives their calls to the pool.
    fn feed(&mut self, calls: usize) -> Result<()> {
        let (start, mut marshalled_calls, mut gathered) = (Instant::now(), Vec::new(), 0);
        // The loop goes on beyond `calls` only to fill a batch, and then ends.
        for count in 0usize.. {
            let is_late = count.is_power_of_two() && start.elapsed() > GATHER;
            let is_enough = self.batches.is_full().unwrap_or(count >= calls);
            if is_enough || gathered >= GATHER_BYTES || is_late || self.is_holding_enough() {
                break;
            }
            let Some(item) = self.items.next() else {
                self.has_more = false;
                break;
            };
            let index = self.taken;
            self.taken += 1;
            self.results.extend(self.is_ordered.then_some(None));
            match self.prepare(index, item) {
                Ok(None) => continue,
                Ok(Some((marshalled, slot))) => {
                    gathered += marshalled.size;
                    marshalled_calls.extend(self.resume(index, marshalled, slot)?);
                }
                Err(error) => self.keep(index, Err(error.widen()), 0, false),
            }
            // A batch's items have no gap between them.
            marshalled_calls.extend(self.batches.seal(&self.engine));
        }
        marshalled_calls.extend(self.batches.seal(&self.engine));
        if calls > 0 {
            self.submit(marshalled_calls);
        }
        Ok(())
    }

    /// Gives the item's call with its key, unless it has joined a batch.
    fn prepare(
        &mut self,
        index: usize,
        item: I::Item,
    ) -> Result<Option<(Arc<MarshalledCall>, usize)>> {
        let (handle, draft, answerer, decode) = (self.call)(item).into_call()?.into_parts()?;
        if handle != self.handle {
            let why = "a map's calls must be made on its own pool";
            return Err(Error::argument(why).within(&draft.routine));
        }
        if self.journal.is_some() && crate::flow::has_handles(&draft.args) {
            let why = "a journal cannot tell whether a data handle is the same as before; pass \
                       the data itself, or leave the journal out";
            return Err(Error::argument(why).within(&draft.routine));
        }
        let has_hook = draft.options.stats.is_some();
        let (mut marshalled, delivery) = match self.batches.with_room_for(&draft, &decode) {
            Some(batch) => match batch.add(draft.args, &self.engine)? {
                Some(alone) => alone,
                None => return Ok(None),
            },
            None => MarshalledCall::new(draft, answerer, &self.engine, &|| handle.keeper())?,
        };
        (marshalled.plan.claim_changed_files(&mut self.changed_files))
            .map_err(|it| it.within(&marshalled.routine))?;
        MarshalledCall::edit(&mut marshalled)
            .label
            .iter_mut()
            .for_each(|it| it.number = index as u64);
        if self.journal.is_none()
            && !(has_hook || delivery.writes_memory())
            && let Some(size) = self.batch_size(index, &marshalled)
        {
            self.batches
                .open(index, pool::Batch::new(marshalled, size), decode);
            return Ok(None);
        }
        let slot = self.running.insert(Running {
            index,
            delivery,
            decode,
            unrecorded: None,
        });
        Ok(Some((marshalled, slot)))
    }

    /// Returns the call with its keys, unless the journal has its result. Every task of the map
    /// must pass through here, in order.
    fn resume(
        &mut self,
        index: usize,
        mut marshalled: Arc<MarshalledCall>,
        slot: usize,
    ) -> Result<Option<SweepTask>> {
        let mut record = None;
        if let Some(journal) = &mut self.journal {
            match journal.look_up(index, MarshalledCall::edit(&mut marshalled))? {
                Resumed::Runs(key) => record = Some(key),
                Resumed::Writes(task) => self.running[slot].unrecorded = Some(task.into()),
                Resumed::Ended(outcome) => {
                    let stats = outcome.is_err().then(Stats::default);
                    self.conclude(slot, outcome, stats);
                    return Ok(None);
                }
            }
        }
        Ok(Some((marshalled, slot, record)))
    }
}

impl<I: Iterator, F, R, E> AsCompleted<'_, I, F, R, E> {
    /// As [`Map::is_cut_short`].
    pub fn is_cut_short(&self) -> bool {
        self.0.is_cut_short()
    }

    /// As [`Map::has_result`].
    pub fn has_result(&self) -> bool {
        self.0.has_result()
    }

    /// Cancels the map. Unlike a drop, it ends the worker of a routine that outlasts the grace.
    pub fn force_cancel(mut self) {
        self.0.leave(true);
    }
}

impl<I, F, R, E> Map<'_, I, F, R, E> {
    /// Records those of the `ended` tasks that wrote files. One that cannot be recorded fails,
    /// since its files may not be in place.
    fn record_files(&mut self, ended: &mut [pool::Ended]) -> Result<()> {
        let Some(journal) = self.journal.as_ref().filter(|_| !ended.is_empty()) else {
            return Ok(());
        };
        let mut recorded = journal.flush(ended);
        for (slot, result, _) in ended {
            if let (Some(task), Ok(outcome)) = (self.running[*slot].unrecorded.take(), &*result)
                && let Err(error) = journal.record(*task, outcome)
            {
                (*result, recorded) = (Err(error.clone()), Err(error));
            }
        }
        recorded
    }

    /// Cancels what is left, and closes the journal.
    fn leave(&mut self, forced: bool) {
        let mut ended = self.engine.end_sweep(self.sweep, forced);
        if let Err(error) = self.record_files(&mut ended) {
            tracing::warn!("{error}");
        }
        self.journal = None;
    }
}

impl<I, F, R, E> Drop for Map<'_, I, F, R, E> {
    fn drop(&mut self) {
        self.leave(false);
        self.engine.remove_sweep(self.sweep);
    }
}

impl<'i, 'o, I, F, M, R, E, C> Iterator for Map<'o, I, F, R, E>
where
    I: Iterator,
    F: FnMut(I::Item) -> M,
    M: MaybeCall<Call = Call<'i, 'o, R, E, C>>,
    C: Send + 'static,
{
    type Item = Result<R, E>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().map(|(_, result)| result)
    }
}

impl<'i, 'o, I, F, M, R, E, C> Iterator for AsCompleted<'o, I, F, R, E>
where
    I: Iterator,
    F: FnMut(I::Item) -> M,
    M: MaybeCall<Call = Call<'i, 'o, R, E, C>>,
    C: Send + 'static,
{
    type Item = (usize, Result<R, E>);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.advance()
    }
}
