"""Comparisons, logical and bitwise operations, and choosing between values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.kernels.elementwise import complex_forms, logic_cuda
from opsmith.runtime import (
    ALL_DTYPES,
    ANY_DTYPE,
    INTEGERS,
    NUMBERS,
    PARTWISE,
    Buffer,
    Context,
    Meta,
    broadcast_shapes,
    elementwise,
    infer_meta,
    kernel,
    lowering,
)
from opsmith.runtime.dtypes import wider

_BITS = (*INTEGERS, "bool")


@infer_meta
def BoolResultInferMeta(*operands: Meta) -> Meta:
    return Meta(broadcast_shapes(*(x.shape for x in operands)), "bool")


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.equal)
def equal(x: float, y: float) -> bool:
    return x == y


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.not_equal)
def not_equal(x: float, y: float) -> bool:
    return x != y


@elementwise(dtypes=ALL_DTYPES)
def less_than(x: float, y: float) -> bool:
    return x < y


@elementwise(dtypes=ALL_DTYPES)
def less_equal(x: float, y: float) -> bool:
    return x <= y


@elementwise(dtypes=ALL_DTYPES)
def greater_than(x: float, y: float) -> bool:
    return x > y


@elementwise(dtypes=ALL_DTYPES)
def greater_equal(x: float, y: float) -> bool:
    return x >= y


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.isnan)
def isnan(x: float) -> bool:
    return math.isnan(float(x))


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.isinf)
def isinf(x: float) -> bool:
    return math.isinf(float(x))


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.isfinite)
def isfinite(x: float) -> bool:
    return math.isfinite(float(x))


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.isclose)
def isclose(x: float, y: float, rtol: float, atol: float, equal_nan: bool) -> bool:
    gap = abs(float(x) - float(y))
    return x == y or (gap < math.inf and gap <= atol + rtol * abs(float(y))) or (equal_nan and x != x and y != y)


@infer_meta
def EqualAllInferMeta(x: Meta, y: Meta) -> Meta:
    return Meta((), "bool")


@lowering(dtypes=ANY_DTYPE)
def equal_all(ctx: Context, x: Buffer, y: Buffer, out: Buffer) -> None:
    if x.shape != y.shape:
        ctx.fill(out, False)
        return
    same = ctx.scratch(x.shape, "bool")
    ctx.map(equal, x, y, out=same)
    if ctx.backend == "cuda":
        return logic_cuda.all_set(ctx, same.reshape(same.size), out.reshape(1))
    ctx.launch(_all_set, same.reshape(same.size), out=out.reshape(1))


@kernel(dtypes="bool", check_bounds=False)
def _all_set(flags: Any, out: Any) -> None:
    result = True
    for i in range(len(flags)):
        result &= flags[i]
    out[0] = result


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.logical_and)
def logical_and(x: float, y: float) -> bool:
    return (x != 0) & (y != 0)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.logical_or)
def logical_or(x: float, y: float) -> bool:
    return (x != 0) | (y != 0)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.logical_xor)
def logical_xor(x: float, y: float) -> bool:
    return (x != 0) ^ (y != 0)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.logical_not)
def logical_not(x: float) -> bool:
    return x == 0


@elementwise(dtypes=_BITS)
def bitwise_and(x: int, y: int) -> int:
    return x & y


@elementwise(dtypes=_BITS)
def bitwise_or(x: int, y: int) -> int:
    return x | y


@elementwise(dtypes=_BITS)
def bitwise_xor(x: int, y: int) -> int:
    return x ^ y


@elementwise(dtypes=_BITS)
def bitwise_not(x: int) -> int:
    return ~x


@elementwise(dtypes=INTEGERS)
def bitwise_left_shift(x: int, y: int) -> Any:
    return np.int64(x) << np.int64(y) if 0 <= y < 64 else 0


@infer_meta
def ShiftInferMeta(x: Meta, y: Meta) -> Meta:
    """As `promote` would give, but a count is not cut down to that dtype."""
    sized = {meta.dtype for meta in (x, y) if meta.shape}
    if len(sized) > 1 or y.dtype.kind != "int":
        raise TypeError("x and y must hold integers of one dtype")
    return Meta(broadcast_shapes(x.shape, y.shape), sized.pop() if sized else wider(x.dtype, y.dtype))


@lowering(dtypes=INTEGERS)
def bitwise_right_shift(ctx: Context, x: Buffer, y: Buffer, is_arithmetic: bool, out: Buffer) -> None:
    if is_arithmetic:
        ctx.map(_shift_keeping_sign, x, y, out=out)
    else:
        ctx.map(_shift_in_zeros, x, y, 8 * out.dtype.itemsize, out=out)


@elementwise(dtypes=INTEGERS)
def _shift_keeping_sign(x: int, y: int) -> np.int64:
    return np.int64(x) >> (np.int64(y) if 0 <= y < 64 else 63)


@elementwise(dtypes=INTEGERS)
def _shift_in_zeros(x: int, y: int, width: int) -> np.int64 | int:
    return (np.int64(x) >> np.int64(y)) & ~(-2 << (width - 1 - np.int64(y))) if 0 <= y < width else 0


@elementwise(dtypes=ALL_DTYPES, fixed={"condition": "bool"}, on_complex=PARTWISE)
def where(condition: bool, x: float, y: float) -> float:
    return x if condition else y


@elementwise(fixed={"condition": "bool"}, on_complex=PARTWISE)
def where_grad(condition: bool, out_grad: float) -> tuple[float, float]:
    # Chosen, not multiplied by the mask, so that an infinite gradient leaves the other side at zero.
    return out_grad if condition else 0.0, 0.0 if condition else out_grad


@elementwise(dtypes=NUMBERS)
def clip(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


@elementwise
def clip_grad(x: float, out_grad: float, low: float, high: float) -> float:
    return out_grad if float(low) <= x <= float(high) else 0.0
