"""Copies a matrix between any two layouts, touching nothing outside either.

Masked stores are slow on some processors, so a last vector or tile overlaps the one before it, and a matrix that is
too small for one takes a narrower one.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int, Window
from opsmith.runtime.cpu.target import target
from opsmith.runtime.dtypes import float32, float64, int8, int16

_CARRIERS = {dtype.itemsize: dtype for dtype in (int8, int16, float32, float64)}
_STRANDS = 2, 3, 4  # a dense matrix this narrow is woven or unwoven by shuffles


def move(e: Emitter, size: int, to: Window, source: Window, rows: Int, columns: Int) -> None:
    """Elements have `size` bytes. Vectors run along the rows of `to`, or along its columns if those are dense."""
    keeps = e.all_of(to.column_stride.equals(size), e.builder.or_(columns >= 2, rows < 2))
    keeps = e.builder.or_(keeps, e.all_of(e.builder.not_(to.row_stride.equals(size)), columns >= rows.at_most(4)))

    def turned(window: Window) -> Window:
        _, down, across = window
        return Window(window.address, down.where(keeps, across), across.where(keeps, down))

    shape = rows.where(keeps, columns), columns.where(keeps, rows)
    e.call(f"move_{size}", lambda inner, *rest: _Move(inner, size, *rest).write(), turned(to), turned(source), *shape)


class _Move:
    def __init__(self, e: Emitter, size: int, to: Window, source: Window, rows: Int, columns: Int) -> None:
        self.e, self.size, self.to, self.source, self.rows, self.columns = e, size, to, source, rows, columns
        self.items = Elements(e, _CARRIERS[size], _CARRIERS[size])
        self.lanes = min(target().vector_bytes // size, 16)

    def write(self) -> None:
        e, size, source = self.e, self.size, self.source
        with e.when(e.all_of(self.to.column_stride.equals(size), self.columns >= 2)):
            with self.way(source.column_stride.equals(size)):
                self.copy(repeats=False)
            with e.when(source.row_stride.equals(size)):
                self.narrow()
            with self.way(source.column_stride.equals(0)):
                self.copy(repeats=True)
            with e.when(source.row_stride.equals(size)):
                self.transpose()
        with e.loop(0, self.rows) as row, e.loop(0, self.columns) as column:
            self.items.store(self.items.load(source.at(row, column).address, 1), self.to.at(row, column).address)

    @contextlib.contextmanager
    def way(self, *conditions: object) -> Iterator[None]:
        """What the block writes does the whole job, if the conditions hold."""
        with self.e.when(self.e.all_of(*conditions)):
            yield
            self.e.builder.ret_void()

    @contextlib.contextmanager
    def steps(self, count: Int, step: int | Int) -> Iterator[Int]:
        with self.e.loop(0, count, step) as start:
            yield start.at_most(count - step)

    def copy(self, *, repeats: bool) -> None:
        e, items, size = self.e, self.items, self.size
        widest = 2 * target().vector_bytes // size
        widths = [widest >> shift for shift in range(widest.bit_length() - 1)]
        for case in e.cases([self.columns >= lanes for lanes in widths[:-1]]):
            lanes = widths[case]
            last = (self.columns - lanes) * size
            with e.loop(0, self.rows) as row:
                here, there = self.source.at(row, 0).address, self.to.at(row, 0).address
                repeated = items.broadcast(here, lanes) if repeats else None
                with e.loop(0, last, lanes * size) if lanes == widest else contextlib.nullcontext(0) as offset:
                    items.store(repeated or items.load(here + offset, lanes), there + offset)
                items.store(repeated or items.load(here + last, lanes), there + last)

    def narrow(self) -> None:
        rows, columns, lanes = self.rows, self.columns, self.lanes
        for strands in _STRANDS:
            pitch = strands * self.size
            with self.way(columns.equals(strands), self.to.row_stride.equals(pitch), rows >= lanes):
                self.weave(strands)
            with self.way(rows.equals(strands), self.source.column_stride.equals(pitch), columns >= lanes):
                self.unweave(strands)

    def transpose(self) -> None:
        lanes, group = self.lanes, min(16 // self.size, 8)
        for height, width in dict.fromkeys([(lanes, lanes), (group, lanes), (group, group)]):
            with self.way(self.rows >= height, self.columns >= width):
                self.tiles(height, width, group)

    def weave(self, strands: int) -> None:
        items, lanes = self.items, self.lanes
        with self.steps(self.rows, lanes) as top:
            starts = [self.source.at(top, i % strands).address for i in range(2 if strands == 2 else 4)]
            joined = items.load_pieces(starts, lanes)
            places = [i % strands * lanes + i // strands for i in range(strands * lanes)]
            items.store(items.shuffle(joined, joined, places), self.to.at(top, 0).address)

    def unweave(self, strands: int) -> None:
        items, lanes = self.items, self.lanes
        with self.steps(self.columns, lanes) as left:
            woven = items.load(self.source.at(0, left).address, strands * lanes)
            for i in range(strands):
                items.store(
                    items.shuffle(woven, woven, range(i, strands * lanes, strands)), self.to.at(i, left).address
                )

    def tiles(self, height: int, width: int, group: int) -> None:
        """The inner loop runs along the longer side, so that there are few streams of memory at a time."""
        e, items, rows, columns = self.e, self.items, self.rows, self.columns
        is_tall = columns < rows
        down, across = e.constant(height), e.constant(width)
        with (
            self.steps(columns.where(is_tall, rows), across.where(is_tall, down)) as outer,
            self.steps(rows.where(is_tall, columns), down.where(is_tall, across)) as inner,
        ):
            top, left = inner.where(is_tall, outer), outer.where(is_tall, inner)
            here, there = [self.source.at(top, left).address], self.to.at(top, left).address
            for _ in range(1, width):
                here.append((here[-1] + self.source.column_stride).opaque())
            parts = [[address + row * self.size for address in here] for row in range(0, height, group)]
            for vector in [vector for starts in parts for vector in items.load_transposed(starts, group)]:
                items.store(vector, there)
                there = (there + self.to.row_stride).opaque()
