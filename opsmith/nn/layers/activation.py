"""Activation layers."""

from __future__ import annotations

from typing import Any

from opsmith import _C_ops
from opsmith.nn.layer import Layer

__all__ = ["ReLU"]


class ReLU(Layer):
    """max(x, 0)."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)

    def forward(self, x: Any) -> Any:
        return _C_ops.relu(x)
