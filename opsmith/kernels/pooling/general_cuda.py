"""Pooling on a GPU, with a thread for each element written.

Images are [outer, height, width, inner], so that neighbouring threads touch neighbouring memory in either layout. A
row of `down` or `across` is where a window starts and where it stops. A mask holds places, row * width + column, or
if it is of bytes the corners of 2 x 2 squares.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from opsmith.kernels.grid.flat_index import blocks_for
from opsmith.kernels.windows.geometry_cuda import unravel
from opsmith.runtime import Buffer, Context, gpu, kernel, prange
from opsmith.runtime.compiler.narrow_indices import index_arithmetic
from opsmith.runtime.dtypes import INTEGERS, int64, uint8

if TYPE_CHECKING:
    from opsmith.kernels.meta import Floats, Integers

Array = np.ndarray[Any, Any]
Windows = Sequence[Array]  # for each axis, rows of starts, of stops, and of factors of the divisor


def reduce(
    ctx: Context, x: Buffer, tables: Sequence[Buffer], windows: Windows, out: Buffer, mask: Buffer | None
) -> None:
    """The maxima of the windows in `tables` if there is a mask to fill, and otherwise their means."""
    blocks = blocks_for(out.size)
    if mask:
        ctx.launch(_maxima, x, *tables, _kind(mask), out=(out, mask), blocks=blocks)
    else:
        factors = (ctx.constant(axis[2], x.dtype.compute) for axis in windows)
        ctx.launch(_means, x, *tables, *factors, out=out, blocks=blocks)


def pick(ctx: Context, x: Buffer, places: Buffer, out: Buffer) -> None:
    """Each argument is [outer, pixels, inner]."""
    ctx.launch(_pick, x.bits(), places[None], out=out.bits()[None], blocks=blocks_for(out.size))


def spread(ctx: Context, grad: Buffer, mask: Buffer, windows: Windows, covering: Windows, out: Buffer) -> None:
    """The transpose of `pick`. `covering` gives the windows that hold each place. A volume's layers lie end to end."""
    grad, mask = ctx.contiguous(grad), ctx.contiguous(mask)
    dtype = out.dtype if mask.dtype is uint8 else out.dtype.compute  # strays are added to the sums afterwards
    sums = out if out.is_contiguous and out.dtype is dtype else ctx.scratch(out.shape, dtype)
    tables, layers, height = _tables(ctx, covering), windows[0].shape[1], covering[-2].shape[1]
    ctx.launch(_gather, grad, mask, *tables, layers, _kind(mask), out=sums, blocks=blocks_for(out.size))
    if mask.dtype is not uint8:
        ctx.launch(_add_strays, grad, mask, *_tables(ctx, windows), height, out=sums, blocks=blocks_for(grad.size))
    ctx.copy(sums, out)


def _tables(ctx: Context, windows: Windows) -> list[Buffer | None]:
    """For the depth, which images lack, and then the height and the width."""
    return [None, *(ctx.constant(np.ascontiguousarray(axis[:2].T), int64) for axis in windows)][-3:]


def _kind(mask: Buffer) -> str:
    return "corners" if mask.dtype is uint8 else "places"


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _maxima(image: Any, down: Any, across: Any, kind: str, out: Any, mask: Any) -> None:
    """NaN beats every number, and nothing beats NaN. Of equals, the earlier stays."""
    for at in prange(out.size):
        item, row, column, lane = unravel(at, out.shape)
        top, left = down[row, 0], across[column, 0]
        best, best_y, best_x = image[item, top, left, lane], top, left
        for y in range(top, down[row, 1]):
            for x in range(left, across[column, 1]):
                value = image[item, y, x, lane]
                if best == best and not value <= best:
                    best, best_y, best_x = value, y, x
        out[item, row, column, lane] = best
        if kind == "corners":
            mask[item, row, column, lane] = (best_y - top) * 2 + best_x - left
        else:
            mask[item, row, column, lane] = best_y * image.shape[2] + best_x


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _means(image: Any, down: Any, across: Any, heights: Any, widths: Any, out: Any) -> None:
    for at in prange(out.size):
        item, row, column, lane = unravel(at, out.shape)
        total = out.dtype.type(0)
        for y in range(down[row, 0], down[row, 1]):
            line = out.dtype.type(0)  # summing by rows keeps a large window's error small
            for x in range(across[column, 0], across[column, 1]):
                line += image[item, y, x, lane]
            total += line
        out[item, row, column, lane] = total / (heights[row] * widths[column])


@index_arithmetic
@kernel(backend="cuda", dtypes=INTEGERS, check_bounds=False)
def _pick(image: Any, places: Any, out: Any) -> None:
    pixels = image.shape[1]
    for at in prange(out.size):
        _, item, window, lane = unravel(at, out.shape)
        place = places[0, item, window, lane]
        if not 0 <= place < pixels:
            raise IndexError(f"mask holds {place}, which is out of range for {pixels} pixels")
        out[0, item, window, lane] = image[item, place, lane]


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _gather(
    grad: Floats,
    mask: Integers,
    deep: Integers | None,
    down: Integers,
    across: Integers,
    layers: int,
    kind: str,
    out: Floats,
) -> None:
    """Each pixel sums the gradients of the windows over it that chose it, in a fixed order."""
    for at in prange(out.size):
        item, y, x, lane = unravel(at, out.shape)
        own = y % 2 * 2 + x % 2 if kind == "corners" else y * out.shape[2] + x
        total = out.dtype.type(0)
        first, last, line, rows = 0, 1, y, 0
        if deep is not None:
            z = y // len(down)
            first, last, line, rows = deep[z, 0], deep[z, 1], y - z * len(down), grad.shape[1] // layers
        for layer in range(first, last):
            for row in range(layer * rows + down[line, 0], layer * rows + down[line, 1]):
                for column in range(across[x, 0], across[x, 1]):
                    if mask[item, row, column, lane] == own:
                        total += grad[item, row, column, lane]
        out[item, y, x, lane] = total


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _add_strays(
    grad: Floats, places: Integers, deep: Integers | None, down: Integers, across: Integers, height: int, out: Floats
) -> None:
    """Add what `_gather` misses: places outside their own window, as in a fractional pooling's mask."""
    width, lanes = out.shape[2], out.shape[3]
    pixels = out.shape[1] * width
    for at in prange(grad.size):
        item, row, column, lane = unravel(at, grad.shape)
        place = places[item, row, column, lane]
        if not 0 <= place < pixels:
            raise IndexError(f"mask holds {place}, which is out of range for {pixels} pixels")
        y, x = place // width, place % width
        line, is_in_depth = row, True
        if deep is not None:
            layer, z = row // len(down), y // height
            line, y = row - layer * len(down), y - z * height
            is_in_depth = deep[layer, 0] <= z < deep[layer, 1]
        if not (is_in_depth and down[line, 0] <= y < down[line, 1] and across[column, 0] <= x < across[column, 1]):
            gpu.atomic_add(out, (item * pixels + place) * lanes + lane, grad[item, row, column, lane])
