//! Local files that are to be staged: their hashes, their processors and their compressed forms.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use ring::digest::{Context, SHA256};
use rustix::process::{Resource, getrlimit};

use super::options::Plan;
use crate::error::explain;

pub const OWN_EXECUTABLE: &str = "/proc/self/exe";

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
        let path = crate::job::known_as(path);
        Ok(Source {
            name: path.file_name().unwrap_or_default().to_owned(),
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

/// SHA-256, in hexadecimal.
pub fn hash(mut input: impl Read) -> io::Result<String> {
    let mut context = Context::new(&SHA256);
    let mut buffer = vec![0; 256 << 10];
    while let count @ 1.. = input.read(&mut buffer)? {
        context.update(&buffer[..count]);
    }
    let digest = context.finish();
    Ok(digest.as_ref().iter().map(|b| format!("{b:02x}")).collect())
}

/// The local executable to stage for a job on `machine`.
pub fn build_for<'a>(plan: &'a Plan, machine: &str) -> &'a Path {
    let build = plan.builds.iter().rfind(|(name, _)| name == machine);
    build.map_or(&plan.request.executable, |(_, path)| path)
}

impl Source {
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
                 {machine}; build the program for {machine} and name it in the site's `builds`, or \
                 install it there and set `executable`",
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
