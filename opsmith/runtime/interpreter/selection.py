"""The one switch between compiled kernels and plain Python."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from opsmith.runtime.core.caching import forget_plans

if TYPE_CHECKING:
    from opsmith.runtime.interpreter.plan_interpreter import Interpreter

_chosen: list[Interpreter | None] = []


def _wanted_by_environment() -> bool:
    value = os.environ.get("OPSMITH_INTERPRET", "")
    if value not in ("", "0", "1"):
        raise ValueError(f"OPSMITH_INTERPRET must be 0 or 1, got {value!r}")
    return value == "1"


def _new_interpreter() -> Interpreter:
    from opsmith.runtime.interpreter.plan_interpreter import Interpreter  # most processes never need it

    return Interpreter()


def current_interpreter() -> Interpreter | None:
    """What a back end must hand its plans to, if anything. Only planning asks, so a call pays nothing."""
    if not _chosen:
        _chosen.append(_new_interpreter() if _wanted_by_environment() else None)
    return _chosen[-1]


def interpret(enabled: bool = True) -> contextlib.AbstractContextManager[None]:
    """Inside this context kernels run as plain Python, so `breakpoint()` and `print` work in them.

    It holds for every thread. `OPSMITH_INTERPRET=1` does the same for a whole process.
    """
    if not isinstance(enabled, bool):
        raise TypeError(f"interpret: enabled must be a bool, got {type(enabled).__name__}")
    return interpreted_by(_new_interpreter() if enabled else None)


@contextlib.contextmanager
def interpreted_by(interpreter: Interpreter | None) -> Iterator[None]:
    current_interpreter()  # what the environment says lies beneath
    _chosen.append(interpreter)
    forget_plans()
    try:
        yield
    finally:
        _chosen.pop()
        forget_plans()
