"""Convolution on a GPU, as matrix products with unfolded images.

Images are [N, C, H, W] with any strides. Their columns, which hold what each window sees, are [N, C, taps, h, w].
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from opsmith.kernels.conv import depthwise_cuda
from opsmith.kernels.gemm.lowering_cuda import finish, multiply, room_for_sums
from opsmith.kernels.grid.flat_index import blocks_for
from opsmith.kernels.windows.geometry import WindowAxis
from opsmith.kernels.windows.geometry_cuda import Axis, place_under, unravel, window_over
from opsmith.runtime import Buffer, Context, kernel, prange
from opsmith.runtime.compiler.narrow_indices import index_arithmetic
from opsmith.runtime.core.meta import Shape
from opsmith.runtime.dtypes import INTEGERS, DType

Slides = tuple[WindowAxis, WindowAxis]
COLUMN_BYTES = 256 << 20  # the batch is cut into pieces whose columns fit, but an image is never cut
FEWEST_WINDOWS = 48  # to fill the tiles of a product for each image

# The orders in which the axes of columns may lie in memory.
_BY_IMAGE = 0, 1, 2, 3, 4  # a matrix for each image, so that an NCHW result needs no rearranging
_BY_GROUP = 1, 2, 0, 3, 4  # a matrix for each group
_CHANNELS_LAST = 0, 3, 4, 2, 1  # one matrix, so that an NHWC result needs no rearranging


def forward(
    ctx: Context, x: Buffer, filter: Buffer, bias: Buffer | None, slides: Slides, groups: int, out: Buffer, relu: bool
) -> None:
    bias_planes = None if bias is None else bias[:, None, None]
    if not (x.size and out.size):
        finish(ctx, ctx.constant(0, out.dtype), bias_planes, relu, out)
    elif _is_depthwise(filter, groups):
        depthwise_cuda.forward(ctx, x, filter, bias, slides, out, relu)
    else:
        plan = _Unfolding(ctx, x, out, slides, groups)
        weights = plan.weights(filter)
        for piece in plan.pieces(x.dtype):
            plan.product(weights, plan.unfolded(x[piece]), out[piece], bias_planes, relu)


def transposed(ctx: Context, grad: Buffer, filter: Buffer, slides: Slides, groups: int, out: Buffer) -> None:
    if not (grad.size and out.size):
        ctx.fill(out, 0)
    elif _is_depthwise(filter, groups):
        depthwise_cuda.transposed(ctx, grad, filter, slides, out)
    else:
        plan = _Unfolding(ctx, out, grad, slides, groups)
        weights = plan.weights(filter).swapaxes(1, 2)
        for piece in plan.pieces(out.dtype.compute):
            if plan.is_pointwise:
                plan.product(weights, plan.pixels(grad[piece]), out[piece], None, False)
            else:
                plan.fold_product(weights, plan.pixels(grad[piece]), out[piece])


def filter_gradient(ctx: Context, x: Buffer, grad: Buffer, slides: Slides, groups: int, out: Buffer) -> None:
    """Neither image is empty."""
    if _is_depthwise(out, groups):
        depthwise_cuda.filter_gradient(ctx, x, grad, slides, out)
    else:
        plan = _Unfolding(ctx, x, grad, slides, groups, sums_batch=True)
        pieces, target = list(plan.pieces(x.dtype)), plan.as_unfolded(out)
        sums = room_for_sums(ctx, target, is_partial=len(pieces) > 1)
        for piece in pieces:
            operands = plan.pixels(grad[piece]), plan.unfolded(x[piece]).swapaxes(1, 2)
            ctx.product(*operands, plan.grouped(sums), accumulate=piece.start > 0)
        ctx.copy(sums, target)


def _is_depthwise(filter: Buffer, groups: int) -> bool:
    return groups > 1 and filter.shape[1] == 1


def _restored(x: Buffer, order: Shape) -> Buffer:
    """The inverse of `x.transpose(*order)`."""
    return x.transpose(*map(order.index, range(x.ndim)))


class _Unfolding:
    """Lays out the matrices of one convolution. They are [batch, channels and taps, windows], or filters."""

    def __init__(
        self, ctx: Context, image: Buffer, result: Buffer, slides: Slides, groups: int, sums_batch: bool = False
    ) -> None:
        self.ctx, self.slides, self.groups = ctx, slides, groups
        self.images, self.channels = image.shape[:2]
        self.taps, self.windows = slides[0].taps * slides[1].taps, result.shape[2:]
        self.is_pointwise = all((s.taps, s.stride, s.before, s.after) == (1, 1, 0, 0) for s in slides)
        is_planar = image.is_contiguous and result.is_contiguous
        self.channels_last = groups == 1 and not is_planar and image.transpose(0, 2, 3, 1).is_contiguous
        is_by_image = groups == 1 and not sums_batch and math.prod(self.windows) >= FEWEST_WINDOWS
        self.order = _CHANNELS_LAST if self.channels_last else _BY_IMAGE if is_by_image else _BY_GROUP

    def pieces(self, dtype: DType) -> Iterator[slice]:
        """Slices of the batch, as even as may be."""
        each = self.channels * self.taps * math.prod(self.windows) * dtype.itemsize
        count = 1 if self.is_pointwise else -(-self.images // max(COLUMN_BYTES // each, 1))
        return (slice(self.images * i // count, self.images * (i + 1) // count) for i in range(count))

    def as_unfolded(self, x: Buffer) -> Buffer:
        """An image or a filter, with its channels where the columns have them."""
        return x.transpose(0, 2, 3, 1) if self.channels_last else x

    def weights(self, filter: Buffer) -> Buffer:
        return self.grouped(self.as_unfolded(filter))

    def grouped(self, filter: Buffer) -> Buffer:
        """[groups, filters, channels and taps]."""
        return self.ctx.reshape(filter, (self.groups, filter.shape[0] // self.groups, filter.size // filter.shape[0]))

    def pixels(self, image: Buffer) -> Buffer:
        """The matrices of an image as it is. They are copied only if its strides require it."""
        return self._matrices(image[:, :, None])

    def unfolded(self, image: Buffer) -> Buffer:
        """The matrices of an image's columns."""
        if self.is_pointwise:
            return self.pixels(image)
        memory, columns = self._columns(image.shape[0], image.dtype)
        inputs = self.as_unfolded(image).bits(), *self._geometry(columns)
        self.ctx.launch(_unfold, *inputs, out=memory.bits(), blocks=blocks_for(columns.size // self.taps))
        return self._matrices(columns)

    def product(self, weights: Buffer, matrices: Buffer, image: Buffer, bias: Buffer | None, relu: bool) -> None:
        """Write a product whose columns are the pixels of `image`."""
        order = _without_taps(self.order)
        sums = _restored(room_for_sums(self.ctx, image.transpose(*order), is_partial=bias is not None), order)
        self._multiply(weights, matrices, self.pixels(sums))
        finish(self.ctx, sums, bias, relu, image)

    def fold_product(self, weights: Buffer, matrices: Buffer, image: Buffer) -> None:
        """Add up a product whose columns are the windows on `image`."""
        memory, columns = self._columns(image.shape[0], image.dtype.compute)
        self._multiply(weights, matrices, self._matrices(columns))
        out = self.as_unfolded(image)
        self.ctx.launch(_fold, memory, *self._geometry(columns), out=out, blocks=blocks_for(image.size))

    def _multiply(self, weights: Buffer, matrices: Buffer, out: Buffer) -> None:
        multiply(self.ctx, weights.broadcast_to((matrices.shape[0], *weights.shape[1:])), matrices, out)

    def _columns(self, images: int, dtype: DType) -> tuple[Buffer, Buffer]:
        """New memory, both flat and as columns."""
        shape = images, self.channels, self.taps, *self.windows
        memory = self.ctx.scratch((shape[axis] for axis in self.order), dtype)
        return memory.reshape(memory.size), _restored(memory, self.order)

    def _matrices(self, columns: Buffer) -> Buffer:
        images, channels, taps, *windows = columns.shape
        depth, width = channels * taps, math.prod(windows)
        lying = columns.transpose(*self.order)
        if self.order == _BY_IMAGE:
            return self.ctx.reshape(lying, (images, depth, width))
        if self.order == _BY_GROUP:
            return self.ctx.reshape(lying, (self.groups, depth // self.groups, images * width))
        return self.ctx.reshape(lying, (1, images * width, depth)).swapaxes(1, 2)

    def _geometry(self, columns: Buffer) -> tuple[Any, ...]:
        return "NHWC" if self.channels_last else "NCHW", *self.slides, self.windows, columns.strides


def _without_taps(order: Shape) -> Shape:
    return tuple(axis - (axis > 2) for axis in order if axis != 2)


@index_arithmetic
@kernel(backend="cuda", dtypes=INTEGERS, check_bounds=False)
def _unfold(image: Any, layout: str, down: Axis, across: Axis, windows: Shape, steps: Shape, columns: Any) -> None:
    """im2col, with a thread for each channel of each window. `steps` are the strides of the columns."""
    rows, width = windows
    for at in prange(len(columns) // (down[1] * across[1])):
        if layout == "NHWC":
            item, row, column, channel = unravel(at, (len(image), rows, width, image.shape[3]))
        else:
            item, channel, row, column = unravel(at, (len(image), image.shape[1], rows, width))
        to = item * steps[0] + channel * steps[1] + row * steps[3] + column * steps[4]
        for i in range(down[1]):
            y = place_under(down, row, i)
            for j in range(across[1]):
                x = place_under(across, column, j)
                if y < 0 or x < 0:
                    columns[to] = 0
                elif layout == "NHWC":
                    columns[to] = image[item, y, x, channel]
                else:
                    columns[to] = image[item, channel, y, x]
                to += steps[2]


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _fold(columns: Any, layout: str, down: Axis, across: Axis, windows: Shape, steps: Shape, image: Any) -> None:
    """col2im. Each element of the image gathers its own sum, so the order is fixed and nothing is atomic."""
    for at in prange(image.size):
        place = unravel(at, image.shape)
        if layout == "NHWC":
            item, y, x, channel = place
        else:
            item, channel, y, x = place
        start, total = item * steps[0] + channel * steps[1], image.dtype.type(0)
        for i in range(down[1]):
            row = window_over(down, y, i, windows[0])
            if row < 0:
                continue
            for j in range(across[1]):
                column = window_over(across, x, j, windows[1])
                if column >= 0:
                    total += columns[start + (i * across[1] + j) * steps[2] + row * steps[3] + column * steps[4]]
        image[place] = total
