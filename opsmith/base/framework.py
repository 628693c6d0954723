"""Programs and modes, as Paddle's own modules name them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

from opsmith.runtime.core.mode import in_dynamic_mode as in_dygraph_mode
from opsmith.runtime.ir.builder import default_main_program, default_startup_program, program_guard
from opsmith.runtime.ir.core import Block, Program
from opsmith.runtime.ir.core import Operation as Operator
from opsmith.runtime.tensor import TensorBase as Variable

__all__ = [
    "Block",
    "Operator",
    "Program",
    "Variable",
    "default_main_program",
    "default_startup_program",
    "dygraph_only",
    "in_dygraph_mode",
    "in_dynamic_or_pir_mode",
    "in_pir_mode",
    "name_scope",
    "program_guard",
]

P = ParamSpec("P")
T = TypeVar("T")


def in_pir_mode() -> bool:
    """Whether a program is being built."""
    return not in_dygraph_mode()


def in_dynamic_or_pir_mode() -> bool:
    """Always true: the third mode is Paddle's older IR."""
    return True


@contextlib.contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """In Paddle this labels ops for display. Here each op has the line that built it, and nothing changes."""
    yield


def dygraph_only(function: Callable[P, T]) -> Callable[P, T]:
    """A decorator that refuses calls while a program is being built."""

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        if not in_dygraph_mode():
            raise RuntimeError(f"{function.__name__} works only in eager mode")
        return function(*args, **kwargs)

    return checked
