"""A server executable, and what it serves."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _help, _native
from ._errors import ArgumentError, UnknownEntryError
from ._naming import identifiers


def unknown(owner: str, name: str, known: Collection[str]) -> UnknownEntryError:
    # A long list is cut, so it starts with the names that may have been meant.
    alike = get_close_matches(name, known) if len(known) > 20 else []
    listed = ", ".join(list(dict.fromkeys([*alike, *known]))[:20]) or "none"
    more = f", and {len(known) - 20} more" if len(known) > 20 else ""
    return UnknownEntryError(f"{owner} `{name}`; it has: {listed}{more}")


class Function:
    """A function or method that a program serves. It is called through a handle or a pool.

    A function can also be called as it is. It then runs on this machine, as a pool's task does.
    """

    # A function's program, and its name there. A method has none.
    _origin: "tuple[Program, str] | None" = None
    _here: _native.Caller | None = None

    def __init__(self, name: str, described: _native.Signature, about: str) -> None:
        self._described = described
        self.__name__ = name
        self.__doc__ = _help.text(described, about)
        self.__signature__ = _help.signature(described)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._here is None:
            from ._nested import routine_here  # It imports this module.

            self._here = routine_here(self)
        return self._here(*args, **kwargs)

    # With this, `help` shows it as a routine.
    def __get__(self, instance: object, owner: object = None) -> "Function":
        return self

    def __repr__(self) -> str:
        return f"<ninf function {self.__name__}{self.__signature__}>"


@dataclass(eq=False)
class Service:
    """What one kind of handle offers: a program's functions, or the methods of a class."""

    name: str
    about: str
    program: Path
    entry: str | None
    # By attribute, and functions by `module/name` too.
    routines: dict[str, Function] = field(default_factory=dict)
    # The program, for one of functions.
    owner: "Program | None" = None
    # The subclasses of `Handle` and `Pool` that have these as attributes.
    faces: dict[type, type] = field(default_factory=dict)


class Construction:
    """A class with its constructor's arguments, for `Site.object` or `Site.pool`."""

    def __init__(
        self,
        service: Service,
        constructor: Function | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        if constructor is not None:
            constructor._described.positions(args, kwargs)
        elif args or kwargs:
            raise ArgumentError(
                f"`{service.entry}` has no constructor to take arguments"
            )
        self._service, self._constructor = service, constructor
        self._args, self._kwargs = args, kwargs


class Class:
    """A remote class. `Site.object` makes an object of it.

    A Rust class takes its constructor's arguments first: `site.object(program.Heat(n=64))`.
    """

    def __init__(self, service: Service, methods: list[_native.Signature]) -> None:
        self._service, self._constructors = service, dict[str, Function]()
        for name, method in zip(identifiers([it.name for it in methods]), methods):
            kind = self._constructors if method.is_constructor else service.routines
            kind[name] = Function(name, method, method.description)
        listed = (self._constructors | service.routines).values()
        self.__doc__ = _overview(service.about or f"The class {service.entry}.", listed)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Construction:
        constructors = self._constructors
        if "new" not in constructors and len(constructors) > 1:
            raise ArgumentError(
                f"`{self._service.entry}` has several constructors; call one of: "
                + ", ".join(constructors)
            )
        chosen = constructors.get("new", next(iter(constructors.values()), None))
        return Construction(self._service, chosen, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_service", "_constructors"):
            raise AttributeError(name)
        if chosen := self._constructors.get(name):
            return lambda *args, **kwargs: Construction(
                self._service, chosen, args, kwargs
            )
        if method := self._service.routines.get(name):
            return method
        raise unknown(f"`{self._service.entry}` has no method", name, dir(self))

    def __dir__(self) -> list[str]:
        return [*self._constructors, *self._service.routines]

    def __repr__(self) -> str:
        return f"<ninf class {self._service.entry}>"


class Program:
    """A server executable, from `load`. Its attributes are its functions and classes.

    `program["module/name"]` tells apart those that share a name, and `os.fspath(program)` is
    the executable.
    """

    def __init__(self, path: Path, description: str) -> None:
        self._service = service = Service(path.name, "", path, None, owner=self)
        self._description = description
        self._entries: dict[str, Function | Class] = {}
        entries = _native.read_interface(description)
        names = [identifiers([it[0].rpartition("/")[2]])[0] for it in entries]
        uses = Counter(names)
        for name, (entry, is_class, about, methods) in zip(names, entries):
            made: Function | Class
            keys = [name, entry] if uses[name] == 1 else [entry]
            if is_class:
                made = Class(Service(name, about, path, entry), methods)
            else:
                made = Function(name, methods[0], about or methods[0].description)
                made._origin = (self, entry)
                service.routines.update(dict.fromkeys(keys, made))
            self._entries.update(dict.fromkeys(keys, made))
        everything = dict.fromkeys(self._entries.values())
        self.__doc__ = _overview(f"The program {path.name}.", everything)

    def __getitem__(self, name: str) -> Any:
        if name not in self._entries:
            known = [it for it in self._entries if "/" in it]
            raise unknown(f"{self._service.name} has no entry", name, known)
        return self._entries[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_service", "_entries", "_description"):
            raise AttributeError(name)
        return self[name]

    if not TYPE_CHECKING:
        # Or `__getitem__` would make it look like a sequence.
        __iter__ = None

    def __dir__(self) -> list[str]:
        return [name for name in self._entries if "/" not in name]

    def __fspath__(self) -> str:
        return str(self._service.program)

    def __repr__(self) -> str:
        return f"<ninf program {self._service.name}: {', '.join(dir(self))}>"


def _overview(title: str, members: Collection[Function | Class]) -> str:
    parts = [title]
    for member in members:
        if isinstance(member, Function):
            head = f"{member.__name__}{member.__signature__}"
        else:
            head = f"class {member._service.name}"
        lines = (member.__doc__ or "").splitlines()
        parts.append("\n".join([head, *(f"    {line}".rstrip() for line in lines)]))
    return "\n\n".join(parts)
