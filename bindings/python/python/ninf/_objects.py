"""Objects of Python classes, on a handle or on each worker of a pool."""

import functools
import inspect
import itertools
import types
from collections.abc import Iterator, Sequence, Sized
from typing import Any

from . import _native, _sending
from ._bundle import Bundle
from ._errors import ArgumentError
from ._future import Future
from ._handle import Handle, Pool
from ._lifetime import close_all
from ._map import Map
from ._options import CallOptions
from ._pickling import Marked
from ._routine import Routine

ENTRY = "python/object"
_FUNCTIONS = (
    types.FunctionType,
    types.MethodType,
    types.BuiltinFunctionType,
    functools.partial,
)


def class_of(kind: object) -> type | None:
    """A Python class, alone or with its constructor's arguments."""
    inner = kind.func if isinstance(kind, functools.partial) else kind
    return inner if isinstance(inner, type) else None


class Method(Routine):
    """A method of a Python object on a worker. A function that it is given is a callback."""

    _bundle: Bundle
    _kind: type

    @property
    def _title(self) -> str:
        return f"{self._kind.__name__}.{self.__name__}"

    def map(self, /, *args: Any, **kwargs: Any) -> Map:
        """On a pool, makes one call for each item of the positional arguments, as Python's own
        `map` does. Keyword arguments are the same in every call."""
        items, count = self._each(args, kwargs)
        messages = itertools.starmap(
            _encoder(self._kind, self.__name__, self._bundle, self._options), items
        )
        return Map(
            self._map([], [], functools.partial(next, messages, None), count), False
        )

    def _each(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Iterator[tuple[tuple[Any, ...], dict[str, Any]]], int | None]:
        counts = {len(it) for it in args if isinstance(it, Sized)}
        if not args or len(counts) > 1:
            raise ArgumentError(
                f"{self._title}: give the arguments that vary by position, with one length; "
                "give those that are the same in every call by name"
            )
        return ((row, kwargs) for row in zip(*args)), next(iter(counts), None)

    def _refuse_any_shared(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Each member gets a copy of every argument."""

    def _with(self, options: CallOptions) -> Routine:
        return _bind(self._workers, self._kind, self.__name__, self._bundle, options)


def _encoder(kind: type, name: str, bundle: Bundle, options: CallOptions) -> Any:
    function = _sending.Function(f"{kind.__name__}.{name.lstrip('.')}", name.encode())

    def mark(arg: Any) -> Any:
        # A call on every worker also runs on those to come, when its caller has gone on.
        is_callback = isinstance(arg, _FUNCTIONS) and not options.on_every_worker
        return Marked(arg, True) if is_callback else arg

    def encode(
        args: tuple[Any, ...], kwargs: dict[str, Any] | None
    ) -> _sending.Message:
        bundle.modules.refuse_changes()
        named = kwargs and {key: mark(it) for key, it in kwargs.items()}
        return _sending.message(
            _sending.METHOD, function, tuple(map(mark, args)), named
        )

    return encode


def _bind(
    workers: _native.Workers,
    kind: type,
    name: str,
    bundle: Bundle,
    options: CallOptions,
) -> Method:
    method = Method(
        workers, _sending.SIGNATURE, options, _encoder(kind, name, bundle, options)
    )
    method._kind, method._bundle, method._options = kind, bundle, options
    original: Any = getattr(kind, name, None)
    method.__name__, method.__doc__ = name, getattr(original, "__doc__", None)
    try:
        method.__signature__ = inspect.signature(functools.partial(original, None))
    except (TypeError, ValueError):
        method.__signature__ = inspect.signature(lambda *args, **kwargs: None)
    return method


def _is_method(kind: type, name: str) -> bool:
    member = getattr(kind, name, None)
    return callable(member) and not isinstance(member, type)


def face(kind: type, workers: _native.Workers, bundle: Bundle) -> Handle:
    """A handle or pool whose attributes are the object's methods, and copies of its other ones."""
    base, plain = Pool if workers.is_pool else Handle, CallOptions()

    def method(self: Handle, name: str) -> Method:
        return _bind(self._workers, kind, name, bundle, plain)

    def attribute(self: Handle, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return method(self, f".{name}")()

    def refuse(self: Handle, name: str, value: object) -> None:
        if name != "_workers":
            raise ArgumentError(
                f"this would not reach the object; give `{kind.__name__}` a method that sets `{name}`"
            )
        vars(self)[name] = value

    names = [it for it in dir(kind) if not it.startswith("_") and _is_method(kind, it)]
    members: dict[str, Any] = {
        it: functools.cached_property(functools.partial(method, name=it))
        for it in names
    }
    if _is_method(kind, "__call__") and any(
        "__call__" in vars(it) for it in kind.__mro__
    ):
        members["__call__"] = lambda self, /, *args, **kwargs: self["__call__"](
            *args, **kwargs
        )
    members |= {"__getitem__": method, "__getattr__": attribute, "__setattr__": refuse}
    members |= {"__module__": "ninf", "__doc__": kind.__doc__}
    made: Handle = type(f"{kind.__name__} {base.__name__.lower()}", (base,), members)(
        workers
    )
    return made


def construct(each: Sequence[Any], handles: Sequence[Handle], bundle: Bundle) -> None:
    """Runs the constructors side by side. If one fails, all the workers end."""
    targets = [it._workers for it in handles]
    try:
        calls, functions = [], _sending.Functions()
        for kind, workers in zip(each, targets):
            args, kwargs = getattr(kind, "args", ()), getattr(kind, "keywords", None)
            if isinstance(kind, type):
                args, kwargs = (), None
            message = _sending.message(
                _sending.CONSTRUCT,
                functions.prepare(class_of(kind), bundle.modules.settings()),
                args,
                kwargs,
            )
            caller = _native.Caller(workers, _sending.SIGNATURE, CallOptions())
            calls.append(Future(caller._send(message, None)))
        for call in calls:
            call.result()
    except BaseException:
        close_all(targets, quietly=True)
        raise
