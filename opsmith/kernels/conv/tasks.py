"""Writes a worker's tasks: those of a convolution, and those of its filter's gradient.

Vectors run along the filters, a panel of them at a time, and the channels go by in chunks. A task copies the part of
the image under a block of pixels into its thread's own memory, padded, and the tile reads it there. The weights of a
panel and a chunk are packed into a slot there too, just before they are used, so they cross the caches only once.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from opsmith.kernels.conv.blocks import Block
from opsmith.kernels.conv.records import read_record
from opsmith.kernels.conv.routines import write_clear
from opsmith.kernels.conv.tile import PAIR_BYTES, Ahead, Operands, Table, multiply, word_at
from opsmith.kernels.conv.winograd import CENTRE, POINTS, transform
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.cpu import matrix_copy
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int, Window


class Job(NamedTuple):
    """The worker's number, and addresses. For a filter's gradient, the last two are gradients."""

    worker: Int
    record: Int
    space: Int
    image: Int
    weights: Int
    result: Int


class _Run(NamedTuple):
    """Some neighbouring filters or channels, and which of the task's runs that is."""

    first: Int
    size: Int
    number: Int


def write_convolution(e: Emitter, tile: Tile, job: Job, bias: Int, bias_stride: Int, rectifies: Int) -> None:
    w = _Worker(e, tile, job)
    sizes, division, memory = w.sizes, w.record.division, w.memory
    starts = job.space + memory.bias
    write_clear(e, tile, starts, starts + w.row_bytes)
    with e.loop(w.first_task, w.last_task + 1) as task:
        rest = task // division.bundles
        group, block = rest % sizes.groups, Block(e, tile, w.record, rest // sizes.groups)
        pixels = block.list_pixels(job.space + memory.pixels)
        packs = e.builder.or_(task.equals(w.first_task), memory.slot_step.equals(0))
        with w.panels(group, task % division.bundles) as panel:
            filter_ = group * sizes.filters + panel.first
            biases = Window(bias + bias_stride * filter_, w.zero, bias_stride)
            w.move(Window(starts, w.zero, w.size), biases, e.constant(1), panel.size)
            with w.chunks(panel, w.zero) as (chunk, slot):
                image, weights = w.staged(block, pixels, group, panel, chunk), w.weights_of(group, panel, chunk)
                with e.when(packs):
                    w.move_weights(slot, weights, panel, chunk, packs=True)
                following = w.weights_after(weights, chunk)
                for is_direct in e.cases([sizes.is_winograd.is_set]):
                    with e.loop(0, sizes.phases if is_direct else POINTS) as i:
                        if is_direct:
                            rows, depth = w.phase(block, pixels, i, chunk)
                            at = Operands(job.space, starts, image, slot)
                        else:
                            rows, depth = w.squares(pixels), Table(w.taps, chunk.size)
                            start = starts.where(i.equals(CENTRE), w.zeros)
                            at = Operands(
                                w.product(i), start, image + memory.chunk_point * i, slot + memory.slot_point * i
                            )
                        with e.when(e.builder.or_(depth.length.is_set, chunk.number.equals(0))):
                            at = at._replace(start=at.out.where(chunk.number.is_set, at.start))
                            w.multiply(at, rows, depth, w.ahead(following, i, packs), panel)
            with e.when(sizes.is_winograd.is_set):
                tables = _seconds(pixels), _seconds(w.squares(pixels))
                transform("out", e, tile, w.sum_squares, w.products, *tables, panel.size)
            with e.when(rectifies.is_set):
                _rectify(e, tile, job.space, job.space + w.record.sums.item * block.items)
            block.move_sums(job.space, job.result + w.record.result.channel * filter_, panel.size, stores=True)


def write_correlation(e: Emitter, tile: Tile, job: Job, bias_totals: Int, bias_bytes: Int) -> None:
    """Each share sums some of the blocks. The bias has a row of `bias_bytes` for each share and group, or none."""
    w = _Worker(e, tile, job)
    record, sizes, division, memory = w.record, w.sizes, w.record.division, w.memory
    blocks, is_winograd = record.batch.blocks * record.down.blocks * record.across.blocks, sizes.is_winograd.is_set
    with e.loop(w.first_task, w.last_task + 1) as task:
        strand, bundle = task % division.strands, task // division.strands % division.bundles
        rest = task // division.strands // division.bundles
        share, group = rest // sizes.groups, rest % sizes.groups
        first, stop = blocks * share // division.shares, blocks * (share + 1) // division.shares
        with e.loop(first, stop) as index:
            block, is_first, is_last = Block(e, tile, record, index), index.equals(first), index.equals(stop - 1)
            pixels = block.list_pixels(job.space + memory.pixels)
            overhangs = e.all_of(is_winograd, (block.rows * block.columns < pixels.length // block.items * 4))
            with e.when(e.builder.or_(is_first, overhangs)):  # for idle lanes, and for pixels outside the image
                write_clear(e, tile, job.space, pixels.address)
            depth = Table(w.squares(pixels).address.where(is_winograd, pixels.address), pixels.length)
            with w.panels(group, bundle) as panel:
                grads = job.result + record.result.channel * (group * sizes.filters + panel.first)
                block.move_sums(job.space, grads, panel.size, stores=False)
                with e.when(is_winograd):
                    tables = _seconds(depth), _seconds(pixels)
                    transform("out_grad", e, tile, w.products, w.sum_squares, *tables, panel.size)
                with e.when(e.all_of(bias_bytes.is_set, strand.equals(0))):
                    bias, terms = bias_totals + bias_bytes * rest + w.size * panel.first, w.product(CENTRE)
                    at = Operands(bias, w.zeros.where(is_first, bias), w.zero, terms.where(is_winograd, job.space))
                    one_row, nothing = Table(w.zeros, e.constant(1)), Ahead(w.zero, w.zero, w.zero)
                    multiply("totals", e, tile, at, one_row, depth, nothing, panel.size)
                with w.chunks(panel, strand) as (chunk, slot):
                    image = w.staged(block, pixels, group, panel, chunk)
                    totals = w.weights_of(group, panel, chunk) + record.weights.share * share
                    rows = Table(w.taps, chunk.size.where(is_winograd, chunk.size * sizes.taps))
                    with e.loop(0, e.constant(POINTS).where(is_winograd, 1)) as i:
                        to, factors = slot + memory.slot_point * i, w.product(i).where(is_winograd, job.space)
                        at = Operands(to, w.zeros.where(is_first, to), image + memory.chunk_point * i, factors)
                        w.multiply(at, rows, depth, w.ahead(totals, i, is_last), panel)
                    with e.when(is_last):
                        w.move_weights(slot, totals, panel, chunk, packs=False)


class _Worker:
    """The steps that the two have in common."""

    def __init__(self, e: Emitter, tile: Tile, job: Job) -> None:
        self.e, self.tile, self.job, self.record = e, tile, job, read_record(job.record)
        self.sizes, self.memory, self.tables = self.record.sizes, self.record.memory, self.record.tables
        self.zero, self.size, self.row_bytes = e.constant(0), e.constant(tile.compute.itemsize), self.record.sums.column
        self.taps, self.zeros = job.record + self.tables.taps, job.record + self.tables.zeros
        workers, tasks = self.record.division[:2]
        self.first_task, self.last_task = tasks * job.worker // workers, tasks * (job.worker + 1) // workers - 1
        self.products = _points(self.product(0), self.memory.product_point)
        self.sum_squares = Window(job.space, self.record.sums.row, self.record.sums.column)

    @contextlib.contextmanager
    def panels(self, group: Int, bundle: Int) -> Iterator[_Run]:
        sizes = self.sizes
        filters = sizes.filters.at_most(sizes.all_filters - group * sizes.filters)
        first, stop = self._portion(filters, bundle, self.record.division.bundles)
        with self.e.loop(first, stop, sizes.pitch) as left:
            yield _Run(left, sizes.pitch.at_most(stop - left), (left - first) // sizes.pitch)

    @contextlib.contextmanager
    def chunks(self, panel: _Run, strand: Int) -> Iterator[tuple[_Run, Int]]:
        """Each comes with its slot."""
        step = self.sizes.chunk
        first, stop = self._portion(self.sizes.channels, strand, self.record.division.strands)
        count = (stop - first + step - 1) // step
        with self.e.loop(0, count) as number:
            front = first + step * number
            slot = self.job.space + self.memory.slots + self.memory.slot_step * (panel.number * count + number)
            yield _Run(front, step.at_most(stop - front), number), slot

    def _portion(self, count: Int, index: Int, parts: Int) -> tuple[Int, Int]:
        """The bounds of one of about equal parts, which start on whole vectors."""
        lanes = self.tile.lanes
        vectors = (count + (lanes - 1)) // lanes
        return vectors * index // parts * lanes, count.at_most(vectors * (index + 1) // parts * lanes)

    def staged(self, block: Block, pixels: Table, group: Int, panel: _Run, chunk: _Run) -> Int:
        """Where the tile finds a chunk of the image. The task's first panel puts it there."""
        e, sizes, memory, strides = self.e, self.sizes, self.memory, self.record.stage
        is_lanewise, is_winograd = sizes.is_lanewise.is_set, sizes.is_winograd.is_set
        channel = group * sizes.filters.where(is_lanewise, sizes.channels) + chunk.first
        source = self.job.image + self.record.image.channel * channel
        kept = self.job.space + memory.chunks + memory.chunk_step * chunk.number
        with e.when(e.all_of(panel.number.equals(0), sizes.in_place.equals(0))):
            stage = (self.job.space + memory.stage).where(is_winograd, kept)
            block.stage(stage, source, panel.size.where(is_lanewise, chunk.size))
            with e.when(is_winograd):
                points, squares = _points(kept, memory.chunk_point), Window(stage, strides.row, strides.column)
                transform("image", e, self.tile, points, squares, self.squares(pixels), pixels, chunk.size)
        return block.first_input(source).where(sizes.in_place.is_set, kept)

    def phase(self, block: Block, pixels: Table, index: Int, chunk: _Run) -> tuple[Table, Table]:
        """The tables of its pixels and its taps. If there is only one, `pixels` has been filled for good."""
        e, entry = self.e, self.job.record + self.tables.phases + index * 32
        row, column, first, taps = (word_at(entry + 8 * i) for i in range(4))
        count = e.variable(pixels.length.value)
        with e.when(self.sizes.phases >= 2):
            e.builder.store(block.list_pixels(pixels.address, row, column).length.value, count)
        listed = Table(pixels.address, Int(e.builder, e.builder.load(count)))
        return listed, Table(self.taps + first * PAIR_BYTES, taps * chunk.size)

    def squares(self, pixels: Table) -> Table:
        return Table(self.job.record + self.tables.squares, pixels.length)

    def product(self, point: Int | int) -> Int:
        return self.job.space + self.memory.products + self.memory.product_point * point

    def weights_of(self, group: Int, panel: _Run, chunk: _Run) -> Int:
        strides = self.record.weights
        return self.job.weights + strides.group * group + strides.filter * panel.first + strides.channel * chunk.first

    def weights_after(self, weights: Int, chunk: _Run) -> Int:
        """Those of the next chunk, or of the next panel's first."""
        strides, sizes = self.record.weights, self.sizes
        below = weights + strides.filter * sizes.pitch - strides.channel * chunk.first
        return (weights + strides.channel * sizes.chunk).where(chunk.first + sizes.chunk < sizes.channels, below)

    def ahead(self, weights: Int, part: Int, is_wanted: object) -> Ahead:
        start = self.job.record + self.tables.lines + self.tables.list_bytes * part
        return Ahead(weights, start, start + self.tables.list_bytes.where(is_wanted, 0))

    def multiply(self, at: Operands, rows: Table, depth: Table, ahead: Ahead, panel: _Run) -> None:
        for case in self.e.cases([self.sizes.is_lanewise.is_set]):
            multiply(("lanewise", "dense")[case], self.e, self.tile, at, rows, depth, ahead, panel.size)

    def move(self, to: Window, source: Window, rows: Int, columns: Int) -> None:
        matrix_copy.move(self.e, self.tile.compute.itemsize, to, source, rows, columns)

    def move_weights(self, slot: Int, weights: Int, panel: _Run, chunk: _Run, *, packs: bool) -> None:
        """Fill a slot from the tensor, or else go back."""
        e, tile, strides, row_bytes = self.e, self.tile, self.record.weights, self.row_bytes
        is_winograd, step = self.sizes.is_winograd.is_set, row_bytes * strides.turn
        with e.loop(0, chunk.size, strides.together) as first:
            count = strides.together.at_most(chunk.size - first)
            rows, in_spare = count * self.sizes.taps, Table(self.job.record + self.tables.filters, count)
            here = (self.job.space + self.memory.spare).where(is_winograd, slot + first * self.sizes.taps * row_bytes)
            near, far = (
                Window(here, row_bytes, self.size),
                Window(weights + strides.channel * first, strides.row, strides.filter),
            )
            filters = Window(here + (row_bytes - step) * 4, step * 3, step)
            points = _points(slot + first * row_bytes, self.memory.slot_point)
            if packs:
                with e.when((panel.size % tile.lanes).is_set):  # idle lanes may hold subnormals, which are slow
                    write_clear(e, tile, here, here + rows * row_bytes)
                self.move(near, far, rows, panel.size)
                with e.when(is_winograd):
                    transform("filter", e, tile, points, filters, _seconds(in_spare), in_spare, panel.size)
            else:
                with e.when(is_winograd):
                    transform("filter_grad", e, tile, filters, points, in_spare, _seconds(in_spare), panel.size)
                self.move(far, near, rows, panel.size)


def _points(address: Int, stride: Int) -> Window:
    return Window(address, stride * 4, stride)


def _seconds(table: Table) -> Table:
    """One whose pairs begin with the second offsets of these."""
    return Table(table.address + 8, table.length)


def _rectify(e: Emitter, tile: Tile, start: Int, stop: Int) -> None:
    items = Elements(e, tile.compute, tile.compute)
    with e.loop(start, stop, tile.vector_bytes) as address:
        items.store(items.relu(items.load(address, tile.lanes)), address)
