"""A depthwise convolution that reads the image where it lies. Taps that fall on the padding are left out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opsmith.kernels.gemm.prepacked.finish import Finish, finish, last_lanes, vector_counts
from opsmith.kernels.gemm.prepacked.kernel import Integers, Steps, finish_at
from opsmith.kernels.gemm.prepacked.lowering import Finishing, packed
from opsmith.kernels.gemm.prepacked.tile import word
from opsmith.kernels.simd.routines import address_of, typed_routine
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.windows.geometry import WindowAxis
from opsmith.runtime import Buffer, Context, kernel, prange
from opsmith.runtime.compiler.intrinsics import intrinsic
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int

_REACH_BYTES = 24


class _Line(NamedTuple):
    """The addresses of a panel's channels in the image and the weights, and the tables that `_reaches` makes."""

    image: Int
    weights: Int
    columns: Int
    down: Int  # the entry of this line
    across: Int
    width: Int


class _Steps(NamedTuple):
    """The bytes from one tap to the next."""

    image_down: Int
    weights_down: Int
    image_across: Int
    weights_across: Int


def convolve(
    ctx: Context, x: Buffer, filters: Buffer, slides: tuple[WindowAxis, ...], finishing: Finishing, out: Buffer
) -> None:
    """`x` is NHWC with dense channels, `filters` is [1, height, width, channels], and `out` has a row a pixel."""
    weights, size = packed(ctx, filters), out.dtype.itemsize
    tap_bytes = slides[1].taps * weights.shape[3] * size, weights.shape[3] * size
    axes = [(slide, stride * size, tap) for slide, stride, tap in zip(slides, x.strides[1:3], tap_bytes, strict=True)]
    down, across = (ctx.constant(_reaches(*axis), "int64") for axis in axes)
    steps = tuple(step for slide, stride, tap in axes for step in (slide.dilation * stride, tap))
    sizes = x.shape[0], x.strides[0] * size, x.shape[3]
    inputs = x.pointer(), weights, down, across, steps, finishing.steps(ctx, out), sizes
    work = out.size * (weights.shape[2] // 4 + 2)
    ctx.launch(depthwise, Tile.for_target(out.dtype).key, *inputs, out=out.pointer(), work=work)


def _reaches(slide: WindowAxis, stride: int, tap_bytes: int) -> np.ndarray[Any, np.dtype[np.int64]]:
    """For each output, the offsets of its first tap on the image, there and in the weights, and how many follow."""
    starts = np.arange(slide.count()) * slide.stride - slide.before
    first, stop = (np.clip(-((starts - edge) // slide.dilation), 0, slide.taps) for edge in (0, slide.size))
    return np.stack([(starts + first * slide.dilation) * stride, first * tap_bytes, stop - first], 1)


@kernel(check_bounds=False, check_races=False)
def depthwise(
    key: str, x: Any, weights: Any, down: Any, across: Any, taps: Integers, steps: Steps, sizes: Integers, out: Any
) -> None:
    images, image_stride, channels = sizes
    _, panels, _, pitch = weights.shape
    size = weights.strides[3]
    for line in prange(images * len(down)):
        image = address_of(x) + line // len(down) * image_stride
        reach = address_of(down) + line % len(down) * _REACH_BYTES
        for panel in range(panels):
            left, columns = panel * pitch * size, min(pitch, channels - panel * pitch)
            to = finish_at(steps, address_of(out), channels * size, line * len(across), left, True, False)
            filters = address_of(weights) + panel * weights.strides[1]
            _convolve_line(key, to, (image + left, filters, columns, reach, address_of(across), len(across)), taps)


@intrinsic
def _convolve_line(
    typing_context: object, key: object, to: object, line: object, taps: object
) -> tuple[object, Callable[..., Any]]:
    return typed_routine(_write_line, (Finish, _Line, _Steps), key, to, line, taps)  # type: ignore[no-any-return]


def _write_line(e: Emitter, tile: Tile, to: Finish, line: _Line, steps: _Steps) -> None:
    builder, items, lanes = e.builder, Elements(e, tile.compute, tile.compute), tile.lanes
    image, weights, rows = line.image + word(line.down), line.weights + word(line.down + 8), word(line.down + 16)
    for vectors in vector_counts(e, tile, line.columns):
        columns = range(0, vectors * tile.vector_bytes, tile.vector_bytes)
        for last in last_lanes(e, tile, line.columns - (vectors - 1) * lanes):
            with e.loop(0, line.width) as pixel:
                here, there, count = (word(line.across + pixel * _REACH_BYTES + at) for at in (0, 8, 16))
                sums = {(0, j): e.variable(items.zeros(lanes)) for j in columns}
                with e.loop(0, rows) as row, e.loop(0, count) as column:
                    source = image + here + steps.image_down * row + steps.image_across * column
                    tap = weights + there + steps.weights_down * row + steps.weights_across * column
                    for (_, j), slot in sums.items():
                        value = items.load(source + j, lanes, last if j == columns[-1] else None)
                        builder.store(items.mul_add(value, items.load(tap + j, lanes), builder.load(slot)), slot)
                finish(e, tile, to, sums, [pixel], e.constant(0), last)
