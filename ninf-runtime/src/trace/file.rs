//! The file, which is a whole JSON array after every write.
//!
//! Nothing is buffered, so it does not matter how the program ends.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use rustix::process::{Resource, getrlimit};

/// How every trace begins, whatever its version.
const OPENING: &str = r#"[{"ph":"M","name":"ninf_trace","#;
/// Each write ends with this, and the next one overwrites it.
const CLOSING: &[u8] = b"\n]\n";

pub(super) struct TraceFile {
    file: File,
    /// Where `CLOSING` is.
    end: u64,
    /// Writing beyond `ulimit -f` would end the program with a signal.
    limit: u64,
}

impl TraceFile {
    pub fn create(path: &Path, header: &serde_json::Value) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let file = options.custom_flags(libc::O_NONBLOCK).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // Some cluster file systems have no locks, which is no reason to go without a trace.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::Error::other(
                "another program is writing it; give each its own file",
            ));
        }
        let mut old = Vec::new();
        (&file).take(OPENING.len() as u64).read_to_end(&mut old)?;
        if !OPENING.as_bytes().starts_with(&old) {
            return Err(io::Error::other(
                "the file holds something other than a trace; remove it, or name another",
            ));
        }
        file.set_len(0)?;
        let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        let mut file = Self {
            file,
            end: 0,
            limit,
        };
        let first = format!(r#"{OPENING}"pid":1,"tid":1,"args":{header}}}"#);
        file.append(&mut first.into_bytes())?;
        Ok(file)
    }

    pub fn append(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        let end = self.end + text.len() as u64;
        text.extend(CLOSING);
        if end + CLOSING.len() as u64 > self.limit {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        self.file.write_all_at(text, self.end).inspect_err(|_| {
            // A failed write is cut off, since the disk may have had room for a part of it.
            let _ = self.file.set_len(self.end);
            if self.end > 0 {
                let _ = self.file.write_all_at(CLOSING, self.end);
            }
        })?;
        self.end = end;
        Ok(())
    }
}
