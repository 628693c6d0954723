"""Tensors of listed values, powers, masks of lengths, and the positions in a triangle."""

from __future__ import annotations

import math
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from opsmith.kernels.meta import Array, CreateInferMeta, size_along
from opsmith.runtime import (
    ANY_DTYPE,
    Buffer,
    Context,
    DType,
    Meta,
    composite,
    infer_meta,
    kernel,
    lowering,
    normalize_axis,
    prange,
)
from opsmith.runtime.dtypes import get_default_dtype
from opsmith.runtime.eager.placement import place_of

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

Ints = tuple[int, ...]


@composite
def full_with_tensor(ops: ModuleType, value: Tensor, shape: Ints, dtype: DType | None) -> object:
    if value.size not in (1, -1):
        raise ValueError(f"full_with_tensor: value must have one element, got {value.meta}")
    return ops.cast(ops.expand(ops.reshape(value, ()), shape), dtype)


@composite
def full_batch_size_like(
    ops: ModuleType, input: Tensor, shape: Ints, dtype: DType, value: float, source: int, target: int, place: str | None
) -> object:
    target = normalize_axis(target, len(shape), "full_batch_size_like: output_dim_idx")
    batch = size_along(ops, input, normalize_axis(source, input.ndim, "full_batch_size_like: input_dim_idx"))
    return ops.full([*shape[:target], batch, *shape[target + 1 :]], value, dtype, place or place_of(input))


@infer_meta
def AssignValueInferMeta(shape: Ints, dtype: DType | None, values: tuple[float, ...]) -> Meta:
    if len(values) != math.prod(shape):
        raise ValueError(f"shape {list(shape)} does not hold {len(values)} values")
    return CreateInferMeta(shape, dtype)


@lowering(dtypes=ANY_DTYPE)
def assign_value(ctx: Context, values: tuple[float, ...], out: Buffer) -> None:
    ctx.copy(ctx.constant(np.reshape(values, out.shape)), out)


@composite
def logspace(
    ops: ModuleType, start: float, stop: float, num: int, base: float, dtype: DType | None, place: str | None
) -> object:
    exponents, dtype = ops.linspace(start, stop, num, "float64", place), dtype or get_default_dtype()
    powers = ops.elementwise_pow(ops.full((), base, "float64", place), exponents)
    if dtype.kind == "int":  # a power that rounding has left just short of a whole number is not cut down
        whole = ops.round(powers)
        powers = ops.where(ops.isclose(powers, whole, 1e-13, 0.0), whole, powers)
    return ops.cast(powers, dtype)


@composite
def sequence_mask(ops: ModuleType, x: Tensor, max_len: float | Tensor, out_dtype: DType | None) -> object:
    lengths = ops.cast(ops.ceil(x) if x.is_floating_point() else x, "int64")
    if isinstance(max_len, (int, float)) and max_len < 0:
        max_len = ops.max(ops.pad(ops.flatten(lengths), [0, 1], 0))
    positions = ops.arange(0, max_len, 1, "int64", place_of(x))
    return ops.cast(ops.less_than(positions, ops.unsqueeze(lengths, -1)), out_dtype or "int64")


@composite
def is_empty(ops: ModuleType, x: Tensor) -> object:
    return ops.logical_not(ops.numel(x))


def _band(rows: int, columns: int, offset: int, is_lower: bool) -> tuple[int, int]:
    """The first diagonal of a triangle, and the one after its last."""
    edge = min(max(offset + is_lower, -rows), columns)
    return (-rows, edge) if is_lower else (edge, columns)


def _ramp(count: int, top: int) -> int:
    """The sum of the numbers below `count`, each clipped to [0, top]."""
    rising = min(max(count, 0), top)
    return rising * (rising - 1) // 2 + max(count - top, 0) * top


def _count_in_band(rows: int, columns: int, first: int, end: int) -> int:
    return _ramp(rows + end, columns) - _ramp(end, columns) - _ramp(rows + first, columns) + _ramp(first, columns)


@infer_meta
def TriangleIndicesInferMeta(rows: int, columns: int, offset: int, is_lower: bool, dtype: DType | None) -> Meta:
    if not (0 <= rows < 1 << 31 and 0 <= columns < 1 << 31):
        raise ValueError(f"the numbers of rows and columns must lie in [0, 2**31), got {rows} and {columns}")
    return Meta([2, _count_in_band(rows, columns, *_band(rows, columns, offset, is_lower))], dtype or "int64")


@lowering(dtypes=("int32", "int64"))
def triangle_indices(ctx: Context, rows: int, columns: int, offset: int, is_lower: bool, out: Buffer) -> None:
    first, end = _band(rows, columns, offset, is_lower)
    ctx.launch(_list_band, max(1 - end, 0), min(rows, columns - first), columns, first, end, out=out)


@kernel(backend="any", dtypes=("int32", "int64"), check_bounds=False, check_races=False)
def _list_band(top: int, bottom: int, columns: int, first: int, end: int, out: Array) -> None:
    for line in prange(bottom - top):
        row = top + line
        start, left = _count_in_band(row, columns, first, end), max(row + first, 0)
        rows, across = out[0, start:], out[1, start:]
        for i in range(min(row + end, columns) - left):
            rows[i], across[i] = row, left + i
