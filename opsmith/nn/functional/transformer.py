"""Attention (Vaswani et al., 2017)."""

from __future__ import annotations

from opsmith import _C_ops
from opsmith.generated import definitions
from opsmith.kernels.attention.rules import HEADS_FIRST, attention_weights
from opsmith.runtime.core.meta import broadcast_shapes, shapes_agree, sizes_agree
from opsmith.runtime.core.mode import casting
from opsmith.runtime.dtypes import DType, bool_, int64, wider
from opsmith.runtime.eager.methods import named
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.ops import autocast
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.precision import in_float32, result_dtype

__all__ = ["scaled_dot_product_attention"]

_SEEDS = 1 << 62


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
    The weights are never all in memory, unless the gradient is itself differentiated.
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
    (out,) = attend(caller, query, key, value, attn_mask, is_causal, scale, dropout_p, training)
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
    """The result, and with `need_weights` the weights, from tensors of [batch, length, heads, size]."""
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"{caller}: the chance of dropout must be from 0 to 1, got {dropout_p}")
    chance = float(dropout_p) if training else 0.0
    if scale is None:
        if query.shape[-1] < 0:
            raise ValueError(f"{caller}: the size of a head is not known yet, so give scale")
        scale = max(query.shape[-1], 1) ** -0.5
    batch = query.shape[0] if key.shape[0] == 1 else key.shape[0]
    if mask is not None:
        _check_mask(caller, mask, (batch, query.shape[2], query.shape[1], key.shape[1]))

    is_one_op = not need_weights and all(sizes_agree(x.shape[0], batch) for x in (query, key, value))  # no broadcast

    def run(query: Tensor, key: Tensor, value: Tensor, scale: float | Tensor) -> tuple[Tensor, ...]:
        if isinstance(scale, TensorBase):  # it may need a gradient
            query, scale = query * scale, 1.0
        dtype = wider(wider(query.dtype, key.dtype), value.dtype)
        query, key, value = (_as(x, dtype) for x in (query, key, value))
        fitted = None if mask is None else _as(mask, dtype.compute if mask.dtype.kind == "float" else bool_)
        seed = _C_ops.randint(0, _SEEDS, [1], int64, place_of(query)) if chance else None
        if is_one_op:
            return (_C_ops.attention(query, key, value, fitted, seed, scale, is_causal, chance),)
        query, key, value = (_C_ops.transpose(x, HEADS_FIRST) for x in (query, key, value))
        weights = attention_weights(_C_ops, query, key, fitted, scale, is_causal)
        weights = weights if seed is None else _C_ops.dropout(weights, seed, chance)
        out = _C_ops.transpose(_C_ops.matmul(weights, value), HEADS_FIRST)
        return (out, weights) if need_weights else (out,)

    is_half = query.dtype.is_half and query.dtype is key.dtype is value.dtype and not isinstance(scale, TensorBase)
    if is_one_op and is_half and result_dtype(definitions.matmul, [query]) is query.dtype:
        with casting(autocast.OFF):  # the op itself computes in float32
            return run(query, key, value, scale)
    return in_float32(definitions.matmul, run, query, key, value, scale)


def _as(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype is dtype else _C_ops.cast(x, dtype)


def _check_mask(caller: str, mask: Tensor, shape: tuple[int, ...]) -> None:
    if not isinstance(mask, TensorBase):
        raise TypeError(f"{caller}: the mask must be a Tensor, got {type(mask).__name__}")
    try:
        fits = shapes_agree(broadcast_shapes(shape, tuple(mask.shape)), shape)
    except ValueError:
        fits = False
    if not fits:
        raise ValueError(f"{caller}: the mask {mask.shape} must broadcast to [batch, heads, queries, keys], {[*shape]}")
