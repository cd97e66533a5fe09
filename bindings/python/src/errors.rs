//! From the runtime's errors to the exceptions of `ninf._errors`.

use std::fmt::Display;

use ninf_runtime::{Error, ErrorKind};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::interpreter;
use crate::pickled::MARK;

pub fn raise(error: Error) -> PyErr {
    let pickle = ninf_runtime::service::raised(&error).and_then(|it| it.strip_prefix(MARK));
    let Some(pickle) = pickle else {
        return of_kind(error.kind(), error);
    };
    Python::attach(|py| {
        let args = (PyBytes::new(py, pickle), error.to_string());
        let exception = interpreter::call_own(py, ("ninf._pickling", "exception"), args);
        exception.map_or_else(|error| error, PyErr::from_value)
    })
}

pub fn argument(message: impl Display) -> PyErr {
    of_kind(ErrorKind::Argument, message)
}

pub fn of_kind(kind: ErrorKind, message: impl Display) -> PyErr {
    let args = (format!("{kind:?}"), message.to_string());
    let made = Python::attach(|py| {
        let exception = interpreter::call_own(py, ("ninf._errors", "of_kind"), args);
        exception.map(PyErr::from_value)
    });
    made.unwrap_or_else(|error| error)
}

/// Says where a value was refused. Other exceptions, such as a `MemoryError`, stay as they are.
pub fn blame(py: Python<'_>, place: impl Display, error: PyErr) -> PyErr {
    let is_refusal = error.is_instance_of::<PyTypeError>(py)
        || error.is_instance_of::<PyValueError>(py)
        || error.is_instance_of::<PyOverflowError>(py);
    match is_refusal {
        true => argument(format_args!("{place}: {}", error.value(py))),
        false => error,
    }
}

/// That `object` is not what was `expected`.
pub fn mismatch(expected: &str, object: &Bound<'_, PyAny>) -> PyErr {
    match object.get_type().name() {
        Ok(name) => argument(format_args!("expected {expected}, but got `{name}`")),
        Err(error) => error,
    }
}
