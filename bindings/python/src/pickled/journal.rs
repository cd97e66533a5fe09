//! The journal of an executor, whose tasks Python knows by their fingerprints.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use ninf_runtime::model::{Method, Mode};
use ninf_runtime::service::{KeyedJournal, TaskKey};
use ninf_runtime::{Error, ErrorKind, JournalOptions, Result, Routine, Value};
use pyo3::prelude::*;

use crate::{errors, interpreter, lock};

type Shared = Arc<Mutex<Option<KeyedJournal>>>;

#[pyclass(frozen, module = "ninf._native")]
pub struct Journal(Shared);

/// Where one task's result is to be recorded.
#[pyclass(frozen, module = "ninf._native")]
pub struct Record {
    journal: Shared,
    key: TaskKey,
    /// What the journal had, until it is taken.
    stored: Mutex<Option<Vec<Value>>>,
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the journal has been closed")
}

#[pymethods]
impl Journal {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let method = Method::new(Method::DEFAULT, vec![super::bytes("result", Mode::Out)]);
        let routine = Routine::new(&super::entry(false, Vec::new()), &method);
        // A task's fingerprint has its code, so all results are of one code here.
        let open =
            || KeyedJournal::open(&JournalOptions::new(path), &routine, || Ok(vec![[0; 16]]));
        let journal = interpreter::wait(py, open)?.map_err(errors::raise)?;
        Ok(Self(Arc::new(Mutex::new(Some(journal)))))
    }

    fn look_up(&self, py: Python<'_>, fingerprint: &[u8]) -> PyResult<Record> {
        let look_up = || {
            lock(&self.0)
                .as_mut()
                .ok_or_else(closed)?
                .look_up(fingerprint)
        };
        let (key, stored) = interpreter::finish(py, look_up).map_err(errors::raise)?;
        let (journal, stored) = (self.0.clone(), stored.into());
        Ok(Record {
            journal,
            key,
            stored,
        })
    }

    fn close(&self, py: Python<'_>) {
        interpreter::finish(py, || drop(lock(&self.0).take()));
    }
}

#[pymethods]
impl Record {
    /// The task's earlier result in a tuple, or `None` if it has none.
    fn take<'py>(&self, py: Python<'py>) -> PyResult<Option<(Bound<'py, PyAny>,)>> {
        let stored = lock(&self.stored).take();
        (stored.map(|it| Ok((super::client::unpack(py, it)?,)))).transpose()
    }
}

impl Record {
    /// Records a call's results, and gives them back. Call it without the GIL.
    pub fn write(&self, mut values: Vec<Value>) -> Result<Vec<Value>> {
        values.retain(|it| !it.is_none());
        lock(&self.journal)
            .as_ref()
            .ok_or_else(closed)?
            .record(self.key, values)
    }
}

/// What a journal knows a server executable by.
#[pyfunction]
pub fn digest_of_program(py: Python<'_>, path: PathBuf) -> PyResult<[u8; 16]> {
    interpreter::finish(py, || ninf_runtime::service::digest_of_program(&path))
        .map_err(errors::raise)
}
