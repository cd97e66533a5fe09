//! Strings and paths, alone or in lists. `None` is NULL.

use std::path::PathBuf;

use ninf_runtime::Value;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};

use crate::errors;

/// Bytes that are not UTF-8 survive a round trip.
const CODEC: (&str, &str) = ("utf-8", "surrogateescape");

pub fn strings(object: &Bound<'_, PyAny>, is_single: bool) -> PyResult<Value> {
    let texts = each(object, is_single, |text| {
        let bytes = match text.is_instance_of::<PyString>() {
            true => text.call_method1("encode", CODEC)?,
            false => text.clone(),
        };
        let bytes = (bytes.cast::<PyBytes>()).map_err(|_| errors::mismatch("a string", text))?;
        Ok(bytes.as_bytes().to_vec())
    })?;
    Ok(Value::from_byte_strings(texts))
}

pub fn paths(object: &Bound<'_, PyAny>, is_single: bool) -> PyResult<Value> {
    let paths = each(object, is_single, |path| {
        (path.extract::<PathBuf>()).map_err(|_| errors::mismatch("a path", path))
    })?;
    Ok(paths.into())
}

fn each<T>(
    object: &Bound<'_, PyAny>,
    is_single: bool,
    convert: impl Fn(&Bound<'_, PyAny>) -> PyResult<T>,
) -> PyResult<Vec<Option<T>>> {
    let one = |item: &Bound<'_, PyAny>| (!item.is_none()).then(|| convert(item)).transpose();
    if is_single {
        return Ok(vec![one(object)?]);
    }
    // A string is a sequence too, and an iterator may never end.
    let is_text = object.is_instance_of::<PyString>() || object.is_instance_of::<PyBytes>();
    if is_text || object.len().is_err() {
        return Err(errors::mismatch("a list", object));
    }
    object.try_iter()?.map(|item| one(&item?)).collect()
}

pub fn from_strings<'py>(
    py: Python<'py>,
    value: &Value,
    is_single: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let decode = |bytes: &Vec<u8>| PyBytes::new(py, bytes).call_method1("decode", CODEC);
    let texts = value.as_byte_strings().map_err(errors::raise)?.iter();
    let texts = texts.map(|text| text.as_ref().map(decode).transpose());
    alone_or_all(
        PyList::new(py, texts.collect::<PyResult<Vec<_>>>()?)?,
        is_single,
    )
}

pub fn from_paths(py: Python<'_>, value: Value, is_single: bool) -> PyResult<Bound<'_, PyAny>> {
    let paths: Vec<Option<PathBuf>> = value.get().map_err(errors::raise)?;
    alone_or_all(PyList::new(py, paths)?, is_single)
}

fn alone_or_all(list: Bound<'_, PyList>, is_single: bool) -> PyResult<Bound<'_, PyAny>> {
    match is_single {
        true => list.get_item(0),
        false => Ok(list.into_any()),
    }
}
