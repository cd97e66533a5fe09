//! From a JSON object to a call's arguments, by the rules of `ninf call`.

use ninf_runtime::dynamic::{self, Arguments, takes_value};
use ninf_runtime::model::{Layout, Method, Mode, Param, Shape, Type};
use ninf_runtime::{Arg, Routine, Value};
use serde_json::Value as Json;

use super::reply::Failure;
use crate::call::arguments::check_orders;
use crate::values::{Argument, json};

/// `{"@npy": K}` stands for the file at position K of a body.
pub const FILE: &str = "@npy";

pub struct Bound {
    pub args: Vec<Arg<'static, 'static>>,
    pub scalars: Vec<Option<i64>>,
    pub size: Size,
}

/// The size of what calls make, as far as their routine declares it.
#[derive(Clone, Copy, Default)]
pub struct Size {
    /// Those of its results.
    pub elements: u64,
    /// Those of its results and its work arrays.
    pub bytes: u64,
}

impl Size {
    pub fn plus(self, other: Self) -> Self {
        Self {
            elements: self.elements.saturating_add(other.elements),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

pub fn bind(
    routine: &Routine,
    given: &Json,
    arrays: &mut [Option<Value>],
) -> Result<Bound, Failure> {
    let why = || format!("expected a JSON object with the arguments of {routine:?}");
    let given = given.as_object().ok_or_else(|| Failure::argument(why()))?;
    let params = &routine.method().params;
    let (mut arguments, mut ranks) = (Arguments::new(routine), vec![0; params.len()]);
    for (name, json) in given {
        let at = dynamic::position(routine, name)?;
        let read = match takes_value(&params[at]) {
            true => read(&params[at], json, arrays),
            false => Err("it takes no value, so leave it out".to_owned()),
        };
        let blame = |why| Failure::argument(why).within(format_args!("`{name}`"));
        let Argument { value, shape } = read.map_err(blame)?;
        if !value.is_none() {
            ranks[at] = value.shape().len();
            arguments.put_with_shape(at, value, shape);
        }
    }
    check_orders(routine.method(), &ranks).map_err(Failure::argument)?;
    arguments.infer_sizes()?;
    let (scalars, args) = (arguments.scalars(), arguments.finish()?);
    Ok(Bound {
        size: size(routine.method(), &scalars)?,
        args,
        scalars,
    })
}

fn read(param: &Param, json: &Json, arrays: &mut [Option<Value>]) -> Result<Argument, String> {
    let Some(position) = json.get(FILE) else {
        return json::read(param, json);
    };
    let place = (position.as_u64()).and_then(|at| arrays.get_mut(usize::try_from(at).ok()?));
    let array = place.and_then(Option::take);
    let array = array.ok_or_else(|| format!("the body has no unused .npy file {position}"))?;
    // Octave and MATLAB have no vectors, but only matrices of one row or column.
    let is_vector = array.shape().iter().filter(|&&it| it != 1).count() <= 1;
    let takes_vector = match &param.shape {
        Shape::Array(dims) => dims.len() == 1,
        shape => *shape == Shape::Dynamic(Some(1)),
    };
    match takes_vector && (is_vector || array.shape() == [0, 0]) {
        true => Argument::numbers(param, array.into_flat()),
        false => Argument::numbers(param, array),
    }
}

/// The array's shape, unless the routine decides it.
pub fn declared_shape(
    method: &Method,
    param: &Param,
    scalars: &[Option<i64>],
) -> Result<Option<Vec<usize>>, Failure> {
    let blame = |why| Failure::argument(why).within(format_args!("`{}`", param.name));
    Ok(match &param.shape {
        Shape::Scalar => Some(Vec::new()),
        Shape::Array(dims) => {
            let layout = Layout::of(dims, method.shrink, &method.params, scalars);
            Some(layout.map_err(blame)?.shape)
        }
        _ => None,
    })
}

fn size(method: &Method, scalars: &[Option<i64>]) -> Result<Size, Failure> {
    let mut made = method.params.iter().filter(|it| it.mode != Mode::In);
    made.try_fold(Size::default(), |sum, param| {
        let shape = declared_shape(method, param, scalars)?.unwrap_or_default();
        // Empty rows take no memory, but they do take room as JSON.
        let count = shape.iter().map(|&it| it.max(1) as u64).product();
        let each = match param.ty {
            Type::Number(number) => number.size(),
            _ => size_of::<String>(),
        };
        Ok(sum.plus(Size {
            elements: if param.mode.is_returned() { count } else { 0 },
            bytes: count.saturating_mul(each as u64),
        }))
    })
}
