//! Compiles a program on the site, with the `ninf` command and the library of this machine's tree.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use super::files::{self, Hashes, Source};
use super::libraries::Added;
use super::program::Staged;
use super::shell::{Script, StepError, Tail};
use super::staging::{self, Stager};
use crate::error::explain;
use crate::job::known_as;

/// A compiler may be silent for long, so only the whole build has a limit.
const BUILD_LIMIT: Duration = Duration::from_secs(3600);
/// The message has so many lines of a failed build. All of them go to the error output.
const SHOWN_ERRORS: usize = 4;
/// The folder of the sources, beside `lib`, so that the two make a tree for `ninf build`.
const SOURCES: &str = "src";

/// All that a build takes.
pub struct Recipe {
    module: OsString,
    pub command: Staged,
    /// The library, and then the sources.
    files: Vec<Source>,
    /// The folder on this machine that has all the sources.
    root: PathBuf,
    /// The options of `ninf build` and the IDL file, with paths that start at the root.
    arguments: Vec<OsString>,
    /// The cache's entry for the files and the program.
    pub entry: String,
}

impl Recipe {
    /// Asks the `ninf` command, which can read IDL. `None` if the program has no IDL file.
    pub fn of(
        program: &Path,
        machine: &str,
        setting: &str,
        hashes: &mut Hashes,
    ) -> Result<Option<Self>, String> {
        let named = Some(known_as(program)).filter(|it| it.extension() == Some("idl".as_ref()));
        let mut ask = Command::new(ninf_command());
        ask.args(["build", "--list-sources", machine, "--"]);
        ask.arg(named.as_deref().unwrap_or(program));
        let answer = ask.stdin(Stdio::null()).output().map_err(|error| {
            format!(
                "`build = \"site\"` needs the `ninf` command, which cannot be run: {}; install it, \
                 and put it on the PATH or set NG_DIR",
                explain(&error)
            )
        })?;
        if !answer.status.success() {
            let mut why = Tail::default();
            why.add(&answer.stderr);
            return Err(why.text());
        }
        let all = |key: &'static str| {
            let fields = answer.stdout.split(|byte| *byte == 0);
            let values = fields.filter_map(move |it| it.strip_prefix(key.as_bytes()));
            values.map(|value| Path::new(OsStr::from_bytes(value)))
        };
        let keys = ["module=", "command=", "library=", "root="];
        let [Some(module), Some(command), Some(library), Some(root)] =
            keys.map(|it| all(it).next())
        else {
            return Ok(None);
        };
        let command = Staged::new(hashes.open(command)?, Added::default(), setting);
        let mut files = vec![hashes.open(library)?.shown_as("lib/libninf.a".into())];
        for file in all("file=") {
            let source = hashes.open(&root.join(file))?;
            files.push(source.shown_as(Path::new(SOURCES).join(file)));
        }
        let arguments = Vec::from_iter(all("argument=").map(OsString::from));
        let identity = format!(
            "{} {} {arguments:?}",
            staging::folder_of(&files),
            command.key
        );
        Ok(Some(Self {
            module: module.into(),
            root: root.to_owned(),
            entry: files::hash_text(&identity),
            command,
            files,
            arguments,
        }))
    }

    /// Gives the program's path on the site. It is built unless the same tools have built it before.
    pub fn build(
        &self,
        stager: &mut Stager<'_>,
        hashes: &mut Hashes,
    ) -> Result<PathBuf, StepError> {
        let mut find = Script::default();
        find.code("ninf_find_build")
            .word(&self.entry)
            .word(&self.module);
        if let Some(program) = stager.find_program(&find, 0)? {
            return Ok(program);
        }
        let command = self.command.prepare(stager, hashes)?;
        stager.provide(&Vec::from_iter(&self.files))?;
        stager.link(&self.entry, &self.files)?;
        (stager.progress)(format!("building {} on the site", self.module.display()));
        let tree = stager.cache.join(&self.entry);
        // `find` runs again to set `$ninf_program`, which now names the command.
        let mut script = Script::default();
        script.append(&find).code("; ");
        script
            .code("ninf_build")
            .word(&tree)
            .word(command)
            .word("build");
        for argument in &self.arguments {
            script.word(argument);
        }
        let log = stager.lines_within(&script, BUILD_LIMIT.max(stager.timeout))?;
        if log.last().is_some_and(|it| it == "built")
            && let Some(program) = stager.find_program(Script::default().code("true"), 0)?
        {
            return Ok(program);
        }
        // The messages then name the user's own files.
        let [there, here] = [tree.join(SOURCES), self.root.clone()].map(|it| it.join(""));
        let log = log.join(OsStr::new("\n")).to_string_lossy().into_owned() + "\n";
        let log = log.replace(&*there.to_string_lossy(), &here.to_string_lossy());
        (stager.print)(log.as_bytes());
        // Fortran compilers put an error's place on a line of its own.
        let is_of_error = |line: &&str| {
            let signs = ["rror", "not found", "cannot find", "undefined reference"];
            signs.iter().any(|it| line.contains(it)) || line.ends_with(':')
        };
        let errors = Vec::from_iter(log.lines().filter(is_of_error).take(SHOWN_ERRORS));
        Err(StepError::Other(format!(
            "{} did not build there, with the tools that `setup` provides: {:.2000}",
            self.module.display(),
            errors.join(" | ")
        )))
    }
}

/// Clients in other languages than Rust run the command as their invoke server.
fn ninf_command() -> PathBuf {
    let own = std::env::current_exe().ok();
    let own = own.filter(|path| path.file_name() == Some("ninf".as_ref()));
    let named = std::env::var_os("NG_DIR").map(|tree| Path::new(&tree).join("bin/ninf"));
    (own.into_iter().chain(named).find(|path| path.is_file())).unwrap_or_else(|| "ninf".into())
}
