"""Finds the dimensions along which the statements of a nest need nothing from each other, and chooses one."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from opsmith.runtime.compiler.source import syntax_tree
from opsmith.runtime.core.cores import second_level_cache_bytes
from opsmith.runtime.fusion.blocks.graph import footprint
from opsmith.runtime.fusion.recurrences.nest import Access, Nest, Statement, Unsplittable
from opsmith.runtime.planning.complex_parts import identity
from opsmith.runtime.plans.buffer import Slot
from opsmith.runtime.plans.marks import Elementwise
from opsmith.runtime.plans.plan import Copy, Reduce, Sweep

# None of these follows the number of threads, so that sums do not.
_MOST_PARTS, _FEW_PARTS = 32, 8
_LEAST_TURN, _LARGE_TURN = 4096, 1 << 17  # work of a part; threads share a large one well enough by themselves
_LEAST_LOOP = 1 << 16
_PRODUCT_ROWS = 12  # fewer leave a product waiting for its weights
_SHORTEST_RUN = 128  # bytes of a part that lie together
_MOST_COPIED = 64 << 20


@dataclass
class Cut:
    """A dimension of `size`, which is the outer factor of one axis in each statement that has it.

    Written memory is cut too, if it has `strides` along the dimension. Otherwise each part has its own: the same as
    the others', or else `partial`, so that the true value is the sum over the parts.
    """

    size: int
    axes: dict[Statement, int] = field(default_factory=dict)
    strides: dict[Slot, int] = field(default_factory=dict)
    partial: set[Slot] = field(default_factory=set)

    def stride(self, statement: Statement, x: Access) -> int:
        """In bytes."""
        if statement not in self.axes:
            return 0
        return x.stride(self.axes[statement]) * (statement.node.size(self.axes[statement]) // self.size)


def choose(nest: Nest) -> tuple[Cut, int]:
    """The cut that allows the most parts, and their number."""
    seed = max(nest.statements, key=lambda statement: statement.outputs[0].buffer.size if statement.outputs else 0)
    cuts, refusal = [], Unsplittable("it has only one row")
    for axis in dict.fromkeys(axis for x in seed.outputs for axis in x.axes if axis is not None):
        try:
            if seed.node.size(axis) > 1:
                cuts.append(_follow(nest, seed, axis))
        except Unsplittable as reason:
            refusal = reason
    found = [(cut, parts) for cut in cuts for parts in _part_counts(nest, cut)]
    if not found:
        raise Unsplittable("parts would gain nothing at these sizes") if cuts else refusal
    return max(found, key=lambda choice: choice[1])


def _follow(nest: Nest, seed: Statement, axis: int) -> Cut:
    cut, pending = Cut(seed.node.size(axis), {seed: axis}), [seed]
    while pending:
        statement = pending.pop()
        for x in statement.accesses:
            if (slot := x.buffer.slot) in nest.users and slot not in cut.strides and cut.stride(statement, x):
                cut.strides[slot] = cut.stride(statement, x)
                for other, access in nest.users[slot]:
                    if other not in cut.axes:
                        cut.axes[other] = _axis_along(access, cut.strides[slot], cut.size)
                        pending.append(other)
    for slot, stride in cut.strides.items():
        for statement, x in nest.users[slot]:
            if cut.stride(statement, x) != stride or not _stays_in_row(statement, x, cut):
                raise Unsplittable("each row needs the others")
    _find_partial(nest, cut)
    return cut


def _axis_along(x: Access, stride: int, size: int) -> int:
    for length, axis in zip(x.buffer.shape, x.axes, strict=True):
        if axis is not None and stride > 0 and length % size == 0 and x.stride(axis) * length == stride * size:
            return axis
    raise Unsplittable("each row needs the others")


def _stays_in_row(statement: Statement, x: Access, cut: Cut) -> bool:
    """Whether, in all turns, only the dimension leads from one of its rows into another."""
    stride, itemsize = cut.stride(statement, x), x.buffer.dtype.itemsize
    period = stride * cut.size
    if period <= 0 or (x.buffer.slot.nbytes or 0) % period:
        return False
    shape = [
        n // cut.size if axis == cut.axes[statement] else n for n, axis in zip(x.buffer.shape, x.axes, strict=True)
    ]
    steps = zip((*statement.counts, *shape), (*x.moves, *(step * itemsize for step in x.buffer.strides)), strict=True)
    spans = [(length - 1) * step for length, step in steps if step % period]
    start = x.buffer.offset % period
    return start + sum(min(span, 0) for span in spans) >= 0 and start + sum(max(span, 0) for span in spans) < stride


def _find_partial(nest: Nest, cut: Cut) -> None:
    """A sum over the dimension may go on only into copies and other sums, as the gradient of a weight does."""
    pending = []
    for statement in cut.axes:
        for x in statement.outputs:
            if not cut.stride(statement, x):
                if statement.node.combiner != "sum":
                    raise Unsplittable("each row needs the others")
                pending.append(x.buffer.slot)
    while pending:
        if (slot := pending.pop()) in cut.partial:
            continue
        cut.partial.add(slot)
        for statement, x in nest.users[slot]:
            is_source = statement in cut.axes and not any(x is read for read in statement.inputs)
            if not is_source and (statement in cut.axes or not _is_linear(statement, nest)):
                raise Unsplittable("the rows need a sum over all of them")
            if not is_source:
                pending += [x.buffer.slot for x in statement.accesses if x.buffer.slot in nest.users]
    for slot in nest.users.keys() - cut.strides.keys():
        if len({x.buffer.dtype for _, x in nest.users[slot]}) > 1 and slot not in nest.private:
            raise Unsplittable("it reads a state as several types")


def _is_linear(statement: Statement, nest: Nest) -> bool:
    """What it reads from outside counts in the first part alone."""
    source, dtypes = statement.node.source, {x.buffer.dtype for x in statement.accesses}
    moves = any(any(x.moves) for x in statement.inputs if x.buffer.slot not in nest.users)
    if moves or any(dtype.kind != "float" or dtype.is_half for dtype in dtypes):
        return False
    if isinstance(source, Sweep):
        is_zero = source.body is identity and source.inputs == (0,)
        return is_zero or (len(statement.inputs) == 2 and _is_addition(source.body))
    return isinstance(source, Copy) or (isinstance(source, Reduce) and source.how == "sum")


@functools.lru_cache(maxsize=1024)
def _is_addition(body: Elementwise) -> bool:
    if not body.is_built_in or len(body.parameters) != 2:
        return False
    return list(map(ast.unparse, syntax_tree(body.function).body)) == ["return " + " + ".join(body.parameters)]


def _part_counts(nest: Nest, cut: Cut) -> Iterator[int]:
    """The numbers of parts that would be worth having."""
    products = [statement for statement in cut.axes if statement.node.is_product]
    weights = [x.buffer for s in products for x in s.inputs[:2] if not cut.stride(s, x)]
    if sum(map(footprint, weights)) > second_level_cache_bytes():  # then it is better to share out the weights
        return
    turn = max(map(_work, cut.axes))
    total = sum(_work(statement) * math.prod(statement.counts) for statement in cut.axes)
    copied = sum(slot.nbytes or 0 for slot in nest.users if slot not in cut.strides and slot not in nest.private)
    repeated = sum(_work(x) * math.prod(x.counts) for x in nest.statements if x not in cut.axes)
    widest = max(cut.strides.values())
    for parts in range(2, _MOST_PARTS + 1):
        rows, share = cut.size // parts, turn // parts
        is_even = cut.size % parts == 0 and (parts % 2 == 0 or parts > _FEW_PARTS // 2)
        is_wide = rows * widest >= _SHORTEST_RUN and (rows >= _PRODUCT_ROWS or not weights)
        is_cheap = parts * copied <= _MOST_COPIED and parts * (copied + repeated) <= total // 2
        is_sized = share >= _LEAST_TURN and (share <= _LARGE_TURN or parts >= _FEW_PARTS) and total >= _LEAST_LOOP
        if is_even and is_wide and is_cheap and is_sized:
            yield parts


def _work(statement: Statement) -> int:
    """In elements of a sweep, which take about as long as 32 terms of a product."""
    axes = {axis for x in statement.accesses for axis in x.axes if axis is not None}
    if statement.node.is_product:
        return math.prod(map(statement.node.size, axes)) // 32
    return max(x.buffer.size for x in statement.accesses)
