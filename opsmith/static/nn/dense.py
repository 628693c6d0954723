"""Products with a new weight, and lookups in one."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Literal

from opsmith import _C_ops
from opsmith.nn import functional as F
from opsmith.nn.initializer import Constant
from opsmith.nn.parameter import ParamAttrLike
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor
from opsmith.static.nn.site import CallSite, activated


def fc(
    x: Tensor | Sequence[Tensor],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: ParamAttrLike | Sequence[ParamAttrLike] | None = None,
    bias_attr: ParamAttrLike | None = None,
    activation: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`x @ weight + bias`, with the axes from `num_flatten_dims` on as one. Several inputs have a weight each."""
    inputs = list(x) if isinstance(x, Sequence) else [x]
    attrs: Sequence[ParamAttrLike | None]
    if isinstance(weight_attr, Sequence) and not isinstance(weight_attr, str):
        attrs = weight_attr
    else:
        attrs = [weight_attr] * len(inputs)
    if not inputs or len(attrs) != len(inputs):
        raise ValueError(f"static.nn.fc: each input needs one weight_attr, got {len(inputs)} and {len(attrs)}")
    site, products = CallSite("fc", inputs[0], name), []
    for item, attr in zip(inputs, attrs, strict=True):
        site.require_tensor(item)
        kept = item.ndim - 1 if num_flatten_dims == -1 else num_flatten_dims
        if not 0 < kept < item.ndim:
            raise ValueError(f"static.nn.fc: num_flatten_dims={num_flatten_dims} does not split the shape {item.shape}")
        features = math.prod(site.known(item.shape[kept:]))
        weight = site.weight([features, size], attr)
        rows = item if kept == item.ndim - 1 else item.flatten(kept)
        products.append(rows @ weight)
    out, bias = functools.reduce(operator.add, products), site.bias([size], bias_attr)
    return activated(out if bias is None else out + bias, activation)


def bilinear_tensor_product(
    x: Tensor,
    y: Tensor,
    size: int,
    act: str | None = None,
    name: str | None = None,
    param_attr: ParamAttrLike | None = None,
    bias_attr: ParamAttrLike | None = None,
) -> Tensor:
    """`nn.functional.bilinear` with `size` outputs."""
    site = CallSite("bilinear_tensor_product", x, name)
    site.require_tensor(y)
    if x.ndim != 2 or y.ndim != 2:
        raise ValueError(f"{site.function}: x and y must be matrices, got shapes {x.shape} and {y.shape}")
    weight = site.weight([size, x.shape[1], y.shape[1]], param_attr)
    return activated(F.bilinear(x, y, weight, site.bias([1, size], bias_attr)), act)


def embedding(
    input: Tensor,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: ParamAttrLike | None = None,
    dtype: DTypeLike = "float32",
) -> Tensor:
    """`nn.functional.embedding` in a table of the shape `size`."""
    if is_distributed:
        raise NotImplementedError("static.nn.embedding: is_distributed is not supported")
    table = CallSite("embedding", input, None, dtype).weight(size, param_attr)
    return F.embedding(input, table, padding_idx, sparse=is_sparse)


def prelu(
    x: Tensor,
    mode: Literal["all", "channel", "element"],
    param_attr: ParamAttrLike | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """`nn.functional.prelu` with one slope in all, one for each channel, or one for each element of a sample."""
    site = CallSite("prelu", x, name)
    if mode not in ("all", "channel", "element"):
        raise ValueError(f"{site.function}: mode must be 'all', 'channel' or 'element', got {mode!r}")
    if mode == "channel":
        channels = site.channels(data_format)
        shape = [1, 1, 1, channels] if data_format.endswith("C") else [1, channels, 1, 1]
        return F.prelu(x, site.weight(shape, param_attr, Constant(0.25)).flatten(), data_format)
    shape = [1] if mode == "all" else [1, *x.shape[1:]]
    return _C_ops.prelu(x, site.weight(shape, param_attr, Constant(0.25)), data_format, mode)
