//! Replacing a user's file only once all of its new content has arrived.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{file_error, not_regular};
use crate::Result;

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
            // A name that no file can have must fail before any other file is replaced.
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            Err(_) if names_a_folder(&target) => return Err(not_regular()),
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

fn names_a_folder(path: &Path) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    name.ends_with(b"/") || name.ends_with(b"/.")
}
