# mypy: no-warn-return-any
"""Lengths, and the distances between rows. A distance of zero has a gradient of zero."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.meta import Array, Floats, Ops, check_shape
from opsmith.runtime import (
    FLOATS,
    Buffer,
    Context,
    Meta,
    arraywise,
    composite,
    infer_meta,
    kernel,
    lowering,
    normalize_axis,
    prange,
    shapes_agree,
)
from opsmith.runtime.tensor import Tensor

_MOST_DIRECT = 25  # rows for which cdist does not use a matrix product by default


@arraywise(dtypes=FLOATS)
def norm(x: Array, axis: int, epsilon: float) -> tuple[Array, Array]:
    length = np.sqrt(np.square(x).sum(normalize_axis(axis, x.ndim) if x.ndim else None, keepdims=True) + epsilon)
    return x / length, length


@arraywise(dtypes=FLOATS)
def cdist(x: Array, y: Array, p: float, compute_mode: str) -> Array:
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise ValueError("x and y must be matrices, or batches of them, with equally long rows")
    if p == 2 and compute_mode == "use_mm_for_euclid_dist":
        return _by_product(x, y, x.dtype)
    may_multiply = p == 2 and compute_mode != "donot_use_mm_for_euclid_dist" and x.dtype != np.float64
    if may_multiply and max(x.shape[-2], y.shape[-2]) > _MOST_DIRECT:
        return _by_product(x.astype(np.float64), y.astype(np.float64), x.dtype)
    return np.linalg.norm(x[..., None, :] - y[..., None, :, :], p, axis=-1)


def _by_product(x: Array, y: Array, dtype: np.dtype[np.generic]) -> Array:
    """For rows that lie close together, the terms cancel and half of the digits are lost."""
    squares = ((x * x).sum(-1)[..., None] + (y * y).sum(-1)[..., None, :] - 2 * (x @ y.mT)).astype(dtype)
    return np.where(squares <= 0, 0, np.sqrt(squares))


@arraywise(dtypes=FLOATS)
def pdist(x: Array, p: float) -> Array:
    check_shape("x", x, "rows", "features")
    return cdist(x, x, p, "donot_use_mm_for_euclid_dist")[np.triu_indices(x.shape[0], 1)]


@infer_meta
def EuclideanPdistInferMeta(x: Meta) -> Meta:
    if x.ndim != 2:
        raise ValueError("x must be a matrix")
    return Meta([-1 if x.shape[0] < 0 else math.comb(x.shape[0], 2)], x.dtype)


@infer_meta
def EuclideanPdistGradInferMeta(x: Meta, out: Meta, out_grad: Meta) -> Meta:
    expected = EuclideanPdistInferMeta(x)
    if not all(shapes_agree(given.shape, expected.shape) and given.dtype is x.dtype for given in (out, out_grad)):
        raise ValueError(f"out and out_grad must be {expected}")
    return x


def _first_pair(row: int, count: int) -> int:
    """Where the pairs of a row with the later ones begin."""
    return row * (2 * count - row - 1) // 2


@kernel(backend="any", check_races=False)
def _pair_distances(features: Floats, out: Floats) -> None:
    """Vectors run along the later rows. Long and short runs alternate, so that threads get equal work."""
    count = features.shape[1]
    for turn in prange(count):
        row = turn // 2 if turn % 2 else count - 1 - turn // 2
        sums = out[_first_pair(row, count) : _first_pair(row + 1, count)]
        for j in range(len(sums)):
            sums[j] = 0
        for k in range(features.shape[0]):
            own, later = features[k, row], features[k, row + 1 :]
            for j in range(len(sums)):
                sums[j] += (own - later[j]) * (own - later[j])
        for j in range(len(sums)):
            sums[j] = math.sqrt(sums[j])


@lowering
def euclidean_pdist(ctx: Context, x: Buffer, out: Buffer) -> None:
    ctx.launch(_pair_distances, x.swapaxes(0, 1), out=out, work=out.size * x.shape[1])


@kernel(backend="any")
def _pair_weights(out: Floats, out_grad: Floats, weights: Floats) -> None:
    """The gradient over the distance, for each row with each later one, and zero elsewhere."""
    count = len(weights)
    for row in prange(count):
        first, later = _first_pair(row, count), weights[row, row + 1 :]
        distances, grads = out[first:], out_grad[first:]
        for j in range(row + 1):
            weights[row, j] = 0
        for j in range(len(later)):
            later[j] = 0 if distances[j] == 0 else grads[j] / distances[j]


@arraywise
def _weighted_differences(x: Array, weights: Array) -> Array:
    """For each row, the weighted sum of its differences from all others. Centring keeps the products small."""
    centred = x - x.mean(0)
    return (weights.sum(0) + weights.sum(1))[:, None] * centred - weights @ centred - weights.T @ centred


@lowering
def euclidean_pdist_grad(ctx: Context, x: Buffer, out: Buffer, out_grad: Buffer, x_grad: Buffer) -> None:
    weights = ctx.scratch((x.shape[0], x.shape[0]), x.dtype.compute)
    ctx.launch(_pair_weights, out, out_grad, out=weights)
    ctx.call(_weighted_differences, x, weights, out=x_grad)


@composite("euclidean_pdist_grad")
def euclidean_pdist_grad_rule(ops: Ops, x: Tensor, out: Tensor, out_grad: Tensor) -> Tensor:
    rows = ops.full_like(ops.sum(x, 1), True, "bool")
    pairs = ops.nonzero(ops.triu(ops.logical_and(rows[:, None], rows), 1))
    first, second = pairs[:, 0], pairs[:, 1]
    steps = (x[first] - x[second]) * (out_grad / ops.where(out == 0, ops.full_like(out, math.inf), out))[:, None]
    return ops.index_add(ops.index_add(ops.full_like(x, 0), first, steps, 0), second, -steps, 0)
