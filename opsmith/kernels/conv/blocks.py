"""Writes what a thread does with one block of pixels: list them, stage the image under them, and move their sums."""

from __future__ import annotations

from typing import NamedTuple

from opsmith.kernels.conv.records import Cut, Record, Strides
from opsmith.kernels.conv.routines import write_clear
from opsmith.kernels.conv.tile import PAIR_BYTES, Table
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.compiler.intrinsics import ir
from opsmith.runtime.cpu import matrix_copy
from opsmith.runtime.cpu.emitter import Emitter, Int, Window

_PLANES_AT_ONCE = 16  # the prefetcher can follow this many


class _Reach(NamedTuple):
    """What a block reads along an axis: `extent` places, of which `size` after the first `lead` are not padding."""

    start: Int  # the first of those, in the image
    extent: Int
    lead: Int
    size: Int


def _reach(cut: Cut[Int], first_output: Int, outputs: Int) -> _Reach:
    first = first_output // cut.period * cut.step + cut.origin
    extent = (outputs - 1) // cut.period * cut.step + cut.span
    start = first.where(first >= 0, 0)
    return _Reach(start, extent, start - first, cut.size.at_most(first + extent) - start)


def _offset(strides: Strides[Int], item: Int, row: Int | int, column: Int | int) -> Int:
    return strides.item * item + strides.row * row + strides.column * column


class Block:
    def __init__(self, e: Emitter, tile: Tile, record: Record[Int], index: Int) -> None:
        self.e, self.tile, self.record = e, tile, record
        batch, down, across = record[:3]
        rest = index // across.blocks
        self.item, self.top = rest // down.blocks * batch.block, rest % down.blocks * down.block
        self.left = index % across.blocks * across.block
        self.items = batch.block.at_most(batch.outputs - self.item)
        self.rows = down.block.at_most(down.outputs - self.top)
        self.columns = across.block.at_most(across.outputs - self.left)

    def list_pixels(self, table: Int, row_phase: Int | int = 0, column_phase: Int | int = 0) -> Table:
        """Fill a table with the offsets, in the stage and in the sums, of the pixels of one phase."""
        e, record, down, across = self.e, self.record, self.record.down, self.record.across
        rows = (self.rows + down.period - 1 - row_phase) // down.period
        columns = (self.columns + across.period - 1 - column_phase) // across.period
        with e.loop(0, self.items) as item, e.loop(0, rows) as row, e.loop(0, columns) as column:
            in_stage = _offset(record.stage, item, row * down.step, column * across.step)
            in_sums = _offset(record.sums, item, row * down.period + row_phase, column * across.period + column_phase)
            pair = table + ((item * rows + row) * columns + column) * PAIR_BYTES
            for place, offset in (pair, in_stage), (pair + 8, in_sums):
                e.builder.store(offset.value, place.pointer(ir.IntType(64)))
        return Table(table, self.items * rows * columns)

    def first_input(self, image: Int) -> Int:
        """Where the block starts to read, or would but for the padding."""
        down, across = (
            _reach(self.record.down, self.top, self.rows),
            _reach(self.record.across, self.left, self.columns),
        )
        return image + _offset(self.record.image, self.item, down.start, across.start)

    def stage(self, address: Int, image: Int, channels: Int) -> None:
        """Copy some channels of what the block reads to `address`, with zeros for padding."""
        e, stage, strides = self.e, self.record.stage, self.record.image
        down, across = (
            _reach(self.record.down, self.top, self.rows),
            _reach(self.record.across, self.left, self.columns),
        )
        rows = down.size.where(e.all_of(down.size >= 1, across.size >= 1), 0)
        with e.loop(0, self.items) as item:
            start, source = address + stage.item * item, self.first_input(image) + strides.item * item
            to = start + stage.row * down.lead + stage.column * across.lead
            for is_planar in e.cases([stage.column >= stage.channel]):
                if is_planar:
                    write_clear(e, self.tile, start, start + stage.item)
                    with e.loop(0, channels.where(rows.is_set, 0)) as channel:
                        plane = Window(source + strides.channel * channel, strides.row, strides.column)
                        self._move(
                            Window(to + stage.channel * channel, stage.row, stage.column), plane, rows, across.size
                        )
                    continue
                end = start + stage.row * (down.extent - 1) + stage.column * across.extent
                with e.loop(0, rows + 1) as row:  # the gap before each row, and that after the last
                    line = to + stage.row * row
                    gap = (line - stage.row + stage.column * across.size).where(row.is_set, start)
                    write_clear(e, self.tile, gap, line.where(row < rows, end))
                bundle = channels.where(strides.channel < strides.column, _PLANES_AT_ONCE)
                with e.loop(0, channels, bundle) as channel, e.loop(0, rows) as row:
                    given = Window(source + strides.row * row, strides.column, strides.channel).at(0, channel)
                    staged = Window(to + stage.row * row, stage.column, stage.channel).at(0, channel)
                    self._move(staged, given, across.size, bundle.at_most(channels - channel))

    def move_sums(self, address: Int, tensor: Int, filters: Int, *, stores: bool) -> None:
        """Store the sums of some filters in a tensor, or else load them from it."""
        e, sums, strides = self.e, self.record.sums, self.record.result
        is_one_run = e.all_of(*(x.row.equals(x.column * self.columns) for x in (sums, strides)))
        rows, length = e.constant(1).where(is_one_run, self.rows), self.columns * self.rows.where(is_one_run, 1)
        with e.loop(0, self.items) as item, e.loop(0, rows) as row:
            near = Window(address + _offset(sums, item, row, 0), sums.column, sums.channel)
            start = tensor + _offset(strides, self.item + item, self.top + row, self.left)
            far = Window(start, strides.column, strides.channel)
            self._move(far if stores else near, near if stores else far, length, filters)

    def _move(self, to: Window, source: Window, rows: Int, columns: Int) -> None:
        matrix_copy.move(self.e, self.tile.compute.itemsize, to, source, rows, columns)
