//! Fortran whose calls the declaration of one routine does not settle.

use support::*;

use super::fortran::answering;
use super::{WITH_FC, assert_refused, project, result};

fn define(params: &str, call: &str) -> String {
    format!("Define f({params}) Required \"a.o\" Calls \"Fortran\" {call};")
}

#[test]
#[ignore = "needs gfortran"]
fn a_callback_is_compared_with_the_routine_that_it_is_passed_on_to() {
    let outer = "subroutine outer(g, r)\nexternal g\nreal(8) r\n10 call inner(r, g)\nend\n";
    let with = |ty: &str, argument: &str| {
        let idl = define(
            &format!("OUT double *r, double g(IN {ty} x)"),
            "outer(g, r)",
        );
        let inner = format!(
            "subroutine inner(r, g)\nreal(8) r, g\nreal x\nx = 4\nr = g({argument})\nend\n"
        );
        let project = project(&idl.replace("\"a.o\"", "\"a.o b.o\""), "a.f90", outer);
        project.write("b.f90", inner);
        project
    };
    for argument in ["x", "x**2", "sqrt(x)"] {
        with("double", argument).refuses("ninf build m.idl", &["double g(IN float x)"]);
    }
    let project = with("float", "sqrt(x)");
    let answer = answering(r#"{"g": 7}"#);
    let printed = project.run(&format!("ninf build m.idl >&2; ninf call ./m f g={answer}"));
    assert_eq!(printed, "{\"r\": 7.0}\n");
    says(&project.read("seen"), &[r#""x": 2.0"#]);
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn a_callback_s_array_must_have_the_size_in_its_interface() {
    let source = "module a\ncontains\nsubroutine s(g, r)\ninterface\nsubroutine g(k, y)\ninteger k\nreal(8) y(k)\n\
        end\nend interface\nreal(8) r, y(3)\ny = 9\ncall g(3, y)\nr = sum(y)\nend subroutine\nend\n";
    let project = project(
        &define(
            "IN int n, OUT double *r, g(IN int k, OUT double y(n))",
            "s(g, r)",
        ),
        "a.f90",
        source,
    );
    let call = |n, y| format!("f n={n} g={}", answering(&format!("{{\"y\": {y}}}")));
    assert_eq!(result(&project, &call(3, "[1, 2, 3]")), r#"{"r": 6.0}"#);
    project.refuses(
        &format!("ninf call ./m {}", call(2, "[1, 2]")),
        &["is 2, but that in its interface is 3"],
    );
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn a_routine_that_loops_on_a_failed_callback_is_ended() {
    let source = "subroutine s(g)\nreal(8) g\ndo while (g(1d0) == 0)\nend do\nend\n";
    let project = project(&define("double g(IN double x)", "s(g)"), "a.f90", source);
    project.refuses(
        &format!("{WITH_FC} ninf build m.idl; ninf call ./m f g=false"),
        &["the callback `g` has failed, but the routine keeps calling it"],
    );
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn a_size_that_only_the_routine_knows_is_not_taken_on_trust() {
    let source = "module a\ninteger :: ld = 2\ncontains\nsubroutine s(x, r)\nreal(8) x(ld, *), r\nr = x(1, 2)\n\
        end subroutine\nsubroutine t(name)\ncharacter(ld) name\nend subroutine\nend\n";
    let idl = define("IN double x(2, 2), OUT double *r", "s(x, r)");
    assert_refused(
        &project(&idl, "a.f90", source),
        &["only the routine knows its leading dimension"],
    );
    let trusted = project(&idl.replace("Calls", "Check \"no\" Calls"), "a.f90", source);
    assert_eq!(result(&trusted, "f x=[[1,2],[3,4]]"), r#"{"r": 2.0}"#);
    let text = project(&define("IN string name", "t(name)"), "a.f90", source);
    assert_refused(&text, &["only the routine knows its length"]);
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn an_input_that_the_routine_only_writes_is_refused() {
    let source = "subroutine s(k)\ninteger, intent(out) :: k\nk = 1\nend\n";
    assert_refused(
        &project(&define("IN int k", "s(k)"), "a.f90", source),
        &["make `k` OUT or WORK"],
    );
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn an_output_that_the_routine_reads_is_refused() {
    let source = "subroutine s(k)\ninteger, intent(inout) :: k\nk = k + 1\nend\n";
    assert_refused(
        &project(&define("OUT int *k", "s(k)"), "a.f90", source),
        &["make `k` INOUT"],
    );
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn results_that_share_a_length_must_agree_on_it() {
    let source = "module a\ncontains\nsubroutine s(m, x, y)\nreal(8), allocatable, intent(out) :: x(:), y(:)\n\
        x = [1d0, 2d0]\ny = [(3d0, i = 1, m)]\nend subroutine\nend\n";
    let idl = define(
        "IN int m, OUT int *k, OUT double x(k <= 4), OUT double y(k <= 4)",
        "s(m, x, y)",
    );
    let project = project(&idl, "a.f90", source);
    says(
        &result(&project, "f m=2"),
        &[r#""x": [1.0, 2.0], "y": [3.0, 3.0]"#],
    );
    project.refuses("ninf call ./m f m=1", &["the length `k` is 2, but"]);
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn less_common_declarations_give_the_routine_s_own_answer() {
    for (name, source, params, call, arguments, expected) in [
        (
            "a.f90",
            "subroutine s(c, k)\ncharacter, value :: c\nk = iachar(c)\nend\n",
            "IN char c, OUT int *k",
            "s(c, k)",
            "c=A",
            r#"{"k": 65}"#,
        ),
        (
            "a.f90",
            "subroutine s(t)\ncharacter(*) t\nt = trim(t) // '.dat'\nend\n",
            "INOUT string *t",
            "s(t)",
            "t=run",
            r#"{"t": "run.dat"}"#,
        ),
        (
            "a.f90",
            "function s(n, x) result(y)\nreal(8) x(n), y(size(x))\ny = -x\nend\n",
            "IN int n, IN double x(n), OUT double y(n)",
            "y = s(n, x)",
            "x=[1,2]",
            r#"{"y": [-1.0, -2.0]}"#,
        ),
        (
            "a.f90",
            "module a\ninterface\nmodule subroutine s(x, by)\nreal(8) x(:)\nreal(8), optional :: by\n\
            end subroutine\nend interface\nend\nsubmodule (a) b\ncontains\nmodule procedure s\nx = by * x\nend procedure\nend\n",
            "IN int n, INOUT double x(n)",
            "s(x, 2)",
            "x=[1,2]",
            r#"{"x": [2.0, 4.0]}"#,
        ),
        (
            "a.f",
            "      SUBROUTINE S(N, K)\n      K = 1\n      IF (N .GT. 0) THEN\n      IF (N .GT. 5) GO TO 10\n      K = 2\n   10 END IF\n      END\n",
            "IN int n, OUT int *k",
            "s(n, k)",
            "n=3",
            r#"{"k": 2}"#,
        ),
    ] {
        let project = project(&define(params, call), name, source);
        assert_eq!(
            result(&project, &format!("f {arguments}")),
            expected,
            "{source}"
        );
    }
}
