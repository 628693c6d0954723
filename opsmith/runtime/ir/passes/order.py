"""What the passes ask about a block's order and its memory."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from opsmith.runtime.core.lists import flatten
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builtin import FetchOp
from opsmith.runtime.ir.bundles import BundleOp
from opsmith.runtime.ir.control import PushOp
from opsmith.runtime.ir.core import STACK, Block, Operation, Program, Value
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops.definition import is_symbolic


class Order:
    """A bundle takes the place of its last member, so the earlier ones move down."""

    def __init__(self, block: Block, aliases: Aliases) -> None:
        self.block, self.aliases = block, aliases
        self.position = {op: index for index, op in enumerate(block._ops)}
        self._nested = {inner: index for op, index in self.position.items() for b in op._blocks for inner in b.walk()}
        self._user_positions: dict[Operation, list[int]] = {}
        self._writes: dict[Value, list[int]] = {}
        for op, index in self.position.items() if aliases.written else ():
            for root in aliases.written_by(op):
                self._writes.setdefault(root, []).append(index)

    def can_sink(self, ops: Sequence[SpecOp], to: Operation) -> bool:
        """Whether `ops` can run as late as `to`: nothing between needs their results or overwrites their inputs."""
        members, end = {self.position[op] for op in ops}, self.position[to]
        for op in ops:
            if next((index for index in self._users(op) if index not in members), end) < end:
                return False
            for value in flatten(op._inputs()) if self._writes else ():
                written = self._writes.get(self.aliases.root(value), ()) if value is not None else ()
                if bisect.bisect_right(written, self.position[op]) < bisect.bisect_left(written, end):
                    return False
        return True

    def _users(self, op: Operation) -> list[int]:
        """Where its results are used, in order. A value may have thousands of users that each ask."""
        if op not in self._user_positions:
            users = {user for result in op._results for user in result.all_used_ops()}
            self._user_positions[op] = sorted(
                self.position[x] if x.block is self.block else self._nested[x] for x in users
            )
        return self._user_positions[op]

    def bundle(self, kind: type[BundleOp], groups: Sequence[Sequence[SpecOp]]) -> None:
        ops = self.block.ops
        last: dict[Operation, Operation] = {group[-1]: kind.around(group) for group in groups}
        self.block.replace_ops([last.get(op, op) for op in ops if op in last or op.block is self.block])


def is_plain(op: Operation) -> bool:
    """A pure op on single tensors, whose attributes are all known."""
    if not isinstance(op, SpecOp) or op.inplace or op._has_effect() or op.definition.has_lists:
        return False
    return not any(map(is_symbolic, op.arguments()[len(op.definition.inputs) :]))


def open_blocks(block: Block) -> list[Block]:
    """The block and those of its control flow, but not those of its bundles."""
    inner = (b for op in block._ops if not isinstance(op, BundleOp) for b in op._blocks)
    return [block, *(found for b in inner for found in open_blocks(b))]


def fetched_memory(program: Program, aliases: Aliases) -> set[Value]:
    """Memory that the caller gets, and may write."""
    top = program.global_block()
    values = [value for op in top._ops if isinstance(op, FetchOp) for value in op.operands_source()]
    if any(value.type == STACK for value in values):  # what is pushed then outlives the run too
        values += [value for op in top.walk() if isinstance(op, PushOp) for value in op.operands_source()]
    return set(map(aliases.root, values))
