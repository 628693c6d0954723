"""softmax, log_softmax and logsumexp. Each subtracts the largest element first, so that exp cannot overflow."""

from __future__ import annotations

import math
from typing import Any

from opsmith.kernels.lanes import LANES, combine, decay, fold, load, neutral, store, widen
from opsmith.kernels.reducing import Axes, around, reduce, reduced_axes, require_like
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
    shape = around(x.shape, axis)
    x, out = ctx.contiguous(x).reshape(*shape), out.reshape(*shape)
    if shape[2] == 1:
        ctx.launch(_rows, form, x, out=out)
        return
    peak, total = _peak_and_total(ctx, x, (1,))
    factor = ctx.scratch(total.shape, x.dtype.compute)
    ctx.map(_factor, form, total, out=factor)
    ctx.map(_share if form == "plain" else _log_share, x, peak, factor, out=out)


def _peak_and_total(ctx: Context, x: Buffer, axes: Axes) -> tuple[Buffer, Buffer]:
    peak = reduce(ctx, "max", x, axes)
    return peak, reduce(ctx, "sum", x, axes, term="exp(x - c)", center=peak)


@elementwise
def _factor(form: str, total: float) -> float:
    return 1 / total if form == "plain" else math.log(total)


@elementwise
def _share(x: float, peak: float, factor: float) -> float:
    return math.exp(x - peak) * factor


@elementwise
def _log_share(x: float, peak: float, log_total: float) -> float:
    return (x - peak) - log_total


@kernel
def _rows(form: str, x: Any, out: Any) -> None:
    length, real = x.shape[1], x.dtype.type
    for row in prange(len(x)):
        at = row * length
        if length <= LANES:  # the row never leaves the registers
            values = load(x, at, length, -math.inf)
            values = values - fold("peak", values)
            shares = decay(values)
            whole = fold("sum", shares)
            store(out, at, length, shares * (real(1) / whole) if form == "plain" else values - math.log(whole))
        else:
            peaks, totals = neutral("peak", x), neutral("sum", x)
            for i in range(0, length, LANES):
                peaks = combine("peak", peaks, load(x, at + i, length - i, -math.inf))
            peak = fold("peak", peaks)
            for i in range(0, length, LANES):
                shares = decay(load(x, at + i, length - i, -math.inf) - peak)
                totals = totals + widen(shares)
                if form == "plain":
                    store(out, at + i, length - i, shares)
            whole = real(fold("sum", totals))
            factor = real(1) / whole if form == "plain" else math.log(whole)
            for i in range(0, length, LANES):
                if form == "plain":
                    store(out, at + i, length - i, load(out, at + i, length - i, 0) * factor)
                else:
                    store(out, at + i, length - i, (load(x, at + i, length - i, 0) - peak) - factor)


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
    shape = around(out.shape, axis)
    out, grad, x_grad = (ctx.contiguous(value).reshape(*shape) for value in (out, grad, x_grad))
    if shape[2] == 1:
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


@kernel
def _rows_grad(form: str, out: Any, out_grad: Any, x_grad: Any) -> None:
    length = out.shape[1]
    for row in prange(len(out)):
        at, totals = row * length, neutral("sum", out)
        for i in range(0, length, LANES):
            grad = load(out_grad, at + i, length - i, 0)
            totals = totals + widen(grad * load(out, at + i, length - i, 0) if form == "plain" else grad)
        total = fold("sum", totals)
        for i in range(0, length, LANES):
            y, grad = load(out, at + i, length - i, 0), load(out_grad, at + i, length - i, 0)
            store(x_grad, at + i, length - i, y * (grad - total) if form == "plain" else grad - decay(y) * total)


@composite("softmax_grad")
def softmax_grad_rule(ops: Any, out: Any, out_grad: Any, axis: int) -> Any:
    return out * (out_grad - ops.sum(out_grad * out, axis, None, True))


@composite("log_softmax_grad")
def log_softmax_grad_rule(ops: Any, out: Any, out_grad: Any, axis: int) -> Any:
    return out_grad - ops.exp(out) * ops.sum(out_grad, axis, None, True)


@lowering
def logsumexp(ctx: Context, x: Buffer, axis: Axes, out: Buffer) -> None:
    peak, total = _peak_and_total(ctx, x, reduced_axes(axis, x.ndim))
    ctx.map(_log_total, peak, total, out=out.reshape(*peak.shape))


@elementwise
def _log_total(peak: float, total: float) -> float:
    return peak if math.isinf(peak) else peak + math.log(total)


@composite
def logsumexp_grad(ops: Any, x: Any, out: Any, out_grad: Any, axis: Axes, keepdim: bool) -> Any:
    # The shares are made to add up to 1 again, since `out` has been rounded at the size of x.
    shares = ops.exp(x - ops.spread(out, x, axis, keepdim, False))
    return shares / ops.sum(shares, axis, None, True) * ops.spread(out_grad, x, axis, keepdim, False)
