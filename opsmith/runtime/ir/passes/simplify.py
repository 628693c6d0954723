"""Passes that remove work."""

from __future__ import annotations

import collections
from typing import Any

from opsmith.runtime.core.meta import Meta
from opsmith.runtime.ir.aliases import Aliases, reads_only_shape
from opsmith.runtime.ir.builtin import CombineOp, ShapeOp
from opsmith.runtime.ir.control import YieldOp
from opsmith.runtime.ir.core import Block, Operation, Program, Value
from opsmith.runtime.ir.passes.order import fetched_memory
from opsmith.runtime.ir.scan import ScanOp
from opsmith.runtime.ir.spec_op import SpecOp


def eliminate_dead_code(program: Program) -> None:
    """Drop the ops that have no effect and whose results nothing uses."""

    def sweep(block: Block) -> None:
        kept = []
        for op in reversed(block._ops):
            if isinstance(op, YieldOp) or any(result.uses for result in op._results) or op._has_effect():
                kept.append(op)
                if isinstance(op, ScanOp):
                    op._drop_unused()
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
        for operand in op._operands:
            meta = operand._source.type
            if isinstance(meta, Meta) and -1 not in meta.shape and reads_only_shape(operand):
                stand_ins[meta] = stand_ins.get(meta) or ShapeOp(meta)
                operand.set_source(stand_ins[meta].result(0))
    program.global_block().replace_ops([*stand_ins.values(), *program.global_block()._ops])


def remove_identities(program: Program) -> None:
    """Bypass an op with the IdentityTrait whose result has its first input's type, as nothing writes either."""
    aliases = Aliases(program.global_block().ops)
    fetched = fetched_memory(program, aliases)
    for op in program.global_block().walk():
        if isinstance(op, SpecOp) and "IdentityTrait" in op.definition.traits and not op.inplace:
            source, result = op.operand(0).source(), op.result(0)
            is_same = isinstance(source.type, Meta) and source.type == result.type and -1 not in source.type.shape
            is_copy = not op.definition.has_views
            is_apart = is_copy and (
                aliases.is_written(source) or aliases.is_written(result) or aliases.root(result) in fetched
            )
            # Whether a region gives back the very tensor that it got decides that tensor's history.
            is_yielded = any(isinstance(user, YieldOp) for user in result.all_used_ops())
            if is_same and not is_apart and not (is_yielded and aliases.root(result) in fetched):
                result.replace_all_uses_with(source)


def eliminate_common_subexpressions(program: Program) -> None:
    """Reuse the results of an equal pure op, unless one of the inputs has been written since."""
    aliases = Aliases(program.global_block().ops)
    exposed = aliases.written | fetched_memory(program, aliases)
    writes: collections.Counter[Value] = collections.Counter()

    def state_of(value: Value) -> object:
        if isinstance(value.op, CombineOp):
            return tuple(map(state_of, value.op.operands_source()))
        return (id(value), writes[aliases.root(value)]) if value.initialized() else None

    def visit(block: Block, seen: collections.ChainMap[Any, Operation]) -> None:
        for op in block.ops:
            written = aliases.written_by(op) if aliases.written else ()
            writes.update(written)
            for inner in op._blocks:
                visit(inner, seen.new_child())
                writes.update(written)
            if not isinstance(op, SpecOp) or op.inplace or op._has_effect():
                continue
            if any(isinstance(result.type, tuple) or aliases.root(result) in exposed for result in op._results):
                continue
            known = [result.constant for result in op._results]
            key = (type(op), *map(state_of, op.operands_source()), repr((op._attributes, known)))
            if (first := seen.setdefault(key, op)) is not op:
                for old, new in zip(op._results, first._results, strict=True):
                    old.replace_all_uses_with(new)

    visit(program.global_block(), collections.ChainMap())
