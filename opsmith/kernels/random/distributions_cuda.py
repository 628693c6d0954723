"""The random kernels that a CPU runs in blocks, with a thread for each element and the same numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.kernels.random.counter_hash import BLOCK, keyed_hash, random_word, stream_of, unit_interval
from opsmith.runtime import Buffer, Context, Number, kernel, prange


def gaussian(ctx: Context, ticket: Buffer, mean: Number, std: Number, out: Buffer) -> None:
    ctx.launch(_gaussian, ticket, mean, std, out=out)


@kernel(backend="cuda", check_bounds=False)
def _gaussian(ticket: Any, mean: float, std: float, out: Any) -> None:
    stream, real = stream_of(ticket), out.dtype.type
    for pair in prange((len(out) + 1) // 2):
        start, i = pair // (BLOCK // 2) * BLOCK, pair % (BLOCK // 2)
        second = start + (min(BLOCK, len(out) - start) + 1) // 2 + i
        radius = real(std) * math.sqrt(real(-2) * math.log(real(1 - unit_interval(stream, 2 * pair))))
        angle = real(2 * math.pi * unit_interval(stream, 2 * pair + 1))
        out[start + i] = real(mean) + radius * math.cos(angle)
        if second < len(out):
            out[second] = real(mean) + radius * math.sin(angle)


def draw_mask(ctx: Context, ticket: Buffer, threshold: int, mask: Buffer) -> None:
    ctx.launch(_draw_mask, ticket, threshold, out=mask)


@kernel(backend="cuda", dtypes="bool", check_bounds=False)
def _draw_mask(ticket: Any, threshold: int, mask: Any) -> None:
    stream = stream_of(ticket)
    for i in prange(len(mask)):
        word = keyed_hash(random_word(stream, i // BLOCK), np.uint32(i % BLOCK))
        mask[i] = word >> np.uint32(1) >= np.uint32(threshold)
