//! NumPy's `.npy` files, versions 1 to 3.

use std::io::{self, Write};

use ninf_runtime::Value;
use ninf_runtime::model::{MAX_RANK, Number, Order, Param, Type};

use super::element::{Convert, Given};
use super::{Argument, shown_shape};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// The most rows of an array with no elements. They take no room in the file, but do in JSON.
const MAX_EMPTY_ROWS: usize = 1 << 28;

struct Header {
    kind: char,
    size: usize,
    is_big_endian: bool,
    is_fortran: bool,
    shape: Vec<usize>,
}

/// The array in a file's bytes. Its indices stay the same in either storage order.
pub fn read(param: &Param, file: &[u8]) -> Result<Argument, String> {
    let (text, data) = split(file).ok_or("it is not a whole .npy file of version 1, 2 or 3")?;
    let header = Header::parse(&String::from_utf8_lossy(text))?;
    let Header { size, shape, .. } = &header;
    let bytes = (shape.iter()).try_fold(*size, |bytes, &count| bytes.checked_mul(count));
    if bytes != Some(data.len()) {
        return Err(format!(
            "it has {} bytes of data, which does not match its shape {shape:?} of {size}-byte elements",
            data.len()
        ));
    }
    let rows = (shape.iter()).fold(1, |rows: usize, &count| rows.saturating_mul(count.max(1)));
    if data.is_empty() && rows > MAX_EMPTY_ROWS {
        return Err(format!(
            "its shape {shape:?} has over {MAX_EMPTY_ROWS} empty rows"
        ));
    }
    let elements = (0..data.len() / size).map(|at| {
        let place = if header.is_fortran {
            column_major(at, shape)
        } else {
            at
        };
        Ok(header.element(&data[place * size..][..*size]))
    });
    Argument::numbers(param, shape.clone(), elements)
}

/// The header's text, and the data.
fn split(file: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = match file.strip_prefix(MAGIC)? {
        [1, _, a, b, rest @ ..] => ([*a, *b, 0, 0], rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => ([*a, *b, *c, *d], rest),
        _ => return None,
    };
    rest.split_at_checked(u32::from_le_bytes(length) as usize)
}

/// Where the element at a row-major position is in column-major storage.
fn column_major(mut position: usize, shape: &[usize]) -> usize {
    shape.iter().rev().fold(0, |place, &size| {
        let index = position % size;
        position /= size;
        place * size + index
    })
}

impl Header {
    /// The text is a Python dictionary with three keys.
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.replace('"', "'").replace(char::is_whitespace, "");
        let field = |key: &str, open: &str, close: &[char]| {
            let rest = text
                .split_once(&format!("'{key}':"))?
                .1
                .strip_prefix(open)?;
            Some(rest.split_once(close)?.0)
        };
        let malformed = "its .npy header is malformed";
        let is_fortran = match field("fortran_order", "", &[',', '}']) {
            Some("True") => true,
            Some("False") => false,
            _ => return Err(malformed.to_owned()),
        };
        let sizes = field("shape", "(", &[')'])
            .ok_or(malformed)?
            .split_terminator(',');
        // Python 2 wrote long integers as `3L`.
        let shape: Result<Vec<_>, _> = sizes
            .map(|size| size.trim_end_matches('L').parse())
            .collect();
        let shape = shape
            .ok()
            .filter(|shape| shape.len() <= MAX_RANK)
            .ok_or(malformed)?;
        let dtype = field("descr", "'", &['\'']).unwrap_or("a record");
        let mut code = dtype.trim_start_matches(['<', '>', '|', '=']).chars();
        match (code.next(), code.as_str().parse()) {
            (Some(kind @ 'b'), Ok(size @ 1))
            | (Some(kind @ ('i' | 'u')), Ok(size @ (1 | 2 | 4 | 8)))
            | (Some(kind @ 'f'), Ok(size @ (2 | 4 | 8)))
            | (Some(kind @ 'c'), Ok(size @ (8 | 16))) => Ok(Self {
                kind,
                size,
                is_big_endian: dtype.starts_with('>'),
                is_fortran,
                shape,
            }),
            _ => Err(format!(
                "its dtype is {dtype}; use bool, an integer, float16 to float64, complex64 or complex128"
            )),
        }
    }

    fn element(&self, bytes: &[u8]) -> Given {
        let bits = |bytes: &[u8]| {
            let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
            match self.is_big_endian {
                true => bytes.iter().fold(0, push),
                false => bytes.iter().rfold(0, push),
            }
        };
        let real = |bytes: &[u8]| match bytes.len() {
            2 => half::f16::from_bits(bits(bytes) as u16).to_f64(),
            4 => f32::from_bits(bits(bytes) as u32).into(),
            _ => f64::from_bits(bits(bytes)),
        };
        match self.kind {
            'b' => Given::Bool(bytes[0] != 0),
            'u' => Given::Integer(bits(bytes).into()),
            'i' => {
                let unused = 64 - 8 * self.size;
                Given::Integer(((bits(bytes) as i64) << unused >> unused).into())
            }
            'f' => Given::Exact {
                re: real(bytes),
                im: 0.0,
            },
            _ => {
                let (re, im) = bytes.split_at(self.size / 2);
                Given::Exact {
                    re: real(re),
                    im: real(im),
                }
            }
        }
    }
}

/// NumPy's name for the parameter's type, if it has one.
pub fn dtype(param: &Param) -> Option<String> {
    let Type::Number(number) = param.ty else {
        return None;
    };
    let kind = match number {
        Number::Bool => 'b',
        Number::I8 | Number::I16 | Number::I32 | Number::I64 => 'i',
        Number::U8 | Number::U16 | Number::U32 | Number::U64 => 'u',
        Number::F32 | Number::F64 => 'f',
        Number::C32 | Number::C64 => 'c',
        _ => return None,
    };
    let order = if number.size() == 1 { '|' } else { '<' };
    Some(format!("{order}{kind}{}", number.size()))
}

/// Writes a result whose parameter has a [`dtype`], in the order that it has in memory.
pub fn write(out: &mut impl Write, param: &Param, value: &Value) -> io::Result<()> {
    let (Some(dtype), Type::Number(number)) = (dtype(param), &param.ty) else {
        return Err(io::Error::other(format!(
            "NumPy has no type for {}",
            param.ty
        )));
    };
    let sizes: Vec<_> = shown_shape(param, value)
        .iter()
        .map(usize::to_string)
        .collect();
    let shape = sizes.join(", ") + if sizes.len() == 1 { "," } else { "" };
    let is_fortran = value.order() == Order::ColumnMajor;
    let fortran = if is_fortran { "True" } else { "False" };
    let header =
        format!("{{'descr': '{dtype}', 'fortran_order': {fortran}, 'shape': ({shape}), }}");
    // The data starts at a multiple of 64, after 10 bytes, the text and a line end.
    let width = (header.len() + 11).next_multiple_of(64) - 11;
    out.write_all(&[MAGIC, &[1, 0], &(width as u16 + 1).to_le_bytes()].concat())?;
    writeln!(out, "{header:width$}")?;
    let written = with_element!(*number, T => (value.as_array::<T>())
        .map(|all| if is_fortran { all.reversed_axes() } else { all })
        .map(|all| all.iter().try_for_each(|one| one.write_bytes(out)))
        .map_err(|error| error.to_string()));
    written.map_err(io::Error::other)?
}
