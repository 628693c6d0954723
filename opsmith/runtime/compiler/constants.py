"""Refuses a kernel once a global that it reads has changed.

Globals are compiled in, and a kernel is compiled anew for each dtype, gradient, fusion and back end. So the value
that is first read after a kernel's definition holds for it, whichever kernel read it. A lowering's numbers are kept in
its plans, and are held in the same way.
"""

from __future__ import annotations

import dis
import functools
import time
import types
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

import numpy as np

from opsmith.runtime.compiler.fingerprint import fingerprint
from opsmith.runtime.compiler.names import MISSING, helper_function, is_own, look_up
from opsmith.runtime.core.errors import KernelCompileError
from opsmith.runtime.plans.source_snapshots import marked_at

P = ParamSpec("P")
T = TypeVar("T")
_VALUES = (int, float, complex, str, tuple, np.ndarray, np.generic)


@dataclass(frozen=True)
class Read:
    """A global, a module's attribute, a closure variable or the defaults of `function`, and its value today."""

    function: types.FunctionType
    label: str
    holder: object  # the dict, cell or function in which it lies
    value: object
    since: int  # when the kernel that reads it was defined

    @property
    def key(self) -> tuple[int, str]:
        return id(self.holder), self.label.rpartition(".")[2]

    def refusal(self) -> KernelCompileError:
        code = self.function.__code__
        return KernelCompileError(
            f"{code.co_filename}:{code.co_firstlineno}: {code.co_name} reads {self.label}, which has changed since "
            "a kernel first used it. It is compiled in as a constant; pass it as an attribute or a tensor"
        )


# A derived function's copies of globals are those of the function that it was derived from.
derived_from: weakref.WeakKeyDictionary[types.FunctionType, types.FunctionType] = weakref.WeakKeyDictionary()
_versions: dict[tuple[int, str], tuple[object, list[tuple[int, str]]]] = {}
_chains: weakref.WeakKeyDictionary[types.CodeType, list[list[str]]] = weakref.WeakKeyDictionary()


def require_unchanged(function: types.FunctionType, *, is_compiled: bool = True) -> None:
    for read in reads(function) if is_compiled else _python_reads(function):
        helper = helper_function(read.value)
        digest = fingerprint(helper.__code__ if helper else read.value)
        _, versions = _versions.setdefault(read.key, (read.holder, []))
        first = next((version for moment, version in versions if moment >= read.since), None)
        if first is None:
            versions.append((time.monotonic_ns(), digest))
        elif first != digest:
            raise read.refusal()


def agreeing_with_kernels(rule: Callable[P, T]) -> Callable[P, T]:
    """A composite rule reads its globals on every call. They may change, unless a kernel has compiled them in."""
    function = rule
    if not (isinstance(function, types.FunctionType) and any(_python_reads(function))):
        return rule

    @functools.wraps(rule)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        for read in _python_reads(function):
            if read.key in _versions and _versions[read.key][1][-1][1] != fingerprint(read.value):
                raise read.refusal()
        return rule(*args, **kwargs)

    return checked


def _python_reads(function: types.FunctionType) -> Iterator[Read]:
    """For code that is not compiled, and so may keep state in containers and call any library."""
    package = str(function.__module__).partition(".")[0]
    return (read for read in reads(function, package) if isinstance(read.value, _VALUES))


def reads(function: types.FunctionType, package: str | None = None) -> Iterator[Read]:
    """What a function and its helpers read, as far as they are in `package` and are not opsmith's own."""
    pending, seen = [(function, 0)], set[tuple[types.FunctionType, int]]()
    while pending:
        function, since = pending.pop()
        function = derived_from.get(function, function)
        is_generated = function.__code__.co_filename.startswith("[")
        if is_own(function.__module__) and not is_generated:
            continue
        if package not in (None, str(function.__module__).partition(".")[0]):
            continue
        since = marked_at.get(function, since)
        if (function, since) in seen:
            continue
        seen.add((function, since))
        for read in _own_reads(function, since):
            if helper := helper_function(read.value):
                pending.append((helper, since))
            if not is_generated:
                yield read


def _own_reads(function: types.FunctionType, since: int) -> Iterator[Read]:
    code = function.__code__
    if function.__defaults__ or function.__kwdefaults__:
        yield Read(function, "a default", function, (function.__defaults__, function.__kwdefaults__), since)
    if code not in _chains:
        _chains[code] = list(_name_chains(code, frozenset(code.co_freevars)))
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    for label, *attributes in _chains[code]:
        holder: object = cells.get(label, function.__globals__)
        value = look_up(function, label)
        while attributes and isinstance(value, types.ModuleType):
            label, holder = f"{label}.{attributes[0]}", vars(value)
            value = getattr(value, attributes.pop(0), MISSING)
        # `log.append(x)` is for a kernel that is run as plain Python.
        if value is not MISSING and not (attributes and isinstance(value, (list, dict, set))):
            yield Read(function, label, holder, value, since)


def _name_chains(code: types.CodeType, free: frozenset[str]) -> Iterator[list[str]]:
    """Each name from outside that the code loads, followed by the attributes that it takes of it."""
    chain: list[str] = []
    steps = list(dis.get_instructions(code))
    counters = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    for step in steps:
        if chain and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            if chain:
                yield chain
            is_outer = step.opname == "LOAD_GLOBAL" or (step.opname == "LOAD_DEREF" and step.argval in free)
            chain = [step.argval] if is_outer and step.argval not in counters else []
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _name_chains(constant, free & frozenset(constant.co_freevars))
