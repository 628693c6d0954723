"""Resizing sequences, images and volumes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from opsmith import _C_ops
from opsmith.nn.functional.pooling import adaptive_pool
from opsmith.runtime.core.mode import mode as routing
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import IntArray
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = ["interpolate", "upsample"]

Mode: TypeAlias = Literal["nearest", "linear", "bilinear", "trilinear", "bicubic", "area"]
Scales: TypeAlias = float | Sequence[float] | Tensor
_RANKS = {"nearest": (3, 4, 5), "linear": (3,), "bilinear": (4,), "bicubic": (4,), "trilinear": (5,), "area": (3, 4, 5)}
_FORMATS = {3: ("NCW", "NWC"), 4: ("NCHW", "NHWC"), 5: ("NCDHW", "NDHWC")}


def interpolate(
    x: Tensor,
    size: IntArray | None = None,
    scale_factor: Scales | None = None,
    mode: Mode = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """`x` with its spatial axes resized to `size`, or to their sizes times `scale_factor`, rounded down.

    The edges of the two images meet, or with `align_corners` the centres of their corner pixels. With `align_mode=1`
    the linear modes start at the first pixel's centre. Samples lie `1 / scale_factor` apart, unless
    `recompute_scale_factor` takes that step from the rounded size. "area" averages as adaptive pooling does, and
    `antialias` widens the filter of "bilinear" or "bicubic" when shrinking. The channels come first by default.
    """
    method, layout = _checked_layout(x, mode, data_format)
    if not isinstance(align_corners, bool) or not isinstance(antialias, bool):
        raise TypeError(f"interpolate: align_corners and antialias must be bools, got {align_corners!r}, {antialias!r}")
    if align_corners and method in ("nearest", "area"):
        raise ValueError(f"interpolate: mode {method!r} has no corners to align")
    if antialias and method not in ("bilinear", "bicubic"):
        raise ValueError(f"interpolate: antialias is for the modes 'bilinear' and 'bicubic', not {method!r}")
    if (size is None) == (scale_factor is None) or (size is not None and recompute_scale_factor):
        raise ValueError("interpolate: give either size, or scale_factor with or without recompute_scale_factor")
    axes, is_last = x.ndim - 2, layout.endswith("C")
    scales = [] if scale_factor is None else _scales(scale_factor, axes)
    if size is None and (recompute_scale_factor or method == "area"):
        size, scales = [_scaled(x, axis, scale) for axis, scale in enumerate(scales, 1 if is_last else 2)], []
    sizes = [] if size is None else _sizes([size] * axes if method == "area" and isinstance(size, int) else size, axes)

    if method == "area":
        return named(adaptive_pool(x, sizes, "avg", is_last), name)
    # The op of each mode only calls `resample`. Its name matters to programs and to mixed precision.
    if routing.route is None or antialias or not {int, float}.issuperset(map(type, (*sizes, *scales))):
        kind = {"nearest": "nearest", "bicubic": "cubic"}.get(method, "linear")
        scale_d, scale_h, scale_w = [0, 0, 0, *scales][-3:]
        options = scale_d, scale_h, scale_w, kind, align_corners, align_mode, antialias, is_last
        return named(_C_ops.resample(x, sizes, *options), name)
    resize = getattr(_C_ops, f"{method}_interp")
    out: Tensor = resize(
        x, None, None, None, layout, *[0, 0, 0, *sizes][-3:], scales, method, align_corners, align_mode
    )
    return named(out, name)


def upsample(
    x: Tensor,
    size: IntArray | None = None,
    scale_factor: Scales | None = None,
    mode: Mode = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Another name for `interpolate`."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format, name=name)


def _checked_layout(x: Tensor, mode: str, data_format: str | None) -> tuple[str, str]:
    if not isinstance(x, TensorBase):
        raise TypeError(f"interpolate: x must be a Tensor, got {type(x).__name__}")
    method = mode.lower()
    if method not in _RANKS:
        raise ValueError(f"interpolate: mode must be one of {list(_RANKS)}, got {mode!r}")
    if x.ndim not in _RANKS[method]:
        ranks = " or ".join(map(str, _RANKS[method]))
        raise ValueError(f"interpolate: mode {method!r} needs x to have {ranks} axes, got shape {x.shape}")
    formats = _FORMATS[x.ndim]
    layout = formats[0] if data_format is None else data_format.upper()
    if layout not in formats:
        raise ValueError(f"interpolate: data_format must be one of {formats} for shape {x.shape}, got {data_format!r}")
    return method, layout


def _items(name: str, values: object, axes: int) -> list[float | Tensor]:
    """One for each axis. A tensor gives its numbers, and a program's value its elements."""
    if isinstance(values, (Tensor, np.ndarray)):
        values = values.tolist()
    elif isinstance(values, TensorBase) and values.ndim == 1:
        values = list(_C_ops.unbind(values.detach(), 0))
    if not isinstance(values, (list, tuple)):
        raise TypeError(f"interpolate: {name} must be a list or a vector, got {values!r}")
    if len(values) != axes:
        raise ValueError(f"interpolate: {name} must have a number for each of {axes} spatial axes, got {values}")
    items = [item.item() if isinstance(item, Tensor) else item for item in values]
    if not all(isinstance(item, TensorBase) or item > 0 for item in items):
        raise ValueError(f"interpolate: {name} must be positive, got {items}")
    return items


def _sizes(size: object, axes: int) -> list[int | Tensor]:
    items = _items("size", size, axes)
    return [_C_ops.cast(n, "int64") if isinstance(n, TensorBase) else int(n) for n in items]


def _scales(scale_factor: Scales, axes: int) -> list[float | Tensor]:
    if isinstance(scale_factor, (int, float)) and scale_factor > 0:
        return [float(scale_factor)] * axes
    is_one = isinstance(scale_factor, (int, float, np.number)) or getattr(scale_factor, "size", None) == 1
    items = _items("scale_factor", [scale_factor] * axes if is_one else scale_factor, axes)
    return [scale if isinstance(scale, TensorBase) else float(np.asarray(scale).item()) for scale in items]


def _scaled(x: Tensor, axis: int, scale: float | Tensor) -> int | Tensor:
    if x.shape[axis] != -1 and not isinstance(scale, TensorBase):
        return math.floor(x.shape[axis] * scale)
    return _C_ops.cast(_C_ops.shape(x)[axis], "float64") * scale
