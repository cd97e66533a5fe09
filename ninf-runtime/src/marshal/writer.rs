//! Writes values into a message, after checking them against their declarations.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ninf_model::{Layout, MAX_RANK, Mode, Number, Order, Param, Shape, Type};

use super::{Form, Kind};
use super::{INLINE, NULL_STRING, check_count, encoding, is_extension, unsupported};
use crate::data::{Access, Buffer, Data, ExtendedToken, Region, Repr, Scalar, Texts, Value, View};
use crate::os::files;
use crate::wire::{Envelope, Label, MAX_FRAME, MAX_MESSAGE, Outgoing, Source, Status};
use crate::{Error, ErrorKind, Result};

/// The most of an error's message that is sent.
const MAX_MESSAGE_TEXT: usize = 64 << 10;

/// A message, with the loan of the arrays that its values borrow.
pub(super) struct Writer<'a>(pub Outgoing, &'a dyn Access);

/// A reply or an answer that reports `error`. It has no sources, so it can always be sent.
pub(crate) fn failure(error: &Error) -> Outgoing {
    let text = error.to_string();
    let text = &text.as_bytes()[..text.len().min(MAX_MESSAGE_TEXT)];
    let mut writer = Writer::new(0, ExtendedToken::NONE);
    writer.length(encoding::INLINE, text.len());
    writer.0.head.extend_from_slice(text);
    Outgoing {
        tag: Status::Failed(error.kind()).tag(),
        ..writer.0
    }
}

/// A reply that is one block of bytes.
pub(crate) fn with_bytes(status: Status, bytes: Vec<u8>) -> Result<Outgoing> {
    let mut writer = Writer::new(0, ExtendedToken::NONE);
    writer.buffer(Buffer::from_vec(bytes));
    writer.finish(status.tag())
}

impl<'a> Writer<'a> {
    /// Makes room for a typical head of so many `params`, which would otherwise grow in steps.
    #[inline]
    pub fn new(params: usize, loan: &'a dyn Access) -> Self {
        let mut message = Outgoing::default();
        message.head.reserve_exact(64 * params.min(8));
        Self(message, loan)
    }

    pub fn finish(self, tag: u64) -> Result<Outgoing> {
        if Envelope::LEN + Label::LEN + self.0.head.len() > MAX_FRAME {
            let why = format!(
                "the values' descriptions are over the limit of {MAX_FRAME} bytes; pass fewer files"
            );
            return Err(Error::new(ErrorKind::Resource, why));
        }
        Ok(Outgoing { tag, ..self.0 })
    }

    #[inline]
    pub fn scalar(&mut self, number: Number, data: &Data) -> Result<Scalar> {
        let scalar = match data {
            Data::Value(value) => to_scalar(number, value)?,
            Data::Handle(_) => return Err(mismatch(&Type::Number(number), data)),
            Data::Failed(error) => return Err(error.clone()),
            Data::View(view, owner) => {
                let access = owner
                    .as_ref()
                    .map_or(self.1, |buffer| buffer as &dyn Access);
                let whole = Layout::whole(Vec::new()).map_err(Error::argument)?;
                let mut scalar = Scalar::zero(number);
                select(view, number, &whole)?.gather(access, 0, scalar.bytes_mut());
                scalar
            }
        };
        self.0.head.push(encoding::SCALAR);
        self.0.head.extend_from_slice(scalar.bytes());
        Ok(scalar)
    }

    #[inline]
    pub fn array_of_one(&mut self, number: Number, value: &Value) -> Result<()> {
        let scalar = to_scalar(number, value)?;
        self.length(encoding::INLINE, number.size());
        self.0.head.extend_from_slice(scalar.bytes());
        Ok(())
    }

    /// Writes any value. What `data` owns moves into the message; a caller's view stays.
    pub fn value(&mut self, param: &Param, layout: Option<&Layout>, data: &mut Data) -> Result<()> {
        if param.is_optional {
            if matches!(data, Data::Value(value) if value.is_none()) {
                self.0.head.push(encoding::NULL);
                return Ok(());
            }
            self.0.head.push(encoding::SOME);
        }
        match (&param.ty, data) {
            (Type::Number(number), data) if param.shape == Shape::Scalar => {
                self.scalar(*number, data).map(drop)
            }
            (Type::Number(number), data) => self.array(param, *number, layout, data),
            (Type::Any, Data::Value(value)) if !is_plain_bytes(value) => {
                self.any(std::mem::take(value))
            }
            (Type::Any, data) => self.array(param, Number::U8, layout, data),
            (Type::String, Data::Value(Value(Repr::Strings(texts)))) => {
                check_count(param, layout, texts.len())?;
                self.buffer(pack_strings(texts));
                Ok(())
            }
            (Type::File, Data::Value(Value(Repr::Files(paths)))) => {
                check_count(param, layout, paths.len())?;
                self.files(paths, param.mode == Mode::Out, Self::file)
            }
            (Type::Serde, Data::Value(value @ Value(Repr::Encoded(_)))) => {
                let Repr::Encoded(buffer) = std::mem::take(value).0 else {
                    return Err(unsupported());
                };
                self.0.head.push(encoding::SERDE);
                self.buffer(buffer);
                Ok(())
            }
            (expected, data) => Err(mismatch(expected, data)),
        }
    }

    fn any(&mut self, value: Value) -> Result<()> {
        if let Repr::Files(paths) = &value.0 {
            self.0.head.push(encoding::AS_FILE);
            return self.files(paths, false, Self::file);
        }
        let (form, buffer) = Form::split(value)?;
        self.0.head.push(encoding::WITH_FORM);
        postcard::to_extend(&form, Vec::new())
            .map(|it| self.0.head.extend(it))
            .map_err(Error::argument)?;
        match form.kind {
            // The reader unpacks text at once, so all of it must be there.
            Kind::Text => {
                self.length(encoding::INLINE, buffer.bytes().len());
                self.0.head.extend_from_slice(buffer.bytes());
            }
            _ => self.buffer(buffer),
        }
        Ok(())
    }

    pub fn receipt(&mut self, value: Value) -> Result<()> {
        let Repr::Encoded(buffer) = value.0 else {
            return Err(value.mismatch("a receipt"));
        };
        self.buffer(buffer);
        Ok(())
    }

    /// Tells the callee which OUT files are wanted, by sending them empty.
    pub fn file_names(&mut self, paths: &[Option<PathBuf>]) -> Result<()> {
        self.files(paths, false, |writer, _| {
            writer.length(encoding::INLINE, 0);
            Ok(())
        })
    }

    fn array(
        &mut self,
        param: &Param,
        number: Number,
        layout: Option<&Layout>,
        data: &mut Data,
    ) -> Result<()> {
        let owned;
        let (view, owner) = match data {
            Data::View(view, owner) => (&*view, owner.take()),
            Data::Handle(_) => return Err(mismatch(&param.ty, data)),
            Data::Failed(error) => return Err(error.clone()),
            Data::Value(value) => {
                let (actual, shape, order, buffer) = match std::mem::take(value).0 {
                    Repr::Array {
                        number,
                        shape,
                        buffer,
                        order,
                    } => (number, shape, order, buffer),
                    other => {
                        let mut buffer = Buffer::zeroed(number, 1)?;
                        buffer
                            .bytes_mut()
                            .copy_from_slice(to_scalar(number, &Value(other))?.bytes());
                        (number, vec![1], Order::RowMajor, buffer)
                    }
                };
                owned = View::of_buffer(&buffer, actual, shape, order);
                (&owned, Some(buffer))
            }
        };
        let region = match layout {
            Some(layout) => {
                if param.has_length() {
                    self.shape(param, &layout.lengths())?;
                }
                select(view, number, layout).map_err(|error| {
                    match param.is_single() && view.elements() > 1 {
                        true => Error::argument(format!(
                            "{error} (`*x` and `x[]` mean one element; declare `x[n]` for more)"
                        )),
                        false => error,
                    }
                })?
            }
            None => {
                self.shape(param, view.shape())?;
                let whole = Layout::whole(view.shape().to_vec()).map_err(Error::argument)?;
                select(view, number, &whole.in_order(param.order))?
            }
        };
        let unselected = (view.elements() * number.size() - region.len()) as u64;
        self.0.unselected = self
            .0
            .unselected
            .saturating_add(unselected)
            .min(MAX_MESSAGE);
        self.memory(region, owner);
        Ok(())
    }

    fn shape(&mut self, param: &Param, shape: &[usize]) -> Result<()> {
        let wrong =
            |expected| Error::argument(format!("expected {expected}, but got the shape {shape:?}"));
        match param.shape {
            Shape::Dynamic(Some(rank)) if rank != shape.len() => {
                return Err(wrong(format!("{rank} dimensions")));
            }
            _ if shape.len() > MAX_RANK => {
                return Err(wrong(format!("at most {MAX_RANK} dimensions")));
            }
            _ => self.0.head.push(shape.len() as u8),
        }
        shape
            .iter()
            .for_each(|size| self.0.head.extend_from_slice(&size.to_le_bytes()));
        Ok(())
    }

    fn files(
        &mut self,
        paths: &[Option<PathBuf>],
        may_be_unwritten: bool,
        named: fn(&mut Self, &Path) -> Result<()>,
    ) -> Result<()> {
        self.0.head.extend_from_slice(&paths.len().to_le_bytes());
        for path in paths {
            match path {
                None => self.0.head.push(encoding::NULL),
                Some(path) if path.as_os_str().is_empty() => self.0.head.push(encoding::UNNAMED),
                Some(path) if may_be_unwritten && files::is_unwritten(path) => {
                    self.0.head.push(encoding::UNWRITTEN);
                }
                Some(path) => {
                    let extension = path
                        .extension()
                        .map(OsStrExt::as_bytes)
                        .filter(|text| is_extension(text));
                    let extension = extension.unwrap_or_default();
                    self.0
                        .head
                        .extend_from_slice(&[encoding::FILE, extension.len() as u8]);
                    self.0.head.extend_from_slice(extension);
                    named(self, path)?;
                }
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path) -> Result<()> {
        match files::content(path)? {
            files::Content::Bytes(bytes) => self.buffer(Buffer::from_vec(bytes)),
            files::Content::Streamed(range) => match self.block(range.len) {
                Some(room) => range.read(0, room)?,
                None => self.0.sources.push(Source::File(range)),
            },
        }
        Ok(())
    }

    fn buffer(&mut self, buffer: Buffer) {
        self.memory(Region::of_buffer(&buffer), Some(buffer));
    }

    /// Without an `owner`, the region is in the caller's memory.
    fn memory(&mut self, region: Region, owner: Option<Buffer>) {
        let loan = self.1;
        match (self.block(region.len()), owner) {
            (Some(room), Some(buffer)) => region.gather(&buffer, 0, room),
            (Some(room), None) => region.gather(loan, 0, room),
            (None, Some(buffer)) => self.0.sources.push(Source::Owned(buffer.into(), region)),
            (None, None) => self.0.sources.push(Source::Borrowed(region)),
        }
    }

    /// Starts a block of `len` bytes, and gives the room for them unless they follow as a source.
    fn block(&mut self, len: usize) -> Option<&mut [u8]> {
        if len > INLINE || (len > 0 && self.0.head.len() > 64 * INLINE) {
            self.length(encoding::CHUNKED, len);
            return None;
        }
        self.length(encoding::INLINE, len);
        let start = self.0.head.len();
        self.0.head.resize(start + len, 0);
        Some(&mut self.0.head[start..])
    }

    fn length(&mut self, encoding: u8, len: usize) {
        self.0.head.push(encoding);
        self.0.head.extend_from_slice(&len.to_le_bytes());
    }
}

fn is_plain_bytes(value: &Value) -> bool {
    matches!(&value.0, Repr::Array { number: Number::U8, shape, .. } if shape.len() == 1)
}

/// The part of `view` that travels, if the view fits the declaration.
///
/// Either side may be flat. Otherwise the shapes must be equal, so that every index keeps its element.
pub(super) fn select(view: &View, number: Number, layout: &Layout) -> Result<Region> {
    if view.number() != number {
        return Err(Error::argument(format!(
            "expected {number}, but got an array of {}",
            view.number()
        )));
    }
    let shaped = view.shape().len() > 1 && layout.shape.len() > 1;
    if shaped && view.shape() != layout.shape {
        let (expected, actual) = (&layout.shape, view.shape());
        return Err(Error::argument(format!(
            "expected the shape {expected:?}, but got {actual:?}"
        )));
    }
    let (expected, actual) = (layout.elements(), view.elements());
    if expected != actual {
        let shape = if layout.shape.len() > 1 {
            format!(" (shape {:?})", layout.shape)
        } else {
            String::new()
        };
        return Err(Error::argument(format!(
            "expected {expected} elements{shape}, but got {actual}"
        )));
    }
    view.region(layout).ok_or_else(|| {
        let order = match layout.order {
            Order::ColumnMajor => "column-major",
            _ => "row-major",
        };
        Error::argument(format!(
            "a part of a flat parameter needs an array that is flat or {order}"
        ))
    })
}

pub(super) fn mismatch(expected: &Type, data: &Data) -> Error {
    match data {
        Data::Value(value) => value.mismatch(expected),
        Data::Failed(error) => error.clone(),
        Data::Handle(_) => Error::argument("a callback cannot take a data handle; fetch it first"),
        Data::View(view, _) => Error::argument(format!(
            "expected {expected}, but got an array of {}",
            view.number()
        )),
    }
}

#[inline]
fn to_scalar(number: Number, value: &Value) -> Result<Scalar> {
    let one = value
        .numbers()
        .filter(|(actual, bytes)| bytes.len() == actual.size());
    one.and_then(|(actual, bytes)| Scalar::from_bytes(actual, bytes).convert(number))
        .ok_or_else(|| value.mismatch(number))
}

pub(crate) fn pack_strings(texts: &Texts) -> Buffer {
    let mut packed = Vec::new();
    for text in texts {
        packed.extend_from_slice(
            &text
                .as_ref()
                .map_or(NULL_STRING, |text| text.len() as u64)
                .to_le_bytes(),
        );
        packed.extend_from_slice(text.as_deref().unwrap_or_default());
    }
    Buffer::from_vec(packed)
}
