//! The handle that calls are made on: a thin front over one worker or over a pool.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use ninf_model::Interface;

use super::StartedCall;
use super::graph_journal::GraphJournal;
use super::recovery::Recovery;
use crate::client::Worker;
use crate::client::offload::offload;
use crate::client::worker_call::{Draft, LoanPeriod, Options, Outcome, read_interface};
use crate::flow::{Keeper, Keeps, has_handles};
use crate::pool::Engine;
use crate::routine::no_such_entry;
use crate::{Arg, Error, Machine, Result, Route, Routine, Site, Timeouts};

/// One worker, which runs one call at a time, in the order that they were made.
///
/// A [`Pool`](crate::Pool) has one too, which stands for all its workers and keeps no order.
///
/// Clones share the worker, and so do calls and sessions. It is closed when the last is dropped.
#[derive(Clone)]
pub struct Handle(pub(super) Arc<Shared>);

pub(super) struct Shared {
    backing: Backing,
    pub entry: Option<String>,
    interface: OnceLock<Interface>,
    /// An object's handle has the site on which a replacement would start.
    pub site: Option<Arc<Site>>,
    /// This is set by an object's first checkpoint.
    pub recovery: OnceLock<Mutex<Recovery>>,
    pub journal: OnceLock<GraphJournal>,
}

enum Backing {
    /// The first call with data handles starts the engine, since it may have to wait for data.
    Worker(Arc<Worker>, OnceLock<Arc<Engine>>),
    Pool(Arc<Engine>),
}

impl Site {
    /// Starts one worker, without waiting for it. If it cannot start, its first call says why.
    pub fn handle(&self) -> Result<Handle> {
        self.handles(1).map(|mut handles| handles.remove(0))
    }

    /// Starts `count` workers with one request to the invoke server, without waiting for them.
    pub fn handles(&self, count: usize) -> Result<Vec<Handle>> {
        if let Some(owner) = self.owner() {
            let engine = Arc::<dyn Any + Send + Sync>::downcast(owner).ok();
            let why = "a pool's closure must make exactly one object, which stands for all";
            let engine = engine.filter(|it: &Arc<Engine>| count == 1 && !it.has_started());
            let engine = engine.ok_or_else(|| Error::argument(why))?;
            return Ok(vec![Handle::pooled(engine, &self.with_owner(None))?]);
        }
        let backing = |worker| Backing::Worker(Arc::new(worker), OnceLock::new());
        let workers = self.start_workers(count)?.into_iter();
        let site = self.entry().map(|_| Arc::new(self.clone()));
        let handle = |worker| Handle::new(backing(worker), self.entry(), site.clone());
        Ok(workers.map(handle).collect())
    }
}

impl Handle {
    /// Starts a pool whose first site is `site`.
    pub(crate) fn pooled(engine: Arc<Engine>, site: &Site) -> Result<Self> {
        engine.start(site)?;
        Ok(Self::new(Backing::Pool(engine), site.entry(), None))
    }

    /// A handle for a worker that a pool has given up.
    pub(crate) fn adopting(worker: Arc<Worker>) -> Self {
        Self::new(Backing::Worker(worker, OnceLock::new()), None, None)
    }

    fn new(backing: Backing, entry: Option<String>, site: Option<Arc<Site>>) -> Self {
        Self(Arc::new(Shared {
            backing,
            entry,
            interface: OnceLock::new(),
            site,
            recovery: OnceLock::new(),
            journal: OnceLock::new(),
        }))
    }

    #[inline]
    pub(crate) fn pool(&self) -> Option<&Arc<Engine>> {
        match &self.0.backing {
            Backing::Pool(engine) => Some(engine),
            Backing::Worker(..) => None,
        }
    }

    #[inline]
    pub(crate) fn worker(&self) -> Option<&Arc<Worker>> {
        match &self.0.backing {
            Backing::Worker(worker, _) => Some(worker),
            Backing::Pool(_) => None,
        }
    }

    /// Returns the worker, unless a call with `args` must go through the [engine](Self::engine).
    #[inline]
    pub(super) fn direct_for(&self, args: &[Arg<'_, '_>]) -> Option<&Worker> {
        let Backing::Worker(worker, engine) = &self.0.backing else {
            return None;
        };
        let would_overtake = engine.get().is_some_and(|it| it.is_backed_up());
        (!would_overtake && !has_handles(args)).then_some(&**worker)
    }

    /// Returns the engine that schedules the handle's calls. A plain handle starts it on demand.
    pub(crate) fn engine(&self) -> Result<&Arc<Engine>> {
        match &self.0.backing {
            Backing::Pool(engine) => Ok(engine),
            Backing::Worker(worker, engine) => {
                if engine.get().is_none() {
                    let started = Engine::ordered(worker.clone())?;
                    engine.set(started).unwrap_or_else(|spare| spare.abandon());
                }
                Ok(engine.wait())
            }
        }
    }

    pub(crate) fn started_engine(&self) -> Option<Arc<Engine>> {
        self.current().0.engine().cloned()
    }

    pub(crate) fn keeper(&self) -> Keeper {
        self.0.clone()
    }

    /// Returns a closure that gives the handle while it is open, without keeping it open.
    pub(crate) fn downgrade(&self) -> impl Fn() -> Option<Self> + Send + Sync + use<> {
        let shared = Arc::downgrade(&self.0);
        move || shared.upgrade().map(Self)
    }

    /// Whether the worker, or one of a pool's, has connected and can still take calls. It may be busy.
    pub fn is_ready(&self) -> bool {
        match &self.current().0.backing {
            Backing::Worker(worker, _) => worker.is_ready(),
            Backing::Pool(pool) => pool.is_ready(),
        }
    }

    /// Lays these time limits over the handle's own. A start timeout counts from now.
    pub fn set_timeouts(&self, timeouts: Timeouts) {
        match &self.current().0.backing {
            Backing::Worker(worker, _) => worker.set_timeouts(timeouts),
            Backing::Pool(pool) => pool.set_timeouts(timeouts),
        }
    }

    /// How the worker has connected, once it has. This and the next three are `None` for a pool.
    pub fn route(&self) -> Option<Route> {
        self.current().worker()?.route()
    }

    /// The worker's cores, memory and load, once it has connected.
    pub fn machine(&self) -> Option<Machine> {
        self.current().worker()?.machine()
    }

    /// What the worker is waiting for, while it cannot start yet: in a queue, the job's id and the
    /// scheduler's reason, as last heard.
    pub fn pending_reason(&self) -> Option<String> {
        self.current().worker()?.pending_reason()
    }

    /// How long until the scheduler ends the worker. It is known once the worker has connected,
    /// if its job has a walltime.
    pub fn time_left(&self) -> Option<Duration> {
        self.current().worker()?.time_left()
    }

    /// Waits until the worker, or one of a pool's, has connected. Calls do this themselves.
    pub fn wait_ready(&self) -> Result<()> {
        match self.serving(self.setbacks())?.0.worker() {
            Some(worker) => worker.wait_ready(),
            None => self.describe(None).map(drop),
        }
    }

    /// What the worker serves. The first use asks it, in turn with other calls.
    pub fn interface(&self) -> Result<&Interface> {
        match self.0.interface.get() {
            Some(interface) => Ok(interface),
            None => (self.describe(None)).map(|it| self.0.interface.get_or_init(|| it)),
        }
    }

    /// Asks a worker for its interface.
    pub(crate) fn describe(&self, timeout: Option<Duration>) -> Result<Interface> {
        let mut options = Options::default();
        (options.timeout, options.hints.is_repeatable) = (timeout, true);
        let draft = Draft {
            routine: Routine::describe(),
            args: Vec::new(),
            options,
        };
        match StartedCall::start(self.clone(), draft, LoanPeriod::Throughout, None)?.collect()? {
            Outcome::Bytes(description, _) => read_interface(&description),
            Outcome::Returned(_) => Err(Error::protocol("the worker sent no interface")),
        }
    }

    /// Looks up a function by `module/name`, or a method of this handle's object by its name.
    pub fn routine(&self, name: &str) -> Result<Routine> {
        let interface = self.interface()?;
        let (path, method) = match &self.0.entry {
            Some(entry) if !name.contains('/') => (entry.as_str(), Some(name)),
            _ => (name, None),
        };
        let entry = interface
            .entry(path)
            .ok_or_else(|| no_such_entry(interface, path))?;
        let advice = "make a handle with `Site::with_entry`, and name a method";
        let at = crate::dynamic::method_position(entry, method, advice)?;
        Ok(Routine::new(entry, &entry.methods[at]))
    }

    /// Ends the worker and waits until it has gone. An object is finalised first.
    ///
    /// It waits for [deferred](crate::Call::defer) calls, and gives an error of theirs that the
    /// program has not had. Other unfinished calls then fail at once, and a routine that ignores
    /// their cancellation is killed after the [grace](crate::Timeouts::grace). It is an error if a
    /// finaliser crashes, or outlasts the [time to stop](crate::Timeouts::stop).
    pub fn close(&self) -> Result<()> {
        self.stop_recovering();
        let engine = self.started_engine();
        let deferred = self.finish_deferred();
        let closed = engine.map_or(Ok(()), |it| it.close());
        deferred.and(self.current().worker().map_or(closed, |it| it.close()))
    }

    /// As [`close`](Self::close), for async code.
    pub async fn close_async(&self) -> Result<()> {
        let handle = self.clone();
        offload(move || handle.close()).await
    }

    /// Fails the calls and tells the workers to end, without any wait.
    pub(crate) fn start_closing(&self) {
        self.stop_recovering();
        self.current().0.start_closing();
    }
}

impl Shared {
    fn start_closing(&self) {
        self.engine().inspect(|it| it.start_closing());
        if let Backing::Worker(worker, _) = &self.backing {
            worker.start_closing();
        }
    }
}

impl Keeps for Shared {
    fn engine(&self) -> Option<&Arc<Engine>> {
        match &self.backing {
            Backing::Worker(_, engine) => engine.get(),
            Backing::Pool(engine) => Some(engine),
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.start_closing();
        self.engine().inspect(|it| _ = it.close());
    }
}

/// Handles are equal when they share a worker.
impl PartialEq for Handle {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Handle {}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = self
            .current()
            .worker()
            .map_or("a pool".into(), |it| it.name());
        f.debug_tuple("Handle").field(&name).finish()
    }
}
