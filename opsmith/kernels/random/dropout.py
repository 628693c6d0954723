"""Dropout: one launch draws the mask, and another applies it, as the gradient does."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.kernels.random import distributions_cuda
from opsmith.kernels.random.counter_hash import BLOCK, keyed_hash, random_word, stream_of
from opsmith.kernels.random.distributions import draw
from opsmith.runtime import Buffer, Context, Meta, elementwise, infer_meta, kernel, lowering, normalize_axes, prange

MODES = ("upscale_in_train", "downscale_in_infer")


def check_options(p: float, mode: str) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"p must be in [0, 1], got {p}")
    if mode not in MODES:
        raise ValueError(f"mode must be {MODES[0]!r} or {MODES[1]!r}, got {mode!r}")


@infer_meta
def DropoutInferMeta(
    x: Meta, seed_tensor: Meta | None, p: float, mode: str, axis: tuple[int, ...]
) -> tuple[Meta, Meta]:
    check_options(p, mode)
    if seed_tensor is not None and (seed_tensor.size != 1 or seed_tensor.dtype.kind != "int"):
        raise ValueError("seed_tensor must hold one integer")
    varying = normalize_axes(axis, x.ndim) if axis else range(x.ndim)
    return x, Meta([size if i in varying else 1 for i, size in enumerate(x.shape)], "bool")


@lowering
def dropout(
    ctx: Context,
    x: Buffer,
    seed_tensor: Buffer | None,
    p: float,
    is_test: bool,
    mode: str,
    seed: int,
    fix_seed: bool,
    out: Buffer,
    mask: Buffer,
) -> None:
    if is_test:
        ctx.fill(mask, True)
    else:
        if seed_tensor is not None:
            ticket = ctx.scratch([2], "int64")
            ctx.copy(seed_tensor.reshape(), ticket)
        else:
            ticket = ctx.constant([seed, 0], "int64") if fix_seed else draw(ctx, 0, mask.size)
        _fill_mask(ctx, ticket, round(p * 2**31), mask.reshape(mask.size))
    ctx.map(apply_dropout, mask, x, float(p), is_test, mode, out=out)


def _fill_mask(ctx: Context, ticket: Buffer, threshold: int, mask: Buffer) -> None:
    if ctx.backend == "cuda":
        return distributions_cuda.draw_mask(ctx, ticket, threshold, mask)
    ctx.launch(_draw_mask, ticket, threshold, out=mask, work=2 * mask.size)


@kernel(dtypes="bool", check_bounds=False, check_races=False)
def _draw_mask(ticket: Any, threshold: int, mask: Any) -> None:
    """Each block takes one word of the stream as the key of a 32-bit hash, which fills vectors far better."""
    stream = stream_of(ticket)
    for block in prange((len(mask) + BLOCK - 1) // BLOCK):
        key, flags = random_word(stream, block), mask[block * BLOCK : (block + 1) * BLOCK]
        for i in range(len(flags)):
            flags[i] = keyed_hash(key, np.uint32(i)) >> np.uint32(1) >= np.uint32(threshold)


@elementwise(fixed={"mask": "bool"})
def apply_dropout(mask: bool, x: float, p: float, is_test: bool, mode: str) -> float:
    if is_test:
        return x if mode == "upscale_in_train" else x * (1 - p)
    factor = 1 / (1 - p) if mode == "upscale_in_train" else 1.0
    return x * factor if mask else 0.0
