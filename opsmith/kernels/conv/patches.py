# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""The windows of an image as columns, the sum that puts them back, and grids of sampling points."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from opsmith.kernels.meta import Array, check_shape
from opsmith.runtime import (
    FLOATS,
    arraywise,
)

Ints: TypeAlias = Sequence[int]


def _repeated(name: str, values: Ints, count: int, least: int) -> list[int]:
    if len(values) not in (1, 2, count) or min(values) < least:
        counts = "1 or 2" if count == 2 else "1, 2 or 4"
        raise ValueError(f"{name} must be {counts} ints of at least {least}, got {list(values)}")
    return list(values) * (count // len(values))


def _windows(
    plane: Ints, kernel_sizes: Ints, strides: Ints, paddings: Ints, dilations: Ints
) -> tuple[list[tuple[int, int]], Array, Array]:
    """The padding of both axes, and the padded row and column of each [kernel row, kernel column, row, column]."""
    pads = _repeated("paddings", paddings, 4, 0)
    widths = [(pads[0], pads[2]), (pads[1], pads[3])]
    kernel, strides = _repeated("kernel_sizes", kernel_sizes, 2, 1), _repeated("strides", strides, 2, 1)
    dilations, positions = _repeated("dilations", dilations, 2, 1), []
    for axis in range(2):
        room = plane[axis] + sum(widths[axis]) - dilations[axis] * (kernel[axis] - 1)
        if room <= 0:
            raise ValueError(f"a window of {kernel} with dilations {dilations} does not fit in the padded image")
        starts = np.arange((room - 1) // strides[axis] + 1) * strides[axis]
        positions.append(np.arange(kernel[axis])[:, None] * dilations[axis] + starts)
    return widths, positions[0][:, None, :, None], positions[1][None, :, None, :]


@arraywise(dtypes=FLOATS)
def unfold(x: Array, kernel_sizes: Ints, strides: Ints, paddings: Ints, dilations: Ints) -> Array:
    check_shape("x", x, *"NCHW")
    widths, rows, columns = _windows(x.shape[2:], kernel_sizes, strides, paddings, dilations)
    patches = np.pad(x, [(0, 0), (0, 0), *widths])[:, :, rows, columns]
    return patches.reshape(x.shape[0], math.prod(patches.shape[1:4]), math.prod(patches.shape[4:]))


@arraywise(dtypes=FLOATS)
def fold(x: Array, output_sizes: Ints, kernel_sizes: Ints, strides: Ints, paddings: Ints, dilations: Ints) -> Array:
    height, width = _repeated("output_sizes", output_sizes, 2, 1)
    (down, across), rows, columns = _windows((height, width), kernel_sizes, strides, paddings, dilations)
    window, grid = (rows.shape[0], columns.shape[1]), (rows.shape[2], columns.shape[3])
    check_shape("x", x, "N", "C * kernel size", math.prod(grid))
    if x.shape[1] % math.prod(window):
        raise ValueError(f"the second size of x must be a multiple of the kernel's, which is {math.prod(window)}")
    out = np.zeros((x.shape[0], x.shape[1] // math.prod(window), height + sum(down), width + sum(across)), x.dtype)
    patches = x.reshape(*out.shape[:2], *window, *grid)
    np.add.at(out, (slice(None), slice(None), rows, columns), patches)  # type: ignore[arg-type]
    return out[:, :, down[0] : down[0] + height, across[0] : across[0] + width]


@arraywise(dtypes=FLOATS)
def affine_grid(input: Array, output_shape: Ints, align_corners: bool) -> Array:
    if len(output_shape) not in (4, 5) or min(output_shape) < 0:
        raise ValueError(f"output_shape must be [N, C, H, W] or [N, C, D, H, W], got {list(output_shape)}")
    sizes = output_shape[2:]
    check_shape("input", input, output_shape[0], len(sizes), len(sizes) + 1)
    columns = np.expand_dims(np.moveaxis(input, -1, 0), tuple(range(2, 2 + len(sizes))))
    out = columns[-1]
    for column, size in enumerate(reversed(sizes)):  # a point is (x, y, z), so the last axis comes first
        line = (2 * np.arange(size, dtype=input.dtype) - (size - 1)) / max(size - align_corners, 1)
        out = out + columns[column] * line.reshape(size, *[1] * (column + 1))
    return out
