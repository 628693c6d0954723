"""Padding."""

from __future__ import annotations

from typing import Any

from opsmith import _C_ops
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import TensorBase

__all__ = ["pad"]
_FORMATS = ("NCL", "NLC", "NCHW", "NHWC", "NCDHW", "NDHWC")


def pad(
    x: Any,
    pad: Any,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Any:
    """Widen `x` with `value`, or in the mode "reflect", "replicate" or "circular".

    `pad` holds a width before and after each axis, from the last spatial axis backwards: [left, right, top, bottom].
    Constant padding of every axis is listed from the first axis instead, unless `pad_from_left_axis` is false.
    """
    if not isinstance(x, TensorBase):
        raise TypeError(f"pad: x must be a Tensor, got {type(x).__name__}")
    if data_format is not None and (data_format not in _FORMATS or len(data_format) != x.ndim):
        raise ValueError(f"pad: data_format must be one of {_FORMATS} and fit shape {x.shape}, got {data_format!r}")
    if not hasattr(pad, "__len__"):
        raise TypeError(f"pad: pad must be a list of widths, got {type(pad).__name__}")
    count, odd = divmod(len(pad), 2)
    trailing = int((data_format or "").endswith("C") and (mode != "constant" or count == x.ndim - 2))
    if odd or count + trailing > x.ndim:
        raise ValueError(f"pad: {len(pad)} widths do not pair up with axes of shape {x.shape}")
    if not (mode == "constant" and count == x.ndim and pad_from_left_axis):
        widths = [pad[2 * axis + side] for axis in reversed(range(count)) for side in (0, 1)]
        pad = [0, 0] * (x.ndim - count - trailing) + widths + [0, 0] * trailing
    return named(_C_ops.pad(x, pad, value, mode), name)
