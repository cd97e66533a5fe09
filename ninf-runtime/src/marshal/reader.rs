//! Reads values out of a message's head, trusting no length in it.

use std::path::PathBuf;

use ninf_model::{Layout, MAX_RANK, Number, Param, Shape};

use super::{Form, Kind};
use super::{NULL_STRING, check_count, encoding, is_extension};
use crate::data::{Access, Buffer, BufferCache, Region, Repr, Scalar, Texts, Value, View};
use crate::os::files::FileWriter;
use crate::wire::{Envelope, Sink};
use crate::{Error, Result};

pub(super) struct Reader<'a> {
    head: &'a [u8],
    /// Bulk that the envelope announced and no value has claimed yet.
    bulk: u64,
    sinks: Vec<Sink>,
}

/// A block of bytes that is here or on its way.
#[derive(Clone, Copy)]
pub(super) enum Block<'a> {
    Inline(&'a [u8]),
    Chunked(usize),
}

/// One element of a `filename` parameter.
pub(super) enum FileSlot<'a> {
    /// NULL or the empty name.
    Absent(Option<PathBuf>),
    /// An OUT file that the routine left alone.
    Unwritten,
    /// The content comes with its name's extension, by which many programs choose a format.
    Content(Block<'a>, &'a str),
}

impl Block<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Inline(bytes) => bytes.len(),
            Self::Chunked(len) => len,
        }
    }
}

/// Reads a reply or an answer whose status is not `Returned`.
pub(crate) fn read_failure(envelope: Envelope, head: &[u8]) -> Result<(Buffer, Vec<Sink>)> {
    let mut reader = Reader::new(envelope, head);
    let buffer = reader.buffer()?;
    Ok((buffer, reader.finish()?))
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(envelope: Envelope, head: &'a [u8]) -> Self {
        Self {
            head,
            bulk: envelope.bulk,
            sinks: Vec::new(),
        }
    }

    /// Where the message's bulk goes, in order.
    #[inline]
    pub fn finish(self) -> Result<Vec<Sink>> {
        if self.head.is_empty() && self.bulk == 0 {
            Ok(self.sinks)
        } else {
            Err(malformed())
        }
    }

    /// Whether the parameter is an optional one that has no value.
    #[inline]
    pub fn is_absent(&mut self, param: &Param) -> Result<bool> {
        if !param.is_optional {
            return Ok(false);
        }
        match self.take(1)?[0] {
            encoding::NULL => Ok(true),
            encoding::SOME => Ok(false),
            _ => Err(malformed()),
        }
    }

    #[inline]
    pub fn scalar(&mut self, number: Number) -> Result<Scalar> {
        self.expect(encoding::SCALAR)?;
        Ok(Scalar::from_bytes(number, self.take(number.size())?))
    }

    #[inline]
    pub fn array_of_one(&mut self, number: Number) -> Result<&'a [u8]> {
        match self.block()? {
            Block::Inline(bytes) if bytes.len() == number.size() => Ok(bytes),
            _ => Err(malformed()),
        }
    }

    /// An array's layout, as `declared` or as sent, and its bytes.
    pub fn array(
        &mut self,
        param: &Param,
        number: Number,
        declared: Option<&Layout>,
    ) -> Result<(Layout, Block<'a>)> {
        let layout = match declared {
            Some(bound) if param.has_length() => {
                let (lengths, Shape::Array(dims)) = (self.shape(param)?, &param.shape) else {
                    return Err(malformed());
                };
                let mut sizes = dims.iter().zip(&lengths).zip(&bound.shape);
                let is_sound =
                    sizes.all(|((dim, length), size)| dim.length.is_some() || length == size);
                bound
                    .cut_to(&lengths)
                    .filter(|_| is_sound)
                    .ok_or_else(malformed)?
            }
            Some(layout) => layout.clone(),
            None => {
                (Layout::whole(self.shape(param)?).map_err(|_| malformed())?).in_order(param.order)
            }
        };
        let block = self.block()?;
        if block.len() != layout.selected() * number.size() {
            return Err(malformed());
        }
        Ok((layout, block))
    }

    fn shape(&mut self, param: &Param) -> Result<Vec<usize>> {
        let rank = usize::from(self.take(1)?[0]);
        if rank > MAX_RANK || matches!(param.shape, Shape::Dynamic(Some(fixed)) if fixed != rank) {
            return Err(malformed());
        }
        (0..rank).map(|_| self.size()).collect()
    }

    /// Receives an array into a buffer of full size, in which unselected elements are zero.
    pub fn own_array(
        &mut self,
        number: Number,
        layout: Layout,
        block: Block<'_>,
        cache: &BufferCache,
    ) -> Result<Value> {
        let mut buffer = cache.take(number, layout.elements(), layout.section.is_some())?;
        let region = match layout.section {
            Some(_) => {
                View::of_buffer(&buffer, number, layout.shape.clone(), layout.order).region(&layout)
            }
            None => Some(Region::of_buffer(&buffer)),
        };
        self.fill(block, region.ok_or_else(malformed)?, &mut buffer);
        Ok(Value::array(number, layout.shape, layout.order, buffer))
    }

    /// Takes this byte, if it is the next.
    pub fn skips(&mut self, encoding: u8) -> bool {
        let rest = self.head.strip_prefix(&[encoding]);
        rest.inspect(|it| self.head = it).is_some()
    }

    /// The value of an `any` parameter, unless that is a file.
    pub fn any(&mut self, param: &Param, cache: &BufferCache) -> Result<Value> {
        if !self.skips(encoding::WITH_FORM) {
            let (layout, block) = self.array(param, Number::U8, None)?;
            return self.own_array(Number::U8, layout, block, cache);
        }
        let (form, rest) = postcard::take_from_bytes::<Form>(self.head).map_err(|_| malformed())?;
        self.head = rest;
        let (form, block) = (form.checked()?, self.block()?);
        let is_late_text = form.kind == Kind::Text && matches!(block, Block::Chunked(_));
        if form.bytes != block.len() as u64 || form.kind == Kind::File || is_late_text {
            return Err(malformed());
        }
        let mut buffer = form.buffer()?;
        self.fill(block, Region::of_buffer(&buffer), &mut buffer);
        form.join(buffer)
    }

    pub fn serde(&mut self) -> Result<Value> {
        self.expect(encoding::SERDE)?;
        self.encoded()
    }

    pub fn encoded(&mut self) -> Result<Value> {
        Ok(Value(Repr::Encoded(self.buffer()?)))
    }

    pub fn file_count(&mut self, param: &Param, layout: Option<&Layout>) -> Result<usize> {
        let count = self.size()?;
        check_count(param, layout, count).map_err(|_| malformed())?;
        Ok(count)
    }

    pub fn file(&mut self) -> Result<FileSlot<'a>> {
        match self.take(1)?[0] {
            encoding::NULL => Ok(FileSlot::Absent(None)),
            encoding::UNNAMED => Ok(FileSlot::Absent(Some(PathBuf::new()))),
            encoding::UNWRITTEN => Ok(FileSlot::Unwritten),
            encoding::FILE => {
                let len = self.take(1)?[0].into();
                let extension = str::from_utf8(self.take(len)?)
                    .ok()
                    .filter(|text| is_extension(text.as_bytes()));
                Ok(FileSlot::Content(
                    self.block()?,
                    extension.ok_or_else(malformed)?,
                ))
            }
            _ => Err(malformed()),
        }
    }

    /// `region` must be as long as the block.
    pub fn fill(&mut self, block: Block<'_>, region: Region, access: &mut dyn Access) {
        match block {
            Block::Inline(bytes) => region.scatter(access, 0, bytes),
            Block::Chunked(_) => self.sinks.push(Sink::Memory(region)),
        }
    }

    /// Without a `file`, the block is dropped.
    pub fn fill_file(&mut self, block: Block<'_>, file: Option<FileWriter>) {
        match block {
            Block::Inline(bytes) => file.iter().for_each(|file| file.write(0, bytes)),
            Block::Chunked(len) => self.sinks.push(file.map_or(Sink::Discard(len), Sink::File)),
        }
    }

    pub fn copy(&mut self, block: Block<'_>) -> Result<Buffer> {
        let mut buffer = Buffer::zeroed(Number::U8, block.len())?;
        self.fill(block, Region::of_buffer(&buffer), &mut buffer);
        Ok(buffer)
    }

    fn buffer(&mut self) -> Result<Buffer> {
        let block = self.block()?;
        self.copy(block)
    }

    fn block(&mut self) -> Result<Block<'a>> {
        match (self.take(1)?[0], self.size()?) {
            (encoding::INLINE, len) => self.take(len).map(Block::Inline),
            (encoding::CHUNKED, len @ 1..) => {
                self.bulk = self.bulk.checked_sub(len as u64).ok_or_else(malformed)?;
                Ok(Block::Chunked(len))
            }
            _ => Err(malformed()),
        }
    }

    fn expect(&mut self, encoding: u8) -> Result<()> {
        if self.take(1)? == [encoding] {
            Ok(())
        } else {
            Err(malformed())
        }
    }

    fn size(&mut self) -> Result<usize> {
        let (bytes, rest) = self.head.split_first_chunk().ok_or_else(malformed)?;
        self.head = rest;
        Ok(usize::from_le_bytes(*bytes))
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.head.split_off(..len).ok_or_else(malformed)
    }
}

pub(crate) fn unpack_strings(packed: &[u8]) -> Result<Texts> {
    let mut reader = Reader {
        head: packed,
        bulk: 0,
        sinks: Vec::new(),
    };
    let mut texts = Vec::new();
    while !reader.head.is_empty() {
        let len = reader.size()?;
        texts.push(if len as u64 == NULL_STRING {
            None
        } else {
            Some(reader.take(len)?.to_vec())
        });
    }
    Ok(texts)
}

pub(super) fn malformed() -> Error {
    Error::protocol("a message does not match its signature")
}
