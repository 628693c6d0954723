"""Computes ahead of a run what depends on no feed or variable."""

from __future__ import annotations

from typing import Any

from opsmith.runtime.backend import as_place
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.meta import MAX_RANK, Layout, Meta
from opsmith.runtime.eager.placement import copy_to_device
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builtin import ConstantOp
from opsmith.runtime.ir.core import Operation, Program, Value
from opsmith.runtime.ir.passes.order import fetched_memory
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops.definition import is_symbolic
from opsmith.runtime.planning.copying import zeros_view
from opsmith.runtime.tensor import Tensor

_LARGEST_CONSTANT = 1 << 16  # elements; a larger one would hold more memory than it saves time


def fold_constants(program: Program, *, most_axes: int = MAX_RANK) -> None:
    """Memory that is written or fetched is left out, as each run needs its own."""
    aliases = Aliases(program.global_block().ops)
    exposed = aliases.written | fetched_memory(program, aliases)
    backend = program._backend
    # A GPU reports a kernel's error later, so there nothing is run for a branch that may never be taken.
    for block in program.blocks if backend == "cpu" else [program.global_block()]:
        ops: list[Operation] = []
        for op in block.ops:
            ops.append(op)
            if not isinstance(op, SpecOp) or not _worth_folding(op):
                continue
            results = [value for value in flatten(op._outputs()) if value is not None]
            if any(value.ndim > most_axes for value in results):
                continue
            tensors = None if any(aliases.root(x) in exposed for x in results) else evaluate(op, {}, backend)
            for value, tensor in zip(results, tensors, strict=True) if tensors else ():
                ops.append(ConstantOp(tensor))
                ops[-1].result(0).constant = value.constant
                value.replace_all_uses_with(ops[-1].result(0))
        block.replace_ops(ops)


def _worth_folding(op: SpecOp) -> bool:
    small = all(
        r.type is None or (isinstance(r.type, Meta) and 0 <= r.type.size <= _LARGEST_CONSTANT) for r in op._results
    )
    return small and any(result.uses and result.constant is None for result in op._results)


def evaluate(op: SpecOp, known: dict[Value, Tensor], backend: str) -> list[Tensor] | None:
    """The results that an op has, if it is pure and its inputs are constants or in `known`."""
    if op._has_effect() or op.inplace:
        return None
    arguments, count = op.arguments(), len(op.definition.inputs)
    if any(map(is_symbolic, arguments[count:])):
        return None
    for position, spec in enumerate(op.definition.inputs):
        tensors: list[Any] = []
        for value in flatten([arguments[position]]):
            if value is None or value in known:
                tensors.append(known.get(value))
            elif isinstance(value.op, ConstantOp):
                tensors.append(copy_to_device(value.op.tensor, backend))
            elif spec.shape_only and -1 not in value.shape:
                tensors.append(zeros_view(Layout.of(value.meta.shape, value.dtype, None, backend)))
            else:
                return None
        arguments[position] = tensors if isinstance(arguments[position], list) else tensors[0]
    for position, attribute in enumerate(op.definition.attributes, count):
        if attribute.type == "Place":
            arguments[position] = as_place(backend)
    try:
        return [tensor for tensor in flatten(op.definition.run(arguments)) if tensor is not None]
    except (ArithmeticError, IndexError, ValueError):  # it may be in a branch that is never taken
        return None
    except NotImplementedError:  # its kernel is for another device
        return None
