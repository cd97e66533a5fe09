//! From what a caller gave to a call's arguments.
#![allow(unsafe_code)]

use ninf_runtime::__private::hosted;
use ninf_runtime::model::{Mode, Param, Shape, Type};
use ninf_runtime::{Arg, Value};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::callbacks::{Callbacks, Raised};
use crate::convert::{self, arrays};
use crate::data::Data;
use crate::errors;
use crate::signature::{Given, Signature, is_array, rank};

/// A call's arguments. They refer to the arrays in its [`Loans`].
pub struct Packed {
    pub args: Vec<Arg<'static, 'static>>,
    pub callbacks: Option<Callbacks>,
}

/// What must outlive a call: drop it only once the call has ended or been dropped.
#[derive(Default)]
pub struct Loans {
    /// These are needed only until the call has been made or submitted.
    pub read: Vec<Py<PyUntypedArray>>,
    /// By parameter.
    pub written: Vec<(usize, Py<PyUntypedArray>)>,
    /// The data handles that it writes to, by parameter.
    pub kept: Vec<(usize, Py<Data>)>,
    pub raised: Option<Raised>,
}

struct Packer<'a> {
    signature: &'a Py<Signature>,
    loans: Loans,
    callbacks: Option<Callbacks>,
    /// These two are empty unless a size must be inferred.
    shapes: Vec<Option<Vec<usize>>>,
    scalars: Vec<Option<i64>>,
    /// The data handles whose shapes are not known yet, by parameter.
    shapeless: Vec<(usize, Py<Data>)>,
}

pub fn pack(
    py: Python<'_>,
    signature: &Py<Signature>,
    given: &Given<'_>,
) -> PyResult<(Packed, Loans)> {
    let (described, params) = (signature.get(), signature.get().params());
    let is_missing = |at: &usize| given[*at].is_none() && params[*at].can_size();
    let missing = || (0..params.len()).filter(is_missing);
    let noted = missing().next().map_or(0, |_| params.len());
    let mut packer = Packer {
        signature,
        loans: Loans::default(),
        callbacks: None,
        shapes: vec![None; noted],
        scalars: vec![None; noted],
        shapeless: Vec::new(),
    };
    let mut args = Vec::with_capacity(params.len());
    for (at, (param, object)) in params.iter().zip(given).enumerate() {
        let arg = object.as_ref().map(|object| packer.add(at, param, object));
        args.push(
            (arg.unwrap_or_else(|| Ok(Arg::none())))
                .map_err(|error| described.blame(py, param, error))?,
        );
    }
    if noted > 0 {
        packer.infer_sizes()?;
        // Waiting holds up the caller, so it comes last.
        for (at, data) in std::mem::take(&mut packer.shapeless) {
            if missing().any(|size| packer.scalars[size].is_none() && names(&params[at], size)) {
                packer.shapes[at] = data.get().await_shape(py)?;
                packer.infer_sizes()?;
            }
        }
        let scalars = &packer.scalars;
        for at in missing() {
            let why = || {
                errors::argument("it does not follow from the arrays' shapes, so give it by name")
            };
            args[at] =
                Value::from(scalars[at].ok_or_else(|| described.blame(py, &params[at], why()))?)
                    .into();
        }
    }
    let Packer {
        loans, callbacks, ..
    } = packer;
    Ok((Packed { args, callbacks }, loans))
}

/// Whether the array's size depends on the parameter at `size`.
fn names(array: &Param, size: usize) -> bool {
    let mut is_named = false;
    if let Shape::Array(dims) = &array.shape {
        (dims.iter()).for_each(|dim| dim.size.for_each_param(&mut |at| is_named |= at == size));
    }
    is_named
}

impl Packer<'_> {
    fn infer_sizes(&mut self) -> PyResult<()> {
        let routine = &self.signature.get().routine;
        let shapes: Vec<_> = self.shapes.iter().map(Option::as_deref).collect();
        (routine.method().infer_sizes(&shapes, &mut self.scalars))
            .map_err(|error| errors::argument(format_args!("{routine}: {error}")))
    }

    fn add_data(
        &mut self,
        at: usize,
        param: &Param,
        data: &Bound<'_, Data>,
    ) -> PyResult<Arg<'static, 'static>> {
        if param.can_size() {
            hosted::refuse_size(self.signature.get().routine.method(), at)
                .map_err(errors::raise)?;
        }
        if param.mode.is_sent() && !self.shapes.is_empty() {
            match param.ty {
                Type::File => self.note_shape(at, &[1]),
                Type::Number(_) => match data.get().shape(data.py())? {
                    Some(shape) => self.note_shape(at, &shape),
                    None => self.shapeless.push((at, data.clone().unbind())),
                },
                _ => {}
            }
        }
        if param.mode.is_returned() {
            self.loans.kept.push((at, data.clone().unbind()));
        }
        data.get().pass(param.mode)
    }

    fn add(
        &mut self,
        at: usize,
        param: &Param,
        object: &Bound<'_, PyAny>,
    ) -> PyResult<Arg<'static, 'static>> {
        let is_written = param.mode != Mode::In;
        match param.ty {
            Type::Callback(_) => {
                let callbacks = (self.callbacks)
                    .get_or_insert_with(|| Callbacks::new(self.signature.clone_ref(object.py())));
                self.loans.raised = Some(callbacks.add(at, object)?);
                Ok(Arg::none())
            }
            _ if object.is_instance_of::<Data>() => self.add_data(at, param, object.cast()?),
            Type::Number(number)
                if is_array(param) || (is_written && object.is_instance_of::<PyUntypedArray>()) =>
            {
                // This advice comes first, since no array of another rank would help.
                let given = object.cast::<PyUntypedArray>().ok().map(|it| it.ndim());
                let outer = self.signature.get().params();
                (param.check_order(given.max(rank(param)), outer)).map_err(errors::argument)?;
                let array = match is_written {
                    true => arrays::writable(number, rank(param), object)?,
                    false => arrays::readable(number, rank(param), object)?,
                };
                self.note_shape(at, array.shape());
                // SAFETY: the array goes into the loans, which outlive the call.
                let arg = unsafe { arrays::lend(number, &array, is_written) };
                match is_written {
                    true => self.loans.written.push((at, array.unbind())),
                    false => self.loans.read.push(array.unbind()),
                }
                Ok(arg)
            }
            _ => {
                let (value, length) = convert::to_value(param, object)?;
                length
                    .into_iter()
                    .for_each(|length| self.note_shape(at, &[length]));
                if let (Type::Number(number), Some(scalar)) = (&param.ty, self.scalars.get_mut(at))
                {
                    *scalar = arrays::size(*number, &value);
                }
                Ok(value.into())
            }
        }
    }

    fn note_shape(&mut self, at: usize, shape: &[usize]) {
        if let Some(slot) = self.shapes.get_mut(at) {
            *slot = Some(shape.to_vec());
        }
    }
}
