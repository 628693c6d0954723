"""Plans the three products of a convolution. Images are [N, C, H, W] with any strides, and filters [O, C, h, w]."""

from __future__ import annotations

import math

from opsmith.kernels.conv import im2col_cuda, kernels, pointwise
from opsmith.kernels.conv.blocking import Layout
from opsmith.kernels.conv.layout import TapTable, round_up
from opsmith.kernels.conv.masked import lowering as masked
from opsmith.kernels.conv.planar import lowering as planar
from opsmith.kernels.elementwise.activations import relu
from opsmith.kernels.reduction.sums import sum_to
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.windows.geometry import WindowAxis
from opsmith.runtime import Buffer, Context

Slides = tuple[WindowAxis, WindowAxis]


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
    x, down, across = pointwise.sampled(x, *map(TapTable.forward, slides))
    x, grad, result = _readable(ctx, x), _readable(ctx, grad), _in_compute_type(ctx, out)
    filters = _grouped(ctx, result, groups)
    x, grad, down, across = pointwise.unrolled(x, grad, down, across)
    if vectors := masked.vectors_for(x, grad, filters, down, across):
        masked.filter_gradient(ctx, vectors, x, grad, filters)
    elif planes := planar.planes_for(x, filters, down, across):
        planar.filter_gradient(ctx, planes, x, grad, filters)
    elif not bias_out and pointwise.is_better_swapped(x, grad, filters, down, across):
        _correlate(ctx, grad, x, filters.swapaxes(1, 2), down, across, None)
    else:
        _correlate(ctx, x, grad, filters, down, across, bias_out)
        bias_out = None  # it has been summed on the way
    if bias_out:
        bias_gradient(ctx, grad, bias_out)
    ctx.copy(result, out)


def _correlate(
    ctx: Context, x: Buffer, grad: Buffer, filters: Buffer, down: TapTable, across: TapTable, bias_out: Buffer | None
) -> None:
    """`filters` is a view of all of a dense buffer."""
    layout, dtype = Layout(Tile.for_target(x.dtype), x, filters, down, across, ctx.threads, True), filters.dtype
    shares, whole = layout.division.shares, filters.as_strided((filters.size,), (1,))
    totals = ctx.scratch((shares, filters.size), dtype) if shares > 1 else whole
    padded = round_up(layout.filters, layout.tile.lanes) if bias_out else 0
    bias_totals = ctx.scratch((shares, layout.groups, padded), dtype)
    inputs = layout.tile.key, ctx.constant(layout.record(x, grad), "int64"), x.pointer(), grad.pointer()
    outputs = totals.pointer(), bias_totals
    ctx.launch(kernels.correlate, *inputs, _spill(ctx, layout), out=outputs, work=_work(grad, filters))
    if shares > 1:
        ctx.launch(kernels.add_shares, layout.tile.key, totals, out=whole)
    if bias_out and layout.method == "lanewise":
        sum_to(ctx, bias_totals.reshape(shares, layout.groups * padded)[:, : bias_out.size], bias_out)
    elif bias_out:
        sum_to(ctx, bias_totals[..., : layout.filters], bias_out.reshape(layout.groups, layout.filters))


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
    x, down, across = pointwise.sampled(x, down, across)
    x, result = _readable(ctx, x), _in_compute_type(ctx, out)
    x, lines, down, across = pointwise.unrolled(x, result, down, across)
    if vectors := masked.vectors_for(x, lines, filters, down, across):
        masked.convolve(ctx, vectors, x, filters, bias, lines, rectify)
    elif planes := planar.planes_for(x, filters, down, across):
        planar.convolve(ctx, planes, x, filters, bias, lines, rectify)
    elif pointwise.is_product(x, lines, filters, down, across):
        pointwise.convolve(ctx, x, filters, bias, lines, rectify)
    else:
        layout = Layout(Tile.for_target(x.dtype), x, filters, down, across, ctx.threads, False)
        _convolve_across(ctx, layout, x, filters, bias, lines, rectify)
    ctx.copy(result, out)


def _convolve_across(
    ctx: Context, layout: Layout, x: Buffer, filters: Buffer, bias: Buffer | None, out: Buffer, rectify: bool
) -> None:
    """With vectors across the filters."""
    starts = ctx.contiguous(bias, out.dtype) if bias else ctx.constant([0], out.dtype)
    inputs = layout.tile.key, ctx.constant(layout.record(x, out), "int64"), x.pointer(), filters.pointer()
    epilogue = starts.pointer(), out.dtype.itemsize if bias else 0, int(rectify)
    ctx.launch(kernels.convolve, *inputs, *epilogue, _spill(ctx, layout), out=out.pointer(), work=_work(out, filters))


def _spill(ctx: Context, layout: Layout) -> Buffer:
    """Memory for each worker, if it needs more than the workspace."""
    return ctx.scratch((layout.division.workers, 0 if layout.fits_workspace else layout.bytes), "uint8")


def _work(out: Buffer, filters: Buffer) -> int:
    return out.size * (math.prod(filters.shape[2:]) // 4 + 2)


def _grouped(ctx: Context, filter: Buffer, groups: int) -> Buffer:
    """[groups, filters, channels, height, width]."""
    return ctx.contiguous(filter, filter.dtype.compute).reshape(groups, filter.shape[0] // groups, *filter.shape[1:])


def _readable(ctx: Context, x: Buffer) -> Buffer:
    """An image in the type of the sums, dense along its rows or its channels."""
    is_dense = any(x.strides[axis] == 1 and x.shape[axis] > 1 for axis in (1, 3))
    return x if is_dense and not x.dtype.is_half else ctx.contiguous(x, x.dtype.compute)


def _in_compute_type(ctx: Context, out: Buffer) -> Buffer:
    return ctx.scratch(out.shape, out.dtype.compute) if out.dtype.is_half else out
