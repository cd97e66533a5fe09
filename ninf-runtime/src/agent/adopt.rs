//! Makes this process's program one of an agent's, so that it outlasts the client and a rebuild.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use ninf_invoke::{ENV_BROUGHT, ENV_STAGED, Launched};
use object::{Object, ObjectSection};

use super::folder::{Folder, PROGRAMS, numbers_in, program_file};
use super::plan::{Found, Program};
use crate::config::agents::PROGRAM;
use crate::os::files::file_error;
use crate::{Error, Result, os};

/// The variables that describe this one process, and would mislead an agent.
const OWN_VARIABLES: [&str; 8] = [
    ninf_invoke::ENV_SCRATCH,
    ninf_invoke::ENV_WORKER_INDEX,
    ninf_invoke::ENV_FAMILY,
    ENV_BROUGHT,
    ENV_STAGED,
    "NINF_LAUNCHER",
    "NINF_TRACE",
    "NINF_DEPTH",
];
/// The folders, in a program's, of the copies of its executable and of its inputs.
const BIN: &str = "bin";
const BROUGHT: &str = "brought";
/// A launcher is far smaller than this.
const LONGEST_SCRIPT: u64 = 64 << 10;

/// Adds the program to the folder, with copies of `inputs`.
pub(super) fn adopt(folder: &Folder, mut program: Program, inputs: &[PathBuf]) -> Result<()> {
    let above = folder.0.join(PROGRAMS);
    let unwritable = |error| file_error("write", &above, &error);
    let (number, own) = loop {
        let number = numbers_in(&above).pop().unwrap_or(0) + 1;
        let own = above.join(number.to_string());
        match fs::create_dir(&own) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => break made.map(|()| (number, own)).map_err(unwritable)?,
        }
    };
    let running = Launched::find().map_or_else(os::own_executable, |it| it.launcher);
    let mut folders = Vec::from_iter(
        [ENV_STAGED, ENV_BROUGHT]
            .into_iter()
            .filter_map(|name| Some((OsString::from(name), std::env::var_os(name)?))),
    );
    let staged = folders.iter().map(|it| Path::new(&it.1)).chain([&*running]);
    pin(staged, folder).map_err(unwritable)?;
    if !inputs.is_empty() {
        let brought = own.join(BROUGHT);
        inputs.iter().try_for_each(|it| copy_below(it, &brought))?;
        folders.push((ENV_BROUGHT.into(), brought.into()));
    }
    program.site.settings.environment.extend(folders);
    let is_inherited = |(name, _): &(OsString, _)| OWN_VARIABLES.iter().all(|it| name != it);
    let path = keep(&running, &own.join(BIN)).map_err(unwritable)?;
    let is_the_users = path == running && entry_of(&path).is_none();
    program.found = Found {
        digest: is_the_users
            .then(|| crate::client::origin_of(&path))
            .flatten()
            .map(|it| it.1),
        token: os::random_hex(8).map_err(|it| Error::system("name a folder", it))?,
        path,
        arguments: std::env::args_os().skip(1).collect(),
        interface: crate::worker::own_interface().to_description(),
        environment: std::env::vars_os().filter(is_inherited).collect(),
        directory: std::env::current_dir()
            .map_err(|it| Error::system("find the work directory", it))?,
    };
    write_starter(&program.found, &folder.0.join(PROGRAM)).map_err(unwritable)?;
    let text = serde_json::to_vec(&program).map_err(Error::argument)?;
    folder.write(program_file(number), &text)
}

/// Deletes the copies of a program that has been replaced, unless it is also the agent's.
pub(super) fn discard(folder: &Folder, number: u32) {
    let own = folder.0.join(PROGRAMS).join(number.to_string());
    let copies = [BIN, BROUGHT]
        .into_iter()
        .filter(|_| folder.programs().first() != Some(&number));
    copies.for_each(|it| _ = fs::remove_dir_all(own.join(it)));
}

/// The entry of the staging cache that a path is in.
fn entry_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|it| it.join(".used").is_file())
}

/// Keeps the cache from cleaning up these paths and all that they lead to, while the folder exists.
fn pin<'a>(paths: impl Iterator<Item = &'a Path>, folder: &Folder) -> io::Result<()> {
    let mut pending = Vec::from_iter(paths.map(Path::to_owned));
    let mut pinned = BTreeSet::new();
    while let Some(path) = pending.pop() {
        if let Some(entry) = entry_of(&path).filter(|it| pinned.insert(it.to_path_buf())) {
            let name = format!(
                ".pin-{}",
                folder.0.file_name().unwrap_or_default().display()
            );
            let _ = fs::remove_file(entry.join(&name));
            symlink(&folder.0, entry.join(name))?;
            references(entry, entry.parent().unwrap_or(entry), &mut pending);
        }
    }
    Ok(())
}

/// Collects what the links and the launchers in a folder of the `cache` lead to.
fn references(folder: &Path, cache: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, Ok(facts)) = (entry.path(), entry.metadata()) else {
            continue;
        };
        if facts.is_dir() {
            references(&path, cache, found);
        } else if facts.is_symlink() {
            found.extend(fs::canonicalize(&path));
        } else if facts.len() < LONGEST_SCRIPT {
            let text = fs::read(&path)
                .ok()
                .filter(|it| it.starts_with(b"#!"))
                .unwrap_or_default();
            let hashes = text
                .split(|it| !it.is_ascii_hexdigit())
                .filter(|it| it.len() == 64);
            found.extend(hashes.map(|it| cache.join(OsStr::from_bytes(it)).join(".used")));
        }
    }
}

/// Gives a path at which the program stays as it is now.
fn keep(program: &Path, folder: &Path) -> io::Result<PathBuf> {
    if entry_of(program).is_some() || finds_libraries_beside_itself(program) {
        return Ok(program.to_owned());
    }
    // The name of a file that has been replaced ends in " (deleted)".
    let name = fs::read_link(program).unwrap_or_else(|_| program.to_owned());
    let name = name.file_name().unwrap_or_default().as_bytes();
    let copy = folder.join(OsStr::from_bytes(
        name.strip_suffix(b" (deleted)").unwrap_or(name),
    ));
    fs::create_dir(folder)?;
    fs::copy(program, &copy).map(|_| copy)
}

fn finds_libraries_beside_itself(program: &Path) -> bool {
    let Ok(cache) = fs::File::open(program).map(object::ReadCache::new) else {
        return false;
    };
    let elf = object::read::elf::ElfFile64::<object::LittleEndian, _>::parse(&cache).ok();
    let names = elf
        .as_ref()
        .and_then(|it| it.section_by_name(".dynstr")?.data().ok());
    let names = String::from_utf8_lossy(names.unwrap_or_default());
    names.contains("$ORIGIN") || names.contains("${ORIGIN}")
}

/// Copies a file or a folder to its own path below `root`.
fn copy_below(path: &Path, root: &Path) -> Result<()> {
    for file in ninf_invoke::files_below(path).map_err(Error::argument)? {
        let copy = root.join(file.strip_prefix("/").unwrap_or(&file));
        let made =
            fs::create_dir_all(copy.parent().unwrap_or(root)).and_then(|()| fs::copy(&file, &copy));
        made.map_err(|error| file_error("copy", &file, &error))?;
    }
    Ok(())
}

/// Writes what clients run to reach the folder, unless an earlier program has.
fn write_starter(found: &Found, starter: &Path) -> io::Result<()> {
    if starter.symlink_metadata().is_ok() {
        return Ok(());
    } else if found.arguments.is_empty() {
        return symlink(&found.path, starter);
    }
    let words = [found.path.as_os_str()]
        .into_iter()
        .chain(found.arguments.iter().map(|it| &**it));
    let line = shlex::bytes::try_join(words.map(OsStr::as_bytes)).map_err(io::Error::other)?;
    fs::write(starter, [b"#!/bin/sh\nexec ", &line[..], b"\n"].concat())?;
    fs::set_permissions(starter, fs::Permissions::from_mode(0o700))
}
