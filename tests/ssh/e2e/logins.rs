//! Logging in: once, with the user's own ssh, and never for ever.

use std::collections::HashSet;
use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};

use ninf_runtime::{ErrorKind, Site, wait_all};
use support::*;

use crate::common::{cannot_start, quoted, watched, worker};
use crate::routines::{executable, machine, pid};

/// Starts 64 workers in several requests, and gives the file that they run.
pub fn start_64(site: &Site) -> String {
    let handles = [61, 1, 1, 1].map(|count| site.handles(count).unwrap());
    let submit = |handle| pid::remote(handle).submit().unwrap();
    let sessions: Vec<_> = handles.iter().flatten().map(submit).collect();
    let pids: HashSet<_> = wait_all(sessions).into_iter().map(Result::unwrap).collect();
    assert_eq!(pids.len(), 64);
    executable::remote(&handles[0][0]).call().unwrap()
}

#[test]
#[ignore = "needs sshd"]
fn many_workers_take_one_login_and_a_second_run_copies_nothing() {
    let bed = Bed::new();
    let mut sshd = Command::new("/usr/sbin/sshd");
    let limits = succeed(sshd.arg("-Tf").arg(bed.sshd().join("strict.config")));
    says(&limits, &["maxstartups 3:", "maxsessions 2\n"]);
    let home = bed.sshd().join("strict-home");
    bed.run(&format!(
        "find {} -mindepth 1 ! -name .bashrc -delete",
        home.display()
    ));
    let run = || {
        let logins = bed.logged("strict", "Accepted publickey");
        let (site, statuses) = watched(&bed.ssh("strict", ""));
        let copy = start_64(&site);
        drop(site);
        assert_eq!(bed.logged("strict", "Accepted publickey"), logins + 1);
        assert!(copy.starts_with(home.to_str().unwrap()), "{copy}");
        let copied = statuses.try_iter().any(|text| text.starts_with("copying"));
        (copied, std::fs::metadata(&copy).unwrap().ino(), copy)
    };
    let (copied, inode, copy) = run();
    assert!(copied);
    assert_eq!(run(), (false, inode, copy.clone()));

    // A copy that a full disk or a crash has damaged is replaced.
    bed.run(&format!(
        "head -c 99999 {copy} >cut; chmod 700 cut; mv cut {copy}"
    ));
    assert!(run().0);
}

#[test]
#[ignore = "needs sshd"]
fn a_dropped_login_is_tried_again() {
    let bed = Bed::new();
    let mut unfinished = TcpStream::connect("198.18.1.2:2205").unwrap();
    unfinished.read_exact(&mut [0; 4]).unwrap();
    let dropped = bed.logged("crowded", "past MaxStartups");
    let handle = bed.ssh("crowded", "").handle().unwrap();
    eventually(|| bed.logged("crowded", "past MaxStartups") > dropped);
    drop(unfinished);
    assert_eq!(machine::remote(&handle).call().unwrap(), "open");
}

#[test]
#[ignore = "needs sshd"]
fn a_refused_login_is_reported_and_not_repeated() {
    let bed = Bed::new();
    let attempts = || bed.logged("refusing", "Connection closed by authenticating user");
    let before = attempts();
    let site = bed.ssh("refusing", "");
    let error = cannot_start(&site, &["refusing", "Permission denied"]);
    assert_eq!(error.kind(), ErrorKind::Launch);
    eventually(|| attempts() > before);
    // Sites ban those who keep trying.
    assert_eq!(attempts(), before + 1);
}

#[test]
#[ignore = "needs sshd"]
fn a_connection_that_is_already_authenticated_is_shared() {
    let bed = Bed::new();
    let socket = bed.path("master");
    let mut master = Command::new("ssh");
    master.args(["-N", "-M", "-S"]).arg(&socket).arg("walled");
    let _master = Child::spawn(master.stdin(Stdio::null()));
    eventually(|| socket.exists());
    // With no key to show, the shared connection is the only way in.
    let options = format!("['-S', {}, '-oPubkeyAuthentication=no']", quoted(&socket));
    let handle = worker(&bed.ssh("walled", &format!("ssh_options = {options}")));
    assert_eq!(machine::remote(&handle).call().unwrap(), "walled");
}

#[test]
#[ignore = "needs sshd"]
fn a_question_that_nobody_can_see_is_not_waited_for() {
    let bed = Bed::new();
    let unknown = "ssh_options = ['-oUserKnownHostsFile=/dev/null', '-oStrictHostKeyChecking=ask']";
    let mut pi = Command::new("setsid");
    pi.arg("--wait").arg(example("pi")).env("NINF_SITE", "far");
    pi.env("NINF_CONFIG", bed.ssh_config("plain", unknown));
    says(&fail(&mut pi), &["plain", "Host key verification failed"]);
}

#[test]
#[ignore = "needs sshd"]
fn a_silent_server_meets_the_login_timeout() {
    let bed = Bed::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = silent.local_addr().unwrap().to_string();
    let site = bed.ssh(&host, "login_timeout = '1s'");
    cannot_start(&site, &["127.0.0.1", "login_timeout"]);
}
