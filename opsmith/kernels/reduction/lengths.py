# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""Norms of whole tensors and of their slices, and limits on them."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.runtime import (
    FLOATS,
    arraywise,
    composite,
    normalize_axis,
    stop_gradient,
)
from opsmith.runtime.tensor import Tensor


@composite
def dist(ops: ModuleType, x: Tensor, y: Tensor, p: float) -> object:
    return ops.p_norm(ops.subtract(x, y), p, ())


@composite
def frobenius_norm(ops: ModuleType, x: Tensor, axis: Sequence[int], keep_dim: bool, reduce_all: bool) -> object:
    return ops.p_norm(x, 2.0, () if reduce_all else axis, keep_dim)


@arraywise(dtypes=FLOATS)
def squared_l2_norm(x: Array) -> Array:
    return (x * x).sum().reshape(1)


def _limited(x: Array, p: float, axes: tuple[int, ...], max_norm: float) -> Array:
    """Dividing by the peak keeps the powers from overflowing."""
    peak = stop_gradient(abs(x).max(axes, keepdims=True, initial=np.finfo(x.dtype).tiny))
    share = (abs(x / peak) ** p).sum(axes, keepdims=True) ** (1 / p)
    return np.where(share * peak > max_norm, x / peak * (max_norm / share), x)


@arraywise(dtypes=FLOATS)
def renorm(x: Array, p: float, axis: int, max_norm: float) -> Array:
    axis = normalize_axis(axis, x.ndim)
    return _limited(x, p, tuple(other for other in range(x.ndim) if other != axis), max_norm)


@arraywise(dtypes=FLOATS)
def clip_by_norm(x: Array, max_norm: float) -> Array:
    return _limited(x, 2, tuple(range(x.ndim)), max_norm)
