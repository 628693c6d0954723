"""Content hashes of kernels: their code, everything they call, and the constants they read.

Line numbers and file names are left out, so editing one kernel does not recompile its neighbours. An object whose
content cannot be read gets a random name, so no other process finds what was compiled with it.
"""

from __future__ import annotations

import collections
import enum
import functools
import hashlib
import os
import struct
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from opsmith.runtime.compiler.intrinsics import Intrinsic
from opsmith.runtime.compiler.names import MISSING, helper_function, is_library_module, is_own, look_up
from opsmith.runtime.plans.marks import Kernel, Marked

_Names = tuple[str, ...]
_PLAIN = frozenset({str, bytes, int, bool, type(None), type(...), range})
_TARGET = "opsmith.runtime.cpu.target"  # every key has its answer, and how it gets that depends on the process
_unreadable: dict[int, tuple[object, bytes]] = {}


def fingerprint(*values: object) -> str:
    describer = _Describer()
    describer.whole(values)
    digest = hashlib.sha256()
    for piece in describer.pieces:
        digest.update(piece if isinstance(piece, bytes) else piece.encode(errors="backslashreplace"))
        digest.update(b"\0")
    return digest.hexdigest()


@functools.cache
def file_digest(path: str | Path) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:  # typed into a notebook: the bytecode beside this digest has to do
        return ""


class _Describer:
    def __init__(self) -> None:
        self.pieces: list[str | bytes] = []
        self.add = self.pieces.append
        self.seen: dict[int, tuple[int, object]] = {}
        self.open: list[int] = []
        self.modules: dict[types.ModuleType, set[str]] = {}  # authors', with the attributes described so far
        self.names: dict[str, None] = {}

    def whole(self, value: object) -> None:
        """A module can be passed from one function to another, so any name that one uses may be its attribute."""
        self.describe(value, ())
        while pending := [(m, n) for m, done in self.modules.items() for n in self.names if n not in done]:
            for module, name in pending:
                self.modules[module].add(name)
                if (found := getattr(module, name, MISSING)) is not MISSING:
                    self.describe((module.__name__, name, found), ())

    def describe(self, value: Any, names: _Names) -> None:
        """`names` are the attributes that the code in question could be reading from one of opsmith's modules."""
        if type(value) in _PLAIN:
            self.add(repr(value))
        elif type(value) is float:
            self.add(b"float" + struct.pack("d", value))
        elif type(value) is tuple and _PLAIN.issuperset(map(type, value)):
            self.add(repr(value))
        elif type(value) is tuple:
            self.add(f"tuple of {len(value)}")
            for item in value:
                self.describe(item, names)
        elif id(value) in self.open:
            self.add(f"enclosing {self.open.index(id(value))}")
        elif function := helper_function(value):
            if isinstance(value, Marked):
                self.add(repr((value.check_bounds, isinstance(value, Kernel) and value.check_races)))
            self.function(function)
        else:
            self.open.append(id(value))
            self.compound(value, names)
            self.open.pop()

    def compound(self, value: Any, names: _Names) -> None:
        if isinstance(value, (tuple, list, dict)):
            items = tuple(value.items() if isinstance(value, dict) else value)
            self.describe((type(value), items, getattr(value, "__dict__", None)), names)
        elif isinstance(value, (set, frozenset)):
            self.add(repr(sorted(map(fingerprint, value))))
        elif isinstance(value, (np.ndarray, np.generic)):
            self.add(repr((type(value), value.dtype, value.shape, value.strides)))
            if value.dtype.hasobject:
                self.describe(value.tolist(), names)
            else:
                self.add(value.tobytes())
        elif isinstance(value, types.CodeType):
            self.add(repr((value.co_argcount, value.co_kwonlyargcount, value.co_names, value.co_varnames)))
            self.pieces += (value.co_code, value.co_exceptiontable, repr(value.co_freevars))
            self.describe(value.co_consts, names)
        elif isinstance(value, types.ModuleType):
            self.add(value.__name__)
            if is_own(value.__name__):
                self.describe(tuple((n, vars(value)[n]) for n in names if n in vars(value)), names)
            elif not is_library_module(value):
                self.modules.setdefault(value, set())
        elif definition := _intrinsic_definition(value):
            self.pieces += (definition.__qualname__, file_digest(definition.__code__.co_filename))
            self.function(definition)
        elif isinstance(value, type):
            self.class_(value)
        elif isinstance(value, enum.Enum):
            self.describe((type(value), value.name, value.value), names)
        elif isinstance(value, (types.FunctionType, np.ufunc)):
            self.add(f"{getattr(value, '__module__', '')}.{value.__name__}")
        elif _is_library_method(value):
            self.add(f"{type(value.__self__).__module__}.{value.__name__}")
        elif isinstance(value, (property, functools.cached_property)):
            self.describe(value.fget if isinstance(value, property) else value.func, names)
        elif isinstance(value, types.MethodType):
            self.describe((value.__func__, value.__self__), names)
        elif inner := getattr(value, "__dict__", {}).get("__wrapped__") or getattr(value, "__func__", None):
            self.describe((inner, getattr(value, "types", None)), names)  # `numba.vectorize` has types
        elif is_own(type(value).__module__) or type(value).__module__.startswith("numba.core.types"):
            self.add(f"{type(value).__name__} {value!r}")
        else:
            self.instance(value, names)

    def is_new(self, value: object) -> bool:
        return self.seen.setdefault(id(value), (count := len(self.seen), value))[0] == count

    def function(self, function: types.FunctionType) -> None:
        if not self.is_new(function):
            self.add(f"function {self.seen[id(function)][0]}")
            return
        if function.__module__ == _TARGET:
            self.add(function.__name__)
            return
        names = tuple(dict.fromkeys(_names(function.__code__)))
        self.names |= dict.fromkeys(names)
        defaults = (function.__defaults__, tuple(sorted((function.__kwdefaults__ or {}).items())))
        self.describe((function.__code__, defaults), names)
        for name in names:
            if (value := look_up(function, name)) is not MISSING:
                self.add(name)
                self.describe(value, names)

    def class_(self, kind: type) -> None:
        self.add(f"{kind.__module__}.{kind.__qualname__}")
        home = sys.modules.get(kind.__module__)
        if type(kind).__name__ == "JitClassType":
            self.add(_random_name(kind))
        elif is_own(kind.__module__):
            self.add(file_digest(getattr(home, "__file__", None) or ""))  # it may write IR
        elif not (home and is_library_module(home) and hasattr(home, kind.__name__)) and self.is_new(kind):
            if issubclass(kind, enum.Enum):
                self.describe(tuple((name, member.value) for name, member in kind.__members__.items()), ())
            members = tuple((name, value) for name, value in vars(kind).items() if _is_authored(name, value))
            self.describe((kind.__bases__, members, getattr(kind.__new__, "__defaults__", None)), ())

    def instance(self, value: object, names: _Names) -> None:
        """What pickle would be given, since a repr may be cut short or show only an address."""
        if isinstance(value, types.BuiltinFunctionType) and isinstance(value.__self__, types.ModuleType):
            self.add(f"{value.__module__}.{value.__name__}")
            return
        try:
            parts = value.__reduce_ex__(4)
        except Exception:  # which is up to the object's class
            self.add(_random_name(value))
            return
        state = [parts] if isinstance(parts, str) else [list(p) if isinstance(p, Iterator) else p for p in parts]
        self.describe((type(value), *state), names)


def _is_library_method(value: Any) -> bool:
    """As `numpy.random.random` is, of a generator whose state compiled code does not use."""
    home = sys.modules.get(type(getattr(value, "__self__", None)).__module__)
    name = getattr(value, "__name__", "") if callable(value) and hasattr(value, "__self__") else ""
    return bool(name and home and is_library_module(home) and getattr(home, name, None) is value)


def _is_authored(name: str, value: object) -> bool:
    """Whether a member of a class is its author's, and not what Python keeps there for itself."""
    if name.startswith("_") and name.endswith("_"):
        return isinstance(value, types.FunctionType) and not value.__code__.co_filename.startswith("<string")
    fields = (types.MemberDescriptorType, types.GetSetDescriptorType, collections._tuplegetter)  # type: ignore[attr-defined]
    return name != "_abc_impl" and not isinstance(value, fields)


def _random_name(value: object) -> bytes:
    return _unreadable.setdefault(id(value), (value, os.urandom(16)))[1]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names + code.co_freevars
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _intrinsic_definition(value: Any) -> Any:
    if isinstance(value, Intrinsic):
        return value.definition
    return value._defn if type(value).__name__ == "_Intrinsic" else None
