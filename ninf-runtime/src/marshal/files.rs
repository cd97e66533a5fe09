//! The files behind `filename` parameters: those read, those replaced, and temporary ones.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::TempPath;

use crate::Result;
use crate::wire::{Source, file_error};

/// The most that is read from a file that does not know its length, such as one in `/proc`.
const MAX_UNSIZED: u64 = 64 << 20;

/// The age that an OUT file starts with. Writing it, or opening it to be replaced, changes that.
fn unwritten_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(500_000_000)
}

pub(super) fn mark_unwritten(path: &Path) -> Result<()> {
    let file = File::options().write(true).open(path);
    file.and_then(|file| file.set_modified(unwritten_time()))
        .map_err(|error| file_error("write", path, &error))
}

pub(super) fn is_unwritten(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| it.len() == 0 && it.modified().ok() == Some(unwritten_time()))
}

pub(super) enum Content {
    Bytes(Vec<u8>),
    Streamed(Source),
}

pub(super) fn content(path: &Path) -> Result<Content> {
    let read = || {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() && path != Path::new("/dev/null") {
            return Err(not_regular());
        }
        let file = File::open(path)?;
        if metadata.len() > 0 {
            let (path, len) = (std::path::absolute(path)?, metadata.len() as usize);
            return Ok(Content::Streamed(Source::File {
                start: 0,
                path,
                len,
                open: None,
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

/// Whether it is safe to put at the end of a file's name on the other side.
pub(crate) fn is_extension(text: &[u8]) -> bool {
    text.len() <= 16 && text.iter().all(u8::is_ascii_alphanumeric)
}

fn not_regular() -> io::Error {
    io::Error::other("it is not a regular file; give the path of one")
}

/// A caller's file that is being replaced. It keeps its old content unless all of the new arrives.
pub(crate) struct Replacement {
    target: PathBuf,
    draft: Option<TempPath>,
}

impl Replacement {
    pub fn begin(path: &Path) -> Result<Self> {
        Self::open(path).map_err(|error| file_error("write", path, &error))
    }

    fn open(path: &Path) -> io::Result<Self> {
        // Through a symbolic link, as `open` would go.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let existing = match fs::metadata(&target) {
            Ok(metadata) if metadata.file_type().is_char_device() => {
                return Ok(Self {
                    target,
                    draft: None,
                });
            }
            Ok(metadata) if !metadata.is_file() => return Err(not_regular()),
            Ok(metadata) => File::options()
                .append(true)
                .open(&target)
                .map(|_| Some(metadata))?,
            Err(_) => None,
        };
        let folder = target.parent().unwrap_or(Path::new("."));
        let mut builder = tempfile::Builder::new();
        let draft = match builder
            .prefix(".ninf-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)
        {
            Ok(draft) => draft,
            // A writable file in a folder that is not, which `commit` must overwrite in place.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && existing.is_some() => {
                return Ok(Self {
                    target,
                    draft: Some(tempfile::NamedTempFile::new()?.into_temp_path()),
                });
            }
            // Its own text names the draft, which means nothing to the user.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(io::Error::new(error.kind(), "its folder does not exist"));
            }
            Err(error) => return Err(error.kind().into()),
        };
        if let Some(metadata) = existing {
            draft.as_file().set_permissions(metadata.permissions())?;
        }
        Ok(Self {
            target,
            draft: Some(draft.into_temp_path()),
        })
    }

    /// The file that it replaces, with no symbolic link in its path if it exists.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Where the new content goes.
    pub fn path(&self) -> PathBuf {
        self.draft.as_deref().unwrap_or(&self.target).to_owned()
    }

    pub fn commit(self) -> Result<()> {
        let Some(draft) = self.draft else {
            return Ok(());
        };
        let overwrite = |draft: &Path| {
            io::copy(&mut File::open(draft)?, &mut File::create(&self.target)?).map(drop)
        };
        let renamed = draft.persist(&self.target);
        renamed
            .or_else(|failed| overwrite(&failed.path))
            .map_err(|error| file_error("write", &self.target, &error))
    }
}

/// Where a callee keeps the files that it is sent.
pub(crate) enum Scratch {
    /// The system's temporary folder.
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
