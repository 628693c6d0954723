"""batch_norm on the CPU, for x of [items, channels, plane].

Each pass goes through memory in order, so threads share out the items as the convolutions on either side do. A thread
that took a whole channel would fetch half of it from other cores' caches, at strides that compete for a few places.
"""

from __future__ import annotations

import numpy as np

from opsmith.kernels.normalization.bodies import Floats
from opsmith.kernels.normalization.channels import affine_terms, gradient_terms
from opsmith.kernels.simd.vectors import LANES, fold, load, neutral, prefetch, store, widen
from opsmith.runtime import Buffer, Context, elementwise, kernel, prange

_LEAST_TASK = 256  # elements of a channel, which repay combining the lanes of their sums
_MOST_SHARES = 32
_LONG_PLANE, _LARGE = 256, 1 << 18  # from here a sweep is as fast, and the fuser can join it to an activation
_RUN = 8 * LANES  # elements of a gradient that are added up before they are carried into float64


def forward(
    ctx: Context,
    x: Buffer,
    scale: Buffer,
    bias: Buffer,
    is_test: bool,
    epsilon: float,
    out: Buffer,
    mean: Buffer,
    variance: Buffer,
) -> None:
    """With `is_test`, `mean` and `variance` are given."""
    items, channels, plane = x.shape
    x, terms = ctx.contiguous(x, x.dtype.compute), ctx.scratch((4, channels), x.dtype.compute)
    if is_test:
        ctx.launch(_affine_terms, None, 0.0, scale, bias, mean, variance, epsilon, out=(terms, None, None))
    else:
        # Deviations are taken from the first element, in float64. That is ample for float32; float64 goes again.
        for origins in ((x.reshape(x.size), plane), (mean, 1))[: x.dtype.itemsize // 4]:
            sums = ctx.scratch((_shares(x), 3, channels), "float64")
            ctx.launch(_deviation_sums, x, *origins, out=sums)
            inputs = sums, 1 / (items * plane), scale, bias, None, None, epsilon
            ctx.launch(_affine_terms, *inputs, out=(terms, mean, variance))
    if _suits_sweep(x):
        ctx.map(_affine, x, *(terms[row, :, None] for row in range(3)), out=out)
    else:
        ctx.launch(_apply, x, x, 0, terms, out=out, work=2 * x.size)


def backward(
    ctx: Context,
    x: Buffer,
    scale: Buffer,
    mean: Buffer,
    variance: Buffer,
    grad: Buffer,
    share: float,
    epsilon: float,
    x_grad: Buffer | None,
    product: Buffer,
    total: Buffer,
) -> None:
    """`product` and `total` get the sums of `grad * (x - mean)` and of `grad`."""
    real, channels = x.dtype.compute, x.shape[1]
    x, grad = ctx.contiguous(x, real), ctx.contiguous(grad, real)
    sums, terms = ctx.scratch((_shares(x), 2, channels), "float64"), ctx.scratch((4, channels), real)
    ctx.launch(_gradient_sums, x, grad, mean, out=sums)
    ctx.launch(_gradient_terms, sums, scale, mean, variance, share, epsilon, out=(terms, product, total))
    if x_grad and _suits_sweep(x):  # which can write over `grad`, while that is in the cache
        ctx.map(_affine_grad, x, grad, *(terms[row, :, None] for row in range(4)), out=x_grad)
    elif x_grad:
        ctx.launch(_apply, x, grad, 1, terms, out=x_grad)


def _suits_sweep(x: Buffer) -> bool:
    return x.shape[2] >= _LONG_PLANE and x.size >= _LARGE


def _shares(x: Buffer) -> int:
    """Into how many runs the items are cut. The thread count plays no part, so neither does it in the sums."""
    items, _, plane = x.shape
    wanted = min(max(items * plane // _LEAST_TASK, 2), _MOST_SHARES)
    return min(1 << (wanted.bit_length() - 1), max(items, 1))


@kernel(check_bounds=False, check_races=False)
def _deviation_sums(x: Floats, origins: Floats, step: int, sums: Floats) -> None:
    """For each share and channel: the sum of the deviations, that of their squares, and their origin."""
    (items, channels, plane), shares = x.shape, len(sums)
    for task in prange(shares * channels):
        share, c = divmod(task, channels)
        origin = np.float64(origins[c * step])
        totals = squares = neutral("sum", x)
        for item in range(items * share // shares, items * (share + 1) // shares):
            at, left = (item * channels + c) * plane, plane
            while left > 0:
                prefetch(x, at + 4 * _RUN)
                deviation = widen(load(x, at, left, origin)) - origin
                totals, squares = totals + deviation, squares + deviation * deviation
                at, left = at + LANES, left - LANES
        sums[share, 0, c], sums[share, 1, c], sums[share, 2, c] = fold("sum", totals), fold("sum", squares), origin


def _over_shares(sums: Floats, row: int, c: int) -> float:
    total = np.float64(0)
    for share in range(len(sums)):
        total += sums[share, row, c]
    return total


@kernel(check_bounds=False)
def _affine_terms(
    sums: Floats | None,
    share: float,
    scale: Floats,
    bias: Floats,
    given_mean: Floats,
    given_variance: Floats,
    epsilon: float,
    terms: Floats,
    means: Floats,
    variances: Floats,
) -> None:
    for c in range(len(scale)):
        if sums is None:
            mean, variance = given_mean[c], given_variance[c]
        else:
            shift = _over_shares(sums, 0, c) * share
            means[c] = mean = sums[0, 2, c] + shift
            variances[c] = variance = abs(_over_shares(sums, 1, c) * share - shift * shift)
        terms[0, c], terms[3, c] = mean, 1
        terms[1, c], terms[2, c] = affine_terms(terms[0, c], mean, variance, scale[c], bias[c], epsilon)


@elementwise
def _affine(x: float, high: float, slope: float, offset: float) -> float:
    return (x - high) * slope + offset


@elementwise
def _affine_grad(x: float, grad: float, high: float, slope: float, offset: float, factor: float) -> float:
    return (grad + ((x - high) * slope + offset)) * factor


@kernel(check_bounds=False, check_races=False)
def _apply(x: Floats, grad: Floats, has_grad: int, terms: Floats, out: Floats) -> None:
    """`_affine` of x, or `(grad + that) * factor`. The rows of `terms` are its three numbers and the factor."""
    items, channels, plane = x.shape
    for task in prange(items * channels):
        c, start = task % channels, task * plane
        high, slope, offset, factor = terms[0, c], terms[1, c], terms[2, c], terms[3, c]
        for i in range(0, plane, LANES):
            values = (load(x, start + i, plane - i, 0) - high) * slope + offset
            if has_grad:
                values = (load(grad, start + i, plane - i, 0) + values) * factor
            store(out, start + i, plane - i, values)


@kernel(check_bounds=False, check_races=False)
def _gradient_sums(x: Floats, grad: Floats, mean: Floats, sums: Floats) -> None:
    """For each share and channel: the sum of `grad`, and of its products with x's deviations from the rounded mean."""
    (items, channels, plane), shares = x.shape, len(sums)
    for task in prange(shares * channels):
        share, c = divmod(task, channels)
        high = x.dtype.type(mean[c])
        totals = products = neutral("sum", x)
        for item in range(items * share // shares, items * (share + 1) // shares):
            at, left = (item * channels + c) * plane, plane
            while left > 0:
                total = product = load(x, 0, 0, 0)
                stop = max(left - _RUN, 0)
                while left > stop:
                    prefetch(x, at + 4 * _RUN)
                    prefetch(grad, at + 4 * _RUN)
                    values = load(grad, at, left, 0)
                    total, product = total + values, product + (load(x, at, left, high) - high) * values
                    at, left = at + LANES, left - LANES
                totals, products = totals + widen(total), products + widen(product)
        sums[share, 0, c], sums[share, 1, c] = fold("sum", totals), fold("sum", products)


@kernel(check_bounds=False)
def _gradient_terms(
    sums: Floats,
    scale: Floats,
    mean: Floats,
    variance: Floats,
    share: float,
    epsilon: float,
    terms: Floats,
    product: Floats,
    total: Floats,
) -> None:
    for c in range(len(scale)):
        terms[0, c], total[c] = mean[c], _over_shares(sums, 0, c)
        product[c] = _over_shares(sums, 1, c) - (mean[c] - terms[0, c]) * total[c]
        terms[3, c], terms[1, c], terms[2, c] = gradient_terms(
            terms[0, c], mean[c], variance[c], scale[c], total[c], product[c], share, epsilon
        )
