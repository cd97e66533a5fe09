//! The shared connection of a login that may need a prompt, so that a program is asked only once.
//!
//! Each of a client's sites has an invoke server of its own. They find the connection by the name of
//! its folder, which is made from the client's process id and the destination.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::PipeReader;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::process::{Pid, Signal, geteuid, getppid};

use super::options::Destination;
use super::process;
use super::shell::StepError;
use crate::os;

const LOCK_CHECK: Duration = Duration::from_millis(20);
/// Once the client `$0` has gone, this runs the command after the folder `$1`, and removes that.
const WATCHER: &str = r#"folder=$1; shift
while kill -s 0 "$0"; do sleep 1; done
"$@"; rm -rf "$folder""#;

/// The right to make the shared connection. After a drop, the connection takes no new session, and ends
/// when its present ones have.
pub struct Master {
    destination: Destination,
    folder: PathBuf,
    watcher: Option<Child>,
    _lock: File,
}

fn folder_for(destination: &Destination) -> PathBuf {
    let Destination {
        host,
        port,
        user,
        command,
        arguments,
        ..
    } = destination;
    let mut name = DefaultHasher::new();
    (getppid(), geteuid(), host, port, user, command, arguments).hash(&mut name);
    // `$TMPDIR` may be too long for a socket's path.
    let base = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    let base = base
        .filter(|it| is_private(it))
        .unwrap_or_else(|| "/tmp".into());
    base.join(format!("ninf-ssh-{:016x}", name.finish()))
}

fn is_private(folder: &Path) -> bool {
    let is_ours = |it: fs::Metadata| it.uid() == geteuid().as_raw() && it.mode() & 0o077 == 0;
    folder.symlink_metadata().is_ok_and(is_ours)
}

/// The socket of the client's shared connection to this destination, if it has one.
pub fn live_socket(destination: &Destination) -> Option<PathBuf> {
    let socket = Some(folder_for(destination))
        .filter(|it| is_private(it))?
        .join("socket");
    UnixStream::connect(&socket).ok().map(|_| socket)
}

/// Whether the command is OpenSSH, and the user has neither set up sharing nor forbidden it.
fn is_left_to_us(destination: &Destination) -> bool {
    let mut ask = process::ssh(destination);
    ask.args(["-o", "ControlMaster=yes", "-G", "--", &destination.host]);
    let settings = ask.stdin(Stdio::null()).output();
    let settings = settings.map(|it| it.stdout).unwrap_or_default();
    let has = |name: &[u8]| {
        settings
            .split(|it| *it == b'\n')
            .any(|it| it.starts_with(name))
    };
    has(b"controlmaster true") && !has(b"controlpath ")
}

impl Master {
    /// Waits while another of the client's servers logs in. `None` if there is no connection to make.
    pub fn claim(destination: &Destination, alarm: &PipeReader) -> Result<Option<Self>, StepError> {
        if live_socket(destination).is_some() || !is_left_to_us(destination) {
            return Ok(None);
        }
        let folder = folder_for(destination);
        let lock = loop {
            let _ = DirBuilder::new().mode(0o700).create(&folder);
            let Some(lock) = File::open(&folder).ok().filter(|_| is_private(&folder)) else {
                return Ok(None);
            };
            // The last holder may have removed the folder.
            if lock.try_lock().is_ok() && lock.metadata().is_ok_and(|it| it.nlink() > 0) {
                break lock;
            }
            if live_socket(destination).is_some() {
                return Ok(None);
            }
            let alarm = [(alarm.as_fd(), PollFlags::IN)];
            if !matches!(
                os::wait_ready(alarm, Some(Instant::now() + LOCK_CHECK)),
                Ok([false])
            ) {
                return Err(StepError::Interrupted);
            }
        };
        if live_socket(destination).is_some() {
            return Ok(None);
        }
        let mut master = Self {
            destination: destination.clone(),
            folder,
            watcher: None,
            _lock: lock,
        };
        let _ = fs::remove_file(master.socket());
        let (stop, client) = (master.stop(), Pid::as_raw(getppid()).to_string());
        let mut watcher = Command::new("/bin/sh");
        watcher.args(["-c", WATCHER, &client]).arg(&master.folder);
        watcher.arg(stop.get_program()).args(stop.get_args());
        master.watcher = quiet(watcher.process_group(0)).spawn().ok();
        Ok(master.watcher.is_some().then_some(master))
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.join("socket")
    }

    /// Leaves the connection open until the client ends.
    pub fn keep(mut self) {
        self.watcher = None;
    }

    fn stop(&self) -> Command {
        let mut stop = process::ssh(&self.destination);
        stop.arg("-S").arg(self.socket());
        stop.args(["-O", "stop", "--", &self.destination.host]);
        stop
    }
}

impl Drop for Master {
    fn drop(&mut self) {
        if let Some(mut watcher) = self.watcher.take() {
            let _ = quiet(&mut self.stop()).status();
            let _ = fs::remove_dir_all(&self.folder);
            os::signal_group(Pid::from_child(&watcher), Signal::KILL);
            let _ = watcher.wait();
        }
    }
}

fn quiet(command: &mut Command) -> &mut Command {
    let command = command.stdin(Stdio::null()).stdout(Stdio::null());
    command.stderr(Stdio::null())
}
