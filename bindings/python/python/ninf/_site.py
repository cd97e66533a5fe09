"""Sites: where and how workers start."""

import operator
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace, TracebackType
from typing import Any, cast

from . import _bundle, _native, _objects
from ._command import COMMAND
from ._errors import ArgumentError
from ._group import Group
from ._handle import Handle, Pool, face
from ._lifetime import Family, close_all
from ._notebook import Printer
from ._options import Seconds, Timeouts
from ._program import Class, Construction, Program, Service
from ._routine import bind

_Object = object  # `Site.object` hides the name.
Kind = Class | Construction | type | partial  # type: ignore[type-arg]

# The keywords of `Site.pool`, for callers of `Site._pool`.
POOL_DEFAULTS = dict.fromkeys(
    ["least", "at_most", "retries", "speculate", "idle_timeout", "queue_patience"]
) | {"also": ()}
# The handles and pools of functions that a Python worker can copy on its own machine.
HERE = weakref.WeakSet[_native.Workers]()


def site(
    name: str | None = None, *, config: str | os.PathLike[str] | None = None
) -> "Site":
    """The site of this name in `ninf.toml`, or at a URL such as `ssh://host`.

    Without a name it is `$NINF_SITE`, or else `local`. `config` takes the place of the usual
    `ninf.toml`. Nothing starts until a handle is made.
    """
    made = Site(_native.Site(COMMAND, name, config), Family())
    made._is_here = made.name == "local" and config is None
    # A notebook does not show the process's own streams.
    return made.options(output=Printer()) if "ipykernel" in sys.modules else made


class Site:
    """Where and how workers start, from `ninf.site`. Leaving its `with` ends them all."""

    def __init__(self, native: _native.Site, family: Family) -> None:
        self._native, self._family = native, family
        self.name: str = native.name
        self._python = _bundle.Choice()
        # A Python worker that is sent it can use its own machine instead.
        self._is_here = False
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
        python: str | os.PathLike[str] | None = None,
        requirements: Sequence[str] | None = None,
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
        python, requirements: the interpreter that runs Python code there, and its packages.
        output: gets `(worker, is_stderr, data)` for what workers print.
        status: gets a line on what starting workers wait for, such as a queue.

        The last two run on a thread of the library, and must not wait for Ninf.
        """
        options = SimpleNamespace(**locals())
        options.env = dict(env or {})
        if isinstance(requirements, (str, os.PathLike)):
            raise ArgumentError('`requirements` must be a list, such as ["scipy"]')
        made = Site(self._native.with_options(options), self._family)
        made._python = _bundle.Choice(
            self._python.python if python is None else os.fspath(python),
            self._python.requirements if requirements is None else tuple(requirements),
        )
        made._is_here = self._is_here and not (env or work_directory or ranks)
        return made

    def handle(self, program: Program) -> Handle:
        """Starts a worker for the program's functions, without waiting for it."""
        return next(iter(self.handles(program, 1)))

    def handles(self, program: Program, count: int) -> Group:
        """Starts `count` such workers with one launch."""
        if not isinstance(program, Program):
            raise _misuse("a program from `ninf.load`", program)
        return self._start(program._service, count)

    def object(self, kind: Kind, /, *args: Any, **kwargs: Any) -> Handle:
        """Starts a worker that holds one object of this class, and runs its constructor.

        The class is one of a program's, or any Python class with its constructor's arguments.
        """
        if args or kwargs:
            make: Any = kind
            is_compiled = isinstance(kind, Class)
            kind = (
                make(*args, **kwargs) if is_compiled else partial(make, *args, **kwargs)
            )
        return next(iter(self.objects(kind, 1)))

    def objects(
        self,
        kind: Kind | Iterable[Kind],
        count: int | None = None,
    ) -> Group:
        """Starts `count` such objects with one launch, or one for each in a list of them.

        A Python class takes its constructor's arguments in a `functools.partial`.
        """
        if count is None and _objects.class_of(kind):
            raise ArgumentError(
                "give a `count`, or a list with an item for each object"
            )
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
        if each and all(map(_objects.class_of, each)):
            return self._python_objects(
                each if count is None else each * _natural(count)
            )
        for construction in each:
            if not isinstance(construction, Construction):
                raise _misuse(
                    "a class, or one of a program's, as in `program.name`", construction
                )
            if construction._service is not each[0]._service:
                raise ArgumentError("the objects of one launch must be of one class")
        if not each:
            return Group()
        handles = self._start(each[0]._service, len(each) if count is None else count)
        each = each if count is None else each * count
        _construct(each, [handle._workers for handle in handles])
        return handles

    def restore(self, kind: Class | type, checkpoint: _native.Checkpoint) -> Handle:
        """Starts a worker, and makes on it the object of this class that was saved."""
        if isinstance(checkpoint, _native.Checkpoint) and checkpoint.objects != 1:
            raise ArgumentError(
                f"the checkpoint has {checkpoint.objects} objects; use `restore_group`"
            )
        return next(iter(self.restore_group(kind, checkpoint)))

    def restore_group(
        self, kind: Class | type, checkpoint: _native.Checkpoint
    ) -> Group:
        """As `restore`, for all the objects of a group, with one launch."""
        if not isinstance(kind, (Class, type)):
            raise _misuse("a class of a program, as in `program.name`", kind)
        if not isinstance(checkpoint, _native.Checkpoint):
            raise _misuse("a checkpoint, as from `ninf.Checkpoint.read`", checkpoint)
        entry = kind._service.entry if isinstance(kind, Class) else _objects.ENTRY
        if checkpoint.entry != entry:
            raise ArgumentError(
                f"the checkpoint is of `{checkpoint.entry}`, not of `{entry}`"
            )
        if not isinstance(kind, Class):
            bundle = _bundle.make()
            restored = self._for_python(bundle).restore(None, checkpoint)
            return Group(self._python_face(kind, it, bundle) for it in restored)
        service = kind._service
        return self._adopt(service, self._native.restore(service.program, checkpoint))

    def pool(
        self,
        what: Program | Kind,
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
        if kind := _objects.class_of(what):
            bundle = _bundle.make()
            made = self._python_face(
                kind, self._pool(bundle, _objects.ENTRY, options), bundle
            )
            _objects.construct([what], [made], bundle)
            return cast(Pool, made)
        source = what() if isinstance(what, Class) else what
        if not isinstance(source, (Program, Construction)):
            raise _misuse("a program from `ninf.load`, or a class", what)
        service = source._service
        pool = self._pool(service.program, service.entry, options)
        if isinstance(source, Construction):
            _construct([source], [pool])
        elif self._is_here and not also:
            HERE.add(pool)
        return face(Pool, service, pool)

    def _pool(
        self,
        program: Path | _bundle.Bundle,
        entry: str | None,
        options: SimpleNamespace,
    ) -> _native.Workers:
        shares = shares_of(options.also)
        sites = [self, *shares]
        if isinstance(program, Path):
            path, natives = program, [it._native for it in sites]
        else:
            path, natives = None, [it._for_python(program) for it in sites]
        others = list(zip(natives[1:], shares.values()))
        pool = natives[0].pool(path, entry, options, others)
        for each in sites:
            each._family.add(pool)
        return pool

    def _for_python(self, bundle: _bundle.Bundle) -> _native.Site:
        return bundle.serve_on(self._native, self._python)

    def _python_face(
        self, kind: type, workers: _native.Workers, bundle: _bundle.Bundle
    ) -> Handle:
        self._family.add(workers)
        return _objects.face(kind, workers, bundle)

    def _python_objects(self, each: list[Any]) -> Group:
        bundle = _bundle.make()
        started = self._for_python(bundle).handles(None, _objects.ENTRY, len(each))
        kinds = map(_objects.class_of, each)
        group = Group(
            self._python_face(k, it, bundle) for k, it in zip(kinds, started) if k
        )
        _objects.construct(each, group, bundle)
        return group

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
        started = self._native.handles(service.program, service.entry, _natural(count))
        if self._is_here and service.entry is None:
            HERE.update(started)
        return self._adopt(service, started)

    def _adopt(self, service: Service, started: list[_native.Workers]) -> Group:
        for workers in started:
            self._family.add(workers)
        return Group(face(Handle, service, workers) for workers in started)


def shares_of(
    also: Sequence[Site] | Mapping[Site, int | None],
) -> Mapping[Site, int | None]:
    """A pool's further sites, each with its largest share of the workers."""
    if isinstance(also, (Site, str)) or not all(isinstance(it, Site) for it in also):
        raise _misuse("a list of sites from `ninf.site` for `also`", also)
    return also if isinstance(also, Mapping) else dict.fromkeys(also)


def _natural(count: int) -> int:
    if operator.index(count) < 0:
        raise ArgumentError(f"`count` must be 0 or more, but is {count}")
    return count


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
