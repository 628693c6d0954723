"""Convolutions of few pixels by many weights, as matrix products that use the weights where they lie.

The other kernels lay the weights out afresh on each call. Here the smaller image is unfolded instead, into a matrix
with a row for each channel and tap, and a column for each pixel of the batch.
"""

from __future__ import annotations

import itertools
import math

from opsmith.kernels.conv.layout import TapTable, ceil_div
from opsmith.kernels.gemm import gemm
from opsmith.runtime import Buffer, Context

_FEWEST_CHANNELS = 128
_FEWEST_PIXELS, _MOST_PIXELS = 32, 512
_MOST_UNDER_WINDOWS = 255  # beyond this, Winograd's transforms repay packing the weights


def suits(out: Buffer, filters: Buffer, down: TapTable, across: TapTable) -> bool:
    """`out` is the image that has a channel for each filter."""
    groups, count, channels, height, width = filters.shape
    if groups > 1 or min(count, channels) < _FEWEST_CHANNELS or down.period * across.period > 1 or out.strides[1] == 1:
        return False
    most = min(max(count, channels), _MOST_PIXELS) if height * width == 1 else min(count // 2, _MOST_UNDER_WINDOWS)
    is_matrix = filters.try_reshape((count, channels * height * width)) is not None
    return is_matrix and _FEWEST_PIXELS <= out.size // count <= most


def convolve(
    ctx: Context,
    x: Buffer,
    filters: Buffer,
    bias: Buffer | None,
    down: TapTable,
    across: TapTable,
    out: Buffer,
    rectify: bool,
) -> None:
    columns, sums = _unfolded(ctx, x, down, across), ctx.scratch(out.swapaxes(0, 1).shape, out.dtype)
    bias = None if bias is None else ctx.contiguous(bias, out.dtype)[:, None]
    gemm(ctx, _matrix(filters[0], 1), columns, _matrix(sums, 1), bias, rectify)
    ctx.copy(sums, out.swapaxes(0, 1))


def filter_gradient(ctx: Context, x: Buffer, grad: Buffer, down: TapTable, across: TapTable, out: Buffer) -> None:
    rows = _matrix(ctx.contiguous(grad.swapaxes(0, 1)), 1)
    gemm(ctx, rows, _unfolded(ctx, x, down, across).swapaxes(0, 1), _matrix(out[0], 1))


def _unfolded(ctx: Context, x: Buffer, down: TapTable, across: TapTable) -> Buffer:
    (vertical,), (horizontal,), (batch, channels) = down.taps, across.taps, x.shape[:2]
    columns = ctx.scratch((channels, len(vertical), len(horizontal), batch, down.outputs, across.outputs), x.dtype)
    windows = []
    for (i, top), (j, left) in itertools.product(vertical, horizontal):
        (to_rows, rows), (to_places, places) = _inside(down, top), _inside(across, left)
        windows.append((x.swapaxes(0, 1)[:, :, rows, places], columns[:, i, j, :, to_rows, to_places]))
    if sum(target.size for _, target in windows) < columns.size:
        ctx.fill(columns, 0)
    for source, target in ctx.each(windows):
        ctx.copy(source, target)
    return _matrix(columns, 3)


def _inside(axis: TapTable, offset: int) -> tuple[slice, slice]:
    """The outputs for which a tap reads no padding, and the inputs that it reads for them."""
    first = max(ceil_div(-offset, axis.step), 0)
    count = min(ceil_div(axis.size - offset, axis.step), axis.outputs) - first
    if count <= 0:
        return slice(0), slice(0)
    start = first * axis.step + offset
    return slice(first, first + count), slice(start, start + count * axis.step, axis.step)


def _matrix(x: Buffer, row_axes: int) -> Buffer:
    return x.reshape(math.prod(x.shape[:row_axes]), math.prod(x.shape[row_axes:]))
