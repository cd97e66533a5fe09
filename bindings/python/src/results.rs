//! From a call's outcome to what Python gets.

use ninf_runtime::model::{Dim, Param, Shape};
use ninf_runtime::{DataHandle, Value};
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyTuple};

use crate::arguments::Loans;
use crate::data::Data;
use crate::signature::Signature;
use crate::{convert, errors, interpreter, lock, pickled};

pub type Outcome = ninf_runtime::Result<Vec<Value>>;

/// `None`, the only result, or a named tuple. A callback's exception takes their place.
pub fn unpack<'py>(
    py: Python<'py>,
    signature: &Signature,
    outcome: Outcome,
    loans: Loans,
) -> PyResult<Bound<'py, PyAny>> {
    if let Some(raised) = loans.raised.as_ref().and_then(|raised| lock(raised).take()) {
        return Err(raised);
    }
    let mut values = outcome.map_err(errors::raise)?;
    if signature.is_pickled {
        return pickled::client::unpack(py, values);
    }
    let written = |at| loans.written.iter().find(|(position, _)| *position == at);
    let mut parts = Vec::new();
    for (at, array) in &loans.written {
        let count = |at: usize| match written(at) {
            Some((_, array)) => array.bind(py).call_method0("item")?.extract(),
            None => Ok(values[at].as_integer()),
        };
        parts.push((
            *at,
            filled(&signature.params()[*at], array.bind(py), count)?,
        ));
    }
    gather(py, signature, &loans, |at, param| {
        match parts.iter().find(|(position, _)| *position == at) {
            Some((_, array)) if param.is_single() => array.call_method0("item"),
            Some((_, array)) => Ok(array.clone()),
            None => convert::to_python(py, param, std::mem::take(&mut values[at]))
                .map_err(|error| signature.blame(py, param, error)),
        }
    })
}

/// The caller's array, or for `x(count <= bound)` a view of the part that the routine filled.
fn filled<'py>(
    param: &Param,
    array: &Bound<'py, PyAny>,
    count: impl Fn(usize) -> PyResult<Option<i64>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (Shape::Array(dims), true) = (&param.shape, param.has_length()) else {
        return Ok(array.clone());
    };
    let slice = array.py().get_type::<PySlice>();
    let part = |dim: &Dim| slice.call1((dim.length.map_or(Ok(None), &count)?,));
    let parts: Vec<_> = dims.iter().map(part).collect::<PyResult<_>>()?;
    array.get_item(PyTuple::new(array.py(), parts)?)
}

/// As [`unpack`] for a deferred call, whose results are data handles.
pub fn unpack_handles<'py>(
    py: Python<'py>,
    signature: &Signature,
    handles: Vec<Option<DataHandle<Value>>>,
    loans: &Loans,
) -> PyResult<Bound<'py, PyAny>> {
    if signature.is_pickled {
        let handle = handles
            .into_iter()
            .flatten()
            .map(|it| Data::of(it, false))
            .next();
        return interpreter::call_own(py, ("ninf._data", "adopt"), (handle,));
    }
    let wrap = |(handle, param): (Option<_>, &Param)| Some(Data::of(handle?, param.is_single()));
    let mut made: Vec<_> = handles
        .into_iter()
        .zip(signature.params())
        .map(wrap)
        .collect();
    gather(py, signature, loans, |at, _| {
        interpreter::call_own(py, ("ninf._data", "adopt"), (made[at].take(),))
    })
}

/// `make` gives each result for which the caller gave no data handle.
fn gather<'py>(
    py: Python<'py>,
    signature: &Signature,
    loans: &Loans,
    mut make: impl FnMut(usize, &Param) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let mut result = |at: usize| match loans.kept.iter().find(|it| it.0 == at) {
        Some((_, data)) => Ok(data.bind(py).clone().into_any()),
        None => make(at, &signature.params()[at]),
    };
    match (&signature.results[..], &signature.tuple) {
        (many, Some(class)) => {
            let results = many
                .iter()
                .map(|&at| result(at))
                .collect::<PyResult<Vec<_>>>()?;
            interpreter::call(class.bind(py), PyTuple::new(py, results)?)
        }
        (&[only], _) => result(only),
        _ => Ok(py.None().into_bound(py)),
    }
}
