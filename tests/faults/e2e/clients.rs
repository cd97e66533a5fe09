//! The end of a client or of its invoke server, in mid-call.

use std::os::unix::process::ExitStatusExt;

use ninf_runtime::ErrorKind::ObjectLost;
use support::*;

use crate::common::stop_at;
use crate::scenario::{Bed, Client, scenario, watched};
use crate::subject::{SubjectHandle, subject};

/// One worker is idle, and the other is in a routine that has a temporary file.
fn stay_in_a_call(bed: &Bed) {
    let subjects = SubjectHandle::new_many(&bed.site(), 2).unwrap();
    let (gate, file) = (bed.outside(), bed.file("input", "data"));
    subjects[0].hold_file(gate, &file).call().unwrap();
}

fn ended_by(signal: Signal, send: fn(&Client, Signal)) {
    watched(stay_in_a_call, |client| {
        let (worker, _latch) = client.gate.reached();
        assert!(!client.bed.temporary_files().is_empty());
        send(client, signal);
        assert_eq!(client.status().signal(), Some(signal.as_raw()));
        assert!(worker.ends());
    });
}

fn to_the_client(client: &Client, signal: Signal) {
    client.process.signal(signal);
}

/// As a terminal sends it.
fn to_its_group(client: &Client, signal: Signal) {
    signal_group(client.process.pid, signal);
}

#[test]
fn ctrl_c() {
    ended_by(Signal::INT, to_its_group);
}

#[test]
fn sigint() {
    ended_by(Signal::INT, to_the_client);
}

#[test]
fn sigkill() {
    ended_by(Signal::KILL, to_the_client);
}

#[test]
fn sigkill_of_the_whole_group() {
    ended_by(Signal::KILL, to_its_group);
}

#[test]
fn a_panic() {
    watched(
        |bed| {
            let (subject, _) = subject(&bed.site());
            let (gate, file) = (bed.gate("gate"), bed.file("input", "data"));
            let _session = subject.hold_file(&gate.path, &file).submit().unwrap();
            // The routine must not be let go by the unwinding.
            std::mem::forget(gate.reached());
            stop_at(&bed.outside());
            panic!("on purpose");
        },
        |client| {
            client.gate.reached();
            assert_eq!(client.status().code(), Some(101));
        },
    );
}

#[test]
fn a_killed_invoke_server_costs_only_its_own_jobs() {
    scenario(|bed| {
        let site = bed.site();
        let [(busy, _), (idle, idler), (other, _)] = [&site, &site, &bed.site()].map(subject);
        let server = busy.pids().call().unwrap().1;
        let (gate, file) = (bed.gate("gate"), bed.file("input", "data"));
        let session = busy.hold_file(&gate.path, &file).submit().unwrap();
        let (worker, _latch) = gate.reached();
        kill(server);
        fails(session.wait(), ObjectLost, &["hold_file", "invoke server"]);
        assert!(worker.ends() && idler.ends());
        fails(idle.count().call(), ObjectLost, &["invoke server"]);

        assert_eq!(other.count().call().unwrap(), 1);
        assert_ne!(subject(&site).0.pids().call().unwrap().1, server);
    });
}
