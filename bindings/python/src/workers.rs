//! The hold on one worker, or on a pool of them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ninf_runtime::embed;
use ninf_runtime::{Handle, Pool};
use pyo3::prelude::*;

use crate::data::{Moved, moved};
use crate::interpreter::{self, Held};
use crate::{errors, lock};

#[derive(Clone)]
pub enum Backing {
    One(Handle),
    Pool(Pool),
}

impl Backing {
    fn handle(&self) -> &Handle {
        match self {
            Self::One(handle) => handle,
            Self::Pool(pool) => pool,
        }
    }
}

#[pyclass(frozen, weakref, module = "ninf._native")]
pub struct Workers {
    backing: Held<Backing>,
    noun: &'static str,
    is_pool: bool,
    has_state: AtomicBool,
}

/// The fields of `ninf.SiteSummary`.
type Summary = (String, usize, u64, u64, u64, u64, f64, Option<String>);

impl Workers {
    pub fn new(backing: Backing) -> Self {
        let is_pool = matches!(backing, Backing::Pool(_));
        Self {
            backing: Held::new(backing),
            noun: if is_pool { "pool" } else { "handle" },
            is_pool,
            has_state: false.into(),
        }
    }

    /// Notes a call of a routine that has state. A pool's tasks leave none.
    pub fn note_call(&self, is_on_every_worker: bool) {
        if is_on_every_worker || !self.is_pool {
            self.has_state.store(true, Relaxed);
        }
    }

    pub fn handle(&self) -> PyResult<Handle> {
        Ok(match self.backing.get(self.noun)? {
            Backing::One(handle) => handle,
            Backing::Pool(pool) => Handle::clone(&pool),
        })
    }

    pub fn pool(&self) -> PyResult<Pool> {
        match self.backing.get(self.noun)? {
            Backing::Pool(pool) => Ok(pool),
            Backing::One(_) => Err(errors::argument(
                "only a pool can map; make one with `site.pool(...)`",
            )),
        }
    }
}

#[pymethods]
impl Workers {
    #[getter]
    fn is_pool(&self) -> bool {
        self.is_pool
    }

    /// Whether a call may have left something that later calls see.
    #[getter]
    fn has_state(&self) -> bool {
        self.has_state.load(Relaxed)
    }

    fn wait_ready(&self, py: Python<'_>) -> PyResult<()> {
        let handle = self.handle()?;
        interpreter::wait(py, move || handle.wait_ready())?.map_err(errors::raise)
    }

    fn wait_deferred(&self, py: Python<'_>) -> PyResult<()> {
        let handle = self.handle()?;
        interpreter::wait(py, move || handle.wait_deferred())?.map_err(errors::raise)
    }

    fn journal_deferred(
        &self,
        py: Python<'_>,
        journal: crate::sweep::Journal,
        folder: std::path::PathBuf,
    ) -> PyResult<()> {
        let (pool, options) = (self.pool()?, journal.into_options()?);
        interpreter::wait(py, move || pool.journal_deferred(options, folder))?
            .map_err(errors::raise)
    }

    fn cancel_deferred(&self, py: Python<'_>) -> PyResult<()> {
        let handle = self.handle()?;
        interpreter::finish(py, move || handle.cancel_deferred());
        Ok(())
    }

    /// What a close starts with. Ctrl-C breaks it off.
    fn finish_deferred(&self, py: Python<'_>) -> PyResult<()> {
        let Ok(handle) = self.handle() else {
            return Ok(());
        };
        interpreter::wait(py, move || embed::finish_deferred(&handle))?.map_err(errors::raise)
    }

    fn traffic(&self, py: Python<'_>) -> PyResult<Moved> {
        let handle = self.handle()?;
        Ok(interpreter::finish(py, move || moved(handle.traffic())))
    }

    fn summary(&self, py: Python<'_>) -> PyResult<Vec<Summary>> {
        let pool = self.pool()?;
        let sites = interpreter::finish(py, move || pool.sites())
            .into_iter()
            .map(|it| {
                let (busy, error) = (
                    it.busy.as_secs_f64(),
                    it.last_error.map(|error| error.to_string()),
                );
                (
                    it.name,
                    it.workers,
                    it.started,
                    it.lost,
                    it.refusals,
                    it.calls,
                    busy,
                    error,
                )
            });
        Ok(sites.collect())
    }

    /// Lets many close at the same time.
    fn start_closing(&self, py: Python<'_>) {
        if let Ok(handle) = self.handle() {
            interpreter::finish(py, move || embed::start_closing(&handle));
        }
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let closed = interpreter::finish(py, || self.backing.take().map(|it| it.handle().close()));
        closed.unwrap_or(Ok(())).map_err(errors::raise)
    }
}

type Weak = Box<dyn Fn() -> Option<Handle> + Send + Sync>;

/// Finds the workers that Python has let go of, and that data handles keep open.
#[pyclass(frozen, module = "ninf._native")]
#[derive(Default)]
pub struct Roster(Mutex<Vec<Weak>>);

#[pymethods]
impl Roster {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add(&self, py: Python<'_>, workers: &Workers) -> PyResult<()> {
        let handle = workers.handle()?;
        interpreter::finish(py, move || {
            // Dropped after the lock, since one may have become the last hold.
            let mut alive = Vec::new();
            let mut all = lock(&self.0);
            if all.len() == all.capacity() {
                all.retain(|find| find().map(|it| alive.push(it)).is_some());
                all.reserve(alive.len());
            }
            all.push(Box::new(embed::downgrade(&handle)));
        });
        Ok(())
    }

    /// Those that are still there. It forgets them.
    fn take(&self, py: Python<'_>) -> Vec<Workers> {
        if interpreter::is_forked() {
            return Vec::new();
        }
        let all = interpreter::finish(py, || std::mem::take(&mut *lock(&self.0)));
        let alive = all.iter().filter_map(|find| find());
        alive.map(Backing::One).map(Workers::new).collect()
    }
}
