"""What a kernel does with one block of pixels: stage the image under it, list its pixels, and move its sums.

The records here are those of `layout`, as plain tuples. Strides and offsets are in bytes.
"""

from __future__ import annotations

from typing import Any

from opsmith.kernels.conv.routines import clear
from opsmith.kernels.simd.routines import move
from opsmith.runtime.cpu.primitives import words

Integers = tuple[int, ...]


def locate(axes: Any, index: int) -> tuple[Integers, Integers]:
    """Where block `index` starts, and its size, each as (images, rows, columns)."""
    batch, down, across = axes
    rest, left = index // across[2], index % across[2] * across[1]
    first, top = rest // down[2] * batch[1], rest % down[2] * down[1]
    size = min(batch[1], batch[0] - first), min(down[1], down[0] - top), min(across[1], across[0] - left)
    return (first, top, left), size


def _reach(axis: Integers, start: int, count: int) -> Integers:
    """The first place on the padded image that these outputs read, and the part of their span that is not padding."""
    period, step, origin, span, size = axis[3:]
    first = start // period * step + origin
    extent = (count - 1) // period * step + span
    return first, extent, max(-first, 0), min(size - first, extent)


def stage_image(key: str, stage: Any, image: Any, axes: Any, corner: Any, size: Any, channels: int, lanes: int) -> None:
    """Copy what a block reads into `stage`, with zeros for padding. Both are an address and four strides."""
    top, height, first_row, last_row = _reach(axes[1], corner[1], size[1])
    left, width, first_column, last_column = _reach(axes[2], corner[2], size[2])
    is_planar = stage[4] > stage[3]
    for item in range(size[0]):
        to = stage[0] + item * stage[1]
        source = image[0] + (corner[0] + item) * image[1] + top * image[2] + left * image[3]
        if is_planar or last_column <= first_column:
            clear(key, to, to + stage[1])
        else:
            cleared = to
            for row in range(first_row, last_row):
                clear(key, cleared, to + row * stage[2] + first_column * stage[3])
                cleared = to + row * stage[2] + last_column * stage[3]
            clear(key, cleared, to + (height - 1) * stage[2] + width * stage[3])
        if last_column <= first_column or last_row <= first_row:
            continue
        to += first_row * stage[2] + first_column * stage[3]
        source += first_row * image[2] + first_column * image[3]
        rows, columns = last_row - first_row, last_column - first_column
        if is_planar:
            for channel in range(channels):
                plane = source + channel * image[4], image[2], image[3]
                move(key, (to + channel * stage[4], stage[2], stage[3]), plane, rows, columns)
            continue
        # Planes are read a few at a time, so that the prefetcher can follow them all.
        bundle = channels if image[4] < image[3] else lanes
        for channel in range(0, channels, bundle):
            for row in range(rows):
                line = source + channel * image[4] + row * image[2], image[3], image[4]
                into = to + channel * stage[4] + row * stage[2], stage[3], stage[4]
                move(key, into, line, columns, min(bundle, channels - channel))


def list_pixels(table: int, axes: Any, size: Any, row_phase: int, column_phase: int, stage: Any, sums: Any) -> int:
    """Fill a table with the offsets in `stage` and `sums` of a block's pixels of one phase, and count them."""
    _, down, across = axes
    pairs, count = words(table), 0
    for item in range(size[0]):
        in_stage = item * stage[1]
        for row in range(row_phase, size[1], down[3]):
            here, there = in_stage, item * sums[1] + row * sums[2] + column_phase * sums[3]
            column = column_phase
            while column < size[2]:
                pairs[2 * count], pairs[2 * count + 1] = here, there
                here += across[4] * stage[3]
                there += across[3] * sums[3]
                column += across[3]
                count += 1
            in_stage += down[4] * stage[2]
    return count


def move_sums(key: str, sums: Any, tensor: Any, corner: Any, size: Any, channels: int, stores: bool) -> None:
    """Store a block's sums in the tensor, or else load them from it."""
    rows, columns = size[1], size[2]
    if tensor[2] == columns * tensor[3] and sums[2] == columns * sums[3]:
        rows, columns = 1, rows * columns
    for item in range(size[0]):
        start = tensor[0] + (corner[0] + item) * tensor[1] + corner[1] * tensor[2] + corner[2] * tensor[3]
        for row in range(rows):
            near = sums[0] + item * sums[1] + row * sums[2], sums[3], sums[4]
            far = start + row * tensor[2], tensor[3], tensor[4]
            move(key, far if stores else near, near if stores else far, columns, channels)


def placed(record: Any, base: int) -> Integers:
    """An offset and four strides, as an address and the same strides."""
    return base + record[0], record[1], record[2], record[3], record[4]
