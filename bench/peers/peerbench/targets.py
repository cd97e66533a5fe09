"""The comparisons that Ninf is held to."""

from collections.abc import Iterator
from dataclasses import dataclass

from .plan import SHM, TARPC, TARPC_TCP, TCP, TLS


@dataclass(frozen=True)
class Faster:
    """Ninf's speed over the other's must be at least this."""

    bound: float


@dataclass(frozen=True)
class Within:
    """Ninf's cost over the other's must be at most this."""

    bound: float


@dataclass(frozen=True)
class Near:
    """Ninf's figure over the other's must differ from 1 by at most this."""

    bound: float


@dataclass(frozen=True)
class AtMost:
    """Ninf's own figure must be at most this."""

    bound: float


@dataclass(frozen=True)
class Target:
    work: str
    peer: str
    measure: str
    goal: Faster | Within | Near | AtMost
    # The other side's name, its variants, and its measure if that is another.
    beside: str = ""
    variants: str = ""
    their_measure: str = ""


def calls() -> Iterator[Target]:
    kinds = {"empty": "empty call", "method": "method call", "callback": "callback"}
    for measure, work in kinds.items():
        ours = f"{work}, same host", "ninf", measure
        yield Target(*ours, Faster(15), "tarpc", TARPC, "empty")
        if measure == "empty":
            yield Target(*ours, Within(2.5), "Open MPI", "mpi-shm")
        else:
            yield Target(*ours, Within(1.15), "an empty call", "ninf", "empty")
    ours = "empty call over TCP", "ninf-tcp", "empty"
    yield Target(*ours, Within(1), "Open MPI over TCP", "mpi-tcp")
    ours = "empty call over TLS", "ninf-tls", "empty"
    yield Target(*ours, Within(1), "tarpc in clear", TARPC_TCP)
    for measure, work in (
        ("one_core", "both sides on one core"),
        ("threads_8", "8 threads with a worker each"),
        ("busy", "a compute thread on every core"),
    ):
        yield Target(work, "ninf", measure, Within(1.3), "blocking Unix socket", "unix")
        ours = f"{work}, over TCP", "ninf-tcp", measure
        yield Target(*ours, Within(1.3), "blocking TCP", "tcp")


def arrays() -> Iterator[Target]:
    for size in 1, 64:
        work, measure = f"{size} MiB in", f"in_{size}MiB"
        ours = f"{work}, same host", "ninf", measure
        yield Target(*ours, Faster(1), "Open MPI", "mpi-shm")
        yield Target(*ours, Faster(1), "Ray", "ray")
        yield Target(*ours, Faster(0.8), "bare shared memory", SHM)
        ours = f"{work} over TCP", "ninf-tcp", measure
        yield Target(*ours, Faster(0.9), "bare TCP", TCP)
        ours = f"{work} over TLS", "ninf-tls", measure
        yield Target(*ours, Faster(0.9), "bare rustls", TLS)
    yield Target(*ours, Faster(3), "tarpc in clear", TARPC_TCP)


def many() -> Iterator[Target]:
    ours = "pipelined calls on two workers", "ninf", "pipelined"
    yield Target(*ours, Faster(8), "tarpc", TARPC)
    for peer, path in ("ninf-tcp", "TCP"), ("ninf-tls", "TLS"):
        ours = f"pipelined calls over {path}", peer, "pipelined"
        yield Target(*ours, Faster(3), "tarpc in clear", TARPC_TCP)
    ours = "trivial tasks in maps of 1,000", "ninf", "tasks"
    yield Target(*ours, Faster(100), "Ray's actors", "ray")
    yield Target(*ours, Faster(100), "Dask's futures", "dask")
    yield Target(*ours, Faster(100), "Parsl's executor", "parsl")
    for measure, kind in ("map", "repeatable"), ("map_once", "not repeatable"):
        ours = f"trivial tasks in one map, {kind}", "ninf", measure
        yield Target(*ours, Faster(8), "tarpc's pipelined calls", TARPC, "pipelined")
    for peer, way, bound in (
        ("ninf-py", "from Python", 0.3),
        ("ninf-map", "from `ninf map`", 0.3),
        ("ninf-tls", "over TLS", 0.5),
    ):
        yield Target(
            f"that map {way}", peer, "map", Faster(bound), "locally from Rust", "ninf"
        )
    ours = "16 workers, from exec to first results", "ninf", "start_16"
    yield Target(*ours, Within(1.2), "tarpc", TARPC)
    ours = "1,000 workers, from exec to first results", "ninf", "start_1000"
    yield Target(*ours, Within(2), "1,000 empty processes", "exec")
    for measure, work in ("call", "a call"), ("wait_any", "`wait_any`"):
        ours = f"{work} with 1,000 workers", "ninf", f"{measure}_1000"
        yield Target(*ours, Within(1.5), "with 10", "ninf", f"{measure}_10")


def dataflow() -> Iterator[Target]:
    for shape, name in ("chain", "chain"), ("fan_in", "fan-in"):
        ours = f"a {name} of 10,000 tasks", "ninf", f"{shape}_10000"
        yield Target(*ours, Faster(20), "Ray's tasks", "ray")
        yield Target(*ours, Faster(20), "Dask's futures", "dask")
        for tasks in 100_000, 1_000_000:
            ours = f"a {name} of {tasks:,} tasks", "ninf", f"{shape}_{tasks}"
            yield Target(*ours, Within(1.2), "of 10,000", "ninf", f"{shape}_10000")
    for case, work in (
        ("local_2", "2 workers, from a trace of 1"),
        ("local_1", "1 worker, from a trace of 2"),
        ("link_1", "1 worker across the link"),
        ("link_2", "2 workers across the link"),
    ):
        ours = f"predicted Cholesky on {work}", "ninf", f"predicted_{case}"
        yield Target(*ours, Near(0.2), "measured", "ninf", f"measured_{case}")


def costs() -> Iterator[Target]:
    yield Target("an idle worker's memory", "ninf", "idle_fresh", AtMost(5))
    yield Target("its memory after big calls", "ninf", "idle_used", AtMost(5))
    # A heartbeat each way every 5 s, at up to 0.5 ms of processor time each.
    yield Target("its processor time", "ninf", "idle_cpu", AtMost(200))
    ours = "client's threads with 1,000 handles", "ninf", "client_threads_1000"
    yield Target(*ours, Within(1), "with 1", "ninf", "client_threads_1")
    for measure, work in ("empty", "empty call"), ("in_1MiB", "1 MiB in"):
        ours = f"{work} from C", "ninf-c", measure
        yield Target(*ours, Within(1.15), "the Rust stub", "ninf")
    ours = "cold `cargo build` of matmul", "cargo-ninf", "build"
    yield Target(*ours, Within(1), "the tonic peer", "cargo-tonic")


def python() -> Iterator[Target]:
    yield Target(
        "empty call from Python", "ninf-py", "empty", Faster(100), "Ray", "ray"
    )
    for size in 1, 64:
        ours = f"{size} MiB in from Python", "ninf-py", f"in_{size}MiB"
        yield Target(*ours, Faster(0.9), "the Rust stub", "ninf")


def routines() -> Iterator[Target]:
    ours = "`ninf run` of `true`", "ninf-run", "true"
    yield Target(*ours, Faster(0.7), "`xargs -P`", "xargs")
    yield Target(*ours, Faster(3), "GNU parallel", "parallel")
    yield Target(*ours, Faster(1), "HyperQueue", "hyperqueue")
    ours = "an empty Python function", "ninf-executor", "empty"
    yield Target(*ours, Faster(20), "Parsl's executor", "parsl")
    ours = "trivial Python functions in a `map`", "ninf-executor", "tasks"
    yield Target(*ours, Faster(5), "Parsl's executor", "parsl")
    for name, peer, bound in (
        ("`ProcessPoolExecutor`", "process-pool", 5),
        ("Ray's actor", "ray", 20),
        ("Dask's actor", "dask", 20),
    ):
        ours = "an empty Python function", "ninf-executor", "empty"
        yield Target(*ours, Faster(bound), name, peer)
        ours = "64 MiB to a Python function", "ninf-executor", "in_64MiB"
        yield Target(*ours, Faster(1), name, peer)
    ours = "an empty Python method", "ninf-object", "empty"
    yield Target(*ours, Faster(20), "Ray's actor", "ray")
    ours = "64 MiB to a Python method", "ninf-object", "in_64MiB"
    yield Target(*ours, Faster(1), "Ray's actor", "ray")
    ours = (
        "an executor's client over a million tasks",
        "ninf-executor",
        "memory_1000000",
    )
    yield Target(*ours, Within(1.1), "over 100,000", "ninf-executor", "memory_100000")


def http() -> Iterator[Target]:
    ours = "a small call over HTTP", "ninf-http", "empty"
    yield Target(*ours, Faster(5), "UM-Bridge's Python server", "umbridge")
    ours = "64 MiB in over HTTP", "ninf-http", "in_64MiB"
    yield Target(*ours, Faster(0.5), "bare TCP", TCP)


def delay() -> Iterator[Target]:
    trip = "a bare round trip", "tcp", "delay_empty"
    for peer, path in ("ninf-tcp", "TCP"), ("ninf-tls", "TLS"):
        link = f"over {path}, 50 ms away"
        yield Target(f"a call {link}", peer, "delay_empty", Within(1.1), *trip)
        ours = f"128 pipelined calls {link}", peer, "delay_batch"
        yield Target(*ours, Within(1.5), *trip)
        ours = f"16 MiB in {link}", peer, "delay_in_16MiB"
        yield Target(*ours, Faster(0.9), "bare TCP", "tcp")
    ours = "trivial tasks in one map, 50 ms away", "ninf-tls", "delay_map"
    yield Target(*ours, Faster(0.5), "locally", "ninf", "map")
    ours = "the workers' idle time with tasks of 1 ms", "ninf-tls", "delay_naps"
    yield Target(*ours, AtMost(5))
    # A start takes about five round trips, so one more would exceed this.
    ours = "start of 16 workers, 50 ms away", "ninf-tls", "delay_start_16"
    yield Target(*ours, Within(1.15), "of one", "ninf-tls", "delay_start_1")


TARGETS = [
    *calls(),
    *arrays(),
    *many(),
    *dataflow(),
    *costs(),
    *python(),
    *routines(),
    *http(),
    *delay(),
]
