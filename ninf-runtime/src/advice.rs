//! Advice that depends on the language in which the client is written.

use std::sync::OnceLock;

/// A process prints this when the `setup` of `#[ninf_runtime::main]` returns an error.
pub(crate) const SETUP_FAILED: &str = "ninf: the program's `setup` function has failed";

static LANGUAGE: OnceLock<Language> = OnceLock::new();

/// What the user of this process writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Language {
    Rust,
    /// Also C++ and Fortran, which use the same API.
    C,
    Python,
    Shell,
}

/// Words all later advice for `language`. Only the first call counts, and without one it is Rust.
pub fn set_language(language: Language) {
    let _ = LANGUAGE.set(language);
}

pub(crate) fn language() -> Language {
    LANGUAGE.get().copied().unwrap_or(Language::Rust)
}

/// For a program that ran, and did not act as a worker.
pub(crate) fn not_a_server() -> String {
    let rebuild = match language() {
        Language::Python => "give its IDL file to `ninf.load`, or to `ninf build`",
        _ => "build it again with `ninf build`, or with `ng_gen` and make",
    };
    let old = format!("a server that was not rebuilt for this Ninf does this, so {rebuild}");
    match language() {
        Language::Rust => format!(
            "a Rust program needs `#[ninf_runtime::main]`, or must call `ninf_runtime::init()` or \
             `serve()` before anything that can fail or wait; also, {old}"
        ),
        _ => old,
    }
}

/// For a worker that serves nothing of the module that was asked for.
pub(crate) fn other_program() -> &'static str {
    match language() {
        Language::Rust => {
            "If the entry is in a Rust library, name that in the worker's program \
             (`use mylib as _;`). A client-only build needs `Site::with_program`"
        }
        Language::C => {
            "This is another module's server, or one that was not rebuilt; build the entry's own, \
             and check the path in the configuration or in `grpc_set_program`"
        }
        Language::Python | Language::Shell => {
            "This is another module's server, or one that was not rebuilt; build the entry's own, \
             and check the site's `executable`"
        }
    }
}

/// For a call whose timeout ran out before it had a worker.
pub(crate) fn execution_limit() -> &'static str {
    match language() {
        Language::Rust => "; to limit only the time that it runs, use `Timeouts::execution`",
        Language::Python => {
            "; to limit only the time that it runs, use `ninf.Timeouts(execution=...)`"
        }
        Language::C | Language::Shell => {
            "; to limit only the time that it runs, use the site's `execution_timeout`"
        }
    }
}

/// Completes the words of an invoke server, which does not know its client's language.
pub(crate) fn complete(text: &str) -> String {
    let cause = ninf_invoke::NOT_A_SERVER;
    text.replace(cause, &format!("{cause}; {}", not_a_server()))
}

/// An invoke server's error, with advice that suits this client.
pub(crate) fn explain(error: ninf_invoke::Error) -> String {
    let error = match language() {
        Language::Rust => error,
        _ => error.with_built_in_hint(
            "the invoke server is the `ninf` command, so check that the one in use is from the \
             same release as this client; C looks in `$NG_DIR/bin` and then on the `PATH`",
        ),
    };
    complete(&error.to_string())
}

/// How a sweep is handed to an agent.
pub(crate) fn detaching() -> &'static str {
    match language() {
        Language::Shell => "add `--detach`",
        Language::C => "use `grpc_call_detached`, or `ninf map --detach`",
        Language::Rust | Language::Python => "use the map's `detach()`, or `ninf map --detach`",
    }
}
