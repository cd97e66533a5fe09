//! Living in an interpreter: the GIL, signals, `fork` and exit.
//!
//! The library's threads take the GIL to run callbacks, so nothing may wait for them while it
//! holds the GIL. That includes dropping a handle.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use ninf_runtime::ErrorKind;
use ninf_runtime::embed::with_interrupts;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{BoundObject, ffi};

use crate::{errors, lock};

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
/// A child of `fork` has the library's state, but none of its threads.
static IS_FORKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// What a signal's handler raised during a wait.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
    /// Only this thread runs handlers.
    static IS_MAIN: bool = rustix::thread::gettid() == rustix::process::getpid();
}

pub fn note_start() {
    HAS_STARTED.store(true, Ordering::Relaxed);
}

/// Runs in the child.
#[pyfunction]
pub fn note_fork() {
    IS_FORKED.store(HAS_STARTED.load(Ordering::Relaxed), Ordering::Relaxed);
}

pub fn is_forked() -> bool {
    IS_FORKED.load(Ordering::Relaxed)
}

pub fn refuse_if_forked() -> PyResult<()> {
    let why = "this process was forked from one that had already used Ninf; start it with \
               `multiprocessing.get_context(\"spawn\")`, or use threads";
    match is_forked() {
        true => Err(errors::of_kind(ErrorKind::Config, why)),
        false => Ok(()),
    }
}

/// Runs `body` without the GIL. An exception from a signal's handler breaks off its waits.
pub fn wait<T: Send>(py: Python<'_>, body: impl FnOnce() -> T + Send) -> PyResult<T> {
    fn is_raised() -> bool {
        let raised = (RAISED.take()).or_else(|| Python::attach(|py| py.check_signals()).err());
        raised.map(|error| RAISED.set(Some(error))).is_some()
    }

    refuse_if_forked()?;
    let hook = IS_MAIN.with(|is_main| is_main.then_some(is_raised as fn() -> bool));
    let value = py.detach(|| with_interrupts(hook, body));
    match RAISED.take() {
        None => Ok(value),
        Some(error) => {
            finish(py, || drop(value));
            Err(error)
        }
    }
}

/// Breaks off the [`wait`] that ran the user's code, if that raised something like Ctrl-C's exception.
pub fn break_off_for(py: Python<'_>, error: &PyErr) {
    if IS_MAIN.with(|is_main| *is_main) && !error.is_instance_of::<PyException>(py) {
        RAISED.set(Some(error.clone_ref(py)));
    }
}

/// As `call1`, for code that a thread other than the main one may be running when Python exits.
///
/// Before 3.14, Python then ends the thread with `pthread_exit`, whose unwinding aborts the process
/// if it reaches Rust. So the thread sleeps for good instead, as it does in later versions.
#[allow(unsafe_code)]
pub fn call<'py>(
    callable: &Bound<'py, PyAny>,
    args: impl IntoPyObject<'py, Target = PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    type Object = *mut ffi::PyObject;
    type Declared = unsafe extern "C" fn(Object, Object) -> Object;
    type Unwinding = unsafe extern "C-unwind" fn(Object, Object) -> Object;
    struct Sleep;
    impl Drop for Sleep {
        fn drop(&mut self) {
            loop {
                std::thread::sleep(std::time::Duration::MAX);
            }
        }
    }

    let py = callable.py();
    let args = args.into_pyobject(py).map_err(Into::into)?.into_bound();
    // Hidden from the optimiser, which would else believe PyO3 that it never unwinds.
    let declared = std::hint::black_box(ffi::PyObject_CallObject as Declared);
    let sleep = Sleep;
    // SAFETY: the two types differ only in whether they may unwind. The GIL is held, both objects
    // are alive, and the result is a new reference or null.
    unsafe {
        let call = std::mem::transmute::<Declared, Unwinding>(declared);
        let returned = call(callable.as_ptr(), args.as_ptr());
        std::mem::forget(sleep);
        Bound::from_owned_ptr_or_err(py, returned)
    }
}

/// Calls a function in one of the package's modules.
pub fn call_own<'py>(
    py: Python<'py>,
    (module, function): (&str, &str),
    args: impl IntoPyObject<'py, Target = PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    call(&py.import(module)?.getattr(function)?, args)
}

/// Runs `body` without the GIL, to its end.
pub fn finish<T: Send>(py: Python<'_>, body: impl FnOnce() -> T + Send) -> T {
    py.detach(|| with_interrupts(None, body))
}

/// Holds something of the runtime's until it is closed, and drops it without the GIL.
pub struct Held<T: Send>(pub Mutex<Option<T>>);

impl<T: Send> Held<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(Some(value)))
    }

    pub fn take(&self) -> Option<T> {
        (!is_forked()).then(|| lock(&self.0).take()).flatten()
    }

    /// A copy, or an error that says that the `thing` has been closed.
    pub fn get(&self, thing: &str) -> PyResult<T>
    where
        T: Clone,
    {
        refuse_if_forked()?;
        let held = lock(&self.0).clone();
        let why = || format!("the {thing} has been closed");
        held.ok_or_else(|| errors::of_kind(ErrorKind::Closed, why()))
    }
}

impl<T: Send> Drop for Held<T> {
    fn drop(&mut self) {
        let held = self
            .0
            .get_mut()
            .map_or_else(|it| it.into_inner().take(), Option::take);
        if is_forked() {
            // It is the parent's.
            std::mem::forget(held);
        } else if held.is_some() {
            // Late in an exit the closure is not run, and its drop is harmless: no callback can start.
            Python::try_attach(|py| finish(py, || drop(held)));
        }
    }
}
