//! Which code a pool runs: its executables, and the user's own libraries that they link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use object::elf::{FileHeader64, PT_LOAD, PT_NOTE};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};

use super::digest::{Digest, Hasher};
use crate::client::ticket::{Outcome, Ticket};
use crate::marshal::caller::Plan;
use crate::store::order::{self, Errand, Order};
use crate::wire::{Outgoing, STORE, file_error};
use crate::worker::build::is_of_the_system;
use crate::{ErrorKind, Result, Routine, Site};

/// The digests of the programs that made some results, in order. There are none for unknown code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Code(pub(super) Vec<Digest>);

impl Code {
    pub fn named(version: &str) -> Self {
        Self(vec![Digest::of(version.as_bytes())])
    }

    pub fn of_sites(sites: &[Site]) -> Result<Self> {
        let of_site = |site: &Site| {
            let doing = format_args!("finding out for the journal what `{}` runs", site.name());
            of_site(site).map_err(|error| error.within(doing))
        };
        let found: Option<Vec<_>> = sites.iter().map(of_site).collect::<Result<_>>()?;
        let mut programs = found.unwrap_or_default();
        programs.sort_unstable();
        programs.dedup();
        Ok(Self(programs))
    }

    pub(super) fn is_known(&self) -> bool {
        !self.0.is_empty()
    }

    /// Whether `present` still runs all of it. A site that has been added changes no old result.
    pub(super) fn is_part_of(&self, present: &Self) -> bool {
        self.is_known() && self.0.iter().all(|it| present.0.contains(it))
    }
}

fn of_site(site: &Site) -> Result<Option<Digest>> {
    if let Some(program) = site.program_here() {
        let listed = libraries(&program, &site.environment());
        // Libraries are not staged, so those on another machine may differ from ours.
        if let Some(own) = listed.filter(|own| own.is_empty() || site.settings().shares_files()) {
            let digest = of_program(&program, &own);
            // The file may have been replaced while it was read.
            if site.program_here() == Some(program) {
                return digest.map(Some);
            }
        }
    }
    ask_a_worker(site)
}

/// `None` if the worker's release of Ninf cannot tell.
fn ask_a_worker(site: &Site) -> Result<Option<Digest>> {
    let worker = site.start_workers(1)?.remove(0);
    worker.wait_ready()?;
    let message = Outgoing {
        tag: STORE,
        head: order::encode(&Order::Errand(Errand::Identify)),
        ..Outgoing::default()
    };
    let routine = Routine::built_in("asking for the code", STORE);
    let call = (message, Plan::default());
    match Ticket::again(&worker.connection, &routine, call, None, None, None)?
        .wait(&mut |_, _| Ok(()))
    {
        Ok(Outcome::Bytes(answer)) => Ok(answer.bytes().try_into().ok().map(Digest)),
        Err(error) if error.kind() != ErrorKind::Protocol => Err(error),
        _ => Ok(None),
    }
}

/// A worker's answer to [`Errand::Identify`].
pub(crate) fn of_this_process() -> Result<Vec<u8>> {
    let own = libraries(&crate::os::own_executable(), &[]).unwrap_or_default();
    of_program("/proc/self/exe".as_ref(), &own).map(|digest| digest.0.into())
}

fn of_program(program: &Path, libraries: &[PathBuf]) -> Result<Digest> {
    let of = |path: &Path| loaded(path).map_err(|error| file_error("read", path, &error));
    (libraries.iter()).try_fold(of(program)?, |all, library| Ok(all.then(of(library)?)))
}

/// Hashes what an ELF file puts in memory. The rest, and its notes, differ between builds of one
/// source: they hold debug information, the names of folders and the build's id.
fn loaded(path: &Path) -> io::Result<Digest> {
    let (mut file, mut hash) = (File::open(path)?, Hasher::new());
    let cache = ReadCache::new(&file);
    let header = FileHeader64::<LittleEndian>::parse(&cache);
    let segments = header.and_then(|it| it.program_headers(LittleEndian, &cache));
    let segments = segments.map_err(io::Error::other)?;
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
fn libraries(program: &Path, environment: &[(OsString, OsString)]) -> Option<Vec<PathBuf>> {
    let cache = ReadCache::new(File::open(program).ok()?);
    let header = FileHeader64::<LittleEndian>::parse(&cache).ok()?;
    let mut segments = header.program_headers(LittleEndian, &cache).ok()?.iter();
    let Some(loader) = segments.find_map(|it| it.interpreter(LittleEndian, &cache).ok()?) else {
        return Some(Vec::new());
    };
    let listing = Command::new(OsStr::from_bytes(loader))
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
            && path != OsStr::from_bytes(loader)
            && !is_of_the_system(path);
        is_own.then(|| path.to_owned())
    };
    Some(listing.split(|&it| it == b'\n').filter_map(path).collect())
}
