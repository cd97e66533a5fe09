//! `ninf build`: one executable for a whole module.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use super::{SYSTEM_LIBRARIES, after_checks, compiler, is_ng_cc, main_function, words};
use crate::headers::{TemporaryHeaders, write_if_changed};
use crate::toolchain::{self, Compiled, Failure, Link, Tool, Toolchain};
use crate::{Build, Report};

const SYMBOL: &str = "ninf_module_served";
const VARIABLES: &str = "CC CXX FC CPPFLAGS CFLAGS CXXFLAGS FFLAGS LDFLAGS LIBS";

/// A server executable, and what it was built from.
pub struct Executable {
    /// Where it is.
    pub path: PathBuf,
    /// The sources, headers and libraries.
    pub inputs: BTreeSet<PathBuf>,
    /// The environment variables that chose compilers and flags, or that the IDL named.
    pub variables: BTreeSet<String>,
}

/// Builds `folder/MODULE` with the static `library`, and gives it unless there are errors.
/// What the compilers say goes to standard error.
pub fn executable(
    options: &Build,
    file: &Path,
    folder: &Path,
    library: &Path,
) -> (Report, Option<Executable>) {
    let tools = tools();
    let mut cc = [&tools.c.command[..], &tools.c.flags[..]].concat();
    cc.retain(|word| !word.as_encoded_bytes().starts_with(b"-g"));
    after_checks(options, file, &cc, |mut program, analysis| {
        for text in program.compiler.iter_mut().chain(&mut program.linker) {
            let first = text.value.split_whitespace().next().unwrap_or_default();
            if is_ng_cc(first) {
                let ours = tools.c.command[0].to_string_lossy();
                text.value = text.value.replacen(first, &ours, 1);
            }
        }
        let scratch = TemporaryHeaders::new()?;
        let out = std::path::absolute(scratch.path())?;
        let source = &analysis.source;
        let mut compiled = toolchain::compile(&program, source, options, &tools, SYMBOL, &out)?;
        eprint!("{}", compiled.warnings);
        for doubt in compiled.doubts.drain(..) {
            doubt.report(false, &mut analysis.diagnostics);
        }
        let home = std::path::absolute(file)?.with_file_name("");
        let linked = link(&tools.c, &compiled, library, &home, &out)?;
        let target = folder.join(&program.module);
        if fs::canonicalize(&target)
            .is_ok_and(|path| fs::canonicalize(file).is_ok_and(|idl| idl == path))
        {
            let message = "the executable would replace this file";
            return Err(Failure::new(None, message).help("choose another folder with `-o`"));
        }
        install(&linked, folder, &target).map_err(|error| {
            Failure::new(None, format!("cannot write {}: {error}", target.display()))
                .help("choose another folder with `-o`")
        })?;
        let (mut inputs, mut variables) = (compiled.inputs, compiled.variables);
        inputs.extend(analysis.source.paths().map(Path::to_owned));
        inputs.insert(library.to_owned());
        variables.extend(VARIABLES.split(' ').map(str::to_owned));
        Ok(Executable {
            path: target,
            inputs,
            variables,
        })
    })
}

pub(super) fn tools() -> Toolchain {
    let tool = |command: &str, default: &str, variables: &[&str]| Tool {
        command: compiler(command, default),
        flags: (["-O2", "-fPIC"].map(OsString::from).into_iter())
            .chain(variables.iter().flat_map(|name| words(name, "")))
            .collect(),
        is_cpp: command == "CXX",
    };
    let mut cpp = tool("CXX", "c++", &["CPPFLAGS", "CXXFLAGS"]);
    // GCC's "unique" symbols, such as the statics of inline functions, cannot be made local.
    if !cpp
        .command
        .iter()
        .any(|word| word.to_string_lossy().contains("clang"))
    {
        cpp.flags.push("-fno-gnu-unique".into());
    }
    Toolchain {
        c: tool("CC", "cc", &["CPPFLAGS", "CFLAGS"]),
        cpp,
        fortran: tool("FC", "gfortran", &["FFLAGS"]),
        link_flags: [words("LDFLAGS", ""), words("LIBS", "")].concat(),
    }
}

fn link(
    cc: &Tool,
    compiled: &Compiled,
    library: &Path,
    home: &Path,
    out: &Path,
) -> Result<PathBuf, Failure> {
    let (main, linked) = (out.join("main.c"), out.join("linked"));
    let declarations =
        format!("#include \"ninf_abi.h\"\nextern const struct ninf_module {SYMBOL};");
    write_if_changed(&main, (declarations + &main_function(SYMBOL)).as_bytes())?;
    let mut command = Command::new(&cc.command[0]);
    command.args(&cc.command[1..]).args(&cc.flags);
    command.args(words("LDFLAGS", "")).arg("-o").arg(&linked);
    command.arg(main).arg(&compiled.object);
    for link in &compiled.links {
        command.arg(link.to_flag());
        // The executable must find the same libraries when a client starts it.
        if let Link::Folder(folder) = link {
            command.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(folder);
        }
    }
    command.args(words("LIBS", ""));
    command.arg(library).args(SYSTEM_LIBRARIES);
    let program = cc.command[0].display();
    let output = (command.current_dir(home).stdin(Stdio::null()).output())
        .map_err(|error| Failure::new(None, format!("cannot run `{program}`: {error}")))?;
    let printed = String::from_utf8_lossy(&output.stderr);
    eprint!("{printed}");
    if !output.status.success() {
        let message = format!("`{program}` could not link the executable; its messages are above");
        let help = match printed.contains("cannot find -l") {
            true => "install that library, or give its folder in `Library`, as in `-L lib`",
            false => {
                "name each routine's file in `Required`, or its library in `Library`; \
                      for a procedure in a library's Fortran module write `module::routine`"
            }
        };
        return Err(Failure::new(None, message).help(help));
    }
    Ok(linked)
}

/// Replaces `target` in one step, since workers may be running the old one.
fn install(linked: &Path, folder: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let partial = folder.join(format!(".ninf-{}.partial", std::process::id()));
    let outcome = fs::copy(linked, &partial).and_then(|_| fs::rename(&partial, target));
    outcome.inspect_err(|_| drop(fs::remove_file(&partial)))
}
