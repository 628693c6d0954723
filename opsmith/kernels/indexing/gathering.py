"""Ops that read by index. In their gradients, repeated indices add up."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.kernels.indexing.take_put import Selection, select, select_along, take, take_grad, true_positions
from opsmith.kernels.reduction.sums import sum_to
from opsmith.kernels.shape.slicing import gradient_of
from opsmith.runtime import (
    ALL_DTYPES,
    ANY_DTYPE,
    INEXACT,
    INTEGERS,
    Buffer,
    Context,
    Meta,
    broadcast_shapes,
    elementwise,
    infer_meta,
    kernel,
    lowering,
    normalize_axis,
    prange,
    shapes_agree,
)
from opsmith.runtime.planning.structured import plan_along

_LONGEST_LINE = 1 << 20  # whose positions a plan holds as a constant


def require_integers(index: Meta, name: str) -> None:
    if index.dtype.kind != "int":
        raise TypeError(f"{name} must hold integers, not {index.dtype}")


@infer_meta
def IndexGetInferMeta(x: Meta, indices: list[Meta], axis: int) -> Meta:
    stop, shapes = axis, []
    needed = sum(index.ndim if index.dtype.kind == "bool" else 1 for index in indices)
    if not 0 <= axis <= x.ndim - needed:
        raise IndexError(f"a tensor with {x.ndim} axes does not have {needed} to index from axis {axis} on")
    for index in indices:
        if index.dtype.is_inexact:
            raise IndexError(f"an index must hold integers or bools, not {index.dtype}")
        is_mask = index.dtype.kind == "bool"
        if is_mask and not shapes_agree(index.shape, covered := x.shape[stop : stop + index.ndim]):
            raise IndexError(f"a mask of shape {list(index.shape)} does not match axes of sizes {list(covered)}")
        shapes.append((-1,) if is_mask else index.shape)
        stop += index.ndim if is_mask else 1
    return Meta((*x.shape[:axis], *broadcast_shapes(*shapes), *x.shape[stop:]), x.dtype)


@lowering(dtypes=ANY_DTYPE)
def index_get(ctx: Context, x: Buffer, indices: list[Buffer], axis: int, out: Any) -> Buffer:
    return take(ctx, x, select(ctx, x.shape, indices, axis))


@infer_meta
def IndexGetGradInferMeta(x: Meta, indices: list[Meta], out_grad: Meta, axis: int) -> Meta:
    return gradient_of(x, IndexGetInferMeta(x, indices, axis), out_grad)


@lowering(dtypes=INEXACT)
def index_get_grad(ctx: Context, indices: list[Buffer], out_grad: Buffer, axis: int, x_grad: Buffer) -> None:
    take_grad(ctx, out_grad, select(ctx, x_grad.shape, indices, axis), x_grad)


@infer_meta
def GatherInferMeta(x: Meta, index: Meta, axis: int) -> Meta:
    require_integers(index, "index")
    if index.ndim > 2 or (index.ndim == 2 and index.shape[1] != 1):
        raise ValueError("index must be a number, a vector or a column")
    return IndexGetInferMeta(x, [Meta(index.shape[:1], index.dtype)], normalize_axis(axis, x.ndim))


def select_rows(ctx: Context, shape: tuple[int, ...], index: Buffer, axis: int) -> Selection:
    return select(ctx, shape, [index.reshape(*index.shape[:1])], axis % len(shape))


@lowering(dtypes=ANY_DTYPE)
def gather(ctx: Context, x: Buffer, index: Buffer, axis: int, out: Buffer) -> Buffer:
    return take(ctx, x, select_rows(ctx, x.shape, index, axis))


@infer_meta
def GatherGradInferMeta(x: Meta, index: Meta, out_grad: Meta, axis: int) -> Meta:
    return gradient_of(x, GatherInferMeta(x, index, axis), out_grad)


@lowering(dtypes=INEXACT)
def gather_grad(ctx: Context, index: Buffer, out_grad: Buffer, axis: int, x_grad: Buffer) -> None:
    take_grad(ctx, out_grad, select_rows(ctx, x_grad.shape, index, axis), x_grad)


@infer_meta
def GatherNdInferMeta(x: Meta, index: Meta) -> Meta:
    require_integers(index, "index")
    if not index.ndim or not 0 <= index.shape[-1] <= x.ndim:
        raise ValueError(f"the last axis of index must have a known size of at most {x.ndim}, the rank of x")
    return Meta((*index.shape[:-1], *x.shape[index.shape[-1] :]), x.dtype)


def _select_coordinates(ctx: Context, shape: tuple[int, ...], index: Buffer) -> Selection:
    if index.shape[-1]:
        return select(ctx, shape, [index[..., axis] for axis in range(index.shape[-1])], 0)
    return select(ctx, (1, *shape), [ctx.constant(0, "int64").broadcast_to(index.shape[:-1])], 0)


@lowering(dtypes=ANY_DTYPE)
def gather_nd(ctx: Context, x: Buffer, index: Buffer, out: Buffer) -> Buffer:
    return take(ctx, x, _select_coordinates(ctx, x.shape, index))


@infer_meta
def GatherNdGradInferMeta(x: Meta, index: Meta, out_grad: Meta) -> Meta:
    return gradient_of(x, GatherNdInferMeta(x, index), out_grad)


@lowering(dtypes=INEXACT)
def gather_nd_grad(ctx: Context, index: Buffer, out_grad: Buffer, x_grad: Buffer) -> None:
    take_grad(ctx, out_grad, _select_coordinates(ctx, x_grad.shape, index), x_grad)


@infer_meta
def TakeAlongAxisInferMeta(arr: Meta, indices: Meta, axis: int) -> Meta:
    require_integers(indices, "indices")
    axis = normalize_axis(axis, arr.ndim)
    if arr.ndim != indices.ndim:
        raise ValueError("indices must have as many axes as arr")
    return Meta(broadcast_shapes(_with_length(arr.shape, axis, (1,)), indices.shape), arr.dtype)


def _with_length(shape: tuple[int, ...], axis: int, length: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[:axis], *length, *shape[axis + 1 :]) if shape else ()


def select_elements(ctx: Context, arr: Buffer, indices: Buffer, axis: int) -> Selection:
    shape = TakeAlongAxisInferMeta(arr.meta, indices.meta, axis).shape
    return select_along(ctx, arr.shape, indices.broadcast_to(shape), normalize_axis(axis, arr.ndim))


def _lines(arr: Buffer, selected: Buffer, axis: int) -> tuple[int, ...]:
    """The shape of `arr` once it has a line for each line of the result."""
    axis = normalize_axis(axis, arr.ndim)
    return _with_length(selected.shape, axis, arr.shape[axis : axis + 1])


@lowering(dtypes=ANY_DTYPE)
def take_along_axis(ctx: Context, arr: Buffer, indices: Buffer, axis: int, out: Buffer) -> None:
    def lower(ctx: Context, arr: Buffer, indices: Buffer, out: Buffer) -> None:
        take(ctx, arr, select_elements(ctx, arr, indices, axis), out)

    lines = arr.broadcast_to(_lines(arr, out, axis))
    plan_along(ctx, [normalize_axis(axis, arr.ndim)], lower, lines, indices.broadcast_to(out.shape), out=[out])


@infer_meta
def TakeAlongAxisGradInferMeta(arr: Meta, indices: Meta, out_grad: Meta, axis: int) -> Meta:
    return gradient_of(arr, TakeAlongAxisInferMeta(arr, indices, axis), out_grad)


@lowering(dtypes=INEXACT)
def take_along_axis_grad(ctx: Context, indices: Buffer, out_grad: Buffer, axis: int, arr_grad: Buffer) -> None:
    shape = _lines(arr_grad, out_grad, axis)
    whole = arr_grad if shape == arr_grad.shape else ctx.scratch(shape, arr_grad.dtype)
    indices, axis = indices.broadcast_to(out_grad.shape), normalize_axis(axis, whole.ndim)

    def scatter(ctx: Context, indices: Buffer, out_grad: Buffer, whole: Buffer) -> None:
        take_grad(ctx, out_grad, select_elements(ctx, whole, indices, axis), whole)

    is_one_each = whole.ndim and indices.shape[axis] == 1 and 0 < shape[axis] <= _LONGEST_LINE
    if is_one_each and not whole.dtype.is_complex:
        _place_one_in_each_line(ctx, indices, out_grad, axis, whole)
    else:
        plan_along(ctx, [axis], scatter, indices, out_grad, out=[whole])
    sum_to(ctx, whole, arr_grad)


def _place_one_in_each_line(ctx: Context, indices: Buffer, values: Buffer, axis: int, out: Buffer) -> None:
    """As a sweep, which fuses with what reads it, so that the zeros are never stored."""
    size, chosen = out.shape[axis], ctx.scratch(indices.shape, "int32")
    ctx.map(_checked_position, indices, axis, size, out=chosen)
    positions = ctx.constant(np.arange(size), "int32")[(slice(None), *[None] * (out.ndim - 1 - axis))]
    ctx.map(_value_at, positions, chosen, values, out=out)


@elementwise(dtypes=INTEGERS)
def _checked_position(position: int, axis: int, size: int) -> int:
    if not -size <= position < size:
        raise IndexError(f"index {position} is out of range for axis {axis} of size {size}")
    return position + size if position < 0 else position


@elementwise(dtypes=ALL_DTYPES)
def _value_at(position: int, chosen: int, value: float) -> float:
    return value if position == chosen else 0.0


@infer_meta
def EmbeddingInferMeta(x: Meta, weight: Meta, padding_idx: int) -> Meta:
    require_integers(x, "x")
    if weight.ndim != 2:
        raise ValueError("weight must be a matrix with a row for each id")
    if padding_idx < -1 or 0 <= weight.shape[0] <= padding_idx:
        raise ValueError(f"padding_idx {padding_idx} is out of range for {weight.shape[0]} rows")
    return Meta((*x.shape, weight.shape[1]), weight.dtype)


def _select_ids(ctx: Context, x: Buffer, table: Buffer, padding_idx: int) -> Selection:
    (count, width), rows = table.shape, ctx.scratch([x.size], "int64")
    ctx.launch(_locate_ids, ctx.contiguous(x, "int64").reshape(x.size), count, padding_idx, out=rows)
    return Selection(rows, (1, count, width), (*x.shape, width))


@kernel(backend="any", check_bounds=False, check_races=False)
def _locate_ids(ids: Any, count: int, padding_idx: int, rows: Any) -> None:
    for i in prange(len(ids)):
        position = ids[i]
        if not 0 <= position < count:
            raise IndexError(f"index {position} is out of range for {count} rows")
        rows[i] = -1 if position == padding_idx else position


@lowering(dtypes=INEXACT)
def embedding(ctx: Context, x: Buffer, weight: Buffer, padding_idx: int, out: Buffer) -> Buffer:
    return take(ctx, weight, _select_ids(ctx, x, weight, padding_idx))


@infer_meta
def EmbeddingGradInferMeta(x: Meta, weight: Meta, out_grad: Meta, padding_idx: int) -> Meta:
    return gradient_of(weight, EmbeddingInferMeta(x, weight, padding_idx), out_grad)


@lowering(dtypes=INEXACT)
def embedding_grad(ctx: Context, x: Buffer, out_grad: Buffer, padding_idx: int, weight_grad: Buffer) -> None:
    take_grad(ctx, out_grad, _select_ids(ctx, x, weight_grad, padding_idx), weight_grad)


@infer_meta
def MaskedSelectInferMeta(x: Meta, mask: Meta) -> Meta:
    if mask.dtype.kind != "bool":
        raise TypeError(f"mask must hold bools, not {mask.dtype}")
    broadcast_shapes(x.shape, mask.shape)
    return Meta([-1], x.dtype)


@lowering(dtypes=ANY_DTYPE)
def masked_select(ctx: Context, x: Buffer, mask: Buffer, out: Meta) -> Buffer:
    shape = broadcast_shapes(x.shape, mask.shape)
    return take(ctx, x.broadcast_to(shape), select(ctx, shape, [mask.broadcast_to(shape)], 0))


@infer_meta
def MaskedSelectGradInferMeta(x: Meta, mask: Meta, out_grad: Meta) -> Meta:
    return gradient_of(x, MaskedSelectInferMeta(x, mask), out_grad)


@lowering(dtypes=INEXACT)
def masked_select_grad(ctx: Context, mask: Buffer, out_grad: Buffer, x_grad: Buffer) -> None:
    shape = broadcast_shapes(x_grad.shape, mask.shape)
    where, whole = select(ctx, shape, [mask.broadcast_to(shape)], 0), ctx.scratch(shape, x_grad.dtype)
    take_grad(ctx, out_grad, where, whole)
    sum_to(ctx, whole, x_grad)


@infer_meta
def NonzeroInferMeta(condition: Meta) -> Meta:
    return Meta([-1, condition.ndim], "int64")


@lowering(dtypes=ANY_DTYPE)
def nonzero(ctx: Context, condition: Buffer, out: Meta) -> Buffer:
    positions = true_positions(ctx, condition)
    coordinates = ctx.scratch([positions.size, condition.ndim], "int64")
    ctx.launch(_unravel, positions, list(condition.shape), out=coordinates)
    return coordinates


@kernel(backend="any", check_bounds=False, check_races=False)
def _unravel(positions: Any, shape: Any, coordinates: Any) -> None:
    for i in prange(len(positions)):
        rest = positions[i]
        for axis in range(len(shape) - 1, 0, -1):
            rest, coordinates[i, axis] = rest // shape[axis], rest % shape[axis]
        coordinates[i, 0] = rest
