"""Keeps a pool's workers from drawing the same random numbers."""

import functools
import random
import sys
from collections.abc import Iterable
from typing import Any

from ._sending import contents


def reseed(values: Iterable[Any]) -> None:
    """Gives each generator among these values a new stream. Every worker has a copy of it."""
    numpy = sys.modules.get("numpy.random")
    for value in values:
        if type(value) is random.Random:
            value.seed()
        elif numpy and type(value) is numpy.RandomState:
            value._bit_generator.state = type(value._bit_generator)().state
        elif numpy and type(value) is numpy.Generator:
            value.bit_generator.state = type(value.bit_generator)().state


def held_by(function: Any) -> list[Any]:
    """What a function has in its closure and its defaults, or a `partial` in its arguments."""
    if isinstance(function, functools.partial):
        return [*function.args, *function.keywords.values(), *held_by(function.func)]
    filled = [
        it
        for cell in getattr(function, "__closure__", None) or ()
        for it in contents(cell)
    ]
    named = getattr(function, "__kwdefaults__", None) or {}
    return [*filled, *(getattr(function, "__defaults__", None) or ()), *named.values()]


def reseed_globals() -> None:
    random.seed()
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()
