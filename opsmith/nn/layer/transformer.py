"""Multi-head attention and the transformer's encoder (Vaswani et al., 2017)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from opsmith import _C_ops
from opsmith.kernels.attention.rules import HEADS_FIRST
from opsmith.nn import functional as F
from opsmith.nn.argument_types import TensorOrTuple
from opsmith.nn.functional.transformer import attend
from opsmith.nn.layer import norm
from opsmith.nn.layer.common import Dropout, Linear
from opsmith.nn.layer.container import LayerList
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import ParamAttrLike
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor

__all__ = ["MultiHeadAttention", "TransformerEncoder", "TransformerEncoderLayer"]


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
        q = self._heads(self.q_proj, query)
        if isinstance(cache, self.StaticCache):
            k, v = cache
        else:
            k, v = self.compute_kv(query if key is None else key, query if value is None else value)
            if isinstance(cache, self.Cache):
                k, v = _C_ops.concat([cache.k, k], 2), _C_ops.concat([cache.v, v], 2)
                cache = self.Cache(k, v)
            elif cache is not None:
                raise TypeError(f"MultiHeadAttention: cache must come from gen_cache, got {type(cache).__name__}")
        options = attn_mask, False, None, self.dropout, self.training, bool(self.need_weights)
        q, k, v = (_C_ops.transpose(x, HEADS_FIRST) for x in (q, k, v))
        heads, *weights = attend("MultiHeadAttention", q, k, v, *options)
        out = self.out_proj(_C_ops.flatten(heads, 2, 3))
        extras = weights if cache is None else [*weights, cache]
        return (out, *extras) if extras else out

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


class TransformerEncoderLayer(Layer):
    """Self-attention and then a two-layer network, each added to its input, with a layer norm after or before.

    `activation` names a function of `nn.functional`. An attr may be a pair: for the attention, and for the network.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: ParamAttrLike | Sequence[ParamAttrLike | None] | None = None,
        bias_attr: ParamAttrLike | Sequence[ParamAttrLike | None] | None = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        config = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        if activation not in F.__all__:
            raise ValueError(f"TransformerEncoderLayer: activation must be a name such as 'relu', got {activation!r}")
        self._config, self.normalize_before, self.activation = config, normalize_before, getattr(F, activation)
        weights, biases = _pair("weight_attr", weight_attr), _pair("bias_attr", bias_attr)
        attn_dropout = dropout if attn_dropout is None else attn_dropout
        self.self_attn = MultiHeadAttention(d_model, nhead, attn_dropout, weight_attr=weights[0], bias_attr=biases[0])
        self.linear1 = Linear(d_model, dim_feedforward, weights[1], biases[1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[1], biases[1])
        self.norm1, self.norm2 = norm.LayerNorm(d_model, layer_norm_eps), norm.LayerNorm(d_model, layer_norm_eps)
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: AnyCache | None = None) -> TensorOrTuple:
        before = self.normalize_before
        attended = self.self_attn(self.norm1(src) if before else src, None, None, src_mask, cache)
        if cache is not None:
            attended, cache = attended
        x = src + self.dropout1(attended)
        x = x if before else self.norm1(x)
        hidden = self.dropout(self.activation(self.linear1(self.norm2(x) if before else x)))
        x = x + self.dropout2(self.linear2(hidden))
        x = x if before else self.norm2(x)
        return x if cache is None else (x, cache)

    def gen_cache(self, src: Tensor) -> AnyCache:
        """An empty cache, for feeding a sequence in pieces."""
        return self.self_attn.gen_cache(src)


class TransformerEncoder(Layer):
    """`encoder_layer`, more layers built with its arguments up to `num_layers`, and then `norm` if it is given."""

    def __init__(self, encoder_layer: TransformerEncoderLayer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__()
        if num_layers < 1:
            raise ValueError(f"TransformerEncoder: num_layers must be at least 1, got {num_layers}")
        others = [type(encoder_layer)(**encoder_layer._config) for _ in range(num_layers - 1)]
        self.layers = LayerList([encoder_layer, *others])
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self, src: Tensor, src_mask: Tensor | None = None, cache: Sequence[AnyCache] | None = None
    ) -> TensorOrTuple:
        if cache is not None and len(cache) != len(self.layers):
            raise ValueError(f"TransformerEncoder: expected {len(self.layers)} caches, got {len(cache)}")
        caches = []
        for index, layer in enumerate(self.layers):
            if cache is None:
                src = layer(src, src_mask)
            else:
                src, grown = layer(src, src_mask, cache[index])
                caches.append(grown)
        src = src if self.norm is None else self.norm(src)
        return src if cache is None else (src, caches)

    def gen_cache(self, src: Tensor) -> list[AnyCache]:
        """An empty cache for each layer."""
        return [layer.gen_cache(src) for layer in self.layers]


def _pair(name: str, attr: Any) -> Sequence[ParamAttrLike | None]:
    if not isinstance(attr, (list, tuple)):
        return attr, attr
    if len(attr) != 2:
        raise ValueError(f"TransformerEncoderLayer: {name} must be one attr or two, got {len(attr)}")
    return attr
