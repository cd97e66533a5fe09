"""Pickles between a client and its Python workers.

Large buffers travel beside a pickle, and so do data handles. Each is then in a *slot* of the call.
"""

import functools
import importlib
import io
import os
import pickle
import sys
import types
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from . import _generators, _native
from ._errors import ArgumentError, ProtocolError, RoutineError

F = TypeVar("F", bound=Callable[..., Any])

PROTOCOL = 5
# Any pickler handles these alike, and the plain one is far quicker to start.
SIMPLE = frozenset({type(None), bool, int, float, complex, str, bytes})
# A smaller buffer is cheaper inside the pickle.
_LARGE = 16 << 10
_MOST_HANDLES = 500
# Such a function pickles itself by its name, which a worker lacks if it is a script's.
_CACHED: Any = type(functools.cache(print))

# Only a process that has asked for Python workers trusts their pickles.
is_expected = False
# On a worker: what its pickles call to get slots, callbacks and globals.
receiver: Any = None
# The classes that have been pickled whole, each with a token that both sides know it by.
tokens: "weakref.WeakKeyDictionary[type, str]" = weakref.WeakKeyDictionary()
_originals: "weakref.WeakValueDictionary[str, type]" = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Marked:
    """A callable for which the user has said where it runs."""

    function: Callable[..., Any]
    is_callback: bool

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def callback(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a callable that stays here. Calling it on a worker calls it in this process."""
    return Marked(function, True)


def by_value(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a function that an object's method gets a copy of, and can keep and run itself."""
    return Marked(function, False)


def _receive(method: str, *args: Any) -> Any:
    return getattr(receiver, method)(*args)


def is_importable(value: Any) -> bool:
    """Whether a function or a class is pickled by its name."""
    found = (
        None if value.__module__ == "__main__" else sys.modules.get(value.__module__)
    )
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def same(value: F) -> F:
    return value


def _original(token: str, module: str, name: str) -> Any:
    """A class that the client has sent. A later process finds it by its name."""
    if found := _originals.get(token):
        return found
    return functools.reduce(getattr, name.split("."), sys.modules[module])


class _Trailer:
    """Comes last in a pickle, and tells the worker of the globals, classes and generators in it."""

    def __init__(self, sender: "Sender") -> None:
        self._sender = sender

    def __reduce__(self) -> tuple[Any, ...]:
        sender = self._sender
        parts = (
            list(sender.namespaces.values()),
            sender.classes,
            sender.shared_generators(),
        )
        return (_receive, ("adopt", *parts)) if any(parts) else (tuple, ())


@functools.cache
def _pickler() -> Any:
    cloudpickle = importlib.import_module("cloudpickle")  # Most programs never need it.

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc,name-defined]
        special: Callable[[Any, Callable[[Any], Any]], Any]

        def reducer_override(self, value: Any) -> Any:
            return self.special(value, super().reducer_override)

    return Pickler


class Writer:
    """Makes one pickle. Up to `room` large buffers stay outside it."""

    def __init__(self, room: int) -> None:
        self.buffers: list[Any] = []
        self.namespaces: dict[int, dict[str, Any]] = {}
        self.generators: list[Any] = []
        self._room = room

    def dumps(self, value: Any) -> bytes:
        file = io.BytesIO()
        pickler = _pickler()(file, PROTOCOL, self._is_inside)
        pickler.special, self.namespaces = self.reduce, pickler.globals_ref
        pickler.dump(value)
        return file.getvalue()

    def reduce(self, value: Any, usual: Callable[[Any], Any]) -> Any:
        if _generators.is_generator(value):
            if place := _generators.place_of_global(value):
                return _generators.find_global, place
            self.generators.append(value)
        elif type(value) is _CACHED and not is_importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return usual(value)

    def _is_inside(self, buffer: pickle.PickleBuffer) -> bool:
        numpy, raw = sys.modules.get("numpy"), buffer.raw()
        if numpy is None or raw.nbytes < _LARGE or len(self.buffers) >= self._room:
            return True
        self.buffers.append(numpy.frombuffer(raw, numpy.uint8))
        return False


class Sender(Writer):
    """The client's pickles. They may add to the handles and callbacks of an earlier one."""

    def __init__(
        self, room: int, handles: Sequence[Any] = (), callbacks: Sequence[Any] = ()
    ) -> None:
        super().__init__(room)
        self.handles, self.callbacks = list(handles), list(callbacks)
        self.classes: list[tuple[type, str]] = []
        # Many tasks get this one pickle.
        self.is_shared = False
        self._functions: list[Any] = []

    def shared_generators(self) -> list[Any]:
        """Those that several tasks would draw the same numbers from, as one in a global is."""
        if self.is_shared or not self.generators:
            return self.generators[:]
        probe = Sender(0)
        Writer.dumps(probe, (self._functions[:], self.classes[:]))
        return probe.generators

    def dumps(self, value: Any) -> bytes:
        return super().dumps((value, _Trailer(self)))

    def reduce(self, value: Any, usual: Callable[[Any], Any]) -> Any:
        if isinstance(value, type):
            reduced = usual(value)
            if reduced is not NotImplemented and value.__module__ != "builtins":
                token = tokens.setdefault(value, os.urandom(8).hex())
                _originals[token] = value
                self.classes.append((value, token))
            return reduced
        if isinstance(value, _native.Data):
            self.handles.append(value)
            if len(self.handles) > _MOST_HANDLES:
                raise ArgumentError(
                    f"a call takes at most {_MOST_HANDLES} data handles; combine them in steps"
                )
            return _receive, ("handle", len(self.handles), value._is_single)
        if type(value) is Marked and value.is_callback:
            self.callbacks.append(value.function)
            return _receive, (
                "callback",
                len(self.callbacks) - 1,
                name_of(value.function),
            )
        if type(value) is Marked:
            return same, (value.function,)
        if type(value).__module__ == "ninf":
            from ._nested import reduce  # It imports this module.

            return reduce(value)
        reduced = super().reduce(value, usual)
        if type(value) is types.FunctionType and reduced is not NotImplemented:
            self._functions.append(value)
        return reduced


class Replier(Writer):
    """A worker's pickles. A class that came whole goes back by its token, or else unpickling would
    replace the methods of the client's own with copies that have stale globals."""

    def reduce(self, value: Any, usual: Callable[[Any], Any]) -> Any:
        if isinstance(value, type) and value in tokens:
            return _original, (tokens[value], value.__module__, value.__qualname__)
        return reduce_exception(value) or super().reduce(value, usual)


def reduce_exception(value: Any) -> Any:
    """For an exception whose constructor is not Python's own, and may not take its `args` again."""
    kind: Any = type(value)
    if (
        not isinstance(value, BaseException)
        or kind.__reduce__ is not BaseException.__reduce__
    ):
        return None
    has_slots = any(getattr(it, "__slots__", None) for it in kind.__mro__)
    has_own = isinstance(kind.__init__, types.FunctionType) and not has_slots
    return (_bare_exception, (kind, value.args), vars(value)) if has_own else None


def _bare_exception(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    return error


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__qualname__", None) or type(function).__qualname__)


def loads(data: bytes, buffers: Sequence[Any]) -> Any:
    return pickle.loads(data, buffers=buffers)


def stored(data: bytes) -> Any:
    """A result that a Python worker has kept as a data handle."""
    if not is_expected:
        raise ProtocolError("a worker sent a pickle, but none here runs Python")
    return pickle.loads(data)


class RemoteTraceback(Exception):
    """Where an exception was raised on its worker."""


def exception(data: bytes, message: str) -> BaseException:
    """The exception that a Python worker has raised, with its traceback there as its cause."""
    try:
        error, trace = stored(data)
    except Exception as cause:  # noqa: BLE001 - unpickling may raise anything
        return RoutineError(
            f"{message}\n(it cannot be raised here as itself: {cause!r})"
        )
    if not isinstance(error, BaseException):
        return RoutineError(f"{message}\n{trace}")
    error.__cause__ = RemoteTraceback(f"\n{trace}")
    return error
