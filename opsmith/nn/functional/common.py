"""Linear maps."""

from __future__ import annotations

from typing import Any

from opsmith import _C_ops
from opsmith.runtime.eager.methods import named

__all__ = ["linear"]


def linear(x: Any, weight: Any, bias: Any = None, name: str | None = None) -> Any:
    """`x @ weight + bias`, for a weight of shape [in_features, out_features]."""
    return named(_C_ops.linear(x, weight, bias), name)
