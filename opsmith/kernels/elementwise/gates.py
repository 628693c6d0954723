# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""Activations that combine several channels or tensors."""

from __future__ import annotations

import math
from types import ModuleType

import numpy as np

from opsmith.kernels.meta import Array, check_shape
from opsmith.runtime import (
    FLOATS,
    arraywise,
    composite,
    normalize_axis,
)
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor


@arraywise(dtypes=FLOATS)
def maxout(x: Array, groups: int, axis: int) -> Array:
    axis = normalize_axis(axis, x.ndim)
    if x.ndim == 0 or x.shape[axis] % groups:
        raise ValueError(f"groups, which is {groups}, must divide the size of axis {axis}")
    return x.reshape(*x.shape[:axis], x.shape[axis] // groups, groups, *x.shape[axis + 1 :]).max(axis + 1)


@arraywise(dtypes=FLOATS)
def prelu(x: Array, alpha: Array, data_format: str, mode: str) -> Array:
    shape = list(x.shape[1:]) if mode == "element" else []
    if mode == "channel":
        if x.ndim < 2:
            raise ValueError("x needs an axis of channels")
        shape = [x.shape[1], *[1] * (x.ndim - 2)] if data_format.startswith("NC") else [x.shape[-1]]
    if alpha.size != math.prod(shape):
        raise ValueError(f"the mode {mode!r} takes {math.prod(shape)} slopes")
    return np.where(x > 0, x, alpha.reshape(shape) * x)


@arraywise(dtypes=FLOATS)
def swiglu(x: Array, y: Array | None) -> Array:
    if y is None:
        if x.ndim == 0 or x.shape[-1] % 2:
            raise ValueError("without y, the last axis of x must have an even size")
        x, y = np.split(x, 2, axis=-1)
    decay = np.exp(np.where(x > 0, -x, x))
    return np.maximum(x, -1e3) * np.where(x > 0, 1, decay) / (1 + decay) * y  # the bound keeps out `inf * 0`


@arraywise(dtypes=FLOATS)
def affine_channel(x: Array, scale: Array, bias: Array, data_layout: str) -> Array:
    if x.ndim < 2:
        raise ValueError("x needs an axis of channels")
    axis = 1 if data_layout == "NCHW" else x.ndim - 1
    check_shape("scale", scale, x.shape[axis])
    check_shape("bias", bias, x.shape[axis])
    after = tuple(range(1, x.ndim - axis))
    return x * np.expand_dims(scale, after) + np.expand_dims(bias, after)


def _halves(x: Array, axis: int) -> list[Array]:
    if x.ndim == 0 or x.shape[normalize_axis(axis, x.ndim, "axis")] % 2:
        raise ValueError("the size of x along axis must be even")
    return np.split(x, 2, axis)


@arraywise(dtypes=FLOATS)
def glu(x: Array, axis: int) -> Array:
    value, gate = _halves(x, axis)
    return value / (1 + np.exp(-gate))


@arraywise(dtypes=FLOATS)
def glu_grad(x: Array, out_grad: Array, axis: int) -> Array:
    value, gate = _halves(x, axis)
    check_shape("out_grad", out_grad, *value.shape)
    decay = np.exp(np.where(gate > 0, -gate, gate))
    larger = 1 / (1 + decay)  # of the sigmoid and its complement
    smaller = decay * larger
    return np.concatenate([out_grad * np.where(gate > 0, larger, smaller), out_grad * value * (larger * smaller)], axis)


@composite
def rrelu(ops: ModuleType, x: Tensor, lower: float, upper: float, is_test: bool) -> Tensor:
    if is_test:
        return ops.leaky_relu(x, (lower + upper) / 2)
    fixed = x.detach()
    return x * ops.masked_fill(
        ops.uniform_inplace(fixed, lower, upper), fixed >= 0, ops.full((), 1, x.dtype, place_of(x))
    )
