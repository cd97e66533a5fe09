//! What differs between Fortran compilers: their flags, their libraries, and how to ask for declarations.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::objects::{Id, Input, Origin};
use super::search::values_of;
use super::{Compilation, Failure, Link, Tool};
use crate::declarations::fortran::{Declarations, FType};
use crate::declarations::gfortran::DefaultKinds;
use crate::declarations::{dwarf, flang, gfortran, gfortran_module};
use crate::diagnostics::Span;
use crate::emit_fortran;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Gnu,
    Flang,
    /// ifx and ifort.
    Intel,
    Nvidia,
}

impl Family {
    fn of(version: &str) -> Self {
        let has = |marks: &[&str]| marks.iter().any(|mark| version.contains(mark));
        match () {
            () if has(&["(IFX)", "(IFORT)"]) => Self::Intel,
            () if has(&["nvfortran", "pgfortran"]) => Self::Nvidia,
            () if has(&["flang"]) => Self::Flang,
            () => Self::Gnu,
        }
    }

    /// The option whose value is the folder for the module files that a compilation writes.
    fn module_option(self) -> &'static str {
        match self {
            Self::Gnu => "-J",
            Self::Flang => "-module-dir",
            Self::Intel | Self::Nvidia => "-module",
        }
    }

    /// The flags for code of ours, which undo what the user's may say of form and standard.
    fn own_code(self) -> &'static [&'static str] {
        match self {
            Self::Gnu => &[
                "-ffree-form",
                "-ffree-line-length-none",
                "-std=gnu",
                "-w",
                "-g0",
            ],
            Self::Flang => &["-ffree-form", "-w"],
            Self::Intel => &["-free", "-w"],
            Self::Nvidia => &["-Mfree", "-w"],
        }
    }
}

/// The flags of ifx and nvfortran that change declarations, as gfortran has them.
fn as_gnu_flags(flags: &[OsString]) -> Vec<OsString> {
    let words: Vec<_> = flags.iter().map(|flag| flag.to_string_lossy()).collect();
    let text = format!(" {} ", words.join(" "));
    let table: [(&[&str], &[&str]); 6] = [
        (
            &["-r8", "-Mr8", "-real-size 64", "-autodouble"],
            &["-fdefault-real-8", "-fdefault-double-8"],
        ),
        (
            &["-i8", "-Mi8", "-integer-size 64"],
            &["-fdefault-integer-8"],
        ),
        (
            &["-132", "-extend-source", "-Mextend"],
            &["-ffixed-line-length-132"],
        ),
        (&["-free", "-Mfree"], &["-ffree-form"]),
        (&["-fixed", "-Mfixed"], &["-ffixed-form"]),
        (&["-fpp", "-Mpreprocess"], &["-cpp"]),
    ];
    let given = table
        .iter()
        .filter(|(theirs, _)| theirs.iter().any(|it| text.contains(&format!(" {it} "))));
    let mut gnu: Vec<OsString> = given
        .flat_map(|(_, ours)| ours.iter().map(OsString::from))
        .collect();
    gnu.extend(["-std=legacy", "-fdec", "-ffree-line-length-none"].map(OsString::from));
    for option in ["-I", "-D"] {
        gnu.extend(
            values_of(option, flags)
                .into_iter()
                .flat_map(|value| [option.into(), value.to_owned()]),
        );
    }
    gnu
}

impl Compilation<'_> {
    /// `None` if there is no Fortran compiler.
    pub(super) fn family(&mut self) -> Option<Family> {
        let fortran = &self.tools.fortran;
        if self.family.is_none() {
            self.result
                .variables
                .extend(["FC", "FFLAGS"].map(str::to_owned));
            self.note_program(&fortran.command[0]);
            let bare = Tool {
                flags: Vec::new(),
                ..fortran.clone()
            };
            let output = self.start(&bare).arg("--version").output().ok()?;
            self.family = Some(Family::of(&String::from_utf8_lossy(&output.stdout)));
        }
        self.family
    }

    /// The compiler, set to read modules from the folders `search` and to write them to `folder`.
    pub(super) fn fortran_tool(&mut self, search: &[PathBuf], folder: &Path) -> Tool {
        let family = self.family().unwrap_or(Family::Gnu);
        let mut tool = self.tools.fortran.clone();
        tool.flags
            .splice(..0, search.iter().flat_map(|it| ["-I".into(), it.into()]));
        tool.flags
            .extend([family.module_option().into(), folder.into(), "-g".into()]);
        if family == Family::Gnu {
            // The worker prints a backtrace of its own, so gfortran's is for those who ask for it.
            tool.flags.insert(0, "-fno-backtrace".into());
            tool.flags
                .extend(["-fno-lto", "-gz=none"].map(OsString::from));
        }
        // Fortran compilers know neither `-isystem` nor `-iquote`.
        tool.flags.extend(["-I".into(), ".".into()]);
        for option in ["-I", "-D"] {
            let joined = values_of(option, &self.include)
                .into_iter()
                .map(|value| OsString::from_iter([option.as_ref(), value]));
            tool.flags.extend(joined);
        }
        tool
    }

    /// Compiles Fortran of our own in the folder `name`, with the user's flags.
    pub(super) fn compile_own(
        &mut self,
        name: &str,
        text: &str,
        search: &[PathBuf],
        span: Option<Span>,
    ) -> Result<PathBuf, Failure> {
        let folder = self.out.join(super::fortran::FOLDER).join(name);
        let (source, object) = (folder.join("ninf.f90"), folder.join("ninf.o"));
        fs::create_dir_all(&folder)?;
        fs::write(&source, text)?;
        let tool = self.fortran_tool(search, &folder);
        let mut command = self.start(&tool);
        let family = self.family.unwrap_or(Family::Gnu);
        command.args(family.own_code());
        // gfortran puts the file's name into the code, and the folder's would make each build differ.
        match family {
            Family::Gnu => {
                (command.args(["-x", "f95", "/dev/stdin"])).stdin(fs::File::open(source)?)
            }
            _ => command.arg(source),
        };
        self.link_fortran_runtime();
        self.run(command.arg("-c").arg("-o").arg(&object), span)?;
        Ok(object)
    }

    /// The objects that stand in for a main program's start and end, if the module has a use for them.
    pub(super) fn fortran_main(&mut self) -> Result<Vec<Input>, Failure> {
        let has_flags = self
            .variable("FFLAGS")
            .is_some_and(|flags| !flags.trim().is_empty());
        if (self.fortran.is_empty() && !has_flags)
            || self.family().is_none()
            || !self.link_fortran_runtime()
        {
            return Ok(Vec::new());
        }
        let main = self.compile_own("main", emit_fortran::MAIN_PROGRAM, &[], None)?;
        let name = match self.family {
            Some(Family::Intel) => "MAIN__",
            Some(Family::Nvidia) => "MAIN_",
            _ => "main",
        };
        let names = [(name.to_owned(), "ninf_glue_shared_main".to_owned())];
        let main = self.rename(&main, &names, main.with_extension("renamed.o"))?;
        let close = self.compile_own("close", emit_fortran::HELPERS, &[], None)?;
        self.link(Link::library("m"));
        let mut add = |object| {
            Ok(Input::Object(self.objects.add(
                object,
                "Ninf's Fortran".to_owned(),
                Origin::Other,
            )?))
        };
        [main, close].into_iter().map(&mut add).collect()
    }

    /// The shims of the unit with this number, which may use the modules of the objects `ids`.
    pub(super) fn compile_shims(
        &mut self,
        unit: usize,
        text: &str,
        ids: &[Id],
        span: Option<Span>,
    ) -> Result<Id, Failure> {
        let number = |&id: &Id| match self.objects.all[id].origin {
            Origin::Fortran(number) => Some(number),
            _ => None,
        };
        let search = self.module_folders(&Vec::from_iter(ids.iter().filter_map(number)));
        let object = self.compile_own(&format!("shims-{unit}"), text, &search, span).map_err(|failure| Failure {
            message: "the Fortran compiler refuses this call; its messages are above".to_owned(),
            ..failure.help("the procedure must be public, its module's file in `Required` or on the `-I` path, and the arguments of its types")
        })?;
        Ok(self
            .objects
            .add(object, "Ninf's Fortran".to_owned(), Origin::Other)?)
    }

    /// Adds the libraries that the compiler would link a program with, and tells whether it has any.
    pub(super) fn link_fortran_runtime(&mut self) -> bool {
        self.use_mpi_from(super::mpi::FORTRAN);
        if self.has_fortran_runtime.is_none() {
            let dry_run = match self.family() {
                Some(Family::Intel | Family::Nvidia) => "-dryrun",
                _ => "-###",
            };
            self.has_fortran_runtime = Some(self.link_libraries_of(&self.tools.fortran, dry_run));
        }
        self.has_fortran_runtime == Some(true)
    }

    /// The declarations in `source`, which `tool` has compiled to `object`.
    pub(super) fn read_declarations(
        &mut self,
        tool: &Tool,
        source: &Path,
        object: &Path,
    ) -> Result<Declarations, Failure> {
        if self.family == Some(Family::Flang) {
            return Ok(flang::read(&self.dump(tool, source)?));
        }
        let has = |flag: &str| tool.flags.iter().any(|it| it == flag);
        let kinds = DefaultKinds {
            integer: if has("-fdefault-integer-8") { 8 } else { 4 },
            real: if has("-fdefault-real-8") { 8 } else { 4 },
        };
        let dump = match self.dump(tool, source) {
            Ok(dump) => dump,
            Err(_) => self.dump_of_copy(tool, source, object)?,
        };
        let mut declarations = gfortran::read(&dump, kinds);
        let mut args = declarations.procedures.iter().flat_map(|it| &it.args);
        if args.any(|it| matches!(it.ty, FType::Procedure(_))) {
            let functions =
                dwarf::functions(&fs::read(object)?).map_err(|why| Failure::new(None, why))?;
            (declarations.procedures.iter_mut())
                .for_each(|it| gfortran::add_interfaces(it, &functions));
            let modules = BTreeSet::from_iter(
                declarations
                    .procedures
                    .iter()
                    .filter_map(|it| it.module.clone()),
            );
            // A submodule writes no module file, and then the interfaces stay as they are.
            for file in modules
                .iter()
                .map(|it| object.with_file_name(format!("{it}.mod")))
                .filter(|it| it.is_file())
            {
                let text = self
                    .output(Command::new("gzip").arg("-dc").arg(file), None)?
                    .stdout;
                gfortran_module::add_intents(
                    &String::from_utf8_lossy(&text),
                    declarations.procedures.iter_mut(),
                );
            }
        }
        Ok(declarations)
    }

    /// gfortran crashes when it prints an `END IF` that has a label, so it is given a copy without such.
    fn dump_of_copy(
        &mut self,
        tool: &Tool,
        source: &Path,
        object: &Path,
    ) -> Result<String, Failure> {
        let copy = object
            .with_file_name("copy")
            .with_extension(source.extension().unwrap_or_default());
        let text = fs::read(self.home.join(source))?;
        fs::write(
            &copy,
            gfortran::without_end_labels(&String::from_utf8_lossy(&text)),
        )?;
        let mut tool = tool.clone();
        tool.flags.splice(
            ..0,
            [
                "-I".into(),
                self.home.join(source).with_file_name("").into(),
            ],
        );
        self.dump(&tool, &copy).map_err(|_| {
            Failure::new(
                None,
                format!(
                    "gfortran compiles {}, but fails to print its declarations",
                    source.display()
                ),
            )
            .help("write `Check \"no\"` to take the IDL's word, or name another compiler in `FC`")
        })
    }

    /// The compiler's table of symbols for `source`.
    pub(super) fn dump(&mut self, tool: &Tool, source: &Path) -> Result<String, Failure> {
        let mut command = self.start(tool);
        command.arg("-fsyntax-only").arg(source);
        if self.family == Some(Family::Flang) {
            // Only flang's front end has the option, so the driver is asked how it would run that.
            let printed = self.output(command.arg("-###"), None)?.stderr;
            let printed = String::from_utf8_lossy(&printed);
            let words = printed
                .lines()
                .find(|line| line.contains("\"-fc1\""))
                .and_then(shlex::split);
            let words = words.ok_or_else(|| {
                Failure::new(
                    None,
                    "this flang is not LLVM's, so its declarations cannot be read",
                )
            })?;
            let words = words.into_iter().map(|it| {
                if it == "-fsyntax-only" {
                    "-fdebug-dump-symbols".into()
                } else {
                    it.into()
                }
            });
            command = self.start(&Tool::new(words.collect(), Vec::new()));
        } else {
            command.args(["-w", "-O0", "-fdump-fortran-original"]);
        }
        Ok(String::from_utf8_lossy(&self.output(&mut command, None)?.stdout).into_owned())
    }

    /// gfortran with the flags that `tool` stands for, to read for a compiler that cannot be asked.
    pub(super) fn reader_for(&self, tool: &Tool, search: &[PathBuf], folder: &Path) -> Tool {
        let mut flags = as_gnu_flags(&tool.flags);
        flags.splice(..0, search.iter().flat_map(|it| ["-I".into(), it.into()]));
        flags.extend(["-w".into(), "-g".into(), "-J".into(), folder.into()]);
        Tool::new(vec!["gfortran".into()], flags)
    }
}
