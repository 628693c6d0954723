"""Products of complex numbers along axes, which the real reductions cannot make from the parts."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.elementwise.arithmetic import multiply
from opsmith.kernels.meta import Array
from opsmith.runtime import Buffer, Context, arraywise


def _as_rows(ctx: Context, x: Buffer, axes: tuple[int, ...]) -> tuple[Buffer, list[int]]:
    order = sorted(range(x.ndim), key=lambda axis: axis in axes)
    rows = math.prod(size for axis, size in enumerate(x.shape) if axis not in axes)
    return ctx.reshape(x.transpose(*order), (rows, x.size // rows)), order


def prod(ctx: Context, x: Buffer, axes: tuple[int, ...], out: Buffer) -> None:
    """Halves the rows until one column is left."""
    if not x.size:
        ctx.fill(out, 1.0)
        return
    rows, _ = _as_rows(ctx, x, axes)
    while (length := rows.shape[1]) > 1:
        half, shorter = length // 2, ctx.scratch((rows.shape[0], (length + 1) // 2), "complex128")
        ctx.map(multiply, rows[:, :half], rows[:, half : 2 * half], out=shorter[:, :half])
        ctx.copy(rows[:, 2 * half :], shorter[:, half:])
        rows = shorter
    ctx.copy(rows, out.reshape(out.size, 1))


def prod_of_others(ctx: Context, x: Buffer, axes: tuple[int, ...], out: Buffer) -> None:
    if x.size:
        rows, order = _as_rows(ctx, x, axes)
        target = out.transpose(*order)
        ctx.copy(ctx.reshape(ctx.call(_others, rows), target.shape), target)


@arraywise
def _others(rows: Array) -> Array:
    def before(lines: Array) -> Array:
        return np.cumprod(np.concatenate([np.ones_like(lines[:, :1]), lines[:, :-1]], 1), 1)

    return before(rows) * before(rows[:, ::-1])[:, ::-1]  # type: ignore[no-any-return]
