//! The hash by which clients and workers know code and inputs.

use std::io::{self, Read};

use ring::digest::{Context, SHA256};

/// The start of a SHA-256.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Digest(pub [u8; 16]);

pub(crate) struct Hasher(Context);

impl Hasher {
    pub fn new() -> Self {
        Self(Context::new(&SHA256))
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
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
}
