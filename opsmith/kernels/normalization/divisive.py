# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""The norms that only divide: by the activity of neighbouring channels, or by a largest singular value."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.kernels.normalization.channels import CHANNEL_AXES
from opsmith.runtime import FLOATS, arraywise, normalize_axis, stop_gradient


@arraywise(dtypes=FLOATS)
def local_response_norm(x: Array, size: int, alpha: float, beta: float, k: float, data_format: str) -> Array:
    if x.ndim < 3:
        raise ValueError("x must have at least 3 axes")
    axis = CHANNEL_AXES[data_format] % x.ndim
    before, after = min(size // 2, x.shape[axis]), min((size - 1) // 2, x.shape[axis])
    squares = np.pad(x * x, [(before, after) if at == axis else (0, 0) for at in range(x.ndim)])
    windows = [slice(start, start + x.shape[axis]) for start in range(before + 1 + after)]
    shifted = [squares[(slice(None),) * axis + (window,)] for window in windows]
    return x * (k + alpha / size * sum(shifted[1:], shifted[0])) ** -beta


@arraywise(dtypes=FLOATS)
def spectral_norm(weight: Array, u: Array, v: Array, dim: int, power_iters: int, eps: float) -> Array:
    rows = np.moveaxis(weight, normalize_axis(dim, weight.ndim, "dim"), 0)
    matrix, u, v = rows.reshape(rows.shape[0], math.prod(rows.shape[1:])), u.ravel(), v.ravel()
    if u.size != matrix.shape[0] or v.size != matrix.shape[1]:
        raise ValueError("u needs an element for each position along dim, and v one for each along the other axes")
    for _ in range(power_iters):
        v = u @ matrix
        v = v / (np.linalg.norm(v) + eps)
        u = matrix @ v
        u = u / (np.linalg.norm(u) + eps)
    return weight / (stop_gradient(u) @ (matrix @ stop_gradient(v)))
