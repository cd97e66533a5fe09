//! What users get: the installed tree, a project that uses it, and the built examples.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

use serde_json::Value;

use crate::{Folder, fail, says, succeed};

/// The root of the source tree.
pub fn repository() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).unwrap()
}

/// A command that builds Ninf, without the variables that Cargo sets for a test.
/// Build scripts watch those, and would all run again.
fn builder(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let is_set_for_tests = |start| name.to_string_lossy().starts_with(start);
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"]
            .into_iter()
            .any(is_set_for_tests)
        {
            command.env_remove(name);
        }
    }
    command.env("CARGO", env!("CARGO"));
    command
}

/// Where Ninf is installed. The first use in a process brings it up to date.
pub fn prefix() -> &'static Path {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| {
        // A test runs from `target/PROFILE/deps`, and Cargo keeps `target/tmp` for tests.
        let test = std::env::current_exe().unwrap();
        let folder = test.ancestors().nth(3).unwrap().join("tmp");
        fs::create_dir_all(&folder).unwrap();
        let lock = File::create(folder.join("prefix.lock")).unwrap();
        lock.lock().unwrap();
        let mut install = builder(repository().join("scripts/install.sh"));
        succeed(install.arg("--debug").arg(folder.join("prefix")));
        folder.join("prefix")
    })
}

/// These tests are about builds, so they link as users do. The others link with [`quick_linker`].
const WITH_THE_USUAL_LINKER: [&str; 4] = ["builds::", "clusters::", "ninfg_tools::", "templates::"];

/// A folder whose `ld` is Rust's own lld, where Rust has one. It links the unoptimised `libninf.a`
/// four times as fast as GNU ld, and linking is most of what these tests compute.
fn quick_linker() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let libraries = succeed(Command::new("rustc").args(["--print", "target-libdir"]));
        let lld = Path::new(libraries.trim()).with_file_name("bin/rust-lld");
        let folder = prefix().with_file_name("linker");
        fs::create_dir_all(&folder).unwrap();
        if lld.exists() {
            // It acts as GNU ld under this name. Another test may have made the link already.
            let _ = std::os::unix::fs::symlink(lld, folder.join("ld"));
        }
        folder
    })
}

/// An example's program. The first use in a process brings it up to date.
pub fn example(name: &'static str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<&str, PathBuf>> = Mutex::new(BTreeMap::new());
    let build = || {
        let test = std::env::current_exe().unwrap();
        let test = test.file_name().unwrap().to_str().unwrap();
        let mut cargo = builder(env!("CARGO"));
        cargo.args(["build", "--message-format=json", "--bin", name]);
        // These give the features of `cargo test --workspace`, so no dependency is built again.
        cargo.args(["--workspace", "--test", test.rsplit_once('-').unwrap().0]);
        let program = |line: &str| {
            let message: Value = serde_json::from_str(line).ok()?;
            (message["target"]["name"] == name).then_some(message["executable"].as_str()?.into())
        };
        succeed(&mut cargo).lines().find_map(program).unwrap()
    };
    let mut built = BUILT.lock().unwrap();
    built.entry(name).or_insert_with(build).clone()
}

/// A user's folder, which is also the home of commands that find the installed Ninf.
pub struct Project(Folder);

impl Project {
    /// Makes an empty one.
    #[expect(clippy::new_without_default, reason = "it changes the file system")]
    pub fn new() -> Self {
        Self(Folder::new())
    }

    /// Makes one with a file, in which `script` has run.
    #[track_caller]
    pub fn built(name: &str, content: &str, script: &str) -> Self {
        let project = Self::new();
        project.write(name, content).run(script);
        project
    }

    /// Makes a copy of a folder of the repository, such as `examples/dgesv`.
    pub fn copy_of(folder: &str) -> Self {
        let (project, source) = (Self::new(), repository().join(folder).join("."));
        succeed(Command::new("cp").arg("-R").arg(source).arg(project.root()));
        project
    }

    /// Writes a file and the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        self.file(name, content);
        self
    }

    /// A command that runs here, with `HOME`, `NG_DIR` and `PATH` set.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.0.command(program);
        command.env("HOME", self.root()).env("NG_DIR", prefix());
        command.env("PATH", path_with(&prefix().join("bin")));
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        if !WITH_THE_USUAL_LINKER.iter().any(|it| test.starts_with(it)) {
            command.env("COMPILER_PATH", quick_linker());
        }
        command
    }

    /// A shell script as a [`command`](Self::command). It stops at the first error.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-ec", script]);
        command
    }

    /// Runs a script that must succeed, and gives its standard output.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        succeed(&mut self.shell(script))
    }

    /// Runs a script that must succeed and print JSON.
    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.run(script)).unwrap()
    }

    /// Runs a script that must fail, and gives its standard error.
    #[track_caller]
    pub fn refuse(&self, script: &str) -> String {
        fail(&mut self.shell(script))
    }

    /// Runs a script that must fail with all these words on its standard error.
    #[track_caller]
    pub fn refuses(&self, script: &str, words: &[&str]) {
        says(&self.refuse(script), words);
    }
}

impl std::ops::Deref for Project {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.0
    }
}

/// Our own `PATH`, after that folder.
pub fn path_with(folder: &Path) -> String {
    format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())
}
