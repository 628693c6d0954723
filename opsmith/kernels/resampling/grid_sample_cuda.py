"""grid_sample on a GPU. An image counts as a volume of depth 1, and bit i of a corner's number is its side on axis i.

`positions` is [axes, images, points] with x first, and `sizes` is the depth, the height and the width.
"""

from __future__ import annotations

import math

from opsmith.kernels.grid.flat_index import blocks_for, coordinates
from opsmith.kernels.meta import Array
from opsmith.kernels.sorting import merge_sort_cuda
from opsmith.runtime import Buffer, Context, kernel, prange

Sizes = tuple[int, int, int]


def sample(ctx: Context, x: Buffer, positions: Buffer, is_linear: bool, out: Buffer) -> None:
    ctx.launch(_sample, _planes(ctx, x), positions, *_geometry(x, is_linear), out=out, blocks=blocks_for(out.size))


def gradients(
    ctx: Context,
    x: Buffer,
    positions: Buffer,
    is_linear: bool,
    grad: Buffer,
    x_grad: Buffer | None,
    sums: Buffer | None,
) -> None:
    """`sums` is the gradient of the positions."""
    geometry = _geometry(x, is_linear)
    if sums is not None:
        ctx.launch(_slopes, _planes(ctx, x), grad, positions, *geometry, out=sums, blocks=blocks_for(sums.size))
    if x_grad is not None:
        # Atomic additions would come in no fixed order, so the points are sorted by cell and each pixel gathers.
        cells = ctx.scratch(positions.shape[1:], "int64")
        ctx.launch(_number_cells, positions, geometry[0], out=cells, blocks=blocks_for(cells.size))
        keys, order = merge_sort_cuda.sort(ctx, cells, cells.shape[1], False)
        out = _planes(ctx, x_grad)
        ctx.launch(_gather, grad, positions, keys, order, *geometry, out=out, blocks=blocks_for(out.size))


def _planes(ctx: Context, x: Buffer) -> Buffer:
    return ctx.reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))


def _geometry(x: Buffer, is_linear: bool) -> tuple[tuple[int, ...], int]:
    """The sizes, and how many corners a point reads."""
    return (1, *x.shape[2:])[-3:], 1 << (x.ndim - 2) if is_linear else 1


def _floor(position: float) -> float:
    """NaN lies outside."""
    return type(position)(math.floor(position)) if position == position else type(position)(-2)


def _cell(positions: Array, image: int, point: int) -> Sizes:
    z = int(_floor(positions[2, image, point])) if len(positions) == 3 else 0
    return z, int(_floor(positions[1, image, point])), int(_floor(positions[0, image, point]))


def _place(cell: Sizes, corner: int, sizes: Sizes) -> int:
    """-1 outside."""
    z, y, x = cell[0] + (corner >> 2), cell[1] + (corner >> 1 & 1), cell[2] + (corner & 1)
    is_inside = 0 <= z < sizes[0] and 0 <= y < sizes[1] and 0 <= x < sizes[2]
    return (z * sizes[1] + y) * sizes[2] + x if is_inside else -1


def _weight(positions: Array, image: int, point: int, corner: int, slope_axis: int) -> float:
    """A corner's weight, or its slope along an axis other than -1."""
    weight: float = positions.dtype.type(1)
    for axis in range(len(positions)):
        fraction = positions[axis, image, point] - _floor(positions[axis, image, point])
        if axis == slope_axis:
            weight = weight if corner >> axis & 1 else -weight
        else:
            weight *= fraction if corner >> axis & 1 else positions.dtype.type(1) - fraction
    return weight


@kernel(backend="cuda", check_bounds=False)
def _sample(x: Array, positions: Array, sizes: Sizes, corners: int, out: Array) -> None:
    for at in prange(out.size):
        image, channel, point = coordinates(at, out.shape)
        cell, total = _cell(positions, image, point), out.dtype.type(0)
        for corner in range(corners):
            place = _place(cell, corner, sizes)
            value = x[image, channel, place] if place >= 0 else out.dtype.type(0)
            total += value * _weight(positions, image, point, corner, -1)
        out[image, channel, point] = total


@kernel(backend="cuda", check_bounds=False)
def _slopes(x: Array, grad: Array, positions: Array, sizes: Sizes, corners: int, out: Array) -> None:
    for at in prange(out.size):
        axis, image, point = coordinates(at, out.shape)
        cell, total = _cell(positions, image, point), out.dtype.type(0)
        for corner in range(corners):
            place, dot = _place(cell, corner, sizes), out.dtype.type(0)
            for channel in range(x.shape[1] if place >= 0 else 0):
                dot += x[image, channel, place] * grad[image, channel, point]
            total += dot * _weight(positions, image, point, corner, axis)
        out[axis, image, point] = total


def _key(cell: Sizes, sizes: Sizes) -> int:
    """Cells run from -2 to the size along each axis."""
    return ((cell[0] + 2) * (sizes[1] + 3) + cell[1] + 2) * (sizes[2] + 3) + cell[2] + 2


@kernel(backend="cuda", check_bounds=False)
def _number_cells(positions: Array, sizes: Sizes, out: Array) -> None:
    for at in prange(out.size):
        image, point = at // out.shape[1], at % out.shape[1]
        out[image, point] = _key(_cell(positions, image, point), sizes)


@kernel(backend="cuda", check_bounds=False)
def _gather(grad: Array, positions: Array, keys: Array, order: Array, sizes: Sizes, corners: int, out: Array) -> None:
    for at in prange(out.size):
        image, channel, pixel = coordinates(at, out.shape)
        z, y, x = coordinates(pixel, sizes)
        total = out.dtype.type(0)
        for corner in range(corners):
            key = _key((z - (corner >> 2), y - (corner >> 1 & 1), x - (corner & 1)), sizes)
            low, high = 0, keys.shape[1]
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if keys[image, middle] < key else (low, middle)
            while low < keys.shape[1] and keys[image, low] == key:
                point = order[image, low]
                total += grad[image, channel, point] * _weight(positions, image, point, corner, -1)
                low += 1
        out[image, channel, pixel] = total
