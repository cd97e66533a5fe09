//! What Ninf-G's projects take for granted of its tree and its stubs.

use support::*;

const CLIENT: &str = r#"#include "grpc.h"
int main(int argc, char **argv)
{
    grpc_object_handle_t_np object;
    int result = 0;
    if (grpc_initialize("client.conf") || grpc_object_handle_default_np(&object, argv[1]) ||
        grpc_invoke_np(&object, argv[2], 2, &result)) {
        grpc_perror_np("client");
        grpc_finalize();
        return 1;
    }
    printf("%d\n", result);
    return grpc_finalize();
}
"#;

/// A project with the client's source, and a configuration that names these modules' files.
fn project(modules: &[&str]) -> Project {
    let project = Project::new();
    let sources = modules.iter().map(|it| format!("source {it}.here.nrf\n"));
    project.write("client.c", CLIENT).write(
        "client.conf",
        format!(
            "<SERVER>\nhostname here\ninvoke_server Local\n</SERVER>\n\
             <INFORMATION_SOURCE>\ntype NRF\ntag t\n{}</INFORMATION_SOURCE>\n",
            sources.collect::<String>()
        ),
    );
    project
}

#[test]
fn a_stub_stands_in_for_the_one_that_it_replaced_if_they_agree() {
    let project = project(&["early", "late"]);
    for (module, start, ty) in [("early", 10, "int"), ("late", 20, "short")] {
        let text = format!(
            "Module {module};
            DefClass same {{
                DefState {{ int base; }}
                DefMethod _initialize() {{ base = {start}; }}
                DefMethod add(IN int k, OUT int *sum) {{ *sum = base + k; }}
            }}
            Define differs(IN {ty} k, OUT int *r) {{ *r = k; }}"
        );
        project.write(&format!("{module}.idl"), text);
    }
    let make = |words: &str| project.run(&format!("export NG_HOSTNAME=here; {words} 2>&1"));
    make("ng_gen early.idl; make -f early.mak; ng_cc -o client client.c");
    let nrf = project.read("early.here.nrf");
    make("ng_gen late.idl; make -B -f late.mak");
    let warnings = make("make -s -f early.mak install");
    assert_eq!(project.read("early.here.nrf"), nrf);
    assert_eq!(warnings.matches("warning: ").count(), 1, "{warnings}");
    says(&warnings, &["calls of `early/differs` will be refused"]);

    let printed = project.run("./client early/same add; ./client late/same add");
    assert_eq!(printed, "22\n22\n");
    project.refuses(
        "./client early/differs __default__",
        &[
            "late/differs, as (IN short k, OUT int r[1])",
            "`_stub_differs` may have replaced",
        ],
    );
    // A whole module's executable is never taken for another's.
    make("ninf build late.idl -o whole; mv whole/late other; sed -i s/_stub_same/other/ *.nrf");
    project.refuses("./client early/same add", &["another module's server"]);
}

#[test]
fn the_templates_variables_build_a_client_and_a_stub() {
    let project = project(&["m"]);
    project.write(
        "m.idl",
        "Module m; Define f(IN int k, OUT int *r) { *r = 3 * k; }",
    );
    project.write(
        "Makefile",
        "include $(NG_DIR)/lib/template.mk
client: client.c
\t$(CC) $(NG_CLIENT_CPPFLAGS) -o $@ $< $(NG_CLIENT_LDFLAGS) $(NG_CLIENT_LIBS)
_stub_f: _stub_f.c
\t$(CC) $(NG_INCLUDES) -c $<
\t$(CC) $(NG_STUB_LDFLAGS) -o flags_first $@.o
\t$(CC) -o $@ $@.o $(NG_STUB_LDFLAGS)
",
    );
    project.run("ng_gen m.idl; make client _stub_f; NG_HOSTNAME=here ng_gen_nrf m _stub_f");
    let printed = project.run("./client m/f __default__; ninf call flags_first f k=1");
    assert_eq!(printed, "6\n{\"r\": 3}\n");
}

#[test]
fn the_tools_say_their_version_and_host() {
    let project = Project::new();
    let version = env!("CARGO_PKG_VERSION");
    let printed = project.run("ng_version; ng_version -v; NG_HOSTNAME=here ng_hostname");
    assert_eq!(printed, format!("Ninf {version}\n{version}\nhere\n"));
    let own = project.run("unset NG_HOSTNAME GLOBUS_HOSTNAME; ng_hostname");
    assert_eq!(own, project.run("uname -n"));
    assert!(
        project
            .refuse("ng_version -x")
            .contains("Usage: ng_version")
    );
}

/// Has each shell read `file` twice in a tree that has moved, under a stale `NG_DIR`.
fn source_after_a_move(shells: &[&str], verb: &str, file: &str) {
    let project = Project::new();
    project.run(r#"cp -a "$NG_DIR" 'new place'"#);
    let tree = project.path("new place").canonicalize().unwrap();
    let read = format!("{verb} './new place/etc/{file}'\n");
    project.write(
        "script",
        read.repeat(2) + "printenv NG_DIR\nprintenv PATH\n",
    );
    for shell in shells {
        let printed = project.run(&format!("PATH=/usr/bin:/bin {shell} script"));
        let tree = tree.display();
        assert_eq!(
            printed,
            format!("{tree}\n{tree}/bin:/usr/bin:/bin\n"),
            "{shell}"
        );
    }
}

#[test]
fn the_sh_file_finds_its_tree() {
    source_after_a_move(&["sh -eu", "bash -eu"], ".", "ninfg-user-env.sh");
}

#[test]
#[ignore = "needs tcsh"]
fn the_csh_file_finds_its_tree() {
    source_after_a_move(&["tcsh -f"], "source", "ninfg-user-env.csh");
}
