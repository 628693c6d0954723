"""The kernels and their launches. Filters are [groups, 1, 1, 3, 3], and all is in the sums' type."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.conv.layout import TapTable, ceil_div
from opsmith.kernels.conv.masked.table import TAPS, Axis, Vectors
from opsmith.kernels.conv.masked.tile import match, slide
from opsmith.kernels.reduction.moments import vector_or
from opsmith.kernels.reduction.sums import sum_to
from opsmith.kernels.simd.routines import address_of
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime import Buffer, Context, kernel, prange

Planes = tuple[Any, int, int, int]  # a pointer, and the strides in bytes of items, channels and rows
_TASKS = 16  # not the thread count, so that the order of the sums does not depend on that
_MOST_ITEMS = 8  # each is two streams for the prefetcher to follow
_FEWEST_SHARES = 2  # threads then read the items that they hold, and not each other's


def vectors_for(x: Buffer, out: Buffer, filters: Buffer, down: TapTable, across: TapTable) -> Vectors | None:
    """The layout, if this way is worthwhile."""
    tile, has_planes = Tile.for_target(x.dtype), x[0, 0].is_contiguous and out[0, 0].is_contiguous
    if not (tile.has_masks and has_planes and filters.shape[1:] == (1, 1, TAPS, TAPS)):
        return None
    vertical, horizontal = Axis.of(down), Axis.of(across)
    if vertical is None or horizontal is None:
        return None
    vectors = Vectors(tile, (down, across), vertical, horizontal)
    return vectors if vectors.is_worthwhile else None


def convolve(
    ctx: Context, vectors: Vectors, x: Buffer, filters: Buffer, bias: Buffer | None, out: Buffer, rectify: bool
) -> None:
    weights = filters.reshape(x.shape[1], TAPS**2), int(vectors.across.is_flipped)
    inputs = (
        ctx.constant(vectors.table()),
        _planes(x),
        x.shape[0],
        *weights,
        vector_or(ctx, bias, 0, x.shape[1], x.dtype),
    )
    work = x.size + out.size
    ctx.launch(_convolve, vectors.tile.key, vectors.across.form, *inputs, int(rectify), out=(_planes(out),), work=work)


def filter_gradient(ctx: Context, vectors: Vectors, x: Buffer, grad: Buffer, out: Buffer) -> None:
    batch, channels = x.shape[:2]
    shares = min(max(ceil_div(_TASKS, channels), ceil_div(batch, _MOST_ITEMS), _FEWEST_SHARES), batch)
    totals = ctx.scratch((shares, channels, TAPS**2), out.dtype)
    inputs = ctx.constant(vectors.table()), _planes(x), _planes(grad), batch
    ctx.launch(_correlate, vectors.tile.key, vectors.across.form, *inputs, out=totals, work=x.size + grad.size)
    sum_to(ctx, totals, out.reshape(channels, TAPS**2))


def _planes(x: Buffer) -> Planes:
    size = x.dtype.itemsize
    return x.pointer(), x.strides[0] * size, x.strides[1] * size, x.shape[3] * size


@kernel(check_bounds=False, check_races=False)
def _convolve(
    key: str,
    form: str,
    table: Any,
    image: Planes,
    batch: int,
    weights: Any,
    flips: int,
    bias: Any,
    rectify: int,
    out: Planes,
) -> None:
    entries, size = (address_of(table), len(table), image[3], out[3]), weights.itemsize
    for plane in prange(batch * len(weights)):
        item, channel = divmod(plane, len(weights))
        first = address_of(weights[channel])
        factors = (first + (TAPS**2 - 1) * size, -size) if flips else (first, size)
        source, target = _address(image, item, channel), _address(out, item, channel)
        slide(key, form, entries, factors, address_of(bias) + channel * size, rectify, source, target)


@kernel(check_bounds=False, check_races=False)
def _correlate(key: str, form: str, table: Any, image: Planes, grad: Planes, batch: int, totals: Any) -> None:
    """`totals` is [shares, channels, taps], and each share sums some of the items."""
    entries, (shares, channels, _) = (address_of(table), len(table), image[3], grad[3]), totals.shape
    for task in prange(shares * channels):
        share, channel = divmod(task, channels)
        first, stop = batch * share // shares, batch * (share + 1) // shares
        images, grads = (_address(image, first, channel), image[1]), (_address(grad, first, channel), grad[1])
        match(key, form, entries, images, grads, stop - first, address_of(totals[share, channel]))


def _address(planes: Planes, item: int, channel: int) -> Any:
    return address_of(planes[0]) + item * planes[1] + channel * planes[2]
