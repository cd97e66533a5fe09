"""A Python worker: it unpickles each call, runs it, and pickles the result."""

import atexit
import contextlib
import faulthandler
import gc
import io
import os
import pickle
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

from . import _generators, _importing, _native, _pickling, _settings
from ._errors import CallbackError
from ._pickling import PROTOCOL, SIMPLE, Replier, Writer
from ._sending import CALL, CHUNK, CONSTRUCT, INITIALIZE, METHOD

_REMEMBERED = 16
# As many as the native module has room for.
_RESULT_BUFFERS = 8
_STORED_TYPES = "?bBhHiIlLqQfdFD"


def main(bundle: str, plan: dict[str, Any]) -> None:
    faulthandler.enable()
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, errors="backslashreplace")
    # This imports cloudpickle before a module of the user's can hide one that it needs.
    Writer(0).dumps(None)
    worker = _pickling.receiver = Worker(
        _importing.prepare(bundle, plan), plan["directory"]
    )
    _pickling.is_expected = True
    signal.signal(signal.SIGINT, worker.interrupt)
    _native.serve(worker)


class Worker:
    def __init__(self, folders: list[str], directory: str) -> None:
        # The functions that have been unpickled, by their keys, oldest first.
        self.functions: dict[bytes, Any] = {}
        self._folders = tuple(os.path.join(it, "") for it in folders)
        self._object: Any = None
        # The globals that the initialiser has set, by their module's name.
        self._set_up: dict[str, dict[str, Any]] = {}
        # The same for the attributes of classes.
        self._set_up_classes: dict[type, list[str]] = {}
        self._applied = _settings.Applied(directory)
        self._is_initialised = False
        # No task may run without the initialiser's work, so this says why it has not been done.
        self._fault: str | None = None
        if os.environ.pop("NINF_PYTHON_INITIALIZER", None):
            self._fault = "it ended its worker"
        self._modules = set(sys.modules)
        # The rest is about the running call.
        self._is_pooled = self._is_interruptible = False
        self._slots: Sequence[Any] = ()
        self._namespaces: list[dict[str, Any]] = []
        self._callback: int | None = None
        self._number = 0

    def run(
        self,
        key: bytes,
        function: bytes | None,
        arguments: bytes,
        slots: list[Any],
        callback: int | None,
        is_kept: bool,
        is_pooled: bool,
    ) -> Any:
        self._slots, self._callback, self._is_pooled = slots, callback, is_pooled
        try:
            mode, args, kwargs = self._load(arguments, slots)
            if self._fault and mode != INITIALIZE:
                raise BrokenExecutor(f"the initializer failed: {self._fault}")
            if mode != METHOD:
                target, settings = (
                    self.functions[key]
                    if function is None
                    else self._function(key, function)
                )
                if settings or self._applied.settings:
                    self._applied.change_to(settings, is_pooled)
            if len(sys.modules) != len(self._modules):
                self._note_imports()
            if mode == CALL or mode == CHUNK:
                self._is_interruptible = True
                self.interrupt()
                result = (
                    target(*args, **kwargs or {})
                    if mode == CALL
                    else [target(*it) for it in args]
                )
            elif mode == INITIALIZE:
                self._initialize(target, args)
                result = None
            elif mode == CONSTRUCT:
                self._object, result = target(*args, **kwargs or {}), None
            else:
                result = self._method(key.decode(), args, kwargs or {})
            self._is_interruptible = False
            if type(result) in SIMPLE and not is_kept:
                return pickle.dumps(result, PROTOCOL)
            return _kept(result) if is_kept else _reply(result)
        except BaseException as error:
            if self._fault and not isinstance(error, BrokenExecutor):
                self._fault = f"{error!r}\n{traceback.format_exc()}"
            raise
        finally:
            self._is_interruptible = False
            self._slots, self._namespaces, self._callback = (), [], None
            self._number += 1
            sys.stdout.flush()
            sys.stderr.flush()

    def interrupt(self, *_: object) -> None:
        """Ends a cancelled function as Ctrl-C would. An object's method goes on, to stay whole."""
        if self._is_interruptible and _native.is_cancelled():
            self._is_interruptible = False
            raise KeyboardInterrupt

    def _load(self, data: bytes, buffers: Sequence[Any] = ()) -> Any:
        # Unpickling a class again overwrites its attributes, which may be state here.
        # A pickle that has a class also calls `adopt`, and searching for that is quick.
        kept = self._class_state() if b"adopt" in data else ()
        try:
            return pickle.loads(data, buffers=buffers)[0]
        except ModuleNotFoundError as error:
            raise _missing(error) from None
        finally:
            for kind, name, value in kept:
                if vars(kind).get(name) is not value:
                    setattr(kind, name, value)

    def _class_state(self) -> list[tuple[type, str, Any]]:
        classes: Any = self._set_up_classes
        if self._object is not None:
            classes = {it: vars(it) for it in _pickling.tokens}
        return [
            (it, name, vars(it).get(name)) for it in classes for name in classes[it]
        ]

    def _function(self, key: bytes, data: bytes) -> Any:
        function = self._load(data)
        if key[-1]:
            self.functions[key] = function
            if len(self.functions) > _REMEMBERED:
                del self.functions[next(iter(self.functions))]
        return function

    def _method(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if name.startswith("."):
            return getattr(self._object, name[1:])
        return getattr(self._object, name)(*args, **kwargs)

    def _note_imports(self) -> None:
        """A module that sets a seed as it is imported would give all workers one stream."""
        known, self._modules = self._modules, set(sys.modules)
        new = [sys.modules.get(name) for name in self._modules - known]
        own = [
            it
            for it in new
            if (getattr(it, "__file__", None) or "").startswith(self._folders)
        ]
        if self._is_pooled and own:
            _generators.reseed(value for it in own for value in list(vars(it).values()))
        # An initialiser's or a constructor's own seed stands.
        if self._is_pooled and not self._is_initialised and self._object is None:
            _generators.reseed_globals()

    def _initialize(self, function: Callable[..., Any], args: Sequence[Any]) -> None:
        """Each pickle has its own copy of a script's globals and classes, so those that change are kept."""
        classes = list(_pickling.tokens)
        scopes: list[Any] = [*self._namespaces, *map(vars, classes)]
        before = [
            {name: (it, _state(it)) for name, it in scope.items()} for scope in scopes
        ]
        function(*args)
        changed = [list(_changed(scope, old)) for scope, old in zip(scopes, before)]
        for scope, names in zip(self._namespaces, changed):
            kept = self._set_up.setdefault(scope.get("__name__", ""), {})
            kept.update({name: scope[name] for name in names})
        self._set_up_classes = dict(zip(classes, changed[len(self._namespaces) :]))
        self._is_initialised, self._fault = True, None

    # Pickles call the next three.

    def adopt(
        self,
        namespaces: list[dict[str, Any]],
        classes: list[tuple[type, str]],
        held: list[Any],
    ) -> None:
        if self._is_pooled:
            _generators.reseed(held)
        _pickling.tokens.update(classes)
        self._namespaces += namespaces
        for scope in namespaces:
            scope.update(self._set_up.get(scope.get("__name__", ""), ()))

    def handle(self, place: int, is_single: bool) -> Any:
        value = self._slots[-place]
        return (
            value.item()
            if is_single and getattr(value, "shape", None) == (1,)
            else value
        )

    def callback(self, number: int, name: str) -> Callable[..., Any]:
        call = self._number

        def ask(*args: Any, **kwargs: Any) -> Any:
            if call != self._number or self._callback is None:
                raise CallbackError(
                    f"`{name}` is a callback, and the call that passed it has ended; to send a "
                    "function that the object keeps, pass `ninf.by_value(function)`"
                )
            question = Replier(0).dumps((number, args, kwargs))
            result, error = self._load(_native.call_back(self._callback, question))
            if error is not None:
                raise error
            return result

        ask.__name__ = ask.__qualname__ = name
        return ask

    # The native module calls the rest.

    def describe(self, error: BaseException) -> tuple[str, bytes]:
        """An exception in one line, and pickled with its traceback."""
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        lines = traceback.format_exception(type(error), error, frames)
        trace = f"On {socket.gethostname()}, in process {os.getpid()}:\n{''.join(lines)}".rstrip()
        text = "".join(traceback.format_exception_only(error)).strip()
        text = text.encode(errors="replace").decode()
        try:
            return text, Replier(0).dumps((error, trace))
        except Exception:  # noqa: BLE001 - pickling may raise anything
            return text, pickle.dumps((None, trace))

    def save(self) -> bytes:
        return Writer(0).dumps((self._object, list(_pickling.tokens.items())))

    def restore(self, state: bytes) -> None:
        self._object, classes = pickle.loads(state)
        _pickling.tokens.update(classes)

    def close(self) -> None:
        """The process ends without Python's own shutdown, so files and exit handlers get theirs."""
        atexit._run_exitfuncs()
        # The collector may close a file in a cycle before its buffer.
        _flush_files()
        self._object = None
        self.functions.clear()
        self._set_up.clear()
        gc.collect()
        _flush_files()


def _state(value: Any) -> bytes | None:
    try:
        return Writer(0).dumps(value)
    except Exception:  # noqa: BLE001 - pickling may raise anything
        return None


def _changed(
    scope: Mapping[str, Any], old: dict[str, tuple[Any, bytes | None]]
) -> Iterator[str]:
    for name, value in scope.items():
        was, state = old.get(name, (None, None))
        if value is not was or state is None or _state(value) != state:
            yield name


def _flush_files() -> None:
    for file in gc.get_objects():
        if issubclass(type(file), io.IOBase):
            with contextlib.suppress(ValueError):
                if file.writable():
                    file.flush()


def _reply(result: Any) -> Any:
    replier = Replier(_RESULT_BUFFERS)
    data = replier.dumps(result)
    return [data, *replier.buffers] if replier.buffers else data


def _kept(result: Any) -> Any:
    """An array or a float stays as numbers, which compiled routines can read too."""
    numpy = sys.modules.get("numpy")
    if numpy and type(result) in (float, numpy.float64):
        return numpy.array(result)
    is_array = numpy and type(result) is numpy.ndarray and result.ndim > 0
    if is_array and result.dtype.char in _STORED_TYPES and result.dtype.isnative:
        return result
    return Replier(0).dumps(result)


def _missing(error: ModuleNotFoundError) -> ModuleNotFoundError:
    return ModuleNotFoundError(
        f"the site's Python, {sys.executable} on {socket.gethostname()}, has no module "
        f"`{error.name}`; install it there, or list it in the site's `requirements`. A module of "
        "your own must be beside the script before the first task",
        name=error.name,
    )
