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
use std::time::{Duration, Instant};

use ninf_runtime::{DataHandle, ErrorKind, Pool, Result, Site};

ninf_runtime::include_idl!("matrices");
ninf_runtime::include_idl!("native");
ninf_runtime::include_idl!("shrink");

/// Elements of an array that is too big to travel inside a call, and its bytes.
const LEN: usize = 1000;
const BYTES: u64 = 8 * LEN as u64;

fn site() -> Site {
    ninf_runtime::init().unwrap().site("local").unwrap()
}

/// A local site with these lines of `ninf.toml`.
fn site_with(lines: &str) -> Site {
    let (client, folder) = (ninf_runtime::init().unwrap(), Folder::new());
    let config = folder.file("ninf.toml", format!("[sites.here]\nurl = 'local'\n{lines}"));
    client.with_config(config).site("here").unwrap()
}

/// One whose workers have all started.
fn pool(site: &Site, size: usize) -> Pool {
    let pool = site.pool(size).unwrap();
    eventually(|| pool.sites()[0].workers == size);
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

#[track_caller]
fn fails<T, E>(result: Result<T, E>, kind: ErrorKind, words: &[&str]) {
    let error = result.err().expect("it fails");
    assert_eq!(error.kind(), kind, "{error}");
    let text = error.to_string();
    assert!(
        words.iter().all(|it| text.contains(it)),
        "not all of {words:?} are in: {text}"
    );
}

#[track_caller]
fn eventually(mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed().as_secs() < 60, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Ends one of this test's workers.
fn kill(pid: u32) {
    let pid = rustix::process::Pid::from_raw(pid as i32).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
}

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name).into()
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }
}
