//! The folder for temporary files.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::file_error;
use crate::Result;

/// Where a callee keeps the files that it is sent.
#[derive(Clone, Default)]
pub(crate) enum Scratch {
    /// The system's temporary folder.
    #[default]
    Shared,
    /// A folder of this process's own, made on first use.
    Private(PathBuf),
}

impl Scratch {
    pub fn folder(&self) -> PathBuf {
        match self {
            Self::Shared => std::env::temp_dir(),
            Self::Private(folder) => {
                // A failure shows when the folder is used.
                let _ = fs::DirBuilder::new().mode(0o700).create(folder);
                folder.clone()
            }
        }
    }

    /// A new empty file that only this user can read.
    pub fn file(&self, extension: &str) -> Result<TempPath> {
        let folder = self.folder();
        let suffix = if extension.is_empty() {
            String::new()
        } else {
            format!(".{extension}")
        };
        let file = tempfile::Builder::new()
            .prefix("ninf-")
            .suffix(&suffix)
            .tempfile_in(&folder);
        file.map(|file| file.into_temp_path())
            .map_err(|error| file_error("make a temporary file in", &folder, &error))
    }

    pub fn holds(&self, path: &Path) -> bool {
        matches!(self, Self::Private(folder) if path.parent() == Some(folder))
    }

    pub fn remove(&self) {
        if let Self::Private(folder) = self {
            let _ = fs::remove_dir_all(folder);
        }
    }
}
