//! A submitted call, and the queue through which Python hears that it has ended.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Wake, Waker};
use std::time::Duration;

use ninf_runtime::embed;
use ninf_runtime::{Session, Value};
use pyo3::prelude::*;

use crate::arguments::Loans;
use crate::interpreter::{self, Held};
use crate::pickled::journal::Record;
use crate::signature::Signature;
use crate::workers::Workers;
use crate::{errors, lock, results};

/// The keys of the calls that may have ended. 0 is no call's.
static ENDED: Mutex<VecDeque<u64>> = Mutex::new(VecDeque::new());
static NEWS: Condvar = Condvar::new();

struct Announce(u64);

impl Wake for Announce {
    fn wake(self: Arc<Self>) {
        lock(&ENDED).push_back(self.0);
        NEWS.notify_one();
    }
}

/// The keys that have been announced, after waiting up to `seconds` for one.
#[pyfunction]
pub fn next_ended(py: Python<'_>, seconds: f64) -> Vec<u64> {
    let limit = Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX);
    py.detach(|| {
        let waited = NEWS.wait_timeout_while(lock(&ENDED), limit, |ended| ended.is_empty());
        waited
            .unwrap_or_else(PoisonError::into_inner)
            .0
            .drain(..)
            .collect()
    })
}

/// Announces the key 0.
#[pyfunction]
pub fn wake_collector() {
    Arc::new(Announce(0)).wake();
}

/// The session comes first, so that it is dropped before what it borrows. The workers are kept so
/// that their site still finds them, to close them.
type Flight = (Session<'static, Vec<Value>>, Loans, Py<Workers>);

#[pyclass(frozen, module = "ninf._native")]
pub struct Pending {
    flight: Held<Flight>,
    signature: Py<Signature>,
    record: Option<Py<Record>>,
    tell_of_loss: Box<dyn Fn() + Send + Sync>,
}

impl Pending {
    pub fn new(
        mut session: Session<'static, Vec<Value>>,
        (signature, record): (Py<Signature>, Option<Py<Record>>),
        loans: Loans,
        workers: Py<Workers>,
    ) -> Self {
        let tell_of_loss = Box::new(embed::put_off_telling(&mut session));
        let flight = Held::new((session, loans, workers));
        Self {
            flight,
            signature,
            record,
            tell_of_loss,
        }
    }
}

#[pymethods]
impl Pending {
    /// Has `key` announced once the call has ended.
    fn watch(&self, py: Python<'_>, key: u64) {
        let waker = Waker::from(Arc::new(Announce(key)));
        interpreter::finish(py, || {
            if (lock(&self.flight.0).as_ref()).is_some_and(|it| embed::has_ended(&it.0, &waker)) {
                waker.wake();
            }
        });
    }

    /// Gives the result in a tuple, or raises the call's error. `None` if it has not ended, and
    /// `key` is then announced when it does; or if it has been collected or abandoned.
    fn collect<'py>(&self, py: Python<'py>, key: u64) -> PyResult<Option<(Bound<'py, PyAny>,)>> {
        let waker = Waker::from(Arc::new(Announce(key)));
        let ended = interpreter::finish(py, || {
            let flight = lock(&self.flight.0).take_if(|it| embed::has_ended(&it.0, &waker));
            let record = |values| match &self.record {
                Some(record) => record.get().write(values),
                None => Ok(values),
            };
            flight.map(|(session, loans, _)| (session.wait().and_then(record), loans))
        });
        let unpack =
            |(outcome, loans)| Ok((results::unpack(py, self.signature.get(), outcome, loans)?,));
        ended.map(unpack).transpose()
    }

    /// Whether the call has ended, after a wait of microseconds on this thread. If not, `key` is
    /// announced when it does; and if so, the caller must collect it.
    fn poll_briefly(&self, py: Python<'_>, key: u64) -> bool {
        interpreter::finish(py, || {
            let flight = lock(&self.flight.0);
            flight.as_ref().is_some_and(|(session, ..)| {
                embed::has_ended(session, Waker::noop())
                    || embed::poll_briefly(session)
                    || embed::has_ended(session, &Waker::from(Arc::new(Announce(key))))
            })
        })
    }

    fn is_collected(&self, py: Python<'_>) -> bool {
        interpreter::finish(py, || lock(&self.flight.0).is_none())
    }

    /// Whether a pool has given it to a worker.
    fn is_sent(&self, py: Python<'_>) -> bool {
        let is_sent = || (lock(&self.flight.0).as_ref()).is_some_and(|it| embed::is_sent(&it.0));
        interpreter::finish(py, is_sent)
    }

    /// Cancels a pool's call, unless a worker may have begun it.
    fn withdraw(&self, py: Python<'_>) -> bool {
        let withdraw = || lock(&self.flight.0).take_if(|it| embed::withdraw(&it.0));
        !interpreter::is_forked() && interpreter::finish(py, || withdraw().is_some())
    }

    /// Notes that the user has seen the call's `RestoredError`.
    fn tell_of_loss(&self, py: Python<'_>) {
        interpreter::finish(py, || (self.tell_of_loss)());
    }

    /// Cancels it, unless it has been collected.
    fn abandon(&self, py: Python<'_>, force: bool) -> bool {
        let cancel = |flight: Flight| force.then(|| flight.0.force_cancel());
        interpreter::finish(py, || self.flight.take().map(cancel).is_some())
    }

    fn __str__(&self) -> String {
        self.signature.get().routine.to_string()
    }

    /// Raises an error if callbacks wait for each other through this thread's wait for it. Returns
    /// whether to ask again while waiting, which only a callback must.
    fn check_cycle(&self, py: Python<'_>) -> PyResult<bool> {
        if !embed::is_in_callback() {
            return Ok(false);
        }
        let checked = interpreter::wait(py, || {
            (lock(&self.flight.0).as_ref()).map_or(Ok(()), |it| embed::check_cycle(&it.0))
        });
        checked?.map(|()| true).map_err(errors::raise)
    }

    /// Whether waiting for it on this thread would never end.
    fn is_nested(&self, py: Python<'_>) -> PyResult<bool> {
        interpreter::wait(py, || {
            lock(&self.flight.0)
                .as_ref()
                .is_some_and(|it| embed::is_nested(&it.0))
        })
    }
}
