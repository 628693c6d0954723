"""batch_norm and its running statistics.

The CPU has kernels for planes. With planes of a few elements, or with channels last, or on a GPU, it is an `@arraywise`
body.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.kernels.normalization import batch_norm_planes
from opsmith.kernels.normalization.bodies import Floats, mean_and_variance
from opsmith.kernels.normalization.channels import CHANNEL_AXES, SMALL_PLANE, channels_of, other_axes
from opsmith.kernels.reduction.moments import require_epsilon, require_floats, standardize_rule, vector_or
from opsmith.kernels.reduction.reduce import outer_axis_inner, require_like
from opsmith.runtime import Buffer, Context, Meta, arraywise, composite, elementwise, infer_meta, lowering


@infer_meta
def BatchNormInferMeta(
    x: Meta, mean: Meta, variance: Meta, scale: Meta | None, bias: Meta | None, epsilon: float, data_format: str
) -> tuple[Meta, Meta, Meta]:
    require_epsilon(epsilon)
    require_floats([(channels_of(x, data_format),)], mean=mean, variance=variance, scale=scale, bias=bias)
    return x, Meta(mean.shape, "float64"), Meta(mean.shape, "float64")


@lowering
def batch_norm(
    ctx: Context,
    x: Buffer,
    mean: Buffer,
    variance: Buffer,
    scale: Buffer | None,
    bias: Buffer | None,
    is_test: bool,
    epsilon: float,
    data_format: str,
    out: Buffer,
    saved_mean: Buffer,
    saved_variance: Buffer,
) -> None:
    _, channels, inner = shape = outer_axis_inner(x.shape, CHANNEL_AXES[data_format])
    if is_test or not x.size:  # an empty batch leaves the running statistics where they are
        for source, target in ctx.each([(mean, saved_mean), (variance, saved_variance)]):
            ctx.copy(source, target)
    if not x.size:
        return
    real = x.dtype.compute
    x, out = ctx.reshape(x, shape), out.reshape(*shape)
    scale, bias = vector_or(ctx, scale, 1, channels, real), vector_or(ctx, bias, 0, channels, real)
    statistics = saved_mean, saved_variance
    if inner >= SMALL_PLANE and ctx.backend == "cpu":
        batch_norm_planes.forward(ctx, x, scale, bias, is_test, epsilon, out, *statistics)
        return
    if not is_test:
        ctx.call(_statistics, x, out=statistics)
    ctx.call(_normalized, x, *statistics, scale, bias, epsilon, out=out)


def _spread(column: Floats, x: Floats) -> Floats:
    """A number for each channel, to meet x of [outer, channels, inner]. Repeated, it fills a small plane's vectors."""
    if x.shape[2] < SMALL_PLANE:
        return np.repeat(column, x.shape[2]).reshape(x.shape[1:])
    return column[:, None]


def _total(x: Floats) -> Floats:
    """For each channel, in float64."""
    total: Floats = x.sum(0, np.float64).sum(1) if x.shape[2] < SMALL_PLANE else x.sum((0, 2), np.float64)
    return total


@arraywise
def _statistics(x: Floats) -> tuple[Floats, Floats]:
    count = x.shape[0] * x.shape[2]
    return mean_and_variance(x, x[0, :, 0], lambda terms: _total(terms) / count, lambda column: _spread(column, x))


@arraywise
def _normalized(x: Floats, mean: Floats, variance: Floats, scale: Floats, bias: Floats, epsilon: float) -> Floats:
    high, factor = mean.astype(x.dtype), scale / np.sqrt(variance + epsilon)
    offset = bias - (mean - high) * factor
    return (x - _spread(high, x)) * _spread(factor.astype(x.dtype), x) + _spread(offset.astype(x.dtype), x)


@infer_meta
def BatchNormGradInferMeta(
    x: Meta,
    scale: Meta | None,
    bias: Meta | None,
    mean: Meta,
    variance: Meta,
    out_grad: Meta,
    mean_grad: Meta | None,
    variance_grad: Meta | None,
    data_format: str,
) -> tuple[Meta, Meta | None, Meta | None]:
    BatchNormInferMeta(x, mean, variance, scale, bias, 0, data_format)
    require_like("out_grad", out_grad, x)
    require_floats([mean.shape], saved_mean_grad=mean_grad, saved_variance_grad=variance_grad)
    return x, scale, bias


@lowering
def batch_norm_grad(
    ctx: Context,
    x: Buffer,
    scale: Buffer | None,
    mean: Buffer,
    variance: Buffer,
    out_grad: Buffer,
    mean_grad: Buffer | None,
    variance_grad: Buffer | None,
    is_test: bool,
    epsilon: float,
    data_format: str,
    x_grad: Buffer | None,
    scale_grad: Buffer | None,
    bias_grad: Buffer | None,
) -> None:
    outer, channels, inner = shape = outer_axis_inner(x.shape, CHANNEL_AXES[data_format])
    real = x.dtype.compute
    x, grad = ctx.reshape(x, shape), ctx.reshape(out_grad, shape)
    mean, variance = ctx.contiguous(mean, "float64"), ctx.contiguous(variance, "float64")
    scale = vector_or(ctx, scale, 1, channels, real)
    if x_grad is not None:
        x_grad = x_grad.reshape(*shape)
    total, product = (ctx.scratch([channels], "float64") for _ in range(2))
    share = 0.0 if is_test or not x.size else 1 / (outer * inner)  # of each element in the statistics
    if inner >= SMALL_PLANE and ctx.backend == "cpu":
        batch_norm_planes.backward(ctx, x, scale, mean, variance, grad, share, epsilon, x_grad, product, total)
    else:
        ctx.call(_gradients, x, scale, mean, variance, grad, bool(share), epsilon, out=(x_grad, product, total))
    if x_grad and share and (mean_grad or variance_grad):
        columns = (vector_or(ctx, v, 0, channels, "float64")[:, None] for v in (mean, mean_grad, variance_grad))
        ctx.map(_through_statistics, x_grad, x, *columns, share, out=x_grad)
    if scale_grad:
        ctx.map(_standardized, product, variance, epsilon, out=scale_grad)
    if bias_grad:
        ctx.copy(total, bias_grad)


@elementwise
def _standardized(deviation: float, variance: float, epsilon: float) -> float:
    return deviation / math.sqrt(variance + epsilon)


@arraywise
def _gradients(
    x: Floats, scale: Floats, mean: Floats, variance: Floats, grad: Floats, is_training: bool, epsilon: float
) -> tuple[Floats, Floats, Floats]:
    """That of x as `gradient_terms` has it, and the sums of `grad * (x - mean)` and of `grad`."""
    high, inverse = mean.astype(x.dtype), 1 / np.sqrt(variance + epsilon)
    deviation, total = x - _spread(high, x), _total(grad)
    product = _total(deviation * grad) - (mean - high) * total
    if is_training:
        count = x.shape[0] * x.shape[2]
        slope = -inverse * inverse * product / count
        offset = -total / count - (mean - high) * slope
        grad = grad + deviation * _spread(slope.astype(x.dtype), x) + _spread(offset.astype(x.dtype), x)
    return grad * _spread((scale * inverse).astype(x.dtype), x), product, total


@elementwise
def _through_statistics(
    grad: float, x: float, mean: float, mean_grad: float, variance_grad: float, share: float
) -> Any:
    return grad + (mean_grad + 2 * (x - mean) * variance_grad) * share


@composite("batch_norm_grad")
def batch_norm_grad_rule(
    ops: Any,
    x: Any,
    scale: Any,
    mean: Any,
    variance: Any,
    out_grad: Any,
    mean_grad: Any,
    variance_grad: Any,
    is_test: bool,
    epsilon: float,
    layout: str,
) -> Any:
    axes = other_axes(x.ndim, layout)
    if is_test:  # the op is linear then, and it passes no gradient to the statistics
        mean, variance = mean.detach(), variance.detach()
        x_grad = ops.batch_norm(out_grad, ops.full_like(mean, 0), variance, scale, None, True, epsilon, layout)[0]
        product = out_grad * ops.batch_norm(x, mean, variance, None, None, True, epsilon, layout)[0]
    else:
        column = None if scale is None else ops.unsqueeze(scale, axes)
        x_grad, product, out_grad = standardize_rule(ops, x, column, out_grad, axes, epsilon, center=True)
        if mean_grad is not None:
            x_grad = x_grad + ops.spread(mean_grad, x, axes, False, True)
        if variance_grad is not None:
            x_grad = x_grad + 2 * (x - ops.unsqueeze(mean, axes)) * ops.spread(variance_grad, x, axes, False, True)
    wide = "float64" if x.dtype.is_half else None
    return x_grad, ops.sum(product, axes, wide), ops.sum(out_grad, axes, wide)


@infer_meta
def RunningStatsInferMeta(mean: Meta, variance: Meta, batch_mean: Meta, batch_variance: Meta) -> tuple[Meta, Meta]:
    require_floats([mean.shape], variance=variance, batch_mean=batch_mean, batch_variance=batch_variance)
    return mean, variance


@lowering
def update_running_stats(
    ctx: Context,
    batch_mean: Buffer,
    batch_variance: Buffer,
    momentum: float,
    is_test: bool,
    mean: Buffer,
    variance: Buffer,
) -> None:
    for running, batch in ctx.each([] if is_test else [(mean, batch_mean), (variance, batch_variance)]):
        ctx.map(_moved, running, batch, momentum, out=running)


@elementwise
def _moved(running: float, batch: float, momentum: float) -> float:
    return running * momentum + batch * (1 - momentum)
