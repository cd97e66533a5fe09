//! Sizes, queues, and what the system runs out of.

use std::fs;

use ninf_runtime::ErrorKind::{File, Resource, Timeout};
use ninf_runtime::{InFile, OutFile, ninf_remote, wait_all};
use support::Resource::{As, Fsize, Nofile};
use support::*;

use crate::common::{SHORT, big};
use crate::native;
use crate::scenario::{scenario, transport};
use crate::subject::subject;

#[ninf_remote]
fn restrict(what: &str) {
    let statm = fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = statm.split(' ').next().unwrap().parse().unwrap();
    native::ignore(libc::SIGXFSZ);
    match what {
        "memory" => set_limit(As, pages * rustix::param::page_size() as u64 + (16 << 20)),
        "file size" => set_limit(Fsize, 1000),
        _ => set_limit(Nofile, 3),
    }
}

#[ninf_remote]
fn copy(from: InFile, to: OutFile) {
    fs::copy(&from, &to).unwrap();
}

#[test]
fn max_call_size_holds_both_ways() {
    scenario(|bed| {
        let in_file = bed.site_with(&format!("{}\nmax_call_size = '1MiB'", transport()));
        for site in [in_file, bed.site().with_max_call_size(1 << 20)] {
            let ((subject, _), words) = (subject(&site), ["1048576", "max_call_size"]);
            fails(subject.sum(big()).call(), Resource, &words);
            assert_eq!(subject.count().call().unwrap(), 1);
            fails(subject.iota(1 << 18).call().map(drop), Resource, &words);
            assert_eq!(subject.iota(1 << 16).call().unwrap().len(), 1 << 16);
        }
    });
}

/// `fit` calls of `length` numbers are accepted behind a busy routine, and soon after one waits.
fn submit_waits(fit: usize, length: usize) {
    scenario(|bed| {
        let (gate, (subject, _)) = (bed.gate("gate"), subject(&bed.site()));
        let _held = subject.hold(&gate.path).submit().unwrap();
        let (latch, x) = (gate.reached(), vec![1; length]);
        let submit = || subject.sum(&x).submit().unwrap();
        let mut sessions: Vec<_> = (0..fit).map(|_| submit()).collect();
        // It has timed out by the time that `submit` returns, so that waited.
        let more = vec![1; 32 * length];
        let waited = subject.sum(&more).timeout(SHORT).submit().unwrap();
        assert!(waited.probe());
        fails(waited.wait(), Timeout, &[]);
        drop(latch);
        sessions.extend((0..32).map(|_| submit()));
        for sum in wait_all(sessions) {
            assert_eq!(sum.unwrap(), length as u64);
        }
        assert_eq!(subject.count().call().unwrap() as usize, fit + 34);
    });
}

#[test]
fn submit_waits_at_its_bound_in_bytes() {
    submit_waits(60, 1 << 17);
}

#[test]
fn submit_waits_at_its_bound_in_calls() {
    submit_waits(1023 + 16_384, 1);
}

#[test]
fn a_worker_out_of_memory() {
    scenario(|bed| {
        let (subject, _) = subject(&bed.site());
        restrict::remote(&subject, "memory").call().unwrap();
        let words = ["268435456 bytes", "ulimit -v"];
        fails(subject.sum(vec![0; 32 << 20]).call(), Resource, &words);
        assert_eq!(subject.count().call().unwrap(), 1);
    });
}

#[test]
fn a_worker_out_of_descriptors_or_file_space() {
    scenario(|bed| {
        let (from, to) = (bed.file("from", vec![1; 1 << 20]), bed.file("to", "old"));
        for (what, limit) in [("descriptors", "ulimit -n"), ("file size", "ulimit -f")] {
            let (subject, _) = subject(&bed.site());
            restrict::remote(&subject, what).call().unwrap();
            fails(copy::remote(&subject, &from, &to).call(), File, &[limit]);
            assert_eq!(fs::read_to_string(&to).unwrap(), "old");
            assert_eq!(subject.count().call().unwrap(), 1);
        }
    });
}

#[test]
fn a_client_out_of_disk() {
    scenario(|bed| {
        let (from, (subject, _)) = (bed.file("from", vec![1; 1 << 20]), subject(&bed.site()));
        let result = copy::remote(&subject, &from, "/dev/full").call();
        fails(result, File, &["/dev/full", "No space left"]);
        assert_eq!(subject.count().call().unwrap(), 1);
    });
}

#[test]
fn a_client_out_of_descriptors() {
    scenario(|bed| {
        let site = bed.site();
        let (first, _) = subject(&site);
        set_limit(Nofile, 64);
        let hoard: Vec<_> = std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
        let refused = site.handle().and_then(|handle| handle.wait_ready());
        fails(refused, Resource, &["ulimit -n"]);
        assert_eq!(first.count().call().unwrap(), 1);
        drop(hoard);
        assert_eq!(subject(&site).0.count().call().unwrap(), 1);
    });
}
