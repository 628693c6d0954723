"""group_norm, which with a group for each channel is instance_norm.

x is seen as [batch, outer, channels, inner], where the pixels are `inner` if channels come first, and else `outer`.
A CPU thread takes a group of planes through both passes while it is in the cache. Channels last have kernels of their
own, and all else is an `@arraywise` body.
"""

from __future__ import annotations

import math
from types import ModuleType

import numpy as np

from opsmith.kernels.normalization import group_norm_pixels
from opsmith.kernels.normalization.bodies import Floats, mean_and_variance
from opsmith.kernels.normalization.channels import (
    AHEAD,
    CHANNEL_AXES,
    SMALL_PLANE,
    affine_terms,
    channels_of,
    gradient_terms,
    other_axes,
)
from opsmith.kernels.reduction.moments import moments, require_epsilon, require_floats, standardize_rule, vector_or
from opsmith.kernels.reduction.reduce import reduce, require_like
from opsmith.kernels.simd.vectors import LANES, fold, load, neutral, prefetch, store, widen
from opsmith.runtime import Buffer, Context, Meta, arraywise, composite, infer_meta, kernel, lowering, prange
from opsmith.runtime.tensor import Tensor


@infer_meta
def GroupNormInferMeta(
    x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float, groups: int, data_format: str
) -> tuple[Meta, Meta, Meta]:
    require_epsilon(epsilon)
    channels = channels_of(x, data_format)
    if groups != -1 and (groups < 1 or (channels >= 0 and channels % groups)):
        raise ValueError(f"the channels of shape {list(x.shape)} do not make {groups} equal groups")
    require_floats([(channels,)], scale=scale, bias=bias)
    statistic = Meta((x.shape[0], channels if groups == -1 else groups), "float64")
    return x, statistic, statistic


def _four_axes(shape: tuple[int, ...], data_format: str) -> tuple[int, int, int, int]:
    axis = CHANNEL_AXES[data_format] % len(shape)
    return shape[0], math.prod(shape[1:axis]), shape[axis], math.prod(shape[axis + 1 :])


@lowering
def group_norm(
    ctx: Context,
    x: Buffer,
    scale: Buffer | None,
    bias: Buffer | None,
    epsilon: float,
    data_format: str,
    y: Buffer,
    mean: Buffer,
    variance: Buffer,
) -> None:
    if not x.size:
        for statistic in ctx.each((mean, variance)):
            ctx.fill(statistic, math.nan)
        return
    _, _, channels, inner = shape = _four_axes(x.shape, data_format)
    real = x.dtype.compute
    x, outputs = ctx.reshape(x, shape), (y.reshape(*shape), mean, variance)
    scale, bias = vector_or(ctx, scale, 1, channels, real), vector_or(ctx, bias, 0, channels, real)
    if inner >= SMALL_PLANE and ctx.backend == "cpu":
        ctx.launch(_planes, x, scale, bias, epsilon, out=outputs)
    elif group_norm_pixels.can_plan(ctx, x):
        group_norm_pixels.forward(ctx, x, scale, bias, epsilon, outputs)
    else:
        ctx.call(_normalized, x, scale, bias, mean.shape[1], epsilon, out=outputs)


def _by_channel(by_group: Floats, x: Floats) -> Floats:
    return np.repeat(by_group, x.shape[2] // by_group.shape[1], 1)


def _spread(by_channel: Floats) -> Floats:
    return by_channel[:, None, :, None]


def _group_mean(channel_totals: Floats, x: Floats, groups: int) -> Floats:
    members = x.shape[2] // groups
    means: Floats = channel_totals.reshape(x.shape[0], groups, members).sum(2) / (x.shape[1] * members * x.shape[3])
    return means


@arraywise
def _normalized(x: Floats, scale: Floats, bias: Floats, groups: int, epsilon: float) -> tuple[Floats, Floats, Floats]:
    mean, variance = mean_and_variance(
        x,
        x[:, 0, :: x.shape[2] // groups, 0],
        lambda terms: _group_mean(terms.sum((1, 3)), x, groups),
        lambda by_group: _spread(_by_channel(by_group, x)),
    )
    center, factor = _by_channel(mean, x), scale / np.sqrt(_by_channel(variance, x) + epsilon)
    high = center.astype(x.dtype)
    offset = bias - (center - high) * factor
    return (x - _spread(high)) * _spread(factor.astype(x.dtype)) + _spread(offset.astype(x.dtype)), mean, variance


@kernel(check_bounds=False, check_races=False)
def _planes(
    x: Floats, scale: Floats, bias: Floats, epsilon: float, y: Floats, means: Floats, variances: Floats
) -> None:
    (batch, groups), inner = means.shape, x.shape[3]
    members = x.shape[2] // groups
    for task in prange(batch * groups):
        sample, group, start = task // groups, task % groups, task * members * inner
        mean, variance = moments(x, start, 1, AHEAD, members * inner)
        means[sample, group], variances[sample, group], high = mean, variance, x.dtype.type(mean)
        for member in range(members):
            c, at = group * members + member, start + member * inner
            factor, offset = affine_terms(high, mean, variance, scale[c], bias[c], epsilon)
            for i in range(0, inner, LANES):
                prefetch(y, at + i + AHEAD)
                store(y, at + i, inner - i, (load(x, at + i, inner - i, 0) - high) * factor + offset)


@infer_meta
def GroupNormGradInferMeta(
    x: Meta,
    scale: Meta | None,
    bias: Meta | None,
    mean: Meta,
    variance: Meta,
    y_grad: Meta,
    epsilon: float,
    groups: int,
    data_format: str,
) -> tuple[Meta, Meta | None, Meta | None]:
    _, statistic, _ = GroupNormInferMeta(x, scale, bias, epsilon, groups, data_format)
    require_like("y_grad", y_grad, x)
    for given in (mean, variance):
        require_like("a saved statistic", given, statistic)
    return x, scale, bias


@lowering
def group_norm_grad(
    ctx: Context,
    x: Buffer,
    scale: Buffer | None,
    mean: Buffer,
    variance: Buffer,
    y_grad: Buffer,
    epsilon: float,
    data_format: str,
    x_grad: Buffer | None,
    scale_grad: Buffer | None,
    bias_grad: Buffer | None,
) -> None:
    weight_grads = [(at, grad) for at, grad in enumerate((scale_grad, bias_grad)) if grad is not None]
    if not x.size:
        for _, grad in weight_grads:
            ctx.fill(grad, 0)
        return
    batch, _, channels, inner = shape = _four_axes(x.shape, data_format)
    scale, real = vector_or(ctx, scale, 1, channels, x.dtype.compute), x.dtype.compute
    inputs = ctx.reshape(x, shape), scale, mean, variance, ctx.reshape(y_grad, shape), epsilon
    terms = [ctx.scratch([batch, channels], "float64") for _ in range(2)]  # of the weights' gradients
    if x_grad is not None:
        x_grad = x_grad.reshape(*shape)
    if inner >= SMALL_PLANE and ctx.backend == "cpu":
        ctx.launch(_planes_grad, *inputs, out=(x_grad or ctx.scratch(shape, real), *terms))
    elif group_norm_pixels.can_plan(ctx, inputs[0]):
        group_norm_pixels.backward(ctx, *inputs, (x_grad or ctx.scratch(shape, real), *terms))
    else:
        ctx.call(_gradients, *inputs, out=(x_grad, *terms))
    for at, grad in ctx.each(weight_grads):
        reduce(ctx, "sum", terms[at], [0], out=grad)


@arraywise
def _gradients(
    x: Floats, scale: Floats, mean: Floats, variance: Floats, grad: Floats, epsilon: float
) -> tuple[Floats, Floats, Floats]:
    """That of x as `gradient_terms` has it, and each sample's share of those of the scale and the bias."""
    center, inverse = _by_channel(mean, x), 1 / np.sqrt(_by_channel(variance, x) + epsilon)
    high = center.astype(x.dtype)
    deviation, total = x - _spread(high), grad.sum((1, 3), np.float64)
    product = (deviation * grad).sum((1, 3), np.float64) - (center - high) * total
    level, along = (_by_channel(_group_mean(sums * scale, x, mean.shape[1]), x) for sums in (total, product))
    slope = -inverse * inverse * along
    offset = -level - (center - high) * slope
    slope, offset, factor = (_spread(term.astype(x.dtype)) for term in (slope, offset, inverse))
    return (grad * scale[:, None] + deviation * slope + offset) * factor, product * inverse, total


@kernel(check_bounds=False, check_races=False)
def _planes_grad(
    x: Floats,
    scale: Floats,
    means: Floats,
    variances: Floats,
    y_grad: Floats,
    epsilon: float,
    x_grad: Floats,
    scale_terms: Floats,
    bias_terms: Floats,
) -> None:
    (batch, groups), inner = means.shape, x.shape[3]
    members = x.shape[2] // groups
    for task in prange(batch * groups):
        sample, group, start = task // groups, task % groups, task * members * inner
        mean, variance = means[sample, group], variances[sample, group]
        high, inverse = x.dtype.type(mean), 1 / math.sqrt(variance + epsilon)
        level = along = np.float64(0)
        for member in range(members):
            c, at = group * members + member, start + member * inner
            totals = products = neutral("sum", x)
            for i in range(0, inner, LANES):
                prefetch(x, at + i + AHEAD)
                prefetch(y_grad, at + i + AHEAD)
                grad = load(y_grad, at + i, inner - i, 0)
                totals = totals + widen(grad)
                products = products + widen((load(x, at + i, inner - i, high) - high) * grad)
            total = fold("sum", totals)
            product = fold("sum", products) - (mean - high) * total
            scale_terms[sample, c], bias_terms[sample, c] = product * inverse, total
            level, along = level + total * scale[c], along + product * scale[c]
        share = 1 / np.float64(members * inner)
        factor, slope, offset = gradient_terms(high, mean, variance, 1.0, level, along, share, epsilon)
        for member in range(members):
            weight, at = scale[group * members + member], start + member * inner
            for i in range(0, inner, LANES):
                deviation, grad = load(x, at + i, inner - i, 0) - high, load(y_grad, at + i, inner - i, 0)
                prefetch(x_grad, at + i + AHEAD)
                store(x_grad, at + i, inner - i, (grad * weight + deviation * slope + offset) * factor)


@composite("group_norm_grad")
def group_norm_grad_rule(
    ops: ModuleType, x: Tensor, scale: Tensor | None, y_grad: Tensor, epsilon: float, groups: int, data_format: str
) -> tuple[Tensor, Tensor, Tensor]:
    if x.dtype.is_half:
        x, y_grad = ops.cast(x, "float32"), ops.cast(y_grad, "float32")
    axes = other_axes(x.ndim, data_format)
    scaled = y_grad if scale is None else y_grad * ops.unsqueeze(ops.cast(scale, x.dtype), axes)
    order = [0, CHANNEL_AXES[data_format] % x.ndim, *axes[1:]]  # with the channels first
    first = ops.transpose(x, order)
    shape = [0, 0 if groups == -1 else groups, -1]
    rows, grad_rows = ops.reshape(first, shape), ops.reshape(ops.transpose(scaled, order), shape)
    x_grad = standardize_rule(ops, rows, None, grad_rows, (2,), epsilon, center=True)[0]
    x_grad = ops.transpose(ops.reshape_as(x_grad, first), [order.index(axis) for axis in range(x.ndim)])
    standard = ops.group_norm(x, None, None, epsilon, groups, data_format)
    return x_grad, ops.sum(y_grad * standard, axes), ops.sum(y_grad, axes)
