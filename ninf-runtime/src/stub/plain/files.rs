//! File parameters. They have types of their own, since a path alone does not say whether its
//! content should travel, or which way.

use std::marker::PhantomData;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use ninf_model::{Mode, Shape, Type};

use super::Param;
use super::argument::Accepts;
use crate::{Arg, Error, Result, Value};

pub struct One<F>(PhantomData<F>);
pub struct Many<F>(PhantomData<F>);

impl<'i, 'o, F, A: AsRef<Path>> Accepts<'i, 'o, A> for One<F> {
    fn accept(path: A) -> Arg<'i, 'o> {
        Many::<F>::accept([path])
    }
}

impl<'i, 'o, F, A: IntoIterator<Item: AsRef<Path>>> Accepts<'i, 'o, A> for Many<F> {
    fn accept(paths: A) -> Arg<'i, 'o> {
        Value::from(
            paths
                .into_iter()
                .map(|path| Some(path.as_ref().to_owned()))
                .collect::<Vec<_>>(),
        )
        .into()
    }
}

macro_rules! file_param {
    ($file:ident, $mode:ident, $ty:ty, $kind:ident, $shape:expr, |$files:ident| $lend:expr => $lent:ty) => {
        #[diagnostic::do_not_recommend]
        impl Param for $ty {
            const MODE: Mode = Mode::$mode;
            type Kind = $kind<$file>;
            type Held = Vec<$file>;
            type Staged<'h> = &'h Vec<$file>;
            type Lent<'s, 'h: 's> = $lent;

            fn describe() -> (Type, Shape) {
                (Type::File, $shape)
            }

            fn receive(value: Value) -> Result<Vec<$file>> {
                let named = |path: Option<PathBuf>| {
                    path.map($file)
                        .ok_or_else(|| Error::argument("expected a file, but got NULL"))
                };
                value
                    .get::<Vec<Option<PathBuf>>>()?
                    .into_iter()
                    .map(named)
                    .collect()
            }

            fn stage(held: &mut Vec<$file>) -> &Vec<$file> {
                held
            }

            fn lend<'s, 'h: 's>($files: &'s mut Self::Staged<'h>) -> Self::Lent<'s, 'h> {
                $lend
            }

            fn give_back(held: Vec<$file>) -> Result<Value> {
                Ok(held
                    .into_iter()
                    .map(|file| Some(file.0))
                    .collect::<Vec<_>>()
                    .into())
            }
        }
    };
}

macro_rules! files {
    ($($(#[$doc:meta])* $file:ident: $mode:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// The caller passes a path on its own machine. The routine gets the path of a temporary
        /// file, which is deleted after the call. For a local call, make one with `into()`.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $file(PathBuf);

        impl<P: AsRef<Path> + ?Sized> From<&P> for $file {
            fn from(path: &P) -> Self {
                Self(path.as_ref().to_owned())
            }
        }

        impl From<PathBuf> for $file {
            fn from(path: PathBuf) -> Self {
                Self(path)
            }
        }

        impl Deref for $file {
            type Target = Path;

            fn deref(&self) -> &Path {
                &self.0
            }
        }

        impl AsRef<Path> for $file {
            fn as_ref(&self) -> &Path {
                &self.0
            }
        }

        file_param!($file, $mode, $file, One, Shape::Scalar, |files| files[0].clone() => $file);
        file_param!($file, $mode, &'static $file, One, Shape::Scalar, |files| &files[0] => &'s $file);
        file_param!($file, $mode, Vec<$file>, Many, Shape::Dynamic(Some(1)), |files| files.clone() => Vec<$file>);
        file_param!($file, $mode, &'static [$file], Many, Shape::Dynamic(Some(1)), |files| files => &'s [$file]);
    )*};
}

files! {
    /// A parameter of a `#[ninf_remote]` routine: a file whose content goes to the routine.
    InFile: In;
    /// A parameter of a `#[ninf_remote]` routine: a file that starts empty, and goes to the caller if it is written.
    OutFile: Out;
    /// A parameter of a `#[ninf_remote]` routine: a file whose content goes both ways.
    InOutFile: InOut;
}
