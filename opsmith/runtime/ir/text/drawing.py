"""A program as a Graphviz graph."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Iterator

from opsmith.runtime.ir.builtin import SourceOp
from opsmith.runtime.ir.core import Block, Operation, Program, Value, show_type
from opsmith.runtime.ir.text.printer import attributes_of, full_name

_MOST_OPS_SHOWN = 1000  # a larger graph takes long to lay out, and cannot be read
_WIDEST_LINE = 48


def to_dot(program: Program) -> str:
    graph = _Graph()
    nodes = list(graph.block(program.global_block(), "  "))
    style = ["  compound=true", '  node [shape=box, style=rounded, fontname="Helvetica", fontsize=10]']
    return "\n".join(
        ["digraph program {", *style, '  edge [fontname="Helvetica", fontsize=8]', *nodes, *graph.edges, "}"]
    )


def to_svg(program: Program) -> str | None:
    """None if Graphviz's `dot` is missing or fails, or the program is too large to draw."""
    dot = shutil.which("dot")
    if dot is None or sum(len(block._ops) for block in program.blocks) > _MOST_OPS_SHOWN:
        return None
    try:
        done = subprocess.run(
            [dot, "-Tsvg"], input=to_dot(program).encode(), capture_output=True, timeout=20, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode()


class _Graph:
    def __init__(self) -> None:
        self.nodes: dict[Operation | Block | None, str] = {}
        self.edges: list[str] = []  # they come last, since a cluster claims any node that is named inside it

    def node(self, owner: Operation | Block | None) -> str:
        return self.nodes.setdefault(owner, f"n{len(self.nodes)}")

    def block(self, block: Block, indent: str) -> Iterator[str]:
        if block._arguments:
            yield f'{indent}{self.node(block)} [label="arguments", shape=ellipse]'
        for op in block._ops:
            if op._results and all(value.constant is not None for value in op._results):
                continue  # its users show it
            operands = [value for value in op.operands_source() if value._owner is not None]
            constants = [str(list(value.constant)) for value in operands if value.constant is not None]
            shape = ", shape=ellipse" if isinstance(op, SourceOp) else ""
            yield f"{indent}{self.node(op)} [label={_label(full_name(op), *constants, *attributes_of(op))}{shape}]"
            self.edges += [self.edge(value, op) for value in operands if value.constant is None]
            for index, inner in enumerate(op._blocks):
                cluster = f"cluster_{self.node(inner)}"
                title = f"{op.op_name} {index}" if len(op._blocks) > 1 else op.op_name
                yield f"{indent}subgraph {cluster} {{"
                yield f"{indent}  label={_label(title)}; style=dashed"
                yield from self.block(inner, indent + "  ")
                yield indent + "}"
                if inner._ops:
                    self.edges.append(
                        f"  {self.node(inner._ops[-1])} -> {self.node(op)} [style=dashed, ltail={cluster}]"
                    )

    def edge(self, value: Value, user: Operation) -> str:
        return f"  {self.node(value._owner)} -> {self.node(user)} [label={_label(show_type(value.type))}]"


def _label(*lines: str) -> str:
    short = (line if len(line) <= _WIDEST_LINE else line[: _WIDEST_LINE - 3] + "..." for line in lines)
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in short)
    return '"' + "\\n".join(escaped) + '"'
