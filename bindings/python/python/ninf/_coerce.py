"""Conversions for values that cannot be sent as they are. None of them loses anything."""

import dataclasses
import enum
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def array(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`value` as an array of `dtype`, whose strides are whole elements."""
    # Looked up like this because NumPy imports `ma` on first use.
    if isinstance(value, np.ndarray) and np.any(getattr(value, "_mask", False)):
        raise ValueError("its mask would be lost; pass `.filled(...)`")
    given = np.asarray(value)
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
            each = [_number(it, dtype) for it in items.flat]
            return np.array(each, dtype).reshape(items.shape)
    if given.dtype == dtype and not any(it % dtype.itemsize for it in given.strides):
        return given
    return _convert(
        value, given, dtype, is_literal and not isinstance(value, np.generic)
    )


def _may_hold_wide_integers(given: NDArray[Any]) -> bool:
    """NumPy rounds those that no one integer type holds, or keeps them as objects."""
    kind = given.dtype.kind
    return kind == "O" or (
        kind in "fc" and bool((abs(given.real) >= np.float64(2**53)).any())
    )


def _number(item: Any, dtype: np.dtype[Any]) -> Any:
    given = np.asarray(item)
    if given.dtype.kind != "O":
        return _convert(item, given, dtype, is_weak=True)
    if dtype.kind in "fc":
        with np.errstate(all="ignore"):
            rounded = dtype.type(float(item))
        if np.isfinite(rounded) and int(rounded.real) == item:
            return rounded
    raise ValueError(f"{dtype} cannot hold {item} exactly")


def _convert(
    value: Any, given: NDArray[Any], dtype: np.dtype[Any], is_weak: bool
) -> NDArray[Any]:
    if given.dtype.kind not in "biufc":
        raise TypeError(f"expected {dtype}, but got {_describe(value)}")
    with np.errstate(all="ignore"):
        if given.dtype.kind in "biu":
            return _from_integers(given, dtype)
        if np.can_cast(given.dtype, dtype, "safe"):
            return given.astype(dtype)
        # As in NumPy, Python's own floats take the precision that is asked for.
        if is_weak and np.can_cast(given.dtype, dtype, "same_kind"):
            rounded = given.astype(dtype)
            if np.array_equal(np.isfinite(rounded), np.isfinite(given)):
                return rounded
            raise ValueError(f"a value is too large for {dtype}")
    raise TypeError(
        f"expected {dtype}, but got {given.dtype}, which would lose information; "
        "convert it yourself if that is meant"
    )


def _from_integers(given: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    converted = given.astype(dtype)
    # The signs show a wrap between signed and unsigned, which the way back would undo.
    back = converted.real.astype(given.dtype)
    changed = (back != given) | ((converted.real < 0) != (given < 0))
    if changed.any():
        raise ValueError(f"{dtype} cannot hold {given[changed].flat[0]} exactly")
    return converted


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
