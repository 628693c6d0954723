"""Loss functions."""

from __future__ import annotations

from typing import Any

from opsmith import _C_ops
from opsmith.runtime.methods import named

__all__ = ["cross_entropy", "mse_loss"]


def cross_entropy(
    input: Any,
    label: Any,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    *,
    name: str | None = None,
) -> Any:
    """Softmax cross entropy over the last axis, against class numbers."""
    return named(_C_ops.cross_entropy(input, label, weight, ignore_index, reduction), name)


def mse_loss(input: Any, label: Any, reduction: str = "mean", name: str | None = None) -> Any:
    """The squared difference."""
    difference = _C_ops.subtract(input, label)
    return named(_reduce(_C_ops.multiply(difference, difference), reduction, "mse_loss"), name)


def _reduce(losses: Any, reduction: str, caller: str) -> Any:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{caller}: reduction must be 'mean', 'sum' or 'none', got {reduction!r}")
    return losses if reduction == "none" else _C_ops.mean(losses) if reduction == "mean" else _C_ops.sum(losses)
