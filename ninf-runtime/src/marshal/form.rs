//! What stored bytes are, and which parameters they can stand for.

use std::fmt;

use ninf_model::{Layout, MAX_RANK, Number, Order, Param, Shape, Type};
use serde::{Deserialize, Serialize};

use crate::data::{Buffer, Repr, View};
use crate::{Error, Result, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Number(Number),
    /// Strings, packed as on the wire.
    Text,
    Serde,
    File,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Sent", into = "Sent")]
pub(crate) struct Form {
    pub kind: Kind,
    /// The shape is empty for all but arrays of numbers.
    pub shape: Vec<usize>,
    /// The order is column-major only with two or more dimensions, and never `Unstated`.
    pub order: Order,
    pub bytes: u64,
    /// The extension of the file's name, if the data is a file.
    pub extension: String,
}

/// A form as it travels. The element order is part of the kind, so that a worker which knows of no
/// column-major forms can still read the row-major ones.
#[derive(Serialize, Deserialize)]
struct Sent(SentKind, Vec<usize>, u64, String);

#[derive(Serialize, Deserialize)]
enum SentKind {
    Number(Number),
    Text,
    Serde,
    File,
    ColumnMajor(Number),
}

impl From<Form> for Sent {
    fn from(form: Form) -> Self {
        let kind = match (form.kind, form.order) {
            (Kind::Number(number), Order::ColumnMajor) => SentKind::ColumnMajor(number),
            (Kind::Number(number), _) => SentKind::Number(number),
            (Kind::Text, _) => SentKind::Text,
            (Kind::Serde, _) => SentKind::Serde,
            (Kind::File, _) => SentKind::File,
        };
        Self(kind, form.shape, form.bytes, form.extension)
    }
}

impl From<Sent> for Form {
    fn from(Sent(kind, shape, bytes, extension): Sent) -> Self {
        let (kind, order) = match kind {
            SentKind::ColumnMajor(number) => (Kind::Number(number), Order::ColumnMajor),
            SentKind::Number(number) => (Kind::Number(number), Order::RowMajor),
            SentKind::Text => (Kind::Text, Order::RowMajor),
            SentKind::Serde => (Kind::Serde, Order::RowMajor),
            SentKind::File => (Kind::File, Order::RowMajor),
        };
        Self {
            extension,
            ..Self::new(kind, shape, bytes).in_order(order)
        }
    }
}

impl Kind {
    pub fn of(ty: &Type) -> Option<Self> {
        match ty {
            Type::Number(number) => Some(Self::Number(*number)),
            Type::String => Some(Self::Text),
            Type::Serde => Some(Self::Serde),
            Type::File => Some(Self::File),
            _ => None,
        }
    }

    pub fn to_type(self) -> Type {
        match self {
            Self::Number(number) => Type::Number(number),
            Self::Text => Type::String,
            Self::Serde => Type::Serde,
            Self::File => Type::File,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text => f.write_str("text"),
            Self::Serde => f.write_str("a serde value"),
            Self::File => f.write_str("a file"),
        }
    }
}

impl Form {
    pub fn new(kind: Kind, shape: Vec<usize>, bytes: u64) -> Self {
        let extension = String::new();
        Self {
            kind,
            shape,
            order: Order::RowMajor,
            bytes,
            extension,
        }
    }

    /// The form that the same array has in a routine whose parameter has this `order`.
    pub fn in_order(self, order: Order) -> Self {
        let order = match order {
            Order::ColumnMajor if self.shape.len() > 1 => order,
            _ => Order::RowMajor,
        };
        Self { order, ..self }
    }

    /// Copies the numbers in `buffer` into this element `order`, keeping their indices.
    pub fn reorder(&self, buffer: &Buffer, order: Order) -> Result<Buffer> {
        View::of_buffer(buffer, self.number(), self.shape.clone(), self.order)
            .to_buffer(buffer, order)
    }

    fn number(&self) -> Number {
        match self.kind {
            Kind::Number(number) => number,
            _ => Number::U8,
        }
    }

    /// Validates a form that another process has sent.
    pub fn checked(self) -> Result<Self> {
        let is_sound = match self.kind {
            Kind::Number(number) => Layout::whole(self.shape.clone())
                .is_ok_and(|it| (it.elements() * number.size()) as u64 == self.bytes),
            _ => self.shape.is_empty() && i64::try_from(self.bytes).is_ok(),
        };
        let is_named = super::is_extension(self.extension.as_bytes());
        match is_sound && is_named && self.shape.len() <= MAX_RANK {
            true => Ok(self),
            false => Err(Error::protocol("data does not match its description")),
        }
    }

    /// Allocates room for the bytes, aligned for their type.
    pub fn buffer(&self) -> Result<Buffer> {
        let number = self.number();
        Buffer::zeroed(number, self.bytes as usize / number.size())
    }

    /// `bytes` must be as long as the form says.
    pub fn copy(&self, bytes: &[u8]) -> Result<Buffer> {
        let mut buffer = self.buffer()?;
        if buffer.bytes().len() != bytes.len() {
            return Err(Error::protocol("data does not match its description"));
        }
        buffer.bytes_mut().copy_from_slice(bytes);
        Ok(buffer)
    }

    /// Splits a value into its form and its bytes. It fails for files.
    pub fn split(value: Value) -> Result<(Self, Buffer)> {
        let order = value.order();
        let (kind, shape, buffer) = match value.0 {
            Repr::Array {
                number,
                shape,
                buffer,
                ..
            } => (Kind::Number(number), shape, buffer),
            Repr::Scalar(scalar) => {
                let mut buffer = Buffer::zeroed(scalar.number, 1)?;
                buffer.bytes_mut().copy_from_slice(scalar.bytes());
                (Kind::Number(scalar.number), Vec::new(), buffer)
            }
            Repr::Strings(texts) => (Kind::Text, Vec::new(), super::pack_strings(&texts)),
            Repr::Encoded(buffer) => (Kind::Serde, Vec::new(), buffer),
            Repr::Empty | Repr::Files(_) => return Err(value.mismatch("numbers or text")),
        };
        Ok((
            Self::new(kind, shape, buffer.bytes().len() as u64).in_order(order),
            buffer,
        ))
    }

    /// The opposite of [`split`](Self::split). A file gives its bytes.
    pub fn join(&self, buffer: Buffer) -> Result<Value> {
        let (number, shape) = match self.kind {
            Kind::Number(number) => (number, self.shape.clone()),
            Kind::File => (Number::U8, vec![self.bytes as usize]),
            Kind::Serde => return Ok(Value(Repr::Encoded(buffer))),
            Kind::Text => {
                return super::unpack_strings(buffer.bytes()).map(Value::from_byte_strings);
            }
        };
        Ok(Value::array(number, shape, self.order, buffer))
    }
}

/// Checks data against a parameter, as far as it is known, by the rules for an ordinary argument.
pub(crate) fn fit(
    kind: Option<Kind>,
    shape: Option<&[usize]>,
    param: &Param,
    layout: Option<&Layout>,
) -> Result<()> {
    let wrong = |expected: &dyn fmt::Display, actual: &dyn fmt::Display| {
        let why = format!("expected {expected}, but the data handle has {actual}");
        Err(Error::argument(why))
    };
    if param.ty == Type::Any {
        return Ok(());
    }
    let Some(expected) = Kind::of(&param.ty) else {
        return Err(Error::argument("a data handle cannot be a callback"));
    };
    if let Some(kind) = kind.filter(|&kind| kind != expected) {
        return wrong(&expected, &kind);
    }
    if let Some(count @ (0 | 2..)) = layout.map(Layout::elements)
        && expected == Kind::File
    {
        return wrong(&format_args!("{count} files"), &"one");
    }
    let (Kind::Number(_), Some(shape)) = (expected, shape) else {
        return Ok(());
    };
    let (elements, actual) = (
        shape.iter().product::<usize>(),
        format_args!("the shape {shape:?}"),
    );
    match (&param.shape, layout) {
        (_, Some(layout)) => {
            let are_shaped = shape.len() > 1 && layout.shape.len() > 1;
            match elements != layout.elements() || (are_shaped && shape != layout.shape) {
                true => wrong(&format_args!("the shape {:?}", layout.shape), &actual),
                false => Ok(()),
            }
        }
        (Shape::Scalar, _) if elements != 1 => wrong(&"one element", &actual),
        (Shape::Dynamic(Some(rank)), _) if *rank != shape.len() && *rank != shape.len().max(1) => {
            wrong(&format_args!("a {rank}-D array"), &actual)
        }
        _ => Ok(()),
    }
}
