//! GridRPC's error codes, and which of them Ninf's errors become.

use std::fmt;

use super::SessionId;
use crate::ErrorKind;

/// A result whose error has a GridRPC code. `Ok` stands for `GRPC_NO_ERROR`.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Ninf-G's error codes, with their numbers, and from 100 those of data handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(i32)]
pub enum ErrorCode {
    /// [`grpc_initialize`](super::grpc_initialize) has not been called.
    NotInitialized = 1,
    /// GridRPC has been initialised already.
    AlreadyInitialized = 2,
    /// The configuration file does not exist.
    ConfigfileNotFound = 3,
    /// The configuration file cannot be used.
    ConfigfileError = 4,
    /// The server name is NULL, which only C can say. An unknown one is [`Other`](Self::Other).
    ServerNotFound = 5,
    /// The function name is NULL, which only C can say. An unknown one is [`Other`](Self::Other).
    FunctionNotFound = 6,
    /// The function handle has been destructed, or is not ready.
    InvalidFunctionHandle = 7,
    /// No session with this id can be used in this way.
    InvalidSessionId = 8,
    /// Defined by the standard, and never returned.
    RpcRefused = 9,
    /// The worker died or its connection broke.
    CommunicationFailed = 10,
    /// A call failed after it had started. [`grpc_get_error`](super::grpc_get_error) has the cause.
    SessionFailed = 11,
    /// The session has not ended.
    NotCompleted = 12,
    /// None of the sessions has ended.
    NoneCompleted = 13,
    /// The object handle has been destructed, or is not ready.
    InvalidObjectHandle = 14,
    /// The class name is NULL, which only C can say. An unknown one is [`Other`](Self::Other).
    ClassNotFound = 15,
    /// A time limit passed.
    Timeout = 16,
    /// The session was cancelled.
    Canceled = 17,
    /// Anything else; the message says what.
    Other = 18,
    /// A data handle of C's is NULL, was never initialised, or has been freed.
    InvalidDataHandle = 100,
    /// A data handle's data is gone, and cannot be made again.
    DataLost = 101,
}

impl From<ErrorCode> for i32 {
    fn from(code: ErrorCode) -> Self {
        code as Self
    }
}

/// A fixed phrase for an [`ErrorCode`] or its number. It needs no initialisation.
pub fn grpc_error_string(code: impl Into<i32>) -> &'static str {
    const PHRASES: [&str; 21] = [
        "No error",
        "GridRPC is not initialized",
        "GridRPC is already initialized",
        "Configuration file not found",
        "Error in the configuration file",
        "Server not found",
        "Function not found",
        "Invalid function handle",
        "Invalid session id",
        "RPC refused",
        "Communication failed",
        "Session failed",
        "Call not completed",
        "No call completed",
        "Invalid object handle",
        "Class not found",
        "Timed out",
        "Session canceled",
        "Other error",
        "Unknown error",
        "Last error code",
    ];
    match code.into() {
        code @ 0..=20 => PHRASES[code as usize],
        100 => "Invalid data handle",
        101 => "Data lost",
        _ => "GRPC_UNKNOWN_ERROR_CODE",
    }
}

/// A GridRPC code, with a message that says where, why and what to try.
#[derive(Clone)]
pub struct Error {
    code: ErrorCode,
    message: String,
    session: Option<SessionId>,
    is_launch: bool,
}

impl Error {
    /// An error with this code.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            session: None,
            is_launch: false,
        }
    }

    /// The error as the cause of a session's failure. Unlike `From`, this gives a lost worker and
    /// a cancel their own codes.
    pub fn cause(error: crate::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::WorkerLost
            | ErrorKind::ObjectLost
            | ErrorKind::Stopped
            | ErrorKind::Protocol => ErrorCode::CommunicationFailed,
            ErrorKind::Cancelled => ErrorCode::Canceled,
            _ => return error.into(),
        };
        Self::new(code, error.to_string())
    }

    /// What a wait reports for a session with this cause.
    pub(super) fn into_failure(self) -> Self {
        Self {
            code: ErrorCode::SessionFailed,
            ..self
        }
    }

    pub(super) fn of(self, id: SessionId) -> Self {
        Self {
            session: Some(id),
            ..self
        }
    }

    pub(super) fn message(&self) -> &str {
        &self.message
    }

    /// The code that Ninf-G returns in this case.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// Whether it says that a worker could not be started.
    pub fn is_launch(&self) -> bool {
        self.is_launch
    }

    /// The session that failed, if that is what happened. This is how
    /// [`grpc_wait_any`](super::grpc_wait_any) says which one it retired.
    pub fn session(&self) -> Option<SessionId> {
        self.session
    }
}

/// The code is [`ErrorCode::Timeout`], [`ErrorCode::DataLost`] or [`ErrorCode::Other`].
impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::Timeout
            | ErrorKind::StartTimeout
            | ErrorKind::HeartbeatTimeout
            | ErrorKind::TransferTimeout => ErrorCode::Timeout,
            ErrorKind::DataLost => ErrorCode::DataLost,
            _ => ErrorCode::Other,
        };
        Self {
            is_launch: matches!(error.kind(), ErrorKind::Launch | ErrorKind::StartTimeout),
            ..Self::new(code, error.to_string())
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(id) = self.session {
            write!(f, "session {id}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// Plain text, since this is what a `main` that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ({}): {self}", self.code, self.code as i32)
    }
}

impl std::error::Error for Error {}
