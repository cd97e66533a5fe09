//! A pool's lock and thread. A caller that takes the lock does the pool's work too.

mod guard;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use ninf_scheduler::{Config, Launch, WorkerId};

pub(super) use self::guard::Guard;
use super::PoolOptions;
use super::fleet::PoolSite;
use super::labels::Labels;
use super::state::State;
use super::status::StatusSocket;
use crate::client::connection::Connection;
use crate::client::interrupt;
use crate::client::{Worker, supervisor};
use crate::flow::Counters;
use crate::os::streams::Closing;
use crate::{Error, ErrorKind, Result, Site, Timeouts, lock};

/// That is a thousand agents with a thousand workers each.
const MAX_WORKERS: usize = 1 << 20;

thread_local! {
    /// Marks a pool's thread, which must not join another's: the two could deadlock.
    static IS_MANAGER: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// An engine drives one schedule with real workers. A pool has one, and so has a plain handle once
/// it makes a call with data handles.
pub(crate) struct Engine {
    state: Mutex<State>,
    /// Submissions wait on this for the queue to shrink.
    room: Condvar,
    signal: Arc<Signal>,
    thread: Mutex<Option<JoinHandle<Result<()>>>>,
    /// The smallest limit that any site puts on a call's size, and the sites' names.
    sites: OnceLock<(u64, Vec<String>)>,
    /// The engine serves a plain handle: it keeps calls in order, and starts or ends no worker.
    pub(super) is_ordered: bool,
    /// A GridRPC handle's pool also gets that handle's plain calls, which share their state.
    pub(super) keeps_plain_calls: bool,
    pub(super) labels: Arc<Mutex<Labels>>,
    pub counters: Arc<Counters>,
    /// The last deferred call found the queue full.
    pub(super) was_full: AtomicBool,
    /// The number of setups, which a call reads as it is made, without the lock.
    pub(crate) setups_made: Arc<AtomicUsize>,
}

/// Tells the pool that a worker has news, without the pool's lock, which the caller may hold.
#[derive(Default)]
pub(super) struct Signal {
    /// A thread that is waiting in a `map`, and does the pool's work itself.
    driver: Mutex<Option<Thread>>,
    manager: OnceLock<Thread>,
    /// The workers that may have news, so that a step need not look at the others.
    news: Mutex<Vec<WorkerId>>,
    has_news: AtomicBool,
}

impl Signal {
    pub fn raise(&self) {
        let driver = lock(&self.driver).clone();
        (driver.as_ref().or(self.manager.get())).inspect(|it| it.unpark());
    }

    pub fn post(&self, worker: WorkerId) {
        let mut news = lock(&self.news);
        news.push(worker);
        self.has_news.store(true, Ordering::SeqCst);
    }

    pub fn has_news(&self) -> bool {
        self.has_news.load(Ordering::SeqCst)
    }

    pub fn take_news(&self, mut take: impl FnMut(WorkerId)) {
        if self.has_news() {
            let mut news = lock(&self.news);
            self.has_news.store(false, Ordering::SeqCst);
            news.drain(..).for_each(&mut take);
        }
    }
}

impl Engine {
    /// A pool that does nothing until it is [started](Self::start).
    pub fn new(options: PoolOptions) -> Arc<Self> {
        let (is_ordered, keeps_plain_calls) =
            (options.config.is_ordered, options.adopted.is_some());
        let state = State::new(options);
        Arc::new(Self {
            sites: OnceLock::new(),
            is_ordered,
            keeps_plain_calls,
            labels: state.labels.clone(),
            counters: state.graph.counters.clone(),
            was_full: AtomicBool::new(false),
            setups_made: state.setups_made.clone(),
            signal: state.signal.clone(),
            state: Mutex::new(state),
            room: Condvar::new(),
            thread: Mutex::default(),
        })
    }

    /// An engine for the calls of a plain handle.
    pub fn ordered(worker: Arc<Worker>) -> Result<Arc<Self>> {
        let site = (worker.site()).with_max_call_size(worker.connection.max_size);
        let mut options = PoolOptions::new(1).adopting(worker);
        options.config.is_ordered = true;
        let engine = Self::new(options);
        engine.start(&site).map(|()| engine)
    }

    pub fn has_started(&self) -> bool {
        self.sites.get().is_some()
    }

    /// Starts the pool with this as its first site.
    pub fn start(self: &Arc<Self>, first: &Site) -> Result<()> {
        let first = match self.is_ordered {
            true => first.clone(),
            false => first.keeping_build(None),
        };
        let mut state = self.lock();
        let (share, others) = (
            state.options.share,
            std::mem::take(&mut state.options.others),
        );
        let Config { least, most, .. } = state.options.config;
        drop(state);
        let room = others
            .iter()
            .fold(share, |sum, it| sum.saturating_add(it.1));
        if !(1..=MAX_WORKERS).contains(&most) || least > most || room == 0 {
            let why = format!(
                "a pool's size must be from 1 to {MAX_WORKERS}, and no less than its `least`; \
                 the size is {}, and `least` is {least}",
                most.min(room)
            );
            return Err(Error::new(ErrorKind::Config, why));
        }
        let beside =
            |(site, most): (Site, _)| (site.beside(&first).keeping_build(Some(&first)), most);
        let sites = [(first.clone(), share)]
            .into_iter()
            .chain(others.into_iter().map(beside));
        let places = Vec::from_iter(sites.map(|(site, most)| PoolSite::new(site, most)));
        let max_size = places
            .iter()
            .map(|it| it.site.max_call_size())
            .fold(u64::MAX, u64::min);
        let _ = (self.sites).set((
            max_size,
            places.iter().map(|it| it.spec.name.clone()).collect(),
        ));
        self.lock().open(places);
        let managed = self.clone();
        let thread = thread::Builder::new().name("ninf-pool".to_owned());
        let thread = thread.spawn(move || managed.manage());
        *lock(&self.thread) =
            Some(thread.map_err(|error| Error::system("start a pool's thread", error))?);
        Ok(())
    }

    /// Returns the limit on a call's size in bytes, and the names of the sites.
    pub(super) fn limits(&self) -> &(u64, Vec<String>) {
        self.sites
            .get()
            .expect("no handle has an engine that has not started")
    }

    pub(super) fn lock(&self) -> Guard<'_> {
        Guard(self, Some(lock(&self.state)))
    }

    /// Runs the pool's thread. Returns the first error in closing a worker.
    fn manage(self: Arc<Self>) -> Result<()> {
        let _ = self.signal.manager.set(thread::current());
        IS_MANAGER.set(true);
        let mut launching: Vec<JoinHandle<()>> = Vec::new();
        let is_listed = self.lock().options.is_listed && !self.is_ordered;
        let mut socket = is_listed.then(StatusSocket::new);
        loop {
            let mut state = self.lock();
            if state.is_closed {
                break;
            }
            let due = match state.pacing.end().filter(|end| Instant::now() < *end) {
                Some(end) => end,
                None => state.step(usize::MAX),
            };
            state.manager_due = due;
            let launches = std::mem::take(&mut state.launches);
            drop(state);
            launching.retain(|thread| !thread.is_finished());
            launching.extend(launches.into_iter().filter_map(|it| self.launch(it)));
            let now = Instant::now();
            socket.iter_mut().for_each(|it| it.answer(&self, now));
            thread::park_timeout(due.saturating_duration_since(now));
        }
        // Workers close before the launches are joined, so a slow launch holds no allocation.
        let mut workers = self.take_workers();
        socket.into_iter().for_each(|it| it.close(&self));
        launching.into_iter().for_each(|thread| _ = thread.join());
        workers.extend(self.take_workers());
        let closed = Vec::from_iter(workers.iter().map(|it| it.close()));
        closed.into_iter().collect()
    }

    /// Removes the workers that the pool owns, and tells them to end.
    fn take_workers(&self) -> Vec<Arc<Worker>> {
        let members = std::mem::take(&mut self.lock().members).into_iter();
        let workers = members.map(|it| it.1.worker).filter(|_| !self.is_ordered);
        workers.inspect(|it| it.start_closing()).collect()
    }

    /// A launch gets a thread of its own, since an invoke server may be slow to answer.
    fn launch(self: &Arc<Self>, (launch, site): (Launch, Site)) -> Option<JoinHandle<()>> {
        let (engine, launch) = (self.clone(), Arc::new(launch));
        let asked = launch.clone();
        let start = move || {
            let is_after_change = site.has_build_changed();
            let workers = site.start_workers(asked.count);
            engine.lock().launched(&asked, workers, is_after_change);
            engine.signal.raise();
        };
        let thread = thread::Builder::new().name("ninf-launch".to_owned());
        let failed = |error| {
            let error = Error::system("start a thread", error);
            self.lock().launched(&launch, Err(error), false);
        };
        thread.spawn(start).map_err(failed).ok()
    }

    /// Fails every call, and has the pool's thread end the workers.
    pub fn start_closing(&self) {
        let mut state = self.lock();
        state.is_closed = true;
        state.graph.inbox.close();
        let what = if self.is_ordered { "handle" } else { "pool" };
        let losses = state.deferred_losses(&format!("a {what} ended early"));
        let closed = state.closed();
        state.drop_deferred(&closed);
        for id in state.live(|_| true) {
            state.abort(id, closed.clone());
        }
        state.read_notes();
        drop(state);
        losses.iter().for_each(crate::os::parting::say);
        self.room.notify_all();
        (lock(&self.thread).as_ref()).inspect(|it| it.thread().unpark());
    }

    /// Closes the pool, and waits until its workers have gone.
    pub fn close(&self) -> Result<()> {
        let _closing = Closing::begin();
        self.start_closing();
        let thread = lock(&self.thread).take();
        match thread.filter(|_| !IS_MANAGER.get() && !supervisor::is_library_thread()) {
            Some(thread) => thread.join().unwrap_or(Ok(())),
            None => Ok(()),
        }
    }

    /// As `start_closing`, and nothing will wait for the workers, not even a drop.
    pub fn abandon(&self) {
        self.start_closing();
        lock(&self.thread).take();
    }

    pub fn is_ready(&self) -> bool {
        let state = self.lock();
        !state.is_closed && state.members.values().any(|it| it.worker.is_ready())
    }

    /// Whether a call that went straight to a plain handle's worker would overtake another.
    pub fn is_backed_up(&self) -> bool {
        self.lock().schedule.unsent() > 0
    }

    pub fn set_timeouts(&self, timeouts: Timeouts) {
        let mut state = self.lock();
        state.timeouts = timeouts.over(state.timeouts);
        let all = state.timeouts;
        for member in state.members.values_mut() {
            member.worker.set_timeouts(timeouts);
            member.agent.iter_mut().for_each(|it| it.timeouts = all);
        }
    }

    pub(super) fn has_member(&self, wanted: impl Fn(&Arc<Connection>) -> bool) -> bool {
        (self.lock().members.values()).any(|it| wanted(&it.worker.connection))
    }

    /// Takes the lock once the queue has room for a call, or `deadline` has passed.
    pub(super) fn lock_with_room(&self, deadline: Option<Instant>) -> Result<Guard<'_>> {
        loop {
            let mut state = lock(&self.state);
            state.waiting_for_room += 1;
            let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
            let limit = interrupt::shorten(left).unwrap_or(Duration::MAX);
            let waited = (self.room).wait_timeout_while(state, limit, |state| state.is_full());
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
