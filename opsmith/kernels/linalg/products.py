# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""Products other than that of two matrices, and the matrices that they use."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array, check_shape
from opsmith.runtime import (
    COMPLEX,
    FLOATS,
    INEXACT,
    NUMBERS,
    arraywise,
    normalize_axes,
    normalize_axis,
)

_FIRST_OF_THREE = 9  # Paddle's default for the axis of `cross`


@arraywise(dtypes=(*NUMBERS, *COMPLEX))
def kron(x: Array, y: Array) -> Array:
    return np.kron(x, y)


@arraywise(dtypes=(*NUMBERS, *COMPLEX))
def cross(x: Array, y: Array, axis: int) -> Array:
    check_shape("y", y, *x.shape)
    if axis == _FIRST_OF_THREE and 3 in x.shape:
        axis = x.shape.index(3)
    if x.ndim == 0 or axis == _FIRST_OF_THREE or x.shape[normalize_axis(axis, x.ndim)] != 3:
        raise ValueError("the vectors must lie along an axis of size 3")
    return np.cross(x, y, axis=axis)


@arraywise(dtypes=INEXACT)
def multi_dot(x: list[Array]) -> Array:
    return np.linalg.multi_dot(x)


@arraywise(dtypes=FLOATS)
def bilinear(x: Array, y: Array, weight: Array, bias: Array | None) -> Array:
    check_shape("x", x, "batch", "features")
    check_shape("y", y, x.shape[0], "features")
    check_shape("weight", weight, "outputs", x.shape[1], y.shape[1])
    out = (np.tensordot(x, weight, (1, 1)) * y[:, None]).sum(-1)
    if bias is None:
        return out
    check_shape("bias", bias, 1, weight.shape[0])
    return out + bias


@arraywise
def diag_embed(input: Array, offset: int, dim1: int, dim2: int) -> Array:
    if input.ndim == 0:
        raise ValueError("input needs an axis to lay along the diagonal")
    axes = normalize_axes((dim1, dim2), input.ndim + 1, "dim")
    padded = np.pad(input, [(0, 0)] * (input.ndim - 1) + [(0, abs(offset))])
    lines = padded[..., :, None] if offset >= 0 else padded[..., None, :]
    is_diagonal = np.eye(padded.shape[-1], k=offset, dtype=bool)
    return np.moveaxis(np.where(is_diagonal, lines, np.zeros((), input.dtype)), (-2, -1), axes)
