//! The files behind `filename` parameters and stored data.
//!
//! A file may be on a server that has stalled. So code that holds a connection's lock uses only
//! [`queue`] and [`stream`], which never wait for a disk.

mod queue;
mod replacement;
mod scratch;
mod stream;

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub(crate) use queue::{DropOnQueue, FileQueue, Promise};
pub(crate) use replacement::Replacement;
pub(crate) use scratch::Scratch;
pub(crate) use stream::{FileReader, FileWriter, IncomingFile};

use crate::{Error, ErrorKind, Result};

/// The most that is read from a file that does not know its length, such as one in `/proc`.
const MAX_UNSIZED: u64 = 64 << 20;

/// Part of a file, which is opened only while it is being sent.
#[derive(Clone)]
pub(crate) struct FileRange {
    pub path: PathBuf,
    pub start: u64,
    pub len: usize,
}

impl FileRange {
    /// Fills `out` with the bytes from `offset` on.
    pub fn read(&self, offset: usize, out: &mut [u8]) -> Result<()> {
        self.read_from(&mut None, offset, out)
    }

    /// As `read`, and keeps the file `open` until its last bytes have been read.
    fn read_from(&self, open: &mut Option<File>, offset: usize, out: &mut [u8]) -> Result<()> {
        let at = self.start + offset as u64;
        let file = open.take().map_or_else(|| File::open(&self.path), Ok);
        let file = file.and_then(|file| file.read_exact_at(out, at).map(|()| file));
        let file = file.map_err(|error| file_error("read", &self.path, &error))?;
        *open = (offset + out.len() < self.len).then_some(file);
        Ok(())
    }
}

/// The age that an OUT file starts with. Writing it, or opening it to be replaced, changes that.
fn unwritten_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(500_000_000)
}

pub(crate) fn mark_unwritten(path: &Path) -> Result<()> {
    let file = File::options().write(true).open(path);
    file.and_then(|file| file.set_modified(unwritten_time()))
        .map_err(|error| file_error("write", path, &error))
}

pub(crate) fn is_unwritten(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| it.len() == 0 && it.modified().ok() == Some(unwritten_time()))
}

pub(crate) enum Content {
    Bytes(Vec<u8>),
    Streamed(FileRange),
}

pub(crate) fn content(path: &Path) -> Result<Content> {
    let read = || {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() && path != Path::new("/dev/null") {
            return Err(not_regular());
        }
        let file = File::open(path)?;
        if metadata.len() > 0 {
            let (path, len) = (std::path::absolute(path)?, metadata.len() as usize);
            return Ok(Content::Streamed(FileRange {
                path,
                start: 0,
                len,
            }));
        }
        let mut bytes = Vec::new();
        if file.take(MAX_UNSIZED + 1).read_to_end(&mut bytes)? as u64 > MAX_UNSIZED {
            return Err(not_regular());
        }
        Ok(Content::Bytes(bytes))
    };
    read().map_err(|error| file_error("read", path, &error))
}

fn not_regular() -> io::Error {
    io::Error::other("it is not a regular file; give the path of one")
}

pub(crate) fn file_error(verb: &str, path: &Path, error: &io::Error) -> Error {
    let why = match error.kind() {
        io::ErrorKind::UnexpectedEof => "it shrank while it was being sent".to_owned(),
        _ => format!("{error}{}", crate::error::limit_advice(error)),
    };
    let source = error.raw_os_error().map(io::Error::from_raw_os_error);
    Error::new(
        ErrorKind::File,
        format!("cannot {verb} {}: {why}", path.display()),
    )
    .with_source(source.map(|it| std::sync::Arc::new(it) as _))
}
