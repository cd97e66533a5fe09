"""One exception for each kind of failure."""

import concurrent.futures


class Error(Exception):
    """Any failure of Ninf's. The message says where, why and what to try."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument is missing, or has the wrong type or shape. The handle stays usable."""


class BuildError(Error):
    """An IDL file or one of its sources could not be built."""


class UnknownEntryError(Error, AttributeError, LookupError):
    """The program has no such function, class or method."""


class SignatureMismatchError(Error):
    """The worker was built from other signatures than the program that was loaded."""


class ConfigError(Error):
    """A site's name or settings are wrong."""


class LaunchError(Error):
    """A worker could not be started, or ended before it connected."""


class StartTimeoutError(LaunchError, TimeoutError):
    """A worker did not connect in time, or waited too long in a queue."""


class WorkerLostError(Error):
    """The worker died or its connection broke. The handle is finished."""


class ObjectLostError(WorkerLostError):
    """An object's worker was lost, and its state with it."""


class RestoredError(Error):
    """An object's worker was lost, and the object is back at its last checkpoint."""


class HeartbeatTimeoutError(WorkerLostError, TimeoutError):
    """The worker was silent for too long."""


class TransferTimeoutError(WorkerLostError, TimeoutError):
    """A transfer made no progress for too long."""


class DataLostError(Error):
    """A data handle's data is gone, and cannot be made again."""


class CallTimeoutError(Error, TimeoutError):
    """The call outlasted its timeout, and has been cancelled."""


class CancelledError(Error, concurrent.futures.CancelledError):
    """The call was cancelled."""


class ClosedError(Error):
    """The handle, the pool or the site has been closed."""


class StoppedError(WorkerLostError):
    """A pool's task ended by `STOP` or `exit`. It is not repeated, and the pool stays usable."""


class RoutineError(Error):
    """A Rust routine returned an error, or Python raised one that cannot be pickled."""


class PanicError(Error):
    """A Rust routine panicked. The handle stays usable."""


class CallbackError(Error):
    """A callback was misused. What a callback raises reaches the caller as it is."""


class FileError(Error):
    """A file could not be read or written."""


class ResourceError(Error):
    """Memory, descriptors or another limit ran out."""


class ProtocolError(Error):
    """The worker sent something that the protocol forbids. The handle is finished."""


_RENAMED = {"Timeout": "CallTimeout", "Panicked": "Panic"}
# The runtime's advice names the Rust API.
_ADVICE = {
    "leave out `with_resources`": "leave the job's settings out of `site.options`",
    "so give the type of its elements": "so give its `dtype`, or use `DataHandle.file`",
    "`Checkpoint::write`": "`Checkpoint.write`",
    "`site.pool(1)`": "`site.pool(program, 1)`",
}


def of_kind(kind: str, message: str) -> Error:
    """The exception for one of the runtime's `ErrorKind`s."""
    found: type[Error] = globals().get(f"{_RENAMED.get(kind, kind)}Error", Error)
    for rust, python in _ADVICE.items():
        message = message.replace(rust, python)
    return found(message)
