"""Runs a block whose sizes keep changing, in small pieces, so that a new size plans as little as it can.

A piece whose inputs have their old layouts keeps its plan, and equal pieces, as in a model's layers, share theirs.
No two ops are fused, so the results do not depend on where the cuts are.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from opsmith.collector import collector_paused
from opsmith.runtime.core.caching import remember
from opsmith.runtime.ir.aliases import Aliases, nested
from opsmith.runtime.ir.builtin import ConstantOp, ShapeOp, TensorOp
from opsmith.runtime.ir.bundles import BundleOp
from opsmith.runtime.ir.control import yielded
from opsmith.runtime.ir.core import Block, Operation, Value, types_of
from opsmith.runtime.ir.execution.lower import Lowered, backend_of
from opsmith.runtime.ir.execution.runner import (
    PLANNED,
    Environment,
    Stage,
    Stretch,
    host_stage,
    made_by,
    must_start_a_stretch,
    needs,
    running_ops,
)
from opsmith.runtime.ir.execution.templates import Binder, Template, can_trace
from opsmith.runtime.ir.scan import ScanOp
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.tensor import Tensor, tensor_from_array

_PERIOD = 128  # runs, of which the first two go op by op to find out which ops get new sizes
_SMALL_CONSTANT = 256  # elements, up to which constants are compared
# By the structure of a piece: its plans, by their inputs' layouts, and its templates.
Plans = dict[Hashable, tuple[dict[Hashable, Lowered], dict[Hashable, Template]]]
Schedule = list[tuple[Stage, list[Value]]]  # each stage, with the values that nothing needs after it


class Piece(Stretch):
    """If it writes nothing in place, it takes the weights as arguments, and shares its plans with equal pieces."""

    is_fused = False

    def __init__(self, ops: list[Operation], needed_later: set[Value], aliases: Aliases, plans: Plans) -> None:
        self._is_shared = not any(x.inplace or isinstance(x, ScanOp) for op in ops for x in nested(op))
        super().__init__(ops, needed_later, aliases)
        self._binder: Binder | None = None
        if self._is_shared:
            self.plans, templates = plans.setdefault(self._structure(), (self.plans, {}))
            if can_trace(ops):
                self._binder = Binder(ops, self.inputs, self.numbers, self.outputs, aliases, templates)

    def lower(self, tensors: list[Tensor], numbers: dict[Value, Tensor]) -> Lowered:
        bound = self._binder.bind(tensors, numbers) if self._binder else None
        return bound or super().lower(tensors, numbers)

    def is_passed(self, value: Value) -> bool:
        return (self._is_shared and isinstance(value.op, TensorOp)) or super().is_passed(value)

    def _structure(self) -> Hashable:
        """All that its plans depend on, apart from its arguments."""
        places = {value: at for at, value in enumerate(dict.fromkeys([*self.inputs, *self.numbers]))}

        def describe(x: object) -> Hashable:
            if isinstance(x, (list, tuple)):
                return tuple(map(describe, x))
            if not isinstance(x, Value):
                return repr(x)  # which tells 1 from 1.0, and -0.0 from 0.0
            return places[x] if x in places else _describe_held(x)

        def describe_op(op: Operation) -> Hashable:
            if isinstance(op, BundleOp):
                parts = [*map(describe_op, op.members()), describe(yielded(op._blocks[0])), repr(op._attributes)]
            else:
                assert isinstance(op, SpecOp)
                parts = [op.definition, describe(op.arguments())]
            for value in made_by(op):
                places[value] = len(places)
            return op.op_name, tuple(parts), tuple(types_of(op._results))

        return tuple(map(describe_op, self.ops)), len(self.inputs), describe(self.numbers), describe(self.outputs)


def _describe_held(value: Value) -> Hashable:
    if isinstance(value.op, ShapeOp):
        return value.type
    if isinstance(value.op, ConstantOp) and value.size <= _SMALL_CONSTANT:
        return value.op.tensor._layout, value.op.tensor.numpy().tobytes()
    return Value, id(value)


def _sizes_stage(op: SpecOp) -> Stage:
    """The result of an op with the SizesTrait is its input's shape, and so needs no plan."""
    source, result, backend = op.operand(0).source(), op.result(0), backend_of(op)

    def stage(environment: Environment) -> None:
        environment[result] = tensor_from_array(np.array(environment[source]._layout.shape, np.int64), backend)

    return stage


class PiecewiseRunner:
    """Like a BlockRunner, for a block with unknown sizes. It lets go of each tensor after its last use."""

    def __init__(
        self, ops: list[Operation], arguments: Sequence[Value], results: list[Value], aliases: Aliases, plans: Plans
    ) -> None:
        self.arguments, self.results = arguments, results
        self._ops, self._aliases, self._plans = ops, aliases, plans
        self._unplanned: dict[Operation, Stage] = {}
        for op in ops:
            if not isinstance(op, PLANNED):
                self._unplanned[op] = host_stage(op, [self.of_block(inner, aliases, plans) for inner in op._blocks])
            elif isinstance(op, SpecOp) and "SizesTrait" in op.definition.traits:
                self._unplanned[op] = _sizes_stage(op)
        self._op_by_op = self._schedule = self._scheduled(range(len(self._ops)))
        self._schedules: dict[tuple[int, ...], Schedule] = {}
        self._turns = itertools.cycle(range(_PERIOD))
        self._earlier: Sequence[object] = [None] * len(self._ops)

    @classmethod
    def of_block(cls, block: Block, aliases: Aliases, plans: Plans) -> PiecewiseRunner:
        return cls(list(running_ops(block)), block.args(), block._ops[-1].operands_source(), aliases, plans)

    def __call__(self, environment: Environment, arguments: Sequence[object] = ()) -> list[object]:
        environment.update(zip(self.arguments, arguments, strict=False))
        turn, used = next(self._turns), []
        for stage, spent in self._op_by_op if turn < 2 else self._schedule:
            used.append(stage(environment))
            for value in spent:
                del environment[value]
        if turn == 0:
            self._earlier = used
        elif turn == 1:
            starts = tuple(self._starts(self._earlier, used))
            self._schedule = self._schedules.get(starts) or remember(
                self._schedules, starts, self._scheduled(starts), 8
            )
        return [environment[value] for value in self.results]

    def _starts(self, earlier: Sequence[object], latest: Sequence[object]) -> Iterator[int]:
        """Where to cut, given the plan that each op has had in two runs.

        Ops that have kept their plans go together, and so do ops with new plans that recur equally often. A plan
        that recurs starts another piece, so that a new size plans an op once, and not once for each layer.
        """
        counts, previous = collections.Counter(map(id, latest)), None
        made, plans = set[Value](), set[int]()
        for at, (op, before, plan) in enumerate(zip(self._ops, earlier, latest, strict=True)):
            can_join = isinstance(plan, Lowered) and not plan.has_bodies
            kind = None if not can_join else 0 if plan is before else counts[id(plan)]
            if not can_join or kind != previous or id(plan) in plans or must_start_a_stretch(op, made, self._aliases):
                made, plans = set(), set()
                yield at
            previous = kind
            made.update(made_by(op))
            plans.add(id(plan))

    @collector_paused()
    def _scheduled(self, starts: Sequence[int]) -> Schedule:
        own = {value for op in self._ops for value in made_by(op)}
        needed, schedule = set(self.results), Schedule()
        for start, stop in reversed(list(itertools.pairwise([*starts, len(self._ops)]))):
            ops = self._ops[start:stop]
            stage = self._unplanned.get(ops[0]) or Piece(ops, needed, self._aliases, self._plans)
            read = {value for op in ops for value in needs(op)}.difference(*map(made_by, ops))
            schedule.append((stage, list((read & own) - needed)))
            needed |= read
        return schedule[::-1]
