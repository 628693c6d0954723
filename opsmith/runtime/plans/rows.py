"""The launch that fusion makes: several sweeps, copies and reductions, done a row at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.plan import Launch

if TYPE_CHECKING:  # its classes are slow to define, and eager start-up needs none
    from opsmith.runtime.plans.schedule import Place, Schedule


@dataclass(frozen=True, slots=True)
class Partition:
    """How the work is cut into independent units. It never depends on the thread count, and so neither do results.

    The rows come in runs of `span`, and each run is cut into `pieces`: piece `p` starts at `span * p // pieces`.
    The columns are cut into `strips` of `width`, of which the last may be short. A unit is a strip of a piece.
    """

    span: int
    pieces: int
    strips: int
    width: int


@dataclass(frozen=True, slots=True, kw_only=True)
class RowKernel(Launch):
    """Runs a schedule on each row of the shape `rows`.

    Its buffers have that shape and then an axis of columns. An output that gets a partial result from each piece has
    an axis for those in front, and one that gets a number from each strip has them as its columns.
    The `temporaries` lie in `scratch_bytes` that belong to one unit at a time.
    """

    schedule: Schedule
    rows: tuple[int, ...]
    lengths: tuple[int, ...]
    partition: Partition
    temporaries: tuple[Buffer, ...]
    scratch_bytes: int
    members: tuple[Launch, ...]  # what it replaces; none, if it only adds up the partial results of another

    @property
    def units(self) -> int:
        cut = self.partition
        return math.prod(self.rows) // cut.span * cut.pieces * cut.strips

    @property
    def work(self) -> int:
        """In elements touched, with each body counted as half of one."""
        passes = [each for each in self.schedule.passes if each.length is not None]
        costs = (sum(map(self.schedule.cost, each.instructions)) for each in passes)
        per_row = sum(cost * self.lengths[each.length or 0] for cost, each in zip(costs, passes, strict=True))
        return math.prod(self.rows) * (1 + per_row // 2)

    def writes_elementwise(self, out: Buffer) -> bool:
        """Earlier passes may read whole rows, as long as only the last one writes `out`."""
        schedule = self.schedule
        over_columns = [each for each in schedule.passes if each.length is not None]
        writers = [
            each
            for each in (*schedule.opening, *schedule.passes, *schedule.carrying, *schedule.closing)
            for place in each.stored_places()
            if self.buffer(schedule.places[place]) == out
        ]
        is_whole = {each.length for each in over_columns} == {0} and out.shape == (*self.rows, *self.lengths)
        return is_whole and len(writers) == 1 and writers[0] is over_columns[-1]

    def buffer(self, place: Place) -> Buffer:
        buffers = {"input": self.inputs, "output": self.outputs, "temporary": self.temporaries}[place.role]
        found: Buffer = buffers[place.index]
        return found

    def strides(self, place: Place) -> tuple[int, ...]:
        """In bytes: from piece to piece, from strip to strip, along each axis of the rows, and along the columns."""
        buffer = self.buffer(place)
        *outer, step = buffer.strides
        per_piece = outer.pop(0) if len(outer) > len(self.rows) else 0
        per_strip = 0 if place.role == "temporary" else step if place.step == 0 else step * self.partition.width
        return tuple(stride * buffer.dtype.itemsize for stride in (per_piece, per_strip, *outer, step))
