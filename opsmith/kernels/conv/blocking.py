"""How a convolution is cut into blocks of pixels and shared out, and where a thread keeps the parts of a block."""

from __future__ import annotations

import itertools
import math

import numpy as np

from opsmith.kernels.conv.layout import Array, Axis, TapTable, ceil_div, round_up
from opsmith.kernels.conv.records import RECORD_BYTES, Cut, Division, Memory, Record, Sizes, Strides, Tables, Weights
from opsmith.kernels.conv.tile import LINES_AT_ONCE, PAIR_BYTES
from opsmith.kernels.conv.winograd import POINTS
from opsmith.kernels.simd.prefetching import LINE
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime import Buffer
from opsmith.runtime.plans.plan import WORKSPACE_BYTES

_BLOCK_BYTES = 320 << 10  # what a block touches stays in the second-level cache
_LIGHT_BYTES = 256 << 10  # and so do weights up to this size
_KEPT_BYTES = 1 << 20  # larger weights are packed again for each block
_STAGED_BYTES = 9 << 18  # of a block's image, beside heavy weights
_NEAR_STRIDE = 256  # the tile reads an image where it lies if its steps are no longer
_MOST_PIXELS, _FEWEST_PIXELS = 1024, 96
_HEAVY_PIXELS = 256  # repay packing the weights
_DEPTH, _WINOGRAD_DEPTH = 288, 64  # rows of weights in a slot, for each phase or point
_MOST_PHASES = 6  # that a slot grows for
_TOGETHER = 8  # channels of weights that are transformed at a time, in the first-level cache
_RATIO, _GRADIENT_RATIO = 2, 0.5  # of weights to images, up to which threads split the images


class Layout:
    """`groups` convolutions from `channels` to `filters`, or with `is_gradient` the gradients of their weights.

    A depthwise one is done "lanewise": each panel of it counts as a group of one channel.
    """

    def __init__(
        self, tile: Tile, x: Buffer, weights: Buffer, down: TapTable, across: TapTable, threads: int, is_gradient: bool
    ) -> None:
        self.tile, self.readings, self.is_gradient, self.size = tile, (down, across), is_gradient, x.dtype.itemsize
        self.groups, self.filters, self.channels, *self.window = weights.shape
        self.all_filters, self.pixels = self.groups * self.filters, x.shape[0] * down.outputs * across.outputs
        self.method, self.taps = self._method(x.shape[0]), math.prod(self.window)
        group, filter_, channel = (stride * self.size for stride in weights.strides[:3])
        self.pitch = min(tile.columns, round_up(self.filters, tile.lanes))
        if self.method == "lanewise":
            self.filters = self.pitch = min(tile.columns, round_up(self.groups, tile.lanes))
            self.groups, group, filter_ = ceil_div(self.groups, self.pitch), group * self.pitch, group
        self.weight_count = weights.size
        self.weight_strides, self.row_bytes = (group, channel, filter_), self.pitch * self.size

        self.chunk = self._chunk()
        self.chunks = ceil_div(self.channels, self.chunk)
        self.point_of_slot = _unaliased(self.chunk * self.row_bytes)
        self.slot_bytes = POINTS * self.point_of_slot if self.is_winograd else self.chunk * self.taps * self.row_bytes
        self.weight_bytes = ceil_div(self.filters, self.pitch) * self.chunks * self.chunk * self.row_bytes
        self.weight_bytes *= POINTS if self.is_winograd else self.taps

        # A few channels are staged as planes, and more side by side, in whole vectors.
        self.is_planar = self.method == "dense" and self.chunk < tile.lanes
        self.pixel_bytes = self.size * (self.pitch if self.method == "lanewise" else self.chunk)
        if not self.is_planar:
            self.pixel_bytes = _unaliased(round_up(self.pixel_bytes, tile.vector_bytes), 512 // min(across.step, 2))
        step = x.strides[3] * across.step if is_gradient else x.strides[1]
        is_sampled = self.method == "dense" and all(map(_reads_in_place, self.readings))
        self.in_place = is_sampled and abs(step) * self.size <= _NEAR_STRIDE

        self.axes = self._cut(x.shape[0], threads)
        self.blocks = math.prod(axis.blocks for axis in self.axes)
        self.division, self.keeps_slots = self._share_gradient(threads) if is_gradient else self._share(threads)
        self._place(x)
        if not self.fits_workspace:
            self.division = self.division._replace(workers=min(self.division.workers, threads))

    @property
    def is_winograd(self) -> bool:
        return self.method == "winograd"

    @property
    def fits_workspace(self) -> bool:
        return self.bytes <= WORKSPACE_BYTES

    def record(self, x: Buffer, result: Buffer) -> Array:
        """The words of the `Record`, and then its tables."""
        taps, phases = self._taps()
        parts = POINTS if self.is_winograd else len(phases)
        squares = np.outer(np.arange(self.squares if self.is_winograd else 0), (self.pixel_bytes, self.row_bytes))
        filters = np.outer(np.arange(_TOGETHER), (9 * self.row_bytes, self.row_bytes))
        lines, zeros = self._lines(parts), np.zeros(self.row_bytes // 8, np.int64)
        tables = [table.ravel() for table in (taps, phases, zeros, squares, filters, lines)]
        starts = itertools.accumulate((table.nbytes for table in tables[:-1]), initial=RECORD_BYTES)

        flags = self.method == "lanewise", self.is_winograd, self.in_place
        counts = self.groups, self.channels, self.filters, self.all_filters, self.taps, len(phases)
        batch, down, across = (Cut(*axis) for axis in self.axes)
        strides = _strides(x), self.stage, self.sums, _strides(result)
        sizes, places = Sizes(*flags, *counts, self.chunk, self.pitch), Tables._make([*starts, lines.nbytes // parts])
        record = Record(batch, down, across, *strides, sizes, self.division, self._weights(), self.memory, places)
        words = [word for part in record for word in part]
        return np.concatenate([words, [0] * (RECORD_BYTES // 8 - len(words)), *tables])

    def _method(self, batch: int) -> str:
        down, across = self.readings
        if self.channels == self.filters == 1 and self.groups > 1:
            return "lanewise"
        if down.can_use_winograd and across.can_use_winograd and self.size == 4:
            squares = batch * ceil_div(down.outputs, 2) * ceil_div(across.outputs, 2)
            # Transforming the weights has to be repaid, and so do squares that overhang.
            if min(self.channels, self.filters, squares) >= 16 and 3 * squares < self.pixels:
                return "winograd"
        return "dense"

    def _chunk(self) -> int:
        """How many channels go at a time. They fill whole vectors, unless the window is very large."""
        (down, across), lanes = self.readings, self.tile.lanes
        phases = min(down.period * across.period, self.taps, _MOST_PHASES)
        most = _WINOGRAD_DEPTH if self.is_winograd else max(_DEPTH * phases // self.taps, 1)
        if most < lanes and lanes * self.taps * self.row_bytes > phases * _LIGHT_BYTES:
            return min(most, self.channels)
        chunks = ceil_div(self.channels, max(most // lanes, 1) * lanes)
        return min(round_up(ceil_div(self.channels, chunks), lanes), self.channels)

    def _cut(self, batch: int, threads: int) -> tuple[Axis, Axis, Axis]:
        def whole(reading: TapTable) -> Axis:
            period, step, span = (2, 2, 4) if self.is_winograd else (reading.period, reading.step, len(reading.offsets))
            return Axis(reading.outputs, reading.outputs, 1, period, step, reading.offsets[0], span, reading.size)

        down, across = map(whole, self.readings)
        periods, steps = down.period * across.period, down.step * across.step
        staged = ceil_div(self.chunks * self.pixel_bytes * (POINTS if self.is_winograd else steps), periods)
        cost = staged + self.row_bytes * (5 if self.is_winograd else 1)
        fewest = max(_FEWEST_PIXELS * min(periods, 2), down.span * across.span // steps)
        if self.weight_bytes > _LIGHT_BYTES:
            wanted = _HEAVY_PIXELS * (1 if self.is_winograd else periods)
            if self.is_gradient:
                wanted *= 2
            else:  # the blocks do not change these sums, so they can follow the number of threads
                wanted = min(wanted, self.pixels * self.groups * ceil_div(self.filters, self.pitch) // threads)
            fewest = max(fewest, min(wanted, 4 * _MOST_PIXELS, wanted if self.in_place else _STAGED_BYTES // staged))
        if self.splits_images:
            fewest = min(fewest, max(ceil_div(self.pixels, 2), _FEWEST_PIXELS // 2))
        pixels = max(min(_BLOCK_BYTES // cost, _MOST_PIXELS, self.pixels // 8), fewest)
        across = across.cut(pixels // min(down.outputs, max(4, down.span // down.step)))
        down = down.cut(pixels // across.block)
        return Axis(batch, batch, 1, 1, 1, 0, 1, batch).cut(pixels // (down.block * across.block)), down, across

    def _share(self, threads: int) -> tuple[Division[int], bool]:
        """Filters are split into bundles only to give each thread as many tasks, since each stages the image again.

        The second result is whether a worker packs its weights once for all its blocks.
        """
        bundles = min(_pieces(self.blocks * self.groups, threads), self._most_bundles)
        tasks = self.blocks * self.groups * bundles
        if not (tasks == self.blocks > threads and self.weight_bytes <= _KEPT_BYTES):
            return Division(tasks, tasks, 1, bundles, 1), False
        each = self.pixels // (threads * _HEAVY_PIXELS * (4 if self.is_winograd else 2))
        return Division(min(tasks, threads * min(max(each, 1), 8)), tasks, 1, 1, 1), True

    def _share_gradient(self, threads: int) -> tuple[Division[int], bool]:
        """Blocks are split into shares while their sums are small beside the images, and then filters or channels are.

        The shares, and so the order of the sums, change only with more than eight threads.
        """
        most, lanes = max(8, threads), self.tile.lanes
        affordable = max(most * self.pixels * (self.channels + self.filters) * self.size // (32 * self.weight_bytes), 1)
        shares = min(ceil_div(most, self.groups), 1 << (affordable.bit_length() - 1))
        shares = min(max(shares, 2 if self.splits_images else 1), self.blocks)
        pieces, vectors = _pieces(shares * self.groups, threads), ceil_div(self.channels, lanes)

        def cycles(grid: tuple[int, int]) -> int:
            width, height = ceil_div(self.filters, grid[0] * lanes), ceil_div(vectors, grid[1])
            return width * height * self.taps + width + (0 if self.in_place else height)

        grids = [(min(n, self._most_bundles), min(pieces // n, vectors)) for n in range(1, pieces + 1)]
        bundles, strands = min(grids, key=cycles)
        tasks = shares * self.groups * bundles * strands
        return Division(tasks, tasks, shares, bundles, strands), self.blocks > shares

    @property
    def splits_images(self) -> bool:
        """Whether threads should keep to their own items, as the ops on either side do, and each take all weights.

        A cache line that another core has read is slow to write again, so the smaller operand is the one to share.
        """
        channels = self.all_filters if self.method == "lanewise" else self.groups * self.channels
        images = self.pixels * (channels + self.all_filters)
        return self.weight_count <= images * (_GRADIENT_RATIO if self.is_gradient else _RATIO)

    @property
    def _most_bundles(self) -> int:
        return 1 if self.method == "lanewise" else ceil_div(self.filters, 2 * self.tile.lanes)

    def _place(self, x: Buffer) -> None:
        (batch, down, across), size, lanes = self.axes, self.size, self.tile.lanes
        if self.in_place:
            self.stage = _strides(x)
        elif self.is_planar:
            plane = _unaliased(round_up(down.extent * across.extent * size, LINE))
            self.stage = Strides(plane * self.chunk, across.extent * size, size, plane)
        else:
            row = across.extent * self.pixel_bytes
            self.stage = Strides(round_up(down.extent * row, LINE), row, self.pixel_bytes, size)
        row = across.room * self.row_bytes
        self.sums = Strides(down.room * row, row, self.row_bytes, size)
        self.squares = math.prod(ceil_div(axis.block, axis.period) for axis in self.axes)

        staged = 0 if self.in_place else batch.block * self.stage.item
        point, product = (_unaliased(self.squares * each) for each in (self.pixel_bytes, self.row_bytes))
        for_winograd = 9 * _TOGETHER * self.row_bytes, staged, POINTS * product
        chunk_bytes = POINTS * point if self.is_winograd else staged
        # The most that a task has
        filters = round_up(ceil_div(self.filters, self.division.bundles), lanes)
        channels = min(round_up(ceil_div(self.channels, self.division.strands), lanes), self.channels)
        panels, chunks = ceil_div(filters, self.pitch), ceil_div(channels, self.chunk)
        lengths = (
            *(batch.block * self.sums.item, self.squares * PAIR_BYTES, self.row_bytes),
            *(length if self.is_winograd else 0 for length in for_winograd),
            chunk_bytes * (chunks if panels > 1 else 1),
            self.slot_bytes * (panels * chunks if self.keeps_slots else 1),
        )
        *starts, self.bytes = itertools.accumulate(round_up(length, LINE) for length in lengths)
        pixels, bias, spare, stage, products, kept, slots = starts
        image = kept, chunk_bytes if panels > 1 else 0, point
        weights = slots, self.slot_bytes if self.keeps_slots else 0, self.point_of_slot
        self.memory = Memory(pixels, bias, spare, stage, products, product, *image, *weights)

    def _taps(self) -> tuple[Array, Array]:
        """A chunk's offsets in the stage and a slot; and each phase's row, column, first pair and taps a channel."""
        channels, row_bytes = np.arange(self.chunk), self.row_bytes
        if self.is_winograd:
            return np.outer(channels, (self.size, row_bytes)), np.zeros((0, 4), np.int64)
        (down, across), (_, row, column, channel) = self.readings, self.stage
        origin = self.axes[1].origin * row + self.axes[2].origin * column
        steps = np.outer(channels, (channel, self.taps * row_bytes))[:, None]
        tables, phases, done = [], [], 0
        for (i, vertical), (j, horizontal) in itertools.product(enumerate(down.taps), enumerate(across.taps)):
            pairs = itertools.product(vertical, horizontal)
            taps = [(y * row + x * column - origin, (p * self.window[1] + q) * row_bytes) for (p, y), (q, x) in pairs]
            tables.append((steps + np.array(taps, np.int64).reshape(-1, 2)).reshape(-1, 2))
            phases.append((i, j, done, len(taps)))
            done += len(tables[-1])
        return np.concatenate(tables), np.array(phases)

    def _lines(self, parts: int) -> Array:
        """The offsets of the cache lines that hold a slot's weights in the tensor, in `parts` equal lists."""
        _, channel, filter_ = self.weight_strides
        if self.weight_bytes <= _LIGHT_BYTES or self.method == "lanewise":
            return np.zeros(0, np.int64)
        (step, inner), (stride, outer) = sorted([(channel, self.chunk), (filter_, self.pitch)])
        lines = np.add.outer(np.arange(outer) * stride, np.arange(0, inner * step, LINE)).ravel()
        return np.resize(lines, round_up(len(lines), parts * LINES_AT_ONCE))

    def _weights(self) -> Weights[int]:
        group, channel, filter_ = self.weight_strides
        is_one_matrix = self.taps == 1 or channel == self.taps * self.size
        together = 1 if not is_one_matrix else _TOGETHER if self.is_winograd else self.chunk
        taps = self.readings[0].taps[0]
        turn = -1 if self.is_winograd and taps[0][1] > taps[-1][1] else 1
        row = channel if self.taps == 1 else self.size
        return Weights(self.weight_count * self.size, group, channel, filter_, row, together, turn)


def _strides(image: Buffer) -> Strides[int]:
    return Strides._make(image.strides[axis] * image.dtype.itemsize for axis in (0, 2, 3, 1))


def _reads_in_place(reading: TapTable) -> bool:
    """Whether the outputs have one tap between them, which meets no padding."""
    taps = [tap for phase in reading.taps for tap in phase]
    return taps == [(0, 0)] and (reading.outputs - 1) // reading.period * reading.step < reading.size


def _pieces(tasks: int, threads: int) -> int:
    """Into how many to cut each task, so that the threads get as many each."""
    return 1 if tasks >= 6 * threads else threads // math.gcd(tasks, threads)


def _unaliased(stride: int, power: int = 512) -> int:
    """Rows a large power of two apart would compete for a few places in the cache."""
    return stride + LINE if stride % power == 0 else stride
