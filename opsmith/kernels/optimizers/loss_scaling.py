"""Dynamic loss scaling. Every decision is made where the tensors are, so the host need not wait for one."""

from __future__ import annotations

import itertools
import math
from typing import Any

from opsmith.kernels.optimizers import norms_cuda
from opsmith.kernels.optimizers.checks import check_scalars
from opsmith.kernels.optimizers.norms import PIECE, count_pieces, flat
from opsmith.runtime import (
    ALL_DTYPES,
    INTEGERS,
    Buffer,
    Context,
    Meta,
    Number,
    PerTensor,
    elementwise,
    infer_meta,
    kernel,
    lowering,
    prange,
)

# A float is infinite or NaN just if all the bits of its exponent are set. No compiler flag can fold that test away.
_EXPONENTS = {"float16": 0x7C00, "bfloat16": 0x7F80, "float32": 0x7F80 << 16, "float64": 0x7FF << 52}


def _check_floats(x: list[Meta] | None) -> None:
    if any(item.dtype.kind != "float" for item in x or ()):
        raise ValueError("argument 'x' must hold floats")


@infer_meta
def CheckFiniteAndUnscaleInferMeta(x: list[Meta], scale: Meta) -> tuple[list[Meta], Meta]:
    _check_floats(x)
    check_scalars(scale=scale)
    return x, Meta((1,), "bool")


@lowering
def check_finite_and_unscale(ctx: Context, x: list[Buffer], scale: Buffer, out: list[Buffer], found: Buffer) -> None:
    if ctx.backend == "cuda":
        for source, target in ctx.each(zip(x, out, strict=True)):
            ctx.map(_unscale, source, PerTensor(scale), out=target, dtype=source.dtype)
        norms_cuda.find_non_finite(ctx, out, _EXPONENTS, PIECE, found)
        return
    ends = [0, *itertools.accumulate(map(count_pieces, x))]
    flags = ctx.scratch((ends[-1],), "bool")
    for index, (source, target) in ctx.each(enumerate(zip(x, out, strict=True))):
        ctx.map(_unscale, source, PerTensor(scale), out=target, dtype=source.dtype)
        bits = flat(ctx, target).bits()
        exponent = ctx.constant([_EXPONENTS[target.dtype]], bits.dtype)
        ctx.launch(_find_non_finite, bits, exponent, out=flags[ends[index] : ends[index + 1]])
    ctx.launch(_any_set, flags, out=found)


@elementwise
def _unscale(x: float, scale: float) -> float:
    return x / scale


@kernel(dtypes=INTEGERS, check_bounds=False, check_races=False)
def _find_non_finite(bits: Any, exponent: Any, flags: Any) -> None:
    for piece in prange(len(flags)):
        run, mask = bits[piece * PIECE : (piece + 1) * PIECE], exponent[0]
        largest = bits.dtype.type(0)
        for i in range(len(run)):
            largest = max(largest, bits.dtype.type(run[i] & mask))
        flags[piece] = largest == mask


@kernel(dtypes=("bool",), check_bounds=False)
def _any_set(flags: Any, found: Any) -> None:
    found[0] = False
    for i in range(len(flags)):
        found[0] |= flags[i]


@infer_meta
def UpdateLossScalingInferMeta(
    x: list[Meta] | None, found: Meta, scale: Meta, good_steps: Meta, bad_steps: Meta
) -> None:
    _check_floats(x)
    check_scalars(prev_loss_scaling=scale)
    if found.size != 1 or found.dtype != "bool":
        raise ValueError("argument 'found_infinite' must be one bool")
    for name, meta in (("in_good_steps", good_steps), ("in_bad_steps", bad_steps)):
        if meta.size != 1 or meta.dtype != "int32":
            raise ValueError(f"argument {name!r} must be one int32")


@lowering(dtypes=("float32", "float64"))
def update_loss_scaling(
    ctx: Context,
    x: list[Buffer] | None,
    found: Buffer,
    scale: Buffer,
    good_steps: Buffer,
    bad_steps: Buffer,
    incr_every: int,
    decr_every: int,
    incr_ratio: Number,
    decr_ratio: Number,
    stop_update: Number,
    out: list[Buffer] | None,
    *updated: Buffer,
) -> None:
    for source, target in ctx.each(zip(x or (), out or (), strict=True)):
        ctx.map(_zero_if, source, found.reshape(), out=target)
    state = [item.reshape() for item in (found, scale, good_steps, bad_steps)]
    rule = incr_every, decr_every, incr_ratio, decr_ratio, stop_update
    ctx.map(_next_scale, *state, *rule, out=[item.reshape() for item in updated])


@elementwise(fixed={"found": "bool"})
def _zero_if(x: float, found: bool) -> float:
    return 0.0 if found else x


@elementwise(dtypes=ALL_DTYPES)
def _next_scale(
    found: bool,
    scale: float,
    good: int,
    bad: int,
    incr_every: int,
    decr_every: int,
    incr_ratio: float,
    decr_ratio: float,
    stop_update: float,
) -> tuple[float, int, int]:
    if stop_update:
        return scale, good, bad
    if found:
        if bad + 1 < decr_every:
            return scale, 0, bad + 1
        return max(scale * decr_ratio, min(scale, 1.0)), 0, 0
    if good + 1 < incr_every:
        return scale, good + 1, 0
    grown = scale * incr_ratio
    return grown if math.isfinite(grown) else scale, 0, 0
