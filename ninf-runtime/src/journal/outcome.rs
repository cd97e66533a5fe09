//! A task's outcome as the body of a record.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ninf_model::Number::{self, *};
use ninf_model::Order;

use super::{Digest, Stored};
use crate::client::worker_call::Outcome;
use crate::data::{Buffer, Repr, Scalar};
use crate::{Error, Value};

const RETURNED: u8 = 1;
const RAISED: u8 = 2;
/// This tag and the digests of a task's files come before `RETURNED` or `RAISED`.
const WROTE: u8 = 3;

const EMPTY: u8 = 0;
const SCALAR: u8 = 1;
const ARRAY: u8 = 2;
const STRINGS: u8 = 3;
const FILES: u8 = 4;
const ENCODED: u8 = 5;
const COLUMN_MAJOR_ARRAY: u8 = 6;

/// A type's code is its place here.
const NUMBERS: [Number; 15] = [
    Bool, I8, U8, I16, U16, I32, U32, I64, U64, I128, U128, F32, F64, C32, C64,
];
const NULL: u64 = u64::MAX;
/// Values are limited, since each takes far more memory than its one byte in the file.
const MOST_VALUES: usize = 1 << 16;

pub(crate) enum Fault {
    Malformed,
    Memory(Error),
}

pub(crate) fn write(out: &mut Vec<u8>, files: &[Digest], outcome: &Outcome) {
    if !files.is_empty() {
        out.push(WROTE);
        write_size(out, files.len());
        out.extend(files.iter().flat_map(|digest| digest.0));
    }
    match outcome {
        Outcome::Returned(values) => {
            out.push(RETURNED);
            values.iter().for_each(|value| write_value(out, &value.0));
        }
        Outcome::Bytes(buffer, _) => {
            out.push(RAISED);
            write_block(out, Some(buffer.bytes()));
        }
    }
}

/// The digest of a value with its type and its shape.
pub(crate) fn digest_of(value: &Value) -> Digest {
    let mut bytes = Vec::new();
    write_value(&mut bytes, &value.0);
    Digest::of(&bytes)
}

fn write_value(out: &mut Vec<u8>, value: &Repr) {
    let code = |number| {
        let place = NUMBERS.iter().position(|&known| known == number);
        place.expect("every type is listed") as u8
    };
    match value {
        Repr::Empty => out.push(EMPTY),
        Repr::Scalar(scalar) => {
            out.extend_from_slice(&[SCALAR, code(scalar.number)]);
            out.extend_from_slice(scalar.bytes());
        }
        Repr::Array {
            number,
            shape,
            buffer,
            order,
        } => {
            let kind = match order {
                Order::ColumnMajor => COLUMN_MAJOR_ARRAY,
                _ => ARRAY,
            };
            out.extend_from_slice(&[kind, code(*number)]);
            write_size(out, shape.len());
            shape.iter().for_each(|&size| write_size(out, size));
            write_block(out, Some(buffer.bytes()));
        }
        Repr::Strings(texts) => {
            out.push(STRINGS);
            write_size(out, texts.len());
            for text in texts {
                write_block(out, text.as_deref());
            }
        }
        Repr::Files(paths) => {
            out.push(FILES);
            write_size(out, paths.len());
            for path in paths {
                write_block(out, path.as_ref().map(|path| path.as_os_str().as_bytes()));
            }
        }
        Repr::Encoded(buffer) => {
            out.push(ENCODED);
            write_block(out, Some(buffer.bytes()));
        }
    }
}

fn write_size(out: &mut Vec<u8>, size: usize) {
    out.extend_from_slice(&(size as u64).to_le_bytes());
}

fn write_block(out: &mut Vec<u8>, block: Option<&[u8]>) {
    out.extend_from_slice(&block.map_or(NULL, |bytes| bytes.len() as u64).to_le_bytes());
    out.extend_from_slice(block.unwrap_or_default());
}

pub(crate) fn read(body: &[u8]) -> Result<Stored, Fault> {
    let (mut body, mut files) = (Body(body), Vec::new());
    if let Some(rest) = body.0.strip_prefix(&[WROTE]) {
        body.0 = rest;
        files = body.list(|body| body.array().map(Digest))?;
    }
    let outcome = match body.byte()? {
        RETURNED => {
            let mut values = Vec::new();
            while !body.0.is_empty() && values.len() < MOST_VALUES {
                values.push(Value(body.value()?));
            }
            Outcome::Returned(values)
        }
        RAISED => Outcome::Bytes(body.buffer(U8)?, None),
        _ => return Err(Fault::Malformed),
    };
    let stored = Stored { outcome, files };
    body.0.is_empty().then_some(stored).ok_or(Fault::Malformed)
}

struct Body<'a>(&'a [u8]);

impl<'a> Body<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8], Fault> {
        self.0.split_off(..len).ok_or(Fault::Malformed)
    }

    fn byte(&mut self) -> Result<u8, Fault> {
        Ok(self.take(1)?[0])
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        self.take(N)?.try_into().map_err(|_| Fault::Malformed)
    }

    fn size(&mut self) -> Result<usize, Fault> {
        Ok(u64::from_le_bytes(self.array()?) as usize)
    }

    fn number(&mut self) -> Result<Number, Fault> {
        let number = NUMBERS.get(usize::from(self.byte()?));
        number.copied().ok_or(Fault::Malformed)
    }

    fn block(&mut self) -> Result<Option<&'a [u8]>, Fault> {
        match self.size()? {
            len if len as u64 == NULL => Ok(None),
            len => self.take(len).map(Some),
        }
    }

    fn buffer(&mut self, number: Number) -> Result<Buffer, Fault> {
        let whole = |bytes: &&[u8]| bytes.len().is_multiple_of(number.size());
        let bytes = self.block()?.filter(whole).ok_or(Fault::Malformed)?;
        let buffer = Buffer::zeroed(number, bytes.len() / number.size());
        let mut buffer = buffer.map_err(Fault::Memory)?;
        buffer.bytes_mut().copy_from_slice(bytes);
        Ok(buffer)
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T, Fault>) -> Result<Vec<T>, Fault> {
        (0..self.size()?).map(|_| item(self)).collect()
    }

    fn value(&mut self) -> Result<Repr, Fault> {
        Ok(match self.byte()? {
            EMPTY => Repr::Empty,
            SCALAR => {
                let number = self.number()?;
                Repr::Scalar(Scalar::from_bytes(number, self.take(number.size())?))
            }
            kind @ (ARRAY | COLUMN_MAJOR_ARRAY) => {
                let (number, shape) = (self.number()?, self.list(Self::size)?);
                let buffer = self.buffer(number)?;
                let mut sizes = shape.iter();
                let len = sizes.try_fold(number.size(), |len, &size| len.checked_mul(size));
                if len != Some(buffer.bytes().len()) {
                    return Err(Fault::Malformed);
                }
                let order = match kind {
                    ARRAY => Order::RowMajor,
                    _ if shape.len() > 1 => Order::ColumnMajor,
                    _ => return Err(Fault::Malformed),
                };
                Value::array(number, shape, order, buffer).0
            }
            STRINGS => Repr::Strings(self.list(|body| Ok(body.block()?.map(<[u8]>::to_vec)))?),
            FILES => Repr::Files(
                self.list(|body| Ok(body.block()?.map(OsStr::from_bytes).map(PathBuf::from)))?,
            ),
            ENCODED => Repr::Encoded(self.buffer(U8)?),
            _ => return Err(Fault::Malformed),
        })
    }
}
