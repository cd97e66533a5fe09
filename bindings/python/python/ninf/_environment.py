"""Installs a site's `requirements`. This runs there, on a worker."""

import hashlib
import importlib.util
import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from ._errors import LaunchError
from ._load import cache


def install(requirements: list[str]) -> str:
    """Gives the folder that has these packages for this Python, and makes it the first time."""
    identity = json.dumps(
        [sys.executable, sys.version, sysconfig.get_platform(), requirements]
    )
    folder = cache() / "packages" / hashlib.sha256(identity.encode()).hexdigest()[:24]
    if folder.is_dir():
        return str(folder)
    print(f"ninf: installing the site's requirements in {folder}", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.TemporaryDirectory(prefix=".part-", dir=folder.parent) as name:
        listing, draft = Path(name, "requirements.txt"), Path(name, "packages")
        listing.write_text("\n".join(requirements), encoding="utf-8")
        draft.mkdir()
        _run([*_installer(Path(name)), "--target", draft, "--requirement", listing])
        try:
            draft.rename(folder)
        except OSError:
            # Another client may have been quicker.
            if not folder.is_dir():
                raise
    return str(folder)


def _installer(scratch: Path) -> list[str | Path]:
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable]
    python: str | Path = sys.executable
    if importlib.util.find_spec("pip") is None:
        _run([python, "-m", "venv", scratch / "pip"])
        python = scratch / "pip" / "bin" / "python"
    return [python, "-m", "pip", "install", "--disable-pip-version-check", "--no-input"]


def _run(command: list[str | Path]) -> None:
    ran = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    if ran.returncode != 0:
        said = ran.stdout.decode(errors="replace").strip()[-2000:]
        raise LaunchError(
            f"the site's `requirements` cannot be installed for {sys.executable}, which takes pip "
            f"or uv there. `{' '.join(map(str, command[:4]))}` said:\n{said}"
        )
