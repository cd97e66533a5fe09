"""What a Python worker starts from: Ninf's own side, and the user's modules and programs."""

import atexit
import hashlib
import json
import os
import shutil
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import _environment, _native, _pickling, _sending
from ._command import COMMAND
from ._errors import FileError
from ._future import Future
from ._lifetime import close_all
from ._load import LOADED, cache
from ._modules import Modules
from ._options import CallOptions

# A killed client leaves its folder behind, and a later one removes that after so long.
_KEPT_SECONDS = 30 * 24 * 3600
_PACKAGE = Path(__file__).absolute().parent

_lock = threading.Lock()
# The folder of each bundle that this process has written, by the digest of its contents.
_written: dict[bytes, Path] = {}


@dataclass(frozen=True)
class Choice:
    """What `Site.options` has laid over a site's own keys."""

    python: str | None = None
    requirements: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Bundle:
    folder: Path
    modules: Modules
    programs: list[Path]
    has_initializer: bool = False

    def serve_on(self, site: _native.Site, choice: Choice) -> _native.Site:
        """The site, with workers that are Python. It first installs the site's requirements."""
        _, shares_files, python, listed = site.facts()
        usual = (
            [sys.executable]
            if shares_files
            else ["python{}.{}".format(*sys.version_info), "python3"]
        )
        python = choice.python or python
        command = (
            COMMAND,
            ["--serve-python", str(self.folder), *([python] if python else usual)],
        )
        # A site that sees this folder gets no copy, unless a detached run must outlast it.
        files = [self.folder]
        variables = [("NINF_PYTHON_INITIALIZER", "1")] * self.has_initializer
        away = [("NINF_PYTHON_AWAY", "1")] * (not shares_files)
        variables += away
        if requirements := list(
            listed if choice.requirements is None else choice.requirements
        ):
            # Compute nodes often cannot reach an index of packages.
            bare = (site.login_node() or site).served_by(command, (files, []), away)
            variables.append(("NINF_PYTHON_PACKAGES", _install(bare, requirements)))
        return site.served_by(
            command, (files, [] if shares_files else self.programs), variables
        )


def _install(site: _native.Site, requirements: list[str]) -> str:
    [worker] = site.handles(None, None, 1)
    try:
        function = _sending.Functions().prepare(_environment.install)
        message = _sending.message(_sending.CALL, function, (requirements,), None)
        caller = _native.Caller(worker, _sending.SIGNATURE, CallOptions())
        return str(Future(caller._send(message, None)).result())
    finally:
        close_all([worker], quietly=True)


def make(modules: Modules | None = None) -> Bundle:
    """Writes a bundle of the modules as they are now, unless this process has done so before."""
    _pickling.is_expected = True
    modules = modules or Modules()
    loaded = {name: it for name, it in LOADED.items() if os.path.isfile(it)}
    plan = {
        "version": sys.version_info[:2],
        "executable": sys.executable,
        "directory": modules.directory,
        "path": [os.path.abspath(it) for it in sys.path if isinstance(it, str)],
        "folders": list(map(str, modules.folders)),
        "programs": [
            [name, os.fspath(it), it._description] for name, it in loaded.items()
        ],
    }
    text = json.dumps(plan)
    digest = hashlib.sha256(text.encode())
    for name, contents in modules.files.items():
        digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(contents).digest())
    with _lock:
        folder = _written.get(digest.digest())
        if folder is None or not folder.is_dir():
            folder = _written[digest.digest()] = _write(text, modules.files)
    return Bundle(folder, modules, list(dict.fromkeys(map(Path, loaded.values()))))


def _write(plan: str, modules: Mapping[str, bytes]) -> Path:
    import cloudpickle  # type: ignore[import-untyped]

    # It is in the cache, since the nodes of a queue do not see this machine's temporary folder.
    above = cache() / "bundles"
    try:
        above.mkdir(parents=True, exist_ok=True, mode=0o700)
        for old in above.iterdir():
            if (
                os.path.lexists(old)
                and old.lstat().st_mtime < time.time() - _KEPT_SECONDS
            ):
                shutil.rmtree(old, ignore_errors=True)
        folder = Path(tempfile.mkdtemp(dir=above)).resolve()
        (folder / "plan.json").write_text(plan)
        shutil.copyfile(_PACKAGE / "_boot.py", folder / "boot.py")
        (folder / "_native.so").symlink_to(_native.__file__)
        packages = _PACKAGE, Path(cloudpickle.__file__).parent
        own = {
            f"{it.name}/{file.name}": file.read_bytes()
            for it in packages
            for file in sorted(it.glob("*.py"))
        }
        _zip(folder / "ninf.zip", own)
        _zip(folder / "modules.zip", modules)
    except OSError as error:
        raise FileError(
            f"cannot write to {above}: {error}; set XDG_CACHE_HOME to another folder"
        ) from None
    return folder


def _zip(path: Path, files: Mapping[str, bytes]) -> None:
    """The archive has no dates, so that a site is sent the same files only once."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in files.items():
            archive.writestr(
                zipfile.ZipInfo(name.encode(errors="replace").decode()), contents
            )


def _remove_all(owner: int = os.getpid()) -> None:
    """A child of `fork` leaves them to its parent."""
    for folder in _written.values() if os.getpid() == owner else ():
        shutil.rmtree(folder, ignore_errors=True)


# Exit handlers run in reverse, so this is after an executor has waited for its tasks.
atexit.register(_remove_all)
