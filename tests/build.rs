//! Compiles the IDL files that the tests call.

use std::env;
use std::process::{Command, Stdio};

use ninf_idl::{Build, Dialect};

const CASES: &str = "../ninf-idl/tests/cases";
const CHILD: &str = "--expressions";

fn main() {
    if env::args().any(|arg| arg == CHILD) {
        return ninf_idl::compile(format!("{CASES}/expressions.idl"));
    }
    compile_expressions_quietly();
    for name in [
        "awkward_names",
        "callbacks",
        "cancel",
        "class_state",
        "every_kind",
        "files",
        "preprocessor",
        "scalars",
        "sections",
        "spellings",
        "strings",
    ] {
        ninf_idl::compile(format!("{CASES}/{name}.idl"));
    }
    for name in ["extra_types", "module_state"] {
        Build::new()
            .dialect(Dialect::OmniRpc)
            .compile(format!("{CASES}/omnirpc/{name}.idl"));
    }
    // Links to the cases, so that their `Required` sources can stand beside them.
    for name in ["calls_c", "fortran", "fortran_upper"] {
        ninf_idl::compile(format!("idl/cases/{name}.idl"));
    }

    for name in [
        "east", "west", "in_rust", "lab", "service", "shrink", "types",
    ] {
        ninf_idl::compile(format!("idl/{name}.idl"));
    }
    Build::new()
        .client_only(true)
        .compile("idl/service_client.idl");
    Build::new()
        .client_only(true)
        .compile("idl/service_stale.idl");

    // Without its compiler a module gets stubs alone, so its test still builds, and fails if run.
    for (file, variable, default) in [
        ("idl/in_cpp.idl", "CXX", "c++"),
        ("idl/in_fortran.idl", "FC", "gfortran"),
        ("c/bindings/kit.idl", "FC", "gfortran"),
    ] {
        println!("cargo::rerun-if-env-changed={variable}");
        let compiler = env::var(variable).unwrap_or_else(|_| default.to_owned());
        let program = compiler.split_whitespace().next().unwrap_or(default);
        let found = Command::new(program).arg("--version").output();
        let found = found.is_ok_and(|output| output.status.success());
        println!("cargo::rustc-env=FOUND_{variable}={found}");
        Build::new().client_only(!found).compile(file);
    }
    for library in ["lapack", "minpack"] {
        // The compiler prints a whole path only for a file that it finds.
        let path = Command::new("cc")
            .arg(format!("-print-file-name=lib{library}.so"))
            .output();
        let found = path.is_ok_and(|output| output.stdout.starts_with(b"/"));
        println!("cargo::rustc-env=FOUND_{library}={found}");
        Build::new()
            .client_only(!found)
            .compile(format!("../examples/dgesv/{library}.idl"));
    }
}

/// This case is meant to draw warnings, which Cargo would repeat at every build of the workspace.
fn compile_expressions_quietly() {
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child.arg(CHILD).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "expressions.idl did not compile");
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter(|line| !line.starts_with("cargo::warning="))
        .for_each(|line| println!("{line}"));
}
