# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""The cost volume of FlowNet (Dosovitskiy et al., 2015)."""

from __future__ import annotations

import itertools

import numpy as np

from opsmith.kernels.meta import Array, check_shape
from opsmith.runtime import FLOATS, arraywise


@arraywise(dtypes=FLOATS)
def correlation(a: Array, b: Array, pad_size: int, kernel_size: int, reach: int, stride1: int, stride2: int) -> Array:
    check_shape("input1", a, "images", "channels", "height", "width")
    check_shape("input2", b, *a.shape)
    if kernel_size % 2 == 0:
        raise ValueError("kernel_size must be odd")
    rows, columns = (size + 2 * (pad_size - reach) - kernel_size + 1 for size in a.shape[2:])
    if rows < 1 or columns < 1:
        raise ValueError("the patch and the displacements must fit in the padded image")
    sides = (pad_size + kernel_size // 2, pad_size)  # the first patch is centred `reach` into the padded image
    a, b = (np.pad(x, [(0, 0), (0, 0), sides, sides]) for x in (a, b))

    def moved(x: Array, down: int, across: int) -> Array:
        top, left = reach + down, reach + across
        return x[..., top : top + rows + kernel_size - 1, left : left + columns + kernel_size - 1]

    shifts = range(-(reach // stride2) * stride2, reach + 1, stride2)
    products = np.stack([(moved(a, 0, 0) * moved(b, *by)).mean(1) for by in itertools.product(shifts, shifts)], 1)
    patch = itertools.product(range(kernel_size), repeat=2)
    parts = [products[..., i : i + rows : stride1, j : j + columns : stride1] for i, j in patch]
    return sum(parts[1:], parts[0]) / kernel_size**2
