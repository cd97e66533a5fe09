//! What users of C and the shell are told, and when they are told nothing.

use support::*;

/// It prints only the code of its first failure, unless it has a second argument.
const CLIENT: &str = r#"#include "grpc.h"
int main(int argc, char **argv)
{
    grpc_function_handle_t handle;
    int code, result;
    if (!(code = grpc_initialize("client.conf")) && !(code = grpc_function_handle_default(&handle, argv[1])))
        code = grpc_call(&handle, &result);
    if (argc > 2)
        grpc_perror_np("client");
    grpc_finalize();
    return code;
}
"#;

/// A client, the server `m`, and `old`, which stands for a program that does not know Ninf.
fn project() -> Project {
    let project = Project::new();
    project.write("client.c", CLIENT);
    project.write("m.idl", "Module m; Define f(OUT int *r) { *r = 1; }");
    project.write("old.c", "int main(void) { return 1; }\n");
    project.run("ng_cc -o client client.c; ninf build m.idl; cc -o old old.c");
    project
}

fn configure(project: &Project, client: &str, server: &str, function: &str, path: &str) {
    let (host, kind) = server.split_once(' ').unwrap();
    let path = project.path(path);
    let text = format!(
        "<CLIENT>\n{client}\n</CLIENT>\n<SERVER>\nhostname {host}\ninvoke_server {kind}\n</SERVER>\n\
         <FUNCTION_INFO>\nhostname {host}\nfuncname {function}\npath {}\nstaging true\n</FUNCTION_INFO>\n",
        path.display()
    );
    project.write("client.conf", text);
}

#[track_caller]
fn assert_advice(error: &str, words: &str) {
    says(&error, &[words]);
    for rust in ["ninf_runtime", "mylib", "Site::", "Rust"] {
        assert!(!error.contains(rust), "{error}");
    }
}

#[test]
fn a_server_that_was_not_rebuilt_is_called_that() {
    let project = project();
    for (function, path, words) in [
        ("m/f", "old", "was not rebuilt for this Ninf"),
        ("m/added_later", "m", "the server was not rebuilt"),
        ("other/g", "m", "or one that was not rebuilt"),
    ] {
        configure(&project, "", "here Local", function, path);
        assert_advice(&project.refuse(&format!("./client {function} why")), words);
    }
    assert_advice(&project.refuse("ninf call old f"), "it was not rebuilt");

    configure(&project, "", "here Local", "m/f", "m");
    let error = project.refuse("mkdir bin; cp old bin/ninf; NG_DIR=$PWD ./client m/f why");
    assert_advice(&error, "the `ninf` command");
    project.write(
        "quitter.idl",
        "Module quitter; Globals { __attribute__((constructor)) void quit(void) { exit(3); } }
        Define f() { }",
    );
    let error = project.refuse("ninf build quitter.idl; ninf call quitter f");
    assert_advice(&error, "exit status: 3");
}

#[test]
#[ignore = "needs sshd"]
fn so_is_one_on_another_machine() {
    let project = project();
    configure(&project, "", "plain SSH", "m/f", "old");
    let error = project.refuse("./client m/f why");
    assert_advice(&error, "was not rebuilt for this Ninf");
}

#[test]
fn loglevel_decides_whether_errors_are_printed() {
    let project = project();
    for (setting, variable, is_printed) in [
        ("", "", true),
        ("loglevel Off", "", false),
        ("loglevel 1", "", false),
        ("", "Off", false),
        ("loglevel Error", "Off", true),
        ("loglevel Off", "Debug", false),
    ] {
        configure(&project, setting, "here Local", "m/f", "old");
        // One fails as its handle is made, and the other as its worker starts.
        for function in ["no/such", "m/f"] {
            let printed = project.refuse(&format!("NG_LOG_LEVEL={variable} ./client {function}"));
            let case = format!("{setting:?}, {variable:?}, {function}: {printed}");
            assert_eq!(!printed.is_empty(), is_printed, "{case}");
        }
    }
}
