//! The interface model: what a server executable offers, and how big each argument is.
//!
//! An IDL file and a `#[ninf_remote]` item both become [`Entry`] values. The compiler, the
//! client and the worker all take sizes and sections from here, so they cannot disagree.

mod description;
mod expr;
mod interface;
mod layout;
mod letter;
mod order;
mod signature;
mod sizes;
mod template;
mod xml;

pub use description::{DESCRIPTION_VERSION, DescriptionError};
pub use expr::{BinaryOp, EvalError, Expr};
pub use interface::{
    Backend, Command, Dim, Distribution, Entry, EntryKind, Interface, Isolation, Method, Mode,
    Number, Order, Param, Range, Role, Shape, Type,
};
pub use layout::{Layout, LayoutError, Span};
pub use letter::{LetterError, letter};
pub use order::OrderError;
pub use sizes::SizeError;
pub use template::{Template, TemplateError};
pub use xml::escape_xml;

/// The most parameters of one method or callback.
pub const MAX_PARAMS: usize = 1024;
/// The most dimensions of one array.
pub const MAX_RANK: usize = 32;
/// The most levels of operators in one size expression.
pub const MAX_EXPR_DEPTH: usize = 200;
