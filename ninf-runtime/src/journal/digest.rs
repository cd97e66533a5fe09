//! The hashes by which a journal knows inputs, files and code.

use std::fs::File;
use std::path::Path;

use crate::Result;
use crate::data::ExtendedToken;
use crate::marshal::caller::Span;
use crate::os::files::file_error;
pub(crate) use crate::wire::Digest;
use crate::wire::{Hasher, Outgoing};

const PIECE: usize = 64 << 10;

impl Digest {
    /// Hashes a call's arguments as they travel, but for the parts that are `left_out`.
    pub fn of_message(message: &Outgoing, left_out: &[Span]) -> Result<Self> {
        let (mut hash, mut at) = (Hasher::new(), 0);
        hash.update(&message.tag.to_le_bytes());
        // The head holds the sources' lengths, so their borders need no mark.
        for span in left_out {
            hash.update(&message.head[at..span.head.start]);
            at = span.head.end;
        }
        hash.update(&message.head[at..]);
        let mut piece = Vec::new();
        for (at, source) in message.sources.iter().enumerate() {
            if left_out.iter().any(|span| span.sources.contains(&at)) {
                continue;
            }
            for offset in (0..source.len()).step_by(PIECE) {
                piece.resize(PIECE.min(source.len() - offset), 0);
                source.read(ExtendedToken::NONE, offset, &mut piece)?;
                hash.update(&piece);
            }
        }
        Ok(hash.finish())
    }

    /// Hashes a file's content. The digest is all zeros where there is no regular file.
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
