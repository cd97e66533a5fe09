//! A record's frame, and reading records without a system call for each.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::{Digest, Key};

/// What precedes a record's body. It has a checksum of its own, so that a damaged length is not
/// taken for a torn end.
pub(crate) struct Head {
    /// A task's [`Key::repeat`], the mark of an epoch, or in the first record the routine's fingerprint.
    pub key: u64,
    pub len: u64,
    pub inputs: Digest,
    pub checksum: u32,
}

impl Head {
    pub const LEN: u64 = 40;

    /// Where the record that starts at `offset` ends.
    pub fn end(&self, offset: u64) -> u64 {
        (offset + Self::LEN).saturating_add(self.len)
    }

    pub fn task(&self) -> Key {
        Key {
            inputs: self.inputs,
            repeat: self.key,
        }
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (fields, own) = bytes.split_last_chunk()?;
        let (key, rest) = fields.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let (inputs, checksum) = rest.split_first_chunk()?;
        (crc32fast::hash(fields) == u32::from_le_bytes(*own)).then_some(Self {
            key: u64::from_le_bytes(*key),
            len: u64::from_le_bytes(*len),
            inputs: Digest(*inputs),
            checksum: u32::from_le_bytes(*checksum.first_chunk()?),
        })
    }
}

/// Appends a record whose body `fill` appends.
pub(crate) fn write(out: &mut Vec<u8>, key: u64, inputs: Digest, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; Head::LEN as usize]);
    fill(out);
    let (head, body) = out[start..].split_at_mut(Head::LEN as usize);
    head[..8].copy_from_slice(&key.to_le_bytes());
    head[8..16].copy_from_slice(&(body.len() as u64).to_le_bytes());
    head[16..32].copy_from_slice(&inputs.0);
    head[32..36].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
    let own = crc32fast::hash(&head[..36]);
    head[36..].copy_from_slice(&own.to_le_bytes());
}

/// The part of the file that was read last.
#[derive(Default)]
pub(crate) struct Window {
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    /// Little is read ahead, because tasks are not looked up in quite the order in which they ended.
    const AHEAD: usize = 16 << 10;

    pub fn read(&mut self, file: &File, offset: u64, len: usize) -> io::Result<&[u8]> {
        if offset < self.start || offset + len as u64 > self.start + self.bytes.len() as u64 {
            let mut bytes = std::mem::take(&mut self.bytes);
            let room = len.max(Self::AHEAD);
            bytes.clear();
            bytes.shrink_to(room);
            bytes.try_reserve_exact(room)?;
            bytes.resize(room, 0);
            let got = file.read_at(&mut bytes, offset).unwrap_or(0);
            bytes.truncate(got.max(len));
            // If the first read failed for a lasting reason, this one reports it.
            file.read_exact_at(&mut bytes[got..], offset + got as u64)?;
            *self = Self {
                start: offset,
                bytes,
            };
        }
        Ok(&self.bytes[(offset - self.start) as usize..][..len])
    }

    /// Reads a record's head, or gives `None` if its checksum is wrong.
    pub fn head(&mut self, file: &File, offset: u64) -> io::Result<Option<Head>> {
        self.read(file, offset, Head::LEN as usize).map(Head::parse)
    }

    /// Visits `start..end` in bounded memory, for as long as `visit` says so.
    pub fn all(
        &mut self,
        file: &File,
        (start, end): (u64, u64),
        mut visit: impl FnMut(&[u8]) -> bool,
    ) -> io::Result<bool> {
        const PIECE: u64 = 256 << 10;
        for offset in (start..end).step_by(PIECE as usize) {
            if !visit(self.read(file, offset, PIECE.min(end - offset) as usize)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
