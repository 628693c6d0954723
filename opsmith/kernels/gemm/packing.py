"""Copies part of an operand, of any strides, into the panels that the tile reads fastest.

A panel is `depth` rows of `pitch` elements in the type of the sums, and holds `width` of the source's
columns. What fills the rest of a row is unspecified, and reaches only sums that are never stored.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from opsmith.kernels.gemm.elements import Elements
from opsmith.kernels.gemm.emitter import Emitter, Int, Window
from opsmith.kernels.gemm.shape import Tile

# Reading this many rows side by side keeps the prefetcher on all of them, and each panel's writes together.
_ROWS_AT_ONCE = 8


class Panels(NamedTuple):
    """An operand as the tile reads it: a run of narrow matrices, each `depth` rows long."""

    address: Int
    depth_stride: Int
    lane_stride: Int
    panel_stride: Int


def pack_b(e: Emitter, tile: Tile, panels: Panels, b: Window, depth: Int, columns: Int) -> None:
    _pack(e, tile, tile.lanes, panels, b, depth, columns, tile.columns)


def pack_a(e: Emitter, tile: Tile, panels: Panels, a: Window, rows: Int, depth: Int) -> None:
    transposed = Window(a.address, a.column_stride, a.row_stride)
    _pack(e, tile, min(tile.lanes, tile.strip_lanes), panels, transposed, depth, rows, tile.rows)


def _pack(e: Emitter, tile: Tile, lanes: int, *args: Any) -> None:
    # The width is a run-time value, so that A and B can share one compiled routine.
    e.call(f"pack_{tile.key}_{lanes}", lambda inner, *rest: _Packer(inner, tile, lanes, *rest).write(), *args)


class _Packer:
    def __init__(
        self,
        e: Emitter,
        tile: Tile,
        lanes: int,
        panels: Panels,
        source: Window,
        depth: Int,
        columns: Int,
        width: Int,
    ) -> None:
        self.e, self.lanes, self.panels, self.source = e, lanes, panels, source
        self.depth, self.columns, self.width = depth, columns, width
        self.given, self.packed = (
            Elements(e, tile.dtype, tile.compute),
            Elements(e, tile.compute, tile.compute),
        )
        self.group = 16 // self.packed.size  # shuffles are cheapest within 128 bits

    def write(self) -> None:
        e, size = self.e, self.given.size
        can_transpose = e.all_of(self.source.row_stride.equals(size), self.depth >= self.group)
        for case in e.cases([can_transpose, self.source.column_stride.equals(size)]):
            (self.transpose, self.copy, self.gather)[case]()

    def each_vector(self) -> Any:
        """Loop over the source's columns a vector at a time; yields the first, and where its row 0 goes."""
        e = self.e
        panel = e.variable(self.panels.address.value)
        with e.loop(0, self.columns, self.width) as start:
            address = Int(e.builder, e.builder.load(panel))
            with e.loop(0, (self.columns - start).at_most(self.width), self.lanes) as lane:
                yield start + lane, address + lane * self.packed.size
            e.builder.store((address + self.panels.panel_stride).value, panel)

    def column_addresses(self, first: Int) -> list[Int]:
        return [self.source.at(0, (first + i).at_most(self.columns - 1)).address for i in range(self.lanes)]

    def copy(self) -> None:
        e, given = self.e, self.given
        with e.loop(0, self.depth, _ROWS_AT_ONCE) as top:
            bottom = (top + _ROWS_AT_ONCE).at_most(self.depth)
            for first, destination in self.each_vector():
                left = self.columns - first
                for is_ragged in e.cases([left >= self.lanes]):
                    with e.loop(top, bottom) as k:
                        row = given.load(self.source.at(k, first).address, self.lanes, left if is_ragged else None)
                        self.packed.store(row, destination + self.panels.depth_stride * k)

    def gather(self) -> None:
        for first, destination in self.each_vector():
            columns = self.column_addresses(first)
            with self.e.loop(0, self.depth) as k:
                row = self.given.load_pieces([column + self.source.row_stride * k for column in columns], 1)
                self.packed.store(row, destination + self.panels.depth_stride * k)

    def transpose(self) -> None:
        group = self.group
        for first, destination in self.each_vector():
            columns = self.column_addresses(first)
            with self.e.loop(0, self.depth, group) as start:
                k = start.at_most(self.depth - group)  # the last block overlaps the one before
                addresses = [column + k * self.given.size for column in columns]
                blocks = [self.given.load_pieces(addresses[i::group], group) for i in range(group)]
                for i, row in enumerate(self.transpose_groups(blocks)):
                    self.packed.store(row, destination + self.panels.depth_stride * (k + i))

    def transpose_groups(self, vectors: list[Any]) -> list[Any]:
        """Transpose each square that `group` vectors form within one 128-bit stretch of their lanes."""
        group, half = self.group, self.group // 2
        low = [i - i % group + i % group // 2 + i % 2 * self.lanes for i in range(self.lanes)]
        high = [place + half for place in low]
        for _ in range(half):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [self.packed.shuffle(a, b, places) for a, b in pairs for places in (low, high)]
        return vectors
