"""Plans attention as matrix products on one chunk of the queries after another.

It serves a GPU, where the products go to cuBLAS. On the CPU it takes what neither `tiled` nor `decoding` does,
such as very large heads, and the gradient of a mask or for very few queries.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from opsmith.kernels.attention.problem import Gradients, Problem
from opsmith.kernels.gemm import gemm
from opsmith.kernels.meta import Integers
from opsmith.kernels.normalization.masked_softmax import hide, masked_softmax
from opsmith.kernels.normalization.softmax import softmax_grad
from opsmith.kernels.random.counter_hash import BLOCK, keyed_hash, random_word, stream_of
from opsmith.kernels.random.dropout import apply_dropout
from opsmith.kernels.reduction.sums import sum_to
from opsmith.runtime import Buffer, Context, elementwise, kernel, prange

_CHUNK_SCORES = {"cpu": 1 << 21, "cuda": 1 << 25}
_FEWEST_ROWS = 64  # fewer make poor products
_CAUSAL_CHUNKS = 8  # with this many, an eighth more than the lower triangle is computed
_FEWEST_CAUSAL_SCORES = 1 << 21  # a smaller chunk does not repay its launches


def forward(ctx: Context, p: Problem, out: Buffer) -> None:
    for chunk in _chunks(ctx, p):
        result = chunk.scratch(p.value.shape[3])
        gemm(ctx, chunk.stacked(chunk.dropped(chunk.weights)), chunk.values, chunk.stacked(result))
        ctx.copy(result, out[:, :, chunk.rows])


def backward(ctx: Context, p: Problem, out_grad: Buffer, grads: Gradients) -> None:
    for grad in grads[1:]:
        if grad is not None:
            ctx.fill(grad, 0)
    for chunk in _chunks(ctx, p):
        result_grad = chunk.stacked(ctx.contiguous(out_grad[:, :, chunk.rows]))
        if grads.value is not None:
            weights = chunk.stacked(chunk.dropped(chunk.weights)).swapaxes(2, 3)
            gemm(ctx, weights, result_grad, grads.value[:, :, chunk.columns], accumulate=True)
        if grads.query is None and grads.key is None and grads.mask is None:
            continue
        weight_grad, score_grad = (chunk.scratch(chunk.columns.stop) for _ in range(2))
        gemm(ctx, result_grad, chunk.values.swapaxes(2, 3), chunk.stacked(weight_grad))
        softmax_grad(ctx, chunk.weights, chunk.dropped(weight_grad), -1, score_grad)
        if grads.query is not None:
            unscaled = chunk.scratch(p.query.shape[3])
            gemm(ctx, chunk.stacked(score_grad), chunk.keys, chunk.stacked(unscaled))
            ctx.map(_scaled, unscaled, p.scale, out=grads.query[:, :, chunk.rows])
        if grads.key is not None:
            by_key = chunk.stacked(score_grad).swapaxes(2, 3)
            gemm(ctx, by_key, chunk.queries, grads.key[:, :, chunk.columns], accumulate=True)
        if grads.mask is not None:
            own = chunk.part_of(grads.mask)
            total = ctx.scratch(own.shape, score_grad.dtype)
            sum_to(ctx, score_grad, total)
            ctx.map(_added, own, total, out=own)


def _chunks(ctx: Context, p: Problem) -> Iterator[_Chunk]:
    batch, heads, queries, keys = p.scores_shape
    if ctx.backend == "cuda":  # cuBLAS takes one batch axis, so each chunk would copy them
        p = p._replace(key=ctx.contiguous(p.key), value=ctx.contiguous(p.value))
    per_query = batch * heads * keys
    rows = _CHUNK_SCORES[ctx.backend] // per_query
    if p.is_causal:
        rows = min(rows, max(queries // _CAUSAL_CHUNKS, _FEWEST_CAUSAL_SCORES // per_query))
    rows = max(rows // _FEWEST_ROWS, 1) * _FEWEST_ROWS
    # The last chunk sees the most keys, so the others fit in the memory that it leaves.
    for top in reversed(range(0, queries, rows)):
        yield _Chunk(ctx, p, top, min(top + rows, queries))


class _Chunk:
    """Plans the weights of a run of queries, over the keys that a causal mask leaves them."""

    def __init__(self, ctx: Context, p: Problem, top: int, bottom: int) -> None:
        self.ctx, self.problem = ctx, p
        seen = min(bottom, p.key.shape[2]) if p.is_causal else p.key.shape[2]
        self.rows, self.columns = slice(top, bottom), slice(0, seen)
        self.keys, self.values = p.key[:, :, self.columns], p.value[:, :, self.columns]
        scaled, self.weights = self.scratch(p.query.shape[3]), self.scratch(seen)
        ctx.map(_scaled, p.query[:, :, self.rows], p.scale, out=scaled)
        self.queries = self.stacked(scaled)
        gemm(ctx, self.queries, self.keys.swapaxes(2, 3), self.stacked(self.weights))
        if p.mask is not None:
            apply = hide if p.mask.dtype.kind == "bool" else _added
            ctx.map(apply, self.weights, self.part_of(p.mask), out=self.weights)
        if p.is_causal and 0 < top < seen:
            diagonal = self.weights[..., top:]
            ctx.map(hide, diagonal, _lower_triangle(ctx, *diagonal.shape[2:]), out=diagonal)
        masked_softmax(ctx, self.weights, None, p.is_causal and top == 0, self.weights)
        self.kept = ctx.scratch(self.weights.shape, "bool") if p.dropout_p else None
        if self.kept is not None:
            flags = self.kept.reshape(math.prod(p.query.shape[:2]), bottom - top, seen)
            ctx.launch(_draw_flags, p.ticket(ctx), p.threshold, top, *p.scores_shape[2:], out=flags)

    def scratch(self, columns: int) -> Buffer:
        query = self.problem.query
        return self.ctx.scratch((*query.shape[:2], self.rows.stop - self.rows.start, columns), query.dtype)

    def stacked(self, x: Buffer) -> Buffer:
        """With the rows of the heads that share their keys in one matrix."""
        return x.reshape(*self.keys.shape[:2], self.problem.group * x.shape[2], x.shape[3])

    def part_of(self, mask: Buffer) -> Buffer:
        mask = mask[(None,) * (4 - mask.ndim)]
        return mask[:, :, self.rows if mask.shape[2] > 1 else slice(None), self.columns]

    def dropped(self, x: Buffer) -> Buffer:
        if self.kept is None:
            return x
        result = self.scratch(x.shape[3])
        self.ctx.map(apply_dropout, self.kept, x, self.problem.dropout_p, False, "upscale_in_train", out=result)
        return result


def _lower_triangle(ctx: Context, rows: int, columns: int) -> Buffer:
    """Each row is a window on one run of flags, so that the plan holds no matrix."""
    flags = ctx.constant(np.arange(rows + columns) < rows)
    return flags.as_strided((rows, columns), (-1, 1), rows - 1)


@elementwise
def _scaled(x: float, scale: float) -> float:
    return x * scale


@elementwise
def _added(x: float, y: float) -> float:
    return x + y


@kernel(backend="any", dtypes="bool", check_bounds=False, check_races=False)
def _draw_flags(ticket: Integers, threshold: int, top: int, queries: int, keys: int, flags: Integers) -> None:
    """The chunk's part of the mask that the op `dropout` would draw for all the weights."""
    _, rows, columns = flags.shape
    for at in prange(flags.size):
        matrix, row, column = at // (rows * columns), at // columns % rows, at % columns
        index = (matrix * queries + top + row) * keys + column
        bits = keyed_hash(random_word(stream_of(ticket), index // BLOCK), np.uint32(index % BLOCK))
        flags[matrix, row, column] = bits >> np.uint32(1) >= np.uint32(threshold)
