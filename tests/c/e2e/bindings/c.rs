//! Sources in C and C++.

use support::*;

use super::{assert_refused, project, result};

#[test]
fn a_mismatch_with_a_c_definition_is_refused_with_the_line_to_write() {
    let idl = r#"Define f(IN long n, IN double x[n], OUT int *r) Required "a.o" Calls f(n, x, r);"#;
    for (params, fix) in [
        ("long n, float *x, int *r", "declare `IN float x[n]`"),
        ("int n, double *x, int *r", "declare `IN int n`"),
        ("double n, double *x, int *r", "declare `IN double n`"),
        ("long *n, double *x, int *r", "declare `IN long *n`"),
        ("long n, double x, int *r", "declare `IN double x`"),
        (
            "long n, double *x, unsigned *r",
            "declare `OUT unsigned int *r`",
        ),
        ("long n, real *x, int *r", "declare `IN float x[n]`"),
        (
            "long n, double _Complex *x, int *r",
            "declare `IN dcomplex x[n]`",
        ),
        ("long n, double **x, int *r", "takes `x` as `double **`"),
        (
            "long n, struct mixed *x, int *r",
            "takes `x` as `struct mixed *`",
        ),
        ("long n, double *x", "takes 2 arguments, but is passed 3"),
    ] {
        let source = format!(
            "typedef float real; struct mixed {{ double a; int b; }};\nvoid f({params}) {{ }}"
        );
        assert_refused(&project(idl, "a.c", &source), &["m.idl:2", fix]);
    }
}

#[test]
fn other_spellings_of_a_signature_give_the_answer() {
    let idl = r#"Define f(IN long n, IN float k, IN double x[n], OUT dcomplex *r) Required "a.o" Calls f(n, k, x, r);"#;
    let body = "{ ((double *)r)[1] = k * ((const double *)x)[n - 1]; }";
    for head in [
        "void f(const unsigned long long n, float k, const double *restrict x, double _Complex *r)",
        "typedef struct { double re, im; } z; struct p { double x, y, z; }; void f(long n, float k, struct p *x, z *r)",
        "void f(long n, float k, double x[n][1], void *r, ...)",
        "f(n, k, x, r) long n; float k; double x[]; void *r;",
    ] {
        let project = project(idl, "a.c", &format!("{head} {body}"));
        assert_eq!(
            result(&project, "f k=0.5 x=[1,2,3]"),
            r#"{"r": [0.0, 1.5]}"#,
            "{head}"
        );
    }
}

#[test]
fn constants_take_the_routine_s_types_and_results_are_kept() {
    let idl = r#"
        Define f(IN int n, OUT float *r) Required "a.o" Calls r = mix(1, -2.5e-1, max(n, 2, 3) * 2, "N", 'x', true, NULL);
        Define name(OUT string *s) Required "a.o" Calls s = name();
        Define area(OUT double *r, double g(IN double x)) Required "a.o" Calls r = area(g, 0);
        Define root(IN double x, OUT double *r) Calls r = cbrt(x);
        Library "-lm";"#;
    let source = r#"
        float mix(double a, float b, long c, char d, char e, _Bool f, int *g) {
            return a + b + c + 100 * (d == 'N' && e == 'x' && f && !g);
        }
        const char *name(void) { return "wool"; }
        double area(double (*g)(double, void *), void *data) { return 2 * g(1, data); }"#;
    let project = project(idl, "a.c", source);
    assert_eq!(result(&project, "f n=5"), r#"{"r": 110.75}"#);
    assert_eq!(project.run("ninf call ./m name"), "{\"s\": \"wool\"}\n");
    assert_eq!(project.run("ninf call ./m root x=8"), "{\"r\": 2.0}\n");
    assert_eq!(
        project.run(r#"ninf call ./m area g='cat >seen; echo {\"g\": 4}'"#),
        "{\"r\": 8.0}\n"
    );
}

#[test]
fn a_body_cannot_call_by_a_missing_or_wrong_prototype() {
    let source = "double model(double x) { return 2.5 * x; } void fill(float *x) { *x = 1; }";
    let body = |text: &str| {
        project(
            &format!(r#"Define f(IN double x, OUT double *r) Required "a.o" {text}"#),
            "a.c",
            source,
        )
    };
    for (text, fix) in [
        ("{ *r = model(x); }", "include its header or declare it"),
        (
            "{ float model(float); *r = model(x); }",
            "declare `double model(double);`",
        ),
        (
            "{ double model(); *r = model(1); }",
            "declare `double model(double);`",
        ),
        ("{ void fill(float *); fill(r); }", "make the types agree"),
        ("Calls r = abs(x);", "make the types agree"),
        ("Calls model(x);", "write `r = model(...)`"),
    ] {
        assert_refused(&body(text), &[fix]);
    }
    assert_eq!(
        result(&body("{ double model(double); *r = model(x); }"), "f x=5"),
        r#"{"r": 12.5}"#
    );
    let bits = r#"Define f(OUT int *r) Required "a.o" Check "no" Calls fill(r);"#;
    assert_eq!(
        result(&project(bits, "a.c", source), "f"),
        format!(r#"{{"r": {}}}"#, 1_f32.to_bits())
    );
}

#[test]
fn a_callback_must_be_what_the_routine_calls() {
    let idl =
        r#"Define f(OUT double *r, g(IN float x, OUT double *y)) Required "a.o" Calls r = f(g);"#;
    let project = project(idl, "a.c", "double f(double (*g)(double)) { return g(1); }");
    assert_refused(&project, &["declare it like `double g(IN double x1)`"]);
}

#[test]
fn ng_gen_takes_what_a_build_refuses() {
    let idl = r#"Define f(IN int n, OUT int *r) Required "a.o" { *r = twice(n); }
        Define g(IN long n, IN double a[n][n]) Required "a.o" Calls "Fortran" twice(n, a);"#;
    let project = project(idl, "a.c", "int twice(int n) { return 2 * n; }");
    says(&project.run("ninf check m.idl"), &["ok, 2 entries\n"]);
    let printed = project.run("ng_gen m.idl >&2; make -s -f m.mak >&2; ninf call ./_stub_f f n=21");
    assert_eq!(printed, "{\"r\": 42}\n");
}

#[test]
fn a_stream_that_is_left_open_is_flushed_before_its_file_is_sent() {
    let idl = r#"Define f(OUT filename path) { fputs("kept", fopen(path, "w")); }"#;
    let project = project(idl, "unused", "");
    result(&project, "f path=out.txt");
    assert_eq!(project.read("out.txt"), "kept");
}

#[test]
#[ignore = "needs g++"]
fn cpp_functions_are_found_and_compared_without_a_header() {
    let source = "#include <complex>
        namespace geometry { double size(int) { return -1; } double size(const double &r) { return 2 * r; } }
        void turn(const std::complex<double> *z, std::complex<double> &w) { w = *z * std::complex<double>(0, 1); }
        extern \"C\" void half(float *x) { *x /= 2; }";
    let idl = r#"Define size(IN double r, OUT double *d) Required "a.o" Calls "C++" d = geometry::size(r);
        Define turn(IN dcomplex *z, OUT dcomplex *w) Required "a.o" Calls "C++" turn(z, w);"#;
    let right = project(idl, "a.cpp", source);
    assert_eq!(result(&right, "size r=4"), r#"{"d": 8.0}"#);
    assert_eq!(
        right.run("ninf call ./m turn z=[[1,2]]"),
        "{\"w\": [-2.0, 1.0]}\n"
    );
    for (define, fix) in [
        (
            r#"f(INOUT double *x) Required "a.o" Calls half(x);"#,
            "declare `INOUT float *x`",
        ),
        (
            r#"f(IN scomplex *z, OUT dcomplex *w) Required "a.o" Calls "C++" turn(z, w);"#,
            "declare `IN dcomplex *z`",
        ),
    ] {
        assert_refused(
            &project(&format!("Define {define}"), "a.cpp", source),
            &[fix],
        );
    }
}

#[test]
fn a_call_fails_where_a_sign_or_the_rows_of_a_matrix_would_change() {
    let idl = r#"Define f(IN int i, IN int m, IN int n, IN double a[m][n], OUT double *r) Required "a.o" Calls r = f(i, a);"#;
    let source = "double f(unsigned i, double a[][3]) { return a[i][0]; }";
    let rows = project(idl, "a.c", source);
    assert_eq!(result(&rows, "f i=1 a=[[1,2,3],[4,5,6]]"), r#"{"r": 4.0}"#);
    rows.refuses(
        "ninf call ./m f i=1 a=[[1,2],[3,4],[5,6]]",
        &["is 2, but the one that `f` in a.c declares is 3"],
    );
    rows.refuses("ninf call ./m f i=-1 a=[[1,2,3]]", &["`IN int i` is -1"]);
    assert_refused(
        &project(&idl.replace("a[m][n]", "a(m, n)"), "a.c", source),
        &["write each size in brackets"],
    );
}

#[test]
fn a_prototype_widens_to_long_double() {
    let idl = r#"Globals { double f(long double); }
        Define f(IN double x, OUT double *r) Required "a.o" Calls r = f(x);"#;
    let project = project(idl, "a.c", "double f(long double x) { return 2 * x; }");
    assert_eq!(result(&project, "f x=1.5"), r#"{"r": 3.0}"#);
}

#[test]
fn a_function_of_the_c_library_is_not_called_with_other_types() {
    let idl = r#"Library "-lm"; Define f(IN double x, OUT double *r) Calls r = pow(x, 2);"#;
    assert_refused(&project(idl, "a.c", ""), &["pow", "double"]);
    let right = project(&idl.replace("x, 2)", "x, 2.0)"), "a.c", "");
    assert_eq!(result(&right, "f x=3"), r#"{"r": 9.0}"#);
}

#[test]
fn an_output_that_the_routine_cannot_write_is_refused() {
    let source = "void copy(const double *x, double *const y) { *y = *x; }";
    let with = |mode| {
        let idl = format!(
            "Define f({mode} double x[1], OUT double *y) Required \"a.o\" Calls copy(x, y);"
        );
        project(&idl, "a.c", source)
    };
    assert_refused(&with("OUT"), &["make `x` IN"]);
    assert_eq!(result(&with("IN"), "f x=[2]"), r#"{"y": 2.0}"#);
}
