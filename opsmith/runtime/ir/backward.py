"""Appends the ops that compute gradients, by the same generated rules that eager mode uses."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from opsmith.runtime.autograd.derived import derived_gradients
from opsmith.runtime.autograd.node import arrange_grads, fit_gradient, flatten, flatten_like, lengths, no_gradient
from opsmith.runtime.ir.builder import adopt, all_or_nothing, program_guard
from opsmith.runtime.ir.builtin import unpack
from opsmith.runtime.ir.core import Value
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.mode import enable_grad, no_grad
from opsmith.runtime.roles import roles


def append_gradients(
    outputs: Sequence[Value],
    inputs: Sequence[Any],
    seeds: Sequence[Any],
    blocked: Collection[Value] = (),
    *,
    create_graph: bool = False,
) -> list[Value | None]:
    """The gradient for each input, or None for one that the outputs do not depend on."""
    program = outputs[0].program
    if program is None:
        raise ValueError("the value to differentiate is in no program")
    with program_guard(program), enable_grad() if create_graph else no_grad(), all_or_nothing():
        sources = list(map(adopt, inputs))
        ops = [op for op in program.global_block().ops if isinstance(op, SpecOp)]
        reached = _downstream(ops, sources, set(blocked))
        stale = _overwritten(ops)
        totals: dict[Value, Any] = {}

        def add(value: Value, grad: Any) -> None:
            totals[value] = roles.add(totals[value], grad) if value in totals else grad

        for output, seed in zip(map(adopt, outputs), seeds, strict=True):
            if output in reached:
                add(output, roles.full_like(output, 1.0) if seed is None else fit_gradient(seed, output, "the result"))
        for op in reversed(ops):
            results = list(map(unpack, op.results()))
            if not any(value in totals for value in flatten(results)):
                continue
            operands = op.arguments()[: len(op.definition.inputs)]
            if not any(value in reached for value in flatten(operands)):
                continue
            if op.inplace or any(value in stale for value in flatten(operands + results)):
                raise NotImplementedError(
                    f"{op.op_name}: a program cannot differentiate through a value that it changes in place; "
                    "use the out-of-place op"
                )
            present = [value for value in flatten(operands) if value is not None]
            for value, grad in zip(
                flatten(operands), _input_grads(op, operands, results, totals, reached), strict=True
            ):
                if grad is not None and value in reached:
                    # An unknown size may turn out to be 1, and so to have been broadcast.
                    unsure = len(present) > 1 and -1 in value.shape
                    add(value, fit_gradient(grad, value, op.definition.name, may_broadcast=unsure))
        return [totals.get(source) for source in sources]


def _downstream(ops: Sequence[SpecOp], sources: Sequence[Value], blocked: set[Value]) -> set[Value]:
    reached = {value for value in sources if value._tracked} - blocked
    for op in ops:
        if any(value in reached for value in flatten(op.arguments()[: len(op.definition.inputs)])):
            results = flatten(map(unpack, op.results()))
            reached.update(value for value in results if value is not None and value._tracked and value not in blocked)
    return reached


def _overwritten(ops: Sequence[SpecOp]) -> set[Value]:
    """The values whose memory an in-place op writes while gradients are being recorded through it."""
    root: dict[Value, Value] = {}
    written = set()
    for op in ops:
        values = dict(zip(op.definition.argument_names, op.arguments(), strict=True))
        for spec, result in zip(op.definition.outputs, map(unpack, op.results()), strict=True):
            source = spec.view or (spec.inplace if op.inplace else None)
            if source and result is not None:
                olds = flatten([values[source]])
                for index, new in enumerate(flatten([result])):
                    old = olds[index % len(olds)]
                    root[new] = root.get(old, old)
                    written |= set() if spec.view else {root[new]}
    return written | {value for value, base in root.items() if base in written}


def _input_grads(
    op: SpecOp, operands: list[Any], results: list[Any], totals: dict[Value, Any], reached: set[Value]
) -> list[Any]:
    grads = [
        [totals.get(item) for item in value] if isinstance(value, list) else totals.get(value) for value in results
    ]
    wanted = tuple(any(item in reached for item in flatten([value])) for value in operands)

    def zeros_like(value: Value) -> Any:
        return roles.full_like(value, 0.0)

    found: Sequence[Any]
    if op.derived:
        given = arrange_grads(op.definition, ["optional"] * len(grads), grads, results, zeros_like)
        found = derived_gradients(op.definition, wanted, op.arguments(), given)
    elif op.grad_node is not None:
        given = arrange_grads(op.definition, op.grad_node.grads, grads, results, zeros_like)
        found = op.grad_node.backward(wanted, *op.saved(), *given)
    else:
        raise no_gradient(op.definition)
    return flatten_like(found, lengths(operands))
