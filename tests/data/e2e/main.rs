//! Data handles, with real workers. Those are this binary again, running the same test up to
//! `init`, so every test starts with `site`.

mod brackets;
mod closing;
mod examples;
mod files;
mod graphs;
mod lengths;
mod losses;
mod memory;
mod modes;
mod orders;
mod random;
mod retiring;
mod routines;
mod setups;
mod values;

use std::path::PathBuf;
use std::time::Duration;

use ninf_runtime::{DataHandle, ErrorKind, Handle, Pool, Result, Site};
use support::*;

ninf_runtime::include_idl!("matrices");
ninf_runtime::include_idl!("native");
ninf_runtime::include_idl!("shrink");

/// Elements of an array that is too big to travel inside a call, and its bytes.
const LEN: usize = 1000;
const BYTES: u64 = 8 * LEN as u64;

/// A local site with these lines of `ninf.toml`.
fn site_with(lines: &str) -> Site {
    drop(client());
    Folder::new().site("here", &format!("url = 'local'\n{lines}"))
}

/// A plain handle, and a pool of that size.
fn targets(site: &Site, size: usize) -> [Handle; 2] {
    [
        site.handle().unwrap(),
        Handle::clone(&site.pool(size).unwrap()),
    ]
}

/// Waits until a routine such as `gated` is at that gate, and gives its process.
fn started(folder: &Folder, gate: &str) -> String {
    let note = || std::fs::read_to_string(folder.path(&format!("{gate}.started")));
    eventually(|| note().is_ok_and(|pid| !pid.is_empty()));
    note().unwrap()
}

/// A pool whose workers have all started.
fn pool(site: &Site, size: usize) -> Pool {
    let pool = site.pool(size).unwrap();
    has_workers(&pool, &[size]);
    pool
}

fn ones() -> DataHandle<u64> {
    DataHandle::new(vec![1; LEN]).unwrap()
}

/// The one value that all its elements have.
#[track_caller]
fn level(handle: &DataHandle<u64>) -> u64 {
    let values: Vec<u64> = handle.fetch().unwrap();
    assert!(values.iter().all(|it| *it == values[0]));
    values[0]
}
