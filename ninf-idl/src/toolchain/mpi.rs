//! Finds MPI and BLACS.
//!
//! MPI's compilers are wrappers that add flags. The final link is not always ours to run, so we ask
//! them for those flags and give them to the usual tools.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ninf_model::Backend;

use super::{Compilation, Failure, Link};
use crate::diagnostics::Span;
use crate::program::{Body, Language, Program};

/// The variable that names a wrapper, and its usual name.
pub(super) type Wrapper = (&'static str, &'static str);
const C: Wrapper = ("MPICC", "mpicc");
pub(super) const CPP: Wrapper = ("MPICXX", "mpicxx");
pub(super) const FORTRAN: Wrapper = ("MPIFC", "mpif90");

/// The MPI that a build uses.
pub(super) struct Mpi {
    /// Where its wrappers are, or empty for `PATH`.
    folder: PathBuf,
    asked: Vec<Wrapper>,
}

/// What a wrapper adds to a command line.
#[derive(Debug, Default, PartialEq)]
struct Flags {
    compile: Vec<OsString>,
    links: Vec<Link>,
}

impl Flags {
    /// Open MPI, MPICH and their descendants all know `-show`.
    fn of(wrapper: &[String], home: &Path) -> Result<Self, String> {
        let mut command = Command::new(&wrapper[0]);
        command.args(&wrapper[1..]).arg("-show").current_dir(home);
        let output = (command.stdin(Stdio::null()).output())
            .map_err(|error| format!("cannot run `{}`: {error}", wrapper[0]))?;
        match shlex::split(&String::from_utf8_lossy(&output.stdout)) {
            Some(words) if output.status.success() => Ok(Self::parse(words)),
            _ => Err(format!("`{} -show` does not print its flags", wrapper[0])),
        }
    }

    fn parse(words: Vec<String>) -> Self {
        let (mut flags, mut words) = (Self::default(), words.into_iter().skip(1));
        while let Some(word) = words.next() {
            if let Some(folder) = word.strip_prefix("-L") {
                flags.links.push(Link::Folder(folder.into()));
            } else if let Some(name) = word.strip_prefix("-l") {
                flags.links.push(Link::library(name));
            } else if word.starts_with("-I") || word.starts_with("-D") {
                flags.compile.push(word.into());
            } else if word == "-pthread" {
                flags.links.push(Link::library("pthread"));
            } else if word.starts_with("-Wl,") {
                flags.links.push(Link::Flag(word));
            } else if word == "-Xlinker" {
                flags
                    .links
                    .extend(words.next().map(|it| Link::Flag(format!("-Wl,{it}"))));
            }
        }
        flags
    }
}

fn command(named: Option<String>, folder: &Path, usual: &str) -> Vec<String> {
    let words = named.and_then(|text| shlex::split(&text));
    words
        .filter(|words| !words.is_empty())
        .unwrap_or_else(|| vec![folder.join(usual).display().to_string()])
}

fn is_wrapper(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    name.starts_with("mpi")
}

/// Lets the preprocessor find `mpi.h`, if MPI is installed.
pub(crate) fn header_flags() -> Vec<OsString> {
    let wrapper = command(env::var(C.0).ok(), Path::new(""), C.1);
    let flags = Flags::of(&wrapper, Path::new(".")).unwrap_or_default();
    // As a system header, it is included and not pasted, so it does not clash with the glue's.
    let folders = (flags.compile.iter()).filter_map(|flag| flag.to_str()?.strip_prefix("-I"));
    folders
        .flat_map(|folder| ["-isystem".into(), folder.into()])
        .collect()
}

impl Compilation<'_> {
    /// Sets the build up for MPI, if the file names a wrapper or has entries that need one.
    pub(super) fn find_mpi(&mut self, program: &Program) -> Result<(), Failure> {
        let mut statements = Vec::new();
        for text in program.compiler.iter().chain(&program.linker) {
            statements.extend(self.command(text)?.map(|words| (words, text.span)));
        }
        let mut folder = None;
        for (words, span) in statements.iter().filter(|(words, _)| is_wrapper(&words[0])) {
            let flags = Flags::of(&words[..1], &self.home).map_err(|why| missing(*span, why))?;
            self.adopt(flags);
            folder = folder.or(Path::new(&words[0]).parent().map(Path::to_owned));
        }
        if let (None, Some(entry)) = (&folder, program.mpi_entry()) {
            let wrapper = command(self.variable(C.0), Path::new(""), C.1);
            let is_own_mpi = self.names_library(program, &["-lmpi", "libmpi"])?;
            match Flags::of(&wrapper, &self.home) {
                _ if is_own_mpi && program.compiler.is_some() => return Ok(()),
                Ok(flags) => self.adopt(flags),
                // A site's own compiler may bring MPI along, as Cray's `cc` does.
                Err(_) if is_own_mpi || program.compiler.is_some() => return Ok(()),
                Err(why) => return Err(missing(entry.span, why)),
            }
            folder = Path::new(&wrapper[0]).parent().map(Path::to_owned);
        }
        self.mpi = folder.map(|folder| Mpi {
            folder,
            asked: Vec::new(),
        });
        // An object that is already built may use Fortran's MPI too.
        let is_fortran =
            |body: &Body| matches!(body, Body::Call(it) if it.language == Language::Fortran);
        if program.methods().any(|(_, code)| is_fortran(&code.body)) {
            self.use_mpi_from(FORTRAN);
        }
        Ok(())
    }

    /// Adds MPI's bindings for another language. If it has none, the routines may need none.
    pub(super) fn use_mpi_from(&mut self, wrapper: Wrapper) {
        let Some(mpi) = self.mpi.as_mut().filter(|it| !it.asked.contains(&wrapper)) else {
            return;
        };
        mpi.asked.push(wrapper);
        let folder = mpi.folder.clone();
        let command = command(self.variable(wrapper.0), &folder, wrapper.1);
        self.adopt(Flags::of(&command, &self.home).unwrap_or_default());
    }

    fn adopt(&mut self, flags: Flags) {
        for flag in flags.compile {
            if !self.include.contains(&flag) {
                self.include.push(flag);
            }
        }
        for link in flags.links {
            match link {
                // These come in sequences, such as `-Wl,-rpath -Wl,FOLDER`.
                Link::Flag(_) => self.result.links.push(link),
                _ => self.link(link),
            }
        }
    }

    /// Links ScaLAPACK, which holds BLACS, if an entry needs that and the file names none.
    pub(super) fn find_blacs(&mut self, program: &Program) -> Result<(), Failure> {
        let mut entries = program.entries();
        let Some((_, code)) = entries.find(|(entry, _)| entry.backend == Backend::Blacs) else {
            return Ok(());
        };
        if self.mpi.is_none() || self.names_library(program, &["blacs", "scalapack", "mkl"])? {
            return Ok(());
        }
        let names = match self.result.links.contains(&Link::library("mpich")) {
            true => ["scalapack-mpich", "scalapack"],
            false => ["scalapack-openmpi", "scalapack"],
        };
        let name = names.into_iter().find(|name| self.has_library(name));
        let name = name.ok_or_else(|| {
            Failure::new(code.span, "this entry needs BLACS, and no ScaLAPACK was found").help(
                "install it (on Debian, libscalapack-openmpi-dev), or name it in a statement such as \
                 `Library \"-L/opt/scalapack/lib -lscalapack\";`",
            )
        })?;
        self.link(Link::library(name));
        Ok(())
    }

    fn names_library(&mut self, program: &Program, marks: &[&str]) -> Result<bool, Failure> {
        let required = program.code.iter().flat_map(|code| &code.required);
        let mut words = Vec::new();
        for text in program.libraries.iter().chain(&program.linker) {
            words.extend(self.words(text)?);
        }
        for text in required {
            words.extend(
                self.words(text)?
                    .into_iter()
                    .filter(|it| it.ends_with(".a")),
            );
        }
        let mut names = (words.iter().filter(|word| !word.starts_with("-L")))
            .filter_map(|word| word.rsplit('/').next());
        Ok(names.any(|name| marks.iter().any(|mark| name.contains(mark))))
    }

    fn has_library(&self, name: &str) -> bool {
        let file = format!("lib{name}.so");
        let is_there = |link: &Link| matches!(link, Link::Folder(it) if it.join(&file).is_file());
        let mut probe = self.start(&self.tools.c);
        // The compiler prints a whole path only for a file that it finds.
        self.result.links.iter().any(is_there)
            || (probe.arg(format!("-print-file-name={file}")).output())
                .is_ok_and(|output| output.stdout.starts_with(b"/"))
    }
}

fn missing(span: Span, why: String) -> Failure {
    Failure::new(span, format!("this needs MPI, but {why}")).help(
        "install MPI (on Debian, libopenmpi-dev) or load its module, or name its C compiler in \
         `MPICC`; a client needs none if it is built with `Build::client_only`",
    )
}

#[cfg(test)]
mod tests {
    use super::{Flags, Link};

    #[test]
    fn a_wrappers_flags_are_sorted_into_compiling_and_linking() {
        let shown = "gcc -O2 -I/m/include -pthread -L/m/lib -Xlinker -rpath -Wl,/m/lib -lmpi";
        let flags = Flags::parse(shown.split(' ').map(str::to_owned).collect());
        assert_eq!(flags.compile, ["-I/m/include"]);
        let expected = [
            Link::library("pthread"),
            Link::Folder("/m/lib".into()),
            Link::Flag("-Wl,-rpath".into()),
            Link::Flag("-Wl,/m/lib".into()),
            Link::library("mpi"),
        ];
        assert_eq!(flags.links, expected);
    }
}
