"""Copies part of an operand, of any strides, into the panels that the tile reads fastest.

A panel is `depth` rows of `pitch` elements in the type of the sums, and holds `width` of the source's
columns. What fills the rest of a row is unspecified, and reaches only sums that are never stored.
For a tile with a pairing, a row holds two of the source's, and an odd last one is paired with zeros.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from opsmith.kernels.gemm.pairs import join
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int, Window
from opsmith.runtime.dtypes import float32

# Reading this many rows side by side keeps the prefetcher on all of them, and each panel's writes together.
_ROWS_AT_ONCE = 8

_Reader = Callable[[Int], Any]  # loads a vector of the source's columns, this many bytes below row 0


class Panels(NamedTuple):
    """An operand as the tile reads it: a run of narrow matrices, each `depth` rows long."""

    address: Int
    depth_stride: Int
    lane_stride: Int
    panel_stride: Int


def pack_b(e: Emitter, tile: Tile, panels: Panels, b: Window, depth: Int, columns: Int) -> None:
    _pack(e, tile, tile.lanes, panels, b, depth, columns, tile.columns)


def pack_columns(e: Emitter, tile: Tile, out: Window, b: Window, depth: Int, columns: Int) -> None:
    """The transpose of B, in panels that abut, is a plain copy with dense columns."""
    panels = Panels(out.address, out.column_stride, out.row_stride, out.row_stride * tile.columns)
    pack_b(e, tile.unpaired, panels, Window(b.address, b.column_stride, b.row_stride), columns, depth)


def pack_a(e: Emitter, tile: Tile, panels: Panels, a: Window, rows: Int, depth: Int) -> None:
    transposed = Window(a.address, a.column_stride, a.row_stride)
    _pack(e, tile, min(tile.lanes, tile.strip_lanes), panels, transposed, depth, rows, tile.rows)


def _pack(e: Emitter, tile: Tile, lanes: int, *args: Any) -> None:
    packer = _PairPacker if tile.pairing else _Packer
    # The width is a run-time value, so that A and B can share one compiled routine.
    e.call(f"pack_{tile.key}_{lanes}", lambda inner, *rest: packer(inner, tile, lanes, *rest).write(), *args)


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
        self.e, self.tile, self.lanes, self.panels, self.source = e, tile, lanes, panels, source
        self.depth, self.columns, self.width = depth // tile.step, columns, width
        self.source_depth = depth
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

    def row(self, read: _Reader, k: Int) -> Any:
        """Row `k` of a panel."""
        return read(self.source.row_stride * k)

    def dense_reader(self, first: Int, count: Int | None) -> _Reader:
        return lambda offset: self.given.load(self.source.at(0, first).address + offset, self.lanes, count)

    def scattered_reader(self, first: Int) -> _Reader:
        columns = self.column_addresses(first)
        return lambda offset: self.given.load_pieces([column + offset for column in columns], 1)

    def copy(self) -> None:
        e = self.e
        with e.loop(0, self.depth, _ROWS_AT_ONCE) as top:
            bottom = (top + _ROWS_AT_ONCE).at_most(self.depth)
            for first, destination in self.each_vector():
                left = self.columns - first
                for is_ragged in e.cases([left >= self.lanes]):
                    with e.loop(top, bottom) as k:
                        row = self.row(self.dense_reader(first, left if is_ragged else None), k)
                        self.packed.store(row, destination + self.panels.depth_stride * k)

    def gather(self) -> None:
        for first, destination in self.each_vector():
            read = self.scattered_reader(first)
            with self.e.loop(0, self.depth) as k:
                self.packed.store(self.row(read, k), destination + self.panels.depth_stride * k)

    def transpose(self) -> None:
        group = self.group
        for first, destination in self.each_vector():
            columns = self.column_addresses(first)
            with self.e.loop(0, self.depth, group) as start:
                k = start.at_most(self.depth - group)  # the last block overlaps the one before
                addresses = [column + k * self.given.size for column in columns]
                for i, row in enumerate(self.given.load_transposed(addresses, group)):
                    self.packed.store(row, destination + self.panels.depth_stride * (k + i))


class _PairPacker(_Packer):
    def write(self) -> None:
        super().write()
        # Both operands get the zeros, so that none of them meets an infinity.
        with self.e.when(self.depth * 2 < self.source_depth):
            for first, destination in self.each_vector():
                last = self.scattered_reader(first)(self.source.row_stride * (self.source_depth - 1))
                row = join(self.e.builder, last, self.packed.zeros(self.lanes))
                self.packed.store(row, destination + self.panels.depth_stride * self.depth)

    def row(self, read: _Reader, k: Int) -> Any:
        stride = self.source.row_stride
        return join(self.e.builder, read(stride * k * 2), read(stride * (k * 2 + 1)))

    def transpose(self) -> None:
        """A source that is dense along K already holds pairs, which move like float32s."""
        words = self.source._replace(row_stride=self.source.row_stride * 2)
        tile = replace(self.tile.unpaired, dtype=float32)
        _Packer(self.e, tile, self.lanes, self.panels, words, self.depth, self.columns, self.width).transpose()
