"""Reads the sizes and paddings that convolution and pooling take in several forms."""

from __future__ import annotations

import operator
from typing import Any, cast

from opsmith import _C_ops
from opsmith.nn.argument_types import Padding
from opsmith.runtime.ops.definition import is_symbolic
from opsmith.runtime.tensor import Tensor, TensorBase

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def per_axis(name: str, value: Any, axes: int = 2) -> tuple[int, ...]:
    """An integer for each spatial axis, from one or from a list."""
    items = value if isinstance(value, (list, tuple)) else (value,) * axes
    if len(items) != axes:
        raise ValueError(f"{name} must be an integer or a list of {axes}, got {value!r}")
    try:
        return tuple(map(operator.index, items))
    except TypeError:
        raise TypeError(f"{name} must be an integer or a list of {axes}, got {value!r}") from None


def read_padding(padding: Padding, data_format: str) -> tuple[tuple[int, ...], str]:
    """The padding before and after each spatial axis, and the op's `padding_algorithm`."""
    axes = len(data_format) - 2
    if isinstance(padding, str):
        if padding.upper() not in ("SAME", "VALID"):
            raise ValueError(f"padding must be sizes, 'SAME' or 'VALID', got {padding!r}")
        return (0, 0) * axes, padding.upper()
    if not isinstance(padding, (list, tuple)):
        return per_axis("padding", padding, axes) * 2, "EXPLICIT"
    if len(padding) == axes + 2 and all(isinstance(pair, (list, tuple)) for pair in padding):
        pairs = dict(zip(data_format, (per_axis("padding", pair) for pair in padding), strict=True))
        if any((*pairs.pop("N"), *pairs.pop("C"))):
            raise ValueError(f"the batch and channel axes of {data_format} cannot be padded, got {padding!r}")
        return tuple(side for pair in pairs.values() for side in pair), "EXPLICIT"
    if len(padding) not in (axes, 2 * axes):
        raise ValueError(f"padding must have a size for each of {axes} axes, or for each side of them, got {padding!r}")
    sides = per_axis("padding", padding, len(padding))
    if len(sides) == axes:
        sides = tuple(size for size in sides for _ in ("before", "after"))
    return sides, "EXPLICIT"


def sizes_per_axis(name: str, value: object, axes: int) -> tuple[int | Tensor, ...]:
    """Like `per_axis`, where a tensor may hold the sizes, or any of them. Those that a program computes stay so."""
    if isinstance(value, Tensor):
        value = value.item() if value.size == 1 else value.tolist()
    elif isinstance(value, TensorBase) and value.size != 1:
        value = list(_C_ops.unbind(value, 0))
    items = value if isinstance(value, (list, tuple)) else (value,) * axes
    if not any(isinstance(item, TensorBase) for item in items):
        return per_axis(name, value, axes)
    known = [item.item() if isinstance(item, Tensor) else 1 if isinstance(item, TensorBase) else item for item in items]
    pairs = zip(items, per_axis(name, known, axes), strict=True)
    return tuple(cast(Tensor, item) if is_symbolic(item) else size for item, size in pairs)


def require_rank(function: str, x: Tensor, ndim: int, name: str = "x") -> None:
    if not isinstance(x, TensorBase):
        raise TypeError(f"{function}: {name} must be a Tensor, got {type(x).__name__}")
    if x.ndim != ndim:
        raise ValueError(f"{function}: {name} must have {ndim} axes, got shape {x.shape}")


def require_format(data_format: str, allowed: tuple[str, str] = ("NCHW", "NHWC")) -> str:
    if data_format not in allowed:
        raise ValueError(f"data_format must be {allowed[0]!r} or {allowed[1]!r}, got {data_format!r}")
    return data_format
