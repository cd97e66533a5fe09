//! One copy of a datum on one worker, from when it is asked for until it is freed.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use super::datum::State;
use super::{Datum, Move, Payload, Recipe, RemoteStore};
use crate::data::Buffer;
use crate::store::file::FileSpec;
use crate::store::request::{self, Key, SMALL};
use crate::store::{Form, Kind};
use crate::{Error, Result};

/// Dropping a replica frees the worker's copy, so whatever uses its key must hold it.
pub(crate) struct Replica {
    pub key: Key,
    pub store: Arc<RemoteStore>,
    /// This is set once the copy has arrived or cannot. An error fails the call that needs it.
    fate: OnceLock<Fate>,
    /// A call that has been sent will consume this copy.
    is_taken: AtomicBool,
    is_consumed: AtomicBool,
    /// The transfer is stuck behind a long routine, so no other worker should wait for it.
    pub(super) is_delayed: AtomicBool,
    bytes: AtomicU64,
}

enum Fate {
    Present,
    Gone(Option<Error>),
}

/// A replica that is on its way. Dropping this before it arrives marks the replica as gone.
pub(crate) struct Incoming {
    pub datum: Arc<Datum>,
    pub replica: Arc<Replica>,
}

/// A replica that a call reads.
pub(crate) struct Use {
    datum: Arc<Datum>,
    pub replica: Arc<Replica>,
    pub is_last: bool,
}

impl Replica {
    pub fn is_on(&self, store: &Arc<RemoteStore>) -> bool {
        Arc::ptr_eq(&self.store, store)
    }

    pub fn is_present(&self) -> bool {
        matches!(self.fate.get(), Some(Fate::Present))
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.fate.get(), Some(Fate::Gone(_)))
    }

    pub fn fault(&self) -> Option<&Error> {
        match self.fate.get()? {
            Fate::Gone(fault) => fault.as_ref(),
            Fate::Present => None,
        }
    }

    pub(super) fn is_taken(&self) -> bool {
        self.is_taken.load(SeqCst)
    }

    pub(super) fn is_usable(&self) -> bool {
        self.is_present() && !self.is_taken()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        let (bytes, is_consumed) = (*self.bytes.get_mut(), *self.is_consumed.get_mut());
        self.store.release(self.key, bytes, is_consumed);
    }
}

impl Incoming {
    /// Expects an output of a call that is being sent.
    pub fn new(datum: &Arc<Datum>, store: &Arc<RemoteStore>) -> Self {
        let mut state = datum.lock();
        let incoming = Self::within(&mut state, datum, store);
        state.changed();
        incoming
    }

    pub(super) fn within(state: &mut State, datum: &Arc<Datum>, store: &Arc<RemoteStore>) -> Self {
        let replica = Arc::new(Replica {
            key: super::serial(),
            store: store.clone(),
            fate: OnceLock::new(),
            is_taken: AtomicBool::new(false),
            is_consumed: AtomicBool::new(false),
            is_delayed: AtomicBool::new(false),
            bytes: AtomicU64::new(0),
        });
        if state.wants > 0 {
            state.replicas.reserve_exact(1);
            state.replicas.push(replica.clone());
        }
        let datum = datum.clone();
        Self { datum, replica }
    }

    /// Records that the copy has arrived.
    pub fn complete(self) {
        self.arrive(|_| {});
    }

    /// Records what a worker found in the datum's file. Other workers must find the same.
    pub fn open(self, answer: &[u8]) -> Result<()> {
        let ((form, spec), _): ((Form, FileSpec), _) = request::decode(answer)?;
        let form = form.checked()?;
        self.arrive(|state| {
            if let (None, Some(file)) = (&state.form, &mut state.file) {
                (file.spec, state.form) = (spec, Some(form));
            }
        });
        Ok(())
    }

    /// Records a call's result. A value that came with its receipt needs no `recipe`.
    pub fn make(self, receipt: &[u8], recipe: impl FnOnce() -> Option<Arc<Recipe>>) -> Result<()> {
        let (form, bytes): (Form, _) = request::decode(receipt)?;
        let form = form.checked()?;
        if self.datum.kind.is_some_and(|kind| kind != form.kind) {
            return Err(Error::protocol("a result does not match its signature"));
        }
        let is_shown = bytes.len() as u64 == form.bytes;
        let is_small = is_shown && form.bytes <= SMALL && form.kind != Kind::File;
        let copy: Option<Buffer> = is_shown.then(|| form.copy(bytes)).transpose()?;
        let recipe = copy.is_none().then(recipe).flatten();
        if is_shown {
            (self.replica.store).record(&self.datum, Move::Fetched, form.bytes, None);
        }
        self.arrive(|state| {
            (state.outcome, state.form) = (Some(Ok(())), Some(form));
            (state.origin, state.recipe) = (copy.map(Payload::of), recipe);
            if is_small {
                state.replicas = Vec::new();
            }
        });
        Ok(())
    }

    fn arrive(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.datum.lock();
        change(&mut state);
        let bytes = state.form.as_ref().map_or(0, |form| form.bytes);
        if !state.replicas.is_empty() || bytes > SMALL {
            self.replica.bytes.store(bytes.max(1), SeqCst);
            (self.replica.store).hold(self.replica.key, &self.datum, bytes.max(1));
        }
        let _ = self.replica.fate.set(Fate::Present);
        state.changed();
    }

    pub fn delay(&self) {
        if !self.replica.is_delayed.swap(true, SeqCst) {
            self.datum.lock().changed();
        }
    }

    pub fn fail(&self, error: Error) {
        let _ = self.replica.fate.set(Fate::Gone(Some(error)));
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        let _ = self.replica.fate.set(Fate::Gone(None));
        if self.replica.is_gone() {
            self.datum.forget(&self.replica);
        }
    }
}

impl Use {
    /// The call consumes the replica if nothing else wants it, or if a volatile one has an origin.
    /// An agent's replica stays, since the call may come back from there.
    pub fn new(
        datum: &Arc<Datum>,
        replica: Arc<Replica>,
        is_volatile: bool,
        is_on_agent: bool,
    ) -> Self {
        let state = datum.lock();
        let is_last = !is_on_agent && (state.wants == 1 || (is_volatile && state.has_origin()));
        replica.is_taken.fetch_or(is_last, SeqCst);
        let datum = datum.clone();
        Self {
            datum,
            replica,
            is_last,
        }
    }

    pub fn failure(&self) -> Option<Error> {
        let outcome = self.datum.lock().outcome.clone();
        (outcome.and_then(Result::err)).or_else(|| self.replica.fault().cloned())
    }

    /// Gives the replica back, since the call has not run.
    pub fn spare(mut self) {
        if std::mem::take(&mut self.is_last) {
            self.replica.is_taken.store(false, SeqCst);
            self.datum.lock().changed();
        }
    }

    /// Records that the call has returned, and so has freed a replica that it was last to use.
    pub fn consume(self) {
        self.replica.is_consumed.fetch_or(self.is_last, SeqCst);
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        if self.is_last {
            self.datum.forget(&self.replica);
        }
    }
}
