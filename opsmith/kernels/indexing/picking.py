# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""Gathers and sums by index that are forms of NumPy's own."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array, check_integers, check_shape
from opsmith.runtime import (
    COMPLEX,
    NUMBERS,
    arraywise,
    normalize_axis,
)


@arraywise
def index_sample(x: Array, index: Array) -> Array:
    check_shape("x", x, "rows", "columns")
    check_shape("index", index, x.shape[0], "count")
    check_integers("index", index)
    return np.take_along_axis(x, index, 1)


@arraywise
def multiplex(inputs: list[Array], index: Array) -> Array:
    stacked = np.stack(inputs)
    if stacked.ndim < 2:
        raise ValueError("the inputs need an axis of rows")
    check_shape("index", index, stacked.shape[1], 1)
    check_integers("index", index)
    return stacked[index[:, 0], np.arange(stacked.shape[1])]


@arraywise(dtypes=(*NUMBERS, *COMPLEX))
def index_add(x: Array, index: Array, add_value: Array, axis: int) -> Array:
    axis, out = normalize_axis(axis, x.ndim), x.copy()
    check_shape("index", index, "count")
    check_integers("index", index)
    check_shape("add_value", add_value, *x.shape[:axis], index.shape[0], *x.shape[axis + 1 :])
    np.add.at(out, (*[slice(None)] * axis, index), add_value)  # type: ignore[arg-type]
    return out


@arraywise(dtypes=(*NUMBERS, *COMPLEX))
def scatter_nd_add(x: Array, index: Array, updates: Array) -> Array:
    if index.ndim == 0 or not 0 < index.shape[-1] <= x.ndim:
        raise ValueError(f"the last axis of index must hold from 1 to {x.ndim} coordinates")
    check_integers("index", index)
    check_shape("updates", updates, *index.shape[:-1], *x.shape[index.shape[-1] :])
    out = x.copy()
    np.add.at(out, tuple(np.moveaxis(index, -1, 0)), updates)
    return out
