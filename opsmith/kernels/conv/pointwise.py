"""Convolutions in which each pixel depends only on its own. On large planes they are plain matrix products."""

from __future__ import annotations

from opsmith.kernels.conv.layout import TapTable
from opsmith.kernels.gemm import gemm
from opsmith.kernels.reduction.sums import sum_to
from opsmith.runtime import Buffer, Context

_LARGE = 256  # pixels; a shorter plane leaves too much of the last tile idle


def unrolled(x: Buffer, out: Buffer, down: TapTable, across: TapTable) -> tuple[Buffer, Buffer, TapTable, TapTable]:
    """The same convolution on images of one row, which are cheaper to move, if it is pointwise."""
    rows = [image.try_reshape((*image.shape[:2], 1, image.shape[2] * image.shape[3])) for image in (x, out)]
    if not (_is_pointwise(down, across) and rows[0] and rows[1]):
        return x, out, down, across
    pixels = rows[0].shape[3]
    return rows[0], rows[1], down._replace(outputs=1, size=1), across._replace(outputs=pixels, size=pixels)


def is_product(x: Buffer, out: Buffer, down: TapTable, across: TapTable) -> bool:
    """The arguments come from `unrolled`."""
    has_planes = x.strides[3] == out.strides[3] == 1 and x.shape[2] == 1 and x.shape[3] >= _LARGE
    return has_planes and _is_pointwise(down, across)


def convolve(ctx: Context, x: Buffer, filters: Buffer, bias: Buffer | None, out: Buffer, rectify: bool) -> None:
    groups, count, channels = filters.shape[:3]
    weights = filters[..., 0, 0].broadcast_to((x.shape[0], groups, count, channels))
    column = None if bias is None else ctx.contiguous(bias, out.dtype).reshape(groups, count, 1)
    gemm(ctx, weights, _matrices(x, groups), _matrices(out, groups), column, rectify)


def filter_gradient(ctx: Context, x: Buffer, grad: Buffer, out: Buffer) -> None:
    groups = out.shape[0]
    each = ctx.scratch((x.shape[0], *out.shape[:3]), out.dtype)
    gemm(ctx, _matrices(grad, groups), _matrices(x, groups).swapaxes(2, 3), each)
    sum_to(ctx, each, out[..., 0, 0])


def _is_pointwise(*readings: TapTable) -> bool:
    return all(axis.taps == [[(0, 0)]] and axis.step == 1 and axis.outputs == axis.size for axis in readings)


def _matrices(image: Buffer, groups: int) -> Buffer:
    return image.reshape(image.shape[0], groups, image.shape[1] // groups, image.shape[3])
