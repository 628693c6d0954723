"""Random choices among whole numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.kernels.creation.ranges_and_diagonals import require_count
from opsmith.kernels.meta import CreateInferMeta
from opsmith.kernels.random import sampling_cuda
from opsmith.kernels.random.counter_hash import below, stream_of, unit_interval
from opsmith.kernels.random.distributions import draw
from opsmith.kernels.random.weight_tree import checked_weight, draw_leaf
from opsmith.runtime import INTEGERS, NUMBERS, Buffer, Context, DType, Meta, infer_meta, kernel, lowering, prange


def _require_room(low: int, high: int, dtype: DType) -> None:
    if dtype.kind == "int" and not np.iinfo(dtype.numpy).min <= low <= high - 1 <= np.iinfo(dtype.numpy).max:
        raise ValueError(f"the numbers in [{low}, {high}) do not all fit in {dtype}")


@infer_meta
def RandintInferMeta(low: int, high: int, shape: tuple[int, ...], dtype: DType | None) -> Meta:
    if low >= high:
        raise ValueError(f"low must be less than high, got {low} and {high}")
    result = CreateInferMeta(shape, dtype)
    _require_room(low, high, result.dtype)
    return result if dtype else Meta(shape, "int64")


@lowering(dtypes=NUMBERS)
def randint(ctx: Context, low: int, high: int, out: Buffer) -> None:
    ctx.launch(_randint, draw(ctx, 0, out.size), low, high, out=out.reshape(out.size), work=16 * out.size)


@kernel(backend="any", dtypes=NUMBERS, check_bounds=False, check_races=False)
def _randint(ticket: Any, low: int, high: int, out: Any) -> None:
    stream, span = stream_of(ticket), np.uint64(np.int64(high)) - np.uint64(np.int64(low))
    for i in prange(len(out)):
        out[i] = low + below(span, stream, i)


@infer_meta
def RandpermInferMeta(n: int, dtype: DType | None) -> Meta:
    require_count("n", n)
    result = Meta([n], dtype or "int64")
    _require_room(0, max(n, 1), result.dtype)
    return result


@lowering(dtypes=NUMBERS)
def randperm(ctx: Context, out: Buffer) -> None:
    ticket = draw(ctx, 0, out.size)
    if ctx.backend == "cuda":
        return sampling_cuda.randperm(ctx, ticket, out)
    ctx.launch(_shuffled, ticket, out=out)


@kernel(dtypes=NUMBERS, check_bounds=False)
def _shuffled(ticket: Any, out: Any) -> None:
    stream = stream_of(ticket)
    for i in range(len(out)):  # Fisher and Yates, filling as it goes
        j = below(np.uint64(i + 1), stream, i)
        out[i] = out[j]
        out[j] = i


@lowering
def bernoulli(ctx: Context, x: Buffer, out: Buffer) -> None:
    ctx.launch(_bernoulli, draw(ctx, 0, x.size), ctx.reshape(x, [x.size]), out=out.reshape(x.size), work=8 * x.size)


@kernel(backend="any", check_bounds=False, check_races=False)
def _bernoulli(ticket: Any, x: Any, out: Any) -> None:
    stream = stream_of(ticket)
    for i in prange(len(x)):
        if not 0 <= x[i] <= 1:
            raise ValueError(f"a probability must be in [0, 1], got {x[i]}")
        out[i] = unit_interval(stream, i) < x[i]


@infer_meta
def MultinomialInferMeta(x: Meta, num_samples: int, replacement: bool) -> Meta:
    if x.ndim not in (1, 2) or x.shape[-1] == 0:
        raise ValueError("x must be a vector of weights, or a matrix with a row of them for each distribution")
    require_count("num_samples", num_samples)
    if not replacement and 0 <= x.shape[-1] < num_samples:
        raise ValueError(f"cannot draw {num_samples} of {x.shape[-1]} categories without replacement")
    return Meta([*x.shape[:-1], num_samples], "int64")


@lowering
def multinomial(ctx: Context, x: Buffer, replacement: bool, out: Buffer) -> None:
    rows, width = math.prod(x.shape[:-1]), x.shape[-1]
    ticket, picks = draw(ctx, 0, out.size), out.reshape(rows, out.shape[-1])
    if ctx.backend == "cuda":
        return sampling_cuda.multinomial(ctx, ticket, ctx.reshape(x, (rows, width)), replacement, picks)
    trees = ctx.scratch([rows, 2 * width], "float64")
    ctx.copy(x, trees[:, width:])
    ctx.launch(_multinomial, ticket, replacement, trees, out=(trees, picks))


@kernel(dtypes=INTEGERS, check_bounds=False, check_races=False)
def _multinomial(ticket: Any, replacement: bool, trees: Any, sums: Any, out: Any) -> None:
    stream = stream_of(ticket)
    for row in prange(len(out)):
        tree, width = sums[row], trees.shape[1] // 2
        for leaf in range(width, 2 * width):
            checked_weight(tree[leaf])
        for node in range(width - 1, 0, -1):
            tree[node] = tree[2 * node] + tree[2 * node + 1]
        for sample in range(out.shape[1]):
            fraction = unit_interval(stream, row * out.shape[1] + sample)
            out[row, sample] = draw_leaf(tree, fraction, replacement, row, sample)
