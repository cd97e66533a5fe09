//! What a routine returns: a value, or a `Result` whose error reaches the caller with its type.

use std::convert::Infallible;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Data;
use super::encoding::{from_bytes, to_bytes};
use crate::marshal::split_raised;
use crate::worker::Fault;
use crate::{Error, ErrorKind};

/// The type of a routine's result.
#[diagnostic::on_unimplemented(
    message = "a remote routine cannot return `{Self}`",
    label = "unsupported result",
    note = "the error of a `Result` needs `Serialize` and `Deserialize`; for others, use `.map_err(|e| e.to_string())`",
    note = "the value must be owned, not a view: numbers, `String`, `Vec`, ndarray arrays or tuples",
    note = "for your own type, add `#[derive(Serialize, Deserialize, ninf_runtime::Data)]`; wrap another crate's in `ninf_runtime::Serde`"
)]
pub trait Returned {
    /// What the caller gets.
    type Ok: Data;
    /// The routine's own error.
    type Err;

    /// Splits a result on the worker. `show` puts an error into words.
    fn split(self, show: fn(&Self::Err) -> String) -> Result<Self::Ok, Fault>;
    /// Decodes on the client the error that `split` encoded.
    fn raise(bytes: &[u8]) -> Error<Self::Err>;
}

#[diagnostic::do_not_recommend]
impl<T: Data> Returned for T {
    type Ok = T;
    type Err = Infallible;

    fn split(self, _: fn(&Infallible) -> String) -> Result<T, Fault> {
        Ok(self)
    }

    fn raise(bytes: &[u8]) -> Error {
        let message = format!(
            "the worker's routine returned an error, which this program's cannot: {}",
            split_raised(bytes).0
        );
        Error::new(ErrorKind::Routine, message)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Data, E: Serialize + DeserializeOwned> Returned for Result<T, E> {
    type Ok = T;
    type Err = E;

    fn split(self, show: fn(&E) -> String) -> Result<T, Fault> {
        self.map_err(|error| match to_bytes(&error) {
            Ok(encoded) => {
                let text = show(&error);
                Fault::Raised([&text.len().to_le_bytes(), text.as_bytes(), &encoded].concat())
            }
            Err(unsent) => unsent.within(show(&error)).into(),
        })
    }

    fn raise(bytes: &[u8]) -> Error<E> {
        let (text, encoded) = split_raised(bytes);
        match from_bytes(encoded) {
            Ok(error) => Error::raised(error, &text),
            Err(why) => Error::new(
                ErrorKind::Routine,
                format!("the routine failed: {text} ({why})"),
            )
            .widen(),
        }
    }
}

/// The result of a constructor of `T`.
#[diagnostic::on_unimplemented(
    message = "a function without `self` must be a constructor, but this one returns `{Self}`",
    label = "expected `Self`, or a `Result` of it whose error has `Serialize` and `Deserialize`",
    note = "take `&self` to make it a method, or move it to an `impl` block without `#[ninf_remote]`"
)]
pub trait Constructs<T> {
    /// What is left for the caller once the object stays on the worker.
    type Rest: Returned<Ok = ()>;

    /// Hands the object to `keep`.
    fn keep(self, keep: impl FnOnce(T)) -> Self::Rest;
}

#[diagnostic::do_not_recommend]
impl<T> Constructs<T> for T {
    type Rest = ();

    fn keep(self, keep: impl FnOnce(T)) {
        keep(self);
    }
}

#[diagnostic::do_not_recommend]
impl<T, E: Serialize + DeserializeOwned> Constructs<T> for Result<T, E> {
    type Rest = Result<(), E>;

    fn keep(self, keep: impl FnOnce(T)) -> Result<(), E> {
        self.map(keep)
    }
}

/// `(&&&Show(error)).__ninf_text()` uses `Display` if the type has it, else `Debug`, else its name.
/// The odd name keeps clear of users' traits.
pub mod show {
    #![allow(missing_docs)]

    pub struct Show<'a, E>(pub &'a E);

    pub trait ByDisplay {
        fn __ninf_text(&self) -> String;
    }

    pub trait ByDebug {
        fn __ninf_text(&self) -> String;
    }

    pub trait ByName {
        fn __ninf_text(&self) -> String;
    }

    impl<E: std::fmt::Display> ByDisplay for &&Show<'_, E> {
        fn __ninf_text(&self) -> String {
            self.0.to_string()
        }
    }

    impl<E: std::fmt::Debug> ByDebug for &Show<'_, E> {
        fn __ninf_text(&self) -> String {
            format!("{:?}", self.0)
        }
    }

    impl<E> ByName for Show<'_, E> {
        fn __ninf_text(&self) -> String {
            format!("a `{}`", std::any::type_name::<E>())
        }
    }
}
