"""The pooling ops. Once its mask is known, pooling is linear: `pool2d_pick` and `pool2d_spread` are transposes.

Each function serves images and volumes alike. The length of kernel_size tells which.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from opsmith.kernels.pooling import by_mask, general_cuda, reducing, two_by_two
from opsmith.kernels.reduction.sums import sum_to
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.windows.geometry import (
    WindowAxis,
    channels_first,
    image_meta,
    image_shape,
    require_batch,
    require_per_axis,
    slides,
)
from opsmith.runtime import UNKNOWN, Buffer, Context, Meta, composite, elementwise, infer_meta, lowering, shapes_agree
from opsmith.runtime.core.meta import Shape
from opsmith.runtime.dtypes import int32, uint8

Array = np.ndarray[Any, Any]
_MOST_PIXELS = 2**31 - 1  # a mask holds int32


class Options(NamedTuple):
    """The attributes of pool2d and its gradients, in their order."""

    kernel_size: Shape
    strides: Shape
    paddings: Shape
    ceil_mode: bool
    exclusive: bool
    data_format: str
    pooling_type: str
    global_pooling: bool
    adaptive: bool
    padding_algorithm: str
    divisor: float

    @property
    def is_by_squares(self) -> bool:
        """Whether planes are pooled by whole 2 x 2 squares, whatever their size."""
        is_unusual = self.ceil_mode or self.global_pooling or self.adaptive or self.divisor or any(self.paddings)
        is_plain = not is_unusual and self.data_format == "NCHW" and self.padding_algorithm != "SAME"
        return is_plain and (*self.kernel_size, *self.strides) == (2, 2, 2, 2)

    def slides(self, sizes: Shape) -> tuple[WindowAxis, ...]:
        return slides(sizes, self.kernel_size, self.strides, self.paddings, self.padding_algorithm)

    def counts(self, sizes: Shape) -> Shape:
        """The spatial sizes of the result. In adaptive pooling a count of -1 keeps the size."""
        if self.global_pooling:
            return (1,) * len(sizes)
        if self.adaptive:
            require_per_axis("the output size", [1 if count == -1 else count for count in self.kernel_size], len(sizes))
            pairs = zip(sizes, self.kernel_size, strict=True)
            return tuple(size if count == -1 and count is not UNKNOWN else int(count) for size, count in pairs)
        if any(size is UNKNOWN for size in self.kernel_size):
            return (-1,) * len(sizes)
        require_per_axis("kernel_size", self.kernel_size, len(sizes))
        if any(max(slide.before, slide.after) >= slide.taps for slide in self.slides(sizes)):
            raise ValueError(f"paddings {list(self.paddings)} must be less than kernel_size {list(self.kernel_size)}")
        """A window that is longer than its axis, by less than a stride, overhangs it in either mode."""
        return tuple(
            slide.count(self.ceil_mode or slide.span > slide.before + slide.size + slide.after)
            for slide in self.slides(sizes)
        )

    def windows(self, sizes: Shape, axis: int) -> Array:
        """Three rows: where each window starts, where it stops, and its factor of the divisor."""
        size, count = sizes[axis], self.counts(sizes)[axis]
        index = np.arange(count)
        if self.global_pooling or self.adaptive:
            start, stop = index * size // count, -(-(index + 1) * size // count)
            counted = stop - start
        else:
            slide = self.slides(sizes)[axis]
            first = index * slide.stride - slide.before
            start, stop = np.maximum(first, 0), np.minimum(first + slide.taps, size)
            counted = stop - start if self.exclusive else np.minimum(slide.taps, size + slide.after - first)
        if self.divisor:
            counted = np.full(count, 1 if axis else self.divisor)
        return np.stack([start, stop, counted])


@infer_meta
def PoolInferMeta(x: Meta, *attributes: Any) -> tuple[Meta, Meta | None]:
    options = Options(*attributes)
    require_batch(x, options.kernel_size, options.data_format)
    batch, channels, *sizes = image_shape(x, options.data_format)
    if options.pooling_type not in ("max", "avg"):
        raise ValueError(f"pooling_type must be 'max' or 'avg', got {options.pooling_type!r}")
    if 0 in sizes or math.prod(sizes) > _MOST_PIXELS:
        raise ValueError(f"an image must have from 1 to {_MOST_PIXELS} pixels, got {' by '.join(map(str, sizes))}")
    if not options.divisor >= 0:
        raise ValueError(f"divisor must be positive, or 0 for the size of the window, got {options.divisor}")
    out = image_meta((batch, channels, *options.counts(tuple(sizes))), x.dtype, options.data_format)
    has_squares = options.is_by_squares and 1 not in sizes
    return out, Meta(out.shape, uint8 if has_squares else int32) if options.pooling_type == "max" else None


@infer_meta
def PoolPickInferMeta(x: Meta, mask: Meta | None, *attributes: Any) -> Meta:
    out, made = PoolInferMeta(x, *attributes)
    if (mask is None) != (made is None):
        raise ValueError("max pooling needs its mask, and average pooling has none")
    if mask and made and not (shapes_agree(mask.shape, made.shape) and mask.dtype in (made.dtype, int32)):
        raise ValueError(f"mask must be {made}")
    return out


@infer_meta
def PoolSpreadInferMeta(x: Meta, mask: Meta | None, grad: Meta, *attributes: Any) -> Meta:
    out = PoolPickInferMeta(x, mask, *attributes)
    if grad.dtype is not out.dtype or not shapes_agree(grad.shape, out.shape):
        raise ValueError(f"the gradient must be {out}, like the result of this pooling")
    return x


def _with_index(kernel_size: Shape, strides: Shape, paddings: Shape, *rest: Any) -> Options:
    is_global, adaptive, ceil_mode, algorithm, layout = rest
    return Options(kernel_size, strides, paddings, ceil_mode, True, layout, "max", is_global, adaptive, algorithm, 0.0)


@infer_meta
def MaxPoolWithIndexInferMeta(x: Meta, *attributes: Any) -> tuple[Meta, Meta]:
    out, _ = PoolInferMeta(x, *_with_index(*attributes))
    return out, Meta(out.shape, int32)


class _Pooling:
    """One image and what is pooled from it, in the shapes that the kernels take."""

    def __init__(self, ctx: Context, options: Options, image: Buffer) -> None:
        batch, channels, *sizes = image_shape(image, options.data_format)
        self.ctx, self.options, self.sizes, self.dtype = ctx, options, tuple(sizes), image.dtype.compute
        self.outer, self.inner = (batch, channels) if options.data_format.endswith("C") else (batch * channels, 1)
        self.key = Tile.for_target(self.dtype).key

    def spatial(self, x: Buffer) -> Buffer:
        """[outer, *sizes, inner]."""
        return self.ctx.reshape(x, (self.outer, *image_shape(x, self.options.data_format)[2:], self.inner))

    def rows(self, x: Buffer) -> Buffer:
        _, _, height, width = image_shape(x, self.options.data_format)
        return self.ctx.reshape(x, (self.outer, height, width * self.inner))

    def pixels(self, x: Buffer) -> Buffer:
        return self.ctx.reshape(x, (self.outer, math.prod(image_shape(x, self.options.data_format)[2:]), self.inner))

    def planes(self, x: Buffer) -> Buffer:
        """The layers of a volume lie end to end, as one tall plane."""
        _, _, *heights, width = image_shape(x, self.options.data_format)
        return self.ctx.reshape(x, (self.outer, math.prod(heights), width, self.inner))

    def has_square_kernels(self, mask: Buffer | None) -> bool:
        """Whether the CPU's vector kernels for 2 x 2 squares apply."""
        has_squares = self.options.is_by_squares and min(self.sizes) >= 2
        return self.ctx.backend == "cpu" and has_squares and (mask is None or mask.dtype is uint8)

    def windows(self) -> list[Array]:
        return [self.options.windows(self.sizes, axis) for axis in range(len(self.sizes))]

    def covering(self) -> list[Array]:
        return list(map(_covering, self.windows(), self.sizes))

    def is_whole(self) -> bool:
        """Whether one window covers the whole image."""
        return all(w[:2].tolist() == [[0], [size]] for w, size in zip(self.windows(), self.sizes, strict=True))

    def divide(self, sums: Buffer, out: Buffer) -> None:
        """Divide a number for each window by that window's divisor."""
        *others, across = np.ix_(*(windows[2] for windows in self.windows()))
        factors = (self.ctx.constant(factor, self.dtype) for factor in (math.prod(others), across))
        sums, out = (channels_first(x, self.options.data_format) for x in (sums, out))
        self.ctx.map(_divided, sums, *factors, out=out)

    def reduce(self, x: Buffer, windows: list[Array], out: Buffer, mask: Buffer | None) -> None:
        places = None if mask is None else self.spatial(mask)
        reducing.reduce(self.ctx, self.spatial(x), windows, self.spatial(out), places)


def _covering(windows: Array, size: int) -> Array:
    """For each place along an axis, the windows that hold it, which are a window on the result."""
    start, stop = (np.searchsorted(edges, np.arange(size), "right") for edges in (windows[1], windows[0]))
    return np.stack([start, stop, np.ones(size)])


@elementwise
def _divided(x: float, down: float, across: float) -> float:
    return x / (down * across)


@elementwise(dtypes=[int32], fixed={"corner": uint8})
def _place(corner: int, first: int, width: int) -> int:
    return first + corner // 2 % 2 * width + corner % 2


@lowering
def pool2d(ctx: Context, x: Buffer, *rest: Any) -> None:
    options, (out, mask) = Options(*rest[:-2]), rest[-2:]
    if out.size == 0:
        return
    p = _Pooling(ctx, options, x)
    if p.has_square_kernels(mask):
        mask_rows = None if mask is None else p.rows(mask)
        ctx.launch(two_by_two.shrink, p.key, p.rows(x), out=(p.rows(out), mask_rows))
    elif mask is None and p.is_whole():
        sums = ctx.scratch(out.shape, p.dtype)
        sum_to(ctx, x, sums)
        p.divide(sums, out)
    else:
        p.reduce(x, p.windows(), out, mask)


@lowering
def max_pool2d_with_index(ctx: Context, x: Buffer, *rest: Any) -> None:
    pool2d(ctx, x, *_with_index(*rest[:-2]), *rest[-2:])


@lowering
def pool2d_pick(ctx: Context, x: Buffer, mask: Buffer | None, *rest: Any) -> None:
    options, out = Options(*rest[:-1]), rest[-1]
    if mask is None:
        pool2d(ctx, x, *options, out, None)
        return
    p = _Pooling(ctx, options, x)
    if mask.dtype is uint8:
        corners, mask, width = mask, ctx.scratch(mask.shape, int32), p.sizes[1]
        rows, columns = 2 * np.indices(mask.shape[2:])
        ctx.map(_place, corners, ctx.constant(rows * width + columns, int32), ctx.constant(width, int32), out=mask)
    reducing.pick(ctx, p.pixels(x), p.pixels(mask), p.pixels(out))


@lowering
def pool2d_spread(ctx: Context, x: Buffer, mask: Buffer | None, grad: Buffer, *rest: Any) -> None:
    options, out = Options(*rest[:-1]), rest[-1]
    if out.size == 0:
        return
    p = _Pooling(ctx, options, out)
    if p.has_square_kernels(mask):
        mask_rows = None if mask is None else p.rows(mask)
        ctx.launch(two_by_two.grow, p.key, p.rows(grad), mask_rows, out=p.rows(out))
        for rim in ctx.each((out[:, :, 2 * grad.shape[2] :], out[..., : 2 * grad.shape[2], 2 * grad.shape[3] :])):
            ctx.fill(rim, 0)
    elif mask and ctx.backend == "cuda":
        general_cuda.spread(ctx, p.planes(grad), p.planes(mask), p.windows(), p.covering(), p.planes(out))
    elif mask:
        grad, mask, out = (ctx.reshape(x, (p.outer, x.size // p.outer)) for x in (grad, mask, out))
        ctx.launch(by_mask.spread, grad, mask, p.inner, out=out)
    else:
        shares = ctx.scratch(grad.shape, p.dtype)
        p.divide(grad, shares)
        if p.is_whole():
            ctx.copy(shares, out)
        else:
            p.reduce(shares, p.covering(), out, None)


@composite
def max_pool2d_with_index_grad(ops: Any, x: Any, mask: Any, out_grad: Any, *attributes: Any) -> Any:
    return ops.pool2d_spread(x, mask, out_grad, *_with_index(*attributes))
