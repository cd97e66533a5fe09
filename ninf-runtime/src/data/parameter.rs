//! Fits a value to a parameter whose type is known only at run time.

use ninf_model::{Order, Param, Shape, Type};

use crate::{Error, Result, Value};

/// `value` as the parameter's type, by the rule of [`Value::convert`]. One number may stand for an
/// array of one, and the reverse. Anything but numbers stays as it is.
pub fn convert(value: Value, param: &Param) -> Result<Value> {
    let value = match (value.number(), &param.ty) {
        (None, _) => return Ok(value),
        (Some(_), Type::Number(number)) => value.convert(*number)?,
        (Some(_), ty) => return Err(Error::argument(format!("expected {ty}, but got numbers"))),
    };
    let Some((number, bytes)) = value.numbers() else {
        return Ok(value);
    };
    let shape = match (&param.shape, value.shape()) {
        (Shape::Scalar, shape) => {
            let why = format_args!("expected one number, but got the shape {shape:?}");
            return Value::from_bytes(number, bytes).map_err(|_| Error::argument(why));
        }
        (Shape::Array(_) | Shape::Dynamic(Some(1)), []) => vec![1],
        (_, []) => Vec::new(),
        _ => return Ok(value),
    };
    let mut array = Value::zeroed(number, shape, Order::RowMajor)?;
    array.bytes_mut().copy_from_slice(bytes);
    Ok(array)
}
