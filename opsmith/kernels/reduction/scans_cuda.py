"""Running sums and products on a GPU, along the middle axis of [outer, length, inner]. Totals have 64 bits.

Lines that are too few to fill the device are cut into pieces, each of which starts from the total of those before it.
"""

from __future__ import annotations

from typing import Any

from opsmith.kernels.grid import thread_teams
from opsmith.kernels.reduction.reduce_cuda import piece_of, reduce_pass
from opsmith.runtime import Buffer, Context, elementwise, gpu, kernel

_RUN = 8  # neighbours that one thread takes between two scans of its team


def scan(ctx: Context, how: str, x: Buffer, exclusive: bool, reverse: bool, out: Buffer) -> None:
    """`how` is "sum" or "prod"."""
    if not x.size:
        return
    shape, wide = thread_teams.arrange(*x.shape), "float64" if x.dtype.kind == "float" else "int64"
    starts = None
    if shape.has_too_few_blocks:
        totals, starts = (ctx.scratch((x.shape[0], shape.pieces, x.shape[2]), wide) for _ in range(2))
        reduce_pass(ctx, how, x, 1, totals)
        scan(ctx, how, totals, True, reverse, starts)
    pieces, neutral = shape.pieces if starts else 1, ctx.constant([how == "prod"], wide)
    options = pieces, exclusive, reverse, shape.size
    ctx.launch(_scan, how, x, neutral, starts, *options, out=out, blocks=shape.blocks * pieces)


def _scan_team(how: str, team: thread_teams.Team, value: Any, neutral: Any) -> tuple[Any, Any]:
    """The values of the members before this one combined, and those of all. Every thread of the block must call it."""
    size, gap, rank, _ = team
    if size == 1:
        return neutral, value
    partial, own = gpu.shared(gpu.MAX_THREADS, value), gpu.thread_index()
    partial[own] = value
    gpu.syncthreads()
    reach = 1
    while reach < size:
        if rank >= reach:
            value = thread_teams.combine(how, partial[own - reach * gap], value)
        gpu.syncthreads()
        partial[own] = value
        gpu.syncthreads()
        reach <<= 1
    results = partial[own - gap] if rank else neutral, partial[own + (size - 1 - rank) * gap]
    gpu.syncthreads()  # before the next call overwrites it
    return results


@kernel(backend="cuda", check_bounds=False)
def _scan(
    how: str, x: Any, neutral: Any, starts: Any, pieces: int, exclusive: bool, reverse: bool, size: int, out: Any
) -> None:
    outer, length, inner = x.shape
    team, count = thread_teams.join(size, inner), outer * pieces * inner
    for task in thread_teams.tasks(team, count):
        plane, column, begin, end = piece_of(task, x.shape, pieces)
        first, step = (end - 1, -1) if reverse else (begin, 1)
        carried = neutral[0] if starts is None else starts.flat[min(task, count - 1)]
        # Every team goes as far as the longest piece, since they meet at barriers.
        for done in range(0, (length + pieces - 1) // pieces, team[0] * _RUN):
            own = done + team[2] * _RUN
            run, total = range(own, min(own + _RUN, end - begin)), neutral[0]
            for i in run:
                total = thread_teams.combine(how, total, x[plane, first + i * step, column])
            before, whole = _scan_team(how, team, total, neutral[0])
            total, carried = thread_teams.combine(how, carried, before), thread_teams.combine(how, carried, whole)
            for i in run:
                before, total = total, thread_teams.combine(how, total, x[plane, first + i * step, column])
                out[plane, first + i * step, column] = before if exclusive else total


def products_of_others(ctx: Context, rows: Buffer, out: Buffer) -> None:
    after = ctx.scratch(rows.shape, rows.dtype)
    for reverse, target in ((False, out), (True, after)):
        scan(ctx, "prod", rows[:, :, None], True, reverse, target[:, :, None])
    ctx.map(_times, out, after, out=out)


@elementwise
def _times(before: float, after: float) -> float:
    return before * after
