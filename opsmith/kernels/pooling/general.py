"""Pooling over any windows. Vectors run across channels, so a task first lays a bundle of them side by side,
unless they lie so.

A row of `down` or `across` is where a window starts, where it stops, and its factor of the divisor, which is stored
as a float64. A place is row * width + column.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from opsmith.kernels.simd.routines import address_of, move, typed_routine
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime import kernel, prange
from opsmith.runtime.compiler.intrinsics import intrinsic, ir
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int
from opsmith.runtime.dtypes import int32

BUNDLE = 16
Strided = tuple[Any, int, int, int]  # a pointer, and the strides in bytes of [images, pixels, channels]


@kernel(check_bounds=False, check_races=False)
def pool(
    key: str,
    place_key: str,
    x: Strided,
    down: Any,
    across: Any,
    sizes: tuple[int, ...],
    stage: Any,
    results: Any,
    result_places: Any,
    out: Strided,
    places: Any,
) -> None:
    """Maxima and their `places`, or else means. Each worker has a row of the three stages."""
    images, channels, width, band = sizes
    bundles, bands = (channels + BUNDLE - 1) // BUNDLE, (len(down) + band - 1) // band
    tasks, size = images * bundles * bands, stage.itemsize
    for worker in prange(len(stage)):
        given, made = (
            (address_of(stage[worker]), BUNDLE * size, size),
            (address_of(results[worker]), BUNDLE * size, size),
        )
        for task in range(tasks * worker // len(stage), tasks * (worker + 1) // len(stage)):
            rest, top = task // bands, task % bands * band
            image, channel = rest // bundles, rest % bundles * BUNDLE
            rows, count = min(band, len(down) - top), min(BUNDLE, channels - channel)
            first, last = down[top, 0] * width, down[top + rows - 1, 1] * width
            done, pixels = top * len(across), rows * len(across)
            source, target = _from(x, image, first, channel), _from(out, image, done, channel)
            is_staged = count < BUNDLE or x[3] != size or out[3] != size
            if is_staged:
                move(key, given, source, last - first, count)
            read, written = (given, made) if is_staged else (source, target)
            windows = address_of(down[top]), rows, address_of(across), len(across)
            job = (read[0] - first * read[1], read[1], width, *windows, written[0], written[1])
            if places is None:
                _means(key, job)
            else:
                wanted = _from(places, image, done, channel)
                found = (address_of(result_places[worker]), BUNDLE * 4, 4) if is_staged else wanted
                _maxima(key, job, found[0], found[1])
                if is_staged:
                    move(place_key, wanted, found, pixels, count)
            if is_staged:
                move(key, target, made, pixels, count)


def _from(x: Any, image: int, pixel: int, channel: int) -> tuple[int, int, int]:
    return address_of(x[0]) + image * x[1] + pixel * x[2] + channel * x[3], x[2], x[3]


class _Job(NamedTuple):
    """Addresses and sizes. `image` is where the image's first pixel would lie. Strides are from pixel to pixel."""

    image: Int
    image_stride: Int
    width: Int
    down: Int
    rows: Int
    across: Int
    columns: Int
    out: Int
    out_stride: Int


class _Span(NamedTuple):
    start: Int
    stop: Int
    factor: Any


@contextlib.contextmanager
def _each_window(e: Emitter, job: _Job) -> Iterator[tuple[Int, _Span, _Span]]:
    def span(table: Int, index: Int) -> _Span:
        kinds = enumerate((ir.IntType(64), ir.IntType(64), ir.DoubleType()))
        start, stop, factor = (
            e.builder.load((table + index * 24 + 8 * i).pointer(kind), typ=kind) for i, kind in kinds
        )
        return _Span(Int(e.builder, start), Int(e.builder, stop), factor)

    with e.loop(0, job.rows) as row:
        down = span(job.down, row)
        with e.loop(0, job.columns) as column:
            yield row * job.columns + column, down, span(job.across, column)


def _repeated(items: Elements, number: Any) -> Any:
    one = items.builder.bitcast(number, ir.VectorType(number.type, 1))
    return items.shuffle(one, one, [0] * BUNDLE)


def _write_means(e: Emitter, tile: Tile, job: _Job) -> None:
    builder, items = e.builder, Elements(e, tile.compute, tile.compute)
    with _each_window(e, job) as (pixel, down, across):
        total = e.variable(items.zeros(BUNDLE))
        with e.loop(down.start, down.stop) as y:
            line = e.variable(items.zeros(BUNDLE))  # summing by rows keeps a large window's error small
            with e.loop(y * job.width + across.start, y * job.width + across.stop) as place:
                value = items.load(job.image + place * job.image_stride, BUNDLE)
                builder.store(items.add(builder.load(line), value), line)
            builder.store(items.add(builder.load(total), builder.load(line)), total)
        divisor = builder.fptrunc(builder.fmul(down.factor, across.factor), items.zeros(1).type.element)
        mean = builder.fdiv(builder.load(total), _repeated(items, divisor))
        items.store(mean, job.out + pixel * job.out_stride)


def _write_maxima(e: Emitter, tile: Tile, job: _Job, places: Int, stride: Int) -> None:
    builder, items, integers = e.builder, Elements(e, tile.compute, tile.compute), Elements(e, int32, int32)

    def look(place: Int) -> tuple[Any, Any]:
        value = items.load(job.image + place * job.image_stride, BUNDLE)
        return value, _repeated(integers, builder.trunc(place.value, ir.IntType(32)))

    with _each_window(e, job) as (pixel, down, across):
        best, where = map(e.variable, look(down.start * job.width + across.start))
        with (
            e.loop(down.start, down.stop) as y,
            e.loop(y * job.width + across.start, y * job.width + across.stop) as place,
        ):
            value, here = look(place)
            takes = beats(builder, value, builder.load(best))
            builder.store(builder.select(takes, value, builder.load(best)), best)
            builder.store(builder.select(takes, here, builder.load(where)), where)
        items.store(builder.load(best), job.out + pixel * job.out_stride)
        integers.store(builder.load(where), places + pixel * stride)


def beats(builder: Any, value: Any, best: Any) -> Any:
    """NaN beats every number, and nothing beats NaN. Of equals, the earlier stays."""
    return builder.and_(builder.fcmp_unordered(">", value, best), builder.fcmp_ordered("ord", best, best))


@intrinsic
def _means(typing_context: Any, key: Any, job: Any) -> Any:
    return typed_routine(_write_means, [_Job], key, job)


@intrinsic
def _maxima(typing_context: object, key: object, job: object, places: object, stride: object) -> object:
    return typed_routine(_write_maxima, [_Job], key, job, places, stride)
