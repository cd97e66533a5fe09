//! The routines that several test files call.

use std::io::Write;
use std::path::Path;

use ninf_runtime::{DataHandle, Handle, is_cancelled, ninf_remote};
use support::*;

/// Gives its process.
#[ninf_remote]
pub fn add(x: &mut [u64], amount: u64) -> u32 {
    x.iter_mut().for_each(|x| *x += amount);
    std::process::id()
}

#[ninf_remote]
pub fn plus(x: &[u64], y: &[u64]) -> Vec<u64> {
    x.iter().zip(y).map(|(x, y)| x + y).collect()
}

/// With its process.
#[ninf_remote]
pub fn total(x: &[u64]) -> (u64, u32) {
    (x.iter().sum(), std::process::id())
}

#[ninf_remote]
pub fn filled(len: usize, value: u64) -> (Vec<u64>, u32) {
    (vec![value; len], std::process::id())
}

pub fn wait_for(gate: &str) {
    eventually(|| Path::new(gate).exists() || is_cancelled());
}

/// Copies its input once `gate` exists. It has started when `gate.started` does.
#[ninf_remote]
pub fn gated(x: &[u64], gate: String) -> (Vec<u64>, u32) {
    std::fs::write(format!("{gate}.started"), std::process::id().to_string()).unwrap();
    wait_for(&gate);
    (x.to_vec(), std::process::id())
}

/// As `gated`, but it writes its input's last number to `gate.last`, which outlasts a failed call.
#[ninf_remote]
pub fn note_last(x: &[u64], gate: String) {
    let (copy, _) = gated(x, gate.clone());
    std::fs::write(format!("{gate}.last"), copy.last().unwrap().to_string()).unwrap();
}

/// Defers `gated` on an array of ones, and gives its copy.
pub fn held_at(gate: String, target: &Handle) -> DataHandle<u64> {
    gated::remote(target, crate::ones(), gate)
        .defer()
        .unwrap()
        .0
}

/// Adds one, and appends `word` to the file `log`.
#[ninf_remote]
pub fn logged(x: &mut [u64], log: String, word: String) {
    x.iter_mut().for_each(|x| *x += 1);
    let log = std::fs::File::options().create(true).append(true).open(log);
    log.unwrap().write_all(word.as_bytes()).unwrap();
}

/// Returns once `count` workers are in it, so each call has a worker of its own.
#[ninf_remote]
pub fn meet(x: &[u64], folder: String, count: usize) -> (u64, u32) {
    std::fs::write(format!("{folder}/{}", std::process::id()), "").unwrap();
    eventually(|| std::fs::read_dir(&folder).unwrap().count() >= count);
    total(x)
}

#[ninf_remote]
pub fn refuse(x: &mut [u64]) -> Result<(), String> {
    Err(format!("{} is too many", x.len()))
}
