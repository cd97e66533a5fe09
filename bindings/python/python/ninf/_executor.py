"""`ninf.Executor`: Python functions on a pool."""

import atexit
import concurrent.futures
import dataclasses
import itertools
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace, TracebackType
from typing import Any, TypeVar

from . import _bundle, _native, _sending
from ._data import DataHandle
from ._errors import ArgumentError, CancelledError
from ._fingerprint import fingerprint
from ._future import Future, is_collector
from ._handle import SiteSummary, Traffic
from ._lifetime import close_all
from ._modules import Modules
from ._options import CallOptions, Seconds, Timeouts
from ._run import Run
from ._settings import Found
from ._site import Site, shares_of
from ._site import site as find_site

T = TypeVar("T")
AnyFuture = concurrent.futures.Future[Any]

# A map has at most this many tasks whose results have not been taken.
_WINDOW = 10_000

_executors = weakref.WeakSet["Executor"]()
# These have maps with items left, which must run even if nothing else refers to them.
_mapping: set["Executor"] = set()
# The executors whose `with` blocks are open, innermost last.
entered: list["Executor"] = []


class Task(Future):
    """An executor's future. As with Python's own, only a task that has not begun can be cancelled."""

    # The thread that runs its done callbacks.
    _finisher: int | None = None

    def __init__(self, pending: _native.Pending, executor: "Executor") -> None:
        self._executor: Executor | None = executor
        super().__init__(pending)
        executor._unfinished.add(self)
        if self.done():
            executor._unfinished.discard(self)

    def cancel(self, *, force: bool = False) -> bool:
        """With `force`, a running function is interrupted, as by Ctrl-C."""
        if force:
            return super().cancel(force=True)
        return self._drop() if self._pending.withdraw() else self.cancelled()

    def running(self) -> bool:
        return self._pending.is_sent()

    def _invoke_callbacks(self) -> None:
        # A finished task does not keep its workers.
        executor, self._executor = self._executor, None
        try:
            if self._done_callbacks:
                self._finisher = threading.get_ident()
                super()._invoke_callbacks()  # type: ignore[misc]
        finally:
            if executor is not None:
                executor._unfinished.discard(self)


# A function as it was when it was given, with its fingerprint and the settings of that moment.
_Job = tuple[_sending.Function, bytes, Found]


class Executor(concurrent.futures.Executor):
    """Runs Python functions on a site's workers, as `ProcessPoolExecutor` does on this machine.

    site: a `Site`, or a name or URL as for `ninf.site`.
    max_workers: by default, this machine's number of cores. They start with the first task.
    initializer, initargs: runs on each worker before its first task.
    retries: how often a task runs again after its worker is lost.
    timeout: how long one task may run.
    journal: a file of results, from which a later run takes those of the same tasks.
    version: names the code for the journal, so that editing it runs nothing again.

    The other keywords are those of `Site.pool`.
    """

    def __init__(
        self,
        site: Site | str | None = None,
        max_workers: int | None = None,
        *,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        retries: int = 0,
        timeout: Seconds | None = None,
        journal: str | os.PathLike[str] | None = None,
        version: str | None = None,
        least: int | None = None,
        at_most: int | None = None,
        also: Sequence[Site] | Mapping[Site, int | None] = (),
        speculate: bool = False,
        idle_timeout: Seconds | None = None,
        queue_patience: Seconds | None = None,
    ) -> None:
        if not isinstance(site, (Site, str, type(None))):
            raise ArgumentError(
                f"expected a site, but got {site!r}; `max_workers` comes second"
            )
        if max_workers is not None and max_workers < 1:
            raise ArgumentError("max_workers must be greater than 0")
        if initializer is not None and not callable(initializer):
            raise ArgumentError("initializer must be a callable")
        self._max_workers = max_workers or len(os.sched_getaffinity(0))
        self._pool_options = SimpleNamespace(
            workers=self._max_workers,
            retries=retries,
            least=least,
            at_most=at_most,
            also=shares_of(also),
            speculate=speculate,
            idle_timeout=idle_timeout,
            queue_patience=queue_patience,
        )
        self._options = CallOptions(
            repeatable=retries > 0 or speculate,
            timeouts=None if timeout is None else Timeouts(execution=timeout),
        )
        self._site = site if isinstance(site, Site) else find_site(site)
        self._owns_site = not isinstance(site, Site)
        self._initializer, self._initargs = initializer, tuple(initargs)
        self._version, self._functions = version, _sending.Functions()
        self._journal = None if journal is None else _native.Journal(journal)
        self._lock = threading.RLock()
        self._modules: Modules | None = None
        self._caller: _native.Caller | None = None
        self._setup: tuple[_sending.Message, bytes] | None = None
        self._unfinished: set[Task] = set()
        self._maps: set[_Map] = set()
        self._is_shut_down = False
        _executors.add(self)

    def submit(
        self, fn: Callable[..., T], /, *args: Any, **kwargs: Any
    ) -> concurrent.futures.Future[T]:
        """Starts `fn(*args, **kwargs)`. It is pickled now, so later changes do not reach it."""
        self._refuse_if_shut_down()
        return self._submit(self._prepare(fn), _sending.CALL, args, kwargs)

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """Gives `fn`'s result for each item, in order.

        The first `buffersize` tasks start at once, by default 10,000, and another as each result
        is taken. A task has `chunksize` items.
        """
        self._refuse_if_shut_down()
        if chunksize < 1 or (buffersize is not None and buffersize < 1):
            raise ArgumentError("chunksize and buffersize must be >= 1")
        deadline = None if timeout is None else time.monotonic() + timeout
        # A list may be changed once this has returned.
        rows = zip(*(it[:] if type(it) is list else it for it in iterables))
        chunks = iter(lambda: list(itertools.islice(rows, chunksize)), [])
        mode = _sending.CALL if chunksize == 1 else _sending.CHUNK
        window = buffersize or max(_WINDOW, 4 * self._max_workers)
        state = _Map(
            self,
            self._prepare(fn, True),
            mode,
            rows if chunksize == 1 else chunks,
            window,
        )
        results = state.results(deadline)
        state.reader = weakref.ref(results)
        state.begin()
        return results

    def defer(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> DataHandle:
        """As `submit`, but the result stays on its worker, and other calls can take it at once."""
        self._refuse_if_shut_down()
        function = self._functions.prepare(fn, self._look_at_modules().settings())
        message = _sending.message(_sending.CALL, function, args, kwargs)
        caller = _native.Caller(
            self._start()._workers,
            _sending.SIGNATURE,
            self._options,
            lambda *_: message,
        )
        handle: DataHandle = caller._defer((), {})
        return handle

    def detach(self, fn: Callable[..., Any], /, *iterables: Iterable[Any]) -> Run:
        """As `map`, but an agent on the site makes the calls. This program may then end.

        Without iterables, `fn()` is called once.
        """
        self._refuse_if_shut_down()
        if self._journal:
            raise ArgumentError(
                "a detached run needs no journal, since its agent keeps one"
            )
        settings = self._look_at_modules().settings()
        idle = SimpleNamespace(**{**vars(self._pool_options), "least": 0})
        workers = self._site._pool(self._make_bundle(), None, idle)
        try:
            handover = _native.Handover(workers)
            if self._setup is not None:
                options = CallOptions(on_every_worker=True)
                setup = _native.Caller(workers, _sending.SIGNATURE, options)
                name, target, body, *rest = self._setup[0]
                handover.add(setup, (name, target, _sending.inline(body), *rest))
            caller = _native.Caller(workers, _sending.SIGNATURE, self._options)
            function = self._functions.prepare(fn, settings, True)
            function = dataclasses.replace(
                function, body=_sending.inline(function.body)
            )
            for row in zip(*iterables) if iterables else [()]:
                handover.add(
                    caller, _sending.message(_sending.CALL, function, row, None)
                )
            return Run(handover.finish())
        finally:
            close_all([workers], quietly=True)

    def summary(self) -> list[SiteSummary]:
        """What each site has done, in the order that they were named."""
        return (
            [SiteSummary(*it) for it in self._caller._workers.summary()]
            if self._caller
            else []
        )

    def traffic(self) -> Traffic:
        """What data handles and large functions have moved to, from and between its workers."""
        return (
            Traffic(*self._caller._workers.traffic())
            if self._caller
            else Traffic(0, 0, 0, 0)
        )

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Lets the tasks that have been given run to their end, and then ends the workers."""
        self._is_shut_down = True
        if cancel_futures:
            self._cancel(force=False)
        # A done callback cannot wait for the other tasks, since its thread completes them.
        if not wait or is_collector():
            return threading.Thread(target=self.shutdown, name="ninf-shutdown").start()
        try:
            for each in list(self._maps):
                each.drain()
            while unfinished := [it for it in list(self._unfinished) if not it.done()]:
                concurrent.futures.wait(unfinished)
            # A done callback that has called this cannot be waited for.
            this = threading.get_ident()
            while any(
                it._done_callbacks and it._finisher != this
                for it in list(self._unfinished)
            ):
                time.sleep(0.001)
        except BaseException:
            self._abort()
            raise
        return self._close(quietly=False)

    def __enter__(self) -> "Executor":  # noqa: PYI034 - `Self` needs Python 3.11
        entered.append(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        entered.remove(self)
        if isinstance(error, KeyboardInterrupt):
            self._abort()
        else:
            self.shutdown()

    def __repr__(self) -> str:
        return f"<ninf executor of {self._max_workers} on {self._site.name}>"

    def _refuse_if_shut_down(self) -> None:
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def _cancel(self, force: bool) -> None:
        for each in list(self._maps):
            each.stop(is_cut_short=True)
        # The newest go first, or each that is taken from a worker would let another start.
        for task in sorted(
            self._unfinished.copy(), key=lambda it: -getattr(it, "_key", 0)
        ):
            task.cancel(force=force)

    def _abort(self) -> None:
        self._is_shut_down = True
        self._cancel(force=True)
        self._close(quietly=True)

    def _close(self, quietly: bool) -> None:
        try:
            close_all([self._caller._workers] if self._caller else [], quietly)
        finally:
            if self._journal:
                self._journal.close()
            if self._owns_site:
                self._site._family.close(quietly=True)

    def _look_at_modules(self) -> Modules:
        if self._modules is None:
            with self._lock:
                self._modules = self._modules or self._read_setup(Modules())
        self._modules.refuse_changes()
        return self._modules

    def _read_setup(self, modules: Modules) -> Modules:
        if self._initializer is not None:
            settings = modules.settings()
            function = self._functions.prepare(self._initializer, settings)
            message = _sending.message(
                _sending.INITIALIZE, function, self._initargs, None
            )
            inputs = self._initializer, self._initargs
            self._setup = message, self._fingerprint(inputs, modules, settings)
        return modules

    def _fingerprint(
        self, value: Any, modules: Modules | None, settings: Found
    ) -> bytes:
        if not (self._journal and modules):
            return b""
        return fingerprint(value, modules, self._version is None, settings)

    def _prepare(self, fn: Any, is_mapped: bool = False) -> _Job | Exception:
        modules = self._look_at_modules()
        try:
            settings = modules.settings()
            function = self._functions.prepare(fn, settings, is_mapped)
            if not self._journal:
                return function, b"", settings
            known_by = self._fingerprint((fn, self._version), modules, settings)
            return function, known_by, settings
        except Exception as error:  # noqa: BLE001 - the future gets it, as with Python's own
            return error

    def _make_bundle(self) -> _bundle.Bundle:
        return dataclasses.replace(
            _bundle.make(self._modules), has_initializer=bool(self._setup)
        )

    def _start(self) -> _native.Caller:
        with self._lock:
            if self._caller is None:
                workers = self._site._pool(
                    self._make_bundle(), None, self._pool_options
                )
                if self._setup is not None:
                    options = CallOptions(on_every_worker=True)
                    setup = _native.Caller(workers, _sending.SIGNATURE, options)
                    Future(setup._send(self._setup[0], None))
                self._caller = _native.Caller(
                    workers, _sending.SIGNATURE, self._options
                )
            return self._caller

    def _submit(
        self,
        job: _Job | Exception,
        mode: int,
        args: Sequence[Any],
        kwargs: dict[str, Any] | None,
    ) -> AnyFuture:
        if isinstance(job, Exception):
            return _ended(error=job)
        record = None
        try:
            if self._journal:
                inputs = self._fingerprint(
                    (mode, args, kwargs or None), self._modules, job[2]
                )
                record = self._journal.look_up(
                    job[1] + inputs + (self._setup[1] if self._setup else b"")
                )
                if stored := _stored(record):
                    return _ended(stored[0])
            message = _sending.message(mode, job[0], args, kwargs)
        except Exception as error:  # noqa: BLE001 - the future gets it, as with Python's own
            return _ended(error=error)
        return Task((self._caller or self._start())._send(message, record), self)


def _stored(record: _native.Record) -> tuple[Any] | None:
    try:
        return record.take()
    except Exception:  # noqa: BLE001 - its class may be gone, and then the task runs again
        return None


def _ended(result: Any = None, error: Exception | None = None) -> AnyFuture:
    future = AnyFuture()
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)
    return future


class _Map:
    """One `map`: the tasks whose results have not been taken, and the items that are left."""

    reader: Callable[[], object]

    def __init__(
        self,
        executor: Executor,
        job: _Job | Exception,
        mode: int,
        items: Iterator[Any],
        window: int,
    ) -> None:
        self._executor, self._job, self._mode = executor, job, mode
        self._items: Iterator[Any] | None = items
        self._window, self._futures = window, deque[AnyFuture]()
        self._lock = threading.RLock()

    def begin(self) -> None:
        try:
            self._fill(self._window)
        except BaseException as error:
            self._cancel(isinstance(error, KeyboardInterrupt))
            raise
        if self._items is not None:
            self._executor._maps.add(self)
            _mapping.add(self._executor)

    def _fill(self, size: int) -> None:
        with self._lock:
            while self._items is not None and len(self._futures) < size:
                item = next(self._items, None)
                if item is None:
                    self.stop(is_cut_short=False)
                else:
                    self._futures.append(
                        self._executor._submit(self._job, self._mode, item, None)
                    )

    def stop(self, is_cut_short: bool) -> None:
        """Takes no more items. A map that is cut short must not seem to have ended."""
        with self._lock:
            if is_cut_short and self._items is not None:
                self._futures.append(
                    _ended(error=CancelledError("the rest of the map was cancelled"))
                )
            self._items = None
        self._executor._maps.discard(self)
        if not self._executor._maps:
            _mapping.discard(self._executor)

    def drain(self) -> None:
        """Starts all that is left. Results are kept only if something can still take them."""
        while self._items is not None:
            try:
                self._fill(len(self._futures) + 1)
            except Exception as error:  # noqa: BLE001 - it is the items' own, and their reader gets it
                self._futures.append(_ended(error=error))
                self.stop(is_cut_short=False)
            if self.reader() is None and len(self._futures) > self._window:
                concurrent.futures.wait([self._futures.popleft()])

    def _cancel(self, force: bool) -> None:
        self.stop(is_cut_short=False)
        while self._futures:
            future = self._futures.pop()
            if isinstance(future, Task):
                future.cancel(force=force)

    def results(self, deadline: float | None) -> Iterator[Any]:
        futures, force = self._futures, False
        try:
            while futures:
                result = futures[0].result(
                    None if deadline is None else deadline - time.monotonic()
                )
                futures.popleft()
                self._fill(self._window)
                if self._mode == _sending.CHUNK:
                    yield from result
                else:
                    yield result
        except KeyboardInterrupt:
            force = True
            raise
        finally:
            self._cancel(force)


def _at_exit() -> None:
    for executor in list(_executors):
        # Python sets this after an exception that nothing caught.
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            executor._abort()
        else:
            executor.shutdown()


def _forget_all() -> None:
    _executors.clear()
    entered.clear()


atexit.register(_at_exit)
os.register_at_fork(after_in_child=_forget_all)
