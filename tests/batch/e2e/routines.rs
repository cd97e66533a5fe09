//! What the workers do.

use std::{env, fs};

use ninf_runtime::ninf_remote;

#[ninf_remote]
pub fn pid() -> u32 {
    std::process::id()
}

#[ninf_remote]
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok()
}

#[ninf_remote]
pub fn directory() -> String {
    env::current_dir().unwrap().to_str().unwrap().to_owned()
}

#[ninf_remote]
pub fn machine() -> String {
    let name = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    name.trim().to_owned()
}

#[ninf_remote]
pub fn sum(numbers: &[u64]) -> u64 {
    numbers.iter().sum()
}

#[ninf_remote]
pub fn twice(start: u64, mut step: impl FnMut(u64) -> u64) -> u64 {
    let once = step(start);
    step(once)
}

#[ninf_remote]
pub fn die(last_words: &str) {
    eprintln!("{last_words}");
    std::process::exit(9);
}

/// Reports its process, and never returns.
#[ninf_remote]
pub fn hang(mut running: impl FnMut(u32)) {
    running(std::process::id());
    loop {
        std::thread::park();
    }
}

pub struct Total(u64);

#[ninf_remote]
impl Total {
    pub fn new(start: u64) -> Self {
        Self(start)
    }

    pub fn add(&mut self, more: u64) -> u64 {
        self.0 += more;
        self.0
    }
}

/// Starts a process that would outlive the worker in a session of its own, and gives its id.
#[ninf_remote]
pub fn orphan() -> Result<u32, String> {
    let child = std::process::Command::new("setsid")
        .args(["sleep", "600"])
        .spawn();
    child
        .map(|child| child.id())
        .map_err(|error| error.to_string())
}
