"""max, min, any and all. A NaN wins, and elements that tie share the gradient."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.meta import any_unknown
from opsmith.kernels.reduction.mapped import Mapped, reduce_mapped
from opsmith.kernels.reduction.reduce import (
    Axes,
    ReduceInferMeta,
    count_over,
    kept_shape,
    reduce,
    reduced_axes,
    require_like,
)
from opsmith.runtime import ALL_DTYPES, Buffer, Context, Meta, composite, elementwise, infer_meta, lowering


@infer_meta
def ExtremeInferMeta(x: Meta, axis: Axes, keepdim: bool) -> Meta:
    if not any_unknown(axis) and count_over(x, reduced_axes(axis, x.ndim)) == 0:
        raise ValueError("an axis of size 0 has no largest or smallest element")
    return ReduceInferMeta(x, axis, keepdim)


@lowering(dtypes=ALL_DTYPES)
def max_axes(ctx: Context, x: Buffer, axis: Axes, out: Buffer) -> None:
    reduce(ctx, "max", x, reduced_axes(axis, x.ndim), out=out)


@lowering(dtypes=ALL_DTYPES)
def min_axes(ctx: Context, x: Buffer, axis: Axes, out: Buffer) -> None:
    reduce(ctx, "min", x, reduced_axes(axis, x.ndim), out=out)


@infer_meta
def TruthInferMeta(x: Meta, axis: Axes, keepdim: bool) -> Meta:
    return Meta(ReduceInferMeta(x, axis, keepdim).shape, "bool")


@lowering(dtypes=ALL_DTYPES)
def any_axes(ctx: Context, x: Buffer, axis: Axes, out: Buffer) -> None:
    _truth(ctx, "max", x, axis, out)


@lowering(dtypes=ALL_DTYPES)
def all_axes(ctx: Context, x: Buffer, axis: Axes, out: Buffer) -> None:
    _truth(ctx, "min", x, axis, out)


def _truth(ctx: Context, how: str, x: Buffer, axis: Axes, out: Buffer) -> None:
    if not x.size:
        ctx.fill(out, how == "min")
    elif x.dtype is out.dtype:
        reduce(ctx, how, x, reduced_axes(axis, x.ndim), out=out.bits())
    else:
        reduce_mapped(ctx, how, x, reduced_axes(axis, x.ndim), Mapped(out.dtype), out=out.bits())


@infer_meta
def ShareAmongTiesInferMeta(x: Meta, extreme: Meta, amount: Meta, axis: Axes, keepdim: bool) -> Meta:
    require_like("extreme", extreme, ReduceInferMeta(x, axis, keepdim))
    require_like("amount", amount, extreme)
    return x


@lowering
def share_among_ties(ctx: Context, x: Buffer, extreme: Buffer, amount: Buffer, axis: Axes, out: Buffer) -> None:
    axes = reduced_axes(axis, x.ndim)
    extreme, amount = (ctx.reshape(value, kept_shape(x.shape, axes)) for value in (extreme, amount))
    ctx.map(_where_tied, x, extreme, 1.0, 1.0, out=out)
    ties = reduce(ctx, "sum", out, axes, out=ctx.scratch(extreme.shape, x.dtype.compute))
    ctx.map(_where_tied, x, extreme, amount, ties, out=out)


@elementwise
def _where_tied(x: float, extreme: float, amount: float, ties: float) -> float:
    return amount / ties if x == extreme or x != x else 0.0


@composite
def share_among_ties_grad(ops: Any, x: Any, extreme: Any, out_grad: Any, axis: Axes, keepdim: bool) -> Any:
    shares = ops.share_among_ties(x, extreme, ops.full_like(extreme, 1), axis, keepdim)
    return ops.sum(ops.multiply(shares, out_grad), axis, None, keepdim)
