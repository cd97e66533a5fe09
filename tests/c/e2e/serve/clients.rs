//! The client files in their own languages, and other people's clients.

use super::*;

/// Serves LAPACK and the kit on Slurm, and runs a check with the client file that the server gives.
fn check(client: &str, (name, text): (&str, &str), command: &str) {
    let project = Project::copy_of("examples/dgesv");
    project.write("kit.idl", include_str!("kit.idl"));
    project.run("ninf build kit.idl; ninf build lapack.idl");
    let server = Server::new(project, "./lapack ./kit --on slurm -n 1");
    let file = receive(server.send(&format!("GET {client}"), "", b"")).1;
    let project = server.project.write(client, file).write(name, text);
    assert_eq!(
        succeed(project.shell(command).env("URL", &server.url)),
        "right\n"
    );
}

#[test]
#[ignore = "needs Octave, curl, LAPACK and Slurm"]
fn octave_solves_a_system_on_slurm() {
    check(
        "Ninf.m",
        ("check.m", include_str!("check.m")),
        "octave-cli --norc --no-history --quiet check.m",
    );
}

#[test]
#[ignore = "needs R with jsonlite, LAPACK and Slurm"]
fn r_solves_a_system_on_slurm() {
    check(
        "ninf.R",
        ("check.R", include_str!("check.R")),
        "LC_ALL=C Rscript check.R",
    );
}

#[test]
#[ignore = "needs a JDK, LAPACK and Slurm"]
fn java_solves_a_system_on_slurm() {
    let command = "javac -Xlint:all -Werror Ninf.java Check.java && java -ea Check";
    check(
        "Ninf.java",
        ("Check.java", include_str!("Check.java")),
        command,
    );
}

#[test]
#[ignore = "needs umbridge in the Python that $TEST_PYTHON names"]
fn um_bridges_own_client_evaluates_a_routine() {
    let server = Server::of_kit("-n 1");
    let script = "import sys, umbridge
url, config = sys.argv[1], {'m': 2, 'n': 3}
assert 'same' in umbridge.supported_models(url) and 'echo' not in umbridge.supported_models(url)
model = umbridge.HTTPModel(url, 'columns')
print(model.supports_gradient(), model.get_input_sizes(config), model.get_output_sizes(config))
print(model([[1, 2, 3, 4, 5, 6]], config), umbridge.HTTPModel(url, 'same')([[0.1]]))";
    let mut python = server
        .project
        .command(std::env::var("TEST_PYTHON").unwrap());
    assert_eq!(
        succeed(python.args(["-c", script, &server.url])),
        "False [6] [6]\n[[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]] [[0.1]]\n"
    );
}

#[test]
#[ignore = "needs schemathesis beside the Python that $TEST_PYTHON names"]
fn schemathesis_finds_no_server_error_and_no_reply_that_is_not_described() {
    let server = Server::of_kit("-n 2");
    // `hold` never returns, and `iota` may take seconds to write its result.
    let command = r#""${TEST_PYTHON%/*}/schemathesis" run "$URL/openapi.json" --url "$URL" --seed 1 \
        --phases examples,coverage,fuzzing --max-examples 10 --exclude-path-regex 'hold|iota' \
        --checks not_a_server_error,content_type_conformance,response_schema_conformance \
        --suppress-health-check all"#;
    let printed = succeed(server.project.shell(command).env("URL", &server.url));
    says(&printed, &["Tested: 41"]);
}
