//! `ninf check`, as a user runs it.

use support::*;

/// The standard output and error of a check that must exit with `status`.
#[track_caller]
fn check(files: &[(&str, &str)], args: &str, status: i32) -> (String, String) {
    let folder = Folder::new();
    for (name, text) in files {
        folder.file(name, text);
    }
    let mut command = folder.command(env!("CARGO_BIN_EXE_ninf"));
    command.arg("check").args(args.split(' '));
    exits(command.env("NO_COLOR", "1"), status)
}

#[test]
fn every_file_gets_a_verdict_and_any_error_gives_status_1() {
    let files = [
        ("bad.idl", "Module m;\nDefine f(OUT int x) { }"),
        (
            "odd.idl",
            "Module m;\nDefine f(IN int n, OUT int x[2^n+1]) { }",
        ),
    ];
    let (stdout, stderr) = check(&files, "bad.idl gone.idl odd.idl", 1);
    assert_eq!(
        stdout,
        "bad.idl: 1 error\ngone.idl: 1 error\nodd.idl: ok, 1 entry, 1 warning\n"
    );
    says(&stderr, &["--> bad.idl:2:18", "cannot read the file"]);
    check(&files, "odd.idl", 0);
}

#[test]
fn includes_and_defines_reach_the_preprocessor() {
    let files = [
        (
            "a.idl",
            "#include \"rows.h\"\nModule m; Define f(IN int x[ROWS][COLS][ONE]) { }",
        ),
        ("headers/rows.h", "#define ROWS 2"),
    ];
    check(&files, "a.idl -Iheaders -D COLS=3 -DONE", 0);
    let (_, stderr) = check(&files, "a.idl -Iheaders -DONE", 1);
    says(&stderr, &["no parameter `COLS`"]);
}

#[test]
fn the_other_dialect_is_suggested() {
    let files = [("a.idl", "Module m; Define f(IN longlong n) { }")];
    says(&check(&files, "a.idl", 1).1, &["--dialect omnirpc"]);
    check(&files, "a.idl --dialect omnirpc", 0);
}
