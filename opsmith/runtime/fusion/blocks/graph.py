"""A plan as a graph of loop nests, each with the axes along which its operands run."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.plan import (
    Call,
    Copy,
    Launch,
    LibraryCall,
    PerTensor,
    Plan,
    Reduce,
    StructuredOp,
    Sweep,
    buffers_in,
    slots_in,
)

_OUTSIDE = Slot()  # stands for all memory that the plan does not own, any two parts of which may be the same


class Operand(NamedTuple):
    """`axes` has, for each axis of the buffer, the axis of the loop nest that runs along it, if one does."""

    buffer: Buffer
    axes: tuple[int | None, ...]

    def stride(self, axis: int) -> int:
        """In bytes."""
        return self.buffer.strides[self.axes.index(axis)] * self.buffer.dtype.itemsize if axis in self.axes else 0


@dataclass(eq=False)
class Node:
    """A launch, or those of one structured op. Without a `source` it is opaque, and cannot be cut into blocks."""

    launches: list[Launch]
    source: Sweep | Copy | Reduce | StructuredOp | None = None
    inputs: list[Operand] = field(default_factory=list)
    outputs: list[Operand] = field(default_factory=list)

    @property
    def operands(self) -> list[Operand]:
        return self.inputs + self.outputs

    @property
    def is_product(self) -> bool:
        return isinstance(self.source, StructuredOp) and self.source.is_product

    @property
    def contents(self) -> range | None:
        return self.source.contents if isinstance(self.source, StructuredOp) else None

    @property
    def has_parts(self) -> bool:
        return isinstance(self.source, StructuredOp) and self.source.in_parts is not None

    @property
    def combiner(self) -> str | None:
        """How the results for parts of a reduced axis make up the whole result, if they do."""
        if isinstance(self.source, Reduce):
            return self.source.how
        return "sum" if self.is_product and len(self.inputs) == 2 else None

    def size(self, axis: int) -> int:
        return next(x.buffer.shape[x.axes.index(axis)] for x in self.operands if axis in x.axes)

    def slots(self) -> set[Slot]:
        if isinstance(self.source, StructuredOp):
            return {x.buffer.slot for x in self.operands}
        return {slot for launch in self.launches for slot in launch.slots()}

    def written(self) -> list[Buffer]:
        if self.source:
            return [x.buffer for x in self.outputs]
        return list(buffers_in(launch.outputs for launch in self.launches))


def footprint(x: Buffer) -> int:
    """The bytes of a window, with what a broadcast repeats counted once."""
    return math.prod(size for size, stride in zip(x.shape, x.strides, strict=True) if stride) * x.dtype.itemsize


def nodes_of(plan: Plan) -> list[Node]:
    nodes: dict[object, Node] = {}
    for launch in (launch for step in plan.steps for launch in step):
        nodes.setdefault(launch.part_of or id(launch), Node([])).launches.append(launch)
    for node in nodes.values():
        if not any(launch.skips for launch in node.launches):
            _describe(node)
    return list(nodes.values())


def _describe(node: Node) -> None:
    launch = node.launches[0]
    if op := launch.part_of:
        operands = [Operand(x, axes) for x, axes in zip((*op.inputs, *op.outputs), op.axes, strict=True) if x]
        count = sum(x is not None for x in op.inputs)
        node.source, node.inputs, node.outputs = op, operands[:count], operands[count:]
    elif isinstance(launch, Reduce):
        (x,), (out,) = launch.inputs, launch.outputs
        kept = tuple(None if axis in launch.axes else axis for axis in range(x.ndim))
        node.source, node.inputs, node.outputs = launch, [Operand(x, tuple(range(x.ndim)))], [Operand(out, kept)]
    elif isinstance(launch, (Sweep, Copy)):
        has_tables = any(slots_in(x for x in launch.inputs if isinstance(x, (tuple, list))))
        if has_tables or any(isinstance(x, PerTensor) for x in launch.outputs):
            return
        node.source = launch
        for operands, values in ((node.inputs, launch.inputs), (node.outputs, launch.outputs)):
            for x in values:
                if isinstance(x, Buffer):
                    operands.append(Operand(x, tuple(range(x.ndim))))
                elif isinstance(x, PerTensor):
                    operands.append(Operand(x.buffer, (None,) * x.buffer.ndim))


def _may_write_anything(launch: Launch) -> bool:
    return isinstance(launch, LibraryCall) or (isinstance(launch, Call) and not launch.kernel.is_built_in)


class Graph:
    """Sets of nodes are bit masks inside, as a plan can have thousands of launches."""

    def __init__(self, nodes: list[Node], results: Iterable[Buffer | None]) -> None:
        self.nodes, self.returned = nodes, set(slots_in(results))
        self.users: dict[Slot, list[Node]] = {}
        self.writers: dict[Slot, list[Node]] = {}
        self.positional: set[Node] = set()
        self._bits = {node: 1 << index for index, node in enumerate(nodes)}
        self._ancestors: dict[Node, int] = {}
        self._order()
        written = (x for node in nodes for x in node.written())
        self._changes_integers = any(x.slot.nbytes is None and x.dtype.kind != "float" for x in written)
        for node in nodes:
            if self._is_positional(node):
                self.positional.add(node)

    def _order(self) -> None:
        last_write: dict[Slot, int] = {}
        any_use: dict[Slot, int] = {}
        for node in self.nodes:
            used, written = node.slots(), {x.slot for x in node.written()}
            for slot in used:
                self.users.setdefault(slot, []).append(node)
            for slot in written:
                self.writers.setdefault(slot, []).append(node)
            if any(map(_may_write_anything, node.launches)):
                written = used = used | {_OUTSIDE}
            used, written = ({_OUTSIDE if x.nbytes is None else x for x in slots} for slots in (used, written))
            ancestors = self._bits[node]
            for slot in used:
                ancestors |= (any_use if slot in written else last_write).get(slot, 0)
            for slot in used:
                any_use[slot] = any_use.get(slot, 0) | ancestors
            last_write |= dict.fromkeys(written, ancestors)
            self._ancestors[node] = ancestors

    def _is_positional(self, node: Node) -> bool:
        """Whether it is made from positions, constants and flags alone, as a mask is, and so is cheap to repeat."""
        if not isinstance(node.source, (Sweep, Copy)) and node.contents is None:
            return False
        for slot in (x.buffer.slot for x in node.outputs):
            if slot.nbytes is None or len(self.writers[slot]) > 1:
                return False
        for x, _ in node.inputs:
            is_flags = x.slot.nbytes is None and x.dtype.kind != "float" and not self._changes_integers
            if not (is_flags or self.is_constant(x.slot) or self.is_positional(x.slot)):
                return False
        return True

    def is_constant(self, slot: Slot) -> bool:
        return slot.is_constant and slot not in self.writers

    def is_positional(self, slot: Slot) -> bool:
        return slot in self.writers and self.writers[slot][0] in self.positional

    def between(self, nodes: Iterable[Node]) -> list[Node]:
        """These nodes and those on any path from one to another, in the plan's order."""
        given = self._mask(nodes)
        before = 0
        for node in self.nodes:
            if self._bits[node] & given:
                before |= self._ancestors[node]
        return [node for node in self.nodes if self._bits[node] & before and self._ancestors[node] & given]

    def following(self, nodes: Iterable[Node]) -> set[Node]:
        """These nodes and all that must run after one of them."""
        given = self._mask(nodes)
        return {node for node in self.nodes if self._ancestors[node] & given}

    def _mask(self, nodes: Iterable[Node]) -> int:
        return sum({self._bits[node] for node in nodes})
