"""Plans the three products of a convolution. Images are [N, C, H, W] with any strides, and filters [O, C, h, w]."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.kernels.conv import im2col_cuda, kernels, pointwise
from opsmith.kernels.conv.layout import Layout, TapTable, ceil_div
from opsmith.kernels.conv.masked import lowering as masked
from opsmith.kernels.conv.planar import lowering as planar
from opsmith.kernels.conv.winograd import POINTS
from opsmith.kernels.elementwise.activations import relu
from opsmith.kernels.reduction.sums import sum_to
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.windows.geometry import WindowAxis
from opsmith.runtime import Buffer, Context

Slides = tuple[WindowAxis, WindowAxis]
_SHARE_BYTES = 256 << 10  # larger partial sums cost more to add than sharing by blocks saves


def forward(
    ctx: Context,
    x: Buffer,
    filter: Buffer,
    bias: Buffer | None,
    slides: Slides,
    groups: int,
    out: Buffer,
    rectify: bool,
) -> None:
    if ctx.backend == "cuda":
        im2col_cuda.forward(ctx, x, filter, bias, slides, groups, out, rectify)
        return
    down, across = map(TapTable.forward, slides)
    _convolve(ctx, x, _grouped(ctx, filter, groups), bias, down, across, out, rectify)


def transposed(ctx: Context, grad: Buffer, filter: Buffer, slides: Slides, groups: int, out: Buffer) -> None:
    """The gradient of the input, which is a convolution too, with channels and filters swapped."""
    if ctx.backend == "cuda":
        im2col_cuda.transposed(ctx, grad, filter, slides, groups, out)
        return
    down, across = map(TapTable.backward, slides, grad.shape[2:])
    _convolve(ctx, grad, _grouped(ctx, filter, groups).swapaxes(1, 2), None, down, across, out, False)


def filter_gradient(
    ctx: Context, x: Buffer, grad: Buffer, slides: Slides, groups: int, out: Buffer, bias_out: Buffer | None = None
) -> None:
    is_empty = not (x.size and grad.size)
    if is_empty or ctx.backend == "cuda":
        ctx.fill(out, 0) if is_empty else im2col_cuda.filter_gradient(ctx, x, grad, slides, groups, out)
        if bias_out:
            bias_gradient(ctx, grad, bias_out)
        return
    x, grad, result = _readable(ctx, x), _readable(ctx, grad), _in_compute_type(ctx, out)
    filters = _grouped(ctx, result, groups)
    x, grad, down, across = pointwise.unrolled(x, grad, *map(TapTable.forward, slides))
    if vectors := masked.vectors_for(x, grad, filters, down, across):
        masked.filter_gradient(ctx, vectors, x, grad, filters)
    elif planes := planar.planes_for(x, filters, down, across):
        planar.filter_gradient(ctx, planes, x, grad, filters)
    elif pointwise.is_product(x, grad, down, across) and filters.size * x.shape[0] <= x.size + grad.size:
        pointwise.filter_gradient(ctx, x, grad, filters)
    else:
        _correlate(ctx, _layout(x, filters, down, across), x, grad, filters, bias_out)
        bias_out = None  # it has been summed on the way
    if bias_out:
        bias_gradient(ctx, grad, bias_out)
    ctx.copy(result, out)


def _correlate(ctx: Context, layout: Layout, x: Buffer, grad: Buffer, filters: Buffer, bias_out: Buffer | None) -> None:
    plain, dtype = _by_rows(layout, filters), filters.dtype
    rows = POINTS * layout.channels if layout.method == "winograd" else plain.shape[1] * plain.shape[2]
    # The shares, and so the order of the sums, change only with more than eight threads.
    most = max(8, ctx.threads)
    affordable = max(most * _SHARE_BYTES // (layout.groups * layout.panels * rows * layout.pitch * layout.size), 1)
    shares = min(ceil_div(most, layout.groups), layout.blocks, 1 << (affordable.bit_length() - 1))
    totals = ctx.scratch((shares, layout.groups, layout.panels, rows, layout.pitch), dtype)
    bias_totals = ctx.scratch((shares, layout.groups, layout.panels, layout.pitch), dtype)
    taps = ctx.constant(layout.tables(_window(filters))[0], "int64")
    inputs = _image(x), _image(grad), ctx.constant(np.zeros(layout.pitch), dtype), taps, int(bias_out is not None)
    plan = _shared_out(ctx, layout, shares)
    work = _work(grad, filters)
    ctx.launch(kernels.correlate, layout.tile.key, layout.method, *inputs, *plan, out=(totals, bias_totals), work=work)

    packed = totals[0]
    if shares > 1:
        pieces = totals.size // (shares * layout.pitch * math.gcd(rows, 16))
        packed = ctx.scratch(packed.shape, dtype)
        ctx.launch(kernels.add_shares, totals.reshape(shares, pieces, packed.size // pieces), out=_flat(packed, pieces))
    if layout.method == "winograd":
        points, packed = packed, ctx.scratch((*packed.shape[:2], 9 * layout.channels, layout.pitch), dtype)
        _transform_weights(ctx, layout, "filter_grad", packed, points)
    _exchange_weights(ctx, layout, plain, packed, packs=False)
    if bias_out:
        by_group = bias_totals.reshape(shares, layout.groups, layout.panels * layout.pitch)[..., : layout.filters]
        sum_to(ctx, by_group, bias_out.reshape(layout.groups, layout.filters))


def bias_gradient(ctx: Context, grad: Buffer, out: Buffer) -> None:
    sum_to(ctx, grad, out[:, *[None] * (grad.ndim - 2)])


def _convolve(
    ctx: Context,
    x: Buffer,
    filters: Buffer,
    bias: Buffer | None,
    down: TapTable,
    across: TapTable,
    out: Buffer,
    rectify: bool,
) -> None:
    if not (x.size and out.size):
        if bias:
            ctx.map(relu, bias[:, None, None], out=out) if rectify else ctx.copy(bias[:, None, None], out)
        else:
            ctx.fill(out, 0)
        return
    x, result = _readable(ctx, x), _in_compute_type(ctx, out)
    x, lines, down, across = pointwise.unrolled(x, result, down, across)
    if vectors := masked.vectors_for(x, lines, filters, down, across):
        masked.convolve(ctx, vectors, x, filters, bias, lines, rectify)
    elif planes := planar.planes_for(x, filters, down, across):
        planar.convolve(ctx, planes, x, filters, bias, lines, rectify)
    elif pointwise.is_product(x, lines, down, across):
        pointwise.convolve(ctx, x, filters, bias, lines, rectify)
    else:
        _convolve_across(ctx, _layout(x, filters, down, across), x, filters, bias, lines, rectify)
    ctx.copy(result, out)


def _convolve_across(
    ctx: Context, layout: Layout, x: Buffer, filters: Buffer, bias: Buffer | None, out: Buffer, rectify: bool
) -> None:
    """With vectors across the filters."""
    plain, dtype = _by_rows(layout, filters), out.dtype
    weights = ctx.scratch((layout.groups, layout.panels, plain.shape[1] * plain.shape[2], layout.pitch), dtype)
    _exchange_weights(ctx, layout, plain, weights, packs=True)
    if layout.method == "winograd":
        packed, weights = weights, ctx.scratch((*weights.shape[:2], POINTS * layout.channels, layout.pitch), dtype)
        _transform_weights(ctx, layout, "filter", packed, weights)
    starts = ctx.scratch((layout.groups * layout.panels + 1, layout.pitch), dtype)
    ctx.fill(starts, 0)
    if bias:
        shape = layout.groups, layout.filters
        ctx.copy(ctx.reshape(bias, shape), starts.as_strided(shape, (layout.panels * layout.pitch, 1)))

    tables = (ctx.constant(table, "int64") for table in layout.tables(_window(filters)))
    inputs = _image(x), weights, starts, rectify, *tables, *_shared_out(ctx, layout, layout.blocks)
    work = _work(out, filters)
    ctx.launch(kernels.convolve, layout.tile.key, layout.method, *inputs, out=(_image(out),), work=work)


def _layout(x: Buffer, filters: Buffer, down: TapTable, across: TapTable) -> Layout:
    groups, count, channels = filters.shape[:3]
    return Layout(Tile.for_target(x.dtype.compute), x.shape[0], groups, channels, count, down, across)


def _shared_out(ctx: Context, layout: Layout, pieces: int) -> tuple[Any, Buffer]:
    """A kernel's `plan`, and its `spill`: memory for each worker, if a block is too large for the workspace."""
    # Panels are split into bundles only to give each thread as many tasks, since each stages the image again.
    tasks = pieces * layout.groups
    bundles = 1 if tasks >= 6 * ctx.threads else min(ctx.threads // math.gcd(tasks, ctx.threads), layout.panels)
    bundles = layout.panels if layout.method == "lanewise" else bundles
    workers = tasks * bundles if layout.fits_workspace else min(tasks * bundles, ctx.threads)
    return layout.record(workers, bundles), ctx.scratch(
        (workers, 0 if layout.fits_workspace else layout.bytes), "uint8"
    )


def _work(out: Buffer, filters: Buffer) -> int:
    return out.size * (math.prod(filters.shape[2:]) // 4 + 2)


def _grouped(ctx: Context, filter: Buffer, groups: int) -> Buffer:
    """[groups, filters, channels, height, width]."""
    return ctx.contiguous(filter, filter.dtype.compute).reshape(groups, filter.shape[0] // groups, *filter.shape[1:])


def _window(filters: Buffer) -> tuple[int, int]:
    return filters.shape[3], filters.shape[4]


def _by_rows(layout: Layout, filters: Buffer) -> Buffer:
    """[groups, parts, rows, filters], where the parts' rows together run over channels and then taps."""
    groups, count, channels = filters.shape[:3]
    taps = math.prod(_window(filters))
    if layout.method == "lanewise":
        return filters.reshape(1, 1, groups, taps).swapaxes(2, 3)
    merged = filters.try_reshape((groups, count, 1, channels * taps))
    return (merged or filters.reshape(groups, count, channels, taps)).transpose(0, 2, 3, 1)


def _exchange_weights(ctx: Context, layout: Layout, plain: Buffer, packed: Buffer, *, packs: bool) -> None:
    packed = packed.reshape(layout.groups, layout.panels, *plain.shape[1:3], layout.pitch)
    inputs = layout.tile.key, layout.filters, int(packs)
    if packs:
        ctx.launch(kernels.exchange_weights, *inputs, _strided(plain), out=packed)
    else:
        ctx.launch(kernels.exchange_weights, *inputs, out=(_strided(plain), packed))


def _transform_weights(ctx: Context, layout: Layout, name: str, weights: Buffer, points: Buffer) -> None:
    panels, row_bytes = layout.groups * layout.panels, layout.pitch * layout.size
    offsets = ctx.constant(np.outer(np.arange(layout.channels), (9 * row_bytes, row_bytes)), "int64")
    (_, first), _, (_, last) = layout.readings[0].taps[0]
    weights = weights.reshape(panels, layout.channels, 9, layout.pitch)
    points = points.reshape(panels, POINTS, layout.channels, layout.pitch)
    inputs = layout.tile.key, name, offsets, 1 if first < last else -1
    ctx.launch(kernels.transform_weights, *inputs, out=(weights, points))


def _flat(x: Buffer, rows: int) -> Buffer:
    return x.reshape(rows, x.size // rows)


def _readable(ctx: Context, x: Buffer) -> Buffer:
    """An image in the type of the sums, dense along its rows or its channels."""
    is_dense = any(x.strides[axis] == 1 and x.shape[axis] > 1 for axis in (1, 3))
    return x if is_dense and not x.dtype.is_half else ctx.contiguous(x, x.dtype.compute)


def _in_compute_type(ctx: Context, out: Buffer) -> Buffer:
    return ctx.scratch(out.shape, out.dtype.compute) if out.dtype.is_half else out


def _strided(x: Buffer) -> kernels.Strided:
    return x.pointer(), (0, *(stride * x.dtype.itemsize for stride in x.strides))


def _image(x: Buffer) -> kernels.Strided:
    return _strided(x.transpose(0, 2, 3, 1))
