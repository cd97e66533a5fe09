//! The one marshaller: which values travel, in what order and at what size.
//!
//! A call and a callback are the same exchange in opposite directions, so both ends use both
//! halves. The [`caller`] turns arguments into a request and the reply into results; the
//! [`callee`] turns the request into values for a routine and those into the reply.
//!
//! A request has the numeric scalars first, because sizes may name later parameters, and then
//! the rest in declaration order. A reply has the OUT and INOUT values in declaration order.
//! An array's elements travel in the order of the routine's memory. Its shape goes before them
//! if the routine decides it, as for `x(:)` and `x(count <= bound)`.
//!
//! Each half's `receive` runs under a connection's lock, and only queues work on files. What
//! writes a message or prepares a routine's values may wait for a disk, and runs under no lock.

pub(crate) mod callee;
pub(crate) mod caller;
mod form;
mod numbers;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

use ninf_model::{Layout, Method, Number, Order, Param, Shape, Type};

pub(crate) use form::{Form, Kind, fit};
pub(crate) use numbers::Numbers;
pub(crate) use reader::{read_failure, unpack_strings};
pub(crate) use writer::{failure, pack_strings, with_bytes};

use crate::data::{BufferCache, Repr, Value};
use crate::os::files::{FileQueue, Scratch};
use crate::{Error, Result};

/// Values up to this size go in the message's own frame.
const INLINE: usize = 1 << 10;
/// The most strings in one OUT or WORK parameter.
const MAX_STRINGS: usize = 1 << 26;
/// The most files in one parameter.
const MAX_FILES: usize = 1 << 16;
/// A NULL string has this in place of its length.
const NULL_STRING: u64 = u64::MAX;

/// The byte before each value, which says how it travels.
mod encoding {
    /// A NULL file name, or an optional parameter that has no value.
    pub const NULL: u8 = 0;
    /// A length and the bytes.
    pub const INLINE: u8 = 1;
    /// A length; the bytes follow in `Data` frames.
    pub const CHUNKED: u8 = 2;
    /// These stand in place of the rank of an `any` value that is not plain bytes, as an agent passes
    /// it on. The first is before a form and a block, and the second before a list of files.
    pub const WITH_FORM: u8 = 255;
    pub const AS_FILE: u8 = 254;
    /// A scalar's bytes.
    pub const SCALAR: u8 = 3;
    /// An empty file name.
    pub const UNNAMED: u8 = 4;
    /// This comes before `INLINE` or `CHUNKED`, and says that serde has encoded the bytes.
    pub const SERDE: u8 = 5;
    /// A file's extension follows, and then its content as `INLINE` or `CHUNKED`.
    pub const FILE: u8 = 6;
    /// An OUT file that the routine left as it was given.
    pub const UNWRITTEN: u8 = 7;
    /// An optional parameter's value follows.
    pub const SOME: u8 = 8;
}

/// Where a callee keeps the values of its calls.
#[derive(Default)]
pub(crate) struct Workspace {
    pub cache: BufferCache,
    pub scratch: Scratch,
    pub files: FileQueue,
}

/// The parameters of a method or of one of its callbacks.
#[derive(Clone, Copy)]
pub(crate) struct Signature<'a> {
    pub params: &'a [Param],
    method: &'a Method,
    /// A callback's signature has the scalars of the call that it belongs to.
    outer: Option<&'a [Option<i64>]>,
    bound: &'a [Bound],
}

/// A parameter that a data handle stands for.
#[derive(Clone, Copy)]
pub(crate) struct Bound {
    pub position: usize,
    /// The request leaves it out.
    pub is_read: bool,
    /// The reply has a receipt in its place.
    pub is_kept: bool,
}

impl<'a> Signature<'a> {
    pub fn of(method: &'a Method) -> Self {
        Self {
            params: &method.params,
            method,
            outer: None,
            bound: &[],
        }
    }

    pub fn with(self, bound: &'a [Bound]) -> Self {
        Self { bound, ..self }
    }

    #[inline]
    fn is_read(&self, position: usize) -> bool {
        (self.bound.iter()).any(|it| it.position == position && it.is_read)
    }

    #[inline]
    fn is_kept(&self, position: usize) -> bool {
        (self.bound.iter()).any(|it| it.position == position && it.is_kept)
    }

    /// `None` unless the parameter at `position` is a callback.
    pub fn of_callback(
        method: &'a Method,
        position: usize,
        scalars: &'a [Option<i64>],
    ) -> Option<Self> {
        match &method.params.get(position)?.ty {
            Type::Callback(params) => Some(Self {
                params,
                method,
                outer: Some(scalars),
                bound: &[],
            }),
            _ => None,
        }
    }

    /// A declared array's layout. A callback ignores its own `scalars`.
    pub fn layout(&self, param: &Param, scalars: &[Option<i64>]) -> Result<Option<Layout>> {
        let Shape::Array(dims) = &param.shape else {
            return Ok(None);
        };
        let shrink = self.method.shrink && matches!(param.ty, Type::Number(_));
        let layout = Layout::of(
            dims,
            shrink,
            &self.method.params,
            self.outer.unwrap_or(scalars),
        );
        layout
            .map(|it| Some(it.in_order(param.order)))
            .map_err(Error::argument)
    }

    /// Refuses a matrix that Fortran would see transposed. `rank` is that of the caller's array.
    #[inline]
    pub fn check_order(&self, param: &Param, rank: Option<usize>) -> Result<()> {
        if param.order != Order::Unstated && !matches!(param.ty, Type::Callback(_)) {
            return Ok(());
        }
        param
            .check_order(rank, &self.method.params)
            .map_err(Error::argument)
    }

    /// Says which parameter an error is about.
    pub fn blame(&self, param: &Param, error: Error) -> Error {
        error.within(self.name(param))
    }

    fn name(&self, param: &Param) -> String {
        format!("parameter `{}`", param.to_idl(&self.method.params))
    }
}

/// Whether `text` is safe to put at the end of a file's name on the other side.
pub(crate) fn is_extension(text: &[u8]) -> bool {
    text.len() <= 16 && text.iter().all(u8::is_ascii_alphanumeric)
}

/// The type of a parameter that goes in the first part of a request.
fn leading_scalar(param: &Param) -> Option<Number> {
    match (&param.ty, &param.shape) {
        (Type::Number(number), Shape::Scalar) if param.mode.is_sent() && !param.is_optional => {
            Some(*number)
        }
        _ => None,
    }
}

/// Checks the number of strings or files against the declaration.
fn check_count(param: &Param, layout: Option<&Layout>, count: usize) -> Result<()> {
    let expected = match (&param.shape, layout) {
        (Shape::Scalar, _) => 1,
        (_, Some(layout)) => layout.elements(),
        _ => count,
    };
    if param.ty == Type::File && count > MAX_FILES {
        return Err(Error::argument(format!(
            "{count} files are over the limit of {MAX_FILES}"
        )));
    }
    if count != expected {
        return Err(Error::argument(format!(
            "expected {expected} elements, but got {count}"
        )));
    }
    Ok(())
}

/// Checks and unpacks a value once all its bytes have arrived.
fn complete(param: &Param, layout: Option<&Layout>, value: &mut Value) -> Result<()> {
    match (&param.ty, &value.0) {
        (Type::String, Repr::Encoded(packed)) => {
            let texts = reader::unpack_strings(packed.bytes())?;
            check_count(param, layout, texts.len())?;
            value.0 = Repr::Strings(texts);
        }
        (Type::Number(Number::Bool), Repr::Scalar(_) | Repr::Array { .. }) => {
            value.memory::<bool>()?;
        }
        _ => {}
    }
    Ok(())
}

/// Checks and unpacks a value that comes from the store.
pub(crate) fn check_value(param: &Param, layout: Option<&Layout>, value: &mut Value) -> Result<()> {
    match &value.0 {
        Repr::Strings(texts) => check_count(param, layout, texts.len()),
        _ => complete(param, layout, value),
    }
}

/// Holds a message to the site's limit.
pub(crate) fn check_size(size: u64, limit: u64) -> Result<()> {
    if size <= limit {
        return Ok(());
    }
    let why =
        format!("the values take {size} bytes, over the limit of {limit}; see `max_call_size`");
    Err(Error::new(crate::ErrorKind::Resource, why))
}

fn unsupported() -> Error {
    Error::argument("this release of Ninf cannot pass that type")
}

/// A routine's error travels as its text, for callers that lack its type, and then itself.
pub(crate) fn split_raised(bytes: &[u8]) -> (std::borrow::Cow<'_, str>, &[u8]) {
    let parts = bytes
        .split_first_chunk()
        .and_then(|(len, rest)| rest.split_at_checked(usize::from_le_bytes(*len)));
    let (text, encoded) = parts.unwrap_or_default();
    (String::from_utf8_lossy(text), encoded)
}
