"""Sites: where and how workers start."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import SimpleNamespace, TracebackType
from typing import Any

from . import _native
from ._command import COMMAND
from ._errors import ArgumentError
from ._group import Group
from ._handle import Handle, Pool, face
from ._lifetime import Family, close_all
from ._options import Seconds, Timeouts
from ._program import Class, Construction, Program, Service
from ._routine import bind

_Object = object  # `Site.object` hides the name.


def site(
    name: str | None = None, *, config: str | os.PathLike[str] | None = None
) -> "Site":
    """The site of this name in `ninf.toml`, or at a URL such as `ssh://host`.

    Without a name it is `$NINF_SITE`, or else `local`. `config` takes the place of the usual
    `ninf.toml`. Nothing starts until a handle is made.
    """
    return Site(_native.Site(COMMAND, name, config), Family())


class Site:
    """Where and how workers start, from `ninf.site`. Leaving its `with` ends them all."""

    def __init__(self, native: _native.Site, family: Family) -> None:
        self._native, self._family = native, family
        self.name: str = native.name
        family.add(native)

    def options(
        self,
        *,
        queue: str | None = None,
        account: str | None = None,
        walltime: Seconds | None = None,
        cpus: int | None = None,
        memory: int | str | None = None,
        gpus: int | None = None,
        nodes: int | None = None,
        workers_per_job: int | None = None,
        directives: Sequence[str] = (),
        ranks: int | None = None,
        env: Mapping[str, str] | None = None,
        work_directory: str | os.PathLike[str] | None = None,
        timeouts: Timeouts | None = None,
        max_call_size: int | str | None = None,
        tags: Sequence[str] = (),
        output: Callable[[str, bool, bytes], _Object] | None = None,
        status: Callable[[str], _Object] | None = None,
    ) -> "Site":
        """A copy whose workers start with these settings as well. The two close together.

        queue ... directives: what a batch job asks for, as in `walltime="2h"` or `memory="4G"`.
            Numbers are seconds and bytes.
        ranks: each worker is an MPI job of this size.
        env, work_directory: the workers' environment variables and folder.
        max_call_size: the most bytes in one call's arguments or results.
        tags: what a pool's calls can ask for.
        output: gets `(worker, is_stderr, data)` for what workers print.
        status: gets a line on what starting workers wait for, such as a queue.

        The last two run on a thread of the library, and must not wait for Ninf.
        """
        options = SimpleNamespace(**locals())
        options.env = dict(env or {})
        return Site(self._native.with_options(options), self._family)

    def handle(self, program: Program) -> Handle:
        """Starts a worker for the program's functions, without waiting for it."""
        return next(iter(self.handles(program, 1)))

    def handles(self, program: Program, count: int) -> Group:
        """Starts `count` such workers with one launch."""
        if not isinstance(program, Program):
            raise _misuse("a program from `ninf.load`", program)
        return self._start(program._service, count)

    def object(self, kind: Class | Construction) -> Handle:
        """Starts a worker that holds one object of this class, and runs its constructor."""
        return next(iter(self.objects(kind, 1)))

    def objects(
        self,
        kind: Class | Construction | Iterable[Construction],
        count: int | None = None,
    ) -> Group:
        """Starts `count` such objects with one launch, or one for each in a list of them."""
        if count is None and isinstance(kind, (Class, Construction)):
            raise ArgumentError(
                "give a `count`, or a list with an item for each object"
            )
        given = (
            [kind]
            if count is not None or not isinstance(kind, Iterable)
            else list(kind)
        )
        each: list[Any] = [it() if isinstance(it, Class) else it for it in given]
        for construction in each:
            if not isinstance(construction, Construction):
                raise _misuse(
                    "a class of a program, as in `program.name`", construction
                )
            if construction._service is not each[0]._service:
                raise ArgumentError("the objects of one launch must be of one class")
        if not each:
            return Group()
        handles = self._start(each[0]._service, len(each) if count is None else count)
        each = each if count is None else each * count
        _construct(each, [handle._workers for handle in handles])
        return handles

    def restore(self, kind: Class, checkpoint: _native.Checkpoint) -> Handle:
        """Starts a worker, and makes on it the object of this class that was saved."""
        if isinstance(checkpoint, _native.Checkpoint) and checkpoint.objects != 1:
            raise ArgumentError(
                f"the checkpoint has {checkpoint.objects} objects; use `restore_group`"
            )
        return next(iter(self.restore_group(kind, checkpoint)))

    def restore_group(self, kind: Class, checkpoint: _native.Checkpoint) -> Group:
        """As `restore`, for all the objects of a group, with one launch."""
        if not isinstance(kind, Class):
            raise _misuse("a class of a program, as in `program.name`", kind)
        if not isinstance(checkpoint, _native.Checkpoint):
            raise _misuse("a checkpoint, as from `ninf.Checkpoint.read`", checkpoint)
        service = kind._service
        if checkpoint.entry != service.entry:
            raise ArgumentError(
                f"the checkpoint is of `{checkpoint.entry}`, not of `{service.entry}`"
            )
        return self._adopt(service, self._native.restore(service.program, checkpoint))

    def pool(
        self,
        what: Program | Class | Construction,
        workers: int,
        *,
        least: int | None = None,
        at_most: int | None = None,
        also: "Sequence[Site] | Mapping[Site, int | None]" = (),
        retries: int | None = None,
        speculate: bool = False,
        idle_timeout: Seconds | None = None,
        queue_patience: Seconds | None = None,
    ) -> Pool:
        """Starts a pool for a program's functions, or one whose workers each hold an object.

        least: keeps only so many workers while no calls are waiting.
        at_most: this site's largest share of the workers.
        also: further sites, or a dict of them with each one's largest share.
        retries: how often a repeatable call runs again after its worker is lost.
        speculate: idle workers run second copies of repeatable calls that are late.
        idle_timeout: how long a worker beyond `least` may be idle.
        queue_patience: how long a job may queue before it moves to another site.
        """
        options = SimpleNamespace(**locals())
        source = what() if isinstance(what, Class) else what
        if not isinstance(source, (Program, Construction)):
            raise _misuse("a program from `ninf.load`, or one of its classes", what)
        if isinstance(also, (Site, str)) or not all(
            isinstance(it, Site) for it in also
        ):
            raise _misuse("a list of sites from `ninf.site` for `also`", also)
        shares = also if isinstance(also, Mapping) else dict.fromkeys(also)
        service, others = source._service, [(it._native, shares[it]) for it in shares]
        pool = self._native.pool(service.program, service.entry, options, others)
        for each in self, *shares:
            each._family.add(pool)
        if isinstance(source, Construction):
            _construct([source], [pool])
        return face(Pool, service, pool)

    def close(self) -> None:
        """Ends all its workers and jobs, and waits until they have gone."""
        self._family.close(quietly=False)

    def __enter__(self) -> "Site":  # noqa: PYI034 - `Self` needs Python 3.11
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._family.close(quietly=error is not None)

    def __repr__(self) -> str:
        return f"<ninf site {self.name}>"

    def _start(self, service: Service, count: int) -> Group:
        if operator.index(count) < 0:
            raise ArgumentError(f"`count` must be 0 or more, but is {count}")
        started = self._native.handles(service.program, service.entry, count)
        return self._adopt(service, started)

    def _adopt(self, service: Service, started: list[_native.Workers]) -> Group:
        for workers in started:
            self._family.add(workers)
        return Group(face(Handle, service, workers) for workers in started)


def _construct(each: list[Construction], targets: list[_native.Workers]) -> None:
    try:
        calls = [
            bind(target, it._constructor).submit(*it._args, **it._kwargs)
            for it, target in zip(each, targets)
            if it._constructor is not None
        ]
        for call in calls:
            call.result()
    except BaseException:
        close_all(targets, quietly=True)
        raise


def _misuse(expected: str, given: _Object) -> ArgumentError:
    hint = "; for a class, use `site.object`" if isinstance(given, Class) else ""
    return ArgumentError(f"expected {expected}, but got {given!r}{hint}")
