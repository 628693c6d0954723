"""Convolutions on a GPU whose filters each see one channel, which are too thin for matrix products. All is NCHW."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.grid.flat_index import blocks_for, coordinates
from opsmith.kernels.windows.geometry import WindowAxis
from opsmith.kernels.windows.geometry_cuda import Axis, place_under, unravel, window_over
from opsmith.runtime import Buffer, Context, gpu, kernel, prange
from opsmith.runtime.compiler.narrow_indices import index_arithmetic

Slides = tuple[WindowAxis, WindowAxis]


def forward(
    ctx: Context, x: Buffer, filter: Buffer, bias: Buffer | None, slides: Slides, out: Buffer, relu: bool
) -> None:
    ctx.launch(_depthwise, x, filter[:, 0], bias, relu, *slides, out=out, blocks=blocks_for(out.size))


def transposed(ctx: Context, grad: Buffer, filter: Buffer, slides: Slides, out: Buffer) -> None:
    ctx.launch(_depthwise_transposed, grad, filter[:, 0], *slides, out=out, blocks=blocks_for(out.size))


def filter_gradient(ctx: Context, x: Buffer, grad: Buffer, slides: Slides, out: Buffer) -> None:
    ctx.launch(_depthwise_filter_gradient, x, grad, *slides, out=out, blocks=out.size)


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _depthwise(image: Any, filters: Any, bias: Any, relu: bool, down: Axis, across: Axis, out: Any) -> None:
    copies, zero = len(filters) // image.shape[1], out.dtype.type(0)
    for at in prange(out.size):
        item, filter, row, column = unravel(at, out.shape)
        channel, total = filter // copies, zero
        if bias is not None:
            total = bias[filter]
        for i in range(filters.shape[1]):
            y = place_under(down, row, i)
            for j in range(filters.shape[2]):
                x = place_under(across, column, j)
                total += filters[filter, i, j] * (zero if y < 0 or x < 0 else image[item, channel, y, x])
        out[item, filter, row, column] = zero if relu and total < zero else total


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _depthwise_transposed(grad: Any, filters: Any, down: Axis, across: Axis, out: Any) -> None:
    copies = len(filters) // out.shape[1]
    for at in prange(out.size):
        item, channel, y, x = unravel(at, out.shape)
        total = out.dtype.type(0)
        for i in range(filters.shape[1]):
            row = window_over(down, y, i, grad.shape[2])
            if row < 0:
                continue
            for j in range(filters.shape[2]):
                column = window_over(across, x, j, grad.shape[3])
                if column >= 0:
                    for filter in range(channel * copies, (channel + 1) * copies):
                        total += filters[filter, i, j] * grad[item, filter, row, column]
        out[item, channel, y, x] = total


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _depthwise_filter_gradient(image: Any, grad: Any, down: Axis, across: Axis, out: Any) -> None:
    """A block sums each weight's gradient."""
    items, count, rows, columns = grad.shape
    copies, zero = count // image.shape[1], out.dtype.type(0)
    for weight in gpu.blocks(out.size):
        filter, i, j = coordinates(weight, (count, out.shape[2], out.shape[3]))
        channel, total = filter // copies, zero
        for at in gpu.threads(items * rows * columns):
            item, row, column = coordinates(at, (items, rows, columns))
            y, x = place_under(down, row, i), place_under(across, column, j)
            total += grad[item, filter, row, column] * (zero if y < 0 or x < 0 else image[item, channel, y, x])
        total = gpu.block_sum(total)
        if gpu.thread_index() == 0:
            out.flat[weight] = total
