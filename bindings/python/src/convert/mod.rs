//! One parameter's value, between Python and the runtime.

pub mod arrays;
mod cbor;
mod text;

use ninf_runtime::Value;
use ninf_runtime::model::{self, Param, Type};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::errors;
use crate::signature::rank;

/// A copy of `object`, as the parameter's type.
pub fn to_value(param: &Param, object: &Bound<'_, PyAny>) -> PyResult<Value> {
    let is_single = param.is_single();
    match param.ty {
        _ if param.is_optional && object.is_none() => Ok(Value::default()),
        Type::Number(number) if is_single => match param.takes_letter().then(|| letter(object)) {
            Some(Ok(Some(code))) => Value::from(code).convert(number).map_err(errors::raise),
            Some(Err(error)) => Err(error),
            _ => {
                let value = arrays::scalar(number, object)?;
                let checked = param.check_code(value.as_bytes());
                checked.map(|()| value).map_err(errors::argument)
            }
        },
        Type::Number(number) => {
            arrays::copy(number, &arrays::readable(number, rank(param), object)?)
        }
        Type::String => text::strings(object, is_single),
        Type::File => text::paths(object, is_single),
        Type::Serde => cbor::encode(object),
        _ => Err(unsupported()),
    }
}

/// The code of a `str` or `bytes`, which must have one character. `None` for any other object.
fn letter(object: &Bound<'_, PyAny>) -> PyResult<Option<u8>> {
    let code = match (object.cast::<PyString>(), object.cast::<PyBytes>()) {
        (Ok(text), _) => model::letter(text.to_string_lossy().as_bytes()),
        (_, Ok(bytes)) => model::letter(bytes.as_bytes()),
        _ => return Ok(None),
    };
    code.map(Some).map_err(errors::argument)
}

/// An array keeps the memory that it was received in.
pub fn to_python<'py>(py: Python<'py>, param: &Param, value: Value) -> PyResult<Bound<'py, PyAny>> {
    if param.is_optional && value.is_none() {
        return Ok(py.None().into_bound(py));
    }
    to_python_as(py, &param.ty, param.is_single(), value)
}

pub fn to_python_as<'py>(
    py: Python<'py>,
    ty: &Type,
    is_single: bool,
    value: Value,
) -> PyResult<Bound<'py, PyAny>> {
    match *ty {
        Type::Number(number) if is_single => arrays::number(py, number, value),
        Type::Number(number) => arrays::adopt(py, number, value),
        Type::String => text::from_strings(py, &value, is_single),
        Type::File => text::from_paths(py, value, is_single),
        Type::Serde => cbor::decode(py, value),
        _ => Err(unsupported()),
    }
}

fn unsupported() -> PyErr {
    errors::argument("this release of Ninf cannot pass that type in Python")
}
