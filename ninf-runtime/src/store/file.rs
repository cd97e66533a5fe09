//! Users' data files, raw or `.npy`, on whichever side they are.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use ninf_model::{Layout, MAX_RANK, Order};
use serde::{Deserialize, Serialize};

use super::{Form, Kind, npy};
use crate::data::Buffer;
use crate::marshal::is_extension;
use crate::os::files::{Replacement, file_error};
use crate::{Error, ErrorKind, Result, os};

/// A file's path, and what the file is expected to hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileSpec {
    pub path: OsString,
    pub kind: Option<Kind>,
    pub shape: Option<Vec<usize>>,
    pub stamp: Option<Stamp>,
}

/// Shows that a file is still the one that a handle was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub bytes: u64,
    /// The time of the last change, in seconds and nanoseconds.
    pub modified: (i64, i64),
}

/// A file that has been checked against its [`FileSpec`].
#[derive(Clone)]
pub(crate) struct Found {
    pub path: PathBuf,
    pub stamp: Stamp,
    pub form: Form,
    pub offset: u64,
    /// The file's own form, if it is column-major and has been given another shape.
    columns: Option<Form>,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self {
            bytes: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }

    /// Waits until a write would give the file another time. The kernel's clock has ticks, and
    /// some file systems keep only seconds.
    fn outlast(self) {
        let (seconds, nanos) = self.modified;
        let end = (seconds, if nanos == 0 { 999_999_999 } else { nanos });
        // A time in the future is left alone.
        while let now = crate::os::file_clock()
            && now <= end
            && seconds.saturating_sub(now.0) <= 1
        {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
}

/// Opens a regular file, which must not have changed since its stamp was taken.
pub(crate) fn open(path: &Path, stamp: Option<Stamp>) -> Result<(File, Stamp)> {
    let opened = path
        .metadata()
        .and_then(|metadata| match metadata.is_file() {
            // Opening it makes NFS ask its server, so the stamp is taken afterwards.
            true => File::open(path).and_then(|file| Ok((Stamp::of(&file.metadata()?), file))),
            false => Err(io::Error::other("it is not a regular file")),
        });
    let (actual, file) = opened.map_err(|error| file_error("read", path, &error))?;
    if let Some(stamp) = stamp.filter(|&stamp| stamp != actual) {
        let what = if stamp.bytes == actual.bytes {
            "time"
        } else {
            "size"
        };
        let why = format!(
            "{} has changed its {what} since its data handle was made; to use it as it is now, \
             make a new handle from its path",
            path.display()
        );
        return Err(Error::new(ErrorKind::File, why));
    }
    Ok((file, actual))
}

/// Expands `~` here, since the client cannot know the home folder on a site.
pub(super) fn absolute(path: &Path) -> Result<PathBuf> {
    let home = || std::env::var_os("HOME").map(PathBuf::from);
    let expanded = (path.strip_prefix("~").ok()).and_then(|rest| Some(home()?.join(rest)));
    std::path::absolute(expanded.as_deref().unwrap_or(path))
        .map_err(|error| file_error("find", path, &error))
}

pub(super) fn extension(path: &Path) -> String {
    let extension = path.extension().filter(|it| is_extension(it.as_bytes()));
    extension.unwrap_or_default().to_string_lossy().into_owned()
}

/// Refuses raw numbers under another format's extension, which is nearly always a mistake.
fn check_raw(path: &Path) -> std::result::Result<(), String> {
    let extension = extension(path).to_lowercase();
    let format = match &*extension {
        "csv" | "tsv" | "txt" | "json" => "text",
        "npz" | "gz" | "zip" => "an archive",
        "h5" | "hdf5" | "nc" | "mat" | "fits" => "another format",
        _ => return Ok(()),
    };
    Err(format!(
        "`.{extension}` stands for {format}, but a data handle's numbers are in a `.npy` file, as \
         from `numpy.save`, or raw under a name such as `.bin`"
    ))
}

impl FileSpec {
    pub fn new(path: &Path, kind: Option<Kind>) -> Self {
        Self {
            path: path.into(),
            kind,
            shape: None,
            stamp: None,
        }
    }

    pub fn find(&self) -> Result<Found> {
        let path = absolute(self.path.as_ref())?;
        let (file, stamp) = open(&path, self.stamp)?;
        if self.stamp.is_none() {
            stamp.outlast();
        }
        let mut start = Vec::new();
        (file.take(npy::LONGEST as u64).read_to_end(&mut start))
            .map_err(|error| file_error("read", &path, &error))?;
        let mut found = Found {
            form: Form::new(Kind::File, Vec::new(), stamp.bytes),
            path,
            stamp,
            offset: 0,
            columns: None,
        };
        match self.describe(&mut found, &start) {
            Ok(()) => Ok(found),
            Err(why) => Err(Error::new(ErrorKind::File, why).within(found.path.display())),
        }
    }

    fn describe(&self, found: &mut Found, start: &[u8]) -> std::result::Result<(), String> {
        let (size, extension) = (found.stamp.bytes, extension(&found.path));
        if self.kind != Some(Kind::File) && !start.starts_with(npy::MAGIC) {
            check_raw(&found.path)?;
        }
        let mut order = Order::RowMajor;
        let (number, shape) = match self.kind {
            Some(Kind::File) => {
                found.form.extension = extension;
                return Ok(());
            }
            Some(kind @ (Kind::Text | Kind::Serde)) => {
                return Err(format!("it cannot hold {kind}"));
            }
            _ if start.starts_with(npy::MAGIC) => {
                let header = npy::parse(start)?;
                // A worker uses the file's bytes as they are.
                if header.is_half || header.is_big_endian {
                    let flaw = if header.is_half {
                        "float16"
                    } else {
                        "big-endian"
                    };
                    let dtype = npy::dtype(header.number).unwrap_or_default();
                    return Err(format!(
                        "its numbers are {flaw}; convert them with `astype('{dtype}')`"
                    ));
                }
                if let Some(kind) = self.kind.filter(|&it| it != Kind::Number(header.number)) {
                    return Err(format!(
                        "expected {kind}, but it has {}; name that type, or convert the file",
                        header.number
                    ));
                }
                found.offset = header.len as u64;
                if header.is_fortran {
                    order = Order::ColumnMajor;
                }
                (header.number, header.shape)
            }
            _ if extension.eq_ignore_ascii_case("npy") => {
                return Err(npy::NOT_NPY.to_owned());
            }
            Some(Kind::Number(number)) if size.is_multiple_of(number.size() as u64) => {
                (number, vec![size as usize / number.size()])
            }
            Some(kind) => return Err(format!("its {size} bytes are no whole number of {kind}")),
            None => {
                return Err("it is not a .npy file, so give the type of its elements".to_owned());
            }
        };
        let whole = Layout::whole(shape).map_err(|error| error.to_string())?;
        let (needed, bytes) = (
            whole.elements() * number.size(),
            size.saturating_sub(found.offset),
        );
        if needed as u64 != bytes {
            let shape = &whole.shape;
            return Err(format!(
                "its shape {shape:?} takes {needed} bytes, but it has {bytes}"
            ));
        }
        found.form = Form::new(Kind::Number(number), whole.shape, bytes).in_order(order);
        if let Some(shape) = &self.shape {
            let own = found.form.clone();
            reshape(&mut found.form, shape).map_err(|error| error.to_string())?;
            found.columns = (own.order != found.form.order).then_some(own);
        }
        Ok(())
    }
}

/// Gives the same numbers another shape. They are counted row by row, so that a column-major form
/// becomes row-major, and its bytes must be reordered.
pub(crate) fn reshape(form: &mut Form, shape: &[usize]) -> Result<()> {
    let elements: usize = form.shape.iter().product();
    let fits = Layout::whole(shape.to_vec()).is_ok_and(|it| it.elements() == elements);
    if !(fits && shape.len() <= MAX_RANK && matches!(form.kind, Kind::Number(_))) {
        let (kind, old) = (form.kind, &form.shape);
        let why = format!("{kind} of the shape {old:?} cannot have the shape {shape:?}");
        return Err(Error::argument(why));
    }
    if form.shape != shape {
        (form.shape, form.order) = (shape.to_vec(), Order::RowMajor);
    }
    Ok(())
}

impl Found {
    /// Returns what to expect when the file is opened again.
    pub fn spec(&self) -> FileSpec {
        FileSpec {
            shape: matches!(self.form.kind, Kind::Number(_)).then(|| self.form.shape.clone()),
            stamp: Some(self.stamp),
            ..FileSpec::new(&self.path, Some(self.form.kind))
        }
    }

    /// Copies the numbers if they are misaligned or must be reordered. `None` means use the file.
    pub fn reordered(&self) -> Result<Option<Buffer>> {
        let Kind::Number(number) = self.form.kind else {
            return Ok(None);
        };
        if self.columns.is_none() && self.offset.is_multiple_of(number.size() as u64) {
            return Ok(None);
        }
        let (mut buffer, file) = (self.form.buffer()?, open(&self.path, Some(self.stamp))?.0);
        (file.read_exact_at(buffer.bytes_mut(), self.offset))
            .map_err(|error| file_error("read", &self.path, &error))?;
        open(&self.path, Some(self.stamp))?;
        match &self.columns {
            Some(own) => own.reorder(&buffer, Order::RowMajor).map(Some),
            None => Ok(Some(buffer)),
        }
    }
}

/// A file that is being written. What was at its path stays there until it is whole.
pub(crate) struct Draft {
    replacement: Replacement,
    file: File,
    path: PathBuf,
    offset: u64,
}

/// Whether numbers that are written there get a header, which holds their shape and order.
pub(crate) fn is_npy(path: &Path) -> bool {
    extension(path).eq_ignore_ascii_case("npy")
}

impl Draft {
    /// Numbers get a header if the name ends in `.npy`. Without one they must be row-major.
    pub fn begin(path: &Path, form: &Form) -> Result<Self> {
        let path = absolute(path)?;
        let refuse = |why: String| Error::argument(why).within(path.display());
        let header = match form.kind {
            Kind::Number(number) if is_npy(&path) => {
                npy::header(number, &form.shape, form.order == Order::ColumnMajor)
                    .ok_or_else(|| refuse(format!("NumPy has no {number}; write a raw file")))?
            }
            Kind::Number(_) => check_raw(&path).map(|()| Vec::new()).map_err(refuse)?,
            Kind::File => Vec::new(),
            kind => return Err(refuse(format!("a data file cannot hold {kind}"))),
        };
        let replacement = Replacement::begin(&path)?;
        let file = os::check_file_size(header.len() as u64 + form.bytes)
            .and_then(|()| File::create(replacement.path()))
            .and_then(|file| file.write_all_at(&header, 0).map(|()| file));
        Ok(Self {
            file: file.map_err(|error| file_error("write", &path, &error))?,
            replacement,
            path,
            offset: header.len() as u64,
        })
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        (self.file.write_all_at(bytes, self.offset + offset))
            .map_err(|error| file_error("write", &self.path, &error))
    }

    pub fn commit(self) -> Result<PathBuf> {
        // The kernel's own time has ticks, so two versions could have the same stamp.
        if self.file.metadata().is_ok_and(|it| it.is_file()) {
            let _ = self.file.set_modified(std::time::SystemTime::now());
        }
        match self.file.sync_data() {
            // A device such as /dev/null has nothing to flush.
            Err(error) if error.kind() != io::ErrorKind::InvalidInput => {
                Err(file_error("write", &self.path, &error))
            }
            _ => self.replacement.commit().map(|()| self.path),
        }
    }
}
