"""Which results of a traced function may be other tensors of it, or views of them.

Eager mode would then have one tensor, or a view linked to its base, and hooks and later writes depend on that.
"""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable, Sequence

from opsmith.runtime.ir.aliases import passed_on
from opsmith.runtime.ir.control import WhileOp, yielded
from opsmith.runtime.ir.core import Block, Operation, Value
from opsmith.runtime.ir.gradients.history import inputs_of, outputs_of
from opsmith.runtime.ir.spec_op import SpecOp

_Links = dict[Value, list[Value]]


class Sharing:
    def __init__(self, block: Block) -> None:
        self._block = block
        self._same: _Links = collections.defaultdict(list)  # what a branch or a loop may pass on as a value
        self._parents: _Links = collections.defaultdict(list)  # those, and what it is a view or a later state of
        for op in block.walk():
            for result, source in passed_on(op):
                self._same[result].append(source)
            if isinstance(op, WhileOp):
                for argument, result in zip(op._blocks[0].args(), op._results, strict=True):
                    self._same[argument].append(result)
            for new, old, written in op._shared() if isinstance(op, SpecOp) else ():
                if written or op._records:  # type: ignore[attr-defined]
                    self._parents[new].append(old)
        for value, sources in self._same.items():
            self._parents[value] += sources

    def originals(self, value: Value) -> list[Value]:
        """The earlier values of the outermost block that a result of a branch or a loop may be, the oldest first."""
        found = set(_closure(value, self._same)[1:])
        return [x for op in self._block._ops if op is not value.op for x in op._results if x in found] if found else []

    def bases(self, value: Value) -> list[Value]:
        """The values of the outermost block whose memory this one may be, or be a view of, with a history."""
        return [x for x in _closure(value, self._parents) if not self._parents.get(x) and x.block is self._block]

    def meet_in_a_region(self, outputs: Sequence[Value]) -> bool:
        """Whether, inside a branch or a loop, one output goes into another, or the two get the same memory."""
        outputs = [output for output in outputs if output._tracked]
        for output in outputs if self._same and len(outputs) > 1 else ():
            others = _behind(self._block, [x for x in outputs if x is not output], but=output)
            if self._is_behind(output, self._block, others):
                return True
        return False

    def is_bypassed(self, value: Value, outputs: Sequence[Value]) -> bool:
        """Whether a result of a branch or a loop may also go into `outputs` under the name that it had before."""
        if value not in self._same:
            return False
        others = _behind(self._block, outputs, but=value)
        return not others.isdisjoint(self.originals(value)) or self._is_behind(value, self._block, others)

    def _is_behind(self, value: Value, block: Block, others: Collection[Value]) -> bool:
        """Whether a region of `block` may yield `value` and also use it for one of `others`."""
        for result in _closure(value, self._parents):
            op = result.op
            for region in op._blocks if op is not None and op.block is block else ():
                ends = dict(zip(_results_of(result), yielded(region)[isinstance(op, WhileOp) :], strict=True))
                end = ends.pop(result)
                inside = _behind(region, [own for outer, own in ends.items() if outer in others])
                if any(x in inside for x in self._views_within(end, region)):
                    return True
                if self._is_behind(end, region, _behind(region, [ends[x] for x in ends if x in others], but=end)):
                    return True
        return False

    def _views_within(self, value: Value, region: Block) -> list[Value]:
        """`value` and what it may be a view of, as far as they belong to one run of `region`."""
        found = [value] if value.block is region else []
        for known in found:
            if known.op is not None:
                parents = _closure(known, self._parents) if known.op._blocks else self._parents.get(known, ())
                found += [x for x in parents if x.block is region and x not in set(found)]
        return found


def _results_of(value: Value) -> list[Value]:
    return value.get_defining_op().results()


def _closure(start: Value, links: _Links) -> list[Value]:
    found, seen = [start], {start}
    for value in found:
        for other in links.get(value, ()):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def _behind(block: Block, ends: Iterable[Value], but: Value | None = None) -> set[Value]:
    """The values that the gradients of `ends` reach, other than through `but`."""
    reached = {end for end in ends if end._tracked}
    for op in reversed(block._ops):
        if _has_history(op) and any(x in reached and x is not but for x in outputs_of(op)):
            reached.update(x for x in inputs_of(op) if x is not None and x._tracked)
    return reached


def _has_history(op: Operation) -> bool:
    return isinstance(op, SpecOp) or bool(op._blocks)
