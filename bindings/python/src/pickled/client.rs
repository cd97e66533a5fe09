//! From the pickles that `ninf._sending` makes to a call, and from its results back.
#![allow(unsafe_code)]

use ninf_runtime::model::{Mode, Number};
use ninf_runtime::{Arg, Value};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::{FIRST_SLOT, FORMS, Form, ROUTINES, SLOTS, TARGETS};
use crate::arguments::{Loans, Packed};
use crate::callbacks::Callbacks;
use crate::convert::arrays;
use crate::data::Data;
use crate::{errors, interpreter};

/// A `ninf._sending.Message`.
#[derive(FromPyObject)]
pub struct Message<'py>(
    String,
    usize,
    Bound<'py, PyAny>,
    Bound<'py, PyAny>,
    Vec<Bound<'py, PyAny>>,
    Option<Py<PyAny>>,
);

pub fn pack(message: Message<'_>, is_kept: bool) -> PyResult<(Packed, Loans)> {
    let Message(name, target, function, arguments, slots, callback) = message;
    let form = Form {
        target: TARGETS[target],
        slots: SLOTS
            .into_iter()
            .find(|it| *it >= slots.len())
            .unwrap_or(usize::MAX),
        has_callback: callback.is_some(),
        is_kept,
    };
    let found = FORMS.iter().position(|it| *it == form);
    let at = found.ok_or_else(|| errors::argument(format_args!("{name} cannot be called so")))?;
    let (routine, mut loans) = (ROUTINES[at].shown_as(name), Loans::default());
    let mut args = Vec::with_capacity(routine.method().params.len());
    for object in [&function, &arguments].into_iter().chain(&slots) {
        args.push(if let Ok(bytes) = object.cast::<PyBytes>() {
            Value::from(bytes.as_bytes().to_vec()).into()
        } else if let Ok(data) = object.cast::<Data>() {
            Arg::input(&data.get().pass(Mode::In)?)
        } else {
            let array = arrays::readable(Number::U8, Some(1), object)?;
            loans.read.push(array.clone().unbind());
            // SAFETY: the array is in the loans, which outlive the call.
            unsafe { arrays::lend(Number::U8, &array, false) }
        });
    }
    debug_assert!(args.len() <= FIRST_SLOT + form.slots);
    args.resize_with(routine.method().params.len(), Arg::none);
    let callbacks = callback.map(Callbacks::pickled);
    loans.raised = callbacks.as_ref().map(Callbacks::raised);
    let routine = Some(routine);
    Ok((
        Packed {
            routine,
            args,
            callbacks,
        },
        loans,
    ))
}

/// The object whose pickle and buffers are among `values`.
pub fn unpack(py: Python<'_>, values: Vec<Value>) -> PyResult<Bound<'_, PyAny>> {
    let mut values = values.into_iter().filter(|it| !it.is_none());
    let pickle = PyBytes::new(py, values.next().unwrap_or_default().as_bytes());
    let buffers = values.map(|it| arrays::adopt(py, Number::U8, it));
    let buffers = buffers.collect::<PyResult<Vec<_>>>()?;
    static LOADS: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
    interpreter::call(
        LOADS.import(py, "ninf._pickling", "loads")?,
        (pickle, buffers),
    )
}
