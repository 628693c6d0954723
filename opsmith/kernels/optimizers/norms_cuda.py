"""Questions about whole lists of flat tensors on a GPU: their sums of squares, and whether they are finite.

A block takes a piece of one tensor at a time, and the tensors of one dtype share a launch.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from opsmith.kernels.reduction.reduce_cuda import thread_sum
from opsmith.runtime import Buffer, Context, gpu, kernel


def thread_share(piece: int, length: int, size: int) -> range:
    """In a kernel: this thread's indices in one piece of a tensor, where pieces have `length` elements."""
    return range(piece * length + gpu.thread_index(), min((piece + 1) * length, size), gpu.thread_count())


def sum_squares(ctx: Context, tensors: Sequence[Buffer], length: int, sums: Buffer) -> None:
    """One float64 for each piece, end to end."""
    done = 0
    for x in ctx.each([ctx.contiguous(x).reshape(x.size) for x in ctx.each(tensors)]):
        pieces = -(-x.size // length)
        ctx.launch(_sum_squares, x, length, out=sums[done : done + pieces], blocks=pieces)
        done += pieces


@kernel(backend="cuda", check_bounds=False)
def _sum_squares(x: NDArray[np.floating], length: int, sums: NDArray[np.float64], *, piece: int) -> None:
    total = gpu.block_sum(thread_sum(x, thread_share(piece, length, len(x)), True))
    if gpu.thread_index() == 0:
        sums[piece] = total


def find_non_finite(
    ctx: Context, tensors: Sequence[Buffer], exponents: Mapping[str, int], length: int, found: Buffer
) -> None:
    """`exponents` has the bits of each dtype's exponent."""
    dense = [ctx.contiguous(x).reshape(x.size) for x in ctx.each(tensors) if x.size]
    ctx.fill(found, False)
    for x in ctx.each(dense):
        ctx.launch(_find_non_finite, x.bits(), length, exponents[x.dtype], out=found, blocks=-(-x.size // length))


@kernel(backend="cuda", check_bounds=False)
def _find_non_finite(
    bits: NDArray[np.integer], length: int, mask: int, found: NDArray[np.bool_], *, piece: int
) -> None:
    is_found = False
    for at in thread_share(piece, length, len(bits)):
        is_found |= bits[at] & mask == mask
    if is_found:
        found[0] = True  # all who write it agree
