//! Where the bytes of `Data` frames come from and go to: memory or files.

use std::ops::Range;
use std::sync::Arc;

use ninf_model::Number;

use super::{CHUNK, Envelope};
use crate::Result;
use crate::data::{Access, Buffer, CACHE_LINE, ExtendedToken, Region};
use crate::os::files::{FileRange, FileWriter};

/// A message that is ready to be sent, as often as need be.
#[derive(Default)]
pub(crate) struct Outgoing {
    pub tag: u64,
    /// The body after the envelope.
    pub head: Vec<u8>,
    /// No source is empty.
    pub sources: Vec<Source>,
    /// What the receiver must allocate beyond what is sent: the rest of a section's array.
    pub unselected: u64,
    /// Dropping this deletes the temporary files among the sources.
    pub temporaries: Option<Box<dyn Send + Sync>>,
}

#[derive(Clone)]
pub(crate) enum Source {
    /// The bytes are in a buffer, which the copies of a message share.
    Owned(Arc<Buffer>, Region),
    /// The bytes are in the caller's memory.
    Borrowed(Region),
    File(FileRange),
}

pub(crate) enum Sink {
    /// The region is in one of the message's buffers, or else in the caller's memory.
    Memory(Region),
    File(FileWriter),
    Discard(usize),
}

/// Room for one band of an array that is reordered as it travels, or for one piece of a file.
#[derive(Default)]
pub(super) struct Band {
    room: Vec<u8>,
    /// Where the band starts in `room`.
    start: usize,
    /// The bytes of the array or the file that it is for. It is empty for any other source or sink.
    pub span: Range<usize>,
}

impl Band {
    /// Moves on to the next band, if there is one.
    pub fn advance(&mut self, span: Option<Range<usize>>) {
        self.span = span.unwrap_or_default();
        if !self.span.is_empty() && self.room.len() < self.span.len() + CACHE_LINE {
            // The old room goes first, so that the two never add up.
            self.room = Vec::new();
            self.room = vec![0; self.span.len() + CACHE_LINE];
        }
        // The band starts at a cache line, so that tiles fill whole ones.
        self.start = self.room.as_ptr().addr().wrapping_neg() % CACHE_LINE;
    }

    /// Moves on to a piece of a file, which starts at `offset`.
    pub fn adopt(&mut self, offset: usize, piece: Vec<u8>) {
        (self.span, self.start) = (offset..offset + piece.len(), 0);
        self.room = piece;
    }

    /// Its bytes from the array's `offset` on.
    pub fn rest(&self, offset: usize) -> &[u8] {
        &self.room[self.within(offset)]
    }

    pub fn rest_mut(&mut self, offset: usize) -> &mut [u8] {
        let within = self.within(offset);
        &mut self.room[within]
    }

    fn within(&self, offset: usize) -> Range<usize> {
        self.start + offset - self.span.start..self.start + self.span.len()
    }
}

impl Outgoing {
    pub fn bulk(&self) -> u64 {
        self.sources.iter().map(|source| source.len() as u64).sum()
    }

    pub fn wire_size(&self) -> u64 {
        (Envelope::LEN + self.head.len()) as u64 + self.bulk()
    }

    /// What flow control counts.
    pub fn size(&self) -> u64 {
        self.wire_size() + self.unselected
    }

    /// Whether sending it reads memory or files that the caller may change after its loan.
    pub fn is_borrowed(&self) -> bool {
        self.sources
            .iter()
            .any(|source| !matches!(source, Source::Owned(..)))
    }

    pub fn has_files(&self) -> bool {
        self.temporaries.is_some() || (self.sources.iter()).any(|it| matches!(it, Source::File(_)))
    }

    /// Copies all that is borrowed. This may read files, so no lock may be held.
    pub fn make_owned(&mut self, loan: &dyn Access) -> Result<()> {
        for source in &mut self.sources {
            if !matches!(source, Source::Owned(..)) {
                let mut buffer = Buffer::zeroed(Number::U8, source.len())?;
                source.read(loan, 0, buffer.bytes_mut())?;
                *source = Source::of_buffer(buffer.into());
            }
        }
        self.temporaries = None;
        Ok(())
    }

    /// The same message, with the same buffers. What it borrows can be read only with a token.
    pub fn share(&self) -> Self {
        self.share_as(self.tag, self.head.clone())
    }

    /// The same buffers, behind another tag and head.
    pub fn share_as(&self, tag: u64, head: Vec<u8>) -> Self {
        debug_assert!(self.temporaries.is_none());
        Self {
            tag,
            head,
            sources: self.sources.clone(),
            unselected: self.unselected,
            temporaries: None,
        }
    }
}

impl Source {
    pub fn of_buffer(buffer: Arc<Buffer>) -> Self {
        let region = Region::of_buffer(&buffer);
        Self::Owned(buffer, region)
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Owned(_, region) | Self::Borrowed(region) => region.len(),
            Self::File(range) => range.len,
        }
    }

    /// The bytes, if they are the message's own and lie in one piece.
    pub fn contiguous(&self) -> Option<&[u8]> {
        match self {
            Self::Owned(buffer, region) => region.contiguous(&**buffer),
            _ => None,
        }
    }

    /// The region of a source in memory, with the proof that it may be read.
    pub(super) fn memory<'a>(
        &'a self,
        loan: &'a ExtendedToken,
    ) -> Option<(&'a Region, &'a dyn Access)> {
        match self {
            Self::Owned(buffer, region) => Some((region, &**buffer)),
            Self::Borrowed(region) => Some((region, loan)),
            Self::File(_) => None,
        }
    }

    /// Fills `out` with the bytes from `offset` on. For a file this blocks.
    pub fn read(&self, loan: &dyn Access, offset: usize, out: &mut [u8]) -> Result<()> {
        match self {
            Self::Owned(buffer, region) => region.gather(&**buffer, offset, out),
            Self::Borrowed(region) => region.gather(loan, offset, out),
            Self::File(range) => range.read(offset, out)?,
        }
        Ok(())
    }
}

impl Sink {
    pub fn len(&self) -> usize {
        match self {
            Self::Memory(region) => region.len(),
            Self::File(file) => file.len,
            Self::Discard(len) => *len,
        }
    }

    /// The bytes from `offset` on that should be collected and written at once, if any.
    pub(super) fn band(&self, offset: usize) -> Option<Range<usize>> {
        match self {
            Self::Memory(region) => region.band(offset),
            Self::File(file) => Some(offset..file.len.min(offset + CHUNK)),
            Self::Discard(_) => None,
        }
    }

    /// The pieces must come in order. `access` finds the proof that a region may be written.
    pub fn write<'a>(
        &self,
        offset: usize,
        bytes: &[u8],
        access: impl FnOnce(&Region) -> &'a mut dyn Access,
    ) {
        match self {
            Self::Memory(region) => region.scatter(access(region), offset, bytes),
            Self::File(file) => file.write(offset, bytes),
            Self::Discard(_) => {}
        }
    }
}
