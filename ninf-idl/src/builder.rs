//! The options of a compilation, and the passes that every entry point shares.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::diagnostics::{Diagnostics, Place, Report};
use crate::preprocess::{self, Source};
use crate::program::Program;
use crate::{cargo, check, parse, toolchain};

pub(crate) const OMNIRPC_HINT: &str =
    "for an OmniRPC file pass `--dialect omnirpc`, or in build.rs `Dialect::OmniRpc`";

/// Which system's IDL a file is written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// Ninf-G's, with Ninf's additions.
    #[default]
    NinfG,
    /// OmniRPC's: there is no preprocessor pass, and all entries share the `Globals`.
    OmniRpc,
}

/// Options for compiling or checking IDL files.
///
/// ```no_run
/// ninf_idl::Build::new()
///     .include("headers")
///     .define("BLOCK", "64")
///     .compile("linalg.idl");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Build {
    pub(crate) includes: Vec<PathBuf>,
    pub(crate) defines: Vec<(String, String)>,
    pub(crate) dialect: Dialect,
    pub(crate) client_only: bool,
    pub(crate) preprocessor: Preprocessor,
    /// Further arguments for it, from `ng_gen`'s command line.
    pub(crate) preprocessor_words: Vec<OsString>,
}

/// What a Ninf-G file is passed through.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Preprocessor {
    /// The C compiler, if the file has directives.
    #[default]
    Compiler,
    /// This command.
    Command(Vec<OsString>),
    /// Nothing; lines that start with `#` are dropped.
    Off,
}

/// A file after all the passes that need no C compiler but its preprocessor.
pub(crate) struct Analysis {
    pub source: Source,
    pub diagnostics: Diagnostics,
    /// `None` if there are errors.
    pub program: Option<Program>,
}

impl Build {
    /// The Ninf-G dialect, for a program that both calls and serves.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a folder to search for headers, like `-I`.
    pub fn include(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.includes.push(folder.as_ref().to_owned());
        self
    }

    /// Defines a macro, like `-Dname=value`, for the IDL file and its `Required` sources.
    pub fn define(&mut self, name: &str, value: &str) -> &mut Self {
        self.defines.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Chooses the dialect.
    pub fn dialect(&mut self, dialect: Dialect) -> &mut Self {
        self.dialect = dialect;
        self
    }

    /// Builds only the stubs, which need none of the routines' sources or libraries. The program
    /// can then call the module in another executable, but cannot serve it.
    pub fn client_only(&mut self, client_only: bool) -> &mut Self {
        self.client_only = client_only;
        self
    }

    /// Compiles a file from a build script, as [`compile`](crate::compile) does.
    pub fn compile(&self, file: impl AsRef<Path>) {
        cargo::compile(file.as_ref(), self);
    }

    /// Checks a file without building anything. Its C code is not compiled.
    ///
    /// A file with directives needs the C preprocessor: `$CC`, or else `cc`.
    pub fn check(&self, file: impl AsRef<Path>) -> Report {
        let mut analysis = self.analyze_alone(file.as_ref());
        if let Some(program) = analysis.program.as_ref().filter(|_| !self.client_only) {
            // Only warnings, since the files may be made later, and a client needs none of them.
            let home = file.as_ref().parent().unwrap_or(Path::new(""));
            for missing in toolchain::missing_files(program, home) {
                missing.report(false, &mut analysis.diagnostics);
            }
        }
        Report::new(
            &analysis.source,
            &analysis.diagnostics,
            analysis.program.map(|program| program.interface),
        )
    }

    /// As [`analyze`](Self::analyze), where no build follows.
    pub(crate) fn analyze_alone(&self, file: &Path) -> Analysis {
        let cc = env::var("CC").ok().filter(|cc| !cc.trim().is_empty());
        let words = cc.as_deref().unwrap_or("cc").split_whitespace();
        self.analyze(file, &Vec::from_iter(words.map(OsString::from)))
    }

    /// `cc` is the C compiler's command.
    pub(crate) fn analyze(&self, file: &Path, cc: &[OsString]) -> Analysis {
        let mut analysis = self.run_passes(file, cc);
        // The parser's complaints about a program in another language would only mislead.
        if analysis.program.is_none() && crate::toolchain::is_source(file) && file.is_file() {
            analysis.diagnostics = Diagnostics::default();
            analysis
                .diagnostics
                .error(Place::File, "this is a source file, not an IDL file")
                .help("describe its routines in a `.idl` file, and name this file in their `Required`");
            return analysis;
        }
        if analysis.program.is_none()
            && self.dialect == Dialect::NinfG
            && self
                .clone()
                .dialect(Dialect::OmniRpc)
                .run_passes(file, cc)
                .is_clean()
        {
            analysis
                .diagnostics
                .warning(Place::File, "this file is valid in the OmniRPC dialect")
                .help(OMNIRPC_HINT);
        }
        analysis
    }

    fn run_passes(&self, file: &Path, cc: &[OsString]) -> Analysis {
        let (mut source, mut diagnostics) = (Source::default(), Diagnostics::default());
        let program =
            preprocess::preprocess(file, self, cc, &mut source, &mut diagnostics).then(|| {
                let statements = parse::parse(&source.text, self.dialect, &mut diagnostics);
                let home = std::path::absolute(file)
                    .unwrap_or_default()
                    .with_file_name("");
                check::check(
                    &statements,
                    (&source.text, &home),
                    self.dialect,
                    &mut diagnostics,
                )
            });
        Analysis {
            program: program.filter(|_| diagnostics.errors() == 0),
            source,
            diagnostics,
        }
    }

    /// `-I` and `-D`, with each folder as `resolve` gives it.
    pub(crate) fn preprocessor_flags(&self, resolve: impl Fn(&Path) -> PathBuf) -> Vec<OsString> {
        let includes = self
            .includes
            .iter()
            .flat_map(|folder| ["-I".into(), resolve(folder).into()]);
        let defines = self
            .defines
            .iter()
            .map(|(name, value)| format!("-D{name}={value}").into());
        let words = self.preprocessor_words.iter().cloned();
        includes.chain(defines).chain(words).collect()
    }
}

impl Analysis {
    fn is_clean(&self) -> bool {
        self.program.is_some() && self.diagnostics.is_empty()
    }
}
