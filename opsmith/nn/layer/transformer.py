"""The transformer's encoder and decoder (Vaswani et al., 2017)."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from opsmith import _C_ops
from opsmith.nn import functional as F
from opsmith.nn.argument_types import TensorOrTuple
from opsmith.nn.layer import norm
from opsmith.nn.layer.attention import AnyCache, MultiHeadAttention
from opsmith.nn.layer.common import Dropout, Linear
from opsmith.nn.layer.container import LayerList
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import ParamAttr, ParamAttrLike
from opsmith.runtime.dtypes import get_default_dtype
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor

__all__ = [
    "MultiHeadAttention",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

# One attr for all parts of a layer, or one for each.
Attrs: TypeAlias = ParamAttrLike | Sequence[ParamAttrLike | None] | None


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
        weight_attr: Attrs = None,
        bias_attr: Attrs = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        config = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self._config, self.normalize_before, self.activation = config, normalize_before, _activation(self, activation)
        weights, biases = (_convert_param_attr_to_list(attr, 2) for attr in (weight_attr, bias_attr))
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
        self.layers, self.num_layers, self.norm = _repeated(self, encoder_layer, num_layers), num_layers, norm

    def forward(
        self, src: Tensor, src_mask: Tensor | None = None, cache: Sequence[AnyCache] | None = None
    ) -> TensorOrTuple:
        return _through_layers(self, src, cache, src_mask=src_mask)

    def gen_cache(self, src: Tensor) -> list[AnyCache]:
        """An empty cache for each layer."""
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoderLayer(Layer):
    """`TransformerEncoderLayer`, with attention to the encoder's `memory` between its two parts.

    An attr may be a triple: for the self-attention, for the attention to the memory, and for the network.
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
        weight_attr: Attrs = None,
        bias_attr: Attrs = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        config = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self._config, self.normalize_before, self.activation = config, normalize_before, _activation(self, activation)
        weights, biases = (_convert_param_attr_to_list(attr, 3) for attr in (weight_attr, bias_attr))
        attn_dropout = dropout if attn_dropout is None else attn_dropout
        self.self_attn = MultiHeadAttention(d_model, nhead, attn_dropout, weight_attr=weights[0], bias_attr=biases[0])
        self.cross_attn = MultiHeadAttention(d_model, nhead, attn_dropout, weight_attr=weights[1], bias_attr=biases[1])
        self.linear1 = Linear(d_model, dim_feedforward, weights[2], biases[2])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[2], biases[2])
        self.norm1, self.norm2, self.norm3 = (norm.LayerNorm(d_model, layer_norm_eps) for _ in range(3))
        self.dropout1, self.dropout2, self.dropout3 = (Dropout(dropout) for _ in range(3))

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Sequence[AnyCache] | None = None,
    ) -> TensorOrTuple:
        before, (own, static) = self.normalize_before, (None, None) if cache is None else cache
        attended = self.self_attn(self.norm1(tgt) if before else tgt, None, None, tgt_mask, own)
        if own is not None:
            attended, own = attended
        x = tgt + self.dropout1(attended)
        x = x if before else self.norm1(x)
        attended = self.cross_attn(self.norm2(x) if before else x, memory, memory, memory_mask, static)
        if static is not None:
            attended, static = attended
        x = x + self.dropout2(attended)
        x = x if before else self.norm2(x)
        hidden = self.dropout(self.activation(self.linear1(self.norm3(x) if before else x)))
        x = x + self.dropout3(self.linear2(hidden))
        x = x if before else self.norm3(x)
        return x if cache is None else (x, (own, static))

    def gen_cache(self, memory: Tensor) -> tuple[AnyCache, AnyCache]:
        """An empty cache for the self-attention, and the projections of `memory`."""
        return self.self_attn.gen_cache(memory), self.cross_attn.gen_cache(memory, memory, self.cross_attn.StaticCache)


class TransformerDecoder(Layer):
    """`decoder_layer`, more layers built with its arguments up to `num_layers`, and then `norm` if it is given."""

    def __init__(self, decoder_layer: TransformerDecoderLayer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__()
        self.layers, self.num_layers, self.norm = _repeated(self, decoder_layer, num_layers), num_layers, norm

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Sequence[Sequence[AnyCache]] | None = None,
    ) -> TensorOrTuple:
        return _through_layers(self, tgt, cache, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[tuple[AnyCache, ...]]:
        """Each layer's pair of caches, or with `do_zip` all the first ones and then all the second."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches, strict=True)) if do_zip else caches


class Transformer(Layer):
    """An encoder and a decoder, each with a last layer norm.

    An attr may be a pair, for all attention and for the networks, or a triple as in `TransformerDecoderLayer`.
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Attrs = None,
        bias_attr: Attrs = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        options = d_model, nhead, dim_feedforward, dropout, activation, attn_dropout, act_dropout, normalize_before
        (encoder_weights, decoder_weights), (encoder_biases, decoder_biases) = map(_by_side, (weight_attr, bias_attr))
        if custom_encoder is None:
            encoder_layer = TransformerEncoderLayer(*options, encoder_weights, encoder_biases)
            custom_encoder = TransformerEncoder(encoder_layer, num_encoder_layers, norm.LayerNorm(d_model))
        if custom_decoder is None:
            decoder_layer = TransformerDecoderLayer(*options, decoder_weights, decoder_biases)
            custom_decoder = TransformerDecoder(decoder_layer, num_decoder_layers, norm.LayerNorm(d_model))
        self.encoder, self.decoder, self.d_model, self.nhead = custom_encoder, custom_decoder, d_model, nhead

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        memory = self.encoder(src, src_mask=src_mask)
        out: Tensor = self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)
        return out

    def generate_square_subsequent_mask(self, length: int | Tensor) -> Tensor:
        """The mask that hides later positions: -inf above the diagonal, and 0 elsewhere."""
        return _C_ops.triu(_C_ops.full([length, length], -math.inf, get_default_dtype()), 1)


def _activation(owner: Layer, name: str) -> Callable[[Tensor], Tensor]:
    if name not in F.__all__:
        raise ValueError(f"{type(owner).__name__}: activation must be a name such as 'relu', got {name!r}")
    function: Callable[[Tensor], Tensor] = getattr(F, name)
    return function


def _repeated(owner: Layer, first: Layer, count: int) -> LayerList:
    if count < 1:
        raise ValueError(f"{type(owner).__name__}: num_layers must be at least 1, got {count}")
    return LayerList([first, *(type(first)(**first._config) for _ in range(count - 1))])


def _through_layers(
    stack: Layer, x: Tensor, caches: Sequence[object] | None, *memory: Tensor, **masks: Tensor | None
) -> TensorOrTuple:
    if caches is not None and len(caches) != len(stack.layers):
        raise ValueError(f"{type(stack).__name__}: expected {len(stack.layers)} caches, got {len(caches)}")
    grown = []
    for index, layer in enumerate(stack.layers):
        if caches is None:
            x = layer(x, *memory, **masks)
        else:
            x, cache = layer(x, *memory, **masks, cache=caches[index])
            grown.append(cache)
    x = x if stack.norm is None else stack.norm(x)
    return x if caches is None else (x, grown)


def _by_side(attrs: Attrs) -> tuple[Attrs, Attrs]:
    """Those of the encoder's layers, and of the decoder's."""
    if not isinstance(attrs, (list, tuple)):
        return attrs, attrs
    if len(attrs) not in (1, 2, 3):
        raise ValueError(f"Transformer: a list of attrs must have 1, 2 or 3, got {len(attrs)}")
    return [attrs[0], attrs[-1]], attrs if len(attrs) == 3 else [attrs[0], attrs[0], attrs[-1]]


# Model code imports the two functions below, under these names.


def _convert_param_attr_to_list(param_attr: Attrs, n: int) -> list[ParamAttr | bool]:
    """An attr for each of n parts, where False stays. A name that they would share gets each part's number."""
    if isinstance(param_attr, (list, tuple)):
        if len(param_attr) != n:
            raise ValueError(f"a list of attrs must have one for each of the layer's {n} parts, got {len(param_attr)}")
        return [False if attr is False else ParamAttr.of(attr) for attr in param_attr]
    if param_attr is False:
        return [False] * n
    attr = ParamAttr.of(param_attr)
    return [dataclasses.replace(attr, name=f"{attr.name}_{part}" if attr.name else None) for part in range(n)]


def _convert_attention_mask(attn_mask: Tensor | None, dtype: DTypeLike) -> Tensor | None:
    """A mask to add to scores. Bools and integers give -1e9 where they are 0, and 0 where they are 1."""
    if attn_mask is None or attn_mask.dtype == dtype:
        return attn_mask
    return attn_mask.astype(dtype) if attn_mask.dtype.kind == "float" else (attn_mask.astype(dtype) - 1) * 1e9
