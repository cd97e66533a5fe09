//! Logins that ask for a password or a second factor, with and without a terminal.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Stdio;

use support::*;

use crate::common::{cannot_start, quoted, worker};
use crate::logins::start_64;
use crate::routines::machine;

/// Runs this test again in a terminal, answers each prompt there, and gives all that it showed.
fn in_a_terminal(bed: &Bed, answer: &str) -> String {
    let launcher = ["sh", "-c", r#"exec script -qec "$*" /dev/null"#, "sh"];
    let mut again = bed.again(&launcher);
    let again = again.env("SHELL", "/bin/sh").env_remove("SSH_ASKPASS");
    let mut run = again
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut keyboard, mut shown) = (run.stdin.take().unwrap(), Vec::new());
    for byte in std::io::BufReader::new(run.stdout.take().unwrap()).bytes() {
        shown.push(byte.unwrap());
        if shown.ends_with(b"Password: ") {
            writeln!(keyboard, "{answer}").unwrap();
        }
    }
    let shown = String::from_utf8_lossy(&shown).into_owned();
    assert!(run.wait().unwrap().success(), "{shown}");
    shown
}

/// Whether any process is, or watches, a shared connection to that host.
fn is_shared(host: &str) -> bool {
    all_processes().any(|pid| {
        let command = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let command = String::from_utf8_lossy(&command);
        command.contains("ninf-ssh-") && command.contains(host)
    })
}

#[test]
#[ignore = "needs sshd"]
fn one_prompt_serves_64_workers_and_later_sites() {
    let bed = Bed::new();
    if Folder::outer().is_some() {
        start_64(&bed.ssh("asking", ""));
        let later = worker(&bed.ssh("asking", "setup = ['true']"));
        return assert_eq!(machine::remote(&later).call().unwrap(), "open");
    }
    let logins = bed.logged("asking", "Accepted keyboard-interactive");
    let shown = in_a_terminal(&bed, "open sesame");
    assert_eq!(shown.matches("Password: ").count(), 1, "{shown}");
    assert!(!shown.contains("sesame"), "{shown}");
    assert_eq!(
        bed.logged("asking", "Accepted keyboard-interactive"),
        logins + 1
    );
    eventually(|| !is_shared("asking"));
    eventually(|| bed.logged("asking", "Disconnected from user") > logins);
}

#[test]
#[ignore = "needs sshd"]
fn a_jump_host_prompts_too_and_a_key_needs_no_prompt() {
    let bed = Bed::new();
    if Folder::outer().is_some() {
        let keyed = worker(&bed.ssh("lab.example.org", ""));
        assert!(!is_shared("lab.example.org\0-O"));
        let jumped = worker(&bed.ssh("inner", "ssh_options = ['-J', 'asking-gateway']"));
        let machines = [&keyed, &jumped].map(|it| machine::remote(it).call().unwrap());
        assert_eq!(machines, ["open", "inner"]);
        let refused = bed.ssh("inner", "ssh_options = ['-J', 'nobody@gateway']");
        return drop(cannot_start(&refused, &["Permission denied"]));
    }
    let shown = in_a_terminal(&bed, "open sesame");
    assert_eq!(shown.matches("Password: ").count(), 1, "{shown}");
    eventually(|| !is_shared("asking-gateway") && !is_shared("lab.example.org"));
}

#[test]
#[ignore = "needs sshd"]
fn without_a_terminal_no_password_is_tried_even_at_a_jump_host() {
    let bed = Bed::new();
    if Folder::outer().is_none() {
        let attempts = || bed.logged("wary", "Connection closed by authenticating user");
        let before = attempts();
        says(
            &succeed(&mut bed.again(&["setsid", "--wait"])),
            &["1 passed"],
        );
        eventually(|| attempts() >= before + 3);
        assert_eq!(attempts(), before + 3);
        return assert_eq!(
            bed.logged("wary", "Failed ") + bed.logged("wary", "failure"),
            0
        );
    }
    let jumping = ["wary", "wary-password"].map(|it| format!("ssh_options = ['-J', '{it}']"));
    for (host, lines) in [("wary", ""), ("inner", &jumping[0]), ("inner", &jumping[1])] {
        let error = cannot_start(&bed.ssh(host, lines), &["assword", "needs a terminal"]);
        assert!(!error.to_string().contains("MaxStartups"), "{error}");
    }
}

#[test]
#[ignore = "needs sshd"]
fn the_users_askpass_is_used_and_its_failure_sends_no_password() {
    let bed = Bed::new();
    let pi = |lines| {
        let mut pi = std::process::Command::new(example("pi"));
        pi.env("SSH_ASKPASS", bed.script("askpass", lines));
        pi.env("SSH_ASKPASS_REQUIRE", "force")
            .env("NINF_SITE", "ssh://asking-gateway");
        pi
    };
    succeed(&mut pi("echo open sesame"));
    says(&fail(&mut pi("exit 1")), &["Password", "SSH_ASKPASS"]);
    assert_eq!(bed.logged("asking-gateway", "failure"), 0);
}

#[test]
#[ignore = "needs sshd"]
fn a_second_factor_that_asks_nothing_works() {
    let bed = Bed::new();
    worker(&bed.ssh("pushing", ""));
    assert!(bed.logged("pushing", "Accepted keyboard-interactive") > 0);
}

#[test]
#[ignore = "needs sshd"]
fn a_forwarding_of_the_users_whose_port_is_busy_does_not_stop_the_login() {
    let bed = Bed::new();
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = format!(
        "ExitOnForwardFailure yes\nLocalForward {} 127.0.0.1:9\nInclude /etc/ssh/ssh_config\n",
        busy.local_addr().unwrap()
    );
    let config = bed.file("ssh_config", config);
    says(
        &fail(&mut bed.shell("ssh -F ssh_config plain true")),
        &["forward"],
    );
    worker(&bed.ssh(
        "plain",
        &format!("ssh_options = ['-F', {}]", quoted(config)),
    ));
}
