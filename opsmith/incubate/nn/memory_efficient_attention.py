"""Attention under the name of Rabe and Staats (2021)."""

from __future__ import annotations

from opsmith import _C_ops
from opsmith.runtime.tensor import Tensor


def memory_efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None = None,
    p: float = 0.0,
    scale: float | None = None,
    training: bool = True,
) -> Tensor:
    """Attention on [batch, length, heads, size], with `attn_bias` added to the scores and dropout of chance p."""
    options = False, p, -1.0 if scale is None else scale, not training, False
    return _C_ops.memory_efficient_attention(query, key, value, attn_bias, None, None, None, None, -1, -1, *options)[0]
