//! What `#[ninf_remote]` expands to: plain Rust types as parameters of the interface model.
//!
//! The macro cannot tell what a type is, since it sees only its spelling. So it asks traits:
//!
//! | Trait | For | Says |
//! |---|---|---|
//! | [`Data`] | an owned type | by which [`Encoding`] it travels, alone and in a `Vec` |
//! | [`Param`] | a parameter's type | its mode, the owned type behind it, and how to lend that |
//! | [`Argument`] | what a caller passes | whether it fits a `Param` |
//! | [`Returned`] | a result's type | its OUT values and its error type |
//! | [`Carries`] | an error type | whether it travels as itself, or only as text |

mod argument;
mod borrowed;
mod callback_scope;
pub mod check;
mod data;
mod encoding;
pub mod errors;
mod files;
pub(crate) mod nested;
mod object;
mod optional;
mod param;
mod returned;
mod sorted;

use ninf_model::{Dim, Expr, Mode, Shape, Type};

pub use argument::Argument;
pub(crate) use argument::{Accepts, kind};
pub use callback_scope::{CallbackScope, ScopeId};
pub use data::{Data, Portable, Serde};
pub use encoding::{Encoded, Encoding};
pub use errors::Carries;
pub(crate) use files::One;
pub use files::{InFile, InOutFile, OutFile};
pub use object::{
    Saved, checkpoint_methods, construct, construct_async, construct_each, construct_each_async,
    launch, restore, save,
};
pub use optional::Optional;
pub use param::{Param, Shaped, Size};
pub use returned::{Constructs, Outputs, Returned};

pub use crate::data::ListItem;
pub use crate::{__ninf_chain as chain, DataHandle};

use self::errors::Link;
use crate::worker::Fault;
use crate::{Call, Error, ErrorKind, Result, Routine, Target, Value};

/// The path of the module or function that defines `T`.
pub fn scope_of<T>() -> &'static str {
    let name = std::any::type_name::<T>();
    // The type arguments of a generic function's home have paths of their own.
    let mut depth = 0;
    let is_outside = |it| {
        depth += i32::from(it == '>') - i32::from(it == '<');
        depth == 0
    };
    name[..name.rfind(is_outside).unwrap_or(0)]
        .rsplit_once("::")
        .map_or("", |(scope, _)| scope)
}

/// A parameter as the model has it.
pub fn param<P: Param>(name: &str) -> ninf_model::Param {
    let (ty, shape) = P::describe();
    let mut param = ninf_model::Param::new(name, P::MODE, ty, shape);
    param.is_optional = P::IS_OPTIONAL;
    param
}

/// A parameter with declared sizes, each in the model's postfix form.
pub fn shaped<P: Shaped<RANK>, const RANK: usize>(
    name: &str,
    sizes: [&str; RANK],
) -> ninf_model::Param {
    let mut param = param::<P>(name);
    param.shape = Shape::Array(sizes.map(|text| Dim::new(expression(text))).into());
    param
}

/// A size or a cost, from its postfix form.
pub fn expression(text: &str) -> Expr {
    Expr::try_from(text.to_owned()).expect("the macro checked it")
}

/// A callback whose result is a `T`.
pub fn callback_param<T: Outputs>(name: &str, params: Vec<ninf_model::Param>) -> ninf_model::Param {
    ninf_model::Param::new(
        name,
        Mode::In,
        Type::Callback(with_results::<T>(params)),
        Shape::Scalar,
    )
}

/// Appends the OUT parameters of a result.
pub fn with_results<T: Outputs>(mut params: Vec<ninf_model::Param>) -> Vec<ninf_model::Param> {
    let mut results = Vec::new();
    T::describe(&mut results);
    let count = results.len();
    for (at, (ty, shape)) in results.into_iter().enumerate() {
        let mut name = if count == 1 {
            "result".to_owned()
        } else {
            format!("result{at}")
        };
        while params.iter().any(|param| param.name == name) {
            name.push('_');
        }
        params.push(ninf_model::Param::new(&name, Mode::Out, ty, shape));
    }
    params
}

/// What the caller passed for a parameter of type `P`.
pub fn pass<'i, 'o, P>(value: impl Argument<'i, 'o, P>) -> crate::Arg<'i, 'o> {
    value.into_arg(crate::data::Seal)
}

/// Whether an argument of the type `A` has the dimensions of `P`, or the `sizes` that it declares.
pub const fn has_rank<'i, 'o, P: Param, A: Argument<'i, 'o, P>>(sizes: Option<usize>) -> bool {
    match (A::RANK, P::RANK, sizes) {
        (given, _, Some(sizes)) => super::fits_rank(given, sizes),
        (Some(given), Some(declared), None) => given == declared,
        _ => true,
    }
}

/// A call of a routine whose result is a `T`. `args` has no places for the results yet.
pub fn call<'i, 'o, T: Outputs, E>(
    target: &impl Target,
    routine: &Routine,
    inputs: impl IntoIterator<Item = crate::Arg<'i, 'o>>,
    raise: fn(&[u8]) -> Error<E>,
) -> Call<'i, 'o, T, E> {
    let count = routine.method().params.len();
    let mut args = Vec::with_capacity(count);
    args.extend(inputs);
    args.resize_with(count, crate::Arg::none);
    Call::new(target, routine, args, take_results::<T>).raising(raise)
}

/// On a worker, runs the client's callback at `position`, whose result is an `R`.
pub fn callback<R: Returned, C: Carries<R::Err>>(
    scope_id: ScopeId,
    position: usize,
    mut args: Vec<crate::Arg<'_, '_>>,
    makers: errors::Makers<R::Err>,
) -> R {
    if !scope_id.is_valid() {
        let message = "a callback was used outside its call; pass it to each method that needs it";
        super::unwind(Error::new(ErrorKind::Callback, message));
    }
    args.resize_with(args.len() + R::Ok::COUNT, crate::Arg::none);
    let answer = match crate::worker::call_back(position, |_| Ok(args)) {
        Ok(mut values) => take_results(&mut values).map(Ok),
        Err(mut error) => match error.take_raised() {
            Some(raised) => errors::recover::<C, _>(&raised, makers).map(Err),
            None => Err(error),
        },
    };
    R::from_result(answer.unwrap_or_else(|error| super::unwind(error)))
}

/// Takes the owned value behind the parameter at `position`, to be lent to the routine.
pub fn receive<P: Param>(values: &mut [Value], position: usize, name: &str) -> Result<P::Held> {
    P::receive(std::mem::take(&mut values[position]))
        .map_err(|error| error.within(format_args!("parameter `{name}`")))
}

/// Puts a lent value back after the routine, to be returned or reused.
pub fn give_back<P: Param>(values: &mut [Value], position: usize, held: P::Held) -> Result<()> {
    values[position] = P::give_back(held)?;
    Ok(())
}

/// Stores a routine's result in the last of the values, or encodes its error.
pub fn put_results<R: Returned, C: Carries<R::Err>>(
    values: &mut [Value],
    result: R,
    chain: fn(&R::Err) -> Vec<Link>,
) -> crate::worker::Served {
    let result =
        (result.into_result()).map_err(|error| errors::encode::<C, _>(&error, chain(&error)))?;
    let stored = result.put(&mut last(values, R::Ok::COUNT));
    Ok(stored.map_err(|error| error.within("the result"))?)
}

/// As [`put_results`], for a callback.
pub fn put_answer<R: Returned, C: Carries<R::Err>>(
    values: &mut [Value],
    result: R,
    chain: fn(&R::Err) -> Vec<Link>,
) -> Result<()> {
    put_results::<R, C>(values, result, chain).map_err(|fault| match fault {
        Fault::Raised(bytes) => Error::carrying(bytes),
        Fault::Failed(error) => error,
    })
}

fn take_results<T: Outputs>(values: &mut [Value]) -> Result<T> {
    T::take(&mut last(values, T::COUNT)).map_err(|error| error.within("the result"))
}

fn last(values: &mut [Value], count: usize) -> std::slice::IterMut<'_, Value> {
    let first = values.len() - count;
    values[first..].iter_mut()
}
