//! Keeps a second sweep out of a journal.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::{failed, refused};
use crate::{Result, os};

const IN_USE: &str = "is in use by another sweep; wait for that one, or name another file";

pub(super) enum Lock {
    /// The descriptor closes on `exec`, so workers do not keep the lock.
    Flock(File),
    /// Where the file system has no `flock`: a file beside the journal, which names its holder.
    Marker(PathBuf),
}

impl Lock {
    pub fn take(file: &File, path: &Path) -> Result<Self> {
        let file = file.try_clone().map_err(|e| failed("lock", path, &e))?;
        match file.try_lock() {
            Ok(()) => Ok(Self::Flock(file)),
            Err(TryLockError::WouldBlock) => Err(refused(path, IN_USE)),
            Err(TryLockError::Error(_)) => Self::mark(path),
        }
    }

    fn mark(path: &Path) -> Result<Self> {
        let cannot = |error| failed("lock", path, &error);
        let (host, mut marker) = (os::host_name(), fs::canonicalize(path).map_err(cannot)?);
        marker.as_mut_os_string().push(".lock");
        let holder = fs::read_to_string(&marker).unwrap_or_default();
        let here = holder.trim_end().strip_suffix(&format!(" on {host}"));
        let pid = here.and_then(|it| Pid::from_raw(it.parse::<i32>().ok()?.max(0)));
        if pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH)) {
            fs::remove_file(&marker).map_err(cannot)?;
        }
        match File::create_new(&marker) {
            Ok(mut file) => {
                let lock = Self::Marker(marker);
                let written = writeln!(file, "{} on {host}", std::process::id());
                written.map(|()| lock).map_err(cannot)
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                let (holder, marker) = (holder.trim_end(), marker.display());
                let why = format!("{IN_USE}. If its process ({holder}) has ended, delete {marker}");
                Err(refused(path, why))
            }
            Err(error) => Err(cannot(error)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = match self {
            // Closing is not enough while another thread's child is between `fork` and `exec`.
            Self::Flock(file) => file.unlock(),
            Self::Marker(path) => fs::remove_file(path),
        };
    }
}
