"""Edges grouped by node, and reductions over them.

Each node combines its own edges in their order. So no two threads meet, and results repeat on every device.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from opsmith.kernels.grid.strips import strip_of, strip_width
from opsmith.kernels.indexing.take_put import Selection, take
from opsmith.kernels.meta import Array
from opsmith.kernels.sorting.ops import rank
from opsmith.runtime import NUMBERS, Buffer, Context, elementwise, kernel, prange

REDUCTIONS = ("SUM", "MEAN", "MAX", "MIN")
_MEAN, _MAX = REDUCTIONS.index("MEAN"), REDUCTIONS.index("MAX")


class Adjacency(NamedTuple):
    """The edges of node `i` lead to the rows `rows[starts[i] : starts[i + 1]]`."""

    starts: Buffer
    rows: Buffer


def positions(ctx: Context, count: int) -> Buffer:
    numbers = ctx.scratch([count], "int64")
    ctx.launch(_number, out=numbers)
    return numbers


@kernel(backend="any", check_bounds=False, check_races=False)
def _number(out: Array) -> None:
    for i in prange(len(out)):
        out[i] = i


def grouped(ctx: Context, nodes: Buffer, rows: Buffer | None, count: int, is_sorted: bool = False) -> Adjacency:
    """Edge `e` belongs to `nodes[e]`, which is known to be below `count`, and leads to `rows[e]` or else to `e`."""
    if is_sorted:
        order = positions(ctx, nodes.size)
    else:
        unsorted, nodes, order = nodes, ctx.scratch(nodes.shape, "int64"), ctx.scratch(nodes.shape, "int64")
        rank(ctx, unsorted, 0, False, nodes, order)
    starts = ctx.scratch([count + 1], "int64")
    ctx.launch(_find_starts, nodes, out=starts)
    return Adjacency(starts, take(ctx, rows, Selection(order, (1, rows.size, 1), order.shape)) if rows else order)


@kernel(backend="any", check_bounds=False, check_races=False)
def _find_starts(nodes: Array, starts: Array) -> None:
    for edge in prange(len(nodes) + 1):
        first = nodes[edge - 1] + 1 if edge else 0
        stop = nodes[edge] + 1 if edge < len(nodes) else len(starts)
        for node in range(first, stop):
            starts[node] = edge


def _matrix(ctx: Context, x: Buffer) -> Buffer:
    return ctx.reshape(x, [x.shape[0], math.prod(x.shape[1:])])


def reduce_rows(ctx: Context, x: Buffer, edges: Adjacency, how: str, out: Buffer) -> None:
    """Each row of the contiguous `out` combines the rows of `x` that its node's edges lead to."""
    x, out = _matrix(ctx, x), _matrix(ctx, out)
    width, work = strip_width(ctx, out.shape[1]), out.size + edges.rows.size * out.shape[1]
    ctx.launch(_reduce_rows, x, *edges, REDUCTIONS.index(how), width, out=out, work=work)


@kernel(backend="any", dtypes=NUMBERS, check_bounds=False, check_races=False)
def _reduce_rows(x: Array, starts: Array, rows: Array, how: int, width: int, out: Array) -> None:
    for task in prange(len(out) * -(-out.shape[1] // width)):
        node, left, right = strip_of(task, out.shape[1], width)
        total, first, stop = out[node, left:right], starts[node], starts[node + 1]
        for i in range(len(total)):
            total[i] = 0
        for edge in range(first, stop):
            row = x[rows[edge], left:right]
            if how <= _MEAN or edge == first:
                for i in range(len(total)):
                    total[i] += row[i]
            else:
                for i in range(len(total)):
                    old, new = total[i], row[i]
                    total[i] = new if (new > old if how == _MAX else new < old) | (new != new) else old
        if how == _MEAN and stop > first:
            for i in range(len(total)):
                total[i] = total[i] / out.dtype.type(stop - first)


def reduce_rows_grad(
    ctx: Context, x: Buffer, out: Buffer, out_grad: Buffer, how: str, into: Adjacency, back: Adjacency, x_grad: Buffer
) -> None:
    """`into` gave `out`, and `back` has the same edges by the rows of `x`. Edges that tie share the gradient."""
    if how == "SUM":
        reduce_rows(ctx, out_grad, back, how, x_grad)
        return
    x, out, out_grad = (_matrix(ctx, item) for item in (x, out, out_grad))
    share = ctx.scratch(out.shape, out.dtype.compute)
    if how == "MEAN":
        degrees = ctx.scratch([out.shape[0], 1], share.dtype)
        ctx.launch(_count_edges, into.starts, out=degrees)
        ctx.map(_shared, out_grad, degrees, out=share)
        reduce_rows(ctx, share, back, "SUM", x_grad)
        return
    width, work = strip_width(ctx, x.shape[1]), 3 * into.rows.size * x.shape[1]
    ctx.launch(_sum_where_equal, out, x, None, *into, width, out=share, work=work)
    ctx.map(_shared, out_grad, share, out=share)
    ctx.launch(_sum_where_equal, x, out, share, *back, width, out=_matrix(ctx, x_grad), work=work)


@kernel(backend="any", check_bounds=False, check_races=False)
def _count_edges(starts: Array, degrees: Array) -> None:
    for node in prange(len(degrees)):
        degrees[node, 0] = starts[node + 1] - starts[node]


@elementwise
def _shared(value: float, count: float) -> float:
    return value / max(count, 1.0)


@kernel(backend="any", check_bounds=False, check_races=False)
def _sum_where_equal(
    own: Array, other: Array, terms: Array | None, starts: Array, rows: Array, width: int, out: Array
) -> None:
    """Sums the terms, or ones, at the far ends of a node's edges, wherever `other` there equals `own` here."""
    for task in prange(len(out) * -(-out.shape[1] // width)):
        node, left, right = strip_of(task, out.shape[1], width)
        total, here = out[node, left:right], own[node, left:right]
        for i in range(len(total)):
            total[i] = 0
        for edge in range(starts[node], starts[node + 1]):
            there = other[rows[edge], left:right]
            found = there if terms is None else terms[rows[edge], left:right]
            for i in range(len(total)):
                term = out.dtype.type(1) if terms is None else found[i]
                total[i] += term if here[i] == there[i] else out.dtype.type(0)
