"""Vector norms. Powers are taken so that they neither overflow nor vanish."""

from __future__ import annotations

import math
from typing import Any

from opsmith.kernels.reduction.extremes import ExtremeInferMeta
from opsmith.kernels.reduction.mapped import Mapped, reduce_mapped
from opsmith.kernels.reduction.reduce import Axes, ReduceInferMeta, kept_shape, reduced_axes
from opsmith.kernels.reduction.squares import sum_of_squares
from opsmith.runtime import Buffer, Context, Meta, composite, dtypes, elementwise, infer_meta, lowering


@infer_meta
def PNormInferMeta(x: Meta, porder: float, axis: Axes, keepdim: bool) -> Meta:
    if math.isnan(porder):
        raise ValueError("porder cannot be NaN")
    return (ExtremeInferMeta if porder == -math.inf else ReduceInferMeta)(x, axis, keepdim)


@lowering
def p_norm(ctx: Context, x: Buffer, porder: float, axis: Axes, out: Buffer) -> None:
    axes = reduced_axes(axis, x.ndim)
    out = out.reshape(*kept_shape(x.shape, axes))
    if not x.size:
        ctx.fill(out, 0.0 if porder >= 0 else math.inf)
    elif porder == 2:
        ctx.map(_root, *sum_of_squares(ctx, x, axes), out=out)
    elif porder in (0, 1, math.inf, -math.inf):
        sizes = Mapped(x.dtype.compute, _size, (porder == 0,))
        reduce_mapped(ctx, {math.inf: "max", -math.inf: "min"}.get(porder, "sum"), x, axes, sizes, out=out)
    else:  # a high power fits only relative to the element that dominates the sum
        dtype = dtypes.float64 if ctx.backend == "cpu" else x.dtype.compute
        unit = reduce_mapped(ctx, "max" if porder > 0 else "min", x, axes, Mapped(dtype, _size, (False,)))
        total = reduce_mapped(ctx, "sum", x, axes, Mapped(dtype, _relative_power, (unit, porder)))
        ctx.map(_relative_root, total, unit, porder, out=out)


@elementwise
def _root(total: float, unit: float) -> float:
    return math.sqrt(total) * unit


@elementwise
def _size(x: float, counts: bool) -> float:
    return (1.0 if x != 0 else 0.0) if counts else abs(x)


@elementwise
def _relative_power(x: float, unit: float, porder: float) -> Any:
    return 1.0 if abs(x) == unit else (abs(x) / unit) ** porder


@elementwise
def _relative_root(total: float, unit: float, porder: float) -> Any:
    return unit * total ** (1 / porder)


@composite
def p_norm_grad(ops: Any, x: Any, out: Any, out_grad: Any, porder: float, axis: Axes, keepdim: bool) -> Any:
    if porder == 0 or 0 in x.shape:
        return ops.full_like(x, 0)
    if math.isinf(porder):
        return ops.sign(x) * ops.share_among_ties(ops.abs(x), out, out_grad, axis, keepdim)
    if x.dtype.is_half and porder != 1:  # `out` has been rounded, perhaps to infinity
        x, out_grad = ops.cast(x, "float32"), ops.cast(out_grad, "float32")
        out = ops.p_norm(x, porder, axis, keepdim)
    grad = ops.spread(out_grad, x, axis, keepdim, False)
    if porder == 1:
        return ops.sign(x) * grad
    # Zero stands in for the slope at a kink. No division by zero may happen even in a branch that is not taken.
    norm = ops.where(out == 0, ops.full_like(out, math.inf), out)
    if 0 < porder < 1:  # the ratio may vanish where its negative power is finite
        size = ops.where(x == 0, ops.full_like(x, 1), ops.abs(x))
        whole = ops.pow(ops.where(out == 0, ops.full_like(out, 1), out), 1 - porder)
        return ops.sign(x) * ops.pow(size, porder - 1) * ops.spread(whole, x, axis, keepdim, False) * grad
    ratio = x / ops.spread(norm, x, axis, keepdim, False)
    if porder == 2:
        return ratio * grad
    size = ops.where(ratio == 0, ops.full_like(ratio, 1), ops.abs(ratio))
    return ops.sign(ratio) * ops.pow(size, porder - 1) * grad
