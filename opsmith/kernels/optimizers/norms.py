"""Norms, as sums of squares in float64: one for each piece of a tensor, so that threads can share the work."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.kernels.optimizers import norms_cuda
from opsmith.kernels.reduction.reduce import reduce
from opsmith.kernels.reduction.slabs import SMALLEST
from opsmith.runtime import Buffer, Context, kernel, prange
from opsmith.runtime.cpu.reductions import loose_add

PIECE = 1 << 14
_MOST_LAUNCHES = 64
_FEW = 64  # pieces, which one thread of a GPU adds sooner than another launch would


def count_pieces(x: Buffer) -> int:
    return -(-x.size // PIECE)


def flat(ctx: Context, x: Buffer) -> Buffer:
    return ctx.reshape(x, (x.size,))


def sum_squares(ctx: Context, tensors: Sequence[Buffer]) -> Buffer:
    """The pieces of all these tensors, end to end. It is one launch, unless much half precision is to be widened."""
    ends = [0, *itertools.accumulate(map(count_pieces, tensors))]
    sums = ctx.scratch((ends[-1],), "float64")
    if ctx.backend == "cuda":
        norms_cuda.sum_squares(ctx, tensors, PIECE, sums)
        return sums
    limit = max(SMALLEST["cpu"], sum(x.size for x in tensors) // _MOST_LAUNCHES) // PIECE * PIECE + PIECE
    batches: list[list[tuple[Buffer, int]]] = [[]]
    widened = 0
    for x, first in zip(tensors, ends, strict=False):
        if not (x.dtype.is_half and x.is_contiguous):
            batches[0].append((x, first))
            continue
        for start in range(0, x.size, limit):
            if widened >= limit:
                batches, widened = [*batches, []], 0
            part = flat(ctx, x)[start : start + limit]
            batches[-1].append((part, first + start // PIECE))
            widened += part.size
    for batch in batches:
        for part, first in ctx.each(batch):
            ctx.launch(_sum_squares, flat(ctx, part), out=sums[first : first + count_pieces(part)])
    return sums


@kernel(check_bounds=False, check_races=False)
def _sum_squares(x: Any, sums: Any) -> None:
    for piece in prange(len(sums)):
        run, total = x[piece * PIECE : (piece + 1) * PIECE], 0.0
        for i in range(len(run)):
            wide = np.float64(run[i])  # an exploding gradient's square would overflow float32
            total = loose_add(total, wide * wide)
        sums[piece] = total


def condensed(ctx: Context, sums: Buffer) -> Buffer:
    """The same sums along the last axis, in few enough pieces for `norm_of`."""
    return reduce(ctx, "sum", sums, [sums.ndim - 1]) if ctx.backend == "cuda" and sums.shape[-1] > _FEW else sums


def norm_of(sums: Any) -> float:
    """For kernels: the norm whose pieces these are."""
    total = 0.0
    for i in range(len(sums)):
        total += sums[i]
    return math.sqrt(total)
