//! A private directory in which a routine sees the work directory's files, and changes none of them.
//!
//! Its root stands for `/`, so that `../input` works too. A file appears in it just before it is
//! first used: a small one as a copy, and a big one as a link. Where nothing can tell what is about
//! to be used, the files appear before the call.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::claims::Claims;
use super::kept::{FOLDER, Keeper, is_kept, relative};
use crate::lock;
use crate::os::files::file_error;
use crate::{Error, ErrorKind, Result};

/// Only a file above this size has its copy kept for the next task, or is linked in `..`.
const SMALL: u64 = 1 << 20;
/// The biggest file that is copied, and the most bytes of those that are copied only to be read.
const CHANGEABLE: u64 = 16 << 20;
const MOST_COPIED: u64 = 64 << 20;
/// Without a guard, folders beyond so many files are linked whole.
const MOST_UNGUARDED: usize = 2000;
/// A folder with this few files may be for scratch, and is private up to five times that limit.
const FEW: usize = 32;
/// This matches the kernel's limit on the symbolic links in one path.
const MOST_LINKS: usize = 40;

/// The error is the number with which a system call must fail.
pub(super) type Permission = std::result::Result<(), i32>;

/// What is about to be done with a path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Look,
    Read,
    List,
    /// Something new gets this name.
    Name,
    /// The file is removed or renamed.
    Move,
    /// The file is opened for update. Fortran opens files this way even to read them.
    Change,
    Append,
    Overwrite,
}

/// The metadata that shows whether a file has changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp(u64, u64, i64, i64);

impl Stamp {
    pub fn of(it: &Metadata) -> Self {
        Self(it.ino(), it.len(), it.mtime(), it.mtime_nsec())
    }
}

/// What was put in the place of a file outside.
#[derive(Clone, Copy)]
enum StandIn {
    Folder,
    Link,
    Copy { original: Stamp, copy: Stamp },
}

pub(super) struct Directory {
    root: PathBuf,
    /// The work directory.
    home: PathBuf,
    /// The worker's own directory, whose files come before those of the work directory.
    below: Option<Arc<Mutex<Directory>>>,
    /// The keeper says where the routine's files go, and so which of its old ones to hide.
    pub keeper: Keeper,
    is_guarded: bool,
    /// Stand-ins are listed by their real paths. A removed one stays listed, so it cannot reappear.
    stand_ins: HashMap<PathBuf, StandIn>,
    /// The targets of the stand-ins that are links. A routine may rename or copy such a link.
    links: HashSet<PathBuf>,
    listed: HashSet<PathBuf>,
    copied: u64,
    /// Whether anything may have appeared in it, and whether anything may have been written.
    is_used: bool,
    is_written: bool,
    /// The files that could not be made private, and that were not opened to be read instead.
    refused: BTreeSet<PathBuf>,
    claims: Claims,
    fault: Option<Error>,
}

impl Directory {
    /// `root` and `home` must be canonical.
    pub fn new(
        (root, home): (PathBuf, PathBuf),
        below: Option<Arc<Mutex<Self>>>,
        keeper: Keeper,
        is_guarded: bool,
    ) -> Result<Self> {
        let mut this = Self {
            root,
            home,
            below,
            keeper,
            is_guarded,
            stand_ins: HashMap::new(),
            links: HashSet::new(),
            listed: HashSet::new(),
            copied: 0,
            is_used: false,
            is_written: false,
            refused: BTreeSet::new(),
            claims: Claims::default(),
            fault: None,
        };
        this.make_home()?;
        Ok(this)
    }

    fn make_home(&mut self) -> Result<()> {
        let start = self.start();
        fs::create_dir_all(&start).map_err(|error| file_error("make", &start, &error))?;
        let folders = self.home.ancestors();
        (self.stand_ins).extend(folders.map(|it| (it.to_owned(), StandIn::Folder)));
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the folder in which a routine starts.
    pub fn start(&self) -> PathBuf {
        self.inside(&self.home)
    }

    pub fn inside(&self, outside: &Path) -> PathBuf {
        self.root.join(outside.strip_prefix("/").unwrap_or(outside))
    }

    pub fn outside(&self, inside: &Path) -> Option<PathBuf> {
        Some(Path::new("/").join(inside.strip_prefix(&self.root).ok()?))
    }

    /// Gets ready for a system call on this absolute path.
    pub fn prepare(&mut self, path: &Path, how: Use) -> Permission {
        let follows = !matches!(how, Use::Name | Use::Move);
        let resolved = self.resolve(path, follows);
        let Some(real) = self.outside(&resolved) else {
            if matches!(how, Use::Change | Use::Overwrite) {
                self.claims.take(&resolved);
            }
            // The routine has asked where one of our links leads, as `realpath` does.
            let is_write = matches!(how, Use::Change | Use::Append | Use::Overwrite);
            if is_write && self.links.contains(&resolved) && resolved.is_file() {
                self.refused.insert(resolved);
                return Err(libc::EACCES);
            }
            if how == Use::Read {
                self.refused.remove(&resolved);
            }
            return Ok(());
        };
        self.is_written |= !matches!(how, Use::Look | Use::Read | Use::List);
        match how {
            Use::Look | Use::Name => {}
            Use::Read => _ = self.refused.remove(&real),
            Use::List => _ = self.reveal_all(&real),
            Use::Move => self.reveal_tree(&real),
            Use::Change | Use::Append | Use::Overwrite => return self.make_private(real, how),
        }
        Ok(())
    }

    /// Follows a path as the kernel is about to, and reveals each part of it on the way.
    pub fn resolve(&mut self, path: &Path, follows_last: bool) -> PathBuf {
        let parts = |path: &Path| -> Vec<OsString> {
            let parts = path.components().filter(|it| *it != Component::CurDir);
            parts.rev().map(|it| it.as_os_str().to_owned()).collect()
        };
        let Ok(rest) = path.strip_prefix(&self.root) else {
            return path.to_owned();
        };
        let (mut at, mut rest, mut links) = (self.root.clone(), parts(rest), 0);
        while let Some(part) = rest.pop() {
            if part == ".." {
                at.pop();
                continue;
            }
            at.push(part);
            let Some(real) = self.outside(&at).filter(|it| !self.home.starts_with(it)) else {
                continue;
            };
            self.reveal(&real);
            if (follows_last || !rest.is_empty())
                && links < MOST_LINKS
                && let Ok(target) = fs::read_link(&at)
                && !self.is_our_link(&at)
            {
                links += 1;
                at.pop();
                rest.extend(parts(&target));
            }
        }
        at
    }

    fn is_our_link(&self, inside: &Path) -> bool {
        !self.links.is_empty() && fs::read_link(inside).is_ok_and(|it| self.links.contains(&it))
    }

    /// Whether the file is as it was put there.
    fn is_untouched(&self, real: &Path, now: &Metadata) -> bool {
        match self.stand_ins.get(real) {
            Some(StandIn::Folder) => now.is_dir(),
            Some(StandIn::Link) => self.is_our_link(&self.inside(real)),
            Some(StandIn::Copy { copy, .. }) => *copy == Stamp::of(now),
            None => false,
        }
    }

    /// The file that a routine should see under this name.
    fn original(&self, real: &Path) -> Option<(PathBuf, Metadata)> {
        let mut path = real.to_owned();
        if let Some(below) = self.below.as_deref().map(lock) {
            match fs::symlink_metadata(below.inside(real)) {
                Ok(now) if !below.is_untouched(real, &now) => path = below.inside(real),
                Err(_) if below.stand_ins.contains_key(real) => return None,
                _ => {}
            }
        }
        let mut metadata = fs::symlink_metadata(&path).ok()?;
        // A link of the user's stays one, so that both its names mean the same private file.
        if metadata.is_symlink() && !(self.is_guarded && path == real && !is_kept(&path)) {
            metadata = fs::metadata(&path).ok()?;
        }
        (!self.keeper.has_left(&path)).then_some((path, metadata))
    }

    /// Makes a real file appear in the directory, or brings an unchanged copy up to date.
    fn reveal(&mut self, real: &Path) {
        self.is_used = true;
        let inside = self.inside(real);
        let (stand_in, now) = (self.stand_ins.get(real), fs::symlink_metadata(&inside));
        let original = match (stand_in.copied(), now) {
            (None, Err(_)) => self.original(real),
            (Some(StandIn::Copy { original, copy }), Ok(now)) if copy == Stamp::of(&now) => {
                let found = self.original(real);
                if (found.as_ref()).is_some_and(|it| Stamp::of(&it.1) == original) {
                    return;
                }
                let _ = fs::remove_file(&inside);
                self.stand_ins.remove(real);
                found
            }
            _ => return,
        };
        // Under a folder that the routine has removed, nothing appears.
        let Some((path, metadata)) = original.filter(|_| inside.parent().is_some_and(Path::is_dir))
        else {
            return;
        };
        // A program is linked, since the scratch folder may forbid running any.
        let is_program = self.is_guarded && metadata.mode() & 0o111 != 0;
        let is_copied = (metadata.is_file() && !is_program)
            && (metadata.len() <= CHANGEABLE && self.copied < MOST_COPIED);
        let made = match metadata.is_dir() {
            true => fs::create_dir(&inside).map(|()| StandIn::Folder),
            false if metadata.is_symlink() => self.copy_link(real, &metadata, &inside),
            false if is_copied => {
                (self.copy(&path, &metadata, &inside)).or_else(|_| self.link(&path, &inside))
            }
            false => self.link(&path, &inside),
        };
        self.record(real, made);
    }

    fn record(&mut self, real: &Path, made: io::Result<StandIn>) {
        match made {
            Ok(made) => _ = self.stand_ins.insert(real.to_owned(), made),
            Err(error) => {
                let error = file_error("give the routine a copy of", real, &error);
                self.fault.get_or_insert(error);
            }
        }
    }

    fn copy(&mut self, path: &Path, metadata: &Metadata, inside: &Path) -> io::Result<StandIn> {
        let copy = || {
            let (mut from, mut to) = (File::open(path)?, File::create_new(inside)?);
            io::copy(&mut from, &mut to)?;
            to.set_permissions(metadata.permissions())?;
            // With an earlier time, a write shows even within the clock's tick.
            let modified = metadata.modified()?;
            to.set_modified(
                modified.min(std::time::SystemTime::now() - std::time::Duration::from_secs(2)),
            )?;
            to.metadata()
        };
        let copy = copy().inspect_err(|_| _ = fs::remove_file(inside))?;
        self.copied += metadata.len();
        Ok(StandIn::Copy {
            original: Stamp::of(metadata),
            copy: Stamp::of(&copy),
        })
    }

    fn copy_link(&self, real: &Path, metadata: &Metadata, inside: &Path) -> io::Result<StandIn> {
        let mut target = fs::read_link(real)?;
        if let Some(folder) = real.parent().filter(|_| target.is_absolute()) {
            target = relative(folder, &target);
        }
        symlink(target, inside)?;
        Ok(StandIn::Copy {
            original: Stamp::of(metadata),
            copy: Stamp::of(&fs::symlink_metadata(inside)?),
        })
    }

    fn link(&mut self, path: &Path, inside: &Path) -> io::Result<StandIn> {
        symlink(path, inside)?;
        self.links.insert(path.to_owned());
        Ok(StandIn::Link)
    }

    /// The paths in a folder outside, and in the same one of the directory below.
    fn list(&self, real: &Path) -> Vec<PathBuf> {
        let below = self.below.as_deref().map(|it| lock(it).inside(real));
        let folders = below.into_iter().chain([real.to_owned()]);
        let entries = folders.filter_map(|it| fs::read_dir(it).ok()).flatten();
        let paths = entries.flatten().map(|it| real.join(it.file_name()));
        paths.filter(|it| *it != self.home.join(FOLDER)).collect()
    }

    /// Reveals all that a folder holds, and returns the new paths.
    fn reveal_all(&mut self, real: &Path) -> Vec<PathBuf> {
        let is_folder = matches!(self.stand_ins.get(real), Some(StandIn::Folder));
        if !is_folder || !self.listed.insert(real.to_owned()) {
            return Vec::new();
        }
        let paths = self.list(real);
        paths.iter().for_each(|path| self.reveal(path));
        paths
    }

    fn reveal_tree(&mut self, real: &Path) {
        // A link in it may lead back to it.
        if !real.is_symlink() {
            self.listed.remove(real);
            (self.reveal_all(real).iter()).for_each(|path| self.reveal_tree(path));
        }
    }

    /// Replaces one of our links by a file that the routine may write to.
    fn make_private(&mut self, real: PathBuf, how: Use) -> Permission {
        let inside = self.inside(&real);
        let (true, Ok(path), Ok(metadata)) = (
            self.is_our_link(&inside),
            fs::read_link(&inside),
            fs::metadata(&inside),
        ) else {
            return Ok(());
        };
        if !metadata.is_file() || rustix::fs::access(&path, rustix::fs::Access::WRITE_OK).is_err() {
            return Ok(());
        }
        // Fortran's library then opens the file to read it, which is mostly all that was meant.
        if how != Use::Overwrite && metadata.len() > CHANGEABLE {
            self.refused.insert(real);
            return Err(libc::EACCES);
        }
        let made = fs::remove_file(&inside).and_then(|()| match how {
            Use::Overwrite => File::create_new(&inside).map(|_| StandIn::Link),
            _ => self.copy(&path, &metadata, &inside),
        });
        let failure = made
            .as_ref()
            .err()
            .map(|it| it.raw_os_error().unwrap_or(libc::EIO));
        self.record(&real, made);
        failure.map_or(Ok(()), Err)
    }

    /// Prepares for a call. Without a guard, all that the routine might use must appear now.
    pub fn open(&mut self) {
        self.listed.clear();
        if self.is_guarded {
            let is_copy = |it: &(&PathBuf, &StandIn)| matches!(it.1, StandIn::Copy { .. });
            let copies = self.stand_ins.iter().filter(is_copy).map(|it| it.0.clone());
            // A worker's own directory has many copies, which are brought up to date as they are used.
            let copies = Vec::from_iter(copies.filter(|_| self.keeper.is_for_a_task()));
            return copies.iter().for_each(|it| self.reveal(it));
        }
        self.is_written = true;
        let (mut folders, mut count) = (VecDeque::from([self.home.clone()]), 0);
        folders.extend(self.home.parent().map(Path::to_owned));
        while let Some(folder) = folders.pop_front() {
            let paths = self.list(&folder);
            count += paths.len();
            for path in paths {
                let is_hidden =
                    (path.file_name()).is_some_and(|it| it.as_encoded_bytes()[0] == b'.');
                let is_far = !path.starts_with(&self.home) || is_hidden || count > MOST_UNGUARDED;
                let is_new = !self.stand_ins.contains_key(&path) && !self.inside(&path).exists();
                let is_near = folder == self.home || Some(&*folder) == self.home.parent();
                let is_linked = |original: &Path, it: &Metadata| match fs::read_dir(original) {
                    _ if count > 5 * MOST_UNGUARDED => it.is_dir() || folder != self.home,
                    Ok(mut entries) => !is_near || entries.nth(FEW).is_some(),
                    Err(_) => it.is_dir() || (folder != self.home && it.len() > SMALL),
                };
                match self.original(&path) {
                    Some((original, metadata))
                        if is_new && is_far && is_linked(&original, &metadata) =>
                    {
                        self.is_used = true;
                        let made = self.link(&original, &self.inside(&path));
                        self.record(&path, made);
                    }
                    _ => self.reveal(&path),
                }
                if matches!(self.stand_ins.get(&path), Some(StandIn::Folder)) && path != self.home {
                    folders.push_back(path);
                }
            }
        }
    }

    /// Calls `visit` on all that the directory holds, with its path outside. Folders come last.
    fn walk(&self, real: &Path, visit: &mut dyn FnMut(&Path, &Metadata)) {
        for entry in fs::read_dir(self.inside(real))
            .into_iter()
            .flatten()
            .flatten()
        {
            let path = real.join(entry.file_name());
            if let Ok(metadata) = entry.metadata() {
                if metadata.is_dir() {
                    self.walk(&path, visit);
                }
                visit(&path, &metadata);
            }
        }
    }

    /// Keeps the files that a call has written, and reports what went wrong.
    pub fn save(&mut self) -> Result<()> {
        let mut left = Vec::new();
        if std::mem::take(&mut self.is_written) {
            self.walk(Path::new("/"), &mut |real, now| {
                let is_file = now.is_file() || now.is_symlink();
                if is_file && !self.is_untouched(real, now) {
                    left.push((self.inside(real), real.to_owned()));
                }
            });
        }
        let kept = (left.iter()).try_for_each(|(inside, real)| self.keeper.keep(inside, real));
        let refused = std::mem::take(&mut self.refused).pop_first().map(|path| {
            let why = format!(
                "the routine tried to change {}, which other tasks can see, and which is too big \
                 to copy for each ({} MiB at most); have it write to a new file, or move that one away",
                path.display(),
                CHANGEABLE >> 20
            );
            Error::new(ErrorKind::File, why)
        });
        let faults = [
            self.fault.take(),
            refused,
            self.claims.release().err(),
            kept.err(),
        ];
        faults.into_iter().flatten().next().map_or(Ok(()), Err)
    }

    /// Where a file that the routine has named will be, once the directory is cleared.
    pub fn lasting_path(&mut self, path: &Path) -> PathBuf {
        let inside = self.resolve(path, true);
        let (Some(real), Ok(now)) = (self.outside(&inside), fs::symlink_metadata(&inside)) else {
            return inside;
        };
        match self.original(&real) {
            _ if self.is_our_link(&inside) => fs::read_link(&inside).unwrap_or(real),
            Some((original, _)) if self.is_untouched(&real, &now) => original,
            _ => self.keeper.place_of(&real).unwrap_or(inside),
        }
    }

    /// Leaves nothing of the last task for the next. Big copies stay if they are unchanged, and
    /// without a guard all unchanged files do.
    pub fn clear(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_used) {
            return Ok(());
        }
        let (mut stand_ins, mut links, mut copied) = (HashMap::new(), HashSet::new(), 0);
        let mut failure = None;
        self.walk(Path::new("/"), &mut |real, now| {
            if self.home.starts_with(real) && now.is_dir() {
                return;
            }
            let is_dear = || match now.is_dir() {
                true => stand_ins.keys().any(|it: &PathBuf| it.starts_with(real)),
                false => now.len() > SMALL && copied < MOST_COPIED / 2,
            };
            if (!self.is_guarded || is_dear()) && self.is_untouched(real, now) {
                stand_ins.insert(real.to_owned(), self.stand_ins[real]);
                links.extend(
                    now.is_symlink()
                        .then(|| fs::read_link(self.inside(real)))
                        .into_iter()
                        .flatten(),
                );
                copied += now.len();
                return;
            }
            let inside = self.inside(real);
            let removed = match now.is_dir() {
                true => fs::remove_dir(&inside),
                false => fs::remove_file(&inside),
            };
            failure =
                (failure.take()).or(removed.err().map(|it| file_error("remove", &inside, &it)));
        });
        (self.stand_ins, self.links, self.copied) = (stand_ins, links, copied);
        self.make_home()?;
        failure.map_or(Ok(()), Err)
    }

    /// Saves the files and removes the directory, after the last call.
    pub fn close(&mut self) -> Result<()> {
        self.is_written = true;
        self.save()?;
        let _ = fs::remove_dir_all(&self.root);
        Ok(())
    }
}
