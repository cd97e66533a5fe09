//! Keeping a pool to the build that it started with, while the files are replaced or overwritten.
//!
//! The client holds a copy of each executable in memory, which no kill can leave behind. A site
//! that stages its program always gets that copy. Elsewhere workers run the file itself until it
//! changes, since a program may find its libraries by its own path.

use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ninf_invoke::JobRequest;
use ninf_invoke::options::{BUILD, STAGE};
use rustix::fs::MemfdFlags;

use super::site::{Choices, Program};
use crate::config::Settings;
use crate::error::Cause;
use crate::{Error, ErrorKind, Result, os};

/// The kernel's limit on the name of a `memfd`.
const LONGEST_NAME: usize = 249;

/// The files on this machine that a site's workers are started from.
pub(super) struct Build {
    /// This is `None` for the process's own executable, which cannot change, and for one that is
    /// only on the site.
    program: Option<Arc<Original>>,
    is_own: bool,
    /// Our invoke server copies the program to the site.
    is_staged: bool,
    /// The site compiles the program's sources as they are then.
    is_rebuilt: bool,
    /// The site's `builds`.
    others: Vec<Arc<Original>>,
    /// The files of the site's `stage` and those that are brought, which may be too big to hold in memory.
    extras: Vec<Arc<Original>>,
}

struct Original {
    path: PathBuf,
    version: Version,
    /// A script says nothing of the program that it starts.
    is_binary: bool,
    has_changed: AtomicBool,
    copy: OnceLock<Option<File>>,
}

/// A file's version leaves out its ctime, which changes when a job makes a hard link.
#[derive(PartialEq)]
struct Version(u64, u64, u64, i64, i64);

impl Version {
    fn of(it: &Metadata) -> Self {
        Self(it.dev(), it.ino(), it.len(), it.mtime(), it.mtime_nsec())
    }
}

impl Original {
    /// Notes the file's version. An unreadable file gives `None`, and the launch reports it.
    fn note(path: PathBuf) -> Option<Self> {
        let version = Version::of(&path.metadata().ok().filter(Metadata::is_file)?);
        let mut magic = [0; 4];
        let _ = File::open(&path).ok()?.read_exact_at(&mut magic, 0);
        Some(Self {
            path,
            version,
            is_binary: magic == *b"\x7fELF",
            has_changed: false.into(),
            copy: OnceLock::new(),
        })
    }

    fn has_changed(&self) -> bool {
        let is_same = || (self.path.metadata()).is_ok_and(|it| Version::of(&it) == self.version);
        if !self.has_changed.load(Relaxed) && !is_same() {
            self.has_changed.store(true, Relaxed);
        }
        self.has_changed.load(Relaxed)
    }

    fn make_copy(&self) -> Option<File> {
        (!self.has_changed()).then_some(())?;
        os::check_file_size(self.version.2).ok()?;
        // The invoke server takes the program's name from the end of this one.
        let path = self.path.as_os_str().as_bytes();
        let name = &path[path.len().saturating_sub(LONGEST_NAME)..];
        let mut copy = File::from(rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC).ok()?);
        std::io::copy(&mut File::open(&self.path).ok()?, &mut copy).ok()?;
        (!self.has_changed()).then_some(copy)
    }

    fn copy(&self) -> Option<PathBuf> {
        let number = self.copy.get()?.as_ref()?.as_raw_fd();
        Some(format!("/proc/{}/fd/{number}", std::process::id()).into())
    }

    /// Returns a path to the original contents: the copy if preferred or needed, else the file.
    fn source(&self, is_copy_preferred: bool) -> Result<PathBuf> {
        match self.copy() {
            Some(copy) if is_copy_preferred || self.has_changed() => Ok(copy),
            _ if self.has_changed() => Err(changed(self.path.display())),
            _ => Ok(self.path.clone()),
        }
    }
}

/// The error for a worker that would run another build than the rest of its pool.
pub(crate) fn changed(file: impl std::fmt::Display) -> Error {
    let why = format!(
        "{file} is not what the pool's first workers started with, and a pool never mixes two \
         builds; start a new pool to use the new one"
    );
    Error::new(ErrorKind::Launch, why).caused_by(Cause::BuildChanged)
}

/// Whether the error comes from [`changed`].
pub(crate) fn is_change(error: &Error) -> bool {
    error.is_caused_by(Cause::BuildChanged)
}

impl Build {
    /// Notes what the files are now. It shares those that `known` has noted already.
    pub fn note(site: &Settings, choices: &Choices, known: Option<&Self>) -> Self {
        let program = choices.program(site);
        let note = |path: &Path| {
            let path = std::path::absolute(path).ok()?;
            let known = known.and_then(|it| it.program.as_ref());
            let known = known.filter(|it| it.path == path).cloned();
            known.or_else(|| Original::note(path).map(Arc::new))
        };
        // The invoke server explains a value that is malformed.
        let builds = BUILD.all(&site.options).unwrap_or_default();
        let mut staged = STAGE.all(&site.options).unwrap_or_default();
        staged.extend(choices.all_brought(site).into_iter().map(|it| it.path));
        let staged = staged
            .iter()
            .flat_map(|it| ninf_invoke::files_below(it))
            .flatten();
        Self {
            is_rebuilt: site.builds_on_site(),
            program: match program {
                Program::Named(path) => note(path),
                Program::Installed(path) if site.shares_files() && path.is_absolute() => note(path),
                Program::Installed(_) | Program::Own => None,
            },
            is_own: matches!(program, Program::Own),
            is_staged: matches!(program, Program::Named(_))
                && !site.is_local
                && site.invoke_server.is_none(),
            others: builds.iter().filter_map(|it| note(&it.1)).collect(),
            extras: staged.filter_map(|it| note(&it)).collect(),
        }
    }

    pub fn make_copies(&self) {
        for original in self.program.iter().chain(&self.others) {
            original.copy.get_or_init(|| original.make_copy());
        }
    }

    /// Makes a job start from the original contents of its files.
    pub fn apply(&self, site: &Settings, request: &mut JobRequest) -> Result<()> {
        if let Some(program) = &self.program {
            let source = program.source(self.is_staged)?;
            request.staging |= source != program.path && !site.is_local;
            request.executable = source;
        }
        for line in &mut request.options {
            if let Ok(Some((machine, path))) = BUILD.last(std::slice::from_ref(line))
                && let Ok(path) = std::path::absolute(path)
                && let Some(original) = self.others.iter().find(|it| it.path == path)
            {
                *line = BUILD.line((machine, original.source(true)?));
            }
        }
        (self.extras.iter()).try_for_each(|it| it.source(false).map(drop))
    }

    /// The file that every worker runs, if there is one and it still has its first contents.
    pub fn only_program(&self) -> Option<PathBuf> {
        let program = self.program.as_ref();
        let named = program.filter(|it| it.is_binary && !it.has_changed());
        let path =
            (named.map(|it| it.path.clone())).or_else(|| self.is_own.then(os::own_executable));
        path.filter(|_| self.others.is_empty() && !self.is_rebuilt)
    }

    /// Whether only the workers themselves can tell which executable they run.
    pub fn is_unseen(&self) -> bool {
        self.is_rebuilt || (!self.is_own && self.program.as_ref().is_none_or(|it| !it.is_binary))
    }

    /// Whether a file has changed that launches have used in place until then.
    pub fn has_changed_in_place(&self) -> bool {
        (self.program.as_ref())
            .is_some_and(|it| !(self.is_staged && it.copy().is_some()) && it.has_changed())
    }
}
