"""Softmax."""

from __future__ import annotations

from typing import Any

from opsmith.generated import _C_ops
from opsmith.runtime.eager.methods import named
from opsmith.tensor.reduction import cast_if

__all__ = ["log_softmax", "softmax"]


def softmax(x: Any, axis: int = -1, dtype: Any = None, name: str | None = None) -> Any:
    """`exp(x)`, scaled to add up to 1 along `axis`. If `dtype` is given, x is cast to it first."""
    return named(_C_ops.softmax(cast_if(x, dtype), axis), name)


def log_softmax(x: Any, axis: int = -1, dtype: Any = None, name: str | None = None) -> Any:
    """The logarithm of `softmax`, which stays finite where that is too small for the dtype."""
    return named(_C_ops.log_softmax(cast_if(x, dtype), axis), name)
