"""Winograd's F(2 x 2, 3 x 3) on kept, transformed filters. It reads the image where it lies."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from opsmith.kernels.conv.routines import transform
from opsmith.kernels.conv.winograd import POINTS, transformed
from opsmith.kernels.gemm.prepacked.finish import Finish, finish
from opsmith.kernels.gemm.prepacked.kernel import Ints, Steps, finish_at, multiply
from opsmith.kernels.gemm.prepacked.lowering import DEPTH, Finishing, pack, packed_shape, stay_near
from opsmith.kernels.simd.prefetching import LINE
from opsmith.kernels.simd.routines import address_of, typed_routine
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.windows.geometry import WindowAxis
from opsmith.runtime import Buffer, Context, kernel, prange
from opsmith.runtime.compiler.intrinsics import intrinsic
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int
from opsmith.runtime.planning.kept import kept

if TYPE_CHECKING:
    from opsmith.kernels.meta import Array, Floats, Integers

_MOST_SQUARES = 64  # in a block; with `DEPTH` channels, their points still fit the workspace
_FEW_SQUARES = 24  # in a block, beside filters that stay in the cache
_FEWEST_SQUARES = 16  # which repay fetching filters that have grown by 16 / 9


class _Squares(NamedTuple):
    """A block of the squares that tile a batch of results, and where its points lie. Strides are in bytes."""

    first: Int
    length: Int
    height: Int  # of a result, in pixels
    width: Int
    points: Int
    point_stride: Int
    square_stride: Int
    row_bytes: Int  # of the channels to transform


class _Image(NamedTuple):
    address: Int
    zeros: Int
    height: Int
    width: Int
    top: Int  # the padding
    left: Int
    image_stride: Int
    line_stride: Int
    pixel_stride: Int


def gains(x: Buffer, filters: Buffer, slides: Sequence[WindowAxis]) -> bool:
    groups, _, _, channels, count = filters.shape
    if groups > 1 or any((slide.taps, slide.stride, slide.dilation) != (3, 1, 1) for slide in slides):
        return False
    lanes = Tile.for_target(x.dtype).lanes
    fits = channels % lanes == count % lanes == 0 and min(channels, count) >= 16 and channels <= DEPTH
    squares, pixels = _count_squares(x, slides), x.shape[0] * math.prod(slide.count() for slide in slides)
    return fits and squares >= _FEWEST_SQUARES and 3 * squares < pixels


def _count_squares(x: Buffer, slides: Sequence[WindowAxis]) -> int:
    return x.shape[0] * math.prod((slide.count() + 1) // 2 for slide in slides)


def convolve(
    ctx: Context, x: Buffer, filters: Buffer, slides: Sequence[WindowAxis], finishing: Finishing, out: Buffer
) -> None:
    """`x` is NHWC with dense channels, `filters` is [1, 3, 3, channels, count], and `out` has a row for each pixel."""
    (_, panels, _, pitch), channels, size = packed_shape(filters), x.shape[3], out.dtype.itemsize
    weights = kept(ctx, (panels, POINTS, channels, pitch), out.dtype, _transform_filters, filters)
    squares = _count_squares(x, slides)
    # Small filters stay in the cache beside a small block. Large ones are read once for each block, and so it is large.
    blocks = math.ceil(squares / (_FEW_SQUARES if stay_near(weights.size * size) else _MOST_SQUARES))
    # Each bundle of panels transforms the image again.
    bundles = 1 if blocks >= 8 * ctx.threads else min(ctx.threads // math.gcd(blocks, ctx.threads), panels)
    most, stride = math.ceil(squares / blocks), channels * size
    offsets, run = ctx.constant(np.arange(most) * stride, "int64"), ctx.constant([0, stride], "int64")
    image = *x.shape[1:3], *(slide.before for slide in slides), *(step * size for step in x.strides[:3])
    sizes = squares, blocks, bundles, *(slide.count() for slide in slides), out.shape[1]
    inputs = x.pointer(), ctx.constant(np.zeros(channels), out.dtype), image, weights, offsets, run
    work = squares * weights.size // 4
    key = Tile.for_target(out.dtype).key
    ctx.launch(by_squares, key, *inputs, finishing.steps(ctx, out), sizes, out=out.pointer(), work=work)


def _transform_filters(ctx: Context, filters: Buffer, out: Buffer) -> None:
    panels, _, channels, pitch = out.shape
    plain, row_bytes = ctx.scratch((panels, channels, 9, pitch), out.dtype), pitch * out.dtype.itemsize
    pack(ctx, filters.transpose(0, 3, 1, 2, 4), plain.reshape(1, panels, 9 * channels, pitch))
    offsets = ctx.constant(np.outer(np.arange(channels), (9 * row_bytes, row_bytes)), "int64")
    ctx.launch(_filter_points, Tile.for_target(out.dtype).key, offsets, plain, out=out)


@kernel(check_bounds=False, check_races=False)
def _filter_points(key: str, offsets: Integers, filters: Floats, points: Floats) -> None:
    """From [panels, channels, 9, pitch] to [panels, 16, channels, pitch]."""
    in_filters, in_points = (address_of(offsets), len(offsets)), (address_of(offsets) + 8, len(offsets))
    for panel in prange(len(filters)):
        source = address_of(filters[panel]), 3 * filters.strides[2], filters.strides[2]
        target = address_of(points[panel]), 4 * points.strides[1], points.strides[1]
        transform(key, "filter", target, source, in_points, in_filters, filters.shape[3])


@kernel(check_bounds=False, check_races=False)
def by_squares(
    key: str,
    x: Floats,
    zeros: Floats,
    image: Ints,
    weights: Floats,
    offsets: Integers,
    run: Integers,
    steps: Steps,
    sizes: Ints,
    out: Floats,
    *,
    workspace: Array,
) -> None:
    """`weights` is [panels, 16, channels, pitch]. A task transforms a block of squares, for a bundle of panels."""
    squares, blocks, bundles, height, width, filters = sizes
    panels, _, channels, pitch = weights.shape
    panel_bytes, point_bytes, pitch_bytes, size = weights.strides
    # A line between the points keeps them from competing for a few places in the cache.
    points, point = address_of(workspace), len(offsets) * channels * size + LINE
    products, product = points + POINTS * point, len(offsets) * pitch_bytes + LINE
    source = address_of(x), address_of(zeros), image[0], image[1], image[2], image[3], image[4], image[5], image[6]
    for task in prange(blocks * bundles):
        block, bundle = task // bundles, task % bundles
        first = squares * block // blocks
        count = squares * (block + 1) // blocks - first
        _transform_image(key, (first, count, height, width, points, point, channels * size, channels * size), source)
        for panel in range(panels * bundle // bundles, panels * (bundle + 1) // bundles):
            columns = min(pitch, filters - panel * pitch)
            for i in range(POINTS):
                matrix = address_of(weights) + panel * panel_bytes + i * point_bytes
                rows = points + i * point, address_of(offsets), count, address_of(run), 1
                plain = products + i * product, pitch_bytes, 0, 0, 0, 0, 0, 0
                multiply(key, plain, rows, (matrix, pitch_bytes, columns, matrix + point_bytes))
            to = finish_at(steps, address_of(out), filters * size, 0, panel * pitch_bytes, True, False)
            _transform_back(key, (first, count, height, width, products, product, pitch_bytes, columns * size), to)


@intrinsic
def _transform_image(typing_context: object, key: object, block: object, image: object) -> object:
    return typed_routine(_write_points, (_Squares, _Image), key, block, image)


@intrinsic
def _transform_back(typing_context: object, key: object, block: object, to: object) -> object:
    return typed_routine(_write_pixels, (_Squares, Finish), key, block, to)


def _corner(block: _Squares, square: Int) -> tuple[Int, Int, Int]:
    """The image, line and column of a square's first pixel."""
    down, across, index = (block.height + 1) // 2, (block.width + 1) // 2, block.first + square
    return index // across // down, index // across % down * 2, index % across * 2


def _write_points(e: Emitter, tile: Tile, block: _Squares, x: _Image) -> None:
    items = Elements(e, tile.compute, tile.compute)
    with e.loop(0, block.length) as square:
        image, top, left = _corner(block, square)

        def pixel(line: Int, column: Int) -> Int:
            address = x.address + x.image_stride * image + x.line_stride * line + x.pixel_stride * column
            return address.where(e.all_of(line >= 0, line < x.height, column >= 0, column < x.width), x.zeros)

        pixels = [[pixel(top - x.top + i, left - x.left + j) for j in range(4)] for i in range(4)]
        with e.loop(0, block.row_bytes, tile.vector_bytes) as channel:
            offset = channel.opaque()
            values = [[items.load(address + offset, tile.lanes) for address in row] for row in pixels]
            place = block.points + block.square_stride * square + offset
            for value in itertools.chain(*transformed(e.builder, "image", values)):
                items.store(value, place)
                place = (place + block.point_stride).opaque()


def _write_pixels(e: Emitter, tile: Tile, block: _Squares, to: Finish) -> None:
    items = Elements(e, tile.compute, tile.compute)
    with e.loop(0, block.length) as square:
        image, top, left = _corner(block, square)
        first = (image * block.height + top) * block.width + left
        with e.loop(0, block.row_bytes, tile.vector_bytes) as offset:
            place, values = block.points + block.square_stride * square + offset, []
            for _ in range(POINTS):
                values.append(items.load(place, tile.lanes))
                place = (place + block.point_stride).opaque()
            results = transformed(e.builder, "out", [values[i : i + 4] for i in range(0, POINTS, 4)])
            for i, j in itertools.product(range(2), repeat=2):
                with e.when(e.all_of(top + i < block.height, left + j < block.width)):
                    finish(
                        e, tile, to, {(0, 0): e.variable(results[i][j])}, [first + block.width * i + j], offset, None
                    )
