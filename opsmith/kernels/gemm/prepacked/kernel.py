"""The kernel that multiplies the rows of a matrix, or the windows of an image, by packed panels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opsmith.kernels.gemm.prepacked import tile
from opsmith.kernels.gemm.prepacked.finish import Finish
from opsmith.kernels.simd.routines import address_of, typed_routine
from opsmith.runtime.compiler.intrinsics import intrinsic
from opsmith.runtime.cpu.primitives import words
from opsmith.runtime.plans.marks import kernel, prange

Integers = tuple[int, ...]
# Pointers to the scales and shifts, the residual and the bounds; a flag for each; and the first two's row strides.
Steps = tuple[Any, Any, Any, Integers]


@intrinsic
def multiply(
    typing_context: object, key: object, to: object, a: object, b: object
) -> tuple[object, Callable[..., Any]]:
    """The product that `tile` describes."""
    return typed_routine(tile.multiply, (Finish, tile.Rows, tile.Panel), key, to, a, b)  # type: ignore[no-any-return]


def finish_at(steps: Steps, out: int, stride: int, row: int, left: int, is_last: bool, accumulates: bool) -> Integers:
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


@kernel(check_bounds=False, check_races=False)
def packed_product(
    key: str,
    a: Any,
    grid: Integers,
    runs: Any,
    weights: Any,
    steps: Steps,
    sizes: Integers,
    out: Any,
    *,
    workspace: Any,
) -> None:
    """`weights` is [groups, panels, depth, pitch]. The rows of `a` lie on a `grid` of images, lines and pixels.

    A row of `runs` is a start and a stop in bytes. A task takes one panel for a block of rows, `chunk` runs at a time.
    """
    height, width, image_stride, line_stride, pixel_stride, group_stride = grid
    rows, filters, blocks, chunk, out_stride, fetches_panels = sizes
    groups, panels, _, pitch = weights.shape
    size, pitch_bytes = weights.strides[3], weights.strides[2]
    for task in prange(blocks * groups * panels):
        rest, panel = task // panels, task % panels
        block, group = rest // groups, rest % groups
        top = rows * block // blocks
        count = rows * (block + 1) // blocks - top
        offsets, line, x = words(address_of(workspace)), top // width, top % width
        start = line // height * image_stride + line % height * line_stride
        for i in range(count):
            offsets[i] = start + x * pixel_stride
            x += 1
            if x == width:
                x, line = 0, line + 1
                start = line // height * image_stride + line % height * line_stride

        here = address_of(weights) + (group * panels + panel) * weights.strides[1]
        left, columns = (group * filters + panel * pitch) * size, min(pitch, filters - panel * pitch)
        for first in range(0, len(runs), chunk):
            stop, following = min(first + chunk, len(runs)), here
            for run in range(first, stop):
                following += (runs[run, 1] - runs[run, 0]) * pitch
            to = finish_at(steps, address_of(out), out_stride, top, left, stop == len(runs), first > 0)
            table = address_of(runs) + 16 * first
            source = address_of(a) + group * group_stride, address_of(workspace), count, table, stop - first
            multiply(key, to, source, (here, pitch_bytes, columns, following * fetches_panels))
            here = following
