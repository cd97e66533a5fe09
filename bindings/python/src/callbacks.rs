//! Python callables that a routine calls back.

use std::sync::{Arc, Mutex};

use ninf_runtime::dynamic::takes_value;
use ninf_runtime::model::{Mode, Param, Type};
use ninf_runtime::{Error, ErrorKind, Value};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};

use crate::signature::{Signature, is_array, is_result};
use crate::{convert, errors, interpreter, lock};

/// The first exception of a call's callbacks, kept for its caller.
pub type Raised = Arc<Mutex<Option<PyErr>>>;

pub struct Callbacks {
    /// A call of Python code has none: its one callable takes a pickle and gives another.
    signature: Option<Py<Signature>>,
    /// By parameter.
    callables: Vec<(usize, Py<PyAny>)>,
    raised: Raised,
}

impl Callbacks {
    pub fn new(signature: Py<Signature>) -> Self {
        Self {
            signature: Some(signature),
            callables: Vec::new(),
            raised: Raised::default(),
        }
    }

    pub fn pickled(callable: Py<PyAny>) -> Self {
        Self {
            signature: None,
            callables: vec![(0, callable)],
            raised: Raised::default(),
        }
    }

    pub fn raised(&self) -> Raised {
        self.raised.clone()
    }

    pub fn add(&mut self, at: usize, callable: &Bound<'_, PyAny>) -> PyResult<Raised> {
        if !callable.is_callable() {
            return Err(errors::mismatch("a callable", callable));
        }
        self.callables.push((at, callable.clone().unbind()));
        Ok(self.raised.clone())
    }

    /// Takes the GIL, on whichever thread this is.
    pub fn run(&self, position: usize, values: &mut [Value]) -> ninf_runtime::Result<()> {
        let run = |py: Python<'_>| {
            self.call(py, position, values).map_err(|error| {
                let text = error.to_string();
                interpreter::break_off_for(py, &error);
                // A later exception is dropped outside the lock, since that can run Python code.
                let mut raised = lock(&self.raised);
                let _later = if raised.is_some() {
                    Some(error)
                } else {
                    raised.replace(error)
                };
                drop(raised);
                text
            })
        };
        let ran = Python::try_attach(run).unwrap_or_else(|| Err("Python is exiting".to_owned()));
        ran.map_err(|why| Error::new(ErrorKind::Callback, why))
    }

    fn call(&self, py: Python<'_>, position: usize, values: &mut [Value]) -> PyResult<()> {
        let Some(signature) = &self.signature else {
            let question = PyBytes::new(py, values[0].as_bytes());
            let answer = interpreter::call(self.callables[0].1.bind(py), (question,))?;
            values[1] = answer.extract::<&[u8]>()?.to_vec().into();
            return Ok(());
        };
        let (signature, found) = (
            signature.get(),
            self.callables.iter().find(|it| it.0 == position),
        );
        let callback = &signature.params()[position];
        let (Type::Callback(params), Some((_, callable))) = (&callback.ty, found) else {
            return Err(errors::argument(
                "the routine called a parameter that is no callback",
            ));
        };
        let (mut args, mut in_place) = (Vec::with_capacity(params.len()), Vec::new());
        for (at, param) in params.iter().enumerate().filter(|(_, it)| takes_value(it)) {
            let arg = convert::to_python(py, param, std::mem::take(&mut values[at]))?;
            if param.mode != Mode::In && (is_array(param) || param.ty == Type::File) {
                in_place.push((at, arg.clone()));
            }
            args.push(arg);
        }
        let returned = interpreter::call(callable.bind(py), PyTuple::new(py, args)?)?;
        let blame = |error| signature.blame(py, callback, error);
        for (at, object) in results(params, returned)
            .map_err(blame)?
            .into_iter()
            .chain(in_place)
        {
            // Copied, since the callable may keep the array and change it later.
            let converted = convert::to_value(&params[at], &object);
            let place = format_args!("its result `{}`", params[at].name);
            values[at] = converted.map_err(|error| blame(errors::blame(py, place, error)))?;
        }
        Ok(())
    }
}

/// Each of a callback's results, with its position among the `params`.
fn results<'py>(
    params: &[Param],
    returned: Bound<'py, PyAny>,
) -> PyResult<Vec<(usize, Bound<'py, PyAny>)>> {
    let wanted: Vec<_> = (0..params.len())
        .filter(|&at| is_result(&params[at]))
        .collect();
    let is_sequence = returned.is_instance_of::<PyTuple>() || returned.is_instance_of::<PyList>();
    match wanted[..] {
        [] => Ok(Vec::new()),
        [only] => Ok(vec![(only, returned)]),
        _ if is_sequence && returned.len()? == wanted.len() => {
            (wanted.iter().zip(returned.try_iter()?))
                .map(|(&at, item)| Ok((at, item?)))
                .collect()
        }
        _ => {
            let names: Vec<_> = wanted.iter().map(|&at| params[at].name.as_str()).collect();
            Err(errors::argument(format_args!(
                "it must return the tuple ({})",
                names.join(", ")
            )))
        }
    }
}
