"""softmax, log_softmax and logsumexp. Each subtracts the largest element first, so that exp cannot overflow."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from opsmith.kernels.elementwise.arithmetic import multiply
from opsmith.kernels.grid import thread_teams
from opsmith.kernels.normalization import softmax_cuda
from opsmith.kernels.reduction.reduce import (
    Axes,
    kept_shape,
    outer_axis_inner,
    reduce,
    reduce_run,
    reduced_axes,
    require_like,
)
from opsmith.kernels.simd.vectors import LANES, exp_nonpositive, fold, load, neutral, store, typed_like, widen
from opsmith.runtime import (
    Buffer,
    Context,
    Meta,
    composite,
    elementwise,
    infer_meta,
    kernel,
    lowering,
    normalize_axis,
    prange,
)
from opsmith.runtime.planning.structured import plan_along

_BLOCK = 1024  # short rows go through each stage this many elements at a time, so that their latencies overlap
_LONGEST = 1 << 18  # of the rows that fit in a workspace
_PEAKS, _FACTORS = _LONGEST + LANES, _LONGEST + LANES + _BLOCK  # where it holds a number for each row


@infer_meta
def SoftmaxInferMeta(x: Meta, axis: int) -> Meta:
    normalize_axis(axis, x.ndim)
    return x


@lowering
def softmax(ctx: Context, x: Buffer, axis: int, out: Buffer) -> None:
    _forward(ctx, "plain", x, axis, out)


@lowering
def log_softmax(ctx: Context, x: Buffer, axis: int, out: Buffer) -> None:
    _forward(ctx, "log", x, axis, out)


def _forward(ctx: Context, form: str, x: Buffer, axis: int, out: Buffer) -> None:
    axis = normalize_axis(axis, x.ndim)
    whole, parts = (partial(plan, form, axis) for plan in (_plan_forward, _forward_in_parts))
    plan_along(ctx, [axis], whole, x, out=[out], in_parts=parts)


def _plan_forward(form: str, axis: int, ctx: Context, x: Buffer, out: Buffer) -> None:
    shape = outer_axis_inner(x.shape, axis)
    x, out = ctx.contiguous(x).reshape(*shape), out.reshape(*shape)
    if ctx.backend == "cuda" and not thread_teams.arrange(*shape).has_too_few_blocks:
        softmax_cuda.forward(ctx, form, x, out)
    elif ctx.backend == "cpu" and shape[2] == 1 and shape[1] <= _LONGEST:
        ctx.launch(_rows, form, x, out=out)
    else:
        _forward_in_parts(form, 1, ctx, x, out, shares=None if x.dtype.is_half else out)


def _forward_in_parts(form: str, axis: int, ctx: Context, x: Buffer, out: Buffer, shares: Buffer | None = None) -> None:
    if form == "log":
        peak, total = _peak_and_total(ctx, x, (axis,))
        log_total = ctx.scratch(total.shape, peak.dtype)
        ctx.map(_log_total, 0.0, total, out=log_total)
        ctx.map(_log_share, x, peak, log_total, out=out)
    else:
        shares = shares or ctx.scratch(x.shape, x.dtype.compute)
        ctx.map(_share, x, peak := reduce(ctx, "max", x, [axis]), out=shares)
        ctx.map(_ratio, shares, reduce(ctx, "sum", shares, [axis], out=ctx.scratch(peak.shape, peak.dtype)), out=out)


def _peak_and_total(ctx: Context, x: Buffer, axes: Axes) -> tuple[Buffer, Buffer]:
    peak = reduce(ctx, "max", x, axes)
    return peak, reduce(ctx, "sum", x, axes, term="exp(x - c)", center=peak)


@elementwise
def _share(x: float, peak: float) -> float:
    return math.exp(x - peak)


@elementwise
def _ratio(share: float, total: float) -> float:
    return share / total


@elementwise
def _log_share(x: float, peak: float, log_total: float) -> float:
    return (x - peak) - log_total


@kernel(check_bounds=False, check_races=False)
def _rows(form: str, x: Any, out: Any, *, workspace: Any) -> None:
    length, real = x.shape[1], x.dtype.type
    block, shares = max(_BLOCK // length, 1), typed_like(workspace, neutral("peak", x))
    for first in prange(0, len(x), block):
        rows = min(block, len(x) - first)
        begin, size = first * length, rows * length
        # A store may spill into the block's next row, which is written later: masked stores can be slow.
        for row in range(rows):
            shares[_PEAKS + row] = peak = reduce_run("peak", x, begin + row * length, length)
            for i in range(row * length, (row + 1) * length, LANES):
                store(shares, i, LANES, load(x, begin + i, size - i, 0) - peak)
        for i in range(0, size, LANES):
            store(shares, i, LANES, exp_nonpositive(load(shares, i, LANES, 0)))
        for row in range(rows):
            shares[_FACTORS + row] = reduce_run("sum", shares, row * length, length)
        for row in range(_FACTORS, _FACTORS + rows):
            shares[row] = real(1) / shares[row] if form == "plain" else math.log(shares[row])
        for row in range(rows):
            peak, factor = shares[_PEAKS + row], shares[_FACTORS + row]
            for i in range(row * length, (row + 1) * length, LANES):
                if form == "plain":
                    store(out, begin + i, size - i, load(shares, i, LANES, 0) * factor)
                else:
                    store(out, begin + i, size - i, (load(x, begin + i, size - i, 0) - peak) - factor)


@infer_meta
def SoftmaxGradInferMeta(out: Meta, out_grad: Meta, axis: int) -> Meta:
    require_like("out_grad", out_grad, out)
    return SoftmaxInferMeta(out, axis)


@lowering
def softmax_grad(ctx: Context, out: Buffer, out_grad: Buffer, axis: int, x_grad: Buffer) -> None:
    _backward(ctx, "plain", out, out_grad, axis, x_grad)


@lowering
def log_softmax_grad(ctx: Context, out: Buffer, out_grad: Buffer, axis: int, x_grad: Buffer) -> None:
    _backward(ctx, "log", out, out_grad, axis, x_grad)


def _backward(ctx: Context, form: str, out: Buffer, grad: Buffer, axis: int, x_grad: Buffer) -> None:
    axis = normalize_axis(axis, out.ndim)
    parts = partial(_backward_in_parts, axis) if form == "plain" else None
    plan_along(ctx, [axis], partial(_plan_backward, form, axis), out, grad, out=[x_grad], in_parts=parts)


def _backward_in_parts(axis: int, ctx: Context, out: Buffer, grad: Buffer, x_grad: Buffer) -> None:
    products = ctx.scratch(out.shape, out.dtype.compute)
    ctx.map(multiply, out, grad, out=products)
    total = ctx.scratch(kept_shape(out.shape, [axis]), products.dtype)
    ctx.map(_share_grad, out, grad, reduce(ctx, "sum", products, [axis], out=total), out=x_grad)


def _plan_backward(form: str, axis: int, ctx: Context, out: Buffer, grad: Buffer, x_grad: Buffer) -> None:
    shape = outer_axis_inner(out.shape, axis)
    out, grad, x_grad = (ctx.contiguous(value).reshape(*shape) for value in (out, grad, x_grad))
    if ctx.backend == "cuda" and not thread_teams.arrange(*shape).has_too_few_blocks:
        softmax_cuda.backward(ctx, form, out, grad, x_grad)
        return
    if ctx.backend == "cpu" and shape[2] == 1:
        ctx.launch(_rows_grad, form, out, grad, out=x_grad)
        return
    total = ctx.scratch((shape[0], 1, shape[2]), out.dtype.compute)
    if form == "plain":
        ctx.map(_share_grad, out, grad, reduce(ctx, "sum", grad, [1], term="x y", y=out, out=total), out=x_grad)
    else:
        ctx.map(_log_share_grad, out, grad, reduce(ctx, "sum", grad, [1], out=total), out=x_grad)


@elementwise
def _share_grad(out: float, grad: float, total: float) -> float:
    return out * (grad - total)


@elementwise
def _log_share_grad(out: float, grad: float, total: float) -> float:
    return grad - math.exp(out) * total


@kernel(check_bounds=False, check_races=False)
def _rows_grad(form: str, out: Any, out_grad: Any, x_grad: Any) -> None:
    length = out.shape[1]
    block = max(_BLOCK // length, 1)
    for first in prange(0, len(out), block):
        end = min(first + block, len(out)) * length
        for at in range(first * length, end, length):
            if form == "plain":
                totals = neutral("sum", out)
                for i in range(0, length, LANES):
                    totals = totals + widen(load(out, at + i, length - i, 0) * load(out_grad, at + i, length - i, 0))
                total = fold("sum", totals)
            else:
                total = reduce_run("sum", out_grad, at, length)
            for i in range(at, at + length, LANES):
                y, grad = load(out, i, end - i, 0), load(out_grad, i, end - i, 0)
                store(x_grad, i, end - i, y * (grad - total) if form == "plain" else grad - exp_nonpositive(y) * total)


@composite("softmax_grad")
def softmax_grad_rule(ops: Any, out: Any, out_grad: Any, axis: int) -> Any:
    return out * (out_grad - ops.sum(out_grad * out, axis, None, True))


@composite("log_softmax_grad")
def log_softmax_grad_rule(ops: Any, out: Any, out_grad: Any, axis: int) -> Any:
    return out_grad - ops.exp(out) * ops.sum(out_grad, axis, None, True)


@lowering
def logsumexp(ctx: Context, x: Buffer, axis: Axes, out: Buffer) -> None:
    axes = reduced_axes(axis, x.ndim)

    def whole(ctx: Context, x: Buffer, out: Buffer) -> None:
        ctx.map(_log_total, *_peak_and_total(ctx, x, axes), out=out)

    def in_parts(ctx: Context, x: Buffer, out: Buffer) -> None:
        peak, shares = reduce(ctx, "max", x, axes), ctx.scratch(x.shape, x.dtype.compute)
        ctx.map(_share, x, peak, out=shares)
        ctx.map(_log_total, peak, reduce(ctx, "sum", shares, axes), out=out)

    plan_along(ctx, axes, whole, x, out=[out.reshape(*kept_shape(x.shape, axes))], in_parts=in_parts)


@elementwise
def _log_total(peak: float, total: float) -> float:
    return peak if math.isinf(peak) else peak + math.log(total)


@composite
def logsumexp_grad(ops: Any, x: Any, out: Any, out_grad: Any, axis: Axes, keepdim: bool) -> Any:
    # The shares are made to add up to 1 again, since `out` has been rounded at the size of x.
    if x.dtype.is_half:
        x, out_grad = ops.cast(x, "float32"), ops.cast(out_grad, "float32")
        out = ops.logsumexp(x, axis, keepdim)
    shares = ops.exp(x - ops.spread(out, x, axis, keepdim, False))
    return shares / ops.sum(shares, axis, None, True) * ops.spread(out_grad, x, axis, keepdim, False)
