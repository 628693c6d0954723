"""Tensors made from a rule: ranges, diagonals, triangles and one-hot rows."""

from __future__ import annotations

import math
from typing import Any, cast

import numpy as np

from opsmith.runtime import (
    ANY_DTYPE,
    INTEGERS,
    NUMBERS,
    UNKNOWN,
    Buffer,
    Context,
    DType,
    Meta,
    elementwise,
    infer_meta,
    kernel,
    lowering,
    prange,
)
from opsmith.runtime.planning.structured import plan_structured
from opsmith.runtime.plans.plan import StructuredOp


def _all_whole(*numbers: float) -> bool:
    return all(isinstance(number, int) for number in numbers)


def require_count(name: str, count: int) -> None:
    if count < 0 and count is not UNKNOWN:
        raise ValueError(f"{name} cannot be negative, got {count}")


@infer_meta
def ArangeInferMeta(start: float, end: float, step: float, dtype: DType | None) -> Meta:
    result = dtype or ("int64" if _all_whole(start, end, step) else "float32")
    if any(number is UNKNOWN for number in (start, end, step)):
        return Meta([-1], result)
    if step == 0 or not math.isfinite(step) or not abs((end - start) / step) < 2**63:
        raise ValueError(f"a step of {step} does not lead from {start} to {end}")
    if _all_whole(start, end, step):
        return Meta([max(cast(int, -((start - end) // step)), 0)], result)
    # Without the slack, rounding would let arange(1, 1.3, 0.1) reach 1.3.
    slack = min(4 * math.ulp(max(abs(start), abs(end))) / abs(step), 1e-6)
    return Meta([max(math.ceil((end - start) / step - slack), 0)], result)


@lowering(dtypes=NUMBERS)
def arange(ctx: Context, start: float, step: float, out: Buffer) -> None:
    def lower(ctx: Context, out: Buffer) -> None:
        ctx.launch(
            _progression, ctx.constant([start, step], "int64" if _all_whole(start, step) else "float64"), out=out
        )

    contents = None
    if isinstance(start, int) and isinstance(step, int) and not ctx._is_seldom_run:  # only the fuser reads them
        contents = range(start, start + step * out.size, step)
    plan_structured(ctx, StructuredOp(lower, (), (out,), ((None,),), contents=contents))


@kernel(backend="any", dtypes=NUMBERS, check_bounds=False, check_races=False)
def _progression(terms: Any, out: Any) -> None:
    start, step = terms[0], terms[1]
    for i in prange(len(out)):
        out[i] = start + i * step


@infer_meta
def LinspaceInferMeta(start: float, stop: float, number: int, dtype: DType | None) -> Meta:
    if not isinstance(number, int):
        raise TypeError(f"num must be an int, got {number}")
    require_count("num", number)
    if not math.isfinite(stop - start):
        raise ValueError(f"start and stop must be finite, got {start} and {stop}")
    return Meta([number], dtype or "float32")


@lowering(dtypes=NUMBERS)
def linspace(ctx: Context, start: float, stop: float, out: Buffer) -> None:
    arange(ctx, start, (stop - start) / max(out.size - 1, 1), out)
    if out.size > 1:
        ctx.copy(ctx.constant(stop), out[-1])  # exactly, whatever the steps add up to


@infer_meta
def EyeInferMeta(num_rows: int, num_columns: int, dtype: DType | None) -> Meta:
    require_count("num_rows", num_rows)
    require_count("num_columns", num_columns)
    return Meta([num_rows, num_columns], dtype or "float32")


@lowering(dtypes=ANY_DTYPE)
def eye(ctx: Context, out: Buffer) -> None:
    ctx.fill(out, 0)
    ctx.fill(out.as_strided([min(out.shape)], [sum(out.strides)]), 1)


@infer_meta
def TriangleInferMeta(x: Meta) -> Meta:
    if x.ndim < 2:
        raise ValueError("x must have at least 2 axes")
    return x


@lowering(dtypes=ANY_DTYPE)
def tril(ctx: Context, x: Buffer, diagonal: int, out: Buffer) -> None:
    _keep_band(ctx, x, -x.shape[-2], diagonal + 1, out)


@lowering(dtypes=ANY_DTYPE)
def triu(ctx: Context, x: Buffer, diagonal: int, out: Buffer) -> None:
    _keep_band(ctx, x, diagonal, x.shape[-1], out)


def _keep_band(ctx: Context, x: Buffer, first: int, end: int, out: Buffer) -> None:
    """Copy the diagonals in [first, end), and zero the rest."""
    height, width = x.shape[-2:]
    if not x.size:
        return
    diagonals = np.arange(1 - height, width)
    is_kept = ctx.constant((first <= diagonals) & (diagonals < end))
    mask = is_kept.as_strided((height, width), (-1, 1), height - 1)  # element (i, j) is on the diagonal j - i
    if x.dtype.is_complex:
        x, mask, out = x.pairs(), mask[..., None], out.pairs()
    ctx.map(_kept_or_zero, x.bits(), mask, out=out.bits())


@elementwise(dtypes=INTEGERS)
def _kept_or_zero(x: int, is_kept: bool) -> int:
    return x if is_kept else 0


@infer_meta
def OneHotInferMeta(x: Meta, num_classes: int) -> Meta:
    if not isinstance(num_classes, int):
        raise TypeError(f"num_classes must be an int, got {num_classes}")
    require_count("num_classes", num_classes)
    return Meta([*x.shape, num_classes], "float32")


@lowering(dtypes=INTEGERS)
def one_hot(ctx: Context, x: Buffer, out: Buffer) -> None:
    if x.size and not out.size:
        raise IndexError("every label is out of range for 0 classes")
    labels, rows = ctx.contiguous(x, "int64").reshape(x.size), out.reshape(x.size, out.shape[-1])
    ctx.fill(rows, 0)
    ctx.launch(_set_ones, labels, out=rows)


@kernel(backend="any", check_bounds=False, check_races=False)
def _set_ones(labels: Any, out: Any) -> None:
    for i in prange(len(labels)):
        label, row = labels[i], out[i]
        if not 0 <= label < len(row):
            raise IndexError(f"label {label} is out of range for {len(row)} classes")
        row[label] = 1


@infer_meta
def NumelInferMeta(x: Meta) -> Meta:
    return Meta((), "int64")


@lowering(dtypes=ANY_DTYPE)
def numel(ctx: Context, x: Buffer, out: Buffer) -> None:
    ctx.fill(out, x.size)
