"""grid_sample. An image counts as a volume of depth 1, and a point reads a square of pixels in one or two layers.

`positions` is [axes, images, points], in pixels, with x first. A task takes some points in some channels of one image.
"""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.grid.flat_index import blocks_for, coordinates
from opsmith.kernels.meta import Array
from opsmith.kernels.sorting import merge_sort_cuda
from opsmith.runtime import Buffer, Context, Meta, elementwise, infer_meta, kernel, lowering, prange, shapes_agree
from opsmith.runtime.core.meta import Shape, sizes_agree

_POINTS, _CHANNELS = 512, 4  # of a task on the CPU: more planes than this would evict each other from the cache
Flags = tuple[bool, bool, bool, bool]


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
    low = 0 if corners else -0.5
    position, slope = (point + 1) * (span / 2) + low, span / 2
    if padding == "reflection":
        turned = abs(position - low)
        turned -= math.floor(turned / max(2 * span, 1)) * (2 * span)
        slope = slope if (position >= low) == (turned < span) else -slope
        position = low + (turned if turned < span else 2 * span - turned)
    first, last = (-2, size) if padding == "zeros" else (0, size - 1)
    if position <= first or position >= last:
        position, slope = first if position <= first else last, 0
    return np.rint(position) if is_nearest else position, slope


def _positions(ctx: Context, grid: Buffer, sizes: Shape, *options: object, slopes: Buffer | None = None) -> Buffer:
    mode, padding_mode, align_corners = options
    points = _points(ctx, grid)
    positions = ctx.scratch(points.shape, grid.dtype.compute)
    for axis, size in ctx.each(enumerate(reversed(sizes))):
        results = positions[axis], None if slopes is None else slopes[axis]
        ctx.map(_locate, points[axis], float(size), padding_mode, mode == "nearest", align_corners, out=results)
    return positions


def _points(ctx: Context, grid: Buffer) -> Buffer:
    return ctx.reshape(grid, (grid.shape[0], math.prod(grid.shape[1:-1]), grid.shape[-1])).transpose(2, 0, 1)


def _planes(ctx: Context, x: Buffer) -> Buffer:
    return ctx.reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))


def _geometry(x: Buffer, mode: str) -> Shape:
    """The depth, height and width, how many layers a point reads, and whether it reads more than one pixel."""
    is_linear = mode != "nearest"
    return *(1, *x.shape[2:])[-3:], 2 if is_linear and x.ndim == 5 else 1, int(is_linear)


def _tasks(ctx: Context, shape: Shape, channels: int, points: int) -> tuple[Shape, Shape, int]:
    """For [images, channels, points]: how many tasks lie along each, the size of one, and a GPU's grid."""
    size = (1, 1) if ctx.backend == "cuda" else (channels, points)
    counts = shape[0], -(-shape[1] // size[0]), -(-shape[2] // size[1])
    return counts, size, blocks_for(math.prod(counts))


@lowering
def grid_sample(ctx: Context, x: Buffer, grid: Buffer, mode: str, padding: str, corners: bool, out: Buffer) -> None:
    if not (x.size and out.size):
        ctx.fill(out, 0)
        return
    positions, result = _positions(ctx, grid, x.shape[2:], mode, padding, corners), _planes(ctx, out)
    *tasks, blocks = _tasks(ctx, result.shape, _CHANNELS, _POINTS)
    ctx.launch(
        _sample, _planes(ctx, x), positions, _geometry(x, mode), *tasks, out=result, work=8 * out.size, blocks=blocks
    )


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
    if grid_grad is not None and (is_empty or mode == "nearest"):
        ctx.fill(grid_grad, 0)
        grid_grad = None
    if is_empty:
        if x_grad is not None:
            ctx.fill(x_grad, 0)
        return
    grad, dtype = ctx.contiguous(_planes(ctx, out_grad), x.dtype.compute), x.dtype.compute
    slopes = None if grid_grad is None else ctx.scratch((grid.shape[-1], grad.shape[0], grad.shape[2]), dtype)
    positions = _positions(ctx, grid, x.shape[2:], mode, padding, corners, slopes=slopes)
    geometry, work = _geometry(x, mode), 8 * grad.size
    if x_grad is not None and ctx.backend == "cuda":
        _gather_sorted(ctx, grad, positions, geometry, _planes(ctx, x_grad))
    elif x_grad is not None:
        channels = min(_CHANNELS, max(math.prod(x.shape[:2]) // ctx.threads, 1))
        ctx.launch(_scatter, grad, positions, geometry, channels, out=_planes(ctx, x_grad), work=work)
    if grid_grad is not None:
        sums = ctx.scratch(positions.shape, dtype)
        *tasks, blocks = _tasks(ctx, (grad.shape[0], 1, grad.shape[2]), 1, _POINTS)
        ctx.launch(_differences, _planes(ctx, x), grad, positions, geometry, *tasks, out=sums, work=work, blocks=blocks)
        ctx.map(_chained, sums, slopes, out=_points(ctx, grid_grad))


@elementwise
def _chained(total: float, slope: float) -> float:
    return total * slope


def _cell(position: float) -> tuple[int, float]:
    """The pixel at or before a position, and how far past it that is. NaN lies outside, and stays in the fraction."""
    low = math.floor(position) if position == position else -2.0
    return int(low), position - low


def _square(
    positions: Array, image: int, point: int, layer: int, geometry: Shape
) -> tuple[int, Flags, float, float, float]:
    """The place of a square's first pixel, which of its four exist, the fractions across and down, and its share."""
    depth, height, width, _, is_linear = geometry
    column, across = _cell(positions[0, image, point])
    row, down = _cell(positions[1, image, point])
    z, share = 0, positions.dtype.type(1)
    if len(positions) == 3:
        z, behind = _cell(positions[2, image, point])
        z, share = z + layer, behind if layer else 1 - behind
    left, right = 0 <= column < width, is_linear != 0 and -1 <= column < width - 1
    top, bottom = 0 <= z < depth and 0 <= row < height, is_linear != 0 and 0 <= z < depth and -1 <= row < height - 1
    there = top and left, top and right, bottom and left, bottom and right
    return (z * height + row) * width + column, there, across, down, share


def _read(
    x: Array, image: int, channel: int, place: int, width: int, there: Flags
) -> tuple[float, float, float, float]:
    zero = x.dtype.type(0)
    return (
        x[image, channel, np.uint64(place)] if there[0] else zero,
        x[image, channel, np.uint64(place + 1)] if there[1] else zero,
        x[image, channel, np.uint64(place + width)] if there[2] else zero,
        x[image, channel, np.uint64(place + width + 1)] if there[3] else zero,
    )


def _weights(across: float, down: float, share: float) -> tuple[float, float, float, float]:
    top, bottom = share * (1 - down), share * down
    return top * (1 - across), top * across, bottom * (1 - across), bottom * across


@kernel(backend="any", check_bounds=False, check_races=False)
def _sample(x: Array, positions: Array, geometry: Shape, counts: Shape, size: Shape, out: Array) -> None:
    for task in prange(counts[0] * counts[1] * counts[2]):
        image, group, run = coordinates(task, counts)
        first, last = group * size[0], min((group + 1) * size[0], out.shape[1])
        for point in range(run * size[1], min((run + 1) * size[1], out.shape[2])):
            for layer in range(geometry[3]):
                place, there, across, down, share = _square(positions, image, point, layer, geometry)
                w = _weights(across, down, share)
                for channel in range(first, last):
                    a, b, c, d = _read(x, image, channel, place, geometry[2], there)
                    value = a * w[0] + b * w[1] + (c * w[2] + d * w[3])
                    out[image, channel, point] = out[image, channel, point] + value if layer else value


@kernel(backend="any", check_bounds=False, check_races=False)
def _differences(
    x: Array, grad: Array, positions: Array, geometry: Shape, counts: Shape, size: Shape, out: Array
) -> None:
    """The gradient of the positions."""
    for task in prange(counts[0] * counts[2]):
        image, _, run = coordinates(task, counts)
        for first in range(0, x.shape[1], _CHANNELS):
            for point in range(run * size[1], min((run + 1) * size[1], out.shape[2])):
                for layer in range(geometry[3]):
                    place, there, across, down, share = _square(positions, image, point, layer, geometry)
                    a = b = c = d = x.dtype.type(0)
                    for channel in range(first, min(first + _CHANNELS, x.shape[1])):
                        values, factor = (
                            _read(x, image, channel, place, geometry[2], there),
                            grad[image, channel, point],
                        )
                        a, b = a + factor * values[0], b + factor * values[1]
                        c, d = c + factor * values[2], d + factor * values[3]
                    top, bottom = a + (b - a) * across, c + (d - c) * across
                    value = top + (bottom - top) * down
                    terms = share * (b - a + (d - c - b + a) * down), share * (bottom - top), value if layer else -value
                    for axis in range(len(out)):
                        out[axis, image, point] = (
                            terms[axis] + out[axis, image, point] if first or layer else terms[axis]
                        )


@kernel(check_bounds=False, check_races=False)
def _scatter(grad: Array, positions: Array, geometry: Shape, channels: int, out: Array) -> None:
    """The gradient of x. One task adds up all of a plane, in the order of the points."""
    groups, width = (out.shape[1] + channels - 1) // channels, geometry[2]
    for task in prange(len(out) * groups):
        image, first = task // groups, task % groups * channels
        last = min(first + channels, out.shape[1])
        sums = out[image, first:last].reshape(-1)
        for i in range(len(sums)):
            sums[i] = 0
        for point in range(grad.shape[2]):
            for layer in range(geometry[3]):
                place, there, across, down, share = _square(positions, image, point, layer, geometry)
                w = _weights(across, down, share)
                for channel in range(first, last):
                    factor, at = grad[image, channel, point], (channel - first) * out.shape[2] + place
                    if there[0]:
                        sums[np.uint64(at)] += factor * w[0]
                    if there[1]:
                        sums[np.uint64(at + 1)] += factor * w[1]
                    if there[2]:
                        sums[np.uint64(at + width)] += factor * w[2]
                    if there[3]:
                        sums[np.uint64(at + width + 1)] += factor * w[3]


def _gather_sorted(ctx: Context, grad: Buffer, positions: Buffer, geometry: Shape, out: Buffer) -> None:
    """The gradient of x on a GPU. Atomic additions would come in no fixed order, so the points are sorted by cell."""
    cells = ctx.scratch(positions.shape[1:], "int64")
    ctx.launch(_number_cells, positions, geometry, out=cells, blocks=blocks_for(cells.size))
    keys, order = merge_sort_cuda.sort(ctx, cells, cells.shape[1], False)
    ctx.launch(_gather, grad, positions, keys, order, geometry, out=out, blocks=blocks_for(out.size))


def _key(z: int, row: int, column: int, geometry: Shape) -> int:
    """Cells run from -2 to the size along each axis."""
    return ((z + 2) * (geometry[1] + 3) + row + 2) * (geometry[2] + 3) + column + 2


@kernel(backend="cuda", check_bounds=False)
def _number_cells(positions: Array, geometry: Shape, out: Array) -> None:
    for at in prange(out.size):
        image, point = at // out.shape[1], at % out.shape[1]
        z = _cell(positions[2, image, point])[0] if len(positions) == 3 else 0
        out[image, point] = _key(
            z, _cell(positions[1, image, point])[0], _cell(positions[0, image, point])[0], geometry
        )


@kernel(backend="cuda", check_bounds=False)
def _gather(grad: Array, positions: Array, keys: Array, order: Array, geometry: Shape, out: Array) -> None:
    for at in prange(out.size):
        image, channel, pixel = coordinates(at, out.shape)
        z, row, column = coordinates(pixel, (geometry[0], geometry[1], geometry[2]))
        total = out.dtype.type(0)
        for corner in range(4 * geometry[3] if geometry[4] else 1):
            key = _key(z - corner // 4, row - corner // 2 % 2, column - corner % 2, geometry)
            low, high = 0, keys.shape[1]
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if keys[image, middle] < key else (low, middle)
            while low < keys.shape[1] and keys[image, low] == key:
                point = order[image, low]
                term = grad[image, channel, point]
                for axis in range(len(positions)):
                    fraction = _cell(positions[axis, image, point])[1]
                    term *= fraction if corner >> axis & 1 else 1 - fraction
                total += term
                low += 1
        out[image, channel, pixel] = total
