//! Checks a journal as it is opened, and notes where its tasks are.

use std::io;

use super::record::Head;
use super::{
    Code, Digest, EPOCH, Epoch, Identity, Journal, MAGIC, VERSION, damaged, failed, refused,
};
use crate::Result;

const PREAMBLE: u64 = MAGIC.len() as u64 + 4;
/// An error message quotes at most this many bytes of a signature.
const SHOWN: u64 = 64 << 10;

enum Found {
    Record(Head),
    /// The end of the file, or a last record that was not written in full.
    End,
    Damage,
}

fn epoch(start: u64, body: &[u8]) -> Option<Epoch> {
    let (&is_rerun, digests) = body.split_first().filter(|it| *it.0 <= 1)?;
    let (digests, rest) = digests.as_chunks();
    rest.is_empty().then(|| Epoch {
        start,
        code: Code(digests.iter().copied().map(Digest).collect()),
        is_rerun: is_rerun == 1,
    })
}

impl Journal {
    /// Checks the file's `len` bytes without changing any, and sets `self.end` after the good ones.
    pub(super) fn scan(&mut self, len: u64) -> Result<()> {
        let path = self.path.clone();
        let unreadable = |error| failed("read", &path, &error);
        let preamble = self.window.read(&self.file, 0, len.min(PREAMBLE) as usize);
        let preamble = preamble.map_err(unreadable)?;
        let (magic, version) = preamble.split_at(preamble.len().min(MAGIC.len()));
        if !MAGIC.starts_with(magic) {
            let why = "is some other kind of file, and was left as it is; name a new file";
            return Err(refused(&path, why));
        }
        match version.try_into().map(u32::from_le_bytes) {
            Ok(1..=VERSION) => {}
            Ok(other) => {
                let why = format!(
                    "has format version {other}, and this Ninf reads 1 to {VERSION}; resume \
                     with the release that wrote it, or a newer one"
                );
                return Err(refused(&path, why));
            }
            Err(_) => return Ok(()),
        }
        let mut offset = PREAMBLE;
        loop {
            let head = match self.examine(offset, len).map_err(unreadable)? {
                Found::Record(head) => head,
                Found::End => break,
                Found::Damage => return Err(damaged(&path, offset)),
            };
            if self.identity.is_some() && head.key == EPOCH {
                let body = self
                    .window
                    .read(&self.file, offset + Head::LEN, head.len as usize);
                let epoch = epoch(offset, body.map_err(unreadable)?);
                self.epochs
                    .push(epoch.ok_or_else(|| damaged(&path, offset))?);
            } else if !self.epochs.is_empty() {
                self.tasks.push((head.task(), offset));
            } else if self.identity.is_some() {
                self.indexed.push((head.task(), offset));
            } else {
                let shown = head.len.min(SHOWN) as usize;
                let text = self.window.read(&self.file, offset + Head::LEN, shown);
                self.identity = Some(Identity {
                    fingerprint: head.key,
                    signature: String::from_utf8_lossy(text.map_err(unreadable)?).into_owned(),
                });
            }
            offset = head.end(offset);
            self.end = offset;
        }
        self.tasks.shrink_to_fit();
        Ok(())
    }

    fn examine(&mut self, offset: u64, len: u64) -> io::Result<Found> {
        let (file, window, body) = (&self.file, &mut self.window, offset + Head::LEN);
        if body > len {
            return Ok(Found::End);
        }
        let end = match window.head(file, offset)? {
            None => body,
            Some(head) if head.end(offset) > len => return Ok(Found::End),
            Some(head) => {
                let mut sum = crc32fast::Hasher::new();
                window.all(file, (body, head.end(offset)), |piece| {
                    sum.update(piece);
                    true
                })?;
                if sum.finalize() == head.checksum {
                    return Ok(Found::Record(head));
                }
                head.end(offset)
            }
        };
        // After a power cut, a file can have its new length and zeros for the new bytes.
        let is_last = window.all(file, (end, len), |piece| piece.iter().all(|&b| b == 0))?;
        Ok(if is_last { Found::End } else { Found::Damage })
    }
}
