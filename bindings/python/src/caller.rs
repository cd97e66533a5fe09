//! A routine on a handle or a pool: the base class of `ninf.Routine`.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::arguments::{Loans, Packed, pack};
use crate::options::CallOptions;
use crate::pending::Pending;
use crate::pickled::{self, client::Message, journal::Record};
use crate::signature::Signature;
use crate::sweep::Sweep;
use crate::workers::Workers;
use crate::{errors, interpreter, results};

#[pyclass(frozen, subclass, module = "ninf._native")]
pub struct Caller {
    #[pyo3(get, name = "_workers")]
    pub workers: Py<Workers>,
    #[pyo3(get, name = "_signature")]
    pub signature: Py<Signature>,
    pub options: CallOptions,
    /// For Python code, this makes a message of a call's arguments.
    encode: Option<Py<PyAny>>,
}

impl Caller {
    /// The arguments of one call. With `is_kept`, its results are to stay on the worker.
    pub fn pack(
        &self,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
        is_kept: bool,
    ) -> PyResult<(Packed, Loans)> {
        let (py, signature) = (args.py(), self.signature.get());
        if signature.has_state {
            self.workers.get().note_call(self.options.on_every_worker);
        }
        match &self.encode {
            Some(encode) => {
                let message = interpreter::call(encode.bind(py), (args, kwargs))?;
                pickled::client::pack(message.extract()?, is_kept)
            }
            None => pack(py, &self.signature, &signature.bind(args, kwargs)?),
        }
    }

    fn start(
        &self,
        py: Python<'_>,
        (packed, mut loans): (Packed, Loans),
        record: Option<Py<Record>>,
    ) -> PyResult<Pending> {
        let handle = self.workers.get().handle()?;
        let session = interpreter::wait(py, move || {
            self.options
                .call(&self.signature.get().routine, &handle, packed)
                .submit()
        })?;
        loans.read.clear();
        Ok(Pending::new(
            session.map_err(errors::raise)?,
            (self.signature.clone_ref(py), record),
            loans,
            self.workers.clone_ref(py),
        ))
    }
}

#[pymethods]
impl Caller {
    #[new]
    #[pyo3(signature = (workers, signature, options, encode=None))]
    fn new(
        workers: Py<Workers>,
        signature: Py<Signature>,
        options: &Bound<'_, PyAny>,
        encode: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let options = CallOptions::new(options)?;
        Ok(Self {
            workers,
            signature,
            options,
            encode,
        })
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, signature) = (args.py(), self.signature.get());
        let (packed, loans) = self.pack(args, kwargs, false)?;
        let handle = self.workers.get().handle()?;
        let outcome = interpreter::wait(py, move || {
            self.options
                .call(&signature.routine, &handle, packed)
                .call()
        })?;
        results::unpack(py, signature, outcome, loans)
    }

    /// Starts a call.
    fn _submit(&self, args: &Bound<'_, PyTuple>, kwargs: &Bound<'_, PyDict>) -> PyResult<Pending> {
        self.start(args.py(), self.pack(args, Some(kwargs), false)?, None)
    }

    /// Starts a call of Python code, whose result goes into `record` too.
    fn _send(
        &self,
        py: Python<'_>,
        message: Message<'_>,
        record: Option<Py<Record>>,
    ) -> PyResult<Pending> {
        self.start(py, pickled::client::pack(message, false)?, record)
    }

    /// Starts a call, and gives data handles to its results.
    fn _defer<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, signature) = (args.py(), self.signature.get());
        let (packed, loans) = self.pack(args, Some(kwargs), true)?;
        let handle = self.workers.get().handle()?;
        let handles = interpreter::wait(py, move || {
            self.options
                .call(&signature.routine, &handle, packed)
                .defer()
        })?;
        results::unpack_handles(py, signature, handles.map_err(errors::raise)?, &loans)
    }

    fn _detach(
        &self,
        args: &Bound<'_, PyTuple>,
        kwargs: &Bound<'_, PyDict>,
    ) -> PyResult<crate::detached::Run> {
        let ((packed, _loans), handle) = (
            self.pack(args, Some(kwargs), false)?,
            self.workers.get().handle()?,
        );
        let routine = &self.signature.get().routine;
        let run = interpreter::wait(args.py(), move || {
            self.options.call(routine, &handle, packed).detach()
        })?;
        run.map(crate::detached::Run::of).map_err(errors::raise)
    }

    /// One call for each tuple from `next_row`, which holds the arguments at the positions in `varying`.
    /// For Python code, each tuple is a message.
    fn _map(
        this: &Bound<'_, Self>,
        fixed: Vec<(usize, Py<PyAny>)>,
        varying: Vec<usize>,
        next_row: Py<PyAny>,
        count: Option<usize>,
    ) -> PyResult<Sweep> {
        Sweep::new(this, fixed, varying, next_row, count)
    }
}
