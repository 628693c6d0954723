"""One pass of a reduction on a GPU: [outer, length, inner] becomes [outer, pieces, inner]."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.kernels.grid import thread_teams
from opsmith.runtime import Buffer, Context, kernel
from opsmith.runtime.compiler.narrow_indices import index_arithmetic

_FAINT = np.float32(1e-30)  # a smaller sum of squares may have lost terms to underflow


def reduce_pass(ctx: Context, how: str, x: Buffer, divisor: int, out: Buffer) -> None:
    shape = thread_teams.arrange(*x.shape)
    blocks = shape.blocks * out.shape[1]
    if how == "sum" and x.dtype.kind == "float":
        ctx.launch(_sums, x, divisor, shape.size, out=out, blocks=blocks)
    else:
        start = ctx.constant([how == "prod"], "float64" if x.dtype.kind == "float" else "int64")
        ctx.launch(_folds, how, x, start if how in ("sum", "prod") else None, shape.size, out=out, blocks=blocks)


def piece_of(task: int, shape: tuple[int, int, int], pieces: int) -> tuple[int, int, int, int]:
    """In a kernel: the plane, column, beginning and end of one of [outer, pieces, inner]. Past the last it is empty."""
    outer, length, inner = shape
    row = task // inner
    plane = row // pieces
    if plane >= outer:
        return 0, 0, 0, 0
    piece = row - plane * pieces
    share, rest = length // pieces, length % pieces  # `length * piece` could overflow 32 bits
    begin, end = share * piece + rest * piece // pieces, share * (piece + 1) + rest * (piece + 1) // pieces
    return plane, task - row * inner, begin, end


def _places(team: thread_teams.Team, piece: tuple[int, int, int, int], shape: tuple[int, int, int]) -> range:
    """The flat indices of this thread's share of a piece."""
    (plane, column, begin, end), (_, length, inner) = piece, shape
    first = plane * length * inner + column
    return range(first + (begin + team[2]) * inner, first + end * inner, team[0] * inner)


@kernel(backend="cuda", check_bounds=False)
def _folds(how: str, x: Any, start: Any, size: int, out: Any) -> None:
    """Without a `start`, which also sets the type of the totals, any element of the line will do."""
    team = thread_teams.join(size, x.shape[2])
    for task in thread_teams.tasks(team, out.size):
        piece = piece_of(task, x.shape, out.shape[1])
        total = x[piece[0], piece[2], piece[1]] if start is None else start[0]
        for at in _places(team, piece, x.shape):
            total = thread_teams.combine(how, total, x.flat[at])
        total = thread_teams.all_reduce(how, team, total)
        if thread_teams.leads(team) and task < out.size:
            out.flat[task] = total


def thread_sum(x: Any, places: range, squares: bool) -> Any:
    """In a kernel: the elements at these flat indices, or their squares, summed to a float64.

    They are added in x's own type, and again in float64 only if that type's range fails them.
    """
    real = x.dtype.type
    running = (real(0), real(0))
    for at in places:
        value = x.flat[at]
        running = thread_teams.compensated_add(running, value * value if squares else value)
    total = np.float64(running[0]) + np.float64(running[1])
    if not math.isfinite(total) or (squares and running[0] < _FAINT):
        total = np.float64(0)
        for at in places:
            wide = np.float64(x.flat[at])
            total += wide * wide if squares else wide
    return total


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _sums(x: Any, divisor: int, size: int, out: Any) -> None:
    team = thread_teams.join(size, x.shape[2])
    for task in thread_teams.tasks(team, out.size):
        piece = piece_of(task, x.shape, out.shape[1])
        total = thread_teams.all_reduce("sum", team, thread_sum(x, _places(team, piece, x.shape), False))
        if thread_teams.leads(team) and task < out.size:
            out.flat[task] = total if divisor == 1 else total / divisor
