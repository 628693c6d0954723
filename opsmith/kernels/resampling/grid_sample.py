"""grid_sample. The grid is first turned into `positions`, which is [axes, images, points], in pixels, with x first."""

from __future__ import annotations

import math

from opsmith.kernels.elementwise.arithmetic import multiply
from opsmith.kernels.resampling import grid_sample_cpu, grid_sample_cuda
from opsmith.runtime import Buffer, Context, Meta, elementwise, infer_meta, lowering, shapes_agree
from opsmith.runtime.core.meta import Shape, sizes_agree

_BACKENDS = {"cpu": grid_sample_cpu, "cuda": grid_sample_cuda}


@infer_meta
def GridSampleInferMeta(x: Meta, grid: Meta) -> Meta:
    if x.ndim not in (4, 5) or grid.ndim != x.ndim or not sizes_agree(grid.shape[-1], x.ndim - 2):
        raise ValueError("x and grid must be [N, C, H, W] and [N, h, w, 2], or [N, C, D, H, W] and [N, d, h, w, 3]")
    if not sizes_agree(x.shape[0], grid.shape[0]) or grid.dtype is not x.dtype:
        raise ValueError("x and grid must have one batch size and one dtype")
    return Meta((max(x.shape[0], grid.shape[0]), x.shape[1], *grid.shape[1:-1]), x.dtype)


@infer_meta
def GridSampleGradInferMeta(x: Meta, grid: Meta, out_grad: Meta) -> tuple[Meta, Meta]:
    out = GridSampleInferMeta(x, grid)
    if out_grad.dtype is not out.dtype or not shapes_agree(out_grad.shape, out.shape):
        raise ValueError(f"out_grad must be {out}, like the result")
    return x, grid


@elementwise
def _locate(point: float, size: float, padding: str, is_nearest: bool, corners: bool) -> tuple[float, float]:
    """A coordinate in pixels, and its slope. From -2 down and from `size` up, nothing of the image is read."""
    span = size - 1 if corners else size
    low = 0.0 if corners else -0.5
    position, slope = (point + 1) * (span / 2) + low, span / 2
    if padding == "reflection":
        turned = abs(position - low)
        turned -= math.floor(turned / max(2 * span, 1.0)) * (2 * span)
        slope = slope if (position >= low) == (turned < span) else -slope
        position = low + (turned if turned < span else 2 * span - turned)
    first, last = (-2.0, size) if padding == "zeros" else (0.0, size - 1)
    if position <= first or position >= last:
        position, slope = first if position <= first else last, 0.0
    if is_nearest:
        position = round(position) if position == position else -2.0
    return position, slope


def _positions(ctx: Context, grid: Buffer, sizes: Shape, *options: object, slopes: Buffer | None = None) -> Buffer:
    mode, padding_mode, align_corners = options
    points = _by_axis(ctx, grid)
    positions = ctx.scratch(points.shape, grid.dtype.compute)
    ctx.copy(points, positions)
    for axis, size in ctx.each(enumerate(reversed(sizes))):
        results = positions[axis], None if slopes is None else slopes[axis]
        ctx.map(_locate, positions[axis], float(size), padding_mode, mode == "nearest", align_corners, out=results)
    return positions


def _by_axis(ctx: Context, grid: Buffer) -> Buffer:
    return ctx.reshape(grid, (grid.shape[0], math.prod(grid.shape[1:-1]), grid.shape[-1])).transpose(2, 0, 1)


def _by_point(ctx: Context, x: Buffer) -> Buffer:
    return ctx.reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))


@lowering
def grid_sample(ctx: Context, x: Buffer, grid: Buffer, mode: str, padding: str, corners: bool, out: Buffer) -> None:
    if not (x.size and out.size):
        ctx.fill(out, 0)
        return
    positions = _positions(ctx, grid, x.shape[2:], mode, padding, corners)
    _BACKENDS[ctx.backend].sample(ctx, x, positions, mode != "nearest", _by_point(ctx, out))


@lowering
def grid_sample_grad(
    ctx: Context,
    x: Buffer,
    grid: Buffer,
    out_grad: Buffer,
    mode: str,
    padding: str,
    corners: bool,
    x_grad: Buffer | None,
    grid_grad: Buffer | None,
) -> None:
    is_empty = not (x.size and out_grad.size)
    if x_grad is not None and is_empty:
        ctx.fill(x_grad, 0)
        x_grad = None
    if grid_grad is not None and (is_empty or mode == "nearest"):
        ctx.fill(grid_grad, 0)
        grid_grad = None
    if x_grad is None and grid_grad is None:
        return
    slopes = sums = None
    if grid_grad is not None:
        slopes, sums = (ctx.scratch(_by_axis(ctx, grid_grad).shape, x.dtype.compute) for _ in range(2))
    positions = _positions(ctx, grid, x.shape[2:], mode, padding, corners, slopes=slopes)
    _BACKENDS[ctx.backend].gradients(ctx, x, positions, mode != "nearest", _by_point(ctx, out_grad), x_grad, sums)
    if grid_grad is not None and sums is not None:
        ctx.map(multiply, sums, slopes, out=sums)
        ctx.copy(sums, _by_axis(ctx, grid_grad))
