# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""Sums and means that leave NaN out."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.kernels.reduction.reduce import reduced_axes
from opsmith.runtime import FLOATS, arraywise


@arraywise
def nansum(x: Array, axis: tuple[int, ...], dtype: np.dtype[np.generic] | None, keepdim: bool) -> Array:
    return np.where(x == x, x, np.zeros((), x.dtype)).sum(reduced_axes(axis, x.ndim), dtype, keepdims=keepdim)


@arraywise(dtypes=FLOATS)
def nanmean(x: Array, axis: tuple[int, ...], keepdim: bool) -> Array:
    count = (x == x).astype(x.dtype).sum(reduced_axes(axis, x.ndim), keepdims=keepdim)
    return nansum(x, axis, None, keepdim) / count
