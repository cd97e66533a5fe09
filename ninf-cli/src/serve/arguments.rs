//! From a JSON object to a call's arguments, by the rules of `ninf call`.

use ninf_runtime::dynamic::{self, Arguments, takes_value};
use ninf_runtime::model::{Layout, Method, Mode, Param, Shape, Type};
use ninf_runtime::{Arg, Routine, Value};
use serde_json::Value as Json;

use super::arrays::is_vector;
use super::limits::ARRAY_BYTES;
use crate::call::arguments::check_orders;
use crate::http::reply::Failure;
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
    /// The bytes of its IN arguments, as their parameters' types.
    pub converted: u64,
}

impl Size {
    fn of(param: &Param, shape: &[usize]) -> Self {
        // Empty rows take no memory, but they do take room as JSON.
        let count = (shape.iter()).fold(1u64, |all, &it| all.saturating_mul(it.max(1) as u64));
        Self {
            elements: if param.mode.is_returned() { count } else { 0 },
            bytes: count.saturating_mul(element_size(param)),
            converted: 0,
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            elements: self.elements.saturating_add(other.elements),
            bytes: self.bytes.saturating_add(other.bytes),
            converted: self.converted.saturating_add(other.converted),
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
    let mut undeclared = Size::default();
    for (name, json) in given {
        let at = dynamic::position(routine, name)?;
        let read = match takes_value(&params[at]) {
            true => read(&params[at], json, arrays),
            false => Err("it takes no value, so leave it out".to_owned()),
        };
        let blame = |why| Failure::argument(why).within(format_args!("`{name}`"));
        let Argument { value, shape } = read.map_err(blame)?;
        match (params[at].mode, &params[at].shape) {
            (Mode::InOut, Shape::Dynamic(_)) => {
                undeclared = undeclared.plus(Size::of(&params[at], &shape))
            }
            // Converting may have made it larger than it was in the body.
            (Mode::In, _) => undeclared.converted += value.as_bytes().len() as u64,
            _ => {}
        }
        if !value.is_none() {
            ranks[at] = value.shape().len();
            arguments.put_with_shape(at, value, shape);
        }
    }
    check_orders(routine.method(), &ranks).map_err(Failure::argument)?;
    arguments.infer_sizes()?;
    let (scalars, args) = (arguments.scalars(), arguments.finish()?);
    refuse_flat(routine.method(), &ranks, &scalars)?;
    Ok(Bound {
        size: size(routine.method(), &scalars)?.plus(undeclared),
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
    if array.shape().iter().product::<usize>() as u64 * element_size(param) > ARRAY_BYTES {
        return Err(format!("as its type, it is over {} GiB", ARRAY_BYTES >> 30));
    }
    super::arrays::fit(param, array, json["pairs"] == true)
}

/// A flat list would go in the routine's own order, which a client of another language seldom knows.
fn refuse_flat(method: &Method, ranks: &[usize], scalars: &[Option<i64>]) -> Result<(), Failure> {
    for (param, _) in method.params.iter().zip(ranks).filter(|it| *it.1 == 1) {
        let shape = declared_shape(method, param, scalars)?.unwrap_or_default();
        if !(is_vector(&shape) || shape.contains(&0)) {
            return Err(Failure::argument(format_args!(
                "`{}`: a flat list does not tell its rows from its columns; give it the shape {shape:?}",
                param.name
            )));
        }
    }
    Ok(())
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
        Ok(sum.plus(Size::of(param, &shape)))
    })
}

fn element_size(param: &Param) -> u64 {
    match param.ty {
        Type::Number(number) => number.size() as u64,
        _ => size_of::<String>() as u64,
    }
}
