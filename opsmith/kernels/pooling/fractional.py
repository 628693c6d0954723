# The ops that a rule calls have no types.
# mypy: no-warn-return-any
"""Fractional max pooling. Its windows are made when the plan runs, so a new random number needs no new plan."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.meta import Array, Ops
from opsmith.kernels.pooling import reducing
from opsmith.kernels.pooling.ops import MaxPoolWithIndexInferMeta
from opsmith.kernels.windows.geometry import require_per_axis
from opsmith.runtime import Buffer, Context, Meta, composite, infer_meta, kernel, lowering, prange
from opsmith.runtime.core.meta import Shape
from opsmith.runtime.dtypes import float32
from opsmith.runtime.tensor import Tensor


@infer_meta
def FractionalPoolInferMeta(x: Meta, u: Meta, output_size: Shape, kernel_size: Shape) -> tuple[Meta, Meta]:
    metas = MaxPoolWithIndexInferMeta(x, output_size, (), (), False, True, False, "EXPLICIT", "NCHW")
    require_per_axis("kernel_size", kernel_size, x.ndim - 2, least=0)
    if u.size != 1 or u.dtype is not float32:
        raise ValueError("u must be one float32")
    for size, count, taps in zip(x.shape[2:], metas[0].shape[2:], kernel_size, strict=True):
        if 0 <= size < count + max(taps - 1, 0):
            raise ValueError(f"{count} different windows of {taps or 'any size'} do not fit in a size of {size}")
    return metas


@lowering
def fractional_max_pool(ctx: Context, x: Buffer, u: Buffer, _: Shape, taps: Shape, out: Buffer, mask: Buffer) -> None:
    if out.size == 0:
        return
    bounds, tables = [], []
    for size, count, window in ctx.each(zip(x.shape[2:], out.shape[2:], taps, strict=True)):
        step = (size - window) / max(count - (window > 0), 1)
        even = np.floor(np.arange(count) * step)
        bounds.append(np.clip([even - 1, even + (window or math.ceil(step)) + 2], 0, size).astype(np.int64))
        tables.append(ctx.scratch((count, 3), "int64"))
        ctx.launch(_lay_windows, u.reshape(1), ctx.constant(bounds[-1]), size, window, out=tables[-1])
    x, out, mask = (ctx.reshape(y, (y.shape[0] * y.shape[1], *y.shape[2:], 1)) for y in (x, out, mask))
    reducing.reduce(ctx, x, bounds, out, mask, tables)


@kernel(backend="any", check_bounds=False, check_races=False)
def _lay_windows(u: Array, bounds: Array, size: int, taps: int, table: Array) -> None:
    """In float32, whose rounding decides where a window starts."""
    count, zero, one = len(table), np.float32(0), np.float32(1)
    for i in prange(count):
        step = np.float32(size - taps) / np.float32(max(count - (1 if taps else 0), 1))
        shift = min(u[0], one) if u[0] > zero else zero
        if not taps:  # the first and the last window must not be larger than the others can be
            least = size // count
            first, last = (
                np.float32(least + 2) / step - one,
                np.float32(size + 1 - least) / step - np.float32(count - 1),
            )
            shift *= min(first, last)
        origin = int(shift * step)
        start = min(max(int((np.float32(i) + shift) * step) - origin, bounds[0, i]), bounds[1, i] - 1)
        stop = start + taps if taps else int((np.float32(i + 1) + shift) * step) - origin
        table[i, 0], table[i, 1], table[i, 2] = start, min(max(stop, start + 1), bounds[1, i]), 0


@composite
def fractional_max_pool_grad(ops: Ops, x: Tensor, mask: Tensor, out_grad: Tensor, output_size: Shape) -> Tensor:
    return ops.pool2d_spread(x, mask, out_grad, output_size, adaptive=True)


@composite("fractional_max_pool")
def with_random_u(
    ops: Ops, x: Tensor, output_size: Shape, kernel_size: Shape, random_u: float
) -> tuple[Tensor, Tensor]:
    u = ops.full_like(ops.numel(x), random_u, float32)  # on the device of x
    return ops.fractional_max_pool(x, u if random_u else ops.uniform_inplace(u), output_size, kernel_size)
