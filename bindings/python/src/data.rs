//! The base class of `ninf.DataHandle`.
//!
//! A handle's own lock may be held while a pool closes, so it is taken only without the GIL.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ninf_runtime::model::{Mode, Type};
use ninf_runtime::{DataHandle, DataMode, Result, Traffic, Value};
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::convert::{self, arrays};
use crate::errors;
use crate::interpreter::{self, Held};
use crate::site::{self, Site};

const MODES: [(&str, DataMode); 3] = [
    ("volatile", DataMode::Volatile),
    ("sticky", DataMode::Sticky),
    ("persistent", DataMode::Persistent),
];

#[pyclass(frozen, subclass, module = "ninf._native")]
pub struct Data {
    handle: Held<Alias>,
    /// It is from a parameter such as `*x`, whose one element is not an array in Python.
    is_single: AtomicBool,
}

/// Its clones are the same handle.
struct Alias(DataHandle<Value>);

impl Clone for Alias {
    fn clone(&self) -> Self {
        Self(self.0.alias())
    }
}

/// The fields of `ninf.Traffic`.
pub type Moved = (u64, u64, u64, u64);

pub fn moved(it: Traffic) -> Moved {
    (it.sent, it.fetched, it.copied, it.shared)
}

impl Data {
    pub fn of(handle: DataHandle<Value>, is_single: bool) -> Self {
        Self {
            handle: Held::new(Alias(handle)),
            is_single: is_single.into(),
        }
    }

    pub fn make(
        py: Python<'_>,
        make: impl FnOnce() -> Result<DataHandle<Value>> + Send,
    ) -> PyResult<Self> {
        let handle = interpreter::wait(py, make)?.map_err(errors::raise)?;
        Ok(Self::of(handle, false))
    }

    fn alias(&self) -> PyResult<DataHandle<Value>> {
        Ok(self.handle.get("data handle")?.0)
    }

    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(DataHandle<Value>) -> Result<T> + Send,
    ) -> PyResult<T> {
        let handle = self.alias()?;
        interpreter::wait(py, || work(handle))?.map_err(errors::raise)
    }

    /// The handle, as the argument for a parameter with this mode.
    pub fn pass(&self, mode: Mode) -> PyResult<DataHandle<Value>> {
        self.is_single.fetch_and(mode.is_sent(), Relaxed);
        self.alias()
    }

    fn is_one_value(&self, shape: &[usize]) -> bool {
        shape.is_empty() || (shape == [1] && self.is_single.load(Relaxed))
    }
}

#[pymethods]
impl Data {
    /// Takes over from `source`, so that a subclass can be made of it.
    #[new]
    fn new(source: &Self) -> PyResult<Self> {
        Ok(Self::of(source.alias()?, source.is_single.load(Relaxed)))
    }

    #[staticmethod]
    fn _empty() -> Self {
        Self::of(DataHandle::empty(), false)
    }

    #[staticmethod]
    fn _of_array(array: &Bound<'_, PyAny>, dtype: &Bound<'_, PyArrayDescr>) -> PyResult<Self> {
        let number = arrays::element(dtype)?;
        let blame = |error| errors::blame(array.py(), "a data handle's array", error);
        arrays::hold(
            number,
            &arrays::readable(number, None, array).map_err(blame)?,
        )
    }

    #[staticmethod]
    fn _of_file(
        py: Python<'_>,
        site: Option<&Site>,
        path: PathBuf,
        is_numbers: bool,
        dtype: Option<&Bound<'_, PyArrayDescr>>,
        shape: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let ty = match is_numbers {
            true => dtype.map(arrays::element).transpose()?.map(Type::Number),
            false => Some(Type::File),
        };
        let shape = shape.map(|it| it.extract::<Vec<usize>>()).transpose();
        let shape = shape.map_err(|error| errors::blame(py, "`shape`", error))?;
        let site = site.map(Site::get).transpose()?;
        Self::make(py, move || {
            let handle = match (ty, site) {
                (Some(ty), site) => DataHandle::from_file_as(site.as_ref(), path, &ty)?,
                (None, Some(site)) => {
                    let handle = DataHandle::on_site(&site, path);
                    handle.wait().map(|()| handle)?
                }
                (None, None) => DataHandle::from_file(path)?,
            };
            match shape {
                Some(shape) => handle.with_shape(&shape),
                None => Ok(handle),
            }
        })
    }

    #[staticmethod]
    fn _load(
        py: Python<'_>,
        command: PathBuf,
        path: PathBuf,
        site: Option<&Site>,
    ) -> PyResult<Self> {
        let site = site.map(Site::get).transpose()?;
        let find = |name: &str| site.map_or_else(|| site::client(command)?.site(name), Ok);
        Self::make(py, || DataHandle::load_with(&path, find))
    }

    fn _set_mode(&self, mode: &Bound<'_, PyAny>) -> PyResult<()> {
        let found = MODES.iter().find(|it| mode.eq(it.0).unwrap_or(false));
        let why = || format!("`mode` is {mode:?}; use 'volatile', 'sticky' or 'persistent'");
        let (_, chosen) = found.ok_or_else(|| errors::argument(why()))?;
        self.with(mode.py(), |it| {
            drop(it.with_mode(*chosen));
            Ok(())
        })
    }

    #[getter]
    fn _is_single(&self) -> bool {
        self.is_single.load(Relaxed)
    }

    fn _copy(&self, py: Python<'_>) -> PyResult<Self> {
        let copy = self.with(py, |it| Ok(it.clone()))?;
        Ok(Self::of(copy, self.is_single.load(Relaxed)))
    }

    fn _wait(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, |it| it.wait())
    }

    fn _fetch<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        // From a clone, since another thread may give the handle a new value meanwhile.
        let (value, ty) = self.with(py, |it| {
            let it = it.clone();
            Ok((it.fetch::<Value>()?, it.info().ty))
        })?;
        let is_single = match value.as_byte_strings() {
            Ok(texts) => self.is_one_value(&[texts.len()]),
            Err(_) => self.is_one_value(value.shape()),
        };
        match ty {
            Some(Type::File) | None => {
                Ok(PyBytes::new(py, value.as_slice().map_err(errors::raise)?).into_any())
            }
            Some(ty) => convert::to_python_as(py, &ty, is_single, value),
        }
    }

    fn _fetch_to(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.with(py, |it| it.fetch_to(path))
    }

    fn _store(&self, py: Python<'_>, site: &Site, path: PathBuf) -> PyResult<Self> {
        let site = site.get()?;
        let stored = self.with(py, move |it| it.store(&site, path))?;
        Ok(Self::of(stored, self.is_single.load(Relaxed)))
    }

    fn _save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.with(py, |it| it.save(path))
    }

    /// The fields of `ninf.DataInfo`.
    fn _info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (info, fields) = (self.with(py, |it| Ok(it.info()))?, PyDict::new(py));
        let (kind, dtype) = match info.ty {
            Some(Type::Number(number)) => (Some("numbers"), arrays::dtype(py, number).ok()),
            Some(Type::File) => (Some("file"), None),
            Some(Type::String) => (Some("text"), None),
            Some(_) => (Some("serde"), None),
            None => (None, None),
        };
        let shape = (info.shape).map(|it| if self.is_one_value(&it) { vec![] } else { it });
        fields.set_item("kind", kind)?;
        fields.set_item("dtype", dtype)?;
        fields.set_item("shape", shape)?;
        fields.set_item("nbytes", info.bytes)?;
        fields.set_item(
            "mode",
            MODES.iter().find(|it| it.1 == info.mode).map(|it| it.0),
        )?;
        fields.set_item("done", info.outcome.is_some())?;
        let error = info.outcome.and_then(Result::err);
        fields.set_item("error", error.map(errors::raise))?;
        fields.set_item("copies", info.copies)?;
        fields.set_item("file", info.file)?;
        fields.set_item("traffic", moved(info.traffic))?;
        Ok(fields)
    }

    fn _close(&self, py: Python<'_>) {
        interpreter::finish(py, || drop(self.handle.take()));
    }
}
