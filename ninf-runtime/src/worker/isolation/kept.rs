//! Where the files that a task leaves are kept.
//!
//! They go to `ninf-files/ENTRY/RUN/task-NUMBER` in the work directory. Each also gets a link where
//! the routine wrote it, unless a file of the user's is there. The entry's later tasks do not see
//! those links, so they find the work directory as the first task did.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use crate::os::files::file_error;
use crate::{Result, Routine, os};

pub(super) const FOLDER: &str = "ninf-files";
/// In an entry's folder, this holds the links in the folders that its tasks have made.
const FOLDERS: &str = "folders";
/// This stands for `..` in the path of a file from above the work directory.
const PARENT: &str = "parent";

pub(in crate::worker) struct Keeper {
    home: PathBuf,
    routine: &'static Routine,
    run: u64,
    /// A task's number, or `None` for the worker's own files.
    task: Option<u64>,
    /// The task's folder is made when the first file is kept.
    folder: Option<PathBuf>,
    /// The user's files that a notice has named.
    noted: HashSet<PathBuf>,
}

impl Keeper {
    pub fn new(home: &Path, routine: &'static Routine, run: u64) -> Self {
        Self {
            home: home.to_owned(),
            routine,
            run,
            task: None,
            folder: None,
            noted: HashSet::new(),
        }
    }

    pub fn begin(&mut self, routine: &'static Routine, run: u64, task: u64) {
        (self.routine, self.run, self.task, self.folder) = (routine, run, Some(task), None);
    }

    fn entry(&self) -> PathBuf {
        Path::new(FOLDER).join(self.routine.entry().replace('/', "."))
    }

    pub fn is_for_a_task(&self) -> bool {
        self.task.is_some()
    }

    /// Whether this is a link to what an earlier task of the entry has left under this very name.
    /// One that the user has renamed is an input like any other.
    pub fn has_left(&self, path: &Path) -> bool {
        fs::read_link(path).is_ok_and(|target| {
            let (entry, name) = (self.entry(), self.name_of(path));
            let mut above = target.ancestors().skip(name.components().count() + 1);
            target.ends_with(&name) && above.by_ref().take(2).any(|it| it.ends_with(&entry))
        })
    }

    pub fn make_folder(&mut self) -> io::Result<PathBuf> {
        if let Some(folder) = &self.folder {
            return Ok(folder.clone());
        }
        let start = UNIX_EPOCH + Duration::from_secs((self.run >> 16).min(u32::MAX.into()));
        let start = humantime::format_rfc3339_seconds(start).to_string();
        let run = format!("{}-{:04x}", start.replace(':', ""), self.run as u16);
        let run = self.home.join(self.entry()).join(run);
        fs::create_dir_all(&run)?;
        let name = match self.task {
            Some(number) => format!("task-{number}"),
            None => format!("worker-{}-{}", os::host_name(), std::process::id()),
        };
        // A task may be repeated, and each of a pool's maps counts from 0.
        let (mut folder, mut count) = (run.join(&name), 1);
        while let Err(error) = fs::create_dir(&folder) {
            if error.kind() != ErrorKind::AlreadyExists {
                return Err(error);
            }
            count += 1;
            folder = run.join(format!("{name}.{count}"));
        }
        Ok(self.folder.insert(folder).clone())
    }

    /// Returns where a file is kept, given the `real` path that the routine knew it by.
    pub fn place_of(&self, real: &Path) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(self.name_of(real)))
    }

    fn name_of(&self, real: &Path) -> PathBuf {
        let path = relative(&self.home, real);
        let parts = path.components().map(|part| match part {
            Component::ParentDir => PARENT.as_ref(),
            part => part.as_os_str(),
        });
        parts.collect()
    }

    /// Keeps the file `inside` a private directory, which stands for `real`.
    pub fn keep(&mut self, inside: &Path, real: &Path) -> Result<()> {
        let verb = format!("keep a file in {}, for", self.home.join(FOLDER).display());
        let mut keep = || {
            let place = self.make_folder()?.join(self.name_of(real));
            let now = fs::symlink_metadata(inside)?;
            if fs::symlink_metadata(&place)
                .is_ok_and(|it| (it.dev(), it.ino()) == (now.dev(), now.ino()))
            {
                return Ok(None);
            }
            fs::create_dir_all(place.parent().unwrap_or(&self.home))?;
            let _ = fs::remove_file(&place);
            match fs::read_link(inside) {
                Ok(target) => symlink(target, &place).map(|()| None),
                // The scratch folder may be on another file system.
                Err(_) => fs::hard_link(inside, &place)
                    .or_else(|_| fs::copy(inside, &place).map(drop))
                    .map(|()| Some(place)),
            }
        };
        if let Some(place) = keep().map_err(|error| file_error(&verb, real, &error))?
            && self.link(real, &place).is_err()
            && self.noted.insert(real.to_owned())
        {
            eprintln!(
                "ninf: {}: {} stays as it was; what a call wrote to it is in {}",
                self.routine,
                real.display(),
                place.display()
            );
        }
        Ok(())
    }

    /// Keeps a file under this name, with no link to it.
    pub fn keep_apart(&mut self, file: &Path, name: &OsStr) -> Result<()> {
        let folder = self.home.join(FOLDER);
        let kept = self.make_folder().and_then(|it| {
            let place = it.join(name);
            fs::copy(file, &place).map(|_| place)
        });
        let place = kept.map_err(|error| file_error("keep a file in", &folder, &error))?;
        if self.noted.insert(name.into()) {
            let (routine, place) = (self.routine, place.display());
            eprintln!(
                "ninf: {routine}: a file that a call left, and that is not sent back, is in {place}"
            );
        }
        Ok(())
    }

    /// Makes `real` a link to `place`, unless it is a file of the user's.
    fn link(&self, real: &Path, place: &Path) -> io::Result<()> {
        let folder = real.parent().ok_or(ErrorKind::InvalidInput)?;
        // A new folder is a link too, so that it is hidden as a whole.
        if let Some(new) = folder.ancestors().take_while(|it| !it.is_dir()).last() {
            let shared = self.home.join(self.entry()).join(FOLDERS);
            let shared = shared.join(self.name_of(new));
            fs::create_dir_all(&shared)?;
            self.link(new, &shared)?;
            fs::create_dir_all(folder)?;
        }
        // The target is relative, so that the work directory can be moved, and names the entry.
        let up = relative(&fs::canonicalize(folder)?, &self.home);
        let target = up.join(place.strip_prefix(&self.home).unwrap_or(place));
        // A link that the entry's tasks can see must stay, or the later ones would not see it.
        match symlink(&target, real) {
            Err(_) if self.has_left(real) => {
                let draft = place.with_file_name(format!(".ninf-{}", os::random_hex(8)?));
                symlink(&target, &draft)?;
                fs::rename(&draft, real).inspect_err(|_| _ = fs::remove_file(&draft))
            }
            made => made,
        }
    }
}

/// Whether this is a link to a file that any task has left.
pub(super) fn is_kept(path: &Path) -> bool {
    fs::read_link(path).is_ok_and(|it| it.iter().any(|part| part == FOLDER))
}

/// The way from a folder to a path, both of which are absolute.
pub(super) fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = (from.components().zip(to.components())).take_while(|(a, b)| a == b);
    let shared = shared.count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}
