"""A depthwise convolution that slides along a line of the image where it lies, with the window in registers.

Each column that it loads adds to all the results whose windows hold it, so it is loaded once for a line.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from opsmith.kernels.gemm.prepacked.finish import Finish, finish
from opsmith.kernels.gemm.prepacked.kernel import Ints, Product, Steps, finish_at, list_rows, multiply_rows
from opsmith.kernels.gemm.prepacked.lowering import Finishing, PlannedProduct, product_behind, stay_near
from opsmith.kernels.simd.prefetching import prefetch
from opsmith.kernels.simd.routines import address_of, with_choice
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.windows.geometry import WindowAxis
from opsmith.runtime import Buffer, Context, kernel, prange
from opsmith.runtime.compiler.intrinsics import intrinsic
from opsmith.runtime.core.cores import second_level_cache_bytes
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int
from opsmith.runtime.planning.kept import kept
from opsmith.runtime.plans.plan import WORKSPACE_BYTES

if TYPE_CHECKING:
    from opsmith.kernels.meta import Array, Floats

_MOST_TAPS = 49  # each is written out
# A pixel of zeros, the weights, two axes and the epilogue.
Sliding: TypeAlias = "tuple[Floats, Floats, Ints, Ints, Steps]"


class _Axis(NamedTuple):
    """A `WindowAxis`, and the image's stride along it in bytes."""

    outputs: Int
    size: Int
    stride: Int
    dilation: Int
    before: Int
    step: Int


class _Line(NamedTuple):
    image: Int
    mask: Int  # takes the number of a line to its place
    zeros: Int  # stand in for a pixel of padding
    weights: Int
    row_bytes: Int  # of a pixel's channels
    number: Int


def can_slide(slides: Sequence[WindowAxis]) -> bool:
    down, across = slides
    return across.dilation == 1 and across.stride <= 2 and down.taps * across.taps <= _MOST_TAPS


def convolve(
    ctx: Context, x: Buffer, filters: Buffer, slides: Sequence[WindowAxis], finishing: Finishing, out: Buffer
) -> None:
    """`x` is NHWC with dense channels, `filters` is [height, width, channels], and `out` has a row for each pixel."""
    weights, size = kept(ctx, filters.shape, out.dtype, Context.copy, filters), out.dtype.itemsize
    down, across = (
        (slide.count(), slide.size, slide.stride, slide.dilation, slide.before, step * size)
        for slide, step in zip(slides, x.strides[1:3], strict=True)
    )
    keys = Tile.for_target(out.dtype).key, "x".join(str(slide.taps) for slide in slides)
    zeros = ctx.constant(np.zeros(x.shape[3]), out.dtype)
    sliding = zeros, weights, down, across, finishing.steps(ctx, out)
    work, (behind, ring) = out.size * (math.prod(filters.shape[:2]) // 4 + 2), _plan_ring(ctx, x, slides[0])
    if behind:
        inputs = behind[0], x.shape[0], ring, ctx.threads, sliding
        ctx.launch(depthwise_of_product, *keys, *inputs, out=out.pointer(), work=work + behind[1])
    else:
        ctx.launch(
            depthwise, *keys, x.pointer(), x.shape[0], x.strides[0] * size, sliding, out=out.pointer(), work=work
        )


def _plan_ring(ctx: Context, x: Buffer, down: WindowAxis) -> tuple[tuple[PlannedProduct, int] | None, int]:
    """The product that makes `x`, if that is better made a few lines at a time; and how many lines to hold."""
    ring, cache, size = 1 << (down.span - 1).bit_length(), second_level_cache_bytes(), x.dtype.itemsize
    repeated = (ctx.threads - 1) * (down.span - down.stride)  # lines that two threads both need
    fits = ring * x.shape[2] * x.shape[3] * size + x.shape[2] * 8 <= min(cache, WORKSPACE_BYTES) // 2
    behind = product_behind(ctx, x) if fits and x.shape[1] > ring and 2 * x.size * size > cache else None
    gains = behind and stay_near(behind[0][3].size * size) and 8 * repeated <= x.shape[0] * x.shape[1]
    return behind if gains else None, ring


@kernel(check_bounds=False, check_races=False)
def depthwise(key: str, window: str, x: Floats, images: int, image_stride: int, sliding: Sliding, out: Floats) -> None:
    height = sliding[2][0]
    for line in prange(images * height):
        _convolve_line(key, window, address_of(x) + line // height * image_stride, -1, sliding, line, address_of(out))


@kernel(check_bounds=False, check_races=False)
def depthwise_of_product(
    key: str,
    window: str,
    product: Product,
    images: int,
    ring: int,
    bands: int,
    sliding: Sliding,
    out: Floats,
    *,
    workspace: Array,
) -> None:
    """The image never exists whole. A task takes a band of lines, and keeps the last few that it has made in a ring."""
    (outputs, height, stride, dilation, before, line_bytes), width = sliding[2], sliding[3][1]
    span, panels = (len(sliding[1]) - 1) * dilation + 1, product[3].shape[0] * product[3].shape[1]
    lines = address_of(workspace)
    table = lines + ring * line_bytes
    for band in prange(bands):
        made = 0  # the lines before this one, counted through all images, are in the ring or not needed
        for line in range(images * outputs * band // bands, images * outputs * (band + 1) // bands):
            first, top = line // outputs * height, line % outputs * stride - before
            for y in range(max(top, made - first, 0), min(top + span, height)):
                list_rows(product, table, (first + y) * width, width)
                origin = lines + (y % ring - first - y) * line_bytes
                for panel in range(panels):
                    multiply_rows(key, product, table, (first + y) * width, width, panel, origin)
                made = first + y + 1
            _convolve_line(key, window, lines, ring - 1, sliding, line, address_of(out))


def _convolve_line(key: str, window: str, image: int, mask: int, sliding: Sliding, line: int, out: int) -> None:
    zeros, weights, down, across, steps = sliding
    row_bytes = weights.strides[1]
    to = finish_at(steps, out, row_bytes, line * across[0], 0, True, False)
    _slide(
        key, window, to, (image, mask, address_of(zeros), address_of(weights), row_bytes, line % down[0]), down, across
    )


@intrinsic
def _slide(
    typing_context: object, key: object, window: object, to: object, line: object, down: object, across: object
) -> object:
    records = Finish, _Line, _Axis, _Axis
    return with_choice(_write_line, records, key, window, to, line, down, across)


def _write_line(window: str, e: Emitter, tile: Tile, to: Finish, line: _Line, down: _Axis, across: _Axis) -> None:
    height, width = map(int, window.split("x"))
    most = max((8 * tile.vectors - 4) // ((height + 1) * width), 1)  # vectors whose weights and sums fit in registers
    whole = line.row_bytes - line.row_bytes % (most * tile.vector_bytes)
    for case in e.cases([across.stride.equals(1)]):
        shape = height, width, case + 1
        with e.loop(0, whole, most * tile.vector_bytes) as left:
            _write_pass(e, tile, shape, most, to, line, down, across, left, None)
        with e.loop(whole, line.row_bytes, tile.vector_bytes) as left:
            count = (line.row_bytes - left).at_most(tile.vector_bytes) // tile.compute.itemsize
            _write_pass(e, tile, shape, 1, to, line, down, across, left, count)


def _write_pass(
    e: Emitter,
    tile: Tile,
    shape: tuple[int, int, int],
    vectors: int,
    to: Finish,
    line: _Line,
    down: _Axis,
    across: _Axis,
    left: Int,
    count: Int | None,
) -> None:
    """Along the whole line, for `vectors` of channels from `left` bytes on."""
    builder, items, lanes = e.builder, Elements(e, tile.compute, tile.compute), tile.lanes
    (height, width, stride), channels = shape, range(0, vectors * tile.vector_bytes, tile.vector_bytes)
    weights = {
        (i, tap, j): items.load(line.weights + line.row_bytes * (i * width + tap) + left + j, lanes, count)
        for i in range(height)
        for tap in range(width)
        for j in channels
    }
    lines = [line.number * down.stride - down.before + down.dilation * i for i in range(height)]
    starts = [line.image + left + down.step * Int(builder, builder.and_(y.value, line.mask.value)) for y in lines]
    widths = [across.size.where(e.all_of(y >= 0, y < down.size), 0) for y in lines]
    # The sums of the result that a turn finishes, and of those after it that have begun.
    sums = [{(0, j): e.variable(items.zeros(lanes)) for j in channels} for _ in range(math.ceil(width / stride))]
    with e.loop(1 - len(sums), across.outputs) as pixel:
        for tap in range(max(width - stride, 0), width):
            column = pixel * stride - across.before + tap
            offset = (across.step * column).opaque()
            for i, (start, limit) in enumerate(zip(starts, widths, strict=True)):
                address = (start + offset).where(builder.icmp_unsigned("<", column.value, limit.value), line.zeros)
                for j in channels:
                    value = items.load(address + j, lanes, count)
                    for later, own in zip(sums, range(tap, -1, -stride), strict=False):
                        total = items.mul_add(value, weights[i, own, j], builder.load(later[0, j]))
                        builder.store(total, later[0, j])
            for start in starts[-stride:]:  # what the next line will read first
                prefetch(e, start + offset + down.step * down.stride, channels.stop)
        with e.when(pixel >= 0):
            finish(e, tile, to, sums[0], [pixel], left, count)
        for earlier, later in itertools.pairwise(sums):
            for key, slot in earlier.items():
                builder.store(builder.load(later[key]), slot)
        for slot in sums[-1].values():
            builder.store(items.zeros(lanes), slot)
