//! A Rust routine's serde values, as the dicts, lists and scalars that JSON would give.

use ciborium::Value as Cbor;
use ninf_runtime::Value;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::pickled::MARK;
use crate::{errors, interpreter};

/// The worker's own limit, which also ends a value that contains itself.
const MAX_DEPTH: usize = 256;

pub fn encode(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    Value::from_serde(from_python(object, 0)?).map_err(errors::raise)
}

pub fn decode(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    let fits = ninf_runtime::dynamic::check_fits_json(&value);
    match value.into_serde().map_err(errors::raise)? {
        // A Python function's result has stayed on its worker.
        Cbor::Bytes(bytes) if bytes.starts_with(MARK) => {
            let pickle = PyBytes::new(py, &bytes[MARK.len()..]);
            interpreter::call_own(py, ("ninf._pickling", "stored"), (pickle,))
        }
        value => fits
            .map_err(errors::raise)
            .and_then(|()| to_python(py, value, false)),
    }
}

fn from_python(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Cbor> {
    if depth > MAX_DEPTH {
        return Err(errors::argument(format_args!(
            "it is nested over {MAX_DEPTH} levels deep"
        )));
    }
    let inner = |item: Bound<'_, PyAny>| from_python(&item, depth + 1);
    Ok(if object.is_none() {
        Cbor::Null
    } else if object.is_instance_of::<PyBool>() {
        Cbor::Bool(object.extract()?)
    } else if object.is_instance_of::<PyInt>() {
        (object.extract::<i128>().map(Cbor::from))
            .or_else(|_| object.extract::<u128>().map(Cbor::from))?
    } else if object.is_instance_of::<PyFloat>() {
        Cbor::Float(object.extract()?)
    } else if object.is_instance_of::<PyString>() {
        Cbor::Text(object.extract()?)
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        Cbor::Bytes(bytes.as_bytes().to_vec())
    } else if let Ok(list) = object.cast::<PyList>() {
        Cbor::Array(list.iter().map(inner).collect::<PyResult<_>>()?)
    } else if let Ok(dict) = object.cast::<PyDict>() {
        let pairs = dict
            .copy()?
            .into_iter()
            .map(|(key, item)| Ok((inner(key)?, inner(item)?)));
        Cbor::Map(pairs.collect::<PyResult<_>>()?)
    } else {
        let plain = interpreter::call_own(object.py(), ("ninf._coerce", "plain"), (object,))?;
        from_python(&plain, depth + 1)?
    })
}

/// A key must be hashable.
fn to_python(py: Python<'_>, value: Cbor, is_key: bool) -> PyResult<Bound<'_, PyAny>> {
    match value {
        Cbor::Null => Ok(py.None().into_bound(py)),
        Cbor::Bool(flag) => flag.into_bound_py_any(py),
        Cbor::Integer(number) => i128::from(number).into_bound_py_any(py),
        Cbor::Float(number) => number.into_bound_py_any(py),
        Cbor::Text(text) => text.into_bound_py_any(py),
        Cbor::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
        // CBOR's integers beyond 64 bits.
        Cbor::Tag(2, _) => value
            .deserialized::<u128>()
            .map_err(errors::argument)?
            .into_bound_py_any(py),
        Cbor::Tag(3, _) => value
            .deserialized::<i128>()
            .map_err(errors::argument)?
            .into_bound_py_any(py),
        Cbor::Tag(_, inner) => to_python(py, *inner, is_key),
        Cbor::Array(items) => {
            let items = items.into_iter().map(|item| to_python(py, item, is_key));
            let items = items.collect::<PyResult<Vec<_>>>()?;
            match is_key {
                true => Ok(PyTuple::new(py, items)?.into_any()),
                false => items.into_bound_py_any(py),
            }
        }
        Cbor::Map(pairs) if is_key => {
            let pairs = pairs
                .into_iter()
                .map(|(key, item)| Cbor::Array(vec![key, item]));
            to_python(py, Cbor::Array(pairs.collect()), true)
        }
        Cbor::Map(pairs) => {
            let dict = PyDict::new(py);
            for (key, item) in pairs {
                dict.set_item(to_python(py, key, true)?, to_python(py, item, false)?)?;
            }
            Ok(dict.into_any())
        }
        _ => Err(super::unsupported()),
    }
}
