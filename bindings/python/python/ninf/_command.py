"""The `ninf` command that the package carries."""

import os
import subprocess
from pathlib import Path

from ._errors import Error

# A worker's copy of the package has no tree, and is told where the command is.
COMMAND = Path(
    os.environ.pop("NINF_PYTHON_COMMAND", "")
    or Path(__file__).absolute().parent / "_tree" / "bin" / "ninf"
)


def run(failure: type[Error], *args: str | Path) -> tuple[str, str]:
    """Gives what it printed on both streams, or raises `failure` with its messages."""
    try:
        ran = subprocess.run(
            [COMMAND, *args], stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError as error:
        raise failure(f"cannot run {COMMAND}: {error}; reinstall ninf") from None
    messages = ran.stderr.decode(errors="replace").strip()
    if ran.returncode != 0:
        status = f"`ninf {args[0]}` ended with status {ran.returncode}"
        raise failure(messages.removeprefix("error: ") or status)
    return ran.stdout.decode(errors="surrogateescape"), messages
