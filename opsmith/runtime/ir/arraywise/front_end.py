"""Runs an author's body on a program's values."""

from __future__ import annotations

import dis
import functools
import importlib
import weakref
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType, ModuleType

import numpy as np

from opsmith.runtime.compiler.constants import Read, reads
from opsmith.runtime.compiler.fingerprint import fingerprint
from opsmith.runtime.compiler.names import helper_function, is_library_module, is_own, look_up
from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.marks import Arraywise

_Key = tuple[int, str, object]
# For each body, the digest of each global that it has read. None marks state, which the body itself changes.
_digests: weakref.WeakKeyDictionary[Arraywise, dict[_Key, str | None]] = weakref.WeakKeyDictionary()


@functools.cache
def front_end() -> ModuleType:
    """The package that turns NumPy's calls into built-in ops. It stands on the runtime, and is loaded when needed."""
    return importlib.import_module("opsmith.arraywise")


def run_body(body: Arraywise, arguments: Sequence[object]) -> object:
    """Earlier plans hold the values that the body's globals had then, so a global that has changed is refused."""
    first, before = _digests.setdefault(body, {}), _globals(body)
    for key, (read, digest) in before.items():
        if first.setdefault(key, digest) not in (digest, None):
            raise read.refusal()
    try:
        return front_end().call_body(body.function, [x.numpy if isinstance(x, DType) else x for x in arguments])
    finally:
        first.update({key: None for key, (_, digest) in _globals(body).items() if first.get(key) != digest})


def _globals(body: Arraywise) -> dict[_Key, tuple[Read, str]]:
    found = {}
    for read in _reads(body.function):
        if not isinstance(read.value, (np.finfo, np.iinfo)):  # these fill in their fields as they are read
            helper = helper_function(read.value)
            for part, value in _parts(helper.__code__ if helper else read.value):
                found[*read.key, part] = read, fingerprint(value)
    return found


def _reads(function: FunctionType) -> Iterator[Read]:
    """`reads`, and the containers that it leaves out as only their methods are called, as in `CONFIG.get(name)`."""
    direct = list(reads(function))
    yield from direct
    for reader in dict.fromkeys([function, *filter(None, (helper_function(read.value) for read in direct))]):
        if is_own(reader.__module__):
            continue
        outer = [*_names(reader.__code__, "LOAD_GLOBAL"), *reader.__code__.co_freevars]
        named = [Read(reader, name, reader, look_up(reader, name), 0) for name in outer]
        modules = [x.value for x in named if isinstance(x.value, ModuleType) and not is_library_module(x.value)]
        attributes = _names(reader.__code__, "LOAD_ATTR")
        named += [Read(reader, name, module, vars(module).get(name), 0) for module in modules for name in attributes]
        yield from (read for read in named if isinstance(read.value, (dict, list, set)))


@functools.lru_cache(1024)
def _names(code: CodeType, opname: str) -> frozenset[str]:
    inner = (_names(constant, opname) for constant in code.co_consts if isinstance(constant, CodeType))
    return frozenset(step.argval for step in dis.get_instructions(code) if step.opname == opname).union(*inner)


def _parts(value: object) -> Iterator[tuple[object, object]]:
    """A dictionary may gain and lose arrays, as a cache does that plain NumPy calls fill too."""
    if not isinstance(value, dict):
        yield (), value
        return
    arrays = {key: item for key, item in value.items() if _is_arrays(item)}
    yield (), {key: item for key, item in value.items() if key not in arrays}
    yield from (((key,), item) for key, item in arrays.items())


def _is_arrays(value: object) -> bool:
    items = value if isinstance(value, tuple) and value else [value]
    return all(getattr(item, "ndim", 0) for item in items)
