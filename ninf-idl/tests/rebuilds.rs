//! Cargo runs a build script again whenever a fresh build would differ, and at no other time.
//!
//! The package's script starts this test to play its part, so that Cargo need not build Ninf again.

use std::path::Path;
use std::process::{self};
use std::{env, fs};

use support::*;

const BUILD_SCRIPT: &str = r#"fn main() {
    let test = std::process::Command::new(env!("TEST_PROGRAM"))
        .args(["--exact", env!("TEST_NAME"), "--nocapture", "--quiet"])
        .env("PLAY_BUILD_SCRIPT", "")
        .status();
    assert!(test.unwrap().success());
}"#;

/// It calls the module's one method through the table of `ninf_abi.h`.
const PROGRAM: &str = r#"
#[repr(C)]
struct Module(u64, usize, &'static extern "C" fn(usize, &[&mut i32; 1]));
unsafe extern "C" {
    #[link_name = env!("MODULE")]
    safe static MODULE: Module;
}
fn main() {
    let mut result = 0;
    (MODULE.2)(0, &[&mut result]);
    print!("{result} {}", env!("BUILD"));
}"#;

fn play_build_script() -> ! {
    ninf_idl::Build::new().include("inc").compile("m.idl");
    let folder = Path::new(&env::var_os("OUT_DIR").unwrap()).join("ninf/m.build");
    let mut names = fs::read_dir(folder)
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap());
    let module = names
        .find_map(|it| Some(it.strip_prefix("lib")?.strip_suffix(".a")?.to_owned()))
        .unwrap();
    println!("cargo::rustc-link-lib=static={module}\ncargo::rustc-link-lib=other");
    println!(
        "cargo::rustc-env=MODULE={module}\ncargo::rustc-env=BUILD={}",
        process::id()
    );
    process::exit(0)
}

#[test]
fn libraries_search_paths_and_headers_that_hide_others_are_followed() {
    if env::var_os("PLAY_BUILD_SCRIPT").is_some() {
        play_build_script();
    }
    let folder = Folder::new();
    let shell = |script: &str| {
        let mut command = folder.shell(script);
        command
            .env("CARGO", env!("CARGO"))
            .env_remove("CARGO_TARGET_DIR");
        command.env("TEST_PROGRAM", env::current_exe().unwrap());
        succeed(command.env("TEST_NAME", this_test()))
    };
    let library = |place: &str, name: &str, value: u8| {
        folder.file("g.c", format!("int {name}(void) {{ return {value}; }}"));
        shell(&format!(
            "mkdir -p {place}; cc -fPIC -c g.c; ar rc {place}/lib{name}.a g.o"
        ));
    };
    let run = |headers: &str| {
        let printed = shell(&format!(
            "CPATH=$PWD/{headers} RUSTFLAGS=\"-L $PWD/flags\" \"$CARGO\" run -q --offline"
        ));
        printed
            .split_once(' ')
            .map(|(value, build)| (value.to_owned(), build.to_owned()))
            .unwrap()
    };
    folder.file(
        "Cargo.toml",
        "[package]\nname = \"p\"\nedition = \"2024\"\n[workspace]",
    );
    folder.file("build.rs", BUILD_SCRIPT);
    folder.file("src/main.rs", PROGRAM);
    folder.file(
        "m.idl",
        r#"Module m; Library "-L new -L old -lmine -lother"; Define f(OUT int *r) Required "c/a.o" Calls r = f();"#,
    );
    let source = "#include \"v.h\"\n#include <w.h>\nint mine(), other(); int f() { return 1000 * V + 100 * W + 10 * mine() + other(); }";
    folder.file("c/a.c", source);
    folder.file("inc/v.h", "#define V 1");
    folder.file("first/w.h", "#define W 1");
    folder.file("second/w.h", "#define W 2");
    library("old", "mine", 1);
    library("flags", "other", 1);

    let first = run("first");
    assert_eq!(first.0, "1111");
    folder.file("unrelated.h", "");
    assert_eq!(run("first"), first);
    library("flags", "other", 2);
    assert_eq!(run("first").0, "1112");
    library("new", "mine", 2);
    assert_eq!(run("first").0, "1122");
    assert_eq!(run("second").0, "1222");
    folder.file("inc/w.h", "#define W 3");
    assert_eq!(run("second").0, "1322");
    folder.file("elsewhere.h", "#define V 2");
    shell("touch -d 2001-01-01 elsewhere.h; mv elsewhere.h c/v.h");
    let last = run("second");
    assert_eq!(last.0, "2322");
    assert_eq!(run("second"), last);
}
