"""Ranking and sorting."""

from __future__ import annotations

from typing import Literal, overload

from opsmith.generated import _C_ops
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.ops.argument_types import DTypeLike, TopK
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.known import plain

__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "argwhere",
    "kthvalue",
    "msort",
    "nonzero",
    "sort",
    "topk",
]


@method
def argmax(
    x: Tensor,
    axis: int | Tensor | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Tensor:
    """The position of the first largest element along `axis`, or in the flattened tensor. NaN wins."""
    return named(_C_ops.argmax(x, 0 if axis is None else plain(axis), keepdim, axis is None, dtype), name)


@method
def argmin(
    x: Tensor,
    axis: int | Tensor | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Tensor:
    """The position of the first smallest element along `axis`, or in the flattened tensor. NaN wins."""
    return named(_C_ops.argmin(x, 0 if axis is None else plain(axis), keepdim, axis is None, dtype), name)


@method
def argsort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None
) -> Tensor:
    """The positions that sort `x` along `axis`. Ties always keep their order, and NaN is largest."""
    return named(_C_ops.argsort(x, axis, descending, stable)[1], name)


@method
def sort(x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None) -> Tensor:
    """`x` sorted along `axis`. Ties always keep their order, and NaN is largest."""
    return named(_C_ops.argsort(x, axis, descending, stable)[0], name)


@method
def topk(
    x: Tensor,
    k: int | Tensor,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: str | None = None,
) -> TopK:
    """The `k` largest or smallest elements along `axis` (the last by default), in order, and their positions."""
    return named(TopK(*_C_ops.topk(x, k, -1 if axis is None else axis, largest, sorted)), name)


@method
def kthvalue(
    x: Tensor, k: int, axis: int | None = None, keepdim: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The `k`th smallest element along `axis` (the last by default), counting from 1, and its position."""
    return named(_C_ops.kthvalue(x, k, -1 if axis is None else axis, keepdim), name)


@overload
def nonzero(x: Tensor, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(x: Tensor, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
@overload
def nonzero(x: Tensor, as_tuple: bool) -> Tensor | tuple[Tensor, ...]: ...
@method
def nonzero(x: Tensor, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """The coordinates of the elements that are not zero: a row for each, or a vector for each axis."""
    coordinates = _C_ops.nonzero(x)
    return tuple(_C_ops.unbind(coordinates, 1)) if as_tuple else coordinates


@method
def argwhere(input: Tensor) -> Tensor:
    """The same as `nonzero`."""
    return _C_ops.nonzero(input)


@method
def msort(input: Tensor) -> Tensor:
    """`sort` along the first axis."""
    return _C_ops.argsort(input, 0)[0]
