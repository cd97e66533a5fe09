"""`ninf.load`, and its cache of built IDL files."""

import hashlib
import json
import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _native
from ._command import COMMAND, run
from ._errors import ArgumentError, BuildError, FileError
from ._program import Program

# Of `manifest.json`. A build with another is simply made again.
_FORMAT = 1
# Outdated builds stay this long, since a running client may still start workers from one.
_KEPT_SECONDS = 30 * 24 * 3600

# What this process has loaded, by its paths and options. Python workers are sent these.
LOADED: dict[tuple[str, ...], Program] = {}


class _Brought:
    """On a Python worker, what its client had loaded. The site may have no sources or compiler."""

    def __init__(self) -> None:
        self.programs: dict[tuple[str, ...], Callable[[], Program]] = {}
        self.locate: Callable[[Path], Path] = Path.absolute
        self.advice = ""

    def find(
        self, name: Callable[[Callable[[Path], Path]], tuple[str, ...]]
    ) -> Program | None:
        found = self.programs.get(name(self.locate)) if self.programs else None
        return found() if found else None


BROUGHT = _Brought()


def load(
    path: str | os.PathLike[str],
    *,
    include: Sequence[str | os.PathLike[str]] = (),
    define: Mapping[str, object] | None = None,
    dialect: str = "ninf-g",
    build: bool = True,
) -> Program:
    """Builds an `.idl` file with its sources, or reads any server executable.

    With `agent://NAME`, it gives the routines of that agent, for use on that site.

    A build is cached for as long as a new one would be the same. `include`, `define`
    and `dialect` are the `-I`, `-D` and `--dialect` of `ninf build`. With `build=False`
    the file is only read, for sites that have `build = "site"`.
    """
    if isinstance(path, str) and path.startswith("agent://"):
        agent = _native.Site(COMMAND, path, None)
        try:
            return Program(Path(path), agent.describe())
        finally:
            agent.close()
    if isinstance(include, (str, os.PathLike)):
        raise ArgumentError("`include` must be a list of folders")
    definitions = [_definition(*it) for it in (define or {}).items()]
    if not build and (include or define or dialect != "ninf-g"):
        raise ArgumentError("with `build=False`, a file takes no other options")
    file, *folders = (Path(it).expanduser() for it in (path, *include))

    def name(locate: Callable[[Path], Path]) -> tuple[str, ...]:
        paths = (os.path.normpath(locate(it)) for it in (file, *folders))
        return (*paths, dialect, *definitions)

    if brought := BROUGHT.find(name):
        return brought
    options = [f"--dialect={dialect}", *(f"-I{it.absolute()}" for it in folders)]
    program = _load(file.absolute(), options + definitions, build)
    if build:
        LOADED[name(Path.absolute)] = program
    return program


def _load(file: Path, options: list[str], build: bool) -> Program:
    try:
        with file.open("rb") as opened:
            is_executable = opened.read(4).startswith((b"\x7fELF", b"#!"))
    except OSError as error:
        raise FileError(
            f"cannot read {file}: {error.strerror}{BROUGHT.advice}"
        ) from None
    if is_executable or not build:
        return Program(file, _describe(file))
    key = hashlib.sha256(json.dumps([str(COMMAND), str(file), options]).encode())
    builds = cache() / "built" / key.hexdigest()[:24]
    try:
        program, said = _cached(builds) or _build(file, options, builds)
    except OSError as error:
        raise FileError(
            f"cannot keep a build in {builds}: {error}; set XDG_CACHE_HOME to another folder"
        ) from None
    # Each time, since a warning may mean wrong results.
    if said:
        warnings.warn(f"building {file.name}:\n{said}", stacklevel=3)
    return program


def _definition(name: str, value: object) -> str:
    if value is None:
        return f"-D{name}"
    # To the preprocessor, `True` is an unknown name and so 0.
    return f"-D{name}={int(value) if isinstance(value, bool) else value}"


def cache() -> Path:
    named = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (named if named.is_absolute() else Path.home() / ".cache") / "ninf"


def _describe(executable: Path) -> str:
    return run(FileError, "describe", "--json", executable)[0]


def _state(name: str) -> Any:
    """What tells whether an input has changed. It is a variable, or a file that may be absent."""
    if not name.startswith("/"):
        return os.environ.get(name)
    try:
        status = os.stat(name)
        if status.st_size > 1 << 20 or not os.path.isfile(name):
            return [status.st_size, status.st_mtime_ns, os.path.realpath(name)]
        return hashlib.sha256(Path(name).read_bytes()).hexdigest()
    except OSError:
        return None


def _cached(builds: Path) -> tuple[Program, str] | None:
    for path in builds.glob("*/manifest.json"):
        try:
            manifest = json.loads(path.read_bytes())
            if manifest["format"] != _FORMAT:
                continue
            executable, inputs = (
                path.parent / "bin" / manifest["name"],
                manifest["inputs"],
            )
            if executable.is_file() and all(_state(it) == inputs[it] for it in inputs):
                path.parent.touch()
                return Program(executable, manifest["description"]), manifest["said"]
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return None


def _build(file: Path, options: list[str], builds: Path) -> tuple[Program, str]:
    builds.mkdir(parents=True, exist_ok=True)
    # Its own folder, so that builds at the same time do not meet.
    folder = Path(tempfile.mkdtemp(prefix="build-", dir=builds))
    try:
        started, listing = folder.stat().st_mtime, folder / "inputs"
        places = [f"--output={folder}/bin", f"--inputs-into={listing}"]
        _, said = run(BuildError, "build", *options, *places, file)
        [executable] = (folder / "bin").iterdir()
        names = [str(COMMAND), *map(os.fsdecode, listing.read_bytes().split(b"\0"))]
        manifest = {
            "format": _FORMAT,
            "name": executable.name,
            "inputs": {name: _state(name) for name in names},
            "description": (description := _describe(executable)),
            "said": said,
        }
        listing.write_text(json.dumps(manifest))
        # A file that was saved meanwhile may not be what was compiled.
        if not any(started < _modified(name) <= time.time() for name in names):
            listing.rename(folder / "manifest.json")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    for old in builds.iterdir():
        if _modified(str(old)) < started - _KEPT_SECONDS:
            shutil.rmtree(old, ignore_errors=True)
    return Program(executable, description), said


def _modified(name: str) -> float:
    try:
        return os.stat(name).st_mtime if name.startswith("/") else 0.0
    except OSError:
        return 0.0
