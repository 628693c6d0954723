"""The one kernel behind every matrix product of a dtype. `Blocking` steers it at run time."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.gemm.blocking import A_OFFSET, DOTS, PACKED_ROWS, REDUCE, SUMS_OFFSET
from opsmith.kernels.gemm.dots import DOT_ROWS
from opsmith.kernels.gemm.routines import at, dots, finish, multiply, pack_a, pack_b, pack_columns, store_sums
from opsmith.kernels.simd.routines import address_of
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.dtypes import NUMBERS
from opsmith.runtime.plans.marks import kernel, prange

Operand = tuple[Any, int, int]  # a pointer, and the row and column strides in bytes
Integers = tuple[int, ...]
_ROWS, _STRIP_LANES = Tile.rows, Tile.strip_lanes
_NO_BIAS = (0, 0, 0)


@kernel(dtypes=NUMBERS, check_bounds=False, check_races=False)
def matrix_product(
    tile: str,
    a: Operand,
    b: Operand,
    bias: Operand,
    batch_axes: Any,
    sizes: Integers,
    blocking: Integers,
    epilogue: Integers,
    out: Operand,
    partial: Any,
    *,
    workspace: Any,
) -> None:
    """A row of `batch_axes` is a size, and the strides of `a`, `b`, `bias` and `out` along that axis.

    If K is split, one launch fills `partial` [batch, splits, m, n], and a REDUCE launch sums it into `out`.
    """
    batch, m, n, k, size, lanes, panel_width, step = sizes
    method, splits, row_blocks, column_blocks, depth_step, packs_a, packs_b, stages, interleaves = blocking
    has_bias, accumulate, relu = epilogue
    # Dots start on a whole strip, so that no row's sum depends on how the work was shared. The tile sums every row
    # alike, so its blocks can be more even.
    strip_height = DOT_ROWS if method == DOTS else 2
    strips, panels = (m + strip_height - 1) // strip_height, (n + panel_width - 1) // panel_width
    stretches = 1 if method == REDUCE else splits
    space, pitch = address_of(workspace), panel_width * size

    for task in prange(batch * stretches * row_blocks * column_blocks):
        rest, column_block = task // column_blocks, task % column_blocks
        rest, row_block = rest // row_blocks, rest % row_blocks
        item, stretch = rest // stretches, rest % stretches
        top = strips * row_block // row_blocks * strip_height
        rows = min(strips * (row_block + 1) // row_blocks * strip_height, m) - top
        left = panels * column_block // column_blocks * panel_width
        columns = min(panels * (column_block + 1) // column_blocks * panel_width, n) - left
        start, stop = k * stretch // splits, k * (stretch + 1) // splits

        a_item, b_item = address_of(a[0]), address_of(b[0])
        bias_item, out_item = address_of(bias[0]) * has_bias, address_of(out[0])
        rest = item
        for axis in range(len(batch_axes)):
            rest, index = rest // batch_axes[axis, 0], rest % batch_axes[axis, 0]
            a_item += index * batch_axes[axis, 1]
            b_item += index * batch_axes[axis, 2]
            bias_item += index * batch_axes[axis, 3]
            out_item += index * batch_axes[axis, 4]
        out_block = at((out_item, out[1], out[2]), top, left)
        bias_block = at((bias_item, bias[1], bias[2]), top, left)

        sums = (space + SUMS_OFFSET, columns * size, size) if stages else out_block
        if splits > 1:
            sums = at((address_of(partial), n * size, size), (item * splits + stretch) * m + top, left)
        is_direct = splits == 1 and not stages

        if method == REDUCE:
            for other in range(1, splits):
                store_sums(tile, (sums, _NO_BIAS, 1, 0), at(sums, other * m, 0), rows, columns)
        else:
            passes = max((stop - start + depth_step - 1) // depth_step, 1)  # K = 0 has an epilogue too
            advance, gap = (1, passes) if interleaves else (depth_step, 1)
            for turn in range(passes):
                front = start + turn * advance
                depth = min(depth_step, (stop - front + gap - 1) // gap)
                is_final = is_direct and turn + 1 == passes
                adds = front > start or (is_direct and accumulate != 0)
                bias_now, relu_now = (bias_block, relu) if is_final else (_NO_BIAS, 0)
                a_block = at((a_item + front * a[2], a[1], a[2] * gap), top, 0)
                b_block = at((b_item + front * b[1], b[1] * gap, b[2]), 0, left)

                if method == DOTS:
                    if packs_b:
                        dense = (space, size, (depth + panel_width) // panel_width * pitch)
                        pack_columns(tile, dense, b_block, depth, columns)
                        b_block = dense
                    dots(tile, (sums, bias_now, adds, relu_now), a_block, b_block, rows, columns, depth)
                    continue

                # The tile loads whole vectors, so a ragged last panel is packed even if the others are not.
                in_place = 0 if packs_b else columns - (columns % panel_width if columns % lanes else 0)
                panel_depth = (depth + step - 1) // step
                b_panels = (space, pitch, size, panel_depth * pitch)
                if in_place < columns:
                    pack_b(tile, b_panels, at(b_block, 0, in_place), depth, columns - in_place)
                for row in range(0, rows, PACKED_ROWS):
                    height, a_rows = min(PACKED_ROWS, rows - row), at(a_block, row, 0)
                    a_panels = (a_rows[0], a_rows[2], a[1], _ROWS * a[1])
                    if packs_a:
                        a_panels = (space + A_OFFSET, _STRIP_LANES * size, size, panel_depth * _STRIP_LANES * size)
                        pack_a(tile, a_panels, a_rows, height, depth)
                    if in_place > 0:
                        to = (at(sums, row, 0), at(bias_now, row, 0), adds, relu_now)
                        multiply(tile, to, a_panels, (b_block[0], b_block[1], size, pitch), height, in_place, depth)
                    if in_place < columns:
                        to = (at(sums, row, in_place), at(bias_now, row, in_place), adds, relu_now)
                        multiply(tile, to, a_panels, b_panels, height, columns - in_place, depth)

        if method == REDUCE or (stages and splits == 1):
            finish(tile, (out_block, bias_block, accumulate, relu), sums, rows, columns)
