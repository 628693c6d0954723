"""layer_norm and rms_norm on a GPU, over [rows, length]. Without a mean it is the second."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.kernels.grid import thread_teams
from opsmith.kernels.reduction.reduce import reduce
from opsmith.kernels.reduction.reduce_cuda import piece_of, thread_sum
from opsmith.runtime import Buffer, Context, elementwise, kernel
from opsmith.runtime.compiler.narrow_indices import index_arithmetic


def forward(
    ctx: Context,
    x: Buffer,
    scale: Buffer,
    bias: Buffer | None,
    epsilon: float,
    out: Buffer,
    mean: Buffer | None,
    inverse_std: Buffer,
) -> None:
    shape = thread_teams.arrange(*x.shape)
    if not shape.has_too_few_blocks:
        ctx.launch(_rows, x, scale, bias, epsilon, shape.size, out=(out, mean, inverse_std), blocks=shape.blocks)
        return
    center = None if mean is None else reduce(ctx, "sum", x, [1], mean=True, out=mean)
    variance = reduce(ctx, "sum", x, [1], term="(x - c)^2", center=center, mean=True)
    ctx.map(_inverse_root, variance[:, 0], epsilon, out=inverse_std)
    ctx.map(_normalized, x, *_narrowed(ctx, mean, inverse_std, x), scale, bias, out=out)


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _rows(x: Any, scale: Any, bias: Any, epsilon: float, size: int, out: Any, mean: Any, inverse_std: Any) -> None:
    team, (rows, length), real = thread_teams.join(size, 1), x.shape, x.dtype.type
    for row in thread_teams.tasks(team, rows):
        places, center = thread_teams.flat_indices(team, row, (rows, length, 1)), np.float64(0)
        if mean is not None:
            center = thread_teams.all_reduce("sum", team, thread_sum("x", x, None, center, places)) / length
        variance = thread_teams.all_reduce("sum", team, thread_sum("(x - c)^2", x, None, center, places)) / length
        wide_inverse = 1 / math.sqrt(variance + epsilon)
        if thread_teams.leads(team) and row < rows:
            inverse_std[row] = wide_inverse
            if mean is not None:
                mean[row] = center
        high, low, inverse = real(center), real(center - real(center)), real(wide_inverse)
        for at in places:
            i = at - row * length
            scaled = _standard(x.flat[at], high, low, inverse) * scale[i]
            out.flat[at] = scaled if bias is None else scaled + bias[i]


def _standard(x: float, high: float, low: float, inverse: float) -> float:
    return ((x - high) - low) * inverse


def _narrowed(ctx: Context, mean: Buffer | None, inverse_std: Buffer, x: Buffer) -> tuple[Buffer, ...]:
    """The statistics as columns in the type of the arithmetic: the mean in two parts, and the inverse."""
    high, low, inverse = (ctx.scratch(inverse_std.shape, x.dtype.compute) for _ in range(3))
    ctx.map(_split, mean or 0.0, inverse_std, x.dtype.compute.itemsize == 4, out=(high, low, inverse))
    return high[:, None], low[:, None], inverse[:, None]


@elementwise
def _split(mean: float, inverse: float, is_single: bool) -> tuple[float, float, float]:
    high = float(np.float32(mean)) if is_single else mean
    return high, mean - high, inverse


@elementwise
def _inverse_root(variance: float, epsilon: float) -> float:
    return 1 / math.sqrt(variance + epsilon)


@elementwise
def _normalized(x: float, high: float, low: float, inverse: float, scale: float, bias: float | None) -> float:
    scaled = _standard(x, high, low, inverse) * scale
    return scaled if bias is None else scaled + bias


def backward(
    ctx: Context,
    x: Buffer,
    scale: Buffer,
    mean: Buffer | None,
    inverse_std: Buffer,
    out_grad: Buffer,
    x_grad: Buffer | None,
    scale_grad: Buffer | None,
    bias_grad: Buffer | None,
) -> None:
    x, out_grad = (ctx.contiguous(value, x.dtype.compute) for value in (x, out_grad))
    statistics, shape = _narrowed(ctx, mean, inverse_std, x), thread_teams.arrange(*x.shape)
    if x_grad and shape.has_too_few_blocks:
        standard, scaled = (ctx.scratch(x.shape, x.dtype) for _ in range(2))
        ctx.map(_grad_terms, x, *statistics, out_grad, scale, out=(standard, scaled))
        level, slope = (ctx.scratch((x.shape[0], 1), x.dtype) for _ in range(2))
        reduce(ctx, "sum", scaled, [1], term="x y", y=standard, mean=True, out=slope)
        if mean:
            reduce(ctx, "sum", scaled, [1], mean=True, out=level)
        ctx.map(_x_grad, scaled, standard, level if mean else 0.0, slope, statistics[2], out=x_grad)
    elif x_grad:
        inputs = x, scale, *statistics, out_grad, mean is not None, shape.size
        ctx.launch(_rows_grad, *inputs, out=x_grad, blocks=shape.blocks)
    if scale_grad or bias_grad:
        shape = thread_teams.arrange(1, *x.shape)
        partials = tuple(ctx.scratch((shape.pieces, x.shape[1]), x.dtype) for _ in range(2))
        blocks = shape.blocks * shape.pieces
        ctx.launch(_weights_grad, x, *statistics, out_grad, shape.size, out=partials, blocks=blocks)
        for partial, result in ctx.each(zip(partials, (scale_grad, bias_grad), strict=True)):
            if result and shape.pieces == 1:
                ctx.copy(partial.reshape(*result.shape), result)
            elif result:
                reduce(ctx, "sum", partial, [0], out=result)


@elementwise
def _grad_terms(x: float, high: float, low: float, inverse: float, grad: float, scale: float) -> tuple[float, float]:
    return _standard(x, high, low, inverse), grad * scale


@elementwise
def _x_grad(scaled: float, standard: float, level: float, slope: float, inverse: float) -> float:
    return (scaled - level - standard * slope) * inverse


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _rows_grad(
    x: Any, scale: Any, highs: Any, lows: Any, inverses: Any, out_grad: Any, is_centered: bool, size: int, x_grad: Any
) -> None:
    team, (rows, length), real = thread_teams.join(size, 1), x.shape, x.dtype.type
    for task in thread_teams.tasks(team, rows):
        row, columns = min(task, rows - 1), thread_teams.share(team, 0, length if task < rows else 0)
        high, low, inverse = highs[row, 0], lows[row, 0], inverses[row, 0]
        totals = products = real(0), real(0)
        for i in columns:
            scaled = out_grad[row, i] * scale[i]
            totals = thread_teams.compensated_add(totals, scaled)
            products = thread_teams.compensated_add(products, scaled * _standard(x[row, i], high, low, inverse))
        level = thread_teams.total_of(team, totals) / real(length) if is_centered else real(0)
        slope = thread_teams.total_of(team, products) / real(length)
        for i in columns:
            standard = _standard(x[row, i], high, low, inverse)
            x_grad[row, i] = (out_grad[row, i] * scale[i] - level - standard * slope) * inverse


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _weights_grad(
    x: Any, highs: Any, lows: Any, inverses: Any, out_grad: Any, size: int, scale_grad: Any, bias_grad: Any
) -> None:
    """A team goes down a piece of one column."""
    (rows, length), real = x.shape, x.dtype.type
    team = thread_teams.join(size, length)
    for task in thread_teams.tasks(team, scale_grad.size):
        _, column, begin, end = piece_of(task, (1, rows, length), len(scale_grad))
        totals = products = real(0), real(0)
        for row in thread_teams.share(team, begin, end):
            grad = out_grad[row, column]
            standard = _standard(x[row, column], highs[row, 0], lows[row, 0], inverses[row, 0])
            totals, products = (
                thread_teams.compensated_add(totals, grad),
                thread_teams.compensated_add(products, grad * standard),
            )
        total, product = thread_teams.total_of(team, totals), thread_teams.total_of(team, products)
        if thread_teams.leads(team) and task < scale_grad.size:
            scale_grad.flat[task], bias_grad.flat[task] = product, total
