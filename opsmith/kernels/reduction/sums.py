"""Sums and means, and their gradients."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from opsmith.kernels.reduction.mapped import Mapped, reduce_mapped
from opsmith.kernels.reduction.reduce import Axes, ReduceInferMeta, count_over, kept_shape, reduce, reduced_axes
from opsmith.runtime import (
    ANY_DTYPE,
    INEXACT,
    PARTWISE,
    Buffer,
    Context,
    DType,
    Meta,
    composite,
    elementwise,
    infer_meta,
    lowering,
    shapes_agree,
    sizes_agree,
)


@infer_meta
def SumInferMeta(x: Meta, axis: Axes, dtype: DType | None, keepdim: bool) -> Meta:
    return Meta(ReduceInferMeta(x, axis, keepdim).shape, dtype or (x.dtype if x.dtype.is_inexact else "int64"))


@lowering(dtypes=ANY_DTYPE)
def sum_axes(ctx: Context, x: Buffer, axis: Axes, out: Buffer) -> None:
    if x.dtype.is_complex or out.dtype.is_complex:
        x = x if x.dtype is out.dtype else ctx.contiguous(x, out.dtype)
    is_cast = x.dtype.kind != out.dtype.kind and (x.dtype.kind, out.dtype.kind) != ("bool", "int")
    if is_cast or (out.dtype == "float64" and x.dtype is not out.dtype):
        reduce_mapped(ctx, "sum", x, reduced_axes(axis, x.ndim), Mapped(out.dtype), out=out)
    else:
        reduce(ctx, "sum", x, reduced_axes(axis, x.ndim), out=out)


@lowering(dtypes=INEXACT)
def mean_axes(ctx: Context, x: Buffer, axis: Axes, out: Buffer) -> None:
    reduce(ctx, "sum", x, reduced_axes(axis, x.ndim), mean=True, out=out)


@infer_meta
def ReduceAsInferMeta(x: Meta, target: Meta) -> Meta:
    pairs = zip(reversed(x.shape), reversed(target.shape), strict=False)
    if target.ndim > x.ndim and target.size == x.size == 1:
        return Meta(target.shape, x.dtype)
    if target.ndim > x.ndim or not all(small == 1 or sizes_agree(large, small) for large, small in pairs):
        raise ValueError("target does not broadcast to x")
    return Meta(target.shape, x.dtype)


@lowering(dtypes=ANY_DTYPE)
def reduce_as(ctx: Context, x: Buffer, out: Buffer) -> None:
    sum_to(ctx, x, out)


def sum_to(ctx: Context, x: Buffer, out: Buffer) -> None:
    if x.size == out.size and x.size and (x.ndim <= out.ndim or not out.is_contiguous):
        ctx.copy(ctx.reshape(x, out.shape), out)
        return
    out.broadcast_to(x.shape)  # raises unless the shapes fit
    kept = (1,) * (x.ndim - out.ndim) + out.shape
    axes = [i for i, size in enumerate(kept) if size != x.shape[i] or i < x.ndim - out.ndim]
    if out.is_contiguous:
        reduce(ctx, "sum", x, axes, out=out)
    else:
        ctx.copy(wide_sum(ctx, x, axes).reshape(*out.shape), out)


def wide_sum(ctx: Context, x: Buffer, axes: Collection[int]) -> Buffer:
    """The sums as contiguous float64 or int64."""
    return reduce(ctx, "sum", x, axes)


@infer_meta
def SpreadInferMeta(x: Meta, like: Meta, axis: Axes, keepdim: bool) -> Meta:
    if not shapes_agree(x.shape, ReduceInferMeta(like, axis, keepdim).shape):
        raise ValueError(f"x is not a reduction of `like` over the axes {list(axis)}")
    return Meta(like.shape, x.dtype)


@lowering(dtypes=INEXACT)
def spread_axes(ctx: Context, x: Buffer, axis: Axes, mean: bool, out: Buffer) -> None:
    axes = reduced_axes(axis, out.ndim)
    x = ctx.reshape(x, kept_shape(out.shape, axes))
    if mean:
        ctx.map(_divide, x, float(count_over(out, axes)), out=out)
    else:
        ctx.copy(x, out)


@elementwise(on_complex=PARTWISE)
def _divide(x: float, count: float) -> float:
    return x / count


@composite
def spread_grad(ops: Any, out_grad: Any, axis: Axes, keepdim: bool, mean: bool) -> Any:
    return ops.mean(out_grad, axis, keepdim) if mean else ops.sum(out_grad, axis, None, keepdim)
