//! All that generated code may use, exported as `ninf_runtime::__private`.
//!
//! Nothing here is stable: generators and the runtime are released in step.
//!
//! This page is about the IDL compiler's output; [`plain`] serves `#[ninf_remote]`.
//!
//! # Types in stubs
//!
//! `T` is the element type (`char` is `i8`; complex types are `Complex32` and `Complex64`).
//! An array is *single* when its only dimension is the constant 1. `ArrayN`, `ArrayViewN` and
//! `ArrayViewMutN` stand for ndarray's types of the declared rank (`ArrayD` above 6).
//!
//! | Parameter | A stub | A callback's closure, on either side |
//! |---|---|---|
//! | IN numeric scalar | takes `T` | takes `T` |
//! | IN `char` or `unsigned char` | takes `impl Letter<T>` | takes `T` |
//! | IN numeric array | takes `impl Input<'i, T>` | takes `T` if single, `&[T]` or `ArrayViewN<T>` |
//! | INOUT numeric | takes `impl InOut<'o, T>` | takes `&mut T`, `&mut [T]` or `ArrayViewMutN<T>` |
//! | OUT numeric | returns `T` if single, `Vec<T>` or `ArrayN<T>` | returns the same |
//! | IN string | takes `impl Input<'i, String>` | takes `S` |
//! | INOUT string | takes `impl InOut<'o, String>` | takes `&mut S` |
//! | OUT string | returns `S` | returns `S` |
//! | filename, except WORK | takes `impl Input<'i, PathBuf>` | takes `P` |
//! | WORK | leaves it out | leaves it out |
//!
//! `S` is `Option<String>` for a scalar or single, else `Vec<Option<String>>`; `P` is the same
//! with `PathBuf`. Several results make a tuple. A stub with no `Input` or no `InOut` parameter
//! writes `'static` for that lifetime.
//!
//! A `Calls "Rust"` routine gets numbers through [`read`] (IN) or [`write()`] (OUT, INOUT, WORK),
//! so its own signature chooses between slices and views. It gets `S` or `&mut S` for strings,
//! `P` for files, `&mut closure` for a callback, and first of all `&mut State` in a class whose
//! `DefState` names a type. Its result is discarded.
//!
//! # An example
//!
//! ```text
//! Module demo;
//! Define scale(IN int n, INOUT double x[n], WORK double w[n], OUT double *sum,
//!              ask(IN int *step, IN double seen[n], OUT double *factor)) { ... }
//! DefClass tally {
//!     DefState { crate::Tally }
//!     DefMethod add(IN int n, IN long v[n], OUT long *total, OUT string *note, tell(IN int k))
//!     Calls "Rust" crate::Tally::add(v, total, note, tell);
//! }
//! ```
//!
//! becomes (with absolute paths throughout, and documentation):
//!
//! ```
//! # pub struct Tally; impl Default for Tally { fn default() -> Self { Tally } }
//! # impl Tally { fn add(&mut self, _: &[i64], _: &mut i64, _: &mut Option<String>, _: impl FnMut(i32)) {} }
//! pub mod demo {
//!     use ::ninf_runtime::__private as rt;
//!     use ::ninf_runtime::{Call, Handle, InOut, Input, Result, Site, Target};
//!     use ::std::convert::Infallible;
//!
//!     // Methods are numbered across all entries, in the description's order.
//!     static MODULE: rt::Module = rt::Module::described("...");
//!
//!     // Left out of a client-only build. `native ninf_module_demo,` goes before `rust` when
//!     // there is C glue: it names the `struct ninf_module`.
//!     rt::serve! { MODULE, rust [(1, tally_add)] }
//!
//!     fn tally_add(state: &mut rt::State, values: &mut [rt::Value]) -> rt::Served {
//!         let [_p0, p1, p2, p3, _p4] = rt::unpack(values)?;
//!         let mut a3: Option<String> = rt::take(p3)?;
//!         let mut a4 = |c0: i32| rt::callback(4, vec![rt::scalar(c0)], |_values| Ok(()));
//!         crate::Tally::add(
//!             state.get_or_default::<crate::Tally>(),
//!             rt::read::<i64, _>(p1)?,
//!             rt::write::<i64, _>(p2)?,
//!             &mut a3,
//!             &mut a4,
//!         );
//!         rt::put(p3, a3);
//!         Ok(())
//!     }
//!
//!     #[allow(non_camel_case_types)]
//!     pub enum scale {}
//!
//!     impl scale {
//!         pub fn remote<'o, F0>(
//!             target: &impl Target,
//!             n: i32,
//!             x: impl InOut<'o, f64>,
//!             ask: F0,
//!         ) -> Call<'static, 'o, f64, Infallible, (F0,)>
//!         where
//!             F0: FnMut(i32, &[f64]) -> f64,
//!         {
//!             // One argument per declared parameter; `rt::input::<T>(x)` for an `Input`.
//!             let args = vec![rt::scalar(n), rt::inout::<f64>(x), rt::none(), rt::none(), rt::none()];
//!             // `values` has one element per declared parameter, too.
//!             let call = rt::call(target, MODULE.routine(0), args, |values| rt::take(&mut values[3]));
//!             rt::with_callbacks(call, (ask,), |callbacks, param, values| {
//!                 if param == 4 {
//!                     let [p0, p1, p2] = rt::unpack(values)?;
//!                     let r2 = (callbacks.0)(rt::read::<i32, _>(p0)?, rt::read::<f64, _>(p1)?);
//!                     rt::put(p2, r2);
//!                 }
//!                 Ok(())
//!             })
//!         }
//!     }
//!
//!     #[derive(Clone, Debug)]
//!     pub struct TallyHandle(Handle);
//!
//!     impl TallyHandle {
//!         pub fn new(site: &Site) -> Result<Self> {
//!             site.with_entry("demo/tally").handle().map(Self)
//!         }
//!
//!         pub fn new_many(site: &Site, count: usize) -> Result<Vec<Self>> {
//!             Ok(site.with_entry("demo/tally").handles(count)?.into_iter().map(Self).collect())
//!         }
//!
//!         // `pub fn add(&self, ...)` is as `remote` above, with `&self.0` as the target.
//!     }
//!
//!     impl ::std::ops::Deref for TallyHandle {
//!         type Target = Handle;
//!
//!         fn deref(&self) -> &Handle {
//!             &self.0
//!         }
//!     }
//! }
//! # fn main() {}
//! ```
//!
//! A stub whose sizes follow from its arrays also has a form `_auto`, which passes its arguments
//! through [`infer_sizes`]. One with callbacks has a form `_async`, which is a loop over [`AsyncCallbacks`].
//!
//! ndarray and the complex types are at `ninf_runtime::ndarray` and `ninf_runtime::Complex64`.
//! A function's name is taken by its enum, so imports must not clash with users' names.

mod bind;
pub mod plain;
mod start;

pub use bind::{BindIn, BindMut};

pub use start::{start, start_test};

pub use crate::call::AsyncCallbacks;
pub use crate::data::Value;
pub use crate::worker::{Fault, Glue, Module, NativeModule, Offer, Served, State, register};
pub use crate::{__ninf_link as link, __ninf_serve as serve};
use crate::{
    Arg, Call, Element, Error, ErrorKind, FromValue, InOut, Input, Result, Routine, Target,
};

/// Builds a call whose result `extract` makes from the values that come back.
pub fn call<'i, 'o, R>(
    target: &impl Target,
    routine: &Routine,
    args: Vec<Arg<'i, 'o>>,
    extract: fn(&mut [Value]) -> Result<R>,
) -> Call<'i, 'o, R> {
    Call::new(target, routine, args, extract)
}

/// Adds callbacks. `dispatch` gets the callback's position among the method's parameters.
pub fn with_callbacks<'i, 'o, R, E, C>(
    call: Call<'i, 'o, R, E>,
    callbacks: C,
    dispatch: fn(&mut C, usize, &mut [Value]) -> Result<()>,
) -> Call<'i, 'o, R, E, C> {
    call.with_callbacks(callbacks, dispatch)
}

/// On a worker, runs the client's callback at position `param`. If the client cannot answer,
/// this unwinds to end the call, since the closure's type has no room for an error.
pub fn callback<R>(
    param: usize,
    args: Vec<Arg<'_, '_>>,
    extract: fn(&mut [Value]) -> Result<R>,
) -> R {
    let answer = crate::worker::call_back(param, |_| Ok(args));
    (answer.and_then(|mut values| extract(&mut values))).unwrap_or_else(|error| unwind(error))
}

/// Ends the running call with this error.
fn unwind(error: Error) -> ! {
    std::panic::resume_unwind(Box::new(Fault::from(error)))
}

/// Whether an array of the `given` rank can be one that is declared with so many sizes.
pub const fn fits_rank(given: Option<usize>, sizes: usize) -> bool {
    match given {
        Some(given) => given <= 1 || sizes <= 1 || given == sizes,
        None => true,
    }
}

/// Fills in the sizes that were left out, which follow from the arrays' shapes.
pub fn infer_sizes<'i, 'o>(routine: &Routine, args: Vec<Arg<'i, 'o>>) -> Vec<Arg<'i, 'o>> {
    let count = args.len();
    // A stub cannot fail, so its call does.
    (crate::dynamic::Arguments::of(routine, args).finish()).unwrap_or_else(|error| {
        Vec::from_iter((0..count).map(|_| Arg::encoded(Err(error.clone()))))
    })
}

/// An IN scalar.
pub fn scalar<T: Element>(value: T) -> Arg<'static, 'static> {
    Arg::input::<T>(value)
}

/// An IN `char`.
pub fn letter<T>(value: impl crate::Letter<T>) -> Arg<'static, 'static> {
    value.into_arg()
}

/// An IN array, IN strings or file names.
pub fn input<'i, T>(value: impl Input<'i, T>) -> Arg<'i, 'static> {
    Arg::input(value)
}

/// An INOUT array or INOUT strings.
pub fn inout<'o, T>(value: impl InOut<'o, T>) -> Arg<'static, 'o> {
    Arg::inout(value)
}

/// The place of an OUT or WORK parameter or of a callback.
pub fn none() -> Arg<'static, 'static> {
    Arg::none()
}

/// Separate borrows of all the values.
pub fn unpack<const N: usize>(values: &mut [Value]) -> Result<[&mut Value; N]> {
    let count = values.len();
    <&mut [Value; N]>::try_from(values)
        .map(<[Value; N]>::each_mut)
        .map_err(|_| {
            Error::new(
                ErrorKind::SignatureMismatch,
                format!("expected {N} values, but got {count}"),
            )
        })
}

/// Lends numbers for reading.
pub fn read<'v, T, B: BindIn<'v, T>>(value: &'v mut Value) -> Result<B> {
    B::bind(value)
}

/// Lends numbers for writing.
pub fn write<'v, T, B: BindMut<'v, T>>(value: &'v mut Value) -> Result<B> {
    B::bind(value)
}

/// Moves a value out: `T`, `Vec<T>`, `ArrayN<T>`, `S` or `P`.
pub fn take<R: FromValue>(value: &mut Value) -> Result<R> {
    std::mem::take(value).get()
}

/// Stores a result: `T`, `Vec<T>`, `ArrayN<T>`, `S` or `P`.
pub fn put(value: &mut Value, result: impl Into<Value>) {
    *value = result.into();
}

/// Stores a result that is declared as `a(m, n)`, without a copy if it is column-major.
pub fn put_columns<T: Element, D: ndarray::Dimension>(
    value: &mut Value,
    result: ndarray::Array<T, D>,
) {
    *value = Value::of_array(result, ninf_model::Order::ColumnMajor);
}

/// Registers a module's routines before `main`, so that any worker of this program serves them.
#[doc(hidden)]
#[macro_export]
macro_rules! __ninf_serve {
    ($module:path, native $symbol:ident, rust [$($glue:expr),* $(,)?] $(,)?) => {
        const _: () = {
            unsafe extern "C" {
                safe static $symbol: $crate::__private::NativeModule;
            }
            $crate::__ninf_serve!(@register $module, ::core::option::Option::Some(&$symbol), $($glue),*);
        };
    };
    ($module:path, rust [$($glue:expr),* $(,)?] $(,)?) => {
        const _: () = {
            $crate::__ninf_serve!(@register $module, ::core::option::Option::None, $($glue),*);
        };
    };
    (@register $module:path, $native:expr, $($glue:expr),*) => {
        extern "C" fn __ninf_register() {
            $crate::__private::register($crate::__private::Offer {
                module: &$module,
                native: $native,
                rust: &[$($glue),*],
            });
        }
        #[used]
        #[unsafe(link_section = ".init_array")]
        static __NINF_REGISTER: extern "C" fn() = __ninf_register;
    };
}

/// Carries `#[link]` attributes. As another crate's macro, it passes `#![forbid(unsafe_code)]`.
#[doc(hidden)]
#[macro_export]
macro_rules! __ninf_link {
    ($(#[$link:meta])*) => {
        $(#[$link])*
        unsafe extern "C" {}
    };
}
