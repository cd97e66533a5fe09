"""Ending workers with their site, and all of them with the interpreter."""

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Iterable

from . import _native
from ._errors import Error
from ._future import settle_futures


class Family:
    """A site with its copies and their workers. It keeps none of them alive."""

    def __init__(self) -> None:
        self._members = weakref.WeakSet[_native.Site | _native.Workers]()
        self._roster = _native.Roster()

    def add(self, member: _native.Site | _native.Workers) -> None:
        with _lock:
            self._members.add(member)
            _everything._members.add(member)
        if isinstance(member, _native.Workers):
            self._roster.add(member)
            _everything._roster.add(member)

    def close(self, quietly: bool) -> None:
        with _lock:
            members = list(self._members)
        # Sites first, so that no other thread starts a worker meanwhile.
        for member in members:
            if isinstance(member, _native.Site):
                member.close()
        # These include the workers that only data handles keep.
        everyone = self._roster.take()
        held = [it for it in members if isinstance(it, _native.Workers)]
        close_all(held, quietly, everyone)


def close_all(
    workers: Iterable[_native.Workers],
    quietly: bool,
    others: Iterable[_native.Workers] = (),
) -> None:
    """Closes them at the same time, and then raises the first error.

    Closing `quietly` raises nothing, and waits for no deferred call. The `others` may have been
    closed before, so a failure of their own close is not raised again.
    """
    workers = list(workers)
    everyone, errors = [*workers, *others], list[Error]()
    try:
        for each in [] if quietly else everyone:
            try:
                each.finish_deferred()
            except Error as error:
                if errors:
                    print(f"ninf: a deferred call failed: {error}", file=sys.stderr)
                errors.append(error)
    finally:
        for each in everyone:
            each.start_closing()
        for at, each in enumerate(everyone):
            try:
                each.close()
            except Error as error:
                if at < len(workers):
                    errors.append(error)
    if errors and not quietly:
        raise errors[0]


def _at_exit() -> None:
    try:
        # Python sets this after an exception that nothing caught.
        _everything.close(quietly=hasattr(sys, "last_value"))
    finally:
        settle_futures()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _native.note_fork()


_lock = threading.RLock()
_everything = Family()
atexit.register(_at_exit)
os.register_at_fork(after_in_child=_after_fork)
