//! A binding gives what the routine gives in a program of its own, or it is refused.
//!
//! `TEST_FC` names the Fortran compiler of the tests in `fortran`, `fortran_limits` and `random`. The default is gfortran.

mod c;
mod fortran;
mod fortran_limits;
mod libraries;
mod random;
mod toolchains;

use support::*;

/// A project whose m.idl has this text after its `Module`, beside one source.
fn project(idl: &str, name: &str, source: &str) -> Project {
    let project = Project::new();
    project
        .write("m.idl", format!("Module m;\n{idl}\n"))
        .write(name, source);
    project
}

/// The start of a script that uses the Fortran compiler under test.
const WITH_FC: &str = "export FC=${TEST_FC:-gfortran};";

/// What building m.idl and then `ninf call ./m ARGUMENTS` prints.
#[track_caller]
fn result(project: &Project, arguments: &str) -> String {
    let script = format!("{WITH_FC} ninf build m.idl >&2; ninf call ./m {arguments}");
    project.run(&script).trim_end().to_owned()
}

#[track_caller]
fn assert_refused(project: &Project, parts: &[&str]) {
    project.refuses(&format!("{WITH_FC} ninf build m.idl"), parts);
}
