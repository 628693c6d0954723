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
_UNROLLED, _LONG = 4, 16


def move(e: Emitter, size: int, to: Window, source: Window, rows: Int, columns: Int, *stack: Int) -> None:
    """Elements have `size` bytes. Vectors run along the rows of `to`, or along its columns if those are dense.

    A `stack` repeats the move: it is a number of matrices, and how far apart they are in `to` and in `source`.
    """
    keeps = e.all_of(to.column_stride.equals(size), e.builder.or_(columns >= 2, rows < 2))
    keeps = e.builder.or_(keeps, e.builder.not_(to.row_stride.equals(size)))
    windows = (_turned_unless(keeps, window) for window in (to, source))
    shape = rows.where(keeps, columns), columns.where(keeps, rows)
    name = f"move_{size}_stack" if stack else f"move_{size}"
    e.call(name, lambda inner, *rest: _Move(inner, size, *rest).write(), *windows, *shape, *stack)


def _turned_unless(keeps: object, window: Window) -> Window:
    address, down, across = window
    return Window(address, down.where(keeps, across), across.where(keeps, down))


class _Move:
    def __init__(self, e: Emitter, size: int, to: Window, source: Window, rows: Int, columns: Int, *stack: Int) -> None:
        self.stack = stack
        self.e, self.size, self.to, self.source, self.rows, self.columns = e, size, to, source, rows, columns
        self.items = Elements(e, _CARRIERS[size], _CARRIERS[size])
        self.lanes = min(target().vector_bytes // size, 16)

    def write(self) -> None:
        e, size, source = self.e, self.size, self.source
        with e.when(e.all_of(self.to.column_stride.equals(size), self.columns >= 2)):
            is_dense, is_long = self.to.row_stride.equals(self.columns * size), self.rows >= 4 * self.lanes
            with self.way(source.row_stride.equals(0), self.columns < self.lanes, is_dense, is_long):
                self.repeat_row()
            with self.way(source.column_stride.equals(size)):
                self.copy(repeats=False)
            with e.when(source.row_stride.equals(size)):
                self.narrow()
            with self.way(source.column_stride.equals(0)):
                self.copy(repeats=True)
            with e.when(source.row_stride.equals(size)):
                self.transpose()
            with self.way(source.column_stride.equals(2 * size), self.columns >= self.lanes):
                self.every_other()
        with self.each_matrix():
            self.singly()

    @contextlib.contextmanager
    def way(self, *conditions: object) -> Iterator[None]:
        """What the block writes does the whole job, if the conditions hold."""
        with self.e.when(self.e.all_of(*conditions)):
            with self.each_matrix():
                yield
            self.e.builder.ret_void()

    @contextlib.contextmanager
    def each_matrix(self) -> Iterator[None]:
        """This loop is inside the choice of a way, which takes longer than moving a tiny matrix."""
        if not self.stack:
            yield
            return
        (count, to_step, source_step), to, source = self.stack, self.to, self.source
        with self.e.loop(0, count) as index:
            self.to = to._replace(address=to.address + to_step * index)
            self.source = source._replace(address=source.address + source_step * index)
            yield
        self.to, self.source = to, source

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

    def repeat_row(self) -> None:
        """The first rows, written singly, are a pattern from which a vector for any place can be loaded."""
        e, items, lanes, columns, start = self.e, self.items, self.lanes, self.columns, self.to.address
        with e.loop(0, 2 * lanes, columns) as first, e.loop(0, columns) as column:
            items.store(items.load(self.source.at(0, column).address, 1), start + (first + column) * self.size)
        last = self.rows * columns - lanes
        pattern, ending = (items.load(start + offset, lanes) for offset in (0, last % columns * self.size))
        with e.loop(0, last * self.size, (e.constant(lanes) - e.constant(lanes) % columns) * self.size) as offset:
            items.store(pattern, start + offset)
        items.store(ending, start + last * self.size)

    def every_other(self) -> None:
        items, lanes = self.items, self.lanes
        places = [2 * i + (2 * i >= lanes) for i in range(lanes)]
        with self.e.loop(0, self.rows) as row, self.steps(self.columns, lanes) as left:
            # The second half starts one early, so as to end on the last element.
            start = self.source.at(row, left).address
            halves = items.load(start, lanes), items.load(start + (lanes - 1) * self.size, lanes)
            items.store(items.shuffle(*halves, places), self.to.at(row, left).address)

    def singly(self) -> None:
        """Several elements to a turn, along the longer side."""
        e, items, is_wide = self.e, self.items, self.columns >= self.rows.at_most(_LONG)
        to, source = (_turned_unless(is_wide, window) for window in (self.to, self.source))
        lines, length = self.rows.where(is_wide, self.columns), self.columns.where(is_wide, self.rows)
        for is_short in e.cases([length >= _UNROLLED]):
            count = 1 if is_short else _UNROLLED
            with e.loop(0, lines) as line, self.steps(length, count) as start:
                here, there = (window.at(line, start).address.opaque() for window in (source, to))
                for i in range(count):
                    items.store(items.load(here + source.column_stride * i, 1), there + to.column_stride * i)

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
        for height, width in dict.fromkeys(
            [(lanes, lanes), (group, lanes), (group, min(2 * group, lanes)), (group, group)]
        ):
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
