//! Calls on several objects at once, and their checkpoints.

use std::path::PathBuf;

use ninf_runtime::{Group, Handle};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::caller::Caller;
use crate::workers::Workers;
use crate::{errors, interpreter, results};

type Asked<'py> = (Bound<'py, Caller>, Bound<'py, PyTuple>, Bound<'py, PyDict>);

/// Makes the calls at the same time. Once all have ended, it raises the first one's error, if any.
#[pyfunction]
pub fn call_each<'py>(py: Python<'py>, calls: Vec<Asked<'py>>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let (mut handles, mut items, mut all_loans) = (Vec::new(), Vec::new(), Vec::new());
    for (caller, args, kwargs) in &calls {
        let caller = caller.get();
        let (packed, loans) = caller.pack(args, Some(kwargs), false)?;
        handles.push(caller.workers.get().handle()?);
        items.push((caller, packed));
        all_loans.push(loans);
    }
    let outcomes = interpreter::wait(py, move || {
        handles.try_call_each(items, |handle, (caller, packed): (&Caller, _)| {
            (caller.options).call(&caller.signature.get().routine, handle, packed)
        })
    })?;
    let ended = outcomes.map_err(errors::raise)?.into_iter().zip(all_loans);
    let unpack = |((outcome, loans), asked): (_, &Asked<'py>)| {
        results::unpack(py, asked.0.get().signature.get(), outcome, loans)
    };
    ended.zip(&calls).map(unpack).collect()
}

fn handles(members: &[Py<Workers>]) -> PyResult<Vec<Handle>> {
    members.iter().map(|it| it.get().handle()).collect()
}

#[pyfunction]
pub fn checkpoint(py: Python<'_>, members: Vec<Py<Workers>>) -> PyResult<Checkpoint> {
    let handles = handles(&members)?;
    let saved = interpreter::wait(py, move || handles.checkpoint())?;
    saved.map(Checkpoint).map_err(errors::raise)
}

#[pyfunction]
pub fn rollback(py: Python<'_>, members: Vec<Py<Workers>>) -> PyResult<()> {
    let handles = handles(&members)?;
    interpreter::wait(py, move || handles.rollback())?.map_err(errors::raise)
}

/// The saved state of an object or of a group, for `Site.restore`.
#[pyclass(frozen, module = "ninf")]
pub struct Checkpoint(pub ninf_runtime::Checkpoint);

#[pymethods]
impl Checkpoint {
    /// Reads a file that `write` has made, in Python or in Rust.
    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let read = interpreter::finish(py, || ninf_runtime::Checkpoint::read(path));
        read.map(Self).map_err(errors::raise)
    }

    /// Writes it to a file. What was at the path stays until all has been written.
    fn write(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        interpreter::finish(py, || self.0.write(path)).map_err(errors::raise)
    }

    /// The objects' class, as `module/name`.
    #[getter]
    fn entry(&self) -> &str {
        self.0.entry()
    }

    /// How many objects it has.
    #[getter]
    fn objects(&self) -> usize {
        self.0.objects()
    }

    fn __repr__(&self) -> String {
        format!("<ninf checkpoint of {} {}>", self.objects(), self.entry())
    }
}
