"""The user's own modules: those beside the script, and in other folders that are not installed."""

import ast
import hashlib
import importlib.machinery
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from . import _settings
from ._errors import ConfigError, ResourceError

_SUFFIXES = (".py", *importlib.machinery.EXTENSION_SUFFIXES)
# The most bytes of the modules that have been imported, and of the others.
_MOST_IMPORTED = 256 << 20
_MOST_OTHERS = 16 << 20
_MOST_FILES = 10_000
# A package's larger files of data are left out.
_LARGEST_DATA = 1 << 20


def _folders() -> list[Path]:
    installed = [
        sysconfig.get_path(it) for it in ("stdlib", "platstdlib", "purelib", "platlib")
    ]
    installed += [*site.getsitepackages(), site.getusersitepackages()]
    roots = [Path(it).resolve() for it in installed]
    folders = dict.fromkeys(
        Path(os.path.abspath(it)) for it in sys.path if isinstance(it, str)
    )
    return [
        it
        for it in folders
        if it.is_dir() and not any(map(it.resolve().is_relative_to, roots))
    ]


def _files(path: Path) -> Iterator[Path]:
    """A module's file, or those of a package."""
    if not path.is_dir():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(
            it for it in folders if it.isidentifier() and it != "__pycache__"
        )
        yield from (Path(folder, it) for it in sorted(names) if not it.startswith("."))


def _has_code(folder: Path) -> bool:
    """Whether it is a package, with or without `__init__.py`."""
    return os.path.isdir(folder) and any(folder.glob("*.py"))


def _is_imported_from(name: str, path: Path) -> bool:
    module = sys.modules.get(name)
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return any(it and os.path.abspath(it) == str(path) for it in places)


class Modules:
    """The files of the user's modules, as they are now."""

    def __init__(self) -> None:
        self.folders, self.directory = _folders(), os.getcwd()
        # Each file's contents, by its folder's position and its path from there.
        self.files: dict[str, bytes] = {}
        # The names in `files` for each top-level module.
        self._tops: dict[str, list[str]] = {}
        self._imports: dict[str, tuple[bytes, set[str]]] = {}
        imported, others = [], []
        for number, folder in enumerate(self.folders):
            for path in sorted(folder.iterdir()) if os.access(folder, os.R_OK) else ():
                name = path.name.partition(".")[0]
                if name in ("ninf", "cloudpickle") or not name.isidentifier():
                    continue
                if _is_imported_from(name, path):
                    imported.append((number, name, path))
                elif path.name.endswith(_SUFFIXES) or _has_code(path):
                    others.append((number, name, path))
        room = _MOST_IMPORTED
        for number, name, path in imported:
            if (size := self._add(number, name, path, room)) is None:
                raise ResourceError(
                    f"with {path}, your modules have over {_MOST_FILES} files or "
                    f"{_MOST_IMPORTED >> 20} MiB, and workers are sent them all; move the data "
                    "out of it, or install it"
                )
            room -= size
        room = _MOST_OTHERS
        # Single files come first, so that one big package does not push them out.
        for number, name, path in sorted(others, key=lambda it: it[2].is_dir()):
            room -= self._add(number, name, path, room) or 0
        self._watched = {
            name: (module, module.__spec__)
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] in self._tops and hasattr(module, "__spec__")
        }
        self._imported = len(sys.modules)
        self._constants: dict[str, tuple[ModuleType, dict[str, Any]]] = {}
        for name, (module, _) in self._watched.items():
            self._note_constants(name, module)
        # What a journal knows each server executable by.
        self.programs: dict[Any, bytes] = {}

    def _sent(self, file: str | None) -> bytes | None:
        """What workers have for a module's file."""
        path = Path(os.path.abspath(file or "/"))
        names = (
            f"{number}/{path.relative_to(folder)}"
            for number, folder in enumerate(self.folders)
            if path.is_relative_to(folder)
        )
        return next((self.files[it] for it in names if it in self.files), None)

    def _note_constants(self, name: str, module: ModuleType) -> None:
        file = getattr(module, "__file__", None) or ""
        source = self._sent(file) if file.endswith(".py") else None
        if source and (constants := _settings.constants(source)):
            self._constants[name] = module, constants

    def settings(self) -> _settings.Found:
        """The settings that have other values here than on a worker."""
        found = self._changed_constants() if self._constants else {}
        _settings.add_libraries(found)
        if (directory := os.getcwd()) != self.directory:
            found[_settings.DIRECTORY] = directory
        return _settings.pickled(found) if found else {}

    def _changed_constants(self) -> dict[_settings.Place, Any]:
        found = {}
        for module, constants in self._constants.copy().values():
            found.update(_settings.changed(module, constants))
        if found:
            tops = {it[0].partition(".")[0] for it in found}
            names = {it[1] for it in found}
            for name, (module, _) in self._watched.copy().items():
                if self._read(name.partition(".")[0])[1] & tops:
                    found.update(_settings.followers(module, names))
        return found

    def is_unused(self, module: str, used: Iterable[str]) -> bool:
        """Whether it is one of the user's modules, and not among those top-level ones."""
        top = module.partition(".")[0]
        return top in self._tops and top not in used

    def _add(self, number: int, name: str, path: Path, room: int) -> int | None:
        found, size = {}, 0
        for count, file in enumerate(_files(path), len(self.files)):
            try:
                own = file.stat().st_size
                if not file.is_file() or (own > _LARGEST_DATA and not _is_code(file)):
                    continue
                size += own
                if size > room or count >= _MOST_FILES:
                    return None
                found[f"{number}/{file.relative_to(self.folders[number])}"] = (
                    file.read_bytes()
                )
            except OSError:
                continue
        self.files.update(found)
        self._tops.setdefault(name, []).extend(found)
        return size

    def refuse_changes(self) -> None:
        """Fails if this process now runs another version of a module than the workers have."""
        if len(sys.modules) != self._imported:
            self._imported = len(sys.modules)
            for name, module in list(sys.modules.items()):
                if name.partition(".")[0] in self._tops and name not in self._watched:
                    self._watched[name] = module, None
        for name, (module, spec) in self._watched.copy().items():
            now = sys.modules.get(name, module)
            if getattr(now, "__spec__", None) is not spec:
                self._refuse_if_changed(name, getattr(now, "__file__", None))
                self._note_constants(name, now)
                self._watched[name] = now, now.__spec__

    def _refuse_if_changed(self, name: str, file: str | None) -> None:
        sent = self._sent(file)
        if (
            file
            and sent is not None
            and os.path.isfile(file)
            and sent != Path(file).read_bytes()
        ):
            raise ConfigError(
                f"the module `{name}` has changed since the workers started, and they "
                "still have the old one; make a new executor or object"
            )

    def digests(self, names: Iterable[str]) -> list[tuple[str, bytes, bool]]:
        """Each module that these names may lead to, with its digest and whether it imports Ninf."""
        pending, seen = (
            {it.partition(".")[0] for it in names} & self._tops.keys(),
            set[str](),
        )
        while pending:
            seen.add(name := pending.pop())
            pending |= (self._read(name)[1] & self._tops.keys()) - seen
        return [
            (it, self._read(it)[0], "ninf" in self._read(it)[1]) for it in sorted(seen)
        ]

    def _read(self, top: str) -> tuple[bytes, set[str]]:
        if top not in self._imports:
            digest, names = hashlib.sha256(), set[str]()
            for file in self._tops[top]:
                digest.update(file.partition("/")[2].encode(errors="replace") + b"\0")
                digest.update(hashlib.sha256(self.files[file]).digest())
                names.update(
                    _imported_by(self.files[file]) if file.endswith(".py") else ()
                )
            self._imports[top] = digest.digest(), {it.partition(".")[0] for it in names}
        return self._imports[top]


def _is_code(file: Path) -> bool:
    return file.name.endswith(_SUFFIXES) or ".so." in file.name


def _imported_by(source: bytes) -> Iterator[str]:
    """All that may name a module, which a string does for `importlib`."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (it.name for it in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or ""
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
