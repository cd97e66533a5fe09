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

mod argument;
mod borrowed;
mod callback_scope;
pub mod check;
mod data;
mod encoding;
mod files;
mod param;
mod returned;
mod sorted;

use ninf_model::{Dim, Expr, Mode, Shape, Type};

pub use argument::Argument;
pub(crate) use argument::{Accepts, kind};
pub use callback_scope::{CallbackScope, ScopeId};
pub use data::{Data, Portable, Serde};
pub use encoding::{Encoded, Encoding};
pub(crate) use files::One;
pub use files::{InFile, InOutFile, OutFile};
pub use param::{Param, Shaped, Size};
pub use returned::{Constructs, Returned, show};

pub use crate::DataHandle;

use crate::worker::Fault;
use crate::{
    Call, Error, ErrorKind, Handle, Result, Routine, Session, Site, Target, Value, wait_all,
};

/// The path of the module or function that defines `T`.
pub fn scope_of<T>() -> &'static str {
    std::any::type_name::<T>()
        .rsplit_once("::")
        .map_or("", |(scope, _)| scope)
}

/// A parameter as the model has it.
pub fn param<P: Param>(name: &str) -> ninf_model::Param {
    let (ty, shape) = P::describe();
    ninf_model::Param::new(name, P::MODE, ty, shape)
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
pub fn callback_param<T: Data>(name: &str, params: Vec<ninf_model::Param>) -> ninf_model::Param {
    ninf_model::Param::new(
        name,
        Mode::In,
        Type::Callback(with_results::<T>(params)),
        Shape::Scalar,
    )
}

/// Appends the OUT parameters of a result.
pub fn with_results<T: Data>(mut params: Vec<ninf_model::Param>) -> Vec<ninf_model::Param> {
    let mut results = Vec::new();
    T::describe_results(&mut results);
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

/// A call of a routine that returns `R`. `args` has no places for the results yet.
pub fn call<'i, 'o, R: Returned>(
    target: &impl Target,
    routine: &Routine,
    mut args: Vec<crate::Arg<'i, 'o>>,
) -> Call<'i, 'o, R::Ok, R::Err> {
    args.resize_with(routine.method().params.len(), crate::Arg::none);
    Call::new(target, routine, args, take_results::<R::Ok>).raising(R::raise)
}

/// On a worker, runs the client's callback at `position`, whose result is a `T`.
pub fn callback<T: Data>(
    scope_id: ScopeId,
    position: usize,
    mut args: Vec<crate::Arg<'_, '_>>,
) -> T {
    if !scope_id.is_valid() {
        let message = "a callback was used outside its call; pass it to each method that needs it";
        std::panic::resume_unwind(Box::new(Fault::from(Error::new(
            ErrorKind::Callback,
            message,
        ))));
    }
    args.resize_with(args.len() + T::RESULTS, crate::Arg::none);
    super::callback(position, args, take_results::<T>)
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

/// Stores a result in the last of the values.
pub fn put_results<T: Data>(values: &mut [Value], result: T) -> Result<()> {
    result
        .put_results(&mut last(values, T::RESULTS))
        .map_err(|error| error.within("the result"))
}

fn take_results<T: Data>(values: &mut [Value]) -> Result<T> {
    T::take_results(&mut last(values, T::RESULTS)).map_err(|error| error.within("the result"))
}

fn last(values: &mut [Value], count: usize) -> std::slice::IterMut<'_, Value> {
    let first = values.len() - count;
    values[first..].iter_mut()
}

/// Starts a worker and runs a constructor on it.
pub fn construct<'i, 'o, E, C>(
    site: &Site,
    constructor: &Routine,
    call: impl FnOnce(&Handle) -> Call<'i, 'o, (), E, C>,
) -> Result<Handle, E> {
    let handle = site
        .with_entry(constructor.entry())
        .handle()
        .map_err(Error::widen)?;
    call(&handle).call().map(|()| handle)
}

/// Starts one worker per item in one launch, and runs their constructors at the same time.
pub fn construct_each<'i, 'o, A, E, H>(
    site: &Site,
    constructor: &Routine,
    each: impl IntoIterator<Item = A>,
    mut call: impl FnMut(&Handle, A) -> Call<'i, 'o, (), E>,
    wrap: fn(Handle) -> H,
) -> Result<Vec<H>, E> {
    let each: Vec<A> = each.into_iter().collect();
    let handles = site
        .with_entry(constructor.entry())
        .handles(each.len())
        .map_err(Error::widen)?;
    let submit = |(handle, args): (&Handle, A)| {
        // Without this wait, a big argument would be copied for each starting worker.
        handle.wait_ready().map_err(Error::widen)?;
        call(handle, args).submit()
    };
    let sessions: Vec<Session<'o, (), E>> = handles
        .iter()
        .zip(each)
        .map(submit)
        .collect::<Result<_, E>>()?;
    wait_all(sessions)
        .into_iter()
        .collect::<Result<(), E>>()
        .map(|()| handles.into_iter().map(wrap).collect())
}
