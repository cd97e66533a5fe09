"""Keeps a pool's workers from drawing the same random numbers."""

import random
import sys
import types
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


def contents(cell: types.CellType) -> tuple[Any, ...]:
    """A closure's variable, unless it has no value yet."""
    try:
        return (cell.cell_contents,)
    except ValueError:
        return ()


def held_by(function: types.FunctionType) -> list[Any]:
    """What a function has in its closure and its defaults."""
    filled = [it for cell in function.__closure__ or () for it in contents(cell)]
    named = function.__kwdefaults__ or {}
    return [*filled, *(function.__defaults__ or ()), *named.values()]


def reseed_globals() -> None:
    random.seed()
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()
