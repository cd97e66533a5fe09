//! Whether a copy of this process is as good as a new worker that has had the same calls.
//!
//! A copy has none of the threads that those calls started, and shares the files that they left open.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::{WaitOptions, waitpid};

use crate::os::{self, LeftOpen};

/// How long threads that have been told to end may take to go.
const PATIENCE: Duration = Duration::from_millis(100);

pub(super) struct Forking {
    /// The threads that the program had named before it served anything, such as tokio's.
    own_threads: BTreeSet<PathBuf>,
    left_open: BTreeSet<RawFd>,
    /// Whether OpenMP's threads hold variables that would end with them.
    pub has_thread_locals: bool,
    /// Whether a fork is possible, or `None` after any call that may have changed that.
    pub is_possible: Option<bool>,
}

impl Forking {
    pub fn new() -> Self {
        let main = name_of(Path::new("/proc/self"));
        Self {
            own_threads: threads().filter(|it| name_of(it) != main).collect(),
            left_open: BTreeSet::new(),
            has_thread_locals: false,
            is_possible: None,
        }
    }

    /// Runs a setup, and notes the files that it leaves open.
    pub fn around_setup<T>(&mut self, setup: impl FnOnce() -> T) -> T {
        let before = open_files();
        let done = setup();
        let now = open_files();
        self.left_open.retain(|it| now.contains(it));
        self.left_open.extend(now.difference(&before));
        self.is_possible = None;
        done
    }

    pub fn is_possible(&mut self) -> bool {
        let known = self.is_possible.unwrap_or_else(|| self.examine());
        *self.is_possible.insert(known)
    }

    fn examine(&self) -> bool {
        os::flush_all();
        // A file without a name, such as Fortran's scratch file, cannot be made private.
        let is_nameless = |it: &RawFd| fs::metadata(link_of(*it)).is_ok_and(|it| it.nlink() == 0);
        if self.left_open.iter().any(is_nameless) {
            return false;
        }
        if !self.has_other_threads() {
            return true;
        }
        if !self.has_thread_locals {
            os::pause_openmp();
        }
        // Some libraries, such as OpenBLAS, end their threads for a fork and start them again later.
        match os::fork() {
            Ok(Some(child)) => _ = waitpid(Some(child), WaitOptions::empty()),
            Ok(None) => os::exit_at_once(0),
            Err(_) => return false,
        }
        let start = Instant::now();
        while self.has_other_threads() {
            if start.elapsed() > PATIENCE {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }

    fn has_other_threads(&self) -> bool {
        let (main, name) = (
            std::process::id().to_string(),
            name_of(Path::new("/proc/self")),
        );
        // A new thread has its parent's name, which may well start as ours do.
        let is_ours = |it: String| it.starts_with("ninf-") && it != name;
        threads().any(|it| {
            !it.ends_with(&main) && !self.own_threads.contains(&it) && !is_ours(name_of(&it))
        })
    }

    /// The files that were left open, each with its path.
    pub fn left_open(&self) -> Vec<(LeftOpen, PathBuf)> {
        let with_path = |&it: &RawFd| Some((LeftOpen(it), fs::read_link(link_of(it)).ok()?));
        self.left_open.iter().filter_map(with_path).collect()
    }
}

fn threads() -> impl Iterator<Item = PathBuf> {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten();
    threads.flatten().map(|it| it.path())
}

fn name_of(thread: &Path) -> String {
    fs::read_to_string(thread.join("comm")).unwrap_or_default()
}

fn link_of(descriptor: RawFd) -> String {
    format!("/proc/self/fd/{descriptor}")
}

/// The descriptors of regular files, but for those of stored data.
fn open_files() -> BTreeSet<RawFd> {
    let all = fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let is_memory = |it: PathBuf| {
        it.as_os_str()
            .as_encoded_bytes()
            .starts_with(b"/memfd:ninf")
    };
    let files =
        all.filter(|it| it.path().is_file() && !fs::read_link(it.path()).is_ok_and(is_memory));
    (files.filter_map(|it| it.file_name().to_str()?.parse().ok())).collect()
}
