"""Softmax along any axis on a GPU. A team goes over its line three times, of which the last two hit the cache."""

from __future__ import annotations

import math
from typing import Any

from opsmith.kernels.grid import thread_teams
from opsmith.runtime import Buffer, Context, kernel
from opsmith.runtime.compiler.narrow_indices import index_arithmetic


def forward(ctx: Context, form: str, x: Buffer, out: Buffer) -> None:
    shape = thread_teams.arrange(*x.shape)
    ctx.launch(_lines, form, x, shape.size, out=out, blocks=shape.blocks)


def _peak(team: thread_teams.Team, x: Any, places: range) -> Any:
    peak = x.dtype.type(-math.inf)
    for at in places:
        peak = thread_teams.combine("peak", peak, x.flat[at])
    return thread_teams.all_reduce("peak", team, peak)


def _total(team: thread_teams.Team, x: Any, places: range, peak: Any) -> Any:
    running = x.dtype.type(0), x.dtype.type(0)
    for at in places:
        running = thread_teams.compensated_add(running, math.exp(x.flat[at] - peak))
    return thread_teams.total_of(team, running)


def peak_and_total(team: thread_teams.Team, x: Any, places: range) -> tuple[Any, Any]:
    """In a kernel: a line's largest element, and the sum of the exponentials relative to it."""
    peak = _peak(team, x, places)
    return peak, _total(team, x, places, peak)


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _lines(form: str, x: Any, size: int, out: Any) -> None:
    team = thread_teams.join(size, x.shape[2])
    for line in thread_teams.tasks(team, x.shape[0] * x.shape[2]):
        places = thread_teams.flat_indices(team, line, x.shape)
        peak, total = peak_and_total(team, x, places)
        factor = x.dtype.type(1) / total if form == "plain" else math.log(total)
        for at in places:
            out.flat[at] = math.exp(x.flat[at] - peak) * factor if form == "plain" else (x.flat[at] - peak) - factor


def backward(ctx: Context, form: str, out: Buffer, out_grad: Buffer, x_grad: Buffer) -> None:
    shape = thread_teams.arrange(*out.shape)
    ctx.launch(_lines_grad, form, out, out_grad, shape.size, out=x_grad, blocks=shape.blocks)


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _lines_grad(form: str, out: Any, out_grad: Any, size: int, x_grad: Any) -> None:
    team, real = thread_teams.join(size, out.shape[2]), out.dtype.type
    for line in thread_teams.tasks(team, out.shape[0] * out.shape[2]):
        places, running = thread_teams.flat_indices(team, line, out.shape), (real(0), real(0))
        for at in places:
            running = thread_teams.compensated_add(
                running, out.flat[at] * out_grad.flat[at] if form == "plain" else out_grad.flat[at]
            )
        total = thread_teams.total_of(team, running)
        for at in places:
            y, grad = out.flat[at], out_grad.flat[at]
            x_grad.flat[at] = y * (grad - total) if form == "plain" else grad - math.exp(y) * total


def attend(ctx: Context, x: Buffer, queries: int, is_causal: bool, out: Buffer) -> None:
    """The softmax of rows that may see only some keys, or none. `x` may be `out`."""
    shape = thread_teams.arrange(*x.shape)
    ctx.launch(_attend, x, queries, is_causal, shape.size, out=out, blocks=shape.blocks)


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _attend(x: Any, queries: int, is_causal: bool, size: int, out: Any) -> None:
    team, (rows, keys), real = thread_teams.join(size, 1), x.shape, x.dtype.type
    for row in thread_teams.tasks(team, rows):
        begin = min(row, rows - 1) * keys
        end = begin + keys if row < rows else begin
        horizon = min(end, begin + row % queries + 1) if is_causal else end
        peak = _peak(team, x, thread_teams.share(team, begin, horizon))
        peak = real(0) if peak == real(-math.inf) else peak
        total = _total(team, x, thread_teams.share(team, begin, horizon), peak)
        factor = real(0) if total == real(0) else real(1) / total
        for at in thread_teams.share(team, begin, end):
            out.flat[at] = (math.exp(x.flat[at] - peak) if at < horizon else real(0)) * factor
