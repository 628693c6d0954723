"""Passes that remove work."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any

from opsmith.runtime.autograd.node import flatten
from opsmith.runtime.copying import zeros_view
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builtin import CombineOp, ConstantOp, FetchOp, ShapeOp
from opsmith.runtime.ir.control import YieldOp
from opsmith.runtime.ir.core import Block, Operation, Program, Value
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.meta import Layout, Meta
from opsmith.runtime.op import is_symbolic
from opsmith.runtime.tensor import Tensor

_LARGEST_CONSTANT = 1 << 16  # elements; a larger one would hold more memory than it saves time


def eliminate_dead_code(program: Program) -> None:
    """Drop the ops that have no effect and whose results nothing uses."""

    def sweep(block: Block) -> None:
        kept = []
        for op in reversed(block._ops):
            if isinstance(op, YieldOp) or any(result.uses for result in op._results) or op._has_effect():
                kept.append(op)
                for inner in op._blocks:
                    sweep(inner)
            else:
                op._drop_uses()
        block.replace_ops(reversed(kept))

    sweep(program.global_block())


def forget_buffers(program: Program) -> None:
    """Stop ops that read only a known shape from keeping the tensor alive, or from getting in the way of fusion."""
    stand_ins: dict[Meta, Operation] = {}
    for op in program.global_block().walk():
        for spec, operand in zip(op.definition.inputs, op._operands, strict=False) if isinstance(op, SpecOp) else ():
            meta = operand._source.type
            is_shared = any(spec.name in (output.view, output.inplace) for output in op.definition.outputs)  # type: ignore[attr-defined]
            if spec.shape_only and not is_shared and isinstance(meta, Meta) and -1 not in meta.shape:
                stand_ins[meta] = stand_ins.get(meta) or ShapeOp(meta)
                operand.set_source(stand_ins[meta].result(0))
    program.global_block().replace_ops([*stand_ins.values(), *program.global_block()._ops])


def remove_identities(program: Program) -> None:
    """Bypass an op with the IdentityTrait whose result has its first input's type, as nothing writes either."""
    aliases = Aliases(program.global_block().ops)
    fetched = _fetched(program, aliases)
    for op in program.global_block().walk():
        if isinstance(op, SpecOp) and "IdentityTrait" in op.definition.traits and not op.inplace:
            source, result = op.operand(0).source(), op.result(0)
            is_same = isinstance(source.type, Meta) and source.type == result.type and -1 not in source.type.shape
            is_copy = not op.definition.has_views
            is_apart = is_copy and (
                aliases.is_written(source) or aliases.is_written(result) or aliases.root(result) in fetched
            )
            if is_same and not is_apart:
                result.replace_all_uses_with(source)


def fold_constants(program: Program) -> None:
    """Compute now what depends on no feed or variable."""
    aliases = Aliases(program.global_block().ops)
    exposed = aliases.written | _fetched(program, aliases)
    for block in program.blocks:
        ops: list[Operation] = []
        for op in block.ops:
            ops.append(op)
            if not isinstance(op, SpecOp) or not _worth_folding(op):
                continue
            results = [value for value in flatten(op._outputs()) if value is not None]
            tensors = None if any(aliases.root(x) in exposed for x in results) else evaluate(op, {})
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


def evaluate(op: SpecOp, known: dict[Value, Tensor]) -> list[Tensor] | None:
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
                tensors.append(value.op.tensor)
            elif spec.shape_only and -1 not in value.shape:
                tensors.append(zeros_view(Layout.of(value.meta.shape, value.dtype)))
            else:
                return None
        arguments[position] = tensors if isinstance(arguments[position], list) else tensors[0]
    try:
        return [tensor for tensor in flatten(op.definition.run(arguments)) if tensor is not None]
    except (ArithmeticError, IndexError, ValueError):  # it may be in a branch that is never taken
        return None


def eliminate_common_subexpressions(program: Program) -> None:
    """Reuse the results of an equal pure op, unless one of the inputs has been written since."""
    aliases = Aliases(program.global_block().ops)
    exposed = aliases.written | _fetched(program, aliases)
    writes: collections.Counter[Value] = collections.Counter()

    def visit(block: Block, seen: collections.ChainMap[Any, Operation]) -> None:
        for op in block.ops:
            written = aliases.written_by(op) if aliases.written else ()
            writes.update(written)
            for inner in op._blocks:
                visit(inner, seen.new_child())
                writes.update(written)
            if not isinstance(op, (SpecOp, CombineOp)) or op.inplace or op._has_effect():
                continue
            if any(isinstance(r.type, tuple) or aliases.root(r) in exposed for r in op._results) and isinstance(
                op, SpecOp
            ):
                continue
            operands = [(x if x.initialized() else None, writes[aliases.root(x)]) for x in op.operands_source()]
            known = [result.constant for result in op._results]
            key = (type(op), tuple((id(x), count) for x, count in operands), repr((op._attributes, known)))
            if (first := seen.setdefault(key, op)) is not op:
                for old, new in zip(op._results, first._results, strict=True):
                    old.replace_all_uses_with(new)

    visit(program.global_block(), collections.ChainMap())


def _fetched(program: Program, aliases: Aliases) -> set[Value]:
    """Memory that the caller gets, and may write."""
    fetches: Iterable[Operation] = (op for op in program.global_block()._ops if isinstance(op, FetchOp))
    return {aliases.root(value) for op in fetches for value in op.operands_source()}
