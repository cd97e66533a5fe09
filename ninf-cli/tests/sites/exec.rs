use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use support::*;

use crate::{Project, our_tcp_site, tcp_site};

fn two_sites() -> Project {
    let site = |name, n| format!("{}environment = {{ N = {n} }}\n", our_tcp_site(name));
    Project::new(&(site("a", 0) + &site("b", 3) + &tcp_site("broken", &["./no-server"])))
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

#[test]
fn arguments_and_output_keep_their_bytes() {
    let args = [
        "exec", "a", "--", "printf", "<%s>", "a  b", "", "$HOME;*", "'\"", "--", "x\ny",
    ];
    let project = two_sites();
    let mut command = project.command(&args);
    let output = command.arg(OsStr::from_bytes(b"\xFF")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(
        output.stdout,
        b"[a] <a  b><><$HOME;*><'\"><--><x\n[a] y><\xFF>\n"
    );
}

#[test]
fn sites_run_at_once_and_the_worst_status_is_returned() {
    // Neither end of a FIFO opens without the other.
    let script = "mkfifo meet 2>/dev/null; if [ $N = 0 ]; then echo sent >meet; else cat meet; fi; \
                  echo err$N >&2; exit $N";
    let (out, err) = exits(
        two_sites()
            .command(&["exec", "a", "b", "--", "sh", "-c"])
            .arg(script),
        3,
    );
    assert_eq!(out, "[b] sent\n");
    assert_eq!(
        sorted(&err),
        ["[a] err0", "[b] err3", "[b] ninf: exited with status 3"]
    );
}

#[test]
fn lines_of_different_sites_never_mix() {
    let (out, _) = two_sites().run("exec a b -- seq 30000", 0);
    for label in ["[a] ", "[b] "] {
        let lines = out.lines().filter_map(|line| line.strip_prefix(label));
        assert!(lines.map(|n| n.parse::<u32>().unwrap()).eq(1..=30000));
    }
}

#[test]
fn each_failure_has_its_status_and_its_words() {
    let project = two_sites();
    says(
        &exits(&mut project.command(&["exec", "a", "--", "ls | wc"]), 127).1,
        &["[a] ", "sh -c"],
    );
    let mut killed = project.command(&["exec", "a", "--", "sh", "-c", "kill -9 $$"]);
    says(&exits(&mut killed, 137).1, &["signal 9"]);
    let (out, err) = project.run("exec broken a -- echo hi", 255);
    assert!(!err.contains("asking for"), "{err}");
    assert_eq!(out, "[a] hi\n");
    says(&err, &["[broken] ", "no-server"]);
}

#[test]
fn a_wrong_name_runs_nothing() {
    let project = two_sites();
    let (_, err) = project.run("exec a brokn -- touch ran", 255);
    says(
        &err,
        &["did you mean `broken`?", "ninf.toml has `a`, `b`, `broken`"],
    );
    assert!(!project.has("ran"));
}

#[test]
fn the_command_does_not_get_the_secret() {
    let (out, _) = two_sites().run("exec b -- env", 0);
    assert!(out.contains("[b] N=3\n") && !out.contains("NINF_SECRET"));
}
