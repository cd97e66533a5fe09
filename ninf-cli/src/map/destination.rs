//! The output file, which appears whole or not at all.

use std::fs::{self, File, Metadata};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use super::table::has_extension;
use crate::call::results::beside;

pub struct Destination {
    /// Beyond any symbolic link.
    path: PathBuf,
    earlier: Option<Metadata>,
    /// It has no name, so a killed run leaves nothing behind.
    pub draft: File,
}

impl Destination {
    /// Fails now if the file could not be written after the sweep.
    pub fn new(path: &Path) -> io::Result<Self> {
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::Error::other("it names a folder"));
        }
        if has_extension(path, &["xlsx", "xls", "ods"]) {
            let why = "workbooks are not written; name a .csv file, which a spreadsheet opens";
            return Err(io::Error::other(why));
        }
        let earlier = path.metadata().ok();
        if earlier.as_ref().is_some_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        if earlier.is_some() {
            File::options().append(true).open(path)?;
        }
        let path = resolve(path)?;
        let draft = tempfile::tempfile_in(path.parent().unwrap_or(&path))?;
        Ok(Self {
            path,
            earlier,
            draft,
        })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn commit(mut self) -> io::Result<()> {
        let mut named = beside(&self.path)?;
        if let Some(earlier) = &self.earlier {
            named.as_file().set_permissions(earlier.permissions())?;
        }
        self.draft.rewind()?;
        io::copy(&mut self.draft, named.as_file_mut())?;
        named.as_file().sync_all()?;
        named.persist(&self.path)?;
        Ok(())
    }
}

fn resolve(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|error| {
        let path = std::path::absolute(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(error)?;
        Ok(fs::canonicalize(folder)?.join(name))
    })
}
