"""The wheel by itself: in a new virtual environment, outside the checkout, with no Rust."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

CHECKOUT = Path(__file__).resolve().parents[3]

SOLVE = """
import sys
import ninf
import numpy as np

assert ninf.__file__.startswith(sys.prefix), ninf.__file__
a, b = np.load("a.npy"), np.load("b.npy")
lu, x = a.copy(), b.copy()
with ninf.site(sys.argv[1]) as site:
    pivots, info = site.handle(ninf.load("lapack.idl")).dgesv(a=lu, b=x)
assert info == 0, info
np.save("x.npy", x)
"""


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """Has the wheel that is under test, and only what that depends on."""
    origin = json.loads(distribution("ninf").read_text("direct_url.json") or "{}")
    wheel = Path(unquote(urlsplit(origin.get("url", "")).path))
    assert wheel.suffix == ".whl", (
        "install Ninf from a wheel, as docs/developing.md shows"
    )
    folder = tmp_path_factory.mktemp("new") / "my venv"
    assert CHECKOUT not in folder.parents
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install"]
    # The testbed has no network. `pip wheel` leaves NumPy's wheel beside ours.
    offline = ["--no-index", "--find-links", wheel.parent]
    subprocess.run([*pip, "--no-compile", *offline, wheel], check=True)
    return folder


@pytest.fixture
def run(venv, tmp_path):
    """Runs a shell script as a user of that environment, and gives what it printed."""
    path = f"{venv}/bin:/usr/bin:/bin"
    environment = {"PATH": path, "HOME": str(tmp_path)}
    without_rust = CHECKOUT / "scripts/without-rust.sh"
    shutil.copy(CHECKOUT / "examples/dgesv/lapack.idl", tmp_path)

    def run(script, *arguments):
        command = [without_rust, "sh", "-ec", script, "sh", *arguments]
        options = {"env": environment, "cwd": tmp_path, "text": True}
        return subprocess.check_output(command, timeout=300, **options)

    assert run("command -v cargo || command -v rustc || echo none") == "none\n"
    return run


def agrees_with_numpy(run, folder, site):
    random = np.random.default_rng(1)
    a, b = random.normal(size=(200, 200)), random.normal(size=(200, 3))
    np.save(folder / "a.npy", a)
    np.save(folder / "b.npy", b)
    run('python -c "$1" "$2"', SOLVE, site)
    x = np.load(folder / "x.npy")
    np.testing.assert_allclose(x, np.linalg.solve(a, b), rtol=0, atol=1e-9)


def test_dgesv_agrees_with_numpy_locally(run, tmp_path):
    agrees_with_numpy(run, tmp_path, "local")


@pytest.mark.testbed
def test_dgesv_agrees_with_numpy_on_slurm_through_ssh(run, tmp_path):
    proof = tmp_path / "ran-on"
    setup = [
        f"export SLURM_CONF={os.environ['TESTBED_FAR_SLURM_CONF']}",
        f'echo "$(hostname) ${{SLURM_JOB_ID:+in a job}}" >>{proof}',
    ]
    (tmp_path / "ninf.toml").write_text(
        f'[sites.cluster]\nurl = "slurm+ssh://plain"\nsetup = {json.dumps(setup)}\n'
    )
    agrees_with_numpy(run, tmp_path, "cluster")
    assert "inner in a job" in proof.read_text().splitlines()


def test_the_command_builds_and_calls(run):
    printed = run("""
        ninf build lapack.idl -o bin >&2
        ninf call bin/lapack dgesv a='[[2, 2], [0, 4]]' b='[[8], [4]]'
    """)
    assert json.loads(printed)["b"] == [[3], [1]]


def test_the_tree_serves_c_and_ninf_g(run, venv, tmp_path):
    [tree] = venv.glob("lib/python*/site-packages/ninf/_tree")
    (tmp_path / "client.c").write_text(
        "#include <grpc.h>\n#include <stdio.h>\n"
        "int main(void) { return puts(grpc_error_string(GRPC_NO_ERROR)) < 0; }\n"
    )
    static = run('"$1/bin/ng_cc" -o static client.c >&2; ./static', tree)
    shared = run(
        'cc -o shared client.c -I"$1/include" -L"$1/lib" -lninf\n'
        'LD_LIBRARY_PATH="$1/lib" ./shared',
        tree,
    )
    assert static == shared != "\n"
    server = tree / "bin/ng_invoke_server.Local"
    assert run('printf "EXIT\\r\\n" | "$1"', server) == "S\n"
