# mypy: no-warn-return-any
"""The softmax with a mask or with noise, in other ops."""

from __future__ import annotations

from types import ModuleType

from opsmith.runtime import composite
from opsmith.runtime.tensor import Tensor

_LEAST_DRAW = 1e-30  # zero would make the noise infinite


@composite
def fused_softmax_mask(ops: ModuleType, x: Tensor, mask: Tensor) -> Tensor:
    if not x.dtype.is_half and mask.dtype is x.dtype:
        return ops.softmax(x + mask)
    return ops.cast(ops.softmax(ops.cast(x, x.dtype.compute) + ops.cast(mask, x.dtype.compute)), x.dtype)


@composite
def causal_softmax(ops: ModuleType, x: Tensor) -> Tensor:
    return ops.masked_softmax(x, None, True)


@composite
def gumbel_softmax(ops: ModuleType, x: Tensor, temperature: float, hard: bool, axis: int) -> Tensor:
    wide = ops.cast(x, "float32") if x.dtype.is_half else x
    draws = ops.uniform_inplace(wide.detach(), _LEAST_DRAW, 1.0)
    out = ops.softmax((wide - ops.log(-ops.log(draws))) / temperature, axis)
    if hard and x.ndim and x.shape[axis]:
        winners = ops.argmax(out, axis, True)
        one_hot = ops.put_along_axis(ops.full_like(out, 0), winners, ops.full_like(winners, 1, out.dtype), axis)
        out = one_hot + (out - out.detach())
    return ops.cast(out, x.dtype) if x.dtype.is_half else out
