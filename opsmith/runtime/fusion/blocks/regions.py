"""Finds the launches around a large intermediate, and the dimensions along which they can all be cut."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opsmith.runtime.fusion.blocks.graph import Graph, Node, Operand, footprint
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.plan import Copy

_WIDE_ROW = 16  # elements; what has no more in a row is a statistic of the row
_MOST_NODES = 256


class Refused(Exception):
    """Why a region cannot be cut along a dimension."""

    def __init__(self, node: Node, reason: str) -> None:
        self.node, self.reason = node, reason


class NoGain(Exception):
    """Blocks would save little memory, and ordinary layers are as fast whole."""


class NeedsParts(Exception):
    """These structured ops can be cut only once they are planned as their parts."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes


class _Finer(Exception):
    """A node sees the dimension as two axes, the inner of this size."""

    def __init__(self, size: int) -> None:
        self.size = size


class Factor(NamedTuple):
    """A part of an axis of a loop nest: `size` indices, `step` apart. A reshape makes one axis of several."""

    axis: int
    step: int
    size: int


@dataclass(eq=False)
class Dimension:
    """An index that nodes share. In each it is some factors, outermost first. A node that lacks it has no entry."""

    size: int
    factors: dict[Node, tuple[Factor, ...]]

    def stride(self, node: Node, x: Operand) -> int:
        """The bytes by which the operand moves for one step."""
        if node not in self.factors:
            return 0
        innermost = self.factors[node][-1]
        return x.stride(innermost.axis) * innermost.step

    def is_reduced_by(self, node: Node) -> bool:
        return node in self.factors and not all(self.stride(node, x) for x in node.outputs)


class Region:
    """Nodes that can be moved together. `copied` are positional ones, which others may need too, and so stay."""

    def __init__(self, graph: Graph, members: Iterable[Node], copied: set[Node]) -> None:
        self.graph, self.copied = graph, copied
        self.members = graph.between(members)
        chosen = copied.union(self.members)
        self.nodes = [node for node in graph.nodes if node in chosen]
        self.written = dict.fromkeys(x.buffer.slot for node in self.nodes for x in node.outputs)
        self.accesses: dict[Slot, list[tuple[Node, Operand]]] = {slot: [] for slot in self.written}
        for node in self.nodes:
            if node.source is None:
                raise Refused(node, "its kernel takes its operands whole")
            for x in node.operands:
                if x.buffer.slot in self.written:
                    self.accesses[x.buffer.slot].append((node, x))
        # What is both written and read here lies in a block's own memory.
        self.private = {x.buffer.slot for node in self.nodes for x in node.inputs if x.buffer.slot in self.written}
        self.escaping: set[Slot] = set()
        for node in self.members:
            for slot in (x.buffer.slot for x in node.outputs):
                if slot in graph.returned or not chosen.issuperset(graph.users[slot]):
                    self.escaping.add(slot)
        self.private |= self.written.keys() - self.escaping

    def final_copy(self, node: Node) -> tuple[Node, Buffer] | None:
        """The copy that only transposes a node's result, with its target as a window in the result's order."""
        out = node.outputs[0].buffer
        others = [user for user in self.graph.users[out.slot] if user is not node]
        if out.slot in self.graph.returned or len(others) != 1 or not isinstance(others[0].source, Copy):
            return None
        source, target = (x.buffer for x in others[0].operands)
        is_fresh = target.slot.nbytes is not None and self.graph.writers[target.slot] == others
        if not (is_fresh and target.dtype is source.dtype is out.dtype):
            return None
        own, read = ([axis for axis in zip(x.shape, x.strides, strict=True) if axis[0] > 1] for x in (out, source))
        if sorted(own) != sorted(read) or source.offset != out.offset:
            return None
        strides = dict(zip(zip(source.shape, source.strides, strict=True), target.strides, strict=True))
        axes = zip(out.shape, out.strides, strict=True)
        return others[0], target.as_strided(out.shape, (strides.get(axis, 0) for axis in axes))

    def dimensions(self, seed: Node, factor: Factor) -> list[Factor]:
        """A factor of the seed, in as many parts as some node sees it in."""
        try:
            self.spread(seed, factor)
        except _Finer as finer:
            outer = Factor(factor.axis, factor.step * finer.size, factor.size // finer.size)
            return self.dimensions(seed, outer) + self.dimensions(seed, factor._replace(size=finer.size))
        except Refused:
            pass
        return [factor]

    def spread(self, seed: Node, factor: Factor) -> Dimension:
        """Follow a factor of the seed through the intermediates, to the same index in the other nodes."""
        dimension = Dimension(factor.size, {seed: (factor,)})
        pending = [seed]
        while pending:
            node = pending.pop()
            for x in node.operands:
                if stride := dimension.stride(node, x):
                    for other, access in self.accesses.get(x.buffer.slot, ()):
                        if other not in dimension.factors:
                            dimension.factors[other] = (_factor_along(other, access, stride, factor.size),)
                            pending.append(other)
        return dimension

    def has_mask(self, rows: Dimension) -> bool:
        """Whether it reads a matrix that is known while planning."""
        graph = self.graph
        matrices = (x for node in rows.factors for x in node.inputs if rows.stride(node, x) and _is_wide(x, rows))
        return any(graph.is_positional(x.buffer.slot) or graph.is_constant(x.buffer.slot) for x in matrices)

    def require_aligned(self, dimension: Dimension) -> None:
        """Each index must have its own part of an intermediate, which is the same part for every node."""
        for slot, accesses in self.accesses.items():
            stride = max(dimension.stride(node, x) for node, x in accesses)
            for node, x in accesses:
                if slot not in self.private and len(accesses) == 1:
                    continue
                is_aligned = dimension.stride(node, x) == stride
                if not is_aligned or (stride and not _stays_in_row(x.buffer, stride, dimension.size)):
                    raise Refused(node, "it reads or writes across rows")

    def require_separable(self, dimension: Dimension) -> None:
        """The blocks of the dimension must need nothing from each other, though they may add to one result."""
        for node in self.members:
            for slot in (x.buffer.slot for x in node.outputs):
                if slot.nbytes is None or not set(self.graph.writers[slot]).issubset(self.members):
                    raise Refused(node, "it writes in place")
        self.require_aligned(dimension)
        for node in self.nodes:
            if dimension.is_reduced_by(node):
                out = node.outputs[0].buffer
                if out.slot in self.private or len(self.accesses[out.slot]) > 1:
                    raise Refused(node, "it combines all rows, and the rows need its result")
                if node.combiner is None or (node.combiner != "sum" and out.dtype.kind != "float"):
                    raise Refused(node, "it combines all rows, and cannot do so a part at a time")
            elif node not in dimension.factors and any(x.buffer.slot in self.escaping for x in node.outputs):
                raise Refused(node, "it is not made of rows")


def grow(graph: Graph, seed: Node, axis: int, least_bytes: int) -> tuple[Region, list[Factor]]:
    """The region that uses the large intermediates with rows along an axis of the seed, and that axis's factors."""
    members, copied, seed_bytes = {seed}, set[Node](), footprint(seed.outputs[0].buffer)
    while len(members) <= _MOST_NODES:
        region = Region(graph, members, copied - members)
        # Gradients that are summed may be each other's bias, with rows along different axes.
        products = (node for node in region.members if node.is_product and node.has_parts)
        if chained := [node for node in products if node.inputs[-1].buffer.slot in region.written]:
            raise NeedsParts(chained)
        factors = region.dimensions(seed, Factor(axis, 1, seed.size(axis)))
        rows = region.spread(seed, factors[-1])
        count = len(members), len(copied)
        for node in rows.factors:
            for x in node.operands:
                slot = x.buffer.slot
                if slot.is_constant or not rows.stride(node, x):
                    continue
                if (slot.nbytes is None or slot in graph.returned) and 2 * footprint(x.buffer) > seed_bytes:
                    raise NoGain  # found early, since the region could grow to be a whole network
                if slot.nbytes is None:
                    continue
                if graph.is_positional(slot):
                    if _is_wide(x, rows) and graph.writers[slot][0].contents is None:
                        copied.add(graph.writers[slot][0])
                elif slot.nbytes >= least_bytes and _is_main_operand(node, x):
                    members.update(graph.users[slot])
        if count == (len(members), len(copied)):
            return region, factors
    raise NoGain


def _is_wide(x: Operand, rows: Dimension) -> bool:
    return footprint(x.buffer) > _WIDE_ROW * rows.size * x.buffer.dtype.itemsize


def _is_main_operand(node: Node, x: Operand) -> bool:
    """The narrow side of a product is where a region ends."""
    return not node.is_product or 2 * footprint(x.buffer) > max(footprint(y.buffer) for y in node.operands)


def _factor_along(node: Node, x: Operand, stride: int, size: int) -> Factor:
    """The factor of the node that takes the operand through `size` rows, `stride` bytes apart."""
    for length, elements, axis in zip(x.buffer.shape, x.buffer.strides, x.axes, strict=True):
        own = elements * x.buffer.dtype.itemsize
        if not 0 < own <= stride < own * length or stride % own:
            continue
        if axis is None:
            raise Refused(node, "it needs all rows at once")
        step = stride // own
        if length % (step * size) == 0:
            return Factor(axis, step, size)
        if (step * size) % length == 0 and length % step == 0:
            raise _Finer(length // step)
    raise Refused(node, "it reads or writes across rows")


def _stays_in_row(x: Buffer, stride: int, size: int) -> bool:
    """Whether the window has just one axis that leads from one of the rows into another."""
    period, row_axes = stride * size, 0
    low = high = x.offset % period
    for length, elements in zip(x.shape, x.strides, strict=True):
        own = elements * x.dtype.itemsize
        if own % period == 0:
            continue
        if 0 < own <= stride < own * length:
            row_axes += 1
            length = stride // own  # what of it runs within a row
        low, high = low + min(own, 0) * (length - 1), high + max(own, 0) * (length - 1)
    return row_axes == 1 and low >= 0 and high < stride and (x.slot.nbytes or 0) % period == 0


def merged(outer: Dimension, inner: Dimension) -> Dimension | None:
    """One dimension for both, if every operand steps through them evenly."""
    if outer.factors.keys() != inner.factors.keys():
        return None
    for node in inner.factors:
        if any(outer.stride(node, x) != inner.size * inner.stride(node, x) for x in node.operands):
            return None
    return Dimension(outer.size * inner.size, {node: outer.factors[node] + own for node, own in inner.factors.items()})


def leaves_whole_ranges(dimensions: Sequence[Dimension]) -> bool:
    """Whether one index of each of these dimensions, and a range of the last, is a range of each node's axes."""
    for node in {node for dimension in dimensions for node in dimension.factors}:
        covered: dict[int, int] = {}
        for axis, step, size in (factor for dimension in dimensions for factor in dimension.factors.get(node, ())):
            covered[axis] = covered.get(axis, 1) * size
            if step * covered[axis] != node.size(axis):
                return False
    return True


def part_of_axis(node: Node, axis: int, extents: dict[Dimension, int]) -> int:
    """The size of a node's axis within a block."""
    size = node.size(axis)
    for dimension, extent in extents.items():
        factors = dimension.factors.get(node, ())
        size //= math.prod(factor.size for factor in factors if factor.axis == axis)
        if factors and factors[-1].axis == axis:
            size *= extent
    return size
