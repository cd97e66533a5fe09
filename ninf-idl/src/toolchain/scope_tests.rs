//! Entries share the files that they both name, and nothing else.

use std::process::Command;

use support::succeed;

use super::tests::Project;

const COUNT: &str = "static int own; int count(void) { return ++own; }";

/// What the methods with these numbers of the modules `a` and `b` give, in turn.
fn results(project: &Project, calls: &[(&str, usize)]) -> String {
    let call = |(module, number): &(&str, usize)| {
        format!(r#"CALL({module}, {number}, &n, NULL); printf("%d ", n);"#)
    };
    let has_b = calls.iter().any(|it| it.0 == "b");
    let main = format!("int n; {}", String::from_iter(calls.iter().map(call)));
    project.run(&["a", "b"][..1 + usize::from(has_b)], &main)
}

fn define(name: &str, required: &str, body: &str) -> String {
    format!("Define {name}(OUT int *n) Required \"{required}\" {body}\n")
}

#[test]
fn one_source_is_one_copy_and_another_source_or_module_has_its_own() {
    let entries = [("f", "count.o"), ("g", "./count.c"), ("h", "other.o")];
    let idl = "Module m;".to_owned()
        + &entries
            .map(|(name, file)| define(name, file, "Calls n = count();"))
            .concat();
    let project = Project::new(&[
        ("a.idl", &idl),
        ("b.idl", &idl),
        ("count.c", COUNT),
        ("other.c", COUNT),
    ]);
    assert_eq!(
        results(
            &project,
            &[("a", 0), ("a", 1), ("a", 2), ("b", 1), ("a", 0)]
        ),
        "1 2 1 1 3 "
    );
}

#[test]
fn an_archive_is_shared_except_where_an_entry_has_its_own_definition() {
    let entries = [("f", ""), ("g", ""), ("h", "own.o")];
    let idl = "Module m; Library \"libcount.a\";".to_owned()
        + &entries
            .map(|(name, file)| define(name, file, "Calls n = count();"))
            .concat();
    for mode in ["rc", "rcT"] {
        let project = Project::new(&[
            ("a.idl", &idl),
            ("count.c", COUNT),
            ("own.c", "int count(void) { return -1; }"),
        ]);
        let script = format!("cc -fPIC -c count.c && ar {mode} libcount.a count.o");
        succeed(
            Command::new("sh")
                .args(["-c", &script])
                .current_dir(project.folder.path()),
        );
        assert_eq!(
            results(&project, &[("a", 0), ("a", 2), ("a", 1)]),
            "1 -1 2 "
        );
    }
}

#[test]
fn a_shared_file_calls_the_running_entry_s_own_functions() {
    let idl = [
        "Module m; Globals { static int step; int extra(void) { return step; } }",
        &define(
            "f",
            "sum.o one.o",
            "{ int sum(void); step = 10; *n = sum(); }",
        ),
        &define("g", "sum.o two.o", "{ int sum(void); *n = sum(); }"),
        &define("h", "sum.o", "{ int sum(void); *n = sum(); }"),
    ];
    let sum = "int extra(void), atoi(const char *); static int total; char text[] = \"100\";
        int sum(void) { int (*volatile parse)(const char *) = atoi; return total += parse(text) + extra(); }";
    let own = |value| format!("int atoi(const char *text) {{ return {value}; }}");
    let project = Project::new(&[
        ("a.idl", &idl.concat()),
        ("sum.c", sum),
        ("one.c", &own(1)),
        ("two.c", &own(2)),
    ]);
    assert_eq!(
        results(&project, &[("a", 0), ("a", 1), ("a", 2), ("a", 0)]),
        "11 13 113 124 "
    );
}

#[test]
fn a_shared_file_reaches_each_entry_s_callback_by_name() {
    let entry = |name, first| {
        format!(
            r#"Define {name}({first} OUT int *n, ask(IN int k, INOUT int *v)) Required "s.o" Calls n = solve();"#
        )
    };
    let idl = format!(
        "Module m; {} {}",
        entry("f", ""),
        entry("g", "IN int unused,")
    );
    let source = "int ask(int, int *); static int v = 1; int solve(void) { ask(v, &v); return v; }";
    let main = r#"int n; CALL(a, 0, &n, NULL); CALL(a, 1, &n, &n, NULL); printf("%d", n);"#;
    assert_eq!(
        Project::new(&[("a.idl", &idl), ("s.c", source)]).run(&["a"], main),
        "callback 1(1) callback 2(2) 4"
    );
}

#[test]
fn a_variable_of_globals_is_shared_only_if_a_shared_file_uses_it() {
    let body = "{ int bump(void); *n = 100 * ++private + bump(); }";
    let idl = format!(
        "Module m; Globals {{ int private = 1, used = 5; }} {} {}",
        define("f", "u.o", body),
        define("g", "u.o", body)
    );
    let project = Project::new(&[
        ("a.idl", &idl),
        ("u.c", "extern int used; int bump(void) { return ++used; }"),
    ]);
    assert_eq!(
        results(&project, &[("a", 0), ("a", 1), ("a", 0)]),
        "206 207 308 "
    );
}

#[test]
fn definitions_that_cannot_both_stand_are_refused() {
    for (lists, reason) in [
        (
            ["one.o two.o", ""],
            "`k` is defined twice, in one.c and in two.c",
        ),
        (
            ["get.o one.o", "get.o two.o"],
            "one.c and two.c each define `k`",
        ),
    ] {
        let idl = format!(
            "Module m; {} {}",
            define("f", lists[0], "{ }"),
            define("g", lists[1], "{ }")
        );
        let files = [
            ("a.idl", &*idl),
            ("get.c", "extern int k; int get(void) { return k; }"),
            ("one.c", "int k = 1;"),
            ("two.c", "int k = 2;"),
        ];
        let message = Project::new(&files).compile("a").err().unwrap().message;
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
#[ignore = "needs g++"]
fn cpp_statics_follow_their_files() {
    let idl = r#"Module m; Globals { #include <stdexcept> }
        Define f(OUT int *n) Required "count.o" Calls "C++" count(n);
        Define g(OUT int *n) Required "count.o" Language "C++"
        { void count(int *); try { throw std::range_error("x"); } catch (std::exception &) { count(n); } }
        Define h(OUT int *n) Required "other.o" Calls "C++" count(n);"#;
    let count = "#include <vector>\ninline std::vector<int> &seen() { static std::vector<int> v; return v; }
        void count(int *n) { try { throw 1; } catch (int) { seen().push_back(0); } *n = seen().size(); }";
    let project = Project::new(&[
        ("a.idl", idl),
        ("b.idl", idl),
        ("count.cpp", count),
        ("other.cpp", count),
    ]);
    assert_eq!(
        results(&project, &[("a", 0), ("a", 1), ("a", 2), ("b", 1)]),
        "1 2 1 1 "
    );
}

#[test]
#[ignore = "needs gfortran"]
fn fortran_modules_and_common_blocks_follow_their_files() {
    let call = |routine| format!("Calls \"Fortran\" {routine}(n);");
    let entries = [
        ("f", "add.o", "add"),
        ("g", "add.o get.o", "get"),
        ("h", "other.o", "add"),
        ("k", "state.o", "peek"),
    ];
    let idl = "Module m;".to_owned()
        + &entries
            .map(|(name, files, routine)| define(name, files, &call(routine)))
            .concat();
    let add = "subroutine add(n)\nuse state\ninclude 'sum.inc'\nm = m + 1\ncalls = calls + 10\nn = m\nend\n";
    let project = Project::new(&[
        ("a.idl", &idl),
        ("add.f90", add),
        ("other.f90", add),
        (
            "get.f90",
            "subroutine get(n)\ninclude 'sum.inc'\nn = -m\nend\n",
        ),
        (
            "state.f90",
            "module state\ninteger :: calls = 0\ncontains\nsubroutine peek(n)\nn = calls\nend subroutine\nend\n",
        ),
        ("sum.inc", "common /sum/ m\n"),
    ]);
    assert_eq!(
        results(
            &project,
            &[("a", 0), ("a", 0), ("a", 1), ("a", 2), ("a", 3)]
        ),
        "1 2 -2 1 30 "
    );
    let compiled = project.compile("a").unwrap();
    assert!(
        compiled
            .inputs
            .iter()
            .any(|input| input.ends_with("sum.inc"))
    );
    assert!(
        compiled.doubts[0]
            .message
            .contains("does not share the COMMON block `sum`")
    );
}
