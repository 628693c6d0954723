"""Multi-head attention (Vaswani et al., 2017)."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from opsmith import _C_ops
from opsmith.kernels.attention.rules import HEADS_FIRST
from opsmith.nn.argument_types import TensorOrTuple
from opsmith.nn.functional.transformer import attend
from opsmith.nn.layer.common import Linear
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import ParamAttrLike
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor


class MultiHeadAttention(Layer):
    """Attention in `num_heads` heads between projections of query, key and value, each [batch, length, features].

    `kdim` and `vdim` are the features of key and value, where they are not `embed_dim`.
    """

    class Cache(NamedTuple):
        """The projected keys and values of earlier calls, [batch, heads, length, size]. Each call adds to them."""

        k: Tensor
        v: Tensor

    class StaticCache(NamedTuple):
        """Projected keys and values that take the place of those of each call."""

        k: Tensor
        v: Tensor

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
    ) -> None:
        super().__init__()
        if embed_dim < 1 or num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"MultiHeadAttention: embed_dim {embed_dim} does not split into {num_heads} heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)
        self.k_proj = Linear(self.kdim, embed_dim, weight_attr, bias_attr)
        self.v_proj = Linear(self.vdim, embed_dim, weight_attr, bias_attr)
        self.out_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Cache | StaticCache | None = None,
    ) -> TensorOrTuple:
        """The result; then the weights, with `need_weights`; then the cache, if one was given.

        `key` and `value` default to `query`. `attn_mask` is as in `scaled_dot_product_attention`.
        """
        key, value = query if key is None else key, query if value is None else value
        q, k, v, *caches = self._prepare_qkv(query, key, value, cache)
        options = attn_mask, False, None, self.dropout, self.training, bool(self.need_weights)
        q, k, v = (_C_ops.transpose(x, HEADS_FIRST) for x in (q, k, v))
        heads, *weights = attend("MultiHeadAttention", q, k, v, *options)
        out = self.out_proj(_C_ops.flatten(heads, 2, 3))
        extras = [*weights, *caches]
        return (out, *extras) if extras else out

    def _prepare_qkv(self, query: Tensor, key: Tensor, value: Tensor, cache: AnyCache | None = None) -> TensorOrTuple:
        """The projections as [batch, heads, length, size], and then the cache, if one was given."""
        q = self._heads(self.q_proj, query)
        if isinstance(cache, self.StaticCache):
            return q, *cache, cache
        k, v = self.compute_kv(key, value)
        if cache is None:
            return q, k, v
        if not isinstance(cache, self.Cache):
            raise TypeError(f"MultiHeadAttention: cache must come from gen_cache, got {type(cache).__name__}")
        k, v = _C_ops.concat([cache.k, k], 2), _C_ops.concat([cache.v, v], 2)
        return q, k, v, self.Cache(k, v)

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The projections of key and value, as [batch, heads, length, size]."""
        return self._heads(self.k_proj, key), self._heads(self.v_proj, value)

    def gen_cache(
        self, key: Tensor, value: Tensor | None = None, type: type[Cache | StaticCache] = Cache
    ) -> Cache | StaticCache:
        """A StaticCache of the projections of key and value, or a Cache.

        A Cache holds `key` and `value` as they are, or without `value` starts empty, for a batch like `key`.
        """
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if type is not self.Cache:
            raise TypeError(f"gen_cache: type must be MultiHeadAttention.Cache or .StaticCache, got {type!r}")
        if value is None:
            batch = _C_ops.sum(key.detach(), list(range(1, key.ndim)))  # carries the size, even if it is not known yet
            empty = _C_ops.full([self.num_heads, 0, self.head_dim], 0.0, key.dtype, place_of(key))
            key = value = _C_ops.unsqueeze(batch, [1, 2, 3]) * empty
        return self.Cache(key, value)

    def _heads(self, projection: Layer, x: Tensor) -> Tensor:
        if getattr(x, "ndim", 3) != 3:
            raise ValueError(f"MultiHeadAttention: expected [batch, length, features], got shape {x.shape}")
        return _C_ops.transpose(_C_ops.reshape(projection(x), [0, 0, self.num_heads, self.head_dim]), HEADS_FIRST)


AnyCache: TypeAlias = MultiHeadAttention.Cache | MultiHeadAttention.StaticCache
