//! The workers, the calls that each has been sent, and the indexes by which a decision finds one.

use alloc::collections::{BTreeMap, BinaryHeap, VecDeque};
use alloc::string::String;
use alloc::vec::Vec;

use slotmap::SlotMap;

use crate::agents::Agent;
use crate::forecast::Host;
use crate::queue::Entry;
use crate::task::State;
use crate::{Action, Hardware, Schedule, TaskId, WorkerId};

/// These limit a worker's backlog: in seconds beyond two round trips, in calls and in bytes.
const AHEAD: f64 = 0.004;
const MOST_CALLS: usize = 256;
const MOST_BYTES: u64 = 4 << 20;
/// However many slots an agent has, at most this many calls wait for one.
const MOST_QUEUED: usize = 4096;
/// The worker of an ordered pool may hold this many calls, however long they take.
const MOST_ORDERED: usize = 1024;
/// After a call has run this long beyond three round trips, those behind it go elsewhere.
const OVERDUE: f64 = 0.02;
/// In a pool of up to this many workers, every decision compares them all.
pub(crate) const FEW: usize = 16;

/// What a call to a worker is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// Its reply shows that the worker is there and free.
    Probe,
    /// It is the setup at this position.
    Setup(usize),
    /// It runs this task.
    Task(TaskId),
    /// It brings data for a call behind it.
    Transfer,
}

/// What a worker says of itself when it first answers.
#[derive(Clone, Debug)]
pub struct WorkerSpec {
    /// Workers of one site and host share their forecasts.
    pub host: String,
    /// What it has for its tasks.
    pub hardware: Hardware,
    /// How many tasks it runs at once. Only an agent has more than one slot.
    pub slots: usize,
    /// How long it took to start.
    pub launch_time: f64,
    /// When its batch system will end it.
    pub end: Option<f64>,
}

/// One call that a worker has been sent and has not answered.
pub(crate) struct Attempt {
    pub purpose: Purpose,
    pub predicted: f64,
    bytes: u64,
    /// The worker had no other call when this one was sent.
    pub was_alone: bool,
    /// No task may queue behind this call.
    is_blocker: bool,
    /// No task may run beside this call either.
    is_barrier: bool,
    pub is_recalled: bool,
}

#[derive(Default)]
pub(crate) struct Worker {
    /// This counts the workers in the order that they were asked for.
    pub number: u64,
    pub site: usize,
    /// The site's count of failed launches at this one's start, so that a launch fails only once.
    pub launch: u64,
    /// The position of its host's forecasts, once it has answered.
    pub host: Option<usize>,
    pub hardware: Hardware,
    pub slots: usize,
    pub agent: Agent,
    /// When it first answered, and when its batch system will end it.
    pub allocation: Option<(f64, f64)>,
    /// Its attempts, oldest first, and their sums.
    pub attempts: VecDeque<Attempt>,
    pub backlog: f64,
    bytes: u64,
    pub blockers: usize,
    barriers: usize,
    /// When the oldest attempt got its turn, or the worker fell idle, or it was asked for.
    pub since: f64,
    /// Its predicted time for each unit of its last task's cost.
    pace: f64,
    /// The call whose data is being brought to it. It takes no other meanwhile.
    pub staging: Option<Purpose>,
    /// The tasks that only it may take.
    pub tied: BinaryHeap<Entry>,
    /// How many setups it has been sent.
    pub setups: usize,
    /// How many tasks are moving its data away.
    pub moves: usize,
    /// It has got through the setups that were due when it started.
    pub has_served: bool,
    pub has_done_a_task: bool,
    /// It has had too many setups, or cannot give a task fresh state, and takes no more tasks.
    pub is_outdated: bool,
    /// It was due to be replaced when the workers were last counted.
    pub is_ending: bool,
    pub is_retiring: bool,
    /// Its connection is down, for now.
    pub is_away: bool,
    /// A routine may still be running that its attempts do not show.
    pub is_suspect: bool,
    /// Its oldest attempt has been found to be late.
    pub is_overdue: bool,
    pub indexed: Indexed,
}

/// How a worker is currently entered in the indexes and the counts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Indexed {
    /// Its key among its site's workers with room.
    pub room: Option<RoomKey>,
    tied: Option<Entry>,
    counts: Counts,
}

/// Workers with a free slot come first, the fastest of them first. The others go by when they will be idle.
pub(crate) type RoomKey = (bool, u64, u64);

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub with_room: usize,
    /// The number of workers with no attempt.
    pub empty: usize,
    /// The number of workers with a call that waits behind another.
    pub crowded: usize,
    /// The number of workers that have work of the program's.
    pub busy: usize,
    pub serving: usize,
    pub attempts: usize,
}

#[derive(Default)]
pub(crate) struct Workers {
    pub all: SlotMap<WorkerId, Worker>,
    /// The workers, in the order of their numbers.
    pub order: Vec<WorkerId>,
    last_number: u64,
    pub counts: Counts,
    pub hosts: Vec<Host>,
    /// Two sites on one host may differ in their program or their share of it, so both are in the key.
    host_names: BTreeMap<(usize, String), usize>,
    /// The position in `order` at which the next sample starts.
    pub cursor: usize,
}

impl Counts {
    fn replace(&mut self, old: Self, new: Self) {
        self.with_room = self.with_room + new.with_room - old.with_room;
        self.empty = self.empty + new.empty - old.empty;
        self.crowded = self.crowded + new.crowded - old.crowded;
        self.busy = self.busy + new.busy - old.busy;
        self.serving = self.serving + new.serving - old.serving;
        self.attempts = self.attempts + new.attempts - old.attempts;
    }
}

impl Worker {
    pub fn is_idle(&self) -> bool {
        self.attempts.is_empty() && self.staging.is_none()
    }

    pub fn has_free_slot(&self) -> bool {
        self.attempts.len() < self.slots && self.barriers == 0
    }

    /// The position of its first attempt that is no transfer.
    pub fn first_call(&self) -> usize {
        let is_transfer = |it: &&Attempt| it.purpose == Purpose::Transfer;
        self.attempts.iter().take_while(is_transfer).count()
    }

    pub fn is_crowded(&self) -> bool {
        self.attempts.len() > self.slots || self.first_call() > 0
    }

    pub fn remove(&mut self, at: usize, now: f64) -> Option<Attempt> {
        let attempt = self.attempts.remove(at)?;
        self.bytes -= attempt.bytes;
        self.blockers -= usize::from(attempt.is_blocker);
        self.barriers -= usize::from(attempt.is_barrier);
        self.backlog = match self.attempts.is_empty() {
            true => 0.0,
            false => (self.backlog - attempt.predicted).max(0.0),
        };
        if at < self.slots {
            (self.since, self.is_overdue) = (now, false);
        }
        Some(attempt)
    }
}

impl Workers {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (WorkerId, &Worker)> + Clone {
        self.order.iter().map(|&id| (id, &self.all[id]))
    }

    pub fn round_trip(&self, worker: &Worker) -> f64 {
        worker.host.map_or(0.0, |it| self.hosts[it].round_trip())
    }

    /// Whether the worker's oldest attempt has had its turn for too long.
    pub fn is_late(&self, worker: &Worker, now: f64) -> bool {
        // An agent hands out its own queue, so that waits only if all its tasks are late.
        let usual = |it: &Attempt| {
            if worker.slots > 1 {
                2.0 * it.predicted
            } else {
                0.0
            }
        };
        (worker.attempts.front()).is_some_and(|it| {
            now - worker.since > OVERDUE + 3.0 * self.round_trip(worker) + usual(it)
        })
    }
}

impl Schedule {
    /// Takes in a worker that is there already, as if the site had launched it.
    pub fn add_worker(&mut self, site: usize, now: f64) -> WorkerId {
        let workers = &mut self.workers;
        workers.last_number += 1;
        let id = workers.all.insert(Worker {
            number: workers.last_number,
            site,
            launch: self.sites[site].refusals,
            slots: 1,
            since: now,
            ..Worker::default()
        });
        workers.order.push(id);
        self.actions.push_back(Action::Send(id, Purpose::Probe));
        self.recount_workers();
        id
    }

    /// Describes a new worker. Call it before you report the reply to its first probe.
    pub fn connected(&mut self, id: WorkerId, spec: WorkerSpec, now: f64) {
        let (workers, next) = (&mut self.workers.all, self.workers.hosts.len());
        let worker = &mut workers[id];
        let key = (worker.site, spec.host);
        let host = *self.workers.host_names.entry(key).or_insert(next);
        self.workers
            .hosts
            .extend((host == next).then(Host::default));
        (worker.host, worker.hardware, worker.slots) = (Some(host), spec.hardware, spec.slots);
        worker.agent.workers = spec.slots;
        worker.allocation = spec.end.map(|end| (now, end));
        self.sites[worker.site].started(spec.hardware, spec.launch_time);
    }

    /// Updates the hardware and the link state of a worker that has connected.
    pub fn update_worker(&mut self, id: WorkerId, hardware: Hardware, is_away: bool) {
        let worker = &mut self.workers.all[id];
        (worker.hardware, worker.is_away) = (hardware, is_away);
        self.reindex(id);
    }

    /// Says that the worker can take no more tasks, and must be replaced.
    pub fn outdate(&mut self, id: WorkerId) {
        self.workers.all[id].is_outdated = true;
        self.recount_workers();
    }

    /// Removes a worker. The tasks that were meant for it, and not yet sent, go elsewhere.
    pub fn remove_worker(&mut self, id: WorkerId) {
        self.take_worker(id);
    }

    pub(crate) fn take_worker(&mut self, id: WorkerId) -> Option<Worker> {
        self.workers.all.get(id)?;
        self.unstage(id);
        self.set_indexed(id, Indexed::default());
        let Workers { all, order, .. } = &mut self.workers;
        order.remove(order.partition_point(|&it| all[it].number < all[id].number));
        let worker = all.remove(id)?;
        for entry in &worker.tied {
            if self.tasks.is_current(entry) {
                self.requeue(entry.task);
            }
        }
        self.recount_workers();
        Some(worker)
    }

    pub(crate) fn set_staging(&mut self, id: WorkerId, staging: Option<Purpose>) {
        self.workers.all[id].staging = staging;
        self.reindex(id);
        self.note_progress(id);
    }

    /// Says that the call which was being staged on the worker has been sent.
    pub fn staged(&mut self, id: WorkerId, now: f64) {
        if let Some(purpose) = self.workers.all[id].staging.take() {
            self.mark_sent(id, purpose, now);
            self.note_progress(id);
        }
    }

    /// Gives back the call that was being staged on the worker. A task then waits to be placed again.
    pub fn unstage(&mut self, id: WorkerId) {
        let purpose = self.workers.all[id].staging;
        self.set_staging(id, None);
        if let Some(Purpose::Task(task)) = purpose {
            self.requeue(task);
        }
    }

    /// The call that is being staged on the worker, unless it has been cancelled.
    pub fn staging(&self, id: WorkerId) -> Option<Purpose> {
        let is_cancelled =
            |it| matches!(it, Purpose::Task(task) if self.tasks.all[task].is_cancelled);
        (self.workers.all.get(id)?.staging).filter(|&it| !is_cancelled(it))
    }

    /// Says that the worker has been sent a call that brings it so many bytes of data.
    pub fn transfer_sent(&mut self, id: WorkerId, bytes: u64, now: f64) {
        // A transfer is reckoned at 1 GB/s, whatever the link.
        self.push(
            id,
            Purpose::Transfer,
            Some(bytes as f64 / 1e9),
            0,
            false,
            now,
        );
    }

    /// Counts a call as sent.
    pub(crate) fn mark_sent(&mut self, id: WorkerId, purpose: Purpose, now: f64) {
        let Purpose::Task(task_id) = purpose else {
            return self.push(id, purpose, None, 0, true, now);
        };
        let (worker, task) = (&self.workers.all[id], &self.tasks.all[task_id]);
        let (predicted, cost) = (self.predict(worker, &task.spec), task.spec.cost);
        let queueable = predicted.filter(|_| !self.goes_alone(worker, task));
        let (bytes, is_barrier) = (task.spec.bytes, self.needs_whole_worker(task));
        self.workers.all[id].pace = predicted.unwrap_or(0.0) / cost;
        let workers = &mut self.tasks.all[task_id].workers;
        workers[usize::from(workers[0].is_some())] = Some(id);
        self.set_state(task_id, State::Sent);
        self.push(id, purpose, queueable, bytes, is_barrier, now);
    }

    /// `predicted` is `None` for an attempt that nothing may queue behind.
    fn push(
        &mut self,
        id: WorkerId,
        purpose: Purpose,
        predicted: Option<f64>,
        bytes: u64,
        is_barrier: bool,
        now: f64,
    ) {
        let worker = &mut self.workers.all[id];
        let attempt = Attempt {
            purpose,
            predicted: predicted.unwrap_or(0.0),
            bytes,
            was_alone: worker.attempts.is_empty(),
            is_blocker: predicted.is_none(),
            is_barrier,
            is_recalled: false,
        };
        if attempt.was_alone {
            worker.since = now;
        }
        worker.blockers += usize::from(attempt.is_blocker);
        worker.barriers += usize::from(is_barrier);
        (worker.backlog, worker.bytes) = (worker.backlog + attempt.predicted, worker.bytes + bytes);
        worker.attempts.push_back(attempt);
        self.reindex(id);
    }

    fn has_room(&self, worker: &Worker) -> bool {
        let (calls, slots) = (worker.attempts.len(), worker.slots);
        let can_queue = || {
            let ahead = AHEAD + 2.0 * self.workers.round_trip(worker);
            // The calls beyond the slots make up this part of all, with the one that would be added.
            let part = (calls + 1).saturating_sub(slots) as f64 / calls.max(1) as f64;
            (worker.blockers == 0 && !worker.is_overdue)
                && worker.backlog * part < ahead * slots as f64
                && (calls < (MOST_CALLS * slots).min(slots + MOST_QUEUED))
                && worker.bytes as f64 * part < MOST_BYTES as f64
        };
        (worker.has_served && worker.staging.is_none())
            && match self.config.is_ordered {
                true => calls < MOST_ORDERED,
                false => !worker.is_away && (worker.has_free_slot() || can_queue()),
            }
    }

    /// Brings the indexes and the counts up to date, after any change to a worker.
    pub(crate) fn reindex(&mut self, id: WorkerId) {
        let Some(worker) = self.workers.all.get_mut(id) else {
            return;
        };
        while (worker.tied.peek()).is_some_and(|it| !self.tasks.is_current(it)) {
            worker.tied.pop();
        }
        let worker = &self.workers.all[id];
        let has_room = self.has_room(worker);
        let key = || match worker.has_free_slot() {
            // A small pool is searched whole, so a key that never changes saves the work.
            _ if self.workers.order.len() <= FEW => (false, 0, worker.number),
            true => (false, worker.pace.to_bits(), worker.number),
            false => (
                true,
                (worker.since + worker.backlog / worker.slots as f64).to_bits(),
                worker.number,
            ),
        };
        let can_go = |it: &&Entry| {
            has_room && it.setups.0 <= worker.setups && self.fits(worker, &self.tasks.all[it.task])
        };
        let is_staging = match worker.staging {
            Some(Purpose::Task(task)) => self.tasks.all[task].spec.moves_from.is_none(),
            other => other.is_some(),
        };
        let has_work = is_staging || worker.first_call() < worker.attempts.len();
        let indexed = Indexed {
            room: has_room.then(key),
            tied: worker.tied.peek().filter(can_go).copied(),
            counts: Counts {
                with_room: has_room.into(),
                empty: worker.attempts.is_empty().into(),
                crowded: worker.is_crowded().into(),
                busy: (worker.has_served && has_work).into(),
                serving: usize::from(worker.has_served) * worker.slots,
                attempts: worker.attempts.len(),
            },
        };
        self.set_indexed(id, indexed);
    }

    fn set_indexed(&mut self, id: WorkerId, new: Indexed) {
        let worker = &mut self.workers.all[id];
        let old = core::mem::replace(&mut worker.indexed, new);
        if old.room != new.room {
            let index = &mut self.sites[worker.site].with_room;
            old.room.map(|key| index.remove(&key));
            index.extend(new.room.map(|key| (key, id)));
        }
        if old.tied != new.tied {
            old.tied.map(|entry| self.queue.tied.remove(&(entry, id)));
            self.queue.tied.extend(new.tied.map(|entry| (entry, id)));
        }
        self.workers.counts.replace(old.counts, new.counts);
    }

    /// The position of the attempt whose end should wake the driver. That is half of those in flight,
    /// which leaves time to refill the worker and lets short calls share a wake.
    pub fn wake_position(&self, id: WorkerId) -> Option<usize> {
        let worker = &self.workers.all[id];
        let last = worker.attempts.len().checked_sub(1)?;
        Some(if worker.blockers > 0 { 0 } else { last / 2 })
    }

    /// Whether the worker's oldest attempt has had its turn for so long that nothing should wait for it.
    pub fn is_late(&self, id: WorkerId, now: f64) -> bool {
        self.workers.is_late(&self.workers.all[id], now)
    }

    /// The forecast round trip to the worker.
    pub fn round_trip(&self, id: WorkerId) -> f64 {
        self.workers.round_trip(&self.workers.all[id])
    }

    /// The number of calls that the workers have been sent and have not answered.
    pub fn in_flight(&self) -> usize {
        self.workers.counts.attempts
    }

    /// The number of slots of the workers that have got through their first setups.
    pub fn serving(&self) -> usize {
        self.workers.counts.serving
    }
}
