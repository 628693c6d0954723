"""What the free names of a kernel refer to."""

from __future__ import annotations

import builtins
import contextlib
import sys
import types
from typing import Any

from opsmith.runtime.plans.marks import Marked, prange

MISSING: Any = object()
# Numba has implementations of its own for what these packages define.
_NUMBA_KNOWS = frozenset({"numpy", "numba", "scipy", *sys.stdlib_module_names})


def look_up(function: types.FunctionType, name: str) -> Any:
    """The closure variable, global or builtin that `name` means inside `function`."""
    code = function.__code__
    if name in code.co_freevars and function.__closure__:
        with contextlib.suppress(ValueError):
            return function.__closure__[code.co_freevars.index(name)].cell_contents
        return MISSING
    return function.__globals__.get(name, getattr(builtins, name, MISSING))


def is_library_module(module: types.ModuleType) -> bool:
    return module.__name__.partition(".")[0] in _NUMBA_KNOWS


def is_own(module_name: str | None) -> bool:
    return str(module_name).partition(".")[0] == "opsmith"


def helper_function(value: object) -> types.FunctionType | None:
    """The Python function to compile along with a kernel that calls `value`, if there is one."""
    if isinstance(value, Marked):
        return value.function
    if _from_numba(value) and hasattr(value, "py_func"):
        value = value.py_func
    if isinstance(value, types.FunctionType) and str(value.__module__).partition(".")[0] not in _NUMBA_KNOWS:
        return value
    return None


def is_prange(value: object) -> bool:
    if value is prange:
        return True
    return isinstance(value, type) and value.__name__ == "prange" and value.__module__.startswith("numba.")


def is_cuda_module(value: object) -> bool:
    return isinstance(value, types.ModuleType) and value.__name__ == "numba.cuda"


def _from_numba(value: object) -> bool:
    return type(value).__module__.startswith("numba.")
