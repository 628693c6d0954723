"""The forward kernel, which keeps a running softmax while the keys go by (Dao, 2023)."""

from __future__ import annotations

from opsmith.kernels.attention.tiles import (
    PER_QUERY,
    SCORES,
    SIDE,
    STAGED,
    Block,
    Bytes,
    Operand,
    Sizes,
    draw_flags,
    fill,
    head_of,
    keep_flagged,
    keys_seen,
    product,
    rescale,
    score,
    stage_columns,
    transposed,
    window,
)
from opsmith.kernels.gemm.routines import at
from opsmith.kernels.meta import Floats, Integers
from opsmith.kernels.random.counter_hash import stream_of
from opsmith.kernels.simd.routines import move
from opsmith.kernels.simd.vectors import LANES, combine, exp_nonpositive, load, neutral, store, typed_like
from opsmith.runtime import kernel, prange


@kernel(check_bounds=False, check_races=False)
def attend(
    tile: str,
    query: Operand,
    key: Operand,
    value: Operand,
    mask: Operand | None,
    ticket: Integers | None,
    numbers: tuple[int, ...],
    scale: float,
    upscale: float,
    lowest: float,
    parts: int,
    out: Operand,
    results: Floats,
    statistics: Floats,
    *,
    workspace: Bytes,
) -> None:
    """A task is every `parts`th block of the queries of one head, which shares a causal mask's work evenly.

    `results` gets `out` with the heads first, and `statistics` each query's peak score and the reciprocal of its total.
    """
    sizes, real = Sizes(*numbers), results.dtype.type
    space, width = typed_like(workspace, neutral("peak", results)), sizes.value_size
    queries_at = STAGED
    keys_at = queries_at + sizes.key_size * SIDE
    values_at = keys_at + sizes.span * sizes.key_pitch
    keys, values = window(space, sizes, keys_at, sizes.key_pitch), window(space, sizes, values_at, sizes.value_pitch)
    weights = transposed(window(space, sizes, SCORES, SIDE))

    for task in prange(sizes.batch * sizes.heads * parts):
        matrix, start = task // parts, task % parts * SIDE
        item, head = matrix // sizes.heads, matrix % sizes.heads
        peaks, totals = 2 * matrix * sizes.queries, (2 * matrix + 1) * sizes.queries
        last = start + (sizes.queries - 1 - start) // (parts * SIDE) * (parts * SIDE)
        needed = keys_seen(sizes, min(last + SIDE, sizes.queries))
        for front in range(0, needed, sizes.span):
            back = min(front + sizes.span, needed)
            move(tile, keys, at(head_of(key, item, head // sizes.group), front, 0), back - front, sizes.key_size)
            move(tile, values, at(head_of(value, item, head // sizes.group), front, 0), back - front, width)
            for top in range(start, sizes.queries, parts * SIDE):
                count = min(SIDE, sizes.queries - top)
                seen, sums_at = keys_seen(sizes, top + count), (matrix * sizes.queries + top) * width
                if seen <= front:
                    continue
                if front == 0:
                    fill(statistics, peaks + top, count, lowest)  # not -inf, whose difference from itself is NaN
                    fill(statistics, totals + top, count, 0)
                    fill(results, sums_at, count * width, 0)
                rows, sums = at(head_of(query, item, head), top, 0), window(results, sizes, sums_at, width)
                stage_columns(tile, space, sizes, queries_at, rows, count, sizes.key_size)
                rescale(space, queries_at, sizes.key_size * SIDE, scale)

                for left in range(front, min(back, seen), SIDE):
                    block = Block(item, head, top, count, left, min(SIDE, seen - left))
                    if not score(tile, space, workspace, sizes, block, at(keys, left - front, 0), queries_at, mask):
                        continue
                    _update_softmax(space, block, statistics, peaks + top, totals + top)
                    for row in range(count if left else 0):
                        if space[PER_QUERY + row] != 1:
                            rescale(results, sums_at + row * width, width, space[PER_QUERY + row])
                    if ticket is not None:
                        draw_flags(workspace, sizes, block, stream_of(ticket))
                        keep_flagged(space, workspace, SCORES, block.keys, real(upscale), real(0))
                    product(tile, sizes, sums, True, weights, at(values, left - front, 0), (count, width, block.keys))

                if seen <= back:
                    for row in range(count):
                        total = statistics[totals + top + row]
                        statistics[totals + top + row] = factor = real(0) if total == 0 else real(1) / total
                        rescale(results, sums_at + row * width, width, factor)
                    move(tile, at(head_of(out, item, head), top, 0), sums, count, width)


def _update_softmax(space: Floats, block: Block, statistics: Floats, peaks: int, totals: int) -> None:
    """Turn SCORES into weights relative to the new peaks. PER_QUERY gets the factor by which earlier ones shrink."""
    for lane in range(0, block.queries, LANES):
        count, first, end = block.queries - lane, SCORES + lane, SCORES + block.keys * SIDE
        before = load(statistics, peaks + lane, count, 0)
        peak, total = before, load(space, 0, 0, 0)
        for i in range(first, end, SIDE):
            peak = combine("peak", peak, load(space, i, LANES, 0))
        for i in range(first, end, SIDE):
            weights = exp_nonpositive(load(space, i, LANES, 0) - peak)
            total = total + weights
            store(space, i, LANES, weights)
        shrinkage = exp_nonpositive(before - peak)
        store(space, PER_QUERY + lane, LANES, shrinkage)
        store(statistics, peaks + lane, count, peak)
        store(statistics, totals + lane, count, load(statistics, totals + lane, count, 0) * shrinkage + total)
