"""The element of a given rank."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.runtime import (
    NUMBERS,
    arraywise,
    normalize_axis,
)


@arraywise(dtypes=NUMBERS)
def kthvalue(x: Array, k: int, axis: int, keepdim: bool) -> tuple[Array, Array]:
    lines, axis = np.atleast_1d(x), normalize_axis(axis, x.ndim)
    if k > lines.shape[axis]:
        raise ValueError(f"k must not exceed the size of axis {axis}, got {k}")
    indices = np.take(np.argsort(lines, axis, kind="stable"), [k - 1], axis)
    out = np.take_along_axis(lines, indices, axis)
    return (out, indices) if keepdim and x.ndim else (out.squeeze(axis), indices.squeeze(axis))
