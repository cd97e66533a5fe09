//! Temporary directories that only their owner can enter.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::error::explain;

/// A directory that is removed, with its contents, when this is dropped.
pub struct PrivateDir(PathBuf);

impl PrivateDir {
    pub fn new() -> Result<Self, String> {
        Self::numbered(crate::random())
    }

    /// The number is its name, and so must be random.
    pub fn numbered(number: u64) -> Result<Self, String> {
        let name = format!("ninf-{number:016x}");
        let base = std::env::temp_dir();
        std::path::absolute(base.join(name))
            .and_then(|path| {
                DirBuilder::new()
                    .mode(0o700)
                    .create(&path)
                    .map(|()| Self(path))
            })
            .map_err(|error| {
                format!(
                    "cannot make a directory in {}: {}; set TMPDIR to a writable directory",
                    base.display(),
                    explain(&error)
                )
            })
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Makes a file that is owner-only from the start.
    pub fn write(&self, name: &str, contents: &[u8]) -> Result<PathBuf, String> {
        let path = self.join(name);
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path);
        file.and_then(|mut file| io::Write::write_all(&mut file, contents))
            .map_err(|error| format!("cannot write {}: {}", path.display(), explain(&error)))?;
        Ok(path)
    }
}

impl Drop for PrivateDir {
    fn drop(&mut self) {
        remove_tree(&self.0);
    }
}

/// Removes a directory if it exists, even when it holds read-only ones. Links are not followed.
pub fn remove_tree(root: &Path) {
    let denied = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    if !fs::remove_dir_all(root).is_err_and(denied) {
        return;
    }
    let mut paths = vec![root.to_owned()];
    while let Some(path) = paths.pop() {
        if path
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_dir())
        {
            let _ = fs::set_permissions(&path, Permissions::from_mode(0o700));
            paths.extend(
                fs::read_dir(&path)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|e| e.path()),
            );
        }
    }
    let _ = fs::remove_dir_all(root);
}
