"""Other people's libraries over an executor, on this machine and on a cluster."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import ninf
import numpy as np
import pytest
from waiting import eventually

ROOT = Path(__file__).parents[3]
CLUSTER = "slurm+ssh://login.example.org"


@pytest.fixture(scope="module")
def their_python(tmp_path_factory):
    """An environment with this one's packages, but without Ninf and cloudpickle."""
    folder = tmp_path_factory.mktemp("theirs")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/python*/site-packages")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not path.name.startswith(("ninf", "cloudpickle")):
            (packages / path.name).symlink_to(path)
    python = folder / "bin/python"
    assert subprocess.run([python, "-c", "import ninf"], check=False).returncode == 1
    return python


@pytest.fixture(scope="module")
def thomson(private_cache):
    return ninf.load(ROOT / "examples/optimize/thomson.idl")


@pytest.fixture(
    scope="module", params=["local", pytest.param(CLUSTER, marks=pytest.mark.testbed)]
)
def executor(request, thomson):
    with ninf.site(request.param) as site:
        if request.param == CLUSTER:
            site = site.options(python=request.getfixturevalue("their_python"))
        with ninf.Executor(site, 2) as executor:
            is_in_job = executor.submit(os.getenv, "SLURM_JOB_ID").result() is not None
            assert is_in_job == (request.param == CLUSTER)
            yield executor


def test_differential_evolution_over_fortran(executor, thomson):
    from scipy.optimize import differential_evolution

    def objective(x):
        return thomson.energy(x.reshape(-1, 3))[0]

    def solve(workers):
        options = {
            "rng": 1,
            "updating": "deferred",
            "maxiter": 8,
            "popsize": 5,
            "polish": False,
        }
        best = differential_evolution(
            objective, [(-1, 1)] * 9, workers=workers, **options
        )
        return best.fun, best.nfev, list(best.x)

    found = solve(executor.map)
    assert found == solve(1) and 3**0.5 <= found[0] < 1.8


def test_emcee(executor):
    import emcee

    def sample(pool):
        sampler = emcee.EnsembleSampler(
            8, 2, lambda x, m: -((x - m) ** 2).sum(), args=[3], pool=pool
        )
        start = np.random.default_rng(1).normal(size=(8, 2))
        state = emcee.State(start, random_state=np.random.RandomState(2).get_state())
        sampler.run_mcmc(state, 40)
        return sampler.get_chain()

    chain = sample(executor)
    assert np.array_equal(chain, sample(None)) and abs(chain[-1].mean() - 3) < 1


def test_a_grid_search(executor):
    import joblib
    from sklearn.datasets import load_iris
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVC

    def search(jobs):
        grid = GridSearchCV(
            SVC(), {"C": [0.01, 1, 100], "gamma": [0.1, 10]}, n_jobs=jobs
        )
        return list(
            grid.fit(*load_iris(return_X_y=True)).cv_results_["mean_test_score"]
        )

    before = executor.summary()[0].calls
    with joblib.parallel_config(backend="ninf"):
        scores = search(-1)
    assert executor.summary()[0].calls > before
    assert scores == search(1) and len(set(scores)) > 2


def run(folder, script):
    (folder / "main.py").write_text(script)
    return subprocess.run(
        [sys.executable, "main.py"],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


@pytest.mark.testbed
def test_a_scripts_modules_and_requirements_reach_the_site(their_python, tmp_path):
    with zipfile.ZipFile(tmp_path / "extra-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("extra.py", "VALUE = 40")
        wheel.writestr(
            "extra-1.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: extra\nVersion: 1\n",
        )
        wheel.writestr(
            "extra-1.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        )
        wheel.writestr("extra-1.dist-info/RECORD", "")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/__init__.py").write_text(
        "def value():\n import extra\n return extra.VALUE + 2, '/modules/' in __file__"
    )
    setup = [
        f"export XDG_CACHE_HOME={tmp_path}/cache PIP_NO_INDEX=1 PIP_FIND_LINKS={tmp_path}"
    ]
    site = (
        f'url = "{CLUSTER}"\npython = "{their_python}"\nsetup = {json.dumps(setup)}\n'
    )
    (tmp_path / "ninf.toml").write_text(
        f'[sites.far]\n{site}requirements = ["extra==1"]\n'
    )
    script = "import ninf, model\nprint(ninf.Executor('far', 1).submit(model.value).result())"
    first, second = run(tmp_path, script), run(tmp_path, script)
    assert first.stdout == second.stdout == "(42, True)\n", first.stderr
    assert "installing" in first.stderr and "installing" not in second.stderr


@pytest.mark.testbed
def test_another_version_or_a_missing_package_is_named(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True
    )
    version = "{}.{}".format(*sys.version_info)
    for python, kind, words in [
        (
            os.environ["TESTBED_OLD_PYTHON"],
            ninf.Error,
            f"is 3.9, but the client's is {version}",
        ),
        ("absent", ninf.Error, "cannot be started .absent"),
        (tmp_path / "bin/python", ModuleNotFoundError, "has no module `numpy"),
    ]:
        with (
            ninf.site("ssh://plain") as site,
            ninf.Executor(site.options(python=python), 1) as executor,
            pytest.raises(kind, match=words),
        ):
            executor.submit(np.sum, [1]).result()


def test_a_notebook_shows_output_and_survives_an_interrupt(tmp_path):
    from jupyter_client.manager import start_new_kernel

    manager, kernel = start_new_kernel(cwd=tmp_path)

    def cell(code, until, then=lambda: None):
        """Runs a cell, and calls `then` once it has shown the text `until`."""
        request, shown = kernel.execute(code, stop_on_error=False), ""
        while until not in shown:
            shown += kernel.get_iopub_msg(timeout=60)["content"].get("text", "")
        then()
        # A kernel that starts slowly is asked for its details twice, and answers both.
        while True:
            reply = kernel.get_shell_msg(timeout=60)
            if reply["parent_header"]["msg_id"] == request:
                return reply["content"].get("ename")

    try:
        start = "import ninf, time\nexecutor = ninf.Executor(max_workers=1)\n"
        sleep = "def sleep(k):\n print('asleep', k); time.sleep(600)\nlist(executor.map(sleep, range(9)))"
        assert (
            cell(start + sleep, "[local:1] asleep 0", manager.interrupt_kernel)
            == "KeyboardInterrupt"
        )
        assert (
            cell("print('got', executor.submit(lambda: 6 * 7).result())", "got 42")
            is None
        )
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel()


@pytest.fixture(scope="module")
def serial_waves(tmp_path_factory):
    folder, example, waves = (
        tmp_path_factory.mktemp("serial"),
        ROOT / "examples/spice",
        [],
    )
    for line in (example / "runs.csv").read_text().split()[1:]:
        ohms, microfarads = line.split(",")
        deck = (example / "rectifier.cir").read_text()
        (folder / "deck").write_text(deck.format(ohms=ohms, microfarads=microfarads))
        subprocess.run(
            ["ngspice", "-b", "deck"], cwd=folder, capture_output=True, check=True
        )
        waves.append((folder / "wave.txt").read_bytes())
    assert len(set(waves)) == 200
    return waves


@pytest.mark.parametrize(
    "where", ["local", pytest.param(CLUSTER, marks=pytest.mark.testbed)]
)
def test_the_ngspice_sweep_gives_the_serial_results_after_a_kill(
    where, serial_waves, tmp_path
):
    shutil.copytree(ROOT / "examples/spice", tmp_path, dirs_exist_ok=True)
    sweep, plot = (
        (tmp_path / "README.md").read_text().split("```sh\n")[1].splitlines()[:2]
    )
    options = {
        "cwd": tmp_path,
        "env": {**os.environ, "NINF_SITE": where},
        "shell": True,
    }
    with subprocess.Popen(f"exec {sweep}", **options) as client:
        eventually((tmp_path / "results-files/task-40/.ninf-task").exists)
        client.kill()
    assert not (tmp_path / "results.csv").exists()
    resumed = subprocess.run(
        f"{sweep} && {plot}", check=True, stderr=subprocess.PIPE, text=True, **options
    )
    assert 0 < int(resumed.stderr.partition(" from the journal")[0]) < 200
    waves = [
        (tmp_path / f"results-files/task-{it}/wave.txt").read_bytes()
        for it in range(200)
    ]
    assert waves == serial_waves
    assert (tmp_path / "ripple.png").read_bytes().startswith(b"\x89PNG")
