"""Writes by index that multiply, or keep the extreme."""

from __future__ import annotations

import math
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from opsmith.kernels.indexing.gathering import select_elements
from opsmith.kernels.indexing.scattering import PutAlongAxisInferMeta
from opsmith.kernels.indexing.take_put import put
from opsmith.kernels.meta import Array
from opsmith.kernels.reduction.reduce import outer_axis_inner
from opsmith.runtime import NUMBERS, Buffer, Context, Meta, composite, infer_meta, kernel, lowering, prange
from opsmith.runtime.eager.placement import place_of

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

_STRIP = 64  # neighbouring lines that a thread of the CPU takes together


@infer_meta
def PutReducedInferMeta(arr: Meta, indices: Meta, values: Meta, axis: int) -> Meta:
    return PutAlongAxisInferMeta(arr, indices, values, axis, "assign")


@lowering(dtypes=NUMBERS)
def put_reduced(
    ctx: Context, arr: Buffer, indices: Buffer, values: Buffer, axis: int, reduce: str, include_self: bool, out: Buffer
) -> None:
    where, result = select_elements(ctx, arr, indices, axis), ctx.scratch(out.shape, out.dtype.compute)
    ctx.copy(arr, result)
    if not include_self:
        limits = None if arr.dtype.kind == "float" else np.iinfo(arr.dtype.numpy)
        low, high = (limits.min, limits.max) if limits else (-math.inf, math.inf)
        neutral = ctx.constant({"mul": 1, "amax": low, "amin": high}[reduce], result.dtype)
        put(ctx, result, where, neutral, "assign", result)
    lines, flat = outer_axis_inner(where.shape or (1,), axis), result.reshape(out.size)
    given = where.selected(ctx, ctx.contiguous(values, result.dtype)).reshape(*lines)
    strip = _STRIP if ctx.backend == "cpu" else 1
    ctx.launch(_combine, given, where.rows.reshape(*lines), reduce == "mul", reduce == "amax", strip, flat, out=flat)
    ctx.copy(result, out)


@kernel(backend="any", dtypes=NUMBERS, check_bounds=False, check_races=False)
def _combine(values: Array, places: Array, multiplies: bool, largest: bool, strip: int, old: Array, out: Array) -> None:
    """Indices repeat only within a line, so one thread takes each line in order."""
    inner = values.shape[2]
    strips = (inner + strip - 1) // strip
    for task in prange(values.shape[0] * strips):
        plane, left = task // strips, task % strips * strip
        for j in range(values.shape[1]):
            for i in range(left, min(left + strip, inner)):
                at, value = places[plane, j, i], values[plane, j, i]
                held = out[at]
                wins = (value > held if largest else value < held) | (value != value)
                out[at] = held * value if multiplies else value if wins else held


@composite
def put_reduced_grad(
    ops: ModuleType,
    arr: Tensor,
    indices: Tensor,
    values: Tensor,
    out: Tensor,
    out_grad: Tensor,
    axis: int,
    reduce: str,
    include_self: bool,
) -> object:
    one = ops.full((), 1, out_grad.dtype, place_of(out_grad))
    ones, zeros = ops.full_like(out_grad, 1), ops.full_like(out_grad, 0)
    takes_part = ones if include_self else ops.put_along_axis(ones, indices, one * 0, axis)

    def read(x: Tensor) -> Tensor:
        return ops.take_along_axis(x, indices, axis)  # type: ignore[no-any-return]

    def totals(x: Tensor, start: Tensor = zeros) -> Tensor:
        return ops.put_along_axis(start, indices, ops.cast(x, out_grad.dtype), axis, "add")  # type: ignore[no-any-return]

    if reduce != "mul":  # the elements that tie share the gradient
        own, given = ops.cast(arr == out, out_grad.dtype) * takes_part, ops.cast(values == read(out), out_grad.dtype)
        share = out_grad / ops.maximum(totals(given, own), one)
        return share * own, ops.reduce_as(read(share) * given, values)

    # Zeros are kept apart from the other factors, which can be divided out. A second zero still has a slope.
    is_zero = values == 0
    factors, zero_factors = ops.where(is_zero, one, values), ops.where(is_zero, values, one * 0)
    others = read(ops.put_reduced(arr, indices, factors, axis, "mul", include_self)) / factors
    other_zeros = read(totals(is_zero)) - ops.cast(is_zero, out_grad.dtype)
    last_zero = (read(totals(zero_factors)) - zero_factors) * ops.cast(other_zeros == 1, out_grad.dtype)
    slopes = others * ops.where(other_zeros == 0, one, last_zero)
    own = ops.put_reduced(ones, indices, values, axis, "mul") if include_self else takes_part
    return out_grad * own, ops.reduce_as(read(out_grad) * slopes, values)
