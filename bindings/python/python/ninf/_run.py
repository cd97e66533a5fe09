"""Detached runs, which go on without this program."""

import json
import os
from collections.abc import Iterator
from typing import Any

from . import _native, _pickling
from ._command import COMMAND


class Run:
    """Calls that an agent makes on their site, and their results. It comes from `detach` or `attach`.

    id: the text by which any of your programs finds it. That holds no secret.
    """

    def __init__(self, native: _native.Run) -> None:
        self._native = native
        self.id: str = native.id

    def results(
        self, *, wait: bool = True, return_exceptions: bool = False
    ) -> list[Any]:
        """Each task's result in order, as `each` gives them."""
        return list(self.each(wait=wait, return_exceptions=return_exceptions))

    def each(
        self, *, wait: bool = True, return_exceptions: bool = False
    ) -> Iterator[Any]:
        """Gives each task's result in order, and writes its OUT files.

        wait: without it, a task that has not ended fails with `CancelledError`.
        return_exceptions: gives a failed task's exception as its result, and goes on.
        """
        results = self._native.results(wait)
        _pickling.is_expected |= results.is_pickled
        for has_failed, result in iter(results.next, None):
            if has_failed and not return_exceptions:
                raise result
            yield result

    def result(self) -> Any:
        """Waits for the result of a single call."""
        [only] = self.results()
        return only

    def status(self) -> dict[str, Any]:
        """How it is getting on, as `ninf status --json` says."""
        return dict(json.loads(self._native.status()))

    def wait(self) -> dict[str, Any]:
        """Waits until it has finished or has been cancelled, and gives its status."""
        return dict(json.loads(self._native.wait()))

    def output(self) -> str:
        """What its workers have printed so far."""
        return self._native.output()

    def cancel(self) -> None:
        """Ends it and its jobs. The results so far can still be collected."""
        self._native.cancel()

    def remove(self) -> None:
        """Deletes its inputs and its results from the site. It must have ended."""
        self._native.remove()

    def __repr__(self) -> str:
        return f"<ninf run {self.id}>"


def attach(id: str, *, config: str | os.PathLike[str] | None = None) -> Run:
    """The detached run with this id. `config` takes the place of the usual `ninf.toml`."""
    return Run(_native.Run(COMMAND, id, config))
