"""Starts one peer, with the command and the settings that it needs."""

import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from .plan import Job

SOURCE = Path(__file__).resolve().parent.parent
OUT = Path(os.environ["CARGO_TARGET_DIR"])


class Failed(Exception):
    """A peer gave a wrong result, crashed or hung."""


def execute(
    command: list[str], env: dict[str, str], cwd: Path = OUT, limit: float = 180
) -> str:
    with subprocess.Popen(
        command,
        env={**os.environ, **env, "PEERS_STARTED": str(time.time())},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=limit)
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as error:
            os.killpg(process.pid, signal.SIGKILL)
            if isinstance(error, KeyboardInterrupt):
                raise
            raise Failed(f"it did not end in {limit} s") from None
    if process.returncode or not output:
        raise Failed(f"exit status {process.returncode}")
    return output


def rust(job: Job, env: dict[str, str]) -> str:
    return execute([f"{OUT}/release/{job.program}", job.peer, job.workload], env)


def c(job: Job) -> str:
    command = ["./ninf_peer", job.peer, job.workload]
    return execute(command, {"NG_DIR": f"{OUT}/ninf"}, OUT / "c")


def mpi(job: Job) -> str:
    ranks = {"pipelined": 3, "start_16": 17}.get(job.workload, 2)
    transport = {"mpi-shm": "vader", "mpi-tcp": "tcp"}[job.peer]
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", str(ranks)]
    for setting in (
        ("pml", "ob1"),
        ("btl", f"self,{transport}"),
        ("btl_tcp_if_include", "lo"),
        ("oob_tcp_if_include", "lo"),
    ):
        command += ["--mca", *setting]
    command += [f"{OUT}/c/mpi_peer", job.peer, job.workload]
    # hwloc's gl plugin would otherwise try to connect to X displays in every rank.
    return execute(command, {"HWLOC_COMPONENTS": "-gl,-opencl"})


def python(peer: str, workloads: list[str]) -> str:
    # Ray asks cloud metadata services who it runs on even with usage statistics off,
    # unless ~/ray_bootstrap_config.yaml exists: hence the private HOME. The CLUSTER
    # variable, despite its name, keeps Ray on 127.0.0.1 instead of finding an outside address.
    home = Path(os.environ["PEERS_SCRATCH"])
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    env = {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "TQDM_DISABLE": "1",
    }
    program = [f"{OUT}/venv/bin/python", f"{SOURCE}/python_peer.py"]
    return execute([*program, peer, *workloads], env, limit=600)


def wheel(job: Job) -> str:
    program = [f"{OUT}/wheel-venv/bin/python", f"{SOURCE}/python_peer.py"]
    return execute([*program, job.peer, job.workload], {"XDG_CACHE_HOME": str(OUT)})


def ninf() -> str:
    [path] = OUT.glob("wheel-venv/lib/*/site-packages/ninf/_tree/bin/ninf")
    return str(path)


def http(job: Job) -> str:
    program = [f"{OUT}/venv/bin/python", f"{SOURCE}/http_peer.py"]
    server = [ninf(), "serve", f"{OUT}/map/peer", "-n2"] * (job.peer == "ninf-http")
    return execute([*program, job.peer, job.workload, *server], {})


def command(job: Job) -> str:
    """Rows a second, two at a time, from the command's start to its end."""
    count = {"parallel": 300, "ninf-map": 500_000}.get(job.peer, 5000)
    line = {
        "ninf-run": '"$0" run --params in.csv --out out.csv -n 2 -- true {x} 2>log',
        "ninf-map": '"$0" map "$1" successor --params in.csv --out out.csv -n 2 2>log',
        "xargs": "xargs -a in -P 2 -n 1 true",
        "parallel": "parallel -a in -j 2 true",
    }[job.peer]
    with tempfile.TemporaryDirectory(dir=os.environ["PEERS_SCRATCH"]) as folder:
        rows = "".join(f"{it}\n" for it in range(count))
        Path(folder, "in").write_text(rows)
        Path(folder, "in.csv").write_text(f"x\n{rows}")
        start = time.perf_counter()
        execute(
            ["sh", "-c", f"{line} && echo done", ninf(), f"{OUT}/map/peer"],
            {"HOME": folder},
            Path(folder),
        )
        rate = count / (time.perf_counter() - start)
        if job.peer == "ninf-map":
            written = Path(folder, "out.csv").read_text().splitlines()[1:]
            if written != [f"{it},{it + 1}," for it in range(count)]:
                raise Failed("a row is wrong")
        return f"{job.peer}\t{job.workload}\t{rate}\ttasks/s\n"


def build(job: Job) -> str:
    """A cold `cargo build` of one package, from dependencies that are already here."""
    workspace, package = {
        "cargo-ninf": (SOURCE.parent.parent, "matmul"),
        "cargo-tonic": (SOURCE, "tonic-peer"),
    }[job.peer]
    command = ["cargo", "build", "--offline", "--message-format=json", "-qp", package]
    with tempfile.TemporaryDirectory(dir=OUT) as target:
        env = {"CARGO_TARGET_DIR": target, "RUSTC_WRAPPER": ""}
        # Cargo's defaults, which a user has and Ninf's workspace overrides.
        env["CARGO_PROFILE_DEV_DEBUG"] = "true"
        if package == "matmul":
            command += ["--config", "profile.dev.package.ninf-scheduler.opt-level=0"]
        start = time.perf_counter()
        execute(command, env, workspace, limit=1800)
        return f"{job.peer}\tbuild\t{time.perf_counter() - start}\ts\n"
