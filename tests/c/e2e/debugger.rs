//! `ninf call --debug`, with the real gdb.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use support::*;

const SUBJECT: &str = r#"Module subject;
Globals { int opened; void open_up(int by) { opened = by; } }
DefClass box {
    DefMethod _initialize() { open_up(40); }
    DefMethod add(IN int k, OUT int *sum) { *sum = opened + k; }
    DefMethod stay() { fputs("staying\n", stderr); for (;;) pause(); }
}
"#;

fn subject() -> Project {
    Project::built(
        "subject.idl",
        SUBJECT,
        "CFLAGS='-g -O0' ninf build subject.idl",
    )
}

/// The number that follows `words` in `text`.
#[track_caller]
fn number_after(text: &str, words: &str) -> u32 {
    let rest = text.split_once(words).unwrap_or_else(|| panic!("{text}")).1;
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs gdb"]
fn a_stop_outlasts_every_time_limit() {
    let project = subject();
    project.write(
        "ninf.toml",
        "[sites.hasty]\nurl = 'local'\nstart_timeout = '300ms'\n\
         heartbeat_timeout = '300ms'\nexecution_timeout = '300ms'\n",
    );
    project.write(
        "commands",
        "break open_up\nshell sleep 1\ncontinue\nshell sleep 1\nset var by = 10\ncontinue\n",
    );
    let call = "ninf call subject box.add k=2 --on hasty --debug <commands 2>log";
    assert_eq!(project.run(call), "{\"sum\": 12}\n");
    let log = project.read("log");
    says(&log, &["Breakpoint 1, open_up (by=", "=40)"]);
}

#[test]
#[ignore = "needs gdb"]
fn leaving_gdb_ends_the_call_and_its_worker() {
    let project = subject();
    let error = project.refuse("echo quit | ninf call subject box.stay --debug");
    assert!(
        error.ends_with("error: gdb ended before the call did\n"),
        "{error}"
    );
    let worker = number_after(&error, "in process ");
    assert!(!exists(worker));
}

#[test]
#[ignore = "needs gdb"]
fn ctrl_c_is_for_gdb_and_a_killed_client_leaves_nothing() {
    let project = subject();
    let mut command = project.command("ninf");
    command.args(["call", "subject", "box.stay", "--debug"]);
    let mut client = Child::spawn(command.stdin(Stdio::piped()).stderr(Stdio::piped()));
    let mut commands = client.stdin.take().unwrap();
    let mut lines = BufReader::new(client.stderr.take().unwrap()).lines();
    let mut until = |words: &str| {
        let found = lines.find(|line| line.as_ref().unwrap().contains(words));
        found.expect(words).unwrap()
    };
    let worker = number_after(&until("in process "), "in process ");
    writeln!(commands, "continue").unwrap();
    until("staying");
    let gdb = status_field(worker, "TracerPid").unwrap();
    // A terminal sends it to both.
    project.run(&format!("kill -INT {} {gdb}", client.id()));
    until("received signal SIGINT");
    assert!(client.try_wait().unwrap().is_none());

    drop(client);
    assert_ends(gdb);
    assert_ends(worker);
}

#[test]
fn it_needs_gdb_and_this_machine() {
    let project = subject();
    for (command, expected) in [
        (
            "PATH=$NG_DIR/bin ninf call subject box.stay --debug",
            "install gdb",
        ),
        (
            "ninf call subject box.stay --debug --on slurm",
            "add `--on local`",
        ),
    ] {
        project.refuses(command, &[expected]);
    }
}
