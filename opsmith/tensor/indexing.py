"""Reading and writing by index."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith.generated import _C_ops
from opsmith.runtime import normalize_axis
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.ops.argument_types import TensorData
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor import subscripts
from opsmith.tensor.search import plain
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
    """`arr` with `values` written ("assign") or added ("add") where `take_along_axis` reads.

    Without `include_self`, an element that is added to starts from zero.
    """
    if not broadcast and isinstance(arr, TensorBase):
        return put_along_axis_(arr.clone(), indices, values, axis, reduce, include_self, broadcast)
    return _C_ops.put_along_axis(arr, indices, as_values(values, arr), axis, _supported(reduce), include_self)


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
    _C_ops.put_along_axis_(target, indices, values, axis, _supported(reduce), include_self)
    return arr


def _supported(reduce: str) -> str:
    if reduce in ("mul", "multiply", "mean", "amax", "amin"):
        raise NotImplementedError(f"put_along_axis: reduce={reduce!r} is not supported; use 'assign' or 'add'")
    return reduce


def _leading(x: Tensor, like: Tensor, axis: int | None) -> Tensor:
    """The corner of `x` that is as large as `like` on every axis but `axis`."""
    if not (isinstance(x, TensorBase) and isinstance(like, TensorBase) and x.ndim == like.ndim):
        return x  # the op says what is wrong
    whole = None if axis is None else normalize_axis(axis, x.ndim)
    return x[tuple(slice(None if i == whole or size < 0 else size) for i, size in enumerate(like.shape))]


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
