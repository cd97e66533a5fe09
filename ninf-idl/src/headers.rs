//! The C headers that bodies and glue include, carried inside the compiler.

use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, io};

const HEADERS: [(&str, &str); 7] = [
    ("grpc.h", include_str!("../include/grpc.h")),
    (
        "grpc_executable.h",
        include_str!("../include/grpc_executable.h"),
    ),
    ("ninf_abi.h", include_str!("../include/ninf_abi.h")),
    ("ninf_calls.h", include_str!("../include/ninf_calls.h")),
    ("ninf_glue.h", include_str!("../include/ninf_glue.h")),
    ("ninf_mpi.h", include_str!("../include/ninf_mpi.h")),
    ("ninf_omnirpc.h", include_str!("../include/ninf_omnirpc.h")),
];

pub(crate) fn write(folder: &Path) -> io::Result<()> {
    HEADERS
        .iter()
        .try_for_each(|(name, text)| write_if_changed(&folder.join(name), text.as_bytes()))
}

/// Leaves an unchanged file's date alone, so that nothing is rebuilt for it.
pub(crate) fn write_if_changed(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, bytes))
        .map_err(|error| io::Error::other(format!("cannot write {}: {error}", path.display())))
}

/// The headers in a private folder that is removed on drop, or when this process is killed.
///
/// The `tempfile` crate would do, but every user would have to build it for this alone.
pub(crate) struct TemporaryHeaders(PathBuf, Option<Child>);

/// Removes `$1` once its input has ended. A dying compiler may still write there.
const REMOVER: &str = r#"read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;

impl TemporaryHeaders {
    pub fn new() -> io::Result<Self> {
        let path = env::temp_dir().join(format!("ninf-{:016x}", RandomState::new().hash_one(0)));
        // In a group of its own it outlives a Ctrl-C. The build can do without it.
        let remover = Command::new("/bin/sh")
            .args(["-c", REMOVER, "ninf-remover"])
            .arg(&path)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        let headers = Self(path.clone(), remover.ok());
        DirBuilder::new()
            .mode(0o700)
            .create(&path)
            .map_err(|error| {
                io::Error::other(format!(
                    "cannot create {}: {error}; check `TMPDIR`",
                    path.display()
                ))
            })?;
        write(headers.path())?;
        Ok(headers)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TemporaryHeaders {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
        if let Some(remover) = &mut self.1 {
            let _ = remover.kill().and_then(|()| remover.wait());
        }
    }
}
