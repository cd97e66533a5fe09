//! The client's folder of results, with a folder in it for each row.
//!
//! With a journal, a finished row's folder has a mark, which the journal's record names. So the
//! folder is found again wherever it is, and follows its row when rows are added or reordered.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ninf_runtime::service::remove_folder;

/// This file says that the folder is ours to change, and is the lock on it. Its date is that of the
/// last sweep's end.
const OWNER: &str = ".ninf-run";
const MARK: &str = ".ninf-task";
const PREFIX: &str = "task-";
/// The folders of earlier runs wait here.
const EARLIER: &str = "earlier";
/// Their table waits beside them under this name.
const TABLE: &str = "table";

pub struct Folders {
    root: PathBuf,
    /// The table of an earlier sweep, which names these folders.
    table: Option<PathBuf>,
    lock: Option<File>,
    /// The folders that were there at the start and that no row has claimed, by their marks.
    marked: HashMap<String, PathBuf>,
    /// Each folder that a row has claimed, with that row's number.
    claimed: Vec<(PathBuf, usize)>,
}

/// The files of a finished row, as its record lists them.
pub struct Listing {
    pub mark: String,
    pub names: Vec<Option<Vec<u8>>>,
    pub sizes: Vec<u64>,
}

impl Folders {
    /// Refuses a folder that is not ours, and changes nothing.
    pub fn new(root: PathBuf, table: Option<&Path>) -> io::Result<Self> {
        match root.read_dir().map(|mut it| it.next().is_some()) {
            Ok(true) if !root.join(OWNER).exists() => {
                let why =
                    "it holds files that `ninf run` did not put there; choose another `--folder`";
                return Err(io::Error::other(why));
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        Ok(Self {
            root,
            table: table.and_then(|it| it.canonicalize().ok()),
            lock: None,
            marked: HashMap::new(),
            claimed: Vec::new(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn of_row(&self, number: usize) -> PathBuf {
        self.root.join(format!("{PREFIX}{number}"))
    }

    /// Makes the folder, and keeps other sweeps out of it.
    pub fn lock(&mut self) -> io::Result<()> {
        fs::create_dir_all(&self.root)?;
        let file = File::options()
            .append(true)
            .create(true)
            .open(self.root.join(OWNER))?;
        // Some file systems have no locks, which is no reason to stop.
        if let Err(TryLockError::WouldBlock) = self.lock.insert(file).try_lock() {
            let why = "another `ninf run` is using it; wait for that, or choose another `--out`";
            return Err(io::Error::other(why));
        }
        Ok(())
    }

    fn rows_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let is_ours = |it: &fs::DirEntry| {
            it.file_name().as_bytes().starts_with(PREFIX.as_bytes())
                && it.file_type().is_ok_and(|it| it.is_dir())
        };
        entries.filter(is_ours).map(|it| it.path())
    }

    /// Finds the folders that [`claim`](Self::claim) can give out.
    pub fn read_marks(&mut self) {
        // A user's copy has its original's mark, so the one in a row's own place comes last and wins.
        let mut all = Vec::from_iter(Self::rows_in(&self.root).filter(|it| is_row(it)));
        all.splice(..0, Self::rows_in(&self.root.join(EARLIER)));
        let mark = |folder: PathBuf| Some((fs::read_to_string(folder.join(MARK)).ok()?, folder));
        self.marked = all.into_iter().filter_map(mark).collect();
    }

    /// Gives a row the folder that the journal lists, and says where that is now. `None` if it or
    /// one of its files is gone or has another size.
    pub fn claim(&mut self, number: usize, listing: &Listing) -> Option<PathBuf> {
        let folder = self.marked.remove(&listing.mark)?;
        let is_intact = |(name, size): (&Option<Vec<u8>>, &u64)| {
            let name = std::ffi::OsStr::from_bytes(name.as_deref().unwrap_or_default());
            folder
                .join(name)
                .metadata()
                .is_ok_and(|it| it.len() == *size)
        };
        (listing.names.iter().zip(&listing.sizes))
            .all(is_intact)
            .then_some(())?;
        self.claimed.push((folder.clone(), number));
        Some(folder)
    }

    /// Moves each claimed folder to its row's place, and all others out of the way.
    pub fn arrange(&mut self) -> io::Result<()> {
        let earlier = self.root.join(EARLIER);
        let claims = std::mem::take(&mut self.claimed).into_iter();
        let mut moves = HashMap::<_, _>::from_iter(claims.map(|(at, row)| (at, self.of_row(row))));
        let settled: HashSet<_> = moves.extract_if(|at, to| at == to).map(|it| it.0).collect();
        let unsettled = Self::rows_in(&self.root).filter(|it| is_row(it) && !settled.contains(it));
        for folder in unsettled {
            fs::create_dir_all(&earlier)?;
            // The old table would name folders that hold other rows' files.
            if let Some(table) = self.table.take() {
                fs::copy(&table, earlier.join(TABLE))?;
                fs::remove_file(table)?;
            }
            let first = earlier.join(folder.file_name().unwrap_or_default());
            let names = (1..).map(|count: u64| first.with_extension(count.to_string()));
            let aside = names
                .into_iter()
                .find(|it| !it.exists())
                .unwrap_or(first.clone());
            fs::rename(&folder, &aside)?;
            if let Some(to) = moves.remove(&folder) {
                moves.insert(aside, to);
            }
        }
        moves
            .into_iter()
            .try_for_each(|(from, to)| fs::rename(from, to))
    }

    /// Makes a row's folder from its archive. No entry can lead outside that.
    pub fn unpack(&self, number: usize, archive: impl Read) -> io::Result<Listing> {
        let (folder, mut archive) = (self.of_row(number), tar::Archive::new(archive));
        fs::create_dir(&folder)?;
        let (mut names, mut sizes) = (Vec::new(), Vec::new());
        for entry in archive.entries()? {
            let mut entry = entry?;
            let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
            if !super::inputs::stays_inside(&name) {
                return Err(io::Error::other(
                    "the worker sent a file from outside its directory",
                ));
            }
            // The streams come first, when there is no link yet that a name could lead through.
            if names.len() < 2 && kind.is_file() && name.file_name() == Some(name.as_os_str()) {
                io::copy(&mut entry, &mut File::create_new(folder.join(&name))?)?;
            } else if entry.unpack_in(&folder)? && kind.is_dir() {
                let open = entry.header().mode()? & 0o755 | 0o700;
                fs::set_permissions(folder.join(&name), Permissions::from_mode(open))?;
            }
            if kind.is_file() && name != Path::new(MARK) {
                names.push(Some(name.into_os_string().into_vec()));
                sizes.push(entry.size());
            }
        }
        let mark = String::new();
        Ok(Listing { mark, names, sizes })
    }

    /// Marks a row's folder as finished, and gives the mark.
    pub fn mark(&self, number: usize) -> io::Result<String> {
        let random = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), number);
        let (mark, path) = (
            format!("{:016x}{:016x}", random(), random()),
            self.of_row(number).join(MARK),
        );
        let _ = fs::remove_file(&path);
        io::Write::write_all(&mut File::create_new(path)?, mark.as_bytes()).map(|()| mark)
    }

    /// Removes the earlier folders, once their table has been replaced. One stays if a journal may
    /// know it, or if it was changed after its sweep. Gives the place of those, and their number.
    pub fn tidy(&self) -> io::Result<(PathBuf, usize)> {
        let (earlier, mut left) = (self.root.join(EARLIER), 0);
        let last_end = self.root.join(OWNER).metadata()?.modified()?;
        for folder in Self::rows_in(&earlier) {
            if folder.join(MARK).exists() || has_changed(&folder, last_end)? {
                File::options()
                    .append(true)
                    .create(true)
                    .open(folder.join(MARK))?;
                left += 1;
            } else {
                remove_folder(&folder)?;
            }
        }
        // Writing takes the time from the file system's own clock, as the folders did.
        File::create(self.root.join(OWNER))?;
        let _ = fs::remove_file(earlier.join(TABLE));
        let _ = fs::remove_dir(&earlier);
        Ok((earlier, left))
    }
}

fn has_changed(path: &Path, since: SystemTime) -> io::Result<bool> {
    let about = path.symlink_metadata()?;
    let mut is_changed = about.modified()? > since;
    if about.is_dir() {
        for entry in path.read_dir()? {
            is_changed = is_changed || has_changed(&entry?.path(), since)?;
        }
    }
    Ok(is_changed)
}

/// Whether a folder is named as a row's is, and not as a user's copy of one.
fn is_row(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    (name.strip_prefix(PREFIX)).is_some_and(|it| it.parse::<u64>().is_ok())
}
