"""Plans a convolution with steady filters, and what the program has fused into it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opsmith.kernels.conv.prepacked import depthwise, squares
from opsmith.kernels.gemm.prepacked.lowering import Finishing, multiply, packed
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.windows.geometry import WindowAxis
from opsmith.runtime import Buffer, Context, elementwise
from opsmith.runtime.dtypes import float64
from opsmith.runtime.planning.kept import kept
from opsmith.runtime.plans.plan import Epilogue


def serves(filter: Buffer, slides: Sequence[WindowAxis], groups: int) -> bool:
    return depthwise.can_slide(slides) or not _is_depthwise(filter, groups)


def _is_depthwise(filter: Buffer, groups: int) -> bool:
    return groups > 1 and filter.shape[:2] == (groups, 1)


def convolve(ctx: Context, x: Buffer, filter: Buffer, slides: tuple[WindowAxis, ...], groups: int, out: Buffer) -> None:
    """The images are NHWC, and `out` is contiguous."""
    count, channels, *window = filter.shape
    finishing, out = _finishing(ctx, out), out.reshape(out.size // count, count)
    filters = filter.as_strided(
        (groups, count // groups, channels, *window), (count // groups * filter.strides[0], *filter.strides)
    ).transpose(0, 3, 4, 2, 1)
    if _is_depthwise(filter, groups):
        depthwise.convolve(ctx, _with_dense_rows(ctx, x), filter[:, 0].transpose(1, 2, 0), slides, finishing, out)
    elif squares.gains(x, filters, slides):
        squares.convolve(ctx, _with_dense_rows(ctx, x), filters, slides, finishing, out)
    else:
        # A few planes, as a network's input has, are read as they are.
        is_planar = x.strides[2] == 1 and x.shape[3] < Tile.for_target(x.dtype).lanes
        windows = _windows(_padded(ctx, x, slides, is_planar), slides, groups)
        if is_planar:
            windows, filters = windows.transpose(0, 1, 2, 3, 6, 4, 5), filters.transpose(0, 3, 1, 2, 4)
        multiply(ctx, windows, packed(ctx, filters), finishing, out)


def _with_dense_rows(ctx: Context, x: Buffer) -> Buffer:
    return x if x.strides[-1] == 1 else ctx.contiguous(x)


def _padded(ctx: Context, x: Buffer, slides: Sequence[WindowAxis], is_planar: bool) -> Buffer:
    if not any(slide.before or slide.after for slide in slides):
        return x if is_planar else _with_dense_rows(ctx, x)
    images, channels, sizes = x.shape[0], x.shape[3], [slide.before + slide.size + slide.after for slide in slides]
    padded = ctx.scratch((images, *sizes, channels), x.dtype)
    if is_planar:
        padded = padded.reshape(images, channels, *sizes).transpose(0, 2, 3, 1)
    down, across = (slice(slide.before, slide.before + slide.size) for slide in slides)
    rims = (
        padded[:, : down.start],
        padded[:, down.stop :],
        padded[:, down, : across.start],
        padded[:, down, across.stop :],
    )
    zero = ctx.constant(0, x.dtype)
    for source, target in ctx.each([(x, padded[:, down, across]), *((zero, rim) for rim in rims)]):
        ctx.copy(source, target)
    return padded


def _windows(x: Buffer, slides: Sequence[WindowAxis], groups: int) -> Buffer:
    """A padded image as [images, lines, pixels, groups, window's lines, window's pixels, channels]."""
    (down, across), (image, line, pixel, channel), channels = slides, x.strides, x.shape[3] // groups
    shape = x.shape[0], down.count(), across.count(), groups, down.taps, across.taps, channels
    outer = image, line * down.stride, pixel * across.stride, channel * channels
    return x.as_strided(shape, (*outer, line * down.dilation, pixel * across.dilation, channel))


def _finishing(ctx: Context, out: Buffer) -> Finishing:
    """Takes the epilogue that is on offer, unless its bias differs between pixels and is not the last addend."""
    (bias, norm, residual, bounds), count = ctx._epilogue or Epilogue(), out.shape[3]
    if bias:
        bias = bias.broadcast_to(out.shape)
        if not any(stride and size > 1 for size, stride in zip(out.shape[:3], bias.strides, strict=False)):
            bias = bias[0, 0, 0]
        elif norm or residual:
            return Finishing()
        else:
            bias, residual = None, bias
    ctx._epilogue = None
    if residual:
        residual = _with_dense_rows(ctx, ctx.reshape(residual.broadcast_to(out.shape), (out.size // count, count)))
    if not (bias or norm):
        return Finishing(None, residual, bounds)
    terms = kept(ctx, (2, count), out.dtype, _fold, bias, *(norm or (None, None, None, None, 0)))
    return Finishing(terms, residual, bounds)


def _fold(
    ctx: Context,
    bias: Buffer | None,
    mean: Buffer | None,
    variance: Buffer | None,
    scale: Buffer | None,
    shift: Buffer | None,
    epsilon: float,
    out: Buffer,
) -> None:
    """The factor and the term that do to a sum what the bias and the norm would."""
    given = zip((bias, mean, variance, scale, shift), (0, 0, 1, 1, 0), strict=True)
    vectors = (x or ctx.constant([default] * out.shape[1], out.dtype) for x, default in given)
    ctx.map(_folded, *vectors, float(epsilon), out=(out[0], out[1]), dtype=float64)


@elementwise
def _folded(
    bias: float, mean: float, variance: float, scale: float, shift: float, epsilon: float
) -> tuple[float, float]:
    factor = scale / math.sqrt(variance + epsilon)
    return factor, (bias - mean) * factor + shift
