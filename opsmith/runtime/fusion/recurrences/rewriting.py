"""Plans a nest again for one part, inside a loop over the parts that the threads share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opsmith.runtime.dtypes import FLOATS
from opsmith.runtime.fusion.blocks.nests import plan_node
from opsmith.runtime.fusion.recurrences.cuts import Cut, choose
from opsmith.runtime.fusion.recurrences.nest import Access, Level, Nest, Statement, Unsplittable
from opsmith.runtime.fusion.settings import note
from opsmith.runtime.planning.context import Context
from opsmith.runtime.planning.invariants import recurrence
from opsmith.runtime.planning.turns import Turn
from opsmith.runtime.plans.buffer import Buffer, Number, Slot
from opsmith.runtime.plans.marks import elementwise
from opsmith.runtime.plans.plan import Launch, Loop, Plan, Sweep, with_operands


@elementwise(dtypes=FLOATS)
def _total(so_far: float, part: float) -> float:
    return so_far + part


def rewrite(plan: Plan) -> Plan:
    steps: list[tuple[Launch, ...]] = []
    for step in plan.steps:
        loop = step[0] if len(step) == 1 else None
        steps += _split(loop) if isinstance(loop, Loop) and not loop.shared and not loop.part_of else [step]
    return replace(plan, steps=tuple(steps))


def _split(loop: Loop) -> Sequence[tuple[Launch, ...]]:
    try:
        nest = Nest(loop)
        cut, parts = choose(nest)
        steps = _Parts(nest, cut, parts).plan()
    except Unsplittable as reason:
        note(loop, f"not cut into parts for the threads, as {reason}")
        return [(loop,)]
    note(loop, f"runs in {parts} parts of {cut.size // parts} of {cut.size} rows, shared among threads")
    return steps


class _Parts:
    def __init__(self, nest: Nest, cut: Cut, count: int) -> None:
        self.nest, self.cut, self.count = nest, cut, count
        self.ctx = Context("cpu")
        self.ctx.op_name, self.ctx._origin = nest.top.loop.op_name, nest.top.loop.origin
        self.slots: dict[Slot, Slot] = {}  # a part's own memory, in place of the nest's
        self.copies: dict[Slot | Buffer, Buffer] = {}  # of outer memory or windows, with an axis for the parts

    def plan(self) -> Sequence[tuple[Launch, ...]]:
        ctx, nest, cut = self.ctx, self.nest, self.cut
        wholes = []
        for slot, users in nest.users.items():
            if slot not in cut.strides and slot not in nest.private:
                dtype = users[0][1].buffer.dtype
                wholes.append(whole := Buffer(slot, ((slot.nbytes or 0) // dtype.itemsize,), dtype, (1,)))
                self.copies[slot] = self._copied(whole, is_partial=slot in cut.partial)
        for statement in filter(self._is_partial, nest.statements):
            for x in statement.inputs:
                if x.buffer.slot not in nest.users:
                    self.copies[x.buffer] = self._copied(x.buffer, is_partial=True)
        with ctx.loop(self.count, shared=True) as part:
            self._level(nest.top, [part])
        for whole in wholes:
            copies = self.copies[whole.slot]
            ctx.copy(copies[0], whole)
            if whole.slot in cut.partial:
                with ctx.loop(self.count - 1) as other:
                    ctx.map(_total, whole, other.of(copies[1:]), out=whole)
        return ctx.finish(()).steps

    def _is_partial(self, statement: Statement) -> bool:
        is_written = any(x.buffer.slot in self.cut.partial for x in statement.outputs)
        return is_written and statement not in self.cut.axes

    def _copied(self, x: Buffer, *, is_partial: bool) -> Buffer:
        line = 64 // x.dtype.itemsize  # no two threads write to one
        padded = self.ctx.scratch((self.count, -(-x.size // line) * line), x.dtype)
        copies = padded[:, : x.size].reshape(self.count, *x.shape)
        self.ctx.copy(x, copies[0] if is_partial else copies)
        if is_partial:
            self.ctx.fill(copies[1:], 0.0)
        return copies

    def _level(self, level: Level, turns: list[Turn]) -> None:
        """`turns` are those of the parts and of the enclosing loops."""
        ctx, known = self.ctx, self.slots.keys() | (self.nest.users.keys() - self.nest.private.keys())
        accesses = [(s, x) for s in level.statements() for x in s.accesses if x.buffer.slot in known]
        with recurrence(ctx, level.loop.count, [self._window(*access, turns) for access in accesses]) as turn:
            for slot in level.private:
                self.slots[slot] = ctx.scratch([self._shrunk(slot, slot.nbytes or 0)], "uint8").slot
            for item in level.items:
                if isinstance(item, Level):
                    self._level(item, [*turns, turn])
                else:
                    self._statement(item, [*turns, turn])

    def _statement(self, statement: Statement, turns: list[Turn]) -> None:
        def outer(x: Buffer | Number) -> Buffer | Number:
            return self.nest.outer_number(x) if isinstance(x, Number) else x

        node, sides = statement.node, (statement.inputs, statement.outputs)
        if isinstance(node.source, Sweep):
            node = replace(node, source=with_operands(node.source, outer))
        self.ctx.op_name = node.launches[0].op_name
        plan_node(self.ctx, node, *([self._window(statement, x, turns) for x in side] for side in sides))

    def _window(self, statement: Statement, x: Access, turns: Sequence[Turn]) -> Buffer:
        """Where an operand lies in the current part, and in the current turn of these loops."""
        whole, slot, itemsize = x.buffer, x.buffer.slot, x.buffer.dtype.itemsize
        along = self.cut.axes.get(statement, -1)
        shape = tuple(n // self.count if axis == along else n for n, axis in zip(whole.shape, x.axes, strict=True))
        window, moves = replace(whole, shape=shape), list(x.moves)
        if slot in self.slots:
            strides = tuple(self._shrunk(slot, stride * itemsize) // itemsize for stride in whole.strides)
            window = Buffer(self.slots[slot], shape, whole.dtype, strides, self._shrunk(slot, whole.offset))
            step, moves = 0, [self._shrunk(slot, move) for move in moves]
        elif slot in self.copies:
            window, step = replace(window, slot=self.copies[slot].slot), self.copies[slot].strides[0] * itemsize
        elif whole in self.copies and self._is_partial(statement):
            window, step = self.copies[whole][0], self.copies[whole].strides[0] * itemsize
        else:
            step = self.cut.stride(statement, x) * (self.cut.size // self.count)
        for turn, move in zip(turns, [step, *moves], strict=False):
            if move:
                window = turn.of(window.as_strided((turn.count, *shape), (move // itemsize, *window.strides)))
        return window

    def _shrunk(self, slot: Slot, distance: int) -> int:
        """A part's own memory keeps the layout of the whole, less the rows of the other parts."""
        if slot not in self.cut.strides:
            return distance
        period = self.cut.strides[slot] * self.cut.size
        periods, within = divmod(abs(distance), period)
        return (periods * period // self.count + within) * (-1 if distance < 0 else 1)
