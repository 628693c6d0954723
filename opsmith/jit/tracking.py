"""Values that need a gradient on some runs only, such as a loss that one side of a branch leaves at zero.

Such a value has stop_gradient=False in the program. Branches and loops get further results that tell what eager mode
would have.
"""

from __future__ import annotations

from collections.abc import Iterator

from opsmith.runtime import dtypes
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.control import IfOp, WhileOp, yielded
from opsmith.runtime.ir.core import Block, Operation, Value
from opsmith.runtime.ir.gradients.history import inputs_of, outputs_of
from opsmith.runtime.ir.gradients.presence import Flags, any_of, constant_flag, either
from opsmith.runtime.ir.gradients.reverse import Edits
from opsmith.runtime.ir.spec_op import SpecOp

_FLAG = Meta((), dtypes.bool_)


def is_doubtful(value: Value) -> bool:
    """For a program that is still being built."""
    ops, block = list[Operation](), value.block
    while block is not None:
        ops, block = block.ops + ops, block.parent
    return value._tracked and value in _doubtful(ops)


def append_flags(block: Block, outputs: list[Value]) -> dict[int, Value]:
    """For each output that is in doubt, by its position, a bool that tells whether it needs a gradient."""
    doubtful = _doubtful(block.ops)
    if doubtful.isdisjoint(outputs):
        return {}
    flags: dict[Value, Flags] = {}
    needed = _causes(doubtful, outputs)
    with Edits() as edits:
        _add_flags(block, needed, flags, edits)
    return {at: any_of(flags[output]) for at, output in enumerate(outputs) if output in doubtful}


def _doubtful(ops: list[Operation]) -> set[Value]:
    if not any(op._blocks for op in ops):
        return set()
    aliases, found, size = Aliases(ops), set[Value](), -1
    values = [x for x in _values(ops) if x._tracked and not aliases.is_written(x)]
    while size < (size := len(found)):
        for value in values:
            if isinstance(value.op, SpecOp):
                if (origins := _origins(value)) and found.issuperset(origins):
                    found.add(value)
            elif any(x in found or not x._tracked for x in _origins(value)):
                found.add(value)
    return found


def _values(ops: list[Operation]) -> Iterator[Value]:
    for op in ops:
        for block in op._blocks:
            yield from block.args()
            yield from _values(block.ops)
        yield from (x for x in outputs_of(op) if x is not None)


def _origins(value: Value) -> list[Value]:
    """The inputs that give an op's result its gradient, or the values that a branch or a loop may pass on as it."""
    op = value.op or _loop_of(value)
    if isinstance(op, SpecOp):
        return [x for x in inputs_of(op) if x is not None and x._tracked and op._records]
    if isinstance(op, IfOp):
        return [yielded(block)[_position(value, op._results)] for block in op._blocks]
    if isinstance(op, WhileOp):
        at = 1 + _position(value, op._results if value.op else op._blocks[0].args())
        return [op.operands_source()[at], yielded(op._blocks[0])[at]]
    return []


def _loop_of(argument: Value) -> Operation | None:
    body = argument.block
    return next((op for op in body.parent._ops if body in op._blocks), None) if body and body.parent else None


def _position(value: Value, values: list[Value]) -> int:
    return next(at for at, other in enumerate(values) if other is value)


def _causes(doubtful: set[Value], outputs: list[Value]) -> set[Value]:
    """The doubtful values that go into the outputs."""
    found, pending = set[Value](), list(outputs)
    while pending:
        if (value := pending.pop()) in doubtful and value not in found:
            found.add(value)
            pending += _origins(value)
    return found


def _add_flags(block: Block, needed: set[Value], flags: dict[Value, Flags], edits: Edits) -> None:
    def give(user: Operation, value: Value) -> None:
        flag = edits.insert(user, lambda: any_of(flags[value]) if value in flags else constant_flag(value._tracked))
        user._add_operand(flag)

    for op in block.ops:
        if isinstance(op, SpecOp):
            flags |= {x: either(flags[y] for y in _origins(x)) for x in outputs_of(op) if x in needed}
        elif isinstance(op, (IfOp, WhileOp)):
            is_loop, arguments = isinstance(op, WhileOp), op._blocks[0].args()
            carried = [at for at, x in enumerate(op._results) if x in needed or (is_loop and arguments[at] in needed)]
            for at in carried if is_loop else ():
                give(op, op.operands_source()[1 + at])
                op._blocks[0]._arguments.append(flag := Value(_FLAG, op._blocks[0]))
                flags[arguments[at]] = (flag,)
            for region in op._blocks if carried else ():
                _add_flags(region, needed, flags, edits)
                for at in carried:
                    give(region._ops[-1], yielded(region)[at + is_loop])
            for at in carried:
                op._results.append(flag := Value(_FLAG, op))
                flags[op._results[at]] = (flag,)
