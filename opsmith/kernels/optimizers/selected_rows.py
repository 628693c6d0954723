"""The ops on the indices and values of a gradient that is stored as rows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from opsmith.kernels.indexing.take_put import Selection, put, take, take_grad
from opsmith.kernels.meta import Array, Floats, Integers, Ops
from opsmith.kernels.sorting.ops import rank
from opsmith.runtime import (
    Buffer,
    Context,
    Meta,
    Rows,
    arraywise,
    composite,
    elementwise,
    infer_meta,
    kernel,
    lowering,
    prange,
    shapes_agree,
    sizes_agree,
)

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor


def _check_rows(indices: Meta, values: Meta) -> None:
    if indices.ndim != 1 or indices.dtype != "int64":
        raise ValueError("argument 'indices' must be a vector of int64")
    if not values.ndim or not sizes_agree(values.shape[0], indices.shape[0]):
        raise ValueError("argument 'values' must have a row for each index")


def _select(ctx: Context, indices: Buffer, whole: Buffer) -> Selection:
    height, *rest = whole.shape
    checked = ctx.scratch(indices.shape, "int64")
    ctx.launch(_checked_indices, indices, height, out=checked)
    return Selection(checked, (1, height, math.prod(rest)), (indices.size, *rest))


@kernel(backend="any", check_bounds=False, check_races=False)
def _checked_indices(indices: Integers, height: int, checked: Integers) -> None:
    for i in prange(len(indices)):
        row = indices[i]
        if not -1 <= row < height:
            raise IndexError(f"index {row} is out of range for {height} rows")
        checked[i] = row


@infer_meta
def RowsToDenseInferMeta(indices: Meta, values: Meta, height: int) -> Meta:
    _check_rows(indices, values)
    if height < 0:
        raise ValueError(f"height must be at least 0, got {height}")
    return Meta((height, *values.shape[1:]), values.dtype)


@lowering
def rows_to_dense(ctx: Context, indices: Buffer, values: Buffer, out: Buffer) -> None:
    take_grad(ctx, values, _select(ctx, indices, out), out)


@composite
def rows_to_dense_grad(ops: Ops, indices: Tensor, out_grad: Tensor) -> Tensor:
    zeros = ops.full_like(out_grad[:1].sum(0, keepdim=True), 0)  # one row, even of an empty tensor
    return ops.index_select(ops.concat([zeros, out_grad]), indices + 1, 0)  # type: ignore[no-any-return]


@infer_meta
def MergeRowsInferMeta(indices: Meta, values: Meta, round_up: bool) -> tuple[Meta, Meta]:
    _check_rows(indices, values)
    count = indices.shape[0]
    if round_up and count > 1:
        count = 1 << (count - 1).bit_length()
    return Meta([count], "int64"), Meta((count, *values.shape[1:]), values.dtype)


@lowering
def merge_rows(ctx: Context, indices: Buffer, values: Buffer, merged_indices: Buffer, merged_values: Buffer) -> None:
    if not indices.size:
        return
    ordered, order = (ctx.scratch(indices.shape, "int64") for _ in range(2))
    rank(ctx, indices, 0, False, ordered, order)
    width = math.prod(values.shape[1:])
    outputs = merged_indices, merged_values.reshape(merged_indices.size, width)
    ctx.launch(_sum_runs, ordered, order, ctx.reshape(values, (indices.size, width)), out=outputs)


@kernel(backend="any", check_bounds=False, check_races=False)
def _sum_runs(ordered: Integers, order: Integers, values: Floats, indices: Integers, sums: Floats) -> None:
    """The sort is stable, so a row's values add up in the order in which they came."""
    count, width = values.shape
    for i in prange(len(indices)):
        is_first = i < count and ordered[i] >= 0 and (i == 0 or ordered[i] != ordered[i - 1])
        indices[i] = ordered[i] if is_first else -1
        total = sums[i]
        for column in range(width):
            total[column] = 0
        member = i
        while is_first and member < count and ordered[member] == ordered[i]:
            term = values[order[member]]
            for column in range(width):
                total[column] += term[column]
            member += 1


@arraywise
def nonzero_rows(counts: Array) -> Array:
    if counts.ndim != 1:
        raise ValueError("counts must be a vector")
    return np.where(counts != 0, np.arange(len(counts)), -1)


@infer_meta
def MoveRowsInferMeta(x: Meta, indices: Meta, values: Meta) -> None:
    _check_rows(indices, values)
    if not x.ndim or x.dtype is not values.dtype or not shapes_agree(x.shape[1:], values.shape[1:]):
        raise ValueError("the rows of 'values' must have the shape and dtype of those of 'x'")


@lowering
def take_rows(ctx: Context, x: Buffer, indices: Buffer, values: Buffer) -> None:
    ctx.copy(take(ctx, x, _select(ctx, indices, x), values if values.is_contiguous else None), values)


@lowering
def put_rows(ctx: Context, indices: Buffer, values: Buffer, x: Buffer) -> None:
    put(ctx, x, _select(ctx, indices, x), values, "assign", x)


@elementwise
def copy_dense(x: float) -> float:
    return x


@composite
def merge_selected_rows(ops: Ops, x: Rows) -> Tensor:
    return x.merged(round_up=False).as_tensor()


@composite
def scale_rows(ops: Ops, x: Rows, scale: float, bias: float, bias_after_scale: bool) -> Tensor:
    if isinstance(bias, (int, float)) and bias == 0:
        return x.with_values(ops.scale(x.values, scale)).as_tensor()
    dense = ops.rows_to_dense(x.indices, x.values, x.height)  # a bias reaches every row
    return ops.scale(dense, scale, bias, bias_after_scale)  # type: ignore[no-any-return]
