//! From calls' results to a response's body.

use std::io::{self, Write};

use hyper::StatusCode;
use hyper::header::{ACCEPT, HeaderMap};
use ninf_runtime::dynamic::npy;
use ninf_runtime::{Routine, Value};
use serde_json::Value as Json;

use super::arguments::{FILE, Size};
use super::limits::{ARRAY_BYTES, BYTES, JSON_ELEMENTS, Share};
use crate::call::arguments::can_save;
use crate::call::results::{as_saved, write_value};
use crate::http::reply::{Failure, JSON, Reply, WITH_NPY};

/// Writes results in the form that the request accepts.
pub struct Writer {
    pub text: Vec<u8>,
    /// `None` if arrays are written as JSON.
    arrays: Option<Vec<Value>>,
}

impl Writer {
    pub fn new(headers: &HeaderMap) -> Self {
        let mut accepted = headers.get_all(ACCEPT).iter().flat_map(|it| it.to_str());
        Self {
            text: Vec::new(),
            arrays: accepted.any(|it| it.contains(WITH_NPY)).then(Vec::new),
        }
    }

    /// Takes room for results of this size, before they are computed.
    pub fn reserve(&self, size: Size) -> Result<Share, Failure> {
        if self.arrays.is_none() && size.elements > JSON_ELEMENTS && size.bytes <= ARRAY_BYTES {
            return Err(Failure::too_large(format_args!(
                "the results have over {JSON_ELEMENTS} elements, which is too many for JSON; \
                 accept {WITH_NPY}"
            )));
        }
        reserve(size)
    }

    /// Adds the object with a call's OUT and INOUT values. After an error, nothing has been added.
    pub fn add(
        &mut self,
        (routine, scalars): (&Routine, &[Option<i64>]),
        values: Vec<Value>,
    ) -> Result<(), Failure> {
        let before = (self.text.len(), self.arrays.as_ref().map_or(0, Vec::len));
        self.try_add(routine, scalars, values).map_err(|error| {
            self.text.truncate(before.0);
            self.arrays.iter_mut().for_each(|it| it.truncate(before.1));
            unwritable(error)
        })
    }

    fn try_add(
        &mut self,
        routine: &Routine,
        scalars: &[Option<i64>],
        values: Vec<Value>,
    ) -> io::Result<()> {
        let (out, all) = (&mut self.text, routine.method().params.iter().zip(values));
        out.push(b'{');
        for (at, (param, value)) in all.filter(|it| it.0.mode.is_returned()).enumerate() {
            let comma = if at == 0 { "" } else { ", " };
            write!(out, "{comma}{}: ", Json::from(&*param.name))?;
            match &mut self.arrays {
                Some(arrays) if can_save(param) && !value.is_none() => {
                    write!(out, "{{\"{FILE}\": {}}}", arrays.len())?;
                    arrays.push(as_saved(param, &value).unwrap_or(value));
                }
                _ => write_value(out, param, value, scalars)?,
            }
        }
        out.write_all(b"}")
    }

    pub fn finish(mut self) -> Result<Reply, Failure> {
        self.text.push(b'\n');
        let Some(arrays) = self.arrays else {
            return Ok(Reply::new(JSON, self.text));
        };
        const HEADER: usize = 256;
        (self.text).reserve(arrays.iter().map(|it| HEADER + it.as_bytes().len()).sum());
        (arrays
            .into_iter()
            .try_for_each(|it| npy::write(&mut self.text, &it)))
        .map_err(unwritable)?;
        Ok(Reply::new(WITH_NPY, self.text))
    }
}

pub fn reserve(size: Size) -> Result<Share, Failure> {
    match size.bytes > ARRAY_BYTES {
        true => Err(Failure::too_large(format_args!(
            "the results and work arrays would take over {} GiB; check the sizes",
            ARRAY_BYTES >> 30
        ))),
        false => BYTES.take(size.bytes + size.converted),
    }
}

fn unwritable(error: io::Error) -> Failure {
    let why = format_args!("a result cannot be written: {error}");
    Failure::new(StatusCode::UNPROCESSABLE_ENTITY, "Result", why)
}
