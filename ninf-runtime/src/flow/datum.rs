//! One value of a data handle: whether it exists yet, where it is, and who waits for it.

use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use super::lineage::Chain;
use super::{Counters, Payload, Recipe, RemoteStore, Replica};
use crate::pool::{Inbox, Note};
use crate::store::file::FileSpec;
use crate::store::{Form, Kind};
use crate::{Error, ErrorKind, Result, Routine, Site, lock};

pub(crate) struct Datum {
    pub id: u64,
    /// The serial and the routine of the call that makes it.
    pub maker: Option<(u64, Routine)>,
    /// A call made this datum or its original, so it is fetched in the routine's element order.
    pub(super) is_result: bool,
    /// The kind and the shape are set if they are known before the value exists.
    pub kind: Option<Kind>,
    pub shape: Option<Vec<usize>>,
    pub(super) chain: Chain,
    /// What a graph's journal knows it by.
    pub(super) lineage: std::sync::OnceLock<crate::wire::Digest>,
    /// The size in bytes, which may be an estimate.
    pub(super) likely_bytes: u64,
    /// The bytes of the client's copy that no recipe has been charged for yet.
    pub(super) unweighed: AtomicU64,
    sticky_wants: AtomicU64,
    /// All the values of one handle share these counters.
    pub counters: Arc<Counters>,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// The outcome is `None` until the datum has been made, and while it is made again.
    pub outcome: Option<Result<()>>,
    pub form: Option<Form>,
    /// The client's copy, if it has one.
    pub origin: Option<Payload>,
    pub file: Option<Box<SiteFile>>,
    /// The oldest replica comes first.
    pub replicas: Vec<Arc<Replica>>,
    pub wants: usize,
    pub recipe: Option<Arc<Recipe>>,
    /// The recipe has been posted to the pool, but no task has claimed the datum yet.
    pub is_due: bool,
    /// The error that took the last copy.
    loss: Option<Error>,
    waiters: Vec<Waiter>,
    changes: u64,
}

#[derive(Clone)]
pub(super) struct SiteFile {
    pub site: Site,
    pub spec: FileSpec,
}

impl SiteFile {
    pub fn new(site: &Site, mut spec: FileSpec) -> Self {
        spec.path = site.locate(spec.path.as_ref()).into();
        let site = site.clone();
        Self { site, spec }
    }
}

/// A waiter is told once, of a datum's next change.
pub(crate) enum Waiter {
    Task(Arc<Inbox>, ninf_scheduler::TaskId),
    Wake(Waker),
}

pub(crate) enum Readiness {
    /// The datum exists. The store is that of its oldest replica.
    Ready(Option<Arc<RemoteStore>>),
    /// The datum is not made yet. The store is that of the worker which will make it, if known.
    Pending(Option<Arc<RemoteStore>>),
    Failed(Error),
}

/// A claim on a datum. Dropping the last claim frees the datum's replicas.
pub(crate) struct Want(Arc<Datum>, IsSticky);

type IsSticky = bool;

impl Datum {
    pub(super) fn new(kind: Option<Kind>, shape: Option<Vec<usize>>) -> Self {
        Self {
            id: super::serial(),
            maker: None,
            is_result: false,
            kind,
            shape,
            chain: Chain::default(),
            lineage: Default::default(),
            likely_bytes: 0,
            unweighed: AtomicU64::new(0),
            sticky_wants: AtomicU64::new(0),
            counters: Arc::default(),
            state: Mutex::default(),
        }
    }

    pub(super) fn at_client(form: Form, origin: Payload) -> Self {
        let mut datum = Self::new(Some(form.kind), Some(form.shape.clone()));
        datum.likely_bytes = form.bytes;
        if let Payload::Memory(_) = origin {
            datum.unweighed = form.bytes.into();
        }
        let state = datum.state_mut();
        (state.outcome, state.form, state.origin) = (Some(Ok(())), Some(form), Some(origin));
        datum
    }

    pub(super) fn on_site(file: SiteFile, form: Option<Form>) -> Self {
        let mut datum = Self::new(file.spec.kind, file.spec.shape.clone());
        let state = datum.state_mut();
        (state.outcome, state.form, state.file) = (Some(Ok(())), form, Some(file.into()));
        datum
    }

    fn state_mut(&mut self) -> &mut State {
        self.state.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Locks the state, and drops the replicas of workers that have gone.
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        (state.replicas).retain(|replica| match replica.store.fault() {
            None => true,
            fault => {
                state.loss = fault;
                false
            }
        });
        guard
    }

    pub fn is_sticky(&self) -> bool {
        self.sticky_wants.load(Relaxed) > 0
    }

    /// Returns the size in bytes, or 0 until that is known.
    pub fn bytes(&self) -> u64 {
        lock(&self.state).form.as_ref().map_or(0, |form| form.bytes)
    }

    /// Returns the worker that has had a copy longest.
    pub fn home(&self) -> Option<Arc<RemoteStore>> {
        let state = self.lock();
        Some(
            state
                .replicas
                .iter()
                .find(|it| !it.is_taken())?
                .store
                .clone(),
        )
    }

    /// Starts making a lost datum again. The number is the `seen` of [`watch`](Self::watch).
    pub fn readiness(&self) -> (Readiness, u64) {
        let mut state = self.lock();
        if state.is_lost() {
            self.revive(&mut state);
        }
        let usable = state.replicas.iter().find(|it| !it.is_taken());
        let store = usable.map(|it| it.store.clone());
        let readiness = match &state.outcome {
            Some(Err(error)) => Readiness::Failed(error.clone()),
            Some(Ok(())) if store.is_some() || state.has_origin() => Readiness::Ready(store),
            _ => Readiness::Pending(store),
        };
        (readiness, state.changes)
    }

    fn revive(&self, state: &mut State) {
        let redo = |recipe: &Arc<Recipe>| recipe.inbox.post(Note::Redo(recipe.clone()));
        if state.recipe.as_ref().is_some_and(redo) {
            (state.outcome, state.is_due) = (None, true);
            return;
        }
        let what = match &self.maker {
            Some((_, routine)) => format!("a result of {routine}"),
            None => "the data".to_owned(),
        };
        let advice = "only a pool's `repeatable` calls are made again";
        let why = match &state.loss {
            Some(cause) if cause.kind() == ErrorKind::Closed => {
                format!("{what} went when its worker was closed; fetch or store it before that")
            }
            Some(cause) => {
                format!("{what} was lost with its worker, and {advice}: {cause}")
            }
            None => format!("{what} is needed to make lost data again, but was dropped; {advice}"),
        };
        state.outcome = Some(Err(Error::new(ErrorKind::DataLost, why)));
    }

    /// Tells `waiter` of the next change, or at once if there has been one since `seen`.
    pub fn watch(&self, seen: u64, waiter: Waiter) {
        let mut state = lock(&self.state);
        match waiter {
            _ if state.changes != seen => waiter.tell(),
            Waiter::Wake(waker) => state.wake_later(&waker),
            Waiter::Task(..) => state.waiters.push(waiter),
        }
    }

    pub fn fail(&self, error: &Error) {
        let mut state = lock(&self.state);
        if state.outcome.is_none() {
            state.outcome = Some(Err(error.clone()));
            state.changed();
        }
    }

    /// Returns the datum's error, if it has failed by now.
    pub(super) fn check(&self) -> Result<()> {
        let outcome = lock(&self.state).outcome.clone();
        outcome.unwrap_or(Ok(())).map_err(Error::collected)
    }

    /// Fails if the datum is a local file that has changed.
    pub fn check_origin(&self) -> Result<()> {
        let origin = lock(&self.state).origin.clone();
        origin.as_ref().map_or(Ok(()), Payload::check)
    }

    /// Returns whether the caller has taken on making the datum again.
    pub fn claim(&self) -> bool {
        let mut state = self.lock();
        let is_claimed = std::mem::take(&mut state.is_due) || (state.is_lost() && state.wants > 0);
        state.outcome.take_if(|_| is_claimed);
        is_claimed
    }

    /// Whether the datum would be lost with this worker.
    pub fn is_only_on(&self, store: &Arc<RemoteStore>) -> bool {
        let state = self.lock();
        state.replicas.iter().any(|it| it.is_on(store)) && !state.is_elsewhere(store)
    }

    /// Drops the worker's copy, if there is another and no call needs this one.
    pub(super) fn evict(&self, store: &Arc<RemoteStore>) {
        let mut state = self.lock();
        let is_spare = |it: &Arc<Replica>| it.is_on(store) && Arc::strong_count(it) == 1;
        if let Some(at) = state.replicas.iter().position(is_spare)
            && state.is_elsewhere(store)
            && (at > 0 || !self.is_sticky())
        {
            state.replicas.remove(at);
        }
    }

    pub fn forget(&self, replica: &Arc<Replica>) {
        let mut state = self.lock();
        state.replicas.retain(|it| !Arc::ptr_eq(it, replica));
        state.changed();
    }
}

impl State {
    pub fn has_origin(&self) -> bool {
        self.origin.is_some() || self.file.is_some()
    }

    fn is_lost(&self) -> bool {
        matches!(self.outcome, Some(Ok(()))) && self.replicas.is_empty() && !self.has_origin()
    }

    fn is_elsewhere(&self, store: &Arc<RemoteStore>) -> bool {
        self.has_origin()
            || (self.replicas.iter())
                .any(|it| it.is_usable() && !it.is_on(store) && !it.store.is_leaving.load(Relaxed))
    }

    pub fn changed(&mut self) {
        self.changes += 1;
        std::mem::take(&mut self.waiters)
            .into_iter()
            .for_each(Waiter::tell);
    }

    pub fn wake_later(&mut self, waker: &Waker) {
        let is_same = |it: &Waiter| matches!(it, Waiter::Wake(it) if it.will_wake(waker));
        if !self.waiters.iter().any(is_same) {
            self.waiters.push(Waiter::Wake(waker.clone()));
        }
    }
}

/// Recipes are dropped in a loop, since a long chain would overflow the stack.
impl Drop for Datum {
    fn drop(&mut self) {
        let mut recipes = Vec::from_iter(self.state_mut().recipe.take());
        while let Some(recipe) = recipes.pop() {
            let reads = Arc::into_inner(recipe).into_iter().flat_map(|it| it.reads);
            let unused = reads.filter_map(|(_, datum)| Arc::into_inner(datum));
            recipes.extend(unused.filter_map(|mut it| it.state_mut().recipe.take()));
        }
    }
}

impl Waiter {
    fn tell(self) {
        match self {
            Self::Task(inbox, id) => _ = inbox.post(Note::Changed(id)),
            Self::Wake(waker) => waker.wake(),
        }
    }
}

impl Want {
    pub fn new(datum: Arc<Datum>) -> Self {
        lock(&datum.state).wants += 1;
        Self(datum, false)
    }

    pub fn set_sticky(&mut self, is_sticky: bool) {
        match (std::mem::replace(&mut self.1, is_sticky), is_sticky) {
            (false, true) => _ = self.0.sticky_wants.fetch_add(1, Relaxed),
            (true, false) => _ = self.0.sticky_wants.fetch_sub(1, Relaxed),
            _ => {}
        }
    }
}

impl Clone for Want {
    fn clone(&self) -> Self {
        let mut want = Self::new(self.0.clone());
        want.set_sticky(self.1);
        want
    }
}

impl Deref for Want {
    type Target = Arc<Datum>;

    fn deref(&self) -> &Arc<Datum> {
        &self.0
    }
}

impl Drop for Want {
    fn drop(&mut self) {
        self.set_sticky(false);
        let mut state = lock(&self.0.state);
        state.wants -= 1;
        if state.wants == 0 {
            state.replicas.clear();
        }
    }
}
