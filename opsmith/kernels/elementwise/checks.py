"""Checks of a whole tensor's values."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from opsmith.kernels.elementwise.logic import isclose
from opsmith.kernels.meta import Array
from opsmith.runtime import ALL_DTYPES, Buffer, Context, Meta, Number, arraywise, composite, infer_meta, lowering

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

_FLOAT16_MAX = 65504


@composite
def allclose(ops: ModuleType, x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool) -> object:
    return ops.all(ops.isclose(x, y, rtol, atol, equal_nan))


@lowering(dtypes=ALL_DTYPES)
def accuracy_check(
    ctx: Context, x: Buffer, y: Buffer, fn_name: str, rtol: Number, atol: Number, equal_nan: bool, out: Buffer
) -> None:
    def check(is_close: Array, result: Array) -> None:
        if not is_close.all():
            where = f"{np.sum(~is_close)} of {is_close.size} elements, first at {np.argmin(is_close)}"
            raise ValueError(f"accuracy_check: the results of {fn_name!r} differ in {where}")
        result[...] = True

    ctx.map(isclose, x, y, rtol, atol, equal_nan, out=out)
    ctx.on_host(check, out, out=out)


@infer_meta
def CheckNumericsInferMeta(tensor: Meta) -> tuple[Meta, Meta]:
    return Meta([3], "int64"), Meta([3], "float32")


@arraywise
def _summary(x: Array) -> Array:
    counts = np.isnan(x).sum(), np.isinf(x).sum(), (x == 0).sum()
    values = (x.max(), x.min(), x.mean()) if x.size else (np.nan,) * 3
    return np.array([*counts, *values], np.float64)


@lowering
def check_numerics(
    ctx: Context, tensor: Buffer, op_type: str, var_name: str, level: int, stats: Buffer, values: Buffer
) -> None:
    subject = (repr(var_name) if var_name else "the result") + (f" of {op_type}" if op_type else "")

    def report(summary: Array, result: Array) -> None:
        result[...] = summary
        nans, infinities, _, high, low, _ = summary
        message = f"check_numerics: {subject} has {nans:.0f} NaN and {infinities:.0f} inf, from {low:g} to {high:g}"
        if level == 0 and nans + infinities:
            raise ValueError(message)
        if nans + infinities or level == 3 or (level == 2 and max(high, -low) > _FLOAT16_MAX):
            print(message, file=sys.stderr)

    summary = ctx.scratch([6], "float64")
    ctx.call(_summary, tensor, out=summary)
    if level >= 0:
        ctx.on_host(report, summary, out=summary)
    ctx.copy(summary[:3], stats)
    ctx.copy(summary[3:], values)
