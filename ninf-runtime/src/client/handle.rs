//! The client's hold on one worker.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ninf_model::{EntryKind, Interface, Method};

use super::connection::{Connection, Guard};
use super::launcher::Launcher;
use super::streams::Closing;
use super::{Machine, Route, Site};
use crate::call::{describe, no_such_entry};
use crate::flow::has_handles;
use crate::pool::Engine;
use crate::{Arg, Error, ErrorKind, Result, Routine};

/// One worker, which runs one call at a time, in the order that they were made.
///
/// A [`Pool`](crate::Pool) has one too, which stands for all its workers and keeps no order.
///
/// Clones share the worker, and so do calls and sessions. It is closed when the last is dropped.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

struct Shared {
    backing: Backing,
    entry: Option<String>,
    interface: OnceLock<Interface>,
    /// For a worker's calls with data handles.
    lane: OnceLock<Arc<Engine>>,
}

enum Backing {
    Worker {
        connection: Arc<Connection>,
        /// The cores and the memory that its job asked for.
        share: (Option<u32>, Option<u64>),
        /// Keeps the invoke server running. `None` for an alias.
        launcher: Option<Arc<Launcher>>,
    },
    Pool(Arc<Engine>),
}

impl Handle {
    pub(super) fn new(
        connection: Arc<Connection>,
        entry: Option<String>,
        share: (Option<u32>, Option<u64>),
        launcher: Arc<Launcher>,
    ) -> Self {
        Self::on(
            Backing::Worker {
                connection,
                share,
                launcher: Some(launcher),
            },
            entry,
        )
    }

    pub(crate) fn pooled(engine: Arc<Engine>, entry: Option<String>) -> Self {
        Self::on(Backing::Pool(engine), entry)
    }

    fn on(backing: Backing, entry: Option<String>) -> Self {
        let interface = OnceLock::new();
        Self(Arc::new(Shared {
            backing,
            entry,
            interface,
            lane: OnceLock::new(),
        }))
    }

    #[inline]
    pub(crate) fn pool(&self) -> Option<&Arc<Engine>> {
        match &self.0.backing {
            Backing::Pool(engine) => Some(engine),
            Backing::Worker { .. } => None,
        }
    }

    /// A handle to the same worker, which does not keep it open.
    pub(crate) fn alias(&self) -> Self {
        let Backing::Worker {
            connection, share, ..
        } = &self.0.backing
        else {
            return self.clone();
        };
        let (connection, share, launcher) = (connection.clone(), *share, None);
        Self::on(
            Backing::Worker {
                connection,
                share,
                launcher,
            },
            None,
        )
    }

    /// Gives the handle for as long as something else keeps it.
    pub(crate) fn downgrade(&self) -> impl Fn() -> Option<Self> + Send + Sync + use<> {
        let shared = Arc::downgrade(&self.0);
        move || shared.upgrade().map(Self)
    }

    /// Its pool, or its lane, which is started if need be.
    pub(crate) fn engine(&self) -> Result<&Arc<Engine>> {
        match (self.started_engine(), &self.0.backing) {
            (Some(engine), _) => Ok(engine),
            (
                None,
                Backing::Worker {
                    launcher: Some(launcher),
                    ..
                },
            ) => {
                let lane = Engine::lane(&Site::new(launcher.clone()), self.alias())?;
                self.0
                    .lane
                    .set(lane)
                    .unwrap_or_else(|spare| spare.abandon());
                self.engine()
            }
            _ => unreachable!("users have no aliases"),
        }
    }

    #[inline]
    pub(crate) fn started_engine(&self) -> Option<&Arc<Engine>> {
        self.pool().or(self.0.lane.get())
    }

    /// The engine that a call must go through, if it cannot go straight to a worker.
    #[inline]
    pub(crate) fn engine_for(&self, args: &[Arg<'_, '_>]) -> Result<Option<Arc<Engine>>> {
        match self.started_engine() {
            Some(engine) if self.pool().is_some() || engine.is_backed_up() => {
                Ok(Some(engine.clone()))
            }
            _ if has_handles(args) => self.engine().cloned().map(Some),
            _ => Ok(None),
        }
    }

    /// Only for a handle that is not a pool's.
    #[inline]
    pub(crate) fn connection(&self) -> &Arc<Connection> {
        match &self.0.backing {
            Backing::Worker { connection, .. } => connection,
            Backing::Pool(_) => unreachable!("a pool's calls go to its workers' handles"),
        }
    }

    /// `None` for a pool's.
    fn state(&self) -> Option<Guard<'_>> {
        self.pool().is_none().then(|| self.connection().lock())
    }

    /// Whether the worker, or one of a pool's, has connected and can still take calls. It may be busy.
    pub fn is_ready(&self) -> bool {
        match self.pool() {
            Some(pool) => pool.is_ready(),
            None => self.connection().lock().life.is_serving(),
        }
    }

    /// Lays these time limits over the handle's own. A start timeout counts from now.
    pub fn set_timeouts(&self, timeouts: crate::Timeouts) {
        match self.pool() {
            Some(pool) => pool.set_timeouts(timeouts),
            None => self.connection().lock().set_timeouts(timeouts),
        }
    }

    /// How the worker has connected, once it has. This and the next three are `None` for a pool.
    pub fn route(&self) -> Option<Route> {
        self.state()?.life.route.clone()
    }

    /// The worker's cores, memory and load, once it has connected.
    pub fn machine(&self) -> Option<Machine> {
        let Backing::Worker {
            connection, share, ..
        } = &self.0.backing
        else {
            return None;
        };
        let state = connection.lock();
        let (cores, memory) = state.life.route.as_ref()?.hardware;
        Some(Machine {
            cores: share.0.unwrap_or(cores),
            memory: share.1.unwrap_or(memory),
            load: state.machine.load.unwrap_or_default(),
        })
    }

    /// What the worker is waiting for, while it cannot start yet: in a queue, the job's id and the
    /// scheduler's reason, as last heard.
    pub fn pending_reason(&self) -> Option<String> {
        self.state()?.life.pending_reason()
    }

    /// How long until the scheduler ends the worker. It is known once the worker has connected,
    /// if its job has a walltime.
    pub fn time_left(&self) -> Option<Duration> {
        let end = self.state()?.life.allocation_end;
        end.map(|end| end.saturating_duration_since(Instant::now()))
    }

    /// How long the worker took to connect.
    pub(crate) fn launch_time(&self) -> Duration {
        (self.state().and_then(|state| state.life.launch_time)).unwrap_or_default()
    }

    /// Why the worker can take no more calls.
    pub(crate) fn refusal(&self) -> Option<Error> {
        self.state()?.life.refusal()
    }

    /// Waits until the worker, or one of a pool's, has connected. Calls do this themselves.
    pub fn wait_ready(&self) -> Result<()> {
        let Some(mut state) = self.state() else {
            return describe(self, None).map(drop);
        };
        state.block_until(|state| match state.life.refusal() {
            Some(error) => Some(Err(error)),
            None => state.life.is_serving().then_some(Ok(())),
        })?
    }

    /// What the worker serves. The first use asks it, in turn with other calls.
    pub fn interface(&self) -> Result<&Interface> {
        match self.0.interface.get() {
            Some(interface) => Ok(interface),
            None => {
                describe(self, None).map(|interface| self.0.interface.get_or_init(|| interface))
            }
        }
    }

    /// Looks up a function by `module/name`, or a method of this handle's object by its name.
    pub fn routine(&self, name: &str) -> Result<Routine> {
        let interface = self.interface()?;
        let (path, method) = match &self.0.entry {
            Some(entry) if !name.contains('/') => (entry.as_str(), name),
            _ => (name, Method::DEFAULT),
        };
        let entry = interface
            .entry(path)
            .ok_or_else(|| no_such_entry(interface, path))?;
        let found = entry
            .methods
            .iter()
            .find(|candidate| candidate.name == method);
        found.map(|method| Routine::new(entry, method)).ok_or_else(|| {
            let names: Vec<&str> = entry.methods.iter().map(|method| method.name.as_str()).collect();
            let message = match (entry.kind, method) {
                (EntryKind::Class, Method::DEFAULT) => {
                    format!("`{path}` is a class; make a handle with `Site::with_entry`, and name a method")
                }
                _ => format!("`{path}` has no method `{method}`; it has: {}", names.join(", ")),
            };
            Error::new(ErrorKind::UnknownEntry, message)
        })
    }

    /// Ends the worker and waits until it has gone. An object is finalised first.
    ///
    /// It waits for [deferred](crate::Call::defer) calls, and gives an error of theirs that the
    /// program has not had. Other unfinished calls then fail at once, and a routine that ignores their cancellation is killed
    /// after the [grace](crate::Timeouts::grace). It is an error if a finaliser crashes, or
    /// outlasts the [time to stop](crate::Timeouts::stop).
    pub fn close(&self) -> Result<()> {
        let deferred = (self.started_engine()).map_or(Ok(()), |it| it.finish_deferred());
        deferred.and(self.close_now())
    }

    fn close_now(&self) -> Result<()> {
        let _closing = Closing::begin();
        self.0.lane.get().inspect(|lane| _ = lane.close());
        let Some(mut state) = self.state() else {
            return self.pool().map_or(Ok(()), |pool| pool.close());
        };
        state.close();
        state.block_until(|state| {
            state
                .released
                .then(|| state.life.close_fault().map_or(Ok(()), Err))
        })?
    }

    /// Ends the worker at once, and fails all its calls with a timeout.
    pub(crate) fn give_up(&self, why: &str) {
        if let Some(mut state) = self.state().filter(|it| it.life.refusal().is_none()) {
            state.end(Error::new(ErrorKind::Timeout, why));
        }
    }

    /// As `close`, without the wait.
    pub(crate) fn start_closing(&self) {
        self.0.lane.get().inspect(|lane| lane.start_closing());
        self.state().iter_mut().for_each(|state| state.close());
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        match &self.backing {
            Backing::Worker { launcher: None, .. } => {}
            Backing::Worker { connection, .. } => {
                self.lane.get().inspect(|lane| lane.start_closing());
                connection.lock().close();
                self.lane.get().inspect(|lane| _ = lane.close());
            }
            Backing::Pool(engine) => _ = engine.close(),
        }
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
        let name = self.state().map(|state| state.life.name().to_owned());
        f.debug_tuple("Handle")
            .field(&name.as_deref().unwrap_or("a pool"))
            .finish()
    }
}
