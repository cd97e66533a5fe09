//! The parameters for which stubs accept a data handle.

use std::path::PathBuf;

use ndarray::Array;

use crate::data::Sealed;
use crate::stub::plain::{Accepts, One, kind};
use crate::{Arg, DataHandle, Element, InOut, Input};

impl<T> Sealed<T> for DataHandle<T> {}
impl<T> Sealed<T> for &DataHandle<T> {}
impl<T> Sealed<T> for &mut DataHandle<T> {}

impl<'i, T> Input<'i, T> for DataHandle<T> {
    fn into_arg(self) -> Arg<'i, 'static> {
        self.pass(false)
    }
}

impl<'i, T> Input<'i, T> for &DataHandle<T> {
    fn into_arg(self) -> Arg<'i, 'static> {
        self.pass(false)
    }
}

impl<'o, T> InOut<'o, T> for &mut DataHandle<T> {
    fn into_arg(self) -> Arg<'static, 'o> {
        self.pass(true)
    }
}

/// Stubs take a file as an `Input` whatever its mode.
impl<'i> Input<'i, PathBuf> for &mut DataHandle<PathBuf> {
    fn into_arg(self) -> Arg<'i, 'static> {
        self.pass(true)
    }
}

macro_rules! accepts {
    ($([$($generics:tt)*] $kind:ty: $argument:ty => $is_mutable:literal;)*) => {$(
        impl<'i, 'o, $($generics)*> Accepts<'i, 'o, $argument> for $kind {
            fn accept(handle: $argument) -> Arg<'i, 'o> {
                handle.pass($is_mutable)
            }
        }
    )*};
}

accepts! {
    [T: Element] kind::Number<T>: &DataHandle<T> => false;
    [T: Element] kind::Number<T>: DataHandle<T> => false;
    [T] kind::Encoded<T>: &DataHandle<T> => false;
    [T] kind::Encoded<T>: DataHandle<T> => false;
    [T] kind::EncodedSlice<Vec<T>>: &DataHandle<Vec<T>> => false;
    [T] kind::WriteEncoded<Vec<T>>: &mut DataHandle<Vec<T>> => true;
    [T] kind::Replace<T>: &mut DataHandle<T> => true;
    [T] kind::Replace<Vec<T>>: &mut DataHandle<T> => true;
    [T, D] kind::Replace<Array<T, D>>: &mut DataHandle<T> => true;
    [F] One<F>: &DataHandle<PathBuf> => false;
    [F] One<F>: DataHandle<PathBuf> => false;
    [F] One<F>: &mut DataHandle<PathBuf> => true;
}
