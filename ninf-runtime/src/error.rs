//! The one error type.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A result whose error is Ninf's [`Error`], with `E` as the routine's own error.
pub type Result<T, E = Infallible> = std::result::Result<T, Error<E>>;

/// Why something failed. The message says where, why and what to try.
#[derive(Clone)]
pub struct Error<E = Infallible>(Box<Inner<E>>);

#[derive(Clone)]
struct Inner<E> {
    kind: ErrorKind,
    message: String,
    routine: Option<E>,
    cause: Option<Cause>,
    /// For the failure of a call with data handles: whether the program has been given a clone.
    is_collected: Option<Arc<AtomicBool>>,
}

/// The cases within a kind that the library itself handles differently.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    /// No site has the name that was looked up.
    UnknownSite,
    /// A worker would run another build than the rest of its pool.
    BuildChanged,
    /// A routine has ended its MPI job by `STOP` or `exit`, on a rank that has no connection.
    RankStopped,
}

/// The cases that a caller might handle differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument has the wrong type, length or shape, or a size is impossible.
    /// The handle stays usable.
    Argument,
    /// The worker has no such function, class or method. The handle stays usable.
    UnknownEntry,
    /// The client and the worker were built from different signatures. The handle stays usable.
    SignatureMismatch,
    /// A site's name or settings are wrong.
    Config,
    /// A worker could not be started, or ended before it connected.
    Launch,
    /// A worker did not connect within its [`Timeouts::start`](crate::Timeouts::start), or waited too
    /// long in a queue.
    StartTimeout,
    /// The worker died or its connection broke. The handle is finished.
    WorkerLost,
    /// The call outlasted its [`timeout`](crate::Call::timeout) or its execution timeout.
    Timeout,
    /// As `WorkerLost`, for an object: its state is gone, and no new one takes its place.
    ObjectLost,
    /// The worker was silent for too long. The handle is finished.
    HeartbeatTimeout,
    /// A transfer made no progress for too long. The handle is finished.
    TransferTimeout,
    /// The call was cancelled. The handle stays usable.
    Cancelled,
    /// The handle has been closed.
    Closed,
    /// The routine returned its own error: see [`Error::routine`].
    Routine,
    /// A Rust routine panicked. The handle stays usable.
    Panicked,
    /// A callback failed or was misused.
    Callback,
    /// A file argument could not be read or written.
    File,
    /// Memory, descriptors or another limit ran out.
    Resource,
    /// The peer sent something that the wire protocol forbids. The handle is finished.
    Protocol,
    /// A [`DataHandle`](crate::DataHandle)'s data is gone, and cannot be made again.
    DataLost,
    /// A pool's task ended by `STOP` or `exit`. It is not repeated, and the pool stays usable.
    Stopped,
    /// A pool's task was ended by a signal. Its caller gets `WorkerLost`.
    #[doc(hidden)]
    Crashed,
    /// A worker cannot give a task fresh state. The pool replaces it, and no caller hears of that.
    #[doc(hidden)]
    Spent,
}

impl Error {
    /// An error of this kind, as a callback or the closure of a
    /// [`try_map`](crate::Pool::try_map) may give.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Inner {
            kind,
            message: message.into(),
            routine: None,
            cause: None,
            is_collected: None,
        }))
    }

    pub(crate) fn caused_by(mut self, cause: Cause) -> Self {
        self.0.cause = Some(cause);
        self
    }

    pub(crate) fn is_caused_by(&self, cause: Cause) -> bool {
        self.0.cause == Some(cause)
    }

    /// From now on, its clones share whether one of them has been [`collected`](Self::collected).
    pub(crate) fn tracked(mut self) -> Self {
        self.0.is_collected.get_or_insert_default();
        self
    }

    /// Notes that the program has it, or needs no word of it.
    pub(crate) fn collected(mut self) -> Self {
        self.0
            .is_collected
            .get_or_insert_default()
            .store(true, Relaxed);
        self
    }

    pub(crate) fn is_collected(&self) -> bool {
        (self.0.is_collected.as_ref()).is_some_and(|it| it.load(Relaxed))
    }

    pub(crate) fn argument(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Argument, message.to_string())
    }

    pub(crate) fn protocol(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Protocol, message)
    }

    /// An error of the operating system, naming the limit if one was hit.
    pub(crate) fn system(what: &str, error: impl Into<std::io::Error>) -> Self {
        let error = error.into();
        let advice = limit_advice(&error);
        Self::new(
            ErrorKind::Resource,
            format!("cannot {what}: {error}{advice}"),
        )
    }

    /// The same error, as the type of a routine that has errors of its own.
    pub fn widen<E>(self) -> Error<E> {
        Error(Box::new(Inner {
            kind: self.0.kind,
            message: self.0.message,
            routine: None,
            cause: None,
            is_collected: None,
        }))
    }
}

/// Names the limit that is behind an error of the operating system, if one is.
pub(crate) fn limit_advice(error: &std::io::Error) -> &'static str {
    // `tempfile` wraps its errors, and leaves only their text.
    let too_many = std::io::Error::from_raw_os_error(libc::EMFILE).to_string();
    match error.kind() {
        std::io::ErrorKind::FileTooLarge => "; raise the limit on a file's size (`ulimit -f`)",
        _ if error.to_string().starts_with(&too_many) => {
            "; raise the limit on open files (`ulimit -n`)"
        }
        _ => "",
    }
}

impl<E> Error<E> {
    pub(crate) fn raised(error: E, text: &str) -> Self {
        let message = format!("the routine failed: {text}");
        Self(Box::new(Inner {
            kind: ErrorKind::Routine,
            message,
            routine: Some(error),
            cause: None,
            is_collected: None,
        }))
    }

    /// The same kind and message, without the routine's own error, so that `?` can return it
    /// as a plain [`Result`].
    pub fn erase(self) -> Error {
        Error::new(self.0.kind, self.0.message)
    }

    /// Which case this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The error that the routine itself returned, if that is what happened.
    pub fn routine(&self) -> Option<&E> {
        self.0.routine.as_ref()
    }

    /// Splits the routine's own error from all others.
    pub fn into_routine(mut self) -> Result<E> {
        self.0.routine.take().ok_or_else(|| self.erase())
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Puts `place` in front of the message.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }
}

impl<E> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// Plain text, since this is what a `main` that returns the error prints.
impl<E> fmt::Debug for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl<E> std::error::Error for Error<E> {}
