//! `ninf invoke-server local`, driven line by line as a strict Ninf-G client would.

use std::process::Command;

use support::*;

const NINF: &str = env!("CARGO_BIN_EXE_ninf");
const MANDATORY: [&str; 10] = [
    "hostname alpha.example.org",
    "port 0",
    "client_name desk.example.org",
    "executable_path /bin/sh",
    "backend NORMAL",
    "count 1",
    "staging false",
    "redirect_enable false",
    "status_polling 0",
    "refresh_credential 0",
];

fn start() -> Dialogue {
    let args = ["invoke-server", "local", "-l", "server.log", "--unknown"];
    Dialogue::start(Command::new(NINF).args(args))
}

/// A later attribute overrides a mandatory one.
fn create(server: &Dialogue, attributes: &[&str]) -> String {
    let lines = [&MANDATORY, attributes].concat().join("\r\n");
    server.ask(&format!("JOB_CREATE 1\r\n{lines}\r\nJOB_CREATE_END"))
}

/// Starts a worker that would run for ever, and gives its process.
fn start_sleeper(server: &Dialogue) -> String {
    let script = "argument echo $$; exec sleep 600";
    let reply = create(server, &["argument -c", script, "ninf_live_output true"]);
    assert_eq!([reply, server.notification()], ["S", "CREATE_NOTIFY 1 S 1"]);
    let mut news = [server.notification(), server.notification()];
    news.sort();
    assert_eq!(news[1], "STATUS_NOTIFY 1 ACTIVE");
    let pid = news[0].strip_prefix("NINF_OUTPUT_NOTIFY 1 0 STDOUT ");
    pid.unwrap().strip_suffix("%0A").unwrap().to_owned()
}

#[test]
fn the_exchange_of_a_ninf_g_client() {
    let mut server = start();
    let block = server.features();
    assert_eq!(block[0], "protocol_version 2.0");
    assert!(
        block[1..]
            .iter()
            .all(|line| line.starts_with("request ") || line.starts_with("feature "))
    );
    assert!(block.contains(&"feature STAGING_AUTH_NUMBER".to_owned()));

    let folder = Folder::new();
    let script = r#"argument f=${2#--authNumberFile=}; echo "$0|$1|$A|$PWD|$(cat $f)|$(stat -c %a $f)"; echo $f >&2; exit 3"#;
    let reply = create(
        &server,
        &[
            "ssh_user kim",
            "count 2",
            "auth_number 734120955",
            "argument -c",
            script,
            "argument --connectbackAddress=ng_tcp://desk.example.org:40123/",
            "argument  100%41 ",
            "work_directory /usr",
            "environment A=b c",
            "environment BARE",
            "redirect_enable true",
            &format!("stdout_file {}", folder.at("out")),
            &format!("stderr_file {}", folder.at("err")),
        ],
    );
    assert_eq!(reply, "S");
    assert_eq!(server.notification(), "CREATE_NOTIFY 1 S 1");
    assert_eq!(server.notification(), "STATUS_NOTIFY 1 ACTIVE");
    assert_eq!(server.notification(), "STATUS_NOTIFY 1 DONE");
    let line =
        "--connectbackAddress=ng_tcp://desk.example.org:40123/| 100%41 |b c|/usr|734120955|600\n";
    assert_eq!(folder.read("out"), line.repeat(2));
    let number_files = folder.read("err");
    assert!(number_files.lines().map(|it| folder.has(it)).eq([false; 2]));

    assert_eq!(server.ask("JOB_STATUS 1"), "S DONE");
    assert_eq!(server.ask("JOB_DESTROY 1"), "S");
    assert_eq!(server.ask("EXIT"), "S");
    assert!(server.child.wait().unwrap().success());
    assert_eq!(server.notifications.iter().count(), 0);
}

#[test]
fn destroy_exit_and_the_end_of_input_each_end_a_running_job() {
    for request in [Some("JOB_DESTROY 1"), Some("EXIT"), None] {
        let mut server = start();
        let worker = start_sleeper(&server);
        assert_eq!(server.ask("JOB_STATUS 1"), "S ACTIVE");
        match request {
            Some(request) => assert_eq!(server.ask(request), "S"),
            None => drop(server.child.stdin.take()),
        }
        assert_eq!(server.notification(), "STATUS_NOTIFY 1 DONE");
        assert!(!exists(worker));
    }
}

#[test]
fn a_bad_request_gets_one_refusal_and_the_server_carries_on() {
    let server = start();
    let long = "x".repeat(2 << 20);
    for (request, why) in [
        ("HELLO", "unknown request `HELLO`"),
        ("", "unknown request"),
        ("JOB_DESTROY 5", "no job 5"),
        ("JOB_STATUS", "needs a job id"),
        ("JOB_CREATE one\nEXIT\nJOB_CREATE_END", "decimal request id"),
        (&long, "longer than"),
    ] {
        let reply = server.ask(request);
        assert!(reply.starts_with("F ") && reply.contains(why), "{reply}");
    }
    for (attributes, why) in [
        (vec!["count 4000000000"], "from 1 to 65536"),
        (vec!["redirect_enable true"], "`stdout_file` is missing"),
        (vec!["ninf_escaping true", "argument 5%"], "hexadecimal"),
        (vec![&long[..]], "longer than"),
        (vec!["argument x"; 70_000], "65536 attributes"),
        (vec![&long[..1 << 20]; 17], "16777216 bytes"),
    ] {
        let reply = create(&server, &attributes);
        assert!(reply.starts_with("F ") && reply.contains(why), "{reply}");
    }
    for missing in MANDATORY {
        let others: Vec<_> = MANDATORY
            .into_iter()
            .filter(|line| *line != missing)
            .collect();
        let reply = server.ask(&format!(
            "JOB_CREATE 1\n{}\nJOB_CREATE_END",
            others.join("\n")
        ));
        let name = missing.split(' ').next().unwrap();
        assert_eq!(
            reply,
            format!("F the mandatory attribute `{name}` is missing")
        );
    }
    assert!(exists(start_sleeper(&server)));
}

#[test]
fn an_unknown_kind_is_an_error() {
    let (_, error) = exits(Command::new(NINF).args(["invoke-server", "lokal"]), 1);
    says(&error, &["the kinds are: local"]);
}
