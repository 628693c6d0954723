"""The kernel that multiplies the rows of a matrix, or the windows of an image, by packed panels."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from opsmith.kernels.gemm.prepacked import tile
from opsmith.kernels.gemm.prepacked.finish import Finish
from opsmith.kernels.simd.routines import address_of, typed_routine
from opsmith.runtime.compiler.intrinsics import intrinsic
from opsmith.runtime.cpu.primitives import words
from opsmith.runtime.plans.marks import kernel, prange

if TYPE_CHECKING:
    from opsmith.kernels.meta import Array, Floats, Integers

Ints = tuple[int, ...]
# Pointers to the scales and shifts, the residual and the bounds; a flag for each; and the first two's row strides.
Steps = tuple[object, object, object, Ints]
# A pointer to A; the grid of images, lines, pixels and groups that its rows lie on; each run's start and stop;
# the weights as [groups, panels, depth, pitch]; the epilogue; and some sizes, with the runs that one pass takes.
Product: TypeAlias = "tuple[object, Ints, Integers, Floats, Steps, Ints]"


@intrinsic
def multiply(typing_context: object, key: object, to: object, a: object, b: object) -> object:
    """The product that `tile` describes."""
    return typed_routine(tile.multiply, (Finish, tile.Rows, tile.Panel), key, to, a, b)


def finish_at(steps: Steps, out: int, stride: int, row: int, left: int, is_last: bool, accumulates: bool) -> Ints:
    """The `Finish` of the block that starts `left` bytes into this row. Only the last pass applies the epilogue."""
    terms, residual, bounds, (has_terms, has_residual, has_bounds, row_bytes, residual_stride) = steps
    scale = address_of(terms) + left
    return (
        out + row * stride + left,
        stride,
        (address_of(residual) + row * residual_stride + left) * has_residual * is_last,
        residual_stride,
        scale * has_terms * is_last,
        scale + row_bytes,
        address_of(bounds) * has_bounds * is_last,
        accumulates * 1,
    )


def list_rows(product: Product, table: int, top: int, count: int) -> None:
    """Fill a table with the offsets of some rows of A."""
    height, width, image_stride, line_stride, pixel_stride, _ = product[1]
    offsets, line, x = words(table), top // width, top % width
    start = line // height * image_stride + line % height * line_stride
    for i in range(count):
        offsets[i] = start + x * pixel_stride
        x += 1
        if x == width:
            x, line = 0, line + 1
            start = line // height * image_stride + line % height * line_stride


def multiply_rows(key: str, product: Product, table: int, top: int, count: int, number: int, out: int) -> None:
    """Multiply the listed rows by a panel. Panels are numbered through all groups. `out` is where row 0 would go."""
    a, grid, runs, weights, steps, (filters, chunk, out_stride, fetches_panels) = product
    _, panels, _, pitch = weights.shape
    group, panel, here = number // panels, number % panels, address_of(weights) + number * weights.strides[1]
    left, columns = (group * filters + panel * pitch) * weights.strides[3], min(pitch, filters - panel * pitch)
    for first in range(0, len(runs), chunk):
        stop, following = min(first + chunk, len(runs)), here
        for run in range(first, stop):
            following += (runs[run, 1] - runs[run, 0]) * pitch
        to = finish_at(steps, out, out_stride, top, left, stop == len(runs), first > 0)
        rows = address_of(a) + group * grid[5], table, count, address_of(runs) + 16 * first, stop - first
        multiply(key, to, rows, (here, weights.strides[2], columns, following * fetches_panels))
        here = following


@kernel(check_bounds=False, check_races=False)
def packed_product(key: str, product: Product, rows: int, blocks: int, out: Floats, *, workspace: Array) -> None:
    """A task takes one panel for a block of rows."""
    panels = product[3].shape[0] * product[3].shape[1]
    for task in prange(blocks * panels):
        block = task // panels
        top = rows * block // blocks
        count = rows * (block + 1) // blocks - top
        list_rows(product, address_of(workspace), top, count)
        multiply_rows(key, product, address_of(workspace), top, count, task % panels, address_of(out))
