//! Naming a user's type outside its signature, with one error if it is unsuitable.
#![allow(missing_docs)]

use super::param::Cost;
use super::{Constructs, Param, Portable, Returned, Saved, Size};

/// The type `T` of `fn(&'static ()) -> T`. There every elided lifetime becomes `'static`, even
/// one hidden in an alias.
pub type Static<F> = <F as Function>::Output;

/// `T`, once `PASSED` has been computed by one of the functions below. If that does not compile,
/// the compiler says so at the user's type, and keeps quiet about every use of this one.
pub type Checked<const PASSED: bool, T> = <Verdict<PASSED> as Pass<T>>::Type;

pub trait Function {
    type Output;
}

impl<T> Function for fn(&'static ()) -> T {
    type Output = T;
}

pub struct Verdict<const PASSED: bool>;

pub trait Pass<T> {
    type Type;
}

impl<T> Pass<T> for Verdict<true> {
    type Type = T;
}

pub const fn parameter<T: Param>() -> bool {
    true
}

pub const fn result<T: Returned>() -> bool {
    true
}

pub const fn serde<T: Portable>() -> bool {
    true
}

pub const fn saved<T: Saved>() -> bool {
    true
}

pub const fn constructor<T: Constructs<Object>, Object>() -> bool {
    true
}

pub const fn cost<T: Cost>() -> bool {
    true
}

pub const fn size<T: Size>() -> bool {
    true
}
