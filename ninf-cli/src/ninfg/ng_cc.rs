//! `ng_cc`: the C compiler, with Ninf's headers and library.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use ninf_idl::standalone::{OLD_C, SYSTEM_LIBRARIES};

use crate::installation::Installation;

const USAGE: &str = "\
Usage: ng_cc [the C compiler's arguments]

Compiles and links a GridRPC client. NG_COMPILER names another compiler, and NG_LINKER another linker.

Example:
  ng_cc -o client client.c -lm";

const OTHER_LANGUAGES: [&str; 14] = [
    "cc", "cpp", "cxx", "C", "c++", "f", "F", "for", "f90", "F90", "f95", "F95", "f03", "f08",
];

pub fn run(args: &[OsString]) -> Result<ExitCode, String> {
    if args.is_empty() || args == ["--help"] {
        println!("{USAGE}");
        return Ok(ExitCode::from(u8::from(args.is_empty())));
    }
    let installation = Installation::for_ninfg()?;
    let links = !args.iter().any(|arg| {
        ["-c", "-E", "-S", "-M", "-MM"]
            .iter()
            .any(|flag| arg == flag)
    });
    let linker = if links { words("NG_LINKER")? } else { None };
    let mut line = (linker.or(words("NG_COMPILER")?)).unwrap_or_else(|| vec!["cc".into()]);
    if is_all_c(&line, args) {
        line.extend(OLD_C.iter().map(OsString::from));
    }
    line.push(flag("-I", &installation.root.join("include")));
    line.extend_from_slice(args);
    if links {
        // Static, so that the program runs wherever it is copied.
        line.extend([flag("-L", &installation.lib), "-l:libninf.a".into()]);
        line.extend(SYSTEM_LIBRARIES.map(OsString::from));
    }
    let shown = line.join(OsStr::new(" "));
    let _ = writeln!(std::io::stdout(), "{}", shown.display());
    let error = Command::new(&line[0])
        .args(&line[1..])
        // They may lead back to us.
        .env_remove("NG_COMPILER")
        .env_remove("NG_LINKER")
        .exec();
    Err(format!(
        "cannot run `{}`: {error}; install it, or name a compiler in NG_COMPILER",
        line[0].display()
    ))
}

fn words(variable: &str) -> Result<Option<Vec<OsString>>, String> {
    let words = shlex::split(&std::env::var(variable).unwrap_or_default())
        .ok_or_else(|| format!("a quotation in {variable} is never closed"))?;
    Ok((!words.is_empty()).then(|| words.into_iter().map(OsString::from).collect()))
}

/// Compilers of other languages complain of C's flags.
fn is_all_c(compiler: &[OsString], args: &[OsString]) -> bool {
    let extensions = || args.iter().filter_map(|arg| Path::new(arg).extension());
    let is_cpp = |word: &OsString| {
        let word = word.to_string_lossy();
        word.contains("++") || word.ends_with("cxx")
    };
    extensions().any(|extension| extension == "c")
        && !extensions().any(|extension| OTHER_LANGUAGES.iter().any(|other| extension == *other))
        && !compiler.iter().any(is_cpp)
        && !args.iter().any(|arg| arg == "c++" || arg == "-xc++")
}

fn flag(name: &str, path: &Path) -> OsString {
    [OsStr::new(name), path.as_os_str()].join(OsStr::new(""))
}
