"""Which values may share memory, and which of that memory is written."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from opsmith.runtime.ir.builtin import CombineOp, TensorOp
from opsmith.runtime.ir.bundles import BundleOp
from opsmith.runtime.ir.control import IfOp, WhileOp, yielded
from opsmith.runtime.ir.core import Operand, Operation, Value
from opsmith.runtime.ir.spec_op import SpecOp


class Aliases:
    """Values fall into classes that cannot share memory with each other. Each feed and variable is its own."""

    def __init__(self, ops: Iterable[Operation]) -> None:
        self._parent: dict[Value, Value] = {}
        written: list[Value] = []
        storages: dict[object, Value] = {}
        for outer in ops:
            for op in nested(outer) if outer._blocks else (outer,):
                if isinstance(op, SpecOp):
                    for new, old, is_write in op._shared() if op.inplace or op.definition.has_views else ():
                        self._join(new, old)
                        if is_write:
                            written.append(old)
                elif isinstance(op, TensorOp):  # two eager tensors may be views of each other
                    self._join(op.result(0), storages.setdefault(op.tensor._storage, op.result(0)))
                elif op._blocks:
                    for result, source in passed_on(op):
                        self._join(result, source)
        self.written = set(map(self.root, written))

    def _join(self, a: Value, b: Value) -> None:
        first, second = self.root(a), self.root(b)
        if first is not second:
            self._parent[first] = second

    def root(self, value: Value) -> Value:
        """The value that stands for this one's class."""
        if value not in self._parent:
            return value
        path = []
        while value in self._parent:
            path.append(value)
            value = self._parent[value]
        self._parent.update(dict.fromkeys(path, value))
        return value

    def is_written(self, value: Value) -> bool:
        return self.root(value) in self.written

    def written_by(self, op: Operation) -> set[Value]:
        if not (op.inplace or op._blocks):
            return set()
        return {self.root(value) for inner in nested(op) for value in writes(inner)}


def nested(op: Operation) -> Iterator[Operation]:
    yield op
    for block in op._blocks:
        yield from block.walk()


def writes(op: Operation) -> list[Value]:
    return [old for _, old, written in op._shared() if written] if isinstance(op, SpecOp) and op.inplace else []


def reads_only_shape(use: Operand) -> bool:
    op = use._owner
    if isinstance(op, CombineOp):
        return all(map(reads_only_shape, op.result(0).uses))
    if not isinstance(op, SpecOp) or (at := op._operands.index(use)) >= len(op.definition.inputs):
        return False
    spec = op.definition.inputs[at]
    return spec.shape_only and not any(spec.name in (output.view, output.inplace) for output in op.definition.outputs)


def passed_on(op: Operation) -> Iterator[tuple[Value, Value]]:
    """Each result of a region op, with each value that it may turn out to be."""
    if isinstance(op, (IfOp, BundleOp)):
        for block in op._blocks:
            yield from zip(op._results, yielded(block), strict=True)
    elif isinstance(op, WhileOp):
        (body,) = op._blocks
        for others in (op.operands_source()[1:], body.args(), yielded(body)[1:]):
            yield from zip(op._results, others, strict=True)
