//! A run's input files: listed by the client, and put into each run's directory by a worker.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use ninf_runtime::service::brought_path;
use serde::{Deserialize, Serialize};

/// The most files and folders in one input, and in all that go to another machine.
pub const MOST_FILES: usize = 10_000;
/// A file of this size is not copied for each run.
const LARGE: u64 = 1 << 20;

/// One file or folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    /// Its absolute path on the client.
    pub source: OsString,
    /// Its path in a run's directory.
    pub name: OsString,
    /// A folder has no stamp.
    pub stamp: Option<Stamp>,
}

/// What tells that a file has changed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    size: u64,
    modified: (i64, i64),
    pub mode: u32,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self {
            size: file.len(),
            modified: (file.mtime(), file.mtime_nsec()),
            mode: file.mode() & 0o777,
        }
    }
}

/// Whether a relative path stays below the folder that it starts from.
pub fn stays_inside(path: &Path) -> bool {
    (path.components()).all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Where a local file is in a run's directory: at the same path, or else under its last name.
pub fn name_of(path: &Path) -> PathBuf {
    match stays_inside(path) {
        true => (path.components().filter(|it| *it != Component::CurDir)).collect(),
        false => path.file_name().unwrap_or_default().into(),
    }
}

/// A file, or a folder and all that is in it. Links are followed.
pub fn list(path: &Path) -> Result<Vec<Input>, String> {
    let unreadable =
        |path: &Path, error| format!("cannot read the input {}: {error}", path.display());
    let source = path.canonicalize().map_err(|it| unreadable(path, it))?;
    let (mut found, mut pending) = (Vec::new(), vec![(source, name_of(path))]);
    while let Some((source, name)) = pending.pop() {
        let about = source.metadata().map_err(|it| unreadable(&source, it))?;
        if about.is_dir() {
            for entry in source.read_dir().map_err(|it| unreadable(&source, it))? {
                let entry = entry.map_err(|it| unreadable(&source, it))?;
                pending.push((entry.path(), name.join(entry.file_name())));
            }
        } else if about.is_file() {
            File::open(&source).map_err(|it| unreadable(&source, it))?;
        } else {
            let why = io::Error::other("it is neither a file nor a folder; save it in a file");
            return Err(unreadable(&source, why));
        }
        if found.len() + pending.len() > MOST_FILES {
            let path = path.display();
            return Err(format!(
                "the input {path} has over {MOST_FILES} files and folders; give an archive of it"
            ));
        }
        found.push(Input {
            stamp: about.is_file().then(|| Stamp::of(&about)),
            source: source.into(),
            name: name.into(),
        });
    }
    found.sort_by(|a, b| Path::new(&a.name).cmp(b.name.as_ref()));
    Ok(found)
}

/// A worker's own copies of the large inputs that all runs share. A run gets a hard link to one,
/// and if it changes the file, the next run gets a new copy.
pub struct Copies {
    folder: PathBuf,
    /// By the file's path on the client: its copy, and how that was when it was made.
    made: HashMap<OsString, (PathBuf, Stamp)>,
}

impl Copies {
    pub fn new(folder: PathBuf) -> Self {
        let made = HashMap::new();
        Self { folder, made }
    }

    /// Puts an input into a run's directory. It `is_shared` if the next run needs it too.
    pub fn place(&mut self, input: &Input, is_shared: bool, directory: &Path) -> io::Result<()> {
        let place = directory.join(&input.name);
        let Some(stamp) = input.stamp else {
            return fs::create_dir_all(place);
        };
        place.parent().map_or(Ok(()), fs::create_dir_all)?;
        if stamp.size < LARGE || !is_shared {
            return copy(input, stamp, &place);
        }
        let next = self.folder.join(format!("input-{}", self.made.len()));
        let (own, made) = self.made.remove(&input.source).unwrap_or((next, stamp));
        // Two names of one file must not see each other's changes.
        let is_intact = own
            .metadata()
            .is_ok_and(|it| Stamp::of(&it) == made && it.nlink() == 1);
        if !is_intact {
            let _ = fs::remove_file(&own);
            copy(input, stamp, &own)?;
        }
        let made = Stamp::of(&own.metadata()?);
        (self.made).insert(input.source.clone(), (own.clone(), made));
        fs::hard_link(&own, &place).or_else(|_| copy(input, stamp, &place))
    }
}

/// The file to read. If that is the client's own, it must be as it was when the sweep began.
pub fn unchanged_source(input: &Input) -> io::Result<PathBuf> {
    let source = brought_path(input.source.as_ref());
    let facts = |it: Stamp| (it.size, it.modified);
    if source == input.source
        && input.stamp.map(facts) != Some(facts(Stamp::of(&source.metadata()?)))
    {
        let why = "it has changed since the sweep began; run the sweep again";
        return Err(io::Error::other(why));
    }
    Ok(source)
}

/// The copy has the original's date, so that `make` and its like act alike on every site.
fn copy(input: &Input, stamp: Stamp, to: &Path) -> io::Result<()> {
    let mut file = File::create_new(to)?;
    io::copy(&mut File::open(unchanged_source(input)?)?, &mut file)?;
    let (seconds, nanoseconds) = stamp.modified;
    let age = std::time::Duration::new(seconds.max(0) as u64, nanoseconds as u32);
    file.set_modified(std::time::UNIX_EPOCH + age)?;
    file.set_permissions(Permissions::from_mode(stamp.mode))
}
