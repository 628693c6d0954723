"""ASGD with a ring of past gradients, on a GPU. Each kernel takes a `piece`, and so is one launch for a whole group."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from opsmith.kernels.meta import Floats
from opsmith.kernels.optimizers.norms_cuda import thread_share
from opsmith.runtime import Buffer, Context, gpu, kernel

_LENGTH = 4096  # of a piece
_ARRIVAL = 1 << 38  # more steps than any run takes


def step(
    ctx: Context, grad: Buffer, learning_rate: Buffer, count: Buffer, state: tuple[Buffer, ...], advances: bool
) -> None:
    pieces = max(-(-grad.size // _LENGTH), 1)
    if advances:
        state = count, *state
        ctx.launch(_advance_and_step, grad, learning_rate, pieces, state, out=state, blocks=pieces)
    else:
        ctx.launch(_step, grad, learning_rate, count, state, out=state, blocks=pieces)


def _update(grad: Floats, rate: float, count: int, value: Floats, total: Floats, ring: Floats, piece: int) -> None:
    real, oldest = value.dtype.type, (count - 1) % len(ring)
    scale = real(rate) / real(min(count, len(ring)))
    for i in thread_share(piece, _LENGTH, len(value)):
        newest = grad[i]
        summed = total[i] - ring[oldest, i] + newest
        total[i], ring[oldest, i], value[i] = summed, newest, value[i] - scale * summed


@kernel(backend="cuda", check_bounds=False)
def _step(
    grad: Floats,
    learning_rate: Floats,
    count: NDArray[np.int64],
    _read: object,
    value: Floats,
    total: Floats,
    ring: Floats,
    *,
    piece: int,
) -> None:
    _update(grad, learning_rate[0], count[0], value, total, ring, piece)


@kernel(backend="cuda", check_bounds=False)
def _advance_and_step(
    grad: Floats,
    learning_rate: Floats,
    pieces: int,
    _read: object,
    count: NDArray[np.int64],
    value: Floats,
    total: Floats,
    ring: Floats,
    *,
    piece: int,
) -> None:
    """The count may advance only once every piece has read it. Its high bits tally those that have."""
    seen = 0
    if gpu.thread_index() == 0:
        seen = gpu.atomic_add(count, 0, _ARRIVAL)
        if seen // _ARRIVAL == pieces - 1:
            gpu.atomic_add(count, 0, 1 - pieces * _ARRIVAL)
    _update(grad, learning_rate[0], gpu.block_sum(seen) % _ARRIVAL + 1, value, total, ring, piece)
