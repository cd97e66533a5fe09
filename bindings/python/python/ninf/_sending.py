"""The messages that call Python code, and the pickles of their functions."""

import hashlib
import pickle
import sys
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from . import _native, _pickling, _settings
from ._pickling import PROTOCOL, SIMPLE, Sender, is_importable

# Its name, its target, its function, its arguments' pickle, its slots, and what answers callbacks.
Message = tuple[str, int, object, bytes, Sequence[Any], Callable[[bytes], bytes] | None]

# What a worker does with a message's function.
CALL, CHUNK, INITIALIZE, CONSTRUCT, METHOD = range(5)
# For each of those, the native module's target.
_TARGETS = (0, 0, 0, 2, 1)
# A function with a longer pickle is a data handle, which a worker is sent once.
_INLINE = 2048
_MOST_BUFFERS = 500
_REMEMBERED = 64
_LARGE_REMEMBERED = 4
_MISSING = object()

SIGNATURE = _native.Signature.pickled()


@dataclass(frozen=True)
class Function:
    """A callable's pickle, behind a key by which a worker knows that it has it already."""

    name: str
    body: object
    handles: Sequence[Any] = ()
    callbacks: Sequence[Any] = ()


def message(
    mode: int, function: Function, args: Sequence[Any], kwargs: dict[str, Any] | None
) -> Message:
    name, target, body = function.name, _TARGETS[mode], function.body
    if not (kwargs or function.handles or function.callbacks) and SIMPLE.issuperset(
        map(type, args)
    ):
        return (
            name,
            target,
            body,
            pickle.dumps(((mode, args, None), ()), PROTOCOL),
            (),
            None,
        )
    sender = Sender(_MOST_BUFFERS, function.handles, function.callbacks)
    arguments = sender.dumps((mode, args, kwargs))
    # Unpickling takes the buffers from the front, so the handles count from the end.
    slots = sender.buffers + sender.handles[::-1]
    answer = _Answerer(sender.callbacks) if sender.callbacks else None
    return name, target, body, arguments, slots, answer


def inline(body: object) -> object:
    """A function's body as bytes, for a run that outlasts this program's data handles."""
    return body._fetch().tobytes() if isinstance(body, _native.Data) else body


@dataclass
class _Answerer:
    callbacks: list[Callable[..., Any]]

    def __call__(self, question: bytes) -> bytes:
        number, args, kwargs = pickle.loads(question)
        try:
            return Sender(0).dumps((self.callbacks[number](*args, **kwargs), None))
        except Exception as error:  # noqa: BLE001 - the code that called it may catch it
            return _ExceptionSender(0).dumps((None, error))


class _ExceptionSender(Sender):
    def reduce(self, value: Any, usual: Callable[[Any], Any]) -> Any:
        return _pickling.reduce_exception(value) or super().reduce(value, usual)


def names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


class _Snapshot:
    """All that a plain function's pickle depends on, if none of that can change in place."""

    def __init__(self) -> None:
        self._globals: list[tuple[dict[str, Any], str, Any]] = []
        self._attributes: list[tuple[Any, str, Any]] = []
        self._functions: set[Any] = set()

    def add(self, value: Any) -> bool:
        kind = type(value)
        if kind in SIMPLE or value is _MISSING or kind.__name__ == "ufunc":
            return True
        if kind in (tuple, frozenset):
            return all(map(self.add, value))
        if kind is types.ModuleType:
            return (
                value.__name__ != "__main__"
                and sys.modules.get(value.__name__) is value
            )
        if kind is types.BuiltinFunctionType or isinstance(value, type):
            return is_importable(value)
        return kind is types.FunctionType and (
            is_importable(value) or self._add_function(value)
        )

    def _add_function(self, function: types.FunctionType) -> bool:
        if function in self._functions:
            return True
        self._functions.add(function)
        places: list[tuple[Any, str]] = [
            (it, "cell_contents") for it in function.__closure__ or ()
        ]
        places += [(function, "__defaults__"), (function, "__kwdefaults__")]
        try:
            attributes = [(owner, name, getattr(owner, name)) for owner, name in places]
        except ValueError:
            return False
        scope = function.__globals__
        used = [
            (scope, name, scope.get(name, _MISSING))
            for name in set(names_in(function.__code__))
        ]
        self._attributes += [*attributes, (function, "__code__", function.__code__)]
        self._globals += used
        return not vars(function) and all(self.add(it[2]) for it in attributes + used)

    def is_current(self) -> bool:
        for scope, name, value in self._globals:
            if scope.get(name, _MISSING) is not value:
                return False
        for owner, name, value in self._attributes:
            if getattr(owner, name) is not value:
                return False
        return not any(map(vars, self._functions))


class Functions:
    """Pickles callables. It does so again for each call, unless nothing can have changed."""

    def __init__(self) -> None:
        self._unchanged: dict[int, tuple[Any, _Snapshot, Function]] = {}
        self._large: dict[bytes, _native.Data] = {}
        self._lock = threading.Lock()

    def prepare(
        self,
        function: Any,
        settings: _settings.Found | None = None,
        is_mapped: bool = False,
    ) -> Function:
        """With `is_mapped`, many tasks get this one pickle."""
        known = self._unchanged.get(id(function))
        if known and not settings and known[1].is_current():
            return known[2]
        if not callable(function):
            raise TypeError(f"{type(function).__name__!r} object is not callable")
        snapshot, sender = _Snapshot(), Sender(0)
        is_fixed, sender.is_shared = snapshot.add(function), is_mapped
        pickles = {place: it[1] for place, it in (settings or {}).items()}
        data = sender.dumps((function, pickles))
        # A task may change a callable object, another pickle may redefine a class, and handles
        # and callbacks are this call's. So a worker unpickles a function with those for each task.
        is_kept = (is_fixed or type(function) is types.FunctionType) and not (
            sender.classes or sender.handles or sender.callbacks
        )
        key = hashlib.sha256(data).digest()[:16] + bytes([is_kept])
        body = key + data if len(data) <= _INLINE else self._handle(key, data)
        prepared = Function(
            _pickling.name_of(function), body, sender.handles, sender.callbacks
        )
        if is_fixed and not settings:
            self._remember(
                self._unchanged,
                id(function),
                (function, snapshot, prepared),
                _REMEMBERED,
            )
        return prepared

    def _handle(self, key: bytes, data: bytes) -> _native.Data:
        import numpy as np

        handle = self._large.get(key)
        if handle is None:
            array = np.frombuffer(key + data, np.uint8)
            handle = _native.Data._of_array(array, array.dtype)
        self._remember(self._large, key, handle, _LARGE_REMEMBERED)
        return handle

    def _remember(self, table: dict[Any, Any], key: Any, value: Any, most: int) -> None:
        with self._lock:
            dropped = [table.pop(key, None)]
            table[key] = value
            if len(table) > most:
                dropped.append(table.pop(next(iter(table))))
