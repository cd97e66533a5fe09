"""One call on each of several objects, all at the same time."""

import itertools
from typing import Any

from . import _native
from ._errors import ArgumentError
from ._handle import Handle
from ._lifetime import close_all
from ._routine import Routine


class GroupRoutine:
    """A routine on every member of a `Group`. Calling it gives their results in order.

    The calls run at the same time, and their callbacks run on the calling thread. If any
    fails, the others still run to their end, and the first one's exception is raised.
    """

    def __init__(self, routines: list[Routine]) -> None:
        self._routines = routines
        self.__doc__ = routines[0].__doc__
        self.__signature__ = routines[0].__signature__

    def __call__(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        first = self._routines[0]
        if len(self._routines) > 1:
            first._refuse_any_shared(args, kwargs)
        return _native.call_each([(it, args, kwargs) for it in self._routines])

    def each(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Gives each member its own item of the arguments that are iterable, as `map` does."""
        first, members = self._routines[0], len(self._routines)
        items, count = first._each(args, kwargs)
        rows = list(itertools.islice(items, members))
        if len(rows) != members or count not in (None, members):
            raise ArgumentError(
                f"{first._title}: the group has {members} members, so it needs as "
                f"many items, but got {len(rows) if count is None else count}"
            )
        return _native.call_each([(it, *own) for it, own in zip(self._routines, rows)])

    def options(self, **options: Any) -> "GroupRoutine":
        """The same routine, whose calls have the settings of `Routine.options` as well."""
        return GroupRoutine([it.options(**options) for it in self._routines])


class Group(list[Handle]):
    """A list of handles, whose attributes are routines that run on all of them.

    For a routine that is named like a method of a list or of this class, write `group["name"]`.
    """

    def checkpoint(self) -> _native.Checkpoint:
        """Saves all the objects' state in this process.

        When a member's worker is then lost, every member goes back to this checkpoint, and
        the group's call raises `RestoredError`.
        """
        return _native.checkpoint([it._workers for it in self])

    def rollback(self) -> None:
        """Puts all the objects back to their last checkpoint."""
        _native.rollback([it._workers for it in self])

    def close(self) -> None:
        """Closes all the handles at the same time."""
        close_all([it._workers for it in self], quietly=False)

    def __enter__(self) -> "Group":  # noqa: PYI034 - `Self` needs Python 3.11
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        close_all([it._workers for it in self], quietly=error is not None)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            found = super().__getitem__(key)
            return Group(found) if isinstance(key, slice) else found
        if not self:
            raise AttributeError(f"the group is empty, so it has no routine `{key}`")
        return GroupRoutine([it[key] for it in self])

    def __getattr__(self, name: str) -> GroupRoutine:
        if name.startswith("_"):
            raise AttributeError(name)
        routine: GroupRoutine = self[name]
        return routine
