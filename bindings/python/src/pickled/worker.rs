//! The [`Service`] of a worker that is a Python interpreter. `ninf._worker` does the unpickling.

use std::path::PathBuf;
use std::sync::Mutex;

use ciborium::Value as Cbor;
use ninf_runtime::model::{Number, Order, Type};
use ninf_runtime::service::{self, Fault, Label, Offered, Served, Service};
use ninf_runtime::{Arg, Error, ErrorKind, Value};
use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::{FIRST_SLOT, FORMS, Form, MARK, ROUTINES, Target};
use crate::convert::{self, arrays};
use crate::{errors, interpreter, lock};

/// A function's pickle has its key in front, and is passed on only if the worker lacks that.
const KEY: usize = 17;

struct Interpreter {
    /// A `ninf._worker.Worker`, with its method `run` and its dict of functions.
    worker: Py<PyAny>,
    run: Py<PyAny>,
    functions: Py<PyDict>,
}

/// Serves calls, and ends the process when the client closes this worker.
#[pyfunction]
pub fn serve(worker: Bound<'_, PyAny>) -> PyResult<()> {
    let py = worker.py();
    let interpreter = Interpreter {
        run: worker.getattr("run")?.unbind(),
        functions: worker.getattr("functions")?.cast_into()?.unbind(),
        worker: worker.unbind(),
    };
    // The worker's handler of the signal decides whether that interrupts the call.
    service::on_cancel(|| {
        use rustix::process::{Signal, getpid, kill_process};
        let _ = kill_process(getpid(), Signal::INT);
    });
    py.detach(|| service::serve_if_asked(super::interface(), &ROUTINES, |_| interpreter));
    Ok(())
}

/// Whether the call that this worker is running has been cancelled or has timed out.
#[pyfunction]
pub fn is_cancelled() -> bool {
    ninf_runtime::is_cancelled()
}

#[pyfunction]
pub fn brought_path(path: PathBuf) -> PathBuf {
    service::brought_path(&path)
}

/// Asks the client, through the callback at this position among the running call's parameters.
#[pyfunction]
pub fn call_back<'py>(
    py: Python<'py>,
    position: usize,
    question: &[u8],
) -> PyResult<Bound<'py, PyBytes>> {
    let args = vec![Value::from(question.to_vec()).into(), Arg::none()];
    let values = py.detach(|| service::call_back(position, args));
    Ok(PyBytes::new(
        py,
        values.map_err(errors::raise)?[1].as_bytes(),
    ))
}

/// Lends the memory of a call's array to NumPy, for as long as anything refers to it.
#[pyclass(frozen, module = "ninf._native")]
struct Block {
    value: Mutex<Value>,
    #[pyo3(get, name = "__array_interface__")]
    interface: Py<PyDict>,
}

impl Block {
    fn new(py: Python<'_>, number: Number, mut value: Value) -> PyResult<Bound<'_, Self>> {
        let (interface, shape) = (PyDict::new(py), value.shape().to_vec());
        interface.set_item("version", 3)?;
        interface.set_item("typestr", arrays::dtype(py, number)?.getattr("str")?)?;
        if value.order() == Order::ColumnMajor {
            let stride = |at| shape[..at].iter().product::<usize>() * number.size();
            let strides = pyo3::types::PyTuple::new(py, (0..shape.len()).map(stride))?;
            interface.set_item("strides", strides)?;
        }
        interface.set_item("shape", pyo3::types::PyTuple::new(py, shape)?)?;
        // An array's memory stays where it is when its value is moved.
        interface.set_item("data", (value.bytes_mut().as_mut_ptr() as usize, false))?;
        let (value, interface) = (value.into(), interface.unbind());
        Bound::new(py, Self { value, interface })
    }
}

type Lent<'py> = Vec<(usize, Bound<'py, Block>)>;

/// What a slot holds: a buffer, or the data of a handle.
fn open_slot<'py>(
    py: Python<'py>,
    at: usize,
    value: Value,
    lent: &mut Lent<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let ty = match value.number() {
        Some(number) if !value.shape().is_empty() => {
            let block = Block::new(py, number, value)?;
            lent.push((at, block.clone()));
            return py.import("numpy")?.call_method1("asarray", (block,));
        }
        Some(number) => Type::Number(number),
        None => value.ty().unwrap_or(Type::Serde),
    };
    let is_single = !value.as_byte_strings().is_ok_and(|it| it.len() != 1);
    convert::to_python_as(py, &ty, is_single, value)
}

/// A result that stays on the worker: numbers that any routine can read, or else a pickle.
fn kept(result: &Bound<'_, PyAny>) -> PyResult<Value> {
    match result.cast::<PyBytes>() {
        Ok(pickle) => Value::from_serde(Cbor::Bytes([MARK, pickle.as_bytes()].concat()))
            .map_err(errors::raise),
        Err(_) => {
            let array = result.cast::<PyUntypedArray>()?;
            let number = arrays::element(&array.dtype())?;
            arrays::copy(number, &arrays::readable(number, None, array)?)
        }
    }
}

impl Interpreter {
    fn call(
        &self,
        py: Python<'_>,
        form: Form,
        is_pooled: bool,
        values: &mut [Value],
    ) -> PyResult<()> {
        let (mut slots, mut lent) = (Vec::new(), Lent::new());
        let first_result = FIRST_SLOT + form.slots;
        for (at, slot) in values[..first_result]
            .iter_mut()
            .enumerate()
            .skip(FIRST_SLOT)
        {
            if !slot.is_none() {
                slots.push(open_slot(py, at, std::mem::take(slot), &mut lent)?);
            }
        }
        let function = values[0].as_bytes();
        let (key, pickle) = match form.target {
            Target::Method => (function, &[][..]),
            _ => function.split_at(KEY.min(function.len())),
        };
        let key = PyBytes::new(py, key);
        let pickle = (!self.functions.bind(py).contains(&key)?).then(|| PyBytes::new(py, pickle));
        let callback = form.has_callback.then_some(values.len() - 1);
        let arguments = PyBytes::new(py, values[1].as_bytes());
        let args = (
            key,
            pickle,
            arguments,
            slots,
            callback,
            form.is_kept,
            is_pooled,
        );
        let returned = interpreter::call(self.run.bind(py), args)?;
        if form.is_kept {
            values[first_result] = kept(&returned)?;
        } else if let Ok(pickle) = returned.cast::<PyBytes>() {
            values[first_result] = pickle.as_bytes().to_vec().into();
        } else {
            for (place, part) in values[first_result..].iter_mut().zip(returned.try_iter()?) {
                *place = match part?.cast_into::<PyBytes>() {
                    Ok(pickle) => pickle.as_bytes().to_vec().into(),
                    Err(other) => arrays::copy(Number::U8, &other.into_inner().cast_into()?)?,
                };
            }
        }
        drop(returned);
        // Memory that Python has let go of is used again, which saves the next call its page faults.
        for (at, block) in lent {
            #[allow(unsafe_code)]
            // SAFETY: the GIL is held, and the object is alive.
            if unsafe { pyo3::ffi::Py_REFCNT(block.as_ptr()) } == 1 {
                values[at] = std::mem::take(&mut lock(&block.get().value));
            }
        }
        Ok(())
    }

    fn checkpoint(&self, py: Python<'_>, is_save: bool, state: &mut Value) -> PyResult<()> {
        let worker = self.worker.bind(py);
        match is_save {
            true => {
                *state = worker
                    .call_method0("save")?
                    .extract::<&[u8]>()?
                    .to_vec()
                    .into()
            }
            false => drop(worker.call_method1("restore", (PyBytes::new(py, state.as_bytes()),))?),
        }
        Ok(())
    }

    fn fault(&self, py: Python<'_>, error: PyErr) -> Fault {
        let described = self
            .worker
            .call_method1(py, "describe", (error.into_value(py),));
        match described.and_then(|it| it.extract::<(String, Vec<u8>)>(py)) {
            Ok((text, pickle)) => Fault::raised(&text, &[MARK, &pickle].concat()),
            Err(error) => Error::new(ErrorKind::Panicked, error.to_string()).into(),
        }
    }
}

impl Service for Interpreter {
    type Admission = (usize, bool);

    fn admit(
        &mut self,
        method: &Offered,
        label: Option<Label>,
    ) -> ninf_runtime::Result<(usize, bool)> {
        Ok((method.index, label.is_some()))
    }

    fn run(&mut self, (index, is_pooled): (usize, bool), values: &mut [Value]) -> Served {
        Python::attach(|py| {
            let done = match FORMS.get(index) {
                Some(form) => self.call(py, *form, is_pooled, values),
                None => self.checkpoint(py, index == FORMS.len(), &mut values[0]),
            };
            done.map_err(|error| self.fault(py, error))
        })
    }

    fn close(self) {
        Python::attach(|py| {
            if let Err(error) = self.worker.call_method0(py, "close") {
                error.display(py);
            }
        });
    }
}
