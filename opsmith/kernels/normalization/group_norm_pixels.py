"""group_norm of float32 on the CPU, with the channels last: x is [batch, pixels, channels, 1].

Vectors run along the channels. A task takes a piece of one sample's pixels, and the shapes alone fix the pieces. One
launch sums each channel over each piece. In the next, each task adds those sums up for itself, and writes its piece.
"""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.normalization.bodies import Floats
from opsmith.kernels.normalization.channels import SMALL_PLANE, affine_terms, gradient_terms
from opsmith.kernels.simd.vectors import LANES, load, prefetch, store, widen
from opsmith.runtime import Buffer, Context, dtypes, kernel, prange

_TASKS = 32  # a small batch is cut into about so many
_FEWEST_PIXELS = 256  # of a piece, beside which adding up the sums costs little
_RUN = 16  # pixels that are summed in registers


def can_plan(ctx: Context, x: Buffer) -> bool:
    is_last = x.shape[3] == 1 and x.shape[2] >= SMALL_PLANE
    return is_last and ctx.backend == "cpu" and x.dtype.compute is dtypes.float32


def forward(ctx: Context, x: Buffer, scale: Buffer, bias: Buffer, epsilon: float, out: tuple[Buffer, ...]) -> None:
    x = ctx.contiguous(x, dtypes.float32)
    sums, terms = _sums_and_terms(ctx, x, None)
    ctx.launch(_normalize, x, scale, bias, sums, epsilon, out=(terms, *out))


def backward(
    ctx: Context,
    x: Buffer,
    scale: Buffer,
    mean: Buffer,
    variance: Buffer,
    grad: Buffer,
    epsilon: float,
    out: tuple[Buffer, ...],
) -> None:
    x, grad = ctx.contiguous(x, dtypes.float32), ctx.contiguous(grad, dtypes.float32)
    sums, terms = _sums_and_terms(ctx, x, grad)
    ctx.launch(_differentiate, x, scale, mean, variance, grad, sums, epsilon, out=(terms, *out))


def _sums_and_terms(ctx: Context, x: Buffer, grad: Buffer | None) -> tuple[Buffer, Buffer]:
    """The second is room for each task's coefficients."""
    batch, pixels, channels, _ = x.shape
    pieces, padded = max(min(_TASKS // batch, pixels // _FEWEST_PIXELS), 1), -(-channels // LANES) * LANES
    sums = ctx.scratch([batch, pieces, 2, padded], "float64")
    ctx.launch(_sum_pieces, x, grad, out=sums)
    return sums, ctx.scratch([batch * pieces, 4, padded], "float32")


def _rows_of(task: int, pieces: int, pixels: int) -> tuple[int, int]:
    first, piece = task // pieces * pixels, task % pieces
    return first + piece * pixels // pieces, first + (piece + 1) * pixels // pieces


@kernel(check_bounds=False, check_races=False)
def _sum_pieces(x: Floats, grad: Floats | None, sums: Floats) -> None:
    """With d for x less the sample's first pixel, the sums of d and `d * d`, or of grad and `d * grad`."""
    (batch, pieces, _, padded), pixels, channels = sums.shape, x.shape[1], x.shape[2]
    for task in prange(batch * pieces):
        start, stop = _rows_of(task, pieces, pixels)
        for top in range(start, stop, _RUN):
            for c in range(0, channels, LANES):
                left, slot, kept = channels - c, 2 * task * padded + c, LANES if top > start else 0
                pivot = widen(load(x, task // pieces * pixels * channels + c, left, 0))
                totals, products = load(sums, slot, kept, 0), load(sums, slot + padded, kept, 0)
                for row in range(top, min(top + _RUN, stop)):
                    at = row * channels + c
                    ahead = (top + _RUN) * channels + c * _RUN + (row - top) * LANES  # the next run, in order
                    prefetch(x, ahead)
                    other = deviation = widen(load(x, at, left, 0)) - pivot
                    if grad is not None:
                        prefetch(grad, ahead)
                        other = widen(load(grad, at, left, 0))
                    totals, products = totals + other, products + deviation * other
                store(sums, slot, LANES, totals)
                store(sums, slot + padded, LANES, products)


def _channel_sums(sums: Floats, sample: int, c: int) -> tuple[float, float]:
    total, product = sums[sample, 0, 0, c], sums[sample, 0, 1, c]
    for piece in range(1, sums.shape[1]):
        total, product = total + sums[sample, piece, 0, c], product + sums[sample, piece, 1, c]
    return total, product


@kernel(check_bounds=False, check_races=False)
def _normalize(
    x: Floats,
    scale: Floats,
    bias: Floats,
    sums: Floats,
    epsilon: float,
    terms: Floats,
    y: Floats,
    means: Floats,
    variances: Floats,
) -> None:
    (batch, pieces, _, _), pixels, channels = sums.shape, x.shape[1], x.shape[2]
    members = channels // means.shape[1]
    share = 1 / np.float64(members * pixels)
    for task in prange(batch * pieces):
        sample, highs, factors, offsets = task // pieces, terms[task, 0], terms[task, 1], terms[task, 2]
        for group in range(means.shape[1]):
            first = group * members
            origin, shift, squares = np.float64(x[sample, 0, first, 0]), np.float64(0), np.float64(0)
            for c in range(first, first + members):
                (total, product), step = _channel_sums(sums, sample, c), x[sample, 0, c, 0] - origin
                shift, squares = shift + total + pixels * step, squares + product + step * (2 * total + pixels * step)
            mean, variance = origin + shift * share, abs(squares - shift * shift * share) * share
            if task % pieces == 0:
                means[sample, group], variances[sample, group] = mean, variance
            high = np.float32(mean)
            inverse, low = affine_terms(high, mean, variance, 1.0, 0.0, epsilon)
            for c in range(first, first + members):
                highs[c], factors[c], offsets[c] = high, scale[c] * inverse, bias[c] + scale[c] * low
        start, stop = _rows_of(task, pieces, pixels)
        for row in range(start, stop):
            for c in range(0, channels, LANES):
                at, left = row * channels + c, channels - c
                deviation = load(x, at, left, 0) - load(highs, c, left, 0)
                store(y, at, left, deviation * load(factors, c, left, 0) + load(offsets, c, left, 0))


@kernel(check_bounds=False, check_races=False)
def _differentiate(
    x: Floats,
    scale: Floats,
    means: Floats,
    variances: Floats,
    grad: Floats,
    sums: Floats,
    epsilon: float,
    terms: Floats,
    x_grad: Floats,
    scale_terms: Floats,
    bias_terms: Floats,
) -> None:
    (batch, pieces, _, _), pixels, channels = sums.shape, x.shape[1], x.shape[2]
    members = channels // means.shape[1]
    share = 1 / np.float64(members * pixels)
    for task in prange(batch * pieces):
        sample = task // pieces
        highs, slopes, offsets, factors = terms[task, 0], terms[task, 1], terms[task, 2], terms[task, 3]
        for group in range(means.shape[1]):
            first, mean, variance = group * members, means[sample, group], variances[sample, group]
            high, inverse, level, along = np.float32(mean), 1 / math.sqrt(variance + epsilon), 0 * share, 0 * share
            for c in range(first, first + members):
                total, product = _channel_sums(sums, sample, c)
                product += (x[sample, 0, c, 0] - mean) * total
                level, along = level + total * scale[c], along + product * scale[c]
                if task % pieces == 0:
                    scale_terms[sample, c], bias_terms[sample, c] = product * inverse, total
            factor, slope, offset = gradient_terms(high, mean, variance, 1.0, level, along, share, epsilon)
            for c in range(first, first + members):
                highs[c], slopes[c], offsets[c], factors[c] = high, slope, offset, factor
        start, stop = _rows_of(task, pieces, pixels)
        for row in range(start, stop):
            for c in range(0, channels, LANES):
                at, left = row * channels + c, channels - c
                through = (load(x, at, left, 0) - load(highs, c, left, 0)) * load(slopes, c, left, 0)
                direct = load(grad, at, left, 0) * load(scale, c, left, 0)
                store(x_grad, at, left, (direct + through + load(offsets, c, left, 0)) * load(factors, c, left, 0))
