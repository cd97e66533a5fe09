//! The settings of calls and sites, read from the attributes of Python objects.

use std::convert::Infallible;
use std::time::Duration;

use ninf_runtime::embed::{parse_duration, parse_size};
use ninf_runtime::{Call, Needs, Routine, Value};
use pyo3::prelude::*;

use crate::arguments::Packed;
use crate::errors;

/// A number of seconds, a `timedelta` or a text such as `"2h"`. Infinity is never.
#[derive(Clone, Copy)]
pub struct Seconds(pub Duration);

impl FromPyObject<'_, '_> for Seconds {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let duration = match object.extract::<f64>() {
            Ok(seconds) if seconds >= 0.0 => {
                Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
            }
            _ => (object.extract().ok())
                .or_else(|| parse_duration(&object.extract::<String>().ok()?)),
        };
        let why = || {
            format!(
                "expected seconds, 0 or more, a timedelta or a text such as \"2h\", but got {:?}",
                *object
            )
        };
        duration.map(Self).ok_or_else(|| errors::argument(why()))
    }
}

/// A number of bytes, or a text such as `"4G"`.
pub struct Bytes(pub u64);

impl FromPyObject<'_, '_> for Bytes {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let bytes =
            (object.extract().ok()).or_else(|| parse_size(&object.extract::<String>().ok()?));
        let why = || {
            format!(
                "expected bytes or a text such as \"4G\", but got {:?}",
                *object
            )
        };
        bytes.map(Self).ok_or_else(|| errors::argument(why()))
    }
}

/// The attribute `name`, with an error that names it.
pub fn read<'py, T: FromPyObjectOwned<'py>>(
    options: &Bound<'py, PyAny>,
    name: &str,
) -> PyResult<T> {
    let blame =
        |error: T::Error| errors::blame(options.py(), format_args!("`{name}`"), error.into());
    options.getattr(name)?.extract().map_err(blame)
}

/// Applies each attribute that is not `None` with the builder method of the same name.
macro_rules! apply {
    ($built:ident, $options:expr, $($name:ident: $ty:ty $(=> .$field:tt)?),*) => {$(
        if let Some(value) = $crate::options::read::<Option<$ty>>($options, stringify!($name))? {
            $built = $built.$name(value$(.$field)?);
        }
    )*};
}
pub(crate) use apply;

/// `ninf.Timeouts`.
#[derive(Clone, Copy)]
pub struct Timeouts(pub ninf_runtime::Timeouts);

impl FromPyObject<'_, '_> for Timeouts {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if !object.hasattr("reconnect")? {
            return Err(errors::mismatch("a `ninf.Timeouts`", &object));
        }
        let mut limits = ninf_runtime::Timeouts::new();
        apply!(limits, &object, start: Seconds => .0, execution: Seconds => .0, heartbeat: Seconds => .0,
            transfer: Seconds => .0, grace: Seconds => .0, stop: Seconds => .0, reconnect: Seconds => .0,
            keep_worker: bool);
        Ok(Self(limits))
    }
}

#[derive(Clone)]
pub struct CallOptions {
    timeout: Option<Seconds>,
    timeouts: Option<Timeouts>,
    repeatable: bool,
    pub on_every_worker: bool,
    cost: Option<f64>,
    needs: Needs,
}

/// The runtime's closure for a call's callbacks.
pub type Answer = Box<dyn FnMut(usize, &mut [Value]) -> ninf_runtime::Result<()> + Send>;
pub type DynamicCall = Call<'static, 'static, Vec<Value>, Infallible, Answer>;

impl CallOptions {
    pub fn new(options: &Bound<'_, PyAny>) -> PyResult<Self> {
        let tags: Vec<String> = read(options, "tags")?;
        let mut needs = tags.into_iter().fold(Needs::new(), Needs::tag);
        apply!(needs, options, cores: u32, memory: Bytes => .0, load: f64);
        Ok(Self {
            timeout: read(options, "timeout")?,
            timeouts: read(options, "timeouts")?,
            repeatable: read(options, "repeatable")?,
            on_every_worker: read(options, "on_every_worker")?,
            cost: read(options, "cost")?,
            needs,
        })
    }

    pub fn call(
        &self,
        routine: &Routine,
        handle: &ninf_runtime::Handle,
        packed: Packed,
    ) -> DynamicCall {
        let answer: Answer = match packed.callbacks {
            Some(callbacks) => Box::new(move |position, values| callbacks.run(position, values)),
            None => Box::new(|_, _| Ok(())),
        };
        let routine = packed.routine.as_ref().unwrap_or(routine);
        let mut call = routine.remote_with(handle, packed.args, answer);
        if packed.routine.is_some() {
            call = ninf_runtime::embed::lending(call);
        }
        if let Some(Seconds(limit)) = self.timeout {
            call = call.timeout(limit);
        }
        if let Some(Timeouts(limits)) = self.timeouts {
            call = call.with_timeouts(limits);
        }
        if let Some(cost) = self.cost {
            call = call.cost(cost);
        }
        if self.repeatable {
            call = call.repeatable();
        }
        if self.on_every_worker {
            call = call.on_every_worker();
        }
        if self.needs != Needs::new() {
            call = call.requiring(self.needs.clone());
        }
        call
    }
}
