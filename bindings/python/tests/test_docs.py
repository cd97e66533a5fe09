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


PAGES = [it for it in sorted(ROOT.glob("docs/*.md")) if blocks(it)]


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_a_pages_code_runs(page, tmp_path):
    shutil.copytree(ROOT / "examples/matmul", tmp_path, dirs_exist_ok=True)
    run(tmp_path, "-m", "ninf", "new", ".", "--lang", "c")
    files = r"^```c (\w+\.idl)\n(.*?)^```"
    for name, text in re.findall(files, page.read_text(), re.MULTILINE | re.DOTALL):
        (tmp_path / name).write_text(text)
    run(tmp_path, "-c", "\n".join(blocks(page)))


def test_the_manual_has_python():
    assert {"python.md", "pools.md"} <= {it.name for it in PAGES}


def test_scipy_finds_the_icosahedron_and_plots_it(tmp_path):
    assert b"energy 49.165253 " in run(tmp_path, ROOT / "examples/optimize/optimize.py")
    assert (tmp_path / "thomson.png").read_bytes().startswith(b"\x89PNG")
