"""Means and variances that stay accurate when the mean is large, and the gradient of standardising by them."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from opsmith.kernels.reduction.mapped import Mapped, reduce_mapped
from opsmith.kernels.reduction.reduce import Axes, count_over, reduce, reduced_axes
from opsmith.kernels.reduction.squares import sum_of_squares
from opsmith.kernels.simd.vectors import LANES, fold, load, neutral, prefetch, widen
from opsmith.runtime import Buffer, Context, Meta, composite, dtypes, elementwise, lowering, shapes_agree
from opsmith.runtime.plans.marks import Elementwise


def moments(x: Any, start: int, runs: int, step: int, length: int) -> tuple[Any, Any]:
    """In a kernel: the mean and variance of `runs` runs of `length` elements, which begin `step` apart.

    Deviations are taken from the first element, in float64. That is ample for float32; float64 goes round again.
    """
    mean, variance, share = np.float64(x.flat[start]), 0.0, 1 / (runs * length)
    for _ in range(x.itemsize // 4):
        totals = squares = neutral("sum", x)
        for run in range(runs):
            at, left = start + run * step, length
            while left > 0:
                prefetch(x, at + step)
                deviation = widen(load(x, at, left, mean)) - mean
                totals, squares = totals + deviation, squares + deviation * deviation
                at, left = at + LANES, left - LANES
        shift = fold("sum", totals) * share
        mean, variance = mean + shift, abs(fold("sum", squares) * share - shift * shift)
    return mean, variance


def require_floats(shapes: Collection[Axes], **given: Meta | None) -> None:
    """Weights and statistics may be of any float dtype, such as float32 beside half-precision data."""
    for name, meta in given.items():
        if meta and not (meta.dtype.kind == "float" and any(shapes_agree(meta.shape, shape) for shape in shapes)):
            raise ValueError(f"{name} must be floats of shape {' or '.join(sorted({str(list(s)) for s in shapes}))}")


def require_epsilon(epsilon: float) -> None:
    if not epsilon >= 0:
        raise ValueError(f"epsilon cannot be negative, got {epsilon}")


def vector_or(ctx: Context, given: Buffer | None, default: float, size: int, dtype: Any) -> Buffer:
    """An optional weight as a contiguous vector, so that one kernel serves with and without it."""
    if given is None:
        return ctx.constant(np.full(size, default), dtype)
    return ctx.contiguous(given, dtype).reshape(size)


@lowering
def var(ctx: Context, x: Buffer, axis: Axes, correction: float, out: Buffer) -> None:
    _from_squares(ctx, _per_degree, x, axis, correction, out)


@lowering
def std(ctx: Context, x: Buffer, axis: Axes, correction: float, out: Buffer) -> None:
    _from_squares(ctx, _root_per_degree, x, axis, correction, out)


def wide_mean(ctx: Context, x: Buffer, axes: Axes, out: Buffer | None = None) -> Buffer:
    """A mean in which every addition is in float64, to take deviations from."""
    if x.dtype is dtypes.float64:
        return reduce(ctx, "sum", x, axes, mean=True, out=out)
    return reduce_mapped(ctx, "sum", x, axes, Mapped(dtypes.float64), mean=True, out=out)


def _from_squares(ctx: Context, finish: Elementwise, x: Buffer, axis: Axes, correction: float, out: Buffer) -> None:
    """The sum of squared deviations is in float64, where it fits even if the variance of float32 does not."""
    axes = reduced_axes(axis, x.ndim)
    mean = wide_mean(ctx, x, axes)
    squares, unit = sum_of_squares(ctx, x, axes, mean)
    count = count_over(x, axes) * 1.0  # `float` would fix a traced size
    ctx.map(finish, squares, unit, count, correction, out=out.reshape(*squares.shape))


@elementwise
def _per_degree(squares: float, unit: float, count: float, correction: float) -> float:
    return squares / (count - correction) * unit * unit if count > correction else math.nan


@elementwise
def _root_per_degree(squares: float, unit: float, count: float, correction: float) -> float:
    return math.sqrt(squares / (count - correction)) * unit if count > correction else math.nan


@composite
def var_grad(ops: Any, x: Any, out_grad: Any, axis: Axes, keepdim: bool, correction: float) -> Any:
    x = _widened(ops, x)
    return _centered(ops, x, axis) * _share_per_degree(ops, x, 2 * _widened(ops, out_grad), axis, keepdim, correction)


@composite
def std_grad(ops: Any, x: Any, out: Any, out_grad: Any, axis: Axes, keepdim: bool, correction: float) -> Any:
    if x.dtype.is_half:  # `out` has been rounded
        x = _widened(ops, x)
        out = ops.std(x, axis, keepdim, correction)
    # Zero stands in for the slope at the kink, where all elements are equal.
    size = ops.spread(ops.where(out == 0, ops.full_like(out, math.inf), out), x, axis, keepdim, False)
    return (
        _centered(ops, x, axis) / size * _share_per_degree(ops, x, _widened(ops, out_grad), axis, keepdim, correction)
    )


def _share_per_degree(ops: Any, x: Any, amount: Any, axis: Axes, keepdim: bool, correction: float) -> Any:
    """`amount` over the degrees of freedom, for each element of x."""
    if -1 in x.shape:
        degrees = ops.sum(ops.full_like(x, 1), axis, None, keepdim) - correction
        share = amount / ops.where(degrees > 0, degrees, ops.full_like(degrees, math.nan))
    else:
        count = count_over(x, reduced_axes(axis, x.ndim))
        share = amount * (1 / (count - correction) if count > correction else math.nan)
    return ops.spread(share, x, axis, keepdim, False)


def _widened(ops: Any, x: Any) -> Any:
    return ops.cast(x, "float32") if x.dtype.is_half else x


def _centered(ops: Any, x: Any, axes: Axes) -> Any:
    rough = x - ops.mean(x, axes, True)
    return rough - ops.mean(rough, axes, True)  # what rounding the mean left over


def standardize_rule(
    ops: Any, x: Any, scale: Any, out_grad: Any, axes: Axes, epsilon: float, *, center: bool
) -> tuple[Any, Any, Any]:
    """The gradient of x through `standardised x * scale`, and the terms that add up to those of scale and a bias."""
    x, out_grad = _widened(ops, x), _widened(ops, out_grad)
    deviation = _centered(ops, x, axes) if center else x
    # Any constant unit gives the same result, and this one keeps the squares in range.
    unit = ops.clip(ops.p_norm(deviation.detach(), 2.0, axes, True), 1.0, math.inf)
    scaled = deviation / unit
    inverse = ops.rsqrt(ops.mean(scaled * scaled, axes, True) + epsilon / unit / unit) / unit
    standard, grad = deviation * inverse, out_grad if scale is None else out_grad * ops.cast(scale, x.dtype)
    across = grad - standard * ops.mean(grad * standard, axes, True)
    return (across - ops.mean(grad, axes, True) if center else across) * inverse, out_grad * standard, out_grad
