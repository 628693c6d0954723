"""The element of a given rank."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array, Ops
from opsmith.runtime import (
    NUMBERS,
    arraywise,
    composite,
    normalize_axis,
)
from opsmith.runtime.tensor import Tensor


@arraywise(dtypes=NUMBERS)
def kthvalue(x: Array, k: int, axis: int, keepdim: bool) -> tuple[Array, Array]:
    lines, axis = np.atleast_1d(x), normalize_axis(axis, x.ndim)
    if k > lines.shape[axis]:
        raise ValueError(f"k must not exceed the size of axis {axis}, got {k}")
    indices = np.take(np.argsort(lines, axis, kind="stable"), [k - 1], axis)
    out = np.take_along_axis(lines, indices, axis)
    return (out, indices) if keepdim and x.ndim else (out.squeeze(axis), indices.squeeze(axis))


@composite
def kthvalue_grad(ops: Ops, x: Tensor, indices: Tensor, out_grad: Tensor, axis: int) -> object:
    if indices.ndim < x.ndim:
        indices, out_grad = ops.unsqueeze(indices, axis), ops.unsqueeze(out_grad, axis)
    return ops.take_along_axis_grad(x, indices, out_grad, axis)
