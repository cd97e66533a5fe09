"""A routine on a handle or a pool."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

from . import _native
from ._errors import ArgumentError
from ._future import Future
from ._map import Map
from ._options import CallOptions, Seconds, Timeouts
from ._program import Function
from ._run import Run

_PLAIN = CallOptions()


class Routine(_native.Caller):
    """A function or method on a handle or a pool. Calling it waits for the result.

    The result is `None`, the only OUT value, or a named tuple of them. INOUT arrays change
    in place; other INOUT values are results too.
    """

    _function: Function
    _options: CallOptions
    __name__: str
    __signature__: inspect.Signature

    @property
    def _title(self) -> str:
        return str(self._signature)

    def submit(self, /, *args: Any, **kwargs: Any) -> Future:
        """Starts the call and returns. Inputs may be changed at once; INOUT arrays may not."""
        return Future(self._submit(args, kwargs))

    def defer(self, /, *args: Any, **kwargs: Any) -> Any:
        """Starts the call, and gives a `DataHandle` for each result at once.

        The results stay on the worker, and other calls can take them before they exist. An
        INOUT array must be a data handle too. A failure is raised by whatever needs the
        results, and by `Handle.wait_deferred`.
        """
        return self._defer(args, kwargs)

    def detach(self, /, *args: Any, **kwargs: Any) -> Run:
        """On a pool, hands the call to an agent on its site. This program may then end.

        INOUT arrays keep their values, and their new ones are among the results.
        """
        return Run(self._detach(args, kwargs))

    def map(self, /, *args: Any, **kwargs: Any) -> Map:
        """On a pool, makes one call for each item of the arguments that are iterable.

        A number, string, path, dict, callable or data handle is the same in every call, and so
        is a NumPy array with its parameter's own dimensions. For a list, use `itertools.repeat`.
        """
        fixed, varying, count = self._split(args, kwargs)
        next_row = functools.partial(next, zip(*varying.values()), None)
        return Map(self._map(fixed, list(varying), next_row, count))

    def _split(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[list[tuple[int, Any]], dict[int, Any], int | None]:
        """The fixed arguments, those that vary, and how many items these have if they say."""
        described = self._signature
        names, ranks = described.names, described.ranks
        fixed, varying = [], {}
        for at, arg in described.positions(args, kwargs):
            if _is_fixed(arg, ranks[at]):
                self._refuse_shared(at, arg)
                fixed.append((at, arg))
            else:
                varying[at] = arg
        if not varying:
            raise ArgumentError(
                f"{described}: no argument varies, so there is nothing to map"
            )
        counts = {
            names[at]: len(it) for at, it in varying.items() if isinstance(it, Sized)
        }
        if len(set(counts.values())) > 1:
            told = ", ".join(f"`{name}` has {count}" for name, count in counts.items())
            raise ArgumentError(
                f"{described}: the arguments differ in length: {told}; one that is the same "
                "in every call must be a NumPy array, or in `itertools.repeat`"
            )
        return fixed, varying, next(iter(counts.values()), None)

    def _each(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Iterator[tuple[tuple[Any, ...], dict[str, Any]]], int | None]:
        """Each item's own arguments, and how many items there are if that is known."""
        fixed, varying, count = self._split(args, kwargs)
        names = self._signature.names
        rows = zip(*varying.values())
        return (
            ((), {names[at]: it for at, it in [*fixed, *zip(varying, row)]})
            for row in rows
        ), count

    def _refuse_any_shared(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        for at, arg in self._signature.positions(args, kwargs):
            self._refuse_shared(at, arg)

    def _refuse_shared(self, at: int, arg: Any) -> None:
        described = self._signature
        is_array = isinstance(arg, _native.Data) or hasattr(arg, "__array_interface__")
        if is_array and at in described.written:
            raise ArgumentError(
                f"{described}: every call would write to `{described.names[at]}`; give each "
                "its own array, in a list or as the rows of a larger one"
            )

    def options(
        self,
        *,
        timeout: Seconds | None = None,
        timeouts: Timeouts | None = None,
        repeatable: bool | None = None,
        on_every_worker: bool | None = None,
        cost: float | None = None,
        tags: Sequence[str] | None = None,
        cores: int | None = None,
        memory: int | str | None = None,
        load: float | None = None,
    ) -> "Routine":
        """The same routine, whose calls have these settings as well.

        timeout: seconds from when a call is made, after which it is cancelled.
        timeouts: limits that are laid over the site's.

        These matter only to a pool:

        repeatable: a call is safe to run again, as when its worker is lost.
        on_every_worker: each present and future worker runs it before later calls.
        cost: a number that its time grows in step with.
        tags, cores, memory, load: what its worker must have; bytes, and the highest load.
        """
        given = {k: v for k, v in locals().items() if k != "self" and v is not None}
        return self._with(dataclasses.replace(self._options, **given))

    def _with(self, options: CallOptions) -> "Routine":
        return bind(self._workers, self._function, options)

    # With this, `help` shows it as a routine.
    def __get__(self, instance: object, owner: object = None) -> "Routine":
        return self

    def __repr__(self) -> str:
        return f"<ninf routine {self.__name__}{self.__signature__}>"


def bind(
    workers: _native.Workers, function: Function, options: CallOptions = _PLAIN
) -> Routine:
    routine = Routine(workers, function._described, options)
    routine._function, routine._options = function, options
    routine.__name__, routine.__doc__ = function.__name__, function.__doc__
    routine.__signature__ = function.__signature__
    return routine


def _is_fixed(arg: Any, rank: int | None) -> bool:
    return (
        not isinstance(arg, Iterable)
        or isinstance(arg, (str, bytes, os.PathLike, Mapping))
        or getattr(arg, "ndim", None) == (rank or 0)
    )
