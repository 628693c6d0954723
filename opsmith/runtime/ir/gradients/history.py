"""Reads a block, in which memory may be overwritten, as pure data flow that can be differentiated.

Each state of a value is a *version*. A write through a view gives the view a new version, splices it into a new version
of each tensor up to the base, and leaves the base's views to be derived afresh when they are next read.

Two kinds of write have no such reading, and raise NotImplementedError: one to a value that enters or leaves a branch
or a loop, and one whose reach depends on an unknown size, because that decides whether a reshape copies.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from opsmith.runtime.core.lists import flatten
from opsmith.runtime.ir.aliases import Aliases, nested, writes
from opsmith.runtime.ir.builtin import SourceOp
from opsmith.runtime.ir.bundles import BundleOp
from opsmith.runtime.ir.control import IfOp, PopOp, WhileOp
from opsmith.runtime.ir.core import STACK, Block, Operation, Value
from opsmith.runtime.ir.probing import stays_a_view
from opsmith.runtime.ir.scan import ScanOp
from opsmith.runtime.ir.spec_op import SpecOp


@dataclass(eq=False, slots=True)
class Version:
    value: Value


@dataclass(frozen=True, slots=True)
class Step:
    """An op, from versions to versions. None marks those that do not depend on the sources."""

    op: Operation
    inputs: list[Version | None]
    outputs: list[Version | None]


@dataclass(frozen=True, slots=True)
class Splice:
    """`whole` with `part` in place of the `index`th result of the view op `op`."""

    op: SpecOp
    index: int
    whole: Version | None
    part: Version | None
    result: Version

    @property
    def inputs(self) -> list[Version | None]:
        return [self.whole, self.part]

    @property
    def outputs(self) -> list[Version | None]:
        return [self.result]


def inputs_of(op: Operation) -> list[Any]:
    """Flat, with None for absent ones. A region op's are the loop's initial values, and then what it captures."""
    if isinstance(op, SpecOp):
        return flatten(op._inputs())
    operands = op.operands_source()
    return (operands if isinstance(op, ScanOp) else operands[1:]) + op._captures()


def outputs_of(op: Operation) -> list[Any]:
    return flatten(op._outputs()) if isinstance(op, SpecOp) else op.results()


class History:
    def __init__(self, block: Block, sources: Iterable[Value], blocked: Collection[Value], aliases: Aliases) -> None:
        self.block, self.blocked, self.aliases = block, blocked, aliases
        self._sources = {value: Version(value) for value in sources if value._tracked and value not in blocked}
        self.steps: list[Step | Splice] = []
        self._versions: dict[Value, Version | None] = dict(self._sources)
        self._same: dict[Value, Value] = {}  # from an in-place op's result to the value that it wrote
        self._views: dict[Value, tuple[SpecOp, Value]] = {}  # the op that made a view, and what it is a view of
        self._derived_from: dict[Value, Version | None] = {}
        self._yielded: set[Value] = set()  # memory that the results of region ops may be on
        self._doubtful: dict[Value, list[Value]] = {}  # those that share memory for some sizes only
        self._spoiled: dict[Value, SpecOp] = {}  # and a write that may therefore have reached one, or not
        for op in block.ops:
            if isinstance(op, (SpecOp, IfOp, WhileOp, ScanOp, BundleOp)):
                self._read(op)

    def version(self, value: Value | None) -> Version | None:
        """The state of a value after the ops that have been read."""
        if value is None or not value._tracked or value in self.blocked:
            return None
        return self._current(value)

    def of_source(self, value: Value) -> Version | None:
        """What a gradient is taken for: an input as it came in, and a result of this block as it ends up."""
        is_input = value.block is not self.block or value.op is None or isinstance(value.op, SourceOp)
        return self._sources.get(value) if is_input else self.version(value)

    def reach(self, ends: Sequence[Version | None]) -> dict[Version | None, int]:
        """For each version, a bit for each of `ends` that is computed from it, or is it."""
        masks: dict[Version | None, int] = {}
        for index, end in enumerate(ends):
            if end is not None:
                masks[end] = masks.get(end, 0) | 1 << index
        for step in reversed(self.steps):
            if mask := joint_reach(masks, step):
                masks.update({version: masks.get(version, 0) | mask for version in step.inputs if version})
        return masks

    def _current(self, value: Value) -> Version | None:
        chain = [self._same.get(value, value)]
        while chain[-1] in self._views and self.aliases.is_written(value):
            chain.append(self._views[chain[-1]][1])
        if chain[-1] in self._spoiled:
            raise NotImplementedError(
                f"{self._spoiled[chain[-1]].op_name}: a gradient cannot pass through an in-place write to a reshape, "
                "or to its input, if an unknown size decides whether that is a view or a copy; clone() the reshape"
            )
        for view in reversed(chain[:-1]):
            op, parent = self._views[view]
            if self._derived_from[view] is not (now := self._versions.get(parent)):
                self._derived_from[view] = now
                self._versions[view] = None if now is None else Version(view)
                inputs = [now if self._same.get(x, x) is parent else None for x in inputs_of(op)]
                outputs = [self._versions[view] if x is view else None for x in outputs_of(op)]
                self.steps.append(Step(op, inputs, outputs))
        return self._versions.get(chain[0])

    def _read(self, op: Operation) -> None:
        inputs, results = [self.version(value) for value in inputs_of(op)], outputs_of(op)
        if op._blocks and isinstance(op._blocks[0]._ops[0], PopOp):  # it depends on whatever the forward op did
            inputs = [
                version or (Version(x) if x.type == STACK else None)
                for x, version in zip(inputs_of(op), inputs, strict=True)
            ]
        depends = any(inputs) and (not isinstance(op, SpecOp) or _differentiates(op))
        outputs = [
            Version(x) if x is not None and x._tracked and (depends or x in self._sources) else None for x in results
        ]
        if depends and any(outputs):
            self.steps.append(Step(op, inputs, outputs))
        self._versions.update((x, version) for x, version in zip(results, outputs, strict=True) if x is not None)
        if isinstance(op, ScanOp):  # it writes nothing, and its results are its own
            return
        if not isinstance(op, SpecOp):
            self._refuse_outer_writes(op, any(inputs))
            self._yielded.update(map(self.aliases.root, results))
            return
        for new, old, written in op._shared():
            old = self._same.get(old, old)
            if written:
                self._same[new] = old
                if op._records and not (op.definition.name.endswith("_") and not _differentiates(op)):
                    self._write(op, old, self._versions.get(new))
            elif op._records:
                self._note_view(op, new, old)

    def _write(self, op: SpecOp, target: Value, version: Version | None) -> None:
        before = self._current(target)
        self._versions[target] = version
        while target in self._views:
            view_op, parent = self._views[target]
            whole = self._versions.get(parent)
            spliced = Version(parent) if whole or version else None
            if spliced:
                index = next(i for i, value in enumerate(outputs_of(view_op)) if value is target)
                self.steps.append(Splice(view_op, index, whole, version, spliced))
            self._versions[parent] = version = spliced
            target = parent
        if before or version:
            self._spoil_doubtful(op, target)
        is_own = (
            target.block is self.block
            and target.op is not None
            and not isinstance(target.op, (IfOp, WhileOp, BundleOp))
        )
        if (before or version) and not (is_own and self.aliases.root(target) not in self._yielded):
            raise _unsupported(op)

    def _refuse_outer_writes(self, op: Operation, depends: bool) -> None:
        for inner in nested(op):
            if isinstance(inner, SpecOp) and inner._records and depends:
                roots = {self.aliases.root(value) for value in writes(inner) if value._tracked}
                if not roots.isdisjoint(map(self.aliases.root, inputs_of(op))):
                    raise _unsupported(inner)

    def _note_view(self, op: SpecOp, view: Value, parent: Value) -> None:
        """A view of written memory may not really be one: reshaping a transposed tensor, for one, makes a copy."""
        outcomes: set[bool | None] = {True}
        if self.aliases.is_written(view):
            chain, base = [(op, view)], parent
            while base in self._views:
                chain.append((self._views[base][0], base))
                base = self._views[base][1]
            outcomes = {stays_a_view(base, chain[::-1], size) for size in (1, 3)}
            if outcomes not in ({True}, {False}):
                self._doubtful.setdefault(base, []).append(view)
                self._doubtful[view] = [base]
        if outcomes == {True}:
            self._views[view], self._derived_from[view] = (op, parent), self._current(parent)

    def _spoil_doubtful(self, op: SpecOp, written: Value) -> None:
        pending, seen = [written], {written}
        while pending:
            others = set(self._doubtful.get(pending.pop(), ())) - seen
            self._spoiled.update(dict.fromkeys(others, op))
            seen |= others
            pending += others


def joint_reach(masks: dict[Version | None, int], step: Step | Splice) -> int:
    return functools.reduce(operator.or_, (masks.get(version, 0) for version in step.outputs))


def _differentiates(op: SpecOp) -> bool:
    return op._records and "ForwardOnlyTrait" not in op.definition.traits


def _unsupported(op: Operation) -> NotImplementedError:
    return NotImplementedError(
        f"{op.op_name}: a gradient cannot pass through an in-place write to a value that enters or leaves a branch "
        "or a loop; use the out-of-place op"
    )


def overwritten_later(ops: Sequence[Operation], aliases: Aliases) -> dict[Value, int]:
    """For each class of memory, the position of the last op that writes it."""
    return (
        {root: position for position, op in enumerate(ops) for root in aliases.written_by(op)}
        if aliases.written
        else {}
    )
