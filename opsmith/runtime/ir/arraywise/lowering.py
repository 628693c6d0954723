"""Lowers the trace of a body into its caller's plan, where the fuser can join it to its neighbours."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from opsmith.runtime.core.lists import flatten, lengths, regroup
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.arraywise.formulas import BodyFormula, Formula, OpFormula
from opsmith.runtime.ir.arraywise.tracing import traces_of
from opsmith.runtime.ir.core import Value
from opsmith.runtime.ir.execution.lower import Lowering
from opsmith.runtime.ir.execution.runner import is_only_an_attribute
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.planning.bodies import Buffers
from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.marks import Arraywise
from opsmith.runtime.plans.plan import Launch, Sweep


def lower_op(context: Context, op: OpDefinition, values: Mapping[str, object]) -> list[Buffers]:
    return _lower(context, OpFormula(op), [values[name] for name in op.argument_names])


def lower_body(context: Context, body: Arraywise, arguments: Sequence[object]) -> list[Buffers]:
    return _lower(context, BodyFormula(body), arguments)


def _lower(context: Context, formula: Formula, arguments: Sequence[object]) -> list[Buffers]:
    (trace,) = traces_of(formula, list(map(_meta, arguments)))
    trace.optimize()
    ops = trace.program.global_block().ops
    lowering = Lowering(context, {}, Aliases(ops))
    with _inside_body(context):
        given: dict[Value, Any] = {}
        for at, feeds in trace.feeds.items():
            given.update(zip(feeds, flatten([arguments[at]]), strict=True))
        lowering.buffers.update({value: _fed(context, value, x) for value, x in given.items() if value.uses})
        start = len(context._steps)
        for op in ops:
            if not all(result.constant is not None and is_only_an_attribute(result) for result in op._results):
                lowering.lower(op)
        halves = {lowering.buffers[value]: x for value, x in given.items() if value.uses and _is_half(x)}
        if halves and not context._live:
            context._steps[start:] = [[_reading(launch, halves) for launch in step] for step in context._steps[start:]]
        results, inputs = trace.results, [x for x in given.values() if isinstance(x, Buffer)]
        return regroup(_owned(context, lowering.buffer(flatten(results)), inputs), lengths(results))


def _reading(launch: Launch, halves: Mapping[Buffer, Buffer]) -> Launch:
    """A sweep widens halves as it reads them. A copy would have to be stored, unless all its readers were fused."""
    if not isinstance(launch, Sweep):
        return launch
    return replace(launch, inputs=tuple(halves.get(x, x) if isinstance(x, Buffer) else x for x in launch.inputs))


def _is_half(argument: object) -> bool:
    return isinstance(argument, Buffer) and argument.dtype.is_half


def _meta(argument: object) -> object:
    if isinstance(argument, (list, tuple)) and any(isinstance(item, Buffer) for item in argument):
        return list(map(_meta, argument))
    return argument.meta if isinstance(argument, Buffer) else argument


@contextlib.contextmanager
def _inside_body(context: Context) -> Iterator[None]:
    """The body's ops are named as parts of the caller's, and get neither its epilogue nor its guard."""
    outer = context.op_name, context._whole, context._epilogue, context._guard
    context._whole, context._epilogue, context._guard = context._whole or context.op_name, None, None
    context._has_bodies = True
    try:
        yield
    finally:
        context.op_name, context._whole, context._epilogue, context._guard = outer


def _fed(context: Context, value: Value, argument: Buffer | float) -> Buffer:
    if isinstance(argument, Buffer) and argument.dtype is value.dtype:
        return argument
    buffer = context.scratch(value.shape, value.dtype)
    if isinstance(argument, Buffer):
        context.copy(argument, buffer)
    else:
        context.fill(buffer, argument)
    return buffer


def _owned(context: Context, results: Sequence[Buffer | None], inputs: Sequence[Buffer]) -> list[Buffer | None]:
    """Copy each result that lies on an input, a constant or another result, so that any of them may be written."""
    taken, owned = {buffer.slot for buffer in inputs}, list(results)
    for index, result in enumerate(results):
        if result is not None and (result.slot in taken or result.slot.nbytes != result.size * result.dtype.itemsize):
            owned[index] = context._copy_of(result)
        elif result is not None:
            taken.add(result.slot)
    return owned
