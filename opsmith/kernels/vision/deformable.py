"""Deformable convolution (Dai et al., 2017; with a mask, Zhu et al., 2019), as samples and then matrix products.

The images get a border of zeros and go channels last, so a sample reads four runs of channels with no test of bounds.
Only one chunk of output pixels has its samples stored at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from opsmith.kernels.gemm import gemm
from opsmith.kernels.grid.strips import strip_width
from opsmith.kernels.meta import require_shape
from opsmith.kernels.vision import deformable_samples as kernels
from opsmith.kernels.vision.regions import channels_last, like_channels_last
from opsmith.runtime import Buffer, Context, Meta, infer_meta, lowering

Pair = tuple[int, ...]
_CHUNK = {"cpu": 1 << 21, "cuda": 1 << 26}  # samples
_LEAST_PIXELS = 256  # in a chunk, which repay the packing of the filters
_CACHE_LINE = 16  # floats


@infer_meta
def DeformableConvInferMeta(
    x: Meta,
    offset: Meta,
    filter: Meta,
    mask: Meta | None,
    strides: Pair,
    paddings: Pair,
    dilations: Pair,
    deformable_groups: int,
    groups: int,
) -> Meta:
    require_shape("x", x, -1, -1, -1, -1)
    require_shape("filter", filter, -1, -1, -1, -1)
    if filter.dtype != x.dtype or any(item and item.dtype.kind != "float" for item in (offset, mask)):
        raise TypeError(f"filter must be {x.dtype}, and offset and mask must hold floats")
    if any(len(pair) != 2 for pair in (strides, paddings, dilations)) or min(*strides, *dilations) < 1:
        raise ValueError("strides, paddings and dilations must be pairs, and strides and dilations positive")
    if min(filter.shape) < 1:
        raise ValueError("the sizes of filter must be known and positive")
    channels, taps = filter.shape[1] * groups, filter.shape[2] * filter.shape[3]
    if min(groups, deformable_groups) < 1 or filter.shape[0] % groups or channels % deformable_groups:
        raise ValueError("groups must divide the number of filters, and deformable_groups that of channels")
    require_shape("x", x, -1, channels, -1, -1)
    sizes = []
    for size, length, stride, padding, dilation in zip(
        x.shape[2:], filter.shape[2:], strides, paddings, dilations, strict=True
    ):
        room = size + 2 * padding - (length - 1) * dilation - 1
        if padding < 0 or (size >= 0 and room < 0):
            raise ValueError("paddings must not be negative, and the filter must fit in the padded image")
        sizes.append(room // stride + 1 if size >= 0 else -1)
    require_shape("offset", offset, x.shape[0], 2 * deformable_groups * taps, *sizes)
    if mask is not None:
        require_shape("mask", mask, x.shape[0], deformable_groups * taps, *sizes)
    return Meta((x.shape[0], filter.shape[0], *sizes), x.dtype)


@dataclass(frozen=True)
class _Sampler:
    """`P` counts the output pixels of the whole batch."""

    ctx: Context
    image: Buffer  # [batch, height + 2, width + 2, channels]
    corners: Buffer  # [P, deformable groups, taps]: the pixel above and left of each sample, or -1
    fractions: Buffer  # the same and [3]: how far down and right of it the sample is, and its mask
    filters: Buffer  # [groups, filters in one, taps * channels in one]

    @classmethod
    def of(
        cls, ctx: Context, x: Buffer, offset: Buffer, filter: Buffer, mask: Buffer | None, window: Pair, groups: int
    ) -> _Sampler:
        (batch, channels, height, width), real = x.shape, x.dtype.compute
        image = ctx.scratch((batch, height + 2, width + 2, channels), real)
        for border in ctx.each([image[:, 0], image[:, -1], image[:, 1:-1, 0], image[:, 1:-1, -1]]):
            ctx.fill(border, 0.0)
        ctx.copy(x.transpose(0, 2, 3, 1), image[:, 1:-1, 1:-1])
        taps, (_, pairs, rows, columns) = filter.shape[2] * filter.shape[3], offset.shape
        mask = mask or ctx.constant(1, real).broadcast_to((batch, pairs // 2, rows, columns))
        corners = ctx.scratch((batch * rows * columns, pairs // 2 // taps, taps), "int64")
        fractions = ctx.scratch((*corners.shape, 3), real)
        inputs = ctx.contiguous(offset, real), ctx.contiguous(mask, real), height, width, filter.shape[3], window
        ctx.launch(kernels.locate_samples, *inputs, out=(corners, fractions))
        filters = channels_last(ctx, filter).reshape(groups, filter.shape[0] // groups, taps * filter.shape[1])
        return cls(ctx, image, corners, fractions, filters)

    @property
    def run(self) -> int:
        """How many neighbouring channels share both their group and their deformable group."""
        channels = self.image.shape[3]
        return math.gcd(channels // self.filters.shape[0], channels // self.corners.shape[1])

    def chunks(self) -> Iterator[tuple[slice, Buffer]]:
        """Output pixels, with room for their samples as [pixels, groups, taps, channels in a group]."""
        (count, _, taps), channels, groups = self.corners.shape, self.image.shape[3], self.filters.shape[0]
        size = min(max(_CHUNK[self.ctx.backend] // (taps * channels), _LEAST_PIXELS), count)
        columns = self.ctx.scratch((size, groups, taps, channels // groups), self.image.dtype)
        for start in range(0, count, max(size, 1)):
            yield slice(start, start + size), columns[: count - start]

    def arguments(self, part: slice) -> tuple[Buffer, Buffer, int]:
        return self.corners[part], self.fractions[part], self.image.shape[2]

    def sample(self, part: slice, columns: Buffer) -> None:
        run = 1 if self.ctx.backend == "cuda" else self.run
        inputs = _pixels(self.image), *self.arguments(part), run
        self.ctx.launch(kernels.read_samples, *inputs, out=columns, work=5 * columns.size)

    def scatter(self, part: slice, columns: Buffer, image_grad: Buffer) -> None:
        ctx, sums = self.ctx, _pixels(image_grad)
        if ctx.backend == "cuda":
            ctx.launch(kernels.spread_samples_cuda, columns, *self.arguments(part), sums, out=sums)
            return
        share = -(-sums.shape[1] // (ctx.threads * _CACHE_LINE)) * _CACHE_LINE
        width = min(strip_width(ctx, self.run), share)
        inputs = columns, *self.arguments(part), self.run, width, sums
        ctx.launch(kernels.spread_samples, *inputs, out=sums, work=9 * columns.size)

    def by_group(self, x: Buffer) -> Buffer:
        """[pixels, ...] as [groups, pixels, the rest]."""
        groups = self.filters.shape[0]
        return x.reshape(x.shape[0], groups, math.prod(x.shape[1:]) // groups).swapaxes(0, 1)


def _pixels(image: Buffer) -> Buffer:
    return image.reshape(math.prod(image.shape[:3]), image.shape[3])


@lowering
def deformable_conv(
    ctx: Context,
    x: Buffer,
    offset: Buffer,
    filter: Buffer,
    mask: Buffer | None,
    strides: Pair,
    paddings: Pair,
    dilations: Pair,
    groups: int,
    out: Buffer,
) -> None:
    sampler = _Sampler.of(ctx, x, offset, filter, mask, (*strides, *paddings, *dilations), groups)
    result = like_channels_last(ctx, out, x.dtype.compute)
    for part, columns in sampler.chunks():
        sampler.sample(part, columns)
        gemm(ctx, sampler.by_group(columns), sampler.filters.swapaxes(1, 2), sampler.by_group(_pixels(result)[part]))
    ctx.copy(result.transpose(0, 3, 1, 2), out)


@infer_meta
def DeformableConvGradInferMeta(
    x: Meta,
    offset: Meta,
    filter: Meta,
    mask: Meta | None,
    out_grad: Meta,
    strides: Pair,
    paddings: Pair,
    dilations: Pair,
    deformable_groups: int,
    groups: int,
) -> tuple[Meta | None, ...]:
    out = DeformableConvInferMeta(x, offset, filter, mask, strides, paddings, dilations, deformable_groups, groups)
    require_shape("out_grad", out_grad, *out.shape)
    return x, offset, filter, mask


@lowering
def deformable_conv_grad(
    ctx: Context,
    x: Buffer,
    offset: Buffer,
    filter: Buffer,
    mask: Buffer | None,
    out_grad: Buffer,
    strides: Pair,
    paddings: Pair,
    dilations: Pair,
    groups: int,
    x_grad: Buffer | None,
    offset_grad: Buffer | None,
    filter_grad: Buffer | None,
    mask_grad: Buffer | None,
) -> None:
    sampler, real = (
        _Sampler.of(ctx, x, offset, filter, mask, (*strides, *paddings, *dilations), groups),
        x.dtype.compute,
    )
    grad = _pixels(ctx.contiguous(out_grad.transpose(0, 2, 3, 1), real))
    image_grad, filters_grad, slopes = (
        ctx.scratch(like.shape, real) for like in (sampler.image, sampler.filters, sampler.fractions)
    )
    for wanted, sums in ctx.each([(x_grad, image_grad), (filter_grad, filters_grad)]):
        if wanted:
            ctx.fill(sums, 0.0)
    for part, columns in sampler.chunks():
        part_grad, matrices = sampler.by_group(grad[part]), sampler.by_group(columns)
        if filter_grad:
            sampler.sample(part, columns)
            gemm(ctx, part_grad.swapaxes(1, 2), matrices, filters_grad, accumulate=True)
        if x_grad or offset_grad or mask_grad:
            gemm(ctx, part_grad, sampler.filters, matrices)
        if x_grad:
            sampler.scatter(part, columns, image_grad)
        if offset_grad or mask_grad:
            inputs = _pixels(sampler.image), columns, *sampler.arguments(part), sampler.run
            ctx.launch(kernels.sample_slopes, *inputs, out=slopes[part], work=5 * columns.size)
    batch, pairs, rows, across = offset.shape
    slopes = slopes.reshape(batch, rows, across, pairs // 2, 3).transpose(0, 3, 4, 1, 2)
    if x_grad:
        ctx.copy(image_grad[:, 1:-1, 1:-1].transpose(0, 3, 1, 2), x_grad)
    if offset_grad:
        ctx.copy(slopes[:, :, :2], offset_grad.reshape(batch, pairs // 2, 2, rows, across))
    if filter_grad:
        ctx.copy(filters_grad.reshape(*filter.transpose(0, 2, 3, 1).shape).transpose(0, 3, 1, 2), filter_grad)
    if mask_grad:
        ctx.copy(slopes[:, :, 2], mask_grad)
