"""Convolutions in which each pixel depends only on its own. On large planes they are plain matrix products."""

from __future__ import annotations

from opsmith.kernels.conv.layout import TapTable, round_up
from opsmith.kernels.gemm import gemm
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime import Buffer, Context

_LARGE = 256  # pixels; a shorter plane leaves too much of the last tile idle
_SMALL = 64  # pixels; unless it has this many, in nearly whole vectors, and the weights stay in the cache
_NEAR_BYTES = 1 << 20


def sampled(x: Buffer, down: TapTable, across: TapTable) -> tuple[Buffer, TapTable, TapTable]:
    """Only the pixels that a strided 1 x 1 window reads, if they make a plane that is worth copying."""
    if not (down.is_sampling and across.is_sampling and down.outputs * across.outputs >= _SMALL):
        return x, down, across
    unit = [axis._replace(size=axis.outputs, step=1) for axis in (down, across)]
    return x[:, :, :: down.step, :: across.step], unit[0], unit[1]


def unrolled(x: Buffer, out: Buffer, down: TapTable, across: TapTable) -> tuple[Buffer, Buffer, TapTable, TapTable]:
    """The same convolution on images of one row, which are cheaper to move, if it is pointwise."""
    rows = [image.try_reshape((*image.shape[:2], 1, image.shape[2] * image.shape[3])) for image in (x, out)]
    if not (_is_pointwise(down, across) and rows[0] and rows[1]):
        return x, out, down, across
    pixels = rows[0].shape[3]
    return rows[0], rows[1], down._replace(outputs=1, size=1), across._replace(outputs=pixels, size=pixels)


def is_product(x: Buffer, out: Buffer, filters: Buffer, down: TapTable, across: TapTable) -> bool:
    """The arguments come from `unrolled`."""
    pixels, size = x.shape[3], x.dtype.itemsize
    is_full = pixels >= _SMALL and 8 * round_up(pixels, Tile.for_target(x.dtype).lanes) <= 9 * pixels
    is_roomy = pixels >= _LARGE or (is_full and filters.size * size <= _NEAR_BYTES)
    return is_roomy and x.strides[3] == out.strides[3] == x.shape[2] == 1 and _is_pointwise(down, across)


def convolve(ctx: Context, x: Buffer, filters: Buffer, bias: Buffer | None, out: Buffer, rectify: bool) -> None:
    groups, count, channels = filters.shape[:3]
    weights = filters[..., 0, 0].broadcast_to((x.shape[0], groups, count, channels))
    column = None if bias is None else ctx.contiguous(bias, out.dtype).reshape(groups, count, 1)
    gemm(ctx, weights, _matrices(x, groups), _matrices(out, groups), column, rectify)


def is_better_swapped(x: Buffer, grad: Buffer, filters: Buffer, down: TapTable, across: TapTable) -> bool:
    """Whether vectors should run along the channels of the filter's gradient. The two images then change parts."""
    if not _is_pointwise(down, across):
        return False
    lanes, pixels, (_, count, channels) = Tile.for_target(x.dtype).lanes, x.size // x.shape[1], filters.shape[:3]

    def cycles(along: int, other: int) -> int:
        """For the products, and to turn one image."""
        return pixels * (round_up(along, lanes) // lanes * other + along)

    return cycles(channels, count) < cycles(count, channels) + count * channels // 2


def _is_pointwise(*readings: TapTable) -> bool:
    return all(axis.is_sampling and axis.step == 1 for axis in readings)


def _matrices(image: Buffer, groups: int) -> Buffer:
    return image.reshape(image.shape[0], groups, image.shape[1] // groups, image.shape[3])
