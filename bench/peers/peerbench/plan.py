"""Which peers run which workloads, and how often."""

import os
from dataclasses import dataclass
from fnmatch import fnmatchcase

TARPC_TCP = "tarpc tarpc-mt"
TARPC = f"{TARPC_TCP} tarpc-unix tarpc-unix-mt"
TONIC = "tonic tonic-mt"
SHM = "shm shm-spin"
UNIX = "unix unix-spin"
TCP = "tcp tcp-spin"
TLS = "tls tls-spin"
NETWORK = f"ninf-tcp {TCP} mpi-tcp ninf-tls {TLS}"
PYTHON = "ray dask"
# These come from PyPI too, and have only some of the workloads.
SCHEDULERS = "parsl hyperqueue"
EXECUTORS = "ninf-executor process-pool"
HTTP = "ninf-http umbridge"
CONTENDERS = "ninf unix ninf-tcp tcp"
ARRAYS = f"{SHM} mpi-shm {UNIX} {NETWORK} {TARPC_TCP} tarpc-unix tonic {PYTHON}"

# For each group, its workloads and their peers. Those to be compared run close together.
GROUPS = {
    "calls": {
        "empty": f"ninf-c ninf ninf-py mpi-shm {SHM} {UNIX} {NETWORK} {TARPC} {TONIC} ninf-object {EXECUTORS} {HTTP} {PYTHON} parsl",
        "method": "ninf",
        "callback": "ninf",
    },
    "contention": {"one_core": CONTENDERS, "threads_8": CONTENDERS, "busy": CONTENDERS},
    "arrays": {
        "in_1MiB": f"ninf-c ninf ninf-py {ARRAYS}",
        "in_64MiB": f"ninf-py ninf ninf-object {EXECUTORS} ninf-http {ARRAYS}",
    },
    "pipelined": {
        "pipelined": f"ninf ninf-tcp ninf-tls {TARPC} {TONIC} shm-spin tcp mpi-shm mpi-tcp {PYTHON}"
    },
    "start": {"start_16": f"ninf tarpc tarpc-unix tonic exec mpi-shm {PYTHON}"},
    "scale": {
        "start_1000": "ninf exec",
        "workers_1": "ninf",
        "workers_10": "ninf",
        "workers_1000": "ninf",
    },
    "idle": {"idle": "ninf"},
    "pool": {
        "tasks": f"ninf ninf-py {EXECUTORS} {PYTHON} parsl",
        "map": "ninf ninf-tls ninf-py ninf-map",
        "map_once": "ninf",
    },
    "programs": {
        "true": "ninf-run xargs parallel hyperqueue",
        "memory_100000": "ninf-executor",
        "memory_1000000": "ninf-executor",
    },
    "dataflow": {
        f"{shape}_{tasks}": f"ninf {PYTHON}" if tasks == 10_000 else "ninf"
        for shape in ("chain", "fan_in")
        for tasks in (10_000, 100_000, 1_000_000)
    },
    "prediction": {"other_workers": "ninf", "slow_link": "ninf"},
    "build": {"build": "cargo-ninf cargo-tonic"},
    "delay": {
        "empty": "ninf-tcp tcp ninf-tls",
        "pipelined": "ninf-tcp ninf-tls",
        "map": "ninf-tls",
        "naps": "ninf-tls",
        "start_1": "ninf-tls",
        "start_16": "ninf-tls",
        "in_16MiB": "ninf-tcp tcp ninf-tls",
    },
}
ONLY_WHEN_NAMED = ("dataflow", "prediction", "build", "delay")


@dataclass(frozen=True)
class Job:
    group: str
    workload: str
    peer: str

    @property
    def part(self) -> str:
        """The kind of program that runs it, as `setup` names them."""
        if self.peer in f"{PYTHON} {SCHEDULERS}".split():
            return "python"
        if self.peer in HTTP.split():
            return "http"
        if self.group == "prediction":
            return "cholesky"
        if self.peer == "ninf-c":
            return "c"
        if self.workload == "true" or self.peer == "ninf-map":
            return "command"
        if self.peer in ("ninf-py", "ninf-object", *EXECUTORS.split()):
            return "wheel"
        if self.peer.startswith("mpi-"):
            return "mpi"
        return "build" if self.group == "build" else "rust"

    @property
    def program(self) -> str:
        """The program of a job whose part is `rust`."""
        family = self.peer.split("-")[0]
        return f"{family if family in ('ninf', 'tarpc', 'tonic') else 'bare'}-peer"

    @property
    def needs(self) -> set[str]:
        """What `setup` must provide."""
        has_link = self.group == "delay" or self.workload == "slow_link"
        if self.part == "http":
            return {"command", "python", "wheel"}
        return {
            self.program if self.part == "rust" else self.part,
            *["delay"] * has_link,
            *["wheel"] * (self.part == "command"),
        }

    @property
    def rounds(self) -> int:
        """Slow jobs take part only in the first rounds."""
        rounds = int(os.environ.get("PEERS_ROUNDS", "5"))
        if self.group == "idle" or (self.part, self.group) == ("python", "start"):
            return 1
        if self.workload.startswith("memory_"):
            return 1
        if self.part == "python" or self.group in ("build", "delay"):
            return (rounds + 1) // 3 or 1
        return rounds


def allowed(name: str, variable: str) -> bool:
    patterns = os.environ.get(variable, "").replace(",", " ").split() or ["*"]
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def select(groups: list[str]) -> list[Job]:
    """The jobs of those groups that the environment's filters let through."""
    for group in groups:
        if group not in GROUPS:
            raise SystemExit(f"error: no group `{group}`; try {', '.join(GROUPS)}")
    jobs = [
        Job(group, workload, peer)
        for group, workloads in GROUPS.items()
        if (group in groups if groups else group not in ONLY_WHEN_NAMED)
        for workload, peers in workloads.items()
        for peer in peers.split()
        if allowed(workload, "PEERS_WORKLOADS") and allowed(peer, "PEERS_ONLY")
    ]
    if not jobs:
        raise SystemExit("error: PEERS_ONLY and PEERS_WORKLOADS leave nothing to run")
    return jobs
