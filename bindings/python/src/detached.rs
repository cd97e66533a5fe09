//! Detached runs: handing calls to an agent, and collecting their results.

use std::path::PathBuf;

use ninf_runtime::agent;
use pyo3::prelude::*;

use crate::arguments::Loans;
use crate::caller::Caller;
use crate::interpreter::{self, Held};
use crate::pickled::client::Message;
use crate::signature::Signature;
use crate::workers::Workers;
use crate::{errors, lock, results};

/// Runs `work` without the GIL, and raises its error.
fn attempt<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> ninf_runtime::Result<T> + Send,
) -> PyResult<T> {
    interpreter::wait(py, work)?.map_err(errors::raise)
}

/// A run of Python functions that is being made.
#[pyclass(frozen, module = "ninf._native")]
pub struct Handover(Held<agent::Handover>);

#[pymethods]
impl Handover {
    #[new]
    fn new(py: Python<'_>, workers: &Workers) -> PyResult<Self> {
        let pool = workers.handle()?;
        attempt(py, move || agent::Handover::new(&pool)).map(|it| Self(Held::new(it)))
    }

    fn add(&self, py: Python<'_>, caller: &Caller, message: Message<'_>) -> PyResult<()> {
        let ((packed, _loans), pool) = (
            crate::pickled::client::pack(message, false)?,
            caller.workers.get().handle()?,
        );
        attempt(py, move || {
            let call = caller
                .options
                .call(&caller.signature.get().routine, &pool, packed);
            lock(&self.0.0)
                .as_mut()
                .map_or(Ok(()), |it| it.add(Ok(call)))
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<Run> {
        let handover = self
            .0
            .take()
            .ok_or_else(|| errors::argument("the run has been started"))?;
        Run::start(py, handover)
    }
}

#[pyclass(frozen, module = "ninf._native")]
pub struct Run(Held<agent::Run>);

impl Run {
    pub fn of(run: agent::Run) -> Self {
        Self(Held::new(run))
    }

    pub fn start(py: Python<'_>, handover: agent::Handover) -> PyResult<Self> {
        attempt(py, move || handover.finish()).map(Self::of)
    }

    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&agent::Run) -> ninf_runtime::Result<T> + Send,
    ) -> PyResult<T> {
        let run = self.0.get("run")?;
        attempt(py, move || work(&run))
    }
}

#[pymethods]
impl Run {
    #[new]
    fn new(py: Python<'_>, command: PathBuf, id: &str, config: Option<PathBuf>) -> PyResult<Self> {
        let client = || {
            Ok(config
                .into_iter()
                .fold(crate::site::client(command)?, |client, it| {
                    client.with_config(it)
                }))
        };
        attempt(py, move || {
            client().and_then(|it: ninf_runtime::Client| it.attach(id))
        })
        .map(Self::of)
    }

    #[getter]
    fn id(&self) -> PyResult<String> {
        Ok(self.0.get("run")?.id())
    }

    fn status(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, agent::Run::status).map(|it| it.to_json())
    }

    fn wait(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |it| it.wait(|_| {})).map(|it| it.to_json())
    }

    fn cancel(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, agent::Run::cancel).map(|it| it.to_json())
    }

    fn remove(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, agent::Run::remove)
    }

    fn output(&self, py: Python<'_>) -> PyResult<String> {
        let mut bytes = Vec::new();
        self.with(py, |it| it.output(&mut bytes))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn results(&self, py: Python<'_>, waits: bool) -> PyResult<Results> {
        let (routine, results) = self.with(py, |it| {
            Ok((
                it.routine()?,
                if waits {
                    it.results()
                } else {
                    it.results_so_far()
                }?,
            ))
        })?;
        Ok(Results(
            Held::new(results),
            Signature::of_detached(py, routine)?,
        ))
    }
}

#[pyclass(frozen, module = "ninf._native")]
pub struct Results(Held<agent::Results>, Signature);

#[pymethods]
impl Results {
    #[getter]
    fn is_pickled(&self) -> bool {
        self.1.is_pickled
    }

    /// Whether the next task has failed, and its result or exception. What ends the whole run is raised.
    fn next(&self, py: Python<'_>) -> PyResult<Option<(bool, Py<PyAny>)>> {
        let next = interpreter::wait(py, || {
            lock(&self.0.0)
                .as_mut()
                .and_then(|it| Some((it.next()?, it.is_cut_short())))
        })?;
        Ok(Some(match next {
            None => return Ok(None),
            Some((Err(error), true)) => return Err(errors::raise(error)),
            Some((outcome, _)) => match results::unpack(py, &self.1, outcome, Loans::default()) {
                Ok(result) => (false, result.unbind()),
                Err(error) => (true, error.into_value(py).into_any()),
            },
        }))
    }
}
