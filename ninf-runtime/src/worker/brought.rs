//! The client's files that a worker's routines need, and where the worker finds them.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::elf::FileHeader64;
use object::read::elf::ElfFile;
use object::{LittleEndian, Object, ObjectSection, ReadCache};

/// The IDL compiler writes this section. Each of its fields is a letter, a path and a NUL: `P` is
/// for the program of a `Runs`, and `R` for a `Required` file of one.
const SECTION: &str = ".ninf.origin";

/// A file or a folder on the client's machine, by its absolute path.
#[derive(Clone)]
pub(crate) struct Brought {
    pub path: PathBuf,
    /// It needs its libraries too.
    pub is_program: bool,
}

impl Brought {
    /// What the `Runs` entries of a server executable need.
    pub fn listed_in(executable: &Path) -> Vec<Self> {
        let Ok(cache) = File::open(executable).map(ReadCache::new) else {
            return Vec::new();
        };
        let elf = ElfFile::<FileHeader64<LittleEndian>, _>::parse(&cache).ok();
        let section = (elf.as_ref()).and_then(|it| it.section_by_name(SECTION)?.data().ok());
        let fields = section.unwrap_or_default().split(|byte| *byte == 0);
        let read = |field: &[u8]| match field {
            [letter @ (b'P' | b'R'), path @ ..] => Some(Self {
                path: OsStr::from_bytes(path).into(),
                is_program: *letter == b'P',
            }),
            _ => None,
        };
        fields.filter_map(read).collect()
    }
}

/// Where this worker finds what its client has at this absolute path: in a copy that was brought to
/// the site, or else at the path itself.
pub fn brought_path(path: &Path) -> PathBuf {
    let copy = std::env::var_os(ninf_invoke::ENV_BROUGHT)
        .map(|folder| Path::new(&folder).join(path.strip_prefix("/").unwrap_or(path)));
    (copy.filter(|it| it.exists())).unwrap_or_else(|| path.to_owned())
}
