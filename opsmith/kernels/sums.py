"""Sums and means. Short runs are added in the input's type and their totals in 64 bits, so long sums stay exact."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection
from typing import Any

from opsmith.runtime import (
    ALL_DTYPES,
    Buffer,
    Context,
    DType,
    Meta,
    composite,
    elementwise,
    infer_meta,
    kernel,
    lowering,
    normalize_axes,
    prange,
    shapes_agree,
    sizes_agree,
)
from opsmith.runtime.cpu.reductions import loose_add

Axes = tuple[int, ...]
_RUN = 512  # elements added in the input's type, spread over the vector lanes
_STRIP = 1024  # columns whose totals stay in the first-level cache
_PIECE = 1 << 15  # a sum with few results is cut into pieces this long, for the threads


def reduced_axes(axis: Axes, ndim: int) -> Axes:
    """No axes means all of them."""
    axes = normalize_axes(axis, ndim)
    return axes if axes and ndim else tuple(range(ndim))


@infer_meta
def ReduceInferMeta(x: Meta, axis: Axes, keepdim: bool) -> Meta:
    axes = reduced_axes(axis, x.ndim)
    return Meta([1 if i in axes else n for i, n in enumerate(x.shape) if keepdim or i not in axes], x.dtype)


@infer_meta
def SumInferMeta(x: Meta, axis: Axes, dtype: DType | None, keepdim: bool) -> Meta:
    return Meta(ReduceInferMeta(x, axis, keepdim).shape, dtype or (x.dtype if x.dtype.kind == "float" else "int64"))


@lowering(dtypes=ALL_DTYPES)
def sum_axes(ctx: Context, x: Buffer, axis: Axes, out: Buffer) -> None:
    if x.dtype.kind != out.dtype.kind or (x.dtype.kind == "float" and out.dtype.itemsize > x.dtype.itemsize):
        x = ctx.contiguous(x, out.dtype)
    ctx.copy(wide_sum(ctx, x, reduced_axes(axis, x.ndim)).reshape(*out.shape), out)


@lowering
def mean_axes(ctx: Context, x: Buffer, axis: Axes, out: Buffer) -> None:
    axes = reduced_axes(axis, x.ndim)
    count = float(math.prod(x.shape[i] for i in axes))
    ctx.map(_divide, wide_sum(ctx, x, axes).reshape(*out.shape), count, out=out)


@elementwise
def _divide(x: float, count: float) -> float:
    return x / count


@infer_meta
def ReduceAsInferMeta(x: Meta, target: Meta) -> Meta:
    pairs = zip(reversed(x.shape), reversed(target.shape), strict=False)
    if target.ndim > x.ndim and target.size == x.size == 1:
        return Meta(target.shape, x.dtype)
    if target.ndim > x.ndim or not all(small == 1 or sizes_agree(large, small) for large, small in pairs):
        raise ValueError("target does not broadcast to x")
    return Meta(target.shape, x.dtype)


@lowering(dtypes=ALL_DTYPES)
def reduce_as(ctx: Context, x: Buffer, out: Buffer) -> None:
    sum_to(ctx, x, out)


def sum_to(ctx: Context, x: Buffer, out: Buffer) -> None:
    if x.size == out.size and x.size:
        ctx.copy(ctx.reshape(x, out.shape), out)
        return
    out.broadcast_to(x.shape)  # raises unless the shapes fit
    kept = (1,) * (x.ndim - out.ndim) + out.shape
    axes = [i for i, size in enumerate(kept) if size != x.shape[i]]
    ctx.copy(wide_sum(ctx, x, axes).reshape(*out.shape), out)


def wide_sum(ctx: Context, x: Buffer, axes: Collection[int]) -> Buffer:
    """The sums as contiguous float64 or int64, or `x` itself if there is nothing to add."""
    wide = "float64" if x.dtype.kind == "float" else "int64"
    x = ctx.contiguous(x, x.dtype if x.dtype.kind == "float" else wide)
    sized = [(i in axes, size) for i, size in enumerate(x.shape) if size != 1]
    runs = [(summed, math.prod(n for _, n in run)) for summed, run in itertools.groupby(sized, lambda item: item[0])]
    shape = [size for _, size in runs]
    for position in reversed([position for position, (summed, _) in enumerate(runs) if summed]):
        outer, inner = math.prod(shape[:position]), math.prod(shape[position + 1 :])
        while shape[position] != 1:
            length = shape[position]
            tasks = max(outer * -(-inner // _STRIP), 1)
            shape[position] = max(1, min(length * min(inner, _STRIP) // _PIECE, 16 // tasks, length // 2))
            totals = ctx.scratch((outer, shape[position], inner), wide)
            if inner == 1:
                ctx.launch(_sum_rows, x.reshape(outer, length), out=totals.reshape(outer, shape[position]))
            else:
                ctx.launch(_sum_columns, x.reshape(outer, length, inner), out=totals)
            x = totals
    return x


@kernel
def _sum_rows(x: Any, out: Any) -> None:
    length, pieces = x.shape[1], out.shape[1]
    for task in prange(out.size):
        row, piece = task // pieces, task % pieces
        total, stop = out.dtype.type(0), length * (piece + 1) // pieces
        for start in range(length * piece // pieces, stop, _RUN):
            run, partial = x[row, start : min(start + _RUN, stop)], x.dtype.type(0)
            for i in range(len(run)):
                partial = loose_add(partial, run[i])
            total += partial
        out[row, piece] = total


@kernel
def _sum_columns(x: Any, out: Any) -> None:
    length, pieces = x.shape[1], out.shape[1]
    strips = (x.shape[2] + _STRIP - 1) // _STRIP
    for task in prange(out.shape[0] * pieces * strips):
        plane, piece, left = task // (pieces * strips), task // strips % pieces, task % strips * _STRIP
        totals, block = out[plane, piece, left : left + _STRIP], x[plane]
        for i in range(len(totals)):
            totals[i] = 0
        row, stop = length * piece // pieces, length * (piece + 1) // pieces
        while row + 4 <= stop:
            a, b, c, d = block[row, left:], block[row + 1, left:], block[row + 2, left:], block[row + 3, left:]
            for i in range(len(totals)):
                totals[i] += (a[i] + b[i]) + (c[i] + d[i])
            row += 4
        for last in range(row, stop):
            a = block[last, left:]
            for i in range(len(totals)):
                totals[i] += a[i]


@infer_meta
def SpreadInferMeta(x: Meta, like: Meta, axis: Axes, keepdim: bool) -> Meta:
    if not shapes_agree(x.shape, ReduceInferMeta(like, axis, keepdim).shape):
        raise ValueError(f"x is not a reduction of `like` over the axes {list(axis)}")
    return Meta(like.shape, x.dtype)


@lowering
def spread(ctx: Context, x: Buffer, axis: Axes, mean: bool, out: Buffer) -> None:
    axes = reduced_axes(axis, out.ndim)
    x = ctx.reshape(x, [1 if i in axes else size for i, size in enumerate(out.shape)])
    if mean:
        ctx.map(_divide, x, float(math.prod(out.shape[i] for i in axes)), out=out)
    else:
        ctx.copy(x, out)


@composite
def spread_grad(ops: Any, out_grad: Any, axis: Axes, keepdim: bool, mean: bool) -> Any:
    return ops.mean(out_grad, axis, keepdim) if mean else ops.sum(out_grad, axis, None, keepdim)
