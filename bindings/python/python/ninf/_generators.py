"""Keeps a pool's workers from drawing the same random numbers."""

import importlib
import random
import sys
from collections.abc import Iterable
from typing import Any


def is_generator(value: Any) -> bool:
    numpy = sys.modules.get("numpy.random")
    kinds = (numpy.RandomState, numpy.Generator) if numpy else ()
    return type(value) is random.Random or type(value) in kinds


def reseed(values: Iterable[Any]) -> None:
    """Gives each generator among these values a new stream. Every worker has a copy of it."""
    for value in filter(is_generator, values):
        if type(value) is random.Random:
            value.seed()
        else:
            value._bit_generator.state = type(value._bit_generator)().state


# Functions such as `random.gauss` and SciPy's `rvs` are bound to these.
_GLOBAL = ("random", "_inst"), ("numpy.random.mtrand", "_rand")


def place_of_global(value: Any) -> tuple[str, str] | None:
    """The module and the name of the generator, if it is one that each process has for itself."""
    return next(
        (it for it in _GLOBAL if getattr(sys.modules.get(it[0]), it[1], None) is value),
        None,
    )


def find_global(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def reseed_globals() -> None:
    random.seed()
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()
