"""Copying operations into another program."""

from __future__ import annotations

import copy
from collections.abc import Iterable

from opsmith.collector import collector_paused
from opsmith.runtime.ir.aliases import nested, writes
from opsmith.runtime.ir.builtin import CombineOp, ParameterOp, StateOp, TensorOp
from opsmith.runtime.ir.control import PopOp
from opsmith.runtime.ir.core import Block, Operation, Program, Type, Value, types_of
from opsmith.runtime.ir.spec_op import SpecOp


class Cloner:
    """`values` maps the original's values to the copy's."""

    def __init__(self) -> None:
        self.program = Program()
        self.values: dict[Value, Value] = {}

    def copy_ops(self, ops: Iterable[Operation], into: Block) -> None:
        for op in ops:
            self.copy_op(op, into)

    def copy_op(self, op: Operation, into: Block) -> None:
        self.add(op, self.twin(op, self.operands_of(op), self.regions_of(op, into)), into)

    def operands_of(self, op: Operation) -> list[Value]:
        return [self.values[value] if value._owner else Value(None) for value in op.operands_source()]

    def regions_of(self, op: Operation, into: Block) -> list[Block]:
        return [self.copy_region(block, into, types_of(block._arguments)) for block in op._blocks]

    def copy_region(self, block: Block, into: Block, argument_types: Iterable[Type]) -> Block:
        twin = Block(self.program, into, argument_types)
        self.link(block._arguments, twin._arguments)
        self.copy_ops(block._ops, twin)
        return twin

    def twin(self, op: Operation, operands: list[Value], blocks: list[Block]) -> Operation:
        twin = copy.copy(op)
        Operation.__init__(twin, operands, op._attributes, [result.type for result in op._results], blocks)
        return twin

    def add(self, op: Operation, twin: Operation, into: Block) -> None:
        into.append(twin)
        self.link(op._results, twin._results)

    def link(self, originals: Iterable[Value], twins: Iterable[Value]) -> None:
        for original, twin in zip(originals, twins, strict=True):
            own = {key: vars(twin)[key] for key in ("type", "uses", "_owner")}
            vars(twin).update(vars(original), **own, successor=None)
            self.values[original] = twin


class PartCloner(Cloner):
    """For some of a program's ops. Sources that they use, but that are not among them, are copied when met."""

    def operands_of(self, op: Operation) -> list[Value]:
        return list(map(self._mapped, op.operands_source()))

    def _mapped(self, value: Value) -> Value:
        if value._owner is None:
            return Value(None)
        if value not in self.values:
            self.copy_op(value.get_defining_op(), self.program.global_block())
        return self.values[value]


@collector_paused()
def clone_program(program: Program, for_test: bool) -> Program:
    cloner, ops = Cloner(), program.global_block().ops
    clone, values = cloner.program, cloner.values
    cloner.copy_ops(_without_training(ops, program._forward_ends) if for_test else ops, clone.global_block())
    for op in clone.global_block().walk() if for_test else ():
        if isinstance(op, SpecOp) and "is_test" in op._attributes:
            op._attributes["is_test"] = True
    for original, twin in values.items():
        twin.successor = None if original.successor is None else values.get(original.successor)
    clone._imports = {key: values[value] for key, value in program._imports.items() if value in values}
    clone._originals = values | {old: values[own] for old, own in program._originals.items() if own in values}
    clone.before_run, clone._claim = list(program.before_run), program._claim
    clone._has_presence = program._has_presence
    if program._forward_ends and not for_test:
        clone._forward_ends = clone.global_block()._ops[ops.index(program._forward_ends)]
    return clone


def _without_training(ops: list[Operation], forward_ends: Operation | None) -> list[Operation]:
    """The forward part, and of what follows it the ops that build on that part alone, such as a metric's.

    Gradients and updates are told from those by having been built with gradients off.
    """
    end = ops.index(forward_ends) + 1 if forward_ends else len(ops)
    end = next((index for index, op in enumerate(ops[:end]) if _is_update(op)), end)
    dropped: set[Value] = set()
    candidates = []
    for op in ops[end:]:
        is_training = any(isinstance(x, PopOp) or (isinstance(x, SpecOp) and not x._records) for x in nested(op))
        if is_training or not dropped.isdisjoint([*op.operands_source(), *op._captures()]):
            dropped.update(op._results)
        else:
            candidates.append(op)
    needed: set[Value] = set()
    later = []
    for op in reversed(candidates):  # less the optimizer's state, and lists that only dropped ops took
        if not isinstance(op, (StateOp, TensorOp, CombineOp)) or op.result(0) in needed:
            needed.update(op.operands_source(), op._captures())
            later.append(op)
    return ops[:end] + later[::-1]


def _is_update(op: Operation) -> bool:
    """An optimizer's op, which may have been given gradients that `append_backward` did not make."""
    if not isinstance(op, SpecOp) or op._records or not op.definition.name.endswith("_"):
        return False
    return any(value.op is not None and value.op.op_name == ParameterOp.op_name for value in writes(op))
