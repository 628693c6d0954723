"""Flash attention's interface, on tensors of [batch, length, heads, size]. It computes as
`scaled_dot_product_attention` does, but `causal` aligns the last query with the last key.

Most functions return the result and the weights after dropout, or None for those without `return_softmax`.
`fixed_seed_offset` holds two integers, and fixes the dropout.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TypeAlias

from opsmith import _C_ops
from opsmith.nn.argument_types import TensorOrTuple
from opsmith.nn.functional.transformer import scaled_dot_product_attention as scaled_dot_product_attention
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor

__all__ = ["flash_attn_qkvpacked", "flash_attn_varlen_qkvpacked", "flashmask_attention", "sdp_kernel"]

Attended: TypeAlias = tuple[Tensor, Tensor | None]


@contextlib.contextmanager
def sdp_kernel(
    enable_math: bool = False, enable_flash: bool = True, enable_mem_efficient: bool = True
) -> Iterator[None]:
    """It picks among ways to compute the same attention. Here there is one, so it changes nothing."""
    if not (enable_math or enable_flash or enable_mem_efficient):
        raise ValueError("sdp_kernel: at least one kernel must be enabled")
    yield


def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
) -> Attended:
    """Keys and values may have fewer heads, each of which serves a run of the query's."""
    options = dropout, causal, return_softmax, not training, rng_name, softmax_scale or 0.0, False
    out, softmax, _, _ = _C_ops.flash_attn(query, key, value, fixed_seed_offset, None, *options)
    return named(out, name), softmax


def flash_attn_qkvpacked(
    qkv: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> Attended:
    """qkv is [batch, length, parts, key heads, size]. Its last two parts are the keys and the values."""
    options = dropout, causal, return_softmax, not training, rng_name, False
    out, softmax, _, _ = _C_ops.flash_attn_qkvpacked(qkv, fixed_seed_offset, None, *options)
    return named(out, name), softmax


def flash_attn_unpadded(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> Attended:
    """Sequences lie end to end in [tokens, heads, size]. Each `cu_seqlens` holds their starts, and the last's end."""
    tensors = query, key, value, cu_seqlens_q, cu_seqlens_k, fixed_seed_offset, None
    options = scale, dropout, causal, return_softmax, not training, rng_name
    out, softmax = _C_ops.flash_attn_unpadded(*tensors, int(max_seqlen_q), int(max_seqlen_k), *options)
    return named(out, name), softmax


def flash_attn_varlen_qkvpacked(
    qkv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    varlen_padded: bool = True,
    training: bool = True,
    name: str | None = None,
) -> Attended:
    """`flash_attn_unpadded` of packed tokens. With `varlen_padded`, each sequence has `max_seqlen_q` to itself."""
    inputs = qkv, cu_seqlens_q, cu_seqlens_k, fixed_seed_offset, None, int(max_seqlen_q), int(max_seqlen_k)
    options = scale, dropout, causal, return_softmax, not training, rng_name, varlen_padded
    arguments = *inputs, *options
    out, softmax = _C_ops.flash_attn_varlen_qkvpacked(*arguments)
    return named(out, name), softmax


def flashmask_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    startend_row_indices: Tensor | None = None,
    *,
    dropout: float = 0.0,
    causal: bool = False,
    window_size: int | tuple[int, int] | None = None,
    return_softmax_lse: bool = False,
    return_seed_offset: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
    block_mask: None = None,
) -> TensorOrTuple:
    """Attention where each key is hidden from ranges of queries. It returns the result, or a list of all that is asked.

    `startend_row_indices` is [batch, heads, keys, bounds]. With `causal` the bounds are (start) or (start, end).
    Otherwise they are (start, end of a second range from 0) or (start, end, start, end). In its place, `window_size`
    says how many keys a query sees before and after its own position.
    """
    if block_mask is not None:
        raise NotImplementedError("flashmask_attention: block_mask is not supported")
    if window_size is not None:
        if startend_row_indices is not None:
            raise ValueError("flashmask_attention: give startend_row_indices or window_size, not both")
        before, after = (window_size, window_size) if isinstance(window_size, int) else window_size
        keys = _C_ops.cumsum(_C_ops.full_like(key[:1, :, :1, :1], 1, "int64"), 1).transpose([0, 2, 1, 3]) - 1
        startend_row_indices = _C_ops.concat([keys + before + 1] if causal else [keys + before + 1, keys - after], 3)
    options = dropout, causal, False, not training, rng_name, softmax_scale or 0.0, return_softmax_lse
    if startend_row_indices is None:
        out, _, lse, seed_offset = _C_ops.flash_attn(query, key, value, fixed_seed_offset, None, *options)
    else:
        bounds = startend_row_indices
        out, _, lse, seed_offset = _C_ops.flashmask_attention(query, key, value, bounds, fixed_seed_offset, *options)
    others = [lse] * return_softmax_lse + [seed_offset] * return_seed_offset
    return [named(out, name), *others] if others else named(out, name)


def calc_reduced_attention_scores(query: Tensor, key: Tensor, softmax_lse: Tensor) -> Tensor:
    """The weight that each key gets from all queries together, as [batch, heads, 1, keys]. It has no gradient."""
    return _C_ops.calc_reduced_attn_scores(query, key, softmax_lse)
