"""What differs from one turn of a Loop to the next, and the closing of its body."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from opsmith.runtime.plans.buffer import Buffer, Number, Pointer, Slot
from opsmith.runtime.plans.plan import Binding, Launch, PerTensor, with_slots

Steps = tuple[tuple[Launch, ...], ...]


class Turn:
    """Stands for every turn of a loop while its body is planned."""

    def __init__(self, count: int, outer: Turn | None, *, shared: bool) -> None:
        self.count, self.outer, self.shared = count, outer, shared
        self.private: set[Slot] = set()  # the scratch memory of the body
        self.bindings: dict[Slot, Binding] = {}
        self.states: set[Slot] | None = (
            None  # the outer memory that one turn writes and another reads, if that is known
        )
        self.preceding: list[list[Launch]] = []  # then, the steps ahead of the loop
        self._slots: dict[tuple[Slot | None, int, tuple[int, ...]], Slot] = {}

    @property
    def number(self) -> Number:
        return Number(self._bind(None, 1), "int")

    def pick(self, values: Iterable[int]) -> Number:
        """`values[turn]`."""
        table = tuple(map(int, values))
        if len(table) != self.count:
            raise ValueError(f"a loop of {self.count} turns picks from as many values, not from {len(table)}")
        return Number(self._bind(None, 0, table), "int")

    def of(self, x: Buffer) -> Buffer:
        """`x[turn]`."""
        window = self.block(x, 1)
        return window.as_strided(x.shape[1:], x.strides[1:])

    def block(self, x: Buffer, size: int, axis: int = 0) -> Buffer:
        """`x[turn * size : (turn + 1) * size]`, along `axis`."""
        if x.slot in self.private or x.slot in self.bindings:
            raise ValueError("only a buffer from outside a loop can move with its turns")
        if self.count * size > x.shape[axis]:
            raise ValueError(f"axis {axis} of {x.meta} does not have {self.count} blocks of {size}")
        shape = list(x.shape)
        shape[axis] = size
        slot = self._bind(x.slot, size * x.strides[axis] * x.dtype.itemsize)
        return Buffer(slot, tuple(shape), x.dtype, x.strides, x.offset)

    def lasting(self, x: Buffer) -> Buffer:
        """Have scratch memory that was made in the body count as made just before the loop."""
        self.private.remove(x.slot)
        if self.outer:
            self.outer.private.add(x.slot)
        return x

    def close(self, steps: Iterable[Iterable[Launch]]) -> Steps:
        """The steps, with a parameter in place of each outer slot. Bindings that they do not use are dropped.

        A structured op still names the outer slots, since it is only ever planned again from outside the loop.
        """
        steps = [list(step) for step in steps]
        used = dict.fromkeys(slot for step in steps for launch in step for slot in launch.slots())
        outer = [slot for slot in used if slot not in self.private and slot not in self.bindings]
        inner = {slot: self._bind(slot, 0) for slot in outer}
        self.bindings = {slot: self.bindings[slot] for old in used if (slot := inner.get(old, old)) in self.bindings}
        return tuple(tuple(replace(with_slots(x, inner), part_of=x.part_of) for x in step) for step in steps)

    def operands(self, steps: Steps) -> tuple[tuple[Buffer | Number, ...], tuple[Buffer | Number, ...]]:
        """The outer windows and numbers that the closed body reads in all its turns, and the windows that it writes."""
        launches = [launch for step in steps for launch in step]
        read = self._outside([(launch.inputs, launch.skips) for launch in launches])
        written = self._outside([launch.outputs for launch in launches])
        return tuple(dict.fromkeys(read)), tuple(dict.fromkeys(written))

    def _outside(self, operands: Sequence[object]) -> Iterator[Buffer | Number]:
        for x in operands:
            x = x.buffer if isinstance(x, (PerTensor, Pointer)) else x
            if isinstance(x, (tuple, list)):
                yield from self._outside(x)
            elif isinstance(x, (Buffer, Number)) and (binding := self.bindings.get(x.slot)) and binding.outer:
                if isinstance(x, Number):
                    yield Number(binding.outer, x.kind)
                    continue
                window = Buffer(binding.outer, x.shape, x.dtype, x.strides, x.offset)
                step = binding.stride // x.dtype.itemsize
                yield window.as_strided((self.count, *x.shape), (step, *x.strides)) if step else window

    def _bind(self, outer: Slot | None, stride: int, table: tuple[int, ...] = ()) -> Slot:
        slot = self._slots.setdefault((outer, stride, table), Slot())
        self.bindings[slot] = Binding(slot, outer, stride, table)
        return slot
