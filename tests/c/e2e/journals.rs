//! `ninf map --journal`, after changes to the code, the rows and their files.

use support::*;

/// What `ninf map` of format version 1 wrote for `f` of [`SCALE`], with `k` = 1, 2, 2, 3 and `FACTOR` = 2.
const VERSION_1: &[u8] = include_bytes!("scale-version-1.journal");
const SCALE: &str = "Module m; Define f(IN int k, OUT int *y) { *y = k * FACTOR; }";
const MAP: &str = "ninf map ./m f --params in.csv --out out.csv --journal j -n 1";

/// The last result of each row, and how many calls were made for them.
#[track_caller]
fn sweep(project: &Project, table: &str, words: &str) -> (String, u32) {
    project.write("in.csv", table.replace(' ', "\n"));
    let log = project.run(&format!("{MAP} {words} 2>&1"));
    let mut summary = log.lines().skip_while(|line| !line.starts_with("site "));
    let calls = summary.nth(1).and_then(|it| it.split_whitespace().nth(3));
    let output = project.read("out.csv");
    let results = output.lines().skip(1).flat_map(|it| it.rsplit(',').nth(1));
    let results = Vec::from_iter(results).join(" ");
    (results, calls.map_or(0, |it| it.parse().unwrap()))
}

#[track_caller]
fn is_refused_as_old(project: &Project, words: &str) {
    let offers = ["--old-results keep", "--old-results rerun"];
    project.refuses(&format!("{MAP} {words}"), &offers);
}

fn built(idl: &str) -> Project {
    Project::built("m.idl", idl, "ninf build m.idl -DFACTOR=2")
}

#[test]
fn rows_are_found_by_their_inputs_and_equal_ones_stay_apart() {
    let project = built(SCALE);
    assert_eq!(sweep(&project, "k 1 2 2 3 4", ""), ("2 4 4 6 8".into(), 5));
    assert_eq!(sweep(&project, "k 4 2 9 2 2", ""), ("8 4 18 4 4".into(), 2));
    assert_eq!(sweep(&project, "k 3 1", ""), ("6 2".into(), 0));
}

#[test]
fn a_changed_routine_stops_a_resume() {
    let project = built(SCALE);
    sweep(&project, "k 1 2", "");
    project.run("ninf build m.idl -DFACTOR=3");
    is_refused_as_old(&project, "");
    assert_eq!(
        sweep(&project, "k 1 2 3", "--old-results keep"),
        ("2 4 9".into(), 1)
    );
    assert_eq!(
        sweep(&project, "k 1 2 3", "--old-results rerun"),
        ("3 6 9".into(), 2)
    );
    assert_eq!(sweep(&project, "k 1 2 3", ""), ("3 6 9".into(), 0));
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn the_same_sources_in_another_folder_are_no_change() {
    let project = Project::new();
    let idl = r#"Module m; Globals { int g(int); }
Globals {
#include <assert.h>
}
Define f(IN int k, OUT int *y) Required "a.o" Calls "Fortran" f(k, y);
Define h(IN int k, OUT int *y) Required "b.o" { assert(k); *y = g(k); }"#;
    let fortran = "subroutine f(k, y)\ninteger k, y\nprint *, k\ny = k\nend\n";
    project.write("m.idl", idl).write("a.f90", fortran);
    project.write(
        "b.c",
        "#include <assert.h>\nint g(int k) { assert(k > 0); return k; }\n",
    );
    project.run("ninf build m.idl");
    sweep(&project, "k 1", "");
    project.run("rm m && mkdir elsewhere && cp *.* elsewhere && ninf build elsewhere/m.idl");
    assert_eq!(sweep(&project, "k 1", ""), ("1".into(), 0));
}

/// `site` is the entry of a site that sees the project's folder.
fn follows_the_library_and_executable_of(site: &str) {
    let project = Project::new();
    let idl = r#"Module m; Library "-L. -lown"; Globals { int g(int); }
Define f(IN int k, OUT int *y) { *y = g(k) * FACTOR; }"#;
    let library = |step| {
        format!(
            "echo 'int g(int k) {{ return k + {step}; }}' | cc -shared -fPIC -xc - -o libown.so"
        )
    };
    project.write("m.idl", idl).run(&library(10));
    project.run("ninf build m.idl -DFACTOR=1 && ninf build m.idl -DFACTOR=2 -o theirs");
    let theirs = project.path("theirs/m");
    project.write(
        "ninf.toml",
        format!("[sites.ours]\n{site}\n[sites.theirs]\n{site}\nexecutable = {theirs:?}"),
    );
    assert_eq!(sweep(&project, "k 1", ""), ("11".into(), 1));
    assert_eq!(sweep(&project, "k 1", "--on ours"), ("11".into(), 0));
    project.run(&library(20));
    is_refused_as_old(&project, "--on ours");
    assert_eq!(
        sweep(&project, "k 1", "--on ours --old-results rerun"),
        ("21".into(), 1)
    );
    is_refused_as_old(&project, "--on theirs");
    assert_eq!(
        sweep(&project, "k 1", "--on theirs --old-results rerun"),
        ("42".into(), 1)
    );
    assert_eq!(sweep(&project, "k 1", "--on theirs"), ("42".into(), 0));
    project.run("ninf build m.idl -DFACTOR=3 -o theirs");
    is_refused_as_old(&project, "--on theirs");
}

#[test]
fn the_code_that_really_runs_counts() {
    follows_the_library_and_executable_of("url = 'local'");
}

#[test]
fn a_library_counts_when_the_loader_cannot_find_it_again() {
    let project = Project::new();
    let idl = r#"Module m; Library "-Llib -lown"; Globals { int g(int); }
Define f(IN int k, OUT int *y) { *y = g(k); }"#;
    let source = r#"#include <stdlib.h>
__attribute__((constructor)) static void forget(void) { unsetenv("LD_LIBRARY_PATH"); }
int g(int k) { return k + STEP; }"#;
    project.write("m.idl", idl).write("own.c", source);
    project.run("mkdir lib && cc -shared -fPIC -DSTEP=10 own.c -o lib/libown.so");
    project.run("mkdir theirs && cp -r m.idl lib theirs && ninf build m.idl");
    project.run("cd theirs && ninf build m.idl && mv lib moved");
    let script = "#!/bin/sh\nLD_LIBRARY_PATH=${0%/*}/moved exec \"${0%/*}/m\" \"$@\"\n";
    project
        .write("theirs/run", script)
        .run("chmod +x theirs/run");
    let program = project.path("theirs/run");
    let site = format!("[sites.theirs]\nurl = 'local'\nexecutable = {program:?}");
    project.write("ninf.toml", site);
    assert_eq!(sweep(&project, "k 1", "--on theirs"), ("11".into(), 1));
    assert_eq!(sweep(&project, "k 1", "--on theirs"), ("11".into(), 0));
    project.run("cc -shared -fPIC -DSTEP=20 own.c -o theirs/moved/libown.so");
    is_refused_as_old(&project, "--on theirs");
}

#[test]
#[ignore = "needs sshd: tests/testbed/run"]
fn the_code_that_runs_over_ssh_counts() {
    follows_the_library_and_executable_of("url = 'ssh://plain'");
}

#[test]
#[ignore = "needs Slurm: tests/testbed/run"]
fn the_code_that_runs_in_slurm_counts() {
    follows_the_library_and_executable_of("url = 'slurm'");
}

#[test]
fn a_journal_of_version_1_resumes_whole() {
    let project = built(SCALE);
    project.write("j", VERSION_1).write("in.csv", "k\n1\n");
    is_refused_as_old(&project, "");
    assert_eq!(
        sweep(&project, "k 1 2 2 3", "--old-results keep"),
        ("2 4 4 6".into(), 0)
    );
    assert_eq!(
        sweep(&project, "k 3 2 5 2 2", "--old-results keep"),
        ("6 4 10 4 4".into(), 2)
    );
}

#[test]
fn files_count_by_their_content() {
    let project = built(
        r#"Module m; Define f(IN filename from, OUT filename to, OUT int *y) {
    FILE *in = fopen(from, "r"), *out;
    *y = getc(in) - '0';
    fclose(in);
    if (*y && (out = fopen(to, "w"))) fprintf(out, "%d", *y), fclose(out);
}"#,
    );
    project
        .write("i0", "0")
        .write("i1", "1")
        .write("i2", "2")
        .write("kept", "precious");
    let table = "from,to i0,kept i0,never i1,a i2,b";
    assert_eq!(sweep(&project, table, ""), ("0 0 1 2".into(), 4));
    project.run("touch i1 a");
    assert_eq!(sweep(&project, table, "").1, 0);
    project.run("rm a && echo spoilt >b");
    assert_eq!(sweep(&project, table, "").1, 2);
    project.write("i1", "7");
    assert_eq!(
        sweep(&project, "from,to i2,c i2,b i1,a", ""),
        ("2 2 7".into(), 2)
    );
    let contents = ["kept", "a", "b", "c"].map(|name| project.read(name));
    assert_eq!(contents, ["precious", "7", "2", "2"]);
    assert!(!project.has("never"));
}

#[test]
fn a_resume_changes_no_inout_file_twice() {
    let project = built(
        r#"Module m; Define f(INOUT filename log) {
    FILE *out = fopen(log, "a");
    fputs("+", out);
    fclose(out);
}"#,
    );
    let long = "x".repeat(5000);
    project.write("a", "a").write("b", &long);
    assert_eq!(sweep(&project, "log a b", "").1, 2);
    assert_eq!(sweep(&project, "log b a", "").1, 0);
    project.write("a", "new");
    assert_eq!(sweep(&project, "log a b", "").1, 1);
    assert_eq!(
        [project.read("a"), project.read("b")],
        ["new+".into(), long + "+"]
    );
}

#[test]
fn callbacks_are_skipped_only_on_request() {
    let project =
        built("Module m; Define f(IN int k, OUT int *y, tell(IN int *at)) { *y = k; tell(y); }");
    project
        .write("in.csv", "k\n1\n")
        .refuses(MAP, &["--skip-callbacks"]);
    assert_eq!(sweep(&project, "k 1", "--skip-callbacks"), ("1".into(), 1));
}

#[test]
fn a_stored_value_that_no_reply_could_have_is_refused() {
    let project = built("Module m; Define f(IN int k, OUT bool *y) { *y = k; }");
    sweep(&project, "k 1", "");
    // The last byte is the `bool`, in a body of 29. gzip's trailer starts with a CRC-32.
    let crc = |bytes: &[u8]| {
        project
            .write("part", bytes)
            .run("gzip <part | tail -c 8 | head -c 4 >sum");
        project.bytes("sum")
    };
    let mut bytes = project.bytes("j");
    let start = bytes.len() - 29 - 40;
    let (head, body) = bytes[start..].split_at_mut(40);
    assert_eq!((head[8], body[28]), (29, 1));
    body[28] = 2;
    head[32..36].copy_from_slice(&crc(body));
    let own = crc(&head[..36]);
    head[36..].copy_from_slice(&own);
    project
        .write("j", bytes)
        .refuses(MAP, &[&format!("damaged in the record at byte {start}")]);
}

#[test]
fn a_file_system_without_flock_works() {
    let project = built(SCALE);
    let shim = "#include <errno.h>\nint flock(int fd, int how) { errno = ENOSYS; return -1; }\n";
    project.write("shim.c", shim).write("in.csv", "k\n1\n");
    project.run("cc -shared -fPIC shim.c -o shim.so");
    let map = format!("LD_PRELOAD=$PWD/shim.so {MAP}");
    for holder in ["$$ on $(uname -n)", "1 on elsewhere"] {
        project.refuses(
            &format!("echo {holder} >j.lock; {map}"),
            &["in use", "j.lock"],
        );
    }
    project.run(&format!("sh -c 'echo $$ on $(uname -n)' >j.lock; {map}"));
    assert!(!project.has("j.lock"));
    let again = project.run(&format!("{map} 2>&1"));
    says(&again, &["1 from the journal"]);
}
