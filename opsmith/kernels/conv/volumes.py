"""The three products for volumes [N, C, D, H, W], each as one for images.

The layers under each window of the depth are stacked as further channels, which makes an image for each layer of the
result. A filter [O, C, d, h, w] is then one of [O, C * d, h, w] as it lies, and every kernel for images applies.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from opsmith.kernels.conv import products
from opsmith.kernels.elementwise.arithmetic import add
from opsmith.kernels.windows.geometry import WindowAxis
from opsmith.runtime import Buffer, Context, DType

Slides = tuple[WindowAxis, WindowAxis, WindowAxis]
STACK_BYTES = {
    "cpu": 16 << 20,
    "cuda": 256 << 20,
}  # the batch is cut into pieces whose stacks fit, if one volume's does


def forward(
    ctx: Context,
    x: Buffer,
    filter: Buffer,
    bias: Buffer | None,
    slides: Slides,
    groups: int,
    out: Buffer,
    rectify: bool,
) -> None:
    depth, weights = slides[0], _flat_filter(ctx, filter)
    for piece in _pieces(ctx, x, depth):
        result = _images(out[piece]) or _new_images(ctx, out[piece], out.dtype)
        products.forward(
            ctx, _stacked(ctx, x[piece], depth, x.dtype), weights, bias, slides[1:], groups, result, rectify
        )
        if not _images(out[piece]):
            ctx.copy(_volumes(result, out[piece]), out[piece])


def transposed(ctx: Context, grad: Buffer, filter: Buffer, slides: Slides, groups: int, out: Buffer) -> None:
    depth, dtype = slides[0], out.dtype.compute
    weights = ctx.contiguous(_flat_filter(ctx, filter), dtype)
    sums = out if out.dtype is dtype else ctx.scratch(out.shape, dtype)
    for piece in _pieces(ctx, out, depth):
        stack = _new_stack(ctx, sums[piece], depth, dtype)
        products.transposed(ctx, _readable(ctx, grad[piece], dtype), weights, slides[1:], groups, _as_images(stack))
        ctx.fill(sums[piece], 0)
        for tap, windows, layers in _taps(depth):
            target = sums[piece, :, layers]
            ctx.map(add, target, stack[:, windows, :, tap].swapaxes(1, 2), out=target)
    ctx.copy(sums, out)


def filter_gradient(
    ctx: Context, x: Buffer, grad: Buffer, slides: Slides, groups: int, out: Buffer, bias_out: Buffer | None = None
) -> None:
    depth, dtype = slides[0], out.dtype.compute
    sums = _flat_filter(ctx, out if out.dtype is dtype else ctx.scratch(out.shape, dtype))
    if x.shape[0] == 0:
        ctx.fill(sums, 0)
    for piece in _pieces(ctx, x, depth):
        part = ctx.scratch(sums.shape, dtype) if piece.start else sums
        images, grads = _stacked(ctx, x[piece], depth, dtype), _readable(ctx, grad[piece], dtype)
        products.filter_gradient(ctx, images, grads, slides[1:], groups, part)
        if piece.start:
            ctx.map(add, sums, part, out=sums)
    ctx.copy(sums.reshape(*out.shape), out)
    if bias_out:
        products.bias_gradient(ctx, grad, bias_out)


def _flat_filter(ctx: Context, filter: Buffer) -> Buffer:
    return ctx.reshape(filter, (filter.shape[0], filter.shape[1] * filter.shape[2], *filter.shape[3:]))


def _pieces(ctx: Context, x: Buffer, depth: WindowAxis) -> list[slice]:
    """Slices of the batch, as even as may be."""
    batch = x.shape[0]
    each = x.shape[1] * depth.taps * depth.count() * math.prod(x.shape[3:]) * x.dtype.compute.itemsize
    count = -(-batch // max(STACK_BYTES[ctx.backend] // max(each, 1), 1))
    return [slice(batch * i // count, batch * (i + 1) // count) for i in range(count)]


def _taps(depth: WindowAxis) -> Iterator[tuple[int, slice, slice]]:
    """Each tap, with the windows in which it is not on the padding, and the layers that it lies on there."""
    for tap in range(depth.taps):
        offset = tap * depth.dilation - depth.before
        first = max(-(offset // depth.stride), 0)
        last = max(min((depth.size - 1 - offset) // depth.stride + 1, depth.count()), first)
        yield tap, slice(first, last), slice(first * depth.stride + offset, last * depth.stride + offset, depth.stride)


def _new_stack(ctx: Context, x: Buffer, depth: WindowAxis, dtype: DType) -> Buffer:
    """[N, windows, C, taps, H, W]."""
    return ctx.scratch((x.shape[0], depth.count(), x.shape[1], depth.taps, *x.shape[3:]), dtype)


def _as_images(stack: Buffer) -> Buffer:
    return stack.reshape(stack.shape[0] * stack.shape[1], stack.shape[2] * stack.shape[3], *stack.shape[4:])


def _stacked(ctx: Context, x: Buffer, depth: WindowAxis, dtype: DType) -> Buffer:
    stack = _new_stack(ctx, x, depth, dtype)
    for tap, windows, layers in _taps(depth):
        ctx.copy(x[:, :, layers].swapaxes(1, 2), stack[:, windows, :, tap])
        for padding in (slice(windows.start), slice(windows.stop, None)):
            ctx.fill(stack[:, padding, :, tap], 0)
    return _as_images(stack)


def _images(x: Buffer) -> Buffer | None:
    """The layers as [N * D, C, H, W], if the strides allow it."""
    return x.swapaxes(1, 2).try_reshape((x.shape[0] * x.shape[2], x.shape[1], *x.shape[3:]))


def _new_images(ctx: Context, like: Buffer, dtype: DType) -> Buffer:
    return ctx.scratch((like.shape[0] * like.shape[2], like.shape[1], *like.shape[3:]), dtype)


def _volumes(images: Buffer, like: Buffer) -> Buffer:
    """The inverse of `_images`."""
    return images.reshape(*like.swapaxes(1, 2).shape).swapaxes(1, 2)


def _readable(ctx: Context, x: Buffer, dtype: DType) -> Buffer:
    images = _images(x) if x.dtype is dtype else None
    if images is None:
        images = _new_images(ctx, x, dtype)
        ctx.copy(x, _volumes(images, x))
    return images
