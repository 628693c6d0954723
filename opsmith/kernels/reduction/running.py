"""Running products, log-sums and extremes."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.runtime import (
    COMPLEX,
    FLOATS,
    NUMBERS,
    arraywise,
    normalize_axis,
    stop_gradient,
)


def _running(ufunc: np.ufunc, x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    lines = np.moveaxis(np.atleast_1d(x), normalize_axis(axis, x.ndim), 0)
    lines = lines[::-1] if reverse else lines
    if exclusive:
        lines = np.concatenate([np.full_like(lines[:1], ufunc.identity), lines[:-1]])
    lines = ufunc.accumulate(lines, dtype=x.dtype)
    return np.moveaxis(lines[::-1] if reverse else lines, 0, axis).reshape(x.shape)


@arraywise(dtypes=(*NUMBERS, *COMPLEX))
def cumprod(x: Array, dim: int, exclusive: bool, reverse: bool) -> Array:
    return _running(np.multiply, x, dim, exclusive, reverse)


@arraywise(dtypes=FLOATS)
def logcumsumexp(x: Array, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Array:
    return _running(np.logaddexp, x.ravel() if flatten else x, axis, exclusive, reverse)


def _running_extreme(ufunc: np.ufunc, x: Array, axis: int, dtype: np.dtype[np.integer] | None) -> tuple[Array, Array]:
    if dtype is None or dtype not in (np.int32, np.int64):
        raise ValueError(f"dtype must be int32 or int64, got {dtype}")
    lines = np.moveaxis(np.atleast_1d(x), normalize_axis(axis, x.ndim), -1)
    is_record = (lines == ufunc.accumulate(stop_gradient(lines), -1)) | (lines != lines)
    indices = np.maximum.accumulate(np.where(is_record, np.arange(lines.shape[-1]), 0), -1)
    out, indices = (
        np.moveaxis(a, -1, axis).reshape(x.shape) for a in (np.take_along_axis(lines, indices, -1), indices)
    )
    return out, indices.astype(dtype)


@arraywise(dtypes=NUMBERS)
def cummax(x: Array, axis: int, dtype: np.dtype[np.integer] | None) -> tuple[Array, Array]:
    return _running_extreme(np.maximum, x, axis, dtype)


@arraywise(dtypes=NUMBERS)
def cummin(x: Array, axis: int, dtype: np.dtype[np.integer] | None) -> tuple[Array, Array]:
    return _running_extreme(np.minimum, x, axis, dtype)
