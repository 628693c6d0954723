"""Ranking and sorting."""

from __future__ import annotations

from typing import Any, NamedTuple

from opsmith.generated import _C_ops
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.tensor import Tensor

__all__ = ["argmax", "argmin", "argsort", "nonzero", "sort", "topk"]


class TopK(NamedTuple):
    values: Any
    indices: Any


def plain(number: Any) -> Any:
    """An axis or a count may be given as a tensor of one integer."""
    return number.__index__() if isinstance(number, Tensor) else number


@method
def argmax(x: Any, axis: Any = None, keepdim: bool = False, dtype: Any = "int64", name: str | None = None) -> Any:
    """The position of the first largest element along `axis`, or in the flattened tensor. NaN wins."""
    return named(_C_ops.argmax(x, 0 if axis is None else plain(axis), keepdim, axis is None, dtype), name)


@method
def argmin(x: Any, axis: Any = None, keepdim: bool = False, dtype: Any = "int64", name: str | None = None) -> Any:
    """The position of the first smallest element along `axis`, or in the flattened tensor. NaN wins."""
    return named(_C_ops.argmin(x, 0 if axis is None else plain(axis), keepdim, axis is None, dtype), name)


@method
def argsort(x: Any, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None) -> Any:
    """The positions that sort `x` along `axis`. Ties always keep their order, and NaN is largest."""
    return named(_C_ops.argsort(x, axis, descending, stable)[1], name)


@method
def sort(x: Any, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None) -> Any:
    """`x` sorted along `axis`. Ties always keep their order, and NaN is largest."""
    return named(_C_ops.argsort(x, axis, descending, stable)[0], name)


@method
def topk(
    x: Any, k: Any, axis: int | None = None, largest: bool = True, sorted: bool = True, name: str | None = None
) -> Any:
    """The `k` largest or smallest elements along `axis` (the last by default), in order, and their positions."""
    return named(TopK(*_C_ops.topk(x, plain(k), -1 if axis is None else axis, largest, sorted)), name)


@method
def nonzero(x: Any, as_tuple: bool = False) -> Any:
    """The coordinates of the elements that are not zero: a row for each, or a vector for each axis."""
    coordinates = _C_ops.nonzero(x)
    return tuple(_C_ops.unbind(coordinates, 1)) if as_tuple else coordinates
