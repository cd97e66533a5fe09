"""The hash by which a journal knows a Python function and its arguments, in any process.

A pickle will not do: it has line numbers, the order of sets, and which values are shared.
"""

import copyreg
import hashlib
import os
import pickle
import types
from collections.abc import Callable
from typing import Any

from . import _native
from ._errors import ArgumentError
from ._generators import is_generator, place_of_global
from ._handle import Handle
from ._load import LOADED
from ._modules import Modules
from ._pickling import PROTOCOL, SIMPLE, Marked, is_importable
from ._program import Function, Program
from ._routine import Routine
from ._sending import names_in
from ._settings import Found
from ._site import Site

# These members of a class say where it is, or are made from the others.
_DERIVED = frozenset(
    {
        "__dict__",
        "__weakref__",
        "__doc__",
        "__firstlineno__",
        "__slotnames__",
        "_abc_impl",
    }
    | {
        "__dataclass_fields__",
        "__dataclass_params__",
        "__annotations__",
        "__annotate_func__",
    }
)


def fingerprint(value: Any, modules: Modules, has_code: bool, settings: Found) -> bytes:
    """The settings of the modules that it uses count too, and with `has_code` so does their code."""
    walk = _Walk(modules if has_code else None)
    walk.add(value)
    digests = modules.digests(walk.names)
    used = {it[0] for it in digests}
    walk.add(
        [
            (it, settings[it][0])
            for it in sorted(settings)
            if not modules.is_unused(it[0], used)
        ]
    )
    if has_code:
        walk.add(digests)
        # Code that loads a program itself may call any of those that this process has loaded.
        if "ninf" in walk.names or any(it[2] for it in digests):
            walk.add(
                sorted(
                    {
                        _program_digest(it, modules)
                        for it in LOADED.values()
                        if os.path.exists(it)
                    }
                )
            )
    return walk.hash.digest()


class _Walk:
    def __init__(self, modules: Modules | None) -> None:
        self.hash = hashlib.sha256()
        # All that may name a module.
        self.names: set[str] = set()
        self._modules = modules
        # The values that are being added, by their ids, each with its depth.
        self._open: dict[int, int] = {}
        self._functions: dict[Any, int] = {}

    def _put(self, tag: str, data: bytes | memoryview = b"") -> None:
        self.hash.update(f"{tag}:{len(data)}:".encode())
        self.hash.update(data)

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind is bytes or kind is bytearray:
            self._put(kind.__name__, bytes(value))
        elif kind in SIMPLE:
            self._put("simple", pickle.dumps(value, PROTOCOL))
        elif id(value) in self._open:
            self._put(f"cycle {self._open[id(value)]}")
        else:
            self._open[id(value)] = len(self._open)
            self._add_compound(value, kind)
            del self._open[id(value)]

    def _add_all(self, tag: str, *values: Any) -> None:
        self._put(f"{tag} {len(values)}")
        for value in values:
            self.add(value)

    def _digest(self, value: Any) -> bytes:
        outer, self.hash = self.hash, hashlib.sha256()
        functions, self._functions = self._functions, dict(self._functions)
        self.add(value)
        inner, self.hash, self._functions = self.hash, outer, functions
        return inner.digest()

    def _add_compound(self, value: Any, kind: type) -> None:
        if kind is tuple or kind is list:
            self._add_all(kind.__name__, *value)
        elif kind is dict or kind is types.MappingProxyType:
            self._add_all("dict", *value.items())
        elif kind is set or kind is frozenset:
            self._add_all(kind.__name__, *sorted(map(self._digest, value)))
        elif kind is pickle.PickleBuffer:
            self._put("buffer", value.raw())
        elif isinstance(value, types.ModuleType):
            self._add_name(value.__name__, "")
        elif kind is types.CodeType:
            self._add_code(value)
        elif kind is types.FunctionType or isinstance(value, type):
            self._add_definition(value)
        elif kind is types.MethodType:
            self._add_all("method", value.__func__, value.__self__)
        elif kind in (staticmethod, classmethod):
            self._add_all(kind.__name__, value.__func__)
        elif kind is property:
            self._add_all("property", value.fget, value.fset)
        elif is_generator(value) and (place := place_of_global(value)):
            self._add_name(*place)
        elif kind is Marked and not value.is_callback:
            self.add(value.function)
        elif kind is Marked or isinstance(value, _native.Data):
            raise ArgumentError(
                "a journal cannot tell whether a data handle or a callback is the same as "
                "before; pass the data itself, or leave the journal out"
            )
        elif isinstance(value, (Program, Function, Handle, Routine, Site)):
            self._add_compiled(value)
        else:
            self._add_object(value, kind)

    def _add_name(self, module: str, name: str) -> None:
        self.names.add(module)
        self._add_all("name", module, name)

    def _add_code(self, code: types.CodeType) -> None:
        self.names.update(
            code.co_names, (it for it in code.co_consts if type(it) is str)
        )
        counts = code.co_argcount, code.co_kwonlyargcount, code.co_flags
        table = getattr(code, "co_exceptiontable", None)
        self._add_all(
            "code",
            code.co_code,
            code.co_consts,
            code.co_names,
            code.co_varnames,
            counts,
            table,
        )

    def _add_definition(self, value: Any) -> None:
        self._add_name(value.__module__ or "", value.__qualname__)
        # A function that many others call is added once, or the time would grow with each level.
        if value in self._functions:
            return self._put(f"again {self._functions[value]}")
        self._functions[value] = len(self._functions)
        if is_importable(value) or value.__module__ == "builtins":
            return None
        if isinstance(value, type):
            members = {
                name: it for name, it in vars(value).items() if name not in _DERIVED
            }
            return self._add_all("class", value.__bases__, members)
        scope, code = value.__globals__, value.__code__
        used = {
            name: scope[name] for name in sorted(set(names_in(code))) if name in scope
        }
        cells = [_contents(cell) for cell in value.__closure__ or ()]
        # Only its code tells one lambda from another.
        has_code = self._modules is not None or code.co_name == "<lambda>"
        defaults = value.__defaults__, value.__kwdefaults__
        return self._add_all(
            "function", has_code and code, used, cells, defaults, vars(value)
        )

    def _add_compiled(self, value: Any) -> None:
        function = value._function if isinstance(value, Routine) else value
        if isinstance(function, Function):
            return self._add_all("routine", function._origin)
        path = None if isinstance(value, Site) else value._service.program
        return self._add_all(
            "program", path and self._modules and _program_digest(path, self._modules)
        )

    def _add_object(self, value: Any, kind: type) -> None:
        if isinstance(value, (types.GetSetDescriptorType, types.MemberDescriptorType)):
            return self._add_all("slot", value.__name__)
        reduce: Callable[[Any], Any] | None = copyreg.dispatch_table.get(kind)
        try:
            parts = reduce(value) if reduce else value.__reduce_ex__(PROTOCOL)
        except (TypeError, pickle.PicklingError):
            # It knows more types than Python's own pickler.
            import cloudpickle  # type: ignore[import-untyped]

            return self._put("pickle", cloudpickle.dumps(value))
        if isinstance(parts, str):
            self._add_name(getattr(value, "__module__", None) or "", parts)
            # A wrapper such as `lru_cache`'s is known by its name, and its code may change.
            return self.add(getattr(value, "__wrapped__", None))
        items = [None if it is None else list(it) for it in parts[3:5]]
        return self._add_all("object", *parts[:3], *items)


def _contents(cell: types.CellType) -> tuple[Any, ...]:
    """A closure's variable, unless it has no value yet."""
    try:
        return (cell.cell_contents,)
    except ValueError:
        return ()


def _program_digest(path: "os.PathLike[str]", modules: Modules) -> bytes:
    status = os.stat(path)
    key = os.fspath(path), status.st_size, status.st_mtime_ns
    if key not in modules.programs:
        modules.programs[key] = _native.digest_of_program(path)
    return modules.programs[key]
