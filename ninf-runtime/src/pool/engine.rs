//! A pool's state, and who moves it on: any thread that holds its lock, and else its own thread.

mod guard;

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::task::Waker;
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use slab::Slab;

pub(super) use self::guard::Guard;
use super::burst::Burst;
use super::fleet::Launch;
use super::forecast::Host;
use super::graph::Graph;
use super::labels::Labels;
use super::member::Member;
use super::place::Place;
use super::setup::Setup;
use super::task::{Job, Sweep, Task, TaskId};
use super::{PoolOptions, Scheduler, Soonest};
use crate::client::supervisor;
use crate::flow::Counters;
use crate::{Error, ErrorKind, Handle, Result, Site, Timeouts, interrupt, lock};

/// How often late calls are looked for, while there may be any.
const TICK: Duration = Duration::from_millis(10);
/// How often the workers are counted and inspected.
const UPKEEP: Duration = Duration::from_millis(100);
const MAX_WORKERS: usize = 65_536;
/// A submission waits while this much is queued.
pub(super) const QUEUE_BYTES: u64 = 64 << 20;
const QUEUE_CALLS: usize = 1 << 16;

thread_local! {
    /// A pool's thread may drop the last handle to another pool, and that pool's thread the same.
    static IS_MANAGER: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

pub(crate) struct Engine {
    state: Mutex<State>,
    /// For submissions that wait for the queue to shrink.
    room: Condvar,
    signal: Arc<Signal>,
    thread: Mutex<Option<JoinHandle<Result<()>>>>,
    /// The least of the sites' limits on a call.
    pub(super) max_size: u64,
    pub(super) sites: Vec<String>,
    /// See [`lane`](super::lane).
    pub(super) is_lane: bool,
    /// A GridRPC handle's pool also gets that handle's plain calls, which share their state.
    pub(super) keeps_plain_calls: bool,
    pub(super) labels: Arc<Mutex<Labels>>,
    pub counters: Arc<Counters>,
    /// The last deferred call found the queue full.
    pub(super) was_full: AtomicBool,
    /// The number of setups, which a call reads as it is made, without the lock.
    pub(super) setups_made: Arc<AtomicUsize>,
}

/// Whom news of a member wakes. It never takes the pool's lock, which its caller may hold.
#[derive(Default)]
pub(super) struct Signal {
    /// A thread that is waiting in a `map`, and does the pool's work itself.
    driver: Mutex<Option<Thread>>,
    manager: OnceLock<Thread>,
}

pub(super) struct State {
    pub options: PoolOptions,
    /// Taken out while it chooses.
    pub scheduler: Option<Box<dyn Scheduler>>,
    pub timeouts: Timeouts,
    pub places: Vec<Place>,
    /// In the order of their ids.
    pub members: Vec<Member>,
    pub last_member: u64,
    /// By site and host name.
    pub hosts: Vec<((usize, String), Host)>,
    pub probe: Arc<Job>,
    pub setups: Vec<Setup>,
    pub setups_made: Arc<AtomicUsize>,
    pub tasks: Slab<Task>,
    pub labels: Arc<Mutex<Labels>>,
    pub graph: Graph,
    pub burst: Burst,
    pub is_lane: bool,
    /// Tasks with fewer setups come first.
    pub queue: VecDeque<TaskId>,
    pub queued_bytes: u64,
    pub queued_cost: f64,
    pub next_deadline: Option<Instant>,
    pub sweeps: Slab<Sweep>,
    pub signal: Arc<Signal>,
    pub is_closed: bool,
    pub is_fleet_stale: bool,
    last_upkeep: Instant,
    last_tick: Instant,
    /// When the pool's thread will next look.
    manager_due: Instant,
    waiting_for_room: usize,

    // For when the lock is let go.
    pub wakers: Vec<Waker>,
    pub launches: Vec<Launch>,
    /// They hold the user's closures, or other pools.
    pub graveyard: Vec<Box<dyn Send>>,
    /// A sweep has results.
    pub has_news: bool,
    /// The threads that sleep in a `map`.
    sleepers: Vec<Thread>,
}

impl Signal {
    pub fn raise(&self) {
        let driver = lock(&self.driver).clone();
        driver
            .as_ref()
            .or(self.manager.get())
            .inspect(|it| it.unpark());
    }
}

impl Engine {
    pub fn start(first: &Site, options: PoolOptions) -> Result<Arc<Self>> {
        Self::new(first, options, false)
    }

    pub fn lane(site: &Site, worker: Handle) -> Result<Arc<Self>> {
        let site = site.with_max_call_size(worker.connection().max_size);
        Self::new(&site, PoolOptions::new(1).adopting(worker), true)
    }

    fn new(first: &Site, mut options: PoolOptions, is_lane: bool) -> Result<Arc<Self>> {
        let first = &match is_lane {
            true => first.clone(),
            false => first.keeping_build(None),
        };
        let mut places = vec![Place::new(first.clone(), options.share)];
        let (mut room, mut max_size) = (options.share, first.max_call_size());
        for (site, most) in std::mem::take(&mut options.others) {
            (room, max_size) = (
                room.saturating_add(most),
                max_size.min(site.max_call_size()),
            );
            places.push(Place::new(
                site.beside(first).keeping_build(Some(first)),
                most,
            ));
        }
        let (least, most) = (options.least, options.most);
        if !(1..=MAX_WORKERS).contains(&most) || least > most || room == 0 {
            let why = format!(
                "a pool's size must be from 1 to {MAX_WORKERS}, and no less than its `least`; \
                 the size is {}, and `least` is {least}",
                most.min(room)
            );
            return Err(Error::new(ErrorKind::Config, why));
        }
        let (signal, now) = (Arc::<Signal>::default(), Instant::now());
        let adopted = options.adopted.take();
        let keeps_plain_calls = adopted.is_some();
        let mut state = State {
            scheduler: Some(std::mem::replace(&mut options.scheduler, Box::new(Soonest))),
            options,
            timeouts: Timeouts::new(),
            places,
            members: Vec::new(),
            last_member: 0,
            hosts: Vec::new(),
            probe: Arc::new(Job::probe()),
            setups: Vec::new(),
            setups_made: Arc::default(),
            tasks: Slab::new(),
            labels: Arc::new(Mutex::new(Labels::new())),
            graph: Graph::new(&signal),
            burst: Burst::default(),
            is_lane,
            queue: VecDeque::new(),
            queued_bytes: 0,
            queued_cost: 0.0,
            next_deadline: None,
            sweeps: Slab::new(),
            signal: signal.clone(),
            is_closed: false,
            is_fleet_stale: true,
            last_upkeep: now,
            last_tick: now,
            manager_due: now,
            waiting_for_room: 0,
            wakers: Vec::new(),
            launches: Vec::new(),
            graveyard: Vec::new(),
            has_news: false,
            sleepers: Vec::new(),
        };
        adopted.into_iter().for_each(|worker| state.adopt(worker));
        let engine = Arc::new(Self {
            sites: state
                .places
                .iter()
                .map(|it| it.summary.name.clone())
                .collect(),
            is_lane,
            keeps_plain_calls,
            labels: state.labels.clone(),
            counters: state.graph.counters.clone(),
            was_full: AtomicBool::new(false),
            setups_made: state.setups_made.clone(),
            state: Mutex::new(state),
            room: Condvar::new(),
            signal,
            thread: Mutex::default(),
            max_size,
        });
        let managed = engine.clone();
        let thread = thread::Builder::new().name("ninf-pool".to_owned());
        let thread = thread.spawn(move || managed.manage());
        *lock(&engine.thread) =
            Some(thread.map_err(|error| Error::system("start a pool's thread", error))?);
        Ok(engine)
    }

    pub(super) fn lock(&self) -> Guard<'_> {
        Guard(self, Some(lock(&self.state)))
    }

    /// Gives the first error in closing a worker.
    fn manage(self: Arc<Self>) -> Result<()> {
        let _ = self.signal.manager.set(thread::current());
        IS_MANAGER.set(true);
        let mut launching: Vec<JoinHandle<()>> = Vec::new();
        loop {
            let mut state = self.lock();
            if state.is_closed {
                break;
            }
            let due = match state.burst.end().filter(|end| Instant::now() < *end) {
                Some(end) => end,
                None => state.step(usize::MAX),
            };
            state.manager_due = due;
            let launches = std::mem::take(&mut state.launches);
            drop(state);
            launching.retain(|thread| !thread.is_finished());
            launching.extend(
                launches
                    .into_iter()
                    .filter_map(|launch| self.launch(launch)),
            );
            thread::park_timeout(due.saturating_duration_since(Instant::now()));
        }
        if self.is_lane {
            self.lock().members.clear();
        }
        // A slow launch must not keep the other allocations.
        (self.lock().members.iter()).for_each(|it| it.handle.start_closing());
        launching.into_iter().for_each(|thread| _ = thread.join());
        let members = std::mem::take(&mut self.lock().members);
        members.iter().for_each(|it| it.handle.start_closing());
        let closed: Vec<_> = members.iter().map(|it| it.handle.close()).collect();
        closed.into_iter().collect()
    }

    /// On a thread of its own, since an invoke server may be slow to answer.
    fn launch(self: &Arc<Self>, mut launch: Launch) -> Option<JoinHandle<()>> {
        launch.is_after_change = launch.site.has_build_changed();
        let (engine, launch) = (self.clone(), Arc::new(launch));
        let asked = launch.clone();
        let thread = thread::Builder::new()
            .name("ninf-launch".to_owned())
            .spawn(move || {
                let handles = asked.site.handles(asked.count);
                engine.lock().launched(&asked, handles);
                engine.signal.raise();
            });
        let failed = |error| {
            self.lock()
                .launched(&launch, Err(Error::system("start a thread", error)))
        };
        thread.map_err(failed).ok()
    }

    /// Fails every call, and has the pool's thread end the workers.
    pub fn start_closing(&self) {
        let mut state = self.lock();
        state.is_closed = true;
        state.graph.inbox.close();
        let what = if self.is_lane { "handle" } else { "pool" };
        let losses = state.deferred_losses(&format!("a {what} ended early"));
        let closed = state.closed();
        state.drop_deferred(&closed);
        for id in state.live(|_| true) {
            let error = state.closed();
            state.abort(id, error);
        }
        state.read_notes();
        drop(state);
        losses.iter().for_each(crate::parting::say);
        self.room.notify_all();
        lock(&self.thread)
            .as_ref()
            .inspect(|it| it.thread().unpark());
    }

    /// The same, and waits until they have gone.
    pub fn close(&self) -> Result<()> {
        self.start_closing();
        let thread = lock(&self.thread).take();
        if let Some(thread) = thread
            && !IS_MANAGER.get()
            && !supervisor::is_library_thread()
        {
            return thread.join().unwrap_or(Ok(()));
        }
        Ok(())
    }

    /// As `start_closing`, and nothing will wait for the workers, not even a drop.
    pub fn abandon(&self) {
        self.start_closing();
        lock(&self.thread).take();
    }

    pub fn is_ready(&self) -> bool {
        let state = self.lock();
        !state.is_closed && state.members.iter().any(|it| it.handle.is_ready())
    }

    pub fn set_timeouts(&self, timeouts: Timeouts) {
        let mut state = self.lock();
        state.timeouts = timeouts.over(state.timeouts);
        state
            .members
            .iter()
            .for_each(|it| it.handle.set_timeouts(timeouts));
    }

    /// Whether `wanted` accepts one of its workers' handles.
    pub(super) fn has_member(&self, wanted: impl Fn(&Handle) -> bool) -> bool {
        self.lock().members.iter().any(|it| wanted(&it.handle))
    }

    /// The lock, once the queue has room for a call or its deadline has passed.
    pub(super) fn lock_with_room(&self, deadline: Option<Instant>) -> Result<Guard<'_>> {
        loop {
            let mut state = lock(&self.state);
            state.waiting_for_room += 1;
            let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
            let limit = interrupt::shorten(left).unwrap_or(Duration::MAX);
            let waited = self
                .room
                .wait_timeout_while(state, limit, |state| state.is_full());
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            state.waiting_for_room -= 1;
            if !state.is_full() || left == Some(limit) {
                return Ok(Guard(self, Some(state)));
            }
            drop(state);
            interrupt::check()?;
        }
    }
}

impl State {
    pub fn is_full(&self) -> bool {
        !self.is_closed
            && (self.waiting_bytes() > QUEUE_BYTES
                || self.queue.len() > QUEUE_CALLS
                || self.graph.is_full)
    }

    /// The tasks that have not been sent.
    pub fn waiting(&self) -> usize {
        self.queue.len() + self.graph.unsent
    }

    pub fn waiting_bytes(&self) -> u64 {
        self.queued_bytes + self.graph.unsent_bytes
    }

    /// Those of them that any member could be given now.
    pub fn ready(&self) -> impl Iterator<Item = TaskId> {
        let with_data = self.graph.ready.iter().map(|it| it.id);
        (self.queue.iter().copied()).chain(with_data.filter(|&id| self.tasks.contains(id)))
    }

    /// Does all that is due, and says when more will be. Members with over `brisk` calls get no
    /// waker. That is for a caller who returns soon, or else sleeps through [`Guard::sleep`].
    fn step(&mut self, brisk: usize) -> Instant {
        let now = Instant::now();
        self.graph.inbox.attend(true);
        let is_tick = now >= self.last_tick + TICK;
        if is_tick {
            self.last_tick = now;
            let crowded = self.members.iter().filter(|it| it.flight.len() > 1);
            crowded.for_each(Member::touch);
        }
        let mut looked_at = Vec::new();
        for at in (0..self.members.len()).rev() {
            let member = &self.members[at];
            if member.take_summons() || member.has_news() || member.is_polled {
                looked_at.push(Reverse(self.members[at].id));
                self.collect(at, now)
                    .unwrap_or_else(|error| self.lose(at, error, now));
            }
        }
        self.expire(now);
        if is_tick {
            self.note_delays(now);
        }
        if is_tick && !self.is_lane {
            self.relieve(now);
        }
        self.dispatch(now);
        while !self.setups.is_empty() && self.prepare_all(now) {
            self.dispatch(now);
        }
        if is_tick && self.options.speculates {
            self.speculate(now);
        }
        if std::mem::take(&mut self.is_fleet_stale)
            || now >= self.last_upkeep + UPKEEP
            || (is_tick && self.is_short())
        {
            self.last_upkeep = now;
            self.upkeep(now);
        }
        self.graph.inbox.attend(false);
        let mut has_more = !self.launches.is_empty() || self.graph.inbox.has_notes();
        for member in &mut self.members {
            has_more |= member.has_summons();
            if member.take_news() || looked_at.binary_search(&Reverse(member.id)).is_ok() {
                match member.flight.len() > brisk {
                    true => member.poll_instead(),
                    false => has_more |= member.watch(),
                }
            }
        }
        let is_watchful = self
            .members
            .iter()
            .any(|it| it.flight.len() > 1 || it.first_call() > 0)
            || (self.options.speculates && !self.tasks.is_empty())
            || (!(self.is_lane || self.queue.is_empty() && self.graph.ready.is_empty())
                && (self.is_short() || self.members.iter().any(|it| it.flight.is_empty())));
        let due = match (has_more, is_watchful) {
            (true, _) => now,
            (_, true) => self.last_tick + TICK,
            _ => self.last_upkeep + UPKEEP,
        };
        self.next_deadline.map_or(due, |deadline| due.min(deadline))
    }

    fn wake_sleepers(&mut self) {
        if std::mem::take(&mut self.has_news) {
            self.sleepers.iter().for_each(Thread::unpark);
        }
    }
}
