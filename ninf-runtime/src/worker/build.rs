//! Which files a worker runs, so that its pool can tell when a later worker runs others.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::elf::FileHeader64;
use object::read::elf::ElfFile;
use object::{LittleEndian, Object, ReadCache};

use crate::wire::Part;

/// More libraries than this might not fit in a greeting.
const MOST_LIBRARIES: usize = 128;

/// Whether a library is the system's, whose updates are no change to a routine.
pub(super) fn is_of_the_system(library: &Path) -> bool {
    let folders = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
    folders.iter().any(|folder| library.starts_with(folder))
}

pub(super) fn executable() -> Option<Part> {
    Some(Part {
        name: "the executable".into(),
        path: 0,
        content: checksum(&File::open(ninf_invoke::own_program()).ok()?)?,
    })
}

pub(super) fn libraries() -> Vec<Part> {
    let paths = loaded_libraries();
    let parts = paths.iter().filter_map(|path| library(path));
    parts.take(MOST_LIBRARIES).collect()
}

/// The user's own shared libraries that this process has loaded.
pub(super) fn loaded_libraries() -> Vec<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let lines = maps.split(|&byte| byte == b'\n');
    let paths = lines.filter_map(|line| Some(&line[line.iter().position(|&it| it == b'/')?..]));
    let mut paths = Vec::from_iter(paths.map(|path| Path::new(OsStr::from_bytes(path))));
    paths.dedup();
    let is_library = |name: &OsStr| name.to_string_lossy().contains(".so");
    paths.retain(|path| !is_of_the_system(path) && path.file_name().is_some_and(is_library));
    paths.into_iter().map(Path::to_owned).collect()
}

fn library(path: &Path) -> Option<Part> {
    let name = path.file_name()?.to_string_lossy();
    let file = File::open(path).ok()?;
    let cache = ReadCache::new(&file);
    // The linker's id saves reading a library that may have hundreds of megabytes.
    let parsed = ElfFile::<FileHeader64<LittleEndian>, _>::parse(&cache).ok();
    let id = parsed.and_then(|it| it.build_id().ok()?.map(crc32fast::hash));
    Some(Part {
        name: name.chars().take(60).collect(),
        path: crc32fast::hash(path.as_os_str().as_bytes()),
        content: id.or_else(|| checksum(&file))?,
    })
}

fn checksum(mut file: &File) -> Option<u32> {
    file.rewind().ok()?;
    let (mut sum, mut piece) = (crc32fast::Hasher::new(), vec![0; 256 << 10]);
    while let count @ 1.. = file.read(&mut piece).ok()? {
        sum.update(&piece[..count]);
    }
    Some(sum.finalize())
}
