"""Further ways to write a part of a tensor. Each gives a copy, unless its name ends in `_`."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith.generated import _C_ops
from opsmith.runtime import normalize_axis
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.ops.argument_types import Bounds, IntArray, Scalar
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.indexing import put_along_axis, put_along_axis_
from opsmith.tensor.manipulation import rank_of
from opsmith.tensor.subscripts import as_values

__all__ = [
    "index_fill",
    "index_fill_",
    "masked_scatter",
    "masked_scatter_",
    "scatter_add",
    "scatter_add_",
    "scatter_nd",
    "scatter_reduce",
    "select_scatter",
    "slice_scatter",
]


@method
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`put_along_axis` that adds, and does not broadcast."""
    return put_along_axis(input, index, src, dim, "add", broadcast=False)


@method
def scatter_add_(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return put_along_axis_(input, index, src, dim, "add", broadcast=False)


@method
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`put_along_axis` that does not broadcast. `reduce` is "sum", "prod", "mean", "amax" or "amin"."""
    return put_along_axis(
        input, index, src, dim, {"sum": "add", "prod": "mul"}.get(reduce, reduce), include_self, False
    )


@method
def scatter_nd(index: Tensor, updates: Tensor, shape: IntArray, name: str | None = None) -> Tensor:
    """`scatter_nd_add` into zeros of this shape."""
    return named(_C_ops.scatter_nd_add(_C_ops.zeros(shape, updates.dtype, place_of(updates)), index, updates), name)


def _filling(x: Tensor, index: Tensor, axis: int, value: Scalar) -> tuple[Tensor, list[Tensor], Tensor, bool, int]:
    axis, value = normalize_axis(axis, rank_of("index_fill", x), "index_fill: axis"), as_values(value, x)
    if value.ndim:
        raise ValueError(f"index_fill: value must be a number or have no axes, got shape {value.shape}")
    return x, [index], value, False, axis


@method
def index_fill(x: Tensor, index: Tensor, axis: int, value: Scalar, name: str | None = None) -> Tensor:
    """x with `value` in the slices along `axis` that `index` names."""
    return named(_C_ops.index_put(*_filling(x, index, axis, value)), name)


@method
def index_fill_(x: Tensor, index: Tensor, axis: int, value: Scalar, name: str | None = None) -> Tensor:
    return named(_C_ops.index_put_(*_filling(x, index, axis, value)), name)


@method
def masked_scatter(x: Tensor, mask: Tensor, value: Tensor, name: str | None = None) -> Tensor:
    """x with the first elements of `value`, in order, wherever the bool `mask` is set. x and the mask broadcast."""
    if mask.dtype != "bool" or value.dtype is not x.dtype:
        raise TypeError(f"masked_scatter: mask must be bool and value {x.dtype}, got {mask.dtype} and {value.dtype}")
    if mask.shape != x.shape or -1 in x.shape:
        mask = _C_ops.logical_or(mask, _C_ops.zeros_like(x, "bool"))
    # Place 0 stands for "not taken", so that a value with too few elements is an IndexError, and only then.
    places = _C_ops.reshape_as(_C_ops.cumsum(mask, 0, True), mask)
    return named(_C_ops.where(mask, _C_ops.pad(_C_ops.flatten(value), [1, 0], 0)[places], x), name)


@method
def masked_scatter_(x: Tensor, mask: Tensor, value: Tensor, name: str | None = None) -> Tensor:
    return named(_C_ops.assign_out_(masked_scatter(x, mask, value), x), name)


@method
def select_scatter(x: Tensor, values: Tensor, axis: int, index: int, name: str | None = None) -> Tensor:
    """x with `values` in the place of one slice along `axis`."""
    pattern = ":" * normalize_axis(axis, rank_of("select_scatter", x), "select_scatter: axis") + "i"
    return named(_C_ops.subscript_put(x, as_values(values, x), pattern, [index]), name)


@method
def slice_scatter(
    x: Tensor,
    value: Tensor,
    axes: Sequence[int],
    starts: Bounds,
    ends: Bounds,
    strides: Bounds,
    name: str | None = None,
) -> Tensor:
    """x with `value` broadcast into the part that `strided_slice` gives."""
    return named(_C_ops.set_value_with_tensor(x, as_values(value, x), starts, ends, strides, axes, (), ()), name)
