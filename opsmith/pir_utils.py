"""For code that was written while Paddle had two IRs to choose from."""

from __future__ import annotations

from opsmith.runtime.core.mode import Handler, in_dynamic_mode, mode, set_handler
from opsmith.runtime.ir.builder import enable_static

__all__ = ["IrGuard"]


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
