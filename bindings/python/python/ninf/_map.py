"""The results of a sweep over a pool."""

import os
from collections.abc import Iterator
from typing import Any, Literal

from . import _native
from ._errors import ArgumentError
from ._run import Run


class Map(Iterator[Any]):
    """The results of `Routine.map`, in the order of its arguments.

    Nothing happens until it is iterated, and arguments are taken only a little ahead of the
    workers. The first exception ends it. Ending or dropping it cancels what is left.
    """

    def __init__(self, sweep: _native.Sweep, can_resume: bool = True) -> None:
        self._sweep, self._can_resume = sweep, can_resume
        self._progress, self._in_order, self._raises = False, True, True
        self._journal: (
            tuple[str | os.PathLike[str], str | None, str | None, bool] | None
        ) = None
        self._has_begun = False

    def progress(self) -> "Map":
        """Shows progress on standard error."""
        self._unbegun()._progress = True
        return self

    def journal(
        self,
        path: str | os.PathLike[str],
        *,
        old_results: Literal["keep", "rerun"] | None = None,
        version: str | None = None,
        skip_callbacks: bool = False,
    ) -> "Map":
        """Records results in this file, so that a killed or edited sweep runs only new tasks.

        A journal with results of other code is refused, unless `old_results` says what to do with
        them. A `version` names the code, in place of its executable's hash. A routine with
        callbacks needs `skip_callbacks`, since a task from the journal does not make them again.
        """
        if not self._can_resume:
            raise ArgumentError(
                "a journal cannot tell whether a Python object is the same as before; use "
                "`ninf.Executor` with `journal` and `initializer`"
            )
        self._unbegun()._journal = (path, old_results, version, skip_callbacks)
        return self

    def as_completed(self) -> "Map":
        """Gives `(position, result)` pairs as they come, so a long call holds nothing up."""
        self._unbegun()._in_order = False
        return self

    def return_exceptions(self) -> "Map":
        """Gives a failed call's exception as its result, and goes on."""
        self._unbegun()._raises = False
        return self

    def detach(self) -> Run:
        """Hands all the calls to an agent on the pool's site. This program may then end."""
        if self._unbegun()._journal:
            raise ArgumentError(
                "a detached map needs no journal, since its agent keeps one"
            )
        self._has_begun = True
        return Run(self._sweep.detach())

    def close(self) -> None:
        """Cancels what is left."""
        self._sweep.close(force=False)

    def __next__(self) -> Any:
        try:
            if not self._has_begun:
                self._has_begun = True
                self._sweep.configure(self._progress, self._journal, self._in_order)
            ended = self._sweep.next()
            if ended is None:
                raise StopIteration
            position, has_failed, result = ended
            if has_failed and (self._raises or not isinstance(result, Exception)):
                if isinstance(result, StopIteration):
                    # It would pass for the map's end.
                    raise RuntimeError("a callback raised StopIteration") from result
                raise result
        except BaseException as error:
            self._sweep.close(force=isinstance(error, KeyboardInterrupt))
            raise
        return result if self._in_order else (position, result)

    def _unbegun(self) -> "Map":
        if self._has_begun:
            raise ArgumentError("a map must be set up before it is iterated")
        return self
