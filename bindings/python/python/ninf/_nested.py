"""Compiled routines that Python code calls where it runs, on the client or on a worker."""

import functools
import os
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from . import _native
from ._errors import ArgumentError, FileError
from ._handle import Handle
from ._options import CallOptions, Timeouts
from ._program import Function, Program
from ._routine import Routine, bind
from ._site import HERE, POOL_DEFAULTS, Site, site

# A worker keeps its copies of so many of the client's handles and pools.
_COPIES = 16

_lock = threading.Lock()
_tokens: "weakref.WeakKeyDictionary[_native.Workers, str]" = weakref.WeakKeyDictionary()


@functools.cache
def _local() -> Site:
    return site("local")


@functools.lru_cache(_COPIES)
def _pool(executable: str, version: int) -> _native.Workers:
    """A program that is loaded again for each task keeps its worker."""
    options = SimpleNamespace(**{**POOL_DEFAULTS, "workers": 1, "least": 0})
    return _local()._pool(Path(executable), None, options)


def routine_here(function: Function) -> Routine:
    """The function on a pool of this machine's, whose worker starts when it is needed."""
    described = function._described
    if function._origin is None:
        raise ArgumentError(
            f"`{described}` needs an object; make one with `site.object`"
        )
    if not described.written:
        raise ArgumentError(
            f"`{described}` has no results, and called so it would leave nothing for later "
            f"calls; call it as `site.handle(program).{function.__name__}(...)`"
        )
    executable = os.fspath(function._origin[0])
    with _lock:
        return bind(_pool(executable, os.stat(executable).st_mtime_ns), function)


@functools.cache
def brought_program(path: str, description: str) -> Program:
    here = _native.brought_path(path)
    if not here.is_file():
        raise FileError(
            f"the site does not have {path}; call `ninf.load` before the first task, since "
            "workers are sent the programs that have been loaded by then"
        )
    return Program(here, description)


@functools.lru_cache(_COPIES)
def _copy(token: str, program: Program, is_pool: bool) -> Handle:
    return _local().pool(program, 1) if is_pool else _local().handle(program)


def _routine(
    token: str, function: Function, is_pool: bool, options: CallOptions
) -> Routine:
    assert function._origin
    return bind(_copy(token, function._origin[0], is_pool)._workers, function, options)


def _token(workers: _native.Workers) -> str:
    """Names a handle or a pool, if a new one on a worker would give the same results."""
    advice = "call `program.name(...)` itself, or make the handle in the function or the initializer"
    if workers not in HERE:
        raise ArgumentError(
            f"an object, or a handle or pool of a site other than a plain `local`, cannot be sent to a worker; {advice}"
        )
    if workers.has_state:
        raise ArgumentError(
            "a handle or pool cannot be sent to a worker after a call that may have left state "
            f"in it, since the worker's copy would lack that; {advice}"
        )
    return _tokens.setdefault(workers, os.urandom(8).hex())


def reduce(value: Any) -> Any:
    """How one of Ninf's own objects is pickled for a worker."""
    if isinstance(value, Program):
        return brought_program, (os.fspath(value), value._description)
    if isinstance(value, Function) and value._origin:
        return Program.__getitem__, value._origin
    if isinstance(value, Site) and value._is_here:
        return _local, ()
    if isinstance(value, Routine):
        workers = value._workers
        return _routine, (
            _token(workers),
            value._function,
            workers.is_pool,
            value._options,
        )
    if isinstance(value, Handle):
        workers = value._workers
        return _copy, (_token(workers), value._service.owner, workers.is_pool)
    if isinstance(value, (Exception, Timeouts)):
        return NotImplemented
    raise ArgumentError(f"{value!r} cannot be sent to a worker; make it there")
