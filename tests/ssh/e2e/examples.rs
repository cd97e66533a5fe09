//! The examples, as they are built for users, on each kind of host.

use std::process::Command;

use support::*;

fn both_run(host: &str, machine: &str, lines: &str) {
    let bed = Bed::new();
    let proof = bed.path("ran-on");
    let setup = format!("setup = ['hostname >{}']\n{lines}", proof.display());
    let config = bed.ssh_config(host, &setup);
    for (name, last_words) in [("matmul", "A x = λ x agrees"), ("pi", "π ≈ 3.14")] {
        let mut run = Command::new(example(name));
        run.env("NINF_CONFIG", &config).env("NINF_SITE", "far");
        says(&succeed(&mut run), &[last_words]);
        assert_eq!(bed.read("ran-on").trim(), machine);
        std::fs::remove_file(&proof).unwrap();
    }
}

#[test]
#[ignore = "needs sshd"]
fn run_directly() {
    both_run("plain", "open", "path = 'direct'");
}

#[test]
#[ignore = "needs sshd"]
fn run_behind_a_firewall_without_forwarding() {
    both_run("walled", "walled", "");
}

#[test]
#[ignore = "needs sshd"]
fn run_through_a_jump_host() {
    both_run("inner", "inner", "");
}

#[test]
#[ignore = "needs sshd"]
fn run_behind_a_talkative_login() {
    both_run("talkative", "open", "");
}

#[test]
#[ignore = "needs sshd"]
fn run_on_an_old_host_with_no_setting() {
    let _bed = Bed::new();
    let mut matmul = Command::new(example("matmul"));
    says(
        &succeed(matmul.env("NINF_SITE", "ssh://old")),
        &["A x = λ x agrees"],
    );
}

#[test]
#[ignore = "needs sshd"]
fn run_with_only_a_url() {
    let _bed = Bed::new();
    let mut pi = Command::new(example("pi"));
    succeed(pi.env("NINF_SITE", "ssh://root@walled:22"));
    says(
        &fail(pi.env("NINF_SITE", "ssh://nobody@walled")),
        &["denied"],
    );
}
