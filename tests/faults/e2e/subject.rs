//! The object that the faults befall.

use std::time::{Duration, Instant};

use ninf_runtime::{InFile, Site, is_cancelled, ninf_remote};
use support::*;

use crate::common::stop_at;
use crate::native;

#[derive(Default)]
pub struct Subject {
    runs: u32,
    last_gate: Option<String>,
}

#[ninf_remote]
impl Subject {
    pub fn new() -> Self {
        Self::default()
    }

    /// Its own and its invoke server's.
    pub fn pids(&self) -> (u32, u32) {
        (std::process::id(), std::os::unix::process::parent_id())
    }

    /// How many of the methods below have run, with this one.
    pub fn count(&mut self) -> u32 {
        self.runs += 1;
        self.runs
    }

    /// Ignores a cancel.
    pub fn hold(&mut self, gate: &str) -> u32 {
        stop_at(gate);
        self.count()
    }

    pub fn hold_file(&mut self, gate: &str, file: InFile) -> u32 {
        assert!(std::fs::exists(&file).unwrap());
        self.hold(gate)
    }

    pub fn until_cancelled(&mut self) -> u32 {
        eventually(is_cancelled);
        self.count()
    }

    pub fn sum(&mut self, x: &[u64]) -> u64 {
        self.count();
        x.iter().sum()
    }

    pub fn iota(&mut self, length: u64) -> Vec<u64> {
        self.count();
        (0..length).collect()
    }

    /// Stops at the gate, and another thread does so again once the results are on their way.
    pub fn iota_in_view(&mut self, gate: String) -> Vec<u8> {
        stop_at(&gate);
        std::thread::spawn(move || {
            eventually(native::is_sending);
            stop_at(&gate);
        });
        vec![1; 32 << 20]
    }

    pub fn fill_later(&mut self, gate: &str, x: &mut [u64]) -> Vec<u64> {
        self.hold(gate);
        x.fill(7);
        x.to_vec()
    }

    pub fn ask(&mut self, mut answer: impl FnMut() -> u32) -> u32 {
        self.count();
        answer()
    }

    pub fn spin(&mut self, threads: usize, time: Duration) -> u32 {
        let start = Instant::now();
        let spin = || while start.elapsed() < time {};
        std::thread::scope(|scope| {
            (1..threads).for_each(|_| drop(scope.spawn(spin)));
            spin();
        });
        self.count()
    }

    pub fn finalise_at(&mut self, gate: String) {
        self.last_gate = Some(gate);
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        self.last_gate.as_deref().inspect(|gate| stop_at(gate));
    }
}

/// A new object, and its worker.
pub fn subject(site: &Site) -> (SubjectHandle, Process) {
    let subject = SubjectHandle::new(site).unwrap();
    let worker = Process::new(subject.pids().call().unwrap().0);
    (subject, worker)
}
