"""Plans the maxima or the means of any windows. Images and volumes are [outer, *sizes, inner].

The windows along an axis are three rows: where each starts, where it stops, and its factor of the divisor.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.kernels.pooling import by_mask, general, general_cuda
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime import Buffer, Context, elementwise
from opsmith.runtime.dtypes import float32, int32

_BAND_PIXELS = 1024  # a staged band this large stays in the cache
_ONE_WINDOW = np.array([[0], [1], [1]])


def reduce(
    ctx: Context, x: Buffer, windows: Sequence[Array], out: Buffer, mask: Buffer | None, tables: Sequence[Buffer] = ()
) -> None:
    """The maxima if there is a mask to fill, and otherwise the means.

    Windows that are made at run time come as `tables`, and `windows` then only bounds them.
    """
    tables = tables or [_table(ctx, axis) for axis in windows]
    if len(windows) == 2:
        _reduce_planes(ctx, x, windows, tables, out, mask)
        return
    # Each layer of a volume is pooled as an image, and then the layers are pooled.
    outer, depth, layer = *x.shape[:2], math.prod(out.shape[2:])
    pooled = ctx.scratch((outer * depth, *out.shape[2:]), x.dtype.compute)
    places = None if mask is None else ctx.scratch(pooled.shape, int32)
    _reduce_planes(ctx, ctx.reshape(x, (outer * depth, *x.shape[2:])), windows[1:], tables[1:], pooled, places)
    result = out.reshape(outer, out.shape[1], 1, layer)
    layers = None if mask is None else ctx.scratch(result.shape, int32)
    deep = (windows[0], _ONE_WINDOW), (tables[0], _table(ctx, _ONE_WINDOW))
    _reduce_planes(ctx, pooled.reshape(outer, depth, 1, layer), *deep, result, layers)
    if mask is not None and places is not None and layers is not None:
        chosen, inside = layers[:, :, 0], ctx.scratch(layers[:, :, 0].shape, int32)
        pick(ctx, places.reshape(outer, depth, layer), chosen, inside)
        area = ctx.constant(x.shape[2] * x.shape[3], int32)
        ctx.map(_in_volume, chosen, inside, area, out=mask.reshape(*chosen.shape))


def pick(ctx: Context, x: Buffer, places: Buffer, out: Buffer) -> None:
    """Each argument is [outer, pixels, inner]."""
    if ctx.backend == "cuda":
        general_cuda.pick(ctx, x, places, out)
    else:
        ctx.launch(by_mask.pick, x.bits(), places, out=out.bits())


@elementwise(dtypes=[int32])
def _in_volume(layer: int, place: int, area: int) -> int:
    return layer * area + place


def _table(ctx: Context, windows: Array) -> Buffer:
    table = windows.T.astype(np.int64, order="C")
    table.view(np.float64)[:, 2] = windows[2]
    return ctx.constant(table)


def _reduce_planes(
    ctx: Context, x: Buffer, windows: Sequence[Array], tables: Sequence[Buffer], out: Buffer, mask: Buffer | None
) -> None:
    if ctx.backend == "cuda":
        general_cuda.reduce(ctx, x, tables, windows, out, mask)
        return
    (outer, height, width, inner), (_, rows, columns, _), dtype = x.shape, out.shape, x.dtype.compute
    result = out if out.dtype is dtype else ctx.scratch(out.shape, dtype)
    images, channels = (1, outer) if inner == 1 else (outer, inner)

    def strided(buffer: Buffer) -> general.Strided:
        view = buffer.reshape(outer, buffer.shape[1] * buffer.shape[2], inner)
        view = view.swapaxes(0, 2) if inner == 1 else view
        image, pixel, channel = (stride * view.dtype.itemsize for stride in view.strides)
        return view.pointer(), image, pixel, channel

    band = min(max(_BAND_PIXELS * rows // max(height * width, rows * columns), 4), rows)
    down, tops = windows[0], np.arange(0, rows, band)
    tallest = int(max(down[1, np.minimum(tops + band, rows) - 1] - down[0, tops]))
    workers = min(images * -(-channels // general.BUNDLE) * len(tops), 2 * ctx.threads)
    stage = ctx.scratch((workers, tallest * width, general.BUNDLE), dtype)
    shape = workers, band * columns, general.BUNDLE
    stages = stage, ctx.scratch(shape, dtype), None if mask is None else ctx.scratch(shape, int32)
    keys = Tile.for_target(dtype).key, Tile.for_target(float32).key
    inputs = strided(ctx.contiguous(x, dtype)), *tables, (images, channels, width, band)
    outputs = strided(result), None if mask is None else strided(mask)
    ctx.launch(general.pool, *keys, *inputs, out=(*stages, *outputs), work=2 * (x.size + out.size))
    ctx.copy(result, out)
