"""How a convolution is cut into blocks of pixels, and where a thread keeps the parts of one."""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from opsmith.kernels.conv.tile import PAIR_BYTES
from opsmith.kernels.conv.winograd import POINTS
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.windows.geometry import WindowAxis
from opsmith.runtime.plans.plan import WORKSPACE_BYTES

_BLOCK_BYTES = 320 << 10  # what a block touches stays in the second-level cache
_NEAR_BYTES = 20 << 10
_MOST_PIXELS = 1024
_FEWEST_PIXELS = 96  # enough to repay fetching the weights from further away
_MOST_PHASES = 4096  # each has a table
_LINE = 64

Array = np.ndarray[Any, Any]


class TapTable(NamedTuple):
    """What the `outputs` along an axis read from the `size` inputs.

    Output `i * period + phase` reads input `i * step + offset` with weight `tap`, for each pair in `taps[phase]`.
    Phases are how the transpose of a strided convolution skips the zeros between its inputs.
    """

    outputs: int
    size: int
    period: int
    step: int
    taps: list[list[tuple[int, int]]]

    @classmethod
    def forward(cls, slide: WindowAxis) -> TapTable:
        taps = [(tap, tap * slide.dilation - slide.before) for tap in range(slide.taps)]
        return cls(slide.count(), slide.size, 1, slide.stride, [taps])

    @classmethod
    def backward(cls, slide: WindowAxis, size: int) -> TapTable:
        if min(slide.stride, slide.size) > _MOST_PHASES:
            raise ValueError(f"a transposed convolution's stride is at most {_MOST_PHASES}, got {slide.stride}")
        taps: list[list[tuple[int, int]]] = [[] for _ in range(min(slide.stride, slide.size))]
        for tap in range(slide.taps):
            offset, phase = divmod(tap * slide.dilation - slide.before, slide.stride)
            if phase < len(taps):
                taps[phase].append((tap, -offset))
        return cls(slide.size, size, slide.stride, 1, taps)

    @property
    def offsets(self) -> range:
        offsets = [offset for phase in self.taps for _, offset in phase] or [0]
        return range(min(offsets), max(offsets) + 1)

    @property
    def can_use_winograd(self) -> bool:
        return self.period == self.step == 1 and len(self.taps[0]) == len(self.offsets) == 3


class Axis(NamedTuple):
    """A `TapTable` as kernels see it, cut into `blocks` of `block` outputs."""

    outputs: int
    block: int
    blocks: int
    period: int
    step: int
    origin: int
    span: int
    size: int

    @property
    def extent(self) -> int:
        """How many inputs lie under a block."""
        return (self.block - 1) // self.period * self.step + self.span

    @property
    def room(self) -> int:
        """A block's outputs, with the one that may overhang the last of Winograd's squares."""
        return self.block + (self.block % 2 if self.period == self.step == 2 else 0)

    def cut(self, most: int) -> Axis:
        periods = ceil_div(self.outputs, self.period)
        blocks = ceil_div(periods, max(most // self.period, 1))
        block = min(ceil_div(periods, blocks) * self.period, self.outputs)
        return self._replace(block=block, blocks=ceil_div(self.outputs, block))


class Layout:
    """`groups` convolutions from `channels` to `filters`. A depthwise one counts as one group, done "lanewise"."""

    def __init__(
        self, tile: Tile, batch: int, groups: int, channels: int, filters: int, down: TapTable, across: TapTable
    ) -> None:
        self.tile, self.readings, self.method = tile, (down, across), "dense"
        self.size = tile.compute.itemsize
        if channels == filters == 1 and groups > 1:
            self.method, groups, channels, filters = "lanewise", 1, groups, groups
        elif down.can_use_winograd and across.can_use_winograd and self.size == 4 and min(channels, filters) >= 16:
            squares = batch * ceil_div(down.outputs, 2) * ceil_div(across.outputs, 2)
            # Transforming the weights has to be repaid, and so do squares that overhang.
            if squares >= max(64, channels // 4) and 6 * squares < 2 * batch * down.outputs * across.outputs:
                self.method = "winograd"
        self.groups, self.channels, self.filters = groups, channels, filters
        self.pitch = min(tile.columns, round_up(filters, tile.lanes))
        self.panels = ceil_div(filters, self.pitch)
        # A few channels are staged as planes, and more side by side, in whole vectors.
        self.is_planar = self.method == "dense" and channels < tile.lanes
        self.pixel_bytes = self.size * (self.pitch if self.method == "lanewise" else channels)
        if not self.is_planar:
            self.pixel_bytes = _unaliased(round_up(self.pixel_bytes, tile.vector_bytes), 256 // min(across.step, 2))
        self.axes = self._cut(batch)
        self.blocks = math.prod(axis.blocks for axis in self.axes)
        self._place()

    @property
    def fits_workspace(self) -> bool:
        return self.bytes <= WORKSPACE_BYTES

    def record(self, workers: int, bundles: int) -> tuple[Any, ...]:
        """The `plan` argument of a kernel."""
        # The filter's gradient sums runs of pixels whose gradients, and the lines under them, fit the nearest cache.
        run = max(_NEAR_BYTES // (self.pitch * self.size + _LINE * self.axes[1].step * self.axes[2].step), 64)
        sizes = self.groups, self.channels, self.filters, self.panels, self.tile.lanes, run
        return tuple(map(tuple, self.axes)), sizes, (workers, bundles), (self.stage, self.sums, self.places)

    def tables(self, window: tuple[int, int]) -> tuple[Array, Array]:
        """The taps' offsets in the stage and the weights; and for each phase, its row, column and range of taps."""
        row_bytes, channels = self.pitch * self.size, np.arange(1 if self.method == "lanewise" else self.channels)
        if self.method == "winograd":  # the table of channels, and then that of squares
            rows = [np.outer(channels, (self.size, row_bytes))]
            rows.append(np.outer(np.arange(self.squares), (self.pixel_bytes, row_bytes)))
            return np.concatenate(rows), np.zeros((0, 4))
        (down, across), (_, _, row, column, channel) = self.readings, self.stage
        origin = self.axes[1].origin * row + self.axes[2].origin * column
        steps = np.outer(channels, (channel, math.prod(window) * row_bytes))[:, None]
        tables, phases, done = [], [], 0
        for (i, vertical), (j, horizontal) in itertools.product(enumerate(down.taps), enumerate(across.taps)):
            pairs = itertools.product(vertical, horizontal)
            taps = [(y * row + x * column - origin, (p * window[1] + q) * row_bytes) for (p, y), (q, x) in pairs]
            tables.append((steps + np.array(taps, np.int64).reshape(-1, 2)).reshape(-1, 2))
            phases.append((i, j, done, done := done + len(tables[-1])))
        return np.concatenate(tables), np.array(phases)

    def _cut(self, batch: int) -> tuple[Axis, Axis, Axis]:
        def whole(reading: TapTable) -> Axis:
            period, step, span = reading.period, reading.step, len(reading.offsets)
            if self.method == "winograd":
                period, step, span = 2, 2, 4
            return Axis(reading.outputs, reading.outputs, 1, period, step, reading.offsets[0], span, reading.size)

        down, across = map(whole, self.readings)
        periods, row_bytes = down.period * across.period, self.pitch * self.size
        cost = self.pixel_bytes * down.step * across.step // periods + row_bytes
        cost += 4 * (self.pixel_bytes + row_bytes) if self.method == "winograd" else 0
        fewest = max(_FEWEST_PIXELS * min(periods, 2), down.span * across.span // (down.step * across.step))
        pixels = max(min(_BLOCK_BYTES // cost, _MOST_PIXELS, batch * down.outputs * across.outputs // 8), fewest)
        across = across.cut(pixels // min(down.outputs, max(4, down.span // down.step)))
        down = down.cut(pixels // across.block)
        return Axis(batch, batch, 1, 1, 1, 0, 1, batch).cut(pixels // (down.block * across.block)), down, across

    def _place(self) -> None:
        """`stage` and `sums` are an offset and the strides of images, rows, columns and channels."""
        (batch, down, across), size, row_bytes = self.axes, self.size, self.pitch * self.size
        if self.is_planar:
            plane = _unaliased(round_up(down.extent * across.extent * size, _LINE))
            self.stage = 0, plane * self.channels, across.extent * size, size, plane
        else:
            row = across.extent * self.pixel_bytes
            self.stage = 0, round_up(down.extent * row, _LINE), row, self.pixel_bytes, size
        row = across.room * row_bytes
        self.sums = batch.block * self.stage[1], down.room * row, row, row_bytes, size
        pixels = self.sums[0] + batch.block * self.sums[1]
        self.squares = math.prod(ceil_div(axis.block, axis.period) for axis in self.axes)
        points = round_up(pixels + self.squares * PAIR_BYTES, _LINE)
        transformed = self.squares if self.method == "winograd" else 0
        point, product = (_unaliased(transformed * each) for each in (self.pixel_bytes, row_bytes))
        products = points + POINTS * point
        # The table of pixels; Winograd's transformed image and products, each with its stride; its table of squares.
        self.places = pixels, points, point, products, product, self.channels * PAIR_BYTES
        self.bytes = round_up(products + POINTS * product, _LINE)


def ceil_div(size: int, step: int) -> int:
    return -(-size // step)


def round_up(size: int, step: int) -> int:
    return ceil_div(size, step) * step


def _unaliased(stride: int, power: int = 512) -> int:
    """Rows a large power of two apart would compete for a few places in the cache."""
    return stride + _LINE if stride % power == 0 else stride
