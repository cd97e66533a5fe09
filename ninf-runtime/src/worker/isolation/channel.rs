//! The messages between a worker and the process of its task: callbacks, and then the results.

use std::io::{self, Read, Write};

use ninf_model::{Number, Order, Param, Type};
use serde::{Deserialize, Serialize};

use crate::data::{Repr, Scalar, Texts};
use crate::store::request;
use crate::wire::Status;
use crate::worker::native::{from_texts, take_texts};
use crate::{Error, ErrorKind, Result, Value};

/// In the channel, each message is followed by the bytes of its numbers.
#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Callback(usize, Vec<Form>),
    Returned(Vec<Form>),
    /// The number is the tag of a [`Status`].
    Failed(u64, String),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Form {
    /// The other end keeps the value that it has.
    Unchanged,
    Scalar(Number),
    Array(Number, Vec<usize>, Order),
    Texts(Texts),
}

impl Message {
    pub fn failure(error: &Error) -> Self {
        Self::Failed(Status::Failed(error.kind()).tag(), error.to_string())
    }

    pub fn error(tag: u64, text: String) -> Error {
        match Status::from_tag(tag) {
            Ok(Status::Failed(kind)) => Error::new(kind, text),
            _ => Error::argument(text),
        }
    }

    /// Sends a message with the values whose parameters `is_sent` accepts, taking their strings.
    pub fn send(
        to: &mut impl Write,
        kind: impl FnOnce(Vec<Form>) -> Self,
        (params, values): (&[Param], &mut [Value]),
        is_sent: fn(&Param) -> bool,
    ) -> io::Result<()> {
        let form = |(param, value): (&Param, &mut Value)| match &value.0 {
            _ if !is_sent(param) => Form::Unchanged,
            Repr::Scalar(scalar) => Form::Scalar(scalar.number),
            Repr::Array { number, .. } => Form::Array(*number, value.shape().into(), value.order()),
            // The two ends have different working directories.
            Repr::Files(paths) => {
                let absolute = |path: &Option<_>| {
                    let path: &std::path::PathBuf = path.as_ref()?;
                    let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
                    Some(path.into_os_string().into_encoded_bytes())
                };
                Form::Texts(paths.iter().map(absolute).collect())
            }
            _ => take_texts(value).map_or(Form::Unchanged, Form::Texts),
        };
        let head = request::encode(&kind(params.iter().zip(&mut *values).map(form).collect()));
        let mut to = io::BufWriter::new(to);
        to.write_all(&head.len().to_le_bytes())?;
        to.write_all(&head)?;
        for (_, value) in params.iter().zip(values).filter(|it| is_sent(it.0)) {
            to.write_all(value.bytes_mut())?;
        }
        to.flush()
    }

    pub fn receive(from: &mut impl Read) -> io::Result<Self> {
        let (mut length, mut head) = ([0; 8], Vec::new());
        from.read_exact(&mut length)?;
        from.take(u64::from_le_bytes(length))
            .read_to_end(&mut head)?;
        Ok(request::decode(&head).map_err(io::Error::other)?.0)
    }
}

/// Reads the values that follow a message. Arrays of the same shape are filled in place.
pub(super) fn read_values(
    from: &mut impl Read,
    forms: Vec<Form>,
    (params, values): (&[Param], &mut [Value]),
) -> Result<()> {
    for ((form, param), value) in forms.into_iter().zip(params).zip(values) {
        match (form, &param.ty) {
            (Form::Unchanged, _) => continue,
            (Form::Texts(texts), Type::String | Type::File) => *value = from_texts(param, texts),
            (Form::Scalar(number), &Type::Number(declared)) if number == declared => {
                value.0 = Repr::Scalar(Scalar::zero(number));
            }
            (Form::Array(number, shape, order), &Type::Number(declared)) if number == declared => {
                if !matches!(value.0, Repr::Array { .. }) || value.shape() != shape {
                    *value = Value::zeroed(number, shape, order)?;
                }
            }
            _ => return Err(broken(io::ErrorKind::InvalidData.into())),
        }
        from.read_exact(value.bytes_mut()).map_err(broken)?;
    }
    Ok(())
}

pub(super) fn broken(error: io::Error) -> Error {
    let why = format!(
        "the task lost touch with its worker ({error}); the routine must not close descriptors \
         that it has not opened"
    );
    Error::new(ErrorKind::Stopped, why)
}
