"""Runs a block: straight stretches as native plans, and Python only for what steers between them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from opsmith.runtime.autograd.node import shape_only
from opsmith.runtime.core.caching import remember
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.mode import Call, announce
from opsmith.runtime.ir import control
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builtin import CombineOp, HostOp, SourceOp, SplitOp
from opsmith.runtime.ir.bundles import BundleOp
from opsmith.runtime.ir.core import Block, Operation, Value
from opsmith.runtime.ir.execution.lower import Lowered, Unplannable, backend_of, held_tensor, lower_ops
from opsmith.runtime.ir.scan import ScanOp
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.tensor import Tensor, tensor_from_array

PLANNED = (SpecOp, BundleOp, ScanOp)  # these become launches, and the others steer from Python
MOST_PLANS = 256  # of a stretch


class Environment(dict[Value, Any]):
    """The tensors of one run, and its stacks, which are lists."""

    def __missing__(self, value: Value) -> Any:
        return held_tensor(value)


Stage = Callable[[Environment], object]


def _reads(op: Operation) -> tuple[list[Value], list[Value]]:
    """The tensors that an op's launches read, and the values that it needs on the host as attributes."""
    if isinstance(op, BundleOp):
        inside = op._blocks[0]
        return [x for member in op.members() for x in _reads(member)[0] if x.block is not inside], []
    if isinstance(op, ScanOp):
        parts = [_reads(inner) for inner in op.body._ops if isinstance(inner, PLANNED)]
        read = [x for tensors, _ in parts for x in tensors] + control.yielded(op.body)
        numbers = [x for _, numbers in parts for x in numbers if x.block is not op.body]
        return op.operands_source() + [x for x in read if x.block is not op.body], numbers
    assert isinstance(op, SpecOp)
    arguments, count = op.arguments(), len(op.definition.inputs)
    halves = [*arguments[:count], op._skip()], arguments[count:]
    tensors, numbers = ([x for x in flatten(half) if isinstance(x, Value)] for half in halves)
    return tensors, numbers


def needs(op: Operation) -> Iterator[Value]:
    """Every value whose tensor must exist when `op` runs."""
    if isinstance(op, PLANNED):
        yield from flatten(_reads(op))
    elif not isinstance(op, (CombineOp, SplitOp)):
        yield from op.operands_source()
        yield from (x for block in op._blocks for inner in block._ops for x in needs(inner))


def made_by(op: Operation) -> list[Value]:
    return [x for x in flatten(op._outputs()) if x is not None] if isinstance(op, SpecOp) else op._results


def running_ops(block: Block) -> Iterator[Operation]:
    """The operations that do something in a run, less the last, which gives the results."""
    for op in block._ops[:-1]:
        if isinstance(op, PLANNED):
            if op._has_effect() or not all(x.constant is not None and is_only_an_attribute(x) for x in op._results):
                yield op
        elif not isinstance(op, (SourceOp, CombineOp, SplitOp)):
            yield op


def must_start_a_stretch(op: Operation, made: set[Value], aliases: Aliases) -> bool:
    """An attribute is read before a stretch runs, so it cannot be among what that has `made`, or be changed inside."""
    return any(x in made or aliases.is_written(x) for x in _reads(op)[1])


def has_unknown_size(value: Value) -> bool:
    return isinstance(value.type, Meta) and -1 in value.type.shape


class Stretch:
    """Operations that are lowered together, once for each set of input layouts and attribute values."""

    is_fused = True

    def __init__(self, ops: list[Operation], needed_later: set[Value], aliases: Aliases, *, live: bool = False) -> None:
        self.ops, self.aliases, self.live = ops, aliases, live
        made = dict.fromkeys(x for op in ops for x in made_by(op))
        reads = [_reads(op) for op in ops]
        outer = dict.fromkeys(x for tensors, _ in reads for x in tensors if x not in made)
        self.inputs = list(filter(self.is_passed, outer))
        self.numbers = list(dict.fromkeys(value for _, numbers in reads for value in numbers))
        self.outputs = [value for value in made if value in needed_later]
        self.plans: dict[Any, Lowered] = {}
        self.parts: list[Stretch] = []

    def is_passed(self, value: Value) -> bool:
        """Whether its plans take this as an argument, or else hold it."""
        return held_tensor(value) is None

    def key(self, tensors: list[Tensor], environment: Environment) -> Hashable:
        layouts = tuple([tensor._layout for tensor in tensors])
        return (layouts, *[environment[x].numpy().tobytes() for x in self.numbers]) if self.numbers else layouts

    def __call__(self, environment: Environment) -> Lowered | None:
        """Returns the plan that has run, if that is a single one."""
        if self.parts:
            for part in self.parts:
                part(environment)
            return None
        tensors = [environment[value] for value in self.inputs]
        lowered = self.plans.get(key := self.key(tensors, environment))
        if lowered is None:
            try:
                lowered = self.lower(tensors, {x: environment[x] for x in self.numbers})
            except Unplannable as obstacle:
                self._split_at(obstacle.op)
                return Stretch.__call__(self, environment)
            if not self.live:
                remember(self.plans, key, lowered, MOST_PLANS)
        try:
            environment.update(zip(self.outputs, lowered.run() if self.live else lowered.run(*tensors), strict=False))
        finally:
            lowered.written.record()
            for index in lowered.written_inputs:
                tensors[index]._storage.version += 1
        return lowered

    def lower(self, tensors: list[Tensor], numbers: dict[Value, Tensor]) -> Lowered:
        inputs, fused = dict(zip(self.inputs, tensors, strict=True)), self.is_fused and not self.live
        return lower_ops(self.ops, inputs, numbers, self.outputs, self.aliases, live=self.live, fused=fused)

    def part(self, ops: list[Operation], needed_later: set[Value], *, live: bool) -> Stretch:
        part = Stretch(ops, needed_later, self.aliases, live=live)
        part.is_fused = self.is_fused
        return part

    def _split_at(self, op: Operation) -> None:
        """Set apart an op that needs its data on the host, and which is therefore planned anew on each run."""

        acts_on_host = isinstance(op, SpecOp) and "SideEffectTrait" in op.definition.traits and not _reads(op)[1]

        def is_alike(other: Operation) -> bool:  # these go at once, or many of them would take quadratic time
            is_same = type(other) is type(op)
            return other is op or (is_same and (acts_on_host or any(map(has_unknown_size, other._results))))

        needed, parts = set(self.outputs), []
        for live, run in itertools.groupby(reversed(self.ops), is_alike):
            for ops in [[member] for member in run] if live else [list(run)[::-1]]:
                parts.append(self.part(ops, needed, live=live))
                needed.update(value for member in ops for value in needs(member))
        self.parts = parts[::-1]


class _Watched(Stretch):
    """One operation, which the thread's watchers are shown once it has run."""

    def __init__(self, op: SpecOp, aliases: Aliases) -> None:
        super().__init__([op], set(made_by(op)), aliases)
        self.op = op

    def __call__(self, environment: Environment) -> None:
        def found(value: Any) -> Any:
            if isinstance(value, (list, tuple)):
                return list(map(found, value))
            return environment[value] if isinstance(value, Value) else value

        super().__call__(environment)
        op = self.op
        announce(
            Call(type(op), found(op.arguments()), op.definition.returned(found(op._outputs())), op._gradient_of, op)
        )


class BlockRunner:
    def __init__(self, block: Block, aliases: Aliases, stretch: type[Stretch], *, watched: bool = False) -> None:
        self.arguments, self.results = block.args(), block._ops[-1].operands_source()
        runs: list[Operation | list[Operation]] = []
        made: set[Value] = set()
        for op in running_ops(block):
            if isinstance(op, PLANNED):
                is_open = bool(runs) and isinstance(runs[-1], list) and not watched
                if not is_open or must_start_a_stretch(op, made, aliases):
                    runs.append([])
                    made = set()
                runs[-1].append(op)  # type: ignore[union-attr]
                made.update(made_by(op))
            else:
                runs.append(op)
        needed = set(self.results)
        self.stages: list[Any] = []
        for run in reversed(runs):
            members = run if isinstance(run, list) else [run]
            if not isinstance(run, list):
                regions = [BlockRunner(inner, aliases, stretch, watched=watched) for inner in run._blocks]
                self.stages.append(host_stage(run, regions))
            elif watched and isinstance(run[0], SpecOp):
                self.stages.append(_Watched(run[0], aliases))
            else:
                self.stages.append(stretch(run, needed, aliases))
            needed.update(value for op in members for value in needs(op))
        self.stages.reverse()

    def __call__(self, environment: Environment, arguments: Sequence[Any] = ()) -> list[Any]:
        environment.update(zip(self.arguments, arguments, strict=False))
        for stage in self.stages:
            stage(environment)
        return [environment[value] for value in self.results]

    def shortcut(self, inputs: list[Value], tensors: Sequence[Any]) -> Callable[[Sequence[Any]], list[Any]] | None:
        """If the block has run as one plan, a quicker way to run it again on tensors of these layouts."""
        stretch = self.stages[0] if len(self.stages) == 1 else None
        if type(stretch) is not Stretch or stretch.parts or stretch.numbers:
            return None
        given, made = ({value: index for index, value in enumerate(values)} for values in (inputs, stretch.outputs))
        if not (given.keys() >= set(stretch.inputs) and made.keys() >= set(self.results)):
            return None
        order, picks = [given[value] for value in stretch.inputs], [made[value] for value in self.results]
        lowered = stretch.plans[tuple(tensors[index]._layout for index in order)]
        run, record, written = lowered.run, lowered.written.record, [order[at] for at in lowered.written_inputs]
        takes_all, gives_all = order == list(range(len(inputs))), picks == list(range(len(made)))

        def again(tensors: Sequence[Any]) -> list[Any]:
            try:
                results = run(*(tensors if takes_all else [tensors[index] for index in order]))
            finally:
                record()
                for index in written:
                    tensors[index]._storage.version += 1
            return list(results) if gives_all else [results[index] for index in picks]

        return again


def is_only_an_attribute(value: Value) -> bool:
    def is_attribute(user: Operation, operand: Value) -> bool:
        if isinstance(user, CombineOp):
            return all(is_attribute(other, user.result(0)) for other in user.result(0).all_used_ops())
        return isinstance(user, SpecOp) and all(
            x is not operand for x in user.operands_source()[: len(user.definition.inputs)]
        )

    return all(is_attribute(user, value) for user in value.all_used_ops())


def host_stage(op: Operation, regions: Sequence[Callable[..., list[object]]]) -> Stage:
    """`regions` run the op's blocks."""
    operands, results = op.operands_source(), op.results()
    truth = {}
    if isinstance(op, control.HasElementsOp):
        truth = {flag: tensor_from_array(np.array(flag), backend_of(op)) for flag in (False, True)}

    def stage(environment: Environment) -> None:
        values = [environment[value] for value in operands]
        outcome: Sequence[Any] = ()
        if isinstance(op, control.IfOp):
            branch = regions[0] if values[0] else regions[1]
            outcome = branch(environment)
        elif isinstance(op, control.WhileOp):
            while values[0]:
                values = regions[0](environment, values[1:])
            outcome = values[1:]
        elif isinstance(op, control.NewStackOp):
            outcome = [[]]
        elif isinstance(op, control.PushOp):
            values[0].append(kept := values[1:])
            for at in op.shapes_only:
                kept[at] = shape_only(kept[at])
        elif isinstance(op, control.PopOp):
            outcome = values[0].pop()
        elif isinstance(op, control.HasElementsOp):
            outcome = [truth[bool(values[0])]]
        elif isinstance(op, HostOp):
            op.function(*values)
        else:
            raise NotImplementedError(f"{op.op_name} cannot run here")
        environment.update(zip(results, outcome, strict=True))

    return stage
