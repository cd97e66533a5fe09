//! `compile` as Cargo runs it. Each test starts itself again to play the build script.

mod expect;

use std::path::Path;
use std::process::{self, Command};
use std::{env, fs, thread};

use ninf_idl::Build;

const ROLE: &str = "NINF_TEST_BUILD_SCRIPT";

/// In the child, runs `script` and ends. In the parent, gives a way to start the child for a file,
/// which returns its exit status and all that it printed.
fn build_script(script: fn(&str)) -> impl Fn(&Path, &Path) -> (Option<i32>, String) {
    if let Ok(file) = env::var(ROLE) {
        script(&file);
        process::exit(0);
    }
    |file, out| {
        let target = format!("{}-unknown-linux-gnu", env::consts::ARCH);
        let output = Command::new(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
            .envs([(ROLE, file), ("OUT_DIR", out)])
            .envs([
                ("TARGET", &*target),
                ("HOST", &target),
                ("OPT_LEVEL", "0"),
                ("DEBUG", "true"),
            ])
            .output()
            .unwrap();
        (
            output.status.code(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }
}

#[test]
fn inputs_are_declared_and_unchanged_output_is_left_alone() {
    let run = build_script(|file| ninf_idl::compile(file));
    let (file, out) = (
        Path::new("tests/cases/preprocessor.idl"),
        tempfile::tempdir().unwrap(),
    );
    let (status, printed) = run(file, out.path());
    assert_eq!(status, Some(0), "{printed}");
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
    let read = |name| fs::read(out.path().join("ninf").join(name)).unwrap();
    assert_eq!(read("preprocessor.idl.rs"), read("preprocessor.rs"));

    let stubs = fs::File::open(out.path().join("ninf/preprocessor.rs")).unwrap();
    stubs.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(run(file, out.path()).0, Some(0));
    assert_eq!(
        stubs.metadata().unwrap().modified().unwrap(),
        std::time::UNIX_EPOCH
    );
}

#[test]
fn warnings_go_to_cargo_and_errors_end_the_script() {
    let run = build_script(|file| ninf_idl::compile(file));
    let out = tempfile::tempdir().unwrap();
    let (status, printed) = run(Path::new("tests/cases/expressions.idl"), out.path());
    assert!(
        status == Some(0) && printed.contains("cargo::warning=`^` binds"),
        "{printed}"
    );
    for (case, position) in [
        ("invalid/scalar_out", "scalar_out.idl:3:"),
        ("calls_c", "calls_c.idl:14:10"),
    ] {
        let (status, printed) = run(Path::new(&format!("tests/cases/{case}.idl")), out.path());
        assert!(status == Some(1) && printed.contains(position), "{printed}");
        assert!(
            !printed.contains("cargo:") && !printed.contains("CFLAGS"),
            "{printed}"
        );
    }
}

#[test]
fn a_client_only_build_needs_no_routines() {
    let run = build_script(|file| Build::new().client_only(true).compile(file));
    let out = tempfile::tempdir().unwrap();
    assert_eq!(run(Path::new("tests/cases/mpi.idl"), out.path()).0, Some(0));
    let stubs = fs::read_to_string(out.path().join("ninf/mpi.rs")).unwrap();
    assert!(
        stubs.contains("pub enum regroup")
            && !stubs.contains("serve!")
            && !stubs.contains("#[link")
    );
}

#[test]
fn the_stubs_are_as_pinned() {
    let run = build_script(|file| ninf_idl::compile(file));
    let out = tempfile::tempdir().unwrap();
    assert_eq!(
        run(Path::new("tests/cases/every_kind.idl"), out.path()).0,
        Some(0)
    );
    let stubs = fs::read_to_string(out.path().join("ninf/every_kind.rs")).unwrap();
    // The symbol's hash changes with the package's version.
    let hash = &stubs.split_once("ninf_module_kinds_").unwrap().1[..16];
    let pinned = Path::new("tests/cases/every_kind.stubs");
    assert!(
        expect::matches(pinned, &stubs.replace(hash, "HASH")),
        "the stubs are now:\n{stubs}"
    );
}
