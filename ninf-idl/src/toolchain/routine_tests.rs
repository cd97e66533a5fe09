//! How a routine's symbol is found, and the order of Fortran modules.

use std::fs;

use support::succeed;

use super::tests::Project;

/// The warnings about `calls`, whose routines are in the file `name`.
fn doubts(calls: &str, name: &str, source: &str) -> Vec<String> {
    let idl = format!("Module m; {calls}");
    let compiled = Project::new(&[("a.idl", &idl), (name, source)]).compile("a");
    let doubts = compiled.unwrap().doubts.into_iter();
    doubts
        .map(|doubt| format!("{}: {}", doubt.message, doubt.help.unwrap()))
        .collect()
}

#[track_caller]
fn assert_one(doubts: Vec<String>, part: &str) {
    assert!(doubts.len() == 1 && doubts[0].contains(part), "{doubts:#?}");
}

#[test]
fn the_length_of_a_string_may_come_anywhere_or_be_ignored() {
    for (convention, params) in [
        ("justAfter", "char *s, size_t s_len, int *n"),
        ("last", "char *s, int *n, size_t s_len"),
        ("last", "char *s, int *n"),
    ] {
        let idl = format!(
            r#"FortranStringConvention {convention};
            Define f(IN string s, IN int n) Required "r.o" Calls "Fortran" show(s, n);"#
        );
        let source = format!("#include <stddef.h>\nvoid show({params}) {{ }}");
        assert_eq!(doubts(&idl, "r.c", &source), [""; 0], "{params}");
    }
}

#[test]
fn a_fortran_symbol_needs_no_format() {
    let idl = r#"Module m; Define f() Required "r.o" Calls "Fortran" Axpy();"#;
    for symbol in ["axpy_", "axpy__", "AXPY", "Axpy"] {
        let source = format!("#include <stdio.h>\nvoid {symbol}(void) {{ puts(__func__); }}");
        let project = Project::new(&[("a.idl", idl), ("r.c", &source)]);
        assert_eq!(project.run(&["a"], "CALL(a, 0, NULL);").trim_end(), symbol);
    }
    // The C library has no underscores.
    let idl = r#"Module m; Define f(OUT int *pid) Calls "Fortran" pid = getpid();"#;
    let main = r#"int getpid(void), pid; CALL(a, 0, &pid); printf("%d", pid == getpid());"#;
    assert_eq!(Project::new(&[("a.idl", idl)]).run(&["a"], main), "1");
}

#[test]
fn a_routine_that_nothing_defines_is_a_warning() {
    let define = "Define f() Calls nowhere();";
    assert_one(doubts(define, "r.c", ""), "`Required`");
    for quiet in [
        &format!("Library \"-lsolver\"; {define}"),
        &format!("Globals {{ void nowhere(void); }} {define}"),
        "Define f(IN int n) Calls srand(n);",
    ] {
        assert_eq!(doubts(quiet, "r.c", ""), [""; 0], "{quiet}");
    }
}

#[test]
fn formats_are_checked_and_messages_name_the_entry() {
    let idl = r#"Module m; Define greet() { char b[99]; snprintf(b, 99, "hi %s", 3); }
        DefClass c { DefMethod name() { printf("%s", __func__); } }"#;
    let project = Project::new(&[("a.idl", idl)]);
    let warnings = project.compile("a").unwrap().warnings;
    assert!(warnings.contains("-Wformat"), "{warnings}");
    assert_eq!(
        project.run(&["a"], "CALL(a, 1, NULL);"),
        "ninf_body_of_c_name"
    );
}

const GET: &str = "subroutine get(n)\nuse consts\nn = k\nend\n";

fn consts(k: i32) -> String {
    format!("module consts\ninteger, parameter :: k = {k}\nend module\n")
}

fn getters(lists: &[&str]) -> String {
    let define = |(at, list)| {
        format!("Define f{at}(OUT int *n) Required \"{list}\" Calls \"Fortran\" get(n);")
    };
    let entries: String = lists.iter().enumerate().map(define).collect();
    format!("Module m; FortranFormat \"%s_\"; {entries}")
}

#[test]
#[ignore = "needs gfortran"]
fn an_edit_to_a_fortran_module_is_seen_in_any_order() {
    let project = Project::new(&[("a.idl", &getters(&["get.o consts.o"])), ("get.f90", GET)]);
    let home = project.folder.path();
    for k in [1, 2] {
        fs::write(home.join("consts.f90"), consts(k)).unwrap();
        assert_eq!(
            project.run(&["a"], "int n; CALL(a, 0, &n); printf(\"%d\", n);"),
            k.to_string()
        );
    }

    fs::write(home.join("a.idl"), getters(&["get.o"])).unwrap();
    assert!(
        project
            .compile("a")
            .err()
            .unwrap()
            .help
            .unwrap()
            .contains("`Required`")
    );
}

#[test]
#[ignore = "needs gfortran"]
fn each_entry_has_its_own_fortran_modules() {
    let idl = getters(&["get.o one.o", "get.o two.o", "one.o get.o", "get.o"]);
    let project = Project::new(&[
        ("a.idl", &idl),
        ("get.f90", GET),
        ("one.f90", &consts(1)),
        ("two.f90", &consts(2)),
    ]);
    let main = "for (int n, at = 0; at < 4; at++) { CALL(a, at, &n); printf(\"%d\", n); }";
    assert_eq!(project.run(&["a"], main), "1211");
}

#[test]
#[ignore = "needs gfortran"]
fn an_old_module_file_among_the_sources_is_refused() {
    let idl = getters(&["get.o consts.o"]);
    let project = Project::new(&[
        ("a.idl", &idl),
        ("get.f90", GET),
        ("consts.f90", &consts(1)),
    ]);
    let home = project.folder.path();
    succeed(
        std::process::Command::new("gfortran")
            .args(["-fsyntax-only", "consts.f90"])
            .current_dir(home),
    );
    assert!(project.compile("a").unwrap().doubts.is_empty());
    fs::write(home.join("consts.f90"), consts(2)).unwrap();
    assert!(
        project
            .compile("a")
            .err()
            .unwrap()
            .message
            .contains("consts.mod hides")
    );
}

#[test]
#[ignore = "needs gfortran"]
fn a_fortran_archive_brings_its_run_time_libraries() {
    let idl = r#"Module m; FortranFormat "%s_"; Library "libcount.a";
        Define f(OUT int *n) Calls "Fortran" count(n);"#;
    let source = "subroutine count(n)\ncharacter(2) :: text = '40'\nread(text, *) n\n\
        !$omp parallel num_threads(2) reduction(+:n)\nn = n + 1\n!$omp end parallel\nend\n";
    let project = Project::new(&[("a.idl", idl), ("count.f90", source)]);
    let script = "gfortran -fPIC -fopenmp -c count.f90 && ar rc libcount.a count.o";
    succeed(
        std::process::Command::new("sh")
            .args(["-c", script])
            .current_dir(project.folder.path()),
    );
    assert_eq!(
        project.run(&["a"], "int n; CALL(a, 0, &n); printf(\"%d\", n);"),
        "42"
    );
}
