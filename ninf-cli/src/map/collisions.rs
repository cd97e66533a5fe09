//! Refuses a sweep in which one part would overwrite a file of another.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

/// As many symbolic links as Linux follows.
const MOST_LINKS: usize = 40;

/// The same for all names of one file.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Existing { device: u64, inode: u64 },
    New(PathBuf),
}

/// Who uses a file.
#[derive(Clone, Copy, PartialEq)]
pub enum User {
    Table,
    Executable,
    Input,
    Output,
    Journal,
    Row(u64),
}

struct Use {
    user: User,
    writes: bool,
    /// Another row that reads it.
    other_reader: Option<User>,
    name: PathBuf,
}

pub struct Files {
    uses: HashMap<Identity, Use>,
    /// What messages call a row.
    pub row_word: &'static str,
}

impl Files {
    pub fn new() -> Self {
        Self {
            uses: HashMap::new(),
            row_word: "row",
        }
    }

    /// Notes a use. A row may replace a file that only it reads, if its reads are noted first.
    pub fn note(&mut self, path: &Path, user: User, writes: bool) -> Result<(), String> {
        let Some(identity) = identify(path) else {
            return Ok(());
        };
        let earlier = match self.uses.entry(identity) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(Use {
                    user,
                    writes,
                    other_reader: None,
                    name: path.to_owned(),
                });
                return Ok(());
            }
        };
        let other = Some(earlier.user).filter(|&it| it != user);
        let (writer, loser) = match (earlier.writes, writes, other.or(earlier.other_reader)) {
            (false, false, _) => {
                earlier.other_reader = other.map(|_| user).or(earlier.other_reader);
                return Ok(());
            }
            (false, true, None) => {
                earlier.writes = true;
                return Ok(());
            }
            (false, true, Some(reader)) => (user, reader),
            (true, true, _) => (user, earlier.user),
            (true, false, _) => (earlier.user, user),
        };
        let alias = match earlier.name == path {
            true => String::new(),
            false => format!(" (also named {})", path.display()),
        };
        let name = earlier.name.display().to_string();
        let describe = |user| match user {
            User::Table => "the table".to_owned(),
            User::Executable => "the executable".to_owned(),
            User::Input => "an input".to_owned(),
            User::Output => "the output".to_owned(),
            User::Journal => "the journal".to_owned(),
            User::Row(number) => format!("{} {number}", self.row_word),
        };
        let role = match loser {
            _ if loser == writer => "which it names twice".to_owned(),
            User::Row(_) => format!("which {} uses too", describe(loser)),
            _ => format!("which is {}", describe(loser)),
        };
        let advice = match writer {
            User::Output => "choose another `--out`",
            User::Journal => "choose another `--journal`",
            _ => "give each file that is written a name of its own",
        };
        Err(format!(
            "{} would replace {name}{alias}, {role}; {advice}",
            describe(writer)
        ))
    }
}

/// `None` for a device such as `/dev/null`, which any number of rows may write.
fn identify(path: &Path) -> Option<Identity> {
    if let Ok(found) = path.metadata() {
        let (device, inode) = (found.dev(), found.ino());
        return (!found.file_type().is_char_device())
            .then_some(Identity::Existing { device, inode });
    }
    // A link that leads nowhere yet will lead to what another row writes.
    let mut path = std::path::absolute(path).ok()?;
    for _ in 0..MOST_LINKS {
        let Ok(target) = path.read_link() else { break };
        path = path.with_file_name(target);
    }
    let folder = path.parent()?.canonicalize().ok()?;
    Some(Identity::New(folder.join(path.file_name()?)))
}
