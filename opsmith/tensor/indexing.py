"""Reading and writing by index."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith.generated import _C_ops
from opsmith.runtime import normalize_axis
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.ops.argument_types import TensorData
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor import subscripts
from opsmith.tensor.known import plain
from opsmith.tensor.manipulation import size_along
from opsmith.tensor.reduction import cast_if
from opsmith.tensor.subscripts import as_values

__all__ = [
    "gather",
    "index_add",
    "index_add_",
    "index_put",
    "index_put_",
    "masked_fill",
    "masked_fill_",
    "put_along_axis",
    "put_along_axis_",
    "take",
    "take_along_axis",
]

method(subscripts.__getitem__)
method(subscripts.__setitem__)


@method
def gather(x: Tensor, index: Tensor, axis: int | Tensor | None = None, name: str | None = None) -> Tensor:
    """The slices along `axis` (0 by default) that `index` names. A 0-d index takes that axis away."""
    return named(_C_ops.gather(x, index, 0 if axis is None else plain(axis)), name)


@method
def take_along_axis(arr: Tensor, indices: Tensor, axis: int, broadcast: bool = True) -> Tensor:
    """From each line along `axis`, the elements that the matching line of `indices` names.

    On the other axes `indices` broadcasts to `arr`, or else covers just a leading part of it.
    """
    return _C_ops.take_along_axis(arr if broadcast else _leading(arr, indices, axis), indices, axis)


@method
def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: TensorData,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """`arr` with `values` put where `take_along_axis` reads, by "assign", "add", "mul", "mean", "amax" or "amin".

    Without `include_self`, an element that is written to takes no part in the result itself.
    """
    if not broadcast and isinstance(arr, TensorBase):
        return put_along_axis_(arr.clone(), indices, values, axis, reduce, include_self, broadcast)
    return _put(arr, indices, as_values(values, arr), axis, reduce, include_self)


@method
def put_along_axis_(
    arr: Tensor,
    indices: Tensor,
    values: TensorData,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """`put_along_axis`, written into `arr`."""
    target, values = arr, as_values(values, arr)
    if not broadcast:
        target, values = _leading(arr, indices, axis), _leading(values, indices, None)
    if reduce in ("assign", "add"):
        _C_ops.put_along_axis_(target, indices, values, axis, reduce, include_self)
    else:  # the gradient needs the old elements
        _C_ops.assign_out_(_put(_C_ops.assign(target), indices, values, axis, reduce, include_self), target)
    return arr


def _put(arr: Tensor, indices: Tensor, values: Tensor, axis: int, reduce: str, include_self: bool) -> Tensor:
    if reduce in ("assign", "add"):
        return _C_ops.put_along_axis(arr, indices, values, axis, reduce, include_self)
    if reduce in ("mul", "multiply", "amax", "amin"):
        return _C_ops.put_reduced(arr, indices, values, axis, reduce.removesuffix("tiply"), include_self)
    if reduce != "mean":
        raise ValueError(f"put_along_axis: reduce must be assign, add, mul, mean, amax or amin, got {reduce!r}")
    wide = "int64" if arr.dtype.kind == "int" else arr.dtype.compute
    ones = _C_ops.ones_like(arr, wide), _C_ops.ones_like(values, wide)
    sums, counts = (
        _C_ops.put_along_axis(cast_if(old, wide), indices, cast_if(new, wide), axis, "add", include_self)
        for old, new in ((arr, values), ones)
    )
    return cast_if(sums // counts if wide == "int64" else sums / counts, arr.dtype)


def _leading(x: Tensor, like: Tensor, axis: int | None) -> Tensor:
    """The corner of `x` that is as large as `like` on every axis but `axis`."""
    if not (isinstance(x, TensorBase) and isinstance(like, TensorBase) and x.ndim == like.ndim):
        return x  # the op says what is wrong
    whole = None if axis is None else normalize_axis(axis, x.ndim)
    return x[tuple(slice(None if i == whole else size_along(like, i)) for i in range(x.ndim))]


@method
def masked_fill(x: Tensor, mask: Tensor, value: TensorData, name: str | None = None) -> Tensor:
    """`x` with `value`, a number or a tensor, wherever the bool `mask` is set. All three broadcast."""
    return named(_C_ops.masked_fill(x, mask, as_values(value, x)), name)


@method
def masked_fill_(x: Tensor, mask: Tensor, value: TensorData, name: str | None = None) -> Tensor:
    """`masked_fill`, written into `x`."""
    return named(_C_ops.masked_fill_(x, mask, as_values(value, x)), name)


@method
def index_put(
    x: Tensor, indices: Sequence[Tensor], value: TensorData, accumulate: bool = False, name: str | None = None
) -> Tensor:
    """`x` with `value` written, or added, at `x[indices]`, where `indices` is a tuple of tensors."""
    return named(_C_ops.index_put(x, indices, as_values(value, x), accumulate), name)


@method
def index_put_(
    x: Tensor, indices: Sequence[Tensor], value: TensorData, accumulate: bool = False, name: str | None = None
) -> Tensor:
    """`index_put`, written into `x`."""
    return named(_C_ops.index_put_(x, indices, as_values(value, x), accumulate), name)


@method
def index_add(x: Tensor, index: Tensor, axis: int, value: Tensor, alpha: float = 1, name: str | None = None) -> Tensor:
    """`x` with `alpha * value` added to the slices along `axis` that `index` names."""
    return named(_C_ops.index_add(x, index, value if alpha == 1 else value * alpha, axis), name)


@method
def index_add_(x: Tensor, index: Tensor, axis: int, value: Tensor, alpha: float = 1, name: str | None = None) -> Tensor:
    """`index_add`, written into `x`."""
    return named(_C_ops.index_add_(x, index, value if alpha == 1 else value * alpha, axis), name)


@method
def take(x: Tensor, index: Tensor, mode: str = "raise", name: str | None = None) -> Tensor:
    """The elements at these positions of the flattened x. One out of range may "raise", "wrap" or "clip"."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: mode must be 'raise', 'wrap' or 'clip', got {mode!r}")
    if not (isinstance(index, TensorBase) and index.dtype.kind == "int"):
        raise TypeError("take: index must be a Tensor of integers")
    flat = _C_ops.flatten(x)
    if mode != "raise" and flat.size:
        index, size = cast_if(index, "int64"), size_along(flat, 0)
        index = index % size if mode == "wrap" else index.clip(0, size - 1)
    return named(_C_ops.index_get(flat, [index]), name)
