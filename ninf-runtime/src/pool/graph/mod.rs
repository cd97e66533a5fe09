//! Tasks with data handles: when each may run, and in what order.
//!
//! A task waits on the datums that it reads, so the graph has no edges of its own, and spans pools.
//! One that may run goes into a heap, by [`rank`]. It may also follow the call that makes its input
//! to the same worker, without waiting for the reply. [`staging`] brings its inputs to the worker,
//! and [`landing`] takes in what comes back.

mod deferred;
mod inbox;
mod landing;
mod rank;
mod staging;
mod tenure;

use std::cmp::Reverse;
use std::collections::btree_map::Entry::Occupied;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::sync::Arc;
use std::time::Instant;

pub(super) use deferred::Deferred;
pub(crate) use inbox::{Inbox, Note};
pub(super) use landing::Cargo;
pub(super) use staging::Staging;

use super::engine::{Signal, State};
use super::member::Purpose;
use super::task::{Job, Owner, TaskId};
use crate::flow::{Counters, Depot, Outlook, Stake, Waiter, serial};
use crate::{Error, Stats};

/// A submission waits while so many tasks have not been sent, until half of them have.
const WINDOW: usize = 32 << 10;
/// How many ready tasks are offered, when those before them have to wait.
const LOOKAHEAD: usize = 16;

pub(super) struct Graph {
    pub inbox: Arc<Inbox>,
    pub counters: Arc<Counters>,
    /// The tasks that any member may take.
    pub ready: BinaryHeap<Entry>,
    /// Those that no member has been sent, ready or not, and their bytes.
    pub unsent: usize,
    pub unsent_bytes: u64,
    /// Their number, by how many setups they come after.
    unsent_after: BTreeMap<usize, usize>,
    pub is_full: bool,
    pub deferred: Deferred,
    is_ranked: bool,
    next_ranking: Instant,
    /// How often a live worker of the second site could not be reached from the first.
    walls: HashMap<(String, String), u32>,
}

/// A task's part in the graph.
pub(super) struct Flow {
    pub stake: Stake,
    /// The predicted nanoseconds from its start to the end of all that depends on it.
    rank: u64,
    /// That of its entry. Any other is out of date.
    stamp: u64,
    phase: Phase,
    /// One of its inputs will send a note.
    is_watching: bool,
    /// It only copies its inputs away from a member, which counts such tasks.
    pub escapes: Option<Arc<()>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Held,
    Staging,
    Sent,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    setups: Reverse<usize>,
    rank: u64,
    serial: Reverse<u64>,
    stamp: u64,
    pub id: TaskId,
}

pub(super) enum Verdict {
    Ready,
    /// For the member at this position alone. If it `follows`, an input is still being made there.
    Tied {
        at: usize,
        follows: bool,
    },
    Blocked,
    Failed(Error),
}

impl Graph {
    pub fn new(signal: &Arc<Signal>) -> Self {
        Self {
            inbox: Arc::new(Inbox::new(signal.clone())),
            counters: Arc::default(),
            ready: BinaryHeap::new(),
            unsent: 0,
            unsent_bytes: 0,
            unsent_after: BTreeMap::new(),
            is_full: false,
            deferred: Deferred::default(),
            is_ranked: true,
            next_ranking: Instant::now(),
            walls: HashMap::new(),
        }
    }

    /// The fewest setups that an unsent task comes after.
    pub fn fewest_setups(&self) -> Option<usize> {
        self.unsent_after.keys().next().copied()
    }

    fn set_phase(&mut self, flow: &mut Flow, phase: Phase, job: &Job) {
        // Any member can take data from one that leaves.
        let (bytes, setups) = (job.size, (!job.is_escape).then_some(job.setups));
        match (std::mem::replace(&mut flow.phase, phase), phase) {
            (Phase::Sent, Phase::Held | Phase::Staging) => {
                (self.unsent, self.unsent_bytes) = (self.unsent + 1, self.unsent_bytes + bytes);
                if let Some(setups) = setups {
                    *self.unsent_after.entry(setups).or_default() += 1;
                }
            }
            (Phase::Held | Phase::Staging, Phase::Sent) => {
                (self.unsent, self.unsent_bytes) = (self.unsent - 1, self.unsent_bytes - bytes);
                if let Some(Occupied(mut count)) = setups.map(|it| self.unsent_after.entry(it)) {
                    *count.get_mut() -= 1;
                    if *count.get() == 0 {
                        count.remove();
                    }
                }
            }
            _ => {}
        }
        self.is_full = self.unsent > if self.is_full { WINDOW / 2 } else { WINDOW };
    }
}

impl Flow {
    pub fn new(stake: Stake) -> Self {
        Self {
            stake,
            rank: 0,
            stamp: 0,
            phase: Phase::Sent,
            is_watching: false,
            escapes: None,
        }
    }
}

impl State {
    fn flow(&mut self, id: TaskId) -> Option<&mut Flow> {
        self.tasks.get_mut(id)?.flow.as_deref_mut()
    }

    fn set_phase(&mut self, id: TaskId, phase: Phase) {
        let task = &mut self.tasks[id];
        if let Some(flow) = &mut task.flow {
            self.graph.set_phase(flow, phase, &task.job);
        }
    }

    /// Takes in a task that is new, or has come back unsent.
    pub(super) fn hold(&mut self, id: TaskId) {
        self.set_phase(id, Phase::Held);
        self.graph.is_ranked = false;
        self.place(id);
    }

    /// A task has ended, or been given up.
    pub(super) fn release(&mut self, id: TaskId, cause: Option<&Error>) {
        self.set_phase(id, Phase::Sent);
        if let Some(mut flow) = self.tasks[id].flow.take() {
            cause.inspect(|cause| flow.stake.fail(cause));
            if !flow.stake.keepers.is_empty() {
                self.graveyard
                    .push(Box::new(std::mem::take(&mut flow.stake.keepers)));
            }
        }
    }

    /// Puts a held task where its inputs now say that it belongs.
    fn place(&mut self, id: TaskId) {
        if self.is_lane || self.flow(id).is_none_or(|it| it.phase != Phase::Held) {
            return;
        }
        let setups = Reverse(self.tasks[id].job.setups);
        let verdict = self.judge(id);
        let Some(flow) = self.flow(id) else { return };
        flow.stamp = serial();
        let entry = Entry {
            setups,
            rank: flow.rank,
            serial: Reverse(flow.stake.serial),
            stamp: flow.stamp,
            id,
        };
        match verdict {
            Verdict::Ready => self.graph.ready.push(entry),
            Verdict::Tied { at, .. } => self.members[at].tied.push(entry),
            Verdict::Blocked => {}
            Verdict::Failed(cause) => self.inherit(id, &cause),
        }
    }

    /// The outputs get the cause as it is, so that it does not grow along a chain.
    pub(super) fn inherit(&mut self, id: TaskId, cause: &Error) {
        let cause = cause.clone().tracked();
        self.release(id, Some(&cause));
        self.end(id, cause.within("an input has failed"));
    }

    /// Unless the task is ready, it is told of the next change that matters.
    pub(super) fn judge(&mut self, id: TaskId) -> Verdict {
        let Some(flow) = &self.tasks[id].flow else {
            return Verdict::Ready;
        };
        let (mut pinned, mut followed, mut is_blocked, mut watched) = (None, None, false, None);
        for read in &flow.stake.reads {
            match read.datum.outlook() {
                (Outlook::Failed(cause), _) => return Verdict::Failed(cause),
                (Outlook::Ready(home), _) if read.is_pinned && pinned.is_none() => {
                    pinned = home.and_then(|it| self.member_of(&it));
                }
                (Outlook::Ready(_), _) => {}
                (Outlook::Pending(maker), seen) => {
                    let at = maker.and_then(|it| self.member_of(&it));
                    let blocks = at.is_none() || followed.is_some_and(|it| Some(it) != at);
                    if watched.is_none() || (blocks && !is_blocked) {
                        watched = Some((&read.datum, seen));
                    }
                    (followed, is_blocked) = (followed.or(at), is_blocked || blocks);
                }
            }
        }
        if let Some((datum, seen)) = watched.filter(|_| !flow.is_watching) {
            datum.watch(seen, Waiter::Task(self.graph.inbox.clone(), id));
        }
        let is_watching = watched.is_some();
        self.flow(id)
            .into_iter()
            .for_each(|it| it.is_watching |= is_watching);
        match (followed, pinned) {
            _ if is_blocked => Verdict::Blocked,
            (Some(at), Some(home)) if at != home => Verdict::Blocked,
            (Some(at), _) => Verdict::Tied { at, follows: true },
            (None, Some(at)) => Verdict::Tied { at, follows: false },
            (None, None) => Verdict::Ready,
        }
    }

    fn member_of(&self, depot: &Depot) -> Option<usize> {
        Arc::ptr_eq(&depot.pool, &self.graph.counters).then_some(())?;
        (self.members.binary_search_by_key(&depot.member, |it| it.id)).ok()
    }

    pub(super) fn read_notes(&mut self) {
        while let Some(note) = self.graph.inbox.take() {
            match note {
                Note::Changed(id) => {
                    self.flow(id)
                        .into_iter()
                        .for_each(|it| it.is_watching = false);
                    self.place(id);
                }
                Note::Redo(recipe) => {
                    if let Some(stake) = Stake::repeating(&recipe) {
                        let mut job = recipe.job.again();
                        let mut flow = Flow::new(stake);
                        // Whatever waits for it is older.
                        flow.rank = u64::MAX;
                        job.flow = Some(flow.into());
                        self.submit(job, Owner::Pool);
                    }
                }
            }
        }
    }

    /// Whether the next task with data is older than the next without.
    pub(super) fn is_graph_first(&self) -> bool {
        let plain = self.queue.front().map(|&id| self.tasks[id].serial);
        let tops = self.members.iter().filter_map(|it| it.tied.peek());
        let mut tops = tops.chain(self.graph.ready.peek());
        tops.any(|top| plain.is_none_or(|plain| top.serial.0 < plain))
    }

    pub(super) fn dispatch_graph(&mut self, now: Instant) {
        let mut declined = Vec::new();
        loop {
            self.read_notes();
            if self.graph.unsent == 0 {
                self.graph.ready.clear();
                return self.members.iter_mut().for_each(|it| it.tied.clear());
            }
            let Some((entry, tied)) = self.next_entry(declined.len() < LOOKAHEAD, now) else {
                break;
            };
            let id = entry.id;
            if (self.flow(id)).is_none_or(|it| it.stamp != entry.stamp || it.phase != Phase::Held) {
                continue;
            }
            let chosen = match tied {
                Some(at) if self.suits(&self.members[at], &self.tasks[id].job, now) => Ok(Some(at)),
                Some(_) => {
                    match self.judge(id) {
                        Verdict::Ready | Verdict::Tied { follows: false, .. } => {
                            self.graph.ready.push(entry)
                        }
                        Verdict::Failed(cause) => self.inherit(id, &cause),
                        Verdict::Tied { .. } | Verdict::Blocked => {}
                    }
                    continue;
                }
                None => self.choose(id, now),
            };
            match chosen {
                Ok(Some(at)) => self.assign(Purpose::Task(id), at, now),
                Ok(None) => {
                    declined.push(entry);
                    if self.awaits_a_gap(id, now) {
                        break;
                    }
                }
                Err(error) => self.end(id, error),
            }
        }
        self.graph.ready.extend(declined);
    }

    /// The most urgent that some member has room for, with the member if it is tied to one.
    fn next_entry(&mut self, wants_any: bool, now: Instant) -> Option<(Entry, Option<usize>)> {
        self.members.iter().find(|it| self.has_room(it, now))?;
        self.rank_if_due(now);
        let can_go = |at: usize, entry: &Entry| {
            let member = &self.members[at];
            let is_alone = self.tasks.contains(entry.id) && self.goes_alone(member, entry.id);
            entry.setups.0 <= member.prepared
                && self.has_room(member, now)
                && (member.flight.is_empty() || !is_alone)
        };
        let tied = self.members.iter().enumerate().filter_map(|(at, member)| {
            Some((member.tied.peek().filter(|it| can_go(at, it))?, Some(at)))
        });
        let free = self.graph.ready.peek().filter(|_| wants_any);
        match tied.chain(free.map(|it| (it, None))).max()?.1 {
            Some(at) => self.members[at].tied.pop().map(|it| (it, Some(at))),
            None => self.graph.ready.pop().map(|it| (it, None)),
        }
    }

    /// The predicted seconds to bring a task's inputs to a member.
    pub(super) fn staging_time(&self, id: TaskId, member: &super::member::Member) -> f64 {
        let (Some(flow), Some(host)) = (&self.tasks[id].flow, member.host) else {
            return 0.0;
        };
        let (site, host) = (
            &self.places[member.site].summary.name,
            &self.hosts[host].0.1,
        );
        let reads = flow.stake.reads.iter();
        (reads.map(|it| it.datum.delay(member.depot.as_deref(), site, host))).sum()
    }

    /// Ends a task that needs no call.
    fn succeed(&mut self, id: TaskId) {
        let outcome = crate::call::ticket::Outcome::Returned(Vec::new());
        self.finish(id, Ok(outcome), Stats::default());
    }
}
