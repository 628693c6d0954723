"""Copying operations into another program."""

from __future__ import annotations

import copy
from collections.abc import Iterable

from opsmith.runtime.ir.core import Block, Operation, Program, Value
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
        blocks = []
        for block in op._blocks:
            blocks.append(Block(self.program, into, [argument.type for argument in block._arguments]))
            self.link(block._arguments, blocks[-1]._arguments)
            self.copy_ops(block._ops, blocks[-1])
        return blocks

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


def clone_program(program: Program, for_test: bool) -> Program:
    cloner, ops = Cloner(), program.global_block().ops
    end = ops.index(program._forward_ends) if program._forward_ends else None
    ops = ops[: end + 1] if for_test and end is not None else ops
    clone = cloner.program
    cloner.copy_ops(ops, clone.global_block())
    for op in clone.global_block().walk() if for_test else ():
        if isinstance(op, SpecOp) and "is_test" in op._attributes:
            op._attributes["is_test"] = True
    values = cloner.values
    clone._imports = {key: values[value] for key, value in program._imports.items() if value in values}
    clone._originals = values | {old: values[own] for old, own in program._originals.items() if own in values}
    clone.before_run = list(program.before_run)
    clone._forward_ends = None if for_test or end is None else clone.global_block()._ops[end]
    return clone
