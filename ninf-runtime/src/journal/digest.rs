//! The hashes by which a journal knows inputs, files and code.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use ring::digest::{Context, SHA256};

use crate::Result;
use crate::marshal::caller::Span;
use crate::wire::{Outgoing, file_error};

const PIECE: usize = 64 << 10;

/// The start of a SHA-256.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Digest(pub [u8; 16]);

pub(super) struct Hasher(Context);

impl Hasher {
    pub fn new() -> Self {
        Self(Context::new(&SHA256))
    }

    pub fn add(&mut self, mut bytes: impl Read) -> io::Result<()> {
        io::copy(&mut bytes, self).map(drop)
    }

    pub fn finish(self) -> Digest {
        let mut digest = Digest::default();
        digest.0.copy_from_slice(&self.0.finish().as_ref()[..16]);
        digest
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        let mut hash = Hasher::new();
        hash.0.update(bytes);
        hash.finish()
    }

    /// The digest of this one followed by `next`.
    pub fn then(self, next: Self) -> Self {
        Self::of([self.0, next.0].as_flattened())
    }

    /// Of a call's arguments as they travel, but for the parts that are `left_out`.
    pub fn of_message(message: &mut Outgoing, left_out: &[Span]) -> Result<Self> {
        let (mut hash, mut at) = (Hasher::new(), 0);
        hash.0.update(&message.tag.to_le_bytes());
        // The head holds the sources' lengths, so their borders need no mark.
        for span in left_out {
            hash.0.update(&message.head[at..span.head.start]);
            at = span.head.end;
        }
        hash.0.update(&message.head[at..]);
        let mut piece = Vec::new();
        for (at, source) in message.sources.iter_mut().enumerate() {
            if left_out.iter().any(|span| span.sources.contains(&at)) {
                continue;
            }
            for offset in (0..source.len()).step_by(PIECE) {
                piece.resize(PIECE.min(source.len() - offset), 0);
                source.read(offset, &mut piece)?;
                hash.0.update(&piece);
            }
        }
        Ok(hash.finish())
    }

    /// Of a file's content. It is all zeros where there is no regular file.
    pub fn of_file(path: &Path) -> Result<Self> {
        if !path.is_file() {
            return Ok(Self::default());
        }
        let mut hash = Hasher::new();
        let read = File::open(path).and_then(|file| hash.add(file));
        read.map_err(|error| file_error("read", path, &error))?;
        Ok(hash.finish())
    }
}
