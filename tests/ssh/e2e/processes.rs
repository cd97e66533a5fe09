//! Nothing is left behind, however a run ends.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::mpsc::channel;

use ninf_runtime::ErrorKind;
use rustix::process::Signal;

use crate::routines::{hang, pid, variable};
use crate::support::{Bed, Owned, PATIENCE, Process, all_processes, this_program, worker};

fn field(pid: u32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(name))?;
    Some(value.trim().to_owned())
}

fn parent(pid: u32) -> Option<u32> {
    field(pid, "PPid:")?.parse().ok()
}

fn ancestry(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |&pid| parent(pid))
}

/// The sshd process that serves a worker's login.
pub fn login_of(worker: u32) -> u32 {
    let is_sshd = |&pid: &u32| field(pid, "Name:").unwrap().starts_with("sshd");
    ancestry(worker).find(is_sshd).unwrap()
}

/// A process and all below it, with their names.
pub fn family(root: u32) -> Vec<(String, Process)> {
    let members = all_processes().filter(|&pid| ancestry(pid).any(|above| above == root));
    let hold = |pid| Some((field(pid, "Name:")?, Process::open(pid)?));
    members.filter_map(hold).collect()
}

#[track_caller]
pub fn all_end(family: Vec<(String, Process)>) {
    assert!(family.len() >= 3, "only {} processes", family.len());
    for (name, process) in family {
        assert!(process.ends(), "{name} is left");
    }
}

/// Runs the same test again as a client with one idle worker and one in mid-call, and kills it.
fn kill_a_client(host: &str) {
    const ROLE: &str = "TEST_IS_CLIENT";
    let bed = Bed::new();
    if std::env::var_os(ROLE).is_some() {
        let site = bed.site(host, "");
        let (_idle, busy) = (worker(&site), worker(&site));
        let report = |pid| println!("\nworker {pid}");
        panic!("{:?}", hang::remote(&busy, report).call());
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut client = Command::new(this_program());
    client.args(["--exact", &test, "--ignored", "--nocapture"]);
    client.env(ROLE, "1").stdout(Stdio::piped());
    let mut client = Owned(client.spawn().unwrap());
    let mut lines = BufReader::new(client.0.stdout.take().unwrap()).lines();
    let busy = lines.find_map(|line| line.unwrap().strip_prefix("worker ")?.parse().ok());
    let (far, near) = (family(login_of(busy.unwrap())), family(client.0.id()));
    drop(client);
    all_end(far);
    all_end(near);
}

#[test]
#[ignore = "needs sshd"]
fn a_killed_client_leaves_nothing_on_the_direct_path() {
    kill_a_client("plain");
}

#[test]
#[ignore = "needs sshd"]
fn a_killed_client_leaves_nothing_on_the_relay() {
    kill_a_client("inner");
}

#[test]
#[ignore = "needs sshd"]
fn a_finished_client_leaves_nothing() {
    let bed = Bed::new();
    let handle = worker(&bed.site("walled", ""));
    let far = family(login_of(pid::remote(&handle).call().unwrap()));
    drop(handle);
    all_end(far);
}

#[test]
#[ignore = "needs sshd"]
fn a_broken_login_ends_its_calls_and_the_next_worker_logs_in_again() {
    let bed = Bed::new();
    let site = bed.site("walled", "reconnect_timeout = '0s'");
    let (handle, (sender, running)) = (worker(&site), channel());
    let call = hang::remote(&handle, move |pid| sender.send(pid).unwrap());
    let session = call.submit().unwrap();
    let login = login_of(running.recv_timeout(PATIENCE).unwrap());
    let far = family(login);
    Process::open(login).unwrap().signal(Signal::KILL);
    let error = session.wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WorkerLost, "{error}");
    all_end(far);
    worker(&site);
}

#[test]
#[ignore = "needs sshd"]
fn workers_share_out_the_hosts_cores_and_gpus_and_know_their_place() {
    let bed = Bed::new();
    let site = bed.site(
        "plain",
        "gpus = 1\nsetup = ['export CUDA_VISIBLE_DEVICES=3,5']",
    );
    let read = |handle: &ninf_runtime::Handle, name| {
        String::from_utf8(variable::remote(handle, name).call().unwrap().unwrap()).unwrap()
    };
    let handles = site.handles(2).unwrap();
    let mut seen = Vec::from_iter(handles.iter().map(|it| {
        assert!(fs::exists(read(it, "NINF_SCRATCH")).unwrap());
        read(it, "NINF_WORKER_INDEX") + ":" + &read(it, "CUDA_VISIBLE_DEVICES")
    }));
    seen.sort();
    assert_eq!(seen, ["0:3", "1:5"]);
    drop(handles);

    let half = (std::thread::available_parallelism().unwrap().get() / 2).max(1);
    let pool = site.pool(2).unwrap();
    assert_eq!(read(&pool, "OMP_NUM_THREADS"), half.to_string());
}
