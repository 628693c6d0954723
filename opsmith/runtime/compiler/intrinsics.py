"""Functions written in LLVM IR, declared without importing Numba.

A process whose kernels are all cached never imports Numba, which halves its start-up time. Modules
that define intrinsics therefore take `ir`, `types` and `cgutils` from here, and use them only
inside functions.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any


class _LateModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return getattr(importlib.import_module(self._name), attribute)

    def __repr__(self) -> str:
        return f"<late module {self._name}>"


numba: Any = _LateModule("numba")
types: Any = _LateModule("numba.core.types")
cgutils: Any = _LateModule("numba.core.cgutils")
ir: Any = _LateModule("llvmlite.ir")


class Intrinsic:
    """A `numba.extending.intrinsic` that is made when a kernel first needs it.

    `python` does the same in plain Python, for the CUDA simulator.
    """

    def __init__(self, definition: Callable[..., Any], python: Callable[..., Any] | None = None) -> None:
        self.definition, self.python = definition, python
        self.__doc__ = definition.__doc__

    @functools.cached_property
    def for_numba(self) -> Any:
        return numba.extending.intrinsic(prefer_literal=True)(self.definition)

    def __call__(self, *args: Any) -> Any:
        if self.python is None:
            raise TypeError(f"{self.definition.__name__} can be called only from a compiled kernel")
        return self.python(*args)


def intrinsic(definition: Callable[..., Any]) -> Intrinsic:
    """Mark `definition(typing_context, *argument_types) -> (signature, emit)` as callable from kernels.

    Constant arguments arrive as literal types. The kernel cache follows the file that holds the definition.
    """
    return Intrinsic(definition)
