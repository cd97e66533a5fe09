//! How a [`Value`] prints under `Debug`.

use std::fmt;

use ninf_model::Number;
use num_complex::{Complex32, Complex64};

use super::{Element, Repr, Value};

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        macro_rules! numbers {
            ($number:expr; $($variant:ident $rust:ty),*) => {
                match $number {
                    $(Number::$variant => self.write_numbers::<$rust>(f),)*
                    other => write!(f, "{other}"),
                }
            };
        }

        f.write_str("Value(")?;
        match (&self.0, self.numbers()) {
            (_, Some((number, _))) => numbers! { number;
                Bool bool, I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64, U64 u64,
                I128 i128, U128 u128, F32 f32, F64 f64, C32 Complex32, C64 Complex64
            },
            (Repr::Strings(texts), _) => {
                let texts = texts
                    .iter()
                    .map(|it| it.as_deref().map(String::from_utf8_lossy));
                f.debug_list().entries(texts).finish()
            }
            (Repr::Files(paths), _) => f.debug_list().entries(paths).finish(),
            (Repr::Encoded(buffer), _) => match ciborium::from_reader(buffer.bytes()) {
                Ok::<ciborium::Value, _>(tree) => tree.fmt(f),
                Err(_) => write!(f, "{} bytes", buffer.bytes().len()),
            },
            _ => f.write_str("none"),
        }?;
        f.write_str(")")
    }
}

impl Value {
    /// ndarray leaves out the middle of a long array.
    fn write_numbers<T: Element + fmt::Display>(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", T::NUMBER)?;
        match self.as_array::<T>() {
            Ok(array) => fmt::Display::fmt(&array, f),
            Err(error) => write!(f, "{error}"),
        }
    }
}
