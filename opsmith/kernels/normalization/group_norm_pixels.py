"""group_norm of float32 on the CPU, with the channels last: x is [batch, pixels, channels, 1].

Vectors run along the channels. Each channel is summed over pieces of a sample's pixels, which the shapes alone fix.
If samples can keep the threads busy, a task takes one through both passes while it is in the cache. Otherwise one
launch makes the sums, and in the next each task adds them up for itself, and writes one piece.
"""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.normalization.bodies import Floats
from opsmith.kernels.normalization.channels import AHEAD, SMALL_PLANE, affine_terms, gradient_terms
from opsmith.kernels.simd.vectors import LANES, load, prefetch, store, widen
from opsmith.runtime import Buffer, Context, dtypes, kernel, prange

_PIECES = 32  # a small batch is cut into about so many
_FEWEST_PIXELS = 256  # of a piece, beside which adding up the sums costs little
_RUN = 8  # pixels that are summed in registers


def can_plan(ctx: Context, x: Buffer) -> bool:
    is_last = x.shape[3] == 1 and x.shape[2] >= SMALL_PLANE
    return is_last and ctx.backend == "cpu" and x.dtype.compute is dtypes.float32


def forward(ctx: Context, x: Buffer, scale: Buffer, bias: Buffer, epsilon: float, out: tuple[Buffer, ...]) -> None:
    x = ctx.contiguous(x, dtypes.float32)
    sums, terms = _sums_and_terms(ctx, x, None)
    ctx.launch(_normalize, x, scale, bias, epsilon, out=(sums, terms, *out))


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
    ctx.launch(_differentiate, x, scale, mean, variance, grad, epsilon, out=(sums, terms, *out))


def _sums_and_terms(ctx: Context, x: Buffer, grad: Buffer | None) -> tuple[Buffer, Buffer]:
    """Room for each piece's sums and each task's coefficients. The sums are filled if samples have several tasks."""
    batch, pixels, channels, _ = x.shape
    pieces, padded = max(min(_PIECES // batch, pixels // _FEWEST_PIXELS), 1), -(-channels // LANES) * LANES
    parts = 1 if batch % ctx.threads == 0 or batch >= 4 * ctx.threads else pieces
    sums = ctx.scratch([batch, pieces, 2, padded], "float64")
    if parts > 1:
        ctx.launch(_sum_pieces, x, grad, out=sums)
    return sums, ctx.scratch([batch * parts, 4, padded], "float32")


def _rows_of(index: int, parts: int, pixels: int) -> tuple[int, int]:
    first, part = index // parts * pixels, index % parts
    return first + part * pixels // parts, first + (part + 1) * pixels // parts


@kernel(check_bounds=False, check_races=False)
def _sum_pieces(x: Floats, grad: Floats | None, sums: Floats) -> None:
    for piece in prange(sums.shape[0] * sums.shape[1]):
        _sum_piece(x, grad, sums, piece)


def _sum_piece(x: Floats, grad: Floats | None, sums: Floats, piece: int) -> None:
    """With d for x less the sample's first pixel, the sums of d and `d * d`, or of grad and `d * grad`."""
    (_, pieces, _, padded), pixels, channels = sums.shape, x.shape[1], x.shape[2]
    (start, stop), first = _rows_of(piece, pieces, pixels), piece // pieces * pixels * channels
    for top in range(start, stop, _RUN):
        ahead = (top + _RUN) * channels  # the next run is fetched in order
        for c in range(0, channels, LANES):
            left, slot, kept = channels - c, 2 * piece * padded + c, LANES if top > start else 0
            pivot = widen(load(x, first + c, left, 0))
            totals, products = load(sums, slot, kept, 0), load(sums, slot + padded, kept, 0)
            for row in range(top, min(top + _RUN, stop)):
                prefetch(x, ahead)
                other = deviation = widen(load(x, row * channels + c, left, 0)) - pivot
                if grad is not None:
                    prefetch(grad, ahead)
                    other = widen(load(grad, row * channels + c, left, 0))
                totals, products, ahead = totals + other, products + deviation * other, ahead + LANES
            store(sums, slot, LANES, totals)
            store(sums, slot + padded, LANES, products)


def _channels_of(group: int, members: int) -> tuple[np.uint64, np.uint64]:
    """Unsigned, since an index that cannot count from the end lets a loop vectorise."""
    return np.uint64(group * members), np.uint64(group * members + members)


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
    epsilon: float,
    sums: Floats,
    terms: Floats,
    y: Floats,
    means: Floats,
    variances: Floats,
) -> None:
    (batch, pieces, _, _), pixels, channels = sums.shape, x.shape[1], x.shape[2]
    members, parts = channels // means.shape[1], len(terms) // batch
    share = 1 / np.float64(members * pixels)
    for task in prange(batch * parts):
        sample, highs, factors, offsets = task // parts, terms[task, 0], terms[task, 1], terms[task, 2]
        if parts == 1:
            for piece in range(sample * pieces, (sample + 1) * pieces):
                _sum_piece(x, None, sums, piece)
        for group in range(means.shape[1]):
            first, last = _channels_of(group, members)
            origin, shift, squares = np.float64(x[sample, 0, first, 0]), np.float64(0), np.float64(0)
            for c in range(first, last):
                (total, product), step = _channel_sums(sums, sample, c), x[sample, 0, c, 0] - origin
                shift, squares = shift + total + pixels * step, squares + product + step * (2 * total + pixels * step)
            mean, variance = origin + shift * share, abs(squares - shift * shift * share) * share
            if task % parts == 0:
                means[sample, group], variances[sample, group] = mean, variance
            high = np.float32(mean)
            inverse, low = affine_terms(high, mean, variance, 1.0, 0.0, epsilon)
            for c in range(first, last):
                highs[c], factors[c], offsets[c] = high, scale[c] * inverse, bias[c] + scale[c] * low
        start, stop = _rows_of(task, parts, pixels)
        for row in range(start, stop):
            for c in range(0, channels, LANES):
                at, left = row * channels + c, channels - c
                prefetch(x, at + AHEAD)
                prefetch(y, at + AHEAD)
                deviation = load(x, at, left, 0) - load(highs, c, left, 0)
                store(y, at, left, deviation * load(factors, c, left, 0) + load(offsets, c, left, 0))


@kernel(check_bounds=False, check_races=False)
def _differentiate(
    x: Floats,
    scale: Floats,
    means: Floats,
    variances: Floats,
    grad: Floats,
    epsilon: float,
    sums: Floats,
    terms: Floats,
    x_grad: Floats,
    scale_terms: Floats,
    bias_terms: Floats,
) -> None:
    (batch, pieces, _, _), pixels, channels = sums.shape, x.shape[1], x.shape[2]
    members, parts = channels // means.shape[1], len(terms) // batch
    share = 1 / np.float64(members * pixels)
    for task in prange(batch * parts):
        sample = task // parts
        highs, slopes, offsets, factors = terms[task, 0], terms[task, 1], terms[task, 2], terms[task, 3]
        if parts == 1:
            for piece in range(sample * pieces, (sample + 1) * pieces):
                _sum_piece(x, grad, sums, piece)
        for group in range(means.shape[1]):
            (first, last), mean, variance = _channels_of(group, members), means[sample, group], variances[sample, group]
            high, inverse, level, along = np.float32(mean), 1 / math.sqrt(variance + epsilon), 0 * share, 0 * share
            for c in range(first, last):
                total, product = _channel_sums(sums, sample, c)
                product += (x[sample, 0, c, 0] - mean) * total
                level, along = level + total * scale[c], along + product * scale[c]
                if task % parts == 0:
                    scale_terms[sample, c], bias_terms[sample, c] = product * inverse, total
            factor, slope, offset = gradient_terms(high, mean, variance, 1.0, level, along, share, epsilon)
            for c in range(first, last):
                highs[c], slopes[c], offsets[c], factors[c] = high, slope, offset, factor
        start, stop = _rows_of(task, parts, pixels)
        for row in range(start, stop):
            for c in range(0, channels, LANES):
                at, left = row * channels + c, channels - c
                prefetch(x, at + AHEAD)
                prefetch(grad, at + AHEAD)
                prefetch(x_grad, at + AHEAD)
                through = (load(x, at, left, 0) - load(highs, c, left, 0)) * load(slopes, c, left, 0)
                direct = load(grad, at, left, 0) * load(scale, c, left, 0)
                store(x_grad, at, left, (direct + through + load(offsets, c, left, 0)) * load(factors, c, left, 0))
