//! What stubs accept for a `char`.

use super::{Arg, Value};
use crate::Error;

/// What can be passed for an IN `char` (`T` is `i8`) or `unsigned char` (`u8`): that number, or
/// one ASCII character as in `'N'` and `"N"`. Any other text fails the call.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for a `char`",
    note = "pass a letter, as in `'N'` or `\"N\"`, or a number of the type `{T}`"
)]
pub trait Letter<T>: sealed::Sealed<T> {}

pub(crate) mod sealed {
    pub trait Sealed<T> {
        fn into_arg(self) -> crate::Arg<'static, 'static>;
    }
}

/// The marshaller turns the code into a `char` of either sign.
fn text(text: &str) -> Arg<'static, 'static> {
    let code = ninf_model::letter(text.as_bytes()).map_err(Error::argument);
    Arg::encoded(code.map(Value::from))
}

// Each `T` has one integer type, so that a bare literal is inferred to have it.
macro_rules! letters {
    ($($number:ty),*) => {$(
        letters!(@one $number: $number => |code| Value::from(code).into());
        letters!(@one $number: char => |one| text(one.encode_utf8(&mut [0; 4])));
        letters!(@one $number: &str => |one| text(one));
        letters!(@one $number: &String => |one| text(one));
    )*};
    (@one $number:ty: $from:ty => |$this:ident| $arg:expr) => {
        impl Letter<$number> for $from {}
        impl sealed::Sealed<$number> for $from {
            fn into_arg(self) -> Arg<'static, 'static> {
                let $this = self;
                $arg
            }
        }
    };
}

letters!(i8, u8);
