"""Attention in other ops, with all its weights in memory: for gradients of higher order, and callers who want them."""

from __future__ import annotations

from types import ModuleType

from opsmith.runtime import composite
from opsmith.runtime.tensor import Tensor

HEADS_FIRST = [0, 2, 1, 3]  # also the way back


def attention_weights(
    ops: ModuleType, query: Tensor, key: Tensor, mask: Tensor | None, scale: float, is_causal: bool
) -> Tensor:
    """[batch, heads, queries, keys], from tensors of [batch, heads, length, size]."""
    scores = ops.matmul(query * scale, key, False, True)
    if mask is not None and mask.dtype.kind == "float":
        scores, mask = scores + mask, None
    weights: Tensor = ops.masked_softmax(scores, mask, is_causal)
    return weights


@composite("attention_grad")
def attention_grad_rule(
    ops: ModuleType,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    seed: Tensor | None,
    out_grad: Tensor,
    scale: float,
    is_causal: bool,
    dropout_p: float,
    mask_grad: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    if query.dtype.is_half:
        query, key, value, out_grad = (ops.cast(x, "float32") for x in (query, key, value, out_grad))
    given_key, given_value, serving = key, value, _serving_heads(ops, query, key)

    def dropped(x: Tensor) -> Tensor:
        kept: Tensor = x if seed is None else ops.dropout(x, seed, dropout_p)
        return kept

    def summed_to(like: Tensor, x: Tensor) -> Tensor:
        x = ops.transpose(x, HEADS_FIRST)
        total: Tensor = x if serving is None else ops.index_select_grad(like, serving, x, 2)
        return total

    if serving is not None:
        key, value = (ops.index_select(x, serving, 2) for x in (key, value))
    query, key, value, out_grad = (ops.transpose(x, HEADS_FIRST) for x in (query, key, value, out_grad))
    weights = attention_weights(ops, query, key, mask, scale, is_causal)
    weight_grad = dropped(ops.matmul(out_grad, value, False, True))
    score_grad = weights * (weight_grad - ops.sum(weight_grad * weights, -1, None, True))
    return (
        ops.transpose(ops.matmul(score_grad, key) * scale, HEADS_FIRST),
        summed_to(given_key, ops.matmul(score_grad, query * scale, True, False)),
        summed_to(given_value, ops.matmul(dropped(weights), out_grad, True, False)),
        score_grad if mask_grad else None,
    )


def _serving_heads(ops: ModuleType, query: Tensor, key: Tensor) -> Tensor | None:
    """The head of keys for each head of queries, or None if they are known to be as many."""
    if query.shape[2] == key.shape[2] != -1:
        return None
    # Counted in tensors, since a program may not know the sizes.
    query_ones, key_ones = (ops.full_like(ops.sum(x, [0, 1, 3]), 1, "int64") for x in (query, key))
    serving: Tensor = (ops.cumsum(query_ones) - 1) * key_ones.sum() // query_ones.sum()
    return serving
