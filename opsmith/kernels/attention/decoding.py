"""Attention for a few queries on the CPU, as when a model writes a token at a time.

The keys then grow at every call, so this is one launch, which is quick to plan. It reads them where they lie.
"""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np

from opsmith.kernels.attention.problem import Problem
from opsmith.kernels.attention.tiles import BOOL_MASK, FLOAT_MASK, NO_MASK, Bytes, Operand, Real, fill, rescale
from opsmith.kernels.meta import Floats
from opsmith.kernels.simd.vectors import LANES, combine, exp_nonpositive, fold, load, neutral, store, typed_like
from opsmith.runtime import Buffer, Context, kernel, prange
from opsmith.runtime.dtypes import int8
from opsmith.runtime.plans.buffer import Pointer
from opsmith.runtime.plans.plan import WORKSPACE_BYTES

_Heads: TypeAlias = "tuple[Floats, int, int, int]"  # a pointer, and the strides of items, heads and rows
_MOST_READERS = 4  # of each key; with more, matrix products gain from reading it once
_RUN = 256  # keys whose values are added up before they join the total, which keeps the rounding error down


def can_plan(ctx: Context, p: Problem) -> bool:
    queries, (keys, size) = p.query.shape[2], p.key.shape[2:]
    is_dense = all(x.strides[3] == 1 for x in (p.query, p.key, p.value))
    fits = (keys + size) * p.query.dtype.itemsize <= WORKSPACE_BYTES
    return ctx.backend == "cpu" and queries * p.group <= _MOST_READERS and not p.dropout_p and is_dense and fits


def forward(ctx: Context, p: Problem, out: Buffer, results: Buffer, statistics: Buffer) -> None:
    """`out` is contiguous, and [batch, queries, heads, size]."""
    kind = NO_MASK if p.mask is None else BOOL_MASK if p.mask.dtype.kind == "bool" else FLOAT_MASK
    mask = p.query if p.mask is None else p.mask.broadcast_to(p.scores_shape)
    # The mask goes in as flags and as floats, so that one compiled kernel serves every kind.
    flags, added = (Buffer(mask.slot, (), dtype, (), mask.offset).pointer() for dtype in (int8, p.query.dtype))
    head_sizes = p.key.shape[3], p.value.shape[3]
    sizes = *p.scores_shape, *head_sizes, p.group, int(p.is_causal), kind
    inputs = *map(_operand, (p.query, p.key, p.value)), (flags, *mask.strides), added, sizes, p.scale
    outputs = out.reshape(out.size), results.reshape(results.size), statistics.reshape(statistics.size)
    lowest, work = float(np.finfo(out.dtype.numpy).min), math.prod(p.scores_shape) * (sum(head_sizes) + LANES)
    ctx.launch(_attend, *inputs, lowest, out=outputs, work=work)


def _operand(x: Buffer) -> tuple[Pointer | int, ...]:
    return x.pointer(), *x.strides[:3]


@kernel(check_bounds=False, check_races=False)
def _attend(
    query: _Heads,
    key: _Heads,
    value: _Heads,
    mask: Operand,
    added: Floats,
    sizes: tuple[int, ...],
    scale: float,
    lowest: float,
    out: Floats,
    results: Floats,
    statistics: Floats,
    *,
    workspace: Bytes,
) -> None:
    """A task is one query of one head. Strides count elements, and the outputs are those of the tiled kernel."""
    batch, heads, queries, keys, size, width, group, is_causal, mask_kind = sizes
    real, space = out.dtype.type, typed_like(workspace, neutral("peak", out))
    for task in prange(batch * heads * queries):
        matrix, row = task // queries, task % queries
        item, head = matrix // heads, matrix % heads
        seen = min(keys, row + 1) if is_causal else keys
        # The workspace holds the scores, and then the scaled query.
        query_at = item * query[1] + head * query[2] + row * query[3]
        for i in range(0, size, LANES):
            store(space, keys + i, size - i, load(query[0], query_at + i, size - i, 0) * scale)
        key_at, mask_at = item * key[1] + head // group * key[2], item * mask[1] + head * mask[2] + row * mask[3]
        for column in range(seen):
            score = _dot(space, keys, key[0], key_at + column * key[3], size)
            if mask_kind == FLOAT_MASK:
                score += added[mask_at + column * mask[4]]
            elif mask_kind == BOOL_MASK and not mask[0][mask_at + column * mask[4]]:
                score = real(-math.inf)
            space[column] = score
        peak, total = _exponentiate(space, seen, lowest)
        factor = real(0) if total == 0 else real(1 / total)
        statistics[2 * matrix * queries + row], statistics[(2 * matrix + 1) * queries + row] = peak, factor

        value_at, sums_at = item * value[1] + head // group * value[2], task * width
        fill(results, sums_at, width, 0)
        for first in range(0, seen, _RUN):
            _add_values(space, first, min(first + _RUN, seen), value[0], value_at, value[3], results, sums_at, width)
        rescale(results, sums_at, width, factor)
        out_at = ((item * queries + row) * heads + head) * width
        for i in range(0, width, LANES):
            store(out, out_at + i, width - i, load(results, sums_at + i, width - i, 0))


def _dot(a: Floats, a_at: int, b: Floats, b_at: int, size: int) -> Real:
    products = load(a, a_at, 0, 0)
    for i in range(0, size, LANES):
        products = products + load(a, a_at + i, size - i, 0) * load(b, b_at + i, size - i, 0)
    total: Real = fold("sum", products)
    return total


def _exponentiate(scores: Floats, count: int, lowest: float) -> tuple[float, float]:
    """Turn scores into weights relative to their peak, and return that and their total."""
    peaks = load(scores, 0, 0, lowest)  # not -inf, whose difference from itself is NaN
    for i in range(0, count, LANES):
        peaks = combine("peak", peaks, load(scores, i, count - i, lowest))
    peak, totals = fold("max", peaks), neutral("sum", scores)
    for i in range(0, count, LANES):
        weights = exp_nonpositive(load(scores, i, count - i, -math.inf) - peak)
        totals = combine("sum", totals, weights)
        store(scores, i, count - i, weights)
    return peak, fold("sum", totals)


def _add_values(
    weights: Floats, first: int, stop: int, values: Floats, at: int, step: int, sums: Floats, sums_at: int, width: int
) -> None:
    """Two vectors of a row at a time, so that one addition does not wait for the last."""
    for i in range(0, width, 2 * LANES):
        count, rest = width - i, max(width - i - LANES, 0)
        left = right = load(weights, 0, 0, 0)
        for row in range(first, stop):
            left = left + load(values, at + row * step + i, count, 0) * weights[row]
            right = right + load(values, at + row * step + i + LANES, rest, 0) * weights[row]
        store(sums, sums_at + i, count, load(sums, sums_at + i, count, 0) + left)
        store(sums, sums_at + i + LANES, rest, load(sums, sums_at + i + LANES, rest, 0) + right)
