//! Nothing is left behind, however a run ends.

use std::fs;
use std::process::Stdio;
use std::sync::mpsc::channel;

use ninf_runtime::ErrorKind;
use support::*;

use crate::common::worker;
use crate::routines::{hang, pid, variable};

fn parent(pid: u32) -> Option<u32> {
    status_field(pid, "PPid")?.parse().ok()
}

fn ancestry(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |&pid| parent(pid))
}

/// The sshd process that serves a worker's login.
pub fn login_of(worker: u32) -> u32 {
    let is_sshd = |&pid: &u32| status_field(pid, "Name").unwrap().starts_with("sshd");
    ancestry(worker).find(is_sshd).unwrap()
}

/// A process and all below it, with their names.
pub fn family(root: u32) -> Vec<(String, Process)> {
    let members = all_processes().filter(|&pid| ancestry(pid).any(|above| above == root));
    let hold = |pid| Some((status_field(pid, "Name")?, Process::open(pid)?));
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
    let bed = Bed::new();
    if Folder::outer().is_some() {
        let site = bed.ssh(host, "");
        let (_idle, busy) = (worker(&site), worker(&site));
        let report = |pid| println!("\nworker {pid}");
        panic!("{:?}", hang::remote(&busy, report).call());
    }
    let mut client = Child::spawn(bed.again(&[]).stdout(Stdio::piped()));
    let busy = client.words_after("worker ")[0].parse();
    let (far, near) = (family(login_of(busy.unwrap())), family(client.id()));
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
    let handle = worker(&bed.ssh("walled", ""));
    let far = family(login_of(pid::remote(&handle).call().unwrap()));
    drop(handle);
    all_end(far);
}

#[test]
#[ignore = "needs sshd"]
fn a_broken_login_ends_its_calls_and_the_next_worker_logs_in_again() {
    let bed = Bed::new();
    let site = bed.ssh("walled", "reconnect_timeout = '0s'");
    let (handle, (sender, running)) = (worker(&site), channel());
    let call = hang::remote(&handle, move |pid| sender.send(pid).unwrap());
    let session = call.submit().unwrap();
    let login = login_of(running.recv_timeout(PATIENCE).unwrap());
    let far = family(login);
    kill(login);
    fails(session.wait(), ErrorKind::WorkerLost, &[]);
    all_end(far);
    worker(&site);
}

#[test]
#[ignore = "needs sshd"]
fn workers_share_out_the_hosts_cores_and_gpus_and_know_their_place() {
    let bed = Bed::new();
    let site = bed.ssh(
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
