"""Lowers a run of operations, with no control flow between them, to one plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opsmith.collector import collector_paused
from opsmith.runtime.backend import Run, get_backend
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.core.storage import WriteBatch
from opsmith.runtime.eager.placement import copy_to_device
from opsmith.runtime.fusion import fuse
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builtin import ConstantOp, ShapeOp, TensorOp
from opsmith.runtime.ir.bundles import BundleOp, EpilogueOp, GroupOp
from opsmith.runtime.ir.control import yielded
from opsmith.runtime.ir.core import Operation, Value
from opsmith.runtime.ir.execution.epilogue import epilogue_of
from opsmith.runtime.ir.execution.refreshing import refreshing
from opsmith.runtime.ir.execution.scan import lower_scan
from opsmith.runtime.ir.scan import ScanOp
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops.definition import OpDefinition, is_symbolic
from opsmith.runtime.ops.lowering import lower_call
from opsmith.runtime.planning.context import Context, NeedsData
from opsmith.runtime.planning.copying import zeros_view
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.tensor import Tensor, tensor_from_array


class Unplannable(Exception):
    """The launches of `op` depend on data that is computed earlier in the same run of operations."""

    def __init__(self, op: Operation) -> None:
        self.op = op


@dataclass(frozen=True, slots=True)
class Lowered:
    run: Run
    written: WriteBatch  # of the tensors that the plan holds
    written_inputs: list[int]
    has_bodies: bool  # of `@arraywise` functions


def held_tensor(value: Value, backend: str | None = None) -> Tensor | None:
    """The tensor that a value is on every run, if there is one. `backend` is for a trace that serves any device."""
    if isinstance(value.op, TensorOp):
        return value.op.tensor
    if isinstance(value.op, ConstantOp):
        return value.op.tensor if backend is None else copy_to_device(value.op.tensor, backend)
    if isinstance(value.op, ShapeOp):
        return zeros_view(Layout.of(value.meta.shape, value.dtype, None, backend or backend_of(value.op)))
    return None


def backend_of(op: Operation) -> str:
    assert op.block is not None
    return op.block.program._backend


@collector_paused()
def lower_ops(
    ops: Sequence[Operation],
    inputs: Mapping[Value, Tensor],
    numbers: Mapping[Value, Any],
    outputs: Sequence[Value],
    aliases: Aliases,
    *,
    live: bool,
    fused: bool = True,
) -> Lowered:
    """`numbers` holds the values that serve as attributes. A live plan has its inputs built in, and is good once.

    Without `fused`, it is for sizes that may not come back: only a plan with an `@arraywise` body is fused then.
    """
    lowering = Lowering(Context(backend_of(ops[0]), live=live), numbers, aliases)
    lowering.context._is_seldom_run = not fused
    lowering.buffers.update({value: lowering.context.parameter(tensor) for value, tensor in inputs.items()})
    positions = {lowering.buffers[value].slot: index for index, value in enumerate(inputs)}
    for op in ops:
        try:
            lowering.lower(op)
        except NeedsData:
            raise Unplannable(op) from None
    plan = lowering.context.finish([lowering.buffer(value) for value in outputs])
    has_bodies = lowering.context._has_bodies
    if (fused or has_bodies) and ops[0].block and ops[0].block.program._is_fused:
        plan = fuse(plan)
    written = lowering.written
    held = [slot.fixed._storage for slot in written if slot.fixed is not None]
    given = [] if live else [positions[slot] for slot in written if slot in positions]
    run = get_backend(plan.backend).prepare(plan)
    if ops[0].block and ops[0].block.program._keeps_copies:
        run = refreshing(plan, run)
    return Lowered(run, WriteBatch(held), given, has_bodies)


class Lowering:
    """Lowers operations one by one into a context. `buffers` has those of the values so far."""

    def __init__(self, context: Context, numbers: Mapping[Value, Any], aliases: Aliases) -> None:
        self.context, self.numbers, self.aliases = context, numbers, aliases
        self.buffers: dict[Value, Buffer] = {}
        self.written: dict[Any, None] = {}

    def buffer(self, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, list):
            return list(map(self.buffer, value))
        if value not in self.buffers:
            self.buffers[value] = self.context.constant(held_tensor(value, self.context.backend))
            self.buffers[value].slot.is_constant = isinstance(value.op, ConstantOp)
            is_steady = isinstance(value.op, TensorOp) and value.op.is_steady
            self.buffers[value].slot.is_steady = is_steady and not self.context._live
        return self.buffers[value]

    def lower(self, op: Operation) -> None:
        if isinstance(op, SpecOp):
            self.call(op)
        elif isinstance(op, ScanOp):
            self.scan(op)
        elif isinstance(op, BundleOp):
            if isinstance(op, GroupOp):
                for member in self.context.each(op.members()):
                    self.call(member)
            elif isinstance(op, EpilogueOp):
                self.epilogue(*op.members())
            self.buffers.update(zip(op._results, map(self.buffer, yielded(op._blocks[0])), strict=True))
            if isinstance(op, EpilogueOp) and op._results:
                self.buffers[op.result(0)].slot.has_one_reader = len(op.result(0).uses) == 1

    def call(self, op: SpecOp) -> None:
        definition, arguments = op.definition, op.arguments()
        count = len(definition.inputs)
        arguments[:count] = map(self.buffer, arguments[:count])
        for position in range(count, len(arguments)):
            if is_symbolic(value := arguments[position]):
                arguments[position] = self.attribute(definition, position - count, value)
        if op.inplace and not definition.has_views:
            self.protect(op, arguments)
        with self.context.skipped_if(self.buffer(op._skip())):
            outputs = lower_call(self.context, definition, arguments, inplace=op.inplace)
        self.buffers.update(zip(flatten(op._outputs()), flatten(outputs), strict=True))

    def scan(self, op: ScanOp) -> None:
        def step(arguments: list[Buffer]) -> list[Buffer]:
            self.buffers.update(zip(op.body.args(), arguments, strict=True))
            for inner in op.body._ops[:-1]:
                self.lower(inner)
            return list(map(self.buffer, yielded(op.body)))

        operands = self.buffer(op.operands_source())
        results = lower_scan(self.context, step, operands[: op.states], operands[op.states :], reverse=op.reverse)
        self.buffers.update(zip(op._results, results, strict=True))

    def attribute(self, definition: OpDefinition, index: int, value: Value | tuple[Value | int, ...]) -> object:
        return definition.attribute(index, self.number(value))

    def number(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return [item if not isinstance(item, Value) else self.number(item).item() for item in value]
        if value not in self.numbers:  # it is computed in this plan, as in a scan's step
            return tensor_from_array(self.context.read(self.buffer(value)), "cpu")
        return self.numbers[value]

    def protect(self, op: SpecOp, arguments: list[Any]) -> None:
        """Copy the inputs that may overlap a target although they came into the plan as separate tensors."""
        positions, values = op.definition.written_positions, op._inputs()
        targets = [buffer for buffer in flatten(arguments[position] for position in positions) if buffer]
        self.written.update(dict.fromkeys(buffer.slot for buffer in targets))
        roots = self.aliases.written_by(op)
        for position, value in enumerate(values):
            if position not in positions and isinstance(value, Value) and self.aliases.root(value) in roots:
                source = arguments[position]
                arguments[position] = self.context.scratch(source.shape, source.dtype)
                self.context.copy(source, arguments[position])

    def epilogue(self, product: SpecOp, *rest: SpecOp) -> None:
        offer = self.context._epilogue = epilogue_of(product, rest, self.buffer)
        self.call(product)
        taken, self.context._epilogue = self.context._epilogue is not offer, None
        for op in rest:
            if taken:
                self.buffers[op.result(0)] = self.buffers[product.result(0)]
            else:
                self.call(op)
