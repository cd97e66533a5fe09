//! Fortran sources, with any of the compilers whose declarations a build can read.

use support::*;

use super::{WITH_FC, assert_refused, project, result};

fn kit() -> Project {
    let project = Project::copy_of("tests/c/bindings");
    project.run(&format!("{WITH_FC} ninf build kit.idl"));
    project
}

/// A callback's command that keeps its input in the file `seen`, and gives this answer.
pub(super) fn answering(json: &str) -> String {
    format!("'cat >>seen; echo {json:?}'")
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn each_kind_of_procedure_gives_its_own_answer() {
    let project = kit();
    for (arguments, expected) in [
        ("weigh a='[[1,2,3],[4,5,6]]'", r#"{"w": [14.0, 32.0]}"#),
        ("weigh a=[] m=0 n=0", r#"{"w": []}"#),
        ("plain x=2", r#"{"y": 2.0}"#),
        ("scaled x=2", r#"{"y": 5.0}"#),
        ("shifted x=2 by=1", r#"{"y": 3.0}"#),
        (
            "flip flags=[true,false,true]",
            r#"{"flags": [false, true, false], "any": true}"#,
        ),
        ("evens n=7", r#"{"list": [2, 4, 6]}"#),
        ("evens n=1", r#"{"list": []}"#),
        ("few_evens n=5", r#"{"count": 2, "list": [2, 4]}"#),
        (
            "table m=2 n=3",
            r#"{"t": [[11.0, 12.0, 13.0], [21.0, 22.0, 23.0]]}"#,
        ),
        ("table m=-1 n=3", r#"{"t": []}"#),
        (
            "small_table m=2",
            r#"{"rows": 2, "t": [[11.0, 12.0], [21.0, 22.0]]}"#,
        ),
        ("grow x=[1,2]", r#"{"x": [2.0, 4.0]}"#),
        (
            "outer x=[1,2] y=[1,10,100]",
            r#"{"a": [[1.0, 10.0, 100.0], [2.0, 20.0, 200.0]]}"#,
        ),
        ("greeting name='Ada L.'", r#"{"text": "Hello, Ada L.!"}"#),
        ("twice x=21", r#"{"y": 42}"#),
        ("twice_real x=0.25", r#"{"y": 0.5}"#),
        ("c_length text='four '", r#"{"length": 5.0}"#),
        (
            "choose letter=N method=euler",
            r#"{"k": 11, "status": "ok N"}"#,
        ),
        (
            "choose letter=T method=eulers",
            r#"{"k": 22, "status": "ok T"}"#,
        ),
        ("euler", r#"{"k": 11, "status": "ok N"}"#),
        (
            r#"shout words='["a","four"]'"#,
            r#"{"words": ["a   !", "four!"], "last": "four"}"#,
        ),
        (
            "scale a=[[1,2,3],[4,5,6]]",
            r#"{"a": [[-2.0, -4.0, -6.0], [4.0, 5.0, 6.0]]}"#,
        ),
        ("scale_rows lda=2 a=[[1],[4]]", r#"{"a": [[2.0], [8.0]]}"#),
        ("rotate z=[1,2]", r#"{"w": [-4.0, 2.0]}"#),
        ("norm x=[3,4]", r#"{"length": 5.0}"#),
        ("second", r#"{"k": 1099511627776}"#),
    ] {
        assert_eq!(
            project
                .run(&format!("ninf call ./kit {arguments}"))
                .trim_end(),
            expected,
            "{arguments}"
        );
    }
    project.run("ninf call ./kit report path=out.txt");
    assert_eq!(project.read("out.txt").lines().count(), 1000);

    for (call, answer, seen, expected) in [
        (
            "sample g",
            r#"{"gt": 9}"#,
            r#"{"t": 3.0, "power": 2}"#,
            r#"{"r": 9.0}"#,
        ),
        (
            "integrate b=3 f",
            r#"{"f": 2}"#,
            r#"{"x": 1.5}"#,
            r#"{"area": 6.0}"#,
        ),
        (
            "judge ask",
            r#"{"ask": true}"#,
            r#"{"k": 3, "odd": true}"#,
            r#"{"verdict": 1}"#,
        ),
        (
            "smooth k=3 x=[[1,2,3],[4,5,6]] step",
            r#"{"row": [7, 8, 9]}"#,
            r#"{"row": [4.0, 5.0, 6.0], "label": "second"}"#,
            r#"{"x": [[1.0, 2.0, 3.0], [7.0, 8.0, 9.0]]}"#,
        ),
    ] {
        let printed = project.run(&format!(
            "rm -f seen; ninf call ./kit {call}={}",
            answering(answer)
        ));
        assert_eq!(printed.trim_end(), expected, "{call}");
        says(&project.read("seen"), &[seen]);
    }
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn a_call_whose_sizes_do_not_fit_the_routine_fails() {
    let project = kit();
    for (arguments, reason) in [
        (
            "choose letter=N method=seventeen-letters",
            "has 17 bytes, but the routine declares a length of 16",
        ),
        ("choose letter=1 method=euler", "reads a character"),
        (
            "scale_rows lda=1 a=[[1,2],[3,4]]",
            "dimension 1 of `INOUT double a(m, n)` is 2, but that of",
        ),
        (
            "scale_flat n=1 a=[1,2]",
            "the size of `INOUT double a(size)` is 2, but that of",
        ),
        (
            "scale_flat n=3000000 a=[1,2]",
            "`1000 * n` must fit the type `int`",
        ),
        (
            "few_evens n=10",
            "is 4, but that of the routine's result is 5",
        ),
        ("grow x=[6]", "is 1, but that of the routine's result is 2"),
        (
            "smooth k=2 x=[[1,2,3],[4,5,6]] step=false",
            "is 2, but that of the routine's array is 3",
        ),
    ] {
        project.refuses(&format!("ninf call ./kit {arguments}"), &[reason]);
    }
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn a_mismatch_is_refused_with_the_line_to_write() {
    let external = |declarations: &str| format!("subroutine f(n, x)\n{declarations}\nend\n");
    let below_a_procedure =
        "subroutine apply(g)\nexternal g\ncall g\nend\n".to_owned() + &external("");
    let in_module = |attribute| {
        format!("module q\ncontains\nsubroutine f(n, x) {attribute}\nend subroutine\nend\n")
    };
    let entry = "subroutine other(y)\nreal(8) y\nentry f(n, x)\nend\n".to_owned();
    for (params, source, fix) in [
        (
            "IN int n, IN double x",
            external(""),
            "declare `IN float x`",
        ),
        (
            "IN int n, IN double x",
            below_a_procedure,
            "declare `IN float x`",
        ),
        (
            "IN int n, IN double x",
            in_module(""),
            "declare `IN float x`",
        ),
        (
            "IN int n, IN double x",
            in_module("bind(c, name='f_')"),
            "declare `IN float x`",
        ),
        ("IN int n, IN double x", entry, "declare `IN float x`"),
        ("IN long n, IN float x", external(""), "declare `IN int n`"),
        (
            "IN int n, OUT unsigned *x",
            external("integer x"),
            "declare `OUT int *x`",
        ),
        ("IN int n, IN int x", external(""), "declare `IN float x`"),
        (
            "IN int n, IN dcomplex x(n)",
            external("real(8) x(n)"),
            "declare `IN double x(n)`",
        ),
        (
            "IN int n, OUT float *x",
            external("real x(0:n)"),
            "declare `OUT float x(n + 1)`",
        ),
        (
            "IN int n, OUT float x(n)",
            external(""),
            "declare `OUT float *x`",
        ),
        (
            "IN int n, IN float x(n)",
            external("real x(:, :)"),
            "declare `IN float x(<SIZE>, <SIZE>)`",
        ),
        (
            "IN int n, IN float x(n, n)",
            external("real x(n, n, 2)"),
            "declare `IN float x(n, n, 2)`",
        ),
        (
            "IN int n, IN char x",
            external("character(16) x"),
            "declare `IN string x`",
        ),
        (
            "IN int n, OUT float *x",
            external("real, intent(in) :: x"),
            "declare `IN float x`",
        ),
        (
            "IN int n, OUT float x(:)",
            external("real x(n)"),
            "declare `OUT float x(n)`",
        ),
        (
            "IN int n, x(IN float t)",
            external("real, external :: x\nprint *, x(1.0)"),
            "declare `float x(IN float t)`",
        ),
        (
            "IN int n, x(IN float t)",
            external("interface\nsubroutine x(t)\nreal(8) t\nend\nend interface"),
            "declare `x(IN double t)`",
        ),
        (
            "IN int n, IN float x",
            "subroutine f(n)\nend\n".to_owned(),
            "takes 1 argument, but is passed 2",
        ),
        (
            "IN int n, IN float x",
            "subroutine f(n, x, y)\nend\n".to_owned(),
            "is passed nothing for `real(4) :: y`",
        ),
    ] {
        let idl = format!(r#"Define f({params}) Required "a.o" Calls "Fortran" f(n, x);"#);
        assert_refused(
            &project(&idl, "a.f90", &source),
            &["m.idl:2", fix, "Check \"no\""],
        );
    }
    let function = "real function f(x)\nf = x\nend\n";
    for (body, fix) in [
        (r#"Calls "Fortran" r = f(x);"#, "declare `OUT float *r`"),
        (r#"Calls "Fortran" f(x);"#, "write `r = f(...)`"),
        (
            "{ double f_(float *); *r = f_(&x); }",
            "declare `float f_(float *);`",
        ),
    ] {
        let idl = format!(r#"Define f(IN float x, OUT double *r) Required "a.o" {body}"#);
        assert_refused(&project(&idl, "a.f90", function), &[fix]);
    }
    let as_c = r#"Define f(IN int n, IN float x[n][2]) Required "a.o" Calls "C" f_(n, x);"#;
    assert_refused(
        &project(as_c, "a.f90", &external("real x(n, 2)")),
        &["transposed", "`IN float x(n, 2)`", "`rowmajor`"],
    );
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn a_callback_follows_the_intents_and_sizes_of_a_module_s_interface() {
    let source = "module solver\ncharacter(4), parameter :: odd = \"(' )\"\nabstract interface\nsubroutine func(n, x, y)\n\
        integer, intent(in) :: n\nreal(8), intent(in) :: x(n)\nreal(8), intent(out) :: y(n, 2)\nend\nend interface\n\
        contains\nsubroutine solve(fcn, n, used, y)\nprocedure(func) :: fcn\ninteger, intent(in) :: n, used\n\
        real(8), intent(out) :: y(n, 2)\ncall fcn(used, [(1d0, i = 1, n)], y)\nend subroutine\nend\n";
    let project = project("", "a.f90", source);
    let text = project.run(&format!("{WITH_FC} ninf bind --module m a.f90 | tee m.idl"));
    says(
        &text,
        &["fcn(IN int n, IN double x(n), OUT double y(n, 2))"],
    );
    let call = |used| {
        format!(
            "solve n=2 used={used} fcn={}",
            answering(r#"{"y": [[1, 2], [3, 4]]}"#)
        )
    };
    assert_eq!(
        result(&project, &call(2)),
        r#"{"y": [[1.0, 2.0], [3.0, 4.0]]}"#
    );
    project.refuses(
        &format!("ninf call ./m {}", call(1)),
        &["is 2, but the one that the routine passes to it is 1"],
    );
    project.write("m.idl", text.replace("x(n), OUT", "x(n), IN"));
    assert_refused(&project, &["OUT double y(<SIZE>, <SIZE>)"]);
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn a_mismatch_may_be_meant() {
    let idl = r#"Define f(IN int n, IN dcomplex z(n), OUT double *s) Required "a.o" Check "no"
        Calls "Fortran" s = total(2 * n, z);"#;
    let source = "real(8) function total(n, x)\nreal(8) x(n)\ntotal = sum(x)\nend\n";
    assert_eq!(
        result(&project(idl, "a.f90", source), "f z=[[1,2],[3,4]]"),
        r#"{"s": 10.0}"#
    );
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn the_compiler_compares_a_call_of_a_module_that_is_already_built() {
    let library = "module lib\ncontains\nsubroutine pick(x, g, name, y, by)\nreal(8), intent(in) :: x(:)\n\
        interface\nsubroutine g(n, v)\ninteger, intent(in) :: n\nreal(8), intent(inout) :: v(n)\nend\nend interface\n\
        character(*) name\nreal(8), allocatable :: y(:)\ninteger, optional :: by\n\
        y = x(::by) + len(name)\ncall g(size(y), y)\nend subroutine\nend\n";
    let idl = |ty| {
        format!(
            r#"Library "lib/libpick.a";
            Define f(IN int n, IN {ty} x(2 * n), OUT double y(:), g(IN int n, INOUT double v(n)))
            Calls "Fortran" lib::pick(x, g, "abc", y, by = 2);"#
        )
    };
    let project = project(&idl("double"), "lib/lib.f90", library);
    project.run(&format!(
        "{WITH_FC} cd lib; $FC -fPIC -c lib.f90; ar rc libpick.a lib.o; rm lib.f90"
    ));
    let script = format!(
        "{WITH_FC} ninf build -I lib m.idl >&2; ninf call ./m f x=[1,2,3,4] g='cat >seen; echo {{}}'"
    );
    assert_eq!(project.run(&script), "{\"y\": [4.0, 6.0]}\n");
    project.write("m.idl", format!("Module m; {}", idl("float")));
    project.refuses(&script, &["the Fortran compiler refuses this call"]);
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn flags_of_the_main_program_take_effect() {
    let idl =
        r#"Define f(IN filename path, OUT double *y) Required "a.o" Calls "Fortran" f(path, y);"#;
    let source = "subroutine f(path, y)\ncharacter(*) path\nreal(8) y\n\
        open (10, file=path, form='unformatted', access='stream')\nread (10) y\nend\n";
    let project = project(idl, "a.f90", source);
    project.write("t.bin", 273.15_f64.to_be_bytes());
    let script = format!(
        "{WITH_FC} FFLAGS=-fconvert=big-endian ninf build m.idl >&2; ninf call ./m f path=t.bin"
    );
    assert_eq!(project.run(&script), "{\"y\": 273.15}\n");
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn bind_writes_what_the_declarations_say_and_leaves_gaps_for_the_rest() {
    let project = Project::copy_of("tests/c/bindings");
    let text = project.run(&format!("{WITH_FC} ninf bind kit.f90"));
    says(
        &text,
        &[
            "Define weigh(IN int n1_a, IN int n2_a, IN double a(n1_a, n2_a), OUT double w(n1_a))",
            "Calls \"Fortran\" y = kit::blend(x, scale, shift);",
            "Define table(IN int m, IN int n, OUT double t(:, :))",
            "Define twice_real(IN double x, OUT double *result)",
            "Calls \"Fortran\" result = kit::twice(x);",
            "Define choose(IN char letter, IN string method, OUT int *k, OUT string *status)",
            "INOUT double a(lda, n), IN int lda)",
            "Define sample(<MODE> double r, g(",
            "Define second(OUT long *k)",
        ],
    );
    project.write("all.idl", &text);
    project.refuses("ninf check all.idl", &["this gap must be filled"]);

    let whole: Vec<_> = text
        .split("\n\n")
        .filter(|entry| !entry.contains('<'))
        .collect();
    project.write(
        "m.idl",
        whole.join("\n\n").replace("Module kit", "Module m"),
    );
    assert_eq!(
        result(&project, "outer x=[1,2] y=[3]"),
        r#"{"a": [[3.0], [6.0]]}"#
    );
    assert_eq!(
        project.run("ninf call ./m c_length text=abc"),
        "{\"length\": 3.0}\n"
    );
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn bind_follows_kinds_modules_and_fixed_form_and_renames_reserved_words() {
    let project = Project::new();
    let old = "      SUBROUTINE OLD(N, X,\n     &  W)\n      USE KINDS\n      REAL(WP) X(N), W(1)\n      END\n";
    let new = "subroutine double(long, string, t)\nuse kinds\ninteger, intent(in) :: long\n\
        real(wp), intent(inout) :: string(-1:long, width)\ntype(point), optional :: t\nstring = 2 * string\nend\n\
        subroutine shaped(p)\nuse kinds\ntype(point) p\nend\n";
    let kinds = "module kinds\ninteger, parameter :: wp = selected_real_kind(12), width = 1\n\
        type point\nreal x\nend type\nend\n";
    project
        .write("old.f", old)
        .write("new.f90", new)
        .write("kinds.f90", kinds);
    let text = project.run(&format!("{WITH_FC} ninf bind --module m old.f kinds.f90"));
    says(
        &text,
        &["Define old(<MODE> int n, <MODE> double x(n), <MODE> double w(<SIZE>))"],
    );
    let text = project.run(&format!(
        "{WITH_FC} ninf bind --module m new.f90 kinds.f90 | tee m.idl"
    ));
    says(
        &text,
        &["shaped is left out: the IDL cannot pass `type(point) :: p`"],
    );
    assert_eq!(
        result(&project, "double_ string_=[[1],[2],[3]]"),
        r#"{"string_": [[2.0], [4.0], [6.0]]}"#
    );
    project.refuses(
        &format!("{WITH_FC} ninf bind new.f90"),
        &["add the file that defines the module"],
    );
    project.refuses("ninf bind m.idl", &["m.idl: its name must end"]);
}
