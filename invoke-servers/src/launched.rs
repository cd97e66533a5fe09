//! This process's own program, even when a launcher has started it through a dynamic loader.

use std::ffi::OsString;
use std::path::PathBuf;

/// The variable in which a launcher leaves its own path.
pub(crate) const ENV_LAUNCHER: &str = "NINF_LAUNCHER";

/// A process that runs with libraries which Ninf has brought to its site. The kernel then takes the
/// dynamic loader for its executable.
#[non_exhaustive]
pub struct Launched {
    /// The script that starts the program again.
    pub launcher: PathBuf,
    /// The program's own file.
    pub program: PathBuf,
}

impl Launched {
    /// `None` for any other process, such as one that such a program has started.
    pub fn find() -> Option<Self> {
        let launcher = PathBuf::from(std::env::var_os(ENV_LAUNCHER)?);
        let program = PathBuf::from(std::env::args_os().next()?);
        let executable = std::env::current_exe().ok()?;
        let is_loader = is_glibc_loader(&executable.file_name()?.to_string_lossy());
        is_loader.then_some(Self { launcher, program })
    }

    /// The folders in which the launcher has the loader look for libraries.
    pub fn search_path(&self) -> OsString {
        let mut path = (self.launcher.parent().unwrap_or(&self.launcher))
            .with_file_name("lib")
            .into_os_string();
        for inherited in std::env::var_os("LD_LIBRARY_PATH")
            .iter()
            .filter(|it| !it.is_empty())
        {
            path.extend([":".as_ref(), &**inherited]);
        }
        path
    }
}

/// A path at which the running program's code can be read, even if a rebuild has replaced its file.
pub fn own_program() -> PathBuf {
    Launched::find().map_or_else(|| "/proc/self/exe".into(), |it| it.program)
}

/// Before glibc 2.34, the usual name was a link to one such as `ld-2.17.so`.
pub(crate) fn is_glibc_loader(name: &str) -> bool {
    let starts = ["ld-linux", "ld64.so", "ld-2."];
    starts.iter().any(|start| name.starts_with(start))
}
