//! Which files a worker runs, so that its pool can tell when a later worker runs others.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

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

/// The user's own shared libraries that this process has loaded.
pub(super) fn libraries() -> Vec<Part> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let lines = maps.split(|&byte| byte == b'\n');
    let paths = lines.filter_map(|line| Some(&line[line.iter().position(|&it| it == b'/')?..]));
    let mut paths = Vec::from_iter(paths.map(|path| Path::new(OsStr::from_bytes(path))));
    paths.dedup();
    let own = paths.into_iter().filter(|path| !is_of_the_system(path));
    own.filter_map(library).take(MOST_LIBRARIES).collect()
}

fn library(path: &Path) -> Option<Part> {
    let name = path.file_name()?.to_string_lossy();
    let file = name.contains(".so").then(|| File::open(path))?.ok()?;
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
