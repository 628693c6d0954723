"""Activation functions."""

from __future__ import annotations

from typing import Any

from opsmith import _C_ops
from opsmith.runtime.methods import named

__all__ = ["relu", "relu_"]


def relu(x: Any, name: str | None = None) -> Any:
    """max(x, 0)."""
    return named(_C_ops.relu(x), name)


def relu_(x: Any, name: str | None = None) -> Any:
    return named(_C_ops.relu_(x), name)
