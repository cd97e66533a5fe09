//! What is particular to one compiler.

use support::*;

use super::project;

const DIVIDE: &str =
    r#"Define f(IN double x, OUT double *y) Required "a.o" Calls "Fortran" y = inverse(x);"#;
const INVERSE: &str = "real(8) function inverse(x)\nreal(8) x\ninverse = 1 / x\nend\n";

#[test]
#[ignore = "needs gfortran"]
fn gfortran_traps_and_prints_its_own_backtrace_when_asked() {
    let project = project(DIVIDE, "a.f90", INVERSE);
    let call =
        |flags| format!("FC=gfortran FFLAGS='{flags}' ninf build m.idl >&2; ninf call ./m f x=0");
    assert_eq!(project.run(&call("")), "{\"y\": \"Infinity\"}\n");
    let trapped = project.refuse(&call("-ffpe-trap=zero"));
    says(&trapped, &["SIGFPE", "a.f90:3"]);
    assert!(!trapped.contains("Backtrace for this error"), "{trapped}");
    project.refuses(
        &call("-ffpe-trap=zero -fbacktrace"),
        &["Backtrace for this error"],
    );
}

#[test]
#[ignore = "needs gfortran"]
fn gfortran_s_flags_change_what_is_compared() {
    let project = project(
        DIVIDE,
        "a.f",
        "      function inverse(x)\n      real inverse\n      inverse = 1 / x\n      end\n",
    );
    let call =
        |flags| format!("FC=gfortran FFLAGS='{flags}' ninf build m.idl >&2; ninf call ./m f x=4");
    project.refuses(&call(""), &["declare `IN float x`"]);
    for flags in [
        "-fdefault-real-8 -fdefault-integer-8 -std=f95 -ffixed-form -g0",
        "-freal-4-real-8 -fno-underscoring -fcheck=all",
    ] {
        assert_eq!(project.run(&call(flags)), "{\"y\": 0.25}\n");
    }
}

#[test]
#[ignore = "needs gfortran"]
fn gfortran_shows_how_a_procedure_without_an_interface_is_called() {
    let source = "subroutine f(g, a)\nreal(8) a(3)\ncall g(2 * a(1), a, 1)\nend\n";
    for (params, fix) in [
        (
            "IN float t, IN double a(3), IN int k",
            "g(IN double t, IN double a(3), IN int k)",
        ),
        (
            "IN double t, IN double a, IN int k",
            "g(IN double t, IN double a(<SIZE>), IN int k)",
        ),
        (
            "IN double t, IN double a(3)",
            "g(IN double t, IN double a(3), IN int x3)",
        ),
    ] {
        let idl = format!(
            r#"Define f(IN double a(3), g({params})) Required "a.o" Calls "Fortran" f(g, a);"#
        );
        project(&idl, "a.f90", source).refuses("FC=gfortran ninf build m.idl", &[fix]);
    }
}

/// Neither compiler can be had here, so a script takes the options of their manuals and runs gfortran.
#[test]
#[ignore = "needs gfortran"]
fn ifx_and_nvfortran_get_the_options_of_their_manuals() {
    for (version, main) in [
        ("ifx (IFX) 2025.0.0", "MAIN__"),
        ("nvfortran 24.9-0", "MAIN_"),
    ] {
        let script = format!(
            r#"#!/bin/sh
for word; do
    shift
    case $word in
    --version) exec echo '{version}' ;;
    -J* | -isystem | -iquote | -f[!P]*) echo "unknown option $word" >&2; exit 1 ;;
    -module) set -- "$@" -J ;;
    -dryrun) set -- "$@" '-###' ;;
    -r8) set -- "$@" -fdefault-real-8 ;;
    -free | -Mfree) ;;
    *) set -- "$@" "$word" ;;
    esac
    last=$word
done
gfortran "$@"
case $last in */main/ninf.o) objcopy --redefine-sym main={main} "$last" ;; esac
"#
        );
        let module =
            "module m\ncontains\nreal function inverse(x)\ninverse = 1 / x\nend function\nend\n";
        let project = project(DIVIDE, "a.f90", module);
        project
            .write("fc", script.replace("-f[!P]*", "-f[!Pr]*"))
            .run("chmod +x fc");
        let call =
            |flags| format!("FC=$PWD/fc FFLAGS={flags} ninf build m.idl >&2; ninf call ./m f x=4");
        project.refuses(&call(""), &["declare `IN float x`"]);
        assert_eq!(project.run(&call("-r8")), "{\"y\": 0.25}\n");
    }
}

/// This runs the host's side and asks CUDA's library for its version, which needs no GPU.
#[test]
#[ignore = "needs nvcc"]
fn a_cuda_source_is_compiled_compared_and_linked() {
    let source = "__global__ void fill(float *x) { x[threadIdx.x] = 1; }
        void launch(float *x) { fill<<<1, 1>>>(x); }
        int version(long extra) { int v = 0; cudaRuntimeGetVersion(&v); return (v >= 10000) + extra; }";
    let idl = |ty| {
        format!(r#"Define f(IN {ty} k, OUT int *v) Required "a.o" Calls "C++" v = version(k);"#)
    };
    let call = "ninf build m.idl >&2; ninf call ./m f k=41";
    assert_eq!(
        project(&idl("long"), "a.cu", source).run(call),
        "{\"v\": 42}\n"
    );
    project(&idl("float"), "a.cu", source).refuses(call, &["declare `IN long k`"]);
}
