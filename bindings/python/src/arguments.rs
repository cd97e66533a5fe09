//! From what a caller gave to a call's arguments.
#![allow(unsafe_code)]

use ninf_runtime::dynamic::Arguments;
use ninf_runtime::model::{Mode, Param, Type};
use ninf_runtime::{Arg, ErrorKind, Routine};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::callbacks::{Callbacks, Raised};
use crate::convert::{self, arrays};
use crate::data::Data;
use crate::signature::{Given, Signature, is_array, rank};
use crate::{errors, interpreter};

/// A call's arguments. They refer to the arrays in its [`Loans`].
pub struct Packed {
    /// A call of Python code has a routine of its own.
    pub routine: Option<Routine>,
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
    arguments: Arguments<'a, 'static, 'static>,
    loans: Loans,
    callbacks: Option<Callbacks>,
    has_data: bool,
}

pub fn pack(
    py: Python<'_>,
    signature: &Py<Signature>,
    given: &Given<'_>,
) -> PyResult<(Packed, Loans)> {
    let described = signature.get();
    let mut packer = Packer {
        signature,
        arguments: Arguments::new(&described.routine),
        loans: Loans::default(),
        callbacks: None,
        has_data: false,
    };
    for (at, (param, object)) in described.params().iter().zip(given).enumerate() {
        if let Some(object) = object {
            (packer.add(at, param, object)).map_err(|error| described.blame(py, param, error))?;
        }
    }
    let (arguments, callbacks) = (packer.arguments, packer.callbacks);
    let args = match packer.has_data {
        // A size may have to wait for a data handle's shape.
        true => interpreter::wait(py, || arguments.finish())?,
        false => arguments.finish(),
    };
    let args = args.map_err(|error| match error.kind() {
        ErrorKind::Argument => errors::argument(format_args!("{}: {error}", described.routine)),
        _ => errors::raise(error),
    })?;
    let routine = None;
    Ok((
        Packed {
            routine,
            args,
            callbacks,
        },
        packer.loans,
    ))
}

impl Packer<'_> {
    fn add(&mut self, at: usize, param: &Param, object: &Bound<'_, PyAny>) -> PyResult<()> {
        let is_written = param.mode != Mode::In;
        match param.ty {
            Type::Callback(_) => {
                let callbacks = (self.callbacks)
                    .get_or_insert_with(|| Callbacks::new(self.signature.clone_ref(object.py())));
                self.loans.raised = Some(callbacks.add(at, object)?);
            }
            _ if param.is_optional && object.is_none() => {}
            _ if object.is_instance_of::<Data>() => {
                let data = object.cast::<Data>()?;
                let handle = data.get().pass(param.mode)?;
                (self.arguments.put_data(at, handle)).map_err(errors::raise)?;
                self.has_data = true;
                if param.mode.is_returned() {
                    self.loans.kept.push((at, data.clone().unbind()));
                }
            }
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
                // SAFETY: the array goes into the loans, which outlive the call.
                let arg = unsafe { arrays::lend(number, &array, is_written) };
                self.arguments.put(at, arg);
                match is_written {
                    true => self.loans.written.push((at, array.unbind())),
                    false => self.loans.read.push(array.unbind()),
                }
            }
            _ => self.arguments.put(at, convert::to_value(param, object)?),
        }
        Ok(())
    }
}
