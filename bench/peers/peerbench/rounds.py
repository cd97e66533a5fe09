"""Runs the jobs in rounds, and writes each figure down as it comes."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import TextIO

from . import launch, prediction
from .link import slow_link
from .plan import Job

Step = tuple[str, Callable[[], str]]


def steps(jobs: list[Job], env: dict[str, str]) -> Iterator[Step]:
    """One process for each job, but Ray and Dask, which start slowly, do theirs in one."""
    run: dict[str, Callable[[Job], str]] = {
        "rust": partial(launch.rust, env=env),
        "c": launch.c,
        "wheel": launch.wheel,
        "command": launch.command,
        "http": launch.http,
        "cholesky": prediction.run,
        "mpi": launch.mpi,
        "build": launch.build,
        "python": lambda job: launch.python(job.peer, [job.workload]),
    }
    shared: dict[str, list[str]] = {}
    for job in jobs:
        if job.part == "python" and job.group != "start":
            shared.setdefault(job.peer, []).append(job.workload)
        else:
            yield f"{job.peer} {job.workload}", partial(run[job.part], job)
    for peer, workloads in shared.items():
        yield peer, partial(launch.python, peer, workloads)


def run_rounds(jobs: list[Job], table: TextIO, delayed: bool) -> list[str]:
    failures = []
    prefix = "delay_" if delayed else ""
    rounds = max(job.rounds for job in jobs)
    with slow_link() if delayed else nullcontext(dict[str, str]()) as env:
        for number in range(1, rounds + 1):
            start = time.monotonic()
            # Alternating the order cancels a drift in the machine's speed.
            due = [job for job in jobs if number <= job.rounds]
            for name, step in steps(due if number % 2 else due[::-1], env):
                try:
                    for line in step().splitlines():
                        peer, rest = line.split("\t", 1)
                        print(number, peer, prefix + rest, sep="\t", file=table)
                except launch.Failed as error:
                    failures.append(f"{name}, round {number}: {error}")
                    print("FAILED:", failures[-1], file=sys.stderr)
            seconds = time.monotonic() - start
            print(f"round {number} of {rounds}: {seconds:.0f} s", file=sys.stderr)
    return failures


def run(jobs: list[Job], table: TextIO) -> list[str]:
    """Gives the failures."""
    failures = []
    for delayed in False, True:
        if some := [job for job in jobs if (job.group == "delay") == delayed]:
            failures += run_rounds(some, table, delayed)
    return failures
