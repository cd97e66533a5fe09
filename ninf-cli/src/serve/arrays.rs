//! Fits a `.npy` array to its parameter, for languages that have no scalars, vectors or complex numbers.

use ninf_runtime::dynamic::AnyNumber;
use ninf_runtime::model::{Number, Order, Param, Shape, Type};
use ninf_runtime::{Complex64, Result, Value};

use crate::values::Argument;

pub fn is_vector(shape: &[usize]) -> bool {
    shape.iter().filter(|&&it| it != 1).count() <= 1
}

/// With `may_have_pairs`, a last axis of two beyond the declared ones has complex numbers, as in JSON.
pub fn fit(
    param: &Param,
    array: Value,
    may_have_pairs: bool,
) -> std::result::Result<Argument, String> {
    let Type::Number(number) = param.ty else {
        return Argument::numbers(param, array);
    };
    let rank = match &param.shape {
        _ if param.is_single() => Some(0),
        Shape::Array(dims) => Some(dims.len()),
        Shape::Dynamic(rank) => *rank,
        _ => None,
    };
    let (shape, declared) = (array.shape().to_vec(), rank.unwrap_or(0));
    let has_pairs = may_have_pairs && shape.len() > declared && shape.last() == Some(&2);
    let is_double = matches!(array.number(), Some(Number::F64 | Number::C64));
    let fitted = match (number, rank) {
        (Number::C32 | Number::C64, _) if has_pairs => join_pairs(array),
        (Number::F32 | Number::C32, Some(0)) if is_double => round(array, number),
        (_, Some(0 | 1)) if is_vector(&shape) || shape == [0, 0] => Ok(array.into_flat()),
        (_, Some(1)) if array.order() == Order::ColumnMajor => {
            return Err(format!(
                "it is declared as a vector, but has the shape {shape:?}; flatten it in the \
                 order that the routine expects"
            ));
        }
        // Octave and MATLAB drop the last axes of size 1.
        (_, Some(rank)) if (2..rank).contains(&shape.len()) => pad(&array, rank),
        _ => Ok(array),
    };
    let fitted = fitted.map_err(|it| it.to_string())?;
    Argument::numbers(param, fitted).map_err(|why| match number {
        Number::F32 | Number::C32 if is_double => {
            format!("{why}; round it first, with `single` in Octave or `as.single` in R")
        }
        _ => why,
    })
}

/// One number is rounded, as a literal in a program is.
fn round(one: Value, number: Number) -> Result<Value> {
    let literal = one.convert(Number::C64)?.get::<Complex64>()?;
    Value::from_numbers(number, Vec::new(), [Ok(AnyNumber::Literal(literal))])
}

fn pad(array: &Value, rank: usize) -> Result<Value> {
    let mut shape = array.shape().to_vec();
    shape.resize(rank, 1);
    let mut padded = Value::zeroed(array.number().unwrap_or(Number::U8), shape, array.order())?;
    padded.bytes_mut().copy_from_slice(array.as_bytes());
    Ok(padded)
}

fn join_pairs(array: Value) -> Result<Value> {
    let outer = array.shape()[..array.shape().len() - 1].to_vec();
    let mut joined = Value::zeroed(Number::C64, outer, Order::RowMajor)?;
    let (places, parts) = (
        joined.bytes_mut().as_chunks_mut().0,
        array.convert(Number::F64)?,
    );
    (places.iter_mut().zip(&parts.as_array::<f64>()?)).for_each(|it| *it.0 = it.1.to_ne_bytes());
    Ok(joined)
}
