"""A program as text."""

from __future__ import annotations

from opsmith.runtime.ir.core import Block, Program, Value, show_type


def print_program(program: Program) -> str:
    return "\n".join(_lines(program.global_block(), {}, ""))


def _lines(block: Block, names: dict[Value, str], indent: str) -> list[str]:
    def define(values: list[Value]) -> str:
        names.update({value: f"%{number}" for number, value in enumerate(values, len(names))})
        return ", ".join(names[value] for value in values)

    lines = []
    for op in block.ops:
        results = define(op.results())
        operands = ", ".join(names.get(value, "null") for value in op.operands_source())
        attributes = ", ".join(f"{name}={value!r}" for name, value in op.attrs().items())
        line = f"{op.op_name}({operands})" + (f" {{{attributes}}}" if attributes else "")
        kinds = ", ".join(show_type(value.type) for value in op.results())
        lines.append(indent + (f"{results} = {line} : {kinds}" if results else line))
        for inner in op.blocks():
            lines += [f"{indent}region({define(inner.args())}) {{", *_lines(inner, names, indent + "  "), indent + "}"]
    return lines
