//! `ng_gen`: one C file for each entry, each a whole program, and the makefile that builds them.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use super::makefile::{self, Stub};
use super::{OLD_C, after_checks, compiler, main_function};
use crate::binding::{Definition, Site};
use crate::builder::Preprocessor;
use crate::diagnostics::Place;
use crate::emit_c::{self, Routine, Unit};
use crate::headers::{TemporaryHeaders, write_if_changed};
use crate::preprocess::Source;
use crate::program::{Call, Characters, Language, Program};
use crate::toolchain::Failure;
use crate::{Build, Report};

const SYMBOL: &str = "ninf_module_served";

/// What [`stubs`] made of a file. Nothing has been written yet.
pub struct Generated {
    /// The errors and warnings.
    pub report: Report,
    /// Each file's name and content, with the makefile last. There are none after an error.
    pub files: Vec<(String, Vec<u8>)>,
}

/// Translates `file`. `words` are for the preprocessor, and the makefile falls back on `ng_dir`.
pub fn stubs(
    file: &Path,
    preprocessor: Preprocessor,
    words: Vec<OsString>,
    ng_dir: &Path,
) -> Generated {
    let options = Build {
        preprocessor,
        preprocessor_words: words,
        ..Build::default()
    };
    let cc = compiler("CC", "cc");
    let mut includes: Vec<String> = (options.preprocessor_words.iter())
        .map(|word| word.to_string_lossy().into_owned())
        .filter(|word| word.starts_with("-I"))
        .collect();
    if let Some(home) = file.parent().filter(|home| *home != Path::new("")) {
        includes.push(format!("-iquote{}", home.display()));
    }
    let (report, files) = after_checks(&options, file, &cc, |mut program, analysis| {
        if let Some((_, code)) = program.methods().find(|it| it.0.command.is_some()) {
            let failure = Failure::new(code.span, "Ninf-G's makefiles cannot build `Runs`");
            return Err(failure.help("use `ninf build`"));
        }
        let probe = Probe::new(&program, &cc, &includes)?;
        let entries = std::mem::take(&mut program.interface.entries);
        let codes = std::mem::take(&mut program.code);
        let (mut files, mut stubs) = (Vec::new(), Vec::new());
        for (entry, code) in entries.into_iter().zip(codes) {
            let name = format!("_stub_{}", entry.name);
            if name.len() > 240 {
                let place = Place::Text(code.span);
                (analysis.diagnostics).error(place, "this name is too long for a file's name");
            }
            (program.interface.entries, program.code) = (vec![entry], vec![code]);
            let file = format!("{name}.c");
            let text = stub(&program, &analysis.source, Path::new(&file), &probe)?;
            files.push((file, text));
            stubs.push(Stub::of(name, &program));
        }
        let text = makefile::write(&program, &stubs, &includes, ng_dir);
        files.push((format!("{}.mak", program.module), text.into_bytes()));
        Ok(files)
    });
    let files = files.filter(|_| report.errors() == 0).unwrap_or_default();
    Generated { report, files }
}

/// The whole program for the one entry of `program`.
fn stub(
    program: &Program,
    source: &Source,
    path: &Path,
    probe: &Probe,
) -> Result<Vec<u8>, Failure> {
    let (mut text, mut characters) = (Vec::new(), Characters::new());
    for unit in emit_c::units(program, source, SYMBOL, Path::new(""), false) {
        let bind = |routine: &Routine| {
            let Some(call) = routine.call() else {
                return Ok(None);
            };
            let site = Site {
                method: routine.method,
                code: routine.code,
                call,
                is_declared: probe.is_declared(&unit, call),
            };
            (site.bind(&Definition::NinfG).map(Some))
                .map_err(|it| Failure::of_mismatch(call.span, it, false))
        };
        let bindings: Vec<_> = unit.routines.iter().map(bind).collect::<Result<_, _>>()?;
        for (routine, binding) in unit.routines.iter().zip(&bindings) {
            characters.extend(binding.iter().flat_map(|it| routine.characters(it)));
        }
        text = renumber(&unit.text(&bindings), &unit.path, path);
    }
    // The table shares this file with the user's names, and with the methods that it declares.
    for name in ["methods", "mpi"] {
        text.extend(format!("#undef {name}\n#define {name} ninf_glue_table_of_{name}\n").bytes());
    }
    let table = emit_c::table(
        program,
        source,
        (SYMBOL, path),
        &Default::default(),
        &characters,
    );
    let declaration = format!("void {SYMBOL}_");
    let lines = table.split_inclusive(|&byte| byte == b'\n').skip(1);
    text.extend(
        lines
            .filter(|line| !line.starts_with(declaration.as_bytes()))
            .flatten(),
    );
    text.extend(main_function(SYMBOL).bytes());
    Ok(text)
}

/// Points the `#line` directives that name `old` at the same lines of this text, saved as `new`.
fn renumber(text: &[u8], old: &Path, new: &Path) -> Vec<u8> {
    let ending = format!(" \"{}\"\n", old.display());
    let mut out = Vec::with_capacity(text.len());
    for (line, next) in text.split_inclusive(|&byte| byte == b'\n').zip(2..) {
        if line.starts_with(b"#line ") && line.ends_with(ending.as_bytes()) {
            out.extend(format!("#line {next} \"{}\"\n", new.display()).bytes());
        } else {
            out.extend_from_slice(line);
        }
    }
    out
}

/// Asks the C compiler whether the user's headers declare a routine. If so, theirs is right.
struct Probe {
    command: Vec<OsString>,
    headers: TemporaryHeaders,
}

impl Probe {
    fn new(program: &Program, cc: &[OsString], includes: &[String]) -> Result<Self, Failure> {
        let headers = TemporaryHeaders::new()?;
        let options = program.compile_options.iter();
        let options = options.flat_map(|text| shlex::split(&text.value).unwrap_or_default());
        let options = options.filter(|word| {
            word.len() > 2 && ["-I", "-D"].iter().any(|flag| word.starts_with(flag))
        });
        let mut command = cc.to_vec();
        command.extend(["-fsyntax-only", "-w", "-I."].map(OsString::from));
        command.extend(includes.iter().cloned().chain(options).map(OsString::from));
        if program.mpi_entry().is_some() {
            command.extend(crate::toolchain::mpi_header_flags());
        }
        Ok(Self { command, headers })
    }

    fn is_declared(&self, unit: &Unit, call: &Call) -> bool {
        let callee = call.formatted.as_ref().unwrap_or(&call.name);
        let is_fortran = |call: &Call| call.language == Language::Fortran;
        // Ninf-G declared no Fortran routines, so files do it themselves.
        if (is_fortran(call) && unit.mentions(callee)) || self.compiles(unit, Some(callee)) {
            return true;
        }
        // A header may be out of reach until make runs. Then declare only what Ninf-G would have.
        let last = unit.routines.iter().filter_map(Routine::call).next_back();
        (is_fortran(call) || last.is_some_and(is_fortran)) && !self.compiles(unit, None)
    }

    fn compiles(&self, unit: &Unit, callee: Option<&str>) -> bool {
        let (file, text) = (self.headers.path().join("probe.c"), unit.probe(callee));
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        command.args(if unit.is_cpp() { &["-xc++"] } else { OLD_C });
        write_if_changed(&file, &text).is_ok()
            && (command.arg(file).stdin(Stdio::null()).output())
                .is_ok_and(|output| output.status.success())
    }
}
