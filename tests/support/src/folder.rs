//! Temporary folders, and files that tests put in them.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::channel;

use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::TempDir;

use crate::{PATIENCE, again, succeed};

/// This variable names the folder of the test that a second run of it belongs to.
const OUTER: &str = "TEST_OUTER_FOLDER";
/// These are the developer's own settings, which must not reach a command under test.
const SETTINGS: &str = "NINF_CONFIG NINF_SITE NG_DIR NG_COMPILER NG_LINKER NG_CONFIG_FILE \
    NG_STUBRC XDG_CONFIG_HOME XDG_CACHE_HOME MAKEFLAGS LD_LIBRARY_PATH CDPATH";

/// A folder that is removed when the value that made it is dropped.
pub struct Folder {
    root: PathBuf,
    _owner: Option<TempDir>,
}

impl Folder {
    /// Makes a temporary folder.
    #[expect(clippy::new_without_default, reason = "it changes the file system")]
    pub fn new() -> Self {
        Self::within(std::env::temp_dir())
    }

    /// Makes a temporary folder in `parent`.
    #[track_caller]
    pub fn within(parent: impl AsRef<Path>) -> Self {
        let owner = TempDir::new_in(parent).unwrap();
        let (root, _owner) = (owner.path().to_owned(), Some(owner));
        Self { root, _owner }
    }

    /// A second run of this test, in which [`Folder::outer`] gives this folder.
    pub fn again(&self, launcher: &[&str]) -> Command {
        let mut command = again(launcher);
        command.env(OUTER, &self.root);
        command
    }

    /// The folder of the first run, if [`Folder::again`] started this one.
    pub fn outer() -> Option<Self> {
        let root = std::env::var_os(OUTER)?.into();
        Some(Self { root, _owner: None })
    }

    /// The folder's own path.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The path of a name in it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// The same path as text, for a string parameter or a script.
    pub fn at(&self, name: &str) -> String {
        self.path(name).to_str().unwrap().to_owned()
    }

    /// Whether the name exists.
    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// Writes a file and the folders above it, and gives its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes a shell script that can be run, and gives its path.
    pub fn script(&self, name: &str, lines: &str) -> PathBuf {
        // Another process writes it, since a parallel test's fork could inherit our descriptor
        // and keep the file too busy to run.
        let mut write = self.shell(r#"printf '#!/bin/sh\n%s\n' "$1" >"$0"; chmod 755 "$0""#);
        succeed(write.arg(self.path(name)).arg(lines));
        self.path(name)
    }

    /// Makes a FIFO, and gives its path.
    pub fn fifo(&self, name: &str) -> PathBuf {
        mkfifoat(CWD, self.path(name), Mode::RUSR | Mode::WUSR).unwrap();
        self.path(name)
    }

    /// A file's text.
    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    /// A file's bytes.
    #[track_caller]
    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).expect(name)
    }

    /// The sorted names in the folder `below`, where `""` is this one.
    pub fn names(&self, below: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(below)).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }

    /// A command that runs here, with none of the developer's settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for name in SETTINGS.split(' ') {
            command.env_remove(name);
        }
        command.current_dir(&self.root);
        command
    }

    /// Shell lines as a [`command`](Self::command). They stop at the first error.
    pub fn shell(&self, lines: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-ec", lines]);
        command
    }

    /// Runs shell lines that must succeed, and gives their standard output.
    #[track_caller]
    pub fn run(&self, lines: &str) -> String {
        succeed(&mut self.shell(lines))
    }
}

/// A FIFO at which a routine stops, so that a test knows that it is running and decides how long.
pub struct Gate(Folder);

impl Gate {
    /// Makes one in a folder of its own.
    #[expect(clippy::new_without_default, reason = "it changes the file system")]
    pub fn new() -> Self {
        let folder = Folder::new();
        folder.fifo("gate");
        Self(folder)
    }

    /// The path that the routine opens and reads to its end.
    pub fn path(&self) -> String {
        self.0.at("gate")
    }

    /// Waits until the routine is at the gate. It goes on when the file is dropped.
    pub fn reached(&self) -> File {
        let (path, (sender, opened)) = (self.path(), channel());
        std::thread::spawn(move || sender.send(File::options().write(true).open(path).unwrap()));
        opened.recv_timeout(PATIENCE).expect("no routine came")
    }
}

/// The bytes of a `.npy` file. `dtype` is a code such as `<f8`, or a list of fields.
pub fn npy(dtype: &str, is_fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let quote = if dtype.starts_with('[') { "" } else { "'" };
    let order = if is_fortran { "True" } else { "False" };
    let header = format!(
        "{{'descr': {quote}{dtype}{quote}, 'fortran_order': {order}, 'shape': ({shape}), }}"
    );
    let header = format!("{header:117}\n");
    [b"\x93NUMPY\x01\0\x76\0", header.as_bytes(), data].concat()
}
