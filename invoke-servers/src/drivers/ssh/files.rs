//! Local files that are to be staged: their hashes, their processors and their compressed forms.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};
use ring::digest::{Context, SHA256};
use rustix::process::{Resource, getrlimit};

use crate::error::explain;

/// The most files and folders in one of `stage`. Each is checked on the site at every start.
const MOST_FILES: usize = 10_000;

/// For ELF's processor numbers, what `uname -m` says on machines that run such code.
const MACHINES: [(u16, &[&str]); 8] = [
    (3, &["i686", "i586", "i486", "i386", "x86_64"]),
    (21, &["ppc64le", "ppc64"]),
    (22, &["s390x"]),
    (40, &["armv7l", "armv6l", "armv8l", "aarch64"]),
    (62, &["x86_64", "amd64"]),
    (183, &["aarch64", "arm64"]),
    (243, &["riscv64"]),
    (258, &["loongarch64"]),
];

/// A file to stage. It is held open, so that a rebuild cannot come between the hash and the copy.
pub struct Source {
    pub path: PathBuf,
    pub name: OsString,
    pub hash: String,
    pub size: u64,
    /// Its path in a folder that shows it on the site.
    pub shown: PathBuf,
    /// The path that it was opened by, which may be one in `/proc`.
    opened: PathBuf,
    file: File,
}

/// Spares later jobs the hashing of files that have not changed.
#[derive(Default)]
pub struct Hashes(HashMap<PathBuf, ([i64; 5], String)>);

impl Hashes {
    pub fn open(&mut self, path: &Path) -> Result<Source, String> {
        self.try_open(path).map_err(|error| {
            format!(
                "cannot read {} to copy it: {}; check the path, which is on this machine",
                path.display(),
                explain(&error)
            )
        })
    }

    fn try_open(&mut self, path: &Path) -> io::Result<Source> {
        // Without O_NONBLOCK, opening a named pipe could wait for ever.
        let mut options = File::options();
        let mut file = options
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let version = version(&metadata);
        let hash = match self.0.get(path) {
            Some((known, hash)) if *known == version => hash.clone(),
            _ => hash(&mut file)?,
        };
        self.0.insert(path.to_owned(), (version, hash.clone()));
        let (opened, path) = (path.to_owned(), crate::job::known_as(path));
        let name = path.file_name().unwrap_or_default().to_owned();
        Ok(Source {
            shown: name.clone().into(),
            name,
            opened,
            path,
            hash,
            size: metadata.len(),
            file,
        })
    }
}

fn version(of: &Metadata) -> [i64; 5] {
    let [device, inode, size] = [of.dev(), of.ino(), of.len()].map(u64::cast_signed);
    [device, inode, size, of.ctime(), of.ctime_nsec()]
}

/// What tells that a file has changed, without reading it.
pub fn version_of(path: &Path) -> Option<[i64; 5]> {
    path.metadata().ok().as_ref().map(version)
}

/// The files that a path in `stage` stands for: itself, or all in that folder. Links are followed.
pub fn files_below(path: &Path) -> Result<Vec<PathBuf>, String> {
    let (mut files, mut pending, mut seen) = (Vec::new(), vec![path.to_owned()], 0);
    while let Some(next) = pending.pop() {
        if !next.is_dir() {
            files.push(next);
            continue;
        }
        let unreadable = |error| format!("cannot list {}: {}", next.display(), explain(&error));
        for entry in next.read_dir().map_err(unreadable)? {
            pending.push(entry.map_err(unreadable)?.path());
            seen += 1;
            if seen > MOST_FILES {
                return Err(format!(
                    "{} has over {MOST_FILES} files and folders; stage an archive of it",
                    path.display()
                ));
            }
        }
    }
    files.sort();
    Ok(files)
}

pub fn hash_text(text: &str) -> String {
    // Reading a slice cannot fail.
    hash(text.as_bytes()).unwrap_or_default()
}

/// SHA-256, in hexadecimal.
fn hash(mut input: impl Read) -> io::Result<String> {
    let mut context = Context::new(&SHA256);
    let mut buffer = vec![0; 256 << 10];
    while let count @ 1.. = input.read(&mut buffer)? {
        context.update(&buffer[..count]);
    }
    let digest = context.finish();
    Ok(digest.as_ref().iter().map(|b| format!("{b:02x}")).collect())
}

impl Source {
    pub fn shown_as(self, shown: PathBuf) -> Self {
        Self { shown, ..self }
    }

    /// Its path in the cache.
    pub fn place(&self) -> PathBuf {
        Path::new(&self.hash).join(&self.name)
    }

    /// The path of its dynamic loader, if it has one.
    pub fn loader(&self) -> Option<PathBuf> {
        let cache = ReadCache::new(&self.file);
        let header = FileHeader64::<LittleEndian>::parse(&cache).ok()?;
        let mut segments = header.program_headers(LittleEndian, &cache).ok()?.iter();
        let path = segments.find_map(|it| it.interpreter(LittleEndian, &cache).ok()?)?;
        Some(OsStr::from_bytes(path).into())
    }

    /// A path for another process. Its own comes first, since it may find libraries beside itself.
    pub fn runnable_path(&self) -> PathBuf {
        match self.opened.strip_prefix("/proc/self") {
            _ if self.path.is_file() => Path::new(".").join(&self.path),
            Ok(rest) => Path::new(&format!("/proc/{}", std::process::id())).join(rest),
            Err(_) => self.opened.clone(),
        }
    }

    /// What `uname -m` may say where this runs; `None` for a script or an unknown processor.
    pub fn machines(&self) -> Option<&'static [&'static str]> {
        let mut header = [0; 20];
        self.file.read_exact_at(&mut header, 0).ok()?;
        let number = match header {
            [0x7f, b'E', b'L', b'F', _, 1, .., a, b] => u16::from_le_bytes([a, b]),
            [0x7f, b'E', b'L', b'F', _, 2, .., a, b] => u16::from_be_bytes([a, b]),
            _ => return None,
        };
        let known = MACHINES.iter().find(|(known, _)| *known == number);
        known.map(|(_, names)| *names)
    }

    /// Refuses a program that cannot run where `uname -sm` says `system` and `machine`.
    pub fn check_runs_on(&self, system: &str, machine: &str) -> Result<(), String> {
        let path = self.path.display();
        match self.machines() {
            Some(_) if system != "Linux" => Err(format!(
                "{path} is a Linux program, but the site runs {system}; choose a Linux host"
            )),
            Some(names) if !names.contains(&machine) => Err(format!(
                "wrong architecture: {path} is built for {}, but the site's processor is \
                 {machine}; set `build = \"site\"`, build the program for {machine} and name it in the \
                 site's `builds`, or install it there and set `executable`",
                names[0]
            )),
            _ => Ok(()),
        }
    }

    /// The contents, from the start.
    pub fn contents(&self) -> io::Result<File> {
        let mut file = self.file.try_clone()?;
        file.rewind()?;
        Ok(file)
    }

    /// Starts to compress into `output`. The system's gzip is quick even when we are a debug build.
    pub fn compress(&self, output: &File) -> io::Result<Child> {
        let mut command = Command::new("gzip");
        crate::os::tie_to_this_thread(&mut command, getrlimit(Resource::Nofile));
        command
            .arg("-1")
            .env_remove("GZIP")
            .stdin(self.contents()?)
            .stdout(output.try_clone()?)
            .stderr(Stdio::null())
            .spawn()
    }
}
