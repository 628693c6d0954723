"""Turns a program into one plan for given feed shapes, or steps through it where shapes depend on data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opsmith.runtime.autograd.node import flatten
from opsmith.runtime.backend import get_backend
from opsmith.runtime.buffer import Buffer
from opsmith.runtime.context import Context, NeedsData
from opsmith.runtime.copying import copy_of
from opsmith.runtime.ir.builtin import CombineOp, DataOp, SetStateOp, SplitOp, StateOp, TensorOp
from opsmith.runtime.ir.core import Operation, Program, Value
from opsmith.runtime.ir.scope import Scope
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.planner import lower_call
from opsmith.runtime.tensor import Tensor

Step = Callable[[Sequence[Tensor]], Sequence[Tensor]]


def live_ops(program: Program, fetches: Sequence[Value]) -> list[Operation]:
    """The operations that a fetch or a side effect depends on, in order."""
    needed, kept = set(fetches), []
    for op in reversed(program.global_block().ops):
        has_effect = op.inplace or isinstance(op, SetStateOp)
        has_effect |= isinstance(op, SpecOp) and "SideEffectTrait" in op.definition.traits
        if has_effect or not needed.isdisjoint(op.results()):
            needed.update(value for value in op.operands_source() if value.constant is None)
            kept.append(op)
    return kept[::-1]


def compile_program(
    ops: Sequence[Operation], feeds: Mapping[str, Tensor], fetches: Sequence[Value], scope: Scope
) -> Step:
    """A function from feeds like these to the fetches, each on memory of its own."""
    context = Context()
    written: set[Tensor | None] = set()

    def call(op: SpecOp, arguments: list[Any]) -> list[Any]:
        if any(isinstance(value, Buffer) for value in arguments[len(op.definition.inputs) :]):
            raise NeedsData
        outputs = lower_call(context, op.definition, arguments, inplace=op.inplace)
        if op.inplace:
            targets = (arguments[position] for position in op.definition.targets if position is not None)
            written.update(buffer.slot.fixed for buffer in flatten(targets) if buffer)
        return outputs

    def own(buffer: Buffer) -> Buffer:
        result = context.scratch(buffer.shape, buffer.dtype)
        context.copy(buffer, result)
        return result

    try:
        values, assigned = _walk(
            ops, {n: context.parameter(t) for n, t in feeds.items()}, scope, context.constant, call
        )
    except NeedsData:
        return lambda given: _step_through(ops, dict(zip(feeds, given, strict=True)), fetches, scope)
    results = [own(buffer) for buffer in context.each([*(values[value] for value in fetches), *assigned.values()])]
    run = get_backend(context.backend).prepare(context.finish(results))
    storages = [tensor._storage for tensor in written if tensor is not None]

    def step(given: Sequence[Tensor]) -> Sequence[Tensor]:
        for storage in storages:
            storage.version += 1
        tensors = run(*given)
        _publish(scope, dict(zip(assigned, tensors[len(fetches) :], strict=True)))
        return tensors[: len(fetches)]  # type: ignore[no-any-return]

    return step


def _step_through(
    ops: Sequence[Operation], feeds: Mapping[str, Tensor], fetches: Sequence[Value], scope: Scope
) -> list[Tensor]:
    def call(op: SpecOp, arguments: list[Any]) -> list[Any]:
        definition = op.definition
        arguments = list(definition.check(*arguments))
        if op.inplace:
            returned = op.run_eagerly(*arguments)
            shown = iter(returned if isinstance(returned, tuple) else (returned,))
            return [None if spec.intermediate else next(shown) for spec in definition.outputs]
        return definition.run(arguments)

    values, assigned = _walk(ops, feeds, scope, lambda tensor: tensor, call)
    _publish(scope, {name: copy_of(tensor) for name, tensor in assigned.items()})
    return [copy_of(values[value]) for value in fetches]


def _publish(scope: Scope, assigned: Mapping[str, Tensor]) -> None:
    if assigned:
        scope.variables.update(assigned)
        scope.version += 1


def _walk(
    ops: Sequence[Operation],
    feeds: Mapping[str, Any],
    scope: Scope,
    hold: Callable[[Tensor], Any],
    call: Callable[[SpecOp, list[Any]], list[Any]],
) -> tuple[dict[Value, Any], dict[str, Any]]:
    """Evaluate the operations on buffers or on tensors. Also returns what they assign to variables."""
    values: dict[Value, Any] = {}
    assigned: dict[str, Any] = {}
    for op in ops:
        operands = [values.get(value) if value.constant is None else value.constant for value in op.operands_source()]
        results: Any = ()
        if isinstance(op, SpecOp):
            results = call(op, op._in_order(operands, op._attributes))
        elif isinstance(op, DataOp):
            results = [feeds[op.feed_name]]
        elif isinstance(op, StateOp):
            results = [assigned[op.variable] if op.variable in assigned else hold(scope.variables[op.variable])]
        elif isinstance(op, SetStateOp):
            assigned[op.variable] = operands[0]
        elif isinstance(op, TensorOp):
            results = [hold(op.tensor)]
        elif isinstance(op, (CombineOp, SplitOp)):
            results = [operands] if isinstance(op, CombineOp) else operands[0]
        values.update(zip(op.results(), results, strict=True))
    return values, assigned
