"""Positions and sizes for `@composite` rules, which must also work where a program leaves sizes unknown."""

from __future__ import annotations

from types import ModuleType

from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor


def size_of(ops: ModuleType, x: Tensor, axis: int) -> int | Tensor:
    size: int | Tensor = x.shape[axis] if x.shape[axis] >= 0 else ops.shape(x)[axis]
    return size


def positions(ops: ModuleType, count: int | Tensor, beside: Tensor) -> Tensor:
    """0 to `count - 1`, on the device of `beside`."""
    numbers: Tensor = ops.arange(0, count, 1, "int64", place_of(beside))
    return numbers


def checked_below(ops: ModuleType, index: Tensor, bound: int | Tensor) -> Tensor:
    """`index` as int64, through a lookup that raises IndexError unless it is from 0 to `bound - 1`."""
    flat = ops.flatten(index, 0, -1)
    flat = ops.where(flat < 0, flat - bound, flat)  # or it would count from the end
    checked: Tensor = ops.reshape_as(ops.index_select(positions(ops, bound, index), flat), index)
    return checked
