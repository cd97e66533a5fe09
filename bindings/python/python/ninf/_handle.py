"""Handles and pools, whose attributes are a program's routines."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from . import _help, _native
from ._lifetime import close_all
from ._program import Function, Service, unknown
from ._routine import Routine, bind

H = TypeVar("H", bound="Handle")


@dataclass(frozen=True)
class Traffic:
    """The bytes of data handles that have moved. Values of up to 256 bytes are left out.

    sent, fetched: from this process to workers, and back.
    copied: from one worker directly to another.
    shared: taken from another worker on the same host, with no second copy.
    """

    sent: int
    fetched: int
    copied: int
    shared: int


class Handle:
    """One worker, which runs its calls one at a time and in order.

    Its attributes are the program's functions, or the object's methods. A routine that is
    named like a method here takes its place; `Handle.close(handle)` still reaches that.
    The worker ends when the handle or its site is closed, or when nothing refers to it.
    """

    _service: Service

    def __init__(self, workers: _native.Workers) -> None:
        self._workers = workers

    def wait_ready(self) -> None:
        """Waits until a worker has connected. Calls do this themselves."""
        self._workers.wait_ready()

    def wait_deferred(self) -> None:
        """Waits for every call of `Routine.defer`, and raises the first error since the last wait."""
        self._workers.wait_deferred()

    def cancel_deferred(self) -> None:
        """Cancels the calls of `Routine.defer` that have not ended."""
        self._workers.cancel_deferred()

    def traffic(self) -> Traffic:
        """What data handles have moved to, from and between its workers."""
        return Traffic(*self._workers.traffic())

    def checkpoint(self) -> _native.Checkpoint:
        """Saves the object's state in this process.

        From then on, a call that finds the worker lost raises `RestoredError`, and later
        calls find the object as it was saved, on a new worker.
        """
        return _native.checkpoint([self._workers])

    def rollback(self) -> None:
        """Puts the object back to its last checkpoint."""
        _native.rollback([self._workers])

    def close(self) -> None:
        """Waits for deferred calls, fails other unfinished ones, and ends the workers.

        It raises the error of a deferred call that no wait or fetch has raised.
        """
        close_all([self._workers], quietly=False)

    def __enter__(self: H) -> H:  # noqa: PYI019 - `Self` needs Python 3.11
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        close_all([self._workers], quietly=error is not None)

    def __getitem__(self, name: str) -> Routine:
        """A routine by its name, or a function by `module/name`."""
        service = self._service
        if name not in service.routines:
            what = "method" if service.entry else "function"
            raise unknown(f"{service.name} has no {what}", name, _names(service))
        return bind(self._workers, service.routines[name])

    def __getattr__(self, name: str) -> Routine:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    if not TYPE_CHECKING:
        # Or `__getitem__` would make it look like a sequence.
        __iter__ = None

    def __repr__(self) -> str:
        return f"<ninf {type(self).__name__}>"


@dataclass(frozen=True)
class SiteSummary:
    """What one of a pool's sites has done so far. `busy` is the seconds spent in routines."""

    name: str
    workers: int
    started: int
    lost: int
    refusals: int
    calls: int
    busy: float
    last_error: str | None


class Pool(Handle):
    """Workers that take calls as a handle does, each on whichever suits, in any order.

    `pool.routine.map(...)` makes a sweep.
    """

    def journal_deferred(
        self,
        path: str | os.PathLike[str],
        folder: str | os.PathLike[str],
        *,
        old_results: Literal["keep", "rerun"] | None = None,
        version: str | None = None,
    ) -> None:
        """Saves the results of deferred calls in `folder` on the site, and lists them at `path` here.

        A later run of the program then makes only the calls whose results are missing. The
        keywords are those of `Map.journal`.
        """
        self._workers.journal_deferred((path, old_results, version, False), folder)

    def summary(self) -> list[SiteSummary]:
        """What each site has done, in the order that they were named."""
        return [SiteSummary(*site) for site in self._workers.summary()]


class _Member:
    """Binds a routine on first use. The handle's own dictionary serves it from then on."""

    def __init__(self, name: str, function: Function) -> None:
        self._name, self._function = name, function

    def __get__(
        self, handle: Handle | None, owner: object = None
    ) -> Callable[..., Any]:
        function = self._function
        if handle is None:
            return _help.stand_in(
                self._name, function._described, function.__doc__ or ""
            )
        routine = vars(handle)[self._name] = bind(handle._workers, function)
        return routine


def _names(service: Service) -> list[str]:
    """The shortest name of each routine."""
    names = dict[Function, str]()
    for name, function in service.routines.items():
        names.setdefault(function, name)
    return list(names.values())


def face(base: type[H], service: Service, workers: _native.Workers) -> H:
    """A handle or pool whose class has the service's routines, for `help` and completion."""
    if base not in service.faces:
        members: dict[str, object] = {
            name: _Member(name, function)
            for name, function in service.routines.items()
            if name.isidentifier() and not name.startswith("__") and name != "_workers"
        }
        members |= {"_service": service, "__module__": "ninf"}
        members["__doc__"] = service.about or base.__doc__
        name = f"{service.name} {base.__name__.lower()}"
        service.faces[base] = type(name, (base,), members)
    made: H = service.faces[base](workers)
    return made
