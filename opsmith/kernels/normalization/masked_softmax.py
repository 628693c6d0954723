"""The softmax of attention, in which a query may be allowed only some keys, or none."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.kernels.normalization.bodies import SMALL, Floats
from opsmith.kernels.simd.vectors import LANES, combine, exp_nonpositive, fold, load, neutral, store, widen
from opsmith.runtime import (
    Buffer,
    Context,
    Meta,
    arraywise,
    broadcast_shapes,
    elementwise,
    infer_meta,
    kernel,
    lowering,
    prange,
    shapes_agree,
)


@infer_meta
def MaskedSoftmaxInferMeta(x: Meta, mask: Meta | None) -> Meta:
    if x.ndim < 2:
        raise ValueError("x needs an axis of queries and an axis of keys")
    if mask and not (mask.dtype.kind == "bool" and shapes_agree(broadcast_shapes(x.shape, mask.shape), x.shape)):
        raise ValueError("mask must be bools that broadcast to the shape of x")
    return x


@lowering
def masked_softmax(ctx: Context, x: Buffer, mask: Buffer | None, is_causal: bool, out: Buffer) -> None:
    if not x.size:
        return
    if ctx.backend != "cpu" or not (is_causal or x.size <= SMALL):  # the kernel skips what a causal mask hides
        ctx.call(_masked_softmax, x, mask, is_causal, out=out)
        return
    if mask is not None:
        ctx.map(hide, x, mask, out=out)
        x = out
    shape = math.prod(x.shape[:-1]), x.shape[-1]
    ctx.launch(_rows, ctx.reshape(x, shape), x.shape[-2], is_causal, out=out.reshape(*shape), work=4 * x.size)


@arraywise
def _masked_softmax(x: Floats, mask: Floats | None, is_causal: bool) -> Floats:
    if mask is not None:
        x = np.where(mask, x, -np.inf)
    if is_causal:
        x = np.where(np.arange(x.shape[-2])[:, None] >= np.arange(x.shape[-1]), x, -np.inf)
    peak = x.max(-1, keepdims=True)
    shares = np.exp(x - np.where(peak == -np.inf, 0, peak))
    total = shares.sum(-1, keepdims=True)
    return shares * np.where(total == 0, 0, 1 / total)


@elementwise(fixed={"mask": "bool"})
def hide(x: float, mask: bool) -> float:
    return x if mask else -math.inf


@kernel(check_bounds=False, check_races=False)
def _rows(x: Any, queries: int, is_causal: bool, out: Any) -> None:
    keys, real = x.shape[1], x.dtype.type
    for row in prange(len(x)):
        at, seen = row * keys, min(keys, row % queries + 1) if is_causal else keys
        peaks, totals = neutral("peak", x), neutral("sum", x)
        for i in range(0, seen, LANES):
            peaks = combine("peak", peaks, load(x, at + i, seen - i, -math.inf))
        peak = fold("peak", peaks)
        peak = real(0) if peak == -math.inf else peak
        for i in range(0, seen, LANES):
            shares = exp_nonpositive(load(x, at + i, seen - i, -math.inf) - peak)
            totals = totals + widen(shares)
            store(out, at + i, seen - i, shares)
        total = real(fold("sum", totals))
        factor = real(0) if total == 0 else real(1) / total
        for i in range(0, keys, LANES):
            store(out, at + i, keys - i, load(out, at + i, max(seen - i, 0), 0) * factor)
