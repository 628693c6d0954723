"""Products with very few columns, which would leave most of the tile's lanes idle: vectors run along K."""

from __future__ import annotations

from opsmith.kernels.gemm.epilogue import Destination, store_sums
from opsmith.kernels.simd.prefetching import prefetch
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int, Window

DOT_ROWS = 4  # more rows a page apart would evict each other from the first-level cache
_AHEAD = 2048  # bytes


def dots(e: Emitter, tile: Tile, to: Destination, a: Window, b: Window, rows: Int, columns: Int, depth: Int) -> None:
    def write(e: Emitter, to: Destination, a: Window, b: Window, rows: Int, columns: Int, depth: Int) -> None:
        size = tile.compute.itemsize
        spill = Window(e.stack_bytes(DOT_ROWS * size), e.constant(size), e.constant(size))
        # A group's rows lie far apart, so that each is part of a long stream, which the processor fetches ahead.
        gap = rows // DOT_ROWS
        for start, stop, height in ((e.constant(0), gap, DOT_ROWS), (gap * DOT_ROWS, rows, 1)):
            with e.loop(start, stop) as top, e.loop(0, columns) as column:
                _column(e, tile, spill, _spread(a.at(top, 0), gap), b.at(0, column).address, height, depth)
                place = to.at(top, column)
                place = place._replace(out=_spread(place.out, gap), bias=_spread(place.bias, gap))
                store_sums(e, tile, place, spill, e.constant(height), e.constant(1))

    e.call(f"dots_{tile.key}", write, to, a, b, rows, columns, depth)


def _spread(window: Window, gap: Int) -> Window:
    return window._replace(row_stride=window.row_stride * gap)


def _column(e: Emitter, tile: Tile, out: Window, a: Window, b: Int, height: int, depth: Int) -> None:
    builder = e.builder
    given, summed = Elements(e, tile.dtype, tile.compute), Elements(e, tile.compute, tile.compute)
    widest = tile.lanes * (4 if height == 1 else 2)  # enough sums to hide the latency of a multiply-add
    totals = [summed.zeros(1)] * height
    start = e.constant(0)
    for lanes in dict.fromkeys((widest, tile.lanes, 1)):
        stop = depth.round_down(lanes)
        slots = [e.variable(summed.zeros(lanes)) for _ in range(height)]
        with e.loop(start, stop, lanes) as k:
            factor = summed.load(b + k * summed.size, lanes)
            for row, slot in enumerate(slots):
                address = a.at(row, 0).address + k * given.size
                if lanes == widest:
                    prefetch(e, address + _AHEAD, lanes * given.size)
                vector = given.load(address, lanes)
                builder.store(summed.mul_add(vector, factor, builder.load(slot)), slot)
        totals = [summed.add(t, summed.sum_lanes(builder.load(slot))) for t, slot in zip(totals, slots, strict=True)]
        start = stop
    for row, total in enumerate(totals):
        summed.store(total, out.at(row, 0).address)
