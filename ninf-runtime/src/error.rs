//! The one error type.

use std::convert::Infallible;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, io};

/// A result whose error is Ninf's [`Error`], with `E` as the routine's own error.
pub type Result<T, E = Infallible> = std::result::Result<T, Error<E>>;

/// Why something failed. The message says where, why and what to try.
///
/// If a routine failed, [`source`](std::error::Error::source) is its own error, with the causes
/// of that. `{:#}` and `{:?}` print those causes too.
#[derive(Clone)]
pub struct Error<E = Infallible>(Box<Inner<E>>);

#[derive(Clone)]
struct Inner<E> {
    details: Details,
    routine: Option<E>,
    /// This is set if `E` is an error type, which only a stub can tell.
    as_source: Option<AsSource<E>>,
}

pub(crate) type AsSource<E> = fn(&E) -> &(dyn std::error::Error + 'static);
pub(crate) type Source = Arc<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    entry: Option<String>,
    origin: Option<Arc<Origin>>,
    source: Option<Source>,
    cause: Option<Cause>,
    /// For the failure of a call with data handles: whether the program has been given a clone.
    is_collected: Option<Arc<AtomicBool>>,
    /// A callback's own error, encoded, on its way to the routine.
    raised: Option<Vec<u8>>,
    /// The routine's own error in its language's encoding, if the caller has no type for it.
    encoded: Option<Arc<[u8]>>,
    /// The kind of the `io::Error` that this stands for, if it does.
    io_kind: Option<io::ErrorKind>,
}

/// Where a worker is.
#[derive(Default)]
pub(crate) struct Origin {
    pub site: String,
    /// The host is known once the worker has connected.
    pub host: Option<String>,
}

// Nothing changes a source once the error has it.
impl<E: UnwindSafe> UnwindSafe for Error<E> {}
impl<E: RefUnwindSafe> RefUnwindSafe for Error<E> {}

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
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
    /// An object's worker was lost, and the object has gone back to its last
    /// [checkpoint](crate::Handle::checkpoint). The handle stays usable.
    Restored,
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
        Self::of(Details {
            kind,
            message: message.into(),
            entry: None,
            origin: None,
            source: None,
            cause: None,
            is_collected: None,
            raised: None,
            encoded: None,
            io_kind: None,
        })
    }

    /// An error that only takes a callback's own error to the routine.
    pub(crate) fn carrying(raised: Vec<u8>) -> Self {
        let mut error = Self::new(ErrorKind::Callback, "the callback returned an error");
        error.0.details.raised = Some(raised);
        error
    }

    /// The routine's own error, as it has travelled, for a caller that lacks its type.
    pub(crate) fn of_routine(bytes: &[u8], text: &str) -> Self {
        let mut error = Self::new(ErrorKind::Routine, format!("the routine failed: {text}"));
        error.0.details.encoded = Some(bytes.into());
        error
    }

    pub(crate) fn encoded(&self) -> Option<&[u8]> {
        self.0.details.encoded.as_deref()
    }

    pub(crate) fn take_raised(&mut self) -> Option<Vec<u8>> {
        self.0.details.raised.take()
    }

    pub(crate) fn with_source(mut self, source: Option<Source>) -> Self {
        self.0.details.source = source;
        self
    }

    pub(crate) fn with_io_kind(mut self, kind: Option<io::ErrorKind>) -> Self {
        self.0.details.io_kind = kind;
        self
    }

    pub(crate) fn caused_by(mut self, cause: Cause) -> Self {
        self.0.details.cause = Some(cause);
        self
    }

    pub(crate) fn is_caused_by(&self, cause: Cause) -> bool {
        self.0.details.cause == Some(cause)
    }

    /// From now on, its clones share whether one of them has been [`collected`](Self::collected).
    pub(crate) fn tracked(mut self) -> Self {
        self.0.details.is_collected.get_or_insert_default();
        self
    }

    /// Notes that the program has it, or needs no word of it.
    pub(crate) fn collected(mut self) -> Self {
        self.0
            .details
            .is_collected
            .get_or_insert_default()
            .store(true, Relaxed);
        self
    }

    pub(crate) fn is_collected(&self) -> bool {
        (self.0.details.is_collected.as_ref()).is_some_and(|it| it.load(Relaxed))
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
        .with_source(Some(Arc::new(error)))
    }

    /// The same error, as the type of a routine that has errors of its own.
    pub fn widen<E>(self) -> Error<E> {
        Error::of(Details {
            cause: None,
            is_collected: None,
            ..self.0.details
        })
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
    fn of(details: Details) -> Self {
        Self(Box::new(Inner {
            details,
            routine: None,
            as_source: None,
        }))
    }

    pub(crate) fn with_routine(mut self, error: Option<E>, as_source: Option<AsSource<E>>) -> Self {
        (self.0.routine, self.0.as_source) = (error, as_source);
        self
    }

    /// The same error without the type of the routine's own, so that `?` can return it as a plain
    /// [`Result`].
    pub fn erase(self) -> Error {
        Error::of(self.0.details).widen()
    }

    /// The name of the site where it happened, if that is known.
    pub fn site(&self) -> Option<&str> {
        Some(&self.0.details.origin.as_ref()?.site)
    }

    /// The host of the worker that it concerns, if one had connected.
    pub fn host(&self) -> Option<&str> {
        self.0.details.origin.as_ref()?.host.as_deref()
    }

    /// The function or class that was called, as `module/name`.
    pub fn entry(&self) -> Option<&str> {
        self.0.details.entry.as_deref()
    }

    /// Says where it happened, unless that is known already.
    pub(crate) fn at(mut self, origin: Option<Arc<Origin>>) -> Self {
        self.0.details.origin = self.0.details.origin.take().or(origin);
        self
    }

    /// Says which entry was called, unless that is known already.
    pub(crate) fn in_entry(mut self, entry: &str) -> Self {
        (self.0.details.entry).get_or_insert_with(|| entry.to_owned());
        self
    }

    /// Which case this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.details.kind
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
        self.0.details.kind = kind;
        self
    }

    /// Takes away the `place` that [`within`](Self::within) has put in front, if it has.
    pub(crate) fn without(mut self, place: impl fmt::Display) -> Self {
        let rest = self.0.details.message.strip_prefix(&format!("{place}: "));
        self.0.details.message = rest.unwrap_or(&self.0.details.message).to_owned();
        self
    }

    /// Puts `place` in front of the message.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.details.message = format!("{place}: {}", self.0.details.message);
        self
    }
}

impl<E> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details {
            kind,
            message,
            source,
            ..
        } = &self.0.details;
        f.write_str(message)?;
        let first = source.as_deref().filter(|_| f.alternate());
        let first = first.map(|it| it as &dyn std::error::Error);
        // The message ends with the text of its first source, unless it is a callback's own.
        let said = usize::from(*kind != ErrorKind::Callback);
        let mut causes = std::iter::successors(first, |it| it.source()).skip(said);
        causes.try_for_each(|cause| write!(f, ": {cause}"))
    }
}

/// Plain text, since this is what a `main` that returns the error prints.
impl<E> fmt::Debug for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self:#}", self.kind())
    }
}

impl<E> std::error::Error for Error<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match (&self.0.routine, self.0.as_source) {
            (Some(error), Some(as_source)) => Some(as_source(error)),
            _ => Some(self.0.details.source.as_deref()?),
        }
    }
}

/// Lets `?` return it from a function that gives an `io::Result`.
impl<E> From<Error<E>> for io::Error {
    fn from(error: Error<E>) -> Self {
        let kind = error.0.details.io_kind.unwrap_or(io::ErrorKind::Other);
        Self::new(kind, error.erase())
    }
}
