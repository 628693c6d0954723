"""Functions that only move elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith.generated import _C_ops
from opsmith.runtime.methods import named

__all__ = ["stack"]


def stack(x: Sequence[Any], axis: int = 0, name: str | None = None) -> Any:
    """Tensors of one shape, joined along a new axis."""
    return named(_C_ops.stack(x, axis), name)
