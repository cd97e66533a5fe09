//! The digest by which a journal knows a program: its executable, and the user's own libraries.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ninf_invoke::Launched;
use object::elf::{FileHeader64, PT_LOAD, PT_NOTE};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};

use super::brought::{Brought, brought_path};
use super::build::{is_of_the_system, loaded_libraries};
use crate::Result;
use crate::os::files::file_error;
use crate::wire::{Digest, Hasher};

/// The code that runs this worker's calls, if another process does that.
pub(crate) static STANDS_FOR: std::sync::OnceLock<Digest> = std::sync::OnceLock::new();

/// Returns the digest of the code that this worker runs.
pub(crate) fn of_this_process() -> Result<Vec<u8>> {
    if let Some(theirs) = STANDS_FOR.get() {
        return Ok(theirs.0.into());
    }
    let own = match (Launched::find(), std::env::current_exe()) {
        (Some(launched), Ok(loader)) => {
            let search_path = ("LD_LIBRARY_PATH".into(), launched.search_path());
            listed_by(&loader, &launched.program, &[search_path])
        }
        _ => libraries(&crate::os::own_executable(), &[]),
    };
    // The loader fails under an emulator, or when a library has changed the search path.
    let own = own.unwrap_or_else(|| {
        let mut loaded = loaded_libraries();
        loaded.sort_unstable();
        loaded
    });
    of_program(&ninf_invoke::own_program(), &own).map(|digest| digest.0.into())
}

/// The digest of an executable, then of its libraries, and then of what its `Runs` entries bring.
pub(crate) fn of_program(program: &Path, libraries: &[PathBuf]) -> Result<Digest> {
    let of = |path: &Path| loaded(path).map_err(|error| file_error("read", path, &error));
    let mut all = of(program)?;
    let listed = Brought::listed_in(program).into_iter();
    let brought = listed.flat_map(|it| ninf_invoke::files_below(&brought_path(&it.path)));
    for file in libraries.iter().cloned().chain(brought.flatten()) {
        all = all.then(of(&file)?);
    }
    Ok(all)
}

/// The digest of any program or script, with the user's own libraries that it loads here.
pub(crate) fn of_command(program: &Path) -> Result<Digest> {
    of_program(program, &libraries(program, &[]).unwrap_or_default())
}

/// Hashes what an ELF file puts in memory. The rest, and its notes, differ between builds of one
/// source: they hold debug information, the names of folders and the build's id.
fn loaded(path: &Path) -> io::Result<Digest> {
    let (mut file, mut hash) = (File::open(path)?, Hasher::new());
    let cache = ReadCache::new(&file);
    let header = FileHeader64::<LittleEndian>::parse(&cache);
    let segments = header.and_then(|it| it.program_headers(LittleEndian, &cache));
    let Some(segments) = segments.ok().filter(|it| !it.is_empty()) else {
        // It is a script, or a file that one reads.
        return hash.add(File::open(path)?).map(|()| hash.finish());
    };
    let ranges = |kind| {
        let of_kind = segments.iter().filter(|it| it.p_type(LittleEndian) == kind);
        let range = |(start, len): (u64, u64)| start..start.saturating_add(len);
        Vec::from_iter(of_kind.map(|it| range(it.file_range(LittleEndian))))
    };
    let (loads, mut gaps) = (ranges(PT_LOAD), ranges(PT_NOTE));
    // The file's header says where the debug information ends.
    gaps.push(0..size_of::<FileHeader64<LittleEndian>>() as u64);
    gaps.push(u64::MAX..u64::MAX);
    gaps.sort_by_key(|gap| gap.start);
    for mut rest in loads {
        for gap in &gaps {
            file.seek(SeekFrom::Start(rest.start))?;
            hash.add((&file).take(gap.start.min(rest.end).saturating_sub(rest.start)))?;
            rest.start = rest.start.max(gap.end).min(rest.end);
        }
    }
    Ok(hash.finish())
}

/// The user's own shared libraries, as the program's loader finds them. Nothing of the program runs.
/// `None` if it cannot be loaded here.
pub(crate) fn libraries(
    program: &Path,
    environment: &[(OsString, OsString)],
) -> Option<Vec<PathBuf>> {
    let cache = ReadCache::new(File::open(program).ok()?);
    let header = FileHeader64::<LittleEndian>::parse(&cache).ok()?;
    let mut segments = header.program_headers(LittleEndian, &cache).ok()?.iter();
    let Some(loader) = segments.find_map(|it| it.interpreter(LittleEndian, &cache).ok()?) else {
        return Some(Vec::new());
    };
    listed_by(Path::new(OsStr::from_bytes(loader)), program, environment)
}

fn listed_by(
    loader: &Path,
    program: &Path,
    environment: &[(OsString, OsString)],
) -> Option<Vec<PathBuf>> {
    let listing = Command::new(loader)
        .arg("--list")
        .arg(program)
        .envs(environment.iter().cloned())
        .stdin(Stdio::null())
        .output();
    let listing = listing.ok().filter(|it| it.status.success())?.stdout;
    // A line is `NAME => PATH (ADDRESS)`, or `PATH (ADDRESS)` for one that is linked by its path.
    let path = |line: &[u8]| {
        let line = line[..line.iter().rposition(|&byte| byte == b'(')?].trim_ascii();
        let arrow = line.windows(4).position(|it| it == b" => ");
        let path = Path::new(OsStr::from_bytes(&line[arrow.map_or(0, |at| at + 4)..]));
        let is_own = path.as_os_str().as_bytes().contains(&b'/')
            && path != loader
            && !is_of_the_system(path);
        is_own.then(|| path.to_owned())
    };
    Some(listing.split(|&it| it == b'\n').filter_map(path).collect())
}
