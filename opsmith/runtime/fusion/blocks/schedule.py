"""Chooses the size of a region's blocks, and how threads share them."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass

from opsmith.runtime.fusion.blocks.graph import Node, footprint
from opsmith.runtime.fusion.blocks.limits import Limits
from opsmith.runtime.fusion.blocks.masks import BAND_ROWS, Mask
from opsmith.runtime.fusion.blocks.regions import Dimension, Refused, Region, leaves_whole_ranges

_CHUNKS = 9  # so that a forward and a backward pass together take less than a quarter of an intermediate
_FEWEST_SHARED, _MOST_GROUPS = 4, 16  # they do not follow the thread count, so that sums do not
_MOST_RUNS = 12
_ROW_MULTIPLE = 16  # rows are columns too, in a gradient, and those go by whole vectors


@dataclass(frozen=True)
class Run:
    """`count` blocks of `size` indices from `first` on. Each has `width` columns, `step` further than the last."""

    first: int
    count: int
    size: int
    column: int = 0
    width: int = 0
    step: int = 0


@dataclass(frozen=True)
class Schedule:
    """Nested loops, outermost first. Threads share the outermost if `shared`, or else `groups` of innermost turns."""

    loops: dict[Dimension, list[Run]]
    shared: bool
    groups: int
    mask: Mask | None

    def __str__(self) -> str:
        innermost, runs = list(self.loops.items())[-1]
        count = math.prod(sum(run.count for run in runs) for runs in self.loops.values())
        text = f"{count} blocks of {runs[0].size} of {innermost.size} rows"
        text += ", shared among threads" if self.shared or self.groups else ", in order"
        return f"{text}, without the {1 - _visible(self.mask):.0%} that a mask hides" if self.mask else text


def largest_bytes(region: Region) -> int:
    """Of the intermediates that blocks would save."""
    written = {x.buffer.slot for node in region.members for x in node.outputs}
    return max((slot.nbytes or 0 for slot in written - region.escaping), default=0)


def gains(region: Region, rows: Dimension, limit: Limits) -> bool:
    """Whether blocks would save much memory."""
    inner = region.private - region.escaping
    outer = [(node, x) for node in region.members for x in node.operands if x.buffer.slot not in inner]
    by_rows = [x.buffer for node, x in outer if rows.stride(node, x) and not x.buffer.slot.is_constant]
    widest = max(map(footprint, by_rows), default=0)
    fits_cache = _repacked_bytes(region, rows) <= 2 * limit.block
    has_kernels = any(node.launches[0].part_of for node in region.members)
    factor = 2 if has_kernels and fits_cache else 8
    return largest_bytes(region) >= max(factor * widest, limit.worth_cutting)


def choose(
    region: Region, seed: Node, dimensions: Sequence[Dimension], mask: Mask | None, limit: Limits, threads: int
) -> Schedule:
    """The last of the `dimensions` is the rows."""
    total, rows = largest_bytes(region), dimensions[-1]
    row_bytes = max(total // math.prod(dimension.size for dimension in dimensions), 1)
    repacked = _repacked_bytes(region, rows)
    fewest = limit.product_rows if repacked else 1

    if mask and _visible(mask) < 0.8 and leaves_whole_ranges(dimensions):
        loops = {dimension: _runs(dimension, 1) for dimension in dimensions[:-1]} | {rows: _masked_runs(rows, mask)}
        return _shared(region, loops, mask, threads) or Schedule(loops, False, 0, mask)
    if max(min(fewest, rows.size) * row_bytes, repacked) <= limit.largest_block:
        loops = _loops(seed, dimensions, max(limit.block // row_bytes, fewest))
        if schedule := _shared(region, loops, None, threads):
            return schedule
    chunk = min(max(total // (_CHUNKS * _stored_count(region, total)), limit.chunk.start), limit.chunk.stop)
    return Schedule(_loops(seed, dimensions, max(chunk // row_bytes, fewest)), False, 0, None)


def _repacked_bytes(region: Region, rows: Dimension) -> int:
    """The largest matrix that a product goes through again for each block."""
    products = (node for node in region.members if node.is_product)
    shared = (x.buffer for node in products for x in node.operands if not rows.stride(node, x))
    return max((footprint(x[(0,) * (x.ndim - 2)]) for x in shared), default=0)


def _stored_count(region: Region, largest: int) -> int:
    """How many intermediates as large as the largest are stored at once.

    Those between kernels are stored, and a row kernel usually writes its result over its input.
    """
    stored = {x.buffer.slot for node in region.members if node.launches[0].part_of for x in node.operands}
    return max(round(sum(slot.nbytes or 0 for slot in stored & region.private) / largest) - 1, 1)


def _loops(seed: Node, dimensions: Sequence[Dimension], rows: int) -> dict[Dimension, list[Run]]:
    """For blocks of about this many rows. Inner dimensions that fit stay whole."""
    outer = list(dimensions)
    while outer and 2 * outer[-1].size <= 3 * rows:
        rows = max(rows // outer.pop().size, 1)
    if not outer:
        raise Refused(seed, "it has too few rows")
    if not leaves_whole_ranges(outer):
        raise Refused(seed, "its rows are interleaved with another axis")
    # A last block about as large as the others can have their memory.
    size = math.ceil(outer[-1].size / math.ceil(outer[-1].size / rows))
    size += -size % _ROW_MULTIPLE if size > 2 * _ROW_MULTIPLE else 0
    return {dimension: _runs(dimension, size if dimension is outer[-1] else 1) for dimension in outer}


def _runs(dimension: Dimension, size: int) -> list[Run]:
    count, left = divmod(dimension.size, size)
    return [run for run in (Run(0, count, size), Run(count * size, 1, left)) if run.count and run.size]


def _shared(region: Region, loops: dict[Dimension, list[Run]], mask: Mask | None, threads: int) -> Schedule | None:
    """A way for each thread to work on blocks of its own, unless the totals are too large to have several."""
    *outer, innermost = loops
    totals = [node for node in region.members if any(dimension.is_reduced_by(node) for dimension in loops)]
    turns = sum(run.count for run in loops[innermost])
    apart = [x for x in loops if not any(map(x.is_reduced_by, totals)) and (x in outer or len(loops[x]) == 1)]
    best = max(apart, key=lambda dimension: loops[dimension][0].count, default=None)
    if best and loops[best][0].count >= _FEWEST_SHARED:
        return Schedule({best: loops[best]} | loops, True, 0, mask)
    if not totals:
        return Schedule(loops, False, min(turns, 8 * threads), mask)
    # Each group has totals of its own, which must cost less than the intermediates did.
    # A mask's bands are narrow, and threads that shared one block would mostly wait.
    allowance = largest_bytes(region) * (4 * _visible(mask) if mask else 1 / 8)
    affordable = int(allowance / max(node.outputs[0].buffer.size * 4 for node in totals))
    groups = min(affordable, turns, _MOST_GROUPS)
    return Schedule(loops, False, 1 << (groups.bit_length() - 1), mask) if groups > 1 else None


def _visible(mask: Mask) -> float:
    return sum(map(len, mask.bands)) / (len(mask.bands) * mask.columns.size)


def _masked_runs(rows: Dimension, mask: Mask) -> list[Run]:
    """A few runs whose columns cover the bands, since each run needs a body of its own."""
    bands, size = mask.bands, BAND_ROWS
    if _visible(mask) * mask.columns.size > 8 * BAND_ROWS:  # taller blocks are faster, and add little to wide bands
        pairs = [bands[at : at + 2] for at in range(0, len(bands), 2)]
        bands, size = [range(min(x.start for x in pair), max(x.stop for x in pair)) for pair in pairs], 2 * size
    whole, left = divmod(rows.size, size)
    tail = [Run(whole * size, 1, left, bands[-1].start, len(bands[-1]))] if left else []
    slack = sum(map(len, bands)) // 48
    while len(runs := _covering_runs(bands[:whole], size, mask.columns.size, slack)) > _MOST_RUNS:
        slack = 2 * slack + 1
    return runs + tail


def _covering_runs(bands: Sequence[range], size: int, columns: int, slack: int) -> list[Run]:
    """Each computes at most `slack` columns that its blocks do not need."""

    def fitted(first: int, count: int) -> Run:
        part, runs = bands[first : first + count], []
        for step in (0, (part[-1].start - part[0].start) // max(count - 1, 1)):
            start = min(band.start - step * at for at, band in enumerate(part))
            stop = max(band.stop - step * at for at, band in enumerate(part))
            travel = step * (count - 1)
            if start + min(travel, 0) >= 0 and stop + max(travel, 0) <= columns:
                runs.append(Run(first * size, count, size, start, stop - start, step))
        return min(runs, key=lambda run: run.width)

    def wastes(count: int) -> bool:
        return fitted(first, count).width * count - sum(map(len, bands[first : first + count])) > slack

    runs, first = [], 0
    while first < len(bands):
        count = 1 + bisect.bisect_left(range(2, len(bands) - first + 1), True, key=wastes)
        runs.append(fitted(first, count))
        first += count
    return runs
