"""One pass of a reduction on a GPU: [outer, length, inner] becomes [outer, pieces, inner]."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.kernels.grid import thread_teams
from opsmith.runtime import Buffer, Context, kernel
from opsmith.runtime.compiler.narrow_indices import index_arithmetic

_FAINT = np.float32(1e-30)  # a smaller sum of squares may have lost terms to underflow


def reduce_pass(
    ctx: Context, how: str, term: str, x: Buffer, y: Buffer | None, center: Buffer | None, divisor: int, out: Buffer
) -> None:
    shape = thread_teams.arrange(*x.shape)
    blocks = shape.blocks * out.shape[1]
    if how == "sum" and x.dtype.kind == "float":
        ctx.launch(_sums, term.removeprefix("wide "), x, y, center, divisor, shape.size, out=out, blocks=blocks)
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


def _term(term: str, x: Any, y: Any, high: Any, low: Any) -> Any:
    if term == "x":
        return x
    if term == "x y":
        return x * y
    deviation = (x - high) - low
    if term == "(x - c) y":
        return deviation * y
    if term == "(x - c)^2":
        return deviation * deviation
    return math.exp(deviation)


def thread_sum(term: str, x: Any, y: Any, center: Any, places: range) -> Any:
    """In a kernel: the terms at these flat indices, summed to a float64.

    They are added in x's own type, and again in float64 only if that type's range fails them.
    """
    real = x.dtype.type
    high, running = real(center), (real(0), real(0))
    low = real(center - high) if math.isfinite(high) else real(0)
    for at in places:
        running = thread_teams.compensated_add(
            running, _term(term, x.flat[at], None if y is None else y.flat[at], high, low)
        )
    total = np.float64(running[0]) + np.float64(running[1])
    if not math.isfinite(total) or (term == "(x - c)^2" and running[0] < _FAINT):
        total = np.float64(0)
        for at in places:
            total += _term(term, np.float64(x.flat[at]), None if y is None else y.flat[at], center, 0.0)
    return total


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _sums(term: str, x: Any, y: Any, center: Any, divisor: int, size: int, out: Any) -> None:
    team = thread_teams.join(size, x.shape[2])
    for task in thread_teams.tasks(team, out.size):
        piece = piece_of(task, x.shape, out.shape[1])
        c = np.float64(0 if center is None else center[piece[0], 0, piece[1]])
        total = thread_teams.all_reduce("sum", team, thread_sum(term, x, y, c, _places(team, piece, x.shape)))
        if thread_teams.leads(team) and task < out.size:
            out.flat[task] = total if divisor == 1 else total / divisor
