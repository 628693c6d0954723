"""The register tile, and the loops that sweep it over a block of the output.

A strip of A stays in the first-level cache while the panels of B stream past it from the second. The
tile reads A an element at a time, so A needs no packing where its strides suit the cache.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opsmith.kernels.gemm.epilogue import Destination, store_sums
from opsmith.kernels.gemm.packing import Panels
from opsmith.kernels.gemm.pairs import dot2
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int, Window

_Slots = dict[tuple[int, int], Any]


def multiply(
    e: Emitter, tile: Tile, to: Destination, a: Panels, b: Panels, rows: Int, columns: Int, depth: Int
) -> None:
    def write(e: Emitter, to: Destination, a: Panels, b: Panels, rows: Int, columns: Int, depth: Int) -> None:
        heights = (1, 2, 4, tile.rows)
        spill = e.stack_bytes(tile.rows * tile.vectors * tile.vector_bytes)
        with e.loop(0, (rows + tile.rows - 1) // tile.rows) as strip:
            top = strip * tile.rows
            height = (rows - top).at_most(tile.rows)
            args = (
                to.at(top, 0),
                a._replace(address=a.address + a.panel_stride * strip),
                b,
                height,
                columns,
                depth,
                spill,
            )
            for case in e.cases([height < limit + 1 for limit in heights[:-1]]):
                e.call(f"strip_{tile.key}_{heights[case]}", _strip_writer(tile, heights[case]), *args)

    e.call(f"multiply_{tile.key}", write, to, a, b, rows, columns, (depth + (tile.step - 1)) // tile.step)


def _strip_writer(tile: Tile, height: int) -> Callable[..., None]:
    """Sweeps a tile of `height` rows along a strip that may have fewer; the last is then read twice."""

    def write(
        e: Emitter, to: Destination, a: Panels, b: Panels, rows: Int, columns: Int, depth: Int, spill: Int
    ) -> None:
        items = Elements(e, tile.compute, tile.compute)
        if tile.pairing:  # pairs are always packed, and known strides free the registers that would hold them
            a = a._replace(depth_stride=e.constant(tile.strip_lanes * items.size))
            b = b._replace(depth_stride=e.constant(tile.columns * items.size))
        a_rows = [a.address + a.lane_stride * (rows - 1).at_most(row) for row in range(height)]
        bias_is_simple = e.builder.or_(to.bias.column_stride.equals(items.size), to.bias.column_stride.equals(0))
        is_simple = e.all_of(rows.equals(height), to.out.column_stride.equals(items.size), bias_is_simple)
        with e.loop(0, (columns + tile.columns - 1) // tile.columns) as panel:
            left = panel * tile.columns
            width = (columns - left).at_most(tile.columns)
            for case in e.cases([width < limit * tile.lanes + 1 for limit in range(1, tile.vectors)]):
                vectors = case + 1
                sums = {(i, j): e.variable(items.zeros(tile.lanes)) for i in range(height) for j in range(vectors)}
                with e.loop(0, depth) as k:
                    b_row = b.address + b.panel_stride * panel + b.depth_stride * k
                    offset = (a.depth_stride * k).opaque()
                    _step(e, tile, items, sums, [row + offset for row in a_rows], b_row, vectors)
                for is_edge in e.cases([e.all_of(is_simple, width.equals(vectors * tile.lanes))]):
                    if is_edge:
                        window = Window(spill, e.constant(vectors * tile.vector_bytes), e.constant(items.size))
                        for (i, j), slot in sums.items():
                            items.store(e.builder.load(slot), window.at(i, j * tile.lanes).address)
                        store_sums(e, tile, to.at(0, left), window, rows, width)
                    else:
                        _store_whole(e, tile, items, sums, to.at(0, left))

    return write


def _step(e: Emitter, tile: Tile, items: Elements, sums: _Slots, a: list[Int], b: Int, vectors: int) -> None:
    b_row = [items.load(b + j * tile.vector_bytes, tile.lanes) for j in range(vectors)]
    for i, address in enumerate(a):
        factor = items.broadcast(address, tile.lanes)
        for j, vector in enumerate(b_row):
            total = e.builder.load(sums[i, j])
            if tile.pairing:
                total = dot2(e.builder, tile, total, factor, vector)
            else:
                total = items.mul_add(factor, vector, total)
            e.builder.store(total, sums[i, j])


def _store_whole(e: Emitter, tile: Tile, items: Elements, sums: _Slots, to: Destination) -> None:
    """The epilogue straight from the registers."""
    builder = e.builder

    def place(window: Window, i: int, j: int) -> Int:
        return window.at(i, 0).address + j * tile.vector_bytes

    def add(term: Callable[[int, int], Any]) -> None:
        for (i, j), slot in sums.items():
            builder.store(items.add(builder.load(slot), term(i, j)), slot)

    with e.when(to.accumulate.is_set):
        add(lambda i, j: items.load(place(to.out, i, j), tile.lanes))
    with e.when(to.bias.address.is_set):
        for is_per_row in e.cases([to.bias.column_stride.is_set]):
            if is_per_row:
                add(lambda i, j: items.broadcast(place(to.bias, i, 0), tile.lanes))
            else:
                add(lambda i, j: items.load(place(to.bias, i, j), tile.lanes))
    with e.when(to.relu.is_set):
        for slot in sums.values():
            builder.store(items.relu(builder.load(slot)), slot)
    for (i, j), slot in sums.items():
        items.store(builder.load(slot), place(to.out, i, j))
