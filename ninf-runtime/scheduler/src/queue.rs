//! The one queue of tasks that could be sent now.
//!
//! Tasks without data keep the order in which they were made. Those with data go by rank, so that
//! the critical path comes first. Between the two kinds the older task wins, so neither starves.
//! An entry is not removed when its task moves on, but is passed over once its stamp is out of date.

use alloc::collections::{BTreeSet, BinaryHeap, VecDeque};
use alloc::vec::Vec;
use core::cmp::Reverse;

use crate::task::Tasks;
use crate::{Offer, TaskId, WorkerId};

/// The most tasks, in order and by rank, that are offered past ones that have to wait.
const LOOKAHEAD: [usize; 2] = [64, 16];

/// The greatest entry is the most urgent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry {
    pub setups: Reverse<usize>,
    pub rank: u64,
    pub serial: Reverse<u64>,
    pub stamp: u64,
    pub task: TaskId,
}

/// The part of the queue that an entry is in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    InOrder,
    ByRank,
    /// The task may run on this worker alone, which keeps the entry.
    Tied(WorkerId),
}

#[derive(Default)]
pub(crate) struct ReadyQueue {
    in_order: VecDeque<Entry>,
    pub by_rank: BinaryHeap<Entry>,
    /// The first tied entry of each worker that could take it now.
    pub tied: BTreeSet<(Entry, WorkerId)>,
    /// The entries that no worker has taken in this round, in order and by rank.
    declined: [Vec<Entry>; 2],
    /// This buffer is reused, so that a decision allocates nothing.
    pub offers: Vec<Offer>,
    /// The worker that the last decision of this round chose.
    pub last_chosen: Option<WorkerId>,
}

impl Entry {
    fn age(&self) -> (usize, u64) {
        (self.setups.0, self.serial.0)
    }
}

impl ReadyQueue {
    pub fn push_in_order(&mut self, entry: Entry) {
        let is_older = |it: &Entry| it.age() <= entry.age();
        match self.in_order.back().is_none_or(is_older) {
            true => self.in_order.push_back(entry),
            false => (self.in_order).insert(self.in_order.partition_point(is_older), entry),
        }
    }

    /// The entry to be offered next.
    pub fn peek(&mut self, tasks: &Tasks) -> Option<(Entry, Part)> {
        while (self.in_order.pop_front_if(|it| !tasks.is_current(it))).is_some() {}
        while self.by_rank.peek().is_some_and(|it| !tasks.is_current(it)) {
            self.by_rank.pop();
        }
        let may_go_on = |at: usize| self.declined[at].len() < LOOKAHEAD[at];
        let plain = self.in_order.front().filter(|_| may_go_on(0));
        let ranked = self.by_rank.peek().filter(|_| may_go_on(1));
        let tied = self.tied.last().filter(|it| Some(&it.0) > ranked);
        let with_data = tied.map(|&(entry, worker)| (entry, Part::Tied(worker)));
        let with_data = with_data.or(ranked.map(|&it| (it, Part::ByRank)));
        let is_first = |it: &&Entry| with_data.is_none_or(|other| it.age() < other.0.age());
        (plain.filter(is_first).map(|&it| (it, Part::InOrder))).or(with_data)
    }

    /// Sets aside the entry that [`peek`](Self::peek) gave, until the round ends.
    pub fn decline(&mut self, part: Part) {
        match part {
            Part::InOrder => self.declined[0].extend(self.in_order.pop_front()),
            Part::ByRank => self.declined[1].extend(self.by_rank.pop()),
            Part::Tied(_) => {}
        }
    }

    pub fn end_round(&mut self) {
        self.last_chosen = None;
        while let Some(entry) = self.declined[0].pop() {
            self.push_in_order(entry);
        }
        self.by_rank.extend(self.declined[1].drain(..));
    }

    /// The tasks that any worker could take, with the most urgent of each kind before the rest.
    pub fn iter(&self, tasks: &Tasks) -> impl Iterator<Item = TaskId> {
        let entries = self.in_order.iter().chain(&self.by_rank);
        entries.filter(|it| tasks.is_current(it)).map(|it| it.task)
    }
}
