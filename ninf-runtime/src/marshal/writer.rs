//! Writes values into a message, after checking them against their declarations.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ninf_model::{Layout, MAX_RANK, Mode, Number, Order, Param, Shape, Type};

use super::{INLINE, NULL_STRING, check_count, encoding, files, unsupported};
use crate::data::{Buffer, Data, Region, Repr, Scalar, Texts, Value, View};
use crate::wire::{Envelope, Label, MAX_FRAME, MAX_MESSAGE, Outgoing, Source, Status};
use crate::{Error, ErrorKind, Result};

/// The most of an error's message that is sent.
const MAX_MESSAGE_TEXT: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Writer(pub Outgoing);

/// A reply or an answer that reports `error`. It has no sources, so it can always be sent.
pub(crate) fn failure(error: &Error) -> Outgoing {
    let text = error.to_string();
    let text = &text.as_bytes()[..text.len().min(MAX_MESSAGE_TEXT)];
    let mut writer = Writer::default();
    writer.length(encoding::INLINE, text.len());
    writer.0.head.extend_from_slice(text);
    Outgoing {
        tag: Status::Failed(error.kind()).tag(),
        ..writer.0
    }
}

/// A reply that is one block of bytes.
pub(crate) fn with_bytes(status: Status, bytes: Vec<u8>) -> Result<Outgoing> {
    let mut writer = Writer::default();
    writer.buffer(Buffer::from_vec(bytes))?;
    writer.finish(status.tag())
}

impl Writer {
    /// With room for a typical head, which would otherwise grow in several steps.
    pub fn for_params(count: usize) -> Self {
        let mut writer = Self::default();
        writer.0.head.reserve_exact(64 * count.min(8));
        writer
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

    pub fn scalar(&mut self, number: Number, data: &Data) -> Result<Scalar> {
        let scalar = match data {
            Data::Value(value) => to_scalar(number, value)?,
            Data::Handle(_) => return Err(mismatch(&Type::Number(number), data)),
            Data::Failed(error) => return Err(error.clone()),
            Data::View(view, _) => {
                let whole = Layout::whole(Vec::new()).map_err(Error::argument)?;
                let mut scalar = Scalar::zero(number);
                select(view, number, &whole)?.gather(0, scalar.bytes_mut());
                scalar
            }
        };
        self.0.head.push(encoding::SCALAR);
        self.0.head.extend_from_slice(scalar.bytes());
        Ok(scalar)
    }

    /// Writes any value. What `data` owns moves into the message; a caller's view stays.
    pub fn value(&mut self, param: &Param, layout: Option<&Layout>, data: &mut Data) -> Result<()> {
        match (&param.ty, data) {
            (Type::Number(number), data) if param.shape == Shape::Scalar => {
                self.scalar(*number, data).map(drop)
            }
            (Type::Number(number), data) => self.array(param, *number, layout, data),
            (Type::String, Data::Value(Value(Repr::Strings(texts)))) => {
                check_count(param, layout, texts.len())?;
                self.buffer(pack_strings(texts))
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
                self.buffer(buffer)
            }
            (expected, data) => Err(mismatch(expected, data)),
        }
    }

    pub fn receipt(&mut self, value: Value) -> Result<()> {
        match value.0 {
            Repr::Encoded(buffer) => self.buffer(buffer),
            _ => Err(value.mismatch("a receipt")),
        }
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
                self.shape(param, &view.shape)?;
                let whole = Layout::whole(view.shape.clone()).map_err(Error::argument)?;
                select(view, number, &whole.in_order(param.order))?
            }
        };
        let source = if owner.is_some() {
            Source::Owned(region)
        } else {
            Source::Borrowed(region)
        };
        let unselected = (view.elements() * number.size() - source.len()) as u64;
        self.0.unselected = self
            .0
            .unselected
            .saturating_add(unselected)
            .min(MAX_MESSAGE);
        self.0.buffers.extend(owner);
        self.source(source)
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
                        .filter(|text| files::is_extension(text));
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
            files::Content::Streamed(source) => self.source(source),
        }
    }

    fn buffer(&mut self, buffer: Buffer) -> Result<()> {
        let source = Source::Owned(Region::of_buffer(&buffer));
        self.0.buffers.push(buffer);
        self.source(source)
    }

    fn source(&mut self, mut source: Source) -> Result<()> {
        let len = source.len();
        if len > INLINE || (len > 0 && self.0.head.len() > 64 * INLINE) {
            self.length(encoding::CHUNKED, len);
            self.0.sources.push(source);
            return Ok(());
        }
        self.length(encoding::INLINE, len);
        let start = self.0.head.len();
        self.0.head.resize(start + len, 0);
        source.read(0, &mut self.0.head[start..])
    }

    fn length(&mut self, encoding: u8, len: usize) {
        self.0.head.push(encoding);
        self.0.head.extend_from_slice(&len.to_le_bytes());
    }
}

/// The part of `view` that travels, if the view fits the declaration.
///
/// Either side may be flat. Otherwise the shapes must be equal, so that every index keeps its element.
pub(super) fn select(view: &View, number: Number, layout: &Layout) -> Result<Region> {
    if view.number != number {
        return Err(Error::argument(format!(
            "expected {number}, but got an array of {}",
            view.number
        )));
    }
    let shaped = view.shape.len() > 1 && layout.shape.len() > 1;
    if shaped && view.shape != layout.shape {
        let (expected, actual) = (&layout.shape, &view.shape);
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
            view.number
        )),
    }
}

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
