"""Decides which launches can run a row at a time, and what their rows are.

The launches may have different shapes. Their rows are the fewest that leave every operand one evenly spaced run of
columns. They fit together if what one row writes, no other row touches.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from opsmith.runtime.fusion.dependence import Aliasing, Node
from opsmith.runtime.fusion.grouping import Unfit
from opsmith.runtime.fusion.members import Member, spans_rows
from opsmith.runtime.fusion.partition import FEW_ROWS, LONG_ROW
from opsmith.runtime.fusion.scheduling import row_kernel
from opsmith.runtime.fusion.windows import are_apart, keep_to_their_rows, meet
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.plan import Launch, Reduce, slots_in

_SMALL, _MANY_ROWS = 4096, 8192  # below these, a poor use of vectors costs less than compiling other kernels
_LONGEST_ROW = 1 << 18  # whose temporaries still come from a cache
_WIDEST_STEP = 16  # elements; further apart, a sweep's own transposing is faster
_SHORTEST_ROW, _SHORT_ROW = 6, 32
_MOST_ON_GPU = 32  # launches in one kernel
_READ, _WRITTEN, _LATE = range(3)  # the last is complete only when the kernel is over


@dataclass
class Rows:
    backend: str
    aliasing: Aliasing
    recipes: Mapping[Slot, Launch]
    counts: frozenset[int]  # of the rows above each break in some operand
    members: list[Member] = field(default_factory=list)
    accesses: dict[object, dict[Buffer, int]] = field(default_factory=dict)
    summed: tuple[int, ...] = ()  # the axes of the rows that reductions run down
    lengths: frozenset[int] = frozenset()
    has_free_columns: bool = True  # whether no column depends on another

    @classmethod
    def of(cls, backend: str, aliasing: Aliasing, recipes: Mapping[Slot, Launch], node: Node) -> Self:
        member = Member.of(node.launch, node.index)
        return cls(backend, aliasing, recipes, member.breaks, [member])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(b // a for a, b in itertools.pairwise([1, *sorted(self.counts)]))

    @property
    def _is_scalar(self) -> bool:
        return all(member.size == 1 for member in self.members)

    def joined(self, later: Self, *, is_needed: bool) -> Self:
        if self._is_scalar and not later._is_scalar:
            raise Unfit  # a single number is best computed ahead of the rows, or from its recipe
        if self.backend == "cuda" and len(self.members) + len(later.members) > _MOST_ON_GPU:
            raise Unfit("a longer kernel would spill a GPU's registers")
        counts = self.counts | later.counts
        if any(b % a for a, b in itertools.pairwise(sorted(counts))):
            raise Unfit("they have no rows in common")
        base = max(self, later, key=lambda rows: len(rows.members) if rows.lengths and rows.counts == counts else 0)
        if base.lengths and base.counts == counts:
            whole = replace(base, members=list(base.members), accesses=dict(base.accesses))
            whole._add((later if base is self else self).members)
        else:
            whole = type(self)(self.backend, self.aliasing, self.recipes, counts)
            whole._add(self.members + later.members)
        whole._require_a_gain(self, later, is_needed)
        return whole

    def launches(self, private: set[Slot]) -> list[Launch]:
        members = sorted(self.members, key=lambda member: member.position)
        kernel, unfinished = row_kernel(
            self.backend, members, self.shape, self.summed, self.has_free_columns, private, self.recipes
        )
        return [kernel, *map(self._finishing, unfinished)]

    def _finishing(self, reduce: Reduce) -> Launch:
        """The launch that combines partial results. On a CPU that is a row kernel for pieces of columns."""
        if self.backend == "cuda" or reduce.inputs[0].ndim == len(self.shape) + 1:
            return reduce
        member = Member.of(reduce, 0)
        alone = Rows(self.backend, self.aliasing, {}, member.breaks)
        alone._add([member])
        kernel, _ = row_kernel(self.backend, [member], alone.shape, alone.summed, True, set(), {})
        return replace(kernel, members=())

    def _add(self, members: Sequence[Member]) -> None:
        shape = self.shape
        count = math.prod(shape)
        for member in members:
            if member.size % count:
                raise Unfit("they have no rows in common")
            length, inputs, outputs = member.seen_as(shape)
            self.members.append(member)
            self.lengths |= {length}
            self.has_free_columns &= len(self.lengths) == 1
            written = _WRITTEN
            if isinstance(member.launch, Reduce):
                written = self._add_reduction(member.launch, length, outputs[0])
            for window in inputs:
                self._access(window, _READ)
            for window in outputs:
                self._access(window, written)
            flags = {self.aliasing.of(slot).key for slot in slots_in(member.launch.skips)}
            if any(self.aliasing.of(window.slot).key in flags for window in outputs):
                raise Unfit("it writes the flag that skips it")

    def _add_reduction(self, reduce: Reduce, length: int, out: Buffer) -> int:
        axes = tuple(axis for axis, stride in enumerate(out.strides[:-1]) if stride == 0)
        if axes and length == 1:
            raise Unfit("it reduces one number from each row")
        if axes and out.shape[-1] > 1:
            if self.summed not in ((), axes):
                raise Unfit("they reduce down different axes")
            self.summed = axes
        return _LATE if spans_rows(reduce, length, out) else _WRITTEN

    def _access(self, window: Buffer, how: int) -> None:
        key = self.aliasing.of(window.slot).key
        earlier = self.accesses.get(key, {})
        for other, other_how in earlier.items():
            if how == other_how == _READ or (other.slot is window.slot and are_apart(other, window)):
                continue
            if other.slot is not window.slot:
                raise Unfit("they may reach the same memory in two ways")
            if _LATE in (how, other_how):
                raise Unfit("a reduction over all rows has to end first")
            if other != window and not keep_to_their_rows([other, window]):
                raise Unfit("one row would need what another writes")
            if meet(other, window) and (other != window or window.shape[-1] == 1):
                self.has_free_columns = False
        self.accesses[key] = earlier | {window: max(how, earlier.get(window, _READ))}

    def _require_a_gain(self, earlier: Rows, later: Rows, is_needed: bool) -> None:
        count, longest = math.prod(self.shape), max(self.lengths)
        only_feeds_rows = longest > 1 and all(member.size == count for member in earlier.members)
        if count * longest <= _SMALL:
            return
        if not self.has_free_columns and longest > (LONG_ROW if count < FEW_ROWS else _LONGEST_ROW):
            raise Unfit("the rows are too long to be taken whole")
        is_shortened = earlier.counts != later.counts and not is_needed
        if count > _MANY_ROWS and longest < (_SHORT_ROW if only_feeds_rows or is_shortened else _SHORTEST_ROW):
            raise Unfit("the rows are too short to fill a vector")
        windows = (window for accesses in self.accesses.values() for window in accesses)
        if any(abs(window.strides[-1]) > _WIDEST_STEP for window in windows):
            raise Unfit("an operand is transposed")
