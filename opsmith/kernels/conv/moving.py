"""Copies a matrix between any two layouts, touching nothing outside either."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.gemm.elements import Elements
from opsmith.kernels.gemm.emitter import Emitter, Int, Window
from opsmith.kernels.gemm.shape import Tile


def move(e: Emitter, tile: Tile, to: Window, source: Window, rows: Int, columns: Int) -> None:
    """Vectors run along the rows of `to`, or along its columns if those are what is dense."""
    size = tile.compute.itemsize
    keeps = e.all_of(to.column_stride.equals(size), e.builder.or_(columns >= 2, rows < 2))

    def turned(window: Window) -> Window:
        _, down, across = window
        return Window(window.address, down.where(keeps, across), across.where(keeps, down))

    def write(e: Emitter, to: Window, source: Window, rows: Int, columns: Int) -> None:
        items, is_dense = Elements(e, tile.compute, tile.compute), to.column_stride.equals(size)
        cases = [e.all_of(is_dense, stride.equals(size)) for stride in (source.column_stride, source.row_stride)]
        for case in e.cases(cases):
            (_copy, _transpose, _scatter)[case](e, items, tile.lanes, to, source, rows, columns)

    shape = rows.where(keeps, columns), columns.where(keeps, rows)
    e.call(f"move_{tile.key}", write, turned(to), turned(source), *shape)


def _copy(e: Emitter, items: Elements, lanes: int, to: Window, source: Window, rows: Int, columns: Int) -> None:
    whole = columns.round_down(lanes)
    with e.loop(0, rows) as row:
        here, there = source.at(row, 0).address, to.at(row, 0).address
        with e.loop(0, whole * items.size, lanes * items.size) as offset:
            items.store(items.load(here + offset, lanes), there + offset)
        with e.when(whole < columns):
            offset, left = whole * items.size, columns - whole
            items.store(items.load(here + offset, lanes, left), there + offset, left)


def _scatter(e: Emitter, items: Elements, lanes: int, to: Window, source: Window, rows: Int, columns: Int) -> None:
    with e.loop(0, rows) as row, e.loop(0, columns) as column:
        items.store(items.load(source.at(row, column).address, 1), to.at(row, column).address)


def _transpose(e: Emitter, items: Elements, lanes: int, to: Window, source: Window, rows: Int, columns: Int) -> None:
    # The inner loop runs along the longer side, which is the pixels of an image: few streams of memory at a time.
    is_tall = rows >= columns
    with (
        e.loop(0, columns.where(is_tall, rows), lanes) as outer,
        e.loop(0, rows.where(is_tall, columns), lanes) as inner,
    ):
        # A last square overlaps the one before, so only a matrix smaller than a square needs masks.
        height, width = rows.at_most(lanes), columns.at_most(lanes)
        top = inner.where(is_tall, outer).at_most(rows - height)
        left = outer.where(is_tall, inner).at_most(columns - width)
        for is_small in e.cases([e.all_of(rows >= lanes, columns >= lanes)]):
            here, there = source.at(top, left).address, to.at(top, left).address
            vectors = []
            for i in range(lanes):
                vectors.append(items.load(here, lanes, height if is_small else None))
                step = source.column_stride.where(width >= i + 2, 0) if is_small else source.column_stride
                here = (here + step).opaque()
            for i, vector in enumerate(_transposed(items, vectors)):
                if is_small:
                    with e.when(height >= i + 1):
                        items.store(vector, there, width)
                else:
                    items.store(vector, there)
                there = (there + to.row_stride).opaque()


def _transposed(items: Elements, vectors: list[Any]) -> list[Any]:
    """Each round swaps one bit of the vector's number with the same bit of the lane's."""
    lanes = len(vectors)
    for bit in (1 << power for power in range(lanes.bit_length() - 1)):
        low = [lanes + lane - bit if lane & bit else lane for lane in range(lanes)]
        high = [place + bit for place in low]
        vectors = [items.shuffle(vectors[i & ~bit], vectors[i | bit], high if i & bit else low) for i in range(lanes)]
    return vectors
