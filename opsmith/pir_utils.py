"""For code that was written while Paddle had two IRs to choose from."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from opsmith.runtime.core.mode import Handler, in_dynamic_mode, mode, set_handler
from opsmith.runtime.ir.builder import enable_static

__all__ = ["DygraphOldIrGuard", "DygraphPirGuard", "IrGuard", "OldIrGuard", "test_with_pir_api"]

P = ParamSpec("P")
T = TypeVar("T")


class IrGuard:
    """Static mode, for the length of a `with` block."""

    def __init__(self) -> None:
        self._before: list[Handler | None] = []

    def __enter__(self) -> None:
        self._before.append(mode.handler)
        if in_dynamic_mode():
            enable_static()

    def __exit__(self, *_: object) -> None:
        set_handler(self._before.pop())


# There is one IR here, so choosing either changes no more than the mode.
OldIrGuard = IrGuard
DygraphPirGuard = DygraphOldIrGuard = contextlib.nullcontext


def test_with_pir_api(func: Callable[P, T]) -> Callable[P, T]:
    """A decorator that calls a test in static mode."""

    @functools.wraps(func)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        with IrGuard():
            return func(*args, **kwargs)

    return guarded


vars(test_with_pir_api)["__test__"] = False  # or pytest collects it from each module that imports it
