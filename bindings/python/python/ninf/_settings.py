"""The constants of the user's modules that the client has changed, as in `config.GAIN = 5`.

A worker imports a module afresh, so it would otherwise have the values that the source gives.
"""

import ast
import functools
import importlib
import pickle
from collections import Counter
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ._pickling import SIMPLE, Writer

# Each changed value's pickle, by its module and its name.
Settings = dict[tuple[str, str], bytes]

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


def _names_set_in(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.alias):
        yield node.asname or node.name
    if isinstance(node, _SCOPES):
        yield getattr(node, "name", "")
    else:
        for child in ast.iter_child_nodes(node):
            yield from _names_set_in(child)


@functools.lru_cache(1000)
def constants(source: bytes) -> dict[str, Any]:
    """The names to which a module's top level gives a literal, and nothing else."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}
    found, counts = {}, Counter(_names_set_in(tree))
    for node in tree.body:
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            try:
                value = ast.literal_eval(node.value)
            except (ValueError, TypeError):
                continue
            found.update({it.id: value for it in targets if isinstance(it, ast.Name)})
    # A private container is usually a cache, which each worker fills for itself.
    return {
        name: value
        for name, value in found.items()
        if counts[name] == 1 and (not name.startswith("_") or type(value) in SIMPLE)
    }


def changed(module: ModuleType, written: dict[str, Any]) -> dict[tuple[str, str], Any]:
    found, scope = {}, vars(module)
    for name, value in written.items():
        now = scope.get(name, value)
        try:
            is_same = now is value or (type(now) is type(value) and bool(now == value))
        except Exception:  # noqa: BLE001 - a container may hold arrays now
            is_same = False
        if not is_same and (not name.startswith("_") or type(now) in SIMPLE):
            found[module.__name__, name] = now
    return found


def pickled(values: dict[tuple[str, str], Any]) -> Settings:
    settings = {}
    for place, value in values.items():
        try:
            settings[place] = Writer(0).dumps(value)
        except (TypeError, pickle.PicklingError):
            # An open file or a connection is one that a worker must make for itself.
            continue
    return settings


class Applied:
    """The settings that a worker's modules have now."""

    def __init__(self) -> None:
        self.settings: Settings = {}
        self._originals: dict[tuple[str, str], Any] = {}

    def change_to(self, settings: Settings) -> None:
        for place in self.settings.keys() | settings.keys():
            data = settings.get(place)
            if data == self.settings.get(place):
                continue
            try:
                module = importlib.import_module(place[0])
            except ImportError:
                # No task can use this module either.
                continue
            original = self._originals.setdefault(
                place, getattr(module, place[1], None)
            )
            setattr(module, place[1], original if data is None else pickle.loads(data))
            self.settings = {**self.settings, place: data or b""}
        self.settings = settings
