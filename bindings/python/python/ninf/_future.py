"""Submitted calls, and the thread that completes their futures."""

import _thread
import concurrent.futures
import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures._base import (
    CANCELLED,
    CANCELLED_AND_NOTIFIED,
    FINISHED,
    PENDING,
)
from typing import Any

from . import _native
from ._errors import CallbackError, CancelledError, RestoredError

_DONE = frozenset({CANCELLED, CANCELLED_AND_NOTIFIED, FINISHED})


class _Condition(_thread.RLock):  # type: ignore[misc]
    """A future's lock. Making a `threading.Condition` is slow, and most futures never need one."""

    _real: threading.Condition | None = None

    def wait(self, timeout: float | None) -> bool:
        self._real = self._real or threading.Condition(self)
        return self._real.wait(timeout)

    def notify_all(self) -> None:
        real, self._real = self._real, None
        if real:
            real.notify_all()


class Future(concurrent.futures.Future[Any]):
    """A submitted call. It can also be awaited. The call goes on if the future is dropped."""

    _state, _result, _exception = PENDING, None, None

    def __init__(self, pending: _native.Pending) -> None:
        self._condition = _Condition()  # type: ignore[assignment]
        self._waiters = []
        self._done_callbacks: list[object] = []
        self._pending = pending
        self._key = _collector.add(self)
        # Not collected here, where Ctrl-C could pass for the call's own exception.
        pending.watch(self._key)

    def cancel(self, *, force: bool = False) -> bool:
        """Cancels the call, even while it runs, unless it has ended.

        A running routine stops only if it asks whether it is cancelled. With `force`, one
        that outlasts the grace is killed with its worker.
        """
        return self._drop() if self._pending.abandon(force) else self.cancelled()

    def done(self) -> bool:
        return self._state in _DONE

    def _drop(self) -> bool:
        del _collector.futures[self._key]
        super().cancel()
        # `concurrent.futures.wait` hears of a cancellation only through this.
        self.set_running_or_notify_cancel()
        return True

    def result(self, timeout: float | None = None) -> Any:
        """Waits for the result. Ctrl-C cancels the call; `timeout` only ends the wait."""
        try:
            if self._state not in _DONE:
                self._block(timeout)
            if self._state == FINISHED and self._exception is None:
                return self._result
            self._wait(0)
            return super().result(0)
        finally:
            # Or a raised exception's traceback would keep the future in a cycle.
            del self

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Waits as `result` does, and gives the call's exception or `None`."""
        self._wait(timeout)
        return super().exception(0)

    def __await__(self) -> Generator[Any, None, Any]:
        import asyncio  # Slow to import, and most programs never need it.

        return asyncio.wrap_future(self).__await__()

    def _wait(self, timeout: float | None) -> None:
        if not self.done():
            self._block(timeout)
        if self.cancelled():
            raise CancelledError(f"{self._pending}: the call was cancelled")
        if isinstance(super().exception(0), RestoredError):
            self._pending.tell_of_loss()

    def _block(self, timeout: float | None) -> None:
        if self._pending.is_nested():
            raise CallbackError(
                "a callback cannot wait for its own handle or pool, which is waiting for "
                "it; use another handle"
            )
        try:
            # Done callbacks are left to the collector, so that they all run on one thread.
            if not self._done_callbacks and self._pending.poll_briefly(self._key):
                self._collect_here()
            if self._state in _DONE:
                return
            if is_collector():
                _collector.work_until(self, timeout)
            else:
                while (
                    timeout is None and not self.done() and self._pending.check_cycle()
                ):
                    concurrent.futures.wait([self], 0.05)
                super().exception(timeout)
        except concurrent.futures.CancelledError:
            pass
        except KeyboardInterrupt:
            self.cancel(force=True)
            raise

    def _collect_here(self) -> None:
        try:
            self._collect()
        except BaseException as error:
            # Ctrl-C has come between the call's end and the future's.
            if not self.done():
                self._pending.watch(self._key)
                if self._pending.is_collected():
                    _collector.futures.pop(self._key, None)
                    self.set_exception(error)
            raise

    def _collect(self) -> None:
        try:
            ended = self._pending.collect(self._key)
        except BaseException as error:  # noqa: BLE001 - a callback may raise anything
            del _collector.futures[self._key]
            self.set_exception(error)
        else:
            if ended is not None:
                del _collector.futures[self._key]
                self.set_result(ended[0])


class _Collector:
    """The thread on which futures are completed, and so on which their done callbacks run."""

    def __init__(self) -> None:
        self.futures: dict[int, Future] = {}
        self.thread: threading.Thread | None = None
        self._keys = itertools.count(1)
        self._ended: deque[int] = deque()
        self._lock = threading.Lock()
        self._has_settled = threading.Event()

    def add(self, future: Future) -> int:
        if self.thread is None:
            self._start()
        key = next(self._keys)
        self.futures[key] = future
        return key

    def _start(self) -> None:
        with self._lock:
            if self.thread is None:
                thread = threading.Thread(target=self._run, name="ninf", daemon=True)
                thread.start()
                self.thread = thread

    def _run(self) -> None:
        while True:
            self._step(math.inf)

    def work_until(self, future: Future, timeout: float | None) -> None:
        """Lets a done callback wait for another future."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while not future.done():
            left = deadline - time.monotonic()
            if left <= 0:
                return
            # Nothing announces that another thread has cancelled it.
            self._step(min(left, 0.05))

    def _step(self, limit: float) -> None:
        if not self._ended:
            self._ended.extend(_native.next_ended(limit))
        while self._ended:
            key = self._ended.popleft()
            if key == 0:
                self._has_settled.set()
            elif future := self.futures.get(key):
                try:
                    future._collect()
                except BaseException:  # noqa: BLE001
                    # A done callback's `SystemExit` must not strand all other futures.
                    import traceback

                    traceback.print_exc()

    def settle(self) -> None:
        """Completes what has ended. The thread stays, since a later exit handler may submit."""
        if self.thread is not None and self.thread.is_alive():
            _native.wake_collector()
            self._has_settled.wait(5)


_collector = _Collector()
settle_futures = _collector.settle


def is_collector() -> bool:
    return threading.current_thread() is _collector.thread
