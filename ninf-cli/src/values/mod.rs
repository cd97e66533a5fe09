//! Arguments and results as JSON and as `.npy` files.

/// Evaluates `$body` with `$T` as the Rust type of a `Number`. The result is a `Result<_, String>`.
macro_rules! with_element {
    ($number:expr, $T:ident => $body:expr) => {
        with_element!(@ $number, $T, $body, Bool bool, I8 i8, U8 u8, I16 i16, U16 u16, I32 i32,
            U32 u32, I64 i64, U64 u64, I128 i128, U128 u128, F32 f32, F64 f64,
            C32 ninf_runtime::Complex32, C64 ninf_runtime::Complex64)
    };
    (@ $number:expr, $T:ident, $body:expr, $($name:ident $ty:ty),*) => {
        match $number {
            $(ninf_runtime::model::Number::$name => {
                type $T = $ty;
                $body
            })*
            other => Err(format!("this release cannot convert {other}")),
        }
    };
}

mod element;
pub mod json;
pub mod npy;

use ninf_runtime::Value;
use ninf_runtime::model::{Method, Mode, Param, Shape};
use ninf_runtime::ndarray::ArrayD;

use self::element::{Convert, Given};

/// An argument, with what sizes can be worked out from.
#[derive(Default)]
pub struct Argument {
    pub value: Value,
    pub shape: Vec<usize>,
}

impl Argument {
    pub fn integer(param: &Param, value: i64) -> Result<Self, String> {
        Self::numbers(
            param,
            Vec::new(),
            [Ok(Given::Integer(value.into()))].into_iter(),
        )
    }

    /// The value, if it is one integer.
    pub fn as_integer(&self) -> Option<i64> {
        macro_rules! first {
            ($($ty:ty)*) => {
                None$(.or_else(|| i128::try_from(*self.value.as_slice::<$ty>().ok()?.first()?).ok()))*
            };
        }
        #[allow(clippy::unnecessary_fallible_conversions, clippy::useless_conversion)]
        let integer = first!(i8 u8 i16 u16 i32 u32 i64 u64 i128 u128);
        integer?.try_into().ok()
    }

    /// Converts elements, which come in row-major order, to the parameter's type.
    fn numbers(
        param: &Param,
        shape: Vec<usize>,
        elements: impl Iterator<Item = Result<Given, String>>,
    ) -> Result<Self, String> {
        let ninf_runtime::model::Type::Number(number) = param.ty else {
            return Err(format!("expected {}, but got numbers", param.ty));
        };
        let value = with_element!(number, T => convert::<T>(param, &shape, elements))?;
        Ok(Self { value, shape })
    }
}

/// Refuses a call whose matrix a Fortran routine would see transposed. `values` has the arguments
/// that are known so far.
pub fn check_orders(method: &Method, values: &[Value]) -> Result<(), String> {
    method
        .params
        .iter()
        .enumerate()
        .try_for_each(|(at, param)| {
            let rank =
                (param.mode != Mode::Out).then(|| values.get(at).map_or(0, |it| it.shape().len()));
            let checked = param.check_order(rank, &method.params);
            checked.map_err(|why| format!("parameter `{}`: {why}", param.to_idl(&method.params)))
        })
}

fn convert<T: Convert>(
    param: &Param,
    shape: &[usize],
    elements: impl Iterator<Item = Result<Given, String>>,
) -> Result<Value, String> {
    let mut converted = Vec::with_capacity(elements.size_hint().0);
    for (at, given) in elements.enumerate() {
        let exact = given.and_then(|given| {
            T::from_given(given)
                .ok_or_else(|| format!("{given} does not fit {} without loss", T::NUMBER))
        });
        converted.push(exact.map_err(|why| match shape {
            [] => why,
            _ => format!("element {:?}: {why}", index(at, shape)),
        })?);
    }
    match (&param.shape, &converted[..]) {
        (Shape::Scalar, &[one]) => Ok(one.into()),
        (Shape::Scalar, _) => Err(format!("expected one number, but got the shape {shape:?}")),
        (Shape::Array(_) | Shape::Dynamic(Some(1)), _) if shape.is_empty() => Ok(converted.into()),
        _ => (ArrayD::from_shape_vec(shape, converted).map(Value::from)).map_err(|e| e.to_string()),
    }
}

/// The indices of the element at a row-major position.
fn index(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = shape.to_vec();
    for place in index.iter_mut().rev() {
        let size = (*place).max(1);
        (*place, position) = (position % size, position / size);
    }
    index
}

/// The shape in which a numeric result is shown.
fn shown_shape<'v>(param: &Param, value: &'v Value) -> &'v [usize] {
    if param.is_single() {
        &[]
    } else {
        value.shape()
    }
}
