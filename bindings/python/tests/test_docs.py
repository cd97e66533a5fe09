"""The Python in the manual and the examples."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def blocks(page):
    return re.findall(
        r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )


def run(folder, *args):
    command = [sys.executable, *args]
    return subprocess.run(
        command, cwd=folder, check=True, timeout=120, stdout=subprocess.PIPE
    ).stdout


@pytest.mark.parametrize("page", ["docs/python.md", "docs/python-functions.md"])
def test_a_pages_code_runs(page, tmp_path):
    code = blocks(ROOT / page)
    assert code
    shutil.copytree(ROOT / "examples/matmul", tmp_path, dirs_exist_ok=True)
    run(tmp_path, "-c", "\n".join(code))


def test_scipy_finds_the_icosahedron_and_plots_it(tmp_path):
    assert b"energy 49.165253 " in run(tmp_path, ROOT / "examples/optimize/optimize.py")
    assert (tmp_path / "thomson.png").read_bytes().startswith(b"\x89PNG")
