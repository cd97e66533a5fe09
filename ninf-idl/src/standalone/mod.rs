//! Server executables for users who have no Cargo project. The `ninf` command builds with these.

mod bind;
mod executable;
mod makefile;
mod sources;
mod stubs;

use std::env;
use std::ffi::OsString;

pub use self::bind::bind;
pub use self::executable::executable;
pub use self::makefile::INTERFACE_COMMENT;
pub use self::sources::{Sources, sources};
pub use self::stubs::{Generated, stubs};
use crate::builder::Analysis;
pub use crate::builder::Preprocessor;
use crate::program::Program;
use crate::toolchain::{self, Failure};
use crate::{Build, Report};

/// The C compiler's flags that let code of Ninf-G's time compile.
pub const OLD_C: &[&str] = &toolchain::OLD_C;

/// What follows `libninf.a` in a link. Few programs need all that the library has.
pub const SYSTEM_LIBRARIES: [&str; 5] = ["-Wl,--gc-sections", "-lpthread", "-ldl", "-lrt", "-lm"];

/// The words of an environment variable, or of `default` if it has none.
fn words(variable: &str, default: &str) -> Vec<OsString> {
    let text = env::var(variable).ok().filter(|t| !t.trim().is_empty());
    let text = text.as_deref().unwrap_or(default);
    let plain = || text.split_whitespace().map(str::to_owned).collect();
    let words: Vec<String> = shlex::split(text).unwrap_or_else(plain);
    words.into_iter().map(OsString::from).collect()
}

/// A compiler's command. `ng_cc` adds only what we add anyway, and prints on standard output.
fn compiler(variable: &str, default: &str) -> Vec<OsString> {
    let mut command = words(variable, default);
    match command.first_mut() {
        Some(first) if is_ng_cc(&first.to_string_lossy()) => *first = default.into(),
        Some(_) => {}
        None => command.push(default.into()),
    }
    command
}

fn is_ng_cc(program: &str) -> bool {
    program.rsplit('/').next() == Some("ng_cc")
}

/// The `main` of a program that serves the module `symbol`.
fn main_function(symbol: &str) -> String {
    format!(
        r#"
#ifdef __cplusplus
extern "C"
#endif
int ninf_serve(const struct ninf_module *const *, size_t, int, char **);

int main(int ninf_glue_argc, char **ninf_glue_argv)
{{
    const struct ninf_module *ninf_glue_module = &{symbol};
    return ninf_serve(&ninf_glue_module, 1, ninf_glue_argc, ninf_glue_argv);
}}
"#
    )
}

fn refuse_rust(program: &Program) -> Result<(), Failure> {
    match program.methods().find(|(_, code)| code.is_rust()) {
        None => Ok(()),
        Some((_, code)) => Err(Failure::new(code.span, "this routine is written in Rust")
            .help("build the file with Cargo: call `ninf_idl::compile` in build.rs")),
    }
}

/// Checks `file`, and runs `finish` if it has no errors.
fn after_checks<T>(
    options: &Build,
    file: &std::path::Path,
    cc: &[OsString],
    finish: impl FnOnce(Program, &mut Analysis) -> Result<T, Failure>,
) -> (Report, Option<T>) {
    let mut analysis = options.analyze(file, cc);
    let interface = (analysis.program.as_ref()).map(|program| program.interface.clone());
    let outcome = analysis.program.take().and_then(|program| {
        let outcome = refuse_rust(&program).and_then(|()| finish(program, &mut analysis));
        let report = |failure: Failure| {
            eprint!("{}", failure.output);
            failure.report(true, &mut analysis.diagnostics);
        };
        outcome.map_err(report).ok()
    });
    let interface = interface.filter(|_| outcome.is_some());
    let report = Report::new(&analysis.source, &analysis.diagnostics, interface);
    (report, outcome)
}
