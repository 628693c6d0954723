"""Chooses which forward values a gradient keeps, and which it computes again from those."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from opsmith.runtime.core.meta import Meta
from opsmith.runtime.ir.aliases import Aliases, nested, reads_only_shape
from opsmith.runtime.ir.builtin import CombineOp, ConstantOp, ShapeOp, SourceOp, SplitOp
from opsmith.runtime.ir.core import Operation, Value
from opsmith.runtime.ir.gradients.min_cut import min_vertex_cut
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.plans.marks import Elementwise, View

_NOMINAL_SIZE = 4096  # of an axis whose size is not known yet
# A product is worth its time a second time only where it is huge, and its rows are much longer than its operands',
# as the scores of attention and the logits of a vocabulary are. A hidden layer's are not.
_HUGE_BYTES, _WIDENING = 16 << 20, 16
_DEEPEST = 32  # ops between what is kept and what is needed


@dataclass(frozen=True, slots=True)
class Recomputation:
    """`ops` are the forward ops to run again, in order.

    `copied` are values that they read and that the caller may overwrite meanwhile, as it may in eager mode, where no
    gradient needs them. A copy of each must be kept in its place.
    """

    ops: list[Operation]
    copied: list[Value]


def choose_recomputation(
    forward: Sequence[Operation], backward: Sequence[Operation], needed: Sequence[Value], outputs: Collection[Value]
) -> Recomputation:
    """Keep the fewest bytes from which cheap ops give the `needed` values of `forward`, which returns `outputs`."""
    aliases = Aliases(forward)
    repeatable, huge, statistics = _repeatable(forward, aliases)
    large = huge | statistics
    readers = {inner for op in backward for inner in nested(op)}
    users = {x: [u._owner for u in x.uses if u._owner in readers and not reads_only_shape(u)] for x in needed}
    sinks = [value for value in needed if users[value] and isinstance(value.type, Meta)]
    # Recomputing pays only inside a fused kernel, and an op of any other kind needs its operand in memory.
    pinned = {x for x in sinks if x not in large and not all(map(_is_cheap, users[x]))}
    sources = (x for op in forward if isinstance(op, SourceOp) and not isinstance(op, ConstantOp) for x in op._results)
    exposed = {aliases.root(value) for value in (*sources, *outputs)}
    held = {aliases.root(value) for value in sinks if value in pinned or aliases.root(value) in exposed}

    parents: dict[Value, list[Value] | None] = {}
    frontier = sinks
    for depth in range(_DEEPEST + 1):
        for value in frontier:
            is_source = value in pinned or value.op not in repeatable or depth == _DEEPEST
            parents[value] = None if is_source else _operands(value.get_defining_op())
        frontier = list(dict.fromkeys(x for value in frontier for x in parents[value] or () if x not in parents))

    def cost(value: Value) -> float:
        """The bytes that keeping it moves: a read, and a write unless the forward pass stores it anyway."""
        if not isinstance(value.type, Meta):
            return math.inf
        root = aliases.root(value)
        if root in statistics and parents[value] is not None:
            return math.inf  # a product may round otherwise next time, and a maximum must equal one of its elements
        if root in held:
            return 0
        if root in exposed:
            return 2 * _bytes(value)
        is_stored = not _is_cheap(root.op) or any(op not in readers and not _is_cheap(op) for op in root.all_used_ops())
        return _bytes(root if isinstance(root.type, Meta) else value) * (1 if is_stored else 2)

    kept = min_vertex_cut(parents, {value: cost(value) for value in parents}, sinks)
    again: set[Operation] = set()
    read, pending = dict.fromkeys(sinks), list(sinks)
    while pending:
        if (value := pending.pop()) not in kept:
            again.add(value.get_defining_op())
            fresh = [x for x in parents[value] or () if x not in read]
            read.update(dict.fromkeys(fresh))
            pending += fresh
    ops = [op for op in forward if op in again]
    unheld = exposed - held
    return Recomputation(ops, [x for x in read if x.op not in again and aliases.root(x) in unheld])


def _repeatable(forward: Sequence[Operation], aliases: Aliases) -> tuple[set[Operation], set[Value], set[Value]]:
    """The ops that may run again, the huge values that stem from widening products, and the reductions of those."""
    repeatable, huge, statistics = set[Operation](), set[Value](), set[Value]()
    for op in forward:
        is_pure = isinstance(op, (CombineOp, SplitOp)) or (isinstance(op, SpecOp) and not op.inplace)
        if not is_pure or op._has_effect() or any(map(aliases.is_written, [*_operands(op), *op._results])):
            continue
        if not all(isinstance(x.type, Meta) or x.op in repeatable for x in _operands(op)):
            continue  # a list cannot be kept
        if _is_widening_product(op) or (not _is_product(op) and not huge.isdisjoint(op.operands_source())):
            repeatable.add(op)
            for result in op._results:
                is_huge = not isinstance(result.type, Meta) or 4 * _bytes(result) >= _HUGE_BYTES  # a mask too
                (huge if is_huge else statistics).add(result)
        elif _is_cheap(op):
            repeatable.add(op)
    return repeatable, huge, statistics


def _operands(op: Operation) -> list[Value]:
    """Those that come from memory."""
    given = (value for value in op.operands_source() if value.initialized() and value.constant is None)
    return [value for value in dict.fromkeys(given) if not isinstance(value.op, ShapeOp)]


def _is_cheap(op: Operation | None) -> bool:
    """Whether it does a little work for each element, and so can be fused into what reads it."""
    if not isinstance(op, SpecOp):
        return isinstance(op, (CombineOp, SplitOp))
    definition = op.definition
    is_filled = all(spec.shape_only for spec in definition.inputs)
    return (
        is_filled
        or "IdentityTrait" in definition.traits
        or isinstance(definition.implementation()[0], (Elementwise, View))
    )


def _is_product(op: Operation) -> bool:
    return isinstance(op, SpecOp) and "EpilogueTrait" in op.definition.traits


def _is_widening_product(op: Operation) -> bool:
    if not _is_product(op):
        return False
    result, left, right = op.result(0), *op.operands_source()[:2]
    if not result.shape or _bytes(result) < max(_HUGE_BYTES, _WIDENING * _bytes(left), 2 * _bytes(right)):
        return False
    return _sizes(result)[-1] > _sizes(left)[-1]  # unlike a convolution that makes many planes of few


def _sizes(value: Value) -> list[int]:
    return [_NOMINAL_SIZE if size == -1 else size for size in value.shape]


def _bytes(value: Value) -> int:
    return math.prod(_sizes(value)) * value.dtype.itemsize
