"""Data handles: arrays and files that stay where they are used."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from . import _native
from ._command import COMMAND
from ._errors import ArgumentError, Error
from ._handle import Traffic
from ._site import Site

# NumPy is imported where it is used, since a site's Python may lack it.
if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, DTypeLike

Mode = Literal["volatile", "sticky", "persistent"]
_Path = str | os.PathLike[str]


@dataclass(frozen=True)
class DataInfo:
    """What is known of a data handle at one moment. `None` is what is not known yet.

    done: the call that makes it has ended; `error` then says why there is no data.
    copies: the site of each worker that has a copy.
    file: the site and the path, if it is a file on a site.
    traffic: for all the values that the handle has had.
    """

    kind: Literal["numbers", "file", "text", "serde"] | None
    dtype: np.dtype[Any] | None
    shape: tuple[int, ...] | None
    nbytes: int | None
    mode: Mode
    done: bool
    error: Error | None
    copies: list[str]
    file: tuple[str, Path] | None
    traffic: Traffic


class DataHandle(_native.Data):
    """An array or a file that may be on workers, on a site's disk, or not yet computed.

    `DataHandle(array)` copies the array. Pass the handle wherever an array or a file goes. If
    the routine writes to it, it stands for the new value from the moment that the call starts,
    and that value stays on the worker. `Routine.defer` gives handles to a call's results.

    The data is freed on every worker when its last handle has gone. A result keeps its worker
    or pool open, and is lost if that is closed.
    """

    def __new__(  # noqa: PYI034 - `Self` needs Python 3.11
        cls,
        array: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        mode: Mode = "persistent",
    ) -> DataHandle:
        if isinstance(array, (str, bytes, os.PathLike)):
            raise ArgumentError(
                "expected an array; for a file, use `DataHandle.from_file` or `DataHandle.file`"
            )
        if isinstance(array, DataHandle):
            raise ArgumentError("expected an array; for another handle, use its `copy`")
        import numpy as np

        wanted = np.asarray(array).dtype if dtype is None else np.dtype(dtype)
        return adopt(cls._of_array(array, wanted.newbyteorder("=")), mode, cls)

    @staticmethod
    def from_file(
        path: _Path,
        dtype: DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        *,
        site: Site | None = None,
        mode: Mode = "persistent",
    ) -> DataHandle:
        """The numbers in a `.npy` file, or in a raw one, which needs its `dtype`.

        With `site`, the file is there, and its workers read it there. It must not change while
        the handle stands for it.
        """
        import numpy as np

        wanted = None if dtype is None else np.dtype(dtype)
        made = _native.Data._of_file(_behind(site), path, True, wanted, shape)
        return adopt(made, mode)

    @staticmethod
    def file(
        path: _Path, *, site: Site | None = None, mode: Mode = "persistent"
    ) -> DataHandle:
        """A file as it is, for a `filename` parameter. A routine changes only a copy of it."""
        return adopt(
            _native.Data._of_file(_behind(site), path, False, None, None), mode
        )

    @staticmethod
    def empty(*, mode: Mode = "persistent") -> DataHandle:
        """For a call to fill: pass it for an OUT file, or by name for an OUT array."""
        return adopt(_native.Data._empty(), mode)

    @staticmethod
    def load(
        path: _Path, *, site: Site | None = None, mode: Mode = "persistent"
    ) -> DataHandle:
        """Reads what `save` wrote. `site` takes the place of the one that is named there."""
        return adopt(_native.Data._load(COMMAND, path, _behind(site)), mode)

    @property
    def mode(self) -> Mode:
        """What becomes of the data between calls.

        volatile: no worker keeps it after a call has read it, so a result can be passed once.
        sticky: it stays on its worker; calls that change it run there, and others get a copy.
        persistent: Ninf moves and copies it as needed.
        """
        return self.info().mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        self._set_mode(mode)

    def wait(self) -> None:
        """Waits until the data exists, or raises the error of the first call that failed."""
        self._wait()

    def fetch(self) -> Any:
        """Waits, and gives a copy of what the call would have given. A file gives `bytes`."""
        return self._fetch()

    def fetch_to(self, path: _Path) -> None:
        """Waits, and writes a file here: as `numpy.save` if it ends in `.npy`, and else raw."""
        self._fetch_to(path)

    def store(self, site: Site, path: _Path) -> DataHandle:
        """As `fetch_to`, into a file on a site. Gives a handle to that, which can be saved."""
        if not isinstance(site, Site):
            raise _no_site(site)
        return adopt(self._store(site._native, path))

    def save(self, path: _Path) -> None:
        """Writes a small reference to a file on a site, for `load` in any later process."""
        self._save(path)

    def info(self) -> DataInfo:
        """What is known now, without waiting."""
        fields = self._info()
        if fields["shape"] is not None:
            fields["shape"] = tuple(fields["shape"])
        fields["traffic"] = Traffic(*fields["traffic"])
        return DataInfo(**fields)

    def copy(self) -> DataHandle:
        """A handle that keeps the value that this one has now. No data is copied."""
        return adopt(self._copy())

    def close(self) -> None:
        """Lets go of the data now, as dropping the last reference does."""
        self._close()

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("a data handle is not its data; use `fetch()`")

    # Or NumPy, `if` and `== 0` would silently work on the handle itself.
    __array__ = __bool__ = __float__ = __int__ = _refuse

    def __eq__(self, other: object) -> bool:
        import numpy as np

        if isinstance(other, (np.ndarray, np.generic, int, float, complex)):
            self._refuse()
        return self is other

    __hash__ = object.__hash__

    def __copy__(self) -> DataHandle:
        return self.copy()

    def __deepcopy__(self, memo: object) -> DataHandle:
        return self.copy()

    def __repr__(self) -> str:
        try:
            info = self.info()
        except Error:
            return "<ninf data handle, closed>"
        what = info.kind if info.dtype is None else info.dtype.name
        state = "no data" if info.error else None if info.done else "pending"
        words = [str(it) for it in (what, info.shape, info.mode, state) if it]
        return f"<ninf data handle: {', '.join(words)}>"


def adopt(
    data: _native.Data, mode: Mode = "persistent", kind: type[DataHandle] = DataHandle
) -> DataHandle:
    """`data` as the class that users see. The default leaves it its own mode."""
    if mode != "persistent":
        data._set_mode(mode)
    return _native.Data.__new__(kind, data)


def _behind(site: Site | None) -> _native.Site | None:
    if site is not None and not isinstance(site, Site):
        raise _no_site(site)
    return None if site is None else site._native


def _no_site(given: object) -> ArgumentError:
    return ArgumentError(f"expected a site from `ninf.site`, but got {given!r}")
