"""Plans the launches. Images are [N, C, H, W], and filters [groups, filters, channels, h, w], all in the sums' type."""

from __future__ import annotations

import math

from opsmith.kernels.conv.layout import TapTable, ceil_div, round_up
from opsmith.kernels.conv.planar import kernels
from opsmith.kernels.conv.planar.layout import Planes
from opsmith.kernels.conv.planar.tile import TAPS_AT_ONCE
from opsmith.kernels.reduction.moments import vector_or
from opsmith.kernels.reduction.sums import sum_to
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime import Buffer, Context

_TASKS = 16  # not the thread count, so that the order of the sums does not depend on that


def planes_for(x: Buffer, filters: Buffer, down: TapTable, across: TapTable) -> Planes | None:
    """The layout, if this way is worthwhile."""
    planes = Planes(Tile.for_target(x.dtype), x.shape[0], filters.shape, down, across)
    return planes if planes.is_worthwhile and (x.strides[1] != 1 or x.shape[1] == 1) else None


def convolve(
    ctx: Context, planes: Planes, x: Buffer, filters: Buffer, bias: Buffer | None, out: Buffer, rectify: bool
) -> None:
    tables = (ctx.constant(table, "int64") for table in planes.tables(filters.strides[2:]))
    inputs = _strided(x), _strided(filters), vector_or(ctx, bias, 0, out.shape[1], out.dtype), int(rectify), *tables
    workers = min(planes.batch * ceil_div(planes.groups, planes.bundle) * planes.bands, 8 * ctx.threads)
    work = _work(x, out, filters)
    ctx.launch(kernels.convolve, planes.tile.key, *inputs, planes.record(), workers, out=(_strided(out),), work=work)


def filter_gradient(ctx: Context, planes: Planes, x: Buffer, grad: Buffer, out: Buffer) -> None:
    taps = math.prod(out.shape[2:])
    shares = min(ceil_div(_TASKS, ceil_div(planes.groups, planes.bundle)), planes.batch * planes.bands)
    shape = *out.shape[:2], round_up(taps, TAPS_AT_ONCE[planes.filters])
    totals, folded = ctx.scratch((shares, *shape, planes.tile.lanes), out.dtype), ctx.scratch((*shape, 1), out.dtype)
    ctx.fill(totals, 0)
    tables = ctx.constant(planes.tables((0, 0, 0))[0], "int64"), ctx.constant(planes.live_places(), out.dtype)
    inputs = _strided(x), _strided(grad), *tables, planes.record()
    ctx.launch(kernels.correlate, planes.tile.key, *inputs, out=totals, work=_work(x, grad, out))
    sum_to(ctx, totals, folded)
    ctx.copy(folded[:, :, :taps, 0], out.reshape(*out.shape[:2], taps))


def _work(x: Buffer, out: Buffer, filters: Buffer) -> int:
    return x.size + out.size * (math.prod(filters.shape[2:]) // 2 + 1)


def _strided(x: Buffer) -> kernels.Strided:
    return x.pointer(), tuple(stride * x.dtype.itemsize for stride in x.strides[:4])
