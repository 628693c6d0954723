"""Content hashes of kernels: their code, everything they call, and the constants they read.

Line numbers and file names are left out, so editing one kernel does not recompile its neighbours.
"""

from __future__ import annotations

import functools
import hashlib
import re
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from opsmith.runtime.compiler.intrinsics import Intrinsic
from opsmith.runtime.compiler.names import MISSING, helper_function, is_library_module, look_up


def fingerprint(*values: object) -> str:
    digest = hashlib.sha256()
    for piece in _describe(values, {}, ()):
        digest.update(piece if isinstance(piece, bytes) else piece.encode(errors="backslashreplace"))
        digest.update(b"\0")
    return digest.hexdigest()


@functools.cache
def file_digest(path: str | Path) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:  # typed into a notebook: the bytecode beside this digest has to do
        return ""


def _describe(value: Any, seen: dict[int, int], names: tuple[str, ...]) -> Iterator[str | bytes]:
    """`names` are the attributes that the code in question could be reading from a module."""
    if isinstance(value, (tuple, list)):
        yield f"{type(value).__name__}{getattr(value, '_fields', '')} of {len(value)}"
        for item in value:
            yield from _describe(item, seen, names)
    elif isinstance(value, dict):
        yield from _describe(list(value.items()), seen, names)
    elif isinstance(value, (set, frozenset)):
        yield repr(sorted(map(repr, value)))
    elif isinstance(value, np.ndarray):
        yield from (str(value.dtype), str(value.shape), value.tobytes())
    elif isinstance(value, types.CodeType):
        yield repr((value.co_argcount, value.co_kwonlyargcount, value.co_names, value.co_varnames))
        yield from (value.co_code, value.co_exceptiontable, repr(value.co_freevars))
        yield from _describe(value.co_consts, seen, names)
    elif isinstance(value, types.ModuleType):
        yield value.__name__
        if not is_library_module(value) and id(value) not in seen:
            seen[id(value)] = -1
            yield from _describe([(n, vars(value)[n]) for n in names if n in vars(value)], seen, names)
            del seen[id(value)]
    elif definition := _intrinsic_definition(value):
        yield from (definition.__qualname__, file_digest(definition.__code__.co_filename))
        yield from _describe_function(definition, seen)
    elif function := helper_function(value):
        yield from _describe_function(function, seen)
    elif isinstance(value, type) and (home := sys.modules.get(value.__module__)) and not is_library_module(home):
        yield from (repr(value), file_digest(getattr(home, "__file__", None) or ""))  # it may write IR
    elif isinstance(value, types.FunctionType):
        yield f"{value.__module__}.{value.__qualname__}"
    elif isinstance(value, (str, bytes)):
        yield repr(value)
    elif inner := getattr(value, "__wrapped__", None):
        yield from _describe(inner, seen, names)
    else:  # an address in the text would make every process compile anew
        yield re.sub(r" at 0x[0-9a-f]+", "", f"{type(value).__name__} {value!r}")


def _describe_function(function: types.FunctionType, seen: dict[int, int]) -> Iterator[str | bytes]:
    if id(function) in seen:
        yield f"function {seen[id(function)]}"
        return
    seen[id(function)] = len(seen)
    names = tuple(dict.fromkeys(_names(function.__code__)))
    defaults = (function.__defaults__, sorted((function.__kwdefaults__ or {}).items()))
    yield from _describe((function.__code__, defaults), seen, names)
    for name in names:
        if (value := look_up(function, name)) is not MISSING:
            yield name
            yield from _describe(value, seen, names)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names + code.co_freevars
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _intrinsic_definition(value: Any) -> Any:
    if isinstance(value, Intrinsic):
        return value.definition
    return value._defn if type(value).__name__ == "_Intrinsic" else None
