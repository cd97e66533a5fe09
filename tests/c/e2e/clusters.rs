//! Sites that are not like this machine: they lack libraries, or build the program themselves.

use serde_json::json;
use support::*;

/// Writes the site `far`, with a cache of its own.
fn aim(project: &Project, host: &str, setup: &str, lines: &str) {
    let name = project.root().file_name().unwrap().display();
    let cache = match host {
        "old" => format!("/tmp/{name}"),
        _ => project.at("cache"),
    };
    let setup = format!("setup = ['export XDG_CACHE_HOME={cache}', '{setup}']");
    project.write(
        "ninf.toml",
        format!("[sites.far]\nurl = 'ssh://{host}'\n{setup}\n{lines}\n"),
    );
}

/// Runs a call on that site in a terminal, where it says what it copies and builds.
fn shown(project: &Project, call: &str) -> String {
    project.write("call", format!("ninf call {call} --on far"));
    project.run("SHELL=/bin/sh script -qec 'sh call' /dev/null </dev/null")
}

#[test]
#[ignore = "needs sshd, gfortran and LAPACK"]
fn lapack_runs_on_an_old_host_and_is_copied_once() {
    let project = Project::copy_of("examples/dgesv");
    project.run("ninf build lapack.idl");
    aim(&project, "old", "true", "");
    let solve = || {
        let shown = shown(&project, "./lapack dgesv a='[[2,0],[0,4]]' b='[[2],[2]]'");
        says(&shown, &[r#""b": [[1.0], [0.5]]"#]);
        shown
    };
    says(&solve(), &["copying libc.so.6", "copying libgfortran.so.5"]);
    assert!(!solve().contains("copying"));

    // The copies keep their sizes and their dates.
    let name = project.root().file_name().unwrap().display();
    project.run(&format!(
        r#"cd "$TESTBED_SSH_DIR/old/tmp/{name}/ninf/staged"
        for file in $(ls -d */lapack */libgfortran.so.5); do
            cp -p "$file" ~/before
            dd if=/dev/zero of="$file" bs=4096 seek=9 count=1 conv=notrunc status=none
            touch -r ~/before "$file"
        done"#
    ));
    let again = solve();
    says(&again, &["copying lapack", "copying libgfortran"]);
    assert_eq!(again.matches("copying").count(), 2, "{again}");
}

#[test]
#[ignore = "needs sshd"]
fn a_routine_on_an_old_host_runs_its_programs_and_has_a_backtrace() {
    let idl = r#"Module m;
        Define run(OUT int *status) { *status = system("/lib64/libc.so.6 | grep -q 2.17"); }
        Define crash() { *(volatile int *)0 = 1; }"#;
    let project = Project::built("m.idl", idl, "ninf build m.idl");
    aim(&project, "old", "true", "");
    assert_eq!(
        project.json("ninf call ./m run --on far"),
        json!({"status": 0})
    );
    project.refuses(
        "ninf call ./m crash --on far",
        &["SIGSEGV", "crash at", "m.idl:3"],
    );
}

const ANSWER: &str = r#"Module m;
    Library "-L $(LIB) -lanswer -ldl";
    Globals { #include <dlfcn.h> }
    Globals { int answer(void); }
    Define linked(OUT int *r) { *r = answer(); }
    Define opened(OUT int *r) { *r = ((int (*)(void))dlsym(dlopen("libplugin.so", RTLD_NOW), "answer"))(); }
    Define read_table(OUT int *r) { *r = system("grep -q deep $NINF_STAGED/tables/a/b"); }"#;

#[test]
#[ignore = "needs sshd"]
fn a_library_is_brought_unless_setup_provides_it_and_a_staged_one_is_found() {
    let script = r#"make() { mkdir -p $1; echo "int answer(void) { return $3; }" | cc -shared -fPIC -xc - -o $1/$2; }
        make built libanswer.so 1; make theirs libanswer.so 2; make . libplugin.so 3
        LIB=$PWD/built ninf build m.idl; mv built ours"#;
    let project = Project::built("m.idl", ANSWER, script);
    project.write("tables/a/b", "deep");
    let call = |name| {
        project.json(&format!(
            "LD_LIBRARY_PATH=$PWD/ours ninf call ./m {name} --on far"
        ))
    };
    aim(&project, "plain", "true", "");
    assert_eq!(call("linked"), json!({"r": 1}));
    assert_eq!(project.run("find cache -name 'libc.so*'"), "");
    let setup = format!("export LD_LIBRARY_PATH={}", project.at("theirs"));
    aim(&project, "plain", &setup, "");
    assert_eq!(call("linked"), json!({"r": 2}));
    aim(
        &project,
        "plain",
        &setup,
        "stage = ['libplugin.so', 'tables']",
    );
    let results = ["linked", "opened", "read_table"].map(|name| call(name)["r"].clone());
    assert_eq!(results, [2, 3, 0]);

    // A staged library goes by its soname too, and a site's that lacks a function is passed over.
    project.run(
        "echo 'int answer(void) { return 4; }' | cc -shared -fPIC -xc - -Wl,-soname,libanswer.so -o libanswer.so.1.2
        echo 'int other;' | cc -shared -fPIC -xc - -o theirs/libanswer.so",
    );
    aim(&project, "plain", &setup, "stage = ['libanswer.so.1.2']");
    assert_eq!(call("linked"), json!({"r": 4}));
    aim(&project, "plain", &setup, "");
    assert_eq!(call("linked"), json!({"r": 1}));
}

#[test]
#[ignore = "needs sshd"]
fn a_brought_library_that_changes_is_brought_again_and_stops_a_resume() {
    let project = Project::new();
    project.write("m.idl", ANSWER).write("in.csv", "row\n1\n");
    let make = |answer| {
        let source = format!("int answer(void) {{ return {answer}; }}");
        let build = "cc -shared -fPIC -xc - -o libanswer.so; touch -d @1 libanswer.so";
        project.run(&format!("echo '{source}' | {build}"));
    };
    make(1);
    project.run("LIB=$PWD ninf build m.idl");
    aim(&project, "old", "true", "");
    let map = "ninf map ./m linked --params in.csv --out out.csv --journal journal -n 1 --on far";
    project.run(map);
    make(2);
    assert_eq!(
        project.json("ninf call ./m linked --on far"),
        json!({"r": 2})
    );
    project.refuses(map, &["--old-results"]);
}

#[test]
#[ignore = "needs sshd and Open MPI"]
fn mpi_is_never_brought() {
    let project = Project::copy_of("tests/c/mpi");
    project.run("ninf build crew.idl");
    aim(&project, "old", "true", "");
    let call = "ninf call ./crew roll ranks=2 --ranks 2 --on far";
    project.refuses(call, &["libmpi.so", r#"build = "site""#]);
}

#[test]
#[ignore = "needs sshd and gfortran"]
fn a_site_builds_once_and_its_errors_name_our_lines() {
    let project = Project::new();
    let idl = |body: &str| {
        let text = format!(
            "Module m;\n#include \"../common/size.h\"\n\
             Define f(OUT double *r) Required \"src/f.o\" Calls \"Fortran\" f(r);\n\
             Define g(OUT int *r) {{ {body} }}\n"
        );
        project.write("code/m.idl", text);
    };
    idl("*r = SIZE + OURS + MORE + THEIRS;");
    project.write(
        "common/size.h",
        "#include <base.h>\n#define SIZE (BASE + 1)\n",
    );
    let base = "#if __has_include(\"tuned.h\")\n#define BASE 10\n#else\n#define BASE 0\n#endif\n";
    project
        .write("headers/base.h", base)
        .write("headers/tuned.h", "");
    project.write(
        "code/src/f.f90",
        "subroutine f(r)\nreal(8) r\ninclude 'r.inc'\nend\n",
    );
    project.write("code/src/r.inc", "r = 2.5\n");
    project.run("CC='cc -DTHEIRS=0' CFLAGS=-DMORE=50 ninf build -I headers -D OURS=50 code/m.idl");
    project.write("site.sh", "export CFLAGS=-DTHEIRS=1000");
    aim(
        &project,
        "plain",
        &format!(". {}", project.at("site.sh")),
        "build = 'site'",
    );
    says(&shown(&project, "./m g"), &["building m", r#"{"r": 1111}"#]);
    let again = shown(&project, "./m f");
    assert!(
        again.contains("2.5") && !again.contains("building") && !again.contains("copying"),
        "{again}"
    );

    project.write("code/src/r.inc", "r = 3.5\n");
    says(
        &shown(&project, "./m f"),
        &["copying r.inc", "building m", "3.5"],
    );
    project.write("site.sh", "");
    let place = format!("{}:4:", project.at("code/m.idl"));
    project.refuses(
        "ninf call ./m g --on far",
        &[&place, "THEIRS", "did not build there"],
    );
}

#[test]
#[ignore = "needs sshd, Open MPI and MPICH"]
fn an_mpi_routine_is_built_against_the_sites_mpich() {
    let idl = r#"Module m;
#include <mpi.h>
        Globals { #include <signal.h> }
        Define sum(IN broadcast int fatal, OUT allocate int *total, OUT allocate string *library) Backend "MPI" {
            static char version[MPI_MAX_LIBRARY_VERSION_STRING];
            int rank, length;
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            if (rank == 2 && fatal) raise(fatal);
            MPI_Reduce(&rank, total, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
            MPI_Get_library_version(version, &length);
            version[5] = 0;
            *library = version;
        }"#;
    let project = Project::built(
        "m.idl",
        idl,
        "ninf build m.idl; readelf -d m | grep -q libmpi.so.40",
    );
    let lines = "build = 'site'\nmpi_command = 'mpiexec.mpich'\nenvironment.UCX_TLS = 'self,sm'";
    aim(&project, "plain", "export MPICC=mpicc.mpich", lines);
    let call = |program, fatal| {
        format!("MPICC=/no/mpi ninf call {program} sum fatal={fatal} --ranks 4 --on far")
    };
    for program in ["./m", "m.idl"] {
        assert_eq!(
            project.json(&call(program, 0)),
            json!({"total": 6, "library": "MPICH"})
        );
    }
    for (signal, words) in [(6, "rank 2 was killed by signal 6"), (9, "(signal 9)")] {
        let printed = project.refuse(&call("m.idl", signal));
        says(
            printed.rsplit_once("error: m/sum").expect(&printed).1,
            &[words],
        );
    }
}
