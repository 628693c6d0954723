"""Softmax."""

from __future__ import annotations

from typing import Any

from opsmith import _C_ops
from opsmith.nn.layer import Layer

__all__ = ["LogSoftmax", "Softmax"]


class _AlongAxis(Layer):
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._axis = axis

    def extra_repr(self) -> str:
        return f"axis={self._axis}"


class Softmax(_AlongAxis):
    """`exp(x)`, scaled to add up to 1 along `axis`."""

    def forward(self, x: Any) -> Any:
        return _C_ops.softmax(x, self._axis)


class LogSoftmax(_AlongAxis):
    """The logarithm of `Softmax`."""

    def forward(self, x: Any) -> Any:
        return _C_ops.log_softmax(x, self._axis)
