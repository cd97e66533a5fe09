//! The crate's one error type.

use std::{fmt, io};

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// A failure of, or a refusal by, an invoke server. Its text says where, why and what to try.
#[derive(Clone, Debug)]
pub struct Error {
    server: String,
    why: String,
    hint: Option<Hint>,
}

/// What to try when a program has run, and has not served.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Hint {
    /// It is a program that the user has named.
    Program(&'static str),
    /// It is the client's own program.
    BuiltIn(&'static str),
}

impl Error {
    pub(crate) fn new(server: &str, why: impl Into<String>) -> Self {
        Self {
            server: server.to_owned(),
            why: why.into(),
            hint: None,
        }
    }

    pub(crate) fn with_hint(mut self, hint: Hint) -> Self {
        self.hint = Some(hint);
        self
    }

    /// If a built-in server did not answer, gives this advice in place of that for a Rust client.
    #[must_use]
    pub fn with_built_in_hint(self, hint: &'static str) -> Self {
        match self.hint {
            Some(Hint::BuiltIn(_)) => self.with_hint(Hint::BuiltIn(hint)),
            _ => self,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "invoke server `{}`: {}", self.server, self.why)?;
        match self.hint {
            Some(Hint::Program(hint) | Hint::BuiltIn(hint)) => write!(f, "\nhelp: {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

/// The system's message, and the name of the limit if one was reached.
pub(crate) fn explain(error: &io::Error) -> String {
    match Errno::from_io_error(error) {
        Some(Errno::MFILE) => format!(
            "{error}: the limit of {} open file descriptors is reached; \
             raise it (`ulimit -n`) or start fewer workers",
            getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
        ),
        Some(Errno::NFILE) => {
            format!("{error}: the system's limit on file descriptors (`fs.file-max`) is reached")
        }
        Some(Errno::AGAIN) => format!(
            "{error}: the limit on processes is reached; \
             raise it (`ulimit -u`) or start fewer workers"
        ),
        _ => error.to_string(),
    }
}
