"""ASGD with a ring of past gradients, on a GPU."""

from __future__ import annotations

from typing import Any

from opsmith.runtime import Buffer, Context, kernel, prange


def step(ctx: Context, grad: Buffer, learning_rate: Buffer, count: Buffer, state: tuple[Buffer, ...]) -> None:
    ctx.launch(_ring_step, grad, learning_rate, count, state, out=state, blocks=-(-grad.size // ctx.threads))


@kernel(backend="cuda", check_bounds=False)
def _ring_step(grad: Any, learning_rate: Any, count: Any, _read: Any, value: Any, total: Any, ring: Any) -> None:
    real, oldest = value.dtype.type, (count[0] - 1) % len(ring)
    rate = real(learning_rate[0]) / real(min(count[0], len(ring)))
    for i in prange(len(value)):
        newest = grad[i]
        summed = total[i] - ring[oldest, i] + newest
        total[i], ring[oldest, i], value[i] = summed, newest, value[i] - rate * summed
