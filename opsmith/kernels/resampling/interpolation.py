# The ops that a rule calls have no types.
# mypy: no-warn-return-any
"""Interpolation. It is linear, so `resample` and `resample_transpose` are each other's gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opsmith.kernels.indexing.take_put import select, take
from opsmith.kernels.meta import Ops
from opsmith.kernels.resampling import separable, taps
from opsmith.kernels.resampling.taps import Taps
from opsmith.runtime import (
    FLOATS,
    UNKNOWN,
    Buffer,
    Context,
    Meta,
    composite,
    elementwise,
    infer_meta,
    lowering,
    shapes_agree,
)
from opsmith.runtime.core.meta import Shape
from opsmith.runtime.dtypes import float64, int32, int64, uint8
from opsmith.runtime.tensor import Tensor

_METHODS = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}
_FORMATS = {"NCW": False, "NCHW": False, "NCDHW": False, "NWC": True, "NHWC": True, "NDHWC": True}


class Options(NamedTuple):
    """The attributes of both ops, in their order."""

    size: Shape
    scale_d: float
    scale_h: float
    scale_w: float
    method: str
    align_corners: bool
    align_mode: int
    antialias: bool
    channels_last: bool

    def split(self, shape: Shape) -> tuple[Shape, Shape, Shape]:
        """The sizes before the spatial axes, along them, and after them."""
        return (shape[:1], shape[1:-1], shape[-1:]) if self.channels_last else (shape[:2], shape[2:], ())

    def scales(self, axes: int) -> tuple[float, ...]:
        return (self.scale_d, self.scale_h, self.scale_w)[-axes:]

    def planes(self, x: Buffer) -> Buffer:
        before, sizes, after = self.split(x.shape)
        return x.reshape(math.prod(before), *sizes, math.prod(after))

    def tables(self, x: Buffer, out: Buffer) -> list[Taps]:
        inputs, outputs = self.split(x.shape)[1], self.split(out.shape)[1]
        # An image that keeps its size is copied, whatever the scale.
        if inputs == outputs:
            return list(map(Taps.identity, inputs))
        scales = self.scales(len(inputs))
        return [self._taps(*axis, is_image=len(inputs) == 2) for axis in zip(inputs, outputs, scales, strict=True)]

    def _taps(self, inputs: int, outputs: int, scale: float, *, is_image: bool) -> Taps:
        step = 1 / scale if scale else inputs / outputs
        if self.align_corners:
            step = (inputs - 1) / (outputs - 1) if outputs > 1 else 0
        if self.antialias:
            return taps.antialiased(inputs, outputs, step, self.method == "cubic")
        if self.method == "nearest":
            return taps.nearest(inputs, outputs, step, self.align_corners)
        if is_image and outputs == 1:  # Paddle reads an image's only row or column at the edge, not at the centre
            step = 0
        is_centred = not self.align_corners and (self.align_mode == 0 or self.method == "cubic")
        positions = (np.arange(outputs) + 0.5) * step - 0.5 if is_centred else np.arange(outputs) * float(step)
        return (taps.cubic if self.method == "cubic" else taps.linear)(inputs, positions)


def _scaled(size: int, scale: float) -> int:
    if size == -1 or scale is UNKNOWN:
        return -1
    return int(size * scale)


@infer_meta
def ResampleInferMeta(x: Meta, *attributes: object) -> Meta:
    options = Options._make(attributes)
    if not 3 <= x.ndim <= 5:
        raise ValueError("x must have a batch axis, a channel axis and from one to three more")
    before, inputs, after = options.split(x.shape)
    scales = options.scales(len(inputs))
    if not all(scale is UNKNOWN or 0 <= scale < math.inf for scale in scales):
        raise ValueError(f"the scales must be positive, got {list(scales)}")
    outputs = options.size or tuple(map(_scaled, inputs, scales))
    if len(outputs) != len(inputs) or any(size < 1 and size is not UNKNOWN for size in options.size):
        raise ValueError(f"size must be {len(inputs)} positive numbers, got {list(options.size)}")
    if any((a == 0) != (b == 0) for a, b in zip(inputs, outputs, strict=True) if -1 not in (a, b)):
        raise ValueError(f"an image of {list(inputs)} cannot be resized to {list(outputs)}")
    if options.antialias and options.method == "nearest":
        raise ValueError("nearest interpolation cannot antialias")
    if x.dtype in (int32, int64) and options.method != "nearest":
        raise TypeError(f"{x.dtype} can be resized only by nearest interpolation")
    return Meta((*before, *map(int, outputs), *after), x.dtype)


@infer_meta
def ResampleTransposeInferMeta(grad: Meta, x: Meta, *attributes: object) -> Meta:
    out = ResampleInferMeta(x, *attributes)
    if grad.dtype is not out.dtype or not shapes_agree(grad.shape, out.shape):
        raise ValueError(f"grad must be {out}, like the result of this interpolation")
    return x


@lowering(dtypes=(*FLOATS, uint8, int32, int64))
def resample(ctx: Context, x: Buffer, *rest: object) -> Buffer:
    options, out = Options._make(rest[:-1]), rest[-1]
    assert isinstance(out, Buffer)
    if out.size == 0:
        return out
    tables = options.tables(x, out)
    if x.dtype.kind == "float":
        _apply(ctx, options, x, tables, out)
    elif options.method == "nearest":
        for axis, table in enumerate(tables, len(options.split(x.shape)[0])):
            x = take(ctx, x, select(ctx, x.shape, [ctx.constant(table.sources)], axis))
        return x
    else:
        exact = ctx.scratch(out.shape, float64)
        _apply(ctx, options, x, tables, exact)
        ctx.map(_as_byte, exact, out=out)
    return out


@elementwise
def _as_byte(x: float) -> float:
    """Rounded down. The margin keeps a flat area from darkening where its weights add up to just under 1."""
    return math.floor(min(max(x + 1e-9, 0), 255))


@lowering
def resample_transpose(ctx: Context, grad: Buffer, x: Buffer, *rest: object) -> None:
    options, out = Options._make(rest[:-1]), rest[-1]
    assert isinstance(out, Buffer)
    if out.size:
        _apply(ctx, options, grad, [table.transposed() for table in options.tables(out, grad)], out)


def _apply(ctx: Context, options: Options, x: Buffer, tables: Sequence[Taps], out: Buffer) -> None:
    dtype = out.dtype.compute
    result = out if out.dtype is dtype else ctx.scratch(out.shape, dtype)
    separable.apply(ctx, options.planes(ctx.contiguous(x, dtype)), tables, options.planes(result))
    ctx.copy(result, out)


@composite
def interp(
    ops: Ops,
    x: Tensor,
    out_size: Tensor | None,
    size_tensor: Sequence[Tensor] | None,
    scale_tensor: Tensor | None,
    data_format: str,
    out_d: int,
    out_h: int,
    out_w: int,
    scale: Sequence[float],
    interp_method: str,
    align_corners: bool,
    align_mode: int,
) -> Tensor:
    """Of the ways to give a size, `size_tensor` comes first, then `out_size`, `scale_tensor`, `scale` and the rest."""
    if interp_method not in _METHODS:
        raise ValueError(f"interp_method must be one of {list(_METHODS)}, got {interp_method!r}")
    if data_format not in _FORMATS:
        raise ValueError(f"data_format must be one of {list(_FORMATS)}, got {data_format!r}")
    axes = min(max(x.ndim - 2, 1), 3)
    scales: Sequence[float | Tensor] = [float(factor) for factor in scale if factor > 0]
    if scale_tensor is not None:
        factors = ops.reshape(scale_tensor.detach(), [-1])
        if factors.size == -1:  # only the run will tell whether there is one or one for each axis
            factors = ops.reshape(ops.expand(factors, [axes]), [axes])
        scales = [factors[i] for i in range(factors.size)]
    if len(scales) not in (0, 1, axes):
        raise ValueError(f"there must be one scale, or one for each of {axes} axes, got {len(scales)}")
    size: Sequence[int | Tensor] | Tensor
    if size_tensor:
        size, scales = [ops.reshape(item, []) for item in size_tensor], []
    elif out_size is not None:
        size = ops.reshape(out_size, [axes])
    else:
        size = () if scales else (out_d, out_h, out_w)[-axes:]
    scales = ([0.0] * 3 + list(scales) * axes)[-3:]
    return ops.resample(
        x, size, *scales, _METHODS[interp_method], align_corners, align_mode, False, _FORMATS[data_format]
    )
