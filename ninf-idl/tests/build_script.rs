//! `compile` as Cargo runs it. Each test starts itself again to play the build script.

mod expect;

use std::path::Path;
use std::process::{self};
use std::{env, fs};

use ninf_idl::Build;
use support::*;

const ROLE: &str = "NINF_TEST_BUILD_SCRIPT";

/// In the child, runs `script` and ends. In the parent, gives the output folder, and a way to start
/// the child for a case. That checks its exit status, and gives all that it printed.
fn build_script(script: fn(&str)) -> (Folder, impl Fn(&str, i32) -> String) {
    if let Ok(file) = env::var(ROLE) {
        script(&file);
        process::exit(0);
    }
    let folder = Folder::new();
    let out = folder.root().to_owned();
    let run = move |case: &str, status| {
        let target = format!("{}-unknown-linux-gnu", env::consts::ARCH);
        let mut command = again(&[]);
        command.env(ROLE, format!("tests/cases/{case}.idl"));
        command.envs([("TARGET", &target), ("HOST", &target)]);
        command.envs([("OPT_LEVEL", "0"), ("DEBUG", "true")]);
        let (stdout, stderr) = exits(command.env("OUT_DIR", &out), status);
        stdout + &stderr
    };
    (folder, run)
}

#[test]
fn inputs_are_declared_and_unchanged_output_is_left_alone() {
    let (out, run) = build_script(|file| ninf_idl::compile(file));
    let printed = run("preprocessor", 0);
    let inputs: Vec<_> = printed
        .lines()
        .filter_map(|line| Some(line.split_once("cargo::rerun-if-changed=")?.1))
        .filter(|path| !path.starts_with('/'))
        .collect();
    assert_eq!(
        inputs,
        [
            "tests/cases/preprocessor.idl",
            "tests/cases/preprocessor_dims.h"
        ]
    );

    for name in ["CC", "HOST_CC", "CFLAGS", "AR", "OBJCOPY"] {
        let line = format!("cargo::rerun-if-env-changed={name}\n");
        assert_eq!(printed.matches(&line).count(), 1, "{printed}");
    }
    assert_eq!(
        out.read("ninf/preprocessor.idl.rs"),
        out.read("ninf/preprocessor.rs")
    );

    let stubs = fs::File::open(out.path("ninf/preprocessor.rs")).unwrap();
    stubs.set_modified(std::time::UNIX_EPOCH).unwrap();
    run("preprocessor", 0);
    assert_eq!(
        stubs.metadata().unwrap().modified().unwrap(),
        std::time::UNIX_EPOCH
    );
}

#[test]
fn warnings_go_to_cargo_and_errors_end_the_script() {
    let (_out, run) = build_script(|file| ninf_idl::compile(file));
    says(&run("expressions", 0), &["cargo::warning=`^` binds"]);
    for (case, position) in [
        ("invalid/scalar_out", "scalar_out.idl:3:"),
        ("calls_c", "calls_c.idl:14:10"),
    ] {
        let printed = run(case, 1);
        says(&printed, &[position]);
        assert!(
            !printed.contains("cargo:") && !printed.contains("CFLAGS"),
            "{printed}"
        );
    }
}

#[test]
fn a_client_only_build_needs_no_routines() {
    let (out, run) = build_script(|file| Build::new().client_only(true).compile(file));
    run("mpi", 0);
    let stubs = out.read("ninf/mpi.rs");
    assert!(
        stubs.contains("pub enum regroup")
            && !stubs.contains("serve!")
            && !stubs.contains("#[link")
    );
}

#[test]
fn the_stubs_are_as_pinned() {
    let (out, run) = build_script(|file| ninf_idl::compile(file));
    run("every_kind", 0);
    let stubs = out.read("ninf/every_kind.rs");
    // The symbol's hash changes with the package's version.
    let hash = &stubs.split_once("ninf_module_kinds_").unwrap().1[..16];
    let pinned = Path::new("tests/cases/every_kind.stubs");
    assert!(
        expect::matches(pinned, &stubs.replace(hash, "HASH")),
        "the stubs are now:\n{stubs}"
    );
}
