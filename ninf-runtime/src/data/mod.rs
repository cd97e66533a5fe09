//! What calls carry: arguments that callers lend, and values that receivers own.

mod arg;
mod buffer;
mod convert;
mod debug;
mod element;
mod input;
pub mod json;
mod letter;
mod loan;
mod number;
mod parameter;
mod region;
#[cfg(test)]
mod tests;
mod tiles;
mod value;
mod view;

pub use arg::Arg;
pub(crate) use arg::{Data, HandleArg, Store};
pub(crate) use buffer::{Buffer, BufferCache, free_spares};
pub use convert::{FromValue, ListItem};
pub(crate) use convert::{dimension, shape_in_order};
pub use element::Element;
pub(crate) use element::Scalar;
pub(crate) use input::sealed::{Seal, Sealed};
pub use input::{Destinations, InOut, Input};
pub use letter::Letter;
pub(crate) use loan::{Access, BufferHolder, ExtendedToken, LoanNumber, LoanToken};
pub use number::AnyNumber;
pub use parameter::convert;
pub(crate) use region::Region;
pub(crate) use tiles::CACHE_LINE;
pub use value::Value;
pub(crate) use value::{Repr, Texts};
pub(crate) use view::View;
