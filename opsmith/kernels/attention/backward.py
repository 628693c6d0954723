"""The backward kernel, which computes each tile of weights again from the statistics of its queries (Dao, 2023)."""

from __future__ import annotations

from opsmith.kernels.attention.tiles import (
    PER_QUERY,
    SCORE_GRADS,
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
    whole_vectors,
    window,
)
from opsmith.kernels.gemm.routines import at
from opsmith.kernels.meta import Floats, Integers
from opsmith.kernels.random.counter_hash import stream_of
from opsmith.kernels.simd.routines import move
from opsmith.kernels.simd.vectors import LANES, exp_nonpositive, fold, load, neutral, store, typed_like
from opsmith.runtime import kernel, prange


@kernel(check_bounds=False, check_races=False)
def attend_grad(
    tile: str,
    query: Operand,
    key: Operand,
    value: Operand,
    mask: Operand | None,
    ticket: Integers | None,
    numbers: tuple[int, ...],
    scale: float,
    upscale: float,
    results: Floats,
    statistics: Floats,
    out_grad: Operand,
    parts: tuple[int, int],
    wanted: tuple[int, int, int],
    query_grad: Operand,
    key_grad: Operand,
    value_grad: Operand,
    *,
    workspace: Bytes,
) -> None:
    """A task is one head of keys, or one of `parts` of its queries and of its keys.

    Queries are shared out only if just their gradient is wanted, and keys only if it is not. So each sum has one
    writer, who adds its tiles in order.
    """
    sizes, real = Sizes(*numbers), results.dtype.type
    space = typed_like(workspace, neutral("peak", results))
    query_parts, key_parts = parts
    wants_query, wants_key, wants_value = wanted
    size, width, pitch, value_pitch = sizes.key_size, sizes.value_size, sizes.key_pitch, sizes.value_pitch
    key_heads, blocks = sizes.heads // sizes.group, (sizes.queries + SIDE - 1) // SIDE

    query_columns_at = STAGED
    grad_columns_at = query_columns_at + size * SIDE
    grads_at = grad_columns_at + width * SIDE
    queries_at = grads_at + SIDE * value_pitch
    query_sums_at = queries_at + SIDE * pitch
    keys_at = query_sums_at + SIDE * pitch
    values_at = keys_at + sizes.span * pitch
    key_sums_at = values_at + sizes.span * value_pitch
    value_sums_at = key_sums_at + sizes.span * pitch
    grad_columns, grads = window(space, sizes, grad_columns_at, SIDE), window(space, sizes, grads_at, value_pitch)
    queries, query_sums = window(space, sizes, queries_at, pitch), window(space, sizes, query_sums_at, pitch)
    keys, key_sums = window(space, sizes, keys_at, pitch), window(space, sizes, key_sums_at, pitch)
    values, value_sums = window(space, sizes, values_at, value_pitch), window(space, sizes, value_sums_at, value_pitch)
    weights, score_grads = window(space, sizes, SCORES, SIDE), window(space, sizes, SCORE_GRADS, SIDE)

    for task in prange(sizes.batch * key_heads * query_parts * key_parts):
        rest, key_part = task // key_parts, task % key_parts
        rest, query_part = rest // query_parts, rest % query_parts
        item, key_head = rest // key_heads, rest % key_heads
        for front in range(key_part * sizes.span, sizes.keys, key_parts * sizes.span):
            staged = min(sizes.span, sizes.keys - front)
            move(tile, keys, at(head_of(key, item, key_head), front, 0), staged, size)
            move(tile, values, at(head_of(value, item, key_head), front, 0), staged, width)
            fill(space, key_sums_at, staged * pitch, 0)
            fill(space, value_sums_at, staged * value_pitch, 0)

            for turn in range(query_part, sizes.group * blocks, query_parts):
                head, top = key_head * sizes.group + turn // blocks, turn % blocks * SIDE
                count, matrix = min(SIDE, sizes.queries - top), item * sizes.heads + head
                seen, peaks = keys_seen(sizes, top + count), 2 * matrix * sizes.queries + top
                if seen <= front:
                    continue
                move(tile, queries, at(head_of(query, item, head), top, 0), count, size)
                move(tile, grads, at(head_of(out_grad, item, head), top, 0), count, width)
                stage_columns(tile, space, sizes, query_columns_at, queries, count, size)
                stage_columns(tile, space, sizes, grad_columns_at, grads, count, width)
                rescale(space, query_columns_at, size * SIDE, scale)
                _mean_weight_grads(space, sizes, grads_at, results, (matrix * sizes.queries + top) * width, count)
                own_query_grad = at(head_of(query_grad, item, head), top, 0)
                if wants_query and front > 0:
                    move(tile, query_sums, own_query_grad, count, size)
                else:
                    fill(space, query_sums_at, count * pitch, 0)

                for left in range(front, min(front + staged, seen), SIDE):
                    row, rows = left - front, min(SIDE, seen - left)
                    block = Block(item, head, top, count, left, rows)
                    if not score(tile, space, workspace, sizes, block, at(keys, row, 0), query_columns_at, mask):
                        continue
                    shape = rows, whole_vectors(count), width
                    product(tile, sizes, score_grads, False, at(values, row, 0), grad_columns, shape)
                    if ticket is not None:
                        draw_flags(workspace, sizes, block, stream_of(ticket))
                        keep_flagged(space, workspace, SCORE_GRADS, rows, real(upscale), real(0))
                    _softmax_and_grad(space, block, statistics, peaks, peaks + sizes.queries, scale)
                    if ticket is not None:
                        keep_flagged(space, workspace, SCORES, rows, real(upscale), real(0))
                    if wants_value:
                        product(tile, sizes, at(value_sums, row, 0), True, weights, grads, (rows, width, count))
                    if wants_key:
                        product(tile, sizes, at(key_sums, row, 0), True, score_grads, queries, (rows, size, count))
                    if wants_query:
                        by_query = transposed(score_grads)
                        product(tile, sizes, query_sums, True, by_query, at(keys, row, 0), (count, size, rows))
                if wants_query:
                    move(tile, own_query_grad, query_sums, count, size)

            if wants_key:
                move(tile, at(head_of(key_grad, item, key_head), front, 0), key_sums, staged, size)
            if wants_value:
                move(tile, at(head_of(value_grad, item, key_head), front, 0), value_sums, staged, width)


def _mean_weight_grads(space: Floats, sizes: Sizes, grads: int, results: Floats, first: int, count: int) -> None:
    """PER_QUERY gets the weighted mean of each query's weight gradients, which is its result times its gradient."""
    width = sizes.value_size
    for row in range(count):
        total = load(space, 0, 0, 0)
        for i in range(0, width, LANES):
            grad = load(space, grads + row * sizes.value_pitch + i, width - i, 0)
            total = total + grad * load(results, first + row * width + i, width - i, 0)
        space[PER_QUERY + row] = fold("sum", total)


def _softmax_and_grad(space: Floats, block: Block, statistics: Floats, peaks: int, factors: int, scale: float) -> None:
    """Turn SCORES into weights, and SCORE_GRADS from the gradient of those into that of the unscaled scores."""
    for lane in range(0, block.queries, LANES):
        count = block.queries - lane
        peak, factor = load(statistics, peaks + lane, count, 0), load(statistics, factors + lane, count, 0)
        mean = load(space, PER_QUERY + lane, count, 0)
        for i in range(lane, block.keys * SIDE, SIDE):
            weights = exp_nonpositive(load(space, SCORES + i, LANES, 0) - peak) * factor
            store(space, SCORES + i, LANES, weights)
            store(space, SCORE_GRADS + i, LANES, weights * ((load(space, SCORE_GRADS + i, LANES, 0) - mean) * scale))
