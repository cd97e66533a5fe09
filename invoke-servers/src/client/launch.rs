//! Starting the server's process, with its three streams.

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::requests::Requests;
use crate::drivers::local::orphans::{ENV_FAMILY, SPARED};
use crate::error::Hint;
use crate::{ENV_SCRATCH, ENV_WORKER_INDEX, role};

/// The advice when a built-in invoke server does not answer. It suits a client in Rust.
const CALL_INIT: &str = "Ninf runs this program again as its invoke server, so the program must \
    call `ninf_runtime::init()` early in main, before it reads input, does long work or exits";
const CHECK_PROGRAM: &str = "check that the program is an invoke server: run by hand, it must \
    answer the line QUERY_FEATURES on its standard output";

/// Which program to run as an invoke server.
#[derive(Debug)]
#[non_exhaustive]
pub enum Launch {
    /// Any program that speaks the protocol on its standard streams.
    Program {
        /// The program.
        path: PathBuf,
        /// Its arguments.
        args: Vec<OsString>,
    },
    /// A program that calls [`serve_if_asked`](crate::serve_if_asked), usually this one.
    BuiltIn {
        /// Runs the program. Its standard streams and process group are overridden.
        command: Command,
        /// The driver, such as `local`.
        kind: String,
    },
}

/// A server's process, and the streams on which it speaks unprompted.
pub struct Process {
    pub child: Child,
    pub notifications: PipeReader,
    /// The standard error of a built-in server.
    pub diagnostics: Option<PipeReader>,
}

impl Launch {
    pub(super) fn name(&self) -> String {
        match self {
            Self::Program { path, .. } => path.display().to_string(),
            Self::BuiltIn { kind, .. } => kind.clone(),
        }
    }

    /// What to try when the program runs but does not serve.
    pub(super) fn hint(&self) -> Hint {
        match self {
            Self::Program { .. } => Hint::Program(CHECK_PROGRAM),
            Self::BuiltIn { .. } => Hint::BuiltIn(CALL_INIT),
        }
    }

    pub(super) fn spawn(self) -> io::Result<(Process, Requests)> {
        let (their_requests, requests) = io::pipe()?;
        let (replies, their_replies) = io::pipe()?;
        let (notifications, their_notifications) = io::pipe()?;
        let requests = Requests::new(requests, their_requests.try_clone()?, replies)?;
        let (mut command, diagnostics) = match self {
            Self::Program { path, args } => {
                let mut command = Command::new(path);
                command
                    .args(args)
                    .stdin(their_requests)
                    .stdout(their_replies)
                    .stderr(their_notifications);
                (command, None)
            }
            Self::BuiltIn { mut command, kind } => {
                // Without this check, each copy of the program would start another, without end.
                if role::is_assigned() {
                    let why =
                        format!("this process was itself started as an invoke server. {CALL_INIT}");
                    return Err(io::Error::other(why));
                }
                let streams = [
                    their_requests.into(),
                    their_replies.into(),
                    their_notifications.into(),
                ];
                role::assign(&mut command, &kind, streams)?;
                let (diagnostics, stderr) = io::pipe()?;
                command
                    .stdin(Stdio::null())
                    .stdout(Stdio::null())
                    .stderr(stderr);
                (command, Some(diagnostics))
            }
        };
        // A client that is itself a worker must not pass off its own values as its workers'.
        command.env_remove(ENV_SCRATCH).env_remove(ENV_WORKER_INDEX);
        // The server ends its own jobs when such a client dies, so it must not be killed first.
        command.env(ENV_FAMILY, SPARED);
        crate::os::unblock_signals(&mut command);
        // In a group of its own, the server outlives a Ctrl-C and can clean up.
        let child = command
            .process_group(0)
            .spawn()
            .map_err(|error| match error.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
                    io::Error::other(format!(
                        "{}: {error}; check the path and its permissions",
                        command.get_program().display()
                    ))
                }
                _ => error,
            })?;
        Ok((
            Process {
                child,
                notifications,
                diagnostics,
            },
            requests,
        ))
    }
}
