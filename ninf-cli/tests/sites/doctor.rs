use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};

use rustix::net::{AddressFamily, SocketType, bind, getsockname, socket};
use support::*;

use crate::{NINF, Project, our_tcp_site, tcp_site};

/// Each step's name and outcome.
pub fn steps(report: &str) -> String {
    let lines = report.lines().filter(|line| !line.starts_with(' '));
    let step = |line: &str| {
        line.split_whitespace()
            .take(2)
            .collect::<Vec<_>>()
            .join(" ")
    };
    lines.map(step).collect::<Vec<_>>().join(", ")
}

const ALL_WELL: &str =
    "configuration ok, start ok, connection ok, call ok, latency ok, bandwidth ok, stop ok";

#[test]
fn a_healthy_site_passes_every_step() {
    let project = Project::new(&our_tcp_site("near"));
    assert_eq!(steps(&project.run("doctor", 0).0), ALL_WELL);
    let (report, _) = exits(project.command(&["doctor"]).env("NINF_SITE", "near"), 0);
    assert_eq!(steps(&report), ALL_WELL);
    says(
        &report,
        &["`near`", "direct TCP to 127.0.0.1:", "TLS", "MB/s"],
    );
    assert!(!report.contains("relay"), "{report}");
}

#[test]
fn a_bad_file_fails_the_first_step() {
    let project = Project::new("[sites.local]\nstart_timout = '1s'\n");
    let (report, _) = project.run("doctor local", 1);
    assert_eq!(steps(&report), "configuration FAILED");
    says(&report, &["ninf.toml:2:", "did you mean `start_timeout`?"]);
}

#[test]
fn a_missing_program_fails_the_start() {
    let config = tcp_site("far", &["./no-server"]) + "[sites.local]\nexecutable = 'no-worker'";
    let project = Project::new(&config);
    for (site, missing) in [("far", "no-server"), ("local", "no-worker")] {
        let (report, _) = project.run(&format!("doctor {site}"), 1);
        assert_eq!(steps(&report), "configuration ok, start FAILED");
        says(&report, &[missing]);
        assert!(
            report.to_lowercase().matches("check ").count() == 1,
            "{report}"
        );
    }
}

fn with_script(config: &str, body: &str) -> Project {
    let project = Project::new(config);
    project.script("script", body);
    project
}

#[test]
fn a_worker_that_never_dials_fails_the_connection() {
    let config = "[sites.local]\nexecutable = 'script'\nstart_timeout = '200ms'";
    let (report, _) = with_script(config, "exec sleep 600").run("doctor local", 1);
    assert_eq!(
        steps(&report),
        "configuration ok, start ok, connection FAILED"
    );
    says(&report, &["did not connect", "start_timeout"]);
}

#[test]
fn a_refused_login_fails_with_the_words_of_ssh() {
    let config = "[sites.far]\nurl = 'ssh://127.0.0.1'\nssh_command = './script'\n\
                  client_addresses = ['127.0.0.1']";
    let project = with_script(
        config,
        "echo 'Permission denied (publickey).' >&2; exit 255",
    );
    let (report, _) = project.run("doctor far", 1);
    assert_eq!(steps(&report), "configuration ok, login FAILED");
    says(&report, &["Permission denied (publickey)", "`ssh_options`"]);
    assert!(!report.contains("Plain ssh"), "{report}");
}

#[test]
fn a_site_with_its_own_program_is_still_checked_and_measured() {
    // This test, which is another Ninf program than `ninf`, is that site's worker.
    let _client = ninf_runtime::init().unwrap();
    let body = format!("exec {} >/dev/null", again_in_shell());
    let project = with_script("[sites.local]\nexecutable = 'script'", &body);
    let (report, _) = project.run("doctor local", 0);
    assert_eq!(steps(&report), ALL_WELL);
    says(&report, &["the site's own program answered"]);
    assert_eq!(project.run("exec local -- echo hi", 0).0, "[local] hi\n");
}

/// A site whose `ssh` runs the remote command here. The real one is tested with the testbed.
fn shell_site(keys: &str) -> Project {
    let config = format!(
        "[sites.far]\nurl = 'ssh://127.0.0.1'\nssh_command = './script'\n\
         client_addresses = ['127.0.0.1']\n{keys}"
    );
    let project = with_script(&config, r#"for last; do :; done; exec sh -c "$last""#);
    fs::create_dir(project.path("home")).unwrap();
    project
}

#[test]
fn a_failure_after_the_login_is_put_at_its_own_step() {
    for (keys, rest) in [
        ("setup = ['false']", "setup FAILED"),
        ("executable = '~/absent'", "staging ok, start FAILED"),
    ] {
        let (report, _) = shell_site(keys).run("doctor far", 1);
        assert_eq!(
            steps(&report),
            format!("configuration ok, login ok, {rest}")
        );
    }
}

#[test]
fn the_relay_is_pointed_out() {
    let project = shell_site(&format!("path = 'relay'\nexecutable = {NINF:?}"));
    let (report, _) = project.run("doctor far", 0);
    assert_eq!(
        steps(&report),
        ALL_WELL.replace("start", "login ok, staging ok, start")
    );
    says(
        &report,
        &["nothing to copy", "relayed over ssh", "this is a fallback"],
    );
}

#[test]
fn a_worker_that_cannot_dial_fails_the_connection() {
    // The worker is sent to a port that the test holds, and where nothing listens.
    let socket = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0)).unwrap();
    let closed = SocketAddrV4::try_from(getsockname(&socket).unwrap()).unwrap();
    let config = our_tcp_site("far") + "executable = './script'";
    let body = format!(
        "NINF_WORKER=$(echo \"$NINF_WORKER\" | sed 's/+port:[0-9]*/+port:{}/') exec {NINF:?}",
        closed.port()
    );
    let (report, _) = with_script(&config, &body).run("doctor far", 1);
    assert_eq!(
        steps(&report),
        "configuration ok, start ok, connection FAILED"
    );
    says(&report, &[&closed.to_string(), "`client_addresses`"]);
}
