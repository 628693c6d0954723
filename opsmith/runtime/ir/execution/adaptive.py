"""Chooses, for each new size, between running in pieces and planning the whole."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable

from opsmith.runtime.core.caching import remember
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.core import Operation, Value
from opsmith.runtime.ir.execution.lower import Lowered
from opsmith.runtime.ir.execution.piecewise import PiecewiseRunner
from opsmith.runtime.ir.execution.runner import MOST_PLANS, Environment, Stretch, has_unknown_size, made_by

_PLANNED_AT_ONCE = 2  # shapes, such as an epoch's full batches and its last one
_RUNS_BEFORE_PLANNING = 16
_MOST_COUNTED = 1024
_LARGE_BYTES = 64 << 20  # an intermediate of this size is worth fusing away even for one run


class RunCounter:
    """A fused plan takes as long to make as dozens of runs in pieces, so a size has to come back often to get one."""

    def __init__(self, most_plans: int) -> None:
        self._most_plans, self._needed = most_plans, _RUNS_BEFORE_PLANNING
        self._runs: dict[Hashable, int] = {}

    def deserves_plan(self, key: Hashable, plans: int, largest_bytes: float) -> bool:
        """Count a run that has none of the `plans` so far, and whose largest intermediate is about this large."""
        if plans < _PLANNED_AT_ONCE or largest_bytes >= _LARGE_BYTES:
            return True
        runs = self._runs.pop(key, 0) + 1
        if runs < self._needed:
            remember(self._runs, key, runs, _MOST_COUNTED)
            return False
        if plans >= self._most_plans:  # more sizes come back than can be kept
            self._needed *= 2
        return True


class AdaptiveStretch(Stretch):
    """For sizes that the shapes of a program's inputs do not fix, as after `x[mask]` or in a loop that appends."""

    def __init__(self, ops: list[Operation], needed_later: set[Value], aliases: Aliases, *, live: bool = False) -> None:
        super().__init__(ops, needed_later, aliases, live=live)
        self._free = list(filter(has_unknown_size, self.inputs))
        made = [value for op in ops for value in made_by(op) if has_unknown_size(value)]
        self._counter = RunCounter(MOST_PLANS) if self._free else None
        self._row_bytes = max((abs(math.prod(x.shape)) * x.dtype.itemsize for x in made), default=0)

    def __call__(self, environment: Environment) -> Lowered | None:
        if self._counter and not (self.parts or self.live):
            key = self.key([environment[value] for value in self.inputs], environment)
            if key not in self.plans and not self._counter.deserves_plan(
                key, len(self.plans), self._row_bytes * self._rows(environment)
            ):
                self._pieces(environment)
                return None
        return super().__call__(environment)

    def part(self, ops: list[Operation], needed_later: set[Value], *, live: bool) -> Stretch:
        return AdaptiveStretch(ops, needed_later, self.aliases, live=live)

    def _rows(self, environment: Environment) -> int:
        """The most elements that an input has along its unknown axes."""
        shapes = [zip(value.shape, environment[value].shape, strict=False) for value in self._free]
        return max(math.prod(size for declared, size in shape if declared == -1) for shape in shapes)

    @functools.cached_property
    def _pieces(self) -> PiecewiseRunner:
        return PiecewiseRunner(self.ops, (), self.outputs, self.aliases, {})
