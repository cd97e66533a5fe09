"""What the client has changed in its modules, as in `config.GAIN = 5` or `mpmath.mp.dps = 40`.

A worker imports a module afresh, so it would otherwise have the values that the source gives.
"""

import ast
import copy
import functools
import importlib
import os
import pickle
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from . import _generators
from ._pickling import SIMPLE, Writer

# A module's name, and a name in it.
Place = tuple[str, str]
# A client has each changed value with its pickle, and a worker only the pickle.
Found = dict[Place, tuple[Any, bytes]]
Settings = dict[Place, bytes]

_CONTAINERS = (dict, list, set)

DIRECTORY = "os", "directory"


def _set_decimal(module: Any, value: tuple[int, str]) -> None:
    context = module.getcontext()
    context.prec, context.rounding = value


# The settings that change a library's numbers: how to read each, how to write it, and its default.
_LIBRARIES: dict[
    tuple[str, str], tuple[Callable[[Any], Any], Callable[[Any, Any], object], Any]
] = {
    ("decimal", "context"): (
        lambda it: (it.getcontext().prec, it.getcontext().rounding),
        _set_decimal,
        (28, "ROUND_HALF_EVEN"),
    ),
    ("mpmath", "precision"): (
        lambda it: it.mp.prec,
        lambda it, value: setattr(it.mp, "prec", value),
        53,
    ),
    ("numpy", "errors"): (
        lambda it: it.geterr(),
        lambda it, value: it.seterr(**value),
        {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"},
    ),
}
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


def _literals(scope: ast.Module | ast.ClassDef) -> Iterator[tuple[str, Any]]:
    counts = Counter(name for node in scope.body for name in _names_set_in(node))
    for node in scope.body:
        if isinstance(node, ast.ClassDef) and counts[node.name] == 1:
            yield from ((f"{node.name}.{name}", it) for name, it in _literals(node))
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            try:
                value = ast.literal_eval(node.value)
            except (ValueError, TypeError):
                continue
            yield from (
                (it.id, value)
                for it in targets
                if isinstance(it, ast.Name) and counts[it.id] == 1
            )


def _may_be_setting(name: str, value: Any) -> bool:
    """A private container is usually a cache, and a class may turn a literal into a member."""
    return type(value) in SIMPLE or not (name.startswith("_") or "." in name)


@functools.lru_cache(1000)
def constants(source: bytes) -> dict[str, Any]:
    """The names to which a module or one of its classes gives a literal, and nothing else."""
    try:
        found = _literals(ast.parse(source))
    except (SyntaxError, ValueError):
        return {}
    return {name: value for name, value in found if _may_be_setting(name, value)}


def _owner(module: ModuleType, name: str) -> tuple[Any, str]:
    *classes, last = name.split(".")
    owner: Any = module
    for inner in classes:
        owner = getattr(owner, inner, None)
    return owner, last


def changed(module: ModuleType, written: dict[str, Any]) -> dict[Place, Any]:
    found, scope = {}, vars(module)
    for name, value in written.items():
        now = (
            getattr(*_owner(module, name), value)
            if "." in name
            else scope.get(name, value)
        )
        try:
            is_same = now is value or (type(now) is type(value) and bool(now == value))
        except Exception:  # noqa: BLE001 - a container may hold arrays now
            is_same = False
        if not is_same and _may_be_setting(name, now):
            found[module.__name__, name] = now
    return found


def followers(module: ModuleType, names: set[str]) -> dict[Place, Any]:
    """What a module may have taken or computed from changed constants, as it was imported."""
    return {
        (module.__name__, name): value
        for name, value in list(vars(module).items())
        if type(value) in (bool, int, float, complex)
        or (name in names and not callable(value) and not isinstance(value, ModuleType))
    }


def add_libraries(found: dict[Place, Any]) -> None:
    for place, (read, _, default) in _LIBRARIES.items():
        if (module := sys.modules.get(place[0])) and (now := read(module)) != default:
            found[place] = now


def pickled(values: dict[Place, Any]) -> Found:
    """Leaves out what cannot be sent, such as an open file, which a worker must make for itself."""
    found = {}
    for place, value in values.items():
        writer = Writer(0)
        try:
            # The list is filled while the value is pickled, and so before it is itself.
            found[place] = value, writer.dumps((value, writer.generators))
        except Exception as error:  # noqa: BLE001 - pickling may raise anything
            if isinstance(value, _CONTAINERS):
                warnings.warn(
                    f"workers do not get your change of {'.'.join(place)}: {error}",
                    stacklevel=1,
                )
    return found


class Applied:
    """The settings that a worker has now. It follows the client's directory if it began there."""

    def __init__(self, directory: str) -> None:
        self.settings: Settings = {}
        self._directory = directory if os.getcwd() == directory else None
        self._originals: dict[Place, Any] = {}

    def change_to(self, settings: Settings, is_pooled: bool) -> None:
        for place in {**self.settings, **settings}:
            if (data := settings.get(place)) != self.settings.get(place):
                self._change(place, data, is_pooled)
                self.settings = {**self.settings, place: data or b""}
        self.settings = settings

    def _change(self, place: Place, data: bytes | None, is_pooled: bool) -> None:
        try:
            module = importlib.import_module(place[0])
        except ImportError:
            # No task can use this module either.
            return
        owner, name = _owner(module, place[1])
        now = (
            _LIBRARIES[place][0](module)
            if place in _LIBRARIES
            else getattr(owner, name, None)
        )
        value = self._originals.setdefault(
            place, copy.copy(now) if type(now) in _CONTAINERS else now
        )
        if data:
            value, generators = pickle.loads(data)
            _generators.reseed(generators if is_pooled else ())
        if place == DIRECTORY:
            if self._directory:
                os.chdir(value or self._directory)
        elif place in _LIBRARIES:
            _LIBRARIES[place][1](module, value)
        elif type(now) in _CONTAINERS and type(value) is type(now):
            # Other modules may have imported this very object.
            _refill(now, value)
        else:
            setattr(owner, name, value)


def _refill(container: Any, items: Any) -> None:
    container.clear()
    (container.extend if type(container) is list else container.update)(items)
