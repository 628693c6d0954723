"""The check that binary cross entropy makes of its input, on a GPU."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.grid import thread_teams
from opsmith.runtime import Buffer, Context, gpu, kernel, prange


def check_probabilities(ctx: Context, input: Buffer) -> None:
    count = ctx.scratch([1], "int64")
    ctx.fill(count, 0)
    ctx.launch(_count_outside, input, out=count, blocks=-(-input.size // (thread_teams.SHARE * gpu.MAX_THREADS)))
    ctx.launch(_require_none, count, out=())


@kernel(backend="cuda", check_bounds=False)
def _count_outside(input: Any, count: Any) -> None:
    outside, real = 0, input.dtype.type
    for i in prange(len(input)):
        if input[i] < real(0) or input[i] > real(1):
            outside += 1
    if outside:
        gpu.atomic_add(count, 0, outside)


@kernel(backend="any", check_bounds=False)
def _require_none(count: Any) -> None:
    if count[0]:
        raise ValueError(f"input must hold probabilities, but {count[0]} of its elements are outside [0, 1]")
