//! The worker behind a function handle or an object handle.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::directory::{HeldOutput, Resolved};
use super::{Error, ErrorCode, HandleAttributes, Result, SessionAttributes, SessionId, state};
use crate::dynamic::method_position;
use crate::routine::no_such_entry;
use crate::{Handle, Pool, PoolOptions, Routine, Site, Timeouts, lock};

/// The serial never restarts, so that a handle from before a `grpc_finalize` stays invalid.
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);

/// Which functions a handle is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HandleKind {
    /// It is a [`FunctionHandle`](super::FunctionHandle).
    Function,
    /// It is an [`ObjectHandle`](super::ObjectHandle).
    Object,
}

/// Names a handle of either kind. Ids sort in the order of creation, and a stale one is only an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HandleId {
    /// It counts handles from 1.
    pub serial: u64,
    /// Which functions the handle is for.
    pub kind: HandleKind,
}

impl HandleId {
    /// The error for a handle of this kind that cannot be used.
    pub fn invalid(self, why: &str) -> Error {
        let (code, kind) = match self.kind {
            HandleKind::Function => (ErrorCode::InvalidFunctionHandle, "function"),
            HandleKind::Object => (ErrorCode::InvalidObjectHandle, "object"),
        };
        Error::new(code, format!("the {kind} handle {why}"))
    }

    /// Starts `count` workers with one request, without waiting for them.
    pub fn launch(kind: HandleKind, count: usize, asked: &HandleAttributes) -> Result<Vec<Self>> {
        let (path, resolved) = state::with(|state| {
            let refuse = |why: String| Err(Error::new(ErrorCode::Other, why));
            match &asked.function {
                None => refuse("the attributes name no function or class".to_owned()),
                Some(path) if count == 0 => refuse(format!(
                    "an array of handles for `{path}` needs at least one"
                )),
                Some(path) => Ok((path.clone(), state.directory.resolve(asked)?)),
            }
        })?;
        let entry = Entry::new(path, std::slice::from_ref(&resolved), count);
        // A farm may later make a pool of one of these workers.
        let site = resolved.site.noting_build(None);
        let handles = site.handles(count)?;
        let worker = |handle| Worker::new(kind, &entry, &site, handle);
        register(handles.iter().map(worker).collect())
    }

    /// Starts a pool of `size` workers behind one function handle. `asked` has one item per server.
    pub fn launch_pool(size: usize, asked: &[HandleAttributes]) -> Result<Self> {
        let no_function = || Error::new(ErrorCode::Other, "the attributes name no function");
        let path = asked
            .first()
            .and_then(|it| it.function.clone())
            .ok_or_else(no_function)?;
        let servers: Vec<_> =
            state::with(|state| asked.iter().map(|it| state.directory.resolve(it)).collect())?;
        let (first, others) = (&servers[0].site, servers[1..].iter());
        let options = others.fold(PoolOptions::new(size), |options, it| options.also(&it.site));
        let pool = first.pool_with(options)?;
        let worker = Worker {
            pool: pool.clone().into(),
            ..Worker::new(
                HandleKind::Function,
                &Entry::new(path, &servers, 1),
                first,
                &pool,
            )
        };
        Ok(register(vec![worker])?[0])
    }

    /// Destructs the handles up to the first invalid one. Their workers end side by side.
    pub fn destruct(keys: impl IntoIterator<Item = Self>) -> Result<()> {
        let mut leaving = Vec::new();
        let all_valid = state::with(|state| {
            keys.into_iter().try_for_each(|key| {
                leaving.push((state.worker(key)?, state.sessions.abandon(key)));
                state.workers.remove(&key);
                Ok(())
            })
        });
        state::report_unwaited("a handle's destruct", leaving.iter().flat_map(|it| &it.1));
        for (worker, unwaited) in &leaving {
            worker.start_closing(unwaited.is_empty());
        }
        // A destruct never waits for a call.
        let idle = leaving.iter().filter(|(_, unwaited)| unwaited.is_empty());
        let closed: Vec<_> = idle.map(|(worker, _)| worker.close()).collect();
        leaving.iter().for_each(|(it, _)| it.release_output());
        closed.into_iter().collect::<crate::Result<()>>()?;
        all_valid
    }

    /// `Ok` if the worker has connected and is alive.
    pub fn check_ready(self) -> Result<()> {
        if find(self)?.current().is_ready() {
            return Ok(());
        }
        Err(self.invalid("is not ready: its worker has not connected yet, or has died"))
    }

    /// The handle of a live or retired session, which may have been destructed.
    pub fn of_session(id: SessionId) -> Result<Self> {
        state::with(|state| state.sessions.handle_of(id))
    }

    /// The handle of a session, if it still exists and is of this kind.
    pub fn of_session_as(kind: HandleKind, id: SessionId) -> Result<Self> {
        state::with(|state| {
            let key = state.sessions.handle_of(id)?;
            if key.kind != kind {
                let instead = match key.kind {
                    HandleKind::Function => "a function handle; use `grpc_get_handle`",
                    HandleKind::Object => {
                        "an object handle; use `grpc_object_handle_get_from_session`"
                    }
                };
                let message = format!("session {id} was made on {instead}");
                return Err(Error::new(ErrorCode::InvalidSessionId, message));
            }
            if !state.workers.contains_key(&key) {
                let message = format!("the handle of session {id} has been destructed");
                return Err(Error::new(ErrorCode::Other, message));
            }
            Ok(key)
        })
    }

    /// The attributes that are in effect for the handle.
    pub fn attributes(self) -> Result<HandleAttributes> {
        Ok(find(self)?.entry.attributes.clone())
    }

    /// For many calls of the handle's function: the pool that repeats its calls, the function, and
    /// the attributes that its sessions have. A handle of one worker gets a pool that starts with that.
    pub fn pool(self) -> Result<(Pool, Routine, SessionAttributes)> {
        let worker = find(self)?;
        let (pool, attributes) = (worker.pool()?, worker.entry.session);
        let routine = worker.routine_on(pool, None, attributes.timeout)?;
        Ok((pool.clone(), routine, attributes))
    }
}

pub(super) struct Worker {
    pub key: HandleId,
    /// This has one worker, or a pool if it was made for several.
    pub handle: Handle,
    pub entry: Arc<Entry>,
    launch: OnceLock<Duration>,
    /// The pool is made for the first call that may be repeated.
    pool: OnceLock<Pool>,
    /// The site on which the pool would start, or `None` once the handle is closing.
    site: Mutex<Option<Site>>,
}

/// Shared by the handles of an array, so that only one of them has to ask for the signatures.
pub(super) struct Entry {
    path: String,
    /// The entry as the worker has it, and a routine for each of its methods.
    methods: OnceLock<(ninf_model::Entry, Vec<Routine>)>,
    pub attributes: HandleAttributes,
    pub session: SessionAttributes,
    outputs: Vec<HeldOutput>,
    handles: usize,
}

impl Entry {
    /// The first server decides the attributes.
    fn new(path: String, servers: &[Resolved], handles: usize) -> Arc<Self> {
        let first = &servers[0];
        let entry = Arc::new(Self {
            path,
            methods: OnceLock::new(),
            session: SessionAttributes {
                transfer: first.attributes.transfer.or(first.session.transfer),
                ..first.session
            },
            attributes: first.attributes.clone(),
            outputs: servers.iter().map(|it| it.output.clone()).collect(),
            handles,
        });
        first.entry.as_ref().inspect(|known| _ = entry.learn(known));
        entry
    }

    fn learn(&self, entry: &ninf_model::Entry) -> &(ninf_model::Entry, Vec<Routine>) {
        let routine = |method| Routine::new(entry, method);
        self.methods
            .get_or_init(|| (entry.clone(), entry.methods.iter().map(routine).collect()))
    }
}

impl Worker {
    fn new(kind: HandleKind, entry: &Arc<Entry>, site: &Site, handle: &Handle) -> Self {
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        Self {
            key: HandleId { serial, kind },
            handle: handle.clone(),
            entry: entry.clone(),
            launch: OnceLock::new(),
            pool: OnceLock::new(),
            site: Some(site.clone()).into(),
        }
    }

    pub fn site(&self) -> Result<Site> {
        (lock(&self.site).clone()).ok_or_else(|| self.key.invalid("has been destructed"))
    }

    /// The pool that repeats its calls. It starts with the worker that is there.
    pub fn pool(&self) -> Result<&Pool> {
        let site = lock(&self.site);
        let site = site
            .as_ref()
            .ok_or_else(|| self.key.invalid("has been destructed"))?;
        if let Some(pool) = self.pool.get() {
            return Ok(pool);
        }
        let worker = self
            .handle
            .worker()
            .expect("a handle of several workers has its pool");
        let pool = site.pool_with(PoolOptions::new(1).adopting(worker.clone()))?;
        Ok(self.pool.get_or_init(|| pool))
    }

    /// Returns the handle for a plain call: the first worker's, until a pool has replaced it.
    #[inline]
    pub fn current(&self) -> &Handle {
        match self.pool.get() {
            Some(pool)
                if self
                    .handle
                    .worker()
                    .is_some_and(|it| it.refusal().is_some()) =>
            {
                pool
            }
            _ => &self.handle,
        }
    }

    pub fn set_timeouts(&self, timeouts: Timeouts) {
        self.pool.get().inspect(|pool| pool.set_timeouts(timeouts));
        self.handle.set_timeouts(timeouts);
    }

    /// Fails the calls and tells the workers to end. Without `will_wait`, nothing waits for them.
    pub fn start_closing(&self, will_wait: bool) {
        lock(&self.site).take();
        // The pool goes first, or it would replace the worker.
        match self.pool.get().and_then(|pool| pool.pool()) {
            Some(engine) if will_wait => engine.start_closing(),
            Some(engine) => engine.abandon(),
            None => {}
        }
        self.handle.start_closing();
    }

    /// Waits until its workers have gone.
    pub fn close(&self) -> crate::Result<()> {
        self.pool.get().map_or(Ok(()), Pool::close)?;
        self.handle.close()
    }

    /// Releases the held output. Call this once, after the handle has been closed.
    pub fn release_output(&self) {
        (self.entry.outputs.iter()).for_each(|it| it.release_one(self.entry.handles));
    }

    /// How long it took to connect, or zero if it has not.
    pub fn launch_time(&self) -> Duration {
        let measure = || Some(self.handle.worker()?.launch_time()).filter(|time| !time.is_zero());
        let known = self.launch.get().copied();
        known
            .or_else(|| measure().map(|time| *self.launch.get_or_init(|| time)))
            .unwrap_or_default()
    }

    /// A method, or with `None` the function. Another program is asked the first time, and gets
    /// `limit` to answer.
    pub fn routine(&self, method: Option<&str>, limit: Option<Duration>) -> Result<Routine> {
        self.routine_on(self.current(), method, limit)
    }

    /// Looks up a routine as `routine` does, but asks `handle`.
    pub fn routine_on(
        &self,
        handle: &Handle,
        method: Option<&str>,
        limit: Option<Duration>,
    ) -> Result<Routine> {
        let (entry, routines) = match self.entry.methods.get() {
            Some(methods) => methods,
            None => {
                let (interface, path) = (handle.describe(limit)?, &self.entry.path);
                let unknown = || no_such_entry(&interface, path);
                self.entry.learn(interface.entry(path).ok_or_else(unknown)?)
            }
        };
        let advice = "use `grpc_object_handle_init` and `grpc_invoke`";
        Ok(routines[method_position(entry, method, advice)?].clone())
    }
}

pub(super) fn find(key: HandleId) -> Result<Arc<Worker>> {
    state::with(|state| state.worker(key))
}

fn register(workers: Vec<Worker>) -> Result<Vec<HandleId>> {
    let workers: Vec<_> = workers.into_iter().map(Arc::new).collect();
    state::with(|state| {
        state
            .workers
            .extend(workers.iter().map(|it| (it.key, it.clone())));
        Ok(workers.iter().map(|it| it.key).collect())
    })
}
