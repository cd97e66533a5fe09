//! Files as other editors save them, and files that no one should have written.

use std::fs;

use ninf_idl::{Build, Dialect, Report};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn check_with(build: &Build, text: impl AsRef<[u8]>) -> Report {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("odd name.idl");
    fs::write(&path, text).unwrap();
    build.check(path)
}

fn check(text: impl AsRef<[u8]>) -> Report {
    check_with(&Build::new(), text)
}

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, reason: &str) {
    let report = check(text);
    assert!(
        report.errors() > 0 && report.to_string().contains(reason),
        "{report}"
    );
}

fn with_size(size: &str) -> String {
    format!("Module m;\nDefine f(IN int n, IN int x[{size}]) {{ }}\n")
}

#[test]
fn line_ends_marks_and_encodings_change_nothing() {
    let comments: [&[u8]; 4] = [
        b"plain",
        b"caf\xe9",
        b"\xb9\xd4\xce\xf3\xc0\xd1",
        "行列".as_bytes(),
    ];
    // With a directive the file goes through the preprocessor, and without one it does not.
    for first_line in ["#define UNUSED 1", "// nothing"] {
        let file = |mark: &[u8], end: &str, comment: &[u8], declarator: &str| {
            let head = format!("{first_line}{end}Module m;{end}/* ");
            let tail = format!(" */{end}Define f(OUT int {declarator}){end}{{ *x = 1; }}{end}");
            [mark, head.as_bytes(), comment, tail.as_bytes()].concat()
        };
        let expected = check(file(b"", "\n", b"", "*x"))
            .interface()
            .unwrap()
            .clone();
        for (mark, end) in [
            (&b""[..], "\r\n"),
            (b"", "\r"),
            (b"\xef\xbb\xbf", "\n"),
            (b"\xef\xbb\xbf", "\r\n"),
        ] {
            for comment in comments {
                assert_eq!(
                    check(file(mark, end, comment, "*x")).interface(),
                    Some(&expected)
                );
                assert_refused(file(mark, end, comment, "x"), "odd name.idl:4:18");
            }
        }
    }
}

#[test]
fn text_in_other_encodings_is_read_or_explained() {
    let report = check(b"Module m; Define f() \"caf\xe9\" { }");
    assert_eq!(
        report.interface().unwrap().entries[0].description,
        "caf\u{fffd}"
    );
    assert_refused(b"Module m; /* \xe9\xe9 */ Define f(OUT int x) { }", ":1:37");
    assert_refused(b"\xff\xfeM\0o\0", "save it as UTF-8");
    assert_refused("Module\u{a0}m;", "U+00A0");
    assert_refused("#define PREPROCESSED\nModule café;", "U+00E9");
}

#[test]
fn absurd_nesting_is_refused() {
    let many = |text: &str| text.repeat(50_000);
    assert_refused(
        with_size(&format!("{}n{}", many("("), many(")"))),
        "nested over 256 deep",
    );
    assert_refused(with_size(&(many("- ") + "n")), "over 1000 operators");
    assert_refused(with_size(&(many("n / ") + "n")), "over 200 levels deep");
    assert_refused(with_size(&(many("n ? ") + "n")), "over 1000 operators");
    assert_refused(
        format!("Module m; Define f({}) {{ }}", many("g(")),
        "nested over 256 deep",
    );
    assert_refused(
        format!("Module m; Define f(IN int x{}) {{ }}", many("[1]")),
        "over 32 dimensions",
    );
    assert_refused(
        format!("Module m; Define f() {}", many("{")),
        "never closed",
    );
    assert_eq!(check(with_size(&("n + ".repeat(200) + "n"))).errors(), 0);
}

#[test]
fn absurd_size_is_refused() {
    let numbered = |count, each: &dyn Fn(usize) -> String| (0..count).map(each).collect::<String>();
    assert_refused(" ".repeat(9 << 20), "over 8 MiB");
    assert_refused(";".repeat(300_000), "over 200000 tokens");
    assert_refused(
        format!("Module {};", "m".repeat(1000)),
        "over 200 characters",
    );
    assert_refused(with_size("99999999999999999999"), "does not fit");
    assert_refused(with_size("2 ^ 63"), "overflows 64 bits");
    let params = numbered(1024, &|k| format!("IN int p{k}, "));
    assert_refused(
        format!("Module m; Define f({params} IN int last) {{ }}"),
        "over 1024 parameters",
    );
    assert_refused(
        numbered(2001, &|k| format!("Define f{k}() {{ }}\n")),
        "over 2000 entries",
    );
    assert_refused(
        "Define f(OUT int x) { }\n".repeat(1000),
        "at most 100 errors",
    );
}

#[test]
fn runaway_preprocessing_is_stopped() {
    let doubling: String = (0..60)
        .map(|k| format!("#define A{} A{k} A{k}\n", k + 1))
        .collect();
    assert_refused(
        format!("#define A0 {}\n{doubling}A60", "x".repeat(1000)),
        "wrote over 16 MiB",
    );
    assert_refused("#include \"odd name.idl\"\n", "nested");
    assert_refused("Module m;\n#include \"/dev/zero\"\n", "odd name.idl:2:1");
    assert_refused("#define ZERO \"/dev/zero\"\n#include ZERO\n", "of a device");
    assert_refused("#error no timetable\nModule m;", "no timetable");
    assert!(
        Build::new()
            .check("/dev/zero")
            .to_string()
            .contains("not a regular file")
    );
}

#[test]
fn errors_in_a_header_are_shown_there() {
    let headers = tempfile::tempdir().unwrap();
    fs::write(
        headers.path().join("shared.h"),
        "\nDefine f(OUT  int x) { }\n",
    )
    .unwrap();
    let report = check_with(
        Build::new().include(headers.path()),
        "#include <shared.h>\nModule m;",
    );
    assert!(report.to_string().contains("shared.h:2:19"), "{report}");
}

#[test]
fn system_headers_lend_their_macros_and_linux_is_a_name() {
    let report = check(
        "#include <limits.h>\nModule m; Define f(IN int linux, IN int x[CHAR_BIT * linux]) { }",
    );
    let method = &report.interface().unwrap().entries[0].methods[0];
    assert_eq!(method.params_to_idl(), "IN int linux, IN int x[8 * linux]");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_gets_a_verdict(
        file in prop::sample::select(&["callbacks", "class_state", "every_kind", "mpi", "preprocessor"][..]),
        damage in prop::collection::vec((any::<prop::sample::Index>(), 0..6usize, "[(){}\\[\\],;:*\"'\\\\#é \n]{0,2}"), 1..5),
        dialect in prop::sample::select(&[Dialect::NinfG, Dialect::OmniRpc][..]),
    ) {
        let mut bytes = fs::read(format!("tests/cases/{file}.idl")).unwrap();
        for (at, removed, inserted) in damage {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + removed), inserted.bytes());
        }
        let report = check_with(Build::new().dialect(dialect).include("tests/cases"), bytes);
        prop_assert_eq!(report.interface().is_none(), report.errors() > 0);
        prop_assert!(report.errors() == 0 || report.to_string().contains("odd name.idl"));
    }
}

#[test]
fn habits_from_fortran_are_explained() {
    for (text, advice) in [
        ("Define f(IN INTEGER n) { }", "`integer` is `int`"),
        ("Define f(IN double precision x) { }", "is `double`"),
        ("Define f(IN int m, IN double a(0:m)) { }", "(m) - (0) + 1"),
        ("! a comment\nDefine f() { }", "written as in C"),
        ("Define f() Required \"a.o, b.o\" { }", "not commas"),
        (
            "Define f(IN int n, OUT double *r) Calls \"Fortran\" g(n);",
            "`r` is not passed",
        ),
    ] {
        let report = check(format!("Module m;\n{text}\n"));
        assert!(
            report.errors() <= 1 && report.to_string().contains(advice),
            "{report}"
        );
    }
}

#[test]
fn a_source_file_is_not_taken_for_idl() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("solver.f90");
    fs::write(&path, "subroutine s\nprint *, 'one', 'two'\nend\n").unwrap();
    let report = Build::new().check(path);
    assert!(
        report.errors() == 1 && report.to_string().contains("not an IDL file"),
        "{report}"
    );
}
