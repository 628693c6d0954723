"""Attention (Vaswani et al., 2017)."""

from __future__ import annotations

from opsmith import _C_ops
from opsmith.generated import definitions
from opsmith.nn.functional.common import dropout
from opsmith.runtime.core.meta import broadcast_shapes, shapes_agree, sizes_agree
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.precision import in_float32

__all__ = ["scaled_dot_product_attention"]

HEADS_FIRST = [0, 2, 1, 3]  # also the way back


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: str | None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """`softmax(scale * query @ key^T) @ value`, on tensors of [batch, length, heads, size] or without the batch.

    `attn_mask` broadcasts to [batch, heads, queries, keys]. Bools say which keys a query may see, and floats are
    added to the scores. `is_causal` also hides from query i the keys after i. A query that sees no key gives zeros.
    With `enable_gqa`, keys and values may have fewer heads, each of which serves a run of the query's.
    """
    caller = "scaled_dot_product_attention"
    if backend is not None:
        raise NotImplementedError(f"{caller}: backend={backend!r} is not supported")
    if not all(isinstance(x, TensorBase) for x in (query, key, value)):
        raise TypeError(f"{caller}: query, key and value must be Tensors")
    q, k, v = query.shape, key.shape, value.shape
    if not (
        len(q) in (3, 4)
        and shapes_agree((*q[:-3], q[-1]), (*k[:-3], *k[-1:]))
        and len(q) == len(k)
        and shapes_agree(tuple(k[:-1]), tuple(v[:-1]))
        and (sizes_agree(q[-2], k[-2]) or (enable_gqa and k[-2] > 0 and q[-2] % k[-2] == 0))
    ):
        raise ValueError(f"{caller}: query {q}, key {k} and value {v} do not fit [batch, length, heads, size]")
    if len(q) == 3:
        query, key, value = (_C_ops.unsqueeze(x, [0]) for x in (query, key, value))
    if not sizes_agree(q[-2], k[-2]):
        key, value = (_C_ops.flatten(_C_ops.stack([x] * (q[-2] // k[-2]), 3), 2, 3) for x in (key, value))
    query, key, value = (_C_ops.transpose(x, HEADS_FIRST) for x in (query, key, value))
    (out,) = attend(caller, query, key, value, attn_mask, is_causal, scale, dropout_p, training)
    out = _C_ops.transpose(out, HEADS_FIRST)
    return named(_C_ops.squeeze(out, [0]) if len(q) == 3 else out, name)


def attend(
    caller: str,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
    dropout_p: float,
    training: bool,
    need_weights: bool = False,
) -> tuple[Tensor, ...]:
    """The result, and with `need_weights` the weights, from tensors of [batch, heads, length, size]."""

    def run(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        weights = _weights(caller, query, key, mask, is_causal, scale, dropout_p, training)
        out = _C_ops.matmul(weights, value)
        return (out, weights) if need_weights else (out,)

    return in_float32(definitions.matmul, run, query, key, value)


def _weights(
    caller: str,
    query: Tensor,
    key: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
    dropout_p: float,
    training: bool,
) -> Tensor:
    """[batch, heads, queries, keys], from tensors of [batch, heads, length, size]."""
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"{caller}: the chance of dropout must be from 0 to 1, got {dropout_p}")
    if scale is None:
        if query.shape[-1] < 0:
            raise ValueError(f"{caller}: the size of a head is not known yet, so give scale")
        scale = max(query.shape[-1], 1) ** -0.5
    scores = _C_ops.matmul(query * scale, key, False, True)
    if mask is not None:
        _check_mask(caller, mask, tuple(scores.shape))
        if mask.dtype.kind == "float":
            scores = scores + (mask if mask.dtype is scores.dtype else mask.astype(scores.dtype))
            mask = None
        elif mask.dtype.kind == "int":
            mask = mask.astype("bool")
    weights = _C_ops.masked_softmax(scores, mask, is_causal)
    return dropout(weights, dropout_p) if training and dropout_p else weights


def _check_mask(caller: str, mask: Tensor, shape: tuple[int, ...]) -> None:
    if not isinstance(mask, TensorBase):
        raise TypeError(f"{caller}: the mask must be a Tensor, got {type(mask).__name__}")
    try:
        fits = shapes_agree(broadcast_shapes(shape, tuple(mask.shape)), shape)
    except ValueError:
        fits = False
    if not fits:
        raise ValueError(f"{caller}: the mask {mask.shape} must broadcast to [batch, heads, queries, keys], {[*shape]}")
