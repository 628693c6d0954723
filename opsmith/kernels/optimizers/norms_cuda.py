"""Questions about whole lists of flat tensors on a GPU: their sums of squares, and whether they are finite.

A launch takes a batch of tensors, and a block takes a piece of one of them at a time.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opsmith.kernels.reduction.reduce_cuda import thread_sum
from opsmith.runtime import Buffer, Context, gpu, kernel

_BATCH = 8  # a shorter batch is padded, so that one compiled kernel serves lists of any length


def _batches(tensors: Sequence[Buffer], piece: int) -> Iterator[tuple[tuple[Buffer, ...], list[int]]]:
    """Neighbours of one dtype, with the number of the first piece of each, and then the count of their pieces."""
    for _, group in itertools.groupby((x for x in tensors if x.size), lambda x: x.dtype):
        while batch := tuple(itertools.islice(group, _BATCH)):
            starts = [0, *itertools.accumulate(-(-x.size // piece) for x in batch)]
            yield batch + batch[:1] * (_BATCH - len(batch)), starts


def _locate(tensors: Any, starts: Any, number: int, piece: int) -> tuple[Any, range]:
    """The tensor that has the piece with this number, and this thread's share of that piece."""
    index = 0
    while starts[index + 1] <= number:
        index += 1
    x, begin = tensors[index], (number - starts[index]) * piece
    return x, range(begin + gpu.thread_index(), min(begin + piece, len(x)), gpu.thread_count())


def sum_squares(ctx: Context, tensors: Sequence[Buffer], piece: int, sums: Buffer) -> None:
    """One float64 for each piece, end to end."""
    dense = [ctx.contiguous(x, x.dtype.compute).reshape(x.size) for x in ctx.each(tensors)]
    done = 0
    for batch, starts in _batches(dense, piece):
        ctx.launch(_sum_squares, batch, starts, piece, out=sums[done : done + starts[-1]], blocks=starts[-1])
        done += starts[-1]


@kernel(backend="cuda", check_bounds=False)
def _sum_squares(tensors: Any, starts: Any, piece: int, sums: Any) -> None:
    for number in gpu.blocks(len(sums)):
        x, places = _locate(tensors, starts, number, piece)
        total = gpu.block_sum(thread_sum("(x - c)^2", x, None, np.float64(0), places))
        if gpu.thread_index() == 0:
            sums[number] = total


def find_non_finite(
    ctx: Context, tensors: Sequence[Buffer], exponents: Mapping[Any, int], piece: int, found: Buffer
) -> None:
    """`exponents` has the bits of each dtype's exponent."""
    dense = [ctx.contiguous(x).reshape(x.size) for x in ctx.each(tensors)]
    ctx.fill(found, False)
    for batch, starts in _batches(sorted(dense, key=lambda x: str(x.dtype)), piece):
        bits, mask = tuple(x.bits() for x in batch), exponents[batch[0].dtype]
        ctx.launch(_find_non_finite, bits, starts, piece, mask, out=found, blocks=starts[-1])


@kernel(backend="cuda", check_bounds=False)
def _find_non_finite(tensors: Any, starts: Any, piece: int, mask: int, found: Any) -> None:
    is_found = False
    for number in gpu.blocks(starts[len(starts) - 1]):
        bits, places = _locate(tensors, starts, number, piece)
        for at in places:
            is_found |= bits[at] & mask == mask
    if is_found:
        found[0] = True  # all who write it agree
