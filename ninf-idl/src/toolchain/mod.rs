//! Compiles a module's sources and its glue into one object, in which only its table is global.
//!
//! Each source is compiled once, and entries that name it share that copy. Otherwise entries and
//! modules may reuse any name, as when each was a program of its own. Nothing here knows about Cargo.

mod callables;
mod definitions;
mod effects;
mod fortran;
mod fortran_compiler;
mod libraries;
mod link;
mod mpi;
mod objects;
pub(crate) mod origin;
mod required;
#[cfg(test)]
mod routine_tests;
#[cfg(test)]
mod scope_tests;
mod scopes;
mod search;
#[cfg(test)]
mod tests;
mod unit;
mod words;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs, io};

pub(crate) use self::callables::callables;
pub(crate) use self::libraries::Link;
pub(crate) use self::mpi::header_flags as mpi_header_flags;
pub(crate) use self::required::{candidates, is_fortran, is_source, missing_files};
pub(crate) use self::search::{included, values_of};
use crate::Build;
use crate::binding::Mismatch;
use crate::declarations::c::Function;
use crate::diagnostics::{Diagnostics, Place, Span};
use crate::emit_c;
use crate::headers::{self, write_if_changed};
use crate::preprocess::Source;
use crate::program::{Characters, Program};

/// What GCC 14 and Clang 16 made errors of, and Ninf-G's routines are full of.
pub(crate) const OLD_C: [&str; 6] = [
    "-std=gnu17",
    "-fcommon",
    "-Wno-error=implicit-function-declaration",
    "-Wno-error=implicit-int",
    "-Wno-error=int-conversion",
    "-Wno-error=incompatible-pointer-types",
];

/// A compiler's command, and the flags that suit the target.
#[derive(Clone)]
pub(crate) struct Tool {
    pub command: Vec<OsString>,
    pub flags: Vec<OsString>,
    pub is_cpp: bool,
}

impl Tool {
    pub fn new(command: Vec<OsString>, flags: Vec<OsString>) -> Self {
        Self {
            command,
            flags,
            is_cpp: false,
        }
    }
}

pub(crate) struct Toolchain {
    pub c: Tool,
    pub cpp: Tool,
    pub fortran: Tool,
    /// What the user adds to the final link.
    pub link_flags: Vec<OsString>,
}

/// The result of [`compile`].
#[derive(Default)]
pub(crate) struct Compiled {
    pub object: PathBuf,
    /// What the program must also be linked with, in order.
    pub links: Vec<Link>,
    /// The files that the object depends on, those that would matter if they existed, and the
    /// environment variables.
    pub inputs: BTreeSet<PathBuf>,
    pub variables: BTreeSet<String>,
    /// What the tools warned of.
    pub warnings: String,
    /// What is probably a mistake, but may be meant.
    pub doubts: Vec<Failure>,
    /// The parameters that a routine takes as Fortran's `character`.
    pub characters: Characters,
}

#[derive(Debug)]
pub(crate) struct Failure {
    /// The part of the IDL file to blame.
    pub span: Option<Span>,
    pub message: String,
    pub help: Option<String>,
    /// What a tool printed.
    pub output: String,
}

impl Failure {
    pub fn new(span: impl Into<Option<Span>>, message: impl Into<String>) -> Self {
        Self {
            span: span.into(),
            message: message.into(),
            help: None,
            output: String::new(),
        }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }

    /// With `can_be_meant`, the advice also says how to turn the check off.
    pub fn of_mismatch(span: Span, mut mismatch: Mismatch, can_be_meant: bool) -> Self {
        let way_out = "or write `Check \"no\"` before the body, if the mismatch is meant";
        let is_new = can_be_meant && !mismatch.fixes.iter().any(|it| it.contains("Check \"no\""));
        mismatch.fixes.extend(is_new.then(|| way_out.to_owned()));
        Self::new(span, mismatch.problems.join("\n")).help(mismatch.fixes.join("\n"))
    }

    /// Adds it to the file's messages, as an error or as a warning.
    pub fn report(self, is_error: bool, diagnostics: &mut Diagnostics) {
        let place = self.span.map_or(Place::File, Place::Text);
        let diagnostic = match is_error {
            true => diagnostics.error(place, self.message),
            false => diagnostics.warning(place, self.message),
        };
        self.help.map(|help| diagnostic.help(help));
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(None, error.to_string())
    }
}

/// Builds the module `symbol` in the folder `out`, which must be absolute.
pub(crate) fn compile(
    program: &Program,
    source: &Source,
    options: &Build,
    tools: &Toolchain,
    symbol: &str,
    out: &Path,
) -> Result<Compiled, Failure> {
    let mut job = Compilation::new(tools, options, source.path(0), out)?;
    job.note_headers(&tools.c, source.paths().map(absolute).collect());
    let compiler = program
        .compiler
        .as_ref()
        .map(|text| job.command(text))
        .transpose()?
        .flatten();
    let mut compile_options = Vec::new();
    for text in &program.compile_options {
        compile_options.extend(job.words(text)?.into_iter().map(OsString::from));
    }
    if let Some(missing) = required::missing_brought(program).next() {
        return Err(missing);
    }
    job.find_mpi(program)?;
    let archives = job.libraries(program)?;
    job.find_blacs(program)?;
    let all_fortran = job.fortran_sources(program.code.iter().flat_map(|code| &code.required))?;
    let units = emit_c::units(program, source, symbol, out, true);
    let mut linked = Vec::new();
    for (number, unit) in units.iter().enumerate() {
        let mut tool = if unit.is_cpp() {
            job.cpp()
        } else {
            tools.c.clone()
        };
        if let Some(command) = &compiler {
            tool.command = command.iter().map(OsString::from).collect();
            job.link_runtime_of(&command[0]);
        }
        if unit.is_cpp()
            || compiler
                .as_ref()
                .is_some_and(|command| libraries::is_cpp_driver(&command[0]))
        {
            tool.flags = job.cpp().flags;
            tool.flags.push("-xc++".into());
            tool.is_cpp = true;
        } else {
            tool.flags.splice(..0, OLD_C.map(OsString::from));
        }
        // First, so that the user's flags can turn it off.
        tool.flags.insert(0, "-Wformat".into());
        tool.flags.extend(compile_options.iter().cloned());
        unit::make_strict(&mut tool.flags, unit, tool.is_cpp);
        linked.push(job.compile_unit((number, unit), &tool, &all_fortran, &archives)?);
    }

    let table = out.join("module.c");
    let effects = effects::of_entries(&job.objects.all, &units, &linked)?;
    let mut text = emit_c::table(
        program,
        source,
        (symbol, &table),
        &effects,
        &job.result.characters,
    );
    text.extend(origin::record(source.path(0), options, program).bytes());
    write_if_changed(&table, &text)?;
    job.result.object = job.link_module((symbol, &table), &units, linked, &archives)?;
    job.note_libraries();
    Ok(job.result)
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

struct Compilation<'a> {
    tools: &'a Toolchain,
    /// The IDL file's folder, where every tool runs, so that relative paths mean what they did to `make`.
    home: PathBuf,
    out: &'a Path,
    include: Vec<OsString>,
    objects: objects::Objects,
    /// The object of each `Required` source that is not Fortran, by its real path.
    built: HashMap<PathBuf, objects::Id>,
    /// What the debug information of an object says.
    functions: HashMap<objects::Id, Vec<Function>>,
    fortran: Vec<fortran::Built>,
    /// The position in `fortran` of a source, given the sources that may define its modules.
    ordered: HashMap<(PathBuf, Vec<PathBuf>), usize>,
    modules: HashMap<PathBuf, fortran::Modules>,
    /// These two are `None` until the Fortran compiler has been asked.
    family: Option<fortran_compiler::Family>,
    has_fortran_runtime: Option<bool>,
    /// Whether the file names libraries that only the final link reads.
    has_libraries: bool,
    /// For each command line, where it looks for headers, and the files that have been noted.
    header_folders: HashMap<Vec<OsString>, (Vec<PathBuf>, HashSet<PathBuf>)>,
    mpi: Option<mpi::Mpi>,
    result: Compiled,
}

impl<'a> Compilation<'a> {
    /// A job whose tools run in the folder of `file`.
    fn new(tools: &'a Toolchain, options: &Build, file: &Path, out: &'a Path) -> io::Result<Self> {
        let mut include = vec![
            "-isystem".into(),
            out.join("include").into(),
            "-iquote".into(),
            ".".into(),
        ];
        include.extend(options.preprocessor_flags(absolute));
        headers::write(&out.join("include"))?;
        fortran::clean(out)?;
        Ok(Self {
            tools,
            home: absolute(file).parent().unwrap_or(Path::new("/")).to_owned(),
            out,
            include,
            objects: objects::Objects::default(),
            built: HashMap::new(),
            functions: HashMap::new(),
            fortran: Vec::new(),
            ordered: HashMap::new(),
            modules: HashMap::new(),
            family: None,
            has_fortran_runtime: None,
            has_libraries: false,
            header_folders: HashMap::new(),
            mpi: None,
            result: Compiled::default(),
        })
    }

    /// Compiles C or C++ with debug information, noting the headers that it reads.
    fn compile_c(
        &mut self,
        tool: &Tool,
        file: &Path,
        object: PathBuf,
        span: Option<Span>,
    ) -> Result<PathBuf, Failure> {
        let rule = object.with_extension("d");
        let mut command = self.start(tool);
        // The build's folder may be a temporary one, whose name would make each build differ.
        let renamed = OsString::from_iter([
            "-fdebug-prefix-map=".as_ref(),
            self.out.as_os_str(),
            "=ninf".as_ref(),
        ]);
        command
            .args(&self.include)
            .args(["-g2", "-gz=none"])
            .arg(renamed);
        // The IDL's `char` is signed, and a plain `char` on ARM is not.
        let is_chosen = |flag: &OsString| flag.to_string_lossy().ends_with("signed-char");
        command.args((!tool.flags.iter().any(is_chosen)).then_some("-fsigned-char"));
        // `__FILE__` goes into the code, which a journal expects to be the same in any folder.
        for home in [&self.home, &self.home.canonicalize()?] {
            let parts = [
                "-fmacro-prefix-map=".as_ref(),
                home.as_os_str(),
                "/=".as_ref(),
            ];
            command.arg(OsString::from_iter(parts));
        }
        command
            .args(["-fno-lto", "-MD", "-MT", "object", "-MF"])
            .arg(&rule);
        self.run(command.arg("-c").arg(file).arg("-o").arg(&object), span)?;
        self.note_rule(tool, &rule)?;
        Ok(object)
    }

    /// Notes the prerequisites in the make rule that `tool` has written.
    fn note_rule(&mut self, tool: &Tool, rule: &Path) -> io::Result<()> {
        let files = words::prerequisites(&fs::read(rule)?);
        self.note_headers(
            tool,
            files.iter().map(|file| self.home.join(file)).collect(),
        );
        Ok(())
    }

    /// Entries share sources, so one doubt may arise several times.
    fn doubt(&mut self, doubt: Failure) {
        let is_same =
            |other: &Failure| (other.span, &other.message) == (doubt.span, &doubt.message);
        if !self.result.doubts.iter().any(is_same) {
            self.result.doubts.push(doubt);
        }
    }

    fn cpp(&mut self) -> Tool {
        self.use_mpi_from(mpi::CPP);
        self.link(Link::library("stdc++"));
        self.tools.cpp.clone()
    }

    fn variable(&mut self, name: &str) -> Option<String> {
        self.result.variables.insert(name.to_owned());
        env::var(name).ok()
    }

    fn start(&self, tool: &Tool) -> Command {
        let mut command = Command::new(&tool.command[0]);
        command
            .args(&tool.command[1..])
            .args(&tool.flags)
            .current_dir(&self.home)
            .stdin(Stdio::null());
        command
    }

    /// Runs a tool, and keeps what it prints as a warning.
    fn run(&mut self, command: &mut Command, span: Option<Span>) -> Result<(), Failure> {
        let printed = printed(&self.output(command, span)?);
        // Every entry has the same `Globals`, and so may have the same warnings.
        if !self.result.warnings.contains(&printed) {
            self.result.warnings += &printed;
        }
        Ok(())
    }

    fn output(&mut self, command: &mut Command, span: Option<Span>) -> Result<Output, Failure> {
        self.note_program(command.get_program());
        // A compiler reads more flags from the file that `@name` names.
        for file in command
            .get_args()
            .filter_map(|it| it.to_str()?.strip_prefix('@'))
        {
            self.note(Path::new(file));
        }
        let program = command.get_program().display().to_string();
        let output = command.output().map_err(|error| {
            Failure::new(span, format!("cannot run `{program}`: {error}"))
                .help("install it, or name another in `CC`, `CXX`, `FC`, `NVCC`, `OBJCOPY` or a `Compiler` statement")
        })?;
        if output.status.success() {
            return Ok(output);
        }
        let words = [command.get_program()]
            .into_iter()
            .chain(command.get_args());
        let line = words
            .map(OsStr::to_string_lossy)
            .collect::<Vec<_>>()
            .join(" ");
        let failure = Failure::new(
            span,
            format!(
                "`{program}` failed with {}; its messages are above",
                output.status
            ),
        );
        Err(Failure {
            output: format!("{line}\n{}", printed(&output)),
            ..failure
        })
    }
}

fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}
