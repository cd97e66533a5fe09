//! How to run this program again so that it reaches `init`, even when it is a test.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use ninf_invoke::Launched;

use crate::{Error, ErrorKind, Result, lock, os};

/// Counts the clients above a process, to stop a program that starts itself without end.
const DEPTH_VARIABLE: &str = "NINF_DEPTH";
const MAX_DEPTH: u32 = 16;
/// A test's thread has 2 MiB, too little for routines that expect a main thread's stack.
const TEST_STACK: usize = 64 << 20;

/// A test that has called `init`, for threads whose own names do not say which test they are in.
static KNOWN_TEST: Mutex<Option<String>> = Mutex::new(None);

pub(super) struct Relaunch {
    test: Option<String>,
    depth: u32,
    /// Finds the `ninf` command, for a program that cannot be run again.
    host: Option<fn() -> Option<PathBuf>>,
}

impl Relaunch {
    pub fn hosted(find: fn() -> Option<PathBuf>) -> Result<Self> {
        // A worker that is a client too may be where nothing is installed.
        let is_server = !crate::worker::own_interface().entries.is_empty();
        Ok(Self {
            test: None,
            depth: Self::depth()?,
            host: (!is_server).then_some(find),
        })
    }

    fn depth() -> Result<u32> {
        let depth = std::env::var(DEPTH_VARIABLE)
            .ok()
            .and_then(|depth| depth.parse().ok())
            .unwrap_or(0);
        if depth >= MAX_DEPTH {
            let message = format!(
                "workers have started workers {MAX_DEPTH} levels deep; look for endless recursion"
            );
            return Err(Error::new(ErrorKind::Resource, message));
        }
        Ok(depth)
    }

    pub fn of_this_thread() -> Result<Self> {
        let (depth, host) = (Self::depth()?, None);
        let thread = std::thread::current();
        let own = Launched::find().map_or_else(std::env::current_exe, |it| Ok(it.program));
        let is_test = thread.name() != Some("main") && own.is_ok_and(|path| is_test_binary(&path));
        if !is_test {
            return Ok(Self {
                test: None,
                depth,
                host,
            });
        }
        // libtest names a test's thread after the test.
        let is_path = |name: &&str| {
            name.chars()
                .all(|c| c.is_alphanumeric() || "_:#".contains(c))
        };
        let mut known = lock(&KNOWN_TEST);
        if let Some(name) = thread.name().filter(is_path) {
            *known = Some(name.to_owned());
        }
        let misplaced = "in a test, call `ninf_runtime::init()` on the test's own thread and pass the client on";
        let test = known
            .clone()
            .ok_or_else(|| Error::new(ErrorKind::Config, misplaced))?;
        Ok(Self {
            test: Some(test),
            depth,
            host,
        })
    }

    /// Whether another client started this process, or one above it.
    pub fn is_nested(&self) -> bool {
        self.depth > 0
    }

    fn is_test(&self) -> bool {
        self.test.is_some()
    }

    /// What a worker runs unless another program is named. The `ninf` command can reach files.
    pub fn executable(&self) -> PathBuf {
        (self.host.and_then(|find| find())).unwrap_or_else(os::own_executable)
    }

    /// As [`executable`](Self::executable), for a host that sees our files and may need our libraries.
    pub fn executable_here(&self) -> PathBuf {
        let launched = Launched::find().filter(|_| self.host.is_none());
        launched.map_or_else(|| self.executable(), |it| it.launcher)
    }

    pub fn arguments(&self) -> Vec<OsString> {
        // After `--`, what an invoke server adds is only a filter that matches no test.
        let only = |test| {
            [
                "--exact",
                test,
                "--include-ignored",
                "--nocapture",
                "--quiet",
                "--",
            ]
            .map(OsString::from)
        };
        self.test
            .as_deref()
            .map(only)
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let mut environment = vec![(DEPTH_VARIABLE.into(), (self.depth + 1).to_string().into())];
        if self.is_test() && std::env::var_os("RUST_MIN_STACK").is_none() {
            environment.push(("RUST_MIN_STACK".into(), TEST_STACK.to_string().into()));
        }
        environment
    }

    /// Returns the command that runs a built-in invoke server.
    pub fn command(&self) -> Result<Command> {
        let missing = "the `ninf` command, which starts workers, was not found; set `NG_DIR` to the \
                       folder that Ninf is installed in, or put its `bin` on the `PATH`";
        let mut command = Command::new(match self.host {
            Some(find) => find().ok_or_else(|| Error::new(ErrorKind::Launch, missing))?,
            None => self.executable_here(),
        });
        command.args(self.arguments()).envs(self.environment());
        Ok(command)
    }
}

/// Cargo ends a test binary's name with a hash, and an ordinary program's without.
fn is_test_binary(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let hash = name
        .trim_end_matches(" (deleted)")
        .rsplit_once('-')
        .map(|(_, hash)| hash);
    hash.is_some_and(|hash| hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
