"""Settings, as the native module reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

Seconds = float | timedelta | str
Bytes = int | str


@dataclass(frozen=True, kw_only=True)
class Timeouts:
    """Time limits in seconds. `None` keeps the site's or the default; `math.inf` is never.

    start: for a worker to connect, once its job has left the queue.
    execution: for a call to end, once its turn has come.
    heartbeat: how long a worker may be silent.
    transfer: how long a transfer may make no progress.
    grace: how long a routine may go on after a timeout, Ctrl-C or a close.
    stop: for a worker to finalise its object and exit.
    reconnect: for a worker to come back after its connection has dropped.
    keep_worker: if true, a call that times out never ends its worker, so an object stays alive.
    """

    start: Seconds | None = None
    execution: Seconds | None = None
    heartbeat: Seconds | None = None
    transfer: Seconds | None = None
    grace: Seconds | None = None
    stop: Seconds | None = None
    reconnect: Seconds | None = None
    keep_worker: bool | None = None


@dataclass(frozen=True)
class CallOptions:
    timeout: Seconds | None = None
    timeouts: Timeouts | None = None
    repeatable: bool = False
    on_every_worker: bool = False
    cost: float | None = None
    tags: Sequence[str] = ()
    cores: int | None = None
    memory: Bytes | None = None
    load: float | None = None
