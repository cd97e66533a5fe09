"""The peers in Python: python_peer.py NAME WORKLOAD...

Start it only through `run`, which makes the namespace and turns their probes off.
"""

import logging
import os
import socket
import statistics
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

WINDOW = 64
TASKS = 1000
WARM_UP = 200
# These peers' calls are slower than the others', so they get longer.
BUDGET = (3 if {"ray", "dask", "parsl"} & set(sys.argv) else 1) * float(
    os.environ.get("PEERS_SECS", "0.2")
)


def ends(a: Any) -> float:
    return float(a[0] + a[-1])


def slow_pid(_: int) -> int:
    time.sleep(0.05)
    return os.getpid()


def empty() -> None:
    return None


def successor(x: int) -> int:
    return x + 1


def add(x: int, y: int) -> int:
    return x + y


@dataclass
class Flow:
    """Tasks that take the pending results of others."""

    successor: Callable[[Any], Any]
    add: Callable[[Any, Any], Any]
    get: Callable[[Any], int]

    def chain(self, tasks: int) -> None:
        x = 0
        for _ in range(tasks):
            x = self.successor(x)
        assert self.get(x) == tasks

    def fan_in(self, tasks: int) -> None:
        leaves = tasks // 2
        level = deque(map(self.successor, range(leaves)))
        while len(level) > 1:
            level.append(self.add(level.popleft(), level.popleft()))
        assert self.get(self.successor(level[0])) == leaves * (leaves + 1) // 2 + 1


class Worker:
    def empty(self) -> None:
        return None

    def ends(self, a: Any) -> float:
        return ends(a)

    def successor(self, x: int) -> int:
        return x + 1


@dataclass
class Peer:
    """Running workers, each of which has answered a call."""

    empty: Callable[[], None]
    # The ways of sending an array to `ends`. The fastest counts.
    puts: list[Callable[[Any], float]]
    # That many empty calls in flight on two workers.
    batch: Callable[[int], list[None]]
    map_successor: Callable[[range], list[int]]
    flow: Flow | None = None
    executor: Executor | None = None


@contextmanager
def start_ninf(count: int, scratch: str) -> Iterator[Peer]:
    ninf = import_module("ninf")
    peer = ninf.load(os.path.join(os.path.dirname(__file__), "..", "peer.idl"))
    with ninf.site("local") as site:
        handles = site.handles(peer, count)
        assert [handle.empty() for handle in handles] == [None] * count
        pool = cache(lambda: site.pool(peer, count))
        yield Peer(
            lambda: handles[0].empty(),
            [lambda a: handles[0].put(a)],
            lambda n: [
                it.result() for it in [handles[i % 2].empty.submit() for i in range(n)]
            ],
            lambda xs: list(pool().successor.map(xs)),
        )


@contextmanager
def start_executor(make: Callable[..., Executor], count: int, _: str) -> Iterator[Peer]:
    with make(max_workers=count) as executor:
        answered = set[int]()
        while len(answered) < count:
            answered.update(executor.map(slow_pid, range(count)))
        yield Peer(
            lambda: executor.submit(empty).result(),
            [lambda a: executor.submit(ends, a).result()],
            lambda n: [
                it.result() for it in [executor.submit(empty) for _ in range(n)]
            ],
            lambda xs: list(executor.map(successor, xs)),
            executor=executor,
        )


@contextmanager
def start_object(count: int, _: str) -> Iterator[Peer]:
    with import_module("ninf").site("local") as site:
        objects = site.objects(Worker, count)
        yield Peer(
            objects[0].empty,
            [objects[0].ends],
            lambda n: [
                it.result() for it in [objects[i % 2].empty.submit() for i in range(n)]
            ],
            lambda xs: list(site.pool(Worker, count).successor.map(xs)),
        )


@contextmanager
def start_ray(count: int, scratch: str) -> Iterator[Peer]:
    ray = import_module("ray")
    accelerators = import_module("ray._private.accelerators")
    names = accelerators.get_all_accelerator_resource_names()
    # An explicit zero for each kind of accelerator skips its detection.
    ray.init(
        address="local",
        _node_ip_address="127.0.0.1",
        include_dashboard=False,
        num_gpus=0,
        resources={name: 0 for name in names if name != "GPU"},
        object_store_memory=1 << 29,
        log_to_driver=False,
        logging_level="error",
        _temp_dir=os.path.join(scratch, "ray"),
    )
    try:
        remote = ray.remote(num_cpus=0)(Worker)
        actors = [remote.remote() for _ in range(count)]
        assert ray.get([w.empty.remote() for w in actors]) == [None] * count
        yield Peer(
            lambda: ray.get(actors[0].empty.remote()),
            [lambda a: ray.get(actors[0].ends.remote(a))],
            lambda n: ray.get([actors[i % 2].empty.remote() for i in range(n)]),
            lambda xs: ray.get([actors[x % 2].successor.remote(x) for x in xs]),
            Flow(ray.remote(successor).remote, ray.remote(add).remote, ray.get),
        )
    finally:
        ray.shutdown()


@contextmanager
def start_dask(count: int, scratch: str) -> Iterator[Peer]:
    distributed = import_module("distributed")
    warnings.filterwarnings("ignore", "Sending large graph")
    cluster = distributed.LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        memory_limit=0,
        local_directory=scratch,
        silence_logs=logging.CRITICAL,
    )
    with cluster, distributed.Client(cluster) as client:
        where = list(client.nthreads())
        submit = partial(client.submit, pure=False)

        def results(futures: list[Any]) -> list[Any]:
            return [future.result() for future in futures]

        def scattered(a: Any) -> float:
            there = client.scatter(a, direct=True, hash=False, workers=where[:1])
            future = submit(ends, there, workers=where[:1])
            return float(client.gather(future, direct=True))

        actors = results([submit(Worker, actor=True, workers=[w]) for w in where])
        assert results([w.empty() for w in actors]) == [None] * count
        yield Peer(
            lambda: actors[0].empty().result(),
            [lambda a: actors[0].ends(a).result(), scattered],
            lambda n: results([actors[i % 2].empty() for i in range(n)]),
            lambda xs: client.gather(client.map(successor, xs, pure=False)),
            Flow(partial(submit, successor), partial(submit, add), client.gather),
        )


@contextmanager
def start_parsl(count: int, scratch: str) -> Iterator[Peer]:
    """Parsl's fastest executor, used directly, without encryption or logs."""
    parsl = import_module("parsl")
    os.environ["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    provider = import_module("parsl.providers").LocalProvider()
    executor = parsl.HighThroughputExecutor(
        address="127.0.0.1",
        encrypted=False,
        max_workers_per_node=count,
        prefetch_capacity=WINDOW * count,
        poll_period=1,
        provider=provider,
    )
    config = parsl.Config(
        executors=[executor],
        run_dir=os.path.join(scratch, "parsl"),
        strategy="none",
        usage_tracking=0,
        initialize_logging=False,
    )
    with parsl.load(config):
        assert executor.submit(empty, {}).result() is None
        yield Peer(
            lambda: executor.submit(empty, {}).result(),
            [],
            lambda n: [
                it.result() for it in [executor.submit(empty, {}) for _ in range(n)]
            ],
            lambda xs: [
                it.result() for it in [executor.submit(successor, {}, x) for x in xs]
            ],
        )


def hyperqueue_rate(count: int, scratch: str) -> float:
    """Runs of `true` a second, on a cluster that is up already and with no output files."""
    hyperqueue, local = map(import_module, ("hyperqueue", "hyperqueue.cluster"))
    # It is faster with more tasks at once than there are cores.
    worker = local.WorkerConfig(cores=4 * count)
    with local.LocalCluster(worker_config=worker) as cluster:
        client = cluster.client()

        def rate(runs: int) -> float:
            job = hyperqueue.Job(default_workdir=scratch)
            for run in range(runs):
                job.program(["true", str(run)], stdout=None, stderr=None)
            start = time.perf_counter()
            assert client.wait_for_jobs([client.submit(job)])
            return runs / (time.perf_counter() - start)

        rate(WARM_UP)
        return rate(5000)


def median(call: Callable[[], object], expected: object, warm_ups: int = 1) -> float:
    def sample(fewest: int, limit: float) -> list[float]:
        times: list[float] = []
        total = 0.0
        while len(times) < fewest or total < limit:
            start = time.perf_counter()
            result = call()
            times.append(time.perf_counter() - start)
            total += times[-1]
            assert result == expected
        return times

    sample(warm_ups, BUDGET / 4)
    return statistics.median(sample(3, BUDGET))


def measure(peer: Peer, workload: str) -> tuple[float, str]:
    if workload == "empty":
        return median(peer.empty, None) * 1e6, "µs"
    if workload == "pipelined":
        calls = 2 * WINDOW
        return calls / median(partial(peer.batch, calls), [None] * calls), "calls/s"
    if workload in ("tasks", "map"):
        count = TASKS if workload == "tasks" else 200_000
        expected = list(range(1, count + 1))
        seconds = median(partial(peer.map_successor, range(count)), expected)
        return count / seconds, "tasks/s"
    if workload.startswith(("chain_", "fan_in_")):
        shape, tasks = workload.rsplit("_", 1)
        graph = getattr(peer.flow, shape)
        graph(WARM_UP)
        start = time.perf_counter()
        graph(int(tasks))
        return (time.perf_counter() - start) / int(tasks) * 1e6, "µs/task"
    if workload.startswith("memory_") and peer.executor:
        count = int(workload.removeprefix("memory_"))
        assert (
            sum(peer.executor.map(successor, range(count))) == count * (count + 1) // 2
        )
        # The peak in `getrusage` would include that of the process which started this one.
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024, "MiB"
    if workload.startswith("start_"):
        return (time.time() - float(os.environ["PEERS_STARTED"])) * 1e3, "ms"
    length = int(workload.removeprefix("in_").removesuffix("MiB")) << 17
    a = import_module("numpy").arange(1.0, length + 1)
    # Enough warm-ups to touch all of Ray's object store, whose page faults are paid once.
    seconds = min(median(partial(put, a), length + 1, 8) for put in peer.puts)
    return a.nbytes / seconds / 1e9, "GB/s"


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("error: these peers must have no network but loopback; use `run`")
    name, *workloads = sys.argv[1:]
    first = workloads[0]
    count = int(first.removeprefix("start_")) if first.startswith("start_") else 2
    starts: dict[str, Callable[[int, str], AbstractContextManager[Peer]]] = {
        "ninf-py": start_ninf,
        "ninf-executor": lambda *it: start_executor(
            import_module("ninf").Executor, *it
        ),
        "ninf-object": start_object,
        "process-pool": partial(start_executor, ProcessPoolExecutor),
        "ray": start_ray,
        "dask": start_dask,
        "parsl": start_parsl,
    }
    # Ray prints notices on stdout, which is for results only.
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as results:
        os.dup2(2, 1)
        if name == "hyperqueue":
            rate = hyperqueue_rate(count, os.environ["PEERS_SCRATCH"])
            print(name, first, rate, "tasks/s", sep="\t", file=results)
            return
        with starts[name](count, os.environ["PEERS_SCRATCH"]) as peer:
            for workload in workloads:
                value, unit = measure(peer, workload)
                print(name, workload, value, unit, sep="\t", file=results, flush=True)


if __name__ == "__main__":
    main()
