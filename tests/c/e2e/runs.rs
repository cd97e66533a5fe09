//! The IDL body `Runs`.

use serde_json::json;
use support::*;

const TOOLS: &str = r#"Module tools;
Define sort(IN filename from, OUT filename to) Runs "sort -n {from} -o {to}";
Define upper(IN filename from, OUT filename to) Runs "tr a-z A-Z < {from} > {to}";
Define gain(IN double k, IN string who, IN int n, IN int v[n], OUT double *y, OUT string *seen)
Required "offset"
Runs "./gain --k={k} {who} {v}";
Define fail(OUT filename to) Runs "sh -c 'echo half >log; echo singular >&2; exit 3' {to}";
Define bytes(IN char c, IN unsigned char k, OUT double *y, OUT string *seen)
Required "offset"
Runs "./gain {k} {c}";
Define silent(OUT int *y) Runs "true";
Define lazy(OUT filename to) Runs "true {to}";
"#;

fn tools() -> Project {
    let project = Project::new();
    project.script(
        "gain",
        r#"echo "{\"y\": ${1#--k=}, \"seen\": \"$# $2 $(cat offset) $4\"}""#,
    );
    project
        .write("offset", "7")
        .write("numbers", "10\n9\n")
        .write("words", "ab");
    project
        .write("tools.idl", TOOLS)
        .run("ninf build tools.idl");
    project
}

fn calls_work_on(site: &str) {
    let project = tools();
    let call = format!("ninf call --on {site} ./tools");
    project.run(&format!(
        "{call} sort from=numbers to=sorted; {call} upper from=words to=loud"
    ));
    assert_eq!(project.run("cat sorted loud"), "9\n10\nAB");
    assert_eq!(
        project.json(&format!(
            "{call} gain k=0.30000000000000004 who='$(id) *' v=[4,5]"
        )),
        json!({"y": 0.30000000000000004, "seen": "4 $(id) * 7 5"})
    );
}

#[test]
fn a_program_takes_numbers_strings_arrays_and_files() {
    calls_work_on("local");
}

#[test]
fn a_char_is_passed_as_a_character_and_an_unsigned_one_as_a_number() {
    let project = tools();
    assert_eq!(
        project.json("ninf call ./tools bytes c=N k=5"),
        json!({"y": 5.0, "seen": "2 N 7 "})
    );
    project.refuses("ninf call ./tools bytes c=1 k=5", &["reads a character"]);
}

#[test]
#[ignore = "needs sshd"]
fn a_script_and_its_required_files_reach_another_host() {
    calls_work_on("ssh://old");
}

#[test]
fn a_call_fails_unless_the_program_succeeds_and_gives_all_its_results() {
    let project = tools();
    project.write("kept", "old");
    project.refuses(
        "ninf call ./tools fail to=kept",
        &["status 3", "singular", "ninf-files"],
    );
    assert_eq!(project.run("cat kept ninf-files/*/*/*/log"), "oldhalf\n");
    project.refuses("ninf call ./tools silent", &["must be JSON"]);
    project.refuses(
        "ninf call ./tools lazy to=new",
        &["without writing the file `to`"],
    );
}

#[test]
fn a_c_client_calls_a_program() {
    let project = tools();
    project.write(
        "client.c",
        r#"#include <grpc.h>
        int main(void) {
            grpc_function_handle_t handle;
            return grpc_initialize(NULL) || grpc_function_handle_init(&handle, "local", "tools/sort")
                || grpc_call(&handle, "numbers", "sorted") || grpc_finalize();
        }"#,
    );
    assert_eq!(
        project.run("ng_cc client.c -o client >&2; ./client; cat sorted"),
        "9\n10\n"
    );
}

#[test]
fn a_line_that_cannot_work_is_refused() {
    let project = Project::new();
    for (entry, said) in [
        (r#"f(IN int k) Runs "p {j}""#, "the parameters are: k"),
        (r#"f(IN int k) Runs "p {k} | q""#, "no shell reads"),
        (
            r#"f(IN string s) Runs "sh -c 'p {s}'""#,
            "would run what `s` holds",
        ),
        (r#"f(IN int k) Runs "p < {k}""#, "a file parameter"),
        (r#"f(OUT int *y) Runs "p {y}""#, "has no value to pass"),
        (r#"f(IN int v[2]) Runs "p -v{v}""#, "a word of its own"),
        (r#"f(IN int k, g(IN int x)) Runs "p {k}""#, "callback"),
    ] {
        project.write("m.idl", format!("Module m;\nDefine {entry};"));
        project.refuses("ninf check m.idl", &["m.idl:2", said]);
    }
}
