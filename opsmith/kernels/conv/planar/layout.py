"""How planes are cut into bands of rows, and where a thread keeps the parts of one. Sizes count elements."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from opsmith.kernels.conv.layout import Array, TapTable, ceil_div, round_up
from opsmith.kernels.conv.planar.tile import MOST_FILTERS, MOST_VECTORS
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.plans.plan import WORKSPACE_BYTES

_NEAR_BYTES, _BAND_BYTES = 12 << 10, 128 << 10  # of staged planes: to bundle groups up to, and to cut bands down to
_FEWEST_PIXELS = 36
_LONGEST_STRIDE = 4


class Planes:
    """`groups` convolutions from `channels` to `filters`. A turn is one output of each phase of a `TapTable`."""

    def __init__(self, tile: Tile, batch: int, shape: tuple[int, ...], down: TapTable, across: TapTable) -> None:
        self.tile, self.batch, self.down, self.across = tile, batch, down, across
        self.groups, self.filters, self.channels = shape[:3]
        self.size = tile.compute.itemsize
        self.rows, self.columns = (ceil_div(axis.outputs, axis.period) for axis in (down, across))
        self.reach, reach_across = ((len(axis.offsets) - 1) // axis.step for axis in (down, across))

        # The zeros before a row also serve as those after the row above.
        extent = (self.columns - 1) * across.step + len(across.offsets)
        self.lead, self.skipped = max(-across.offsets[0], 0), max(across.offsets[0], 0)
        self.width = min(across.size - self.skipped, extent - self.lead)
        self.pitch = max(self.columns, ceil_div(max(self.lead + self.width, extent - self.lead), across.step))

        phases, periods = down.step * across.step, down.period * across.period
        row_bytes = self.pitch * self.size * (self.channels * phases + self.filters * periods)
        self.bands = ceil_div(self.rows, max(_BAND_BYTES // row_bytes - self.reach, 2 * self.reach, 1))
        self.band = ceil_div(self.rows, self.bands)
        self.bundle = max(min(_NEAR_BYTES // (row_bytes * self.band), self.groups // 8), 1)
        self.plane = round_up((self.band + self.reach) * self.pitch + reach_across + tile.lanes, tile.lanes)
        self.sum_plane = round_up(self.band * self.pitch, MOST_VECTORS * tile.lanes)
        # The lengths of one column phase of everything that is staged, and of all the sums.
        self.strand = self.bundle * self.channels * down.step * self.plane
        self.sum_strand = self.bundle * self.filters * down.period * self.sum_plane
        slack = MOST_VECTORS * tile.lanes
        lengths = [self.strand * across.step + slack, self.sum_strand * across.period]
        regions = lengths[0], lengths[0] * (across.step > 1), lengths[1], lengths[1] * (across.period > 1)
        self.ends = list(itertools.accumulate(length * self.size for length in regions))

    @property
    def is_worthwhile(self) -> bool:
        strides = [stride for axis in (self.down, self.across) for stride in (axis.step, axis.period)]
        is_roomy = self.rows * self.columns >= _FEWEST_PIXELS and self.width > 0 and self.pitch <= 2 * self.columns
        fits = self.filters <= MOST_FILTERS and max(strides) <= _LONGEST_STRIDE and self.ends[-1] <= WORKSPACE_BYTES
        return is_roomy and fits

    def record(self) -> tuple[Any, ...]:
        """The `plan` argument of a kernel: counts, sizes, the starts of the regions, the image's axes and the result's.

        The workspace holds in turn the padded planes, the same split by column phase, the sums of each column phase,
        and those woven together. Where there is only one phase, the two regions of a pair are the same.
        """
        down, across = self.down, self.across
        counts = self.batch, self.groups, self.channels, self.filters, self.bundle, self.bands, self.band, self.rows
        sizes = self.size, self.pitch, self.plane, self.strand, self.sum_plane, self.sum_strand
        starts = self.ends[0] * (across.step > 1), self.ends[1], self.ends[2 if across.period > 1 else 1]
        vertical = down.size, down.step, down.offsets[0], self.band + self.reach, int(self.bands > 1)
        horizontal = self.width, across.step, self.skipped, self.lead
        return counts, sizes, starts, (vertical, horizontal), (down.outputs, across.outputs, down.period, across.period)

    def live_places(self) -> Array:
        """Which places of a run are outputs: in a whole band, and in the last."""
        row, column = np.divmod(np.arange(self.sum_plane), self.pitch)
        heights = self.band, self.rows - (self.rows - 1) // self.band * self.band
        return np.array([(row < height) & (column < self.columns) for height in heights])

    def tables(self, strides: tuple[int, ...]) -> tuple[Array, Array]:
        """The taps' offsets in the stage and in weights of these strides; and each phase's offset and taps."""
        down, across = self.down, self.across
        steps = np.outer(np.arange(self.channels), (down.step * self.plane, strides[0]))[:, None]
        tables, phases, done = [], [], 0
        for (i, vertical), (j, horizontal) in itertools.product(enumerate(down.taps), enumerate(across.taps)):
            taps = []
            for (p, y), (q, x) in itertools.product(vertical, horizontal):
                row, row_phase = divmod(y - down.offsets[0], down.step)
                column, column_phase = divmod(x - across.offsets[0], across.step)
                place = column_phase * self.strand + row_phase * self.plane + row * self.pitch + column
                taps.append((place, p * strides[1] + q * strides[2]))
            tables.append((steps + np.array(taps, np.int64).reshape(-1, 2)).reshape(-1, 2) * self.size)
            phases.append(((j * self.sum_strand + i * self.sum_plane) * self.size, done, len(tables[-1])))
            done += len(tables[-1])
        return np.concatenate(tables), np.array(phases)
