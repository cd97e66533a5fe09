"""Stand-ins for qsub, qstat and qdel, written from the manuals of OpenPBS and Torque.

Usage: pbs.py SPOOL openpbs|torque COMMAND [ARGUMENT...]

They really run the jobs, on one node of 32 CPUs with the queues `workq` and `short`, and enforce
the walltime. They enforce no memory limit, and any time given to `-a` is in the future.
Each job is a folder in SPOOL, in which a task has the files N.run, N.delete and N.end.
"""

import contextlib
import getopt
import itertools
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NoReturn

SPOOL = Path(sys.argv[1])
TORQUE = sys.argv[2] == "torque"
COMMAND = sys.argv[3]
SERVER = "head.testbed"
CPUS = 32
KILL_DELAY = 5
OPTIONS = "a:A:C:hj:l:m:N:o:q:r:S:" + ("nt:" if TORQUE else "J:")
RESOURCES = {"walltime", "mem"} | (
    {"nodes"} if TORQUE else {"select", "place", "ncpus", "nodes"}
)


def fail(words: str, status: int = 1) -> NoReturn:
    print(f"{COMMAND}: {words}", file=sys.stderr)
    sys.exit(status)


@dataclass
class Job:
    number: int
    options: dict[str, str]
    resources: dict[str, str]
    indexes: list[int]
    array: bool

    def file(self, index: int, kind: str) -> Path:
        return SPOOL / str(self.number) / f"{index}.{kind}"

    def name(self, index: int | None = None) -> str:
        brackets = f"[{'' if index is None else index}]" if self.array else ""
        return f"{self.number}{brackets}.{SERVER}"

    def too_big(self) -> bool:
        cpus = re.search(r"(?:ncpus|ppn)=(\d+)", " ".join(self.resources.values()))
        return cpus is not None and int(cpus[1]) > CPUS

    def waiting_state(self) -> str:
        return "H" if "-h" in self.options else "W" if "-a" in self.options else "Q"

    def starts(self) -> bool:
        return self.waiting_state() == "Q" and not self.too_big()

    def ended(self, index: int) -> bool:
        return self.file(index, "end").exists()

    def over(self) -> bool:
        return all(map(self.ended, self.indexes))

    def end(self, index: int, attributes: dict[str, object]) -> None:
        self.file(index, "new").write_text(json.dumps(attributes))
        self.file(index, "new").rename(self.file(index, "end"))


def qsub(arguments: list[str]) -> None:
    given, (path,) = getopt.getopt(arguments, OPTIONS)
    script = Path(path).read_text()
    # Directives end at the first line that is a command.
    head = itertools.takewhile(lambda x: x[:1] in ("#", ""), script.splitlines())
    words = [w for x in head if x.startswith("#PBS") for w in shlex.split(x[4:])]
    pairs, rest = getopt.getopt(words, OPTIONS)
    if rest:
        fail(f"directive error: {' '.join(rest)}")
    options = dict(pairs + given)
    requests = [r for o, value in pairs + given if o == "-l" for r in value.split(",")]
    resources = {r.partition("=")[0]: r.partition("=")[2] for r in requests}
    for unknown in resources.keys() - RESOURCES:
        fail(f"Unknown resource: {unknown}")
    if "select" in resources and resources.keys() & {"ncpus", "nodes", "mem"}:
        fail('"-lresource=" cannot be used with "select" or "place"', 2)
    if options.get("-q", "workq") not in ("workq", "short"):
        fail("Unknown queue", 170)
    span = options.get("-t" if TORQUE else "-J")
    first, last = map(int, (span or "0-0").split("-"))
    if span and not TORQUE and first >= last:
        fail("illegal -J value", 2)
    if span and not TORQUE and options.get("-r") == "n":
        fail("cannot submit non-rerunable Array Job", 2)
    job = Job(0, options, resources, list(range(first, last + 1)), span is not None)
    if TORQUE and job.too_big():
        fail("Job exceeds queue resource limits MSG=cannot locate feasible nodes")
    for job.number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (SPOOL / str(job.number)).mkdir()
            break
    job.file(0, "script").write_text(script)
    job.file(0, "new").write_text(json.dumps(asdict(job)))
    job.file(0, "new").rename(job.file(0, "job"))
    print(job.name(), flush=True)
    for index in job.indexes if job.starts() else []:
        if os.fork() == 0:
            os.setsid()
            for stream in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            run(job, index)
            os._exit(0)


def run(job: Job, index: int) -> None:
    """Does for one task what the node's daemon does."""
    home = str(Path.home())
    environment = {"HOME": home, "PATH": "/usr/bin:/bin", "PBS_JOBID": job.name(index)}
    if job.array:
        environment["PBS_ARRAYID" if TORQUE else "PBS_ARRAY_INDEX"] = str(index)
    if not TORQUE:
        cpus = re.search(r"ncpus=(\d+)", job.resources.get("select", ""))
        environment["OMP_NUM_THREADS"] = cpus[1] if cpus else "1"
    clock = reversed(job.resources.get("walltime", "24:00:00").split(":"))
    limit = sum(int(part) * 60**place for place, part in enumerate(clock))
    status = None
    with job.file(index, "run").open("ab", buffering=0) as output:
        task = subprocess.Popen(
            [job.options.get("-S", "/bin/sh"), job.file(0, "script")],
            cwd=home,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        start = time.monotonic()
        while task.poll() is None and not job.file(index, "delete").exists():
            if (used := int(time.monotonic() - start)) > limit:
                words = f"=>> PBS: job killed: walltime {used} exceeded limit {limit}\n"
                output.write(words.encode())
                status = -11 if TORQUE else -29
                break
            time.sleep(0.05)
        deleted = task.poll() is None and status is None
        for stop in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(task.pid, stop)
                task.wait(KILL_DELAY)
    code = task.wait()
    attributes: dict[str, object] = {
        "exit_status" if TORQUE else "Exit_status": status
        or (256 - code if code < 0 else code)
    }
    if deleted and not TORQUE:
        attributes["substate"] = 91
    if path := job.options.get("-o"):
        if not TORQUE:
            path = path.replace("^array_index^", str(index))
        elif job.array:
            path += f"-{index}"
        with contextlib.suppress(OSError):
            Path(path).write_bytes(job.file(index, "run").read_bytes())
    job.end(index, attributes)


def find(name: str) -> tuple[Job, list[int]] | None:
    match = re.fullmatch(r"(\d+)(\[(\d*)\])?(\..*)?", name)
    if match and (path := SPOOL / match[1] / "0.job").exists():
        job = Job(**json.loads(path.read_text()))
        if job.array == bool(match[2]):
            return job, [int(match[3])] if match[3] else job.indexes
    print(f"{COMMAND}: Unknown Job Id {name}", file=sys.stderr)
    return None


def show(name: str, attributes: dict[str, object]) -> None:
    print(f"Job Id: {name}")
    for key, value in attributes.items():
        print("\n\t".join(re.findall(".{1,78}", f"    {key} = {value}")))
    print()


def describe(job: Job, index: int) -> dict[str, object]:
    if job.ended(index):
        state = "C" if TORQUE else "X" if not job.over() else "F"
        return {"job_state": state, **json.loads(job.file(index, "end").read_text())}
    if job.file(index, "run").exists():
        return {"job_state": "R"}
    return waiting(job) if TORQUE or not job.array else {"job_state": "Q"}


def waiting(job: Job) -> dict[str, object]:
    never = (
        "Can Never Run: Insufficient amount of resource: ncpus (more than the node has)"
    )
    comment = {"comment": never} if job.too_big() else {}
    return {"job_state": job.waiting_state(), **comment}


def qstat(arguments: list[str]) -> None:
    flags, names = getopt.getopt(arguments, "ft" if TORQUE else "ftx", ["version"])
    options = dict(flags)
    if "--version" in options:
        if TORQUE:
            print("Version: 6.1.3", file=sys.stderr)
        else:
            print("pbs_version = 23.06.06")
        return
    if not names:
        for path in SPOOL.glob("*/0.job"):
            if not (job := Job(**json.loads(path.read_text()))).over():
                print(job.name(), job.options.get("-N", "STDIN"))
    status = 0
    for name in names:
        if not (found := find(name)):
            status = 153
            continue
        job, indexes = found
        if job.over() and not TORQUE and "-x" not in options:
            words = (
                "Job has finished, use -x or -H to obtain historical job information"
            )
            print(f"qstat: {name} {words}", file=sys.stderr)
            status = 35
            continue
        if job.array and not TORQUE:
            begun: dict[str, object] = {"job_state": "F" if job.over() else "B"}
            show(job.name(), begun if job.starts() or job.over() else waiting(job))
        for index in indexes if "-t" in options or not job.array else []:
            show(job.name(index), describe(job, index))
    sys.exit(status)


def qdel(names: list[str]) -> None:
    status = 0
    for name in names:
        if not (found := find(name)):
            status = 153
            continue
        job, indexes = found
        if not (left := [index for index in indexes if not job.ended(index)]):
            words = "Request invalid for state of job" if TORQUE else "Job has finished"
            print(f"qdel: {words} {name}", file=sys.stderr)
            status = 35
        for index in left:
            if job.starts():
                job.file(index, "delete").touch()
            else:
                job.end(index, {"exit_status": 271} if TORQUE else {"substate": 91})
    sys.exit(status)


try:
    {"qsub": qsub, "qstat": qstat, "qdel": qdel}[COMMAND](sys.argv[4:])
except getopt.GetoptError as error:
    fail(f"invalid option -- '{error.opt}'", 2)
