"""Masks for sequences of different lengths."""

from __future__ import annotations

from opsmith import _C_ops
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor

__all__ = ["sequence_mask"]


def sequence_mask(
    x: Tensor, maxlen: int | Tensor | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> Tensor:
    """For each length in x, a row of `maxlen` flags that are set below it. By default that is the longest length."""
    return named(_C_ops.sequence_mask(x, -1 if maxlen is None else maxlen, dtype), name)
