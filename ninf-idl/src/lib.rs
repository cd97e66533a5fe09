//! The compiler for Ninf's interface description language, which is Ninf-G's.
//!
//! One line of `build.rs` turns an IDL file into Rust stubs and compiled routines:
//!
//! ```no_run
//! ninf_idl::compile("linalg.idl");
//! ```
//!
//! The program then includes them with `ninf_runtime::include_idl!("linalg")`. [`Build`] has the
//! options, and can also check a file without building it.

// The passes are `preprocess`, `parse` and `check`, which give a `program`; `builder` runs them.
// `toolchain` then compiles the sources and reads their `declarations`, `binding` compares each
// call with those, and `emit_c`, `emit_fortran` and `emit_rust` print the glue. `cargo` and
// `standalone` are the ways in.
mod binding;
mod builder;
mod c_text;
mod cargo;
mod check;
mod declarations;
mod diagnostics;
mod emit_c;
mod emit_fortran;
mod emit_idl;
mod emit_rust;
#[cfg(fuzzing)]
pub mod fuzzing;
mod headers;
mod limits;
mod parse;
mod preprocess;
mod program;
pub mod standalone;
mod toolchain;

pub use builder::{Build, Dialect};
pub use diagnostics::Report;

/// Compiles an IDL file from a build script, for `ninf_runtime::include_idl!`, which takes the
/// file's name with or without its extension.
///
/// The path starts at the package's folder. Warnings become Cargo's warnings. On errors, this
/// prints them and ends the build script with status 1.
pub fn compile(file: impl AsRef<std::path::Path>) {
    Build::new().compile(file);
}
