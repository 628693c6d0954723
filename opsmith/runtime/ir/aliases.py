"""Which values may share memory, and which of that memory is written."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from opsmith.runtime.ir.control import IfOp, WhileOp, yielded
from opsmith.runtime.ir.core import Operation, Value
from opsmith.runtime.ir.fused import BundleOp
from opsmith.runtime.ir.spec_op import SpecOp


class Aliases:
    """Values fall into classes that cannot share memory with each other. Each feed and variable is its own."""

    def __init__(self, ops: Iterable[Operation]) -> None:
        self._parent: dict[Value, Value] = {}
        everything = [inner for op in ops for inner in nested(op)]
        for op in everything:
            for a, b in _may_share(op):
                first, second = self.root(a), self.root(b)
                if first is not second:
                    self._parent[first] = second
        self.written = {self.root(value) for op in everything for value in writes(op)}

    def root(self, value: Value) -> Value:
        """The value that stands for this one's class."""
        path = []
        while value in self._parent:
            path.append(value)
            value = self._parent[value]
        self._parent.update(dict.fromkeys(path, value))
        return value

    def is_written(self, value: Value) -> bool:
        return self.root(value) in self.written

    def written_by(self, op: Operation) -> set[Value]:
        return {self.root(value) for inner in nested(op) for value in writes(inner)}


def nested(op: Operation) -> Iterator[Operation]:
    yield op
    for block in op._blocks:
        yield from block.walk()


def writes(op: Operation) -> list[Value]:
    return [old for _, old, written in op._shared() if written] if isinstance(op, SpecOp) and op.inplace else []


def _may_share(op: Operation) -> Iterator[tuple[Value, Value]]:
    if isinstance(op, SpecOp):
        yield from ((new, old) for new, old, _ in op._shared())
    elif isinstance(op, (IfOp, BundleOp)):
        for block in op._blocks:
            yield from zip(op._results, yielded(block), strict=True)
    elif isinstance(op, WhileOp):
        (body,) = op._blocks
        for others in (op.operands_source()[1:], body.args(), yielded(body)[1:]):
            yield from zip(op._results, others, strict=True)
