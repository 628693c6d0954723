# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""Sums over the scores of attention, which the fuser makes a block at a time."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array, check_shape
from opsmith.runtime import FLOATS, arraywise


def _scores(query: Array, key: Array, scale: float) -> Array:
    check_shape("query", query, "batch", "length", "heads", "size")
    check_shape("key", key, query.shape[0], "length", "heads", query.shape[3])
    if key.shape[2] == 0 or query.shape[2] % key.shape[2]:
        raise ValueError("the heads of key must divide those of query")
    key = np.repeat(key, query.shape[2] // key.shape[2], 2)
    return (query * scale).transpose(0, 2, 1, 3) @ key.transpose(0, 2, 3, 1)


@arraywise(dtypes=FLOATS)
def attention_logsumexp(query: Array, key: Array, mask: Array | None, scale: float, is_causal: bool) -> Array:
    scores = _scores(query, key, scale)
    if scores.shape[3] == 0:
        return np.full(scores.shape[:3], -np.inf, scores.dtype)
    if mask is not None:
        mask = np.broadcast_to(mask, scores.shape)
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if is_causal:
        scores = np.where(np.arange(scores.shape[2])[:, None] >= np.arange(scores.shape[3]), scores, -np.inf)
    peak = scores.max(3, keepdims=True)
    peak = np.where(peak == -np.inf, 0, peak)
    return np.log(np.exp(scores - peak).sum(3)) + peak[..., 0]


@arraywise(dtypes=FLOATS)
def calc_reduced_attn_scores(q: Array, k: Array, softmax_lse: Array) -> Array:
    check_shape("q", q, "batch", "length", "heads", "size")
    check_shape("softmax_lse", softmax_lse, q.shape[0], q.shape[2], q.shape[1])
    scores = _scores(q, k, max(q.shape[3], 1) ** -0.5)
    return np.exp(scores - softmax_lse[..., None]).sum(2, keepdims=True).astype(np.float32)
