//! The user's ssh, as a child process.

use std::io::{self, ErrorKind, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use super::options::Destination;
use super::shell::Tail;
use crate::carrier::mux::Link;
use crate::error::explain;
use crate::{Ending, lock, os, spawn_thread};

/// How long ssh gets to end by itself once its streams are closed.
const EXIT_LIMIT: Duration = Duration::from_secs(2);
/// A shared connection that ssh leaves behind may keep the error stream open for ever.
const LAST_WORDS_LIMIT: Duration = Duration::from_millis(200);

/// The ssh process. It is killed when this is dropped, or when the thread that started it ends.
pub struct Process {
    child: Child,
    errors: Arc<Mutex<Tail>>,
    errors_closed: Receiver<()>,
}

impl Process {
    /// Starts a login that runs `sh` on the link.
    pub fn start(destination: &Destination) -> Result<(Self, Link), String> {
        Self::spawn(command(destination)).map_err(|error| {
            let hint = match error.kind() {
                ErrorKind::NotFound if destination.command.as_encoded_bytes().contains(&b' ') => {
                    "; `ssh_command` is the program alone, and its arguments go in `ssh_options`"
                }
                ErrorKind::NotFound | ErrorKind::PermissionDenied => {
                    "; install OpenSSH's client, or name the program in `ssh_command`"
                }
                _ => "",
            };
            let program = destination.command.display();
            format!("cannot run `{program}`: {}{hint}", explain(&error))
        })
    }

    fn spawn(mut command: Command) -> io::Result<(Self, Link)> {
        let (their_input, output) = io::pipe()?;
        let (input, their_output) = io::pipe()?;
        let (mut stderr, their_errors) = io::pipe()?;
        let errors = Arc::new(Mutex::new(Tail::default()));
        let (closing, errors_closed) = mpsc::channel();
        let tail = errors.clone();
        spawn_thread("ninf-ssh-errors", move || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(count @ 1..) = stderr.read(&mut buffer) {
                lock(&tail).add(&buffer[..count]);
            }
            drop(closing);
        })?;
        os::leave_terminal(&mut command);
        let child = command
            .stdin(their_input)
            .stdout(their_output)
            .stderr(Stdio::from(their_errors))
            .spawn()?;
        let link = Link {
            input: input.into(),
            output: output.into(),
        };
        let process = Self {
            child,
            errors,
            errors_closed,
        };
        Ok((process, link))
    }

    /// Ends a login that hangs, with its proxy and its askpass.
    pub fn abort(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            os::signal_group(Pid::from_child(&self.child), Signal::KILL);
        }
    }

    /// Waits briefly for the end. Gives its manner, if it came, and the last of the error stream.
    pub fn finish(mut self) -> (Option<Ending>, String) {
        let deadline = Instant::now() + EXIT_LIMIT;
        let mut pause = Duration::from_micros(250);
        let status = loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => std::thread::sleep(pause),
                status => break status.ok().flatten(),
            }
            pause = (2 * pause).min(Duration::from_millis(10));
        };
        let _ = self.errors_closed.recv_timeout(LAST_WORDS_LIMIT);
        let ending = status.map(|status| match status.signal() {
            Some(signal) => Ending::Signalled(signal),
            None => Ending::Exited(status.code().unwrap_or(-1)),
        });
        (ending, lock(&self.errors).text())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Only ssh is killed, since the proxy in its group may by now serve a shared connection.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn command(destination: &Destination) -> Command {
    let mut command = Command::new(&destination.command);
    // For ssh the first value of an option counts, so the user's come first.
    command.args(&destination.arguments).arg("-T");
    for option in [
        "RemoteCommand=none",
        "LogLevel=INFO",
        "ServerAliveInterval=30",
    ] {
        command.args(["-o", option]);
    }
    if !has_askpass() {
        // Without a terminal ssh would send empty passwords, which can lock an account.
        command.args(["-o", "BatchMode=yes"]);
    }
    if destination.port != 0 {
        command.arg("-p").arg(destination.port.to_string());
    }
    if let Some(user) = &destination.user {
        command.arg("-l").arg(user);
    }
    // These words mean the same in every login shell. All else goes by the standard input.
    command.args([
        "--",
        &destination.host,
        &format!("exec {}", destination.shell),
    ]);
    command
}

/// Whether the user has named an askpass, and ssh would use it.
fn has_askpass() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    match std::env::var("SSH_ASKPASS_REQUIRE").as_deref() {
        Ok("force") => true,
        Ok("never") => false,
        _ => is_set("SSH_ASKPASS") && (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")),
    }
}
