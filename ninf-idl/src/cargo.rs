//! The entry point for build scripts: all that is particular to Cargo.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};
use std::{env, fs, io, process};

use crate::Build;
use crate::builder::Analysis;
use crate::diagnostics::{Diagnostics, Report};
use crate::emit_rust::{self, Server};
use crate::headers::write_if_changed;
use crate::preprocess::Source;
use crate::program::Program;
use crate::toolchain::{self, Failure, Link, Tool, Toolchain};

/// The other variables by which `cc` chooses a compiler and its flags.
const CC_SETTINGS: [&str; 4] = [
    "CRATE_CC_NO_DEFAULTS",
    "CC_SHELL_ESCAPED_FLAGS",
    "CC_KNOWN_WRAPPER_CUSTOM",
    "CROSS_COMPILE",
];

pub(crate) fn compile(file: &Path, options: &Build) {
    let Some(out) = env::var_os("OUT_DIR") else {
        fail("error: ninf_idl::compile belongs in build.rs, where Cargo sets OUT_DIR");
    };
    let tools = tools(cc::Build::new()).unwrap_or_else(|error| fail(format!("error: {error}")));
    // The whole command, since `CFLAGS` may hold `-I` and `-D`.
    let cc = [&tools.c.command[..], &tools.c.flags[..]].concat();
    let cc: Vec<_> = cc
        .into_iter()
        .filter(|word| !word.as_encoded_bytes().starts_with(b"-g"))
        .collect();
    let Analysis {
        source,
        mut diagnostics,
        program,
    } = options.analyze(file, &cc);
    let mut cargo = Instructions::default();
    for path in source.paths().filter(|path| path.is_file()) {
        cargo.add("rerun-if-changed", path.display());
    }
    cargo.watch_tool(&["CC", "CFLAGS", "CPPFLAGS"]);
    cargo.watch(CC_SETTINGS);

    let out = Path::new(&out).join("ninf");
    if let Some(program) = program
        && let Err(failure) = generate(
            &program,
            &source,
            options,
            &tools,
            &out,
            &mut cargo,
            &mut diagnostics,
        )
    {
        eprint!("{}", failure.output);
        failure.report(true, &mut diagnostics);
    }
    let report = Report::new(&source, &diagnostics, None);
    if report.errors() > 0 {
        fail(report.to_string().trim_end());
    }
    cargo.warn(&report.to_string());
    cargo.print();
}

fn generate(
    program: &Program,
    source: &Source,
    options: &Build,
    tools: &Toolchain,
    out: &Path,
    cargo: &mut Instructions,
    diagnostics: &mut Diagnostics,
) -> Result<(), Failure> {
    let file = source.path(0);
    let stem = claim(file.file_stem(), file)?;
    // `include_idl!` takes the file's name with or without its extension.
    let whole_name = file
        .extension()
        .map(|_| claim(file.file_name(), file))
        .transpose()?;
    let symbol = symbol(program, &stem);
    let mut server = None;
    if !options.client_only {
        let folder = out.join(format!("{stem}.build"));
        let compiled = toolchain::compile(program, source, options, tools, &symbol, &folder)?;
        let (present, absent): (Vec<_>, Vec<_>) =
            compiled.inputs.iter().partition(|path| path.exists());
        for path in present
            .into_iter()
            .chain([&watch_absent(&folder, &absent)?])
        {
            cargo.add("rerun-if-changed", path.display());
        }
        cargo.watch(compiled.variables.iter().map(String::as_str));
        cargo.watch_tool(&["AR", "ARFLAGS"]);
        if compiled.links.contains(&Link::Library("stdc++".to_owned())) {
            cargo.watch_tool(&["CXX", "CXXFLAGS"]);
        }
        cargo.warn(&compiled.warnings);
        for doubt in compiled.doubts {
            doubt.report(false, diagnostics);
        }

        let mut archive = cc::Build::new();
        archive
            .cargo_metadata(false)
            .out_dir(&folder)
            .object(&compiled.object);
        archive
            .try_compile(&symbol)
            .map_err(|error| Failure::new(None, error.to_string()))?;
        cargo.add("rustc-link-search", format!("native={}", folder.display()));
        for link in &compiled.links {
            match link {
                Link::Folder(folder) => {
                    cargo.add("rustc-link-search", format!("native={}", folder.display()))
                }
                Link::Flag(flag) => cargo.add("rustc-link-arg", flag),
                // The stubs name these, so they reach whichever of the package's targets includes them.
                Link::Library(_) | Link::File(_) => {}
            }
        }
        server = Some(Server {
            symbol: &symbol,
            links: compiled.links,
            characters: compiled.characters,
        });
    }
    let stubs = emit_rust::module(program, server.as_ref());
    for name in [stem].into_iter().chain(whole_name) {
        write_if_changed(&out.join(format!("{name}.rs")), stubs.as_bytes())?;
    }
    Ok(())
}

/// A folder that Cargo finds changed once any of these files exists.
///
/// Given a missing file, Cargo would rebuild every time. In a folder it skips links that lead nowhere.
fn watch_absent(build: &Path, files: &[&PathBuf]) -> io::Result<PathBuf> {
    let folder = build.join("absent");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder)?;
    for (number, file) in files.iter().enumerate() {
        std::os::unix::fs::symlink(file, folder.join(number.to_string()))?;
    }
    fs::File::open(&folder)?.set_modified(UNIX_EPOCH + Duration::from_secs(1))?;
    Ok(folder)
}

/// The folders and libraries that `RUSTFLAGS` adds to the final link.
fn link_flags() -> Vec<OsString> {
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let joined = flags.replace("-L\x1f", "-L").replace("-l\x1f", "-l");
    let words = joined
        .split('\x1f')
        .map(|word| word.split_once("link-arg=").map_or(word, |it| it.1));
    let flag = |word: &str| {
        let (option, value) = word
            .split_at_checked(2)
            .filter(|it| ["-L", "-l"].contains(&it.0))?;
        // rustc allows a kind first, as in `-L native=lib`.
        Some(format!("{option}{}", value.split_once('=').map_or(value, |it| it.1)).into())
    };
    words.filter_map(flag).collect()
}

/// The compilers that `cc` chooses for the target, and the Fortran compiler in `FC`.
pub(crate) fn tools(mut build: cc::Build) -> Result<Toolchain, cc::Error> {
    // Its metadata is dozens of lines, which Cargo would print ahead of any error.
    build.pic(true).warnings(false).cargo_metadata(false);
    let tool = |build: &cc::Build, is_cpp: bool| {
        let tool = build.try_get_compiler()?;
        let command = tool.to_command();
        let words = [command.get_program()]
            .into_iter()
            .chain(command.get_args());
        let mut command: Vec<OsString> = words.map(OsString::from).collect();
        let mut flags = command.split_off(command.len().saturating_sub(tool.args().len()).max(1));
        // `warnings(false)` is the way to do without `-Wall`, but the default warnings are wanted.
        flags
            .iter()
            .position(|flag| flag == "-w")
            .map(|at| flags.remove(at));
        // GCC's "unique" symbols, such as the statics of inline functions, cannot be made local.
        flags.extend(
            (is_cpp && tool.is_like_gnu() && !tool.is_like_clang())
                .then(|| "-fno-gnu-unique".into()),
        );
        Ok::<_, cc::Error>(Tool {
            command,
            flags,
            is_cpp,
        })
    };
    let words = |text: &str| {
        text.split_whitespace()
            .map(OsString::from)
            .collect::<Vec<_>>()
    };
    let fc = env::var("FC").ok().filter(|fc| !fc.trim().is_empty());
    let optimize = if env::var("OPT_LEVEL").is_ok_and(|level| level != "0") {
        "-O2"
    } else {
        "-O0"
    };
    let flags = format!(
        "-fPIC {optimize} {}",
        env::var("FFLAGS").unwrap_or_default()
    );
    Ok(Toolchain {
        c: tool(&build, false)?,
        cpp: tool(build.cpp(true).cargo_warnings(false), true)?,
        fortran: Tool::new(words(fc.as_deref().unwrap_or("gfortran")), words(&flags)),
        link_flags: link_flags(),
    })
}

/// A name for the file's output, which must be its alone.
fn claim(name: Option<&OsStr>, file: &Path) -> Result<String, Failure> {
    static CLAIMED: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let name = name.unwrap_or_default().to_string_lossy().into_owned();
    match CLAIMED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(name.clone(), file.to_owned())
    {
        None => Ok(name),
        Some(other) => Err(Failure::new(
            None,
            format!(
                "`include_idl!(\"{name}\")` already stands for {}",
                other.display()
            ),
        )
        .help("rename one of the files")),
    }
}

/// A name that no other file of any package has, and that is the same on every machine.
fn symbol(program: &Program, stem: &str) -> String {
    let mut hasher = DefaultHasher::new();
    let package = ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(env::var_os);
    (package, stem, program.interface.to_description()).hash(&mut hasher);
    format!(
        "ninf_module_{}_{:016x}",
        program.module.replace('$', "_"),
        hasher.finish()
    )
}

/// What Cargo is to be told. It is held back until the file has compiled, since Cargo shows a failed
/// script's output ahead of the error, and runs that script again in any case.
#[derive(Default)]
struct Instructions(Vec<String>);

impl Instructions {
    /// A line break in the value would start another instruction.
    fn add(&mut self, key: &str, value: impl Display) {
        let value = value.to_string().replace(['\n', '\r'], " ");
        self.0.push(format!("cargo::{key}={value}"));
    }

    fn warn(&mut self, text: &str) {
        for line in text.lines().filter(|line| !line.is_empty()) {
            self.add("warning", line.strip_prefix("warning: ").unwrap_or(line));
        }
    }

    fn watch(&mut self, variables: impl IntoIterator<Item = impl Display>) {
        for name in variables {
            self.add("rerun-if-env-changed", name);
        }
    }

    /// Variables in each of the spellings that `cc` reads.
    fn watch_tool(&mut self, variables: &[&str]) {
        let [target, host] = ["TARGET", "HOST"].map(|name| env::var(name).unwrap_or_default());
        let kind = if target == host { "HOST" } else { "TARGET" };
        for &name in variables {
            self.watch([
                format!("{name}_{target}"),
                format!("{name}_{}", target.replace(['-', '.'], "_")),
                format!("{kind}_{name}"),
                name.to_owned(),
            ]);
        }
    }

    fn print(self) {
        // A script may compile many files, with the same tools.
        static WATCHED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
        for line in self.0 {
            if !line.starts_with("cargo::rerun-if") || watched.insert(line.clone()) {
                println!("{line}");
            }
        }
    }
}

fn fail(message: impl Display) -> ! {
    eprintln!("{message}");
    process::exit(1)
}
