//! The user's ssh, as a child process.

use std::io::{self, ErrorKind, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use super::master;
use super::options::Destination;
use super::prompts::{self, Prompts};
use super::shell::Tail;
use crate::carrier::mux::Link;
use crate::error::explain;
use crate::{Ending, lock, os, spawn_thread};

/// How long ssh gets to end by itself once its streams are closed.
const EXIT_LIMIT: Duration = Duration::from_secs(2);
/// A shared connection that ssh leaves behind may keep the error stream open for ever.
const LAST_WORDS_LIMIT: Duration = Duration::from_millis(200);
/// How long an askpass gets to turn the terminal's echo back on.
const ECHO_TIME: Duration = Duration::from_millis(100);

/// The ssh process. It is killed when this is dropped, or when the thread that started it ends.
pub struct Process {
    child: Child,
    errors: Arc<Mutex<Tail>>,
    errors_closed: Receiver<()>,
    pub prompts: Option<Arc<Prompts>>,
}

impl Process {
    /// Starts a login that runs `sh` on the link. Its questions go to the terminal, if there is one.
    pub fn start(
        destination: &Destination,
        terminal: Option<&Path>,
    ) -> Result<(Self, Link), String> {
        Self::log_in(destination, terminal, |command| {
            if let Some(socket) = master::live_socket(destination) {
                command.args(["-o", "ControlMaster=no", "-S"]).arg(socket);
            }
            // These words mean the same in every login shell. All else goes by the standard input.
            let shell = format!("exec {}", destination.shell);
            command.args(["--", &destination.host, &shell]);
        })
    }

    /// Starts a login that becomes a shared connection. This process ends once that is open.
    pub fn start_master(
        destination: &Destination,
        terminal: Option<&Path>,
        socket: &Path,
    ) -> Result<(Self, Link), String> {
        Self::log_in(destination, terminal, |command| {
            // With `ControlPersist`, ssh would discard what a jump host's ssh says.
            command.args([
                "-f",
                "-N",
                "-o",
                "ControlPersist=no",
                "-o",
                "ControlMaster=yes",
            ]);
            command
                .arg("-S")
                .arg(socket)
                .args(["--", &destination.host]);
        })
    }

    fn log_in(
        destination: &Destination,
        terminal: Option<&Path>,
        finish: impl FnOnce(&mut Command),
    ) -> Result<(Self, Link), String> {
        let mut command = ssh(destination);
        add_options(&mut command, destination);
        let prompts = Prompts::new(terminal).map(Arc::new);
        match &prompts {
            Some(prompts) => prompts.apply(&mut command),
            None if prompts::has_own_askpass(false) => {}
            None => _ = command.args(["-o", "BatchMode=yes"]),
        }
        finish(&mut command);
        Self::spawn(command, prompts).map_err(|error| {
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

    fn spawn(mut command: Command, prompts: Option<Arc<Prompts>>) -> io::Result<(Self, Link)> {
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
            prompts,
        };
        Ok((process, link))
    }

    pub fn has_prompted(&self) -> bool {
        self.prompts.as_ref().is_some_and(|it| it.were_shown())
    }

    /// Whether it ended well, if it has ended.
    pub fn outcome(&mut self) -> Option<bool> {
        (self.child.try_wait()).map_or(Some(false), |status| status.map(|it| it.success()))
    }

    /// Ends a login that hangs, with its proxy and its askpass.
    pub fn abort(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            if self.has_prompted() {
                os::terminate_group(Pid::from_child(&self.child));
                std::thread::sleep(ECHO_TIME);
            }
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

/// The user's ssh, as far as it says where to go. The host is still to be added.
pub fn ssh(destination: &Destination) -> Command {
    let mut command = Command::new(&destination.command);
    // For ssh the first value of an option counts, so the user's come first.
    command.args(&destination.arguments);
    if destination.port != 0 {
        command.arg("-p").arg(destination.port.to_string());
    }
    if let Some(user) = &destination.user {
        command.arg("-l").arg(user);
    }
    command
}

fn add_options(command: &mut Command, destination: &Destination) {
    command.arg("-T");
    for option in [
        "RemoteCommand=none",
        "LogLevel=INFO",
        "ServerAliveInterval=30",
    ] {
        command.args(["-o", option]);
    }
    // The forwardings of ~/.ssh/config are for the user's own logins, which may hold their ports.
    let is_forwarding = |word: &std::ffi::OsString| {
        let word = word.to_string_lossy();
        let names = ["localforward", "remoteforward", "dynamicforward"];
        ["-L", "-R", "-D"].iter().any(|it| word.starts_with(it))
            || names.iter().any(|it| word.to_lowercase().contains(it))
    };
    if !destination.arguments.iter().any(is_forwarding) {
        command.args(["-o", "ClearAllForwardings=yes"]);
    }
}
