//! Writes a value of any parameter type as JSON.

use std::io::{self, Write};
use std::path::PathBuf;

use ciborium::Value as Cbor;
use ninf_runtime::model::{Number, Param, Type};
use ninf_runtime::{Complex32, Complex64, Element, Value};

/// Writes a result. `shape` is the declared one, which strings do not bring with them.
pub fn write(
    out: &mut dyn Write,
    param: &Param,
    value: Value,
    shape: Option<&[usize]>,
) -> io::Result<()> {
    let texts = match param.ty {
        _ if param.is_optional && value.is_none() => return out.write_all(b"null"),
        Type::Number(number) => {
            let shape = if param.is_single() {
                &[]
            } else {
                value.shape()
            };
            macro_rules! typed {
                ($($name:ident $ty:ty),*) => {
                    match number {
                        $(Number::$name => write_rows::<$ty>(out, shape, &value),)*
                        _ => Err(io::Error::other(format!("this release cannot print {number}"))),
                    }
                };
            }
            return typed!(Bool bool, I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64,
                U64 u64, I128 i128, U128 u128, F32 f32, F64 f64, C32 Complex32, C64 Complex64);
        }
        Type::Serde => {
            ninf_runtime::dynamic::check_fits_json(&value).map_err(io::Error::other)?;
            let cbor: Cbor = value.into_serde().map_err(io::Error::other)?;
            return write_cbor(out, &cbor);
        }
        Type::File => (value.get::<Vec<Option<PathBuf>>>()).map(|paths| {
            let text = |path: PathBuf| path.display().to_string();
            paths.into_iter().map(|path| path.map(text)).collect()
        }),
        _ => value.get::<Vec<Option<String>>>(),
    };
    let texts = texts.map_err(io::Error::other)?;
    let flat = [texts.len()];
    let shape = if param.is_single() {
        Some(&[][..])
    } else {
        shape
    };
    let shape = shape.filter(|shape| shape.iter().product::<usize>() == texts.len());
    nest(
        out,
        shape.unwrap_or(&flat),
        &mut texts.iter(),
        &|out, text| Ok(serde_json::to_writer(out, text)?),
    )
}

type WriteOne<'f, T> = &'f dyn Fn(&mut dyn Write, &T) -> io::Result<()>;

/// An array's iterator goes row by row, however the array lies in memory.
fn write_rows<T: Print>(out: &mut dyn Write, shape: &[usize], value: &Value) -> io::Result<()> {
    if let ([], Ok(&[one])) = (shape, value.as_slice::<T>()) {
        return one.write_json(out);
    }
    let all = value.as_array::<T>().map_err(io::Error::other)?;
    nest(out, shape, &mut all.iter(), &|out, one| one.write_json(out))
}

fn nest<'a, T: 'a>(
    out: &mut dyn Write,
    shape: &[usize],
    all: &mut impl Iterator<Item = &'a T>,
    one: WriteOne<T>,
) -> io::Result<()> {
    let Some((&count, rest)) = shape.split_first() else {
        return all.next().map_or(Ok(()), |next| one(out, next));
    };
    out.write_all(b"[")?;
    for at in 0..count {
        out.write_all(if at == 0 { b"" } else { b", " })?;
        nest(out, rest, all, one)?;
    }
    out.write_all(b"]")
}

fn write_cbor(out: &mut dyn Write, cbor: &Cbor) -> io::Result<()> {
    match cbor {
        Cbor::Float(value) => value.write_json(out),
        Cbor::Integer(value) => i128::from(*value).write_json(out),
        Cbor::Array(items) => nest(out, &[items.len()], &mut items.iter(), &write_cbor),
        // Integers beyond 64 bits.
        Cbor::Tag(2, _) => (cbor.deserialized::<u128>().map_err(io::Error::other)?).write_json(out),
        Cbor::Tag(3, _) => (cbor.deserialized::<i128>().map_err(io::Error::other)?).write_json(out),
        Cbor::Map(pairs) => {
            out.write_all(b"{")?;
            for (at, (key, value)) in pairs.iter().enumerate() {
                let mut name = Vec::new();
                write_cbor(&mut name, key)?;
                if !name.starts_with(b"\"") {
                    name = serde_json::to_vec(&String::from_utf8_lossy(&name))?;
                }
                out.write_all(if at == 0 { b"" } else { b", " })?;
                out.write_all(&name)?;
                out.write_all(b": ")?;
                write_cbor(out, value)?;
            }
            out.write_all(b"}")
        }
        _ => Ok(serde_json::to_writer(out, cbor)?),
    }
}

/// A number that can be written as JSON.
trait Print: Element {
    fn write_json(self, out: &mut dyn Write) -> io::Result<()>;
}

macro_rules! plain {
    ($($ty:ty)*) => {$(
        impl Print for $ty {
            fn write_json(self, out: &mut dyn Write) -> io::Result<()> {
                write!(out, "{self}")
            }
        }
    )*};
}

plain!(bool i8 u8 i16 u16 i32 u32 i64 u64 i128 u128);

macro_rules! floats {
    ($($real:ty, $complex:ty;)*) => {$(
        impl Print for $real {
            fn write_json(self, out: &mut dyn Write) -> io::Result<()> {
                match self {
                    Self::INFINITY => out.write_all(b"\"Infinity\""),
                    Self::NEG_INFINITY => out.write_all(b"\"-Infinity\""),
                    _ if self.is_nan() => out.write_all(b"\"NaN\""),
                    _ => Ok(serde_json::to_writer(out, &self)?),
                }
            }
        }

        impl Print for $complex {
            fn write_json(self, out: &mut dyn Write) -> io::Result<()> {
                nest(out, &[2], &mut [self.re, self.im].iter(), &|out, part| part.write_json(out))
            }
        }
    )*};
}

floats! { f32, Complex32; f64, Complex64; }
