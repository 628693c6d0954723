"""Attention. From 8 queries on the CPU goes by tiles, and below that by chunks."""

import numpy as np

from tests.conformance.kit import N, T, case, given, record


def attention(query, key, value, mask, scale, is_causal, dropout_p):
    key, value = (np.repeat(x, query.shape[2] // x.shape[2], 2) for x in (key, value))
    scores = np.einsum("bqhd,bkhd->bhqk", query, key) * scale
    seen = np.tri(*scores.shape[2:], dtype=bool) | (not is_causal)
    if mask is not None:
        scores, seen = (scores, seen & mask) if mask.dtype == bool else (scores + mask, seen)
    shares = np.exp(scores) * seen
    total = shares.sum(-1, keepdims=True)
    return np.einsum("bhqk,bkhd->bqhd", shares / np.where(total == 0, 1, total), value) * (dropout_p < 1)


record(
    "attention",
    attention,
    case(T(1, N, 2, 3), T(1, N, 2, 3), T(1, N, 2, 2), None, None, 0.5, True),
    case(T(2, 9, 4, 2), T(2, N, 2, 2), T(2, N, 2, 3), T(4, 1, N), None, 0.7),
    case(T(1, 9, 1, 2), T(1, 4, 1, 2), T(1, 4, 1, 2), np.arange(36).reshape(9, 4) % 7 > 3, None, 1.0, True),
    case(T(2, 3, 2, 2), T(2, 4, 1, 2), T(2, 4, 1, 2), np.array([[True], [False], [True]]), None, -1.0),
    case(T(1, 2, 1, 2), T(1, 3, 1, 2), T(1, 3, 1, 2), None, given([7], "int64"), 1.0, False, 1.0),
    sizes=(0, 1, 17, 130),
)
