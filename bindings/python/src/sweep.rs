//! A pool's `map` over a Python iterator.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use ninf_runtime::{AsCompleted, Error, ErrorKind, JournalOptions, Map, OldResults, Value};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arguments::{Loans, Packed, pack};
use crate::caller::Caller;
use crate::interpreter::{self, Held};
use crate::options::DynamicCall;
use crate::signature::Signature;
use crate::workers::Workers;
use crate::{errors, lock, results};

/// A row's arguments. If they were refused, the [`Ledger`] has the exception.
type Row = ninf_runtime::Result<Packed>;
type MakeCall = Box<dyn FnMut(Row) -> ninf_runtime::Result<DynamicCall> + Send>;

enum Results {
    InOrder(Map<'static, Rows, MakeCall, Vec<Value>, Infallible>, usize),
    AsCompleted(AsCompleted<'static, Rows, MakeCall, Vec<Value>, Infallible>),
}

/// A row's position, its outcome, and whether that has ended the whole map.
type Next = (usize, results::Outcome, bool);

impl Results {
    fn has_result(&self) -> bool {
        match self {
            Self::InOrder(map, _) => map.has_result(),
            Self::AsCompleted(map) => map.has_result(),
        }
    }

    fn next(&mut self) -> Option<Next> {
        match self {
            Self::InOrder(map, given) => {
                let outcome = map.next()?;
                *given += 1;
                Some((*given - 1, outcome, map.is_cut_short()))
            }
            Self::AsCompleted(map) => {
                let (index, outcome) = map.next()?;
                Some((index, outcome, map.is_cut_short()))
            }
        }
    }
}

/// The arguments of `Map.journal`.
#[derive(FromPyObject)]
pub struct Journal(PathBuf, Option<String>, Option<String>, bool);

impl Journal {
    pub fn into_options(self) -> PyResult<JournalOptions> {
        let Self(path, old_results, version, skips_callbacks) = self;
        let mut options = JournalOptions::new(path);
        options = match old_results.as_deref() {
            None => options,
            Some("keep") => options.old_results(OldResults::Keep),
            Some("rerun") => options.old_results(OldResults::Rerun),
            Some(other) => {
                return Err(errors::argument(format_args!(
                    r#"`old_results` is "keep" or "rerun", not {other:?}"#
                )));
            }
        };
        if skips_callbacks {
            options = options.skip_callbacks();
        }
        Ok(version.into_iter().fold(options, JournalOptions::version))
    }
}

/// What the rows leave for the results.
#[derive(Default)]
struct Ledger {
    /// By row: its loans if it has any, or why its arguments were refused.
    rows: HashMap<usize, PyResult<Loans>>,
    /// What the iterator raised.
    fault: Option<PyErr>,
}

struct Rows {
    signature: Py<Signature>,
    fixed: Vec<(usize, Py<PyAny>)>,
    varying: Vec<usize>,
    /// Gives a tuple, or `None` at the end.
    next_row: Py<PyAny>,
    taken: usize,
    count: Option<usize>,
    /// The last row's inputs, which the pool copies before it takes another.
    last: Loans,
    ledger: Arc<Mutex<Ledger>>,
    /// So that its site still finds the pool, to close it.
    _workers: Py<Workers>,
}

impl Rows {
    fn pack(&self, row: Bound<'_, PyAny>) -> PyResult<(Packed, Loans)> {
        let py = row.py();
        if self.signature.get().is_pickled {
            return crate::pickled::client::pack(row.extract()?, false);
        }
        let mut given = vec![None; self.signature.get().params().len()];
        let fixed = (self.fixed.iter()).map(|(at, arg)| (*at, arg.bind(py).clone()));
        let varying = self
            .varying
            .iter()
            .copied()
            .zip(row.cast_into::<PyTuple>()?);
        for (at, arg) in fixed.chain(varying) {
            given[at] = Some(arg);
        }
        pack(py, &self.signature, &given)
    }

    fn pack_next(&mut self, py: Python<'_>) -> PyResult<Option<Row>> {
        let row = interpreter::call(self.next_row.bind(py), ())?;
        if row.is_none() {
            return Ok(None);
        }
        let (packed, entry) = match self.pack(row) {
            Ok((packed, mut loans)) => {
                self.last.read = std::mem::take(&mut loans.read);
                let is_needed =
                    !(loans.written.is_empty() && loans.kept.is_empty()) || loans.raised.is_some();
                (Ok(packed), is_needed.then_some(Ok(loans)))
            }
            Err(error) if error.is_instance_of::<PyException>(py) => {
                let refusal = Error::new(ErrorKind::Argument, "the arguments were refused");
                (Err(refusal), Some(Err(error)))
            }
            Err(error) => return Err(error),
        };
        if let Some(entry) = entry {
            lock(&self.ledger).rows.insert(self.taken, entry);
        }
        self.taken += 1;
        Ok(Some(packed))
    }
}

impl Iterator for Rows {
    type Item = Row;

    fn next(&mut self) -> Option<Row> {
        let packed = Python::attach(|py| {
            (self.pack_next(py)).inspect_err(|error| interpreter::break_off_for(py, error))
        });
        packed
            .map_err(|error| lock(&self.ledger).fault = Some(error))
            .ok()?
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.count.map(|count| count.saturating_sub(self.taken));
        (left.unwrap_or(0), left)
    }
}

#[pyclass(frozen, module = "ninf._native")]
pub struct Sweep {
    /// Dropped before the loans in the ledger.
    results: Held<Results>,
    ledger: Arc<Mutex<Ledger>>,
    signature: Py<Signature>,
}

impl Sweep {
    pub fn new(
        caller: &Bound<'_, Caller>,
        fixed: Vec<(usize, Py<PyAny>)>,
        varying: Vec<usize>,
        next_row: Py<PyAny>,
        count: Option<usize>,
    ) -> PyResult<Self> {
        let (py, caller) = (caller.py(), caller.get());
        let (pool, ledger) = (
            caller.workers.get().pool()?,
            Arc::<Mutex<Ledger>>::default(),
        );
        let rows = Rows {
            signature: caller.signature.clone_ref(py),
            fixed,
            varying,
            next_row,
            taken: 0,
            count,
            last: Loans::default(),
            ledger: ledger.clone(),
            _workers: caller.workers.clone_ref(py),
        };
        let (options, routine) = (
            caller.options.clone(),
            caller.signature.get().routine.clone(),
        );
        let map = interpreter::finish(py, move || {
            let target = pool.clone();
            let call: MakeCall = Box::new(move |row| Ok(options.call(&routine, &target, row?)));
            pool.try_map(rows, call)
        });
        Ok(Self {
            results: Held::new(Results::InOrder(map, 0)),
            ledger,
            signature: caller.signature.clone_ref(py),
        })
    }

    /// A result that needs no wait, and so no release of the GIL.
    fn next_at_hand(&self) -> PyResult<Option<Next>> {
        interpreter::refuse_if_forked()?;
        let results = self.results.0.try_lock().ok();
        Ok(results.and_then(|mut it| it.as_mut().filter(|it| it.has_result())?.next()))
    }

    /// Works on the results without the GIL. As with a generator, one thread may at a time.
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Option<Results>) -> T + Send,
    ) -> PyResult<T> {
        let done = interpreter::wait(py, || {
            self.results.0.try_lock().ok().map(|mut it| work(&mut it))
        })?;
        done.ok_or_else(|| errors::argument("the map is already being iterated"))
    }
}

#[pymethods]
impl Sweep {
    /// Call this once, before `next`.
    fn configure(
        &self,
        py: Python<'_>,
        progress: bool,
        journal: Option<Journal>,
        in_order: bool,
    ) -> PyResult<()> {
        let journal = journal.map(Journal::into_options).transpose()?;
        let configured = self.with(py, |results| {
            if let Some(Results::InOrder(mut map, _)) = results.take() {
                if let Some(options) = journal {
                    map = map.journal_with(options)?;
                }
                if progress {
                    map = map.progress();
                }
                *results = Some(match in_order {
                    true => Results::InOrder(map, 0),
                    false => Results::AsCompleted(map.as_completed()),
                });
            }
            Ok(())
        });
        configured?.map_err(errors::raise)
    }

    /// A row's position, whether its call failed, and its result or exception. What ends the whole
    /// map is raised.
    fn next(&self, py: Python<'_>) -> PyResult<Option<(usize, bool, Py<PyAny>)>> {
        let next = match self.next_at_hand()? {
            Some(next) => Some(next),
            None => self.with(py, |results| results.as_mut()?.next())?,
        };
        let mut ledger = lock(&self.ledger);
        // The results before the iterator's exception come first, unless it is one like `SystemExit`.
        let is_over = next.as_ref().is_none_or(|(.., is_cut_short)| *is_cut_short);
        let is_due = |error: &mut PyErr| is_over || !error.is_instance_of::<PyException>(py);
        let fault = ledger.fault.take_if(is_due);
        let entry = (next.as_ref().filter(|_| !ledger.rows.is_empty()))
            .and_then(|(index, ..)| ledger.rows.remove(index));
        drop(ledger);
        let (index, outcome) = match (fault, next) {
            (Some(fault), _) => return Err(fault),
            (_, None) => return Ok(None),
            (_, Some((_, Err(error), true))) => return Err(errors::raise(error)),
            (_, Some((index, outcome, _))) => (index, outcome),
        };
        let loans = entry.unwrap_or_else(|| Ok(Loans::default()));
        Ok(Some(
            match loans.and_then(|it| results::unpack(py, self.signature.get(), outcome, it)) {
                Ok(result) => (index, false, result.unbind()),
                Err(error) => (index, true, error.into_value(py).into_any()),
            },
        ))
    }

    /// Hands all the rows to an agent. If one is refused, or the iterator raises, nothing is started.
    fn detach(&self, py: Python<'_>) -> PyResult<crate::detached::Run> {
        let handover = self.with(py, |results| match results.take() {
            Some(Results::InOrder(map, _)) => map.hand_over(),
            _ => Err(Error::new(ErrorKind::Argument, "the map has been closed")),
        })?;
        let Ledger { rows, fault } = std::mem::take(&mut *lock(&self.ledger));
        let refusals = rows
            .into_iter()
            .filter_map(|(at, it)| Some((at, it.err()?)));
        if let Some(error) = fault.or(refusals.min_by_key(|it| it.0).map(|it| it.1)) {
            interpreter::finish(py, move || drop(handover));
            return Err(error);
        }
        crate::detached::Run::start(py, handover.map_err(errors::raise)?)
    }

    /// Cancels what is left.
    fn close(&self, py: Python<'_>, force: bool) -> PyResult<()> {
        self.with(py, |results| match results.take() {
            Some(Results::InOrder(map, _)) if force => map.as_completed().force_cancel(),
            Some(Results::AsCompleted(map)) if force => map.force_cancel(),
            _ => {}
        })
    }
}
