"""Lets a Python worker import its client's modules, as they were when its pool started."""

import functools
import os
import site
import sys
import zipfile
from importlib import machinery
from pathlib import Path
from typing import Any, NoReturn

from ._load import BROUGHT
from ._nested import brought_program


def prepare(bundle: str, plan: dict[str, Any]) -> list[str]:
    """Sets `sys.path` up, and gives the folders in it that have the user's modules."""
    archive = zipfile.ZipFile(Path(bundle, "modules.zip"))
    originals: list[str] = plan["folders"]
    is_away = os.environ.pop("NINF_PYTHON_AWAY", None) is not None
    own, *others = sys.path
    if is_away:
        copies = Path(os.environ["NINF_SCRATCH"], "modules")
        copies.parent.mkdir(exist_ok=True, mode=0o700)
        archive.extractall(copies)
        folders = [str(copies / str(number)) for number in range(len(originals))]
    else:
        folders = originals
        _import_from(archive, folders)
    is_same = not is_away and sys.executable == plan["executable"]
    sys.path[:] = [own, *(plan["path"] if is_same else folders + others)]
    if packages := os.environ.pop("NINF_PYTHON_PACKAGES", None):
        first = next(
            (at for at, it in enumerate(sys.path) if it.endswith("-packages")),
            len(sys.path),
        )
        sys.path.insert(first, packages)
        site.addsitedir(packages)

    def on_client(path: Path) -> Path:
        for folder, original in zip(folders, originals):
            if is_away and path.is_relative_to(folder):
                return Path(original, path.relative_to(folder))
        return Path(plan["directory"], path) if is_away else path.absolute()

    BROUGHT.locate = on_client
    BROUGHT.advice = (
        is_away * "; a worker has only what the client loaded before its first task"
    )
    for name, path, description in plan["programs"]:
        BROUGHT.programs[tuple(name)] = functools.partial(
            brought_program, path, description
        )
    return folders


def _import_from(archive: zipfile.ZipFile, folders: list[str]) -> None:
    """Modules keep their own paths, so that they find their data, but their code is the archive's."""
    sources = {}
    for name in archive.namelist():
        number, _, path = name.partition("/")
        if path.endswith(".py"):
            sources[os.path.join(folders[int(number)], path)] = name
    parents = {os.path.dirname(it) for it in sources}

    class Loader(machinery.SourceFileLoader):
        def get_data(self, path: str) -> bytes:
            return (
                archive.read(sources[path])
                if path in sources
                else super().get_data(path)
            )

        # A compiled file may be of a later version.
        def path_stats(self, path: str) -> NoReturn:
            raise OSError

    def finder(folder: str) -> machinery.FileFinder:
        if folder not in parents:
            raise ImportError
        return machinery.FileFinder(
            folder,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (Loader, machinery.SOURCE_SUFFIXES),
        )

    sys.path_hooks.insert(0, finder)
    sys.path_importer_cache.clear()
