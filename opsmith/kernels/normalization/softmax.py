"""softmax, log_softmax and logsumexp. Each subtracts the largest element first, so that exp cannot overflow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opsmith.kernels.normalization import softmax_rows
from opsmith.kernels.normalization.bodies import SHORT_ROW, Floats, is_small
from opsmith.kernels.reduction.reduce import Axes, kept_shape, reduced_axes, require_like
from opsmith.runtime import Buffer, Context, Meta, arraywise, composite, infer_meta, lowering, normalize_axis
from opsmith.runtime.planning.structured import plan_along
from opsmith.runtime.plans.marks import Arraywise

_SHORTEST_ROW = 6  # shorter ones are better off transposed, as a body has them


@infer_meta
def SoftmaxInferMeta(x: Meta, axis: int) -> Meta:
    normalize_axis(axis, x.ndim)
    return x


def _peak(x: Floats, axis: int | Axes) -> Floats:
    peak: Floats = x.max(axis, keepdims=True)
    return peak


def _total(x: Floats, axis: int | Axes) -> Floats:
    total: Floats = x.sum(axis, keepdims=True)
    return total


@arraywise
def _softmax(x: Floats, axis: int) -> Floats:
    shares = np.exp(x - _peak(x, axis))
    return shares * (1 / _total(shares, axis))


@arraywise
def _log_softmax(x: Floats, axis: int) -> Floats:
    shifted = x - _peak(x, axis)
    return shifted - np.log(_total(np.exp(shifted), axis))


@lowering
def softmax(ctx: Context, x: Buffer, axis: int, out: Buffer) -> None:
    _along(ctx, _softmax, partial(softmax_rows.forward, "plain"), [x], axis, out)


@lowering
def log_softmax(ctx: Context, x: Buffer, axis: int, out: Buffer) -> None:
    _along(ctx, _log_softmax, partial(softmax_rows.forward, "log"), [x], axis, out)


def _along(
    ctx: Context, body: Arraywise, by_rows: Callable[..., None], inputs: Sequence[Buffer], axis: int, out: Buffer
) -> None:
    if not out.ndim:
        inputs, out = [x.reshape(1) for x in inputs], out.reshape(1)
    axis = normalize_axis(axis, out.ndim)
    if not out.size:
        return
    is_short = _SHORTEST_ROW <= out.shape[axis] < SHORT_ROW
    if ctx.backend == "cpu" and axis == out.ndim - 1 and (is_short or is_small(ctx, out)):
        plan_along(ctx, [axis], by_rows, *inputs, out=[out])
    else:
        ctx.call(body, *inputs, axis, out=out)


@infer_meta
def SoftmaxGradInferMeta(out: Meta, out_grad: Meta, axis: int) -> Meta:
    require_like("out_grad", out_grad, out)
    return SoftmaxInferMeta(out, axis)


@arraywise
def _softmax_grad(out: Floats, out_grad: Floats, axis: int) -> Floats:
    return out * (out_grad - _total(out * out_grad, axis))


@arraywise
def _log_softmax_grad(out: Floats, out_grad: Floats, axis: int) -> Floats:
    return out_grad - np.exp(out) * _total(out_grad, axis)


@lowering
def softmax_grad(ctx: Context, out: Buffer, out_grad: Buffer, axis: int, x_grad: Buffer) -> None:
    _along(ctx, _softmax_grad, partial(softmax_rows.backward, "plain"), [out, out_grad], axis, x_grad)


@lowering
def log_softmax_grad(ctx: Context, out: Buffer, out_grad: Buffer, axis: int, x_grad: Buffer) -> None:
    _along(ctx, _log_softmax_grad, partial(softmax_rows.backward, "log"), [out, out_grad], axis, x_grad)


@composite("softmax_grad")
def softmax_grad_rule(ops: Any, out: Any, out_grad: Any, axis: int) -> Any:
    return out * (out_grad - ops.sum(out_grad * out, axis, None, True))


@composite("log_softmax_grad")
def log_softmax_grad_rule(ops: Any, out: Any, out_grad: Any, axis: int) -> Any:
    return out_grad - ops.exp(out) * ops.sum(out_grad, axis, None, True)


@arraywise
def _logsumexp(x: Floats, axes: Axes) -> Floats:
    peak = _peak(x, axes)
    return np.where(np.isinf(peak), peak, peak + np.log(_total(np.exp(x - peak), axes)))


@lowering
def logsumexp(ctx: Context, x: Buffer, axis: Axes, out: Buffer) -> None:
    axes = reduced_axes(axis, x.ndim)
    if x.size:
        ctx.call(_logsumexp, x, axes, out=out.reshape(*kept_shape(x.shape, axes)))
    else:
        ctx.fill(out, -np.inf)


@composite
def logsumexp_grad(ops: Any, x: Any, out: Any, out_grad: Any, axis: Axes, keepdim: bool) -> Any:
    # The shares are made to add up to 1 again, since `out` has been rounded at the size of x.
    if x.dtype.is_half:
        x, out_grad = ops.cast(x, "float32"), ops.cast(out_grad, "float32")
        out = ops.logsumexp(x, axis, keepdim)
    shares = ops.exp(x - ops.spread(out, x, axis, keepdim, False))
    return shares / ops.sum(shares, axis, None, True) * ops.spread(out_grad, x, axis, keepdim, False)
