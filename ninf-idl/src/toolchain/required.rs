//! `Required` files: built from the source beside the IDL file, or taken as they are.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::objects::{Id, Input, Origin, file_name};
use super::search::values_of;
use super::{Compilation, Failure, OLD_C, Tool};
use crate::diagnostics::{Span, Spanned};
use crate::program::Program;

const C: [&str; 3] = ["c", "s", "S"];
const CPP: [&str; 4] = ["cc", "cpp", "cxx", "C"];
const FORTRAN: [&str; 11] = [
    "f", "F", "for", "f90", "F90", "f95", "F95", "f03", "F03", "f08", "F08",
];
const CUDA: &str = "cu";

fn extensions() -> impl Iterator<Item = &'static str> {
    (C.into_iter().chain(CPP).chain(FORTRAN)).chain([CUDA])
}

pub(crate) fn is_fortran(file: &Path) -> bool {
    FORTRAN.contains(&extension(file))
}

fn extension(file: &Path) -> &str {
    file.extension().and_then(OsStr::to_str).unwrap_or_default()
}

/// Whether its name is that of a source in C, C++, CUDA or Fortran.
pub(crate) fn is_source(file: &Path) -> bool {
    extensions().any(|known| known == extension(file))
}

/// The files that `file` may be built from, in order. The last is the file itself.
pub(crate) fn candidates(file: &Path) -> impl Iterator<Item = PathBuf> {
    let sources = extensions().filter(|_| extension(file) == "o");
    sources
        .map(|it| file.with_extension(it))
        .chain([file.to_owned()])
}

fn missing(home: &Path, name: &str, span: Span) -> Failure {
    let message = format!("`{name}` does not exist, and has no source file");
    if name.contains(',') {
        return Failure::new(span, message).help("separate the files with spaces, not commas");
    }
    let file = home.join(name);
    let stem = file.file_stem().unwrap_or_default().display();
    let folder = file
        .parent()
        .filter(|folder| *folder != Path::new(""))
        .unwrap_or(Path::new("."));
    let sources = match extension(&file) {
        "o" => format!("`{stem}.c`, `{stem}.cpp`, `{stem}.f`, `{stem}.f90` or "),
        _ => String::new(),
    };
    Failure::new(span, message).help(format!(
        "put {sources}the file itself in {}",
        folder.display()
    ))
}

/// The `Required` files that a build would not find, each once. `home` is the IDL file's folder.
pub(crate) fn missing_files(program: &Program, home: &Path) -> Vec<Failure> {
    let mut seen = std::collections::HashSet::new();
    let names = program.code.iter().flat_map(|code| &code.required);
    names
        // What these stand for is known only in the build's environment.
        .filter(|name| {
            !name.value.contains(['$', '`', '\'', '"', '\\']) && seen.insert(&name.value)
        })
        .filter(|name| !candidates(&home.join(&name.value)).any(|file| file.is_file()))
        .map(|name| missing(home, &name.value, name.span))
        .chain(missing_brought(program))
        .collect()
}

/// The programs and files of `Runs` entries that are not there.
pub(super) fn missing_brought(program: &Program) -> impl Iterator<Item = Failure> {
    let missing = program.brought().filter(|it| !it.0.exists());
    missing.map(|(path, span, _)| {
        Failure::new(span, format!("there is no {}", path.display())).help(
            "paths start at the IDL file's folder; a program of the site's needs its bare name, \
             or a path that starts with `/`",
        )
    })
}

impl Compilation<'_> {
    /// The Fortran sources among `names`.
    pub(super) fn fortran_sources<'n>(
        &mut self,
        names: impl IntoIterator<Item = &'n Spanned<String>>,
    ) -> Result<Vec<PathBuf>, Failure> {
        let mut sources = Vec::new();
        for names in names {
            for name in self.words(names)? {
                let source = self
                    .find_required(&name)
                    .filter(|it| is_fortran(it) && !sources.contains(it));
                sources.extend(source);
            }
        }
        Ok(sources)
    }

    /// The file that a name in `Required` stands for. Any spelling of its folder gives one path.
    fn find_required(&mut self, name: &str) -> Option<PathBuf> {
        let file = self.find(candidates(Path::new(name)))?;
        Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?))
    }

    /// The objects and archives that `names` stands for; a make variable may hold several.
    /// Fortran modules are looked for in `providers`.
    pub(super) fn required(
        &mut self,
        names: &Spanned<String>,
        providers: &[PathBuf],
    ) -> Result<Vec<Input>, Failure> {
        let mut inputs = Vec::new();
        for name in self.words(names)? {
            match self.find_required(&name) {
                Some(source) if is_fortran(&source) => {
                    let ids = self.build_fortran(&source, providers, names.span)?;
                    inputs.extend(ids.into_iter().map(Input::Object));
                }
                Some(source) if is_source(&source) => {
                    inputs.push(Input::Object(self.build(&source, names.span)?))
                }
                Some(file) => inputs.extend(self.prebuilt(file, names.span)?),
                None => return Err(missing(&self.home, &name, names.span)),
            }
        }
        Ok(inputs)
    }

    fn build(&mut self, source: &Path, span: Span) -> Result<Id, Failure> {
        let real = source.canonicalize()?;
        if let Some(&id) = self.built.get(&real) {
            return Ok(id);
        }
        let object = self.out.join(format!("required-{}.o", self.built.len()));
        match extension(source) {
            "s" => {
                let mut command = self.start(&self.tools.c);
                self.run(
                    command.arg("-c").arg(source).arg("-o").arg(&object),
                    Some(span),
                )?;
            }
            CUDA => self.compile_cuda(source, &object, span)?,
            extension if CPP.contains(&extension) => {
                let tool = self.cpp();
                self.compile_c(&tool, source, object.clone(), Some(span))?;
            }
            _ => {
                let mut tool = self.tools.c.clone();
                tool.flags.splice(..0, OLD_C.map(OsString::from));
                self.compile_c(&tool, source, object.clone(), Some(span))?;
            }
        }
        let origin = if extension(source).eq_ignore_ascii_case("s") {
            Origin::Other
        } else {
            Origin::C
        };
        let id = self.objects.add(object, file_name(source), origin)?;
        self.built.insert(real, id);
        Ok(id)
    }

    fn compile_cuda(&mut self, source: &Path, object: &Path, span: Span) -> Result<(), Failure> {
        let mut words = |name, default: &str| {
            let text = self.variable(name).filter(|it| !it.trim().is_empty());
            let words = shlex::split(text.as_deref().unwrap_or(default)).unwrap_or_default();
            Vec::from_iter(words.into_iter().map(OsString::from))
        };
        let mut command = words("NVCC", "nvcc");
        command.extend(command.is_empty().then(|| "nvcc".into()));
        let mut nvcc = Tool::new(
            command,
            [vec!["-O2".into()], words("NVCCFLAGS", "")].concat(),
        );
        let cpp = self.cpp();
        self.link_libraries_of(&nvcc, "--dryrun");
        nvcc.flags
            .extend(["-I".into(), self.out.join("include").into()]);
        for option in ["-I", "-D"] {
            nvcc.flags.extend(
                values_of(option, &self.include)
                    .into_iter()
                    .flat_map(|it| [option.into(), it.to_owned()]),
            );
        }
        let (mut command, rule) = (self.start(&nvcc), object.with_extension("d"));
        command
            .args([
                "-g",
                "-Xcompiler",
                "-fPIC,-fno-gnu-unique",
                "-MD",
                "-MT",
                "object",
                "-MF",
            ])
            .arg(&rule);
        self.run(
            command.arg("-c").arg(source).arg("-o").arg(object),
            Some(span),
        )?;
        Ok(self.note_rule(&cpp, &rule)?)
    }
}
