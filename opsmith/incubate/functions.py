"""The masked softmaxes, and the loss that only reduces."""

from __future__ import annotations

from opsmith import _C_ops
from opsmith.nn.argument_types import Reduction
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor

_REDUCTIONS = ("sum", "mean", "none")


def identity_loss(x: Tensor, reduction: Reduction | int = "none") -> Tensor:
    """x, reduced. The numbers 0, 1 and 2 stand for "sum", "mean" and "none"."""
    if not isinstance(reduction, str):
        return _C_ops.identity_loss(x, reduction)
    if reduction.lower() not in _REDUCTIONS:
        raise ValueError(f"identity_loss: reduction must be one of {_REDUCTIONS}, not {reduction!r}")
    return _C_ops.identity_loss(x, _REDUCTIONS.index(reduction.lower()))


def softmax_mask_fuse(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The softmax of `x + mask` over the last axis."""
    return named(_C_ops.fused_softmax_mask(x, mask), name)


def softmax_mask_fuse_upper_triangle(x: Tensor) -> Tensor:
    """The softmax of each row of a matrix up to the diagonal, with zeros to the right of that."""
    return _C_ops.fused_softmax_mask_upper_triangle(x)
