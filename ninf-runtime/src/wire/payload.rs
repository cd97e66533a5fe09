//! Where the bytes of `Data` frames come from and go to: memory or files.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ninf_model::Number;
use tempfile::TempPath;

use super::Envelope;
use crate::data::{Buffer, CACHE_LINE, Region};
use crate::{Error, ErrorKind, Result};

/// A message that is ready to be sent, as often as need be.
#[derive(Default)]
pub(crate) struct Outgoing {
    pub tag: u64,
    /// The body after the envelope.
    pub head: Vec<u8>,
    /// None is empty.
    pub sources: Vec<Source>,
    /// What the sources that are not borrowed point into.
    pub buffers: Vec<Buffer>,
    /// The same, for a message that is sent to several workers.
    pub shared: Option<Arc<Vec<Buffer>>>,
    /// What the receiver must allocate beyond what is sent: the rest of a section's array.
    pub unselected: u64,
    /// Files to delete with the message.
    pub temporaries: Vec<TempPath>,
}

pub(crate) enum Source {
    /// In one of the message's buffers.
    Owned(Region),
    /// In the caller's memory.
    Borrowed(Region),
    /// Opened only while it is being sent, so that many files need one descriptor.
    File {
        path: PathBuf,
        start: u64,
        len: usize,
        open: Option<File>,
    },
}

pub(crate) enum Sink {
    Memory(Region),
    File {
        path: PathBuf,
        len: usize,
        open: Option<File>,
    },
    Discard(usize),
}

/// Room for one band of an array that is reordered as it travels.
#[derive(Default)]
pub(super) struct Band {
    room: Vec<u8>,
    /// The bytes of the array that it is for. It is empty for any other source or sink.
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
    }

    /// Its bytes from the array's `offset` on.
    pub fn rest(&self, offset: usize) -> &[u8] {
        &self.room[self.within(offset)]
    }

    pub fn rest_mut(&mut self, offset: usize) -> &mut [u8] {
        let within = self.within(offset);
        &mut self.room[within]
    }

    /// The band starts at a cache line, so that tiles fill whole ones.
    fn within(&self, offset: usize) -> Range<usize> {
        let start = self.room.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        start + offset - self.span.start..start + self.span.len()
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
            .any(|source| !matches!(source, Source::Owned(_)))
    }

    /// Copies all that is borrowed.
    pub fn make_owned(&mut self) -> Result<()> {
        for source in self
            .sources
            .iter_mut()
            .filter(|source| !matches!(source, Source::Owned(_)))
        {
            let mut buffer = Buffer::zeroed(Number::U8, source.len())?;
            source.read(0, buffer.bytes_mut())?;
            *source = Source::Owned(Region::of_buffer(&buffer));
            self.buffers.push(buffer);
        }
        Ok(())
    }

    /// Copies all that is borrowed, and prepares for [`share`](Self::share).
    pub fn make_shareable(&mut self) -> Result<()> {
        self.make_owned()?;
        let buffers = std::mem::take(&mut self.buffers);
        self.shared = (!self.sources.is_empty()).then(|| Arc::new(buffers));
        Ok(())
    }

    /// The same message, with the same buffers.
    pub fn share(&self) -> Self {
        self.share_as(self.tag, self.head.clone())
    }

    /// The same buffers, behind another tag and head.
    pub fn share_as(&self, tag: u64, head: Vec<u8>) -> Self {
        let share = |source: &Source| match (source, &self.shared) {
            (Source::Owned(region), Some(_)) => Source::Owned(region.clone()),
            _ => unreachable!("the message was made shareable"),
        };
        Self {
            tag,
            head,
            sources: self.sources.iter().map(share).collect(),
            shared: self.shared.clone(),
            unselected: self.unselected,
            ..Self::default()
        }
    }
}

impl Source {
    pub fn len(&self) -> usize {
        match self {
            Self::Owned(region) | Self::Borrowed(region) => region.len(),
            Self::File { len, .. } => *len,
        }
    }

    pub fn contiguous(&self) -> Option<&[u8]> {
        match self {
            Self::Owned(region) | Self::Borrowed(region) => region.contiguous(),
            Self::File { .. } => None,
        }
    }

    /// As [`Region::band`].
    pub(super) fn band(&self, offset: usize) -> Option<Range<usize>> {
        match self {
            Self::Owned(region) | Self::Borrowed(region) => region.band(offset),
            Self::File { .. } => None,
        }
    }

    pub fn read(&mut self, offset: usize, out: &mut [u8]) -> Result<()> {
        match self {
            Self::Owned(region) | Self::Borrowed(region) => region.gather(offset, out),
            Self::File {
                path,
                start,
                len,
                open,
            } => {
                let at = *start + offset as u64;
                let file = open.take().map_or_else(|| File::open(&*path), Ok);
                let file = file.and_then(|file| file.read_exact_at(out, at).map(|()| file));
                let file = file.map_err(|error| file_error("read", path, &error))?;
                *open = (offset + out.len() < *len).then_some(file);
            }
        }
        Ok(())
    }
}

impl Sink {
    pub fn len(&self) -> usize {
        match self {
            Self::Memory(region) => region.len(),
            Self::File { len, .. } | Self::Discard(len) => *len,
        }
    }

    pub(super) fn contiguous(&mut self) -> Option<&mut [u8]> {
        match self {
            Self::Memory(region) => region.contiguous_mut(),
            _ => None,
        }
    }

    /// As [`Region::band`].
    pub(super) fn band(&self, offset: usize) -> Option<Range<usize>> {
        match self {
            Self::Memory(region) => region.band(offset),
            _ => None,
        }
    }

    /// The pieces must come in order.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Memory(region) => region.scatter(offset, bytes),
            Self::Discard(_) => {}
            Self::File { path, len, open } => {
                let file = open.take().map_or_else(|| File::create(&*path), Ok);
                let file = file.and_then(|mut file| file.write_all(bytes).map(|()| file));
                let file = file.map_err(|error| file_error("write", path, &error))?;
                *open = (offset + bytes.len() < *len).then_some(file);
            }
        }
        Ok(())
    }
}

pub(crate) fn file_error(verb: &str, path: &Path, error: &io::Error) -> Error {
    let why = match error.kind() {
        io::ErrorKind::UnexpectedEof => "it shrank while it was being sent".to_owned(),
        _ => format!("{error}{}", crate::error::limit_advice(error)),
    };
    Error::new(
        ErrorKind::File,
        format!("cannot {verb} {}: {why}", path.display()),
    )
}
