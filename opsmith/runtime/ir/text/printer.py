"""A program as text, which `parser.py` reads back. Each operation is one line, followed by its regions:

    %3 = pd_op.scale(%1, %2) {bias=0.0, bias_after_scale=true} : float32[-1, 4] grad
    %4 = pd_op.if(%0) : float32[] named "total"
    region() {
      %5 = no_grad pd_op.cube@my_ops.generated(%3) : float32[]
      ...

`no_grad` marks an op that recorded nothing for gradients, and `@` names a library other than the built-in one. After
a type, `grad` means stop_gradient=False, and `= [2, 3]` gives the elements of a value that serves as an attribute.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from opsmith.runtime.core.mode import handled_by
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ir.builtin import SourceOp
from opsmith.runtime.ir.core import Block, Operation, Program, Value, show_type
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops.library import BUILT_IN

FORWARD_ENDS = "forward_ends"  # a line of its own, where a clone for testing stops
_GENERATED_NAME = re.compile(r"value_\d+")  # made when first asked for, which must not change the text


def print_program(program: Program) -> str:
    return "\n".join(line for _, line in Printer(program).lines(program.global_block(), ""))


def excerpt(program: Program, guilty: Operation, reach: int = 3) -> str:
    """The numbered lines round an operation, with a mark on its own."""
    lines = list(Printer(program).lines(program.global_block(), ""))
    at = next(index for index, (op, _) in enumerate(lines) if op is guilty)
    shown = range(max(at - reach, 0), min(at + reach + 1, len(lines)))
    return "\n".join(f"{'>' if index == at else ' '} {index + 1:4} | {lines[index][1][:200]}" for index in shown)


class Printer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.names: dict[Value, str] = {}
        self._number(program.global_block())

    def _number(self, block: Block) -> None:
        for value in block._arguments:
            self.names[value] = f"%{len(self.names)}"
        for op in block._ops:
            for value in op._results:
                self.names[value] = f"%{len(self.names)}"
            for inner in op._blocks:
                self._number(inner)

    def lines(self, block: Block, indent: str) -> Iterator[tuple[Operation | None, str]]:
        for op in block._ops:
            yield op, indent + self.line(op)
            for inner in op._blocks:
                arguments = ", ".join(f"{self.names[value]}: {describe(value)}" for value in inner._arguments)
                yield None, f"{indent}region({arguments}) {{"
                yield from self.lines(inner, indent + "  ")
                yield None, indent + "}"
            if op is self.program._forward_ends:
                yield None, FORWARD_ENDS

    def line(self, op: Operation) -> str:
        operands = ", ".join(self.names.get(x, "null" if x._owner is None else "%lost") for x in op.operands_source())
        line = f"{'no_grad ' if isinstance(op, SpecOp) and not op._records else ''}{full_name(op)}({operands})"
        if attributes := attributes_of(op):
            line += f" {{{', '.join(attributes)}}}"
        if not op._results:
            return line
        return f"{', '.join(self.names[x] for x in op._results)} = {line} : {', '.join(map(describe, op._results))}"


def full_name(op: Operation) -> str:
    package = op.definition.library.package if isinstance(op, SpecOp) else BUILT_IN
    return op.op_name if package == BUILT_IN else f"{op.op_name}@{package}"


def attributes_of(op: Operation) -> list[str]:
    with handled_by(None):  # a constant's elements are read, perhaps in the middle of a trace
        return [f"{name}={_literal(value)}" for name, value in op.attrs().items()]


def describe(value: Value) -> str:
    text = show_type(value.type) + " grad" * value._tracked
    if value._name and not isinstance(value.op, SourceOp) and not _GENERATED_NAME.fullmatch(value._name):
        text += f" named {_literal(value._name)}"
    return text if value.constant is None else f"{text} = {_literal(value.constant)}"


def _literal(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_literal, value))}]"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, (int, float)):
        return repr(value)
    if isinstance(value, complex):
        return f"complex({value.real!r}, {value.imag!r})"
    if isinstance(value, DType):
        return value.name
    return json.dumps(value)
