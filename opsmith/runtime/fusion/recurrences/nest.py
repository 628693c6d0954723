"""An ordered loop and those inside it, opened so that each operand lies on the memory that it really uses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from opsmith.runtime.fusion.blocks.graph import Node, Operand, nodes_of
from opsmith.runtime.plans.buffer import Buffer, Number, Slot
from opsmith.runtime.plans.plan import Binding, Loop


class Unsplittable(Exception):
    """Why a loop cannot be cut into parts."""


class Access(NamedTuple):
    """An operand as it lies in the first turn. `moves` has the bytes that it moves by in each enclosing loop."""

    buffer: Buffer
    axes: tuple[int | None, ...]
    moves: tuple[int, ...]

    def stride(self, axis: int) -> int:
        return Operand(self.buffer, self.axes).stride(axis)


@dataclass(eq=False)
class Statement:
    node: Node
    inputs: list[Access]
    outputs: list[Access]
    counts: tuple[int, ...]  # of the enclosing loops

    @property
    def accesses(self) -> list[Access]:
        return self.inputs + self.outputs


@dataclass(eq=False)
class Level:
    loop: Loop
    private: dict[Slot, None] = field(default_factory=dict)
    items: list[Statement | Level] = field(default_factory=list)

    def statements(self) -> Iterator[Statement]:
        for item in self.items:
            yield from item.statements() if isinstance(item, Level) else [item]


class Nest:
    def __init__(self, loop: Loop) -> None:
        self._bindings: dict[Slot, tuple[int, Binding]] = {}
        self.private: dict[Slot, Level] = {}
        self.top = self._open(loop, ())
        self.statements = list(self.top.statements())
        self.users: dict[Slot, list[tuple[Statement, Access]]] = {
            x.buffer.slot: [] for statement in self.statements for x in statement.outputs
        }  # of the memory that is written
        for statement in self.statements:
            for x in statement.accesses:
                if x.buffer.slot in self.users:
                    self.users[x.buffer.slot].append((statement, x))
        if any(slot.nbytes is None for slot in self.users):
            raise Unsplittable("it writes in place")

    def outer_number(self, number: Number) -> Number:
        slot = number.slot
        while slot in self._bindings:
            binding = self._bindings[slot][1]
            if binding.outer is None:
                raise Unsplittable("it reads the number of its turn")
            slot = binding.outer
        return Number(slot, number.kind)

    def _open(self, loop: Loop, counts: tuple[int, ...]) -> Level:
        if loop.shared or loop.skips or (loop.start, loop.stop) != (0, loop.count):
            raise Unsplittable("it has turns that are shared or skipped")
        level = Level(loop)
        self._bindings |= {binding.slot: (len(counts), binding) for binding in loop.bindings}
        counts = (*counts, loop.count)
        nodes = nodes_of(loop.body)
        for slot in (slot for node in nodes for launch in node.launches for slot in launch.slots()):
            if slot.nbytes is not None:
                level.private[slot], self.private[slot] = None, level
        for node in nodes:
            if isinstance(inner := node.launches[0], Loop) and node.source is None:
                level.items.append(self._open(inner, counts))
            elif node.source is None or not all(x.buffer.size for x in node.operands):
                raise Unsplittable(f"{node.launches[0].op_name} takes its operands whole")
            else:
                inputs, outputs = ([self._access(x, counts) for x in side] for side in (node.inputs, node.outputs))
                level.items.append(Statement(node, inputs, outputs, counts))
        return level

    def _access(self, x: Operand, counts: tuple[int, ...]) -> Access:
        slot, moves = x.buffer.slot, [0] * len(counts)
        while slot in self._bindings:
            depth, binding = self._bindings[slot]
            assert binding.outer is not None
            slot, moves[depth] = binding.outer, binding.stride
        buffer = Buffer(slot, x.buffer.shape, x.buffer.dtype, x.buffer.strides, x.buffer.offset)
        return Access(buffer, x.axes, tuple(moves))
