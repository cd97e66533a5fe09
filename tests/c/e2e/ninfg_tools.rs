//! `ng_gen`, its makefile and `ng_cc`.

use support::*;

const SHOP: &str = r#"Module shop;
Globals { #include <math.h> }
Globals { int visits; static int methods = 1, mpi = 1; }
CompileOptions "-DBONUS=100";
Library "-lm";
Define root(IN double x, OUT double *y) { *y = sqrt(x) + BONUS + EXTRA + visits++; }
Define twice(IN int n, INOUT int v[n], seen(IN int k[1])) Required "twice.o given.o" Calls "C" twice(n, v);
Define odd$name(OUT int *r) { *r = SIZE * methods * mpi; }
DefClass till "a <b> & c" { DefMethod open(OUT int *r) { *r = 3; } }
"#;

fn shop() -> Project {
    let project = Project::new();
    project.write("some.idl", SHOP);
    project.write(
        "twice.c",
        "#include \"grpc.h\"\ntwice(n, v) int *v; { while (n--) v[n] *= two(); }\n",
    );
    project.write("two.c", "int two(void) { return 2; }\n");
    project.run("cc -c two.c -o given.o");
    project
}

#[test]
fn a_module_builds_runs_and_cleans() {
    let shop = shop();
    shop.run("ng_gen -g -DSIZE=6 some.idl; make -j2 -f shop.mak CFLAGS=-DEXTRA=10 all install");
    let results = shop.run(
        "ninf call _stub_root root x=4; ninf call _stub_twice twice v=[1,2]
        ninf call '_stub_odd$name' 'odd$name'; ninf call _stub_till till.open",
    );
    assert_eq!(
        results,
        "{\"y\": 112.0}\n{\"v\": [2, 4]}\n{\"r\": 6}\n{\"r\": 3}\n"
    );

    let inf = shop.read("_stub_twice.inf");
    assert_eq!(shop.run("./_stub_twice -i"), inf);
    says(
        &inf,
        &[
            "name=\"shop/twice\"",
            "<rci:scalarref val=\"0\"/>",
            "ioMode=\"none\" dataType=\"callback\"",
        ],
    );
    let host = shop.run("uname -n").trim().to_owned();
    let path = shop.path("_stub_till").canonicalize().unwrap();
    let nrf = shop.read(&format!("shop.{host}.nrf"));
    says(&nrf, &[&format!("<rei:path>{}</rei:path>", path.display())]);
    assert!(
        nrf.contains(&inf) && nrf.contains(">a &lt;b&gt; &amp; c<"),
        "{nrf}"
    );
    let class = shop.run("sed -n 's/^GridRPC-Stub:: //p; s/^ //p' *.ngdef | base64 -d");
    assert_eq!(class.matches("<ninf:description").count(), 4, "{class}");

    shop.run("make -f shop.mak clean; test ! -e _stub_root.c; test -x _stub_root");
    let left = shop.run("make -s -f shop.mak veryclean; LC_ALL=C ls -A");
    assert_eq!(left, "given.o\nshop.mak\nsome.idl\ntwice.c\ntwo.c\n");
}

#[test]
fn a_users_makefile_includes_ours_and_compiles_with_ng_cc() {
    let project = Project::new();
    project.write("idl/m.idl", "Module m; Compiler \"ng_cc\"; Linker \"$(NG_DIR)/bin/ng_cc\";
        Globals { #include \"lib.h\" } Define f(IN float x, OUT double *r) Required \"lib.c\" Calls set(r, x);");
    project.write("idl/lib.h", "int set(double *, double);\n");
    project.write(
        "lib.c",
        "int set(double *r, double x) { *r = x; return 0; }\n",
    );
    project.write(
        "hello.c",
        "#include \"grpc.h\"\nmain() { puts(\"hello\"); return GRPC_NO_ERROR; }\n",
    );
    project.write(
        "Makefile",
        "CC = $(NG_DIR)/bin/ng_cc\nall: hello\ninclude m.mak\n\
        m.mak: idl/m.idl\n\t$(NG_DIR)/bin/ng_gen $<\nhello: hello.o\nclean:\n\trm hello\n",
    );
    let printed = project
        .run("PATH=/usr/bin:/bin make >&2; ./hello; ninf call _stub_f f x=1.5; make -s clean");
    assert_eq!(printed, "hello\n{\"r\": 1.5}\n");
    assert!(!project.has("hello") && !project.has("_stub_f.o"));
    project.run(
        "cc hello.o -o hello -L$NG_DIR/lib -lnggrpc -lngclient -lngcommon -lngnet -lngutility",
    );
}

#[test]
fn a_client_finds_executables_in_both_files_and_a_worker_is_a_client() {
    let project = Project::new();
    let calls = r#"#include "grpc.h"
        int ask(char *config, char *name, int n) {
            grpc_function_handle_t handle;
            int result = -1;
            assert(grpc_initialize(config) == GRPC_NO_ERROR);
            assert(grpc_function_handle_default(&handle, name) == GRPC_NO_ERROR);
            assert(grpc_call(&handle, n, &result) == GRPC_NO_ERROR);
            assert(grpc_function_handle_destruct(&handle) == GRPC_NO_ERROR);
            assert(grpc_finalize() == GRPC_NO_ERROR);
            return result;
        }"#;
    project.write("ask.c", calls);
    project.write(
        "client.c",
        r#"#include "grpc.h"
        main(int c, char **v) { printf("%d\n", ask(v[1], "m/outer", 20)); }"#,
    );
    project.write(
        "m.idl",
        r#"Module m; Compiler "ng_cc"; Linker "ng_cc";
        Define inner(IN int n, OUT int *r) { *r = 2 * n + grpc_is_canceled_np(&error); }
        Define outer(IN int n, OUT int *r) Required "ask.o"
        { *r = ask(getenv("INNER_CONF"), "m/inner", n + 1) + grpc_is_canceled_np(&error); }"#,
    );
    let host = project.run("uname -n").trim().to_owned();
    let file = project.path(&format!("m.{host}")).display().to_string();
    let server = format!(
        "<SERVER>\nhostname {host}\ninvoke_server Local\nenvironment INNER_CONF={}\n</SERVER>\n",
        project.path("4.conf").display()
    );
    let source = format!("type NRF\ntag t\nsource {file}.nrf");
    project.write(
        "5.conf",
        format!("{server}<INFORMATION_SOURCE>\n{source}\n</INFORMATION_SOURCE>\n"),
    );
    project.write(
        "4.conf",
        format!("{server}<LOCAL_LDIF>\nfilename {file}.ngdef\n</LOCAL_LDIF>\n"),
    );
    project.run("ng_gen m.idl; make -j2 -f m.mak; ng_cc -o client client.c ask.o");
    assert_eq!(project.run("./client 5.conf"), "42\n");
}

#[test]
fn the_environment_chooses_compiler_and_linker() {
    let project = Project::new();
    project.write("m.idl", "Module m; Define f() { }");
    let tools = "export NG_COMPILER='echo compile' NG_LINKER='echo link';";
    let last = |script: &str| project.run(&format!("{tools} {script} | tail -1"));
    let (compiled, linked) = (last("ng_cc -c x.o"), last("ng_cc x.o"));
    assert!(
        compiled.starts_with("compile -I") && compiled.ends_with("/include -c x.o\n"),
        "{compiled}"
    );
    assert!(
        linked.starts_with("link -I") && linked.contains("libninf.a"),
        "{linked}"
    );
    let plan = project.run(&format!("{tools} ng_gen m.idl; make -n -f m.mak"));
    says(&plan, &["echo compile", "echo link"]);
    project.write("m.idl", "Module m; Compiler \"mycc\"; Define f() { }");
    let plan = project.run(&format!("{tools} ng_gen m.idl; make -n -f m.mak CC=thecc"));
    assert!(
        plan.starts_with("mycc ") && plan.contains("\nthecc "),
        "{plan}"
    );
}

#[test]
fn options_and_errors() {
    let project = Project::new();
    project.write("inc/n.h", "#define N 4\n");
    project.write(
        "m.idl",
        "#include \"n.h\"\nModule m;\nDefine f(IN int v[N], IN int N2) { }\n",
    );
    for options in [
        "-Iinc",
        "--with-cpp='cc -E -xc -Iinc'",
        "--with-cpp='sed s/N]/4]/;1d'",
    ] {
        let dump = project.run(&format!("ng_gen -d {options} m.idl"));
        assert!(
            dump.contains("Define f(IN int v[4], IN int N2)"),
            "{options}: {dump}"
        );
    }
    let before = project.read("_stub_f.c");
    let error = project.refuse("ng_gen --no-cpp m.idl");
    assert!(error.starts_with("\"m.idl\", line 3: "), "{error}");
    assert!(
        project
            .refuse("ng_gen m.idl")
            .starts_with("\"m.idl\", line 1: n.h")
    );
    assert_eq!(project.read("_stub_f.c"), before);
    assert!(project.run("ng_gen -h").starts_with("Usage: ng_gen"));
    assert!(project.refuse("ng_gen").contains("name one IDL file"));
}

/// Builds a case beside the routines that it calls.
fn build_case(folder: &str, name: &str) {
    let project = Project::copy_of("tests/idl/cases");
    let file = repository().join(folder).join(format!("{name}.idl"));
    succeed(project.command("ng_gen").arg(file));
    // There is a link for each entry, and those with the unoptimised static library are slow.
    project.run(r#"make -j2 -f *.mak NG_LIBS="-L$NG_DIR/lib -Wl,-rpath,$NG_DIR/lib -lninf -lm""#);
    let count = |pattern| project.run(&format!("cat {pattern} | grep -c '<rci:class '"));
    assert_eq!(
        count("*.nrf"),
        project.run("ls _stub_*.c | wc -l"),
        "{name}"
    );
    assert_eq!(count("*.nrf"), count("*.inf"), "{name}");
}

#[test]
fn the_cases_build() {
    let names = "callbacks cancel class_state expressions files preprocessor scalars sections spellings strings";
    for name in names.split(' ') {
        build_case("ninf-idl/tests/cases", name);
    }
    for name in ["calls_c", "fortran", "fortran_upper"] {
        build_case("tests/idl/cases", name);
    }
}

#[test]
#[ignore = "needs gfortran and g++"]
fn fortran_and_cpp_are_built_by_implicit_rules() {
    let project = Project::new();
    project.write(
        "m.idl",
        r#"Module m; FortranFormat "%s__";
        Define f(IN int n, OUT int *r) Required "add.o" Calls "Fortran" add_one(n, r);
        Define g(OUT int *r) Language "C++" { *r = *new int(3); }"#,
    );
    project.write(
        "add.f",
        "      subroutine add_one(n, k)\n      print *, n\n      k = n + 1\n      end\n",
    );
    project.run("ng_gen m.idl; make -j2 -f m.mak");
    let printed = project.run("ninf call _stub_f f n=4; ninf call _stub_g g");
    assert_eq!(printed, "{\"r\": 5}\n{\"r\": 3}\n");
}

#[test]
#[ignore = "needs Open MPI and ScaLAPACK"]
fn mpi_entries_build_both_ways() {
    let project = Project::new();
    project.write(
        "m.idl",
        r#"Module m;
        Globals { void Cblacs_pinfo(int *, int *); }
        Define size(OUT allocate int *n) Backend "MPI" Required "size.o" Calls size(n);
        Define grid(OUT allocate int *n) Backend "BLACS" { int me; Cblacs_pinfo(&me, n); }
        Define old(OUT int *n) Backend "MPI" { if (ng_stub_rank == 0) *n = nprocs; }"#,
    );
    project.write(
        "size.c",
        "#include <mpi.h>\nvoid size(int *n) { MPI_Comm_size(MPI_COMM_WORLD, n); }\n",
    );
    let printed = project.run(
        "ng_gen m.idl; make -j2 -f m.mak >&2; ninf build m.idl >&2
        export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
        for words in '_stub_size size' '_stub_grid grid' 'm grid' '_stub_old old'; do ninf call $words --ranks 2; done",
    );
    assert_eq!(printed, "{\"n\": 2}\n".repeat(4));
    let refusal = project.run("! ninf call m size 2>&1");
    says(&refusal, &["as in `--ranks 4`"]);
}
