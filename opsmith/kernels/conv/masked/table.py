"""Lists the vectors of a plane. Offsets are in bytes, and a mask has a bit for each lane."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from opsmith.kernels.conv.layout import Array, TapTable, ceil_div
from opsmith.kernels.simd.tile_shape import Tile

TAPS = 3
# The words of an entry. It has masks for the window's rows, for its columns, and for two rows of results.
SOURCE, TARGET, ROW_MASKS, COLUMN_MASKS, TARGET_MASKS, ENTRY_WORDS = 0, 1, 2, 5, 8, 10
_MOST_VECTORS = 1 << 14  # the table has to stay in the second-level cache
_MOST_PIXELS = 1 << 24  # offsets have 32 bits
_SHORTEST_RUN, _FEWEST_LANES = 4, 36


class Form(NamedTuple):
    """Lanes are `step` inputs and `period` outputs apart, and each reads a square of `span` inputs."""

    step: int
    period: int
    span: int


# The last is the transpose of the second: a lane makes a square of four results from four inputs.
FORMS = {"unit": Form(1, 1, TAPS), "strided": Form(2, 1, TAPS), "spread": Form(1, 2, 2)}


class Axis(NamedTuple):
    """Lane `i` of `lanes` reads from input `i * step + source` on, and writes from output `i * period + target` on."""

    form: str
    is_flipped: bool
    lanes: int
    source: int
    target: int

    @classmethod
    def of(cls, reading: TapTable) -> Axis | None:
        # How far each tap's input lies from its output, on the finer of their two grids.
        shifts = {tap: at * reading.period - phase for phase, taps in enumerate(reading.taps) for tap, at in taps}
        if sorted(shifts) != list(range(TAPS)) or abs(shifts[1] - shifts[0]) != 1 or reading.step * reading.period > 2:
            return None
        if reading.period == 1:
            form = "unit" if reading.step == 1 else "strided"
            return cls(form, shifts[1] < shifts[0], reading.outputs, min(shifts.values()), 0)
        skipped, odd = divmod(shifts[0], 2)
        return cls("spread", False, ceil_div(reading.outputs + odd, 2), skipped - 1, -odd)


class Vectors:
    def __init__(self, tile: Tile, readings: tuple[TapTable, TapTable], down: Axis, across: Axis) -> None:
        self.tile, self.readings, self.down, self.across = tile, readings, down, across
        step, _, span = FORMS[across.form]
        self.used = (tile.lanes * step - span) // step + 1  # the last inputs of a load are only neighbours
        # If rows of inputs are as long as those of outputs, a vector can pass from one to the next.
        is_flat = across.form == "unit" and readings[1].outputs == readings[1].size
        self.runs, self.run = (1, down.lanes * across.lanes) if is_flat else (down.lanes, across.lanes)

    @property
    def is_worthwhile(self) -> bool:
        pixels = self.readings[0].size * self.readings[1].size
        fits = self.runs * ceil_div(self.run, self.used) <= _MOST_VECTORS and pixels <= _MOST_PIXELS
        is_roomy = self.run >= _SHORTEST_RUN and self.runs * self.run >= _FEWEST_LANES
        return fits and is_roomy and self.down.form == self.across.form

    def table(self) -> Array:
        (vertical, horizontal), down, across = self.readings, self.down, self.across
        (step, period, _), lanes = FORMS[across.form], self.tile.lanes
        starts = np.arange(0, self.run, self.used)
        counts = np.tile(np.minimum(self.run - starts, self.used), self.runs)[:, None]
        row, column = np.divmod(np.add.outer(np.arange(self.runs) * self.run, starts).reshape(-1, 1), across.lanes)

        table = np.zeros((len(row), ENTRY_WORDS), np.int64)
        source = (row * step + down.source) * horizontal.size + column * step + across.source
        columns = (column + np.arange(lanes)) % across.lanes * step + across.source
        for i in range(TAPS):
            # A row of padding lies outside the plane. The columns' masks see to the rest.
            places = source + i * horizontal.size + np.arange(lanes * step)
            table[:, ROW_MASKS + i] = _bits(_within(places, vertical.size * horizontal.size))
            table[:, COLUMN_MASKS + i] = _bits(_within(columns + i, horizontal.size) & (np.arange(lanes) < counts))
        top, left, written = row * period + down.target, column * period + across.target, np.arange(lanes * period)
        is_result = (written < counts * period) & (period == 1 or _within(left + written, horizontal.outputs))
        for i in range(period):
            table[:, TARGET_MASKS + i] = _bits(is_result & _within(top + i, vertical.outputs))
        table[:, [SOURCE, TARGET]] = np.c_[source, top * horizontal.outputs + left] * self.tile.compute.itemsize
        return table.astype(np.int32)


def _within(places: Array, size: int) -> Array:
    return (places >= 0) & (places < size)


def _bits(lanes: Array) -> Array:
    return np.asarray(lanes @ (1 << np.arange(lanes.shape[1])))
