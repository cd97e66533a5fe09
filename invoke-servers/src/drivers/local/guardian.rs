//! A shell that cleans up after this process, even if that and its client get SIGKILL together.
//!
//! The kernel then kills the workers, but not their children, and removes no files.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use rustix::net::{SendFlags, send};
use rustix::process::Pid;

use super::orphans::{ENV_FAMILY, SPARED};
use crate::private_dir::{PrivateDir, remove_tree};

/// The shell acts when this closes. Jobs run without it if it cannot be started.
static GUARDIAN: OnceLock<Option<UnixStream>> = OnceLock::new();

fn start() -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    Command::new("/bin/sh")
        .args(["-c", include_str!("guardian.sh"), "ninf-guardian"])
        .arg(std::path::absolute(std::env::temp_dir())?)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env(ENV_FAMILY, SPARED)
        .current_dir("/")
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    Ok(ours)
}

fn tell(line: &str) {
    if let Some(socket) = GUARDIAN.get_or_init(|| start().ok()) {
        let _ = rustix::io::retry_on_intr(|| send(socket, line.as_bytes(), SendFlags::NOSIGNAL));
    }
}

pub fn guard_group(leader: Pid) {
    tell(&format!("+ group_{}\n", leader.as_raw_nonzero()));
}

/// Call this before the leader is reaped, while the number is still its own.
pub fn release_group(leader: Pid) {
    tell(&format!("- group_{}\n", leader.as_raw_nonzero()));
}

fn release_directory(number: u64) {
    tell(&format!("- directory_{number:016x}\n"));
}

/// A private directory that goes when it is dropped, or when this process is killed.
pub struct GuardedDir(PrivateDir, u64);

impl GuardedDir {
    pub fn new() -> Result<Self, String> {
        // The guardian hears of it first, so that no moment is left in which a kill would leak it.
        let number = crate::random();
        tell(&format!("+ directory_{number:016x}\n"));
        let made = PrivateDir::numbered(number).map(|directory| Self(directory, number));
        made.inspect_err(|_| release_directory(number))
    }
}

impl std::ops::Deref for GuardedDir {
    type Target = PrivateDir;

    fn deref(&self) -> &PrivateDir {
        &self.0
    }
}

impl Drop for GuardedDir {
    fn drop(&mut self) {
        remove_tree(&self.0.join(""));
        release_directory(self.1);
    }
}
