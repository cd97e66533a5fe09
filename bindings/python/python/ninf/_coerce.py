"""Turns Python's objects into arrays and plain values. The runtime converts the numbers."""

import dataclasses
import enum
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def array(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`value` as a native array whose strides are whole elements.

    It has `dtype`, or else holds integers or Python's own numbers, whose values decide.
    """
    given = np.asarray(value)
    if _has_mask(value, given.ndim):
        raise ValueError("its mask would be lost; pass `.filled(...)`")
    is_literal = isinstance(value, (list, tuple, float, complex, int))
    if is_literal and given.size == 0:
        return given.astype(dtype)
    if is_literal and _may_hold_wide_integers(given):
        items = np.asarray(value, dtype=object)
        is_wide = any(
            isinstance(it, (int, np.integer)) and abs(int(it)) > 2**53
            for it in items.flat
        )
        if is_wide and all(
            isinstance(it, (int, float, complex, np.number)) for it in items.flat
        ):
            for it in items.flat:
                if not isinstance(it, int):
                    _check(it, np.asarray(it), dtype, is_weak=True)
            return np.array(np.frompyfunc(_python_number, 1, 1)(items), dtype=object)
    if given.dtype == dtype and not any(it % dtype.itemsize for it in given.strides):
        return given
    _check(value, given, dtype, is_literal and not isinstance(value, np.generic))
    if given.dtype.kind in "fc" and np.can_cast(given.dtype, dtype, "safe"):
        return given.astype(dtype)
    return given.astype(given.dtype.newbyteorder("="))


def _has_mask(value: Any, ndim: int) -> bool:
    """Whether an array has masked elements, or any of the rows in a list has."""
    if isinstance(value, (list, tuple)):
        return ndim > 1 and any(_has_mask(row, ndim - 1) for row in value)
    # Looked up like this because NumPy imports `ma` on first use.
    return isinstance(value, np.ndarray) and bool(
        np.any(getattr(value, "_mask", False))
    )


def _may_hold_wide_integers(given: NDArray[Any]) -> bool:
    """NumPy rounds those that no one integer type holds, or keeps them as objects."""
    kind = given.dtype.kind
    return kind == "O" or (
        kind in "fc" and bool((abs(given.real) >= np.float64(2**53)).any())
    )


def _python_number(item: Any) -> Any:
    return item.item() if isinstance(item, np.generic) else item


def _check(
    value: Any, given: NDArray[Any], dtype: np.dtype[Any], is_weak: bool
) -> None:
    """Refuses floats for a narrower type whatever their values, as NumPy does.

    Those that are weak are Python's own, and take the precision that is asked for.
    """
    if given.dtype.kind not in "biufc":
        raise TypeError(f"expected {dtype}, but got {_describe(value)}")
    if given.dtype.kind in "fc" and not np.can_cast(
        given.dtype, dtype, "same_kind" if is_weak else "safe"
    ):
        raise TypeError(
            f"expected {dtype}, but got {given.dtype}, which would lose information; "
            "convert it yourself if that is meant"
        )


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype}"
    if isinstance(value, (list, tuple)):
        return f"a {type(value).__name__} that holds other things than such numbers"
    return "None" if value is None else f"`{type(value).__name__}`"


def plain(value: Any) -> Any:
    """`value` as the dicts, lists and scalars that a serde parameter is made from."""
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    if dataclasses.is_dataclass(value):
        return {it.name: getattr(value, it.name) for it in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (tuple, set, frozenset, range)):
        return list(value)
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(
        f"`{type(value).__name__}` cannot be sent; use dicts, lists, dataclasses, "
        "numbers and strings"
    )
