"""Calls numerical routines on other machines as if they were local.

    linalg = ninf.load("linalg.idl")
    with ninf.site("ssh://host") as site:
        C = site.handle(linalg).mmul(A, B)

`load` gives a `Program`, and `site` gives a `Site`. That starts workers, and gives a
`Handle` for each or a `Pool` for many. Their attributes are the program's routines.
A `DataHandle` keeps an array or a file on the workers between calls.
An `Executor` runs Python functions on a site, and `Site.object` keeps any Python object there.
"""

from . import _joblib, _native
from ._data import DataHandle, DataInfo
from ._errors import (
    ArgumentError,
    BuildError,
    CallbackError,
    CallTimeoutError,
    CancelledError,
    ClosedError,
    ConfigError,
    DataLostError,
    Error,
    FileError,
    HeartbeatTimeoutError,
    LaunchError,
    ObjectLostError,
    PanicError,
    ProtocolError,
    ResourceError,
    RestoredError,
    RoutineError,
    SignatureMismatchError,
    StartTimeoutError,
    StoppedError,
    TransferTimeoutError,
    UnknownEntryError,
    WorkerLostError,
)
from ._executor import Executor
from ._future import Future
from ._group import Group, GroupRoutine
from ._handle import Handle, Pool, SiteSummary, Traffic
from ._load import load
from ._map import Map
from ._native import Checkpoint, is_cancelled
from ._options import Timeouts
from ._pickling import by_value, callback
from ._program import Class, Construction, Function, Program
from ._routine import Routine
from ._run import Run, attach
from ._site import Site, site

__version__: str = _native.VERSION

__all__ = [
    "ArgumentError",
    "BuildError",
    "CallTimeoutError",
    "CallbackError",
    "CancelledError",
    "Checkpoint",
    "Class",
    "ClosedError",
    "ConfigError",
    "Construction",
    "DataHandle",
    "DataInfo",
    "DataLostError",
    "Error",
    "Executor",
    "FileError",
    "Function",
    "Future",
    "Group",
    "GroupRoutine",
    "Handle",
    "HeartbeatTimeoutError",
    "LaunchError",
    "Map",
    "ObjectLostError",
    "PanicError",
    "Pool",
    "Program",
    "ProtocolError",
    "ResourceError",
    "RestoredError",
    "Routine",
    "RoutineError",
    "Run",
    "SignatureMismatchError",
    "Site",
    "SiteSummary",
    "StartTimeoutError",
    "StoppedError",
    "Timeouts",
    "Traffic",
    "TransferTimeoutError",
    "UnknownEntryError",
    "WorkerLostError",
    "attach",
    "by_value",
    "callback",
    "is_cancelled",
    "load",
    "site",
]

# Tracebacks and `help` then show the names that users write.
for _name in __all__:
    if globals()[_name].__module__ != __name__:
        globals()[_name].__module__ = __name__

_joblib.register_when_imported()
